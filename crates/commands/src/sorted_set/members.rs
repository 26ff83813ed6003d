//! Commands that name members.

use ruddle_engine::prelude::*;
use ruddle_resp::Reply;
use ruddle_text::DoubleText;
use ruddle_types::{Kind, SortedSet};

use super::{Order, write_score};
use crate::sampling::{Population, Sample};
use crate::scan::scan_collection;

pub fn zcard(cx: &mut Context, args: Args) -> Result {
    cx.reply.count(cx.db.read::<SortedSet>(args[1])?.map_or(0, SortedSet::len));
    Ok(())
}

fn write_score_of(reply: &mut Reply, set: Option<&SortedSet>, member: &[u8]) {
    match set.and_then(|set| set.score(member)) {
        Some(score) => write_score(reply, score),
        None => reply.null(),
    }
}

pub fn zscore(cx: &mut Context, args: Args) -> Result {
    write_score_of(cx.reply, cx.db.read(args[1])?, args[2]);
    Ok(())
}

pub fn zmscore(cx: &mut Context, args: Args) -> Result {
    let set = cx.db.read(args[1])?;
    cx.reply.array(args.len() - 2);
    for member in &args[2..] {
        write_score_of(cx.reply, set, member);
    }
    Ok(())
}

pub fn rank(cx: &mut Context, args: Args, order: Order) -> Result {
    let with_score = match &args[3..] {
        [] => false,
        [option] if option.is("WITHSCORE") => true,
        [_] => return Err(Error::SYNTAX),
        _ => return Err(Error::wrong_arity(if order == Order::Ascending { "zrank" } else { "zrevrank" })),
    };
    let found = cx.db.read::<SortedSet>(args[1])?.and_then(|set| {
        let (rank, score) = set.rank(args[2])?;
        Some((if order == Order::Ascending { rank } else { set.len() - 1 - rank }, score))
    });
    match found {
        Some((rank, score)) if with_score => {
            cx.reply.array(2);
            cx.reply.count(rank);
            write_score(cx.reply, score);
        }
        Some((rank, _)) => cx.reply.count(rank),
        None if with_score => cx.reply.null_array(),
        None => cx.reply.null(),
    }
    Ok(())
}

pub fn zrem(cx: &mut Context, args: Args) -> Result {
    let mut removed = 0;
    if let Some(mut set) = cx.db.edit::<SortedSet>(args[1])? {
        for member in &args[2..] {
            removed += usize::from(set.remove(member).is_some());
        }
        set.record(Event::sorted_set("zrem"), removed);
    }
    cx.reply.count(removed);
    Ok(())
}

pub fn zrandmember(cx: &mut Context, args: Args) -> Result {
    if args.len() == 2 {
        cx.reply.bulk_or_null(cx.db.read::<SortedSet>(args[1])?.and_then(Population::draw).map(|(member, _)| member));
        return Ok(());
    }
    let sample = Sample::parse(&args[2..], "WITHSCORES")?;
    sample.reply(cx.reply, cx.settings, cx.db.read::<SortedSet>(args[1])?, |reply, (member, score)| {
        reply.bulk(member);
        if sample.with_values {
            write_score(reply, score);
        }
    })
}

pub fn zscan(cx: &mut Context, args: Args) -> Result {
    scan_collection(cx, args, Kind::SortedSet, |set: &SortedSet, cursor, page| {
        set.scan(cursor, |member, score| page.offer(member, Some(DoubleText::new(score).as_bytes())))
    })
}
