//! `KEEPALIVE`: renewing a lease for as long as the connection lives that asked for it.
//!
//! A key's renewals change only under the lock of its shard. One whose client or hold has gone is dropped at its next
//! alarm. If the client still counts on it, its connection is closed: there is no other way to tell a client that is
//! not asking.
//!
//! The server may be late with a renewal, and that must not cost the holder its lock. So the key does not expire
//! meanwhile, and a command that finds a lease over makes the renewal first.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use ruddle_engine::client::Client;
use ruddle_engine::server_prelude::*;
use ruddle_keyspace::{DbIndex, Renewer, steady_now};
use ruddle_types::UnixMs;

use super::ACQUIRE;
use super::state::Lock;
use crate::rules::later;

/// How soon a renewal is tried again while the server takes no writes.
const RETRY_MS: i64 = 10;

/// One client's request to keep one hold alive.
struct Renewal {
    /// Tells this hold from a later one of the same owner.
    token: i64,
    lease_ms: i64,
    client: Weak<Client>,
    /// The client's count of `RESET`s when it asked.
    resets: u64,
}

/// The renewals of one key. They are made together, so that many readers cost one reading of the lock and not one each.
struct KeyRenewals {
    by_owner: HashMap<Box<[u8]>, Vec<Renewal>>,
    /// By the steady clock.
    due: UnixMs,
    /// Whether the server took no writes when they were last due. Their leases then run out as any other does.
    was_refused: bool,
}

impl Default for KeyRenewals {
    fn default() -> Self {
        Self { by_owner: HashMap::new(), due: UnixMs::MAX, was_refused: false }
    }
}

impl KeyRenewals {
    fn retain(&mut self, mut keep: impl FnMut(&[u8], &Renewal) -> bool) {
        self.by_owner.retain(|owner, renewals| {
            renewals.retain(|renewal| keep(owner, renewal));
            !renewals.is_empty()
        });
    }
}

impl Renewal {
    /// The client, while it still wants the lease renewed.
    fn live_client(&self) -> Option<Arc<Client>> {
        let client = self.client.upgrade()?;
        let has_left = client.is_killed() || client.activity.has_ended.load(Relaxed);
        let was_reset = client.activity.resets.load(Relaxed) != self.resets;
        (!has_left && !was_reset).then_some(client)
    }
}

/// A user's rules may have changed since the client asked.
fn is_allowed(engine: &Engine, client: &Client, key: &[u8], owner: &[u8]) -> bool {
    let spec = engine.table.command(ACQUIRE.as_bytes()).expect("the table has the command");
    client.account().check(spec, &[ACQUIRE.as_bytes(), key, owner, b"1"]).is_ok()
}

/// After a third of the lease, which leaves room for two renewals to be late.
fn next_due(lease_ms: i64) -> UnixMs {
    later(steady_now(), (lease_ms / 3).max(1))
}

fn takes_writes(engine: &Engine) -> bool {
    let refusals = [Condition::Stopping, Condition::DiskFailure, Condition::NoReplicas, Condition::Loading];
    !engine.is_paused() && !refusals.into_iter().any(|condition| engine.conditions.holds(condition))
}

type Key = (DbIndex, Box<[u8]>);

#[derive(Default)]
pub struct Renewals(Mutex<HashMap<Key, KeyRenewals>>);

impl Renewer for Renewals {
    fn is_overdue(&self, db: DbIndex, key: &[u8]) -> bool {
        self.0
            .lock()
            .get(&(db, key.into()))
            .is_some_and(|renewals| !renewals.was_refused && renewals.due <= steady_now())
    }
}

impl Renewals {
    /// The ids of the clients whose leases are being renewed.
    pub fn client_ids(&self) -> Vec<u64> {
        // A client may be dropped with its last reference, which should not happen under the mutex.
        let by_key = self.0.lock();
        let renewals = by_key.values().flat_map(|of_key| of_key.by_owner.values()).flatten();
        let clients: Vec<_> = renewals.filter_map(Renewal::live_client).collect();
        drop(by_key);
        clients.iter().map(|client| client.id).collect()
    }

    /// Takes out the renewals of a locked key, for [`Self::put_back`].
    fn take(&self, cx: &ServerContext, key: &[u8]) -> KeyRenewals {
        self.0.lock().remove(&(cx.db.db(), key.into())).unwrap_or_default()
    }

    /// Also sets the key's alarm.
    fn put_back(&self, cx: &ServerContext, key: &[u8], renewals: KeyRenewals) {
        if !renewals.by_owner.is_empty() {
            cx.engine.alarms.set(cx.db.db(), key, renewals.due);
            self.0.lock().insert((cx.db.db(), key.into()), renewals);
        }
    }

    pub fn add(self: &Arc<Self>, cx: &ServerContext, key: &[u8], owner: &[u8], token: i64, lease_ms: i64) {
        cx.engine.keyspace.lease_clock.set_renewer(self);
        let client = Arc::downgrade(cx.requester());
        cx.requester().activity.is_served.store(true, Relaxed);
        let resets = cx.requester().activity.resets.load(Relaxed);
        let mut renewals = self.take(cx, key);
        let of_owner = renewals.by_owner.entry(owner.into()).or_default();
        // A client that holds the lock anew knows that its earlier hold is gone, and need not be closed for that.
        of_owner.retain(|old| !old.client.ptr_eq(&client) || old.token == token);
        match of_owner.iter_mut().find(|old| old.client.ptr_eq(&client) && old.resets == resets) {
            Some(same) => same.lease_ms = same.lease_ms.max(lease_ms),
            None => {
                of_owner.push(Renewal { token, lease_ms, client, resets });
                renewals.due = renewals.due.min(next_due(lease_ms));
            }
        }
        self.put_back(cx, key, renewals);
    }

    pub fn remove(&self, cx: &ServerContext, key: &[u8], owner: &[u8], token: i64) {
        let mut renewals = self.take(cx, key);
        if let Some(of_owner) = renewals.by_owner.get_mut(owner) {
            of_owner.retain(|renewal| renewal.token != token);
            if of_owner.is_empty() {
                renewals.by_owner.remove(owner);
            }
        }
        self.put_back(cx, key, renewals);
    }

    /// The lease has just been set to `lease_ms`, and may now end before the renewal that was planned.
    pub fn bring_forward(&self, cx: &ServerContext, key: &[u8], owner: &[u8], token: i64, lease_ms: i64) {
        let mut renewals = self.take(cx, key);
        if renewals.by_owner.get(owner).into_iter().flatten().any(|renewal| renewal.token == token) {
            renewals.due = renewals.due.min(next_due(lease_ms));
        }
        self.put_back(cx, key, renewals);
    }

    /// Renews the leases of a locked key, if they are due. Returns the lock if that has changed it and it must be stored.
    pub fn renew(&self, cx: &mut ServerContext, key: &[u8]) -> Option<Lock> {
        let mut renewals = self.take(cx, key);
        let now = steady_now();
        let mut lock = None;
        if renewals.due <= now && takes_writes(cx.engine) {
            lock = Some(extend_leases(cx, key, &mut renewals));
        } else if renewals.due <= now {
            renewals.retain(|_, renewal| renewal.live_client().is_some());
            (renewals.due, renewals.was_refused) = (later(now, RETRY_MS), true);
        }
        self.put_back(cx, key, renewals);
        lock.filter(Lock::has_changed_holders)
    }
}

/// Reads a lock and extends its leases. The renewals that cannot go on are dropped.
fn extend_leases(cx: &mut ServerContext, key: &[u8], renewals: &mut KeyRenewals) -> Lock {
    let now = cx.db.lease_now();
    // On a replica, or at a key that is no longer a lock, nobody holds anything.
    let stored = cx.db.peek(key).ok().flatten().filter(|_| !cx.engine.keyspace.is_replica());
    // A lease that ran out through our lateness goes on while it is still stored, since then nobody has taken its place.
    let mut lock = Lock::of(stored, if renewals.was_refused { now } else { UnixMs(0) }).unwrap_or_default();
    lock.holders.sort_unstable_by(|(one, _), (other, _)| one.cmp(other));
    let mut due = UnixMs::MAX;
    renewals.retain(|owner, renewal| {
        let Some(client) = renewal.live_client() else { return false };
        match lock.holders.binary_search_by(|(name, _)| name[..].cmp(owner)) {
            Ok(at) if lock.holders[at].1.token == renewal.token && is_allowed(cx.engine, &client, key, owner) => {
                lock.extend(at, later(now, renewal.lease_ms));
                due = due.min(next_due(renewal.lease_ms));
                true
            }
            _ => {
                tracing::info!("Closing client {}: a lock that it asked to keep alive cannot be renewed", client.id);
                client.kill();
                false
            }
        }
    });
    (renewals.due, renewals.was_refused) = (due, false);
    lock
}
