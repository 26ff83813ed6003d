//! `ID.NEXT`. The key is a string that holds the last id given out.
//!
//! An id is the time since 2022 as a fixed-point number of seconds, with 32 bits on each side of the point. Ids that are
//! asked for faster than 2^32 a second run ahead of the clock, as they do after the clock has stepped back.

use std::time::Duration;

use ruddle_keyspace::NewDeadline;
use ruddle_types::{Str, since_epoch};

use crate::prelude::*;
use crate::string::store;

/// 2022-01-01 00:00:00 UTC.
const EPOCH: Duration = Duration::from_secs(1_640_995_200);

/// The clock passes this many ids in a quarter of a millisecond, so no caller can push them far ahead of it.
const LARGEST_COUNT: i64 = 1_000_000;

/// The first and the last of `count` ids.
fn allot(now: Duration, previous: i64, count: i64) -> Option<(i64, i64)> {
    let by_clock = i64::try_from((now.saturating_sub(EPOCH).as_nanos() << 32) / 1_000_000_000).ok()?;
    let first = by_clock.max(previous.checked_add(1)?).max(1);
    Some((first, first.checked_add(count - 1)?))
}

pub fn next(cx: &mut Context, args: Args) -> Result {
    let count = match args[2..] {
        [] => 1,
        [keyword, count] if keyword.is("COUNT") => Some(count.integer()?)
            .filter(|count| (1..=LARGEST_COUNT).contains(count))
            .ok_or_else(|| Error::text(format!("ERR COUNT must be between 1 and {LARGEST_COUNT}")))?,
        _ => return Err(Error::SYNTAX),
    };
    let previous = cx.db.find::<Str>(args[1])?.map_or(Ok(0), |last| last.bytes().integer())?;
    let (first, last) =
        allot(since_epoch(), previous, count).ok_or(Error::new("ERR the ids of this key are used up"))?;
    store(cx, args[1], itoa::Buffer::new().format(last).as_bytes(), NewDeadline::Keep);
    cx.reply.bulk_integer(first);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_follow_the_clock_but_never_back() {
        let at = |ms| EPOCH + Duration::from_millis(ms);
        assert_eq!(allot(at(5_500), 0, 3), Some((5 << 32 | 1 << 31, (5 << 32 | 1 << 31) + 2)));
        assert_eq!(allot(at(1_000), 9 << 32, 1), Some(((9 << 32) + 1, (9 << 32) + 1)));
        assert_eq!(allot(Duration::ZERO, -7, 1), Some((1, 1)));
        assert_eq!(allot(at(0), i64::MAX - 1, 2), None);
        assert_eq!(allot(at(1_000 << 31), 0, 1), None);
    }
}
