//! Random members of a set.

use ruddle_engine::prelude::*;
use ruddle_types::Set;

use super::members::write_members;
use crate::sampling::Sample;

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
    if cx.db.find::<Set>(key)?.is_none() {
        cx.reply.null();
    }
    pop(cx, key, 1)
}

fn pop_several(cx: &mut Context, key: &[u8], count: usize) -> Result {
    let set = cx.db.find::<Set>(key)?;
    if set.is_some_and(|set| count < set.len()) {
        cx.reply.set(count);
        return pop(cx, key, count);
    }
    write_members(cx.reply, set);
    if set.is_some() {
        cx.db.announce(key, POPPED);
        cx.db.delete(key);
        cx.db.log_as(&[b"DEL", key]);
    }
    Ok(())
}

/// Removes so many members, and replies with each.
fn pop(cx: &mut Context, key: &[u8], count: usize) -> Result {
    let (is_logging, mut logged) = (cx.db.is_logging(), Vec::new());
    if let Some(mut set) = cx.db.edit::<Set>(key)? {
        if count > 0 {
            set.pop(count, |member| {
                cx.reply.bulk(member);
                logged.extend(is_logging.then(|| member.to_vec()));
            });
        }
        set.record(POPPED, count);
    }
    for batch in logged.chunks(LOGGED_BATCH) {
        cx.db.log_as(&[b"SREM", key].into_iter().chain(batch.iter().map(Vec::as_slice)).collect::<Vec<_>>());
    }
    Ok(())
}
