//! Deleting, renaming, moving and copying keys.

use ruddle_keyspace::{DbIndex, Txn};
use ruddle_types::Entry;

use crate::database::db_argument;
use crate::prelude::*;

const SAME_KEY: Error = Error::new("ERR source and destination objects are the same");

/// Copying more blocks than this takes long enough to give the worker away.
const LARGEST_QUICK_COPY: usize = 10_000;

pub fn del(cx: &mut Context, args: Args) -> Result {
    cx.reply.count(args[1..].iter().filter(|key| cx.db.delete(key)).count());
    Ok(())
}

fn rename_existing(db: &mut Txn, from: &[u8], to: &[u8]) {
    if from != to
        && let Some(mut entry) = db.take(from, Event::UNNAMED)
    {
        entry.set_key(to);
        db.put_relocated(entry, |db| {
            db.announce(from, Event::generic("rename_from"));
            db.announce(to, Event::generic("rename_to"));
        });
    }
}

pub fn rename(cx: &mut Context, args: Args) -> Result {
    cx.db.find::<Entry>(args[1])?.ok_or(Error::NO_SUCH_KEY)?;
    rename_existing(&mut cx.db, args[1], args[2]);
    cx.reply.ok();
    Ok(())
}

pub fn renamenx(cx: &mut Context, args: Args) -> Result {
    cx.db.find::<Entry>(args[1])?.ok_or(Error::NO_SUCH_KEY)?;
    let is_free = !cx.db.exists(args[2]);
    if is_free {
        rename_existing(&mut cx.db, args[1], args[2]);
    }
    cx.reply.flag(is_free);
    Ok(())
}

fn in_db<T>(db: &mut Txn, other: DbIndex, work: impl FnOnce(&mut Txn) -> T) -> T {
    let selected = db.db();
    db.select(other);
    let result = work(db);
    db.select(selected);
    result
}

pub fn move_key(cx: &mut Context, args: Args) -> Result {
    cx.refuse_in_cluster("MOVE")?;
    let (key, target) = (args[1], db_argument(cx, args[2])?);
    if target == cx.db.db() {
        return Err(SAME_KEY);
    }
    let can_move = cx.db.exists(key) && !in_db(&mut cx.db, target, |db| db.exists(key));
    if can_move && let Some(entry) = cx.db.take(key, Event::UNNAMED) {
        in_db(&mut cx.db, target, |db| db.put_relocated(entry, |_| {}));
        cx.db.announce(key, Event::generic("move_from"));
        in_db(&mut cx.db, target, |db| db.announce(key, Event::generic("move_to")));
    }
    cx.reply.flag(can_move);
    Ok(())
}

pub fn copy_for_peer(args: Args, replica: Identity) -> Verdict {
    let indexes: Vec<_> = args[3..].windows(2).filter(|pair| pair[0].is("DB")).map(|pair| pair[1]).collect();
    crate::database::for_peer(&indexes, replica)
}

/// The copy shares no memory with its source, so `maxmemory` counts what it takes after a restart or on a replica.
pub fn copy(cx: &mut Context, args: Args) -> Result {
    let (from, to, mut target, mut replace) = (args[1], args[2], cx.db.db(), false);
    let mut options = Options(&args[3..]);
    while let Some(keyword) = options.keyword() {
        match &*keyword {
            b"REPLACE" => replace = true,
            b"DB" => target = db_argument(cx, options.value()?)?,
            _ => return Err(Error::SYNTAX),
        }
    }
    if (from, target) == (to, cx.db.db()) {
        return Err(SAME_KEY);
    }
    let source = cx.db.read::<Entry>(from)?.cloned();
    let copy = source.filter(|_| replace || !in_db(&mut cx.db, target, |db| db.exists(to)));
    cx.reply.flag(copy.is_some());
    if let Some(mut entry) = copy {
        match entry.free_effort() > LARGEST_QUICK_COPY {
            true => cx.engine.keyspace.run_blocking(|| entry.unshare()),
            false => entry.unshare(),
        }
        entry.set_key(to);
        in_db(&mut cx.db, target, |db| db.put_relocated(entry, |db| db.announce(to, Event::generic("copy_to"))));
    }
    Ok(())
}
