//! The three ways to name a stretch of a sorted set.

use std::ops::{Bound, Range};

use ruddle_engine::args::index_range;
use ruddle_engine::prelude::*;
use ruddle_text::parse_f64;
use ruddle_types::SortedSet;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum By {
    Rank,
    Score,
    Lex,
}

pub enum Interval<'a> {
    Ranks(i64, i64),
    Scores(Bound<f64>, Bound<f64>),
    Members(Bound<&'a [u8]>, Bound<&'a [u8]>),
    /// From `+`, or up to `-`.
    Nothing,
}

impl<'a> Interval<'a> {
    #[inline]
    pub fn parse(by: By, min: &'a [u8], max: &'a [u8]) -> Result<Self> {
        Ok(match by {
            By::Rank => Self::Ranks(min.integer()?, max.integer()?),
            By::Score => Self::Scores(score_bound(min)?, score_bound(max)?),
            By::Lex => match (member_bound(min)?, member_bound(max)?) {
                _ if min == b"+" || max == b"-" => Self::Nothing,
                (min, max) => Self::Members(min, max),
            },
        })
    }

    #[inline]
    pub fn ranks(&self, set: &SortedSet) -> Range<usize> {
        match *self {
            Self::Ranks(start, stop) => index_range(start, stop, set.len()),
            Self::Scores(min, max) => set.ranks_by_score((min, max)),
            Self::Members(min, max) => set.ranks_by_member(min, max),
            Self::Nothing => 0..0,
        }
    }
}

fn score_bound(word: &[u8]) -> Result<Bound<f64>> {
    let bound = match word.strip_prefix(b"(") {
        Some(number) => lenient_score(number).map(Bound::Excluded),
        None => lenient_score(word).map(Bound::Included),
    };
    bound.ok_or(Error::new("ERR min or max is not a float"))
}

/// Unlike a score, a bound may be empty, begin with spaces, or lie beyond what a double can hold.
fn lenient_score(text: &[u8]) -> Option<f64> {
    if text.is_empty() {
        return Some(0.0);
    }
    let text = text.trim_ascii_start();
    parse_f64(text).or_else(|| str::from_utf8(text).ok()?.parse().ok().filter(|score: &f64| !score.is_nan()))
}

fn member_bound(word: &[u8]) -> Result<Bound<&[u8]>> {
    match word {
        b"-" | b"+" => Ok(Bound::Unbounded),
        [b'[', member @ ..] => Ok(Bound::Included(member)),
        [b'(', member @ ..] => Ok(Bound::Excluded(member)),
        _ => Err(Error::new("ERR min or max not valid string range item")),
    }
}
