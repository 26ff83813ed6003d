//! All the files of one node: its log, its vote and its snapshot.

use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::JoinHandle;

use openraft::LogIdOptionExt;

use crate::files::{OpenError, about, damaged};
use crate::log::{self, LogFiles, LogStore};
use crate::machine::Machine;
use crate::snapshots::Snapshots;
use crate::{Archive, Committed, Folder, Listener, LogId, Members, NodeId, Position, SnapshotFile, SnapshotMeta};
use crate::{StoredMembership, Vote};

/// Its methods may block.
#[derive(Clone)]
pub struct Store {
    pub(crate) log: Arc<LogFiles>,
    pub(crate) snapshots: Arc<Snapshots>,
}

/// The right to change the log, which [`Node::start`](crate::Node::start) takes.
pub struct Writing {
    pub(crate) log: LogStore,
    pub(crate) thread: JoinHandle<()>,
}

impl Writing {
    /// Waits until the files are left alone.
    pub fn close(self) {
        drop(self.log);
        // A thread that panicked has said so.
        _ = self.thread.join();
    }
}

impl Store {
    /// Makes the files of a node that has yet to get everything from a leader.
    pub fn create(folder: &Folder, node: NodeId) -> io::Result<()> {
        log::create(&*folder.storage, &folder.make_room_for(node)?, None)
    }

    /// Makes the files of a group's first node. They say that `node` has led once, and that its one entry has named the
    /// members and is covered by a snapshot, which `write` makes. So the others can only begin with that snapshot.
    pub fn found(
        folder: &Folder,
        node: NodeId,
        members: &Members,
        time_ms: i64,
        write: impl FnOnce(&Path) -> io::Result<()>,
    ) -> io::Result<()> {
        let (path, vote) = (folder.make_room_for(node)?, Vote::new_committed(1, node));
        log::create(&*folder.storage, &path, Some(vote))?;
        let snapshots = Snapshots::open(&folder.storage, &path).map_err(io::Error::other)?;
        let (file, last): (PathBuf, _) = (snapshots.new_path(), Some(LogId::new(vote.leader_id, 1)));
        write(&file).map_err(about(&file))?;
        let last_membership = StoredMembership::new(last, members.to_membership());
        let position = Position { index: 1, time_ms, ..Position::default() };
        snapshots.store(snapshots.describe(file, &SnapshotMeta { last_log_id: last, last_membership }, position)?)
    }

    pub fn open(folder: &Folder, node: NodeId) -> Result<(Self, Writing), OpenError> {
        let path = folder.of_node(node);
        let snapshots = Arc::new(Snapshots::open(&folder.storage, &path)?);
        let (log, thread) = LogStore::open(&folder.storage, &path)?;
        let (store, writing) = (Self { log: Arc::clone(&log.files), snapshots }, Writing { log, thread });
        let purged = store.log.contents.lock().purged;
        if purged.next_index() > store.snapshot().map_or(0, |file| file.position().index + 1) {
            writing.close();
            return Err(damaged(&path, "lacks the snapshot that its log follows"));
        }
        store.snapshots.remove_leftovers()?;
        Ok((store, writing))
    }

    /// Whether the snapshot of a node whose files are damaged knows of no other member, or cannot tell.
    pub fn was_alone(folder: &Folder, node: NodeId) -> bool {
        Snapshots::members_in(&*folder.storage, &folder.of_node(node)).is_none_or(|it| it.addresses.len() < 2)
    }

    pub fn snapshot(&self) -> Option<Arc<SnapshotFile>> {
        self.snapshots.current()
    }

    /// The index of the last entry, committed or not.
    pub fn last_index(&self) -> u64 {
        let last = self.log.contents.lock().last;
        last.index().max(self.snapshot().map(|file| file.position().index)).unwrap_or(0)
    }

    /// The index up to which the entries are known to be committed.
    pub fn committed_index(&self) -> u64 {
        self.last_committed().index().unwrap_or(0)
    }

    fn last_committed(&self) -> Option<LogId> {
        let committed = self.log.contents.lock().committed;
        committed.max(self.snapshot().and_then(|file| file.description.last).map(Into::into))
    }

    /// The members as of the last entry.
    pub fn members(&self) -> Members {
        Members::of(self.membership_at(u64::MAX).membership())
    }

    fn membership_at(&self, index: u64) -> StoredMembership {
        let of_snapshot = self.snapshot().map(|file| file.description.meta().last_membership).unwrap_or_default();
        let logged = self.log.contents.lock().membership_at(index);
        logged.filter(|logged| logged.log_id() > of_snapshot.log_id()).unwrap_or(of_snapshot)
    }

    /// The first entries of a range, or none if a snapshot has taken their place.
    pub fn read(&self, range: Range<u64>) -> io::Result<Vec<Committed>> {
        let entries = self.log.read(range.clone());
        if self.log.contents.lock().purged.next_index() > range.start {
            return Ok(Vec::new());
        }
        Ok(entries?.into_iter().map(Into::into).collect())
    }

    /// How many bytes the entries behind the snapshot take.
    pub fn log_bytes(&self) -> u64 {
        self.log.bytes_from(self.snapshot().map_or(0, |file| file.position().index + 1))
    }

    /// The files that lead up to the present, as an [`Archive`] lists them.
    pub fn files(&self) -> io::Result<Vec<PathBuf>> {
        Archive::open(&*self.log.storage, &self.log.folder).and_then(|it| it.files()).map_err(io::Error::other)
    }

    /// Where the next snapshot is to be written.
    pub fn new_snapshot_path(&self) -> PathBuf {
        self.snapshots.new_path()
    }

    /// Makes the synced file at `path` the snapshot. It holds the data as of `position`, which is committed.
    pub fn store_snapshot(&self, path: PathBuf, position: Position) -> io::Result<()> {
        let index = position.index;
        let current = self.snapshot().filter(|file| file.position().index == index);
        let logged = self.log.read(index..index + 1).map(|entries| entries.first().map(|entry| entry.log_id));
        match current.map_or(logged, |file| Ok(file.description.last.map(Into::into))) {
            Ok(last_log_id @ Some(_)) => {
                let meta = SnapshotMeta { last_log_id, last_membership: self.membership_at(index) };
                self.snapshots.store(self.snapshots.describe(path, &meta, position)?)
            }
            // Without an error, a leader's snapshot has overtaken it.
            missing => missing.map(drop).and(self.snapshots.storage.remove(&path)),
        }
    }

    pub(crate) fn machine(&self, listener: Arc<dyn Listener>) -> Machine {
        let last = self.last_committed();
        let membership = last.map(|last| self.membership_at(last.index)).unwrap_or_default();
        Machine { last, membership, snapshots: Arc::clone(&self.snapshots), listener }
    }
}
