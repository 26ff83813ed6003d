//! Format versions. Redis and Valkey share those up to 11 and refuse each other's later ones.

use std::fmt;

use crate::Problem;

/// Whose format to write when the data does not fit the common one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Dialect {
    #[default]
    Redis,
    Valkey,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(u16);

impl Version {
    /// The oldest that Ruddle writes.
    pub const REDIS_6_2: Self = Self(9);
    /// Adds functions, and the counts from which a stream tells a group's lag.
    pub const REDIS_7_0: Self = Self(10);
    /// The last version that both Redis and Valkey read. Adds when a consumer last got an entry.
    pub const COMMON: Self = Self(11);
    /// Adds hash fields that expire.
    pub const REDIS_7_4: Self = Self(12);
    /// Adds idempotent stream producers.
    pub const REDIS_8_6: Self = Self(13);
    /// Adds arrays, and pending stream entries that have no consumer.
    pub const REDIS_8_8: Self = Self(14);
    /// Adds hash fields that expire.
    pub const VALKEY_9: Self = Self(80);

    pub(super) const FIRST_WITH_CHECKSUM: Self = Self(5);
    pub(super) const HEADER_LEN: usize = 9;

    /// The version of this number, if Ruddle reads it.
    pub(super) fn known(number: u16) -> Option<Self> {
        Some(Self(number)).filter(|&version| version <= Self::REDIS_8_8 || version == Self::VALKEY_9)
    }

    pub fn number(self) -> u16 {
        self.0
    }

    pub fn dialect(self) -> Dialect {
        if self >= Self::VALKEY_9 { Dialect::Valkey } else { Dialect::Redis }
    }

    /// Splits the start of a file into its dialect and the digits of its version.
    pub(crate) fn split_header(start: &[u8]) -> Option<(Dialect, &[u8])> {
        let redis = start.strip_prefix(b"REDIS").map(|digits| (Dialect::Redis, digits));
        redis.or_else(|| start.strip_prefix(b"VALKEY").map(|digits| (Dialect::Valkey, digits)))
    }

    pub(super) fn from_header(header: &[u8]) -> Result<Self, Problem> {
        let (dialect, digits) = Self::split_header(header)
            .filter(|(_, digits)| digits.iter().all(u8::is_ascii_digit))
            .ok_or(Problem::Malformed("this is not an RDB file"))?;
        let number = digits.iter().fold(0, |number, digit| number * 10 + u16::from(digit - b'0'));
        Self::known(number)
            .filter(|version| number > 0 && version.dialect() == dialect)
            .ok_or_else(|| Problem::Unsupported(format!("version {number} of {dialect:?}'s RDB format")))
    }
}

/// The header of a file.
impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.dialect() {
            Dialect::Redis => write!(f, "REDIS{:04}", self.0),
            Dialect::Valkey => write!(f, "VALKEY{:03}", self.0),
        }
    }
}
