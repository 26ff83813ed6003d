//! A disk in memory that fails on request, and is as unkind in a crash as the assumptions in `mod.rs` allow.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::io::{self, Cursor, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::{Claim, File, Lock, Stat, Storage, UnnamedFile, claimed_by_another, folder_of};

/// How an operation goes wrong. A write that fails stores half of its bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The operation fails, and the next ones work.
    Once,
    /// All operations fail until [`Simulated::mend`].
    Lasting,
}

#[derive(Clone, Default)]
pub struct Simulated(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    files: Vec<Contents>,
    names: Names,
    safe_names: Names,
    unsynced_names: Vec<NameChange>,
    claims: BTreeSet<PathBuf>,
    operations: u64,
    fault: Option<(u64, Fault)>,
    is_full: bool,
    capacity: Option<u64>,
    /// The files without a name that are open.
    unnamed: BTreeSet<usize>,
    are_syncs_held: bool,
    /// The name of the thread whose writes and syncs block, and whether one of them does.
    held_thread: Option<&'static str>,
    is_thread_waiting: bool,
    syncs_released: Arc<Condvar>,
}

type Names = BTreeMap<PathBuf, Node>;

#[derive(Clone, Copy)]
enum Node {
    Folder,
    File(usize),
}

#[derive(Default)]
struct Contents {
    bytes: Vec<u8>,
    safe: Vec<u8>,
    /// A failed sync dropped the bytes after `safe`, so no later sync saves them or what follows them.
    has_hole: bool,
}

struct NameChange {
    folder: PathBuf,
    removed: Option<PathBuf>,
    added: Option<(PathBuf, Node)>,
}

impl NameChange {
    fn apply(&self, names: &mut Names) {
        if let Some(path) = &self.removed {
            names.remove(path);
        }
        names.extend(self.added.clone());
    }
}

fn no_space() -> io::Error {
    io::Error::new(ErrorKind::StorageFull, "No space left on device")
}

impl State {
    /// Counts an operation that changes something, and fails if it is to.
    fn operate(&mut self) -> io::Result<()> {
        self.operations += 1;
        match self.fault {
            Some((at, fault)) if self.operations == at || self.operations > at && fault == Fault::Lasting => {
                Err(no_space())
            }
            _ => Ok(()),
        }
    }

    fn free_space(&self) -> u64 {
        let Some(capacity) = self.capacity else { return u64::MAX };
        let named = self.names.values().filter_map(|node| match node {
            Node::File(index) => Some(index),
            Node::Folder => None,
        });
        let files: BTreeSet<_> = named.chain(&self.unnamed).collect();
        capacity.saturating_sub(files.into_iter().map(|&index| self.files[index].bytes.len() as u64).sum())
    }

    fn file(&self, path: &Path) -> io::Result<usize> {
        match self.names.get(path) {
            Some(&Node::File(index)) => Ok(index),
            _ => Err(ErrorKind::NotFound.into()),
        }
    }

    /// The move itself is safe at once. What is in the folder is as safe as it was.
    fn move_folder(&mut self, from: &Path, to: &Path) {
        let moved = |path: &mut PathBuf| {
            if let Ok(rest) = path.strip_prefix(from) {
                *path = to.components().chain(rest.components()).collect();
            }
        };
        for names in [&mut self.names, &mut self.safe_names] {
            for (mut path, node) in std::mem::take(names) {
                moved(&mut path);
                names.insert(path, node);
            }
        }
        for NameChange { folder, removed, added } in &mut self.unsynced_names {
            removed.iter_mut().chain(added.iter_mut().map(|(path, _)| path)).chain([folder]).for_each(moved);
        }
    }

    fn change_name(&mut self, removed: Option<&Path>, added: Option<(&Path, Node)>) {
        // A move between folders is safe once the folder that it leads to is synced.
        let folder = added.map(|(path, _)| path).or(removed).map(folder_of).unwrap_or(Path::new("")).to_owned();
        let added = added.map(|(path, node)| (path.to_owned(), node));
        let change = NameChange { folder, removed: removed.map(Path::to_owned), added };
        change.apply(&mut self.names);
        self.unsynced_names.push(change);
    }
}

impl Simulated {
    /// How many operations that change something were attempted.
    pub fn operations(&self) -> u64 {
        self.0.lock().operations
    }

    /// Lets `count` more operations succeed, and then brings `fault`.
    pub fn fail_after(&self, count: u64, fault: Fault) {
        let mut state = self.0.lock();
        state.fault = Some((state.operations + count + 1, fault));
    }

    /// While the disk is full no file can grow, and all else works.
    pub fn set_full(&self, is_full: bool) {
        self.0.lock().is_full = is_full;
    }

    /// While syncs are held, each sync of a file blocks, and all else works.
    pub fn hold_syncs(&self, is_held: bool) {
        let mut state = self.0.lock();
        state.are_syncs_held = is_held;
        state.syncs_released.notify_all();
    }

    /// The files can hold this many bytes together.
    pub fn set_capacity(&self, bytes: u64) {
        self.0.lock().capacity = Some(bytes);
    }

    /// Has each write and sync of the thread with this name block, until the next call lets that one pass.
    pub fn hold_thread(&self, name: Option<&'static str>) {
        let mut state = self.0.lock();
        (state.held_thread, state.is_thread_waiting) = (name, false);
        state.syncs_released.notify_all();
    }

    pub fn is_thread_waiting(&self) -> bool {
        self.0.lock().is_thread_waiting
    }

    fn lock_when_let_pass(&self) -> MutexGuard<'_, State> {
        let mut state = self.0.lock();
        if state.held_thread.is_some() && state.held_thread == std::thread::current().name() {
            state.is_thread_waiting = true;
            Arc::clone(&state.syncs_released).wait_while(&mut state, |state| state.is_thread_waiting);
        }
        state
    }

    pub fn mend(&self) {
        self.0.lock().fault = None;
    }

    /// One of the disks that a loss of power at this moment could leave.
    pub fn after_power_loss(&self, seed: u64) -> Self {
        let state = self.0.lock();
        let mut random = fastrand::Rng::with_seed(seed);
        let mut names = state.safe_names.clone();
        state.unsynced_names.iter().filter(|_| random.bool()).for_each(|change| change.apply(&mut names));
        let is_lost = |folder: &Path| state.names.contains_key(folder) && !names.contains_key(folder);
        let names = names.clone().into_iter().filter(|(path, _)| !is_lost(folder_of(path))).collect();
        let files = state.files.iter().map(|Contents { bytes, safe, has_hole }| {
            if bytes.starts_with(safe) && !has_hole {
                bytes[..random.usize(safe.len()..=bytes.len())].to_vec()
            } else {
                safe.clone()
            }
        });
        Self::holding(names, files)
    }

    /// The disk that killing the process at this moment would leave.
    pub fn after_kill(&self) -> Self {
        let state = self.0.lock();
        Self::holding(state.names.clone(), state.files.iter().map(|file| file.bytes.clone()))
    }

    fn holding(names: Names, files: impl Iterator<Item = Vec<u8>>) -> Self {
        let files = files.map(|bytes| Contents { safe: bytes.clone(), bytes, has_hole: false }).collect();
        Self(Arc::new(Mutex::new(State { files, safe_names: names.clone(), names, ..State::default() })))
    }

    fn operate(&self) -> io::Result<MutexGuard<'_, State>> {
        let mut state = self.0.lock();
        state.operate()?;
        Ok(state)
    }
}

impl Storage for Simulated {
    fn read_from(&self, path: &Path, offset: u64) -> io::Result<Box<dyn Read + Send>> {
        let state = self.0.lock();
        let bytes = &state.files[state.file(path)?].bytes;
        Ok(Box::new(Cursor::new(bytes.get(offset as usize..).unwrap_or_default().to_vec())))
    }

    fn stat(&self, path: &Path) -> io::Result<Option<Stat>> {
        let state = self.0.lock();
        Ok(state.names.get(path).map(|node| match *node {
            Node::Folder => Stat { inode: u64::MAX, len: 0, modified_ns: 0, is_folder: true },
            Node::File(index) => Stat {
                inode: index as u64,
                len: state.files[index].bytes.len() as u64,
                modified_ns: 0,
                is_folder: false,
            },
        }))
    }

    fn create_like(&self, path: &Path, _: &[&Path]) -> io::Result<Arc<dyn File>> {
        let mut state = self.operate()?;
        let index = state.files.len();
        state.files.push(Contents::default());
        state.change_name(None, Some((path, Node::File(index))));
        Ok(Arc::new(Handle { disk: self.clone(), index }))
    }

    fn open(&self, path: &Path) -> io::Result<Arc<dyn File>> {
        Ok(Arc::new(Handle { disk: self.clone(), index: self.0.lock().file(path)? }))
    }

    fn link(&self, from: &Path, to: &Path) -> io::Result<()> {
        let mut state = self.operate()?;
        let node = Node::File(state.file(from)?);
        if state.names.contains_key(to) {
            return Err(ErrorKind::AlreadyExists.into());
        }
        state.change_name(None, Some((to, node)));
        Ok(())
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let mut state = self.operate()?;
        if matches!(state.names.get(from), Some(Node::Folder)) {
            state.move_folder(from, to);
            return Ok(());
        }
        let node = Node::File(state.file(from)?);
        state.change_name(Some(from), Some((to, node)));
        Ok(())
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        let mut state = self.operate()?;
        state.file(path)?;
        state.change_name(Some(path), None);
        Ok(())
    }

    fn create_folder(&self, path: &Path) -> io::Result<()> {
        let mut state = self.operate()?;
        if !state.names.contains_key(path) {
            state.change_name(None, Some((path, Node::Folder)));
        }
        Ok(())
    }

    fn create_folder_like(&self, path: &Path, _: &Path) -> io::Result<()> {
        self.create_folder(path)
    }

    fn remove_folder(&self, path: &Path) -> io::Result<()> {
        let mut state = self.operate()?;
        let inside: Vec<_> = state.names.keys().filter(|name| name.starts_with(path)).cloned().collect();
        inside.iter().for_each(|name| state.change_name(Some(name), None));
        Ok(())
    }

    fn sync_folder(&self, path: &Path) -> io::Result<()> {
        let mut state = self.lock_when_let_pass();
        state.operate()?;
        let State { unsynced_names, safe_names, .. } = &mut *state;
        unsynced_names.extract_if(.., |change| change.folder == path).for_each(|change| change.apply(safe_names));
        Ok(())
    }

    fn list(&self, path: &Path) -> io::Result<Vec<OsString>> {
        let state = self.0.lock();
        let inside = state.names.keys().filter(|name| folder_of(name) == path);
        Ok(inside.filter_map(|name| name.file_name().map(OsString::from)).collect())
    }

    fn create_unnamed(&self, _: &Path) -> io::Result<Box<dyn UnnamedFile>> {
        let mut state = self.operate()?;
        let index = state.files.len();
        state.files.push(Contents::default());
        state.unnamed.insert(index);
        Ok(Box::new(Handle { disk: self.clone(), index }))
    }

    fn free_space(&self, _: &Path) -> io::Result<u64> {
        Ok(self.0.lock().free_space())
    }

    fn claim(&self, path: &Path) -> io::Result<Claim> {
        if !self.0.lock().claims.insert(path.to_owned()) {
            return Err(claimed_by_another());
        }
        Ok(Box::new(Claimed { disk: self.clone(), path: path.to_owned() }))
    }
}

struct Claimed {
    disk: Simulated,
    path: PathBuf,
}

impl Lock for Claimed {
    fn renew(&self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Claimed {
    fn drop(&mut self) {
        self.disk.0.lock().claims.remove(&self.path);
    }
}

struct Handle {
    disk: Simulated,
    index: usize,
}

impl Drop for Handle {
    fn drop(&mut self) {
        let mut state = self.disk.0.lock();
        if state.unnamed.remove(&self.index) {
            state.files[self.index] = Contents::default();
        }
    }
}

impl UnnamedFile for Handle {
    fn read_at(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        let state = self.disk.0.lock();
        state.files[self.index].bytes.get(offset as usize..).unwrap_or_default().read_exact(bytes)
    }
}

impl File for Handle {
    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let mut state = self.disk.lock_when_let_pass();
        let growth = (offset + bytes.len() as u64).saturating_sub(state.files[self.index].bytes.len() as u64);
        if state.is_full && growth > 0 || growth > state.free_space() {
            return Err(no_space());
        }
        let outcome = state.operate();
        let stored = if outcome.is_ok() { bytes } else { &bytes[..bytes.len() / 2] };
        let (contents, end) = (&mut state.files[self.index].bytes, offset as usize + stored.len());
        contents.resize(contents.len().max(end), 0);
        contents[offset as usize..end].copy_from_slice(stored);
        outcome
    }

    fn truncate(&self, len: u64) -> io::Result<()> {
        self.disk.operate()?.files[self.index].bytes.resize(len as usize, 0);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let mut state = self.disk.lock_when_let_pass();
        Arc::clone(&state.syncs_released).wait_while(&mut state, |state| state.are_syncs_held);
        let outcome = state.operate();
        let file = &mut state.files[self.index];
        file.has_hole |= outcome.is_err() && file.bytes != file.safe;
        if !file.has_hole {
            file.safe.clone_from(&file.bytes);
        }
        outcome
    }
}
