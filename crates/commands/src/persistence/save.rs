//! The commands that start a save or a rewrite, and the saves that `SHUTDOWN` and `FLUSHALL` make.

use ruddle_config::ShutdownFlags;
use ruddle_keyspace::Txn;
use ruddle_persist::FileError;
use ruddle_persist::aof::Phase;

use super::image::{Image, Walker};
use super::jobs::Job;
use crate::engine::{Caller, Condition};
use crate::prelude::*;

const SAVING: Error = Error::new("ERR Background save already in progress");
const REWRITING: Error = Error::new(
    "ERR Another child process is active (AOF?): can't BGSAVE right now. Use BGSAVE SCHEDULE in order to schedule a \
     BGSAVE whenever possible.",
);

pub fn save(cx: &mut Context, _: Args) -> Result {
    if cx.engine.persistence.jobs.lock().is_running(Job::Save) {
        return Err(SAVING);
    }
    cx.await_turn();
    cx.save_beside_writers().map_err(|error| Error::text(format!("ERR cannot save {error}")))?;
    cx.reply.ok();
    Ok(())
}

pub fn bgsave(cx: &mut Context, args: Args) -> Result {
    let may_wait = match args {
        [_] => cx.caller != Caller::Client,
        [_, option] if option.is("SCHEDULE") => true,
        _ => return Err(Error::SYNTAX),
    };
    // Whoever holds a shard may need the list of jobs, so that is locked last.
    cx.db.lock_all();
    let mut jobs = cx.engine.persistence.jobs.lock();
    match jobs.running.as_ref().map(|running| running.job) {
        Some(Job::Save) => return Err(SAVING),
        Some(Job::Rewrite) if !may_wait => return Err(REWRITING),
        None if cx.caller == Caller::Client => {
            jobs.start(cx.engine, Job::Save, Some(Image::capture(cx)));
            cx.reply.simple("Background saving started");
        }
        _ => {
            jobs.saves.is_scheduled = true;
            cx.reply.simple("Background saving scheduled");
        }
    }
    Ok(())
}

pub fn bgrewriteaof(cx: &mut Context, _: Args) -> Result {
    let mut jobs = cx.engine.persistence.jobs.lock();
    if jobs.is_running(Job::Rewrite) {
        return Err(Error::new("ERR Background append only file rewriting already in progress"));
    } else if jobs.running.is_none() && cx.caller == Caller::Client {
        jobs.start(cx.engine, Job::Rewrite, None);
        cx.reply.simple("Background append only file rewriting started");
    } else {
        jobs.rewrites.is_scheduled = true;
        cx.reply.simple("Background append only file rewriting scheduled");
    }
    Ok(())
}

pub fn lastsave(cx: &mut Context, _: Args) -> Result {
    cx.reply.integer(cx.engine.persistence.jobs.lock().last_save.0 / 1000);
    Ok(())
}

impl Context<'_> {
    /// Saves while commands that need no token go on. The caller has the turn.
    fn save_beside_writers(&mut self) -> std::result::Result<(), FileError> {
        let (engine, image) = (self.engine, self.capture_for_save());
        self.commit();
        let save =
            || Walker { engine, txn: &mut Txn::new(&engine.keyspace, self.db.db()), cancelled: None }.save(image);
        engine.keyspace.run_blocking(save).inspect_err(|error| tracing::warn!("Cannot save {error}"))
    }

    /// Saves, and keeps every shard so that the file stays current. The caller has the turn.
    pub(super) fn save_and_hold(&mut self) -> std::result::Result<(), FileError> {
        let (engine, image) = (self.engine, self.capture_for_save());
        let save = || Walker { engine, txn: &mut self.db, cancelled: None }.save(image);
        engine.keyspace.run_blocking(save).inspect_err(|error| tracing::warn!("Cannot save {error}"))
    }

    fn capture_for_save(&mut self) -> Image {
        self.engine.persistence.jobs.lock().saves.count += 1;
        Image::capture(self)
    }

    /// Keeps flushed data from coming back at the next start. The transaction holds the token.
    pub(crate) fn save_after_flush(&mut self) {
        if self.caller == Caller::Replay {
            return;
        }
        let persistence = &self.engine.persistence;
        self.engine.cancel(&[Job::Save]);
        if self.settings.save.is_empty() {
            return;
        }
        if self.caller == Caller::Client
            && persistence.jobs.lock().running.as_ref().is_none_or(|it| it.job == Job::Save)
        {
            self.commit();
            self.await_turn();
            if self.save_beside_writers().is_ok() {
                return;
            }
        }
        persistence.jobs.lock().saves.is_scheduled = true;
    }

    /// Brings the files up to date, and holds every shard if it had to. The caller then stops the server.
    ///
    /// The transaction holds no shard. Where there is nothing to save it needs no token, so no script can hold it up.
    pub(crate) fn save_for_shutdown(&mut self, flags: ShutdownFlags) -> Result {
        let persistence = &self.engine.persistence;
        let wants_save = flags.save.unwrap_or(!self.settings.save.is_empty());
        // A last sync that fails, or files that are gone, can be mended only while the server is still up.
        self.engine.keyspace.run_blocking(|| {
            self.engine.sync_aof();
            persistence.journal.verify();
        });
        let is_nosave = flags.save == Some(false);
        let lacks_aof = || {
            let aof = persistence.journal.status();
            // `NOSAVE` is often sent in the belief that the AOF has everything.
            let is_wanted = !is_nosave || aof.loss.is_some() && !self.engine.conditions.holds(Condition::Busy);
            is_wanted && aof.phase == Phase::AwaitingRewrite
        };
        let is_unfit =
            [Condition::Loading, Condition::Stopping].iter().any(|&state| self.engine.conditions.holds(state));
        if is_unfit || !(wants_save || lacks_aof()) {
            return Ok(());
        }
        self.db.widen()?;
        self.engine.cancel(&[Job::Save, Job::Rewrite, Job::Sync]);
        self.await_turn();
        let mut is_safe = true;
        if let Some(folder) = lacks_aof().then(|| persistence.files.open_folder(&self.settings)) {
            tracing::info!("Writing the AOF before exiting");
            let rewritten =
                folder.and_then(|folder| self.engine.keyspace.run_blocking(|| self.rewrite(&mut folder.lock(), false)));
            is_safe &= rewritten.inspect_err(|error| tracing::warn!("Cannot write {error}")).is_ok();
        }
        if wants_save {
            tracing::info!("Saving the final RDB snapshot before exiting");
            is_safe &= self.save_and_hold().is_ok();
        }
        if is_safe || is_nosave || flags.force {
            return Ok(());
        }
        tracing::warn!("Not shutting down, since that would lose data. SHUTDOWN FORCE or NOSAVE stops anyway.");
        Err(Error::new("ERR Errors trying to SHUTDOWN. Check logs."))
    }
}
