//! The functions that take all their arguments as values.

use std::ops::RangeInclusive;

use chrono::{DateTime, Datelike, Timelike, Utc};
use ruddle_geo::Point;
use ruddle_text::parse_f64;

use super::{MOST_WORK, dates};
use crate::error::{Error, Result};
use crate::value::Value;

#[derive(Debug)]
pub(super) struct Function {
    name: &'static str,
    pub arguments: RangeInclusive<usize>,
    body: Body,
}

#[derive(Debug)]
enum Body {
    /// Gives NaN for what is no number.
    Math(fn(f64) -> f64),
    /// Gives null for what is no time from 1970 on.
    Date(fn(DateTime<Utc>) -> i64),
    General(fn(Call) -> Result<Value>),
}

const fn math(name: &'static str, body: fn(f64) -> f64) -> Function {
    Function { name, arguments: 1..=1, body: Body::Math(body) }
}

const fn date(name: &'static str, body: fn(DateTime<Utc>) -> i64) -> Function {
    Function { name, arguments: 1..=1, body: Body::Date(body) }
}

const fn general(name: &'static str, arguments: RangeInclusive<usize>, body: fn(Call) -> Result<Value>) -> Function {
    Function { name, arguments, body: Body::General(body) }
}

const DAY_SECONDS: i64 = 86_400;

static FUNCTIONS: &[Function] = &[
    math("abs", f64::abs),
    math("ceil", f64::ceil),
    math("exp", f64::exp),
    math("floor", f64::floor),
    math("log", f64::ln),
    math("log2", f64::log2),
    math("sqrt", f64::sqrt),
    date("minute", |time| time.timestamp() - i64::from(time.second())),
    date("hour", |time| time.timestamp() / 3600 * 3600),
    date("day", |time| time.timestamp() / DAY_SECONDS * DAY_SECONDS),
    date("month", |time| (time.timestamp() / DAY_SECONDS - i64::from(time.day0())) * DAY_SECONDS),
    date("dayofweek", |time| time.weekday().num_days_from_sunday().into()),
    date("dayofmonth", |time| time.day().into()),
    date("dayofyear", |time| time.ordinal0().into()),
    date("monthofyear", |time| time.month0().into()),
    date("year", |time| time.year().into()),
    general("timefmt", 1..=2, |call| {
        let format = call.text_or(1, dates::ISO_8601)?;
        Ok(call.values[0].to_number().and_then(|time| dates::format(time, format)).map_or(Value::Null, Value::text))
    }),
    general("parsetime", 2..=2, |call| {
        Ok(dates::parse(call.text(0)?, call.text(1)?).map_or(Value::Null, |time| Value::Number(time as f64)))
    }),
    general("lower", 1..=1, |call| Ok(change_case(&call.values[0], str::to_lowercase))),
    general("upper", 1..=1, |call| Ok(change_case(&call.values[0], str::to_uppercase))),
    general("strlen", 1..=1, |call| Ok(Value::Number(call.text(0)?.len() as f64))),
    general("startswith", 2..=2, |call| Ok(Value::flag(call.text(0)?.starts_with(call.text(1)?)))),
    general("contains", 2..=2, |call| {
        Ok(Value::Number(memchr::memmem::find_iter(call.text(0)?, call.text(1)?).count() as f64))
    }),
    general("substr", 3..=3, substr),
    general("format", 1..=usize::MAX, format),
    general("split", 1..=3, split),
    general("to_number", 1..=1, |call| call.values[0].to_number().map(Value::Number).ok_or_else(|| call.wrong_type(0))),
    general("to_str", 1..=1, |call| Ok(Value::text(call.values[0].to_text().unwrap_or_default()))),
    general("matched_terms", 1..=2, matched_terms),
    general("geodistance", 2..=4, geodistance),
];

pub(super) fn find(name: &[u8]) -> Option<&'static Function> {
    FUNCTIONS.iter().find(|function| function.name.as_bytes() == name)
}

impl Function {
    pub fn call(&self, values: &[Value]) -> Result<Value> {
        match self.body {
            Body::Math(body) => Ok(Value::Number(values[0].to_number().map_or(f64::NAN, body))),
            Body::Date(body) => {
                let time = values[0].to_number().filter(|seconds| *seconds >= 0.0).and_then(dates::time);
                Ok(time.map_or(Value::Null, |time| Value::Number(body(time) as f64)))
            }
            Body::General(body) => body(Call { name: self.name, values }),
        }
    }
}

#[derive(Clone, Copy)]
struct Call<'a> {
    name: &'static str,
    values: &'a [Value],
}

impl<'a> Call<'a> {
    fn wrong_type(self, place: usize) -> Error {
        Error::invalid(format!("Invalid type for argument {place} in function '{}'", self.name))
    }

    fn text(self, place: usize) -> Result<&'a [u8]> {
        match &self.values[place] {
            Value::Text(text) => Ok(text),
            _ => Err(self.wrong_type(place)),
        }
    }

    fn text_or(self, place: usize, default: &'a [u8]) -> Result<&'a [u8]> {
        if place < self.values.len() { self.text(place) } else { Ok(default) }
    }

    fn integer(self, place: usize) -> Result<i64> {
        self.values[place].to_number().map(|number| number as i64).ok_or_else(|| self.wrong_type(place))
    }
}

fn change_case(value: &Value, change: fn(&str) -> String) -> Value {
    let Value::Text(text) = value else { return Value::Null };
    let mut changed = Vec::with_capacity(text.len());
    for chunk in text.utf8_chunks() {
        changed.extend(change(chunk.valid()).bytes());
        changed.extend(chunk.invalid());
    }
    Value::text(changed)
}

/// Counts bytes. A negative offset counts from the end, and a negative length leaves out that many at the end.
fn substr(call: Call) -> Result<Value> {
    let (text, offset, length) = (call.text(0)?, call.integer(1)?, call.integer(2)?);
    let start = if offset < 0 { offset + text.len() as i64 } else { offset };
    let rest = usize::try_from(start).ok().and_then(|start| text.get(start..)).unwrap_or_default();
    let length = if length < 0 { length + rest.len() as i64 } else { length };
    Ok(Value::text(&rest[..length.clamp(0, rest.len() as i64) as usize]))
}

fn format(call: Call) -> Result<Value> {
    let mut bytes = call.text(0)?.iter();
    let mut values = call.values[1..].iter();
    let mut text = Vec::new();
    while let Some(&byte) = bytes.next() {
        if byte != b'%' {
            text.push(byte);
            continue;
        }
        match bytes.next() {
            Some(b'%') => text.push(b'%'),
            Some(b's') => {
                let value = values.next().ok_or(Error::invalid("Not enough arguments for format"))?;
                text.extend_from_slice(value.to_text().as_deref().unwrap_or(b"(null)"));
            }
            Some(_) => return Err(Error::invalid("Unknown format specifier passed")),
            None => return Err(Error::invalid("Bad format string!")),
        }
    }
    Ok(Value::text(text))
}

fn split(call: Call) -> Result<Value> {
    let set = |bytes: &[u8]| {
        let mut set = [false; 256];
        for byte in bytes {
            set[usize::from(*byte)] = true;
        }
        move |byte: &u8| set[usize::from(*byte)]
    };
    let (is_separator, is_stripped) = (set(call.text_or(1, b",")?), set(call.text_or(2, b" ")?));
    let mut items = Vec::new();
    for part in call.text(0)?.split(is_separator) {
        let part = &part[part.iter().take_while(|byte| is_stripped(byte)).count()..];
        let part = &part[..part.len() - part.iter().rev().take_while(|byte| is_stripped(byte)).count()];
        if !part.is_empty() {
            items.push(Value::text(part));
        }
        if items.len() * 2 * size_of::<Value>() > MOST_WORK {
            return Err(Error::TooLarge);
        }
    }
    Ok(Value::list(items))
}

fn matched_terms(call: Call) -> Result<Value> {
    const MOST: i64 = 100;
    let asked = if call.values.len() > 1 { call.integer(1)? } else { MOST };
    let most = if asked > 0 { asked.min(MOST) } else { MOST };
    Ok(match &call.values[0] {
        Value::List(terms) if !terms.is_empty() => Value::list(terms.iter().take(most as usize).cloned().collect()),
        _ => Value::Null,
    })
}

/// In meters, to the centimeter. Each point is a text, or two numbers.
fn geodistance(call: Call) -> Result<Value> {
    let mut values = call.values;
    let meters = match (take_point(&mut values), take_point(&mut values)) {
        (Some(from), Some(to)) if values.is_empty() => (from.distance_m(to) * 100.0).round() / 100.0,
        _ => f64::NAN,
    };
    Ok(Value::Number(meters))
}

fn take_point(values: &mut &[Value]) -> Option<Point> {
    let first = values.split_off_first()?;
    if let Value::Text(text) = first
        && let Some(comma) = text.trim_ascii().iter().position(|byte| matches!(byte, b',' | b' '))
    {
        let (longitude, latitude) = text.trim_ascii().split_at(comma);
        let latitude = latitude.trim_ascii();
        return Point::new(
            parse_f64(longitude)?,
            parse_f64(latitude.strip_prefix(b",").unwrap_or(latitude).trim_ascii())?,
        );
    }
    Point::new(first.to_number()?, values.split_off_first()?.to_number()?)
}
