//! The forms that documents take outside memory.

pub mod bson;
pub mod cbor;
pub mod fields;
mod parse;
mod write;

use std::fmt;

pub use parse::parse;
pub use write::{Style, Writer};

use crate::document::{Builder, Document};

/// Why some bytes are no document, in the words that Redis uses.
#[derive(Debug)]
pub struct ParseError(String);

impl fmt::Display for ParseError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for ParseError {}

/// A value from a request.
pub struct Parsed {
    pub document: Document,
    /// How deeply it nests containers.
    pub depth: usize,
}

impl From<Builder> for Parsed {
    fn from(builder: Builder) -> Self {
        Self { depth: builder.deepest(), document: builder.finish() }
    }
}
