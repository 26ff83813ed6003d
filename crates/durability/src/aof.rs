//! The thread that syncs the AOF, and turning the AOF on and off.

use std::thread;
use std::time::{Duration, Instant};

use ruddle_config::AppendFsync;
use ruddle_engine::Condition;
use ruddle_keyspace::EntryNumber;
use ruddle_persist::aof::Phase;

use crate::Durability;
use crate::jobs::Job;

/// How often to write what no reply waits for, such as expiries, to try a failed write again, and to look
/// whether the files are still there.
const TICK: Duration = Duration::from_millis(100);

impl Durability {
    /// Whether the AOF is on, although its first rewrite may not have ended.
    pub fn is_aof_on(&self) -> bool {
        self.journal.status().phase != Phase::Off
    }

    pub fn has_aof_failed(&self) -> bool {
        self.journal.has_failed()
    }

    /// How long the AOF's write or sync that is under way has taken so far, or zero. It takes no lock.
    pub fn aof_stalled_for(&self) -> Duration {
        self.journal.stalled_for()
    }

    /// The last entry that a loss of power would leave, unless the files do not lead up to the log.
    pub fn last_synced_entry(&self) -> Option<EntryNumber> {
        let status = self.journal.status();
        (status.phase == Phase::On).then_some(EntryNumber(status.synced))
    }

    /// Writes all of the log from the caller's thread. A failure shows in [`Self::has_aof_failed`].
    pub fn write_aof(&self) {
        _ = self.journal.write();
    }

    /// Writes and syncs all of the log from the caller's thread.
    pub fn sync_aof(&self) {
        if let Err(error) = self.journal.sync() {
            tracing::warn!("Cannot sync the AOF: {error}");
        }
    }

    pub fn wake_sync_thread(&self) {
        if let Some(thread) = self.sync_thread.get() {
            thread.unpark();
        }
    }

    /// The body of the thread that syncs.
    pub(crate) fn run_syncs(&self) {
        self.sync_thread.get_or_init(thread::current);
        let (mut last_sync, mut last_look, mut was_failing) = (Instant::now(), Instant::now(), false);
        while !self.jobs.lock().has_ended {
            if last_look.elapsed() >= TICK {
                last_look = Instant::now();
                self.journal.verify();
                self.free_sync_files_if_needed();
            }
            // A failure shows in the status.
            if self.is_sync_due(last_sync) {
                last_sync = Instant::now();
                _ = self.journal.sync();
            } else {
                _ = self.journal.write();
            }
            let failure = self.journal.status().failure;
            if let Some(failure) = failure.as_ref().filter(|_| !was_failing) {
                tracing::warn!("Writes are refused until the AOF can be written again: {failure}");
            }
            was_failing = failure.is_some();
            if was_failing || self.engine.conditions.holds(Condition::DiskFailure) {
                self.update_policy();
            }
            if let Some(replication) = self.replication() {
                replication.aof_changed();
            }
            thread::park_timeout(TICK);
        }
    }

    fn is_sync_due(&self, last_sync: Instant) -> bool {
        let is_due = match self.sync_policy(&self.engine.settings.load()) {
            AppendFsync::Always => true,
            AppendFsync::EverySecond => {
                last_sync.elapsed() + TICK > Duration::from_secs(1)
                    || self.replication().is_some_and(|replication| replication.is_aof_sync_awaited())
            }
            AppendFsync::No => false,
        };
        // The journal may not have been told of a new policy yet.
        is_due || self.journal.releases_after_sync()
    }

    /// Follows the setting `appendonly`.
    pub(crate) fn switch_aof(&self) -> Result<(), String> {
        let mut aof = self.files.aof.lock();
        let settings = self.engine.settings.load_full();
        if settings.appendonly && aof.is_none() {
            *aof = Some(self.files.open_folder(&settings).map_err(|error| error.to_string())?);
            self.journal.turn_on();
        } else if !settings.appendonly && aof.is_some() {
            self.cancel(&[Job::Rewrite]);
            self.engine.keyspace.run_blocking(|| self.turn_journal_off());
            *aof = None;
        }
        Ok(())
    }

    /// Leaves the files as the whole AOF of the old data, until a rewrite has put the new in their place.
    pub(crate) fn restart_aof(&self) {
        let aof = self.files.aof.lock();
        if aof.is_some() {
            self.cancel(&[Job::Rewrite]);
            self.turn_journal_off();
            self.journal.turn_on();
        }
    }

    fn turn_journal_off(&self) {
        // A transaction that sees the log go off logs only its first part, which must not reach the file.
        if let Err(error) = self.journal.turn_off() {
            tracing::warn!("The AOF lacks the latest writes: {error}");
        }
        self.engine.keyspace.log().set_enabled(false);
    }
}
