//! Reading the samples of one series.

use ruddle_engine::prelude::*;
use ruddle_resp::Reply;

use super::range_options::parse_query;
use super::{after, links, required, wrong_arity};
use crate::number::write_value;
use crate::query::{MOST_EMPTY_VALUES, Output, Query, TooManyEmpty};
use crate::sample::{Order, Sample};
use crate::series::{Series, SeriesKey};

impl From<TooManyEmpty> for Error {
    fn from(_: TooManyEmpty) -> Self {
        Self::text(format!(
            "ERR TSDB: EMPTY would add more than {MOST_EMPTY_VALUES} values; use COUNT or a shorter range"
        ))
    }
}

#[inline]
pub fn write_row(reply: &mut Reply, time: u64, values: &[f64]) {
    reply.array(1 + values.len());
    reply.integer(time as i64);
    for &value in values {
        write_value(reply, value);
    }
}

pub fn write_sample(reply: &mut Reply, sample: Option<Sample>) {
    match sample {
        Some(sample) => write_row(reply, sample.time, &[sample.value]),
        None => reply.array(0),
    }
}

pub fn write_rows(
    reply: &mut Reply,
    query: &Query,
    series: &Series,
    latest: Option<Sample>,
    allowance: &mut u64,
) -> Result {
    let start = reply.defer();
    let write = &mut |time, values: &[f64]| write_row(reply, time, values);
    let rows = query.run(series, latest, Output { write, allowance })?;
    reply.finish_array(start, rows);
    Ok(())
}

/// What `LATEST` adds to a series.
fn open_bucket(cx: &mut Context, key: &[u8], is_wanted: bool) -> Result<Option<Sample>> {
    if !is_wanted || !cx.db.is_live(key) || links::peek(cx.db, key).is_none_or(|series| series.source.is_none()) {
        return Ok(None);
    }
    links::reach(cx, key)?;
    Ok(links::peek(cx.db, key).and_then(|series| links::open_bucket(cx.db, series)))
}

pub fn get(cx: &mut Context, args: Args) -> Result {
    if args.len() > 3 {
        return Err(wrong_arity(args));
    }
    let latest = open_bucket(cx, args[1], args.len() == 3)?;
    let series = required(cx.db.read::<SeriesKey>(args[1]))?;
    if args.get(2).is_some_and(|word| !word.is("LATEST")) {
        return Err(Error::new("ERR TSDB: wrong 3rd argument"));
    }
    write_sample(cx.reply, latest.or(series.samples.last()));
    Ok(())
}

pub fn range(cx: &mut Context, args: Args) -> Result {
    read(cx, args, Order::OldestFirst)
}

pub fn revrange(cx: &mut Context, args: Args) -> Result {
    read(cx, args, Order::NewestFirst)
}

fn read(cx: &mut Context, args: Args, order: Order) -> Result {
    let latest = open_bucket(cx, args[1], after(&args[4..], "LATEST").is_some())?;
    let series = required(cx.db.read::<SeriesKey>(args[1]))?;
    let mut allowance = MOST_EMPTY_VALUES;
    write_rows(cx.reply, &parse_query(args, &args[2..], order)?, series, latest, &mut allowance)
}
