//! Taking elements from the ends of lists.

use std::time::Duration;

use ruddle_engine::Block;
use ruddle_engine::prelude::*;
use ruddle_keyspace::Awaited;
use ruddle_resp::Reply;
use ruddle_types::List;
use ruddle_types::list::{Elements, End};

use super::parse_end;
use crate::multi_pop::MultiPop;

#[inline]
pub fn event(end: End) -> Event {
    Event::list(if end == End::Left { "lpop" } else { "rpop" })
}

fn command(end: End) -> &'static [u8] {
    if end == End::Left { b"LPOP" } else { b"RPOP" }
}

/// Pops up to `count` elements, which `write` is given first. Returns how many, if the list exists.
#[inline]
fn take(
    cx: &mut Context,
    key: &[u8],
    end: End,
    count: usize,
    write: impl FnOnce(&mut Reply, std::iter::Take<Elements>),
) -> Result<Option<usize>> {
    let Some(mut list) = cx.db.edit::<List>(key)? else { return Ok(None) };
    let count = count.min(list.len());
    write(cx.reply, list.iter_from(end, 0).take(count));
    list.trim(end, count, cx.settings.list_limit());
    list.record(event(end), count);
    Ok(Some(count))
}

#[inline]
pub fn pop(cx: &mut Context, args: Args, end: End) -> Result {
    match *args {
        [_, key] => {
            if take(cx, key, end, 1, |reply, mut one| reply.bulk_or_null(one.next()))?.is_none() {
                cx.reply.null();
            }
        }
        [_, key, count] => {
            if take(cx, key, end, count.at_least(0, Error::NEGATIVE)?, |reply, all| reply.bulks(all))?.is_none() {
                cx.reply.null_array();
            }
        }
        _ => return Err(Error::wrong_arity(event(end).name)),
    }
    Ok(())
}

/// Waits until one of the keys holds a list, and then runs the request again.
pub fn wait(cx: &mut Context, keys: Args, timeout: Option<Duration>, retry: Args, nothing: fn(&mut Reply)) {
    cx.block(Block::on(keys, Awaited::List, timeout, retry), nothing);
}

pub fn bpop(cx: &mut Context, args: Args, end: End) -> Result {
    let (keys, timeout) = (&args[1..args.len() - 1], args[args.len() - 1].timeout_seconds(cx.db.now())?);
    for &key in keys {
        let write =
            |reply: &mut Reply, mut one: std::iter::Take<Elements>| reply.bulks([key, &one.next().unwrap_or_default()]);
        if take(cx, key, end, 1, write)?.is_some() {
            cx.db.log_as(&[command(end), key]);
            return Ok(());
        }
    }
    wait(cx, keys, timeout, args, Reply::null_array);
    Ok(())
}

/// Pops from the first list that exists, and returns whether one does.
fn pop_first(cx: &mut Context, request: &MultiPop<End>) -> Result<bool> {
    for &key in request.keys {
        let popped = take(cx, key, request.end, request.count, |reply, elements| {
            reply.array(2);
            reply.bulk(key);
            reply.bulks(elements);
        })?;
        if let Some(count) = popped {
            cx.db.log_as(&[command(request.end), key, itoa::Buffer::new().format(count).as_bytes()]);
            return Ok(true);
        }
    }
    Ok(false)
}

pub fn lmpop(cx: &mut Context, args: Args) -> Result {
    if !pop_first(cx, &MultiPop::parse(&args[1..], parse_end)?)? {
        cx.reply.null_array();
    }
    Ok(())
}

pub fn blmpop(cx: &mut Context, args: Args) -> Result {
    let (request, timeout) = (MultiPop::parse(&args[2..], parse_end)?, args[1].timeout_seconds(cx.db.now())?);
    if !pop_first(cx, &request)? {
        wait(cx, request.keys, timeout, args, Reply::null_array);
    }
    Ok(())
}
