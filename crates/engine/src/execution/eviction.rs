//! `maxmemory`: evicting before a command locks, and refusing what would grow the data if that fails.
//!
//! Without `maxmemory`, the room in the container takes its place. That holds for most servers, so it must cost them
//! nothing: reads skip it, and while the room is far off a thread looks only when it has allocated some more.

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use ruddle_config::{EvictionPolicy, Settings};
use ruddle_keyspace::Eviction;

use super::{Engine, ServerContext};
use crate::args::Args;
use crate::conditions::Condition;
use crate::error::{Error, ErrorKind, Result};
use crate::memory_bounds::MemoryBounds;
use crate::stats::ticks;
use crate::table::Spec;
use crate::table::flags::*;

/// The clock is read after so many keys.
const KEYS_PER_CLOCK_READ: usize = 16;

/// From this far below the container's room, each write is checked.
const NEAR: usize = 64 << 20;

/// Further below, a thread looks again after it has allocated or freed this much.
const LOOKING_STEP: usize = 256 << 10;

const CONTAINER_FULL: Error =
    Error::of(ErrorKind::OutOfMemory, "OOM command not allowed when used memory is near the container's limit.");

thread_local! {
    /// This thread's share of the memory when it last compared the data with the container's room.
    static LOOKED_AT: Cell<i64> = const { Cell::new(0) };
}

/// What a batch knows about the limit.
#[derive(Default)]
pub struct Gauge {
    /// What the data may take, or 0 for no limit.
    limit: usize,
    /// Whether that is the room in the container, and not `maxmemory`.
    is_container: bool,
    /// The memory in use, less this thread's share. It is summed once a batch, and again before each eviction.
    elsewhere: Option<i64>,
    /// Whether the running request found memory full, with nothing to evict.
    pub is_full: bool,
}

impl Gauge {
    #[inline]
    pub fn follow(&mut self, bounds: &MemoryBounds, settings: &Settings) {
        let maxmemory = bounds.maxmemory(settings);
        self.is_container = maxmemory == 0;
        self.limit = if self.is_container { bounds.container_room() } else { maxmemory };
        self.is_full &= self.limit != 0;
    }

    #[inline(always)]
    pub fn concerns(&self, spec: &Spec) -> bool {
        self.limit != 0 && !(self.is_container && spec.flags.contains(READONLY))
    }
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
        let is_container = self.memory.is_container;
        let leaves_eviction = self.engine.leaves_eviction_to_primary(&self.settings);
        let is_exempt = if is_container { self.has_ample_room(bytes) } else { leaves_eviction };
        if is_exempt {
            return Ok(());
        }
        if is_container && (leaves_eviction || self.settings.maxmemory_policy == EvictionPolicy::NoEviction) {
            // One large write could take all that the container has beyond the room.
            self.memory.is_full = self.memory_over_limit() + bytes as i64 > 0;
        } else if self.memory_over_limit() > 0 {
            self.memory.is_full = self.evict(bytes) == Room::Full;
            self.ticks = ticks::now();
        }
        if grows && self.memory.is_full {
            return Err(if is_container { CONTAINER_FULL } else { Error::OUT_OF_MEMORY });
        }
        if may_write && self.settings.activedefrag {
            self.engine.defragmenter.help(&mut self.db, &self.settings, self.memory.limit, bytes);
        }
        Ok(())
    }

    /// Whether the running request has found memory full, with nothing to evict.
    pub fn is_memory_full(&self) -> bool {
        self.memory.is_full
    }

    /// Whether the container's room is too far off for a write of so many bytes to matter.
    #[inline]
    fn has_ample_room(&self, bytes: usize) -> bool {
        let own = self.db.book_memory();
        if own.abs_diff(LOOKED_AT.get()) as usize + bytes >= LOOKING_STEP {
            LOOKED_AT.set(own);
            self.engine.look_at_room();
        }
        bytes < NEAR / 2 && !self.engine.memory_bounds.is_near.load(Relaxed)
    }

    fn memory_over_limit(&mut self) -> i64 {
        let own = self.db.book_memory();
        let elsewhere = *self.memory.elsewhere.get_or_insert_with(|| self.engine.limited_memory() - own);
        own + elsewhere - i64::try_from(self.memory.limit).unwrap_or(i64::MAX)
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
                let policy_evicts = self.settings.maxmemory_policy != EvictionPolicy::NoEviction;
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

    /// Notes the memory of the machine, the limit of the container, and the `room` that this has for data.
    pub fn set_memory_bounds(&self, machine: usize, limit: usize, room: usize) {
        self.memory_bounds.set(machine, limit, room);
        self.look_at_room();
    }

    /// The pages count too, since writers must help the defragmenter before those outgrow the room.
    #[cold]
    fn look_at_room(&self) {
        let taken = (self.limited_memory().max(0) as usize).max(ruddle_heap::page_usage().active);
        let (bounds, is_near) = (&self.memory_bounds, taken + NEAR > self.memory_bounds.container_room());
        if bounds.is_near.load(Relaxed) != is_near {
            bounds.is_near.store(is_near, Relaxed);
        }
    }

    fn leaves_eviction_to_primary(&self, settings: &Settings) -> bool {
        self.keyspace.is_replica() && settings.replica_ignore_maxmemory
    }

    fn may_evict(&self) -> bool {
        let stops = [Condition::Loading, Condition::Stopping];
        !self.is_paused() && !stops.into_iter().any(|condition| self.conditions.holds(condition))
    }

    /// Evicts what commands have left over, for as long as one of them would. Returns whether it is done for now.
    pub fn evict_in_background(&self) -> bool {
        self.settings.load().maxmemory_policy == EvictionPolicy::NoEviction
            || self.with_context(&mut self.internal_session(), |cx| {
                cx.memory.limit == 0 || self.leaves_eviction_to_primary(&cx.settings) || cx.evict(0) != Room::OutOfTime
            })
    }
}
