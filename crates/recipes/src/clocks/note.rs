//! What a server tells of its clocks: to its replicas, and to itself after a restart.
//!
//! ```text
//! <lease clock> <rising clock> <reserved> <system's clock> <time since boot> <boot id, or ->
//! ```
//!
//! All are in nanoseconds. A reader passes over further words.

use std::fmt;
use std::sync::LazyLock;

use ruddle_keyspace::boot_ns;

/// No time in a note is later than the year 2200, so that sums of them fit.
const LATEST_NS: i64 = 7_258_118_400_000_000_000;

/// Names this run of the machine, on a system that tells.
pub static BOOT_ID: LazyLock<Option<String>> = LazyLock::new(|| {
    let id = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    id.split_whitespace().next().map(str::to_owned)
});

#[derive(Debug, PartialEq, Eq)]
pub struct Note {
    pub lease_ns: i64,
    pub rising_ns: i64,
    /// No token or id has been given out for a later time.
    pub reserved_ns: i64,
    pub wall_ns: i64,
    pub boot_ns: i64,
    pub boot_id: Option<String>,
}

impl Note {
    pub fn parse(text: &[u8]) -> Option<Self> {
        let mut words = str::from_utf8(text).ok()?.split_whitespace();
        let mut time = || words.next()?.parse().ok().filter(|ns| (0..=LATEST_NS).contains(ns));
        let (lease_ns, rising_ns, reserved_ns, wall_ns, boot_ns) = (time()?, time()?, time()?, time()?, time()?);
        let boot_id = Some(words.next()?).filter(|&id| id != "-").map(str::to_owned);
        Some(Self { lease_ns, rising_ns, reserved_ns, wall_ns, boot_ns, boot_id })
    }

    /// How long ago it was written. That is known for sure only until the machine is restarted.
    pub fn exact_age_ns(&self) -> Option<i64> {
        (self.boot_id.is_some() && self.boot_id == *BOOT_ID).then(|| (boot_ns() - self.boot_ns).max(0))
    }
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { lease_ns, rising_ns, reserved_ns, wall_ns, boot_ns, boot_id } = self;
        write!(f, "{lease_ns} {rising_ns} {reserved_ns} {wall_ns} {boot_ns} {}", boot_id.as_deref().unwrap_or("-"))
    }
}

#[cfg(test)]
mod tests {
    use super::Note;

    #[test]
    fn a_note_reads_back_and_damage_does_not() {
        let note = Note::parse(b"1 2 3 4 5 - later  \n").unwrap();
        assert_eq!((note.to_string().as_str(), note.exact_age_ns()), ("1 2 3 4 5 -", None));
        for damaged in ["", "1 2 3 4 5", "1 2 -3 4 5 -", "1 2 9223372036854775807 4 5 -", "\0\0\0"] {
            assert_eq!(Note::parse(damaged.as_bytes()), None);
        }
    }
}
