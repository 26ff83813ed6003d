//! The names of side files: `side-20270131T235959.123Z-resync-dump.rdb`.
//!
//! The time is UTC. The end is the name of the server's RDB file or AOF, which tells servers in one folder apart.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::os::unix::ffi::OsStrExt;

use chrono::{DateTime, NaiveDateTime};
use ruddle_types::UnixMs;

const STAMP: &str = "%Y%m%dT%H%M%S%.3fZ";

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
    let stamp = DateTime::from_timestamp_millis(time.0).unwrap_or(DateTime::UNIX_EPOCH).format(STAMP);
    let start = format!("side-{stamp}-{reason}-");
    OsString::from_iter([start.as_ref(), origin])
}

/// Takes only what [`format`] makes, since what it takes may get removed.
pub(super) fn parse(name: &OsStr, origin: &OsStr) -> Option<(UnixMs, Reason)> {
    let middle = name.as_bytes().strip_prefix(b"side-")?.strip_suffix(origin.as_bytes())?.strip_suffix(b"-")?;
    let (stamp, reason) = str::from_utf8(middle).ok()?.split_once('-')?;
    let reason = Reason::ALL.into_iter().find(|known| known.name() == reason)?;
    let time = UnixMs(NaiveDateTime::parse_from_str(stamp, STAMP).ok()?.and_utc().timestamp_millis());
    (format(time, reason, origin) == name).then_some((time, reason))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_has_one_spelling() {
        let parsed = |name: &str| parse(name.as_ref(), "dump.rdb".as_ref());
        for (ms, name) in [
            (1_801_439_999_123, "side-20270131T235959.123Z-resync-dump.rdb"),
            (0, "side-19700101T000000.000Z-resync-dump.rdb"),
        ] {
            assert_eq!(format(UnixMs(ms), Reason::Resync, "dump.rdb".as_ref()), name);
            assert_eq!(parsed(name), Some((UnixMs(ms), Reason::Resync)));
        }
        for stamp in ["20270131T235959Z", "20270131T235960.123Z", "20270231T235959.123Z", "2027131T235959.123Z"] {
            assert_eq!(parsed(&format!("side-{stamp}-resync-dump.rdb")), None, "{stamp}");
        }
    }
}
