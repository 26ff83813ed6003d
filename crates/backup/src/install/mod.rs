//! Putting a snapshot in the place of a server's data.
//!
//! The new files are written beside the old, and the old ones get a second name in a folder that is kept. Only then
//! does one rename switch over: that of the RDB file, of the AOF's manifest, or of a member's identity. Whichever of them
//! a server goes by, and wherever a crash falls, it starts with all of the old data or all of the new.

use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use ruddle_config::Settings;
use ruddle_durability::{describe_file, note_path, rdb_path, restore_mark_path};
use ruddle_persist::aof::{self, Manifest, Part};
use ruddle_persist::storage::{Claim, Replacement, Storage, folder_of, link_or_copy, sibling};
use ruddle_raft::{Archive, Folder, Identity, Members, Store};
use ruddle_types::UnixMs;

use crate::home::{KEPT_PREFIX, aof_folder, group_folder, manifest_path, single_aof_path};
use crate::time;

/// A server's folder, from which servers and other restores are kept out.
pub struct Target<'a> {
    storage: Arc<dyn Storage>,
    settings: &'a Settings,
    _rdb: Claim,
    aof: Option<Claim>,
    group: Option<Folder>,
}

#[derive(Default)]
pub struct Installed {
    /// The folder with what was replaced, if there was anything.
    pub kept: Option<PathBuf>,
    /// The files and folders that are new.
    pub made: Vec<PathBuf>,
    pub role: Role,
}

#[derive(Default)]
pub enum Role {
    #[default]
    Lone,
    /// It was a member, and has been made to forget that, since its files do not say which.
    FormerMember,
    /// It is a group of one, which has taken the place of its group.
    Successor { address: String, others: Vec<String> },
}

impl<'a> Target<'a> {
    pub fn claim(storage: Arc<dyn Storage>, settings: &'a Settings) -> Result<Self> {
        let dir = &settings.dir;
        let in_use = || anyhow!("a server or another restore is using {dir:?}. Stop it first, or give --output");
        let explain = |error: io::Error| if error.kind() == ErrorKind::WouldBlock { in_use() } else { error.into() };
        ensure!(!storage.is_occupied(dir), in_use());
        let rdb = storage.claim(&rdb_path(settings)).map_err(explain)?;
        let has_aof = storage.stat(&aof_folder(settings))?.is_some();
        let aof = has_aof.then(|| storage.claim(&manifest_path(settings))).transpose().map_err(explain)?;
        let is_member = Folder::is_used(&*storage, &group_folder(settings))?;
        let group = is_member.then(|| Folder::claim(Arc::clone(&storage), group_folder(settings))).transpose();
        Ok(Self { group: group.map_err(explain)?, storage, settings, _rdb: rdb, aof })
    }

    fn exists(&self, path: &Path) -> io::Result<bool> {
        Ok(self.storage.stat(path)?.is_some())
    }

    /// `write` puts a synced snapshot at the path that it is given.
    pub fn install(&self, write: impl FnOnce(&Path) -> io::Result<()>) -> Result<Installed> {
        match self.group.as_ref().and_then(|folder| Some((folder, self.membership(folder)?))) {
            Some((folder, membership)) => self.install_in_group(folder, membership, write),
            None => self.install_files(write),
        }
    }

    /// Gives the `files` of the server's folder the same paths in a new folder. That gets its name when it is whole.
    fn keep(&self, files: &[PathBuf]) -> io::Result<Option<PathBuf>> {
        let (storage, dir) = (&*self.storage, &self.settings.dir);
        if files.is_empty() {
            return Ok(None);
        }
        let draft = sibling(&rdb_path(self.settings), &format!("temp-{KEPT_PREFIX}"), "");
        if self.exists(&draft)? {
            storage.remove_folder(&draft)?;
        }
        let fill = || {
            storage.create_folder_like(&draft, dir)?;
            let mut folders = vec![draft.clone()];
            for file in files {
                let relative = file.strip_prefix(dir).map_err(io::Error::other)?;
                for folder in Vec::from_iter(relative.ancestors().skip(1)).into_iter().rev() {
                    if !folders.contains(&draft.join(folder)) {
                        storage.create_folder_like(&draft.join(folder), &dir.join(folder))?;
                        folders.push(draft.join(folder));
                    }
                }
                // A symbolic link would lead nowhere from its new place.
                link_or_copy(storage, &file.canonicalize().unwrap_or(file.clone()), &draft.join(relative))?;
            }
            folders.iter().try_for_each(|folder| storage.sync_folder(folder))?;
            let kept = dir.join(format!("{KEPT_PREFIX}{}", time::for_name(UnixMs::now())));
            storage.rename(&draft, &kept)?;
            storage.sync_folder(dir).map(|()| Some(kept))
        };
        fill().inspect_err(|_| _ = storage.remove_folder(&draft))
    }

    /// The parts of the AOF, and whatever else bears its name. The manifest may be lost or damaged.
    fn aof_files(&self) -> io::Result<Vec<PathBuf>> {
        let (folder, name) = (aof_folder(self.settings), self.settings.appendfilename.as_os_str());
        let listed = aof::parts_of(&*self.storage, &manifest_path(self.settings)).unwrap_or_default();
        let is_own = |file: &OsString| aof::sequence_of(file, name).is_some() || listed.contains(&folder.join(file));
        Ok(self.storage.list(&folder)?.into_iter().filter(is_own).map(|file| folder.join(file)).collect())
    }

    fn install_files(&self, write: impl FnOnce(&Path) -> io::Result<()>) -> Result<Installed> {
        let (storage, settings) = (&*self.storage, self.settings);
        let (rdb, manifest, single) = (rdb_path(settings), manifest_path(settings), single_aof_path(settings));
        let member = self.group.as_ref().map(|folder| folder.path().join("member"));
        let mut outdated = self.aof_files()?;
        let has_single = storage.stat(&single)?.is_some_and(|it| !it.is_folder);
        let has_aof = has_single || !outdated.is_empty() || self.exists(&manifest)?;
        let is_new_server = self.aof.is_none() && self.exists(&aof_folder(settings))?;
        ensure!(
            !is_new_server && !storage.is_occupied(&settings.dir),
            "a server has started meanwhile. Nothing was changed"
        );
        outdated.extend(has_single.then_some(single));
        let mut old = outdated.clone();
        for file in [&manifest, &rdb].into_iter().chain(&member) {
            old.extend(self.exists(file)?.then(|| file.clone()));
        }

        let draft = sibling(&rdb, "draft-restore-", "");
        let mut drafts = vec![draft.clone()];
        let prepare = || -> io::Result<_> {
            storage.create_like(&draft, &[&rdb, &aof_folder(settings), &group_folder(settings)])?;
            write(&draft)?;
            let kept = self.keep(&old)?;
            let new_aof = has_aof.then(|| self.prepare_aof(&draft, &manifest, &outdated, &mut drafts)).transpose()?;
            Ok((kept, new_aof))
        };
        let prepared = prepare().inspect_err(|_| drafts.iter().for_each(|draft| _ = storage.remove(draft)));
        let (kept, new_aof) = prepared.context("nothing was changed")?;

        let mut made = vec![rdb.clone(), restore_mark_path(settings)];
        let switch = || -> io::Result<()> {
            storage.rename(&draft, &rdb)?;
            storage.sync_folder(&settings.dir)?;
            if let Some(new_aof) = new_aof {
                new_aof.commit()?;
                made.extend([aof_folder(settings), manifest.clone(), note_path(settings)]);
                made.extend(drafts.drain(1..));
            }
            if let Some(member) = &member {
                storage.remove(member)?;
                storage.sync_folder(folder_of(member))?;
            }
            storage.create(&restore_mark_path(settings))?.sync()?;
            storage.sync_folder(&settings.dir)
        };
        switch().context(HALFWAY)?;

        // A failure from here on costs only room, or a needless side file.
        outdated.iter().for_each(|file| _ = storage.remove(file));
        if let Some(stat) = storage.stat(&rdb).ok().flatten().filter(|_| has_aof) {
            _ = storage.create(&note_path(settings)).and_then(|note| note.write_at(0, describe_file(stat).as_bytes()));
        }
        made.extend(kept.clone());
        Ok(Installed { kept, made, role: if member.is_some() { Role::FormerMember } else { Role::Lone } })
    }

    /// Makes the snapshot a base, under a number that no `old` file has, and adds the new files to `drafts`.
    fn prepare_aof<'p>(
        &'p self,
        snapshot: &Path,
        manifest: &'p Path,
        old: &[PathBuf],
        drafts: &mut Vec<PathBuf>,
    ) -> io::Result<Replacement<'p>> {
        let (storage, folder, name) = (&*self.storage, folder_of(manifest), self.settings.appendfilename.as_os_str());
        let sequence = 1 + old.iter().filter_map(|file| aof::sequence_of(file.file_name()?, name)).max().unwrap_or(0);
        let [base, increment] = ["base.rdb", "incr.aof"].map(|ending| Part::numbered(name, sequence, ending));
        drafts.extend([&base, &increment].map(|part| folder.join(&part.name)));
        storage.restore_folder(folder)?;
        link_or_copy(storage, snapshot, &folder.join(&base.name))?;
        let models = Vec::from_iter(old.iter().map(PathBuf::as_path).chain([snapshot]));
        storage.create_like(&folder.join(&increment.name), &models)?.sync()?;
        storage.sync_folder(folder)?;
        let text = Manifest { base: Some(base), increments: vec![increment], history: Vec::new() }.to_string();
        let replacement = Replacement::begin(storage, manifest)?;
        replacement.file().write_at(0, text.as_bytes())?;
        replacement.file().sync()?;
        Ok(replacement)
    }

    fn membership(&self, folder: &Folder) -> Option<Membership> {
        let identity = folder.read_identity().ok()?.filter(|identity| identity.group.is_some())?;
        let mut addresses = Archive::open(&*self.storage, &folder.of_node(identity.node)).ok()?.members().addresses;
        let address = addresses.remove(&identity.node)?;
        let mut others = Vec::from_iter(addresses.into_values().filter(|other| *other != address));
        others.sort();
        others.dedup();
        Some(Membership { identity, address, others })
    }

    /// As after `GROUP RECOVER`, the old members stop when they hear of the new group, and can be added to it. Had this
    /// member kept its identity, they would bring their own data back to it.
    fn install_in_group(
        &self,
        folder: &Folder,
        Membership { identity: old, address, others }: Membership,
        write: impl FnOnce(&Path) -> io::Result<()>,
    ) -> Result<Installed> {
        // After an earlier restore, the others are still in the group before that.
        let recovered_from = old.recovered_from.filter(|_| others.is_empty()).or(old.group);
        let new = Identity { group: Some(Identity::random_id()), recovered_from, ..Identity::fresh() };
        let (old_folder, new_folder) = (folder.of_node(old.node), folder.of_node(new.node));
        let prepare = || {
            Store::found(
                folder,
                new.node,
                &Members::of_voters([(new.node, address.clone())].into()),
                UnixMs::now().0,
                write,
            )?;
            let files = self.storage.list(&old_folder)?.into_iter().map(|name| old_folder.join(name));
            self.keep(&Vec::from_iter(files.chain([folder.path().join("member")])))
        };
        let kept =
            prepare().inspect_err(|_| _ = self.storage.remove_folder(&new_folder)).context("nothing was changed")?;
        folder.write_identity(new).context(HALFWAY)?;
        // A failure costs only room.
        _ = self.storage.remove_folder(&old_folder);
        let made = [folder.path().to_owned()].into_iter().chain(kept.clone()).collect();
        Ok(Installed { kept, made, role: Role::Successor { address, others } })
    }
}

const HALFWAY: &str = "the server would start with either its old data or the new, and both are safe. Run this again";

struct Membership {
    identity: Identity,
    address: String,
    others: Vec<String>,
}

#[cfg(test)]
mod tests;
