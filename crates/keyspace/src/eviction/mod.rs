//! Choosing keys to remove when memory is full.
//!
//! For every key that a thread evicts it samples a few, and keeps the least valuable that it has seen as candidates,
//! so that a choice is not confined to one sample.
//!
//! Shards can differ in size by any factor, since all keys with one hash tag lie in the same. So a shard is drawn in
//! proportion to its keys, which gives every key the same chance. Locks that are held and id counters never go.

mod shard_sizes;

use std::time::Instant;

use ruddle_config::EvictionPolicy::{self, *};
use ruddle_types::table::{Among, KeyHash};
use ruddle_types::{Entry, Str, UnixMs, Value};
use smallvec::SmallVec;

use crate::dbs::Dbs;
use crate::{Census, DbIndex, LeaseClock, Placement, ShardId, Tracking};
use shard_sizes::ShardSizes;

pub const MOST_CANDIDATES: usize = 16;

#[derive(Clone, Copy)]
pub struct Candidate {
    pub worth: i64,
    pub db: DbIndex,
    pub hash: KeyHash,
}

/// One thread's state between evictions.
#[derive(Default)]
pub struct Evictor {
    pub policy: EvictionPolicy,
    /// The least valuable comes last.
    pub candidates: Vec<Candidate>,
    pub sizes: ShardSizes,
    next_shard: u64,
    /// Since when shards in use have kept it from evicting.
    pub hindered_since: Option<Instant>,
    /// Until then a shard that is in use is passed over at once.
    pub skips_busy_shards_until: Option<Instant>,
    /// After a long search that found nothing to evict, there is no other before this time.
    pub next_search: Option<Instant>,
}

/// Tells which keys may go, and in which order.
#[derive(Clone, Copy)]
pub struct Ranking<'k> {
    pub policy: EvictionPolicy,
    pub placement: Placement,
    pub tracking: Tracking,
    pub now: UnixMs,
    pub lease_clock: &'k LeaseClock,
}

pub fn is_random(policy: EvictionPolicy) -> bool {
    matches!(policy, VolatileRandom | AllKeysRandom)
}

impl Ranking<'_> {
    fn among(self) -> Among {
        match self.policy {
            VolatileLru | VolatileLfu | VolatileRandom | VolatileTtl | VolatileLrm => Among::Timed,
            _ => Among::All,
        }
    }

    pub fn evictable(self, census: Census) -> usize {
        let keys = if self.among() == Among::Timed { census.with_deadline } else { census.keys };
        keys.max(0) as usize
    }

    pub fn evictable_in(self, dbs: &Dbs) -> usize {
        dbs.sizes(self.among()).map(|(_, keys)| keys).sum()
    }

    /// Lower for a key that should go sooner, and `None` for one that must stay.
    pub fn worth(self, entry: &Entry) -> Option<i64> {
        let deadline = if self.among() == Among::Timed { entry.deadline()? } else { UnixMs::MAX };
        if Str::of(entry).is_some_and(Str::is_id_counter) || self.lease_clock.is_held(entry, self.now) {
            return None;
        }
        Some(match self.policy {
            VolatileTtl => deadline.0,
            policy if is_random(policy) => fastrand::i64(..),
            _ => self.tracking.worth(entry.access(), self.now),
        })
    }
}

impl Evictor {
    pub fn new(policy: EvictionPolicy) -> Self {
        Self { policy, ..Self::default() }
    }

    pub fn shard_in_turn(&mut self) -> ShardId {
        self.next_shard += 1;
        ShardId::from_low_bits(self.next_shard)
    }

    /// Samples a shard's tables, each in proportion to its size. Returns how many keys that was.
    pub fn sample(&mut self, dbs: &mut Dbs, ranking: Ranking, samples: usize) -> usize {
        let share = samples as f64 / ranking.evictable_in(dbs).max(1) as f64;
        // Rounding at random gives a small table its share of the samples too.
        let count = |keys: usize| keys.min((keys as f64 * share + fastrand::f64()) as usize);
        let counts = dbs.sizes(ranking.among()).map(|(db, keys)| (db, count(keys))).filter(|&(_, count)| count > 0);
        let mut seen = 0;
        for (db, count) in SmallVec::<[_; 8]>::from_iter(counts) {
            dbs.get_or_add(db).table.sample(ranking.among(), count, |entry| {
                let Some(worth) = ranking.worth(entry) else { return false };
                self.consider(ranking, worth, db, entry);
                seen += 1;
                true
            });
        }
        seen
    }

    fn consider(&mut self, ranking: Ranking, worth: i64, db: DbIndex, entry: &Entry) {
        let is_full = self.candidates.len() == MOST_CANDIDATES;
        if is_full && worth >= self.candidates[0].worth {
            return;
        }
        let hash = ranking.placement.hash(entry.key());
        if self.candidates.iter().all(|known| (known.hash, known.db) != (hash, db)) {
            if is_full {
                self.candidates.remove(0);
            }
            let place = self.candidates.partition_point(|known| known.worth > worth);
            self.candidates.insert(place, Candidate { worth, db, hash });
        }
    }
}
