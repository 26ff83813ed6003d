//! Unix times to and from text, in UTC and in the notation of `strftime`.

use std::fmt::Write;

use chrono::format::{Parsed, StrftimeItems, parse_and_remainder};
use chrono::{DateTime, NaiveDate, Utc};

pub(super) const ISO_8601: &[u8] = b"%FT%TZ";

/// Two bytes of a format can become thirty.
const LONGEST_FORMAT: usize = 1024;

pub(super) fn time(seconds: f64) -> Option<DateTime<Utc>> {
    if seconds.is_finite() { DateTime::from_timestamp(seconds as i64, 0) } else { None }
}

fn items(format: &[u8]) -> Option<StrftimeItems<'_>> {
    str::from_utf8(format).ok().filter(|format| format.len() <= LONGEST_FORMAT).map(StrftimeItems::new_lenient)
}

pub(super) fn format(seconds: f64, format: &[u8]) -> Option<String> {
    let mut text = String::new();
    write!(text, "{}", time(seconds)?.format_with_items(items(format)?)).ok()?;
    Some(text).filter(|text| !text.is_empty())
}

/// What the format leaves out is that of the first instant of 1900. Text after its end is ignored.
pub(super) fn parse(text: &[u8], format: &[u8]) -> Option<i64> {
    let mut parsed = Parsed::new();
    parse_and_remainder(&mut parsed, str::from_utf8(text).ok()?, items(format)?).ok()?;
    if let Some(seconds) = parsed.timestamp() {
        return Some(seconds);
    }
    let short_year = parsed.year_mod_100().map(|year| year + if year < 69 { 2000 } else { 1900 });
    let year = parsed.year().or(short_year).unwrap_or(1900);
    let date = parsed.to_naive_date().ok();
    let date =
        date.or_else(|| NaiveDate::from_ymd_opt(year, parsed.month().unwrap_or(1), parsed.day().unwrap_or(1)))?;
    let hour = parsed.hour_div_12().unwrap_or(0) * 12 + parsed.hour_mod_12().unwrap_or(0);
    let minute = date.and_hms_opt(hour, parsed.minute().unwrap_or(0), 0)?.and_utc().timestamp();
    Some(minute + i64::from(parsed.second().unwrap_or(0)) - i64::from(parsed.offset().unwrap_or(0)))
}
