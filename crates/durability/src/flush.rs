//! `FLUSHDB` and `FLUSHALL`, which also concern the files that still hold the keys.

use ruddle_engine::server_prelude::*;
use ruddle_keyspace::{DbIndex, Free};

use crate::Durability;

/// A flush is worth a save of all keys if it removes one in so many. That bounds the work for each key that is removed.
const MOST_SAVED_FOR_EACH_FLUSHED: i64 = 10;

/// A save of so few keys is worth it for any flush.
const FEW_KEYS: i64 = 10_000;

pub fn rows() -> Vec<Row> {
    let flush = |name, handler| {
        Row::server(name, -1, WRITE | GLOBAL_LOCK | ALL_SHARDS, handler)
            .peers(Peers::ALL)
            .acl(Acl::KEYSPACE | Acl::DANGEROUS)
            .tips("request_policy:all_shards response_policy:all_succeeded")
    };
    vec![
        flush("flushdb", flushdb).doc("1.0.0", "[<ASYNC|SYNC>]", "Deletes all keys of the selected database."),
        flush("flushall", flushall).doc("1.0.0", "[<ASYNC|SYNC>]", "Deletes all keys of all databases."),
    ]
}

/// The `ASYNC` or `SYNC` that may follow the name.
fn free_option(args: Args) -> Result<Free> {
    match args[1..] {
        [] => Ok(Free::BeforeReturning),
        [mode] if mode.is("SYNC") => Ok(Free::BeforeReturning),
        [mode] if mode.is("ASYNC") => Ok(Free::InBackground),
        _ => Err(Error::SYNTAX),
    }
}

/// Empties one database, or all.
fn flush(cx: &mut ServerContext, durability: &Durability, only: Option<DbIndex>, free: Free) {
    let keyspace = &cx.engine.keyspace;
    cx.db.lock_all();
    let keys_in = |only: Option<DbIndex>| -> i64 {
        keyspace.dbs().filter(|&db| only.is_none_or(|only| only == db)).map(|db| keyspace.census(db).keys).sum()
    };
    if keys_in(only) > 0 && keys_in(None) <= FEW_KEYS.max(keys_in(only) * MOST_SAVED_FOR_EACH_FLUSHED) {
        durability.save_before_flush(cx, if only.is_some() { "FLUSHDB" } else { "FLUSHALL" });
    }
    if keys_in(only) > 0 {
        durability.note_flush(cx);
    }
    cx.db.flush(only, free);
}

fn flushdb(cx: &mut ServerContext, args: Args) -> Result {
    let (durability, selected) = (cx.engine.service::<Durability>(), cx.db.db());
    flush(cx, &durability, Some(selected), free_option(args)?);
    cx.reply.ok();
    Ok(())
}

fn flushall(cx: &mut ServerContext, args: Args) -> Result {
    let durability = cx.engine.service::<Durability>();
    let free = free_option(args)?;
    flush(cx, &durability, None, free);
    // Saving commits, and the command must be in the log by then.
    cx.db.log_if_needed(args);
    durability.save_after_flush(cx, free);
    cx.reply.ok();
    Ok(())
}
