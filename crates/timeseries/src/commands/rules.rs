//! `TS.CREATERULE` and `TS.DELETERULE`.

use ruddle_engine::prelude::*;
use ruddle_heap::Thin;
use ruddle_types::extension::Related;

use super::range_options::{aggregators_and_duration, time};
use super::{links, required, wrong_arity};
use crate::aggregate::Buckets;
use crate::rule::Rule;
use crate::series::{Link, SeriesKey};

fn parse_rule(args: Args) -> Result<Rule> {
    if !matches!(args.len(), 6 | 7) || !args[3].is("AGGREGATION") {
        return Err(wrong_arity(args));
    }
    let (aggregators, duration) = aggregators_and_duration(&args[4..])?;
    let alignment = args.get(6).map_or(Some(0), |word| time(word));
    let alignment = alignment.ok_or(Error::new("ERR TSDB: Couldn't parse alignTimestamp"))?;
    match aggregators[..] {
        [aggregator] => Ok(Rule::new(args[2], aggregator, Buckets { duration, alignment })),
        _ => Err(Error::new("ERR TSDB: CREATERULE requires exactly one aggregation type")),
    }
}

/// Rules do not form chains, so a write never reaches further than the keys that its series names.
pub fn create(cx: &mut Context, args: Args) -> Result {
    let (rule, from, to) = (parse_rule(args)?, args[1], args[2]);
    if from == to {
        return Err(Error::new("ERR TSDB: the source key and destination key should be different"));
    }
    cx.lock_links(from)?;
    links::reach(cx, to)?;
    links::look_up(cx.db, from);
    required(cx.db.find::<SeriesKey>(from))?;
    if links::source(cx.db, required(cx.db.peek::<SeriesKey>(from))?).is_some() {
        return Err(Error::new("ERR TSDB: the source key already has a source rule"));
    }
    required(cx.db.find::<SeriesKey>(to))?;
    let destination = required(cx.db.peek::<SeriesKey>(to))?;
    if links::of_rules(cx.db, destination).contains(&Link::Holds) {
        return Err(Error::new("ERR TSDB: the destination key already has a dst rule"));
    } else if links::source(cx.db, destination).is_some() {
        return Err(Error::new("ERR TSDB: the destination key already has a src rule"));
    }

    let mut source = required(cx.db.edit::<SeriesKey>(from))?;
    source.change_relations(|source| {
        source.source = None;
        source.relink(to, None);
        source.add_rule(rule);
    });
    source.record(Event::module("ts.createrule:src"), 1);
    drop(source);
    let mut destination = required(cx.db.edit::<SeriesKey>(to))?;
    destination.change_relations(|destination| {
        destination.unlink();
        destination.source = Some(Thin::concat(&[from]));
    });
    destination.record_uncounted(Event::module("ts.createrule:dest"));
    cx.reply.ok();
    Ok(())
}

pub fn delete(cx: &mut Context, args: Args) -> Result {
    let (from, to) = (args[1], args[2]);
    let has_rule = required(cx.db.find::<SeriesKey>(from))?.rule_for(to).is_some();
    if !has_rule || !matches!(cx.db.find::<SeriesKey>(to), Ok(Some(destination)) if destination.is_fed_by(from)) {
        return Err(Error::new("ERR TSDB: compaction rule does not exist"));
    }
    for (key, other, event) in [(from, to, "ts.deleterule:src"), (to, from, "ts.deleterule:dest")] {
        let mut series = required(cx.db.edit::<SeriesKey>(key))?;
        series.relink(other, None);
        series.record(Event::module(event), 1);
    }
    cx.reply.ok();
    Ok(())
}
