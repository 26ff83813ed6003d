//! Creating filters and adding to them.
//!
//! The log gets a new filter as the `BF.LOADCHUNK` of its header, which leaves nothing to the reader's settings or
//! version. An item that the filter seems to hold already is no change, and need not be logged. So a log is right only
//! for the kind of filter that it was written for, and creations in the logs of other servers make those servers' kinds.

use std::ops::RangeInclusive;

use ruddle_config::Settings;
use ruddle_engine::prelude::*;

use crate::bloom::{Filter, Full, Header, LARGEST_EXPANSION, Plan};
use crate::commands::{
    EXISTS, LARGEST_CAPACITY, Limits, NOT_FOUND, OUT_OF_MEMORY, TOO_LARGE, UNKNOWN_ARGUMENT, after, log_items, no_room,
    refuse_item,
};
use crate::{Bloom, NoRoom};

const CAPACITIES: RangeInclusive<i64> = 1..=LARGEST_CAPACITY;
const EXPANSIONS: RangeInclusive<i64> = 0..=LARGEST_EXPANSION as i64;

/// The properties that a request names.
#[derive(Default)]
struct FilterOptions {
    error_rate: Option<f64>,
    capacity: Option<u64>,
    expansion: Option<u32>,
    is_nonscaling: bool,
    /// Only a log of Valkey's has these two.
    tightening: Option<f64>,
    seed: Option<[u8; 32]>,
}

impl FilterOptions {
    fn plan(&self, settings: &Settings) -> Plan {
        Plan {
            error_rate: self.error_rate.unwrap_or(settings.bf_error_rate),
            capacity: self.capacity.unwrap_or(settings.bf_initial_size),
            expansion: if self.is_nonscaling { 0 } else { self.expansion.unwrap_or(settings.bf_expansion_factor) },
        }
    }

    fn header(&self, settings: &Settings) -> std::result::Result<Header, Full> {
        let (plan, expansion) = (self.plan(settings), self.expansion.unwrap_or(settings.bf_expansion_factor));
        match self.seed {
            Some(seed) => Header::valkey(plan, self.tightening.unwrap_or(0.5), seed),
            None => Ok(Header::redis(plan)?.with_unused_expansion(expansion)),
        }
    }
}

fn is_fraction(number: &f64) -> bool {
    0.0 < *number && *number < 1.0
}

fn create(cx: &mut Context, key: &[u8], header: std::result::Result<Header, Full>) -> Result {
    let header = header.map_err(|full| match full {
        Full::NoRoom(reason) => no_room(reason, TOO_LARGE),
        _ => Error::new("ERR could not create filter"),
    })?;
    let filter = Filter::blank(&header, Limits::of(cx)).map_err(|reason| no_room(reason, TOO_LARGE))?;
    cx.db.put(Bloom::with_value(key, filter), Event::module("bf.reserve"));
    cx.db.log_as(&[b"BF.LOADCHUNK", key, b"1", &header.encode()]);
    Ok(())
}

/// Ruddle 0.1.0 logged each new filter in these words. They can also be a client's, in a log that comes from Redis.
fn is_logged_by_first_release(cx: &Context, args: Args, plan: Plan) -> bool {
    if !cx.origin.is_replay() || cx.is_history_foreign() {
        return false;
    }
    let growth = if plan.expansion == 0 { "NONSCALING".into() } else { format!("EXPANSION {}", plan.expansion) };
    args[2..].join(&b' ') == format!("{:?} {} {growth}", plan.error_rate, plan.capacity).as_bytes()
}

fn reserve_options(args: Args) -> Result<FilterOptions> {
    let error_rate = args[2].double().map_err(|_| Error::new("ERR bad error rate"))?;
    if !is_fraction(&error_rate) {
        return Err(Error::new("ERR error rate must be in the range (0.000000, 1.000000)"));
    }
    let capacity = args[3].integer_or(Error::new("ERR bad capacity"))?;
    if !CAPACITIES.contains(&capacity) {
        return Err(Error::text(format!("ERR capacity must be in the range [1, {LARGEST_CAPACITY}]")));
    }
    let is_nonscaling = after(&args[4..], "NONSCALING").is_some();
    let expansion = match after(&args[4..], "EXPANSION") {
        Some([factor, ..]) => Some(factor.integer_or(Error::new("ERR bad expansion"))?),
        Some([]) => return Err(Error::new("ERR no expansion")),
        None => None,
    };
    if is_nonscaling && expansion.is_some_and(|factor| factor != 0) {
        return Err(Error::new("Nonscaling filters cannot expand"));
    } else if expansion.is_some_and(|factor| !EXPANSIONS.contains(&factor)) {
        return Err(Error::text(format!("ERR expansion must be in the range [0, {LARGEST_EXPANSION}]")));
    }
    let (error_rate, capacity, expansion) = (Some(error_rate), Some(capacity as u64), expansion.map(|it| it as u32));
    Ok(FilterOptions { error_rate, capacity, expansion, is_nonscaling, ..FilterOptions::default() })
}

pub fn reserve(cx: &mut Context, args: Args) -> Result {
    if args.len() > 7 {
        return Err(Error::wrong_arity("bf.reserve"));
    }
    let requested = reserve_options(args)?;
    if cx.db.find::<Bloom>(args[1])?.is_some() {
        return Err(EXISTS);
    }
    let plan = requested.plan(cx.settings);
    let header =
        if is_logged_by_first_release(cx, args, plan) { Header::ruddle(plan) } else { requested.header(cx.settings) };
    create(cx, args[1], header)?;
    cx.reply.ok();
    Ok(())
}

/// What became of the items of a request.
struct Outcome {
    /// How many at the start are in the filter.
    held: usize,
    is_changed: bool,
    /// Why the next one is not.
    refusal: Option<Full>,
}

/// Writes a reply for each item until one is refused. Gives `None` if there is no filter.
#[inline]
fn add_to_existing(cx: &mut Context, key: &[u8], items: Args) -> Result<Option<Outcome>> {
    let limits = Limits::of(cx);
    let Some(mut filter) = cx.db.edit::<Bloom>(key)? else { return Ok(None) };
    let (mut held, mut added, mut refusal) = (0, 0, None);
    for item in items {
        let unchanged: &Filter = &filter;
        let hash = unchanged.hash(item);
        unchanged.prefetch(hash);
        let is_new = !unchanged.contains_hash(hash);
        if is_new && let Err(full) = filter.add_new(hash, limits) {
            refusal = Some(full);
            break;
        }
        cx.reply.boolean(is_new);
        (held, added) = (held + 1, added + usize::from(is_new));
    }
    filter.record(Event::module("bf.add"), added);
    Ok(Some(Outcome { held, is_changed: added > 0, refusal }))
}

/// Returns the number of replies. A missing filter is created with the `requested` properties, if there are any.
fn add_items(cx: &mut Context, args: Args, first_item: usize, requested: Option<&FilterOptions>) -> Result<usize> {
    let (key, items) = (args[1], &args[first_item..]);
    let (outcome, is_created) = match add_to_existing(cx, key, items)? {
        Some(outcome) => (outcome, false),
        None => {
            create(cx, key, requested.ok_or(NOT_FOUND)?.header(cx.settings))?;
            (add_to_existing(cx, key, items)?.ok_or(NOT_FOUND)?, true)
        }
    };
    // A refusal may have depended on this server's limits. A plain request is otherwise logged as it is.
    if outcome.is_changed && (is_created || outcome.refusal.is_some() || first_item > 2) {
        log_items(cx, &[b"BF.MADD", key], &items[..outcome.held]);
    }
    let Some(full) = outcome.refusal else { return Ok(outcome.held) };
    let text = match full {
        Full::NotScaling => "ERR non scaling filter is full",
        Full::LastLayer => "ERR problem inserting into filter",
        Full::NoRoom(NoRoom::TooLarge) => TOO_LARGE,
        Full::NoRoom(NoRoom::OutOfMemory) => OUT_OF_MEMORY,
    };
    refuse_item(cx, text);
    Ok(outcome.held + 1)
}

fn add_listed(cx: &mut Context, args: Args, first_item: usize, requested: Option<&FilterOptions>) -> Result {
    let start = cx.reply.defer();
    let len = add_items(cx, args, first_item, requested)?;
    cx.reply.finish_array(start, len);
    Ok(())
}

pub fn add(cx: &mut Context, args: Args) -> Result {
    add_items(cx, args, 2, Some(&FilterOptions::default())).map(drop)
}

pub fn madd(cx: &mut Context, args: Args) -> Result {
    add_listed(cx, args, 2, Some(&FilterOptions::default()))
}

/// As in Redis, a keyword is told by its first letters.
pub fn insert(cx: &mut Context, args: Args) -> Result {
    let wrong_arity = || Error::wrong_arity("bf.insert");
    let (mut requested, mut may_create, mut options) = (FilterOptions::default(), true, Options(&args[2..]));
    // Valkey allows larger numbers.
    let is_replay = cx.origin.is_replay();
    let within = |word: &[u8], range: RangeInclusive<i64>| {
        word.integer().ok().filter(|number| range.contains(number) || is_replay && number > range.end())
    };
    while let Some(keyword) = options.keyword() {
        let mut value = || options.value().map_err(|_| wrong_arity());
        match &*keyword {
            [b'I', ..] => break,
            [b'C', ..] => {
                requested.capacity = Some(within(value()?, CAPACITIES).ok_or(Error::new("Bad capacity"))? as u64);
            }
            [b'E', b'R', ..] => {
                let error_rate = value()?.double().ok().filter(is_fraction);
                requested.error_rate = Some(error_rate.ok_or(Error::new("Bad error rate"))?);
            }
            [b'E', ..] => {
                let factor = within(value()?, EXPANSIONS).and_then(|factor| u32::try_from(factor).ok());
                requested.expansion = Some(factor.ok_or(Error::new("Bad expansion"))?);
            }
            [b'N', _, b'C', ..] => may_create = false,
            [b'N', ..] => requested.is_nonscaling = true,
            b"TIGHTENING" if is_replay => {
                requested.tightening = Some(value()?.double().ok().filter(is_fraction).ok_or(Error::SYNTAX)?);
            }
            b"SEED" if is_replay => requested.seed = Some(value()?.try_into().map_err(|_| Error::SYNTAX)?),
            _ => return Err(UNKNOWN_ARGUMENT),
        }
    }
    // Valkey logs an empty filter without items.
    if options.0.is_empty() && requested.seed.is_none() {
        return Err(wrong_arity());
    }
    add_listed(cx, args, args.len() - options.0.len(), may_create.then_some(&requested))
}
