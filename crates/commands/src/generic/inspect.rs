//! Facts about keys.

use ruddle_engine::prelude::*;
use ruddle_resp::Reply;
use ruddle_types::Entry;

pub fn exists(cx: &mut Context, args: Args) -> Result {
    let mut found = 0;
    for key in &args[1..] {
        found += usize::from(cx.db.inspect(key).is_some());
    }
    cx.reply.count(found);
    Ok(())
}

/// This is a use of the keys even for a client that has asked for `NO-TOUCH`.
pub fn touch(cx: &mut Context, args: Args) -> Result {
    let was_touching = cx.db.set_touching(true);
    let mut found = 0;
    for key in &args[1..] {
        found += usize::from(matches!(cx.db.read::<Entry>(key), Ok(Some(_))));
    }
    cx.reply.count(found);
    cx.db.set_touching(was_touching);
    Ok(())
}

pub fn type_name(cx: &mut Context, args: Args) -> Result {
    cx.reply.simple(cx.db.inspect(args[1]).map_or("none", |entry| entry.kind().name()));
    Ok(())
}

pub fn encoding(cx: &mut Context, args: Args) -> Result {
    cx.reply.bulk_or_null(cx.db.inspect(args[2]).map(Entry::encoding));
    Ok(())
}

/// Values are never shared between keys in a way that clients can see.
pub fn refcount(cx: &mut Context, args: Args) -> Result {
    integer_or_null(cx.reply, cx.db.inspect(args[2]).map(|_| 1))
}

pub fn idletime(cx: &mut Context, args: Args) -> Result {
    let (tracking, now) = (cx.db.tracking(), cx.db.now());
    let seconds = cx.db.inspect(args[2]).map(|entry| tracking.idle_seconds(entry.access(), now));
    let seconds = seconds.map(|it| it.ok_or_else(|| untracked("selected, idle time"))).transpose()?;
    integer_or_null(cx.reply, seconds.map(i64::from))
}

pub fn freq(cx: &mut Context, args: Args) -> Result {
    let (tracking, now) = (cx.db.tracking(), cx.db.now());
    let count = cx.db.inspect(args[2]).map(|entry| tracking.frequency(entry.access(), now));
    let count = count.map(|it| it.ok_or_else(|| untracked("not selected, access frequency"))).transpose()?;
    integer_or_null(cx.reply, count.map(i64::from))
}

fn untracked(what: &str) -> Error {
    Error::text(format!(
        "ERR An LFU maxmemory policy is {what} not tracked. Please note that when switching between policies at \
         runtime LRU and LFU data will take some time to adjust."
    ))
}

fn integer_or_null(reply: &mut Reply, number: Option<i64>) -> Result {
    match number {
        Some(number) => reply.integer(number),
        None => reply.null(),
    }
    Ok(())
}
