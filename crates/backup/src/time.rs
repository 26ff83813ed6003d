//! Times as operators read and write them.

use anyhow::{Context, Result};
use chrono::{DateTime, SecondsFormat};
use ruddle_types::UnixMs;

/// A later number of seconds is most likely one of milliseconds.
const LATEST_SECOND: i64 = 99_999_999_999;

/// A time without a zone is refused, since a wrong guess would be hours off.
pub fn parse(text: &str) -> Result<UnixMs> {
    let seconds = text.parse().ok().filter(|seconds| (0..=LATEST_SECOND).contains(seconds));
    let time =
        seconds.map(|it| it * 1000).or_else(|| Some(DateTime::parse_from_rfc3339(text).ok()?.timestamp_millis()));
    time.map(UnixMs).context("write it as 2027-01-31T23:59:59Z, as 2027-01-31T23:59:59.5+01:00, or in Unix seconds")
}

pub fn show(time: UnixMs) -> String {
    DateTime::from_timestamp_millis(time.0).unwrap_or_default().to_rfc3339_opts(SecondsFormat::Millis, true)
}

/// As in the names of side files.
pub fn for_name(time: UnixMs) -> String {
    show(time).replace(['-', ':'], "")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_needs_a_zone() {
        for text in ["2027-01-31T23:59:59Z", "2027-02-01 00:59:59+01:00", "1801439999"] {
            assert_eq!(show(parse(text).unwrap()), "2027-01-31T23:59:59.000Z");
        }
        for text in ["2027-01-31T23:59:59", "23:59", "1801439999000", "-1", ""] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
