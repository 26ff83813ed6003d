//! Bringing the buckets and then the entries of a batch's keys into the cache, so that their misses overlap.
//!
//! Two habits of processors shape this. An atomic instruction waits for all earlier loads, so a group's shards are
//! locked together and unlocked together, with nothing atomic among the loads. And a burst of prefetches that miss the
//! TLB is partly dropped, so entries are asked for four at a time, a few commands before they are needed.

use ruddle_heap::Tagged;
use ruddle_types::table::{Item, KeyHash};

use crate::lock::Held;
use crate::{DbIndex, Keyspace};

/// Enough keys to keep the memory system busy, and few enough that their shards are held for well under a microsecond.
const GROUP: usize = 16;

/// How many entries are asked for together, while as many commands before them run.
const BURST: usize = 4;

/// Where the entries of the coming commands probably are. This is only a hint: each command looks its key up again.
pub struct Lookahead {
    entries: [*const u8; Self::KEYS],
    next: usize,
}

impl Lookahead {
    /// Keys beyond this many are not prefetched.
    pub const KEYS: usize = 32;

    /// Loads the buckets of `keys`, skipping shards that are in use. A single key has nothing to overlap with.
    #[inline]
    pub fn new(keyspace: &Keyspace, db: DbIndex, keys: &[KeyHash]) -> Self {
        let mut lookahead = Self { entries: [std::ptr::null(); _], next: 0 };
        if keys.len() > 1 {
            locate(keyspace, db, keys, &mut lookahead.entries);
            for _ in 0..BURST {
                lookahead.advance();
            }
        }
        lookahead
    }

    /// To be called before the command of each key.
    #[inline(always)]
    pub fn advance(&mut self) {
        if self.next.is_multiple_of(BURST) {
            for &entry in self.entries.iter().skip(self.next).take(BURST) {
                if !entry.is_null() {
                    ruddle_heap::prefetch_block(entry);
                }
            }
        }
        self.next += 1;
    }
}

fn locate(keyspace: &Keyspace, db: DbIndex, keys: &[KeyHash], entries: &mut [*const u8]) {
    for &hash in keys {
        ruddle_heap::prefetch_to_write(keyspace.shards.address(hash.into()));
    }
    let mut held = Held::new(&keyspace.shards);
    for (keys, entries) in keys.chunks(GROUP).zip(entries.chunks_mut(GROUP)) {
        for &hash in keys {
            held.lock_if_free(hash.into());
        }
        let mut tables = [None; GROUP];
        for (found, &hash) in tables.iter_mut().zip(keys) {
            if held.set().contains(hash.into())
                && let Some(table) = held.get(hash.into()).table(db)
            {
                table.prefetch_bucket(hash);
                *found = Some(table);
            }
        }
        for ((entry, table), &hash) in entries.iter_mut().zip(tables).zip(keys) {
            if let Some(item) = table.and_then(|table| table.likely_item(hash)) {
                *entry = item.pointer().address();
            }
        }
        for &hash in keys {
            held.release_one(hash.into());
        }
    }
}
