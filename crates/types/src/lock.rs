//! A lock as it is stored: a hash with one field for each holder, which expires with the last lease.
//!
//! ```text
//! owner => "<exclusive|shared> <token> <holds> <end of the lease in Unix ms>"
//! ```
//!
//! A lock is known by these contents alone, so it stays one in any file and through any replica. Leases are not the
//! deadlines of their fields, since those would need a file format that Valkey or Redis refuses.

use ruddle_text::parse_i64;

use crate::{Entry, Hash, UnixMs, Value};

/// Counting on from this cannot overflow, and Lua and JavaScript read it exactly.
const LARGEST_NUMBER: i64 = (1 << 53) - 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Exclusive,
    Shared,
}

impl Mode {
    pub fn name(self) -> &'static str {
        match self {
            Self::Exclusive => "exclusive",
            Self::Shared => "shared",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Holder {
    pub mode: Mode,
    pub token: i64,
    pub holds: i64,
    pub ends: UnixMs,
}

impl Holder {
    pub fn parse(text: &[u8]) -> Option<Self> {
        let mode = [Mode::Exclusive, Mode::Shared].into_iter().find(|mode| text.starts_with(mode.name().as_bytes()))?;
        let mut words = text[mode.name().len()..].strip_prefix(b" ")?.split(|&byte| byte == b' ');
        let mut number = || parse_i64(words.next()?).filter(|number| (1..=LARGEST_NUMBER).contains(number));
        let holder = Self { mode, token: number()?, holds: number()?, ends: UnixMs(number()?) };
        words.next().is_none().then_some(holder)
    }

    pub fn text(&self) -> String {
        format!("{} {} {} {}", self.mode.name(), self.token, self.holds, self.ends.0)
    }

    /// The same lease, by a clock that reads `ms` more.
    pub fn shifted(self, ms: i64) -> Self {
        Self { ends: UnixMs(self.ends.0.saturating_add(ms).clamp(1, LARGEST_NUMBER)), ..self }
    }
}

/// The highest token and the end of the last lease, if the entry is a lock.
pub fn latest(entry: &Entry) -> Option<(i64, UnixMs)> {
    let mut latest = None;
    for field in Hash::of(entry)?.iter() {
        let holder = Holder::parse(field.value)?;
        let (token, ends) = latest.unwrap_or((holder.token, holder.ends));
        latest = Some((holder.token.max(token), holder.ends.max(ends)));
    }
    latest
}
