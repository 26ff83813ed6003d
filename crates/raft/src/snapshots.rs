//! The file that holds the data as of some entry, and the note that says which entry that is.
//!
//! A snapshot counts from the moment that the note names it. Its file is complete and synced by then.

use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use ruddle_persist::storage::Storage;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

use crate::files::{self, OpenError, about, damaged};
use crate::{Identity, Members, Position, Snapshot, SnapshotMeta, StoredMembership, stored};

/// What travels with a snapshot's file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Description {
    pub last: Option<stored::LogId>,
    pub members_since: Option<stored::LogId>,
    pub members: Members,
    pub position: Position,
    pub len: u64,
    pub checksum: u64,
}

impl Description {
    pub fn meta(&self) -> SnapshotMeta {
        let membership = StoredMembership::new(self.members_since.map(Into::into), self.members.to_membership());
        SnapshotMeta { last_log_id: self.last.map(Into::into), last_membership: membership }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Note {
    pub file: String,
    pub description: Description,
}

impl Note {
    pub fn path(folder: &Path) -> PathBuf {
        folder.join("snapshot")
    }
}

/// The file is removed when this is dropped, unless it is the current snapshot.
pub struct SnapshotFile {
    pub(crate) storage: Arc<dyn Storage>,
    pub path: PathBuf,
    pub(crate) description: Description,
    is_current: AtomicBool,
    /// Whether it was found not to match its checksum.
    pub(crate) is_rotten: AtomicBool,
}

impl SnapshotFile {
    pub(crate) fn new(storage: Arc<dyn Storage>, path: PathBuf, description: Description) -> Self {
        Self { storage, path, description, is_current: false.into(), is_rotten: false.into() }
    }

    pub fn position(&self) -> Position {
        self.description.position
    }

    pub fn size(&self) -> u64 {
        self.description.len
    }

    pub fn is_rotten(&self) -> bool {
        self.is_rotten.load(Relaxed)
    }

    /// Reads all of it, and says whether it still is what was written.
    pub fn is_intact(&self) -> io::Result<bool> {
        match measure(&*self.storage, &self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
            measured => Ok(measured? == (self.description.len, self.description.checksum)),
        }
    }

    pub(crate) fn snapshot(self: &Arc<Self>) -> Snapshot {
        Snapshot { meta: self.description.meta(), snapshot: Arc::clone(self) }
    }
}

impl Drop for SnapshotFile {
    fn drop(&mut self) {
        if !*self.is_current.get_mut() {
            remove_in_background(Arc::clone(&self.storage), std::mem::take(&mut self.path));
        }
    }
}

/// Removing a large file takes long, and the caller may be Raft's thread. What stays is removed at the next start.
pub fn remove_in_background(storage: Arc<dyn Storage>, path: PathBuf) {
    _ = std::thread::Builder::new().name("group-remove".into()).spawn(move || storage.remove(&path));
}

/// The length and the checksum of a file.
fn measure(storage: &dyn Storage, path: &Path) -> io::Result<(u64, u64)> {
    let (mut file, mut buffer) = (storage.read(path).map_err(about(path))?, vec![0; 256 << 10]);
    let (mut len, mut checksum) = (0, Xxh3::new());
    loop {
        match file.read(&mut buffer).map_err(about(path))? {
            0 => return Ok((len, checksum.digest())),
            count => {
                checksum.update(&buffer[..count]);
                len += count as u64;
            }
        }
    }
}

pub struct Snapshots {
    pub storage: Arc<dyn Storage>,
    folder: PathBuf,
    current: Mutex<Option<Arc<SnapshotFile>>>,
    /// Held while the note is replaced.
    is_closed: Mutex<bool>,
}

impl Snapshots {
    pub fn open(storage: &Arc<dyn Storage>, folder: &Path) -> Result<Self, OpenError> {
        let mut current = None;
        if let Some(Note { file, description }) = files::read(&**storage, &Note::path(folder))? {
            let path = folder.join(file);
            if storage.len(&path).map_err(about(&path))? != Some(description.len) {
                return Err(damaged(&path, "is missing, or is not of its length"));
            }
            let file = SnapshotFile::new(Arc::clone(storage), path, description);
            file.is_current.store(true, Relaxed);
            current = Some(Arc::new(file));
        }
        let (storage, folder) = (Arc::clone(storage), folder.into());
        Ok(Self { storage, folder, current: Mutex::new(current), is_closed: Mutex::default() })
    }

    pub fn members_in(storage: &dyn Storage, folder: &Path) -> Option<Members> {
        Some(files::read::<Note>(storage, &Note::path(folder)).ok()??.description.members)
    }

    /// The note changes no more, so the folder can be opened again.
    pub fn close(&self) {
        *self.is_closed.lock() = true;
    }

    /// Removes the files that a crash has left behind.
    pub fn remove_leftovers(&self) -> io::Result<()> {
        let current = self.current();
        for name in self.storage.list(&self.folder).map_err(about(&self.folder))? {
            let path = self.folder.join(name);
            if path.extension().is_some_and(|it| it == "rdb") && current.as_ref().is_none_or(|it| it.path != path) {
                // An earlier run of the node may still be removing it.
                _ = self.storage.remove(&path);
            }
        }
        Ok(())
    }

    pub fn current(&self) -> Option<Arc<SnapshotFile>> {
        self.current.lock().clone()
    }

    pub fn new_path(&self) -> PathBuf {
        self.folder.join(format!("snapshot-{:016x}.rdb", Identity::random_id()))
    }

    /// Describes the synced file at `path`, which holds the data as of `meta` and `position`.
    pub fn describe(&self, path: PathBuf, meta: &SnapshotMeta, position: Position) -> io::Result<Arc<SnapshotFile>> {
        let (len, checksum) = measure(&*self.storage, &path).inspect_err(|_| _ = self.storage.remove(&path))?;
        let description = Description {
            last: meta.last_log_id.map(Into::into),
            members_since: meta.last_membership.log_id().map(Into::into),
            members: Members::of(meta.last_membership.membership()),
            position,
            len,
            checksum,
        };
        Ok(Arc::new(SnapshotFile::new(Arc::clone(&self.storage), path, description)))
    }

    /// Makes a file the current snapshot, unless there is a later one.
    pub fn store(&self, file: Arc<SnapshotFile>) -> io::Result<()> {
        let is_closed = self.is_closed.lock();
        if *is_closed {
            return Err(io::Error::other("the node has stopped"));
        } else if self.current().is_some_and(|current| current.position().index > file.position().index) {
            return Ok(());
        }
        let name = file.path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        // After an error the note may name either file, so both stay.
        file.is_current.store(true, Relaxed);
        let note = Note { file: name, description: file.description.clone() };
        self.storage.sync_folder(&self.folder).map_err(about(&self.folder))?;
        files::write(&*self.storage, &Note::path(&self.folder), &note)?;
        if let Some(old) = self.current.lock().replace(file) {
            old.is_current.store(false, Relaxed);
        }
        Ok(())
    }
}
