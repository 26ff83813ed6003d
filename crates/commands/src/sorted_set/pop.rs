//! Taking the lowest or highest members out of a sorted set, at once or when there are some.

use std::time::Duration;

use ruddle_engine::Block;
use ruddle_engine::prelude::*;
use ruddle_keyspace::Awaited;
use ruddle_resp::Reply;
use ruddle_types::SortedSet;

use super::{Order, write_scored};
use crate::multi_pop::MultiPop;

/// How a reply arranges the members and their scores.
#[derive(Clone, Copy)]
enum Layout {
    /// `[member, score]`
    Flat,
    /// `[[member, score], ...]`, which is flat in RESP2.
    Pairs,
    /// `[key, member, score]`
    KeyFlat,
    /// `[key, [[member, score], ...]]`
    KeyNested,
}

impl Layout {
    fn write<'a>(self, reply: &mut Reply, key: &[u8], members: impl ExactSizeIterator<Item = (&'a [u8], f64)>) {
        match self {
            Self::Flat => reply.array(2),
            Self::Pairs => reply.pairs(members.len()),
            Self::KeyFlat => {
                reply.array(3);
                reply.bulk(key);
            }
            Self::KeyNested => {
                reply.array(2);
                reply.bulk(key);
                reply.array(members.len());
            }
        }
        for (member, score) in members {
            match self {
                Self::Flat | Self::KeyFlat => {}
                Self::Pairs => reply.pair(),
                Self::KeyNested => reply.array(2),
            }
            write_scored(reply, member, score);
        }
    }
}

/// Pops from the first sorted set that exists, and returns whether one does. It is logged as a plain pop.
fn pop_first(cx: &mut Context, request: &MultiPop<Order>, layout: Layout) -> Result<bool> {
    let name = if request.end == Order::Ascending { "zpopmin" } else { "zpopmax" };
    for &key in request.keys {
        let Some(mut set) = cx.db.edit::<SortedSet>(key)? else { continue };
        let ranks = request.end.select(0..set.len(), 0, request.count);
        match request.end {
            Order::Ascending => layout.write(cx.reply, key, set.range(ranks.clone())),
            Order::Descending => layout.write(cx.reply, key, set.range(ranks.clone()).rev()),
        }
        if !ranks.is_empty() {
            set.remove_ranks(ranks.clone());
            set.record(Event::sorted_set(name), ranks.len());
            drop(set);
            cx.db.log_as(&[name.as_bytes(), key, itoa::Buffer::new().format(ranks.len()).as_bytes()]);
        }
        return Ok(true);
    }
    Ok(false)
}

fn pop_or_wait(
    cx: &mut Context,
    args: Args,
    request: &MultiPop<Order>,
    layout: Layout,
    timeout: Option<Duration>,
) -> Result {
    if !pop_first(cx, request, layout)? {
        cx.block(Block::on(request.keys, Awaited::SortedSet, timeout, args), Reply::null_array);
    }
    Ok(())
}

fn parse_end(word: &[u8]) -> Result<Order> {
    if word.is("MIN") {
        Ok(Order::Ascending)
    } else if word.is("MAX") {
        Ok(Order::Descending)
    } else {
        Err(Error::SYNTAX)
    }
}

pub fn zpop(cx: &mut Context, args: Args, end: Order) -> Result {
    let (count, layout) = match args[2..] {
        [] => (1, Layout::Flat),
        [count] => (count.at_least(0, Error::NEGATIVE)?, Layout::Pairs),
        _ => return Err(Error::SYNTAX),
    };
    if !pop_first(cx, &MultiPop { keys: &args[1..2], end, count }, layout)? {
        cx.reply.array(0);
    }
    Ok(())
}

pub fn bzpop(cx: &mut Context, args: Args, end: Order) -> Result {
    let last = args.len() - 1;
    let timeout = args[last].timeout_seconds(cx.db.now())?;
    pop_or_wait(cx, args, &MultiPop { keys: &args[1..last], end, count: 1 }, Layout::KeyFlat, timeout)
}

pub fn zmpop(cx: &mut Context, args: Args) -> Result {
    if !pop_first(cx, &MultiPop::parse(&args[1..], parse_end)?, Layout::KeyNested)? {
        cx.reply.null_array();
    }
    Ok(())
}

pub fn bzmpop(cx: &mut Context, args: Args) -> Result {
    let (request, timeout) = (MultiPop::parse(&args[2..], parse_end)?, args[1].timeout_seconds(cx.db.now())?);
    pop_or_wait(cx, args, &request, Layout::KeyNested, timeout)
}
