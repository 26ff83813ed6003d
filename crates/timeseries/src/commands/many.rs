//! Queries over all series whose labels match.
//!
//! Such a query holds every shard while it asks their indexes, so that no series can come or go unseen. It then lets go
//! of those without a match, unless it is part of a transaction, and reads under the locks of the others.

use std::collections::BTreeMap;

use ruddle_config::Aggregator;
use ruddle_engine::prelude::*;
use ruddle_keyspace::{ShardSet, Txn};
use ruddle_resp::Reply;
use ruddle_types::Value;

use super::range::{write_row, write_rows, write_sample};
use super::range_options::parse_query;
use super::{after, links, wrong_arity};
use crate::filter::{BadFilter, Filter};
use crate::query::{MOST_EMPTY_VALUES, Output, Query, reduce};
use crate::sample::{Order, Sample};
use crate::series::{Series, SeriesKey};

const IN_CLUSTER: Error = Error::new(
    "ERR TSDB: queries by label are not supported in cluster mode, since they would miss other nodes' series",
);
const FORBIDDEN: Error = Error::of(
    ErrorKind::Forbidden,
    "NOPERM TSDB: current user doesn't have read permission to one or more keys that match the specified filter",
);

const MOST_SELECTED_LABELS: usize = 50;

/// The options that end the names after `SELECTED_LABELS`.
const AFTER_SELECTED_LABELS: [&str; 8] =
    ["FILTER", "WITHLABELS", "COUNT", "ALIGN", "AGGREGATION", "FILTER_BY_TS", "FILTER_BY_VALUE", "GROUPBY"];

fn parse_filter<'a>(expressions: Args<'a>) -> Result<Filter<'a>> {
    Filter::parse(expressions).map_err(|problem| match problem {
        BadFilter::Syntax => Error::new("ERR TSDB: failed parsing labels"),
        BadFilter::Unbounded => Error::new("ERR TSDB: please provide at least one matcher"),
    })
}

/// The labels that a reply shows.
#[derive(Clone, Copy)]
enum Shown<'a> {
    None,
    All,
    Only(Args<'a>),
}

impl<'a> Shown<'a> {
    fn parse(options: Args<'a>) -> Result<Self> {
        let shows_all = after(options, "WITHLABELS").is_some();
        let Some(rest) = after(options, "SELECTED_LABELS") else {
            return Ok(if shows_all { Self::All } else { Self::None });
        };
        let is_name = |word: &&&[u8]| !word.is("REDUCE") && !AFTER_SELECTED_LABELS.iter().any(|option| word.is(option));
        match rest.iter().take_while(is_name).count() {
            0 => Err(Error::new("ERR TSDB: SELECT_LABELS should have at least 1 parameter")),
            count if count > MOST_SELECTED_LABELS => Err(Error::new("ERR TSDB: reached max size for SELECT_LABELS")),
            _ if shows_all => Err(Error::new("ERR TSDB: cannot accept WITHLABELS and SELECT_LABELS together")),
            count => Ok(Self::Only(&rest[..count])),
        }
    }

    fn write<'l>(self, reply: &mut Reply, labels: impl Fn() -> Vec<(&'l [u8], &'l [u8])>) {
        match self {
            Self::None => write_labels(reply, &[]),
            Self::All => {
                write_labels(reply, &Vec::from_iter(labels().into_iter().map(|(name, value)| (name, Some(value)))))
            }
            Self::Only(names) => {
                let labels = labels();
                let select = |&name: &&'a [u8]| match labels.iter().find(|label| label.0.eq_ignore_ascii_case(name)) {
                    Some(&(name, value)) => (name, Some(value)),
                    None => (name, None),
                };
                write_labels(reply, &Vec::from_iter(names.iter().map(select)));
            }
        }
    }
}

/// Begins a map in RESP3, and an array of arrays in RESP2. Each entry starts with [`begin_entry`].
pub fn begin_entries(reply: &mut Reply, count: usize) {
    if reply.is_resp3() { reply.map(count) } else { reply.array(count) }
}

/// So many values follow. RESP3 has them in an array beside the name.
pub fn begin_entry(reply: &mut Reply, name: &[u8], values: usize) {
    if reply.is_resp3() {
        reply.bulk(name);
        reply.array(values);
    } else {
        reply.array(1 + values);
        reply.bulk(name);
    }
}

pub fn write_labels(reply: &mut Reply, labels: &[(&[u8], Option<&[u8]>)]) {
    begin_entries(reply, labels.len());
    for &(name, value) in labels {
        if !reply.is_resp3() {
            reply.array(2);
        }
        reply.bulk(name);
        reply.bulk_or_null(value);
    }
}

/// The keys whose labels match, in order. With `wants_sources`, the series that they name stay locked too.
fn find_keys(cx: &mut Context, filter: &Filter, wants_sources: bool) -> Result<Vec<Vec<u8>>> {
    if cx.settings.cluster_enabled {
        return Err(IN_CLUSTER);
    }
    let (mut keys, mut shards, placement) = (Vec::new(), ShardSet::EMPTY, cx.db.keyspace().placement());
    cx.db.for_each_labelled(&filter.choices(), |entry| {
        if let Some(series) = SeriesKey::of(entry).filter(|series| filter.matches(&series.labels)) {
            keys.push(entry.key().to_vec());
            for key in series.source.as_deref().filter(|_| wants_sources).into_iter().chain([entry.key()]) {
                shards.insert(placement.shard(key));
            }
        }
    });
    if cx.origin == Origin::Client {
        cx.db.keep_only(&shards);
    }
    keys.sort_unstable();
    Ok(keys)
}

/// Finds the series of a query, and counts a use of each.
fn read_keys(cx: &mut Context, args: Args, filter: &Filter, wants_latest: bool) -> Result<Vec<Vec<u8>>> {
    let keys = find_keys(cx, filter, wants_latest)?;
    let may_read = cx.key_reader(args);
    if !keys.iter().all(|key| may_read(key)) {
        return Err(FORBIDDEN);
    }
    drop(may_read);
    for key in &keys {
        let source = cx.db.read::<SeriesKey>(key)?.and_then(|series| series.source.as_deref());
        if let Some(source) = source.filter(|_| wants_latest).map(Vec::from) {
            cx.db.expire_if_due(&source);
        }
    }
    Ok(keys)
}

/// A series, with what `LATEST` adds to it.
type Match<'t> = (&'t Series, Option<Sample>);

fn matches<'t>(db: &'t Txn, keys: &[Vec<u8>], wants_latest: bool) -> Vec<Match<'t>> {
    let series = keys.iter().filter_map(|key| links::peek(db, key));
    series.map(|series| (series, if wants_latest { links::open_bucket(db, series) } else { None })).collect()
}

/// It leaves out the series that the user may not read.
pub fn queryindex(cx: &mut Context, args: Args) -> Result {
    let mut keys = find_keys(cx, &parse_filter(&args[1..])?, false)?;
    let may_read = cx.key_reader(args);
    keys.retain(|key| may_read(key));
    drop(may_read);
    cx.reply.set(keys.len());
    for key in keys {
        cx.reply.bulk(key);
    }
    Ok(())
}

pub fn mget(cx: &mut Context, args: Args) -> Result {
    let expressions = after(&args[1..], "FILTER").ok_or_else(|| wrong_arity(args))?;
    let options = &args[1..args.len() - expressions.len() - 1];
    let (shown, wants_latest) = (Shown::parse(options)?, after(options, "LATEST").is_some());
    let keys = read_keys(cx, args, &parse_filter(expressions)?, wants_latest)?;
    let matches = matches(cx.db, &keys, wants_latest);
    begin_entries(cx.reply, matches.len());
    for (series, latest) in matches {
        begin_entry(cx.reply, &series.key, 2);
        shown.write(cx.reply, || series.labels.iter().collect());
        write_sample(cx.reply, latest.or(series.samples.last()));
    }
    Ok(())
}

pub fn mrange(cx: &mut Context, args: Args) -> Result {
    read_ranges(cx, args, Order::OldestFirst)
}

pub fn mrevrange(cx: &mut Context, args: Args) -> Result {
    read_ranges(cx, args, Order::NewestFirst)
}

struct Grouping<'a> {
    label: &'a [u8],
    reducer: Aggregator,
}

impl<'a> Grouping<'a> {
    fn parse(args: Args, words: Args<'a>, query: &Query) -> Result<Self> {
        let &[label, keyword, reducer] = words else { return Err(wrong_arity(args)) };
        if !keyword.is("REDUCE") {
            return Err(wrong_arity(args));
        }
        let needs_order =
            |reducer: &Aggregator| matches!(reducer, Aggregator::First | Aggregator::Last | Aggregator::Twa);
        let reducer = Aggregator::named(reducer).filter(|reducer| !needs_order(reducer));
        let reducer = reducer.ok_or(Error::new("ERR TSDB: Invalid reducer type"))?;
        if query.aggregation.as_ref().is_some_and(|aggregation| aggregation.aggregators.len() > 1) {
            return Err(Error::new("ERR TSDB: GROUPBY is not allowed when multiple aggregators are specified"));
        }
        Ok(Self { label, reducer })
    }
}

fn read_ranges(cx: &mut Context, args: Args, order: Order) -> Result {
    let rest = after(&args[3..], "FILTER");
    let words = &args[1..args.len() - rest.map_or(0, |rest| rest.len() + 1)];
    let (query, options) = (parse_query(args, words, order)?, &words[2..]);
    let rest = rest.ok_or(Error::new("ERR TSDB: missing FILTER argument"))?;
    let (shown, wants_latest) = (Shown::parse(options)?, after(options, "LATEST").is_some());
    if after(options, "GROUPBY").is_some() {
        return Err(Error::new("ERR TSDB: GROUPBY should always come after filter"));
    }
    let grouping = after(rest, "GROUPBY");
    let expressions = &rest[..rest.len() - grouping.map_or(0, |words| words.len() + 1)];
    if expressions.is_empty() {
        return Err(Error::new("ERR TSDB: missing labels for filter argument"));
    }
    let filter = parse_filter(expressions)?;
    let grouping = grouping.map(|words| Grouping::parse(args, words, &query)).transpose()?;
    let keys = read_keys(cx, args, &filter, wants_latest)?;
    let matches = matches(cx.db, &keys, wants_latest);
    match grouping {
        Some(grouping) => write_groups(cx.reply, &matches, &query, shown, grouping),
        None => write_each(cx.reply, &matches, &query, shown),
    }
}

/// One of the maps that RESP3 has between the labels and the rows.
fn write_fact(reply: &mut Reply, name: &str, items: impl ExactSizeIterator<Item: AsRef<[u8]>>) {
    reply.map(1);
    reply.bulk(name);
    reply.bulks(items);
}

fn write_each(reply: &mut Reply, matches: &[Match], query: &Query, shown: Shown) -> Result {
    let aggregators = query.aggregation.as_ref().map_or(&[][..], |aggregation| &aggregation.aggregators);
    let mut allowance = MOST_EMPTY_VALUES;
    begin_entries(reply, matches.len());
    for &(series, latest) in matches {
        begin_entry(reply, &series.key, if reply.is_resp3() { 3 } else { 2 });
        shown.write(reply, || series.labels.iter().collect());
        if reply.is_resp3() {
            write_fact(reply, "aggregators", aggregators.iter().map(|aggregator| aggregator.name()));
        }
        write_rows(reply, query, series, latest, &mut allowance)?;
    }
    Ok(())
}

fn write_groups(reply: &mut Reply, matches: &[Match], query: &Query, shown: Shown, grouping: Grouping) -> Result {
    let Grouping { label, reducer } = grouping;
    let mut groups = BTreeMap::<&[u8], Vec<Match>>::new();
    for &(series, latest) in matches {
        if let Some(value) = series.labels.values_of(label).next() {
            groups.entry(value).or_default().push((series, latest));
        }
    }
    let (of_member, mut allowance) = (query.for_members(), MOST_EMPTY_VALUES);
    begin_entries(reply, groups.len());
    for (value, members) in groups {
        let sources: Vec<&[u8]> = members.iter().map(|(series, _)| &*series.key).collect();
        let joined = sources.join(&b',');
        let labels = [(label, value), (b"__reducer__", reducer.name().as_bytes()), (b"__source__", &joined)];
        let len = if reply.is_resp3() && matches!(shown, Shown::All) { 1 } else { labels.len() };
        begin_entry(reply, &[label, b"=", value].concat(), if reply.is_resp3() { 4 } else { 2 });
        shown.write(reply, || labels[..len].to_vec());
        if reply.is_resp3() {
            write_fact(reply, "reducers", [reducer.name()].into_iter());
            write_fact(reply, "sources", sources.iter());
        }

        let mut samples = Vec::new();
        for (series, latest) in members {
            let write = &mut |time, values: &[f64]| samples.push(Sample { time, value: values[0] });
            of_member.run(series, latest, Output { write, allowance: &mut allowance })?;
        }
        let (start, mut rows) = (reply.defer(), 0);
        for sample in reduce(&mut samples, reducer, query.order).take(query.most_rows) {
            write_row(reply, sample.time, &[sample.value]);
            rows += 1;
        }
        reply.finish_array(start, rows);
    }
    Ok(())
}
