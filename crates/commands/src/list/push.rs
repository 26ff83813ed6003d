//! Adding elements at the ends of lists, from the request or from another list.

use std::borrow::Cow;
use std::iter::once;

use ruddle_engine::prelude::*;
use ruddle_keyspace::Edit;
use ruddle_resp::Reply;
use ruddle_types::List;
use ruddle_types::list::{End, ListLimit};
use smallvec::SmallVec;

use super::{parse_end, pop};

#[inline]
fn event(end: End) -> Event {
    Event::list(if end == End::Left { "lpush" } else { "rpush" })
}

/// Returns the new length.
#[inline]
fn push_all(mut list: Edit<List>, end: End, elements: Args, limit: ListLimit) -> usize {
    list.push(end, elements.iter().copied(), limit);
    list.record(event(end), elements.len());
    list.len()
}

#[inline]
pub fn push(cx: &mut Context, args: Args, end: End) -> Result {
    cx.reply.count(push_all(cx.db.edit_or_create(args[1])?, end, &args[2..], cx.settings.list_limit()));
    Ok(())
}

pub fn pushx(cx: &mut Context, args: Args, end: End) -> Result {
    let len = match cx.db.edit(args[1])? {
        Some(list) => push_all(list, end, &args[2..], cx.settings.list_limit()),
        None => 0,
    };
    cx.reply.count(len);
    Ok(())
}

/// Moves an element from the first key to the second and replies with it. Returns whether there was one.
fn transfer(cx: &mut Context, args: Args, from: End, to: End) -> Result<bool> {
    let (source, destination, limit) = (args[1], args[2], cx.settings.list_limit());
    let outermost = cx.db.find::<List>(source)?.and_then(|list| list.iter_from(from, 0).next());
    let Some(element) = outermost.map(Cow::into_owned) else { return Ok(false) };
    let mut list = cx.db.edit_or_create::<List>(destination)?;
    if source == destination {
        list.trim(from, 1, limit);
        list.push(to, once(&*element), limit);
        list.record(event(to), 1);
        list.announce(pop::event(from));
    } else {
        push_all(list, to, &[&element], limit);
        let mut list = cx.db.edit::<List>(source)?.expect("the source was just read");
        list.trim(from, 1, limit);
        list.record_uncounted(pop::event(from));
    }
    cx.reply.bulk(element);
    Ok(true)
}

fn transfer_now(cx: &mut Context, args: Args, from: End, to: End) -> Result {
    if !transfer(cx, args, from, to)? {
        cx.reply.null();
    }
    Ok(())
}

/// It is logged as the command that does not block, whose name lacks the `B` and which has no timeout.
fn transfer_or_wait(cx: &mut Context, args: Args, from: End, to: End) -> Result {
    let last = args.len() - 1;
    let timeout = args[last].timeout_seconds(cx.db.now())?;
    if transfer(cx, args, from, to)? {
        let mut logged = SmallVec::<[&[u8]; 5]>::from_slice(&args[..last]);
        logged[0] = &args[0][1..];
        cx.db.log_as(&logged);
    } else {
        pop::wait(cx, &args[1..2], timeout, args, Reply::null);
    }
    Ok(())
}

pub fn lmove(cx: &mut Context, args: Args) -> Result {
    transfer_now(cx, args, parse_end(args[3])?, parse_end(args[4])?)
}

pub fn blmove(cx: &mut Context, args: Args) -> Result {
    transfer_or_wait(cx, args, parse_end(args[3])?, parse_end(args[4])?)
}

pub fn rpoplpush(cx: &mut Context, args: Args) -> Result {
    transfer_now(cx, args, End::Right, End::Left)
}

pub fn brpoplpush(cx: &mut Context, args: Args) -> Result {
    transfer_or_wait(cx, args, End::Right, End::Left)
}
