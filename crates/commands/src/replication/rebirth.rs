//! What a server does about a primary that has restarted with less than its replica has. `ruddle_topology` decides.

use ruddle_topology::cluster;
use ruddle_topology::replication::{Claim, Oversight, Standing};
use ruddle_topology::sentinel::HELLO_CHANNEL;

use crate::engine::{Condition, Engine};
use crate::prelude::*;
use crate::pubsub::Topic;

pub(super) const DATA_LOST: Error =
    Error::new("DATALOST This server has restarted without writes that a replica has, and waits to be replaced.");

/// How long a server counts as watched after the last sentinel has gone. They come and go with each change of role.
const WATCH_MEMORY_MS: u64 = 30_000;

/// How long sentinels may take to find a server that has restarted.
const WATCH_ARRIVAL_MS: u64 = 3000;

/// What is known of how the server started, and of who watches it.
#[derive(Default)]
pub struct Watch {
    /// The count of changes when the files had been loaded.
    loaded_changes: i64,
    /// Until then, sentinels may be on their way.
    expected_until_ms: u64,
    watched_until_ms: u64,
}

impl Engine {
    /// The files have been loaded. `offset` is the last that an AOF named.
    pub(crate) fn start_replication(&self, offset: Option<u64>) {
        let loaded_changes = self.keyspace.totals().changes;
        self.replicate(|state, now_ms| {
            offset.inspect(|&offset| state.machine.restore_offset(offset));
            state.machine.start(now_ms);
            state.watch.loaded_changes = loaded_changes;
            if state.machine.follower.is_some() && state.machine.has_synced() {
                state.watch.expected_until_ms = now_ms + WATCH_ARRIVAL_MS;
                state.machine.oversight = state.machine.oversight.max(Oversight::Bystander);
            }
        });
    }

    /// The state of the data as a cluster needs to know it, with that of the link only if it `is_current`.
    pub(crate) fn replication_for_cluster(&self, is_current: bool) -> cluster::Replication {
        self.replicate(|state, now_ms| {
            let (machine, offset) = (&state.machine, state.machine.offset());
            let link = machine.follower.as_ref().filter(|_| is_current);
            let last_write = link.filter(|link| link.standing == Standing::Synced).map(|link| link.last_write);
            cluster::Replication {
                offset,
                data_age_ms: link.and_then(|link| link.silence_ms(now_ms)),
                is_linked: link.is_some_and(|link| link.is_up()),
                data_offset: machine.has_synced().then_some(last_write.unwrap_or(offset)),
                primary_lost_data: is_current && machine.primary_lost_data(),
                is_fenced: machine.is_fenced(now_ms),
                ..Default::default()
            }
        })
    }

    /// Tells the state machine whether anything would replace the primary. Every sentinel subscribes to the hellos.
    pub(super) fn note_oversight(&self) {
        let settings = self.settings.load();
        let has_slots = self.cluster().map(|cluster| cluster.guards_data());
        let has_sentinel = self.pubsub.subscriber_count(Topic::Channel, HELLO_CHANNEL.as_bytes()) > 0;
        self.replicate(|state, now_ms| {
            let watch = &mut state.watch;
            if has_sentinel {
                watch.watched_until_ms = now_ms + WATCH_MEMORY_MS;
            }
            let (is_overseen, may_stand) = match has_slots {
                Some(has_slots) => (has_slots, !settings.cluster_replica_no_failover),
                None => (now_ms < watch.watched_until_ms, settings.replica_priority > 0),
            };
            state.machine.oversight = match is_overseen {
                true if may_stand => Oversight::Candidate,
                true => Oversight::Bystander,
                false if now_ms < watch.expected_until_ms => Oversight::Bystander,
                false => Oversight::None,
            };
        });
    }
}

/// Answers the `REPLCONF` with which a replica asks whether this server still has its writes.
pub(super) fn answer_claim(cx: &mut Context, claim: Claim) -> Result {
    if let Some(loading) = cx.engine.conditions.error(Condition::Loading) {
        return Err(loading);
    }
    let (changes, replica) = (cx.engine.keyspace.totals().changes, &cx.session.client.peer.address);
    let is_lost = cx.engine.replicate(|state, now_ms| {
        let was_fenced = state.machine.is_fenced(now_ms);
        let is_lost = state.machine.hear_claim(claim, changes == state.watch.loaded_changes, now_ms);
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
