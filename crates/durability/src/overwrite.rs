//! Whether a save or a rewrite would destroy data that is not in memory.
//!
//! It would if the server has neither loaded nor written the file that is in the way, or if keys were flushed since.
//! That file then becomes a side file first.
//!
//! A server with an AOF does not load its RDB file. To know that file again after a restart, it leaves a note of it in
//! the AOF's folder. A note that is lost costs one needless side file.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use ruddle_config::Settings;
use ruddle_engine::ServerContext;
use ruddle_persist::Input;
use ruddle_persist::aof::Folder;
use ruddle_persist::rdb::{self, Record};
use ruddle_persist::side::Reason;
use ruddle_persist::storage::{Stat, Storage};

use crate::files::{note_path, rdb_path};
use crate::{Checkpoint, Durability};

/// The files that the data in memory descends from. Time is counted in the keyspace's changes.
#[derive(Default)]
pub struct Lineage(Mutex<State>);

#[derive(Clone, Default)]
struct State {
    rdb_path: PathBuf,
    rdb: Ancestor,
    aof: Ancestor,
}

#[derive(Clone, Copy, Default)]
struct Ancestor {
    identity: Option<Stat>,
    /// The latest flush, unless the file was written after it.
    flushed_at: Option<i64>,
    /// No flush that came after the file is earlier than this.
    first_flushed_at: i64,
}

impl Ancestor {
    fn reason_to_keep(self, found: Stat) -> Option<Reason> {
        if self.identity == Some(found) { self.flushed_at.map(|_| Reason::Flush) } else { Some(Reason::Unloaded) }
    }

    /// The file now holds the data as it was after so many `changes`.
    fn replace(&mut self, identity: Option<Stat>, changes: i64) {
        let flushed_at = self.flushed_at.filter(|&flush| flush >= changes);
        *self = Self { identity, flushed_at, first_flushed_at: self.first_flushed_at.max(changes) };
    }

    fn note_flush(&mut self, changes: i64) {
        if self.flushed_at.replace(changes).is_none() {
            self.first_flushed_at = changes;
        }
    }
}

pub fn describe_file(stat: Stat) -> String {
    format!("{} {} {}\n", stat.inode, stat.len, stat.modified_ns)
}

/// A file that cannot be read may hold anything.
fn holds_data(storage: &dyn Storage, path: &Path, settings: &Settings) -> bool {
    let Ok(mut source) = storage.read(path) else { return true };
    let data_properties = [rdb::search_indexes::PROPERTY, rdb::dictionaries::PROPERTY].map(str::as_bytes);
    let refuse_data = |record| match record {
        Record::Property { name, .. } if !data_properties.contains(&&name[..]) => Ok(()),
        Record::DatabaseSize { keys: 0, .. } => Ok(()),
        _ => Err(String::new()),
    };
    // A key of a type that is not listed fails too, which gives the same answer.
    let options = rdb::formats::read_options(settings, ruddle_types::Registry::EMPTY);
    rdb::read_file(&mut Input::from_stream(&mut source), &options, refuse_data).is_err()
}

impl Durability {
    /// Comes before a flush that removes something, so that the next save and rewrite keep the files that hold it.
    pub(crate) fn note_flush(&self, cx: &mut ServerContext) {
        self.note_rdb_outdated(cx);
        let changes = self.engine.keyspace.totals().changes;
        self.lineage.0.lock().aof.note_flush(changes);
    }

    /// As [`Self::note_flush`], for the RDB file alone.
    pub(crate) fn note_rdb_outdated(&self, cx: &mut ServerContext) {
        cx.db.lock_all();
        let changes = self.engine.keyspace.totals().changes;
        let mut state = self.lineage.0.lock();
        let has_note = state.rdb.flushed_at.is_none() && state.rdb.identity.is_some();
        state.rdb.note_flush(changes);
        drop(state);
        if has_note {
            // After a crash, only the missing note says that the RDB file has keys which the AOF has flushed.
            _ = self.files.storage.remove(&note_path(&cx.settings));
        }
    }

    /// The RDB file stands for the data as it was after so many `changes`.
    pub(crate) fn note_own_rdb(&self, settings: &Settings, path: &Path, changes: i64) {
        let identity = self.files.storage.stat(path).ok().flatten();
        let mut state = self.lineage.0.lock();
        state.rdb.replace(identity, changes);
        state.rdb_path = path.to_owned();
        drop(state);
        self.leave_rdb_note(settings);
    }

    /// The AOF leads up to the data. Its base is from after so many `changes`.
    pub(crate) fn note_own_aof(&self, settings: &Settings, folder: &Folder, changes: i64) {
        let identity = folder.identity();
        self.lineage.0.lock().aof.replace(identity, changes);
        self.leave_rdb_note(settings);
    }

    /// The AOF holds something that is not in memory.
    pub(crate) fn disown_aof(&self) {
        self.lineage.0.lock().aof.identity = None;
    }

    fn leave_rdb_note(&self, settings: &Settings) {
        let own = || Some(self.lineage.0.lock().rdb).filter(|rdb| rdb.flushed_at.is_none())?.identity;
        let Some(stat) = own().filter(|_| settings.appendonly) else { return };
        let (storage, path) = (&self.files.storage, note_path(settings));
        let written = storage.create(&path).and_then(|note| note.write_at(0, describe_file(stat).as_bytes()));
        // A flush may have come meanwhile, and found no note to remove.
        if written.is_err() || own().is_none() {
            _ = storage.remove(&path);
        }
    }

    /// Follows the loading of an AOF, and says so if the RDB file beside it is not this server's last save.
    pub(crate) fn recognize_rdb(&self, settings: &Settings) {
        let (storage, path, mut note) = (&*self.files.storage, rdb_path(settings), String::new());
        let Ok(Some(stat)) = storage.stat(&path) else { return };
        _ = storage.read(&note_path(settings)).and_then(|file| file.take(100).read_to_string(&mut note));
        if note == describe_file(stat) {
            let mut state = self.lineage.0.lock();
            (state.rdb_path, state.rdb) = (path, Ancestor { identity: Some(stat), ..Ancestor::default() });
        } else if stat.len > 0 && holds_data(storage, &path, settings) {
            tracing::warn!(
                "{path:?} was not loaded, because the AOF comes first. A save keeps it as a side file. To start from it, \
                 stop with SHUTDOWN NOSAVE and run `ruddle restore {path:?} --dir {:?}`",
                settings.dir
            );
        }
    }

    /// Whether the server has loaded or saved an RDB file.
    pub(crate) fn has_own_rdb(&self) -> bool {
        self.lineage.0.lock().rdb.identity.is_some()
    }

    /// Whether the RDB file that the data was last saved to has gone. It says so once.
    pub(crate) fn take_rdb_loss(&self, settings: &Settings) -> bool {
        let State { rdb_path: path, rdb, .. } = self.lineage.0.lock().clone();
        let is_watched = rdb.identity.is_some() && path == rdb_path(settings);
        let is_gone = is_watched && self.files.storage.stat(&path).is_ok_and(|found| found.is_none());
        is_gone && self.lineage.0.lock().rdb.identity.take_if(|own| Some(*own) == rdb.identity).is_some()
    }

    /// Comes just before the data as it was after so many `changes` takes the place of the RDB file.
    pub(crate) fn keep_earlier_rdb(&self, settings: &Settings, changes: i64) -> io::Result<()> {
        let (storage, path) = (&*self.files.storage, rdb_path(settings));
        let Some(found) = storage.stat(&path)?.filter(|found| !found.is_folder && found.len > 0) else { return Ok(()) };
        let rdb = self.lineage.0.lock().rdb;
        // A save from before the flush has the keys itself.
        let reason = rdb.reason_to_keep(found).filter(|&it| it != Reason::Flush || rdb.first_flushed_at < changes);
        let Some(reason) = reason.filter(|_| settings.side_files_max_count > 0 && holds_data(storage, &path, settings))
        else {
            return Ok(());
        };
        let what = match reason {
            Reason::Flush => "the RDB file from before the flush",
            _ => "an RDB file that this server had not loaded",
        };
        self.side.keep(storage, settings, (what, reason), |side, reason| side.keep_rdb(reason))?;
        // If the save fails after this, the next need not keep the file again.
        self.lineage.0.lock().rdb.replace(Some(found), changes);
        Ok(())
    }

    /// Why the AOF's files must outlive a rewrite whose instant is the present. The caller holds the global lock.
    pub(crate) fn reason_to_keep_aof(&self, settings: &Settings, folder: &Folder) -> Option<Reason> {
        let found = folder.identity().filter(|_| settings.side_files_max_count > 0)?;
        self.lineage.0.lock().aof.reason_to_keep(found)
    }

    /// Comes just before a base with the data as it was after so many `changes` takes the place of the AOF's files.
    pub(crate) fn keep_earlier_aof(
        &self,
        settings: &Settings,
        folder: &Folder,
        reason: Reason,
        changes: i64,
    ) -> io::Result<()> {
        let what = match reason {
            Reason::Flush => "the AOF that logged the flush",
            _ => "an AOF that this server had not loaded in full",
        };
        let files = [folder.parts(), vec![folder.manifest_path()]].concat();
        self.side.keep(&*self.files.storage, settings, (what, reason), |side, reason| side.keep_aof(reason, &files))?;
        self.lineage.0.lock().aof.replace(folder.identity(), changes);
        Ok(())
    }

    /// Whether a group's log has a flush that is in no side file.
    pub(crate) fn has_logged_flush(&self) -> bool {
        self.lineage.0.lock().aof.flushed_at.is_some()
    }

    /// As [`Self::keep_earlier_aof`], for a member.
    pub(crate) fn keep_group_log(&self, checkpoint: &dyn Checkpoint, changes: i64) -> io::Result<()> {
        let settings = self.engine.settings.load_full();
        // Files that are damaged must not hold up the snapshot that mends them.
        if let Some(files) = checkpoint.earlier_files().ok().filter(|_| settings.side_files_max_count > 0) {
            let about = ("the log that has the flush", Reason::Flush);
            self.side.keep(&*self.files.storage, &settings, about, |side, why| side.keep_group_log(why, &files))?;
        }
        self.lineage.0.lock().aof.replace(None, changes);
        Ok(())
    }
}
