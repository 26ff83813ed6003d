//! Clocks that setting the system's time does not move.

use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::Duration;

use nix::time::{ClockId, clock_gettime};
use ruddle_types::{Entry, UnixMs, lock, since_epoch};

use crate::DbIndex;

/// It goes on while the machine sleeps, as the time of a lock's holder does.
#[cfg(target_os = "linux")]
const SINCE_BOOT: ClockId = ClockId::CLOCK_BOOTTIME;
#[cfg(not(target_os = "linux"))]
const SINCE_BOOT: ClockId = ClockId::CLOCK_MONOTONIC;

const MILLISECOND: i64 = 1_000_000;

/// A transaction's own time is used in place of the lease clock's if the two are this close.
const SAME_TIME_MS: u64 = 10;

/// Nanoseconds since the machine started. All its processes read the same.
pub fn boot_ns() -> i64 {
    Duration::from(clock_gettime(SINCE_BOOT).expect("the system has this clock")).as_nanos() as i64
}

/// When the machine started, in Unix nanoseconds by the system's clock. It changes only when that clock is set.
pub fn boot_time_ns() -> i64 {
    loop {
        let (before, wall, after) = (boot_ns(), since_epoch(), boot_ns());
        // A thread that lost its core between the readings would take that for a step.
        if after - before < MILLISECOND {
            return (wall.as_nanos() as i64).saturating_sub(after);
        }
    }
}

/// What the time would be if nobody had set the clock since the process started. For times that stay in memory.
pub fn steady_now() -> UnixMs {
    static BOOT_TIME_NS: LazyLock<i64> = LazyLock::new(boot_time_ns);
    UnixMs((*BOOT_TIME_NS + boot_ns()) / MILLISECOND)
}

/// The time that keys expire by and that commands see. It is the system's, until a group steers it.
#[derive(Default)]
pub struct DataClock {
    /// While it is steered, its reading less the time since boot. Otherwise 0.
    boot_time_ns: AtomicI64,
    /// It stands still at this after it has been set back.
    floor_ns: AtomicI64,
}

impl DataClock {
    #[inline]
    pub fn now(&self) -> UnixMs {
        if self.is_steered() { UnixMs(self.now_ns() / MILLISECOND) } else { UnixMs::now() }
    }

    pub fn now_ns(&self) -> i64 {
        match self.boot_time_ns.load(Acquire) {
            0 => since_epoch().as_nanos() as i64,
            boot_time_ns => boot_time_ns.saturating_add(boot_ns()).max(self.floor_ns.load(Relaxed)),
        }
    }

    #[inline]
    pub fn is_steered(&self) -> bool {
        self.boot_time_ns.load(Relaxed) != 0
    }

    /// Has it read this plus the time since boot, whatever the system's clock does. Once steered, it never runs back.
    pub fn steer(&self, boot_time_ns: i64) {
        if self.is_steered() {
            self.floor_ns.store(self.now_ns(), Relaxed);
        }
        self.boot_time_ns.store(boot_time_ns | 1, Release);
    }

    fn boot_time_ns(&self) -> i64 {
        if self.is_steered() { self.boot_time_ns.load(Relaxed) } else { boot_time_ns() }
    }
}

/// Whoever renews leases on their holders' behalf.
pub trait Renewer: Send + Sync {
    /// Whether a renewal of the lock at this key is late, as when a slow command has had its thread or its shard.
    fn is_overdue(&self, db: DbIndex, key: &[u8]) -> bool;
}

/// The clock that the times in stored locks go by.
///
/// It runs on steadily when the system's clock is set, until a primary moves it and all locks by the same amount. A
/// replica's follows its primary's.
pub struct LeaseClock {
    boot_time_ns: AtomicI64,
    renewer: OnceLock<Arc<dyn Renewer>>,
}

impl Default for LeaseClock {
    fn default() -> Self {
        Self { boot_time_ns: boot_time_ns().into(), renewer: OnceLock::new() }
    }
}

impl LeaseClock {
    pub fn now_ns(&self) -> i64 {
        self.boot_time_ns.load(Relaxed).saturating_add(boot_ns())
    }

    /// The time for a transaction that runs at `now`. Usually that is `now`, so leases agree with `PTTL`.
    pub fn at(&self, now: UnixMs) -> UnixMs {
        let own = UnixMs(self.now_ns() / MILLISECOND);
        if own.0.abs_diff(now.0) <= SAME_TIME_MS { now } else { own }
    }

    pub fn set(&self, now_ns: i64) {
        self.boot_time_ns.store(now_ns.saturating_sub(boot_ns()), Relaxed);
    }

    /// By how much the data's clock is ahead of this one.
    pub fn lag_ms(&self, clock: &DataClock) -> i64 {
        clock.boot_time_ns().saturating_sub(self.boot_time_ns.load(Relaxed)) / MILLISECOND
    }

    pub fn shift(&self, ms: i64) {
        self.boot_time_ns.fetch_add(ms.saturating_mul(MILLISECOND), Relaxed);
    }

    /// Only the first call has an effect.
    pub fn set_renewer(&self, renewer: &Arc<impl Renewer + 'static>) {
        self.renewer.get_or_init(|| Arc::clone(renewer) as _);
    }

    /// Whether the entry is a lock whose deadline has passed only by the system's clock, which reads `now`, or only
    /// because this server is late in renewing it.
    #[cold]
    pub fn spares(&self, db: DbIndex, entry: &Entry, now: UnixMs) -> bool {
        let Some(deadline) = entry.deadline().filter(|deadline| deadline.is_past(now)) else { return false };
        let is_overdue = || self.renewer.get().is_some_and(|renewer| renewer.is_overdue(db, entry.key()));
        lock::latest(entry).is_some() && (!deadline.is_past(self.at(now)) || is_overdue())
    }

    /// Whether the entry is a lock with a lease that still runs.
    pub(crate) fn is_held(&self, entry: &Entry, now: UnixMs) -> bool {
        lock::latest(entry).is_some_and(|(_, ends)| !ends.is_past(self.at(now)))
    }
}
