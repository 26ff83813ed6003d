//! Indexing the keys that were there before.
//!
//! Writes are indexed from the start, so a scan only has to visit each key once. Any thread may take its next step,
//! and two that take the same one do no harm. So nobody ever waits for the thread that scans.

use std::sync::atomic::Ordering::{Acquire, Release};

use ruddle_engine::server_prelude::{Origin, ServerContext};
use ruddle_keyspace::SHARDS;
use ruddle_types::table::CURSOR_BITS;

use super::{Gap, Index};
use crate::access::{INDEXED_DB, with_key};

/// How many keys one step looks at. It holds a shard to list them, and then for each one that it indexes.
const STEP: usize = 64;

/// A query finishes the scan of a database with at most so many keys itself.
const MOST_AWAITED_KEYS: i64 = 4096;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Scan {
    /// It tells this scan from one that was begun again.
    id: u64,
    cursor: u64,
    gap: Gap,
    /// Whether queries finish it before they run, however long that takes.
    is_awaited: bool,
}

impl Index {
    /// All shards are locked. A scan is `required` if the index has been complete before, so that users count on it.
    pub(crate) fn begin_scan(&self, cx: &ServerContext, gap: Gap, is_required: bool) {
        let keys = cx.engine.keyspace.census(INDEXED_DB).keys;
        if keys == 0 {
            return self.end_scan();
        }
        let is_awaited = is_required || keys <= MOST_AWAITED_KEYS || cx.origin == Origin::Aof;
        let mut locked = self.scan.lock();
        let (gap, is_awaited) =
            locked.map_or((gap, is_awaited), |earlier| (earlier.gap.joined(gap), earlier.is_awaited || is_awaited));
        self.set_scan(&mut locked, Some(Scan { id: fastrand::u64(..), cursor: 0, gap, is_awaited }));
    }

    pub(super) fn end_scan(&self) {
        self.set_scan(&mut self.scan.lock(), None);
    }

    fn set_scan(&self, locked: &mut Option<Scan>, scan: Option<Scan>) {
        *locked = scan;
        self.is_scanning.store(scan.is_some(), Release);
    }

    pub(crate) fn is_scanning(&self) -> bool {
        self.is_scanning.load(Acquire)
    }

    pub(super) fn is_scan_awaited(&self) -> bool {
        self.is_scanning() && self.scan.lock().is_some_and(|scan| scan.is_awaited)
    }

    /// What is missing from a view that is taken now.
    pub(crate) fn background_gap(&self) -> Option<Gap> {
        self.is_scanning().then(|| self.scan.lock().filter(|scan| !scan.is_awaited))?.map(|scan| scan.gap)
    }

    /// From 0 to 1.
    pub(crate) fn progress(&self) -> f64 {
        self.scan.lock().map_or(1.0, |scan| scan.cursor as f64 / ((SHARDS as u64) << CURSOR_BITS) as f64)
    }

    pub(crate) fn finish_awaited_scan(&self, cx: &mut ServerContext) {
        if self.is_scan_awaited() {
            cx.engine.keyspace.run_blocking(|| {
                while self.is_scan_awaited() {
                    self.advance_scan(cx);
                }
            });
        }
    }

    /// Takes one step, from a thread that may block.
    pub(crate) fn advance_scan(&self, cx: &mut ServerContext) {
        let Some(scan) = *self.scan.lock() else { return };
        let (definition, selected, mut keys) = (self.definition(), cx.db.db(), Vec::new());
        definition.schema.language.load_dictionary();
        cx.db.select(INDEXED_DB);
        let next = cx.db.scan(scan.cursor, STEP, None, |entry| {
            if definition.covers(entry.key()) {
                keys.push(entry.key().to_vec());
            }
        });
        cx.db.select(selected);
        if !cx.db.holds_global_lock() {
            cx.commit();
        }
        let cursor = match next {
            Ok(cursor) => cursor,
            Err(wait) => return drop(cx.engine.keyspace.block_on(cx.engine.keyspace.wait(wait))),
        };
        for key in keys {
            with_key(cx, &key, |cx| self.update(&cx.db, &key));
        }
        let mut locked = self.scan.lock();
        if *locked == Some(scan) {
            self.set_scan(&mut locked, (cursor != 0).then_some(Scan { cursor, ..scan }));
        }
    }
}
