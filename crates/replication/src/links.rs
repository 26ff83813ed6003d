//! The links to the primary and the replicas, as others need to know them.

use ruddle_topology::replication::{Address, Phase, Stage};

use crate::Replication;

#[derive(Clone, Debug)]
pub struct PrimaryLink {
    pub primary: Address,
    pub is_up: bool,
    pub is_syncing: bool,
    /// Only `REPLICAOF` starts it again.
    pub is_stopped: bool,
    /// Whether the data here is that of the primary, however old.
    pub has_synced: bool,
    /// Since the primary was last heard through a link that was up.
    pub silence_ms: Option<u64>,
    /// Why the link is not up.
    pub error: Option<String>,
}

#[derive(Clone, Debug)]
pub struct ReplicaLink {
    /// The port is 0 for a tool that fetches the data.
    pub address: Address,
    /// Whether it has yet to receive or load its snapshot.
    pub is_syncing: bool,
    /// Since it last confirmed the stream. It has none while it is not expected to.
    pub silence_ms: Option<u64>,
    /// The bytes of the stream that it has yet to confirm.
    pub behind: u64,
}

impl Replication {
    /// A primary has none.
    pub fn primary_link(&self) -> Option<PrimaryLink> {
        self.with_state(|state, now_ms| {
            let link = state.machine.follower.as_ref()?;
            Some(PrimaryLink {
                primary: link.primary.clone(),
                is_up: link.is_up(),
                is_syncing: link.phase == Phase::Sync,
                is_stopped: link.phase == Phase::Stopped,
                has_synced: state.machine.has_synced(),
                silence_ms: link.silence_ms(now_ms),
                error: link.error.clone(),
            })
        })
    }

    pub fn replica_links(&self) -> Vec<ReplicaLink> {
        self.with_state(|state, now_ms| {
            let links = state.machine.replicas.all().iter().map(|replica| {
                let confirms = replica.stage == Stage::Online && !replica.profile.is_mute;
                ReplicaLink {
                    address: replica.address(),
                    is_syncing: replica.stage != Stage::Online,
                    silence_ms: confirms.then(|| now_ms.saturating_sub(replica.heard_ms)),
                    behind: state.machine.offset().saturating_sub(replica.acked.unwrap_or(0)),
                }
            });
            links.collect()
        })
    }
}
