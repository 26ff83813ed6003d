//! The names of side files: `side-20270131T235959.123Z-resync-dump.rdb`.
//!
//! The time is UTC. The end is the name of the server's RDB file or AOF, which tells servers in one folder apart.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::os::unix::ffi::OsStrExt;

use ruddle_types::UnixMs;
use time::{Date, Month, UtcDateTime};

/// Why data was set aside.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    /// A full sync replaced writes that the primary may not have.
    Resync,
    /// Another node took the slots of these keys.
    Slots,
    /// The file was in the way, and the server had not loaded all of it.
    Unloaded,
    /// The file held keys that were flushed.
    Flush,
    /// A cluster's replica was reset while it was out of touch with its primary.
    Reset,
}

impl Reason {
    pub const ALL: [Self; 5] = [Self::Resync, Self::Slots, Self::Unloaded, Self::Flush, Self::Reset];

    pub fn name(self) -> &'static str {
        match self {
            Self::Resync => "resync",
            Self::Slots => "slots",
            Self::Unloaded => "unloaded",
            Self::Flush => "flush",
            Self::Reset => "reset",
        }
    }

    /// Whether a client asked for the data to be dropped.
    pub fn was_asked_for(self) -> bool {
        matches!(self, Self::Flush | Self::Reset)
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

pub(super) fn format(time: UnixMs, reason: Reason, origin: &OsStr) -> OsString {
    let utc = UtcDateTime::from_unix_timestamp_nanos(i128::from(time.0) * 1_000_000).unwrap_or(UtcDateTime::UNIX_EPOCH);
    let ((year, month, day), (hour, minute, second, ms)) = (utc.to_calendar_date(), utc.as_hms_milli());
    let month = u8::from(month);
    let start = format!("side-{year:04}{month:02}{day:02}T{hour:02}{minute:02}{second:02}.{ms:03}Z-{reason}-");
    OsString::from_iter([start.as_ref(), origin])
}

/// Takes only what [`format`] makes, since what it takes may get removed.
pub(super) fn parse(name: &OsStr, origin: &OsStr) -> Option<(UnixMs, Reason)> {
    let middle = name.as_bytes().strip_prefix(b"side-")?.strip_suffix(origin.as_bytes())?.strip_suffix(b"-")?;
    let (stamp, reason) = str::from_utf8(middle).ok()?.split_once('-')?;
    let reason = Reason::ALL.into_iter().find(|known| known.name() == reason)?;
    let pair = |at: usize| stamp.get(at..at + 2)?.parse::<u8>().ok();
    let date =
        Date::from_calendar_date(stamp.get(..4)?.parse().ok()?, Month::try_from(pair(4)?).ok()?, pair(6)?).ok()?;
    let utc = date.with_hms_milli(pair(9)?, pair(11)?, pair(13)?, stamp.get(16..19)?.parse().ok()?).ok()?.as_utc();
    let time = UnixMs((utc.unix_timestamp_nanos() / 1_000_000) as i64);
    (format(time, reason, origin) == name).then_some((time, reason))
}
