//! Values in replies: as JSON text, or as the protocol's own types.

use ruddle_engine::prelude::*;
use ruddle_resp::Reply;
use ruddle_text::DoubleText;

use crate::document::{Number, Scratch, Value};
use crate::formats::{Style, Writer};

pub const NEEDS_RESP3: Error = Error::new("ERR FORMAT argument is not supported on RESP2");
pub const WRONG_FORMAT: Error = Error::new("ERR wrong reply format");
const TOO_LONG: Error = Error::new("ERR the reply would exceed maximum allowed size (proto-max-bulk-len)");

/// No value's compact text is more than this many times its size.
const MOST_TEXT_PER_BYTE: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Text,
    /// Null, booleans and numbers in the protocol's types, and the rest as text.
    ExpandScalars,
    Expand,
}

impl Format {
    /// `text` is what the command calls [`Self::Text`].
    pub fn named(name: &[u8], text: &str) -> Result<Self> {
        match name {
            b"EXPAND" => Ok(Self::Expand),
            b"EXPAND1" => Ok(Self::ExpandScalars),
            _ if name == text.as_bytes() => Ok(Self::Text),
            _ => Err(WRONG_FORMAT),
        }
    }
}

/// How long a reply about one document may be. The whole document always fits, but repeats and indentation may not.
#[derive(Clone, Copy)]
pub struct Allowance(usize);

impl Allowance {
    #[inline]
    pub fn new(longest_string: usize, root: Value) -> Self {
        Self(longest_string.saturating_add(MOST_TEXT_PER_BYTE * root.size()))
    }

    #[inline]
    pub fn check(self, len: usize) -> Result {
        if len > self.0 { Err(TOO_LONG) } else { Ok(()) }
    }

    /// Replies with the text that `write` gives.
    #[inline]
    pub fn text(self, reply: &mut Reply, style: Style, write: impl FnOnce(&mut Writer) -> Result) -> Result {
        let mut text = Scratch::new();
        write(&mut Writer::new(&mut text, style, self.0))?;
        self.check(text.len())?;
        reply.bulk(&*text);
        Ok(())
    }
}

pub fn compact(reply: &mut Reply, value: Value) {
    let mut text = Scratch::new();
    value.write_json(&mut text);
    reply.bulk(&*text);
}

pub fn number(reply: &mut Reply, number: Number) {
    match number {
        Number::Integer(integer) => reply.integer(integer),
        _ => reply.double(DoubleText::new(number.as_f64()).as_bytes()),
    }
}

/// Whether [`expanded`] is the way to write a value in this format.
pub fn is_expanded(value: Value, format: Format) -> bool {
    match format {
        Format::Text => false,
        Format::ExpandScalars => matches!(value, Value::Null | Value::Bool(_) | Value::Number(_)),
        Format::Expand => true,
    }
}

pub fn expanded(reply: &mut Reply, value: Value) {
    match value {
        Value::Null => reply.null(),
        Value::Bool(value) => reply.boolean(value),
        Value::Number(value) => number(reply, value),
        Value::String(text) => reply.bulk(text.bytes()),
        Value::Array(array) => {
            reply.array(array.len());
            array.values().for_each(|element| expanded(reply, element));
        }
        Value::Object(object) => {
            reply.map(object.len());
            for (name, member) in object.items() {
                reply.bulk(name);
                expanded(reply, member);
            }
        }
    }
}

/// The form of `JSON.RESP`, in which a container is an array that begins with its bracket.
pub fn bracketed(reply: &mut Reply, value: Value) {
    match value {
        Value::Bool(value) => reply.simple(if value { "true" } else { "false" }),
        Value::Array(array) => {
            reply.array(1 + array.len());
            reply.simple("[");
            array.values().for_each(|element| bracketed(reply, element));
        }
        Value::Object(object) => {
            reply.array(1 + 2 * object.len());
            reply.simple("{");
            for (name, member) in object.items() {
                reply.bulk(name);
                bracketed(reply, member);
            }
        }
        scalar => expanded(reply, scalar),
    }
}
