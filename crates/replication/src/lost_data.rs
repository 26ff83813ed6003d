//! What a server does about a primary that has restarted with less than its replica has. `ruddle_topology` decides.

use ruddle_engine::server_prelude::*;
use ruddle_engine::table::Topic;
use ruddle_topology::replication::{Address, Claim, Closure, Oversight};
use ruddle_topology::sentinel::HELLO_CHANNEL;

use crate::{Replication, State};

/// How long sentinels may take to find a replica that has no note of them.
const SENTINEL_ARRIVAL_MS: u64 = 3000;

#[derive(Default)]
pub struct Restart {
    /// The count of changes when the files had been loaded.
    loaded_changes: i64,
    /// Until then, sentinels may be on their way.
    sentinels_expected_until_ms: u64,
    /// What clients are told.
    published: Option<Closure>,
}

/// Sentinels take `LOADING` and `MASTERDOWN` for signs of life, and any other error for a failure.
fn refusal(closure: Closure) -> Error {
    let text = match closure {
        Closure::AwaitingReplicas => "LOADING This server has restarted, and waits to hear from its replicas.",
        Closure::Claimed => {
            "DATALOST This server has restarted without writes that a replica has, and waits to be replaced."
        }
        Closure::Abandoned => {
            "MASTERDOWN This server has restarted without writes that a replica has, and waits to be replaced. If that \
             replica is gone for good, send REPLICAOF NO ONE."
        }
    };
    Error::of(ErrorKind::Unavailable, text)
}

impl Replication {
    /// The files have been loaded. `offset` is the last that an AOF named.
    pub(crate) fn note_start(&self, offset: Option<u64>) {
        let loaded_changes = self.engine.keyspace.totals().changes;
        let is_restored = self.durability.take_restore_mark();
        let (history, note) = (self.durability.history_of_loaded_offset(), self.load_note());
        self.with_state(|state, now_ms| {
            if let Some(offset) = offset.filter(|_| state.machine.position().is_none()) {
                state.machine.restore_offset(history, offset);
            }
            state.machine.start(note, now_ms);
            if is_restored {
                state.machine.settle();
            }
            state.restart.loaded_changes = loaded_changes;
            if state.machine.follower.is_some() && state.machine.has_synced() {
                state.restart.sentinels_expected_until_ms = now_ms + SENTINEL_ARRIVAL_MS;
                state.machine.oversight = state.machine.oversight.max(Oversight::Bystander);
            }
        });
    }

    /// Tells the state machine whether anything would replace the primary. Every sentinel subscribes to the hellos.
    pub(crate) fn note_oversight(&self) {
        let (settings, changes) = (self.engine.settings.load(), self.engine.keyspace.totals().changes);
        let has_slots = self.cluster().map(|node| node.guards_data());
        let has_sentinel = self.engine.pubsub.subscriber_count(Topic::Channel, HELLO_CHANNEL.as_bytes()) > 0;
        self.with_state(|State { machine, restart, .. }, now_ms| {
            machine.observe(has_sentinel, changes == restart.loaded_changes, now_ms);
            let (is_overseen, may_stand) = match has_slots {
                Some(has_slots) => {
                    machine.forget_stopped_claims(now_ms);
                    (has_slots, !settings.cluster_replica_no_failover)
                }
                None => (machine.is_watched(now_ms), settings.replica_priority > 0),
            };
            machine.oversight = match is_overseen {
                true if may_stand => Oversight::Candidate,
                true => Oversight::Bystander,
                false if now_ms < restart.sentinels_expected_until_ms => Oversight::Bystander,
                false => Oversight::None,
            };
        });
    }

    pub(crate) fn note_no_claim(&self, replica: &Address) {
        self.with_state(|state, _| state.machine.hear_no_claim(replica));
    }

    /// Has the engine refuse commands on data for as long as the state machine wants that.
    pub(crate) fn publish_closure(&self, state: &mut State, now_ms: u64) {
        let closure = state.machine.closure(now_ms);
        if closure == state.restart.published {
            return;
        }
        state.restart.published = closure;
        match closure {
            Some(closure) => self.engine.conditions.raise(Condition::DataLost, refusal(closure)),
            None => self.engine.conditions.clear(Condition::DataLost),
        }
        match closure {
            Some(Closure::AwaitingReplicas) => tracing::info!("Waiting for the replicas to say what they have"),
            Some(Closure::Claimed) => tracing::warn!(
                "This server has restarted without writes that a replica has, and refuses clients until it has been \
                 replaced. To keep the data here instead, send REPLICAOF to the replicas again"
            ),
            Some(Closure::Abandoned) => tracing::warn!(
                "The replicas that have more data are silent. This server stays closed until it is made a replica. To \
                 serve the data here instead, send it REPLICAOF NO ONE"
            ),
            None => tracing::info!("This server no longer withholds its data"),
        }
        // The note has changed.
        self.wake_supervisor();
    }
}

/// Answers the `REPLCONF` with which a replica asks whether this server still has its writes.
pub fn answer_claim(cx: &mut ServerContext, replica: &Address, claim: Claim) -> Result {
    if let Some(loading) = cx.engine.conditions.error(Condition::Loading) {
        return Err(loading);
    }
    let replication = cx.engine.service::<Replication>();
    let ruling = replication.with_state(|state, now_ms| {
        let was_fenced = state.machine.is_fenced();
        let ruling = state.machine.hear_claim(replica, claim, now_ms);
        if !was_fenced && state.machine.is_fenced() {
            tracing::warn!("The replica {replica} has writes up to the offset {}", claim.position.offset);
        }
        ruling
    });
    cx.reply.simple(ruling.word());
    Ok(())
}
