//! Background saves and rewrites, which take turns on one thread.
//!
//! A walk begins only under the token. So whoever holds the token, and finds no walk under way, may make one of their
//! own: a job that is running but has not begun its walk is waiting for that token.

use std::io;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::MutexGuard;
use ruddle_config::Settings;
use ruddle_persist::FileError;
use ruddle_persist::aof::{Folder, Phase};
use ruddle_types::UnixMs;

use super::image::{Image, Walker};
use crate::engine::{Condition, Context, Engine, Session};

/// How often the rules are looked at.
const TICK: Duration = Duration::from_millis(100);

/// How often the RDB file and the side files are looked after.
const LOOK_PERIOD: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Job {
    Save,
    Rewrite,
    /// A snapshot for replicas.
    Sync,
}

pub struct Running {
    pub job: Job,
    pub since: Instant,
    is_walking: bool,
}

/// What became of the earlier jobs of one kind.
#[derive(Default)]
pub struct History {
    pub is_scheduled: bool,
    pub count: u64,
    /// How many of the latest have failed in a row.
    pub failures: u32,
    pub last_duration: Option<Duration>,
    last_failure: Option<Instant>,
}

impl History {
    /// Failures are followed by a wait of 1, 2, 4 and at most 8 seconds, or ten times what the attempt took.
    fn may_retry(&self) -> bool {
        let wait = Duration::from_millis(500 << self.failures.min(4)).max(10 * self.last_duration.unwrap_or_default());
        self.failures == 0 || self.last_failure.is_none_or(|failure| failure.elapsed() >= wait.min(LONGEST_RETRY_WAIT))
    }

    /// For a rewrite that can wait. Each that fails leaves one more increment, and a manifest holds only so many.
    fn has_rested(&self) -> bool {
        let wait = Duration::from_millis(500 << self.failures.min(16)).min(LONGEST_REST);
        self.failures == 0 || self.last_failure.is_none_or(|failure| failure.elapsed() >= wait)
    }
}

const LONGEST_RETRY_WAIT: Duration = Duration::from_secs(60);
const LONGEST_REST: Duration = Duration::from_secs(3600);

pub struct Jobs {
    pub running: Option<Running>,
    last: Option<Job>,
    /// What `BGSAVE` has captured for the thread to write.
    captured: Option<Image>,
    pub saves: History,
    pub rewrites: History,
    syncs: History,
    pub last_save: UnixMs,
    /// The count of changes that the RDB file, or what was loaded, stands for.
    pub saved_changes: i64,
    last_look: Instant,
    pub has_ended: bool,
}

impl Default for Jobs {
    fn default() -> Self {
        Self {
            running: None,
            last: None,
            captured: None,
            saves: History::default(),
            rewrites: History::default(),
            syncs: History::default(),
            last_save: UnixMs::now(),
            saved_changes: 0,
            last_look: Instant::now(),
            has_ended: false,
        }
    }
}

impl Jobs {
    pub fn is_running(&self, job: Job) -> bool {
        self.running.as_ref().is_some_and(|running| running.job == job)
    }

    pub fn is_walking(&self) -> bool {
        self.running.as_ref().is_some_and(|running| running.is_walking)
    }

    pub fn history(&mut self, job: Job) -> &mut History {
        match job {
            Job::Save => &mut self.saves,
            Job::Rewrite => &mut self.rewrites,
            Job::Sync => &mut self.syncs,
        }
    }

    pub fn note_saved(&mut self, changes: i64) {
        (self.last_save, self.saved_changes, self.saves.failures) = (UnixMs::now(), changes, 0);
    }

    /// Makes `job` the running one, of which there is none. A save may come with its image.
    pub fn start(&mut self, engine: &Engine, job: Job, image: Option<Image>) {
        self.running = Some(Running { job, since: Instant::now(), is_walking: image.is_some() });
        (self.captured, self.last) = (image, Some(job));
        self.history(job).is_scheduled = false;
        self.history(job).count += 1;
        engine.persistence.cancelled.store(false, Relaxed);
        engine.persistence.jobs_changed.notify_all();
    }

    fn due(&self, engine: &Engine, settings: &Settings) -> Option<Job> {
        let aof = engine.persistence.journal.status();
        let growth_percent = (aof.size.saturating_mul(100) / aof.base_size.max(1)).saturating_sub(100);
        let has_grown = aof.size > settings.auto_aof_rewrite_min_size
            && (1..=growth_percent).contains(&settings.auto_aof_rewrite_percentage);
        let wants_rewrite =
            aof.phase == Phase::AwaitingRewrite || aof.phase == Phase::On && has_grown && self.rewrites.has_rested();

        let changes = (engine.keyspace.totals().changes - self.saved_changes) as u64;
        let seconds = (UnixMs::now().0 - self.last_save.0).unsigned_abs() / 1000;
        let mut rules = settings.save.iter();
        let wants_save =
            rules.any(|rule| self.saves.failures > 0 || changes >= rule.changes && seconds >= rule.seconds);

        let save = self.saves.is_scheduled || wants_save && self.saves.may_retry();
        let rewrite = self.rewrites.is_scheduled || wants_rewrite && self.rewrites.may_retry();
        // Replicas and files take turns, so that neither can keep the other waiting for ever.
        let is_sync_next = (!save && !rewrite || self.last != Some(Job::Sync)) && engine.is_snapshot_wanted();
        if is_sync_next {
            return Some(Job::Sync);
        }
        if rewrite && !self.saves.is_scheduled { Some(Job::Rewrite) } else { save.then_some(Job::Save) }
    }
}

impl Engine {
    /// The body of the snapshot thread.
    pub(crate) fn run_jobs(&self) {
        let mut session = Session::internal();
        while let Some((job, image)) = self.next_job() {
            self.adjust();
            let outcome = self.with_context(&mut session, |cx| match job {
                Job::Save => cx.save_in_background(image),
                Job::Rewrite => cx.rewrite_in_background(),
                Job::Sync => cx.sync_in_background(),
            });
            self.conclude(job, outcome);
        }
    }

    fn next_job(&self) -> Option<(Job, Option<Image>)> {
        let mut jobs = self.persistence.jobs.lock();
        loop {
            if jobs.running.is_none() && jobs.last_look.elapsed() >= LOOK_PERIOD {
                jobs.last_look = Instant::now();
                let is_rdb_gone = MutexGuard::unlocked(&mut jobs, || self.look_after_files());
                jobs.saves.is_scheduled |= is_rdb_gone;
            }
            if let Some(running) = &jobs.running {
                return Some((running.job, jobs.captured.take()));
            } else if jobs.has_ended {
                return None;
            }
            match jobs.due(self, &self.settings.load()).filter(|_| !self.conditions.holds(Condition::Stopping)) {
                Some(job) => jobs.start(self, job, None),
                None => _ = self.persistence.jobs_changed.wait_for(&mut jobs, TICK),
            }
        }
    }

    /// Returns whether the RDB file has gone and must be saved again.
    fn look_after_files(&self) -> bool {
        let (persistence, settings) = (&self.persistence, self.settings.load_full());
        persistence.side.tend(&*persistence.files.storage, &settings, persistence.has_own_rdb());
        let is_gone = !settings.save.is_empty() && persistence.take_rdb_loss(&settings);
        if is_gone {
            tracing::warn!("{:?} was removed. Saving it anew", super::files::rdb_path(&settings));
        }
        is_gone
    }

    fn conclude(&self, job: Job, outcome: Result<(), FileError>) {
        let persistence = &self.persistence;
        let name = match job {
            Job::Save => "Background saving",
            Job::Rewrite => "Background AOF rewrite",
            Job::Sync => "Background RDB transfer",
        };
        let mut jobs = persistence.jobs.lock();
        let duration = jobs.running.as_ref().map(|running| running.since.elapsed());
        let history = jobs.history(job);
        history.last_duration = duration;
        match outcome {
            Ok(()) => {
                history.failures = 0;
                tracing::info!("{name} finished successfully");
            }
            Err(_) if persistence.cancelled.load(Relaxed) || self.conditions.holds(Condition::Stopping) => {
                tracing::info!("{name} was cancelled");
            }
            Err(error) => {
                (history.failures, history.last_failure) = (history.failures.saturating_add(1), Some(Instant::now()));
                tracing::warn!("{name} failed: {error}");
            }
        }
        let has_rewrite_failed = job == Job::Rewrite && jobs.rewrites.failures > 0;
        drop(jobs);
        if has_rewrite_failed {
            persistence.journal.note_failed_rewrite();
        }
        // Whoever sees that the job has ended must find writes refused or accepted as its outcome says.
        self.adjust();
        persistence.jobs.lock().running = None;
        persistence.jobs_changed.notify_all();
        self.adjust();
        self.wake_keeper();
    }

    /// Tells the running job to give up, if it is one of these.
    pub(super) fn cancel(&self, which: &[Job]) {
        let jobs = self.persistence.jobs.lock();
        if which.iter().any(|&job| jobs.is_running(job)) {
            self.persistence.cancelled.store(true, Relaxed);
        }
    }

    pub(crate) fn end_jobs(&self) {
        self.persistence.jobs.lock().has_ended = true;
        self.cancel(&[Job::Save, Job::Rewrite, Job::Sync]);
        self.persistence.jobs_changed.notify_all();
    }
}

impl Context<'_> {
    /// Returns once the caller, who holds the token and no shard, may walk the keyspace and write the files.
    pub(super) fn await_turn(&self) {
        let persistence = &self.engine.persistence;
        self.engine.keyspace.run_blocking(|| {
            persistence.jobs_changed.wait_while(&mut persistence.jobs.lock(), |jobs| jobs.is_walking());
        });
    }

    pub(super) fn take_turn(&mut self) {
        self.db.widen_blocking();
        if let Some(running) = &mut self.engine.persistence.jobs.lock().running {
            running.is_walking = true;
        }
    }

    pub(super) fn release_all(&mut self) {
        self.db.commit();
        self.db.set_token(None);
    }

    fn save_in_background(&mut self, image: Option<Image>) -> Result<(), FileError> {
        tracing::info!("Background saving started");
        let image = image.unwrap_or_else(|| {
            self.take_turn();
            Image::capture(self)
        });
        self.release_all();
        Walker { engine: self.engine, txn: &mut self.db, cancelled: Some(&self.engine.persistence.cancelled) }
            .save(image)
    }

    fn rewrite_in_background(&mut self) -> Result<(), FileError> {
        tracing::info!("Background append only file rewriting started");
        let persistence = &self.engine.persistence;
        let folder = persistence.files.open_folder(&self.settings)?;
        // Replies wait while the old increment gets its last sync, so little must be left for that.
        self.engine.sync_aof();
        self.take_turn();
        self.rewrite(&mut folder.lock(), true)
    }

    /// Rewrites the AOF. The caller has the turn. Unless `in_background`, it ends up holding every shard.
    pub(super) fn rewrite(&mut self, folder: &mut Folder, in_background: bool) -> Result<(), FileError> {
        let (engine, persistence) = (self.engine, &self.engine.persistence);
        let settings = engine.settings.load_full();
        persistence.journal.verify();
        let aof = persistence.journal.status();
        if let Some(loss) = aof.loss {
            tracing::warn!("{loss} while the server was running. Writing the AOF anew");
        }
        if aof.phase != Phase::On && folder.refresh()? {
            persistence.disown_aof();
        }
        persistence.keep_earlier_aof(&settings, folder).map_err(FileError::io(folder.path()))?;

        let pause = persistence.journal.pause();
        // The log is on before the capture, whose comments on replication belong in the new increment.
        self.db.lock_all();
        if pause.needs_log() {
            engine.keyspace.log().set_enabled(true);
        }
        let image = Image::capture(self);
        let changes = image.snapshot.changes;
        persistence.provenance.note_new_increment();
        if let Some(position) = engine.data_position().filter(|_| engine.is_replica()) {
            persistence.provenance.mark_history(engine.keyspace.log(), position.id);
        }
        if in_background {
            self.release_all();
        }
        let outcome: io::Result<()> = match pause.begin_rewrite(folder, image.snapshot.log_position) {
            Ok(rewrite) => {
                let cancelled = in_background.then_some(&persistence.cancelled);
                let mut walker = Walker { engine, txn: &mut self.db, cancelled };
                let mut image = Some(image);
                let write = |path: &Path| walker.write(image.take().expect("it is written once"), path, Job::Rewrite);
                let base_len = folder.write_base(&rewrite.base, write);
                image.into_iter().for_each(|unwritten| unwritten.discard(&mut self.db));
                persistence.journal.finish(folder, rewrite, base_len)
            }
            Err(error) => {
                image.discard(&mut self.db);
                Err(error)
            }
        };
        // Even a rewrite that fails has changed the manifest.
        persistence.note_own_aof(&settings, folder, if outcome.is_ok() { changes } else { 0 });
        outcome.map_err(FileError::io(folder.path()))
    }
}
