//! Background saves and rewrites, which take turns on one thread.
//!
//! A walk begins only under the global lock. So whoever holds that lock, and finds no walk under way, may make one of
//! their own: a job that is running but has not begun its walk is waiting for the lock.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::MutexGuard;
use ruddle_engine::{Condition, ServerContext};
use ruddle_persist::FileError;
use ruddle_persist::aof::Phase;
use ruddle_types::UnixMs;

use crate::Durability;
use crate::files::rdb_path;
use crate::image::{Image, cancelled};
use crate::overflow::is_overflow;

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
    /// A save of keys that have been flushed since, which nothing else holds. It is not cancelled. Nobody has asked for
    /// it, so if it fails no write is refused.
    pub has_flushed_keys: bool,
}

impl Running {
    pub fn is_ordinary_save(&self) -> bool {
        self.job == Job::Save && !self.has_flushed_keys
    }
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
    was_last_failure_overflow: bool,
}

impl History {
    /// An overflow says nothing against the disk, and the next attempt has more room.
    pub fn has_disk_failed(&self) -> bool {
        self.failures > 0 && !self.was_last_failure_overflow
    }

    /// Failures are followed by a wait of 1, 2, 4 and at most 8 seconds, or ten times what the attempt took.
    ///
    /// Overflows need none, since only a few can come in a row.
    fn may_retry(&self) -> bool {
        let wait = Duration::from_millis(500 << self.failures.min(4)).max(10 * self.last_duration.unwrap_or_default());
        !self.has_disk_failed()
            || self.last_failure.is_none_or(|failure| failure.elapsed() >= wait.min(LONGEST_RETRY_WAIT))
    }

    /// For a rewrite that can wait. Each attempt takes room on a disk that may be nearly full.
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
    /// No job that is due starts, since a flush is about to start its own.
    pub is_held: bool,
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
            is_held: false,
            has_ended: false,
        }
    }
}

impl Jobs {
    pub fn is_running(&self, job: Job) -> bool {
        self.running.as_ref().is_some_and(|running| running.job == job)
    }

    pub fn is_saving_flushed_keys(&self) -> bool {
        self.running.as_ref().is_some_and(|running| running.has_flushed_keys)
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
}

impl Durability {
    /// Makes `job` the running one, of which there is none. A save may come with its image.
    pub(crate) fn start_job(&self, jobs: &mut Jobs, job: Job, image: Option<Image>) {
        jobs.running =
            Some(Running { job, since: Instant::now(), is_walking: image.is_some(), has_flushed_keys: false });
        (jobs.captured, jobs.last) = (image, Some(job));
        jobs.history(job).is_scheduled = false;
        jobs.history(job).count += 1;
        self.is_cancelled.store(false, Relaxed);
        self.jobs_changed.notify_all();
    }

    fn due_job(&self, jobs: &Jobs) -> Option<Job> {
        if self.forbids_snapshots() || jobs.is_held {
            return None;
        }
        let (settings, aof) = (self.engine.settings.load(), self.journal.status());
        let growth_percent = (aof.size.saturating_mul(100) / aof.base_size.max(1)).saturating_sub(100);
        let has_grown = aof.size > settings.auto_aof_rewrite_min_size
            && (1..=growth_percent).contains(&settings.auto_aof_rewrite_percentage);
        let is_due = aof.phase == Phase::On && has_grown || self.group().is_some_and(|group| group.wants_snapshot());
        let wants_rewrite = aof.phase == Phase::AwaitingRewrite || is_due && jobs.rewrites.has_rested();

        let changes = (self.engine.keyspace.totals().changes - jobs.saved_changes) as u64;
        let seconds = (UnixMs::now().0 - jobs.last_save.0).unsigned_abs() / 1000;
        let mut rules = settings.save.iter();
        let wants_save =
            rules.any(|rule| jobs.saves.failures > 0 || changes >= rule.changes && seconds >= rule.seconds);

        let save = jobs.saves.is_scheduled || wants_save && jobs.saves.may_retry();
        let rewrite = jobs.rewrites.is_scheduled || wants_rewrite && jobs.rewrites.may_retry();
        // Replicas and files take turns, so that neither can keep the other waiting for ever.
        let may_sync = !save && !rewrite || jobs.last != Some(Job::Sync);
        if may_sync && self.replication().is_some_and(|replication| replication.is_snapshot_wanted()) {
            return Some(Job::Sync);
        }
        if rewrite && !jobs.saves.is_scheduled { Some(Job::Rewrite) } else { save.then_some(Job::Save) }
    }

    /// The body of the snapshot thread.
    pub(crate) fn run_jobs(&self) {
        let mut session = self.engine.internal_session();
        while let Some((job, image)) = self.next_job() {
            self.update_policy();
            let outcome = self.engine.with_context(&mut session, |cx| match job {
                Job::Save => self.save_in_background(cx, image),
                Job::Rewrite => match self.group() {
                    Some(group) => self.checkpoint_in_background(cx, &*group),
                    None => self.rewrite_in_background(cx),
                },
                Job::Sync => self.sync_in_background(cx),
            });
            self.conclude(job, outcome);
        }
    }

    fn next_job(&self) -> Option<(Job, Option<Image>)> {
        let mut jobs = self.jobs.lock();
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
            match self.due_job(&jobs) {
                Some(job) => self.start_job(&mut jobs, job, None),
                None => _ = self.jobs_changed.wait_for(&mut jobs, TICK),
            }
        }
    }

    /// Returns whether the RDB file has gone and must be saved again.
    fn look_after_files(&self) -> bool {
        let settings = self.engine.settings.load_full();
        self.side.apply_bounds(&*self.files.storage, &settings, self.has_own_rdb() || self.group().is_some());
        let is_gone = !settings.save.is_empty() && self.take_rdb_loss(&settings);
        if is_gone {
            tracing::warn!("{:?} was removed. Saving it anew", rdb_path(&settings));
        }
        is_gone
    }

    fn conclude(&self, job: Job, outcome: Result<(), FileError>) {
        let name = match job {
            Job::Save => "Background saving",
            Job::Rewrite if self.group().is_some() => "The group's snapshot",
            Job::Rewrite => "Background AOF rewrite",
            Job::Sync => "Background RDB transfer",
        };
        let mut jobs = self.jobs.lock();
        let duration = jobs.running.as_ref().map(|running| running.since.elapsed());
        let had_flushed_keys = jobs.is_saving_flushed_keys();
        let history = jobs.history(job);
        history.last_duration = duration;
        match outcome {
            Ok(()) => {
                history.failures = 0;
                tracing::info!("{name} finished successfully");
            }
            Err(_) if self.is_job_cancelled() => tracing::info!("{name} was cancelled"),
            Err(error) if had_flushed_keys => {
                tracing::warn!("The flush can be undone only as far as the last save, since its own failed: {error}")
            }
            Err(error) => {
                (history.failures, history.last_failure) = (history.failures.saturating_add(1), Some(Instant::now()));
                history.was_last_failure_overflow = matches!(&error, FileError::Io { error, .. } if is_overflow(error));
                tracing::warn!("{name} failed: {error}");
            }
        }
        let has_rewrite_failed = job == Job::Rewrite && jobs.rewrites.failures > 0;
        drop(jobs);
        if has_rewrite_failed {
            self.journal.note_failed_rewrite();
        }
        // Whoever sees that the job has ended must find writes refused or accepted as its outcome says.
        self.update_policy();
        self.jobs.lock().running = None;
        self.jobs_changed.notify_all();
        self.update_policy();
        self.wake_sync_thread();
    }

    /// Has the snapshot thread look whether a job is due.
    pub fn wake_jobs(&self) {
        let _jobs = self.jobs.lock();
        self.jobs_changed.notify_all();
    }

    /// Tells the running job to give up, if it is one of these.
    pub(crate) fn cancel(&self, which: &[Job]) {
        let jobs = self.jobs.lock();
        if which.iter().any(|&job| jobs.is_running(job)) && !jobs.is_saving_flushed_keys() {
            self.is_cancelled.store(true, Relaxed);
        }
    }

    /// Whether the running job should give up.
    pub fn is_job_cancelled(&self) -> bool {
        // The condition may end before the job does, which must still not count as a failure then.
        if self.forbids_snapshots() {
            self.is_cancelled.store(true, Relaxed);
        }
        self.is_cancelled.load(Relaxed)
    }

    /// Whether the data may be half changed, so that no snapshot may be begun or finished.
    pub(crate) fn forbids_snapshots(&self) -> bool {
        let unfit = [Condition::Stopping, Condition::Inconsistent, Condition::Uncommitted];
        unfit.into_iter().any(|condition| self.engine.conditions.holds(condition))
    }

    pub(crate) fn end_jobs(&self) {
        self.jobs.lock().has_ended = true;
        self.cancel(&[Job::Save, Job::Rewrite, Job::Sync]);
        self.jobs_changed.notify_all();
    }

    /// Returns once the caller, who holds the global lock and no shard, may walk the keyspace and write the files.
    pub(crate) fn await_turn(&self) {
        self.engine.keyspace.run_blocking(|| {
            self.jobs_changed.wait_while(&mut self.jobs.lock(), |jobs| jobs.is_walking());
        });
    }

    /// Returns once no save of flushed keys is running. The caller holds no shard.
    pub(crate) fn await_flushed_keys(&self) {
        self.engine.keyspace.run_blocking(|| {
            self.jobs_changed.wait_while(&mut self.jobs.lock(), |jobs| jobs.is_saving_flushed_keys());
        });
    }

    /// Takes the global lock for the running job, which may then begin its walk.
    pub(crate) fn take_turn(&self, cx: &mut ServerContext) -> Result<(), FileError> {
        cx.db.wait_for_global_lock();
        if self.is_job_cancelled() {
            return Err(FileError::io(&cx.settings.dir)(cancelled()));
        }
        if let Some(running) = &mut self.jobs.lock().running {
            running.is_walking = true;
        }
        Ok(())
    }
}

/// Lets others go on while a job walks the keyspace.
pub fn release_all_locks(cx: &mut ServerContext) {
    cx.commit();
    cx.db.set_global_lock(None);
}
