//! Claims on the real file system.
//!
//! The lock is on a hidden file of its own, because the claimed file gets replaced. The system releases it after a
//! crash. Only a lock that another process holds stops a server: where none can be had, it works without one.

use std::fs::{self, File, OpenOptions, Permissions, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use parking_lot::Mutex;

use super::disk::FILE_MODE;
use super::{Lock, claimed_by_another, sibling};

/// An attempt is repeated only if the file was removed during it.
const MOST_ATTEMPTS: usize = 16;

pub struct LockFile {
    path: PathBuf,
    /// There is none if no lock could be had.
    file: Mutex<Option<File>>,
}

impl LockFile {
    pub fn claim(claimed: &Path) -> io::Result<Self> {
        let path = sibling(claimed, ".", ".lock");
        let file = match acquire(&path) {
            Ok(file) => Some(file),
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Err(error),
            Err(error) => {
                tracing::warn!("Cannot lock {path:?}: {error}. Nothing keeps a second server from writing {claimed:?}");
                None
            }
        };
        Ok(Self { path, file: Mutex::new(file) })
    }
}

impl Lock for LockFile {
    fn renew(&self) -> io::Result<()> {
        let mut file = self.file.lock();
        if !file.as_ref().is_some_and(|file| is_at(file, &self.path)) {
            *file = match acquire(&self.path) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Err(error),
                outcome => outcome.ok(),
            };
        }
        Ok(())
    }
}

impl Drop for LockFile {
    fn drop(&mut self) {
        if self.file.get_mut().as_ref().is_some_and(|file| is_at(file, &self.path)) {
            // A lock file that stays behind is harmless.
            _ = fs::remove_file(&self.path);
        }
    }
}

fn acquire(path: &Path) -> io::Result<File> {
    for _ in 0..MOST_ATTEMPTS {
        let Some(file) = open(path)? else { continue };
        file.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => claimed_by_another(),
            TryLockError::Error(error) => error,
        })?;
        // The last holder may have removed the file between our opening and locking it.
        if is_at(&file, path) {
            return Ok(file);
        }
    }
    Err(ErrorKind::NotFound.into())
}

/// Gives nothing if the file that was there has gone.
fn open(path: &Path) -> io::Result<Option<File>> {
    match OpenOptions::new().write(true).create_new(true).mode(FILE_MODE).open(path) {
        Ok(file) => {
            // Whatever the umask, a server of another user must be able to try the lock. The file stays empty.
            _ = file.set_permissions(Permissions::from_mode(FILE_MODE));
            return Ok(Some(file));
        }
        Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error),
        Err(_) => {}
    }
    // NFS locks only a file that is open for writing. Elsewhere reading is enough, as for another user's file.
    match OpenOptions::new().read(true).write(true).open(path).or_else(|_| File::open(path)) {
        Ok(file) => Ok(Some(file)),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        // No server makes a lock file that others cannot read.
        Err(error) if error.kind() == ErrorKind::PermissionDenied => fs::remove_file(path).map(|()| None),
        Err(error) => Err(error),
    }
}

fn is_at(file: &File, path: &Path) -> bool {
    file.metadata().is_ok_and(|open| fs::metadata(path).is_ok_and(|named| named.ino() == open.ino()))
}
