//! `LOCK.*`: exclusive and shared locks with leases, fencing tokens and one fair line of waiters.
//!
//! The line is a queue of the key's blocked commands and [reservations](crate::notify). Nobody gets the lock while another
//! waits ahead of them, which keeps readers from starving a writer. A release serves the next in line before it unlocks
//! the key's shard.

mod commands;
mod keepalive;
mod state;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use ruddle_engine::Service;
use ruddle_engine::server_prelude::*;
use ruddle_keyspace::{Renewer, ShardId};
use ruddle_types::lock::latest;
use ruddle_types::{Entry, Hash, UnixMs, Value};

use crate::clocks::Clocks;
use crate::rules::later;
pub use commands::{acquire, hand_over, info, release, renew};
use keepalive::Renewals;
use state::Lock;

/// The name of the command that takes a lock. A lease is kept alive only for a user who may still run it.
pub const ACQUIRE: &str = "lock.acquire";

/// Clocks that differ by no more than this count as the same.
pub const LARGEST_IGNORED_SHIFT_MS: i64 = 50;

pub struct Locks {
    clocks: Arc<Clocks>,
    renewals: Arc<Renewals>,
    has_stored_any: AtomicBool,
}

impl Locks {
    pub fn new(clocks: Arc<Clocks>) -> Self {
        Self { clocks, renewals: Arc::default(), has_stored_any: AtomicBool::new(false) }
    }

    /// Whether this server has written a lock. It may have others from a file or from a primary.
    pub fn has_stored_any(&self) -> bool {
        self.has_stored_any.load(Relaxed)
    }

    /// As [`Lock::find_for`], after any renewal that is late.
    fn find_for(&self, cx: &mut ServerContext, key: &[u8], owner: &[u8]) -> Result<Lock> {
        let lock = Lock::find_for(cx, key, owner)?;
        if !lock.has_lapsed_holders() || !self.renewals.is_overdue(cx.db.db(), key) {
            return Ok(lock);
        }
        self.alarm(cx, key);
        Lock::find_for(cx, key, owner)
    }

    /// Writes the changes of a lock that was read from `key`. Its times need a recent note of the clocks in the log.
    fn store(&self, cx: &mut ServerContext, key: &[u8], lock: &Lock) {
        lock.write(cx, key);
        if lock.holders.is_empty() {
            return;
        }
        // Storing every time would make the threads fight over the cache line.
        if !self.has_stored_any() {
            self.has_stored_any.store(true, Relaxed);
        }
        self.clocks.refresh_note(cx);
    }

    /// Moves the end of each running lease, and returns how many locks there were. All shards are locked.
    pub fn shift_all(&self, cx: &mut ServerContext, ms: i64) -> usize {
        let mut count = 0;
        for shard in ShardId::all() {
            for (db, key) in cx.db.locks_in(shard) {
                cx.db.select(db);
                if let Ok(mut lock) = Lock::find(cx, &key) {
                    lock.shift(ms);
                    self.store(cx, &key, &lock);
                }
                count += 1;
            }
        }
        count
    }

    /// Follows a `RESTORE` with a time to live. A lock then comes from a server whose clock may differ from this one's.
    pub fn adopt_restored(&self, cx: &mut ServerContext, key: &[u8], deadline: UnixMs) {
        if cx.origin.is_replay() {
            return;
        }
        let Ok(Some(entry)) = cx.db.peek::<Entry>(key) else { return };
        let Some((token, stored_end)) = latest(entry) else { return };
        let token_ns = token.saturating_mul(1000);
        if self.clocks.trusts(token_ns) {
            self.clocks.raise_floor(token_ns);
        }
        let local_end = later(cx.db.lease_now(), deadline.0 - cx.db.now().0);
        let shift_ms = local_end.0 - stored_end.0;
        // By the other server's clock no lease is over, however old it looks here.
        if let Ok(mut lock) = Lock::of(Hash::of(entry), UnixMs(0)) {
            lock.shift(if shift_ms.abs() > LARGEST_IGNORED_SHIFT_MS { shift_ms } else { 0 });
            self.store(cx, key, &lock);
        }
    }
}

impl Service for Locks {
    fn alarm(&self, cx: &mut ServerContext, key: &[u8]) {
        if let Some(lock) = self.renewals.renew(cx, key) {
            self.store(cx, key, &lock);
        }
    }

    fn served_clients(&self) -> Vec<u64> {
        self.renewals.client_ids()
    }
}
