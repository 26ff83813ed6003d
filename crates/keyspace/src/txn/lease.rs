//! Granting and voiding leases. They lie with a key's other listeners, so a shard without any pays nothing for them.

use super::Txn;
use crate::leases::Share;
use crate::{DbIndex, Lease, ShardId, steady_now};

impl Txn<'_> {
    /// The lease of a locked key that has not run out.
    pub fn running_lease(&self, key: &[u8]) -> Option<Lease> {
        self.listeners(self.db(), key)?.leases.running(steady_now())
    }

    /// Adds a lease to a key that has no running one. Returns false if the server would have more than `most`.
    pub fn grant_lease(&mut self, key: &[u8], lease: Lease, most: usize) -> bool {
        let Some(share) = Share::take(&self.record.keyspace.leases, key, most) else { return false };
        self.change_listeners(self.db(), key, |listeners| listeners.leases.add(lease, share));
        true
    }

    /// Uses a token up, and has the key's waiters tried. Returns whether the token was good.
    pub fn redeem_lease(&mut self, key: &[u8], token: u64) -> bool {
        let mut redeemed = None;
        self.change_listeners(self.db(), key, |listeners| redeemed = listeners.leases.remove(token));
        if redeemed.is_some() {
            self.wake_waiters(key);
        }
        redeemed.is_some_and(|lease| !lease.dies.is_past(steady_now()))
    }

    /// Voids all tokens of a key, and has its waiters tried, the first of whom can now get a new one.
    pub fn void_leases(&mut self, db: DbIndex, key: &[u8]) {
        self.ensure_locked(self.shard_of(key));
        let Some(listeners) = self.listeners(db, key).filter(|listeners| !listeners.leases.is_empty()) else { return };
        if !listeners.waiters.is_empty() {
            self.record.ready.push((db, key.into()));
        }
        self.change_listeners(db, key, |listeners| listeners.leases.clear());
    }

    /// As [`Self::void_leases`] for every key that is `chosen`. It needs the token.
    pub fn void_leases_where(&mut self, chosen: impl Fn(DbIndex, &[u8]) -> bool) {
        self.lock_all();
        for shard in ShardId::all() {
            let Some(listeners) = &mut self.held.get_mut(shard).listeners else { continue };
            listeners.change_all(|db, key, listeners| {
                if !listeners.leases.is_empty() && chosen(db, key) {
                    listeners.leases.clear();
                    self.record.ready.extend((!listeners.waiters.is_empty()).then(|| (db, key.into())));
                }
            });
            self.held.get_mut(shard).listeners.take_if(|listeners| listeners.is_empty());
        }
    }

    /// Forgets the tokens of a locked shard that are too old.
    pub fn remove_dead_leases(&mut self, shard: ShardId) {
        let (now, all) = (steady_now(), &mut self.held.get_mut(shard).listeners);
        all.iter_mut().for_each(|all| all.change_all(|_, _, listeners| listeners.leases.remove_dead(now)));
        all.take_if(|all| all.is_empty());
    }
}
