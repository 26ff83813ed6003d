//! Deleting, renaming, moving and copying keys.

use ruddle_engine::commands::{database, databases_for_peer};
use ruddle_engine::prelude::*;
use ruddle_keyspace::{DbIndex, Txn};
use ruddle_types::Entry;

const SAME_KEY: Error = Error::new("ERR source and destination objects are the same");

/// Copying more blocks than this takes long enough to hand the thread's other work to another.
const LARGEST_QUICK_COPY: usize = 10_000;

pub fn del(cx: &mut Context, args: Args) -> Result {
    let mut deleted = 0;
    for key in &args[1..] {
        deleted += usize::from(cx.db.delete(key));
    }
    cx.reply.count(deleted);
    Ok(())
}

fn rename_existing(db: &mut Txn, from: &[u8], to: &[u8]) {
    if from != to
        && let Some(mut entry) = db.take(from, Event::UNNAMED)
    {
        db.move_links(&mut entry, to);
        entry.set_key(to);
        db.put_relocated(entry, |db| {
            db.announce(from, Event::generic("rename_from"));
            db.announce(to, Event::generic("rename_to"));
        });
    }
}

pub fn rename(cx: &mut Context, args: Args) -> Result {
    cx.lock_links(args[1])?;
    cx.db.find::<Entry>(args[1])?.ok_or(Error::NO_SUCH_KEY)?;
    rename_existing(cx.db, args[1], args[2]);
    cx.reply.ok();
    Ok(())
}

pub fn renamenx(cx: &mut Context, args: Args) -> Result {
    cx.lock_links(args[1])?;
    cx.db.find::<Entry>(args[1])?.ok_or(Error::NO_SUCH_KEY)?;
    let is_free = !cx.db.exists(args[2]);
    if is_free {
        rename_existing(cx.db, args[1], args[2]);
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
    if cx.settings.cluster_enabled {
        return Err(Error::not_in_cluster("MOVE"));
    }
    let (key, target) = (args[1], database(cx.db.keyspace(), args[2])?);
    if target == cx.db.db() {
        return Err(SAME_KEY);
    }
    let can_move = cx.db.exists(key) && !in_db(cx.db, target, |db| db.exists(key));
    if can_move && let Some(entry) = cx.db.take(key, Event::UNNAMED) {
        in_db(cx.db, target, |db| db.put_relocated(entry, |_| {}));
        cx.db.announce(key, Event::generic("move_from"));
        in_db(cx.db, target, |db| db.announce(key, Event::generic("move_to")));
    }
    cx.reply.flag(can_move);
    Ok(())
}

pub fn copy_for_peer(args: Args, replica: Identity) -> Verdict {
    let indexes: Vec<_> = args[3..].windows(2).filter(|pair| pair[0].is("DB")).map(|pair| pair[1]).collect();
    databases_for_peer(&indexes, replica)
}

/// The copy shares no memory with its source, so `maxmemory` counts what it takes after a restart or on a replica.
pub fn copy(cx: &mut Context, args: Args) -> Result {
    let (from, to, mut target, mut replace) = (args[1], args[2], cx.db.db(), false);
    let mut options = Options(&args[3..]);
    while let Some(keyword) = options.keyword() {
        match &*keyword {
            b"REPLACE" => replace = true,
            b"DB" => target = database(cx.db.keyspace(), options.value()?)?,
            _ => return Err(Error::SYNTAX),
        }
    }
    if (from, target) == (to, cx.db.db()) {
        return Err(SAME_KEY);
    }
    let source = cx.db.read::<Entry>(from)?.cloned();
    let can_copy = source.is_some() && (replace || !in_db(cx.db, target, |db| db.exists(to)));
    cx.reply.flag(can_copy);
    if can_copy && let Some(mut entry) = source {
        if entry.free_effort() > LARGEST_QUICK_COPY {
            cx.db.keyspace().run_blocking(|| entry.unshare());
        } else {
            entry.unshare();
        }
        if let Some(value) = entry.related_mut() {
            value.unlink();
        }
        entry.set_key(to);
        in_db(cx.db, target, |db| db.put_relocated(entry, |db| db.announce(to, Event::generic("copy_to"))));
    }
    Ok(())
}
