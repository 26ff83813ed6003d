//! Renewing leases for as long as the connections live that asked for it.
//!
//! A key's entries change only under the lock of its shard. One that has lost its reason goes at its next alarm. If its
//! connection still counts on it, that is closed, which is the one way to tell a client that is not asking.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use ruddle_keyspace::{DbIndex, steady_now};
use ruddle_types::UnixMs;

use super::ACQUIRE;
use super::state::Lock;
use crate::engine::{Client, Condition, Context};
use crate::recipes::later;
use crate::table::table;

/// How soon a renewal is tried again while the server takes no writes.
const RETRY_MS: i64 = 10;

struct Kept {
    owner: Box<[u8]>,
    /// Tells this hold from a later one of the same owner.
    token: i64,
    lease_ms: i64,
    client: Weak<Client>,
    /// The client's count of `RESET`s when it asked.
    resets: u64,
    /// By the steady clock.
    due: UnixMs,
}

impl Kept {
    /// The client, while it still wants the lease kept.
    fn keeper(&self) -> Option<Arc<Client>> {
        let client = self.client.upgrade().filter(|client| !client.is_killed())?;
        (!client.activity.has_ended.load(Relaxed) && client.activity.resets.load(Relaxed) == self.resets)
            .then_some(client)
    }

    /// Its user's rules may have changed since it asked.
    fn is_allowed(&self, client: &Client, key: &[u8]) -> bool {
        let spec = table().command(ACQUIRE.as_bytes()).expect("the table has the command");
        client.account().check(spec, &[ACQUIRE.as_bytes(), key, &self.owner, b"1"]).is_ok()
    }
}

/// A third of the lease, which leaves room for two renewals to be late.
fn next_renewal(lease_ms: i64) -> UnixMs {
    later(steady_now(), (lease_ms / 3).max(1))
}

type Key = (DbIndex, Box<[u8]>);

#[derive(Default)]
pub struct KeptLeases(Mutex<HashMap<Key, Vec<Kept>>>);

impl KeptLeases {
    /// The ids of the clients whose leases are being renewed.
    pub fn keepers(&self) -> HashSet<u64> {
        let all = self.0.lock().values().flatten().filter_map(Kept::keeper).collect::<Vec<_>>();
        all.iter().map(|client| client.id).collect()
    }
}

impl Context<'_> {
    /// Changes the entries of a locked key, and sets its alarm for the first that is due.
    fn change_kept_leases(&mut self, key: &[u8], change: impl FnOnce(&mut Self, &mut Vec<Kept>)) {
        let (all, place) = (&self.engine.recipes.kept_leases.0, (self.db.db(), key.into()));
        let mut leases = all.lock().remove(&place).unwrap_or_default();
        change(self, &mut leases);
        if let Some(due) = leases.iter().map(|kept| kept.due).min() {
            self.set_steady_alarm(key, due);
            all.lock().insert(place, leases);
        }
    }

    pub(super) fn keep_lease(&mut self, key: &[u8], owner: &[u8], token: i64, lease_ms: i64) {
        let (client, due) = (Arc::downgrade(self.requester()), next_renewal(lease_ms));
        let resets = self.requester().activity.resets.load(Relaxed);
        self.change_kept_leases(key, |_, leases| {
            // A client that holds the lock anew knows that its earlier hold is gone, and need not be closed for that.
            leases.retain(|kept| kept.token == token || *kept.owner != *owner || !kept.client.ptr_eq(&client));
            match leases
                .iter_mut()
                .find(|kept| kept.token == token && kept.client.ptr_eq(&client) && kept.resets == resets)
            {
                Some(kept) => kept.lease_ms = kept.lease_ms.max(lease_ms),
                None => leases.push(Kept { owner: owner.into(), token, lease_ms, client, resets, due }),
            }
        });
    }

    pub(super) fn forget_kept_lease(&mut self, key: &[u8], token: i64) {
        self.change_kept_leases(key, |_, leases| leases.retain(|kept| kept.token != token));
    }

    /// The lease has just been set to `lease_ms`, and may now end before the renewal that was planned.
    pub(super) fn hasten_kept_lease(&mut self, key: &[u8], token: i64, lease_ms: i64) {
        let due = next_renewal(lease_ms);
        self.change_kept_leases(key, |_, leases| {
            leases.iter_mut().filter(|kept| kept.token == token).for_each(|kept| kept.due = kept.due.min(due));
        });
    }

    /// Renews the leases of a locked key, if one is due.
    pub(crate) fn renew_kept_leases(&mut self, key: &[u8]) {
        self.change_kept_leases(key, |cx, leases| {
            let now = steady_now();
            if leases.iter().all(|kept| kept.due > now) {
                return;
            }
            let refusals = [Condition::Stopping, Condition::DiskFailure, Condition::NoReplicas, Condition::Loading];
            if cx.engine.is_paused() || refusals.into_iter().any(|condition| cx.engine.conditions.holds(condition)) {
                leases.retain(|kept| kept.keeper().is_some());
                leases.iter_mut().for_each(|kept| kept.due = kept.due.max(later(now, RETRY_MS)));
            } else {
                cx.renew_together(key, leases);
            }
        });
    }

    /// Those that are not yet due go along, so that many readers cost one reading of the lock and not one each.
    fn renew_together(&mut self, key: &[u8], leases: &mut Vec<Kept>) {
        let (now, mut renewed) = (self.db.lease_now(), Vec::new());
        let mut lock =
            if self.engine.is_replica() { Lock::default() } else { Lock::find(self, key).unwrap_or_default() };
        leases.retain_mut(|kept| {
            let Some(client) = kept.keeper() else { return false };
            let position = lock.holders.iter().position(|(owner, it)| it.token == kept.token && **owner == *kept.owner);
            let Some(position) = position.filter(|_| kept.is_allowed(&client, key)) else {
                tracing::info!("Closing client {}: a lock that it asked to keep alive cannot be renewed", client.id);
                client.kill();
                return false;
            };
            let (holder, ends) = (&mut lock.holders[position].1, later(now, kept.lease_ms));
            if ends > holder.ends {
                holder.ends = ends;
                renewed.push(position);
            }
            kept.due = next_renewal(kept.lease_ms);
            true
        });
        if !renewed.is_empty() {
            lock.store(self, key, &renewed).expect("the key was just read as a lock");
        }
    }
}
