//! What a server does about a primary that has restarted with less than its replica has. `ruddle_topology` decides.

use ruddle_engine::server_prelude::*;
use ruddle_engine::table::Topic;
use ruddle_topology::replication::{Claim, Oversight};
use ruddle_topology::sentinel::HELLO_CHANNEL;

use crate::Replication;

pub const DATA_LOST: Error = Error::of(
    ErrorKind::Unavailable,
    "DATALOST This server has restarted without writes that a replica has, and waits to be replaced.",
);

/// How long a server counts as watched after the last sentinel has gone. They come and go with each change of role.
const SENTINEL_MEMORY_MS: u64 = 30_000;

/// How long sentinels may take to find a server that has restarted.
const SENTINEL_ARRIVAL_MS: u64 = 3000;

/// What is known of the sentinels that watch this server.
#[derive(Default)]
pub struct Sentinels {
    /// Until then, they may be on their way.
    expected_until_ms: u64,
    present_until_ms: u64,
}

impl Replication {
    /// The files have been loaded. `offset` is the last that an AOF named.
    pub(crate) fn note_start(&self, offset: Option<u64>) {
        let loaded_changes = self.engine.keyspace.totals().changes;
        self.with_state(|state, now_ms| {
            if let Some(offset) = offset {
                state.machine.restore_offset(offset);
            }
            state.machine.start(now_ms);
            state.loaded_changes = loaded_changes;
            if state.machine.follower.is_some() && state.machine.has_synced() {
                state.sentinels.expected_until_ms = now_ms + SENTINEL_ARRIVAL_MS;
                state.machine.oversight = state.machine.oversight.max(Oversight::Bystander);
            }
        });
    }

    /// Tells the state machine whether anything would replace the primary. Every sentinel subscribes to the hellos.
    pub(crate) fn note_oversight(&self) {
        let settings = self.engine.settings.load();
        let has_slots = self.cluster().map(|node| node.guards_data());
        let has_sentinel = self.engine.pubsub.subscriber_count(Topic::Channel, HELLO_CHANNEL.as_bytes()) > 0;
        self.with_state(|state, now_ms| {
            let sentinels = &mut state.sentinels;
            if has_sentinel {
                sentinels.present_until_ms = now_ms + SENTINEL_MEMORY_MS;
            }
            let (is_overseen, may_stand) = match has_slots {
                Some(has_slots) => (has_slots, !settings.cluster_replica_no_failover),
                None => (now_ms < sentinels.present_until_ms, settings.replica_priority > 0),
            };
            state.machine.oversight = match is_overseen {
                true if may_stand => Oversight::Candidate,
                true => Oversight::Bystander,
                false if now_ms < sentinels.expected_until_ms => Oversight::Bystander,
                false => Oversight::None,
            };
        });
    }
}

/// Answers the `REPLCONF` with which a replica asks whether this server still has its writes.
pub fn answer_claim(cx: &mut ServerContext, claim: Claim) -> Result {
    if let Some(loading) = cx.engine.conditions.error(Condition::Loading) {
        return Err(loading);
    }
    let (changes, replica) = (cx.engine.keyspace.totals().changes, &cx.session.client.peer.address);
    let is_lost = cx.engine.service::<Replication>().with_state(|state, now_ms| {
        let was_fenced = state.machine.is_fenced(now_ms);
        let is_lost = state.machine.hear_claim(claim, changes == state.loaded_changes, now_ms);
        if !was_fenced && state.machine.is_fenced(now_ms) {
            tracing::warn!(
                "This server has restarted without writes that the replica at {replica} has, and refuses clients until \
                 that replica has taken its place. To keep the data here instead, send REPLICAOF to the replicas again"
            );
        }
        is_lost
    });
    cx.reply.simple(if is_lost { Claim::LOST } else { Claim::INTACT });
    Ok(())
}
