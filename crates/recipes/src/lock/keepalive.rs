//! `KEEPALIVE`: renewing a lease for as long as the connection lives that asked for it.
//!
//! A key's renewals change only under the lock of its shard. One whose client or hold has gone is dropped at its next
//! alarm. If the client still counts on it, its connection is closed: there is no other way to tell a client that is
//! not asking.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use ruddle_engine::client::Client;
use ruddle_engine::server_prelude::*;
use ruddle_keyspace::{DbIndex, steady_now};
use ruddle_types::UnixMs;

use super::ACQUIRE;
use super::state::Lock;
use crate::rules::later;

/// How soon a renewal is tried again while the server takes no writes.
const RETRY_MS: i64 = 10;

/// One client's request to keep one hold alive.
struct Renewal {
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

impl Renewal {
    /// The client, while it still wants the lease renewed.
    fn live_client(&self) -> Option<Arc<Client>> {
        let client = self.client.upgrade()?;
        let has_left = client.is_killed() || client.activity.has_ended.load(Relaxed);
        let was_reset = client.activity.resets.load(Relaxed) != self.resets;
        (!has_left && !was_reset).then_some(client)
    }

    /// Its user's rules may have changed since it asked.
    fn is_allowed(&self, engine: &Engine, client: &Client, key: &[u8]) -> bool {
        let spec = engine.table.command(ACQUIRE.as_bytes()).expect("the table has the command");
        client.account().check(spec, &[ACQUIRE.as_bytes(), key, &self.owner, b"1"]).is_ok()
    }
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
pub struct Renewals(Mutex<HashMap<Key, Vec<Renewal>>>);

impl Renewals {
    /// The ids of the clients whose leases are being renewed.
    pub fn client_ids(&self) -> Vec<u64> {
        // A client may be dropped with its last reference, which should not happen under the mutex.
        let clients: Vec<_> = self.0.lock().values().flatten().filter_map(Renewal::live_client).collect();
        clients.iter().map(|client| client.id).collect()
    }

    /// Takes out the renewals of a locked key, for [`Self::put_back`].
    fn take(&self, cx: &ServerContext, key: &[u8]) -> Vec<Renewal> {
        self.0.lock().remove(&(cx.db.db(), key.into())).unwrap_or_default()
    }

    /// Also sets the key's alarm for the first that is due.
    fn put_back(&self, cx: &ServerContext, key: &[u8], renewals: Vec<Renewal>) {
        if let Some(due) = renewals.iter().map(|renewal| renewal.due).min() {
            cx.engine.alarms.set(cx.db.db(), key, due);
            self.0.lock().insert((cx.db.db(), key.into()), renewals);
        }
    }

    pub fn add(&self, cx: &ServerContext, key: &[u8], owner: &[u8], token: i64, lease_ms: i64) {
        let client = Arc::downgrade(cx.requester());
        let resets = cx.requester().activity.resets.load(Relaxed);
        let mut renewals = self.take(cx, key);
        // A client that holds the lock anew knows that its earlier hold is gone, and need not be closed for that.
        renewals.retain(|old| !(old.client.ptr_eq(&client) && *old.owner == *owner && old.token != token));
        match renewals.iter_mut().find(|old| old.client.ptr_eq(&client) && old.token == token && old.resets == resets) {
            Some(same) => same.lease_ms = same.lease_ms.max(lease_ms),
            None => {
                renewals.push(Renewal { owner: owner.into(), token, lease_ms, client, resets, due: next_due(lease_ms) })
            }
        }
        self.put_back(cx, key, renewals);
    }

    pub fn remove(&self, cx: &ServerContext, key: &[u8], token: i64) {
        let mut renewals = self.take(cx, key);
        renewals.retain(|renewal| renewal.token != token);
        self.put_back(cx, key, renewals);
    }

    /// The lease has just been set to `lease_ms`, and may now end before the renewal that was planned.
    pub fn bring_forward(&self, cx: &ServerContext, key: &[u8], token: i64, lease_ms: i64) {
        let mut renewals = self.take(cx, key);
        for renewal in renewals.iter_mut().filter(|renewal| renewal.token == token) {
            renewal.due = renewal.due.min(next_due(lease_ms));
        }
        self.put_back(cx, key, renewals);
    }

    /// Renews the leases of a locked key, if one is due. Returns the lock if that has changed it and it must be stored.
    pub fn renew(&self, cx: &mut ServerContext, key: &[u8]) -> Option<Lock> {
        let mut renewals = self.take(cx, key);
        let now = steady_now();
        let is_due = renewals.iter().any(|renewal| renewal.due <= now);
        let mut lock = None;
        if is_due && takes_writes(cx.engine) {
            lock = Some(extend_leases(cx, key, &mut renewals));
        } else if is_due {
            renewals.retain(|renewal| renewal.live_client().is_some());
            for renewal in &mut renewals {
                renewal.due = renewal.due.max(later(now, RETRY_MS));
            }
        }
        self.put_back(cx, key, renewals);
        lock.filter(Lock::has_changed_holders)
    }
}

/// Reads a lock and extends its leases. The renewals that cannot go on are dropped.
///
/// Those that are not yet due go along, so that many shared holders cost one reading of the lock and not one each.
fn extend_leases(cx: &mut ServerContext, key: &[u8], renewals: &mut Vec<Renewal>) -> Lock {
    let now = cx.db.lease_now();
    // On a replica, or at a key that is no longer a lock, nobody holds anything.
    let mut lock =
        if cx.engine.keyspace.is_replica() { Lock::default() } else { Lock::find(cx, key).unwrap_or_default() };
    for mut renewal in std::mem::take(renewals) {
        let Some(client) = renewal.live_client() else { continue };
        let position =
            lock.holders.iter().position(|(owner, holder)| holder.token == renewal.token && **owner == *renewal.owner);
        match position {
            Some(position) if renewal.is_allowed(cx.engine, &client, key) => {
                lock.extend(position, later(now, renewal.lease_ms));
                renewal.due = next_due(renewal.lease_ms);
                renewals.push(renewal);
            }
            _ => {
                tracing::info!("Closing client {}: a lock that it asked to keep alive cannot be renewed", client.id);
                client.kill();
            }
        }
    }
    lock
}
