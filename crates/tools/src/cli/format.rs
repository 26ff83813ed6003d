//! Replies as text. Away from a terminal, every format is byte for byte redis-cli's.

use std::io::{self, Write};

use ruddle_resp::value::Value;
use ruddle_text::quote;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Standard,
    Raw,
    Csv,
    Json,
    QuotedJson,
}

pub struct Printer {
    pub format: Format,
    pub at_terminal: bool,
    /// Between the elements of a raw reply.
    pub separator: Vec<u8>,
    /// After a raw reply.
    pub terminator: Vec<u8>,
    pub shows_pushes: bool,
}

/// A reply, with the wire types that print alike put together.
enum Shape<'a> {
    Null,
    Truth(bool),
    /// Its kind, and its digits.
    Number(&'static str, String),
    Error(&'a [u8]),
    /// Meant to be read as it is.
    Prose(&'a [u8]),
    Data(&'a [u8]),
    /// Its kind, the mark after an element's number, and the elements.
    List(&'static str, char, &'a [Value]),
    Map(&'a [(Value, Value)]),
}

fn shape(value: &Value) -> Shape<'_> {
    match value {
        Value::Null | Value::NullArray | Value::NullBulk => Shape::Null,
        Value::Boolean(truth) => Shape::Truth(*truth),
        Value::Integer(number) => Shape::Number("integer", number.to_string()),
        Value::Double(digits) => Shape::Number("double", digits.escape_ascii().to_string()),
        Value::BigNumber(digits) => Shape::Number("big number", digits.escape_ascii().to_string()),
        Value::Error(text) | Value::BulkError(text) => Shape::Error(text),
        Value::Simple(_) | Value::Verbatim(_) => Shape::Prose(value.as_bytes().unwrap_or_default()),
        Value::Bulk(bytes) => Shape::Data(bytes),
        Value::Array(items) => Shape::List("array", ')', items),
        Value::Push(items) => Shape::List("push", ')', items),
        Value::Set(items) => Shape::List("set", '~', items),
        Value::Map(pairs) => Shape::Map(pairs),
        Value::Attributed(_, value) => shape(value),
    }
}

impl Printer {
    pub fn print(&self, reply: &Value) -> io::Result<()> {
        emit(&self.render(reply))
    }

    /// Prints the reply of a command such as `INFO`, which is a page of text in any format.
    pub fn print_page(&self, reply: &Value) -> io::Result<()> {
        emit(&self.render_page(reply))
    }

    /// A reply as lines of raw text, which are safe at a terminal.
    pub fn page(reply: &Value) -> Vec<u8> {
        let (separator, terminator) = ("\n".into(), Vec::new());
        let printer = Self { format: Format::Standard, at_terminal: true, separator, terminator, shows_pushes: false };
        printer.render_page(reply)
    }

    fn render_page(&self, reply: &Value) -> Vec<u8> {
        let mut text = Vec::new();
        self.raw(reply, &mut text);
        self.harmless(&text)
    }

    /// Prints a push that is no message of a subscription.
    pub fn print_push(&self, push: &Value) -> io::Result<()> {
        match push.as_items() {
            _ if !self.shows_pushes => Ok(()),
            Some([kind, Value::Array(keys)])
                if self.format == Format::Standard && kind.as_str() == Some("invalidate") =>
            {
                let keys = keys.iter().filter_map(Value::as_bytes).map(|key| [b"'", key, b"'"].concat());
                emit(
                    &self.harmless(
                        &[b"-> invalidate: ", &keys.collect::<Vec<_>>().join(&b", "[..])[..], b"\n"].concat(),
                    ),
                )
            }
            _ => self.print(push),
        }
    }

    pub fn render(&self, reply: &Value) -> Vec<u8> {
        let mut out = Vec::new();
        match self.format {
            Format::Standard => self.standard(reply, 0, &mut out),
            Format::Raw => self.raw(reply, &mut out),
            Format::Csv => csv(reply, &mut out),
            Format::Json | Format::QuotedJson => self.json(reply, &mut out),
        }
        out.extend(if self.format == Format::Raw { &self.terminator[..] } else { b"\n" });
        out
    }

    /// In quotes, so that typing it gives the same bytes. At a terminal, text in any script stays readable.
    pub fn quote(&self, bytes: &[u8]) -> String {
        let Some(text) = str::from_utf8(bytes).ok().filter(|text| self.at_terminal && !text.is_ascii()) else {
            return quote(bytes);
        };
        let mut quoted = String::from('"');
        for letter in text.chars() {
            // After another letter, a combining mark counts as printable.
            if !letter.is_ascii() && String::from_iter(['a', letter]).escape_debug().count() == 2 {
                quoted.push(letter);
            } else {
                quoted.push_str(unquoted(&quote(letter.encode_utf8(&mut [0; 4]).as_bytes())));
            }
        }
        quoted + "\""
    }

    /// Text from the server must not steer the terminal, unless raw output was asked for.
    fn harmless(&self, text: &[u8]) -> Vec<u8> {
        if !self.at_terminal || self.format == Format::Raw {
            return text.to_vec();
        }
        let steers = |letter: char| letter.is_control() && !matches!(letter, '\n' | '\r' | '\t');
        String::from_utf8_lossy(text).replace(steers, "\u{fffd}").into()
    }

    fn standard(&self, value: &Value, indent: usize, out: &mut Vec<u8>) {
        let number = |index: usize, len: usize, mark: char, out: &mut Vec<u8>| {
            let width = len.to_string().len();
            let start = if index == 0 { String::new() } else { format!("\n{:indent$}", "") };
            out.extend(format!("{start}{:width$}{mark} ", index + 1).bytes());
            indent + width + 2
        };
        match shape(value) {
            Shape::Null => out.extend(b"(nil)"),
            Shape::Truth(truth) => out.extend(format!("({truth})").bytes()),
            Shape::Number(kind, digits) => out.extend(format!("({kind}) {digits}").bytes()),
            Shape::Error(text) => out.extend([b"(error) ", &self.harmless(text)[..]].concat()),
            Shape::Prose(text) => out.extend(self.harmless(text)),
            Shape::Data(bytes) => out.extend(self.quote(bytes).bytes()),
            Shape::List(kind, _, []) => out.extend(format!("(empty {kind})").bytes()),
            Shape::Map([]) => out.extend(b"(empty hash)"),
            Shape::List(_, mark, items) => {
                for (index, item) in items.iter().enumerate() {
                    self.standard(item, number(index, items.len(), mark, out), out);
                }
            }
            Shape::Map(pairs) => {
                for (index, (key, value)) in pairs.iter().enumerate() {
                    let inner = number(index, pairs.len(), '#', out);
                    self.standard(key, inner, out);
                    out.extend(b" => ");
                    if takes_several_lines(value) {
                        out.extend(format!("\n{:inner$}", "").bytes());
                    }
                    self.standard(value, inner, out);
                }
            }
        }
    }

    fn raw(&self, value: &Value, out: &mut Vec<u8>) {
        match shape(value) {
            Shape::Null => {}
            Shape::Truth(truth) => out.extend(format!("({truth})").bytes()),
            Shape::Number(_, digits) => out.extend(digits.bytes()),
            Shape::Error(text) => out.extend([text, b"\n"].concat()),
            Shape::Prose(bytes) | Shape::Data(bytes) => out.extend(bytes),
            Shape::List(.., items) => join(items, &self.separator, out, |item, out| self.raw(item, out)),
            Shape::Map(pairs) => join(pairs, &self.separator, out, |(key, value), out| {
                join(&[key, value], b" ", out, |part, out| self.raw(part, out));
            }),
        }
    }

    fn json(&self, value: &Value, out: &mut Vec<u8>) {
        match shape(value) {
            Shape::Null => out.extend(b"null"),
            Shape::Truth(truth) => out.extend(truth.to_string().bytes()),
            Shape::Number(_, digits) => out.extend(digits.bytes()),
            Shape::Error(text) => {
                out.extend(b"error:");
                self.json_string(text, out);
            }
            Shape::Prose(bytes) | Shape::Data(bytes) => self.json_string(bytes, out),
            Shape::List(.., items) => {
                out.push(b'[');
                join(items, b",", out, |item, out| self.json(item, out));
                out.push(b']');
            }
            Shape::Map(pairs) => {
                out.push(b'{');
                join(pairs, b",", out, |(key, value), out| {
                    let mut name = Vec::new();
                    self.json(key, &mut name);
                    if name.starts_with(b"\"") {
                        out.extend(name)
                    } else {
                        json_string(&name, out)
                    }
                    out.push(b':');
                    self.json(value, out);
                });
                out.push(b'}');
            }
        }
    }

    fn json_string(&self, bytes: &[u8], out: &mut Vec<u8>) {
        match self.format {
            Format::QuotedJson => json_string(unquoted(&quote(bytes)).as_bytes(), out),
            _ => json_string(bytes, out),
        }
    }
}

pub fn emit(bytes: &[u8]) -> io::Result<()> {
    let mut out = io::stdout().lock();
    out.write_all(bytes)?;
    out.flush()
}

fn unquoted(quoted: &str) -> &str {
    &quoted[1..quoted.len() - 1]
}

fn takes_several_lines(value: &Value) -> bool {
    match shape(value) {
        Shape::List(.., [only]) | Shape::Map([(_, only)]) => takes_several_lines(only),
        Shape::List(.., [_, _, ..]) | Shape::Map([_, _, ..]) => true,
        _ => false,
    }
}

fn join<T>(items: &[T], separator: &[u8], out: &mut Vec<u8>, write: impl Fn(&T, &mut Vec<u8>)) {
    for (index, item) in items.iter().enumerate() {
        out.extend(if index == 0 { &[][..] } else { separator });
        write(item, out);
    }
}

fn csv(value: &Value, out: &mut Vec<u8>) {
    match shape(value) {
        Shape::Null => out.extend(b"NULL"),
        Shape::Truth(truth) => out.extend(truth.to_string().bytes()),
        Shape::Number(_, digits) => out.extend(digits.bytes()),
        Shape::Error(text) => out.extend(format!("ERROR,{}", quote(text)).bytes()),
        Shape::Prose(bytes) | Shape::Data(bytes) => out.extend(quote(bytes).bytes()),
        Shape::List(.., items) => join(items, b",", out, csv),
        Shape::Map(pairs) => {
            join(pairs, b",", out, |(key, value), out| join(&[key, value], b",", out, |it, out| csv(it, out)))
        }
    }
}

/// Bytes that are not UTF-8 pass through, as no escape of JSON could stand for them.
fn json_string(bytes: &[u8], out: &mut Vec<u8>) {
    out.push(b'"');
    for &byte in bytes {
        match byte {
            b'"' | b'\\' | b'\n' | b'\r' | b'\t' => out.extend(byte.escape_ascii()),
            0x08 => out.extend(b"\\b"),
            0x0c => out.extend(b"\\f"),
            ..0x20 => out.extend(format!("\\u{byte:04x}").bytes()),
            _ => out.push(byte),
        }
    }
    out.push(b'"');
}

#[cfg(test)]
mod tests {
    use super::*;

    fn render(format: Format, at_terminal: bool, reply: &Value) -> String {
        let printer =
            Printer { format, at_terminal, separator: "\n".into(), terminator: "\n".into(), shows_pushes: true };
        String::from_utf8(printer.render(reply)).unwrap()
    }

    #[test]
    fn each_format_lays_out_nested_replies() {
        let list = Value::Array(vec![Value::Integer(1), Value::NullBulk]);
        let reply = Value::Array(vec![Value::Map(vec![(Value::bulk("a\""), list)]), Value::Set(Vec::new())]);
        for (format, expected) in [
            (Format::Standard, "1) 1# \"a\\\"\" => \n      1) (integer) 1\n      2) (nil)\n2) (empty set)\n"),
            (Format::Raw, "a\" 1\n\n\n"),
            (Format::Csv, "\"a\\\"\",1,NULL,\n"),
            (Format::Json, "[{\"a\\\"\":[1,null]},[]]\n"),
            (Format::QuotedJson, "[{\"a\\\\\\\"\":[1,null]},[]]\n"),
        ] {
            assert_eq!(render(format, false, &reply), expected);
        }
    }

    #[test]
    fn a_terminal_gets_readable_text_and_no_control_codes() {
        let show = |at_terminal, reply| render(Format::Standard, at_terminal, &reply);
        assert_eq!(show(true, Value::bulk("你好 हिंदी\n\u{202e}\u{9b}")), "\"你好 हिंदी\\n\\xe2\\x80\\xae\\xc2\\x9b\"\n");
        assert_eq!(show(true, Value::bulk(b"\xc3\xa9\xff")), "\"\\xc3\\xa9\\xff\"\n");
        assert_eq!(show(true, Value::simple("\x1b[2J")), "\u{fffd}[2J\n");
        assert_eq!(show(false, Value::bulk("é")), "\"\\xc3\\xa9\"\n");
    }
}
