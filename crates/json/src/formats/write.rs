//! From a document to JSON text, with numbers as Redis writes them.

use crate::document::packed::{self, HEADER, Shape};
use crate::document::{Container, Number, Precision, Value};

/// The white space that `JSON.GET` can ask for.
#[derive(Clone, Copy, Default)]
pub struct Style<'a> {
    pub indent: &'a [u8],
    pub newline: &'a [u8],
    pub space: &'a [u8],
}

impl Value<'_> {
    /// Appends the value as JSON text without white space.
    pub fn write_json(self, out: &mut Vec<u8>) {
        Writer::new(out, Style::default(), usize::MAX).value(self);
    }
}

pub struct Writer<'a> {
    out: &'a mut Vec<u8>,
    style: Style<'a>,
    is_compact: bool,
    /// Once the text is longer, the writer skips what it can.
    limit: usize,
    depth: usize,
    /// Whether the innermost open container has no item yet.
    is_first: bool,
    /// A newline, and as many indents as the deepest line has had.
    line_start: Vec<u8>,
}

impl<'a> Writer<'a> {
    #[inline]
    pub fn new(out: &'a mut Vec<u8>, style: Style<'a>, limit: usize) -> Self {
        let is_compact = style.indent.is_empty() && style.newline.is_empty() && style.space.is_empty();
        Self { out, style, is_compact, limit, depth: 0, is_first: true, line_start: Vec::new() }
    }

    /// Whether the text has passed the limit. It may then be incomplete.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.out.len() > self.limit
    }

    #[inline]
    pub fn open(&mut self, bracket: u8) {
        self.out.push(bracket);
        self.depth += 1;
        self.is_first = true;
    }

    /// Comes before each item.
    #[inline]
    pub fn next(&mut self) {
        if !self.is_first {
            self.out.push(b',');
        }
        self.is_first = false;
        self.new_line();
    }

    #[inline]
    pub fn name(&mut self, name: &[u8]) {
        string(self.out, &[name]);
        self.out.push(b':');
        self.out.extend_from_slice(self.style.space);
    }

    #[inline]
    pub fn close(&mut self, bracket: u8) {
        self.depth -= 1;
        if !self.is_first {
            self.new_line();
        }
        self.is_first = false;
        self.out.push(bracket);
    }

    #[inline]
    fn new_line(&mut self) {
        if self.is_compact || self.is_full() {
            return;
        }
        let len = self.style.newline.len() + self.depth * self.style.indent.len();
        if self.line_start.is_empty() {
            self.line_start.extend_from_slice(self.style.newline);
        }
        while self.line_start.len() < len && self.out.len() + self.line_start.len() <= self.limit {
            self.line_start.extend_from_slice(self.style.indent);
        }
        self.out.extend_from_slice(&self.line_start[..len.min(self.line_start.len())]);
    }

    #[inline]
    pub fn value(&mut self, value: Value) {
        match value.container() {
            Some(container) => self.container(container),
            None => scalar(self.out, value, Precision::F64),
        }
    }

    fn container(&mut self, container: Container) {
        if let Some(bytes) = container.packed().filter(|_| self.is_compact) {
            return packed_container(self.out, bytes);
        }
        let shape = container.shape();
        let [opening, closing] = brackets(shape);
        self.open(opening);
        for (name, value) in container.items() {
            if self.is_full() {
                break;
            }
            self.next();
            if shape.is_object() {
                self.name(name);
            }
            match value.container() {
                Some(inner) => self.container(inner),
                None => scalar(self.out, value, shape.precision()),
            }
        }
        self.close(closing);
    }
}

#[inline]
fn brackets(shape: Shape) -> [u8; 2] {
    if shape.is_object() { *b"{}" } else { *b"[]" }
}

/// The short way, on which most strings are copied without a look at their bytes.
fn packed_container(out: &mut Vec<u8>, bytes: &[u8]) {
    let (shape, mut rest) = (Shape(bytes[0]), &bytes[HEADER..]);
    let [opening, closing] = brackets(shape);
    let (mut separator, flip) = if shape.is_object() { (b':', b':' ^ b',') } else { (b',', 0) };
    out.push(opening);
    if rest.is_empty() {
        return out.push(closing);
    }
    while !rest.is_empty() {
        let value = packed::take(&mut rest);
        match value[0] {
            ..packed::SMALL_INTEGER => {
                out.push(b'"');
                out.extend_from_slice(&value[1..]);
                out.push(b'"');
            }
            packed::CONTAINER.. => packed_container(out, value),
            _ => scalar(out, Value::of_packed(value), shape.precision()),
        }
        out.push(if rest.is_empty() { closing } else { separator });
        separator ^= flip;
    }
}

#[inline]
fn scalar(out: &mut Vec<u8>, value: Value, precision: Precision) {
    match value {
        Value::Null => out.extend_from_slice(b"null"),
        Value::Bool(true) => out.extend_from_slice(b"true"),
        Value::Bool(false) => out.extend_from_slice(b"false"),
        Value::Number(Number::Integer(number)) => out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes()),
        Value::Number(Number::Unsigned(number)) => out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes()),
        Value::Number(Number::Float(number)) => float(out, number, precision),
        Value::String(text) => string(out, &text.pieces()),
        Value::Array(_) | Value::Object(_) => unreachable!("the caller writes containers"),
    }
}

/// The fewest digits that give the number back in its precision.
fn float(out: &mut Vec<u8>, number: f64, precision: Precision) {
    let mut buffer = ryu::Buffer::new();
    let text = match precision {
        Precision::F64 => buffer.format_finite(number),
        Precision::F32 => buffer.format_finite(number as f32),
        Precision::F16 | Precision::Bf16 => buffer.format_finite(shortest_half(number, precision)),
    };
    out.extend_from_slice(text.as_bytes());
}

/// As in Redis, a whole number keeps all its digits.
fn shortest_half(number: f64, precision: Precision) -> f64 {
    if number.fract() == 0.0 {
        return number;
    }
    let first_place = -(number.abs().log10().floor() as i32);
    let rounded_to = |places: i32| format!("{}e{}", (number * 10f64.powi(places)).round(), -places).parse().ok();
    let mut candidates = (first_place..first_place + 5).filter_map(rounded_to);
    candidates.find(|&short| precision.round(short) == Some(number)).unwrap_or(number)
}

fn string(out: &mut Vec<u8>, pieces: &[&[u8]]) {
    const HEX: &[u8; 16] = b"0123456789abcdef";
    out.push(b'"');
    for mut rest in pieces.iter().copied() {
        while let Some(at) = rest.iter().copied().position(packed::needs_escape) {
            out.extend_from_slice(&rest[..at]);
            match rest[at] {
                byte @ (b'"' | b'\\') => out.extend_from_slice(&[b'\\', byte]),
                byte @ (8..=10 | 12 | 13) => out.extend_from_slice(&[b'\\', b"btn.fr"[usize::from(byte - 8)]]),
                byte => {
                    out.extend_from_slice(b"\\u00");
                    out.extend([byte >> 4, byte & 15].map(|digit| HEX[usize::from(digit)]));
                }
            }
            rest = &rest[at + 1..];
        }
        out.extend_from_slice(rest);
    }
    out.push(b'"');
}
