//! Snapshots for a group, whose log takes the place of the AOF. One of them is what a rewrite is to the AOF.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use ruddle_config::Settings;
use ruddle_engine::{Origin, ServerContext};
use ruddle_keyspace::{Free, Txn};
use ruddle_persist::aof::Replay;
use ruddle_persist::rdb::{self, FileOptions, WriteOptions};
use ruddle_persist::storage::Counted;
use ruddle_persist::{FileError, Input};
use ruddle_script::Collision;

use crate::Durability;
use crate::image::{Image, ImageWriter, Runs, begin_snapshot};
use crate::jobs::{Job, release_all_locks};
use crate::loader::{Duplicates, LoadOptions, leave_unlogged, refused_library};

/// The group, as the snapshot thread sees it. No method may wait for the keyspace or for the list of jobs.
pub trait GroupLog: Send + Sync {
    fn wants_snapshot(&self) -> bool;

    /// A snapshot of this instant begins. All shards are locked.
    fn begin_snapshot(&self) -> io::Result<Box<dyn Checkpoint>>;
}

pub trait Checkpoint {
    fn path(&self) -> &Path;

    /// The snapshot and the log whose place this one is about to take.
    fn earlier_files(&self) -> io::Result<Vec<PathBuf>>;

    /// The file is written and synced. This may wait until what it holds is committed.
    fn finish(self: Box<Self>) -> io::Result<()>;
}

impl Durability {
    /// From now on the group has the data. The caller holds the global lock and all shards, and has committed its writes.
    ///
    /// The files that are there stay as they are. `save` rules go on only if they are not the default ones.
    pub fn give_log_to(&self, cx: &mut ServerContext, group: Weak<dyn GroupLog>) {
        let configuring = self.engine.configuring.lock();
        let mut settings = Settings::clone(&self.engine.settings.load());
        if std::mem::take(&mut settings.appendonly) {
            tracing::info!("The group's log takes the place of the AOF, so appendonly is now no");
        }
        if settings.save == Settings::default().save {
            settings.save.clear();
        }
        self.engine.settings.store(Arc::new(settings));
        drop(configuring);
        cx.reload_settings();
        self.switch_aof().expect("the AOF can always be turned off");
        self.update_policy();
        self.engine.keyspace.log().give_to_group();
        self.group.get_or_init(|| group);
    }

    pub(crate) fn group(&self) -> Option<Arc<dyn GroupLog>> {
        self.group.get()?.upgrade()
    }

    pub(crate) fn checkpoint_in_background(
        &self,
        cx: &mut ServerContext,
        group: &dyn GroupLog,
    ) -> Result<(), FileError> {
        tracing::info!("Taking a snapshot, to cut the group's log");
        self.take_turn(cx)?;
        cx.db.lock_all();
        let checkpoint = group.begin_snapshot().map_err(FileError::io(&cx.settings.dir))?;
        let (image, path) =
            (Image::with_snapshot(self, begin_snapshot(cx), Job::Rewrite), checkpoint.path().to_owned());
        let (changes, has_flush) = (image.snapshot.changes, self.has_logged_flush());
        release_all_locks(cx);
        let writer = ImageWriter { durability: self, txn: &mut cx.db, runs: Runs::AsJob };
        self.write_exactly(writer, image, &path).map_err(FileError::io(&path))?;
        if has_flush && let Err(error) = self.keep_group_log(&*checkpoint, changes) {
            // What stays is removed at the next start.
            _ = self.files.storage.remove(&path);
            return Err(FileError::io(&path)(error));
        }
        checkpoint.finish().map_err(FileError::io(&path))
    }

    /// Writes all data to a new file that names no history. The caller holds the global lock and no shard, and keeps writes out.
    pub fn write_first_checkpoint(&self, cx: &mut ServerContext, path: &Path) -> io::Result<()> {
        self.await_turn();
        let image = Image::with_snapshot(self, begin_snapshot(cx), Job::Rewrite);
        cx.commit();
        let txn = &mut Txn::new(&self.engine.keyspace, cx.db.db());
        self.write_exactly(ImageWriter { durability: self, txn, runs: Runs::InForeground }, image, path)
    }

    /// No setting may leave anything out, or the members would differ.
    fn write_exactly(&self, mut writer: ImageWriter, mut image: Image, path: &Path) -> io::Result<()> {
        let values = WriteOptions { compress: self.engine.settings.load().rdbcompression, ..WriteOptions::default() };
        let give_way = writer.giving_way();
        let options = FileOptions { values, checksum: true, incremental_sync: true, after_piece: Some(&give_way) };
        let written = rdb::write_file(&*self.files.storage, path, options, |file| {
            writer.write_head(&image, file, Job::Rewrite);
            writer.write_keys(&mut image.snapshot, file)
        });
        if written.is_ok() {
            self.overflows.note_written(Job::Rewrite);
        }
        writer.finish(image);
        written.map(drop)
    }

    /// Replaces all data with that of a group's snapshot. The caller holds the global lock.
    pub fn load_checkpoint(&self, cx: &mut ServerContext, path: &Path, total_len: u64) -> io::Result<()> {
        let mut source = Counted { source: self.files.storage.read(path)?, count: &self.progress.bytes_loaded };
        cx.db.lock_all();
        if self.holds_data() {
            self.note_rdb_outdated(cx);
        }
        let emptied = self.scripting.load_libraries(&[b""; 0], Collision::Flush);
        emptied.map_err(|error| io::Error::other(refused_library(error)))?;
        cx.db.flush(None, Free::BeforeReturning);
        leave_unlogged(cx);
        let options =
            LoadOptions { origin: Origin::Replication, total_len, duplicates: Duplicates::Refuse, keeps_expired: true };
        self.load(cx, options, |loader, read_options| {
            loader.begin_commands().map_err(io::Error::other)?;
            let read =
                rdb::read_file(&mut Input::from_stream(&mut source), read_options, |record| loader.record(record));
            read.map_err(io::Error::other)?;
            loader.add_batch().map_err(io::Error::other)
        })
    }
}
