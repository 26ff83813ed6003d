//! The keyspace as of one instant, read while writes go on.
//!
//! Every entry carries a mark, and so does its shard. Outside a snapshot they are equal. Beginning one flips the
//! shards' marks, which makes every entry *unsaved* in one step. From then on an entry is saved exactly once, by
//! whoever comes first: the walk, or a writer about to change it. Both take a clone and flip the entry's mark. New
//! entries start out saved, so the walk passes over them, and when it ends all marks are equal again.
//!
//! A clone of a large value shares its blocks, so nothing large is copied or serialized under a lock.

use std::sync::Arc;
use std::time::{Duration, Instant};

use ruddle_types::table::Table;
use ruddle_types::{Entry, UnixMs};

use crate::shard::{Shard, Walk};
use crate::snapshot_backlog::{BATCH_BYTES, BATCH_ENTRIES, FlushedTable};
use crate::{Census, DbIndex, EntryNumber, Keyspace, SHARDS, ShardId, Txn};

/// The walk offers its core to other threads this often, between two locks. If the system chose the moment, it would
/// often stop the walk under a shard's lock, and that shard's clients would wait for two time slices.
const TURN: Duration = Duration::from_micros(500);

/// A walk over the entries of one instant. Run it on a thread of its own: it waits for locks by blocking.
///
/// Dropping it early finishes the walk, since the next snapshot relies on the marks.
pub struct Snapshot {
    keyspace: Arc<Keyspace>,
    next_shard: usize,
    turn_start: Instant,
    /// What the backlog counts for the entries that went out with the last batch.
    batch_bytes: usize,
    /// The last held entry that it includes. It must not leave the process before that entry is released.
    pub last_entry: EntryNumber,
    /// [`Totals::changes`](crate::Totals::changes) at the instant.
    pub changes: i64,
    pub time: UnixMs,
    /// The databases that had keys.
    pub sizes: Vec<(DbIndex, Census)>,
}

impl Snapshot {
    /// Fixes the instant, unless another snapshot is running.
    ///
    /// `txn` holds the global lock. What it has logged so far is committed first, as it belongs before the instant.
    pub fn begin(keyspace: &Arc<Keyspace>, txn: &mut Txn) -> Option<Self> {
        if !keyspace.snapshot_backlog.begin() {
            return None;
        }
        txn.lock_all();
        txn.append_to_log();
        keyspace.log().cut();
        for shard in ShardId::all() {
            let shard = txn.shard_mut(shard);
            shard.mark = !shard.mark;
            shard.dbs.begin_walk();
        }
        Some(Self {
            keyspace: Arc::clone(keyspace),
            next_shard: 0,
            turn_start: Instant::now(),
            batch_bytes: 0,
            last_entry: keyspace.log().last_held(),
            changes: keyspace.totals().changes,
            time: txn.now(),
            sizes: keyspace.dbs().map(|db| (db, keyspace.census(db))).filter(|(_, size)| size.keys > 0).collect(),
        })
    }

    /// Has the snapshot [overflow](Self::has_overflowed) when the old values that wait for it take more than this.
    pub fn set_limit(&self, bytes: usize) {
        self.keyspace.set_snapshot_limit(bytes);
    }

    /// Whether entries were dropped to keep to the limit. With a limit, ask this after the last batch.
    pub fn has_overflowed(&self) -> bool {
        self.keyspace.snapshot_backlog.has_overflowed()
    }

    /// Replaces `batch` with the next entries, in no order of key or database. Returns false, with none, at the end.
    pub fn next_batch(&mut self, batch: &mut Vec<(DbIndex, Entry)>) -> bool {
        let keyspace = Arc::clone(&self.keyspace);
        let mut txn = Txn::new(&keyspace, DbIndex(0));
        self.next_batch_in(&mut txn, batch)
    }

    /// As [`Self::next_batch`], for a caller that holds the global lock and keeps its shards, as `SAVE` inside `EXEC`
    /// does.
    pub fn next_batch_in(&mut self, txn: &mut Txn, batch: &mut Vec<(DbIndex, Entry)>) -> bool {
        batch.clear();
        let backlog = &self.keyspace.snapshot_backlog;
        self.keyspace.book_memory();
        backlog.release(self.batch_bytes);
        loop {
            // Writers add to the backlog under their shard's lock, so one more look after the last finds the rest.
            self.batch_bytes = backlog.take_entries(batch);
            if !batch.is_empty() {
                return true;
            }
            if let Some(mut flushed) = backlog.take_table() {
                if let Some(walk) = step(&mut flushed.table, flushed.walk, flushed.saved, batch) {
                    backlog.put_table_back(FlushedTable { walk, ..flushed });
                } else {
                    drop(flushed.table);
                    self.keyspace.book_memory();
                    backlog.release(flushed.bytes);
                }
            } else if self.next_shard < SHARDS {
                if !txn.holds_global_lock() && self.turn_start.elapsed() > TURN {
                    std::thread::yield_now();
                    self.turn_start = Instant::now();
                }
                let shard = ShardId::from_low_bits(self.next_shard as u64);
                if !txn.visit_shard(shard, |shard| step_in_shard(shard, batch)) {
                    self.next_shard += 1;
                }
            } else {
                return false;
            }
        }
    }
}

/// Goes on with the first table of a shard that is unfinished. Returns false if there is none.
fn step_in_shard(shard: &mut Shard, batch: &mut Vec<(DbIndex, Entry)>) -> bool {
    let Some(db) = shard.dbs.next_unwalked() else { return false };
    db.walk = db.walk.and_then(|walk| step(&mut db.table, walk, shard.mark, batch));
    true
}

/// Saves a batch of one table's unsaved entries. Returns where to go on, unless the table is finished.
fn step(table: &mut Table<Entry>, mut walk: Walk, saved: bool, batch: &mut Vec<(DbIndex, Entry)>) -> Option<Walk> {
    let (mut seen, mut bytes) = (0, 0);
    while seen < BATCH_ENTRIES && bytes < BATCH_BYTES {
        seen += 1;
        walk.cursor = table.scan_to_annotate(walk.cursor, |entry| {
            seen += 1;
            if entry.mark() != saved {
                entry.set_mark(saved);
                bytes += entry.heap_size(1);
                batch.push((walk.db, entry.clone()));
            }
        });
        if walk.cursor == 0 {
            return None;
        }
    }
    Some(walk)
}

impl Drop for Snapshot {
    fn drop(&mut self) {
        let mut batch = Vec::new();
        while self.next_batch(&mut batch) {}
        self.keyspace.book_memory();
        self.keyspace.snapshot_backlog.end();
    }
}
