//! The options that say what a series is like.

use ruddle_config::{ChunkEncoding, ChunkSize, DuplicatePolicy, Settings};
use ruddle_engine::prelude::*;
use ruddle_text::{parse_f64, parse_i64};

use super::{after, wrong_arity};
use crate::labels::Labels;
use crate::samples::Samples;
use crate::series::{Ignore, Series};

const KEYWORDS: [&str; 9] = [
    "LABELS",
    "RETENTION",
    "CHUNK_SIZE",
    "ENCODING",
    "UNCOMPRESSED",
    "DUPLICATE_POLICY",
    "IGNORE",
    "ON_DUPLICATE",
    "TIMESTAMP",
];

pub fn is_keyword(word: &[u8]) -> bool {
    KEYWORDS.iter().any(|keyword| word.is(keyword))
}

pub struct SeriesOptions {
    pub labels: Option<Labels>,
    pub retention: Option<u64>,
    pub chunk_size: Option<ChunkSize>,
    pub encoding: ChunkEncoding,
    pub duplicate_policy: Option<DuplicatePolicy>,
    pub ignore: Option<Ignore>,
}

impl SeriesOptions {
    /// Reads the words from `start` on. An option also counts among the labels, where clients put some of them.
    pub fn parse(args: Args, start: usize) -> Result<Self> {
        let words = &args[start..];
        Ok(Self {
            labels: after(words, "LABELS").map(labels).transpose()?,
            retention: after(words, "RETENTION").map(retention).transpose()?,
            chunk_size: after(words, "CHUNK_SIZE").map(chunk_size).transpose()?,
            encoding: match after(words, "ENCODING") {
                Some([name, ..]) => {
                    ChunkEncoding::named(name).ok_or(Error::new("ERR TSDB: unknown ENCODING parameter"))?
                }
                Some([]) => return Err(wrong_arity(args)),
                None if after(words, "UNCOMPRESSED").is_some() => ChunkEncoding::Uncompressed,
                None => ChunkEncoding::Compressed,
            },
            duplicate_policy: after(words, "DUPLICATE_POLICY").map(duplicate_policy).transpose()?,
            ignore: after(words, "IGNORE").map(ignore).transpose()?,
        })
    }

    /// A new series, with the server's settings for what the options leave open.
    pub fn into_series(self, key: &[u8], settings: &Settings) -> Series {
        let samples = Samples::new(self.encoding, self.chunk_size.unwrap_or(settings.ts_chunk_size_bytes));
        let ignore = Ignore { time: settings.ts_ignore_max_time_diff, value: settings.ts_ignore_max_val_diff.0 };
        Series {
            retention: self.retention.unwrap_or(settings.ts_retention_policy),
            duplicate_policy: self.duplicate_policy.or(Some(settings.ts_duplicate_policy)),
            ignore: self.ignore.unwrap_or(ignore),
            labels: self.labels.unwrap_or_default(),
            ..Series::new(key, samples)
        }
    }
}

fn first_integer(words: Args) -> Option<i64> {
    parse_i64(words.first()?)
}

/// A value may not hold what filters use for lists.
fn labels(words: Args) -> Result<Labels> {
    let pairs = words.as_chunks().0.iter().map(|&[name, value]| (name, value));
    let is_valid = |(name, value): (&[u8], &[u8])| {
        !name.is_empty() && !value.is_empty() && !value.iter().any(|byte| b"(),".contains(byte))
    };
    if pairs.clone().all(is_valid) {
        Ok(Labels::new(pairs))
    } else {
        Err(Error::new("ERR TSDB: Couldn't parse LABELS"))
    }
}

fn retention(words: Args) -> Result<u64> {
    let ms = first_integer(words).ok_or(Error::new("ERR TSDB: Couldn't parse RETENTION"))?;
    ms.try_into().map_err(|_| Error::new("TSDB: Couldn't parse RETENTION"))
}

fn chunk_size(words: Args) -> Result<ChunkSize> {
    let bytes = first_integer(words).ok_or(Error::new("ERR TSDB: Couldn't parse CHUNK_SIZE"))?;
    ChunkSize::new(bytes)
        .ok_or(Error::new("ERR TSDB: CHUNK_SIZE value must be a multiple of 8 in the range [48 .. 1048576]"))
}

pub fn duplicate_policy(words: Args) -> Result<DuplicatePolicy> {
    let name = words.first().ok_or(Error::new("ERR TSDB: Couldn't parse DUPLICATE_POLICY"))?;
    DuplicatePolicy::named(name).ok_or(Error::new("ERR TSDB: Unknown DUPLICATE_POLICY"))
}

fn ignore(words: Args) -> Result<Ignore> {
    let numbers = first_integer(words).zip(words.get(1).and_then(|value| parse_f64(value)));
    match numbers.ok_or(Error::new("ERR TSDB: Couldn't parse IGNORE"))? {
        (time @ 0.., value) if value >= 0.0 => Ok(Ignore { time: time as u64, value }),
        _ => Err(Error::new("ERR TSDB: IGNORE arguments cannot be negative")),
    }
}
