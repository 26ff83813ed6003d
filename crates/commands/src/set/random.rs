//! Random members of a set.

use ruddle_engine::prelude::*;
use ruddle_types::Set;

use super::members::write_members;
use crate::sampling::{Population, Sample};

const POPPED: Event = Event::set("spop");

/// The most members in one logged `SREM`.
const LOGGED_BATCH: usize = 1024;

pub fn srandmember(cx: &mut Context, args: Args) -> Result {
    match args.len() {
        2 => cx.reply.bulk_or_null(cx.db.read::<Set>(args[1])?.and_then(Set::random)),
        3 => {
            let sample = Sample::parse(&args[2..], "")?;
            sample.reply(cx.reply, cx.settings, cx.db.read::<Set>(args[1])?, |reply, member| reply.bulk(member))?;
        }
        _ => return Err(Error::SYNTAX),
    }
    Ok(())
}

pub fn spop(cx: &mut Context, args: Args) -> Result {
    match *args {
        [_, key] => pop_one(cx, key),
        [_, key, count] => pop_several(cx, key, count.at_least(0, Error::NEGATIVE)?),
        _ => Err(Error::SYNTAX),
    }
}

fn pop_one(cx: &mut Context, key: &[u8]) -> Result {
    let member = cx.db.find::<Set>(key)?.and_then(Set::random).map(|member| member.to_vec());
    cx.reply.bulk_or_null(member.as_ref());
    remove(cx, key, member.as_slice())
}

fn pop_several(cx: &mut Context, key: &[u8], count: usize) -> Result {
    let set = cx.db.find::<Set>(key)?;
    if let Some(set) = set.filter(|set| count < set.len()) {
        let members: Vec<_> = set.distinct(count).iter().map(|member| member.to_vec()).collect();
        cx.reply.set(count);
        for member in &members {
            cx.reply.bulk(member);
        }
        return remove(cx, key, &members);
    }
    write_members(cx.reply, set);
    if set.is_some() {
        cx.db.announce(key, POPPED);
        cx.db.delete(key);
        cx.db.log_as(&[b"DEL", key]);
    }
    Ok(())
}

fn remove(cx: &mut Context, key: &[u8], members: &[Vec<u8>]) -> Result {
    if let Some(mut set) = cx.db.edit::<Set>(key)? {
        for member in members {
            set.remove(member);
        }
        set.record(POPPED, members.len());
    }
    if cx.db.is_logging() {
        for batch in members.chunks(LOGGED_BATCH) {
            cx.db.log_as(&[b"SREM", key].into_iter().chain(batch.iter().map(Vec::as_slice)).collect::<Vec<_>>());
        }
    }
    Ok(())
}
