//! Evicting a key: sampling shards for [candidates](crate::eviction), and removing the least valuable.
//!
//! It holds one shard at a time.

use std::time::{Duration, Instant};

use ruddle_config::EvictionPolicy;
use ruddle_types::Entry;
use smallvec::SmallVec;

use super::Txn;
use super::expiry::Purpose;
use crate::eviction::{Candidate, Evictor, MOST_CANDIDATES, Ranking, is_random};
use crate::{Event, SHARDS, ShardId};

/// How often all candidates may turn out to be gone or used before an attempt is given up.
const ROUNDS: usize = 4;

/// How often a shard that is in use is tried in one attempt.
const LOCK_TRIES: usize = 16;

/// For this long, eviction is put off because a shard is in use.
const LONGEST_HINDRANCE: Duration = Duration::from_millis(20);

/// After that, it makes do with the other shards for this long.
const SKIPPING_TIME: Duration = Duration::from_secs(1);

/// A search that finds only keys which must stay, and more than this many, is not repeated at once.
const LARGEST_QUICK_SEARCH: usize = 1000;

/// What came of an attempt to evict a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Eviction {
    /// A key is gone. Its shard is still held, for the caller to commit.
    Done,
    /// The keys that could go are in use.
    Hindered,
    /// The policy allows no key to go.
    Impossible,
}

/// An error ends the attempt with that outcome.
type Attempt<T> = Result<T, Eviction>;

fn is_ahead(time: Option<Instant>) -> bool {
    time.is_some_and(|time| Instant::now() < time)
}

impl<'k> Txn<'k> {
    /// Evicts one key, as the policy says. The transaction holds no shard.
    pub fn evict(&mut self, policy: EvictionPolicy, samples: usize) -> Eviction {
        if policy == EvictionPolicy::NoEviction {
            return Eviction::Impossible;
        }
        let evictor = &mut *self.record.keyspace.evictors.get_or_default().borrow_mut();
        if evictor.policy != policy {
            *evictor = Evictor::new(policy);
        }
        if is_ahead(evictor.next_search) {
            return Eviction::Impossible;
        }
        let outcome = self.try_evicting(evictor, samples).err().unwrap_or(Eviction::Done);
        if outcome != Eviction::Hindered {
            evictor.hindered_since = None;
        }
        outcome
    }

    fn try_evicting(&mut self, evictor: &mut Evictor, samples: usize) -> Attempt<()> {
        for _ in 0..ROUNDS {
            evictor.sizes.note_use();
            if evictor.sizes.is_outdated(self.now()) {
                self.count_shards(evictor)?;
            }
            self.gather(evictor, samples)?;
            if evictor.candidates.is_empty() {
                self.search_everywhere(evictor)?;
            }
            while let Some(&candidate) = evictor.candidates.last() {
                let shard = candidate.hash.into();
                let is_locked = self.lock_for_eviction(evictor, shard)?;
                evictor.candidates.pop();
                if is_locked && self.evict_candidate(candidate, evictor.policy) {
                    // Keys with one hash tag tend to go out of use together.
                    if evictor.sizes.is_large(shard) && !is_random(evictor.policy) {
                        self.sample(evictor, shard, samples);
                    }
                    return Ok(());
                }
                self.commit();
            }
        }
        Err(Eviction::Hindered)
    }

    fn count_shards(&mut self, evictor: &mut Evictor) -> Attempt<()> {
        let (keyspace, ranking, now) = (self.record.keyspace, self.ranking(evictor.policy), self.now());
        let total = keyspace.dbs().map(|db| ranking.evictable(keyspace.census(db))).sum();
        if total == 0 {
            return Err(Eviction::Impossible);
        }
        evictor.sizes.recount(now, total, |shard| {
            let keys = self.try_lock(shard).then(|| ranking.evictable_in(&self.held.get(shard).dbs));
            self.commit();
            keys
        });
        Ok(())
    }

    /// Adds the samples for one eviction to the candidates.
    fn gather(&mut self, evictor: &mut Evictor, samples: usize) -> Attempt<()> {
        let is_random = is_random(evictor.policy);
        if is_random {
            evictor.candidates.clear();
        }
        // The first choice has no earlier samples to go by.
        let wanted = if evictor.candidates.is_empty() && !is_random { samples * MOST_CANDIDATES } else { samples };
        let mut seen = 0;
        for _ in 0..wanted {
            let shard = evictor.sizes.draw();
            if self.lock_for_eviction(evictor, shard)? {
                seen += self.sample(evictor, shard, samples);
                self.commit();
            }
            if seen >= wanted || is_random && seen > 0 {
                break;
            }
        }
        // A draw shows fewer keys of a shard that has only a few, so those get a turn besides.
        let shard = evictor.shard_in_turn();
        if !is_random && evictor.sizes.is_small(shard) && self.try_lock(shard) {
            self.sample(evictor, shard, samples);
            self.commit();
        }
        Ok(())
    }

    /// For when the draws have found nothing that may go.
    fn search_everywhere(&mut self, evictor: &mut Evictor) -> Attempt<()> {
        let (started, mut passed, mut is_complete) = (Instant::now(), 0, true);
        for _ in 0..SHARDS {
            let shard = evictor.shard_in_turn();
            if !self.lock_for_eviction(evictor, shard)? {
                is_complete = false;
                continue;
            }
            let keys = self.ranking(evictor.policy).evictable_in(&self.held.get(shard).dbs);
            let seen = self.sample(evictor, shard, keys);
            self.commit();
            if seen > 0 {
                return Ok(());
            }
            passed += keys;
        }
        evictor.sizes.expire();
        if !is_complete {
            return Err(Eviction::Hindered);
        }
        evictor.next_search = (passed > LARGEST_QUICK_SEARCH).then(|| Instant::now() + started.elapsed() * 10);
        Err(Eviction::Impossible)
    }

    /// Returns false if the shard is to be passed over. Doing that at once would spare the cold keys of a busy shard.
    fn lock_for_eviction(&mut self, evictor: &mut Evictor, shard: ShardId) -> Attempt<bool> {
        for _ in 0..LOCK_TRIES {
            if self.try_lock(shard) {
                return Ok(true);
            } else if is_ahead(evictor.skips_busy_shards_until) {
                return Ok(false);
            }
            std::thread::yield_now();
        }
        if evictor.hindered_since.get_or_insert_with(Instant::now).elapsed() < LONGEST_HINDRANCE {
            return Err(Eviction::Hindered);
        }
        evictor.skips_busy_shards_until = Some(Instant::now() + SKIPPING_TIME);
        Ok(false)
    }

    fn sample(&mut self, evictor: &mut Evictor, shard: ShardId, samples: usize) -> usize {
        let ranking = self.ranking(evictor.policy);
        evictor.sample(&mut self.held.get_mut(shard).dbs, ranking, samples)
    }

    /// Call it under the shard's lock. Until then, the transaction's time may lie before an entry's last use.
    fn ranking(&self, policy: EvictionPolicy) -> Ranking<'k> {
        let (tracking, lease_clock) = (self.record.tracking, &self.record.keyspace.lease_clock);
        Ranking { policy, placement: self.placement(), tracking, now: self.now(), lease_clock }
    }

    /// Returns false if removals are paused, or the key is gone or was used since it was sampled. Its shard is locked.
    fn evict_candidate(&mut self, Candidate { worth, db, hash }: Candidate, policy: EvictionPolicy) -> bool {
        if self.record.keyspace.are_removals_paused() {
            return false;
        }
        let ranking = self.ranking(policy);
        let entry = self.held.get_mut(hash.into()).db_mut(db).table.find_hash(hash);
        let is_unchanged = |entry: &Entry| ranking.worth(entry).is_some_and(|now| now <= worth || is_random(policy));
        let Some(entry) = entry.filter(|entry| is_unchanged(entry)) else { return false };
        let key = SmallVec::<[u8; 64]>::from_slice(entry.key());
        let selected = std::mem::replace(&mut self.record.db, db);
        // A key that turns out to be due has expired instead, which frees as much.
        let (slot, mut recorder) = self.open_expiring(&key, Purpose::Sweep(1));
        if let Some(slot) = slot.occupied() {
            let (entry, _) = recorder.vacate(slot);
            recorder.record.counters.totals.evicted_keys.add(1);
            recorder.record.modified(&key, Event::EVICTED);
            recorder.record.log_effect(&[b"DEL", &key[..]]);
            recorder.record.discard(entry);
        }
        self.select(selected);
        true
    }
}
