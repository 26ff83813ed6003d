//! States of the server in which some commands are refused.

use std::sync::atomic::{AtomicU16, Ordering};

use parking_lot::Mutex;

use crate::error::{Error, Result};
use crate::table::Spec;
use crate::table::flags::{ALLOW_BUSY, HEALTH_CHECK, LOADING, STALE, WRITE};

/// In the order in which they are checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Condition {
    Stopping,
    /// Writes cannot be made to last.
    DiskFailure,
    /// `min-replicas-to-write` is not met.
    NoReplicas,
    ReadOnly,
    /// A replica that must not serve stale data has no link.
    Stale,
    /// A primary has restarted without writes that a replica has.
    DataLost,
    /// A replica could neither finish a transaction nor take it back. Its data must be neither served nor saved.
    Inconsistent,
    Loading,
    /// A script has run past `busy-reply-threshold`.
    Busy,
    /// `CLIENT PAUSE`, which makes commands wait rather than fail.
    Paused,
    /// The barrier has released nothing for long. A health check then waits for it, as a write does.
    Stalled,
    /// The server is a member of a group, and its [duty](crate::Duty) decides what it runs.
    Member,
    /// A member's data is not loaded, or has writes that its group may never commit. It must not be shown or saved.
    Uncommitted,
}

impl Condition {
    fn refuses(self, spec: &Spec) -> bool {
        match self {
            Self::Stopping => true,
            Self::DiskFailure => spec.flags.intersects(WRITE | HEALTH_CHECK),
            Self::NoReplicas | Self::ReadOnly => spec.flags.contains(WRITE),
            Self::Stale | Self::DataLost | Self::Inconsistent => !spec.flags.contains(STALE),
            Self::Loading => !spec.flags.contains(LOADING),
            Self::Busy => !spec.flags.contains(ALLOW_BUSY),
            Self::Paused | Self::Stalled | Self::Member | Self::Uncommitted => false,
        }
    }

    #[inline(always)]
    fn bit(self) -> u16 {
        1 << self as u8
    }
}

#[derive(Default)]
pub struct Conditions {
    bits: AtomicU16,
    errors: Mutex<std::collections::BTreeMap<Condition, Error>>,
}

impl Conditions {
    /// From now on, commands that the condition refuses get `error`.
    pub fn raise(&self, condition: Condition, error: Error) {
        let mut errors = self.errors.lock();
        errors.insert(condition, error);
        self.bits.fetch_or(condition.bit(), Ordering::Release);
    }

    pub fn clear(&self, condition: Condition) {
        let mut errors = self.errors.lock();
        errors.remove(&condition);
        self.bits.fetch_and(!condition.bit(), Ordering::Release);
    }

    /// Raises or clears a condition that only the caller changes.
    pub fn set(&self, condition: Condition, holds: bool, error: Error) {
        match (self.holds(condition), holds) {
            (false, true) => self.raise(condition, error),
            (true, false) => self.clear(condition),
            _ => {}
        }
    }

    /// Raises or clears a condition that makes commands wait, and so has no error.
    pub fn set_delaying(&self, condition: Condition, holds: bool) {
        if holds {
            self.bits.fetch_or(condition.bit(), Ordering::Release);
        } else {
            self.bits.fetch_and(!condition.bit(), Ordering::Release);
        }
    }

    #[inline]
    pub(crate) fn any(&self) -> bool {
        self.bits.load(Ordering::Acquire) != 0
    }

    /// Whether none holds that the command need look at. That leaves only a replica's, and only for a read.
    #[inline(always)]
    pub(crate) fn are_nothing_to(&self, spec: &Spec) -> bool {
        let harmless = if spec.flags.contains(WRITE) { 0 } else { Condition::ReadOnly.bit() };
        self.bits.load(Ordering::Acquire) & !harmless == 0
    }

    #[inline]
    pub fn holds(&self, condition: Condition) -> bool {
        self.bits.load(Ordering::Acquire) & condition.bit() != 0
    }

    /// The error of one condition, if it holds.
    pub fn error(&self, condition: Condition) -> Option<Error> {
        self.holds(condition).then(|| self.errors.lock().get(&condition).cloned())?
    }

    /// Why a write would be refused, apart from the server's loading or stopping.
    pub fn admit_writing(&self) -> Result {
        let obstacles = [Condition::ReadOnly, Condition::DiskFailure, Condition::NoReplicas];
        obstacles.into_iter().find_map(|condition| self.error(condition)).map_or(Ok(()), Err)
    }

    #[inline]
    pub fn admit(&self, spec: &Spec) -> Result {
        if self.any() { self.refusal(spec) } else { Ok(()) }
    }

    #[cold]
    fn refusal(&self, spec: &Spec) -> Result {
        // Neither a leader's commands nor the reads of a replica may queue for the lock.
        if self.bits.load(Ordering::Acquire) == Condition::Member.bit() || self.are_nothing_to(spec) {
            return Ok(());
        }
        let errors = self.errors.lock();
        errors.iter().find(|(condition, _)| condition.refuses(spec)).map_or(Ok(()), |(_, error)| Err(error.clone()))
    }
}
