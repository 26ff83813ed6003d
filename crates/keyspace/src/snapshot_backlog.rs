//! What writers have saved for the running snapshot before changing it, and the walk has yet to take.
//!
//! No writer waits for the walk. The backlog grows up to a limit, and then *overflows*: it is freed, takes no more,
//! and the snapshot is void. That needs nothing of the walk's thread, which may hang in a write.
//!
//! What a backlog costs cannot be summed, since a large value shares its blocks with its successor until they are
//! written to. But it costs no more than its entries would take alone, and no more than memory has grown since the
//! instant. It overflows when both are past the limit. So deleting keys, or one write to a large hash, ends no snapshot.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use parking_lot::Mutex;
use ruddle_types::Entry;
use ruddle_types::table::Table;

use crate::reclaim::{SIZE_SAMPLES, estimated_size};
use crate::shard::Walk;
use crate::{DbIndex, Keyspace};

/// The most that the walk takes at once. It is also what a walk that hangs keeps alive.
pub(crate) const BATCH_ENTRIES: usize = 256;
pub(crate) const BATCH_BYTES: usize = 128 << 10;

/// A walk is behind when this many bytes wait for it, or half of a lower limit.
const BEHIND_BYTES: usize = 8 << 20;

#[derive(Default)]
pub(crate) struct SnapshotBacklog {
    is_in_use: AtomicBool,
    has_overflowed: AtomicBool,
    /// About how many bytes only the snapshot keeps alive, from when they are added until the walk has dropped them.
    held_bytes: AtomicUsize,
    queue: Mutex<Queue>,
}

#[derive(Default)]
struct Queue {
    batches: VecDeque<Batch>,
    tables: Vec<FlushedTable>,
    /// What the batches and tables would take if they shared nothing.
    full_bytes: usize,
    limit: Option<usize>,
    memory_at_instant: i64,
}

#[derive(Default)]
struct Batch {
    entries: Vec<(DbIndex, Entry)>,
    full_bytes: usize,
    held_bytes: usize,
}

/// A table that was flushed before the walk had finished with it.
pub(crate) struct FlushedTable {
    pub table: Table<Entry>,
    pub walk: Walk,
    /// The mark of its saved entries.
    pub saved: bool,
    pub bytes: usize,
}

impl SnapshotBacklog {
    /// Returns false if another snapshot is running.
    pub fn begin(&self) -> bool {
        !self.is_in_use.swap(true, Ordering::AcqRel)
    }

    pub fn end(&self) {
        let mut queue = self.queue.lock();
        *queue = Queue::default();
        self.has_overflowed.store(false, Ordering::Release);
        self.is_in_use.store(false, Ordering::Release);
    }

    pub fn has_overflowed(&self) -> bool {
        self.has_overflowed.load(Ordering::Acquire)
    }

    pub fn held_bytes(&self) -> usize {
        self.held_bytes.load(Ordering::Acquire)
    }

    /// Moves some entries to `into`. Returns the bytes to [release](Self::release) once they are dropped.
    pub fn take_entries(&self, into: &mut Vec<(DbIndex, Entry)>) -> usize {
        let mut queue = self.queue.lock();
        let Some(mut batch) = queue.batches.pop_front() else { return 0 };
        queue.full_bytes -= batch.full_bytes;
        drop(queue);
        into.append(&mut batch.entries);
        batch.held_bytes
    }

    pub fn release(&self, bytes: usize) {
        self.held_bytes.fetch_sub(bytes, Ordering::Release);
    }

    pub fn add_table(&self, table: Table<Entry>, walk: Walk, saved: bool) {
        let bytes = estimated_size(&table);
        self.held_bytes.fetch_add(bytes, Ordering::Relaxed);
        self.put_table_back(FlushedTable { table, walk, saved, bytes });
    }

    /// The caller puts it back, or else drops it and [releases](Self::release) its bytes.
    pub fn take_table(&self) -> Option<FlushedTable> {
        let mut queue = self.queue.lock();
        queue.tables.pop().inspect(|flushed| queue.full_bytes -= flushed.bytes)
    }

    pub fn put_table_back(&self, flushed: FlushedTable) {
        let mut queue = self.queue.lock();
        queue.full_bytes += flushed.bytes;
        queue.tables.push(flushed);
    }
}

impl Keyspace {
    /// Keeps an entry as it is for the running snapshot. Of one that `is_leaving`, no key shares a block any more.
    #[cold]
    pub(crate) fn add_to_snapshot(&self, db: DbIndex, entry: &Entry, is_leaving: bool) {
        let (backlog, full_bytes) = (&self.snapshot_backlog, entry.heap_size(SIZE_SAMPLES));
        let held_bytes = if is_leaving { full_bytes } else { entry.own_size() };
        let mut queue = backlog.queue.lock();
        if backlog.has_overflowed() {
            return;
        }
        let is_full = |batch: &Batch| batch.entries.len() >= BATCH_ENTRIES || batch.full_bytes >= BATCH_BYTES;
        if queue.batches.back().is_none_or(is_full) {
            if self.enforce_limit(&mut queue) {
                return;
            }
            queue.batches.push_back(Batch::default());
        }
        queue.full_bytes += full_bytes;
        backlog.held_bytes.fetch_add(held_bytes, Ordering::Relaxed);
        let batch = queue.batches.back_mut().expect("there is one with room");
        batch.entries.push((db, entry.clone()));
        batch.full_bytes += full_bytes;
        batch.held_bytes += held_bytes;
    }

    pub(crate) fn set_snapshot_limit(&self, bytes: usize) {
        let mut queue = self.snapshot_backlog.queue.lock();
        (queue.limit, queue.memory_at_instant) = (Some(bytes), self.kept_memory());
    }

    /// Holds the running snapshot to its limit, and returns whether it has overflowed. Call it now and then, since the
    /// backlog hears nothing of further writes to the values that it shares.
    pub fn check_snapshot_limit(&self) -> bool {
        self.enforce_limit(&mut self.snapshot_backlog.queue.lock())
    }

    /// Whether so much waits for the running snapshot that it should not wait for anything that it can do without.
    pub fn snapshot_is_behind(&self) -> bool {
        let queue = self.snapshot_backlog.queue.lock();
        queue.full_bytes > queue.limit.map_or(BEHIND_BYTES, |limit| BEHIND_BYTES.min(limit / 2))
    }

    /// The memory of the keys and of the backlog.
    fn kept_memory(&self) -> i64 {
        self.live_memory() + self.snapshot_backlog.held_bytes() as i64
    }

    fn enforce_limit(&self, queue: &mut Queue) -> bool {
        let backlog = &self.snapshot_backlog;
        let is_past = |limit| queue.full_bytes > limit && self.kept_memory() - queue.memory_at_instant > limit as i64;
        if !backlog.has_overflowed() && !queue.limit.is_some_and(is_past) {
            return false;
        }
        backlog.has_overflowed.store(true, Ordering::Release);
        let Queue { batches, tables, .. } = std::mem::take(queue);
        let bytes = batches.iter().map(|batch| batch.held_bytes).chain(tables.iter().map(|table| table.bytes)).sum();
        if bytes > 0 {
            self.reclaimer.free(Box::new((batches, tables)), 1, bytes);
            backlog.release(bytes);
        }
        true
    }
}
