//! Saving, loading and the append-only file.
//!
//! Two threads work in the background. One writes snapshots, for saves and rewrites alike, and decides when the next is
//! due (`jobs`). The other syncs the AOF (`keeper`), and never touches the keyspace, so nothing there can hold it up.

mod debug;
mod dump;
mod files;
mod formats;
mod full_sync;
mod gate;
mod image;
mod info;
mod jobs;
mod keeper;
mod load;
mod loader;
mod overwrite;
mod provenance;
mod rescue;
mod save;
mod side;
mod usage;

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};
use std::thread::Thread;

use parking_lot::{Condvar, Mutex};
use ruddle_config::{AppendFsync, SetError, Settings};
use ruddle_keyspace::Keyspace;
use ruddle_persist::aof::Journal;
use ruddle_persist::rdb::{Limits, ReadOptions};
use ruddle_persist::storage::Storage;
use ruddle_types::Registry;

use crate::engine::{Condition, Engine};
use crate::prelude::*;
pub(crate) use debug::{load_aof, reload};
pub(crate) use formats::{obstacle, reads, write_options};
pub(crate) use loader::{belongs_in_log, shown_name};

const SAVE_FAILED: Error = Error::new(
    "MISCONF Redis is configured to save RDB snapshots, but it's currently unable to persist to disk. Commands that \
     may modify the data set are disabled, because this instance is configured to report errors during writes if RDB \
     snapshotting fails (stop-writes-on-bgsave-error option). Please check the Redis logs for details about the RDB \
     error.",
);

pub fn generic_commands() -> Vec<Spec> {
    vec![
        Spec::new("dump", 2, READONLY, dump::dump).key(1, RO | ACCESS).tips("nondeterministic_output").doc(
            "2.6.0",
            "key",
            "Returns a value in the form that RESTORE takes.",
        ),
        Spec::new("restore", -4, WRITE | DENYOOM, dump::restore)
            .peers_by(Peers::ALL, dump::for_peer)
            .key(1, OW | UPDATE)
            .acl(Acl::KEYSPACE | Acl::DANGEROUS)
            .doc(
                "2.6.0",
                "key ttl serialized-value [REPLACE] [ABSTTL] [IDLETIME seconds] [FREQ frequency]",
                "Makes a key from what DUMP returned.",
            ),
        Spec::new("restore-asking", -4, WRITE | DENYOOM | ASKING, dump::restore)
            .peers_by(Peers::ALL, dump::for_peer)
            .key(1, OW | UPDATE)
            .acl(Acl::KEYSPACE | Acl::DANGEROUS)
            .doc(
                "3.0.0",
                "key ttl serialized-value [REPLACE] [ABSTTL] [IDLETIME seconds] [FREQ frequency]",
                "As RESTORE, also in a slot that is being imported. MIGRATE sends it.",
            ),
    ]
}

pub fn server_commands() -> Vec<Spec> {
    let flags = ADMIN | NOSCRIPT | NO_ASYNC_LOADING;
    vec![
        Spec::new("save", 1, flags | NO_MULTI | WIDE, save::save).doc(
            "1.0.0",
            "",
            "Writes the RDB file, and replies when it is safe.",
        ),
        Spec::new("bgsave", -1, flags | WIDE, save::bgsave).doc(
            "1.0.0",
            "[SCHEDULE]",
            "Writes the RDB file in the background.",
        ),
        Spec::new("bgrewriteaof", 1, flags, save::bgrewriteaof).doc(
            "1.0.0",
            "",
            "Rewrites the append-only file in the background.",
        ),
        Spec::new("lastsave", 1, LOADING | STALE | FAST, save::lastsave)
            .acl(Acl::ADMIN | Acl::DANGEROUS)
            .tips("nondeterministic_output")
            .doc("1.0.0", "", "Returns the time of the last successful save."),
    ]
}

pub struct Persistence {
    files: files::Files,
    pub(crate) journal: Journal,
    jobs: Mutex<jobs::Jobs>,
    jobs_changed: Condvar,
    /// Tells the running job to give up.
    cancelled: AtomicBool,
    /// The thread that syncs.
    keeper: OnceLock<Thread>,
    progress: info::Progress,
    side: side::Side,
    lineage: overwrite::Lineage,
    rescue: rescue::Rescue,
    pub(crate) provenance: provenance::Provenance,
    /// Held while the state is brought in line with the settings, or with the health of the disk.
    adjusting: Mutex<()>,
}

impl Persistence {
    pub(crate) fn new(keyspace: &Arc<Keyspace>, storage: Arc<dyn Storage>) -> Self {
        Self {
            files: files::Files::new(storage),
            journal: Journal::new(gate::LogFeed(Arc::clone(keyspace))),
            jobs: Mutex::default(),
            jobs_changed: Condvar::new(),
            cancelled: AtomicBool::new(false),
            keeper: OnceLock::new(),
            progress: info::Progress::default(),
            side: side::Side::default(),
            lineage: overwrite::Lineage::default(),
            rescue: rescue::Rescue::default(),
            provenance: provenance::Provenance::default(),
            adjusting: Mutex::default(),
        }
    }
}

impl Engine {
    pub(crate) fn storage(&self) -> &Arc<dyn Storage> {
        &self.persistence.files.storage
    }

    /// Claims the files that `new` settings need beyond the `old`. Keep the result until they are applied.
    pub(crate) fn claim_files(
        &self,
        old: &Settings,
        new: &Settings,
    ) -> std::result::Result<Option<files::SharedFolder>, SetError> {
        let files = &self.persistence.files;
        // The next start would look for the AOF where it is not.
        if new.dir != old.dir && old.appendonly && new.appendonly {
            return Err(SetError::refused("dir", "the AOF cannot move while it is on. Set appendonly no first"));
        }
        if (old.save.is_empty(), files::rdb_path(old)) != (new.save.is_empty(), files::rdb_path(new)) {
            files.reserve_rdb(new).map_err(|error| SetError::refused("save", error.to_string()))?;
        }
        let folder = (new.appendonly && !old.appendonly).then(|| files.open_folder(new));
        folder.transpose().map_err(|error| SetError::refused("appendonly", error.to_string()))
    }

    /// Turns the AOF on or off and applies its policy, as the settings say.
    ///
    /// A caller that holds a shard must hold the token too.
    pub(crate) fn apply_persistence_settings(&self) -> std::result::Result<(), String> {
        // Loading ends with another call.
        if !self.conditions.holds(Condition::Loading) {
            self.switch_aof()?;
        }
        self.adjust();
        self.persistence.jobs_changed.notify_all();
        self.wake_keeper();
        Ok(())
    }

    /// Syncs the AOF, and lets other servers have the files.
    pub(crate) fn close_files(&self) {
        self.sync_aof();
        self.persistence.files.release();
    }

    /// Derives the sync policy, and whether writes are refused.
    fn adjust(&self) {
        let Persistence { journal, jobs, adjusting, .. } = &self.persistence;
        let _adjusting = adjusting.lock();
        let settings = self.settings.load();
        journal.set_release_after_sync(self.sync_policy(&settings) == AppendFsync::Always);
        journal.set_timestamps(settings.aof_timestamp_enabled);
        let saves_matter = settings.stop_writes_on_bgsave_error && !settings.save.is_empty();
        if saves_matter && jobs.lock().saves.failures > 0 {
            self.conditions.raise(Condition::DiskFailure, SAVE_FAILED);
        } else if let Some(failure) = journal.status().failure {
            let error = Error::text(format!("MISCONF Errors writing to the AOF file: {failure}"));
            self.conditions.raise(Condition::DiskFailure, error);
        } else if self.conditions.holds(Condition::DiskFailure) {
            self.conditions.clear(Condition::DiskFailure);
            tracing::warn!("Writes are accepted again");
        }
    }

    fn sync_policy(&self, settings: &Settings) -> AppendFsync {
        let suspended = settings.no_appendfsync_on_rewrite && self.persistence.jobs.lock().running.is_some();
        if suspended { AppendFsync::No } else { settings.appendfsync }
    }
}

fn limits(settings: &Settings) -> Limits {
    Limits {
        hash: crate::hash::limits(settings),
        list: crate::list::limit(settings),
        set: crate::set::limits(settings),
        sorted_set: crate::sorted_set::limits(settings),
    }
}

pub(crate) fn read_options(settings: &Settings, extensions: Registry) -> ReadOptions {
    ReadOptions { limits: limits(settings), extensions, verify_checksum: settings.rdbchecksum }
}
