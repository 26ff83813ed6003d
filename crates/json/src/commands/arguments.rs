//! Reading arguments, and the errors that several commands give. Some of Redis's texts have no code in front.

use ruddle_engine::prelude::*;

use crate::document::MOST_DEPTH;
use crate::formats::{self, ParseError, Parsed};
use crate::path::{PathError, TooCostly};

pub const NO_KEY: Error = Error::new("ERR could not perform this operation on a key that doesn't exist");
pub const NO_PATH: Error = Error::new("ERR Path does not exist");
pub const NO_ARRAY: Error = Error::new("ERR Path does not exist or not an array");
pub const NOT_STRING: Error = Error::new("WRONGTYPE wrong type of path value - expected string");

pub fn not_json<E>(_wrong_type: E) -> Error {
    Error::new("Existing key has wrong Redis type")
}

impl From<PathError> for Error {
    fn from(error: PathError) -> Self {
        Self::text(error.to_string())
    }
}

impl From<TooCostly> for Error {
    fn from(error: TooCostly) -> Self {
        Self::text(error.to_string())
    }
}

impl From<ParseError> for Error {
    fn from(error: ParseError) -> Self {
        Self::text(error.to_string())
    }
}

/// The path at `index`, or the root as a legacy path.
pub fn path_or_root<'a>(args: Args<'a>, index: usize) -> &'a [u8] {
    args.get(index).copied().unwrap_or(b".")
}

#[inline]
pub fn utf8(argument: &[u8]) -> Result<&str> {
    str::from_utf8(argument).map_err(|_| PathError::NotUtf8.into())
}

pub fn integer(argument: &[u8]) -> Result<i64> {
    argument.integer_or(Error::new("Couldn't parse as integer"))
}

/// A value to store.
pub fn value(argument: &[u8]) -> Result<Parsed> {
    Ok(formats::parse(utf8(argument)?, None, MOST_DEPTH)?)
}

/// A value to compute with. Only its error differs.
pub fn operand(argument: &[u8]) -> Result<Parsed> {
    formats::parse(utf8(argument)?, None, MOST_DEPTH).map_err(|error| Error::text(format!("ERR {error}")))
}
