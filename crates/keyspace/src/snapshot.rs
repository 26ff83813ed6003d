//! The keyspace as of one instant, read while writes go on.
//!
//! Every entry carries a mark, and so does its shard. Outside a snapshot they are equal. Beginning one flips the
//! shards' marks, which makes every entry *unsaved* in one step. From then on an entry is saved exactly once, by
//! whoever comes first: the walk, or a writer about to change it. Both take a clone and flip the entry's mark. New
//! entries are born saved, so the walk passes over them, and when it ends all marks are equal again.
//!
//! A clone of a large value shares its blocks, so nothing large is copied or serialized under a lock.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use ruddle_types::table::Table;
use ruddle_types::{Entry, UnixMs};

use crate::reclaim::estimated_size;
use crate::shard::Walk;
use crate::{Census, DbIndex, Keyspace, SHARDS, ShardId, Txn};

/// Writers are held back while this many bytes of old entries wait for the walk.
const BACKLOG_LIMIT: usize = 8 << 20;

/// How much the walk reads under one lock.
const BATCH_ENTRIES: usize = 256;
const BATCH_BYTES: usize = 128 << 10;

/// The walk offers its core to other threads this often, between two locks. If the system chose the moment, it would
/// often stop the walk under a shard's lock, and that shard's clients would wait for two time slices.
const TURN: Duration = Duration::from_micros(500);

/// What writers pass to the walk.
#[derive(Default)]
pub(crate) struct Handover {
    active: AtomicBool,
    backlog_bytes: AtomicUsize,
    /// About what the old entries take, from their handover until the walk has dropped them.
    entry_bytes: AtomicUsize,
    table_bytes: AtomicUsize,
    entries: Mutex<Vec<(DbIndex, Entry)>>,
    tables: Mutex<Vec<Flushed>>,
}

/// A table that was flushed before the walk had finished with it.
struct Flushed {
    table: Table<Entry>,
    walk: Walk,
    /// The mark of its saved entries.
    saved: bool,
    bytes: usize,
}

impl Handover {
    #[cold]
    pub fn entry(&self, db: DbIndex, entry: Entry) {
        let mut entries = self.entries.lock();
        self.backlog_bytes.store(self.backlog_bytes.load(Ordering::Relaxed) + entry.own_size(), Ordering::Relaxed);
        self.hold(entry.own_size());
        entries.push((db, entry));
    }

    /// Notes bytes that only the walk keeps alive.
    pub fn hold(&self, bytes: usize) {
        self.entry_bytes.fetch_add(bytes, Ordering::Relaxed);
    }

    pub fn held_bytes(&self) -> usize {
        self.entry_bytes.load(Ordering::Acquire) + self.table_bytes.load(Ordering::Acquire)
    }

    pub fn table(&self, table: Table<Entry>, walk: Walk, saved: bool) {
        let bytes = estimated_size(&table);
        self.table_bytes.fetch_add(bytes, Ordering::Relaxed);
        self.tables.lock().push(Flushed { table, walk, saved, bytes });
    }
}

impl Keyspace {
    /// Whether the walk has fallen so far behind that writers should wait before they lock.
    #[inline]
    pub fn snapshot_is_behind(&self) -> bool {
        self.handover.backlog_bytes.load(Ordering::Relaxed) > BACKLOG_LIMIT
    }
}

/// A walk over the entries of one instant. Run it on a thread of its own: it waits for locks by blocking.
///
/// Dropping it early finishes the walk, since the next snapshot relies on the marks.
pub struct Snapshot {
    keyspace: Arc<Keyspace>,
    next_shard: usize,
    turn_start: Instant,
    /// The part of the handover's `entry_bytes` that went out with the last batch.
    lent_bytes: usize,
    /// Where the log stood. The log from there on, applied to the snapshot, gives the present.
    pub log_position: u64,
    /// [`Totals::changes`](crate::Totals::changes) at the instant.
    pub changes: i64,
    pub time: UnixMs,
    /// The databases that had keys.
    pub sizes: Vec<(DbIndex, Census)>,
}

impl Snapshot {
    /// Fixes the instant, unless another snapshot is running.
    ///
    /// `txn` holds the token. What it has logged so far is committed first, as it belongs before the instant.
    pub fn begin(keyspace: &Arc<Keyspace>, txn: &mut Txn) -> Option<Self> {
        if keyspace.handover.active.swap(true, Ordering::AcqRel) {
            return None;
        }
        txn.lock_all();
        txn.append_to_log();
        for shard in ShardId::all() {
            let shard = txn.shard_mut(shard);
            shard.mark = !shard.mark;
            for (index, db) in keyspace.dbs().zip(&mut shard.dbs) {
                db.walk = (!db.table.is_empty()).then_some(Walk { db: index, cursor: 0 });
            }
        }
        Some(Self {
            keyspace: Arc::clone(keyspace),
            next_shard: 0,
            turn_start: Instant::now(),
            lent_bytes: 0,
            log_position: keyspace.log().cut(),
            changes: keyspace.totals().changes,
            time: txn.now(),
            sizes: keyspace.dbs().map(|db| (db, keyspace.census(db))).filter(|(_, size)| size.keys > 0).collect(),
        })
    }

    /// Replaces `batch` with the next entries, in no order of key or database. Returns false, with none, at the end.
    pub fn next_batch(&mut self, batch: &mut Vec<(DbIndex, Entry)>) -> bool {
        let keyspace = Arc::clone(&self.keyspace);
        let mut txn = Txn::new(&keyspace, DbIndex(0));
        self.next_batch_in(&mut txn, batch)
    }

    /// As [`Self::next_batch`], for a caller that holds the token and keeps its locks, such as `SAVE` inside `EXEC`.
    pub fn next_batch_in(&mut self, txn: &mut Txn, batch: &mut Vec<(DbIndex, Entry)>) -> bool {
        batch.clear();
        let handover = &self.keyspace.handover;
        self.keyspace.book_memory();
        handover.entry_bytes.fetch_sub(std::mem::take(&mut self.lent_bytes), Ordering::Release);
        loop {
            // Writers hand over under their shard's lock, so after the last shard one more look finds everything.
            let mut entries = handover.entries.lock();
            batch.append(&mut entries);
            handover.backlog_bytes.store(0, Ordering::Relaxed);
            self.lent_bytes = handover.entry_bytes.load(Ordering::Relaxed);
            drop(entries);
            if !batch.is_empty() {
                return true;
            }
            let flushed = handover.tables.lock().pop();
            if let Some(Flushed { mut table, walk, saved, bytes }) = flushed {
                if let Some(walk) = step(&mut table, walk, saved, batch) {
                    handover.tables.lock().push(Flushed { table, walk, saved, bytes });
                } else {
                    drop(table);
                    self.keyspace.book_memory();
                    handover.table_bytes.fetch_sub(bytes, Ordering::Release);
                }
            } else if self.next_shard < SHARDS {
                if !txn.is_wide() && self.turn_start.elapsed() > TURN {
                    std::thread::yield_now();
                    self.turn_start = Instant::now();
                }
                let shard = ShardId::from_low_bits(self.next_shard as u64);
                let more = txn.visit_shard(shard, |shard| {
                    let db = shard.dbs.iter_mut().find(|db| db.walk.is_some())?;
                    db.walk = step(&mut db.table, db.walk?, shard.mark, batch);
                    Some(())
                });
                self.next_shard += usize::from(more.is_none());
            } else {
                return false;
            }
        }
    }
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
                bytes += entry.own_size();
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
        self.keyspace.handover.entry_bytes.store(0, Ordering::Release);
        self.keyspace.handover.active.store(false, Ordering::Release);
    }
}
