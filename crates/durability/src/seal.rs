//! Whether the AOF is still as the shutdown left it that put a bookmark into it.
//!
//! People mend an AOF by hand: they take a `FLUSHALL` out, or put a backup in the place of the base. The bookmark
//! survives that, and replicas that went on from it would keep other data than their primary. So it counts only beside
//! a hidden file that names the inode, length and time of each part. A seal that is lost costs one full sync.

use std::io::Read;

use ruddle_config::Settings;
use ruddle_persist::aof::Folder;

use crate::Durability;
use crate::files::hidden_path;
use crate::overwrite::describe_file;

const ENDING: &str = ".seal";

impl Durability {
    fn describe_parts(&self, folder: &Folder) -> Option<String> {
        folder.parts().iter().map(|part| self.files.storage.stat(part).ok()?.map(describe_file)).collect()
    }

    /// Comes after the last write to the AOF.
    pub(crate) fn seal_aof(&self) {
        // A bookmark of an earlier run, which this one may have refused, must not get a new seal.
        let folder = self.files.aof.lock().clone().filter(|_| self.provenance.has_left_bookmark());
        let Some(seal) = folder.and_then(|folder| self.describe_parts(&folder.lock())) else { return };
        let path = hidden_path(&self.engine.settings.load(), ENDING);
        let written = self.files.storage.create(&path).and_then(|file| file.write_at(0, seal.as_bytes()));
        if let Err(error) = written {
            tracing::warn!("The next start needs a full sync, since {path:?} cannot be written: {error}");
        }
    }

    pub(crate) fn is_aof_sealed(&self, settings: &Settings, folder: &Folder) -> bool {
        let (Some(expected), mut seal) = (self.describe_parts(folder), String::new()) else { return false };
        let file = self.files.storage.read(&hidden_path(settings, ENDING));
        file.and_then(|file| file.take(expected.len() as u64 + 1).read_to_string(&mut seal)).is_ok() && seal == expected
    }
}
