//! What writers have saved for the running snapshot before changing it, and the walk has yet to take.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use parking_lot::Mutex;
use ruddle_types::Entry;
use ruddle_types::table::Table;

use crate::DbIndex;
use crate::reclaim::estimated_size;
use crate::shard::Walk;

/// Writers are held back while this many bytes of old entries wait for the walk.
const MOST_WAITING_BYTES: usize = 8 << 20;

#[derive(Default)]
pub(crate) struct SnapshotBacklog {
    is_in_use: AtomicBool,
    /// The size of `entries`, without the blocks of large values.
    waiting_bytes: AtomicUsize,
    /// About what the old entries take, from when they are added until the walk has dropped them.
    entry_bytes: AtomicUsize,
    table_bytes: AtomicUsize,
    entries: Mutex<Vec<(DbIndex, Entry)>>,
    tables: Mutex<Vec<FlushedTable>>,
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
        self.entry_bytes.store(0, Ordering::Release);
        self.is_in_use.store(false, Ordering::Release);
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.waiting_bytes.load(Ordering::Relaxed) > MOST_WAITING_BYTES
    }

    /// About how many bytes only the snapshot keeps alive.
    pub fn held_bytes(&self) -> usize {
        self.entry_bytes.load(Ordering::Acquire) + self.table_bytes.load(Ordering::Acquire)
    }

    #[cold]
    pub fn add_entry(&self, db: DbIndex, entry: Entry) {
        let mut entries = self.entries.lock();
        self.waiting_bytes.store(self.waiting_bytes.load(Ordering::Relaxed) + entry.own_size(), Ordering::Relaxed);
        self.add_entry_bytes(entry.own_size());
        entries.push((db, entry));
    }

    pub fn add_entry_bytes(&self, bytes: usize) {
        self.entry_bytes.fetch_add(bytes, Ordering::Relaxed);
    }

    /// Moves the entries to `batch`. Returns the bytes to [release](Self::release_entry_bytes) once they are dropped.
    pub fn take_entries(&self, batch: &mut Vec<(DbIndex, Entry)>) -> usize {
        let mut entries = self.entries.lock();
        batch.append(&mut entries);
        self.waiting_bytes.store(0, Ordering::Relaxed);
        self.entry_bytes.load(Ordering::Relaxed)
    }

    pub fn release_entry_bytes(&self, bytes: usize) {
        self.entry_bytes.fetch_sub(bytes, Ordering::Release);
    }

    pub fn add_table(&self, table: Table<Entry>, walk: Walk, saved: bool) {
        let bytes = estimated_size(&table);
        self.table_bytes.fetch_add(bytes, Ordering::Relaxed);
        self.tables.lock().push(FlushedTable { table, walk, saved, bytes });
    }

    /// The caller puts it back, or else drops it and [releases](Self::release_table_bytes) its bytes.
    pub fn take_table(&self) -> Option<FlushedTable> {
        self.tables.lock().pop()
    }

    pub fn put_table_back(&self, flushed: FlushedTable) {
        self.tables.lock().push(flushed);
    }

    pub fn release_table_bytes(&self, bytes: usize) {
        self.table_bytes.fetch_sub(bytes, Ordering::Release);
    }
}
