//! Operations on whole databases. All but `scan` need the global lock.

use ruddle_types::Entry;
use ruddle_types::table::{Among, CURSOR_BITS};

use super::Txn;
use crate::dbs::Part;
use crate::reclaim::estimated_size;
use crate::shard::{Db, Shard};
use crate::{Change, DbIndex, SHARDS, ShardId, Wait};

/// When the memory of a flushed database is freed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Free {
    BeforeReturning,
    InBackground,
}

/// Freeing more keys than this takes long enough to hand the thread's other work to another.
const LARGEST_QUICK_FLUSH: usize = 10_000;

const _: () = assert!(CURSOR_BITS + SHARDS.ilog2() <= 53, "JavaScript and Lua clients keep cursors in doubles");

impl Txn<'_> {
    /// How many keys the selected database has, counting those that are due but not yet removed.
    pub fn key_count(&mut self) -> usize {
        self.lock_all();
        ShardId::all().map(|shard| self.held.get(shard).dbs.len(self.db())).sum()
    }

    /// Every entry of the selected database.
    pub fn entries(&mut self) -> impl Iterator<Item = &Entry> {
        self.lock_all();
        let txn = &*self;
        ShardId::all().flat_map(|shard| txn.held.get(shard).dbs.entries(txn.db())).filter(|entry| txn.is_alive(entry))
    }

    fn shard_of_nth_key(&self, mut position: usize) -> Option<ShardId> {
        for shard in ShardId::all() {
            let len = self.held.get(shard).dbs.len(self.db());
            if position < len {
                return Some(shard);
            }
            position -= len;
        }
        None
    }

    /// A key chosen uniformly.
    pub fn random_key(&mut self) -> Option<Vec<u8>> {
        loop {
            let position = fastrand::choice(0..self.key_count())?;
            let shard = self.shard_of_nth_key(position)?;
            let key = self.held.get_mut(shard).db_mut(self.record.db).table.random()?.key().to_vec();
            if self.record.keyspace.is_expiry_deferred() {
                // What is due stays, so drawing again might never end.
                let is_alive = self.is_alive(self.held.get(shard).dbs.find(self.db(), self.hash(&key), &key)?);
                return if is_alive { Some(key) } else { self.entries().next().map(|entry| entry.key().to_vec()) };
            }
            if self.open(&key).0.occupied().is_some() {
                return Some(key);
            }
        }
    }

    /// Visits about `count` entries from `cursor` on, and returns the next cursor, which is 0 at the end.
    ///
    /// Without the global lock it holds one shard at a time, committing in between, and stops early at one that is in
    /// use. With `only`, the other shards are passed over.
    pub fn scan(
        &mut self,
        cursor: u64,
        count: usize,
        only: Option<ShardId>,
        mut visit: impl FnMut(&Entry),
    ) -> Result<u64, Wait> {
        let shards = only.map_or(0..SHARDS as u64, |shard| shard.index() as u64..shard.index() as u64 + 1);
        let cursor = cursor.max(shards.start << CURSOR_BITS);
        let first = cursor >> CURSOR_BITS;
        let (mut position, mut left) = (cursor & ((1 << CURSOR_BITS) - 1), count);
        for number in first..shards.end {
            let shard = ShardId::from_low_bits(number);
            if self.holds_global_lock() {
                self.ensure_locked(shard);
            } else {
                self.commit();
                match self.lock(shard) {
                    Err(wait) if number == first => return Err(wait),
                    Err(_) => return Ok(number << CURSOR_BITS),
                    Ok(()) => {}
                }
            }
            self.see_whole_log();
            // A cursor is a position in a table, so a packed part becomes one.
            self.held.get_mut(shard).dbs.get_mut(self.record.db);
            while let Some(table) = self.held.get(shard).table(self.db()).filter(|table| !table.is_empty()) {
                if left == 0 {
                    return Ok(number << CURSOR_BITS | position);
                }
                position = table.scan(position, |entry| {
                    left = left.saturating_sub(1);
                    if self.is_alive(entry) {
                        visit(entry);
                    }
                });
                if position == 0 {
                    break;
                }
            }
            position = 0;
        }
        Ok(0)
    }

    /// Empties one database, or all. It counts as one change for each key, and at least as one.
    pub fn flush(&mut self, only: Option<DbIndex>, free: Free) {
        let chosen = |db| only.is_none_or(|only| only == db);
        let (keyspace, counters) = (self.record.keyspace, self.record.counters);
        let (mut garbage, mut loose_entries, mut keys) = (Vec::new(), Vec::new(), 0);
        self.lock_all();
        self.record.note_whole(Change::Flushed(only));
        for shard in ShardId::all() {
            self.held.get_mut(shard).last_writes.touch_all();
            if self.held.get(shard).listeners.is_some() {
                let sizes = self.held.get(shard).dbs.sizes(Among::All);
                for db in Vec::from_iter(sizes.map(|(db, _)| db).filter(|&db| chosen(db))) {
                    self.tell_listeners(shard, db, db);
                }
            }
            let Shard { dbs, mark, .. } = self.held.get_mut(shard);
            for (index, part) in dbs.take(only) {
                let Db { table, census, walk, .. } = match part {
                    Part::Table(db) => *db,
                    Part::Packed(packed) if packed.walk.is_some() => packed.unpack(),
                    Part::Packed(packed) => {
                        counters.add_census(index.index(), -packed.census());
                        keys += packed.entries.len();
                        loose_entries.extend(packed.entries);
                        continue;
                    }
                };
                counters.add_census(index.index(), -census);
                keys += table.len();
                match walk {
                    Some(walk) => keyspace.snapshot_backlog.add_table(table, walk, *mark),
                    None if table.is_empty() => {}
                    None => garbage.push(table),
                }
            }
        }
        self.record.count_writes(keys.max(1));
        match free {
            Free::InBackground if keys > 0 => {
                let bytes = garbage
                    .iter()
                    .map(estimated_size)
                    .chain(loose_entries.iter().map(|entry| entry.heap_size(1)))
                    .sum();
                keyspace.reclaimer.free(Box::new((garbage, loose_entries)), keys, bytes);
            }
            Free::BeforeReturning if keys > LARGEST_QUICK_FLUSH => {
                keyspace.run_blocking(|| drop((garbage, loose_entries)))
            }
            _ => {}
        }
    }

    /// Exchanges the contents of two databases. Watchers and waiters stay with their numbers.
    pub fn swap(&mut self, first: DbIndex, second: DbIndex) {
        self.lock_all();
        self.record.note_whole(Change::Swapped(first, second));
        for shard in ShardId::all().filter(|_| first != second) {
            self.tell_listeners(shard, first, second);
            self.tell_listeners(shard, second, first);
            let shard = self.held.get_mut(shard);
            let change = shard.dbs.swap(first, second);
            self.record.counters.add_census(first.index(), change);
            self.record.counters.add_census(second.index(), -change);
            shard.last_writes.touch_all();
        }
        self.record.count_writes(1);
    }

    /// Database `db` is about to be replaced. That concerns listeners whose key exists there or in `other`.
    fn tell_listeners(&mut self, shard: ShardId, db: DbIndex, other: DbIndex) {
        let shard = self.held.get(shard);
        for (key, listeners) in shard.listeners.iter().flat_map(|listeners| listeners.keys(db)) {
            let entry = |db| shard.dbs.find(db, self.placement().hash(key), key);
            // An entry that leaves while it is due was alive when it was watched, and its expiry is a change too.
            if entry(db).is_some() || entry(other).is_some_and(|entry| self.is_alive(entry)) {
                listeners.break_watches();
                if !listeners.waiters.is_empty() {
                    self.record.ready.push(crate::ReadyKey::new(db, key));
                }
            }
        }
    }
}
