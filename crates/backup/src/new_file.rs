//! A file that gets its name only when it is whole and safe on disk.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use ruddle_persist::storage::{Disk, Storage, folder_of};
use tempfile::TempDir;

pub struct NewFile {
    pub path: PathBuf,
    may_replace: bool,
    /// It goes with all that is in it, when this is dropped.
    scratch: TempDir,
}

impl NewFile {
    /// Fails at once if the name is taken, or its folder takes no files.
    pub fn begin(path: &Path, may_replace: bool) -> Result<Self> {
        let mut path = path.to_owned();
        if path.symlink_metadata().is_ok() {
            ensure!(path.is_file(), "{path:?} exists, and is not a file");
            ensure!(may_replace, "{path:?} exists. Choose another name, or give --force to replace it");
            path = fs::canonicalize(&path)?;
        }
        let scratch = TempDir::with_prefix_in(".ruddle-unfinished-", folder_of(&path));
        let scratch = scratch.with_context(|| format!("cannot write into {:?}", folder_of(&path)))?;
        let file = Self { path, may_replace, scratch };
        // It holds all the data, so only its owner may read it.
        tempfile::NamedTempFile::new_in(&file.scratch)?.persist(file.draft())?;
        Ok(file)
    }

    /// An empty file, to be filled or replaced.
    pub fn draft(&self) -> PathBuf {
        self.scratch.path().join("draft")
    }

    pub fn finish(self) -> Result<()> {
        let (draft, path) = (self.draft(), &self.path);
        let name = || -> Result<()> {
            File::open(&draft)?.sync_all()?;
            let draft = tempfile::TempPath::try_from_path(&draft)?;
            if self.may_replace {
                draft.persist(path)?
            } else {
                draft.persist_noclobber(path)?
            }
            Ok(Disk.sync_folder(folder_of(path))?)
        };
        name().with_context(|| format!("cannot write {path:?}"))
    }
}
