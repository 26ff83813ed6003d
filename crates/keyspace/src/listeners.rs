//! Clients that watch a key or are blocked on it.

use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use foldhash::HashMap;
use parking_lot::Mutex;
use smallvec::SmallVec;

use crate::{DbIndex, Waiters};

/// One client's `WATCH`. It is set and checked under the locks of the watched keys.
#[derive(Debug, Default)]
pub struct Watch(AtomicBool);

impl Watch {
    pub fn is_broken(&self) -> bool {
        self.0.load(Relaxed)
    }
}

/// Most keys have one watch, which takes no table.
#[derive(Default)]
struct Watches {
    first: Option<Arc<Watch>>,
    /// By address.
    others: HashMap<usize, Arc<Watch>>,
}

#[derive(Default)]
pub(crate) struct KeyListeners {
    /// Those that the key has not broken yet. Nobody waits for the mutex, since the shard's lock comes first.
    watches: Mutex<Watches>,
    pub waiters: Waiters,
}

impl KeyListeners {
    /// The watch is not on this key yet.
    pub fn watch(&mut self, watch: &Arc<Watch>) {
        match self.watches.get_mut() {
            Watches { first: first @ None, .. } => *first = Some(Arc::clone(watch)),
            Watches { others, .. } => _ = others.insert(Arc::as_ptr(watch).addr(), Arc::clone(watch)),
        }
    }

    pub fn unwatch(&mut self, watch: &Arc<Watch>) {
        let watches = self.watches.get_mut();
        if watches.first.take_if(|first| Arc::ptr_eq(first, watch)).is_none() {
            watches.others.remove(&Arc::as_ptr(watch).addr());
        }
    }

    /// A watch stays broken, so later changes need not visit it again.
    pub fn break_watches(&self) {
        let Watches { first, others } = &mut *self.watches.lock();
        let others = (!others.is_empty()).then(|| std::mem::take(others).into_values());
        for watch in first.take().into_iter().chain(others.into_iter().flatten()) {
            watch.0.store(true, Relaxed);
        }
    }

    fn is_empty(&mut self) -> bool {
        let watches = self.watches.get_mut();
        watches.first.is_none() && watches.others.is_empty() && self.waiters.is_empty()
    }
}

/// The listeners to one name, in the order of their databases.
type ByDb = SmallVec<[(DbIndex, KeyListeners); 1]>;

fn place(by_db: &ByDb, db: DbIndex) -> Result<usize, usize> {
    by_db.binary_search_by_key(&db, |(db, _)| *db)
}

/// The listeners of one shard's keys. A key is removed when its last one leaves.
#[derive(Default)]
pub(crate) struct Listeners {
    by_key: HashMap<SmallVec<[u8; 32]>, ByDb>,
    /// How many parties outside the keyspace want to hear of every change.
    pub to_all_keys: usize,
}

impl Listeners {
    pub fn is_empty(&self) -> bool {
        self.by_key.is_empty() && self.to_all_keys == 0
    }

    pub fn get(&self, db: DbIndex, key: &[u8]) -> Option<&KeyListeners> {
        let by_db = self.by_key.get(key)?;
        Some(&by_db[place(by_db, db).ok()?].1)
    }

    /// The listeners of `key` in every database.
    pub fn in_any_db(&self, key: &[u8]) -> impl Iterator<Item = &KeyListeners> {
        self.by_key.get(key).into_iter().flatten().map(|(_, listeners)| listeners)
    }

    pub fn keys(&self, db: DbIndex) -> impl Iterator<Item = (&[u8], &KeyListeners)> {
        self.by_key.iter().filter_map(move |(key, by_db)| Some((&**key, &by_db[place(by_db, db).ok()?].1)))
    }

    pub fn change(&mut self, db: DbIndex, key: &[u8], change: impl FnOnce(&mut KeyListeners)) {
        let mut entry = match self.by_key.entry(SmallVec::from_slice(key)) {
            Entry::Occupied(entry) => entry,
            Entry::Vacant(entry) => entry.insert_entry(ByDb::new()),
        };
        let by_db = entry.get_mut();
        let index = place(by_db, db).unwrap_or_else(|index| {
            by_db.insert(index, (db, KeyListeners::default()));
            index
        });
        change(&mut by_db[index].1);
        if by_db[index].1.is_empty() {
            by_db.remove(index);
            if by_db.is_empty() {
                entry.remove();
                if self.by_key.len() < self.by_key.capacity() / 16 {
                    self.by_key.shrink_to(2 * self.by_key.len());
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_shrinks_as_its_keys_leave() {
        let (mut listeners, watch) = (Listeners::default(), Arc::default());
        for key in (0..10_000u32).map(u32::to_be_bytes) {
            listeners.change(DbIndex(0), &key, |listeners| listeners.watch(&watch));
        }
        for key in (1..10_000u32).map(u32::to_be_bytes) {
            listeners.change(DbIndex(0), &key, |listeners| listeners.unwatch(&watch));
        }
        assert!(listeners.by_key.capacity() < 64, "{}", listeners.by_key.capacity());
        listeners.get(DbIndex(0), &[0; 4]).unwrap().break_watches();
        assert!(watch.is_broken());
    }
}
