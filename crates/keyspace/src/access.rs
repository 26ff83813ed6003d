//! What the 24 access bits of an entry say.
//!
//! ```text
//! by time:       | second of the last use or change: 24 |     wraps after 194 days
//! by frequency:  | minute of the last use: 16 | count: 8 |    wraps after 45 days
//! ```
//!
//! The count is logarithmic: the higher it is, the less likely a use raises it. After a change of policy the old bits
//! are read in the new way, and mean nothing until the key is next used.

use ruddle_config::EvictionPolicy::*;
use ruddle_config::Settings;
use ruddle_types::UnixMs;

const SECONDS_MASK: u32 = (1 << 24) - 1;

/// A new key starts above those that have gone out of use, so that it has time to prove itself.
const FIRST_COUNT: u8 = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tracking {
    LastUse,
    LastChange,
    Frequency { log_factor: u32, decay_minutes: u32 },
}

#[inline]
pub(crate) fn second(now: UnixMs) -> u32 {
    (now.0 / 1000) as u32 & SECONDS_MASK
}

fn minute(now: UnixMs) -> u16 {
    (now.0 / 60_000) as u16
}

fn frequency_bits(count: u8, now: UnixMs) -> u32 {
    u32::from(minute(now)) << 8 | u32::from(count)
}

impl Tracking {
    #[inline]
    pub fn of(settings: &Settings) -> Self {
        match settings.maxmemory_policy {
            VolatileLfu | AllKeysLfu => {
                Self::Frequency { log_factor: settings.lfu_log_factor, decay_minutes: settings.lfu_decay_time }
            }
            VolatileLrm | AllKeysLrm => Self::LastChange,
            _ => Self::LastUse,
        }
    }

    /// The bits of a new key.
    #[inline]
    pub fn fresh(self, now: UnixMs) -> u32 {
        match self {
            Self::Frequency { .. } => frequency_bits(FIRST_COUNT, now),
            _ => second(now),
        }
    }

    /// The bits after a use.
    pub(crate) fn used(self, access: u32, now: UnixMs) -> u32 {
        match self {
            Self::LastUse => second(now),
            Self::LastChange => access,
            Self::Frequency { log_factor, decay_minutes } => {
                let count = decayed(access, decay_minutes, now);
                let odds = u64::from(count.saturating_sub(FIRST_COUNT)) * u64::from(log_factor);
                frequency_bits(count.saturating_add((fastrand::u64(..=odds) == 0).into()), now)
            }
        }
    }

    /// The bits after the value was replaced.
    #[inline]
    pub(crate) fn overwritten(self, access: u32, now: UnixMs) -> u32 {
        match self {
            Self::Frequency { .. } => self.used(access, now),
            _ => second(now),
        }
    }

    /// `None` if frequency is tracked instead.
    pub fn idle_seconds(self, access: u32, now: UnixMs) -> Option<u32> {
        (!matches!(self, Self::Frequency { .. })).then(|| second(now).wrapping_sub(access) & SECONDS_MASK)
    }

    /// `None` if time is tracked instead.
    pub fn frequency(self, access: u32, now: UnixMs) -> Option<u8> {
        let Self::Frequency { decay_minutes, .. } = self else { return None };
        Some(decayed(access, decay_minutes, now))
    }

    /// The bits of a key that has been idle for so long, or those of a new one if that is not tracked.
    pub fn with_idle_seconds(self, seconds: u64, now: UnixMs) -> u32 {
        match self {
            Self::Frequency { .. } => self.fresh(now),
            // Half the clock's range leaves the key time to grow older before it wraps around and looks new.
            _ => second(now).wrapping_sub(seconds.min((SECONDS_MASK / 2).into()) as u32) & SECONDS_MASK,
        }
    }

    /// The bits of a key with this count, or those of a new one if that is not tracked.
    pub fn with_frequency(self, count: u8, now: UnixMs) -> u32 {
        match self {
            Self::Frequency { .. } => frequency_bits(count, now),
            _ => self.fresh(now),
        }
    }

    /// Lower for a key that should go sooner. It does not rise unless the key is used.
    pub(crate) fn worth(self, access: u32, now: UnixMs) -> i64 {
        match self.frequency(access, now) {
            Some(count) => (i64::from(count) << 32) + now.0 / 60_000 - i64::from(idle_minutes(access, now)),
            None => now.0 / 1000 - i64::from(second(now).wrapping_sub(access) & SECONDS_MASK),
        }
    }
}

fn idle_minutes(access: u32, now: UnixMs) -> u16 {
    minute(now).wrapping_sub((access >> 8) as u16)
}

fn decayed(access: u32, decay_minutes: u32, now: UnixMs) -> u8 {
    let periods = u32::from(idle_minutes(access, now)).checked_div(decay_minutes).unwrap_or(0);
    (access & 0xff).saturating_sub(periods) as u8
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn idle_time_survives_the_wrap_of_the_clock() {
        let before = UnixMs((3 << 24) * 1000 - 2000);
        let (access, after) = (Tracking::LastUse.fresh(before), UnixMs(before.0 + 7000));
        assert_eq!(Tracking::LastUse.idle_seconds(access, after), Some(7));
        assert_eq!(Tracking::LastUse.worth(access, after), Tracking::LastUse.worth(access, before));
    }

    #[test]
    fn counts_grow_slowly_and_decay() {
        fastrand::seed(1);
        let (tracking, now) = (Tracking::Frequency { log_factor: 10, decay_minutes: 2 }, UnixMs(65_535 * 60_000));
        let access = (0..1000).fold(tracking.fresh(now), |access, _| tracking.used(access, now));
        let count = tracking.frequency(access, now).unwrap();
        assert!((14..=25).contains(&count), "{count}");
        assert_eq!(tracking.frequency(access, UnixMs(now.0 + 7 * 60_000)), Some(count - 3));
        assert_eq!(tracking.frequency(access, UnixMs(now.0 + 999 * 60_000)), Some(0));
    }
}
