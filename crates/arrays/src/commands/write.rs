//! Writing and removing elements.

use std::ops::RangeInclusive;

use ruddle_engine::prelude::*;

use super::{index, indexes, position, reply_index};
use crate::array::Array;

/// Writes so many elements, and replies with the number of indexes that were empty.
fn store<'a>(
    cx: &mut Context,
    key: &[u8],
    elements: impl Iterator<Item = (u64, &'a &'a [u8])>,
    event: &'static str,
) -> Result {
    let (mut array, mut written) = (cx.db.edit_or_create::<Array>(key)?, 0);
    let added = array.set_all(elements.map(|(index, value)| (index, *value)).inspect(|_| written += 1));
    array.record(Event::array(event), written);
    cx.reply.count(added);
    Ok(())
}

pub fn set(cx: &mut Context, args: Args) -> Result {
    let (start, values) = (index(args[2])?, &args[3..]);
    let end = start.checked_add(values.len() as u64).ok_or(Error::new("ERR array index overflow"))?;
    store(cx, args[1], (start..end).zip(values), "arset")
}

pub fn set_many(cx: &mut Context, args: Args) -> Result {
    if !args.len().is_multiple_of(2) {
        return Err(Error::wrong_arity("armset"));
    }
    store(cx, args[1], indexes(args[2..].iter().step_by(2))?.zip(args[3..].iter().step_by(2)), "armset")
}

pub fn insert(cx: &mut Context, args: Args) -> Result {
    let (mut array, values) = (cx.db.edit_or_create::<Array>(args[1])?, &args[2..]);
    let start = array.cursor;
    let end = start.checked_add(values.len() as u64).ok_or(Error::new("ERR insert index overflow"))?;
    array.set_all((start..end).zip(values.iter().copied()));
    array.cursor = end;
    array.record(Event::array("arinsert"), values.len());
    reply_index(cx.reply, end - 1);
    Ok(())
}

pub fn ring(cx: &mut Context, args: Args) -> Result {
    let Ok(size @ 1..) = u64::try_from(args[2].integer_or(Error::new("ERR invalid size"))?) else {
        return Err(Error::new("ERR size must be positive"));
    };
    let (mut array, values) = (cx.db.edit_or_create::<Array>(args[1])?, &args[3..]);
    array.resize_ring(size);
    for value in values {
        array.push_in_ring(size, value);
    }
    array.record(Event::array("arring"), values.len());
    reply_index(cx.reply, array.cursor - 1);
    Ok(())
}

pub fn seek(cx: &mut Context, args: Args) -> Result {
    let cursor = position(args[2])?;
    let array = cx.db.edit::<Array>(args[1])?;
    cx.reply.flag(array.is_some());
    if let Some(mut array) = array {
        array.cursor = cursor;
        array.record(Event::array("arseek"), 1);
    }
    Ok(())
}

fn remove(
    cx: &mut Context,
    key: &[u8],
    ranges: impl Iterator<Item = RangeInclusive<u64>>,
    event: &'static str,
) -> Result {
    let mut removed = 0;
    if let Some(mut array) = cx.db.edit::<Array>(key)? {
        removed = ranges.map(|range| array.remove(range)).sum();
        array.record(Event::array(event), removed);
    }
    cx.reply.count(removed);
    Ok(())
}

pub fn del(cx: &mut Context, args: Args) -> Result {
    remove(cx, args[1], indexes(args[2..].iter())?.map(|index| index..=index), "ardel")
}

pub fn del_range(cx: &mut Context, args: Args) -> Result {
    if !args.len().is_multiple_of(2) {
        return Err(Error::wrong_arity("ardelrange"));
    }
    let ends = indexes(args[2..].iter().step_by(2))?.zip(indexes(args[3..].iter().step_by(2))?);
    remove(cx, args[1], ends.map(|(start, end)| start.min(end)..=start.max(end)), "ardelrange")
}
