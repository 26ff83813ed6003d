//! What `openraft` takes for the state machine. It only knows how far the log is committed.

use std::io;
use std::sync::Arc;

use futures_util::{Stream, StreamExt};
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::{EntryPayload, RaftSnapshotBuilder};

use crate::snapshots::Snapshots;
use crate::{Entry, LogId, Piece, Snapshot, SnapshotFile, SnapshotMeta, StoredMembership, Types};

/// An entry that is committed.
pub struct Committed {
    pub index: u64,
    /// Raft's own entries have none.
    pub piece: Option<Piece>,
}

impl From<Entry> for Committed {
    fn from(entry: Entry) -> Self {
        let piece = if let EntryPayload::Normal(piece) = entry.payload { Some(piece) } else { None };
        Self { index: entry.log_id.index, piece }
    }
}

/// It is called on Raft's thread, and must not block.
pub trait Listener: Send + Sync {
    /// The next entries, of which there are some.
    fn committed(&self, entries: &[Committed]);

    /// A leader's snapshot has taken the place of the entries up to this index.
    fn snapshot_installed(&self, index: u64);
}

pub struct Machine {
    pub last: Option<LogId>,
    pub membership: StoredMembership,
    pub snapshots: Arc<Snapshots>,
    pub listener: Arc<dyn Listener>,
}

impl RaftStateMachine<Types> for Machine {
    type SnapshotData = Arc<SnapshotFile>;
    type SnapshotBuilder = LatestSnapshot;

    async fn applied_state(&mut self) -> io::Result<(Option<LogId>, StoredMembership)> {
        Ok((self.last, self.membership.clone()))
    }

    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        let (mut committed, mut responders) = (Vec::new(), Vec::new());
        while let Some((entry, responder)) = entries.next().await.transpose()? {
            self.last = Some(entry.log_id);
            if let EntryPayload::Membership(membership) = &entry.payload {
                self.membership = StoredMembership::new(self.last, membership.clone());
            }
            committed.push(entry.into());
            responders.extend(responder);
        }
        if !committed.is_empty() {
            self.listener.committed(&committed);
        }
        for responder in responders {
            responder.send(());
        }
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> LatestSnapshot {
        LatestSnapshot(Arc::clone(&self.snapshots))
    }

    async fn install_snapshot(&mut self, meta: &SnapshotMeta, file: Arc<SnapshotFile>) -> io::Result<()> {
        let (snapshots, index) = (Arc::clone(&self.snapshots), file.position().index);
        tokio::task::spawn_blocking(move || snapshots.store(file)).await??;
        (self.last, self.membership) = (meta.last_log_id, meta.last_membership.clone());
        self.listener.snapshot_installed(index);
        Ok(())
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<Snapshot>> {
        Ok(self.snapshots.current().map(|file| file.snapshot()))
    }
}

/// Raft is asked to build a snapshot only when one has just been stored.
pub struct LatestSnapshot(Arc<Snapshots>);

impl RaftSnapshotBuilder<Types> for LatestSnapshot {
    type SnapshotData = Arc<SnapshotFile>;

    async fn build_snapshot(&mut self) -> io::Result<Snapshot> {
        self.0.current().map(|file| file.snapshot()).ok_or_else(|| io::Error::other("there is no snapshot"))
    }
}
