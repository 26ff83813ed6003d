//! Turns a stream of bytes, split anywhere, into values.

use super::Value;
use super::header::{Body, DecodeError, Header};

/// The deepest nesting accepted. It bounds the recursion of everything that walks or drops a value.
pub const MAX_DEPTH: usize = 256;

/// Memory grows only with the bytes received: no announced length is trusted for an allocation.
#[derive(Debug, Default)]
pub struct Decoder {
    buffer: Vec<u8>,
    consumed: usize,
    /// The aggregates being filled, outermost first.
    open: Vec<Aggregate>,
}

#[derive(Debug)]
struct Aggregate {
    kind: u8,
    length: usize,
    items: Vec<Value>,
}

impl Decoder {
    pub fn feed(&mut self, bytes: &[u8]) {
        self.buffer.drain(..self.consumed);
        self.consumed = 0;
        self.buffer.extend_from_slice(bytes);
    }

    /// The next reply, or `None` until more has been fed.
    pub fn decode(&mut self) -> Result<Option<Value>, DecodeError> {
        loop {
            let input = &self.buffer[self.consumed..];
            let Some(header) = Header::parse(input)? else { return Ok(None) };
            let mut size = header.wire_size();
            let complete = match header.body {
                Body::Nothing => Some(scalar(&header).ok_or(DecodeError::Malformed(header.kind))?),
                Body::Bytes(length) => {
                    let Some(body) = input.get(size..size + length + 2) else { return Ok(None) };
                    size += body.len();
                    Some(blob(header.kind, body).ok_or(DecodeError::Malformed(header.kind))?)
                }
                Body::Elements(_) if self.open.len() == MAX_DEPTH => return Err(DecodeError::TooDeep),
                Body::Elements(0) => Some(aggregate(header.kind, Vec::new())),
                Body::Elements(length) => {
                    self.open.push(Aggregate { kind: header.kind, length, items: Vec::new() });
                    None
                }
            };
            self.consumed += size;
            if let Some(value) = complete
                && let Some(reply) = self.place(value)
            {
                return Ok(Some(reply));
            }
        }
    }

    /// Adds `value` to the innermost aggregate and closes those now full. Returns the reply once none is open.
    fn place(&mut self, mut value: Value) -> Option<Value> {
        while let Some(innermost) = self.open.last_mut() {
            innermost.items.push(value);
            let full = self.open.pop_if(|open| open.items.len() == open.length)?;
            value = aggregate(full.kind, full.items);
        }
        Some(value)
    }
}

fn scalar(header: &Header) -> Option<Value> {
    Some(match (header.kind, header.text) {
        (b'+', text) => Value::Simple(text.to_vec()),
        (b'-', text) => Value::Error(text.to_vec()),
        (b':', text) => Value::Integer(str::from_utf8(text).ok()?.parse().ok()?),
        (b',', text) => Value::Double(text.to_vec()),
        (b'(', text) => Value::BigNumber(text.to_vec()),
        (b'$', _) => Value::NullBulk,
        (b'*', _) => Value::NullArray,
        (b'_', b"") => Value::Null,
        (b'#', b"t") => Value::Boolean(true),
        (b'#', b"f") => Value::Boolean(false),
        _ => return None,
    })
}

fn blob(kind: u8, body: &[u8]) -> Option<Value> {
    let bytes = body.strip_suffix(b"\r\n")?.to_vec();
    match kind {
        b'$' => Some(Value::Bulk(bytes)),
        b'!' => Some(Value::BulkError(bytes)),
        _ => (bytes.get(3) == Some(&b':')).then_some(Value::Verbatim(bytes)),
    }
}

fn aggregate(kind: u8, mut items: Vec<Value>) -> Value {
    match kind {
        b'*' => Value::Array(items),
        b'~' => Value::Set(items),
        b'>' => Value::Push(items),
        b'%' => Value::Map(pairs(items)),
        _ => {
            let described = items.pop().expect("the header counted the described value");
            Value::Attributed(pairs(items), Box::new(described))
        }
    }
}

fn pairs(items: Vec<Value>) -> Vec<(Value, Value)> {
    let mut items = items.into_iter();
    std::iter::from_fn(|| items.next().zip(items.next())).collect()
}
