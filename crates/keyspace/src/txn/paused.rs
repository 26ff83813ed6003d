//! Reading while nothing may be removed. What is due stays in its table, and is hidden.

use foldhash::HashMap;
use ruddle_types::table::Item;
use ruddle_types::{Entry, Hash, Value};

use super::{Expiry, Txn};

/// For each due key that was read, what shows of it: a copy of a hash without its due fields, or nothing.
pub(super) type Remains = HashMap<Box<[u8]>, Option<Entry>>;

impl Txn<'_> {
    pub(super) fn is_due(&self, entry: &Entry) -> bool {
        self.record.expiry == Expiry::Enforced
            && entry.due().is_some_and(|due| due.is_past(self.record.now))
            && !self.record.keyspace.lease_clock.spares(entry, self.record.now)
    }

    /// If removals are paused, hides what is due at a key. Returns whether anything is hidden.
    pub(super) fn hide_if_due(&mut self, key: &[u8]) -> bool {
        let shard = self.shard_of(key);
        self.ensure_locked(shard);
        if !self.record.keyspace.is_expiry_deferred() {
            return false;
        }
        let entry = self.held.get(shard).table(self.db()).and_then(|table| table.get(key));
        let Some(entry) = entry.filter(|entry| self.is_due(entry)) else { return false };
        let mut rest = self.is_alive(entry).then(|| entry.clone());
        if let Some(hash) = rest.as_mut().and_then(Hash::of_mut) {
            hash.remove_due_fields(self.record.now, usize::MAX, |_| {});
        }
        self.listeners(self.db(), key).iter().flat_map(|all| &all.watches).for_each(|watch| watch.set_broken());
        self.remains.get_or_insert_default().insert(key.into(), rest.filter(|rest| !rest.is_exhausted()));
        true
    }

    /// As a read that found `key` hidden.
    #[cold]
    pub(super) fn read_remains(&mut self, key: &[u8]) -> Option<&Entry> {
        self.record.count_lookup(key, self.remains_of(key).is_some());
        self.remains_of(key)
    }

    /// What shows of a key that was hidden.
    #[cold]
    pub(super) fn remains_of(&self, key: &[u8]) -> Option<&Entry> {
        self.remains.as_ref()?.get(key)?.as_ref()
    }
}
