//! Time series: their chunks, compaction rules, queries and commands, with the formats of Redis 8.
//!
//! Each module uses only those before it: `sample`, `number` and `labels`; `chunk` and `samples`; `aggregate`; `rule`
//! and `series`; `query`, `filter`, `format` and `extension`; and the `commands`.

#![forbid(unsafe_code)]

mod aggregate;
mod chunk;
mod commands;
mod extension;
mod filter;
mod format;
mod labels;
mod number;
mod query;
mod rule;
mod sample;
mod samples;
mod series;
#[cfg(test)]
mod tests;

use ruddle_engine::TypeFamily;
use ruddle_types::Registration;

pub const FAMILY: TypeFamily = TypeFamily { types: &[Registration::of::<series::Series>()], rows: commands::family };
