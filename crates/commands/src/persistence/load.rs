//! Which files are loaded, at start-up or on request, and what is done about a damaged one.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::Arc;

use ruddle_persist::aof::{self, BadTail, Folder, Replay};
use ruddle_persist::rdb::{self, Record};
use ruddle_persist::storage::Counted;
use ruddle_persist::{FileError, Input};
use ruddle_topology::replication::Position;

use super::files::rdb_path;
use super::info::Loaded;
use super::loader::Duplicates;
use super::provenance::OWN_WRITES;
use super::side::side_files;
use crate::Error;
use crate::engine::{Condition, Context, Engine, Session};
use crate::replication::{Bookmark, BookmarkReader};

impl Engine {
    /// Refuses commands that need the data until [`Self::load_files`] has succeeded.
    pub fn begin_loading(&self) {
        self.apply_replication_settings();
        self.conditions.raise(Condition::Loading, Error::new("LOADING Redis is loading the dataset in memory"));
    }

    /// Claims the files and loads them, on a thread that may block. After an error the server must not go on.
    pub fn load_files(&self) -> Result<(), String> {
        self.begin_loading();
        self.with_context(&mut Session::internal(), |cx| {
            cx.db.widen_blocking();
            let loaded = cx.load_at_start();
            let offset = self.persistence.progress.last_load.lock().offset;
            self.start_replication(offset);
            loaded.map(|()| cx.adopt_loaded_keys()).map_err(|error| match error {
                FileError::Damaged { .. } => format!("cannot load {error}. The file was left as it is"),
                FileError::Io { .. } => format!("cannot use {error}"),
            })
        })?;
        self.persistence.jobs.lock().saved_changes = self.keyspace.totals().changes;
        self.recipes.clocks.open_file(Arc::clone(&self.persistence.files.storage), &self.settings.load().dir);
        // The first write must already wait for its sync.
        self.adjust();
        self.conditions.clear(Condition::Loading);
        self.apply_persistence_settings()
    }
}

impl Context<'_> {
    fn load_at_start(&mut self) -> Result<(), FileError> {
        let (engine, persistence) = (self.engine, &self.engine.persistence);
        persistence.files.reserve_rdb(&self.settings)?;
        let storage = &*persistence.files.storage;
        side_files(storage, &self.settings).remove_drafts();
        persistence.side.tend(storage, &self.settings, false);
        if !self.settings.appendonly {
            let folder = self.settings.dir.join(&self.settings.appenddirname);
            if storage.list(&folder).is_ok_and(|names| !names.is_empty()) {
                tracing::warn!("The AOF in {folder:?} is not loaded, because `appendonly` is no");
            }
            return self.load_rdb_if_any();
        }
        let shared = persistence.files.open_folder(&self.settings)?;
        let mut folder = shared.lock();
        if folder.recover_manifest()? {
            tracing::warn!(
                "{:?} was missing, and has been made again from the parts beside it",
                folder.manifest_path()
            );
        } else if folder.has_orphans() {
            tracing::warn!("{:?} has increments but no base or manifest. They are kept, and not loaded", folder.path());
        }
        let parts = folder.parts();
        if parts.is_empty() {
            self.load_rdb_if_any()?;
            tracing::info!("Creating the AOF in {:?}", folder.path());
            persistence.journal.turn_on();
            self.rewrite(&mut folder, false)?;
        } else {
            let uncut = self.replay_aof(&parts)?.map(|tail| self.deal_with(tail, &folder)).transpose()?.flatten();
            let mut increment = folder.resume().map_err(FileError::io(folder.path()))?;
            uncut.into_iter().for_each(|tail| increment.cut_later(tail));
            let parts = folder.parts();
            persistence.journal.resume(increment, self.total_len(&parts)?, self.total_len(&parts[..1])?);
            persistence.note_own_aof(&self.settings, &folder, 0);
            let Loaded { commands, failures, offset, history, .. } = *persistence.progress.last_load.lock();
            if failures > 0 {
                persistence.disown_aof();
            }
            persistence.recognize_rdb(&self.settings);
            let position = history.finish(commands).zip(offset).map(|(id, offset)| Position { id, offset });
            persistence.provenance.note_loaded(position, engine.keyspace.totals().changes);
            engine.keyspace.log().set_enabled(true);
        }
        *persistence.files.aof.lock() = Some(Arc::clone(&shared));
        Ok(())
    }

    fn total_len(&self, paths: &[PathBuf]) -> Result<u64, FileError> {
        let storage = &self.engine.persistence.files.storage;
        paths.iter().map(|path| Ok(storage.len(path).map_err(FileError::io(path))?.unwrap_or(0))).sum()
    }

    fn load_rdb_if_any(&mut self) -> Result<(), FileError> {
        let path = rdb_path(&self.settings);
        match self.engine.persistence.files.storage.len(&path).map_err(FileError::io(&path))? {
            Some(_) => self.load_rdb(Duplicates::Refuse).map(|bookmark| self.engine.resume_from(bookmark)),
            None => Ok(()),
        }
    }

    pub(super) fn load_rdb(&mut self, duplicates: Duplicates) -> Result<Option<Bookmark>, FileError> {
        let (persistence, path) = (&self.engine.persistence, rdb_path(&self.settings));
        let source = persistence.files.storage.read(&path).map_err(FileError::io(&path))?;
        let mut source = Counted { source, count: &persistence.progress.bytes_loaded };
        // A log that goes on from these keys must see them expire.
        let keyspace = &self.engine.keyspace;
        let keeps_expired = !keyspace.log().readers().is_empty() || self.engine.is_replica();
        let total_len = self.total_len(std::slice::from_ref(&path))?;
        let bookmark = self.load(total_len, duplicates, keeps_expired, |loader, options| {
            let mut bookmark = BookmarkReader::default();
            let read = rdb::read_file(&mut Input::from_stream(&mut source), options, |record| {
                // So must the replicas that go on from this file.
                loader.keeps_expired |= bookmark.note(&record);
                if matches!(&record, Record::Property { name, .. } if name == OWN_WRITES.as_bytes()) {
                    persistence.provenance.note_own_write();
                }
                loader.record(record)
            });
            read.map_err(FileError::damaged(&path))?;
            loader.add_batch().map_err(|reason| FileError::io(&path)(std::io::Error::other(reason)))?;
            Ok(bookmark.finish(keyspace))
        })?;
        // Redis does not say whether a writable replica's file has keys of its own.
        if self.engine.is_writable_replica() {
            persistence.provenance.note_own_write();
        }
        persistence.note_own_rdb(&self.settings, &path, keyspace.totals().changes);
        Ok(bookmark)
    }

    pub(super) fn load_aof(&mut self, folder: &Folder) -> Result<(), FileError> {
        self.replay_aof(&folder.parts())?.map_or(Ok(()), |tail| self.deal_with(tail, folder).map(|_| ()))
    }

    fn replay_aof(&mut self, parts: &[PathBuf]) -> Result<Option<BadTail>, FileError> {
        let persistence = &self.engine.persistence;
        let (storage, progress) = (&*persistence.files.storage, &persistence.progress.bytes_loaded);
        self.load(self.total_len(parts)?, Duplicates::Refuse, true, |loader, options| {
            aof::replay(storage, parts, options, progress, loader)
        })
    }

    /// Gives the tail back if it is to be cut off once the disk has room for it.
    fn deal_with(&self, tail: BadTail, folder: &Folder) -> Result<Option<BadTail>, FileError> {
        let surplus = tail.file_len.saturating_sub(tail.good_len);
        let may_cut = match tail.is_truncation() {
            true => self.settings.aof_load_truncated,
            false => surplus <= self.settings.aof_load_corrupt_tail_max_size,
        };
        if !may_cut {
            tracing::warn!("`ruddle check-aof --fix` would cut the last {surplus} bytes off {:?}", tail.path);
            return Err(tail.into_error());
        }
        let (path, damage) = (&tail.path, &tail.damage);
        let lacks_room =
            |kind| matches!(kind, ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge);
        match tail.cut_off(&*self.engine.persistence.files.storage) {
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
