//! The locks that are held, for a viewer.
//!
//! Nothing lists all locks, since taking one would then cost more. Those that are waited for or kept alive are known by
//! their waiters and alarms, and the others are found by the survey.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use ruddle_engine::server_prelude::*;
use ruddle_keyspace::Txn;
use ruddle_types::excerpt::Clipped;
use ruddle_types::lock::Holder;
use ruddle_types::{Hash, UnixMs};

use super::Viewer;

const MOST_CANDIDATES: usize = 1000;
const MOST_SHOWN: usize = 100;
const MOST_HOLDERS: usize = 10;

pub struct HeldLock {
    pub name: Clipped,
    /// The first ten owners. A lease's end is given as the milliseconds that it has left.
    pub holders: Vec<(Clipped, Holder)>,
    pub holder_count: usize,
    pub waiter_count: usize,
    /// The addresses of the first ten clients that are blocked on it, if the user may list clients.
    pub waiters: Vec<String>,
}

impl Viewer<'_> {
    /// Up to a hundred, those with the most waiters first.
    pub fn held_locks(&mut self, db: i64) -> Result<Vec<HeldLock>> {
        self.in_db(db, &[b"scan", b"0"], |viewer, txn| {
            let mut locks = Vec::new();
            for (key, mut waiters) in viewer.lock_candidates(db, txn)? {
                if viewer.permit(&[b"hgetall", &key]).is_err() {
                    continue;
                }
                txn.commit();
                txn.lock_blocking(txn.shard_of(&key));
                txn.see_key(&key);
                let Some(holders) = txn.peek::<Hash>(&key).ok().flatten().and_then(|it| holders(it, txn.lease_now()))
                else {
                    continue;
                };
                let (holder_count, waiter_count) = (holders.len(), waiters.len());
                waiters.truncate(if viewer.permit(&[b"client", b"list"]).is_ok() { MOST_HOLDERS } else { 0 });
                let shown =
                    holders.into_iter().take(MOST_HOLDERS).map(|(owner, holder)| (Clipped::name(owner), holder));
                locks.push(HeldLock {
                    name: Clipped::name(&key),
                    holders: shown.collect(),
                    holder_count,
                    waiter_count,
                    waiters,
                });
            }
            locks.sort_by_key(|lock| Reverse(lock.waiter_count));
            locks.truncate(MOST_SHOWN);
            Ok(locks)
        })
    }

    /// Keys that may be locks, each with the addresses of the clients that are blocked on it.
    fn lock_candidates(&self, db: i64, txn: &Txn) -> Result<BTreeMap<Vec<u8>, Vec<String>>> {
        let alarmed = self.engine.alarms.keys(txn.db(), MOST_CANDIDATES).into_iter().map(|key| key.to_vec());
        let mut candidates = BTreeMap::from_iter(alarmed.chain(self.surveyed_locks(db)?).map(|key| (key, Vec::new())));
        for client in self.engine.clients.all() {
            let Some(blocked) = client.blocked() else { continue };
            for (_, key) in blocked.keys().filter(|(waited_in, _)| *waited_in == txn.db()) {
                if let Some(waiters) = candidates.get_mut(key) {
                    waiters.push(client.peer.address.clone());
                }
            }
        }
        Ok(candidates)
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
