//! The comments that say when the writes behind them reached the AOF.
//!
//! ```text
//! #T:1801439999123     in milliseconds; there is one in each tenth of a second that has writes
//! #TS:1801439999       Redis's, in seconds, with `aof-timestamp-enabled`
//! ```

use std::io::{self, Write};

use ruddle_text::parse_i64;
use ruddle_types::UnixMs;

const PERIOD_MS: i64 = 100;

/// The writes up to the next stamp were made at or after `start`, and before `end`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    pub start: UnixMs,
    pub end: UnixMs,
}

impl Stamp {
    pub fn at(time: UnixMs) -> Self {
        Self { start: time, end: UnixMs((time.0 - time.0 % PERIOD_MS).saturating_add(PERIOD_MS)) }
    }

    pub fn parse(comment: &[u8]) -> Option<Self> {
        if let Some(time) = comment.strip_prefix(b"#T:") {
            return Some(Self::at(UnixMs(parse_i64(time)?)));
        }
        let start = parse_i64(comment.strip_prefix(b"#TS:")?)?.checked_mul(1000)?;
        Some(Self { start: UnixMs(start), end: UnixMs(start.checked_add(1000)?) })
    }

    pub fn comment(self) -> String {
        format!("#T:{}", self.start.0)
    }
}

/// What an increment has last said of the time.
#[derive(Default)]
pub(super) struct Stamper {
    end: Option<UnixMs>,
    second: Option<i64>,
}

impl Stamper {
    /// Adds the comments that are due before a write.
    pub fn stamp(&mut self, now: UnixMs, for_redis_too: bool, into: &mut Vec<u8>) -> io::Result<()> {
        let (stamp, second) = (Stamp::at(now), now.0 / 1000);
        if for_redis_too && self.second.replace(second) != Some(second) {
            write!(into, "#TS:{second}\r\n")?;
            self.end = None;
        }
        if self.end.replace(stamp.end) != Some(stamp.end) {
            write!(into, "{}\r\n", stamp.comment())?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_tenth_of_a_second_gets_one_stamp_that_covers_it() {
        let (mut stamper, mut text) = (Stamper::default(), Vec::new());
        for (now, for_redis_too) in
            [(1020, false), (1099, false), (1100, false), (1150, true), (1160, true), (900, true)]
        {
            stamper.stamp(UnixMs(now), for_redis_too, &mut text).unwrap();
        }
        assert_eq!(text, b"#T:1020\r\n#T:1100\r\n#TS:1\r\n#T:1150\r\n#TS:0\r\n#T:900\r\n");
        let span = |comment: &[u8]| Stamp::parse(comment).map(|stamp| (stamp.start.0, stamp.end.0));
        assert_eq!([span(b"#T:1020"), span(b"#TS:7"), span(b"#R:5")], [Some((1020, 1100)), Some((7000, 8000)), None]);
    }
}
