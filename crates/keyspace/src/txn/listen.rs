//! Registering watchers and waiters, and telling them of changes.

use std::sync::Arc;

use super::Txn;
use crate::listeners::{KeyListeners, Listeners};
use crate::{Change, ChangeKind, DbIndex, ShardId, Waiter, Watch};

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
        self.change_listeners(db, key, |listeners| listeners.watches.push(Arc::clone(watch)));
    }

    pub fn unwatch(&mut self, db: DbIndex, key: &[u8], watch: &Arc<Watch>) {
        self.change_listeners(db, key, |listeners| listeners.watches.retain(|other| !Arc::ptr_eq(other, watch)));
    }

    pub fn add_waiter(&mut self, db: DbIndex, key: &[u8], waiter: Arc<dyn Waiter>) {
        self.change_listeners(db, key, |listeners| listeners.waiters.push_back(waiter));
    }

    /// Returns whether it was there.
    pub fn remove_waiter(&mut self, db: DbIndex, key: &[u8], waiter: &dyn Waiter) -> bool {
        let mut removed = None;
        self.change_listeners(db, key, |listeners| {
            let position = listeners.waiters.iter().position(|other| std::ptr::addr_eq(Arc::as_ptr(other), waiter));
            removed = position.and_then(|position| listeners.waiters.remove(position));
        });
        removed.is_some()
    }

    /// The waiters of a locked key, in order of arrival.
    pub fn waiters(&self, key: &[u8]) -> impl Iterator<Item = &Arc<dyn Waiter>> + use<'_> {
        self.listeners(self.db(), key).into_iter().flat_map(|listeners| &listeners.waiters)
    }

    /// The waiter that has `ahead` others before it.
    pub fn waiter(&self, db: DbIndex, key: &[u8], ahead: usize) -> Option<&Arc<dyn Waiter>> {
        self.listeners(db, key)?.waiters.get(ahead)
    }

    /// Whether a locked shard has a watcher or a waiter, or records all its changes.
    #[inline]
    pub fn is_listened_to(&self) -> bool {
        self.record.listened
    }

    /// Whether serving the waiters of a locked key, in any database, would need shards that are out of reach.
    pub fn has_waiters_out_of_reach(&self, key: &[u8]) -> bool {
        let listeners = self.held.get(self.shard_of(key)).listeners.iter().flat_map(|all| all.in_any_db(key));
        listeners.flat_map(|listeners| &listeners.waiters).any(|waiter| !self.can_reach(&**waiter))
    }

    fn can_reach(&self, waiter: &dyn Waiter) -> bool {
        self.holds_global_lock() || (!waiter.feeds_another_key() && waiter.shards().is_subset(self.held.set()))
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
            let is_repeat = self.record.ready.last().is_some_and(|(db, key)| (*db, key) == (change.db, &change.key));
            if !listeners.waiters.is_empty() && !is_repeat {
                self.record.ready.push((change.db, change.key.clone()));
            }
        }
        changes
    }

    /// Has the waiters of a locked key tried again at commit, for a reason that is no change to its watchers.
    pub fn wake_waiters(&mut self, db: DbIndex, key: &[u8]) {
        if self.is_listened_to() && self.waiter(db, key, 0).is_some() {
            self.record.ready.push((db, key.into()));
        }
    }

    #[inline]
    pub fn has_ready_keys(&self) -> bool {
        !self.record.ready.is_empty()
    }

    /// The keys that have changed and have waiters, who must be tried before the transaction commits.
    pub fn take_ready_keys(&mut self) -> Vec<(DbIndex, Box<[u8]>)> {
        std::mem::take(&mut self.record.ready)
    }
}
