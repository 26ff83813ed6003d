//! `ID.NEXT`. The key is a string that holds the last id given out.
//!
//! An id is the time since 2022 as a fixed-point number of seconds, with 32 bits on each side of the point, read from
//! the [rising clock](super::clocks). Ids that are asked for faster than 2^32 a second run ahead of it.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use ruddle_commands::store;
use ruddle_engine::Service;
use ruddle_engine::server_prelude::*;
use ruddle_keyspace::{NewDeadline, Txn};
use ruddle_types::Str;

use crate::clocks::{Clocks, SECOND};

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

pub struct Ids {
    clocks: Arc<Clocks>,
    /// The server's ids rise across all keys, so that none falls when its key is lost.
    last: AtomicI64,
}

impl Service for Ids {}

impl Ids {
    pub fn new(clocks: Arc<Clocks>) -> Self {
        Self { clocks, last: AtomicI64::new(0) }
    }

    /// Takes `count` ids from the server's sequence, and returns the first and the last.
    fn take(&self, last_of_key: i64, count: i64) -> Option<(i64, i64)> {
        let mut lowest = id_at(self.clocks.issue_ns())?;
        if last_of_key >= lowest && self.clocks.trusts(time_ns(last_of_key)) {
            lowest = last_of_key.saturating_add(1);
        }
        let advance = |previous| allot(lowest, previous, count).map(|(_, last)| last);
        allot(lowest, self.last.try_update(Relaxed, Relaxed, advance).ok()?, count)
    }
}

pub fn mark_in_memory(db: &mut Txn, key: &[u8]) {
    if let Ok(Some(mut counter)) = db.edit::<Str>(key) {
        counter.mark_as_id_counter();
        counter.record_quietly(0);
    }
}

/// Keeps a string from being evicted, here and wherever the log goes.
pub fn mark_counter(db: &mut Txn, key: &[u8]) {
    mark_in_memory(db, key);
    if db.is_logging() {
        db.log_as(&[&b"PING"[..], &[MARK_PREFIX, key].concat()]);
    }
}

pub fn next(cx: &mut ServerContext, args: Args) -> Result {
    let key = args[1];
    let count = match args[2..] {
        [] => 1,
        [keyword, count] if keyword.is("COUNT") => count.integer()?,
        _ => return Err(Error::SYNTAX),
    };
    if !(1..=LARGEST_COUNT).contains(&count) {
        return Err(Error::text(format!("ERR COUNT must be between 1 and {LARGEST_COUNT}")));
    }
    let previous = cx.db.find::<Str>(key)?.map_or(Ok(0), |last| last.bytes().integer())?;
    let ids = cx.engine.service::<Ids>();
    let (lowest, highest) = ids.take(previous, count).ok_or(USED_UP)?;
    // A key that is too far ahead to raise the server's sequence counts on by itself.
    let (first, last) = allot(lowest, previous, count).ok_or(USED_UP)?;
    store(&mut cx.data(), key, itoa::Buffer::new().format(last).as_bytes(), NewDeadline::Keep);
    mark_counter(&mut cx.db, key);
    ids.clocks.reserve(cx, time_ns(highest));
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
