//! `maxmemory`: evicting before a command locks, and refusing what would grow the data if that fails.

use std::time::{Duration, Instant};

use ruddle_keyspace::Eviction;

use super::{Engine, ServerContext};
use crate::args::Args;
use crate::conditions::Condition;
use crate::error::{Error, Result};
use crate::stats::ticks;
use crate::table::Spec;
use crate::table::flags::*;

/// The clock is read after so many keys.
const KEYS_PER_CLOCK_READ: usize = 16;

/// What a batch knows about the limit.
#[derive(Default)]
pub struct Gauge {
    /// The memory in use, less this thread's share. It is summed once a batch, and again before each eviction.
    elsewhere: Option<i64>,
    /// Whether the running request found memory full, with nothing to evict.
    pub is_full: bool,
}

/// How eviction ended.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Room {
    Enough,
    OutOfTime,
    /// It cannot go on right now, which is no reason to refuse a write.
    Hindered,
    Full,
}

/// Grows in equal steps to half a millisecond at 10, and by 15 % a step from there.
fn time_limit(tenacity: u32) -> Duration {
    match tenacity {
        ..=10 => Duration::from_micros(50) * tenacity,
        11..100 => Duration::from_micros(500).mul_f64(1.15_f64.powi(tenacity as i32 - 10)),
        _ => Duration::MAX,
    }
}

impl ServerContext<'_> {
    /// Comes before a client's request locks, or is queued. Nothing is held, so a key never goes in the middle of a
    /// transaction or a script.
    #[inline(never)]
    pub(super) fn respect_memory_limit(&mut self, spec: &Spec, args: Args) -> Result {
        let queue = self.session.queue.as_ref().filter(|_| spec.flags.contains(RUNS_QUEUE));
        let grows = spec.flags.contains(DENYOOM) || queue.is_some_and(|queue| queue.may_grow_data());
        let may_write = grows || spec.flags.contains(GLOBAL_LOCK);
        let bytes =
            if may_write { queue.map_or_else(|| args.iter().map(|arg| arg.len()).sum(), |it| it.bytes) } else { 0 };
        self.memory.is_full = false;
        if self.engine.leaves_eviction_to_primary(&self.settings) {
            return Ok(());
        }
        if self.memory_over_limit() > 0 {
            self.memory.is_full = self.evict(bytes) == Room::Full;
            self.ticks = ticks::now();
        }
        if grows && self.memory.is_full {
            return Err(Error::OUT_OF_MEMORY);
        }
        if may_write && self.settings.activedefrag {
            self.engine.defragmenter.help(&mut self.db, &self.settings, bytes);
        }
        Ok(())
    }

    /// Whether the running request has found memory full, with nothing to evict.
    pub fn is_memory_full(&self) -> bool {
        self.memory.is_full
    }

    fn memory_over_limit(&mut self) -> i64 {
        let own = self.db.book_memory();
        let elsewhere = *self.memory.elsewhere.get_or_insert_with(|| self.engine.limited_memory() - own);
        own + elsewhere - i64::try_from(self.settings.maxmemory).unwrap_or(i64::MAX)
    }

    /// Evicts down to the limit, or for as long as the tenacity allows. A writer goes on until it has freed twice the
    /// bytes that it brings, or large writes could outrun the eviction of small keys.
    fn evict(&mut self, incoming_bytes: usize) -> Room {
        let (mut started, mut evicted, mut freed) = (None, 0, 0);
        let mut last_excess = 0;
        loop {
            self.memory.elsewhere = None;
            let excess = self.memory_over_limit();
            if excess <= 0 {
                return Room::Enough;
            }
            freed += (last_excess - excess).max(0) as usize;
            last_excess = excess;
            if !self.engine.may_evict() {
                let policy_evicts = self.settings.maxmemory_policy != ruddle_config::EvictionPolicy::NoEviction;
                return if policy_evicts { Room::Hindered } else { Room::Full };
            }
            let eviction = self.db.evict(self.settings.maxmemory_policy, self.settings.maxmemory_samples);
            self.commit();
            match eviction {
                Eviction::Done => evicted += 1,
                Eviction::Hindered => return Room::Hindered,
                Eviction::Impossible => return Room::Full,
            }
            if evicted % KEYS_PER_CLOCK_READ == 0 {
                let elapsed = started.get_or_insert_with(Instant::now).elapsed();
                if elapsed >= time_limit(self.settings.maxmemory_eviction_tenacity) && freed >= 2 * incoming_bytes {
                    self.db.refresh_time();
                    return Room::OutOfTime;
                }
            }
        }
    }
}

impl Engine {
    /// What counts against `maxmemory`. The empty shards do, so that a tiny limit refuses even the first write.
    pub fn limited_memory(&self) -> i64 {
        self.keyspace.live_memory() + self.keyspace.fixed_memory() as i64
    }

    fn leaves_eviction_to_primary(&self, settings: &ruddle_config::Settings) -> bool {
        self.keyspace.is_replica() && settings.replica_ignore_maxmemory
    }

    fn may_evict(&self) -> bool {
        let stops = [Condition::Loading, Condition::Stopping];
        !self.is_paused() && !stops.into_iter().any(|condition| self.conditions.holds(condition))
    }

    /// Evicts what commands have left over, for as long as one of them would. Returns whether it is done for now.
    pub fn evict_in_background(&self) -> bool {
        self.settings.load().maxmemory == 0
            || self.with_context(&mut self.internal_session(), |cx| {
                cx.settings.maxmemory == 0
                    || self.leaves_eviction_to_primary(&cx.settings)
                    || cx.evict(0) != Room::OutOfTime
            })
    }
}
