//! Which files are loaded, at start-up or on request, and what is done about a damaged one.

use std::path::PathBuf;
use std::sync::Arc;

use ruddle_persist::aof::{self, BadTail, Replay};
use ruddle_persist::rdb;
use ruddle_persist::storage::Counted;
use ruddle_persist::{FileError, Input};

use super::files::rdb_path;
use super::loader::Duplicates;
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
        if !self.settings.appendonly {
            return self.load_rdb_if_any();
        }
        let shared = persistence.files.open_folder(&self.settings)?;
        let mut folder = shared.lock();
        let parts = folder.parts();
        if folder.has_orphans() {
            tracing::warn!("{:?} has parts of an AOF but no manifest. They are kept, and not loaded", folder.path());
        }
        if parts.is_empty() {
            self.load_rdb_if_any()?;
            tracing::info!("Creating the AOF in {:?}", folder.path());
            persistence.journal.turn_on();
            self.rewrite(&mut folder, false)?;
        } else {
            self.load_aof(&parts)?;
            let increment = folder.resume().map_err(FileError::io(folder.path()))?;
            let parts = folder.parts();
            persistence.journal.resume(increment, self.total_len(&parts)?, self.total_len(&parts[..1])?);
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
        self.load(self.total_len(std::slice::from_ref(&path))?, duplicates, keeps_expired, |loader, options| {
            let mut bookmark = BookmarkReader::default();
            let read = rdb::read_file(&mut Input::from_stream(&mut source), options, |record| {
                // So must the replicas that go on from this file.
                loader.keeps_expired |= bookmark.note(&record);
                loader.record(record)
            });
            read.map_err(FileError::damaged(&path))?;
            loader.add_batch().map_err(|reason| FileError::io(&path)(std::io::Error::other(reason)))?;
            Ok(bookmark.finish(keyspace))
        })
    }

    pub(super) fn load_aof(&mut self, parts: &[PathBuf]) -> Result<(), FileError> {
        let persistence = &self.engine.persistence;
        let (storage, progress) = (&*persistence.files.storage, &persistence.progress.bytes_loaded);
        let tail = self.load(self.total_len(parts)?, Duplicates::Refuse, true, |loader, options| {
            aof::replay(storage, parts, options, progress, loader)
        })?;
        tail.map_or(Ok(()), |tail| self.deal_with(tail))
    }

    fn deal_with(&self, tail: BadTail) -> Result<(), FileError> {
        let surplus = tail.file_len.saturating_sub(tail.good_len);
        let may_cut = match tail.is_truncation() {
            true => self.settings.aof_load_truncated,
            false => surplus <= self.settings.aof_load_corrupt_tail_max_size,
        };
        if !may_cut {
            tracing::warn!("`ruddle check-aof --fix` would cut the last {surplus} bytes off {:?}", tail.path);
            return Err(tail.into_error());
        }
        let side_file = tail.cut_off(&*self.engine.persistence.files.storage).map_err(FileError::io(&tail.path))?;
        tracing::warn!("{:?} {}. Its last {surplus} bytes were moved to {side_file:?}", tail.path, tail.damage);
        Ok(())
    }
}
