//! The files of an AOF, and the order of the steps that change them.
//!
//! The manifest is the only thing that is replaced. A file is safe on disk before a manifest lists it, and is removed
//! only after a manifest without it is safe. When writing a manifest fails, either may be on disk, so both must stay
//! true: no file that either lists is removed, and its name is not used again.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ruddle_text::parse_i64;

use super::increment::Handle;
use super::inventory::Inventory;
use super::{Increment, Manifest, Part};
use crate::FileError;
use crate::storage::{Claim, File, Replacement, Stat, Storage, folder_of};

pub struct Folder {
    storage: Arc<dyn Storage>,
    path: PathBuf,
    name: OsString,
    manifest: Manifest,
    /// An AOF from before Redis 7 that has yet to move into the folder.
    single_file: Option<PathBuf>,
    last_base: u64,
    last_increment: u64,
    /// Whether a crash could leave another manifest than `manifest`, since replacing it has failed.
    is_in_doubt: bool,
    inventory: Arc<Inventory>,
    claim: Claim,
}

impl Folder {
    /// Claims the AOF `name` in the folder `folder_name` of `dir`, which is made if need be.
    pub fn open(storage: Arc<dyn Storage>, dir: &Path, folder_name: &OsStr, name: &OsStr) -> Result<Self, FileError> {
        let path = dir.join(folder_name);
        make_folder(&*storage, &path).map_err(FileError::io(&path))?;
        let manifest_path = manifest_path(&path, name);
        let mut folder = Self {
            claim: storage.claim(&manifest_path).map_err(FileError::io(&manifest_path))?,
            inventory: Arc::new(Inventory::new(Arc::clone(&storage))),
            storage,
            path,
            name: name.to_owned(),
            manifest: Manifest::default(),
            single_file: None,
            last_base: 0,
            last_increment: 0,
            is_in_doubt: false,
        };
        folder.adopt(folder.read_manifest()?)?;

        let exists = |path: &Path| folder.storage.len(path).map(|len| len.is_some()).map_err(FileError::io(path));
        let old_path = dir.join(name);
        let awaits_move = folder.manifest.increments.is_empty()
            && folder.manifest.base.as_ref().is_none_or(|base| base.name == name)
            && !exists(&folder.path.join(name))?;
        folder.single_file = (awaits_move && old_path != folder.path && exists(&old_path)?).then_some(old_path);
        Ok(folder)
    }

    fn read_manifest(&self) -> Result<Manifest, FileError> {
        let path = self.manifest_path();
        match self.storage.len(&path).map_err(FileError::io(&path))? {
            Some(_) => Manifest::read(&*self.storage, &path),
            None => Ok(Manifest::default()),
        }
    }

    /// Goes on from the `manifest` that was found on disk.
    fn adopt(&mut self, manifest: Manifest) -> Result<(), FileError> {
        // Parts whose manifest was lost may be all that is left of the data, so new ones are numbered past them.
        let unlisted = if manifest.parts().next().is_none() {
            let names = self.storage.list(&self.path).map_err(FileError::io(&self.path))?;
            names.iter().filter_map(|file| sequence_of(file, &self.name)).max().unwrap_or(0)
        } else {
            0
        };
        // A file that is listed as history gets removed, so its name must not be used again.
        let past = manifest.history.iter().map(|part| part.sequence).fold(unlisted, u64::max);
        self.last_base = manifest.base.as_ref().map_or(0, |base| base.sequence).max(past).max(self.last_base);
        self.last_increment = manifest.increments.last().map_or(0, |it| it.sequence).max(past).max(self.last_increment);
        self.manifest = manifest;
        self.retake_inventory();
        Ok(())
    }

    /// Prepares for a rewrite while nothing is appended: makes and claims the folder again if it has gone, and goes on
    /// from what is in it. Returns whether someone has put other files in place of the AOF's.
    pub fn refresh(&mut self) -> Result<bool, FileError> {
        if self.storage.stat(&self.path).map_err(FileError::io(&self.path))?.is_none() {
            make_folder(&*self.storage, &self.path).map_err(FileError::io(&self.path))?;
        }
        self.claim.renew().map_err(FileError::io(&self.manifest_path()))?;
        if self.inventory.check().is_ok() {
            return Ok(false);
        }
        let (mut untouched, mut has_replacements) = (Vec::new(), false);
        for item in self.inventory.items() {
            match self.storage.stat(&item.path).map_err(FileError::io(&item.path))? {
                found if item.is_met_by(found) => untouched.push(item.path),
                found => has_replacements |= found.is_some(),
            }
        }
        let mut manifest = match self.read_manifest() {
            Err(FileError::Damaged { .. }) => Manifest::default(),
            other => other?,
        };
        // Nothing else would remove this server's own parts once their manifest has gone.
        if manifest == Manifest::default() {
            manifest.history =
                self.manifest.parts().filter(|part| untouched.contains(&self.path_of(part))).cloned().collect();
        }
        self.adopt(manifest)?;
        Ok(has_replacements)
    }

    /// Lists again the parts of a lost manifest, and returns whether there were any. Without a base they are the start
    /// of an AOF that was never finished. It fails if their order is in doubt.
    pub fn recover_manifest(&mut self) -> Result<bool, FileError> {
        if !self.has_orphans() {
            return Ok(false);
        }
        let names = self.storage.list(&self.path).map_err(FileError::io(&self.path))?;
        let ending_in = |endings: &[&str]| -> Vec<Part> {
            let parts =
                names.iter().filter_map(|it| Some(Part { sequence: sequence_of(it, &self.name)?, name: it.clone() }));
            let is_wanted = |part: &Part| endings.iter().any(|ending| self.part(part.sequence, ending) == *part);
            parts.filter(is_wanted).filter(|part| !self.manifest.history.contains(part)).collect()
        };
        let (bases, increments) = (ending_in(&["base.rdb", "base.aof"]), ending_in(&["incr.aof"]));
        let recovered = match (&bases[..], &increments[..]) {
            ([], _) => return Ok(false),
            ([base], [] | [_]) if increments.iter().all(|increment| increment.sequence == base.sequence) => {
                self.commit(Manifest { base: Some(base.clone()), increments, history: Vec::new() })
            }
            _ => Err(io::Error::other(
                "it is missing, and the order of the parts beside it is in doubt. Put it back, or move the folder away",
            )),
        };
        recovered.map(|()| true).map_err(FileError::io(&self.manifest_path()))
    }

    /// The files that hold the data, in order. There are none if no AOF exists yet.
    pub fn parts(&self) -> Vec<PathBuf> {
        match &self.single_file {
            Some(path) => vec![path.clone()],
            None => self.manifest.parts().map(|part| self.path_of(part)).collect(),
        }
    }

    /// Whether there are parts but no manifest, which was lost or never finished.
    pub fn has_orphans(&self) -> bool {
        self.last_base > 0 && self.parts().is_empty()
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn manifest_path(&self) -> PathBuf {
        manifest_path(&self.path, &self.name)
    }

    /// Tells this AOF from any other. There is none unless the folder holds a listed part.
    pub fn identity(&self) -> Option<Stat> {
        self.manifest.parts().next().filter(|_| self.single_file.is_none())?;
        self.inventory.items().into_iter().find(|item| item.path == self.manifest_path())?.stat
    }

    /// Whether `path` is one of the listed increments.
    pub fn has_increment(&self, path: &Path) -> bool {
        self.manifest.increments.iter().any(|part| self.path_of(part) == path)
    }

    pub fn path_of(&self, part: &Part) -> PathBuf {
        self.path.join(&part.name)
    }

    /// Opens the AOF for appending, once it has been replayed to its end.
    pub fn resume(&mut self) -> io::Result<Increment> {
        // The replay may have cut a file.
        self.retake_inventory();
        if let Some(old_path) = self.single_file.clone() {
            let base = Part { name: self.name.clone(), sequence: 1 };
            self.commit(Manifest { base: Some(base), ..Manifest::default() })?;
            self.storage.rename(&old_path, &self.path.join(&self.name))?;
            self.storage.sync_folder(&self.path)?;
            self.storage.sync_folder(folder_of(&old_path))?;
            (self.single_file, self.last_base) = (None, self.last_base.max(1));
            self.retake_inventory();
        }
        // What was replayed may be what a killed server left unsynced.
        self.manifest.increments.iter().try_for_each(|part| self.storage.open(&self.path_of(part))?.sync())?;
        self.remove_history();
        let Some(last) = self.manifest.increments.last() else { return self.rotate().map(|(_, increment)| increment) };
        let path = self.path_of(last);
        let (file, len) = (self.storage.open(&path)?, self.storage.len(&path)?.ok_or(io::ErrorKind::NotFound)?);
        Ok(self.increment(file, path, len))
    }

    fn increment(&self, file: Arc<dyn File>, path: PathBuf, len: u64) -> Increment {
        Increment::new(Handle { file, path: Arc::new(path), len, inventory: Arc::clone(&self.inventory) })
    }

    /// Starts an increment that continues the listed ones, of which the last must be synced.
    fn rotate(&mut self) -> io::Result<(Part, Increment)> {
        let (part, increment) = self.start_unlisted()?;
        let mut manifest = self.manifest.clone();
        manifest.increments.push(part.clone());
        self.commit(manifest).inspect_err(|_| self.manifest.history.push(part.clone()))?;
        Ok((part, increment))
    }

    /// Starts an increment that will count only once a base for it is installed.
    pub(super) fn start_unlisted(&mut self) -> io::Result<(Part, Increment)> {
        self.last_increment += 1;
        let part = self.part(self.last_increment, "incr.aof");
        let file = self.create_like_parts(&part)?;
        self.storage.sync_folder(&self.path)?;
        let increment = self.increment(file, self.path_of(&part), 0);
        Ok((part, increment))
    }

    /// Makes an empty file that is no more open than the parts which it follows.
    fn create_like_parts(&self, part: &Part) -> io::Result<Arc<dyn File>> {
        // The name may be that of a file which someone else has put here.
        self.inventory.check()?;
        let models = self.parts();
        self.storage.create_like(&self.path_of(part), &Vec::from_iter(models.iter().map(PathBuf::as_path)))
    }

    /// Has `write` replace the file at the path that it is given with the `base`, and passes on its length.
    pub fn write_base(&self, base: &Part, write: impl FnOnce(&Path) -> io::Result<u64>) -> io::Result<u64> {
        // The empty file passes the permissions of the parts on to what replaces it.
        if self.manifest.parts().next().is_some() {
            self.create_like_parts(base)?;
        }
        write(&self.path_of(base))
    }

    /// Gives up a part, unless a manifest lists it or someone else has changed the folder.
    pub(super) fn abandon(&self, unlisted: &Part) {
        let is_listed = self.manifest.parts().chain(&self.manifest.history).any(|part| part == unlisted);
        if !is_listed && self.inventory.check().is_ok() {
            // If this fails, a later part of the same name replaces it.
            _ = self.storage.remove(&self.path_of(unlisted));
        }
    }

    /// The name under which to write the next base.
    pub(super) fn next_base(&self) -> Part {
        self.part(self.last_base + 1, "base.rdb")
    }

    /// Makes `base`, which is safe on disk, and the `increment` begun at its instant the whole AOF.
    pub(super) fn install(&mut self, base: Part, increment: Option<Part>) -> io::Result<()> {
        self.last_base = base.sequence;
        let Manifest { base: old_base, increments, mut history } = self.manifest.clone();
        history.extend(old_base.into_iter().chain(increments).filter(|part| Some(part) != increment.as_ref()));
        let manifest = Manifest { base: Some(base), increments: Vec::from_iter(increment), history };
        if let Err(error) = self.commit(manifest.clone()) {
            let in_doubt = manifest.parts().filter(|part| !self.manifest.increments.contains(part));
            self.manifest.history.extend(in_doubt.cloned());
            return Err(error);
        }
        self.single_file = None;
        Ok(())
    }

    /// Sees to it that the manifest from before a failed [`Self::install`] is the one on disk.
    pub(super) fn settle_manifest(&mut self) -> io::Result<()> {
        if self.is_in_doubt { self.commit(self.manifest.clone()) } else { Ok(()) }
    }

    /// Removes the files that the manifest on disk has given up. What fails is tried again after the next rewrite.
    pub(super) fn remove_history(&mut self) {
        if self.manifest.history.is_empty() {
            return;
        }
        let mut manifest = self.manifest.clone();
        manifest.history.retain(|part| {
            self.storage.remove(&self.path_of(part)).is_err_and(|error| error.kind() != io::ErrorKind::NotFound)
        });
        _ = self.commit(manifest);
        // Both manifests list the same parts.
        self.is_in_doubt = false;
    }

    fn commit(&mut self, manifest: Manifest) -> io::Result<()> {
        self.claim.renew()?;
        self.inventory.check()?;
        let path = self.manifest_path();
        let replacement = Replacement::begin(&*self.storage, &path)?;
        replacement.file().write_at(0, manifest.to_string().as_bytes())?;
        self.inventory.retain(|noted| noted != path);
        let outcome = replacement.commit().map(|()| self.manifest = manifest);
        self.is_in_doubt = outcome.is_err();
        self.take_inventory();
        outcome
    }

    /// Notes the files that are new to the manifest, and forgets those that have left it.
    fn take_inventory(&self) {
        let listed: Vec<_> = self.manifest.parts().map(|part| self.path_of(part)).collect();
        self.inventory.retain(|noted| listed.iter().any(|path| path == noted));
        self.inventory.add(self.manifest_path(), false);
        self.manifest.base.iter().for_each(|base| self.inventory.add(self.path_of(base), false));
        self.manifest.increments.iter().for_each(|increment| self.inventory.add(self.path_of(increment), true));
    }

    fn retake_inventory(&self) {
        self.inventory.retain(|_| false);
        self.take_inventory();
    }

    fn part(&self, sequence: u64, ending: &str) -> Part {
        Part::numbered(&self.name, sequence, ending)
    }
}

fn make_folder(storage: &dyn Storage, path: &Path) -> io::Result<()> {
    storage.restore_folder(folder_of(path))?;
    storage.create_folder(path)?;
    storage.sync_folder(folder_of(path))?;
    storage.sync_folder(path)
}

pub fn manifest_path(folder: &Path, name: &OsStr) -> PathBuf {
    folder.join(OsString::from_iter([name, ".manifest".as_ref()]))
}

/// The number in a file name like `appendonly.aof.3.incr.aof`.
pub fn sequence_of(file: &OsStr, name: &OsStr) -> Option<u64> {
    let rest = file.as_bytes().strip_prefix(name.as_bytes())?.strip_prefix(b".")?;
    parse_i64(rest.split(|&byte| byte == b'.').next()?)?.try_into().ok()
}
