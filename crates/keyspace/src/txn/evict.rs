//! Choosing and removing keys when memory is full.
//!
//! For every key that a thread evicts it samples a few, and keeps the least worthy that it has seen as candidates, so
//! that a choice is not confined to one sample. It holds one shard at a time.
//!
//! Shards can differ in size by any factor, since all keys with one hash tag lie in the same. So a shard is drawn in
//! proportion to its keys, which gives every key the same chance. Locks that are held and id counters never go.

use std::time::{Duration, Instant};

use ruddle_config::EvictionPolicy::{self, *};
use ruddle_types::table::{Among, KeyHash};
use ruddle_types::{Entry, Str, UnixMs, Value};
use smallvec::SmallVec;

use super::Txn;
use super::shard_sizes::ShardSizes;
use crate::shard::Db;
use crate::{DbIndex, Event, LeaseClock, Placement, SHARDS, ShardId, Tracking};

const MOST_CANDIDATES: usize = 16;

/// How often all candidates may turn out to be gone or used before an attempt is given up.
const ROUNDS: usize = 4;

/// How often a shard that is in use is tried in one attempt.
const LOCK_TRIES: usize = 16;

/// For this long eviction is put off for a shard that is in use. Then it makes do with the others for a while.
const PATIENCE: Duration = Duration::from_millis(20);
const IMPATIENCE: Duration = Duration::from_secs(1);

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

#[derive(Clone, Copy)]
struct Candidate {
    worth: i64,
    db: DbIndex,
    hash: KeyHash,
}

/// One thread's state between evictions.
#[derive(Default)]
pub(crate) struct Evictor {
    policy: EvictionPolicy,
    /// The least worthy last.
    candidates: Vec<Candidate>,
    sizes: ShardSizes,
    next_shard: u64,
    /// Since when shards in use have kept it from evicting.
    held_up: Option<Instant>,
    impatient_until: Option<Instant>,
    rests_until: Option<Instant>,
}

#[derive(Clone, Copy)]
struct Judge<'k> {
    policy: EvictionPolicy,
    placement: Placement,
    tracking: Tracking,
    now: UnixMs,
    lease_clock: &'k LeaseClock,
}

fn is_random(policy: EvictionPolicy) -> bool {
    matches!(policy, VolatileRandom | AllKeysRandom)
}

fn is_ahead(time: Option<Instant>) -> bool {
    time.is_some_and(|time| Instant::now() < time)
}

impl Judge<'_> {
    fn among(self) -> Among {
        match self.policy {
            VolatileLru | VolatileLfu | VolatileRandom | VolatileTtl | VolatileLrm => Among::Timed,
            _ => Among::All,
        }
    }

    fn eligible(self, census: crate::Census) -> usize {
        (if self.among() == Among::Timed { census.with_deadline } else { census.keys }).max(0) as usize
    }

    fn eligible_in(self, dbs: &[Db]) -> usize {
        dbs.iter().map(|db| self.eligible(db.census)).sum()
    }

    /// Lower for a key that should go sooner, and `None` for one that must stay.
    fn worth(self, entry: &Entry) -> Option<i64> {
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
    fn shard_in_turn(&mut self) -> ShardId {
        self.next_shard += 1;
        ShardId::from_low_bits(self.next_shard)
    }

    /// Samples a shard's tables, each in proportion to its size. Returns how many keys that was.
    fn sample(&mut self, dbs: &mut [Db], judge: Judge, samples: usize) -> usize {
        let share = samples as f64 / judge.eligible_in(dbs).max(1) as f64;
        let mut seen = 0;
        for (index, db) in dbs.iter_mut().enumerate() {
            let eligible = judge.eligible(db.census);
            let count = eligible.min((eligible as f64 * share + fastrand::f64()) as usize);
            db.table.sample(judge.among(), count, |entry| {
                let Some(worth) = judge.worth(entry) else { return false };
                self.consider(judge, worth, DbIndex(index as u16), entry);
                seen += 1;
                true
            });
        }
        seen
    }

    fn consider(&mut self, judge: Judge, worth: i64, db: DbIndex, entry: &Entry) {
        let is_full = self.candidates.len() == MOST_CANDIDATES;
        if is_full && worth >= self.candidates[0].worth {
            return;
        }
        let hash = judge.placement.hash(entry.key());
        if self.candidates.iter().all(|known| (known.hash, known.db) != (hash, db)) {
            self.candidates.drain(..usize::from(is_full));
            let place = self.candidates.partition_point(|known| known.worth > worth);
            self.candidates.insert(place, Candidate { worth, db, hash });
        }
    }
}

impl<'k> Txn<'k> {
    /// Evicts one key, as the policy says. The transaction holds no shard.
    pub fn evict(&mut self, policy: EvictionPolicy, samples: usize) -> Eviction {
        if policy == NoEviction {
            return Eviction::Impossible;
        }
        let evictor = &mut *self.record.keyspace.evictors.get_or_default().borrow_mut();
        if evictor.policy != policy {
            *evictor = Evictor { policy, ..Evictor::default() };
        }
        if is_ahead(evictor.rests_until) {
            return Eviction::Impossible;
        }
        let outcome = self.try_evicting(evictor, samples).err().unwrap_or(Eviction::Done);
        if outcome != Eviction::Hindered {
            evictor.held_up = None;
        }
        outcome
    }

    fn try_evicting(&mut self, evictor: &mut Evictor, samples: usize) -> Attempt<()> {
        for _ in 0..ROUNDS {
            if evictor.sizes.is_due(self.now()) {
                self.count_shards(evictor)?;
            }
            self.gather(evictor, samples)?;
            if evictor.candidates.is_empty() {
                self.search_everywhere(evictor)?;
            }
            while let Some(&candidate) = evictor.candidates.last() {
                let shard = candidate.hash.into();
                let is_locked = self.lock_patiently(evictor, shard)?;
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
        let (keyspace, judge, now) = (self.record.keyspace, self.judge(evictor.policy), self.now());
        let total = keyspace.dbs().map(|db| judge.eligible(keyspace.census(db))).sum();
        if total == 0 {
            return Err(Eviction::Impossible);
        }
        evictor.sizes.recount(now, total, |shard| {
            let keys = self.try_lock(shard).then(|| judge.eligible_in(&self.held.get(shard).dbs));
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
            if self.lock_patiently(evictor, shard)? {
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
            if !self.lock_patiently(evictor, shard)? {
                is_complete = false;
                continue;
            }
            let keys = self.judge(evictor.policy).eligible_in(&self.held.get(shard).dbs);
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
        evictor.rests_until = (passed > LARGEST_QUICK_SEARCH).then(|| Instant::now() + started.elapsed() * 10);
        Err(Eviction::Impossible)
    }

    /// Returns false for a shard to pass over. Doing that at once would spare cold keys for lying in a busy shard.
    fn lock_patiently(&mut self, evictor: &mut Evictor, shard: ShardId) -> Attempt<bool> {
        for _ in 0..LOCK_TRIES {
            if self.try_lock(shard) {
                return Ok(true);
            } else if is_ahead(evictor.impatient_until) {
                return Ok(false);
            }
            std::thread::yield_now();
        }
        if evictor.held_up.get_or_insert_with(Instant::now).elapsed() < PATIENCE {
            return Err(Eviction::Hindered);
        }
        evictor.impatient_until = Some(Instant::now() + IMPATIENCE);
        Ok(false)
    }

    fn sample(&mut self, evictor: &mut Evictor, shard: ShardId, samples: usize) -> usize {
        let judge = self.judge(evictor.policy);
        evictor.sample(&mut self.held.get_mut(shard).dbs, judge, samples)
    }

    /// Ask under the shard's lock: before it, the time may lie before an entry's last use.
    fn judge(&self, policy: EvictionPolicy) -> Judge<'k> {
        let (tracking, lease_clock) = (self.record.tracking, &self.record.keyspace.lease_clock);
        Judge { policy, placement: self.placement(), tracking, now: self.now(), lease_clock }
    }

    /// Returns false if the key is gone, paused, or worth more than when it was sampled. Its shard is locked.
    fn evict_candidate(&mut self, Candidate { worth, db, hash }: Candidate, policy: EvictionPolicy) -> bool {
        if self.record.keyspace.are_removals_paused() {
            return false;
        }
        let judge = self.judge(policy);
        let entry = self.held.get_mut(hash.into()).db_mut(db).table.find_hash(hash);
        let is_unchanged = |entry: &Entry| judge.worth(entry).is_some_and(|now| now <= worth || is_random(policy));
        let Some(entry) = entry.filter(|entry| is_unchanged(entry)) else { return false };
        let key = SmallVec::<[u8; 64]>::from_slice(entry.key());
        let selected = std::mem::replace(&mut self.record.db, db);
        // A key that turns out to be due has expired instead, which frees as much.
        let (slot, mut books) = self.open_expiring(&key, 1);
        if let Some(slot) = slot.occupied() {
            let (entry, _) = books.vacate(slot);
            books.record.counters.totals.evicted_keys.add(1);
            books.record.modified(&key, Event::EVICTED);
            books.record.log_effect(&[b"DEL", &key[..]]);
            books.record.discard(entry);
        }
        self.select(selected);
        true
    }
}
