//! The client's side of the protocol: writing requests, and decoding or skipping replies.

mod decode;
mod header;
mod skip;

pub use decode::{Decoder, MAX_DEPTH};
pub use header::{Body, DecodeError, Header};
pub use skip::{Outcome, Skipper};

/// One reply. Every wire type has its own variant, so two values are equal only if their bytes were.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Value {
    Simple(Vec<u8>),
    Error(Vec<u8>),
    Integer(i64),
    Bulk(Vec<u8>),
    Array(Vec<Value>),
    /// RESP2's `$-1`.
    NullBulk,
    /// RESP2's `*-1`.
    NullArray,
    /// RESP3's `_`.
    Null,
    Boolean(bool),
    /// Kept as text, which tells `1` from `1.0` and lets NaN equal itself.
    Double(Vec<u8>),
    BigNumber(Vec<u8>),
    BulkError(Vec<u8>),
    /// Starts with a three-letter format and a colon, as in `txt:hello`.
    Verbatim(Vec<u8>),
    Map(Vec<(Value, Value)>),
    Set(Vec<Value>),
    Push(Vec<Value>),
    /// A value, and the attribute map that came before it.
    Attributed(Vec<(Value, Value)>, Box<Value>),
}

impl Value {
    pub fn simple(text: impl AsRef<[u8]>) -> Self {
        Self::Simple(text.as_ref().to_vec())
    }

    pub fn bulk(bytes: impl AsRef<[u8]>) -> Self {
        Self::Bulk(bytes.as_ref().to_vec())
    }

    /// The content of any kind of string or textual number; a verbatim string's without its format.
    pub fn as_bytes(&self) -> Option<&[u8]> {
        match self {
            Self::Simple(bytes) | Self::Bulk(bytes) | Self::Double(bytes) | Self::BigNumber(bytes) => Some(bytes),
            Self::Verbatim(bytes) => bytes.get(4..),
            _ => None,
        }
    }

    pub fn as_str(&self) -> Option<&str> {
        str::from_utf8(self.as_bytes()?).ok()
    }

    pub fn as_error(&self) -> Option<&[u8]> {
        match self {
            Self::Error(message) | Self::BulkError(message) => Some(message),
            _ => None,
        }
    }

    pub fn as_integer(&self) -> Option<i64> {
        match self {
            Self::Integer(number) => Some(*number),
            _ => None,
        }
    }

    /// The elements of an array, a set or a push.
    pub fn as_items(&self) -> Option<&[Value]> {
        match self {
            Self::Array(items) | Self::Set(items) | Self::Push(items) => Some(items),
            _ => None,
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Self::NullBulk | Self::NullArray | Self::Null)
    }

    /// Appends the value in its wire form.
    pub fn encode(&self, out: &mut Vec<u8>) {
        match self {
            Self::Simple(text) => put_line(out, b'+', text),
            Self::Error(text) => put_line(out, b'-', text),
            Self::Integer(number) => put_number(out, b':', *number),
            Self::Bulk(bytes) => put_blob(out, b'$', bytes),
            Self::Array(items) => put_items(out, b'*', items),
            Self::NullBulk => put_number(out, b'$', -1),
            Self::NullArray => put_number(out, b'*', -1),
            Self::Null => put_line(out, b'_', b""),
            Self::Boolean(truth) => put_line(out, b'#', if *truth { b"t" } else { b"f" }),
            Self::Double(text) => put_line(out, b',', text),
            Self::BigNumber(text) => put_line(out, b'(', text),
            Self::BulkError(text) => put_blob(out, b'!', text),
            Self::Verbatim(text) => put_blob(out, b'=', text),
            Self::Map(pairs) => put_pairs(out, b'%', pairs),
            Self::Set(items) => put_items(out, b'~', items),
            Self::Push(items) => put_items(out, b'>', items),
            Self::Attributed(pairs, value) => {
                put_pairs(out, b'|', pairs);
                value.encode(out);
            }
        }
    }
}

/// Appends a request: an array of bulk strings.
pub fn encode_request(arguments: &[impl AsRef<[u8]>], out: &mut Vec<u8>) {
    put_number(out, b'*', arguments.len());
    for argument in arguments {
        put_blob(out, b'$', argument.as_ref());
    }
}

fn put_line(out: &mut Vec<u8>, kind: u8, text: &[u8]) {
    out.push(kind);
    out.extend_from_slice(text);
    out.extend_from_slice(b"\r\n");
}

fn put_number(out: &mut Vec<u8>, kind: u8, number: impl itoa::Integer) {
    put_line(out, kind, itoa::Buffer::new().format(number).as_bytes());
}

fn put_blob(out: &mut Vec<u8>, kind: u8, bytes: &[u8]) {
    put_number(out, kind, bytes.len());
    out.extend_from_slice(bytes);
    out.extend_from_slice(b"\r\n");
}

fn put_items(out: &mut Vec<u8>, kind: u8, items: &[Value]) {
    put_number(out, kind, items.len());
    for item in items {
        item.encode(out);
    }
}

fn put_pairs(out: &mut Vec<u8>, kind: u8, pairs: &[(Value, Value)]) {
    put_number(out, kind, pairs.len());
    for (key, value) in pairs {
        key.encode(out);
        value.encode(out);
    }
}

#[cfg(test)]
mod tests;
