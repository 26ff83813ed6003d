//! Points in wall-clock time.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// The system's clock, for what needs more than milliseconds. One that is set before 1970 reads as zero.
pub fn since_epoch() -> Duration {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default()
}

/// Milliseconds since 1970.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct UnixMs(pub i64);

impl UnixMs {
    pub const MAX: Self = Self(i64::MAX);

    pub fn now() -> Self {
        Self(since_epoch().as_millis() as i64)
    }

    /// Whether this deadline has passed. As in Redis, a key still exists during the millisecond of its deadline.
    #[inline]
    pub fn is_past(self, now: Self) -> bool {
        self < now
    }
}
