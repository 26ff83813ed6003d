//! `DEBUG RELOAD` and `DEBUG LOADAOF`.

use ruddle_engine::server_prelude::*;
use ruddle_keyspace::Free;
use ruddle_persist::FileError;
use ruddle_persist::aof::Phase;
use ruddle_script::Collision;

use crate::Durability;
use crate::jobs::Job;
use crate::loader::{Duplicates, leave_unlogged};
use crate::save::save_failed;

pub fn reload(cx: &mut ServerContext, args: Args) -> Result {
    let (mut saves, mut flushes, mut duplicates) = (true, true, Duplicates::Refuse);
    let mut options = Options(&args[2..]);
    while let Some(keyword) = options.keyword() {
        match &*keyword {
            b"NOSAVE" => saves = false,
            b"NOFLUSH" => flushes = false,
            b"MERGE" => duplicates = Duplicates::Replace,
            _ => return Err(Error::new("ERR DEBUG RELOAD only supports the MERGE, NOFLUSH and NOSAVE options.")),
        }
    }
    let durability = cx.engine.service::<Durability>();
    take_turn(cx, &durability, &[Job::Save])?;
    if saves {
        durability.save_and_hold(cx).map_err(save_failed)?;
    } else if let Some(replication) = durability.replication() {
        replication.forget_history();
        cx.engine.keyspace.log().note_gap();
    }
    replace_data(cx, &durability, flushes, |cx| durability.load_rdb(cx, duplicates).map(|_| ()))
}

pub fn load_aof(cx: &mut ServerContext, _: Args) -> Result {
    let durability = cx.engine.service::<Durability>();
    take_turn(cx, &durability, &[])?;
    let shared = durability.files.open_folder(&cx.settings).map_err(load_failed)?;
    let mut folder = shared.lock();
    cx.db.lock_all();
    if durability.journal.status().phase == Phase::AwaitingRewrite {
        durability.rewrite(cx, &mut folder).map_err(load_failed)?;
    }
    durability.journal.write().map_err(FileError::io(folder.path())).map_err(load_failed)?;
    replace_data(cx, &durability, true, |cx| durability.load_aof(cx, &folder))
}

fn take_turn(cx: &mut ServerContext, durability: &Durability, cancelling: &[Job]) -> Result {
    if cx.origin != Origin::Client {
        return Err(Error::new("ERR Command not allowed inside a transaction"));
    }
    if let Some(loading) = cx.engine.conditions.error(Condition::Loading) {
        return Err(loading);
    }
    cx.db.take_global_lock()?;
    if let Some(inconsistent) = cx.engine.conditions.error(Condition::Inconsistent) {
        return Err(inconsistent);
    }
    durability.cancel(cancelling);
    durability.await_turn();
    Ok(())
}

fn replace_data(
    cx: &mut ServerContext,
    durability: &Durability,
    flushes: bool,
    load: impl FnOnce(&mut ServerContext) -> std::result::Result<(), FileError>,
) -> Result {
    let keyspace = &durability.engine.keyspace;
    cx.db.lock_all();
    let unsaved = keyspace.totals().changes - durability.jobs.lock().saved_changes;
    if flushes {
        let emptied = durability.scripting.load_libraries(&[b""; 0], Collision::Flush);
        emptied.map_err(|error| Error::text(format!("ERR {error}")))?;
        cx.db.flush(None, Free::BeforeReturning);
    } else {
        // This changes no key, and tells clients that cache keys that any may have changed.
        cx.db.swap(cx.db.db(), cx.db.db());
    }
    leave_unlogged(cx);
    let outcome = keyspace.run_blocking(|| load(cx));
    durability.jobs.lock().saved_changes = keyspace.totals().changes - unsaved;
    outcome.map_err(load_failed)?;
    cx.reply.ok();
    Ok(())
}

fn load_failed(error: FileError) -> Error {
    Error::text(format!("ERR cannot load {error}"))
}
