//! Side files: data that a server was about to drop or overwrite, kept beside its RDB file for a while.
//!
//! One is an RDB file, or a folder with a whole AOF or with a group's snapshot and log. It is safe on disk when the call
//! that makes it returns.

mod bounds;
mod name;

use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};

use ruddle_types::UnixMs;

use crate::storage::{Storage, copy, folder_of, link_or_copy, sibling};
pub use bounds::Bounds;
pub use name::Reason;

/// Ends the name of a side file that holds a group's log.
const GROUP: &str = "group";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SideFile {
    pub path: PathBuf,
    pub time: UnixMs,
    pub reason: Reason,
    pub len: u64,
    pub is_aof: bool,
}

/// The side files of one server.
pub struct SideFiles<'a> {
    pub storage: &'a dyn Storage,
    pub dir: &'a Path,
    pub rdb_name: &'a OsStr,
    pub aof_name: &'a OsStr,
    pub aof_folder_name: &'a OsStr,
}

impl SideFiles<'_> {
    /// Oldest first.
    pub fn list(&self) -> io::Result<Vec<SideFile>> {
        let mut files = Vec::new();
        for name in self.storage.list(self.dir)? {
            let origins = [self.rdb_name, self.aof_name, GROUP.as_ref()];
            let parsed = origins.into_iter().find_map(|origin| name::parse(&name, origin));
            let Some((time, reason)) = parsed else { continue };
            let path = self.dir.join(name);
            let Some(stat) = self.storage.stat(&path)? else { continue };
            let len = if stat.is_folder { self.folder_len(&path)? } else { stat.len };
            files.push(SideFile { path, time, reason, len, is_aof: stat.is_folder });
        }
        files.sort_by_key(|file| file.time);
        Ok(files)
    }

    fn folder_len(&self, folder: &Path) -> io::Result<u64> {
        self.storage.list(folder)?.iter().map(|name| Ok(self.storage.len(&folder.join(name))?.unwrap_or(0))).sum()
    }

    pub fn remove(&self, file: &SideFile) -> io::Result<()> {
        if file.is_aof { self.storage.remove_folder(&file.path) } else { self.storage.remove(&file.path) }
    }

    /// Keeps the RDB file that `write` puts in place of the one at the path that it is given.
    pub fn write(&self, reason: Reason, write: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<PathBuf> {
        self.storage.restore_folder(self.dir)?;
        let draft = self.draft(reason);
        let _claim = self.storage.claim(&draft)?;
        // The empty draft passes the permissions of the server's own files on to what replaces it.
        self.storage.create_like(&draft, &[&self.dir.join(self.rdb_name), &self.dir.join(self.aof_folder_name)])?;
        let named = write(&draft).and_then(|()| {
            let path = self.next_path(reason, self.rdb_name)?;
            self.storage.rename(&draft, &path).map(|()| path)
        });
        self.secure(named.inspect_err(|_| _ = self.storage.remove(&draft))?)
    }

    /// Keeps the server's RDB file, which is about to be replaced.
    pub fn keep_rdb(&self, reason: Reason) -> io::Result<PathBuf> {
        let (source, path) = (self.dir.join(self.rdb_name), self.next_path(reason, self.rdb_name)?);
        // A copy needs a draft, since half of one must not pass for a side file.
        match self.storage.link(&source, &path) {
            Ok(()) => self.secure(path),
            Err(_) => self.write(reason, |draft| copy(self.storage, &source, 0, draft)),
        }
    }

    /// Keeps those of an AOF's `files` that exist. The manifest comes last, so that a folder which has one is whole.
    pub fn keep_aof(&self, reason: Reason, files: &[PathBuf]) -> io::Result<PathBuf> {
        self.keep_files(self.next_path(reason, self.aof_name)?, &self.dir.join(self.aof_folder_name), files)
    }

    /// As [`Self::keep_aof`], for the files of a group's node.
    pub fn keep_group_log(&self, reason: Reason, files: &[PathBuf]) -> io::Result<PathBuf> {
        let model = files.first().map_or(self.dir, |file| folder_of(file));
        self.keep_files(self.next_path(reason, GROUP.as_ref())?, model, files)
    }

    fn keep_files(&self, folder: PathBuf, model: &Path, files: &[PathBuf]) -> io::Result<PathBuf> {
        self.storage.create_folder_like(&folder, model)?;
        let fill = || {
            for source in files {
                let target = folder.join(source.file_name().unwrap_or_default());
                if self.storage.len(source)?.is_some() {
                    link_or_copy(self.storage, source, &target)?;
                    self.storage.sync_folder(&folder)?;
                }
            }
            self.storage.sync_folder(self.dir)
        };
        fill().inspect_err(|_| _ = self.storage.remove_folder(&folder))?;
        Ok(folder)
    }

    /// Removes what a crash left half written.
    pub fn remove_drafts(&self) {
        for draft in Reason::ALL.map(|reason| self.draft(reason)) {
            if self.storage.len(&draft).is_ok_and(|len| len.is_some())
                && let Ok(_claim) = self.storage.claim(&draft)
            {
                // What stays is replaced by the next draft.
                _ = self.storage.remove(&sibling(&draft, "temp-", ""));
                _ = self.storage.remove(&draft);
            }
        }
    }

    fn draft(&self, reason: Reason) -> PathBuf {
        sibling(&self.dir.join(self.rdb_name), &format!("draft-{reason}-"), "")
    }

    /// Its time is later than that of every other, even if the clock has gone back.
    fn next_path(&self, reason: Reason, origin: &OsStr) -> io::Result<PathBuf> {
        let after_last = self.list()?.last().map_or(0, |last| last.time.0 + 1);
        Ok(self.dir.join(name::format(UnixMs(UnixMs::now().0.max(after_last)), reason, origin)))
    }

    /// After a failure the data stays where it is, and each new attempt would add another file.
    fn secure(&self, path: PathBuf) -> io::Result<PathBuf> {
        self.storage.sync_folder(self.dir).inspect_err(|_| _ = self.storage.remove(&path))?;
        Ok(path)
    }
}
