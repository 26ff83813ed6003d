//! Typed statistics. `INFO`, the metrics and the dashboard are three renderings of a [`Report`].

use std::borrow::Cow;
use std::fmt::{self, Display};

use crate::write_fixed;

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Integer(i64),
    /// A count that only rises. It is shown as its growth since `CONFIG RESETSTAT`.
    Counter(i64),
    /// A number, and how many decimal places `INFO` gives it.
    Decimal(f64, usize),
    Percent(f64),
    /// Bytes that are shown with a unit, such as `1.50M`.
    Size(u64),
    /// Whether all is well, and the word for that.
    State(bool, &'static str),
    Text(String),
    /// Shown as `keys=1,expires=0`.
    Record(Vec<(Cow<'static, str>, Value)>),
}

impl Value {
    pub fn record<const N: usize>(parts: [(&'static str, Value); N]) -> Self {
        Self::Record(parts.into_iter().map(|(name, value)| (name.into(), value)).collect())
    }

    pub fn text(text: impl Display) -> Self {
        Self::Text(text.to_string())
    }

    /// `ok` or `err`.
    pub fn status(is_ok: bool) -> Self {
        Self::State(is_ok, if is_ok { "ok" } else { "err" })
    }

    /// A state counts as 1 when all is well.
    pub fn number(&self) -> Option<f64> {
        match *self {
            Self::Integer(number) | Self::Counter(number) => Some(number as f64),
            Self::Decimal(number, _) | Self::Percent(number) => Some(number),
            Self::Size(bytes) => Some(bytes as f64),
            Self::State(is_well, _) => Some(u8::from(is_well).into()),
            Self::Text(_) | Self::Record(_) => None,
        }
    }

    /// A part of a record.
    pub fn part(&self, name: &str) -> Option<&Value> {
        let Self::Record(parts) = self else { return None };
        parts.iter().find(|(known, _)| known == name).map(|(_, value)| value)
    }

    /// Appends it as `INFO` spells it.
    #[inline]
    pub fn write(&self, out: &mut Vec<u8>) {
        match self {
            &(Self::Integer(digit @ 0..=9) | Self::Counter(digit @ 0..=9)) => out.push(b'0' + digit as u8),
            &(Self::Integer(number) | Self::Counter(number)) => write_integer(out, number),
            &Self::Decimal(number, places) => write_fixed(out, number, places),
            &Self::Percent(percent) => {
                write_fixed(out, percent, 2);
                out.push(b'%');
            }
            &Self::Size(bytes) => write_size(out, bytes),
            Self::State(_, word) => out.extend_from_slice(word.as_bytes()),
            Self::Text(text) => out.extend_from_slice(text.as_bytes()),
            Self::Record(parts) => write_pairs(out, parts, b','),
        }
    }
}

fn write_integer(out: &mut Vec<u8>, number: i64) {
    out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}

fn write_size(out: &mut Vec<u8>, bytes: u64) {
    let power = (bytes.max(1).ilog2() / 10).min(5);
    write_fixed(out, bytes as f64 / (1u64 << (10 * power)) as f64, if power == 0 { 0 } else { 2 });
    out.push(b"BKMGTP"[power as usize]);
}

/// Appends `name=value` for each, with `separator` between them.
pub fn write_pairs(out: &mut Vec<u8>, pairs: &[(impl AsRef<str>, Value)], separator: u8) {
    for (index, (name, value)) in pairs.iter().enumerate() {
        if index > 0 {
            out.push(separator);
        }
        out.extend_from_slice(name.as_ref().as_bytes());
        out.push(b'=');
        value.write(out);
    }
}

fn display(f: &mut fmt::Formatter, write: impl FnOnce(&mut Vec<u8>)) -> fmt::Result {
    let mut text = Vec::new();
    write(&mut text);
    f.pad(&String::from_utf8_lossy(&text))
}

impl Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        display(f, |text| self.write(text))
    }
}

macro_rules! from_integers {
    ($($integer:ty),*) => {$(
        impl From<$integer> for Value {
            #[inline]
            fn from(number: $integer) -> Self {
                Self::Integer(i64::try_from(number).unwrap_or(i64::MAX))
            }
        }
    )*};
}

from_integers!(bool, u8, u16, u32, u64, u128, usize, i32, i64);

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

#[derive(Clone, Debug)]
pub struct Field {
    pub name: Cow<'static, str>,
    /// Tells apart the fields of one name, such as the `0` of `db0` or the `get` of `cmdstat_get`.
    pub label: Option<String>,
    pub value: Value,
}

/// Fields in the order in which they were given. A figure that the server does not have is left out.
#[derive(Clone, Debug, Default)]
pub struct Report {
    pub fields: Vec<Field>,
}

impl Report {
    #[inline]
    pub fn field(&mut self, name: impl Into<Cow<'static, str>>, value: impl Into<Value>) {
        self.fields.push(Field { name: name.into(), label: None, value: value.into() });
    }

    #[inline]
    pub fn counter(&mut self, name: &'static str, count: impl TryInto<i64>) {
        self.field(name, Value::Counter(count.try_into().unwrap_or(i64::MAX)));
    }

    pub fn labelled(&mut self, name: &'static str, label: impl Display, value: impl Into<Value>) {
        self.fields.push(Field { name: name.into(), label: Some(label.to_string()), value: value.into() });
    }

    /// A number of bytes, and under `human_name` the same with a unit.
    pub fn size(&mut self, name: &'static str, human_name: &'static str, bytes: usize) {
        self.field(name, bytes);
        self.field(human_name, Value::Size(bytes as u64));
    }

    /// Counts of things that this server never has or does, for the tools that expect them.
    pub fn zeros(&mut self, names: &[&'static str]) {
        for &name in names {
            self.field(name, 0);
        }
    }

    pub fn get(&self, name: &str) -> Option<&Value> {
        self.fields.iter().find(|field| field.name == name && field.label.is_none()).map(|field| &field.value)
    }

    pub fn number(&self, name: &str) -> Option<f64> {
        self.get(name)?.number()
    }

    /// The labels and values of the fields of one name.
    pub fn all<'a>(&'a self, name: &'a str) -> impl Iterator<Item = (&'a str, &'a Value)> {
        let named = self.fields.iter().filter(move |field| field.name == name);
        named.filter_map(|field| Some((field.label.as_deref()?, &field.value)))
    }

    /// Appends one line for each field, as in `INFO`.
    pub fn write(&self, out: &mut Vec<u8>) {
        for Field { name, label, value } in &self.fields {
            let start = out.len();
            out.extend_from_slice(name.as_bytes());
            if let Some(label) = label {
                out.extend_from_slice(label.as_bytes());
            }
            out.push(b':');
            value.write(out);
            // Paths and error codes are not ours, and must not add a line.
            if label.is_some() || matches!(name, Cow::Owned(_)) || matches!(value, Value::Text(_) | Value::Record(_)) {
                for byte in &mut out[start..] {
                    *byte = if matches!(*byte, b'\r' | b'\n') { b'_' } else { *byte };
                }
            }
            out.extend_from_slice(b"\r\n");
        }
    }
}

impl Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        display(f, |text| self.write(text))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_spelt_as_in_redis() {
        assert_eq!(
            [0, 1023, 1024, 800_856, 25_273_536_512].map(|bytes| Value::Size(bytes).to_string()),
            ["0B", "1023B", "1.00K", "782.09K", "23.54G"]
        );
    }

    #[test]
    fn a_report_is_lines_whatever_its_texts_are() {
        let mut report = Report::default();
        report.field("path", "a\r\nb");
        report.labelled("db", 3, Value::record([("keys", 2.into()), ("share", Value::Decimal(0.5, 2))]));
        assert_eq!(report.to_string(), "path:a__b\r\ndb3:keys=2,share=0.50\r\n");
        assert_eq!(report.all("db").map(|(_, db)| db.part("keys")).collect::<Vec<_>>(), [Some(&2.into())]);
    }
}
