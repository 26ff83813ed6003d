//! How much memory a snapshot may cost while writers run ahead of it, and what follows when it would cost more.
//!
//! A file that is never finished would put the data at risk. So each save or rewrite that overflows doubles the limit
//! of the next. A snapshot never holds more than the data of its instant, so one of them is sure to get through.

use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use crate::Durability;
use crate::jobs::Job;

/// The default limit is half of the data, and at least this.
const LEAST_DEFAULT_LIMIT: usize = 256 << 20;

const OVERFLOW: &str = "the old values of the keys that were written meanwhile have outgrown snapshot-buffer-limit";

/// How many snapshots have overflowed since one of their kind was last written.
#[derive(Default)]
pub struct Overflows {
    saves: AtomicU32,
    rewrites: AtomicU32,
    /// Whether the running snapshot is known to have overflowed.
    is_current: AtomicBool,
}

impl Overflows {
    /// Replicas get no higher limit, or any one that stalls could raise it.
    fn of(&self, job: Job) -> Option<&AtomicU32> {
        match job {
            Job::Save => Some(&self.saves),
            Job::Rewrite => Some(&self.rewrites),
            Job::Sync => None,
        }
    }

    pub fn note_overflow(&self, job: Job) {
        if let Some(count) = self.of(job) {
            count.fetch_add(1, Relaxed);
        }
    }

    pub fn note_written(&self, job: Job) {
        if let Some(count) = self.of(job) {
            count.store(0, Relaxed);
        }
    }

    pub fn is_current(&self) -> bool {
        self.is_current.load(Relaxed)
    }
}

pub fn overflowed() -> io::Error {
    io::Error::new(io::ErrorKind::OutOfMemory, Overflow)
}

pub fn is_overflow(error: &io::Error) -> bool {
    error.get_ref().is_some_and(|cause| cause.is::<Overflow>())
}

#[derive(Debug)]
struct Overflow;

impl std::fmt::Display for Overflow {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(OVERFLOW)
    }
}

impl std::error::Error for Overflow {}

impl Durability {
    /// The limit of a snapshot that begins now.
    pub(crate) fn snapshot_limit(&self, job: Job) -> usize {
        let limit = match self.engine.settings.load().snapshot_buffer_limit {
            0 => LEAST_DEFAULT_LIMIT.max(self.engine.keyspace.live_memory().max(0) as usize / 2),
            limit => limit,
        };
        let doublings = self.overflows.of(job).map_or(0, |count| count.load(Relaxed));
        limit.saturating_mul(2_usize.saturating_pow(doublings))
    }

    /// Does for a snapshot that overflows what its own thread cannot while it hangs in a write.
    pub(crate) fn check_for_overflow(&self) {
        let has_overflowed = self.engine.keyspace.check_snapshot_limit();
        if !self.overflows.is_current.swap(has_overflowed, Relaxed) && has_overflowed {
            tracing::warn!("The running snapshot is given up: {OVERFLOW}");
            if let Some(replication) = self.replication() {
                replication.end_transfer();
            }
        }
    }
}
