//! Which files are loaded, at start-up or on request, and what is done about a damaged one.

use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::sync::Arc;

use ruddle_config::Settings;
use ruddle_engine::{Condition, Error, Origin, ServerContext};
use ruddle_persist::aof::{self, BadTail, Folder, Replay};
use ruddle_persist::rdb::{self, Record};
use ruddle_persist::storage::Counted;
use ruddle_persist::{FileError, Input, Problem};
use ruddle_topology::replication::Position;

use crate::files::{has_rdb, rdb_path};
use crate::info::Loaded;
use crate::loader::{Duplicates, LoadOptions};
use crate::provenance::OWN_WRITES;
use crate::side::side_files;
use crate::{Bookmark, BookmarkReader, Durability};

const LOADING: Error =
    Error::of(ruddle_engine::ErrorKind::Unavailable, "LOADING Redis is loading the dataset in memory");

impl Durability {
    /// Refuses commands that need the data, until [`Self::end_loading`], with which [`Self::load_files`] ends.
    pub fn begin_loading(&self) {
        self.engine.conditions.raise(Condition::Loading, LOADING);
    }

    /// Serves the data again, and applies the settings that had to wait. An error says why the AOF cannot be started.
    pub fn end_loading(&self) -> Result<(), String> {
        self.engine.conditions.clear(Condition::Loading);
        self.follow_settings()
    }

    /// Claims the files and loads them, on a thread that may block. After an error the server must not go on.
    pub fn load_files(&self) -> Result<(), String> {
        self.begin_loading();
        let loaded = self.engine.with_global_lock(|cx| {
            self.load_at_start(cx)?;
            if let Some(replication) = self.replication() {
                let offset = self.progress.last_load.lock().offset;
                replication.start(cx, offset);
            }
            Ok(())
        });
        loaded.map_err(|error| match error {
            FileError::Damaged { .. } => {
                let dir = &self.engine.settings.load().dir;
                format!("cannot load {error}. The file was left as it is. `ruddle history --dir {dir:?}` shows what can be restored")
            }
            FileError::Io { .. } => format!("cannot use {error}"),
        })?;
        self.jobs.lock().saved_changes = self.engine.keyspace.totals().changes;
        // The first write must already wait for its sync.
        self.update_policy();
        self.end_loading()
    }

    fn load_at_start(&self, cx: &mut ServerContext) -> Result<(), FileError> {
        let storage = &*self.files.storage;
        self.files.reserve_rdb(&cx.settings)?;
        side_files(storage, &cx.settings).remove_drafts();
        self.side.apply_bounds(storage, &cx.settings, false);
        if !cx.settings.appendonly {
            let folder = cx.settings.dir.join(&cx.settings.appenddirname);
            if storage.list(&folder).is_ok_and(|names| !names.is_empty()) {
                tracing::warn!("The AOF in {folder:?} is not loaded, because `appendonly` is no");
            }
            return self.load_rdb_if_any(cx);
        }
        let shared = self.files.open_folder(&cx.settings)?;
        let mut folder = shared.lock();
        if folder.recover_manifest()? {
            tracing::warn!(
                "{:?} was missing, and has been made again from the parts beside it",
                folder.manifest_path()
            );
        } else if folder.has_orphans() {
            tracing::warn!("{:?} has increments but no base or manifest. They are kept, and not loaded", folder.path());
        }
        if folder.parts().is_empty() {
            self.load_rdb_if_any(cx)?;
            tracing::info!("Creating the AOF in {:?}", folder.path());
            self.journal.turn_on();
            self.rewrite(cx, &mut folder)?;
        } else {
            self.resume_aof(cx, &mut folder)?;
        }
        *self.files.aof.lock() = Some(Arc::clone(&shared));
        Ok(())
    }

    /// Loads the AOF, and goes on appending to it.
    fn resume_aof(&self, cx: &mut ServerContext, folder: &mut Folder) -> Result<(), FileError> {
        let is_sealed = self.is_aof_sealed(&cx.settings, folder);
        let uncut = match self.replay_aof(cx, &folder.parts())? {
            Some(tail) => self.cut_tail(&cx.settings, tail, folder)?,
            None => None,
        };
        let mut increment = folder.resume().map_err(FileError::io(folder.path()))?;
        if let Some(tail) = uncut {
            increment.cut_later(tail);
        }
        let parts = folder.parts();
        self.journal.resume(increment, self.total_len(&parts)?, self.total_len(&parts[..1])?);
        self.note_own_aof(&cx.settings, folder, 0);
        let Loaded { commands, failures, offset, history, .. } = *self.progress.last_load.lock();
        if failures > 0 {
            self.disown_aof();
        }
        self.recognize_rdb(&cx.settings);
        let position = history.finish(commands).zip(offset).map(|(id, offset)| Position { id, offset });
        self.provenance.note_loaded(position, self.engine.keyspace.totals().changes);
        self.engine.keyspace.log().set_enabled(true);
        let bookmark = history.bookmark(commands, offset, &self.engine.keyspace).filter(|_| is_sealed && failures == 0);
        if let (Some(bookmark), Some(replication)) = (bookmark, self.replication()) {
            replication.resume_from(bookmark);
        }
        Ok(())
    }

    fn total_len(&self, paths: &[PathBuf]) -> Result<u64, FileError> {
        paths.iter().map(|path| Ok(self.files.storage.len(path).map_err(FileError::io(path))?.unwrap_or(0))).sum()
    }

    fn load_rdb_if_any(&self, cx: &mut ServerContext) -> Result<(), FileError> {
        let path = rdb_path(&cx.settings);
        if !has_rdb(&cx.settings) || self.files.storage.len(&path).map_err(FileError::io(&path))?.is_none() {
            self.finish_stored_states(cx);
        } else if let Some(bookmark) = self.load_rdb(cx, Duplicates::Refuse)?
            && let Some(replication) = self.replication()
        {
            replication.resume_from(bookmark);
        }
        Ok(())
    }

    pub(crate) fn load_rdb(
        &self,
        cx: &mut ServerContext,
        duplicates: Duplicates,
    ) -> Result<Option<Bookmark>, FileError> {
        let (keyspace, path) = (&self.engine.keyspace, rdb_path(&cx.settings));
        let source = self.files.storage.read(&path).map_err(FileError::io(&path))?;
        let mut source = Counted { source, count: &self.progress.bytes_loaded };
        // A log that goes on from these keys must see them expire.
        let keeps_expired = !keyspace.log().readers().is_empty() || keyspace.is_replica();
        let total_len = self.total_len(std::slice::from_ref(&path))?;
        let options = LoadOptions { origin: Origin::Aof, total_len, duplicates, keeps_expired };
        let mut bookmark = BookmarkReader::default();
        self.load(cx, options, |loader, read_options| {
            let read = rdb::read_file(&mut Input::from_stream(&mut source), read_options, |record| {
                // So must the replicas that go on from this file.
                loader.options.keeps_expired |= bookmark.note(&record);
                if matches!(&record, Record::Property { name, .. } if name == OWN_WRITES.as_bytes()) {
                    self.provenance.note_own_write();
                }
                loader.record(record)
            });
            read.map_err(FileError::damaged(&path))?;
            loader.add_batch().map_err(|reason| FileError::io(&path)(io::Error::other(reason)))
        })?;
        // Redis does not say whether a writable replica's file has keys of its own.
        if self.is_writable_replica() {
            self.provenance.note_own_write();
        }
        self.note_own_rdb(&cx.settings, &path, keyspace.totals().changes);
        Ok(bookmark.finish(keyspace))
    }

    pub(crate) fn load_aof(&self, cx: &mut ServerContext, folder: &Folder) -> Result<(), FileError> {
        if let Some(tail) = self.replay_aof(cx, &folder.parts())? {
            self.cut_tail(&cx.settings, tail, folder)?;
        }
        Ok(())
    }

    fn replay_aof(&self, cx: &mut ServerContext, parts: &[PathBuf]) -> Result<Option<BadTail>, FileError> {
        let total_len = self.total_len(parts)?;
        let options =
            LoadOptions { origin: Origin::Aof, total_len, duplicates: Duplicates::Refuse, keeps_expired: true };
        self.load(cx, options, |loader, read_options| {
            aof::replay(&*self.files.storage, parts, read_options, &self.progress.bytes_loaded, loader)
        })
    }

    /// Cuts a bad tail off if the settings allow that. Gives it back if that must wait until the disk has room.
    fn cut_tail(&self, settings: &Settings, tail: BadTail, folder: &Folder) -> Result<Option<BadTail>, FileError> {
        let surplus = tail.file_len.saturating_sub(tail.good_len);
        let may_cut = match tail.is_truncation() {
            true => settings.aof_load_truncated,
            false => surplus <= settings.aof_load_corrupt_tail_max_size,
        };
        if !may_cut {
            let BadTail { path, mut damage, .. } = tail;
            damage.problem = Problem::Refused(format!(
                "{}. To mend it, run `ruddle check-aof --fix {path:?}`, which moves its last {surplus} bytes aside",
                damage.problem
            ));
            return Err(FileError::Damaged { path, damage });
        }
        let (path, damage) = (&tail.path, &tail.damage);
        let lacks_room =
            |kind| matches!(kind, ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge);
        match tail.cut_off(&*self.files.storage) {
            Ok(kept) => {
                tracing::warn!("{path:?} {damage}. Its last {surplus} bytes were moved to {kept:?}");
                Ok(None)
            }
            Err(error) if lacks_room(error.kind()) && folder.has_increment(path) => {
                tracing::warn!("{path:?} {damage}. Its last {surplus} bytes are moved once there is room: {error}");
                Ok(Some(tail))
            }
            Err(error) => Err(FileError::io(path)(error)),
        }
    }
}
