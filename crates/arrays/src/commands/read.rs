//! Reading elements by their indexes.

use ruddle_engine::prelude::*;

use super::{index, limit, reply_elements, reply_index};
use crate::array::{Array, LAST_INDEX, with_gaps};

/// The gaps of a range take room in the reply, so its size is not bounded by the data.
const LONGEST_RANGE: u64 = 1_000_000;

pub fn count(cx: &mut Context, args: Args) -> Result {
    cx.reply.count(cx.db.read::<Array>(args[1])?.map_or(0, |array| array.count()));
    Ok(())
}

pub fn len(cx: &mut Context, args: Args) -> Result {
    reply_index(cx.reply, cx.db.read::<Array>(args[1])?.map_or(0, |array| array.extent()));
    Ok(())
}

pub fn next(cx: &mut Context, args: Args) -> Result {
    match cx.db.read::<Array>(args[1])?.map_or(0, |array| array.cursor) {
        cursor @ ..=LAST_INDEX => reply_index(cx.reply, cursor),
        _ => cx.reply.null(),
    }
    Ok(())
}

pub fn get(cx: &mut Context, args: Args) -> Result {
    let (array, index) = (cx.db.read::<Array>(args[1])?, index(args[2])?);
    cx.reply.bulk_or_null(array.and_then(|array| array.get(index)));
    Ok(())
}

pub fn get_many(cx: &mut Context, args: Args) -> Result {
    let array = cx.db.read::<Array>(args[1])?;
    cx.reply.array(args.len() - 2);
    for word in &args[2..] {
        let index = index(word)?;
        cx.reply.bulk_or_null(array.and_then(|array| array.get(index)));
    }
    Ok(())
}

pub fn get_range(cx: &mut Context, args: Args) -> Result {
    let (start, end) = (index(args[2])?, index(args[3])?);
    let (array, len) = (cx.db.read::<Array>(args[1])?, start.abs_diff(end) + 1);
    if len > LONGEST_RANGE {
        return Err(Error::text(format!("ERR range exceeds maximum of {LONGEST_RANGE} items")));
    }
    let indexes = (0..len).map(|step| if start <= end { start + step } else { start - step });
    cx.reply.array(len as usize);
    for value in with_gaps(indexes, array.into_iter().flat_map(|array| array.between(start, end))) {
        cx.reply.bulk_or_null(value);
    }
    Ok(())
}

pub fn scan(cx: &mut Context, args: Args) -> Result {
    let (start, end) = (index(args[2])?, index(args[3])?);
    let limit = match args[4..] {
        [] => usize::MAX,
        [option, value] if option.is("LIMIT") => limit(value)?,
        [_, _] => return Err(Error::SYNTAX),
        _ => return Err(Error::wrong_arity("arscan")),
    };
    let elements = cx.db.read::<Array>(args[1])?.into_iter().flat_map(|array| array.between(start, end));
    reply_elements(cx.reply, elements.take(limit), true);
    Ok(())
}

pub fn last_items(cx: &mut Context, args: Args) -> Result {
    let Ok(wanted @ 1..) = usize::try_from(args[2].integer_or(Error::new("ERR invalid COUNT"))?) else {
        cx.reply.array(0);
        return Ok(());
    };
    let is_latest_first = match args[3..] {
        [] => false,
        [option] if option.is("REV") => true,
        [_] => return Err(Error::SYNTAX),
        _ => return Err(Error::wrong_arity("arlastitems")),
    };
    let mut values = Vec::new();
    if let Some(array) = cx.db.read::<Array>(args[1])? {
        let latest = array.cursor.checked_sub(1).unwrap_or_else(|| array.extent() - 1);
        values.extend(array.backward_from(latest).take(wanted.min(array.count())));
    }
    if !is_latest_first {
        values.reverse();
    }
    cx.reply.array(values.len());
    values.into_iter().for_each(|value| cx.reply.bulk_or_null(value));
    Ok(())
}
