//! The commands that start a save or a rewrite, and the saves that `SHUTDOWN` and `FLUSHALL` make.

use ruddle_config::ShutdownFlags;
use ruddle_engine::server_prelude::*;
use ruddle_keyspace::{Free, Txn};
use ruddle_persist::FileError;
use ruddle_persist::aof::Phase;

use crate::Durability;
use crate::image::{FLUSH_PROPERTY, Image, ImageWriter, Runs};
use crate::jobs::{Job, Running, release_all_locks};
use crate::side::keeps_data;

type Saved = std::result::Result<(), FileError>;

const SAVING: Error = Error::of(ErrorKind::Unavailable, "ERR Background save already in progress");
const REWRITING: Error =
    Error::of(ErrorKind::Unavailable, "ERR Background append only file rewriting already in progress");
const OTHER_JOB: Error = Error::of(
    ErrorKind::Unavailable,
    "ERR Another child process is active (AOF?): can't BGSAVE right now. Use BGSAVE SCHEDULE in order to schedule a \
     BGSAVE whenever possible.",
);

/// A millisecond apart.
const TRIES_FOR_BOOKMARK: usize = 1000;

pub fn save(cx: &mut ServerContext, _: Args) -> Result {
    let durability = cx.engine.service::<Durability>();
    if durability.jobs.lock().running.as_ref().is_some_and(Running::is_ordinary_save) {
        return Err(SAVING);
    }
    durability.await_turn();
    durability.save_beside_writers(cx).map_err(save_failed)?;
    cx.reply.ok();
    Ok(())
}

pub fn save_failed(error: FileError) -> Error {
    Error::text(format!("ERR cannot save {error}")).with_kind(ErrorKind::Unavailable)
}

pub fn bgsave(cx: &mut ServerContext, args: Args) -> Result {
    let may_wait = match args {
        [_] => cx.origin != Origin::Client,
        [_, option] if option.is("SCHEDULE") => true,
        _ => return Err(Error::SYNTAX),
    };
    let durability = cx.engine.service::<Durability>();
    // Whoever holds a shard may need the list of jobs, so that is locked last.
    cx.db.lock_all();
    let mut jobs = durability.jobs.lock();
    match jobs.running.as_ref().map(|running| running.job) {
        Some(Job::Save) if !jobs.is_saving_flushed_keys() => return Err(SAVING),
        Some(Job::Rewrite) if !may_wait => return Err(OTHER_JOB),
        None if cx.origin == Origin::Client => {
            durability.start_job(&mut jobs, Job::Save, Some(Image::capture(&durability, cx)));
            cx.reply.simple("Background saving started");
        }
        _ => {
            jobs.saves.is_scheduled = true;
            cx.reply.simple("Background saving scheduled");
        }
    }
    Ok(())
}

pub fn bgrewriteaof(cx: &mut ServerContext, _: Args) -> Result {
    let durability = cx.engine.service::<Durability>();
    let mut jobs = durability.jobs.lock();
    if jobs.is_running(Job::Rewrite) {
        return Err(REWRITING);
    } else if jobs.running.is_none() && cx.origin == Origin::Client {
        durability.start_job(&mut jobs, Job::Rewrite, None);
        cx.reply.simple("Background append only file rewriting started");
    } else {
        jobs.rewrites.is_scheduled = true;
        cx.reply.simple("Background append only file rewriting scheduled");
    }
    Ok(())
}

pub fn lastsave(cx: &mut ServerContext, _: Args) -> Result {
    let last_save = cx.engine.service::<Durability>().jobs.lock().last_save;
    cx.reply.integer(last_save.0 / 1000);
    Ok(())
}

impl Durability {
    /// `BGSAVE` has captured its image already.
    pub(crate) fn save_in_background(&self, cx: &mut ServerContext, image: Option<Image>) -> Saved {
        tracing::info!("Background saving started");
        let image = match image {
            Some(image) => image,
            None => {
                self.take_turn(cx)?;
                Image::capture(self, cx)
            }
        };
        release_all_locks(cx);
        ImageWriter { durability: self, txn: &mut cx.db, runs: Runs::AsJob }.save(image)
    }

    /// Saves while commands that need no global lock go on. The caller has the turn.
    fn save_beside_writers(&self, cx: &mut ServerContext) -> Saved {
        let image = Image::capture(self, cx);
        cx.commit();
        self.save_in_foreground(image, &mut Txn::new(&self.engine.keyspace, cx.db.db()))
    }

    /// Saves, and keeps every shard so that the file stays current. The caller has the turn.
    pub(crate) fn save_and_hold(&self, cx: &mut ServerContext) -> Saved {
        let image = Image::capture(self, cx);
        self.save_in_foreground(image, &mut cx.db)
    }

    fn save_in_foreground(&self, image: Image, txn: &mut Txn) -> Saved {
        self.jobs.lock().saves.count += 1;
        let save = || ImageWriter { durability: self, txn, runs: Runs::InForeground }.save(image);
        self.engine.keyspace.run_blocking(save).inspect_err(|error| tracing::warn!("Cannot save {error}"))
    }

    /// Starts a save of what a client is about to flush, where no log and no file has all of it. The next save makes that a
    /// side file. The transaction holds the global lock, and ends up with every shard.
    ///
    /// A flushed table goes to the snapshot whole, so this copies nothing.
    pub(crate) fn save_before_flush(&self, cx: &mut ServerContext, command: &str) {
        let has_log = self.is_aof_on() || self.group().is_some();
        let is_saved = self.engine.keyspace.totals().changes == self.jobs.lock().saved_changes;
        // Behind another write of a transaction or a script, the file would hold half of it.
        let is_alone = cx.origin == Origin::Client;
        let is_first = matches!(cx.origin, Origin::Exec | Origin::Script) && !cx.db.has_written();
        if !(is_alone || is_first) || !keeps_data(&cx.settings) || has_log || is_saved {
            return;
        }
        if is_alone && self.jobs.lock().running.as_ref().is_some_and(Running::is_ordinary_save) {
            self.jobs.lock().is_held = true;
            self.cancel(&[Job::Save]);
            cx.commit();
            self.await_turn();
            cx.db.lock_all();
        }
        let mut jobs = self.jobs.lock();
        jobs.is_held = false;
        if jobs.is_walking() {
            return;
        }
        let mut image = Image::capture(self, cx);
        image.properties.push((FLUSH_PROPERTY, command.into()));
        if jobs.running.is_none() {
            self.start_job(&mut jobs, Job::Save, Some(image));
            jobs.running.iter_mut().for_each(|running| running.has_flushed_keys = true);
        } else {
            // The thread's own job waits for the global lock. A failure is logged, and does not stop the flush.
            drop(jobs);
            _ = self.save_in_foreground(image, &mut cx.db);
        }
    }

    /// Keeps flushed data from coming back at the next start. The transaction holds the global lock.
    pub(crate) fn save_after_flush(&self, cx: &mut ServerContext, free: Free) {
        if cx.origin.is_replay() {
            return;
        }
        if cx.origin == Origin::Client && free == Free::BeforeReturning && self.jobs.lock().is_saving_flushed_keys() {
            // That save takes as long as the data was large, and scripts must not wait for it.
            release_all_locks(cx);
            self.await_flushed_keys();
            cx.db.wait_for_global_lock();
        }
        self.cancel(&[Job::Save]);
        if cx.settings.save.is_empty() {
            return;
        }
        let may_wait_for =
            |it: &Running| it.job == Job::Save && (free == Free::BeforeReturning || !it.has_flushed_keys);
        if cx.origin == Origin::Client && self.jobs.lock().running.as_ref().is_none_or(may_wait_for) {
            cx.commit();
            self.await_turn();
            // Without a file nothing can come back, and a retry that failed would refuse writes.
            if self.save_beside_writers(cx).is_ok() || !self.has_own_rdb() {
                return;
            }
        }
        self.jobs.lock().saves.is_scheduled = true;
    }

    /// Brings the files up to date, and holds every shard if it had to. The caller then stops the server.
    ///
    /// The transaction holds no shard. Where there is nothing to save it can do without the global lock, so no script
    /// can hold it up.
    pub fn save_for_shutdown(&self, cx: &mut ServerContext, flags: ShutdownFlags) -> Result {
        self.save_data_for_shutdown(cx, flags)?;
        self.leave_bookmark(cx);
        Ok(())
    }

    /// Spares the next start a full sync. That is not worth waiting long for the global lock, which a script may have.
    fn leave_bookmark(&self, cx: &mut ServerContext) {
        let (keyspace, aof) = (&self.engine.keyspace, self.journal.status());
        let is_sound = aof.phase == Phase::On && aof.failure.is_none() && aof.loss.is_none();
        let unfit = [Condition::Loading, Condition::Stopping, Condition::Busy, Condition::Inconsistent];
        if !is_sound
            || unfit.into_iter().any(|condition| self.engine.conditions.holds(condition))
            || self.replication().and_then(|replication| replication.data_position()).is_none()
        {
            return;
        }
        for _ in 0..TRIES_FOR_BOOKMARK {
            if cx.db.take_global_lock().is_ok() {
                cx.db.lock_all();
                self.bookmark_aof();
                keyspace.run_blocking(|| self.sync_aof());
                return;
            }
            keyspace.run_blocking(|| std::thread::sleep(std::time::Duration::from_millis(1)));
        }
    }

    fn save_data_for_shutdown(&self, cx: &mut ServerContext, flags: ShutdownFlags) -> Result {
        let (keyspace, conditions) = (&self.engine.keyspace, &self.engine.conditions);
        let wants_save = flags.save.unwrap_or(!cx.settings.save.is_empty());
        // A last sync that fails, or files that are gone, can be mended only while the server is still up.
        keyspace.run_blocking(|| {
            self.sync_aof();
            self.journal.verify();
        });
        // `NOSAVE` is what an operator sends after a flush by accident. A busy script may have shards that the save needs.
        if !flags.now && !conditions.holds(Condition::Busy) {
            self.await_flushed_keys();
        }
        let is_nosave = flags.save == Some(false);
        let lacks_aof = || {
            let aof = self.journal.status();
            // `NOSAVE` is often sent in the belief that the AOF has everything.
            let is_wanted = !is_nosave || aof.loss.is_some() && !conditions.holds(Condition::Busy);
            is_wanted && aof.phase == Phase::AwaitingRewrite
        };
        if conditions.holds(Condition::Loading) || conditions.holds(Condition::Stopping) || !(wants_save || lacks_aof())
        {
            return Ok(());
        }
        cx.db.take_global_lock()?;
        if conditions.holds(Condition::Inconsistent) {
            tracing::warn!("Not saving before exiting, since the data holds a part of a transaction");
            return Ok(());
        } else if conditions.holds(Condition::Uncommitted) {
            tracing::warn!("Not saving before exiting, since the data is not what the group has committed");
            return Ok(());
        }
        self.cancel(&[Job::Save, Job::Rewrite, Job::Sync]);
        self.await_turn();
        let mut is_safe = true;
        if lacks_aof() {
            tracing::info!("Writing the AOF before exiting");
            let rewritten = self
                .files
                .open_folder(&cx.settings)
                .and_then(|folder| keyspace.run_blocking(|| self.rewrite(cx, &mut folder.lock())));
            is_safe &= rewritten.inspect_err(|error| tracing::warn!("Cannot write {error}")).is_ok();
        }
        if wants_save {
            tracing::info!("Saving the final RDB snapshot before exiting");
            is_safe &= self.save_and_hold(cx).is_ok();
        }
        if is_safe || is_nosave || flags.force {
            return Ok(());
        }
        tracing::warn!("Not shutting down, since that would lose data. SHUTDOWN FORCE or NOSAVE stops anyway.");
        Err(Error::of(ErrorKind::Unavailable, "ERR Errors trying to SHUTDOWN. Check logs."))
    }
}
