//! Probabilistic types, each an [extension type](ruddle_types::extension), and their commands.

#![forbid(unsafe_code)]

pub mod bloom;
mod commands;

pub use bloom::Bloom;
use ruddle_engine::TypeFamily;
use ruddle_types::Registration;

pub const FAMILY: TypeFamily = TypeFamily { types: &[Registration::of::<bloom::Filter>()], rows: commands::family };
