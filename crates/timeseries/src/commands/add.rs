//! Adding and removing samples.
//!
//! The log gets neither `*` nor a duplicate policy that came from the server's settings.

use ruddle_config::DuplicatePolicy;
use ruddle_engine::prelude::*;
use ruddle_text::{parse_f64, parse_i64};

use super::create::create_for_sample;
use super::options::duplicate_policy;
use super::range_options::span;
use super::{WRONG_TYPE, after, links, required, wrong_arity};
use crate::number::parse_value;
use crate::sample::Sample;
use crate::series::{Addition, Refusal, Series, SeriesKey, canonical};

const NOT_A_SERIES: Error = Error::new("ERR TSDB: the key is not a TSDB key");
const ADDED: Event = Event::module("ts.add");

fn refused(refusal: Refusal) -> Error {
    Error::new(match refusal {
        Refusal::TooOld => "ERR TSDB: Timestamp is older than retention",
        Refusal::Duplicate => {
            "ERR TSDB: Error at upsert, update is not supported when DUPLICATE_POLICY is set to BLOCK mode, or either \
             current or new value is NaN and DUPLICATE_POLICY is MAX/MIN/SUM"
        }
    })
}

/// A time, or nothing for the server's.
#[inline]
fn parse_time(text: &[u8]) -> Result<Option<u64>> {
    match parse_i64(text) {
        Some(time @ 0..) => Ok(Some(time as u64)),
        Some(_) => Err(Error::new("ERR TSDB: invalid timestamp, must be a nonnegative integer")),
        None if text == b"*" => Ok(None),
        None => Err(Error::new("ERR TSDB: invalid timestamp")),
    }
}

fn now(cx: &Context) -> u64 {
    cx.db.now().0.max(0) as u64
}

#[inline]
fn parse_sample(cx: &Context, time: &[u8], value: &[u8]) -> Result<Sample> {
    let value = parse_value(value).ok_or(Error::new("ERR TSDB: invalid value"))?;
    Ok(Sample { time: parse_time(time)?.unwrap_or_else(|| now(cx)), value })
}

/// What came of a sample.
struct Outcome {
    addition: Addition,
    /// The server's duplicate policy, if it has decided.
    default_policy: Option<DuplicatePolicy>,
}

impl Outcome {
    fn time(&self) -> u64 {
        match self.addition {
            Addition::Append(sample) | Addition::Upsert(sample) => sample.time,
            Addition::Ignored(time) => time,
        }
    }

    fn has_changed(&self) -> bool {
        !matches!(self.addition, Addition::Ignored(_))
    }

    fn log_as_add(&self, cx: &mut Context, key: &[u8], value: &[u8], policy: Option<DuplicatePolicy>) {
        if self.has_changed() && cx.db.is_logging() {
            let (mut digits, policy) = (itoa::Buffer::new(), policy.or(self.default_policy));
            let (time, name) = (digits.format(self.time()).as_bytes(), policy.unwrap_or_default().name().as_bytes());
            let command: [&[u8]; 6] = [b"TS.ADD", key, time, value, b"ON_DUPLICATE", name];
            cx.db.log_as(&command[..if policy.is_some() { 6 } else { 4 }]);
        }
    }
}

/// Adds the sample that `choose` makes of a series, under the policy that it names. Returns nothing if there is no key.
///
/// It takes no other shard unless a rule has something for its destination.
#[inline(always)]
fn add_to_existing(
    cx: &mut Context,
    key: &[u8],
    event: Event,
    wrong_type: Error,
    choose: impl Fn(&Series) -> Result<(Sample, Option<DuplicatePolicy>)>,
) -> Result<Option<Outcome>> {
    let Some(mut edit) = cx.db.edit::<SeriesKey>(key).map_err(|_| wrong_type)? else { return Ok(None) };
    let series: &Series = &edit;
    let (sample, policy) = choose(series)?;
    let (policy, default) = (policy.or(series.duplicate_policy), cx.settings.ts_duplicate_policy);
    let addition = series.judge(sample, policy.unwrap_or(default)).map_err(refused)?;
    let outcome = Outcome { addition, default_policy: policy.is_none().then_some(default) };
    if !outcome.has_changed() {
        edit.announce(event);
    } else if !series.reaches_destinations(addition) {
        edit.add_alone(addition);
        edit.record(event, 1);
    } else {
        drop(edit);
        return Ok(add_with_rules(cx, key, addition, event)?.then_some(outcome));
    }
    Ok(Some(outcome))
}

/// Returns false if the series has expired while the others were locked.
#[inline(never)]
fn add_with_rules(cx: &mut Context, key: &[u8], addition: Addition, event: Event) -> Result<bool> {
    links::reach(cx, key)?;
    let Some(series) = links::peek(cx.db, key) else { return Ok(false) };
    let links = links::of_rules(cx.db, series);
    let mut edit = required(cx.db.edit::<SeriesKey>(key))?;
    let updates = edit.add(addition, &links);
    edit.record(Event::UNNAMED, 1);
    drop(edit);
    links::deliver(cx.db, key, updates);
    cx.db.announce(key, event);
    Ok(true)
}

/// Creates a series with the options from `start` on, and adds its first sample.
#[inline(never)]
fn add_to_new(cx: &mut Context, args: Args, start: usize, sample: Sample, event: Event) -> Result<Outcome> {
    create_for_sample(cx, args, start)?;
    let outcome = add_to_existing(cx, args[1], event, WRONG_TYPE, |_| Ok((sample, None)))?;
    Ok(outcome.expect("the series has just been created"))
}

pub fn add(cx: &mut Context, args: Args) -> Result {
    let (key, sample) = (args[1], parse_sample(cx, args[2], args[3])?);
    let policy = after(&args[4..], "ON_DUPLICATE").map(duplicate_policy).transpose();
    let outcome = match add_to_existing(cx, key, ADDED, NOT_A_SERIES, |_| Ok((sample, policy.clone()?)))? {
        Some(outcome) => outcome,
        None => add_to_new(cx, args, 4, sample, ADDED)?,
    };
    outcome.log_as_add(cx, key, args[3], policy.unwrap_or(None));
    cx.reply.integer(outcome.time() as i64);
    Ok(())
}

pub fn madd(cx: &mut Context, args: Args) -> Result {
    let (triples, []) = args[1..].as_chunks::<3>() else { return Err(wrong_arity(args)) };
    if cx.db.keyspace().has_links() {
        triples.iter().try_for_each(|&[key, ..]| cx.lock_links(key))?;
    }
    cx.reply.array(triples.len());
    let mut added = Vec::new();
    for &[key, time, value] in triples {
        let outcome = parse_sample(cx, time, value).and_then(|sample| {
            add_to_existing(cx, key, ADDED, NOT_A_SERIES, |_| Ok((sample, None)))?.ok_or(NOT_A_SERIES)
        });
        match outcome {
            Ok(outcome) => {
                cx.reply.integer(outcome.time() as i64);
                if outcome.has_changed() && cx.db.is_logging() {
                    added.push(([key, time, value], outcome));
                }
            }
            Err(Error::Reply(_, text)) => {
                cx.reply.error(&text);
                cx.count_error(&text);
            }
            Err(Error::Wait(_)) => unreachable!("all keys are locked"),
        }
    }
    if added.iter().any(|(_, outcome)| outcome.default_policy.is_some()) {
        for ([key, _, value], outcome) in added {
            outcome.log_as_add(cx, key, value, None);
        }
    } else if !added.is_empty() {
        let mut digits = itoa::Buffer::new();
        let now = digits.format(now(cx)).as_bytes();
        let words =
            added.iter().flat_map(|&([key, time, value], _)| [key, if time == b"*" { now } else { time }, value]);
        cx.db.log_as(&Vec::from_iter([&b"TS.MADD"[..]].into_iter().chain(words)));
    }
    Ok(())
}

/// Redis gives the events of these two the generic class.
pub fn incrby(cx: &mut Context, args: Args) -> Result {
    count(cx, args, 1.0, b"TS.INCRBY", Event::generic("ts.incrby"))
}

pub fn decrby(cx: &mut Context, args: Args) -> Result {
    count(cx, args, -1.0, b"TS.DECRBY", Event::generic("ts.decrby"))
}

fn count(cx: &mut Context, args: Args, sign: f64, name: &[u8], event: Event) -> Result {
    let (key, now, is_replay) = (args[1], now(cx), cx.origin.is_replay());
    let next_sample = |last: Sample| {
        let amount = parse_f64(args[2]).ok_or(Error::new("ERR TSDB: invalid increase/decrease value"))?;
        let time = after(&args[3..], "TIMESTAMP").map(|rest| parse_time(rest.first().copied().unwrap_or_default()));
        // Redis leaves the time to its replica, whose clock may be behind.
        let time = time.transpose()?.flatten().unwrap_or(if is_replay { now.max(last.time) } else { now });
        if time < last.time {
            Err(Error::new("TSDB: timestamp must be equal to or higher than the maximum existing timestamp"))
        } else if last.value.is_nan() {
            Err(Error::new("ERR TSDB: cannot increment/decrement NaN value"))
        } else {
            Ok(Sample { time, value: canonical(last.value + sign * amount) })
        }
    };
    let choose =
        |series: &Series| Ok((next_sample(series.samples.last().unwrap_or_default())?, Some(DuplicatePolicy::Last)));
    let outcome = match add_to_existing(cx, key, event, WRONG_TYPE, choose)? {
        Some(outcome) => outcome,
        None => add_to_new(cx, args, 3, next_sample(Sample::default())?, event)?,
    };
    if outcome.has_changed() {
        cx.db.log_as(&[name, key, args[2], b"TIMESTAMP", itoa::Buffer::new().format(outcome.time()).as_bytes()]);
    }
    cx.reply.integer(outcome.time() as i64);
    Ok(())
}

pub fn del(cx: &mut Context, args: Args) -> Result {
    let (key, span) = (args[1], span(args[2], args[3])?);
    links::reach(cx, key)?;
    required(cx.db.find::<SeriesKey>(key))?;
    let series = required(cx.db.peek::<SeriesKey>(key))?;
    let links = links::of_rules(cx.db, series);
    if !series.can_remove_from(span.from, &links) {
        return Err(Error::new(
            "ERR TSDB: When a series has compactions, deleting samples or compaction buckets beyond the series \
             retention period is not possible",
        ));
    }
    let mut edit = required(cx.db.edit::<SeriesKey>(key))?;
    let (count, updates) = edit.remove(span, &links);
    edit.record(Event::UNNAMED, count);
    drop(edit);
    links::deliver(cx.db, key, updates);
    cx.db.announce(key, Event::module("ts.del"));
    cx.reply.count(count);
    Ok(())
}
