//! Reading arguments, with Redis's errors.

use std::ops::{Range, RangeInclusive};
use std::time::Duration;

use ruddle_text::{parse_f64, parse_i64};
use ruddle_types::UnixMs;

use crate::error::{Error, Result};

/// A request: the command's name, then its arguments. Its length fits the command's arity.
pub type Args<'a> = &'a [&'a [u8]];

pub trait Arg {
    fn bytes(&self) -> &[u8];

    /// Whether this is the keyword, in any letter case.
    #[inline]
    fn is(&self, keyword: &str) -> bool {
        self.bytes().eq_ignore_ascii_case(keyword.as_bytes())
    }

    #[inline]
    fn integer(&self) -> Result<i64> {
        self.integer_or(Error::NOT_INTEGER)
    }

    #[inline]
    fn integer_or(&self, error: Error) -> Result<i64> {
        parse_i64(self.bytes()).ok_or(error)
    }

    fn integer_in(&self, range: RangeInclusive<i64>) -> Result<i64> {
        let (number, (min, max)) = (self.integer()?, range.into_inner());
        if (min..=max).contains(&number) {
            return Ok(number);
        }
        Err(Error::text(format!("ERR value is out of range, value must between {min} and {max}")))
    }

    /// An integer of at least `min`, with one error for all that is not.
    #[inline]
    fn at_least(&self, min: usize, error: Error) -> Result<usize> {
        parse_i64(self.bytes())
            .and_then(|number| usize::try_from(number).ok())
            .filter(|&count| count >= min)
            .ok_or(error)
    }

    #[inline]
    fn double(&self) -> Result<f64> {
        parse_f64(self.bytes()).ok_or(Error::NOT_FLOAT)
    }

    /// How long to block, given in seconds with a fraction. Zero means for ever.
    fn timeout_seconds(&self, now: UnixMs) -> Result<Option<Duration>> {
        let seconds = parse_f64(self.bytes()).ok_or(Error::new("ERR timeout is not a float or out of range"))?;
        timeout((seconds * 1000.0).ceil() as i64, now)
    }

    /// How long to block, given in whole milliseconds. Zero means for ever.
    fn timeout_ms(&self, now: UnixMs) -> Result<Option<Duration>> {
        timeout(self.integer_or(Error::new("ERR timeout is not an integer or out of range"))?, now)
    }
}

impl Arg for [u8] {
    #[inline]
    fn bytes(&self) -> &[u8] {
        self
    }
}

fn timeout(ms: i64, now: UnixMs) -> Result<Option<Duration>> {
    match ms {
        ..0 => Err(Error::new("ERR timeout is negative")),
        0 => Ok(None),
        _ if now.0.checked_add(ms).is_none() => Err(Error::new("ERR timeout is out of range")),
        _ => Ok(Some(Duration::from_millis(ms as u64))),
    }
}

/// The optional arguments at the end of a request.
pub struct Options<'a>(pub Args<'a>);

impl<'a> Options<'a> {
    /// The next keyword in capitals, for matching against byte strings.
    #[inline]
    pub fn keyword(&mut self) -> Option<Keyword> {
        self.0.split_off_first().map(|word| Keyword::new(word))
    }

    /// The argument that a keyword requires.
    #[inline]
    pub fn value(&mut self) -> Result<&'a [u8]> {
        self.0.split_off_first().copied().ok_or(Error::SYNTAX)
    }
}

/// A word in capitals. One too long to be a keyword is empty.
pub struct Keyword {
    bytes: [u8; 32],
    len: usize,
}

impl Keyword {
    #[inline]
    pub fn new(word: &[u8]) -> Self {
        let mut bytes = [0; 32];
        let len = if word.len() <= bytes.len() { word.len() } else { 0 };
        bytes.iter_mut().zip(word).for_each(|(upper, byte)| *upper = byte.to_ascii_uppercase());
        Self { bytes, len }
    }
}

impl std::ops::Deref for Keyword {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.bytes[..self.len]
    }
}

/// The elements from `start` to `stop` inclusive, where negative numbers count from the end, as `LRANGE` takes them.
#[inline]
pub fn index_range(start: i64, stop: i64, len: usize) -> Range<usize> {
    let resolve = |index: i64| if index < 0 { index + len as i64 } else { index };
    let (start, end) = (resolve(start).max(0), resolve(stop).min(len as i64 - 1) + 1);
    if start < end { start as usize..end as usize } else { 0..0 }
}

/// The four ways to say when something expires.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimeForm {
    Seconds,
    Milliseconds,
    UnixSeconds,
    UnixMilliseconds,
}

impl TimeForm {
    /// The form that `EX`, `PX`, `EXAT` or `PXAT` stands for.
    #[inline]
    pub fn of_keyword(keyword: &[u8]) -> Option<Self> {
        match keyword {
            b"EX" => Some(Self::Seconds),
            b"PX" => Some(Self::Milliseconds),
            b"EXAT" => Some(Self::UnixSeconds),
            b"PXAT" => Some(Self::UnixMilliseconds),
            _ => None,
        }
    }

    /// The time that `amount` means, unless that overflows.
    #[inline]
    pub fn deadline(self, amount: i64, now: UnixMs) -> Option<UnixMs> {
        let (unit, base) = self.unit_and_base(now);
        amount.checked_mul(unit)?.checked_add(base).map(UnixMs)
    }

    /// The milliseconds in one unit, and the time that amounts count from.
    #[inline]
    pub fn unit_and_base(self, now: UnixMs) -> (i64, i64) {
        match self {
            Self::Seconds => (1000, now.0),
            Self::Milliseconds => (1, now.0),
            Self::UnixSeconds => (1000, 0),
            Self::UnixMilliseconds => (1, 0),
        }
    }
}

pub fn invalid_expire_time(command: &[u8]) -> Error {
    Error::quoting("ERR invalid expire time in '", &command.to_ascii_lowercase(), "' command")
}
