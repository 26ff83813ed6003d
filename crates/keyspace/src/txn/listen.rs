//! Registering watchers and waiters, and telling them of changes.

use std::sync::Arc;

use super::Txn;
use crate::listeners::{KeyListeners, Listeners};
use crate::{Change, ChangeKind, DbIndex, Place, ReadyKey, ShardId, Waiter, Waiters, Watch};

impl Txn<'_> {
    pub(super) fn listeners(&self, db: DbIndex, key: &[u8]) -> Option<&KeyListeners> {
        self.held.get(self.shard_of(key)).listeners.as_ref()?.get(db, key)
    }

    pub(super) fn change_listeners(&mut self, db: DbIndex, key: &[u8], change: impl FnOnce(&mut KeyListeners)) {
        self.change_shard_listeners(self.shard_of(key), |listeners| listeners.change(db, key, change));
    }

    /// A shard that nobody listens to has no `Listeners` at all, which is the one thing that its transactions check.
    fn change_shard_listeners(&mut self, shard: ShardId, change: impl FnOnce(&mut Listeners)) {
        let shard = self.shard_mut(shard);
        let listeners = shard.listeners.get_or_insert_default();
        change(listeners);
        if listeners.is_empty() {
            shard.listeners = None;
        }
        self.record.listened = true;
    }

    /// Has all transactions on a shard record their changes for [`Self::take_changes`]. Each call with `true` holds
    /// until one with `false`. The shard is locked, or else the transaction holds the global lock.
    pub fn record_all_changes(&mut self, shard: ShardId, wanted: bool) {
        self.change_shard_listeners(shard, |listeners| {
            if wanted {
                listeners.to_all_keys += 1;
            } else {
                listeners.to_all_keys -= 1;
            }
        });
    }

    /// Breaks `watch` when the key next changes. Take the changes made so far first.
    pub fn watch(&mut self, db: DbIndex, key: &[u8], watch: &Arc<Watch>) {
        self.change_listeners(db, key, |listeners| listeners.watch(watch));
    }

    pub fn unwatch(&mut self, db: DbIndex, key: &[u8], watch: &Arc<Watch>) {
        self.change_listeners(db, key, |listeners| listeners.unwatch(watch));
    }

    pub fn add_waiter(&mut self, db: DbIndex, key: &[u8], place: Place, waiter: Arc<dyn Waiter>) {
        self.change_listeners(db, key, |listeners| listeners.waiters.add(place, waiter));
    }

    /// Returns whether it was there.
    pub fn remove_waiter(&mut self, db: DbIndex, key: &[u8], place: &Place) -> bool {
        let mut was_there = false;
        self.change_listeners(db, key, |listeners| was_there = listeners.waiters.remove(place));
        was_there
    }

    /// The waiters of a locked key, if it has any.
    pub fn waiters(&self, db: DbIndex, key: &[u8]) -> Option<&Waiters> {
        self.listeners(db, key).map(|listeners| &listeners.waiters).filter(|waiters| !waiters.is_empty())
    }

    /// Whether a locked shard has a watcher or a waiter, or records all its changes.
    #[inline]
    pub fn is_listened_to(&self) -> bool {
        self.record.listened
    }

    /// Whether serving the waiters of a locked key, in any database, would need shards that are out of reach.
    pub fn has_waiters_out_of_reach(&self, key: &[u8]) -> bool {
        let mut listeners = self.held.get(self.shard_of(key)).listeners.iter().flat_map(|all| all.in_any_db(key));
        !self.holds_global_lock() && listeners.any(|listeners| !listeners.waiters.are_within(&self.held.set()))
    }

    fn can_reach(&self, waiter: &dyn Waiter) -> bool {
        self.holds_global_lock() || (!waiter.feeds_another_key() && waiter.shards().is_subset(&self.held.set()))
    }

    /// Locks the shards that serving a waiter needs. Returns false if that would take the global lock.
    pub fn reach(&mut self, waiter: &dyn Waiter) -> bool {
        let (reachable, mut shards) = (self.can_reach(waiter), *waiter.shards());
        if reachable {
            shards.drain(|shard| self.ensure_locked(shard));
        }
        reachable
    }

    #[inline]
    pub fn has_changes(&self) -> bool {
        !self.record.changes.is_empty()
    }

    /// Takes the record so far, after ending the watches that it concerns and noting whose waiters to try.
    #[cold]
    pub fn take_changes(&mut self) -> Vec<Change> {
        let changes = std::mem::take(&mut self.record.changes);
        for change in changes.iter().filter_map(Change::of_key) {
            if !matches!(change.kind, ChangeKind::Modified | ChangeKind::Loaded) {
                continue;
            }
            let Some(listeners) = self.listeners(change.db, &change.key) else { continue };
            listeners.break_watches();
            if !listeners.waiters.is_empty() && change.event.may_answer_waiters() {
                self.note_ready(ReadyKey::new(change.db, &change.key));
            }
        }
        changes
    }

    /// Has the waiters of a locked key tried again at commit, for a reason that is no change to its watchers.
    pub fn wake_waiters(&mut self, db: DbIndex, key: &[u8]) {
        if self.is_listened_to() && self.waiters(db, key).is_some() {
            self.note_ready(ReadyKey::new(db, key));
        }
    }

    /// As [`Self::wake_waiters`], for the consumers of one group of a stream in the selected database.
    pub fn wake_consumers(&mut self, key: &[u8], group: &[u8]) {
        if self.is_listened_to() && self.waiters(self.db(), key).is_some() {
            self.note_ready(ReadyKey { group: Some(group.into()), ..ReadyKey::new(self.db(), key) });
        }
    }

    fn note_ready(&mut self, ready: ReadyKey) {
        if self.record.ready.last() != Some(&ready) {
            self.record.ready.push(ready);
        }
    }

    #[inline]
    pub fn has_ready_keys(&self) -> bool {
        !self.record.ready.is_empty()
    }

    /// The keys that have changed and have waiters, who must be tried before the transaction commits.
    pub fn take_ready_keys(&mut self) -> Vec<ReadyKey> {
        std::mem::take(&mut self.record.ready)
    }
}
