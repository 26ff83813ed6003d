//! JSON documents.

#![forbid(unsafe_code)]

use ruddle_engine::TypeFamily;

pub const FAMILY: TypeFamily = TypeFamily { types: &[], rows: Vec::new };
