//! The options of the commands that read a range.

use ruddle_config::Aggregator;
use ruddle_engine::prelude::*;
use ruddle_text::{parse_f64, parse_i64};
use smallvec::SmallVec;

use super::{after, wrong_arity};
use crate::aggregate::Buckets;
use crate::query::{Aggregation, MOST_AGGREGATORS, Query};
use crate::sample::{LATEST_TIME, Order, Span};

const OPEN_START: Error = Error::new("ERR TSDB: start alignment can only be used with explicit start timestamp");
const OPEN_END: Error = Error::new("ERR TSDB: end alignment can only be used with explicit end timestamp");

pub fn time(word: &[u8]) -> Option<u64> {
    parse_i64(word)?.try_into().ok()
}

pub fn span(from: &[u8], to: &[u8]) -> Result<Span> {
    let from = if from == b"-" { Some(0) } else { time(from) }.ok_or(Error::new("ERR TSDB: wrong fromTimestamp"))?;
    let to = if to == b"+" { Some(LATEST_TIME) } else { time(to) }.ok_or(Error::new("ERR TSDB: wrong toTimestamp"))?;
    Ok(Span { from, to })
}

/// `words` is the part of `args` that has the two times and then the options.
pub fn parse_query(args: Args, words: Args, order: Order) -> Result<Query> {
    let (span, options) = (span(words[0], words[1])?, &words[2..]);
    let most_rows = count(options)?;
    let mut aggregation = aggregation(args, options)?;
    if let Some(rest) = after(options, "ALIGN") {
        let word = *rest.first().ok_or_else(|| wrong_arity(args))?;
        let (alignment, open_end) = match word {
            _ if word.is("start") || word == b"-" => (span.from, (words[0] == b"-").then_some(OPEN_START)),
            _ if word.is("end") || word == b"+" => (span.to, (words[1] == b"+").then_some(OPEN_END)),
            _ => (time(word).ok_or(Error::new("ERR TSDB: unknown ALIGN parameter"))?, None),
        };
        let lone = Error::new("ERR TSDB: ALIGN parameter can only be used with AGGREGATION");
        aggregation.as_mut().ok_or(lone)?.buckets.alignment = alignment;
        open_end.map_or(Ok(()), Err)?;
    }
    let values = after(options, "FILTER_BY_VALUE").map(values).transpose()?;
    let times = after(options, "FILTER_BY_TS").map(times).transpose()?;
    Ok(Query { span, order, times, values, most_rows, aggregation })
}

/// `count` is also the name of an aggregator.
fn count(options: Args) -> Result<usize> {
    let is_option =
        |&index: &usize| options[index].is("COUNT") && (index == 0 || !options[index - 1].is("AGGREGATION"));
    let Some(index) = (0..options.len()).find(is_option) else { return Ok(usize::MAX) };
    let word = options.get(index + 1).ok_or(Error::new("ERR TSDB: COUNT argument is missing"))?;
    word.integer_or(Error::new("ERR TSDB: Couldn't parse COUNT"))?;
    word.at_least(1, Error::new("ERR TSDB: Invalid COUNT value"))
}

/// Reads the two words after `AGGREGATION`.
pub fn aggregators_and_duration(words: Args) -> Result<(SmallVec<[Aggregator; MOST_AGGREGATORS]>, u64)> {
    let duration = words.get(1).and_then(|word| parse_i64(word));
    let duration = duration.ok_or(Error::new("ERR TSDB: Couldn't parse AGGREGATION"))?;
    let mut aggregators = SmallVec::new();
    for name in words[0].split(|&byte| byte == b',') {
        if name.is_empty() && !words[0].is_empty() {
            return Err(Error::new("ERR TSDB: Empty aggregation type in list"));
        } else if aggregators.len() == MOST_AGGREGATORS {
            return Err(Error::new("ERR TSDB: Too many aggregation types"));
        }
        aggregators.push(Aggregator::named(name).ok_or(Error::new("ERR TSDB: Unknown aggregation type"))?);
    }
    match duration {
        1.. => Ok((aggregators, duration as u64)),
        _ => Err(Error::new("ERR TSDB: bucketDuration must be greater than zero")),
    }
}

fn aggregation(args: Args, options: Args) -> Result<Option<Aggregation>> {
    let Some(words) = after(options, "AGGREGATION") else { return Ok(None) };
    let (aggregators, duration) = aggregators_and_duration(words)?;
    let is_among = |rest: Args, places: [usize; 2]| places.iter().any(|place| rest.len() + place == words.len());
    let empty = after(options, "EMPTY");
    if empty.is_some_and(|rest| !is_among(rest, [3, 5])) {
        return Err(Error::new("ERR TSDB: EMPTY flag should be the 3rd or 5th flag after AGGREGATION flag"));
    }
    let offset = match after(options, "BUCKETTIMESTAMP") {
        None => 0,
        Some(rest) if !is_among(rest, [3, 4]) => {
            return Err(Error::new(
                "ERR TSDB: BUCKETTIMESTAMP flag should be the 3rd or 4th flag after AGGREGATION flag",
            ));
        }
        Some([]) => return Err(wrong_arity(args)),
        Some([word, ..]) if word.is("start") || word.is("-") => 0,
        Some([word, ..]) if word.is("mid") || word.is("~") => duration / 2,
        Some([word, ..]) if word.is("end") || word.is("+") => duration,
        Some(_) => return Err(Error::new("ERR TSDB: unknown BUCKETTIMESTAMP parameter")),
    };
    let buckets = Buckets { duration, alignment: 0 };
    Ok(Some(Aggregation { aggregators, buckets, offset, reports_empty: empty.is_some() }))
}

fn values(words: Args) -> Result<[f64; 2]> {
    let [min, max, ..] = words else {
        return Err(Error::new("ERR TSDB: FILTER_BY_VALUE one or more arguments are missing"));
    };
    let min = parse_f64(min).ok_or(Error::new("ERR TSDB: Couldn't parse MIN"))?;
    Ok([min, parse_f64(max).ok_or(Error::new("ERR TSDB: Couldn't parse MAX"))?])
}

fn times(words: Args) -> Result<Vec<u64>> {
    let mut times: Vec<_> = words.iter().map_while(|word| time(word)).collect();
    times.sort_unstable();
    if times.is_empty() {
        Err(Error::new("ERR TSDB: FILTER_BY_TS one or more arguments are missing"))
    } else {
        Ok(times)
    }
}
