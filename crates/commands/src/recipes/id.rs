//! `ID.NEXT`. The key is a string that holds the last id given out.
//!
//! An id is the time since 2022 as a fixed-point number of seconds, with 32 bits on each side of the point, read from the
//! [rising clock](super::clocks). Ids that are asked for faster than 2^32 a second run ahead of it.

use std::sync::atomic::Ordering::Relaxed;

use ruddle_keyspace::NewDeadline;
use ruddle_types::Str;

use super::clocks::SECOND;
use crate::prelude::*;
use crate::string::store;

/// 2022-01-01 00:00:00 UTC.
const EPOCH_NS: i64 = 1_640_995_200 * SECOND;

/// The clock passes this many ids in a quarter of a millisecond, so no caller can push them far ahead of it.
const LARGEST_COUNT: i64 = 1_000_000;

const USED_UP: Error = Error::new("ERR the ids of this key are used up");

/// Starts the message of a `PING` that names an id counter in the log, where its value is an ordinary `SET`.
pub const MARK_PREFIX: &[u8] = b"ruddle-id ";

fn id_at(time_ns: i64) -> Option<i64> {
    i64::try_from((i128::from(time_ns.max(EPOCH_NS) - EPOCH_NS) << 32) / i128::from(SECOND)).ok()
}

/// A time whose id is larger than this one.
pub fn time_ns(id: i64) -> i64 {
    EPOCH_NS + ((i128::from(id) * i128::from(SECOND)) >> 32) as i64 + 2
}

/// The first and the last of `count` ids, which start at `lowest` or after `previous`.
fn allot(lowest: i64, previous: i64, count: i64) -> Option<(i64, i64)> {
    let first = lowest.max(previous.checked_add(1)?).max(1);
    Some((first, first.checked_add(count - 1)?))
}

pub fn mark_in_memory(cx: &mut Context, key: &[u8]) {
    if let Ok(Some(mut counter)) = cx.db.edit::<Str>(key) {
        counter.mark_as_id_counter();
        counter.record_quietly(0);
    }
}

/// Keeps a string from being evicted, here and wherever the log goes.
pub fn mark_counter(cx: &mut Context, key: &[u8]) {
    mark_in_memory(cx, key);
    if cx.db.is_logging() {
        cx.db.log_as(&[&b"PING"[..], &[MARK_PREFIX, key].concat()]);
    }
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
    let (clocks, last_id) = (&cx.engine.recipes.clocks, &cx.engine.recipes.last_id);
    // The server's ids rise across all keys, so that none falls when its key is lost.
    let lowest = id_at(clocks.issue_ns()).ok_or(USED_UP)?;
    let lowest =
        if previous >= lowest && clocks.trusts(time_ns(previous)) { previous.saturating_add(1) } else { lowest };
    let before = last_id.try_update(Relaxed, Relaxed, |before| Some(allot(lowest, before, count)?.1));
    let (lowest, highest) = before.ok().and_then(|before| allot(lowest, before, count)).ok_or(USED_UP)?;
    let (first, last) = allot(lowest, previous, count).ok_or(USED_UP)?;
    store(cx, args[1], itoa::Buffer::new().format(last).as_bytes(), NewDeadline::Keep);
    mark_counter(cx, args[1]);
    super::reserve(cx, time_ns(highest));
    cx.reply.bulk_integer(first);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_follow_the_clock_but_never_back() {
        assert_eq!(id_at(EPOCH_NS + 5 * SECOND + SECOND / 2), Some(5 << 32 | 1 << 31));
        assert_eq!((id_at(0), id_at(EPOCH_NS + (SECOND << 31))), (Some(0), None));
        assert_eq!(allot(5 << 32, 0, 3), Some((5 << 32, (5 << 32) + 2)));
        assert_eq!(allot(1 << 32, 9 << 32, 1), Some(((9 << 32) + 1, (9 << 32) + 1)));
        assert_eq!(allot(0, -7, 1), Some((1, 1)));
        assert_eq!(allot(0, i64::MAX - 1, 2), None);
    }

    #[test]
    fn the_time_of_an_id_gives_a_larger_one() {
        for id in (0..100).map(|step| (1 << 59) + step) {
            assert!((id + 1..id + 10).contains(&id_at(time_ns(id)).unwrap()));
        }
    }
}
