//! The real file system.

use std::ffi::OsString;
use std::fs::{self, DirBuilder, OpenOptions, Permissions, TryLockError};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::Path;
use std::sync::Arc;

use super::lock_file::LockFile;
use super::{Claim, File, Occupancy, Stat, Storage, UnnamedFile};

/// The most open that a new file or folder is. The umask narrows it.
pub(super) const FILE_MODE: u32 = 0o644;
const FOLDER_MODE: u32 = 0o755;

pub struct Disk;

fn if_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

impl Storage for Disk {
    fn read_from(&self, path: &Path, offset: u64) -> io::Result<Box<dyn Read + Send>> {
        let mut file = fs::File::open(path)?;
        // A pipe can be read from its start, but cannot seek.
        if offset > 0 {
            file.seek(SeekFrom::Start(offset))?;
        }
        Ok(Box::new(file))
    }

    fn stat(&self, path: &Path) -> io::Result<Option<Stat>> {
        Ok(if_found(fs::metadata(path))?.map(|metadata| Stat {
            inode: metadata.ino(),
            len: metadata.len(),
            modified_ns: i128::from(metadata.mtime()) * 1_000_000_000 + i128::from(metadata.mtime_nsec()),
            is_folder: metadata.is_dir(),
        }))
    }

    fn create_like(&self, path: &Path, models: &[&Path]) -> io::Result<Arc<dyn File>> {
        let models: Vec<_> = models.iter().filter_map(|model| fs::metadata(model).ok()).collect();
        let mode = models.iter().fold(FILE_MODE, |mode, model| mode & model.mode()) | 0o600;
        // Emptying a leftover would keep its owner and mode, and would empty its other names too.
        if_found(fs::remove_file(path))?;
        let file = OpenOptions::new().write(true).create_new(true).mode(mode).open(path)?;
        models.first().map_or(Ok(()), |model| join_group(&file, model))?;
        Ok(Arc::new(file))
    }

    fn link(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::hard_link(from, to)
    }

    fn open(&self, path: &Path) -> io::Result<Arc<dyn File>> {
        Ok(Arc::new(OpenOptions::new().write(true).open(path)?))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn create_folder(&self, path: &Path) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(FOLDER_MODE).create(path)
    }

    fn create_folder_like(&self, path: &Path, model: &Path) -> io::Result<()> {
        let model = fs::metadata(model)?;
        DirBuilder::new().mode(FOLDER_MODE & model.mode() | 0o700).create(path)?;
        join_group(&fs::File::open(path)?, &model)
    }

    fn remove_folder(&self, path: &Path) -> io::Result<()> {
        fs::remove_dir_all(path)
    }

    fn sync_folder(&self, path: &Path) -> io::Result<()> {
        match fs::File::open(path)?.sync_all() {
            // Some network and shared file systems cannot sync a folder.
            Err(error) if error.kind() == ErrorKind::InvalidInput => Ok(()),
            other => other,
        }
    }

    fn list(&self, path: &Path) -> io::Result<Vec<OsString>> {
        if_found(fs::read_dir(path))?.into_iter().flatten().map(|entry| Ok(entry?.file_name())).collect()
    }

    fn create_unnamed(&self, folder: &Path) -> io::Result<Box<dyn UnnamedFile>> {
        Ok(Box::new(tempfile::tempfile_in(folder)?))
    }

    #[allow(clippy::useless_conversion, reason = "the widths differ between systems")]
    fn free_space(&self, folder: &Path) -> io::Result<u64> {
        let disk = nix::sys::statvfs::statvfs(folder)?;
        Ok(u64::from(disk.blocks_available()).saturating_mul(disk.fragment_size().into()))
    }

    fn claim(&self, path: &Path) -> io::Result<Claim> {
        Ok(Box::new(LockFile::claim(path)?))
    }

    fn occupy(&self, folder: &Path) -> Option<Occupancy> {
        let folder = fs::File::open(folder).ok()?;
        folder.try_lock_shared().ok()?;
        Some(Box::new(folder))
    }

    fn is_occupied(&self, folder: &Path) -> bool {
        fs::File::open(folder).is_ok_and(|folder| matches!(folder.try_lock(), Err(TryLockError::WouldBlock)))
    }
}

/// Gives a new file or folder the group of `model`. Failing that, its own group gets no more than everybody.
fn join_group(file: &fs::File, model: &fs::Metadata) -> io::Result<()> {
    let own = file.metadata()?;
    let group_only = own.mode() & 0o070 & !(own.mode() << 3);
    if group_only != 0 && own.gid() != model.gid() && fchown(file, None, Some(model.gid())).is_err() {
        file.set_permissions(Permissions::from_mode(own.mode() & !group_only))?;
    }
    Ok(())
}

impl UnnamedFile for fs::File {
    fn read_at(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        self.read_exact_at(bytes, offset)
    }
}

impl File for fs::File {
    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.write_all_at(bytes, offset)
    }

    fn truncate(&self, len: u64) -> io::Result<()> {
        self.set_len(len)
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }
}
