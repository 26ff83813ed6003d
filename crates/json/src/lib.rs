//! JSON documents, their paths, and the `JSON.*` commands.
//!
//! Each folder uses only those before it: `document` holds values, `formats` reads and writes them, `path` finds them,
//! and `commands` joins those to keys.
//!
//! Other crates read documents by compiling a [`Path`] once, and visiting what it matches in each [`Json`] key:
//!
//! ```text
//! let path = Path::compile(b"$.tags[*]")?;
//! path.visit(json.view(), |value| match value {
//!     Value::String(tag) => index(&tag.bytes()),
//!     other => other.write_json(&mut text),
//! })?;
//! ```

#![forbid(unsafe_code)]

mod commands;
mod document;
mod extension;
mod formats;
mod path;

pub use document::{Container, Document, Items, Number, Text, Value};
pub use formats::ParseError;
pub use path::{Path, PathError, TooCostly};
use ruddle_engine::TypeFamily;
use ruddle_types::Registration;
use ruddle_types::packable::Packable;

/// A key that holds a document. Its `view` is the root [`Value`].
pub type Json = Packable<Document>;

pub const FAMILY: TypeFamily = TypeFamily { types: &[Registration::of_packable::<Document>()], rows: commands::family };
