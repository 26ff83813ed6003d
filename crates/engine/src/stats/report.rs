//! Typed statistics. `INFO`, the metrics and the dashboard are three renderings of a [`Report`].

use std::borrow::Cow;
use std::fmt::{self, Display};

/// The headings of `INFO`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Section {
    Server,
    Clients,
    Memory,
    Persistence,
    Threads,
    Stats,
    Replication,
    Cpu,
    Hotkeys,
    Modules,
    Commandstats,
    Errorstats,
    Latencystats,
    Cluster,
    Keyspace,
    Search,
    Sentinel,
    Group,
    /// The fields of `CLUSTER INFO`, which `INFO` does not show.
    ClusterInfo,
}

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
}

/// As `INFO` spells it.
impl Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Integer(number) | Self::Counter(number) => number.fmt(f),
            Self::Decimal(number, places) => write!(f, "{number:.places$}"),
            Self::Percent(percent) => write!(f, "{percent:.2}%"),
            Self::Size(bytes) => match (bytes.max(&1).ilog2() / 10).min(5) {
                0 => write!(f, "{bytes}B"),
                power => {
                    let unit = char::from(b"BKMGTP"[power as usize]);
                    write!(f, "{:.2}{unit}", *bytes as f64 / 1024f64.powi(power as i32))
                }
            },
            Self::State(_, word) => word.fmt(f),
            Self::Text(text) => text.fmt(f),
            Self::Record(parts) => {
                for (index, (name, value)) in parts.iter().enumerate() {
                    write!(f, "{}{name}={value}", if index == 0 { "" } else { "," })?;
                }
                Ok(())
            }
        }
    }
}

macro_rules! from_integers {
    ($($integer:ty),*) => {$(
        impl From<$integer> for Value {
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
    pub fn field(&mut self, name: impl Into<Cow<'static, str>>, value: impl Into<Value>) {
        self.fields.push(Field { name: name.into(), label: None, value: value.into() });
    }

    pub fn counter(&mut self, name: &'static str, count: impl TryInto<i64>) {
        self.field(name, Value::Counter(count.try_into().unwrap_or(i64::MAX)));
    }

    pub fn labelled(&mut self, name: &'static str, label: impl Display, value: impl Into<Value>) {
        self.fields.push(Field { name: name.into(), label: Some(label.to_string()), value: value.into() });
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
}

/// One line for each field, as in `INFO`.
impl Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for Field { name, label, value } in &self.fields {
            // Paths and error codes are not ours, and must not add a line.
            let line = format!("{name}{}:{value}", label.as_deref().unwrap_or_default());
            write!(f, "{}\r\n", line.replace(['\r', '\n'], "_"))?;
        }
        Ok(())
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
