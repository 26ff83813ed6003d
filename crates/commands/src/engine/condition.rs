//! States of the server in which some commands are refused.

use std::sync::atomic::{AtomicU16, Ordering};

use parking_lot::Mutex;

use crate::table::Spec;
use crate::table::flags::{ALLOW_BUSY, LOADING, STALE, WRITE};
use crate::{Error, Result};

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
    Loading,
    /// A script has run past `busy-reply-threshold`.
    Busy,
    /// `CLIENT PAUSE`, which makes commands wait rather than fail.
    Paused,
}

impl Condition {
    fn refuses(self, spec: &Spec) -> bool {
        match self {
            Self::Stopping => true,
            Self::DiskFailure => spec.flags.contains(WRITE) || spec.name == "ping",
            Self::NoReplicas | Self::ReadOnly => spec.flags.contains(WRITE),
            Self::Stale | Self::DataLost => !spec.flags.contains(STALE),
            Self::Loading => !spec.flags.contains(LOADING),
            Self::Busy => !spec.flags.contains(ALLOW_BUSY),
            Self::Paused => false,
        }
    }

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
    pub(crate) fn set(&self, condition: Condition, holds: bool, error: Error) {
        match (self.holds(condition), holds) {
            (false, true) => self.raise(condition, error),
            (true, false) => self.clear(condition),
            _ => {}
        }
    }

    pub(super) fn set_paused(&self, paused: bool) {
        if paused {
            self.bits.fetch_or(Condition::Paused.bit(), Ordering::Release);
        } else {
            self.clear(Condition::Paused);
        }
    }

    #[inline]
    pub(super) fn any(&self) -> bool {
        self.bits.load(Ordering::Acquire) != 0
    }

    #[inline]
    pub fn holds(&self, condition: Condition) -> bool {
        self.bits.load(Ordering::Acquire) & condition.bit() != 0
    }

    /// The error of one condition, if it holds.
    pub fn error(&self, condition: Condition) -> Option<Error> {
        self.holds(condition).then(|| self.errors.lock().get(&condition).cloned())?
    }

    #[inline]
    pub fn admit(&self, spec: &Spec) -> Result {
        if self.any() { self.refusal(spec) } else { Ok(()) }
    }

    #[cold]
    fn refusal(&self, spec: &Spec) -> Result {
        // The reads of a replica must not queue for the lock.
        if self.bits.load(Ordering::Acquire) == Condition::ReadOnly.bit() && !spec.flags.contains(WRITE) {
            return Ok(());
        }
        let errors = self.errors.lock();
        errors.iter().find(|(condition, _)| condition.refuses(spec)).map_or(Ok(()), |(_, error)| Err(error.clone()))
    }
}
