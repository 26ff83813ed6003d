//! Which files are this server's to write.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use ruddle_config::Settings;
use ruddle_persist::FileError;
use ruddle_persist::aof::Folder;
use ruddle_persist::storage::{Claim, Occupancy, Storage};

/// The lock is held for a whole rewrite, and is taken after the global lock.
pub type SharedFolder = Arc<Mutex<Folder>>;

/// Keeps other servers from the files that new settings need, until those are applied.
pub struct ClaimedFiles {
    pub(crate) _folder: Option<SharedFolder>,
}

pub struct RdbFile {
    pub path: PathBuf,
    claim: Claim,
}

pub struct Files {
    pub storage: Arc<dyn Storage>,
    /// Claimed during a save, and all the time while there are `save` rules.
    claimed_rdb: Mutex<Weak<RdbFile>>,
    /// Keeps the claim between saves.
    rdb: Mutex<Option<Arc<RdbFile>>>,
    /// Open while the AOF is on, or a rewrite runs without it. With the `dir` that it is in.
    folder: Mutex<(PathBuf, Weak<Mutex<Folder>>)>,
    /// Keeps the folder open while the AOF is on.
    pub aof: Mutex<Option<SharedFolder>>,
    /// The `dir` of a server that claims no file, so that a restore finds it there all the same.
    occupied: Mutex<Option<(PathBuf, Option<Occupancy>)>>,
}

pub fn rdb_path(settings: &Settings) -> PathBuf {
    settings.dir.join(&settings.dbfilename)
}

pub fn has_rdb(settings: &Settings) -> bool {
    !settings.dbfilename.as_os_str().is_empty()
}

/// The hidden file beside the AOF's parts that says which RDB file the server has saved.
pub fn note_path(settings: &Settings) -> PathBuf {
    hidden_path(settings, ".rdb-note")
}

pub fn hidden_path(settings: &Settings, ending: &str) -> PathBuf {
    let name = [".".as_ref(), settings.appendfilename.as_os_str(), ending.as_ref()];
    settings.dir.join(&settings.appenddirname).join(OsString::from_iter(name))
}

impl Files {
    pub fn new(storage: Arc<dyn Storage>) -> Self {
        Self {
            storage,
            claimed_rdb: Mutex::default(),
            rdb: Mutex::default(),
            folder: Mutex::default(),
            aof: Mutex::default(),
            occupied: Mutex::default(),
        }
    }

    pub fn claim_rdb(&self, settings: &Settings) -> Result<Arc<RdbFile>, FileError> {
        let (mut claimed, path) = (self.claimed_rdb.lock(), rdb_path(settings));
        if !has_rdb(settings) {
            return Err(FileError::io(&path)(std::io::Error::other("`dbfilename` is empty")));
        }
        // If this fails, the save says why.
        _ = self.storage.restore_folder(&settings.dir);
        let file = match claimed.upgrade().filter(|file| file.path == path) {
            Some(file) => {
                file.claim.renew().map_err(FileError::io(&path))?;
                file
            }
            None => Arc::new(RdbFile { claim: self.storage.claim(&path).map_err(FileError::io(&path))?, path }),
        };
        *claimed = Arc::downgrade(&file);
        *self.rdb.lock() = (!settings.save.is_empty()).then(|| Arc::clone(&file));
        Ok(file)
    }

    /// Claims the RDB file ahead of the first save.
    pub fn reserve_rdb(&self, settings: &Settings) -> Result<(), FileError> {
        if settings.save.is_empty() || !has_rdb(settings) {
            *self.rdb.lock() = None;
            return Ok(());
        }
        self.claim_rdb(settings).map(|_| ())
    }

    pub fn occupy_dir(&self, settings: &Settings) {
        let mut occupied = self.occupied.lock();
        if settings.appendonly || !settings.save.is_empty() {
            *occupied = None;
        } else if occupied.as_ref().is_none_or(|(dir, _)| *dir != settings.dir) {
            *occupied = Some((settings.dir.clone(), self.storage.occupy(&settings.dir)));
        }
    }

    pub fn release(&self) {
        *self.occupied.lock() = None;
        *self.rdb.lock() = None;
        *self.aof.lock() = None;
    }

    pub fn open_folder(&self, settings: &Settings) -> Result<SharedFolder, FileError> {
        let mut open = self.folder.lock();
        if let Some(folder) = open.1.upgrade().filter(|_| open.0 == settings.dir) {
            return Ok(folder);
        }
        let (folder_name, name) = (settings.appenddirname.as_os_str(), settings.appendfilename.as_os_str());
        let folder = Arc::new(Mutex::new(Folder::open(Arc::clone(&self.storage), &settings.dir, folder_name, name)?));
        *open = (settings.dir.clone(), Arc::downgrade(&folder));
        Ok(folder)
    }
}
