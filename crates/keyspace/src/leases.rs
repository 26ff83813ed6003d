//! The right to fill a cached key, which ends when anybody else writes it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use ruddle_types::UnixMs;

/// A key keeps this many tokens. Older ones go, so that one key whose loaders all die cannot use up the server's.
const MOST_PER_KEY: usize = 1024;

/// Its times go by [`steady_now`](crate::steady_now).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lease {
    pub token: u64,
    /// Until then no other token is given out for the key.
    pub ends: UnixMs,
    /// The token is good until then.
    pub dies: UnixMs,
}

/// A lease's part of the server's count, which it gives back however it goes.
pub(crate) struct Share {
    count: Arc<AtomicUsize>,
    weight: usize,
}

impl Share {
    /// The key is kept in memory too, so a long one counts for more.
    pub fn take(count: &Arc<AtomicUsize>, key: &[u8], most: usize) -> Option<Self> {
        let weight = 1 + key.len() / 1024;
        count.fetch_update(Relaxed, Relaxed, |taken| Some(taken + weight).filter(|&sum| sum <= most)).ok()?;
        Some(Self { count: Arc::clone(count), weight })
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.count.fetch_sub(self.weight, Relaxed);
    }
}

/// The tokens of one key, oldest first. Only the lease of the last can still run.
#[derive(Default)]
pub(crate) struct Leases(VecDeque<(Lease, Share)>);

impl Leases {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn running(&self, now: UnixMs) -> Option<Lease> {
        self.0.back().map(|(lease, _)| *lease).filter(|lease| !lease.ends.is_past(now))
    }

    pub fn add(&mut self, lease: Lease, share: Share) {
        if self.0.len() == MOST_PER_KEY {
            self.0.pop_front();
        }
        self.0.push_back((lease, share));
    }

    pub fn remove(&mut self, token: u64) -> Option<Lease> {
        let position = self.0.iter().rposition(|(lease, _)| lease.token == token)?;
        self.0.remove(position).map(|(lease, _)| lease)
    }

    pub fn remove_dead(&mut self, now: UnixMs) {
        self.0.retain(|(lease, _)| !lease.dies.is_past(now));
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }
}
