//! The locks that are held, for a viewer.
//!
//! Nothing lists all locks, since taking one would then cost more. Those that are waited for or kept alive are known by
//! their waiters and alarms, and the others are found by the survey.

use std::collections::BTreeMap;

use ruddle_engine::server_prelude::*;
use ruddle_types::excerpt::Clipped;
use ruddle_types::lock::Holder;
use ruddle_types::{Hash, UnixMs};

use super::Viewer;

const MOST_CANDIDATES: usize = 1000;
const MOST_HOLDERS: usize = 10;

pub struct HeldLock {
    pub name: Clipped,
    /// The first ten owners. A lease's end is given as the milliseconds that it has left.
    pub holders: Vec<(Clipped, Holder)>,
    pub holder_count: usize,
    /// Those that are blocked, and those that have asked to be notified.
    pub waiter_count: usize,
}

impl Viewer<'_> {
    /// Keys that may be locks, as far as the user may read them. Each has the addresses of the first ten clients that
    /// are blocked on it, if the user may list clients.
    pub fn lock_candidates(&mut self, db: i64) -> Result<BTreeMap<Vec<u8>, Vec<String>>> {
        self.in_db(db, &[b"scan", b"0"], |viewer, txn| {
            let alarmed = viewer.engine.alarms.keys(txn.db(), MOST_CANDIDATES).into_iter().map(|key| key.to_vec());
            let keys =
                alarmed.chain(viewer.surveyed_locks(db)?).filter(|key| viewer.permit(&[b"hgetall", key]).is_ok());
            let mut candidates = BTreeMap::from_iter(keys.map(|key| (key, Vec::new())));
            let most_addresses = if viewer.permit(&[b"client", b"list"]).is_ok() { MOST_HOLDERS } else { 0 };
            for client in viewer.engine.clients.all() {
                let Some(blocked) = client.blocked() else { continue };
                for (_, key) in blocked.keys().filter(|(waited_in, _)| *waited_in == txn.db()) {
                    if let Some(addresses) = candidates.get_mut(key).filter(|it| it.len() < most_addresses) {
                        addresses.push(client.peer.address.clone());
                    }
                }
            }
            Ok(candidates)
        })
    }

    /// The key as a lock, if it is one and is held. It may have to wait, as a search.
    pub fn held_lock(&mut self, db: i64, key: &[u8]) -> Result<Option<HeldLock>> {
        self.in_db(db, &[b"hgetall", key], |_, txn| {
            txn.lock_shard_of(key)?;
            txn.see_key(key);
            let (now, waiter_count) = (txn.lease_now(), txn.waiters(txn.db(), key).map_or(0, |it| it.line_len()));
            Ok(txn.peek::<Hash>(key).ok().flatten().and_then(|hash| holders(hash, now)).map(|holders| {
                let shown = holders.iter().take(MOST_HOLDERS).map(|&(owner, holder)| (Clipped::name(owner), holder));
                HeldLock {
                    name: Clipped::name(key),
                    holders: shown.collect(),
                    holder_count: holders.len(),
                    waiter_count,
                }
            }))
        })
    }
}

/// Those whose leases run, if the hash is a lock that has any.
fn holders(hash: &Hash, now: UnixMs) -> Option<Vec<(&[u8], Holder)>> {
    let mut holders = Vec::new();
    for field in hash.iter() {
        let holder = Holder::parse(field.value)?;
        if !holder.ends.is_past(now) {
            holders.push((field.name, Holder { ends: UnixMs(holder.ends.0 - now.0), ..holder }));
        }
    }
    Some(holders).filter(|holders| !holders.is_empty())
}
