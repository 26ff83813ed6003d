//! Reading fields.

use ruddle_engine::prelude::*;
use ruddle_types::hash::{Field, LiveHash};
use ruddle_types::{Hash, Kind};

use crate::sampling::Sample;
use crate::scan::scan_collection;

#[inline]
fn value_of<'a>(hash: Option<LiveHash<'a>>, name: &[u8]) -> Option<&'a [u8]> {
    Some(hash?.get(name)?.value)
}

pub fn hget(cx: &mut Context, args: Args) -> Result {
    cx.reply.bulk_or_null(value_of(cx.db.read_hash(args[1])?, args[2]));
    Ok(())
}

pub fn hmget(cx: &mut Context, args: Args) -> Result {
    let hash = cx.db.read_hash(args[1])?;
    cx.reply.array(args.len() - 2);
    for name in &args[2..] {
        cx.reply.bulk_or_null(value_of(hash, name));
    }
    Ok(())
}

pub fn hexists(cx: &mut Context, args: Args) -> Result {
    cx.reply.flag(value_of(cx.db.read_hash(args[1])?, args[2]).is_some());
    Ok(())
}

pub fn hstrlen(cx: &mut Context, args: Args) -> Result {
    cx.reply.count(value_of(cx.db.read_hash(args[1])?, args[2]).map_or(0, <[u8]>::len));
    Ok(())
}

pub fn hlen(cx: &mut Context, args: Args) -> Result {
    cx.reply.count(cx.db.read_hash(args[1])?.map_or(0, LiveHash::len));
    Ok(())
}

pub fn hgetall(cx: &mut Context, args: Args) -> Result {
    let hash = cx.db.read_hash(args[1])?;
    cx.reply.map(hash.map_or(0, LiveHash::len));
    if let Some(hash) = hash {
        hash.iter().for_each(|field| {
            cx.reply.bulk(field.name);
            cx.reply.bulk(field.value);
        });
    }
    Ok(())
}

/// Replies with one part of every field.
pub fn column(cx: &mut Context, key: &[u8], part: impl Fn(Field<'_>) -> &[u8]) -> Result {
    let hash = cx.db.read_hash(key)?;
    cx.reply.array(hash.map_or(0, LiveHash::len));
    if let Some(hash) = hash {
        hash.iter().for_each(|field| cx.reply.bulk(part(field)));
    }
    Ok(())
}

pub fn hrandfield(cx: &mut Context, args: Args) -> Result {
    if args.len() == 2 {
        cx.reply.bulk_or_null(cx.db.read_hash(args[1])?.and_then(LiveHash::random).map(|field| field.name));
        return Ok(());
    }
    let sample = Sample::parse(&args[2..], "WITHVALUES")?;
    let hash = cx.db.read_hash(args[1])?.filter(|hash| !hash.is_empty());
    sample.reply(cx.reply, cx.settings, hash, |reply, field| {
        reply.bulk(field.name);
        if sample.with_values {
            reply.bulk(field.value);
        }
    })
}

pub fn hscan(cx: &mut Context, args: Args) -> Result {
    let now = cx.db.field_time();
    scan_collection(cx, args, Kind::Hash, |hash: &Hash, cursor, page| {
        hash.scan(
            cursor,
            |field| if field.is_due(now) { page.pass_over() } else { page.offer(field.name, Some(field.value)) },
        )
    })
}
