//! Reading ids from arguments.

use ruddle_engine::prelude::*;
use ruddle_types::stream::StreamId;
use smallvec::SmallVec;

const INVALID: Error = Error::new("ERR Invalid stream ID specified as stream command argument");

/// Redis's limit.
const LONGEST: usize = 127;

pub type Ids = SmallVec<[StreamId; 8]>;

/// The id that `XADD` is given.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum NewId {
    /// `*`
    Any,
    /// `ms-*`
    Within(u64),
    Exactly(StreamId),
}

/// As in Redis, spaces, a plus sign and zeros may come first.
#[inline]
fn number(text: &[u8]) -> Result<u64> {
    str::from_utf8(text.trim_ascii_start()).ok().and_then(|text| text.parse().ok()).ok_or(INVALID)
}

/// `ms-seq`, or `ms` alone with the sequence given here.
#[inline]
fn complete(text: &[u8], missing_seq: u64) -> Result<StreamId> {
    match text.iter().position(|&byte| byte == b'-') {
        _ if text.len() > LONGEST => Err(INVALID),
        Some(dash) => Ok(StreamId { ms: number(&text[..dash])?, seq: number(&text[dash + 1..])? }),
        None => Ok(StreamId { ms: number(text)?, seq: missing_seq }),
    }
}

#[inline]
pub fn one(text: &[u8]) -> Result<StreamId> {
    complete(text, 0)
}

pub fn all(texts: Args) -> Result<Ids> {
    texts.iter().map(|text| one(text)).collect()
}

#[inline]
pub fn new(text: &[u8]) -> Result<NewId> {
    match text {
        b"*" => Ok(NewId::Any),
        [ms @ .., b'-', b'*'] if text.len() <= LONGEST => number(ms).map(NewId::Within),
        _ => one(text).map(NewId::Exactly),
    }
}

/// An id, or `-` or `+` for the least and the greatest.
pub fn or_extreme(text: &[u8], missing_seq: u64) -> Result<StreamId> {
    match text {
        b"-" => Ok(StreamId::MIN),
        b"+" => Ok(StreamId::MAX),
        _ => complete(text, missing_seq),
    }
}

/// The first id of an interval, which `(` makes open.
pub fn start(text: &[u8]) -> Result<StreamId> {
    match text {
        [b'(', id @ ..] => one(id)?.successor().ok_or(Error::new("ERR invalid start ID for the interval")),
        _ => or_extreme(text, 0),
    }
}

/// The last id of an interval, which `(` makes open.
pub fn end(text: &[u8]) -> Result<StreamId> {
    match text {
        [b'(', id @ ..] => {
            complete(id, u64::MAX)?.predecessor().ok_or(Error::new("ERR invalid end ID for the interval"))
        }
        _ => or_extreme(text, u64::MAX),
    }
}

/// Takes the count that follows `IDS`, and that many arguments.
pub fn counted<'a>(options: &mut Options<'a>, bad_count: Error, too_few: Error) -> Result<Args<'a>> {
    let count = options.value()?.at_least(1, bad_count)?;
    options.0.split_off(..count).ok_or(too_few)
}
