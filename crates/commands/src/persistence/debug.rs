//! `DEBUG RELOAD` and `DEBUG LOADAOF`.

use ruddle_keyspace::Free;
use ruddle_persist::FileError;
use ruddle_persist::aof::Phase;
use ruddle_script::Collision;

use super::jobs::Job;
use super::loader::Duplicates;
use crate::engine::{Caller, Condition};
use crate::prelude::*;

pub fn reload(cx: &mut Context, args: Args) -> Result {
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
    take_turn(cx, &[Job::Save])?;
    if saves {
        cx.save_and_hold().map_err(|error| Error::text(format!("ERR cannot save {error}")))?;
    }
    if !saves {
        cx.engine.forget_history();
    }
    replace_data(cx, flushes, |cx| cx.load_rdb(duplicates).map(|_| ()))
}

pub fn load_aof(cx: &mut Context, _: Args) -> Result {
    take_turn(cx, &[])?;
    let persistence = &cx.engine.persistence;
    let shared = persistence.files.open_folder(&cx.settings).map_err(load_failed)?;
    let mut folder = shared.lock();
    cx.db.lock_all();
    if persistence.journal.status().phase == Phase::AwaitingRewrite {
        cx.rewrite(&mut folder, false).map_err(load_failed)?;
    }
    persistence.journal.write().map_err(FileError::io(folder.path())).map_err(load_failed)?;
    replace_data(cx, true, |cx| cx.load_aof(&folder))
}

fn take_turn(cx: &mut Context, cancelling: &[Job]) -> Result {
    if cx.caller != Caller::Client {
        return Err(Error::new("ERR Command not allowed inside a transaction"));
    }
    if let Some(loading) = cx.engine.conditions.error(Condition::Loading) {
        return Err(loading);
    }
    cx.db.widen()?;
    cx.engine.cancel(cancelling);
    cx.await_turn();
    Ok(())
}

fn replace_data(
    cx: &mut Context,
    flushes: bool,
    load: impl FnOnce(&mut Context) -> std::result::Result<(), FileError>,
) -> Result {
    let engine = cx.engine;
    cx.db.lock_all();
    let unsaved = engine.keyspace.totals().changes - engine.persistence.jobs.lock().saved_changes;
    cx.invalidate_everything();
    if flushes {
        cx.db.flush(|_| true, Free::BeforeReturning);
        engine.load_libraries(&[b""; 0], Collision::Flush)?;
    }
    let outcome = engine.keyspace.run_blocking(|| load(cx));
    engine.persistence.jobs.lock().saved_changes = engine.keyspace.totals().changes - unsaved;
    // The changes that were counted must not put this command into the log.
    let was_muted = cx.db.mute_log(true);
    cx.db.log_as(&[b"DEBUG"]);
    cx.db.mute_log(was_muted);
    outcome.map_err(load_failed)?;
    cx.reply.ok();
    Ok(())
}

fn load_failed(error: FileError) -> Error {
    Error::text(format!("ERR cannot load {error}"))
}
