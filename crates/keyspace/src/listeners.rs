//! Clients that watch a key or are blocked on it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use foldhash::HashMap;
use parking_lot::Mutex;

use crate::{DbIndex, Waiters};

/// One client's `WATCH`. It is set and checked under the locks of the watched keys.
#[derive(Debug, Default)]
pub struct Watch(AtomicBool);

impl Watch {
    pub fn is_broken(&self) -> bool {
        self.0.load(Relaxed)
    }
}

#[derive(Default)]
pub(crate) struct KeyListeners {
    /// Those that the key has not broken yet, by address. Nobody waits for the mutex, since the shard's lock comes first.
    watches: Mutex<HashMap<usize, Arc<Watch>>>,
    pub waiters: Waiters,
}

impl KeyListeners {
    pub fn watch(&mut self, watch: &Arc<Watch>) {
        self.watches.get_mut().insert(Arc::as_ptr(watch).addr(), Arc::clone(watch));
    }

    pub fn unwatch(&mut self, watch: &Arc<Watch>) {
        self.watches.get_mut().remove(&Arc::as_ptr(watch).addr());
    }

    /// A watch stays broken, so later changes need not visit it again.
    pub fn break_watches(&self) {
        let mut watches = self.watches.lock();
        if !watches.is_empty() {
            for watch in std::mem::take(&mut *watches).into_values() {
                watch.0.store(true, Relaxed);
            }
        }
    }

    fn is_empty(&mut self) -> bool {
        self.watches.get_mut().is_empty() && self.waiters.is_empty()
    }
}

/// The listeners of one shard's keys. Keys and databases are removed when their last one leaves.
#[derive(Default)]
pub(crate) struct Listeners {
    by_db: HashMap<DbIndex, HashMap<Box<[u8]>, KeyListeners>>,
    /// How many parties outside the keyspace want to hear of every change.
    pub to_all_keys: usize,
}

impl Listeners {
    pub fn is_empty(&self) -> bool {
        self.by_db.is_empty() && self.to_all_keys == 0
    }

    pub fn get(&self, db: DbIndex, key: &[u8]) -> Option<&KeyListeners> {
        self.by_db.get(&db)?.get(key)
    }

    /// The listeners of `key` in every database.
    pub fn in_any_db(&self, key: &[u8]) -> impl Iterator<Item = &KeyListeners> {
        self.by_db.values().filter_map(move |keys| keys.get(key))
    }

    pub fn keys(&self, db: DbIndex) -> impl Iterator<Item = (&[u8], &KeyListeners)> {
        self.by_db.get(&db).into_iter().flatten().map(|(key, listeners)| (&**key, listeners))
    }

    pub fn change(&mut self, db: DbIndex, key: &[u8], change: impl FnOnce(&mut KeyListeners)) {
        let keys = self.by_db.entry(db).or_default();
        let listeners = keys.entry(key.into()).or_default();
        change(listeners);
        if listeners.is_empty() {
            keys.remove(key);
            if keys.is_empty() {
                self.by_db.remove(&db);
            }
        }
    }
}
