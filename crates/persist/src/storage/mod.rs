//! The few file operations that persistence needs, behind a trait so that tests can make each of them fail.
//!
//! What is assumed of a disk:
//!
//! - Bytes are safe once their file is synced. Of later writes, a crash keeps some first part.
//! - A name is safe once its folder is synced. Of later creations, renames and removals, a crash keeps any subset,
//!   but a rename is never half done.
//! - After a failed sync the bytes may be lost for good, even though the next sync succeeds.

mod disk;
mod lock_file;
#[cfg(feature = "simulation")]
mod simulated;

use std::ffi::OsString;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

pub use disk::Disk;
#[cfg(feature = "simulation")]
pub use simulated::{Fault, Simulated};

pub trait Storage: Send + Sync {
    fn read(&self, path: &Path) -> io::Result<Box<dyn Read + Send>> {
        self.read_from(path, 0)
    }

    fn read_from(&self, path: &Path, offset: u64) -> io::Result<Box<dyn Read + Send>>;

    /// What is at `path`, if anything.
    fn stat(&self, path: &Path) -> io::Result<Option<Stat>>;

    /// The length of a file, or `None` if there is none.
    fn len(&self, path: &Path) -> io::Result<Option<u64>> {
        Ok(self.stat(path)?.map(|stat| stat.len))
    }

    /// Makes an empty file, in place of any that is there.
    fn create(&self, path: &Path) -> io::Result<Arc<dyn File>> {
        self.create_like(path, &[])
    }

    /// As [`Self::create`]. The file is open to no more users than any of the `models` that exist.
    fn create_like(&self, path: &Path, models: &[&Path]) -> io::Result<Arc<dyn File>>;

    /// Gives a file a second name, which must be free.
    fn link(&self, from: &Path, to: &Path) -> io::Result<()>;

    /// Opens an existing file for writing.
    fn open(&self, path: &Path) -> io::Result<Arc<dyn File>>;

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;

    fn remove(&self, path: &Path) -> io::Result<()>;

    /// Makes a folder unless it exists.
    fn create_folder(&self, path: &Path) -> io::Result<()>;

    /// Makes a folder again if someone has removed it, and sees to it that a crash keeps it.
    fn restore_folder(&self, path: &Path) -> io::Result<()> {
        if self.stat(path)?.is_some() {
            return Ok(());
        }
        self.create_folder(path)?;
        self.sync_folder(folder_of(path))
    }

    /// Makes a new folder that is open to no more users than `model`.
    fn create_folder_like(&self, path: &Path, model: &Path) -> io::Result<()>;

    /// Removes a folder with all that is in it.
    fn remove_folder(&self, path: &Path) -> io::Result<()>;

    fn sync_folder(&self, path: &Path) -> io::Result<()>;

    /// The names in a folder. One that does not exist has none.
    fn list(&self, path: &Path) -> io::Result<Vec<OsString>>;

    /// Makes a file without a name on the disk of `folder`. Nothing is left of it, however the process ends.
    fn create_unnamed(&self, folder: &Path) -> io::Result<Box<dyn UnnamedFile>>;

    /// How many more bytes the disk of `folder` can take.
    fn free_space(&self, folder: &Path) -> io::Result<u64>;

    /// Claims the right to write `path` until the result is dropped. Fails with `WouldBlock` if someone has it.
    fn claim(&self, path: &Path) -> io::Result<Claim>;

    /// Shows that a server runs in `folder` until the result is dropped. It leaves no file, and keeps no server out.
    fn occupy(&self, _folder: &Path) -> Option<Occupancy> {
        None
    }

    fn is_occupied(&self, _folder: &Path) -> bool {
        false
    }
}

/// Enough to tell one file from another, and from an earlier state of itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stat {
    pub inode: u64,
    pub len: u64,
    pub modified_ns: i128,
    pub is_folder: bool,
}

pub type Claim = Box<dyn Lock>;

pub type Occupancy = Box<dyn Send + Sync>;

pub trait Lock: Send + Sync {
    /// Takes the claim again if it went with its folder. Fails with `WouldBlock` if someone else has it by now.
    fn renew(&self) -> io::Result<()>;
}

pub trait File: Send + Sync {
    /// Writes all of `bytes`. After an error, some of them may have been written.
    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()>;

    fn truncate(&self, len: u64) -> io::Result<()>;

    fn sync(&self) -> io::Result<()>;
}

pub trait UnnamedFile: File {
    /// Fills all of `bytes`.
    fn read_at(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()>;
}

fn claimed_by_another() -> io::Error {
    io::Error::new(io::ErrorKind::WouldBlock, "another server is using this file")
}

pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// The path beside `path` whose name has `prefix` in front and `suffix` behind.
pub fn sibling(path: &Path, prefix: &str, suffix: &str) -> PathBuf {
    let name = OsString::from_iter([prefix.as_ref(), path.file_name().unwrap_or_default(), suffix.as_ref()]);
    path.with_file_name(name)
}

/// Copies `from`, starting at `offset`, to a new file and syncs that. After an error there is none.
pub(crate) fn copy(storage: &dyn Storage, from: &Path, offset: u64, to: &Path) -> io::Result<()> {
    let target = storage.create_like(to, &[from])?;
    let fill = || {
        let (mut source, mut buffer, mut len) = (storage.read_from(from, offset)?, vec![0; 256 << 10], 0);
        loop {
            match source.read(&mut buffer)? {
                0 => return target.sync(),
                count => {
                    target.write_at(len, &buffer[..count])?;
                    len += count as u64;
                }
            }
        }
    };
    fill().inspect_err(|_| _ = storage.remove(to))
}

/// A link takes no room and no time. Linux refuses one to another user's file, and some file systems have none.
pub fn link_or_copy(storage: &dyn Storage, from: &Path, to: &Path) -> io::Result<()> {
    storage.link(from, to).or_else(|_| copy(storage, from, 0, to))
}

/// A file that takes the place of another in one step, or is removed if it is dropped before. It is open to no more
/// users than the other.
pub struct Replacement<'a> {
    storage: &'a dyn Storage,
    file: Arc<dyn File>,
    temporary: Option<PathBuf>,
    path: &'a Path,
}

impl<'a> Replacement<'a> {
    /// The caller must hold a claim that covers `path`. That allows a fixed temporary name, so what a crash leaves
    /// behind does not pile up.
    pub fn begin(storage: &'a dyn Storage, path: &'a Path) -> io::Result<Self> {
        let temporary = sibling(path, "temp-", "");
        Ok(Self { storage, file: storage.create_like(&temporary, &[path])?, temporary: Some(temporary), path })
    }

    pub fn file(&self) -> &dyn File {
        &*self.file
    }

    /// After an error, either file may be in place.
    pub fn commit(mut self) -> io::Result<()> {
        self.file.sync()?;
        if let Some(temporary) = &self.temporary {
            self.storage.rename(temporary, self.path)?;
        }
        self.temporary = None;
        self.storage.sync_folder(folder_of(self.path))
    }
}

impl Drop for Replacement<'_> {
    fn drop(&mut self) {
        if let Some(temporary) = &self.temporary {
            // If this fails, the next replacement reuses the file.
            _ = self.storage.remove(temporary);
        }
    }
}

/// Counts the bytes that are read, for another thread to report.
pub struct Counted<'a> {
    pub source: Box<dyn Read + Send>,
    pub count: &'a AtomicU64,
}

impl Read for Counted<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.source.read(buffer).inspect(|&len| _ = self.count.fetch_add(len as u64, Ordering::Relaxed))
    }
}
