//! Adding, removing and looking for the members of a set.

use ruddle_engine::prelude::*;
use ruddle_resp::Reply;
use ruddle_types::{Kind, Set};

use crate::scan::scan_collection;

const ADDED: Event = Event::set("sadd");
const REMOVED: Event = Event::set("srem");

pub fn sadd(cx: &mut Context, args: Args) -> Result {
    let added = add(cx, args[1], &args[2..])?;
    cx.reply.count(added);
    Ok(())
}

fn add(cx: &mut Context, key: &[u8], members: Args) -> Result<usize> {
    let (mut edit, limits) = (cx.db.edit_or_create::<Set>(key)?, cx.settings.set_limits());
    let set = &mut *edit;
    set.reserve(members[0], members.len(), limits);
    let added = set.insert_all(members, limits);
    edit.record(ADDED, added);
    Ok(added)
}

pub fn srem(cx: &mut Context, args: Args) -> Result {
    let removed = remove(cx, args[1], &args[2..])?;
    cx.reply.count(removed);
    Ok(())
}

fn remove(cx: &mut Context, key: &[u8], members: Args) -> Result<usize> {
    let Some(mut set) = cx.db.edit::<Set>(key)? else { return Ok(0) };
    let mut removed = 0;
    for member in members {
        removed += usize::from(set.remove(member));
    }
    set.record(REMOVED, removed);
    Ok(removed)
}

pub fn smove(cx: &mut Context, args: Args) -> Result {
    let (source, destination, member) = (args[1], args[2], &args[3..]);
    let present = cx.db.find::<Set>(source)?.map(|set| set.contains(member[0]));
    if present.is_some() {
        cx.db.find::<Set>(destination)?;
    }
    if present == Some(true) && source != destination {
        remove(cx, source, member)?;
        add(cx, destination, member)?;
    }
    cx.reply.flag(present == Some(true));
    Ok(())
}

pub fn scard(cx: &mut Context, args: Args) -> Result {
    cx.reply.count(cx.db.read::<Set>(args[1])?.map_or(0, Set::len));
    Ok(())
}

pub fn sismember(cx: &mut Context, args: Args) -> Result {
    cx.reply.flag(cx.db.read::<Set>(args[1])?.is_some_and(|set| set.contains(args[2])));
    Ok(())
}

pub fn smismember(cx: &mut Context, args: Args) -> Result {
    let set = cx.db.read::<Set>(args[1])?;
    cx.reply.array(args.len() - 2);
    for member in &args[2..] {
        cx.reply.flag(set.is_some_and(|set| set.contains(member)));
    }
    Ok(())
}

pub fn smembers(cx: &mut Context, args: Args) -> Result {
    write_members(cx.reply, cx.db.read(args[1])?);
    Ok(())
}

pub fn write_members(reply: &mut Reply, set: Option<&Set>) {
    reply.set(set.map_or(0, Set::len));
    if let Some(set) = set {
        set.iter().for_each(|member| reply.bulk(member));
    }
}

pub fn sscan(cx: &mut Context, args: Args) -> Result {
    scan_collection(cx, args, Kind::Set, |set: &Set, cursor, page| set.scan(cursor, |member| page.offer(&member, None)))
}
