//! Keeping the AOF: the thread that syncs it, and turning it on and off.

use std::thread;
use std::time::{Duration, Instant};

use ruddle_config::AppendFsync;

use super::jobs::Job;
use crate::engine::{Condition, Engine};

/// How often to write what no reply waits for, such as expiries, to try a failed write again, and to look
/// whether the files are still there.
const TICK: Duration = Duration::from_millis(100);

impl Engine {
    /// How long the AOF's write or sync that is under way has taken so far, or zero. It takes no lock.
    pub fn aof_stalled_for(&self) -> Duration {
        self.persistence.journal.stalled_for()
    }

    pub(crate) fn wake_keeper(&self) {
        if let Some(keeper) = self.persistence.keeper.get() {
            keeper.unpark();
        }
    }

    /// The body of the thread that syncs.
    pub(crate) fn keep_aof(&self) {
        let persistence = &self.persistence;
        persistence.keeper.get_or_init(thread::current);
        let (mut last_sync, mut last_look, mut was_failing) = (Instant::now(), Instant::now(), false);
        while !persistence.jobs.lock().has_ended {
            if last_look.elapsed() >= TICK {
                last_look = Instant::now();
                persistence.journal.verify();
            }
            let is_due = match self.sync_policy(&self.settings.load()) {
                AppendFsync::Always => true,
                AppendFsync::EverySecond => {
                    last_sync.elapsed() + TICK > Duration::from_secs(1) || self.is_sync_awaited()
                }
                AppendFsync::No => false,
            };
            // A failure shows in the status.
            if is_due || persistence.journal.releases_after_sync() {
                last_sync = Instant::now();
                _ = persistence.journal.sync();
            } else {
                _ = persistence.journal.write();
            }
            let failure = persistence.journal.status().failure;
            if let Some(failure) = failure.as_ref().filter(|_| !was_failing) {
                tracing::warn!("Writes are refused until the AOF can be written again: {failure}");
            }
            was_failing = failure.is_some();
            if was_failing || self.conditions.holds(Condition::DiskFailure) {
                self.adjust();
            }
            self.answer_waiters();
            thread::park_timeout(TICK);
        }
    }

    pub(super) fn sync_aof(&self) {
        if let Err(error) = self.persistence.journal.sync() {
            tracing::warn!("Cannot sync the AOF: {error}");
        }
    }

    /// Follows the setting `appendonly`.
    pub(super) fn switch_aof(&self) -> Result<(), String> {
        let mut aof = self.persistence.files.aof.lock();
        let settings = self.settings.load_full();
        if settings.appendonly && aof.is_none() {
            *aof = Some(self.persistence.files.open_folder(&settings).map_err(|error| error.to_string())?);
            self.persistence.journal.turn_on();
        } else if let Some(_folder) = aof.take_if(|_| !settings.appendonly) {
            self.cancel(&[Job::Rewrite]);
            self.keyspace.run_blocking(|| self.turn_journal_off());
        }
        Ok(())
    }

    pub(super) fn turn_journal_off(&self) {
        // A transaction that sees the log go off logs only its first part, which must not reach the file.
        if let Err(error) = self.persistence.journal.turn_off() {
            tracing::warn!("The AOF lacks the latest writes: {error}");
        }
        self.keyspace.log().set_enabled(false);
    }
}
