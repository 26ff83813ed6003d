//! Taking over data from Ruddle 0.1.0, which wrote no notes of its clocks and did not mark id counters.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI64};

use ruddle_engine::ServerContext;
use ruddle_text::parse_i64;
use ruddle_types::{Entry, Str, Value};

use crate::clocks::{Clocks, SECOND};
use crate::id;

/// At most so many strings are taken for id counters. More than that are a cache of ids, which must stay evictable.
const MOST_GUESSED_COUNTERS: usize = 10_000;

/// 2026-01-01 UTC. No release gave out an id before.
const FIRST_ID_NS: i64 = 1_767_225_600 * SECOND;

#[derive(Default)]
pub struct Upgrade {
    /// Whether the last loaded snapshot was written by 0.1.0, and its keys are still to be looked at.
    is_pending: AtomicBool,
    /// The end of the second in which that snapshot was written.
    snapshot_ns: AtomicI64,
}

impl Upgrade {
    pub fn is_pending(&self) -> bool {
        self.is_pending.load(Relaxed)
    }

    pub fn set_pending(&self, is_pending: bool) {
        self.is_pending.store(is_pending, Relaxed);
    }

    /// Takes the `ctime` field of a snapshot.
    pub fn set_snapshot_time(&self, text: &[u8]) {
        let second = parse_i64(text).and_then(|second| u32::try_from(second).ok());
        self.snapshot_ns.store(second.map_or(0, |second| (i64::from(second) + 1) * SECOND), Relaxed);
    }

    /// Recognizes id counters by their values, and raises the clocks above all stored tokens and ids.
    ///
    /// The transaction holds the global lock.
    pub fn run(&self, cx: &mut ServerContext, clocks: &Clocks) {
        if !self.is_pending() {
            return;
        }
        // The writes of a 0.1.0 primary take the marks away again, so its replica looks once more when it takes over.
        self.set_pending(cx.engine.keyspace.is_replica());

        let snapshot_ns = self.snapshot_ns.load(Relaxed);
        let is_likely = |&time_ns: &i64| time_ns >= FIRST_ID_NS && (time_ns <= snapshot_ns || clocks.trusts(time_ns));
        let mut latest_ns = snapshot_ns;
        let mut guesses_left = MOST_GUESSED_COUNTERS;
        let selected = cx.db.db();
        for db in cx.engine.keyspace.dbs() {
            cx.db.select(db);
            let mut counters = Vec::new();
            for entry in cx.db.entries() {
                let Some(time_ns) = issued_ns(entry).filter(is_likely) else { continue };
                latest_ns = latest_ns.max(time_ns);
                if Str::of(entry).is_some() && guesses_left > 0 {
                    guesses_left -= 1;
                    counters.push(entry.key().to_vec());
                }
            }
            for key in &counters {
                id::mark_in_memory(&mut cx.db, key);
            }
        }
        cx.db.select(selected);
        clocks.raise_floor(latest_ns);
    }
}

/// The time of a lock's highest token, or of a string that is read as an id.
fn issued_ns(entry: &Entry) -> Option<i64> {
    match Str::of(entry) {
        Some(string) => parse_i64(string.bytes()).map(id::time_ns),
        None => ruddle_types::lock::latest(entry).map(|(token, _)| token.saturating_mul(1000)),
    }
}
