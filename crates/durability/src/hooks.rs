//! What the files and the snapshot thread need from replication, which lies above this crate.

use std::io;
use std::sync::{Arc, Weak};

use ruddle_engine::ServerContext;
use ruddle_topology::replication::Position;

use crate::{Bookmark, Durability, ReplicaSnapshot, SyncFile};

/// No method may wait for the keyspace, and none but [`Self::send_snapshot`] and [`Self::start`] for the list of jobs.
pub trait ReplicationHooks: Send + Sync {
    /// Where the stream stands, if there is one. The caller holds the global lock and all shards.
    fn bookmark(&self) -> Option<Bookmark>;

    /// A point in a history at which the data was what it is here, if one is known.
    fn data_position(&self) -> Option<Position>;

    /// The data has just been loaded, at start-up, from an RDB file or an AOF with this bookmark.
    fn resume_from(&self, bookmark: Bookmark);

    /// The files have been loaded at start-up. `offset` is the last that an AOF named. `cx` holds the global lock.
    fn start(&self, cx: &mut ServerContext, offset: Option<u64>);

    /// The data has changed in a way that the stream does not tell, so every link must start with a full sync again.
    fn forget_history(&self);

    /// Whether a primary's snapshot is being parsed while the old data is served.
    fn is_loading_aside(&self) -> bool;

    /// Whether it is time to make a snapshot for replicas.
    fn is_snapshot_wanted(&self) -> bool;

    /// Passes a snapshot of this instant to the replicas whose turn it is, if there still are any.
    fn send_snapshot(&self, snapshot: &mut ReplicaSnapshot) -> io::Result<()>;

    /// Drops the replicas that the running snapshot is for, if there are any, since it cannot be finished.
    fn end_transfer(&self);

    /// Drops the replicas that have yet to read some of this file, since the disk needs its room.
    fn drop_readers_of(&self, file: &Arc<SyncFile>);

    /// Whether a client waits for the next sync of the AOF.
    fn is_aof_sync_awaited(&self) -> bool;

    /// More of the AOF may be synced, or it may have been turned off.
    fn aof_changed(&self);
}

impl Durability {
    /// Comes before the files are loaded.
    pub fn set_replication(&self, hooks: Weak<dyn ReplicationHooks>) {
        self.replication.get_or_init(|| hooks);
    }

    pub(crate) fn replication(&self) -> Option<Arc<dyn ReplicationHooks>> {
        self.replication.get()?.upgrade()
    }

    pub(crate) fn is_writable_replica(&self) -> bool {
        self.engine.keyspace.is_replica() && !self.engine.settings.load().replica_read_only
    }
}
