//! Strings as numbers.

use ruddle_engine::prelude::*;
use ruddle_keyspace::NewDeadline;
use ruddle_text::LongDouble;
use ruddle_types::Str;

use super::set::log_set;

#[inline]
pub fn add(cx: &mut Context, key: &[u8], amount: i64) -> Result {
    let mut string = cx.db.edit_or_create::<Str>(key)?;
    let old = if string.is_new() { 0 } else { string.bytes().integer()? };
    let new = old.checked_add(amount).ok_or(Error::OVERFLOW)?;
    string.set_integer(new);
    string.record(Event::string("incrby"), 1);
    cx.reply.integer(new);
    Ok(())
}

pub fn incrby(cx: &mut Context, args: Args) -> Result {
    add(cx, args[1], args[2].integer()?)
}

pub fn decrby(cx: &mut Context, args: Args) -> Result {
    add(cx, args[1], args[2].integer()?.checked_neg().ok_or(Error::new("ERR decrement would overflow"))?)
}

pub fn incrbyfloat(cx: &mut Context, args: Args) -> Result {
    let mut string = cx.db.edit_or_create::<Str>(args[1])?;
    let old =
        if string.is_new() { LongDouble::ZERO } else { LongDouble::parse(string.bytes()).ok_or(Error::NOT_FLOAT)? };
    let amount = LongDouble::parse(args[2]).ok_or(Error::NOT_FLOAT)?;
    let text = old.checked_add(amount).ok_or(Error::NOT_FINITE)?.to_text();
    string.set_float(&text);
    string.record(Event::string("incrbyfloat"), 1);
    drop(string);
    log_set(cx, args[1], &text, NewDeadline::Keep);
    cx.reply.bulk(text);
    Ok(())
}
