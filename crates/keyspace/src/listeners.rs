//! Clients that watch a key or are blocked on it.

use std::any::Any;
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use foldhash::HashMap;

use crate::{DbIndex, ShardSet};

/// One client's `WATCH`. It is set and checked under the locks of the watched keys.
#[derive(Debug, Default)]
pub struct Watch(AtomicBool);

impl Watch {
    pub fn is_broken(&self) -> bool {
        self.0.load(Relaxed)
    }
}

/// A blocked command.
pub trait Waiter: Any + Send + Sync {
    /// The shards needed to serve it.
    fn shards(&self) -> &ShardSet;

    /// Whether serving it writes to a key that it does not wait on, whose own waiters may need any shard.
    fn feeds_another_key(&self) -> bool;
}

#[derive(Default)]
pub(crate) struct KeyListeners {
    pub watches: Vec<Arc<Watch>>,
    /// In order of arrival.
    pub waiters: VecDeque<Arc<dyn Waiter>>,
}

impl KeyListeners {
    pub fn break_watches(&self) {
        for watch in &self.watches {
            watch.0.store(true, Relaxed);
        }
    }

    fn is_empty(&self) -> bool {
        self.watches.is_empty() && self.waiters.is_empty()
    }
}

/// The listeners of one shard's keys. Keys and databases without any are removed.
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
