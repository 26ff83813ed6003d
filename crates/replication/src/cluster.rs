//! What replication and the node of a cluster ask of each other.
//!
//! The node also changes the role, with [`Replication::follow`], [`Replication::follow_moved`] and
//! [`Replication::become_primary`], and looks at [`Replication::primary_link`].

use std::sync::{Arc, Weak};

use ruddle_engine::server_prelude::*;
use ruddle_topology::cluster;
use ruddle_topology::replication::Standing;

use crate::Replication;

/// The node of a cluster, as replication sees it. No lock of replication's is held during a call.
pub trait ClusterNode: Send + Sync {
    /// Whether the cluster would replace this server's primary if that lost its data.
    fn guards_data(&self) -> bool;

    /// Whether replicas must not sync from here, since one of them may have writes that a restart has lost.
    fn withholds_data(&self) -> bool;

    /// The primary has sent a command with the flag `STEERS_STREAM`, which may be Valkey's `CLUSTER SETSLOT`.
    fn copy_slot_change(&self, args: Args);

    /// The server has loaded its files, and serves nobody yet. The transaction holds the global lock.
    fn adopt_loaded_keys(&self, cx: &mut ServerContext);
}

impl Replication {
    /// Comes before the files are loaded.
    pub fn set_cluster(&self, node: Weak<dyn ClusterNode>) {
        self.cluster.get_or_init(|| node);
    }

    pub(crate) fn cluster(&self) -> Option<Arc<dyn ClusterNode>> {
        self.cluster.get()?.upgrade()
    }

    /// The state of the data and of the disk as a cluster needs to know it. That of the link is included only if it
    /// `is_current`, which it is not while it leads to an earlier primary.
    pub fn replication_for_cluster(&self, is_current: bool) -> cluster::Replication {
        let disk_wait_ms = self.durability.aof_stalled_for().as_millis() as u64;
        self.with_state(|state, now_ms| {
            let (machine, offset) = (&state.machine, state.machine.offset());
            let link = machine.follower.as_ref().filter(|_| is_current);
            let last_write = link.filter(|link| link.standing == Standing::Synced).map(|link| link.last_write);
            cluster::Replication {
                offset,
                data_age_ms: link.and_then(|link| link.silence_ms(now_ms)),
                is_linked: link.is_some_and(|link| link.is_up()),
                data_offset: machine.has_synced().then_some(last_write.unwrap_or(offset)),
                primary_lost_data: is_current && machine.primary_lost_data(),
                is_fenced: machine.is_fenced(),
                disk_wait_ms,
                is_disk_failing: self.durability.has_aof_failed(),
            }
        })
    }
}
