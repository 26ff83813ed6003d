//! Reading entries by id.

use std::ops::RangeInclusive;

use ruddle_engine::prelude::*;
use ruddle_resp::Reply;
use ruddle_types::Stream;
use ruddle_types::stream::{Entries, Record, StreamId};

use super::id;

pub fn xlen(cx: &mut Context, args: Args) -> Result {
    cx.reply.count(cx.db.read::<Stream>(args[1])?.map_or(0, |stream| stream.entries().len()));
    Ok(())
}

pub fn xrange(cx: &mut Context, args: Args) -> Result {
    reply_range(cx, args, id::start(args[2])?..=id::end(args[3])?, |reply, entries, range, count| {
        write_records(reply, entries.range(range).take(count));
    })
}

pub fn xrevrange(cx: &mut Context, args: Args) -> Result {
    reply_range(cx, args, id::start(args[3])?..=id::end(args[2])?, |reply, entries, range, count| {
        write_records(reply, entries.range_reversed(range).take(count));
    })
}

fn reply_range(
    cx: &mut Context,
    args: Args,
    range: RangeInclusive<StreamId>,
    write: fn(&mut Reply, &Entries, RangeInclusive<StreamId>, usize),
) -> Result {
    let (mut options, mut count) = (Options(&args[4..]), usize::MAX);
    while let Some(keyword) = options.keyword() {
        match &*keyword {
            b"COUNT" => count = options.value()?.integer()?.max(0) as usize,
            _ => return Err(Error::SYNTAX),
        }
    }
    match cx.db.read::<Stream>(args[1])? {
        None => cx.reply.array(0),
        Some(_) if count == 0 => cx.reply.null_array(),
        Some(stream) => write(cx.reply, stream.entries(), range, count),
    }
    Ok(())
}

/// Writes an array of what `write` makes of each item, and returns its length.
#[inline]
pub fn write_each<T>(reply: &mut Reply, items: impl Iterator<Item = T>, mut write: impl FnMut(&mut Reply, T)) -> usize {
    let array = reply.defer();
    let mut len = 0;
    items.for_each(|item| {
        write(reply, item);
        len += 1;
    });
    reply.finish_array(array, len);
    len
}

/// Returns how many there were.
pub fn write_records<'a>(reply: &mut Reply, records: impl Iterator<Item = Record<'a>>) -> usize {
    write_each(reply, records, write_record)
}

#[inline]
pub fn write_record(reply: &mut Reply, record: Record) {
    reply.array(2);
    write_id_and_fields(reply, record);
}

#[inline]
pub fn write_id_and_fields(reply: &mut Reply, record: Record) {
    reply.bulk(record.id.text());
    let fields = record.fields();
    reply.array(fields.len() * 2);
    for (name, value) in fields {
        reply.bulk(name);
        reply.bulk(value);
    }
}
