//! Vector sets, an [extension type](ruddle_types::extension), and their commands.

#![forbid(unsafe_code)]

mod commands;
pub mod filter;
mod set;

use ruddle_engine::TypeFamily;
use ruddle_types::Registration;

pub const FAMILY: TypeFamily = TypeFamily { types: &[Registration::of::<set::Handle>()], rows: commands::family };
