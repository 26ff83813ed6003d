//! Reading while nothing may be removed, on a replica or during a pause. What is due stays in its table, hidden.

use foldhash::HashMap;
use ruddle_types::table::Item;
use ruddle_types::{Entry, Hash, Value};

use super::{Expiry, Txn};

/// For each due key that was read, what shows of it: a copy of a hash without its due fields, or nothing.
pub(super) type HiddenKeys = HashMap<Box<[u8]>, Option<Entry>>;

impl Txn<'_> {
    pub(super) fn is_due(&self, entry: &Entry) -> bool {
        self.record.expiry == Expiry::Enforced
            && entry.due().is_some_and(|due| due.is_past(self.record.now))
            && !self.record.keyspace.lease_clock.spares(self.record.db, entry, self.record.now)
    }

    /// Hides what is due at a key, if that may not be removed. Returns whether anything is hidden.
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
        if let Some(listeners) = self.listeners(self.db(), key) {
            listeners.break_watches();
        }
        self.hidden.get_or_insert_default().insert(key.into(), rest.filter(|rest| !rest.is_exhausted()));
        true
    }

    /// Ends a read that has found something hidden at `key`, and counts it as a hit or a miss.
    #[cold]
    pub(super) fn read_hidden(&mut self, key: &[u8]) -> Option<&Entry> {
        self.record.count_lookup(key, self.visible_part(key).is_some());
        self.visible_part(key)
    }

    /// What shows of a key that was hidden.
    #[cold]
    pub(super) fn visible_part(&self, key: &[u8]) -> Option<&Entry> {
        self.hidden.as_ref()?.get(key)?.as_ref()
    }
}
