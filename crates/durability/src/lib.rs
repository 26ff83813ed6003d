//! Saving, loading and the append-only file, which is the engine's barrier.
//!
//! Two threads work in the background. One writes snapshots, for saves, rewrites and replicas alike, and decides when
//! the next is due (`jobs`). The other syncs the AOF (`aof`), and never touches the keyspace, so nothing there can hold
//! it up.

mod aof;
mod barrier;
mod bookmark;
mod checkpoint;
pub mod debug;
mod dump;
mod files;
mod flush;
mod formats;
mod full_sync;
mod hooks;
mod image;
mod info;
mod jobs;
mod load;
mod loader;
mod offline;
mod overflow;
mod overwrite;
mod provenance;
mod rescue;
mod respell;
mod rewrite;
mod rows;
mod save;
mod seal;
mod side;
mod sync_files;
mod threads;
mod usage;

use std::sync::atomic::{AtomicBool, AtomicI64};
use std::sync::{Arc, OnceLock, Weak};
use std::thread::Thread;

use parking_lot::{Condvar, Mutex};
use ruddle_config::{AppendFsync, SetError, Settings};
use ruddle_engine::barrier::Barrier;
use ruddle_engine::stats::{Report, Section};
use ruddle_engine::{Condition, Engine, Error, ErrorKind, Plugins, ServerContext, Service};
use ruddle_persist::aof::Journal;
use ruddle_persist::storage::Storage;
use ruddle_scripting::Scripting;

pub use barrier::STALL_LIMIT;
pub use bookmark::{Bookmark, BookmarkReader};
pub use checkpoint::{Checkpoint, GroupLog};
pub use files::{ClaimedFiles, note_path, rdb_path};
pub use full_sync::{ReplicaSnapshot, SendError};
pub use hooks::ReplicationHooks;
pub use image::{FLUSH_PROPERTY, TIME_PROPERTY};
pub use loader::shown_name;
pub use offline::restore_mark_path;
pub use overwrite::describe_file;
pub use provenance::Provenance;
pub use respell::retry_respelt;
pub use rows::family;
pub use side::side_files;
pub use sync_files::SyncFile;
pub use threads::Threads;

const SAVE_FAILED: Error = Error::of(
    ErrorKind::Unavailable,
    "MISCONF Redis is configured to save RDB snapshots, but it's currently unable to persist to disk. Commands that \
     may modify the data set are disabled, because this instance is configured to report errors during writes if RDB \
     snapshotting fails (stop-writes-on-bgsave-error option). Please check the Redis logs for details about the RDB \
     error.",
);

pub struct Durability {
    engine: Arc<Engine>,
    scripting: Arc<Scripting>,
    replication: OnceLock<Weak<dyn ReplicationHooks>>,
    group: OnceLock<Weak<dyn GroupLog>>,
    files: files::Files,
    journal: Journal,
    jobs: Mutex<jobs::Jobs>,
    jobs_changed: Condvar,
    /// Tells the running job to give up.
    is_cancelled: AtomicBool,
    overflows: overflow::Overflows,
    sync_thread: OnceLock<Thread>,
    progress: info::Progress,
    side: side::SideFileStore,
    sync_files: sync_files::SyncFiles,
    lineage: overwrite::Lineage,
    /// The count of changes at which all data was last kept in a side file, or -1.
    kept_changes: AtomicI64,
    provenance: Provenance,
    /// Held while the policy is brought in line with the settings, or with the health of the disk.
    updating_policy: Mutex<()>,
}

impl Durability {
    pub fn new(engine: Arc<Engine>, scripting: Arc<Scripting>, storage: Arc<dyn Storage>) -> Arc<Self> {
        Arc::new(Self {
            journal: Journal::new(barrier::AofLane(Arc::clone(&engine.keyspace))),
            engine,
            scripting,
            replication: OnceLock::new(),
            group: OnceLock::new(),
            files: files::Files::new(storage),
            jobs: Mutex::default(),
            jobs_changed: Condvar::new(),
            is_cancelled: AtomicBool::new(false),
            overflows: overflow::Overflows::default(),
            sync_thread: OnceLock::new(),
            progress: info::Progress::default(),
            side: side::SideFileStore::default(),
            sync_files: sync_files::SyncFiles::default(),
            lineage: overwrite::Lineage::default(),
            kept_changes: AtomicI64::new(-1),
            provenance: Provenance::default(),
            updating_policy: Mutex::default(),
        })
    }

    pub fn plug_into(self: &Arc<Self>, plugins: &mut Plugins) {
        plugins.add_service(self);
        plugins.barrier = Some(Arc::downgrade(self) as Weak<dyn Barrier>);
    }

    pub fn storage(&self) -> &Arc<dyn Storage> {
        &self.files.storage
    }

    pub fn provenance(&self) -> &Provenance {
        &self.provenance
    }

    /// Claims the files that `new` settings need beyond the `old`. Keep the result until they are applied.
    pub fn claim_files(&self, old: &Settings, new: &Settings) -> Result<ClaimedFiles, SetError> {
        // The next start would look for the AOF where it is not.
        if new.dir != old.dir && old.appendonly && new.appendonly {
            return Err(SetError::refused("dir", "the AOF cannot move while it is on. Set appendonly no first"));
        }
        if (old.save.is_empty(), files::rdb_path(old)) != (new.save.is_empty(), files::rdb_path(new)) {
            self.files.reserve_rdb(new).map_err(|error| SetError::refused("save", error.to_string()))?;
        }
        let folder = (new.appendonly && !old.appendonly).then(|| self.files.open_folder(new));
        let folder = folder.transpose().map_err(|error| SetError::refused("appendonly", error.to_string()))?;
        Ok(ClaimedFiles { _folder: folder })
    }

    /// Turns the AOF on or off and applies its policy, as the settings say.
    ///
    /// A caller that holds a shard must hold the global lock too.
    fn follow_settings(&self) -> Result<(), String> {
        // Loading ends with another call.
        if !self.engine.conditions.holds(Condition::Loading) {
            self.switch_aof()?;
        }
        self.files.occupy_dir(&self.engine.settings.load());
        self.update_policy();
        self.jobs_changed.notify_all();
        self.wake_sync_thread();
        Ok(())
    }

    /// Derives when the AOF is synced, and whether writes are refused.
    fn update_policy(&self) {
        let _updating = self.updating_policy.lock();
        let (settings, conditions) = (self.engine.settings.load(), &self.engine.conditions);
        self.journal.set_release_after_sync(self.sync_policy(&settings) == AppendFsync::Always);
        self.journal.set_timestamps(settings.aof_timestamp_enabled);
        let saves_matter = settings.stop_writes_on_bgsave_error && !settings.save.is_empty();
        if saves_matter && self.jobs.lock().saves.has_disk_failed() {
            conditions.raise(Condition::DiskFailure, SAVE_FAILED);
        } else if let Some(failure) = self.journal.status().failure {
            let error = Error::text(format!("MISCONF Errors writing to the AOF file: {failure}"));
            conditions.raise(Condition::DiskFailure, error.with_kind(ErrorKind::Unavailable));
        } else if conditions.holds(Condition::DiskFailure) {
            conditions.clear(Condition::DiskFailure);
            tracing::warn!("Writes are accepted again");
        }
    }

    fn sync_policy(&self, settings: &Settings) -> AppendFsync {
        let is_suspended = settings.no_appendfsync_on_rewrite && self.jobs.lock().running.is_some();
        if is_suspended { AppendFsync::No } else { settings.appendfsync }
    }
}

impl Service for Durability {
    fn report(&self, section: Section, report: &mut Report) {
        if section == Section::Persistence {
            self.report_persistence(report);
        }
    }

    fn apply_settings(&self, _: &mut ServerContext) -> Result<(), SetError> {
        self.follow_settings().map_err(|reason| SetError::refused("appendonly", reason))
    }

    fn tick(&self, _: &mut ServerContext) {
        self.check_for_stall();
        self.check_for_overflow();
    }
}
