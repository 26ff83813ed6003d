//! Sparse arrays: strings under indexes from 0 to 2^64 - 2, and the `AR*` commands.

#![forbid(unsafe_code)]

mod array;
mod block;
mod commands;
mod extension;
mod number;
pub mod pattern;
#[cfg(test)]
mod tests;

use ruddle_engine::TypeFamily;
use ruddle_types::Registration;

pub const FAMILY: TypeFamily = TypeFamily { types: &[Registration::of::<array::Elements>()], rows: commands::family };
