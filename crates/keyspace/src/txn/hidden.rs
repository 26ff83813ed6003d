//! Reading a key that is due and stays in its table: on a replica, during a pause, or since removing it takes long.

use ruddle_types::table::Item;
use ruddle_types::{Entry, Hash, Value};

use super::expiry::is_left_to_sweep;
use super::{Expiry, Txn};

impl Txn<'_> {
    fn is_due(&self, entry: &Entry) -> bool {
        self.record.expiry == Expiry::Enforced
            && entry.due().is_some_and(|due| due.is_past(self.record.now))
            && !self.record.keyspace.lease_clock.spares(self.record.db, entry, self.record.now)
    }

    /// Removes what is due at a key, as far as a read does that. Returns whether the key stays and must be hidden.
    pub(super) fn expire_or_hide(&mut self, key: &[u8]) -> bool {
        let hash = self.hash(key);
        self.ensure_locked(hash.into());
        let shard = self.held.get(hash.into());
        shard.last_writes.see(hash, &mut self.record.seen);
        let Some(entry) = shard.dbs.find(self.db(), hash, key).filter(|entry| self.is_due(entry)) else { return false };
        let is_alive = self.is_alive(entry);
        let is_slow = Hash::of(entry).is_some_and(is_left_to_sweep)
            && !self.has_expired(entry)
            && (is_alive || self.record.publishes_fields());
        if !is_slow && !self.record.keyspace.is_expiry_deferred() {
            self.open(key);
            return false;
        }
        if let Some(listeners) = self.listeners(self.db(), key) {
            listeners.break_watches();
        }
        self.has_hidden_keys |= !is_alive;
        !is_alive
    }
}
