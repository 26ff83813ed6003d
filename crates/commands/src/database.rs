//! Commands on whole databases.

use ruddle_keyspace::{DbIndex, Free};

use crate::prelude::*;

pub fn commands() -> Vec<Spec> {
    let flush = |name, handler| {
        Spec::new(name, -1, WRITE | WIDE, handler)
            .peers(Peers::ALL)
            .acl(Acl::KEYSPACE | Acl::DANGEROUS)
            .tips("request_policy:all_shards response_policy:all_succeeded")
    };
    vec![
        Spec::new("dbsize", 1, READONLY | FAST | WIDE, dbsize)
            .acl(Acl::KEYSPACE)
            .tips("request_policy:all_shards response_policy:agg_sum")
            .doc("1.0.0", "", "Counts the keys of the selected database."),
        flush("flushdb", flushdb).doc("1.0.0", "[<ASYNC|SYNC>]", "Deletes all keys of the selected database."),
        flush("flushall", flushall).doc("1.0.0", "[<ASYNC|SYNC>]", "Deletes all keys of all databases."),
        Spec::new("swapdb", 3, WRITE | FAST | WIDE, swapdb)
            .peers_by(Peers::ALL, |args, replica| for_peer(&args[1..], replica))
            .acl(Acl::KEYSPACE | Acl::DANGEROUS)
            .doc("4.0.0", "index1 index2", "Exchanges the contents of two databases."),
    ]
}

fn db_number(argument: &[u8]) -> Result<i64> {
    argument.integer_in(i32::MIN.into()..=i32::MAX.into())
}

pub fn db_argument(cx: &Context, argument: &[u8]) -> Result<DbIndex> {
    cx.engine.keyspace.db(db_number(argument)?).ok_or(Error::NO_SUCH_DB)
}

/// A replica can apply a command that names these databases only if it has them.
pub fn for_peer(indexes: Args, replica: Identity) -> Verdict {
    let mut indexes = indexes.iter().map(|index| ruddle_text::parse_u64(index));
    Verdict::send_if(indexes.all(|index| index.is_some_and(|index| replica.has_database(index))))
}

fn dbsize(cx: &mut Context, _: Args) -> Result {
    cx.reply.count(cx.db.key_count());
    Ok(())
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

fn flush(cx: &mut Context, chosen: impl Fn(DbIndex) -> bool, free: Free) {
    let keyspace = &cx.engine.keyspace;
    cx.db.lock_all();
    if keyspace.dbs().any(|db| chosen(db) && keyspace.census(db).keys > 0) {
        cx.note_flush();
    }
    cx.db.flush(chosen, free);
}

fn flushdb(cx: &mut Context, args: Args) -> Result {
    let selected = cx.db.db();
    flush(cx, |db| db == selected, free_option(args)?);
    cx.invalidate_everything();
    cx.reply.ok();
    Ok(())
}

fn flushall(cx: &mut Context, args: Args) -> Result {
    flush(cx, |_| true, free_option(args)?);
    cx.invalidate_everything();
    // Saving commits, and the command must be in the log by then.
    cx.db.log_if_needed(args);
    cx.save_after_flush();
    cx.reply.ok();
    Ok(())
}

fn swapdb(cx: &mut Context, args: Args) -> Result {
    cx.refuse_in_cluster("SWAPDB")?;
    let first = db_number(args[1]).map_err(|_| Error::new("ERR invalid first DB index"))?;
    let second = db_number(args[2]).map_err(|_| Error::new("ERR invalid second DB index"))?;
    let (first, second) = cx.engine.keyspace.db(first).zip(cx.engine.keyspace.db(second)).ok_or(Error::NO_SUCH_DB)?;
    cx.db.swap(first, second);
    cx.invalidate_everything();
    cx.reply.ok();
    Ok(())
}
