//! A primary that answers on the bus but must not serve: it has restarted with less than a replica has, or its disk has
//! stopped taking writes. No other node would ever suspect it, so it *resigns*: it refuses clients and asks its replicas
//! to stand for election.
//!
//! A primary that restarts cannot tell by itself what it has lost. Until it has heard from its replicas it serves no
//! key, and gives no snapshot that would replace their data.

use super::packet::{Body, Kind};
use super::report::Status;
use super::{Cluster, Flags, Node, SlotSet, TICK_MS};

#[derive(Default)]
pub(super) struct Fitness {
    /// From a primary's restart until it knows that no replica has more.
    restart: Option<Restart>,
    failing_since: Option<u64>,
    /// [`Status::LOST_DATA`] or [`Status::STALLED`], while it resigns.
    cause: Status,
    /// An election may go on after the cause has ended, and writes that were taken meanwhile would be lost.
    resigned_until: u64,
    /// On a replica: its data, if it has any, is from before it joined this shard.
    pub has_foreign_data: bool,
}

#[derive(Clone, Copy)]
struct Restart {
    /// How far its files reached, if they said.
    offset: Option<u64>,
    is_empty: bool,
}

impl Fitness {
    /// That of a node whose files have yet to be loaded.
    pub fn after_restart() -> Self {
        Self { restart: Some(Restart { offset: None, is_empty: true }), ..Self::default() }
    }

    pub fn change_role(&mut self) {
        (self.restart, self.cause, self.resigned_until) = (None, Status::empty(), 0);
    }
}

impl Cluster {
    /// Whether this primary may lack writes that a replica has. It must then serve no reads either, and no snapshot.
    pub fn withholds_data(&self) -> bool {
        let is_in_doubt = self.fitness.restart.is_some() || self.fitness.cause.contains(Status::LOST_DATA);
        is_in_doubt && self.me().is(Flags::PRIMARY) && self.has_work() && self.replicas_of(self.myself).next().is_some()
    }

    pub fn has_resigned(&self) -> bool {
        self.now < self.fitness.resigned_until
    }

    /// `occupied` are the slots of the keys that this node has loaded at its start.
    pub(super) fn note_loaded(&mut self, occupied: &SlotSet) {
        if let Some(restart) = &mut self.fitness.restart {
            *restart = Restart { offset: self.replication.data_offset, is_empty: occupied.is_empty() };
        }
        if let Some(primary) = self.primary() {
            let is_ours = |slot| primary.slots.contains(slot) || self.transfers.contains_key(&slot);
            self.fitness.has_foreign_data = !occupied.iter().any(is_ours);
        }
    }

    /// Whether this replica has ever had its shard's data, however old that is.
    pub(super) fn has_synced(&self) -> bool {
        self.replication.data_offset.is_some() && !self.fitness.has_foreign_data
    }

    /// Whether this replica's data could be needed to replace its primary.
    pub fn guards_data(&self) -> bool {
        self.me().is(Flags::REPLICA) && self.has_work() && !self.fitness.has_foreign_data
    }

    pub(super) fn status(&self) -> Status {
        let mut status = self.fitness.cause;
        status.set(Status::STARTING, self.ticks == 0);
        status.set(Status::SYNCED, self.me().is(Flags::REPLICA) && self.has_synced());
        status.set(Status::READY, self.me().is(Flags::REPLICA) && self.is_ready());
        status
    }

    fn is_ready(&self) -> bool {
        self.may_stand() && !self.is_stalled() && !self.replication.is_disk_failing
    }

    fn is_stalled(&self) -> bool {
        let failing_ms = self.fitness.failing_since.map_or(0, |since| self.age(since));
        failing_ms.max(self.replication.disk_wait_ms) > self.settings.node_timeout_ms
    }

    /// Why a primary wants to be replaced, if it has lately said so.
    pub(super) fn resignation_of(&self, node: &Node) -> Status {
        let status = node.status.filter(|_| self.age(node.heard_at) <= self.patience());
        status.unwrap_or_default() & (Status::LOST_DATA | Status::STALLED)
    }

    /// Whether this replica is to take the place of a primary that has not failed.
    pub(super) fn must_succeed(&self) -> bool {
        let Some(primary) = self.primary().filter(|_| self.has_synced() && !self.settings.no_failover) else {
            return false;
        };
        let cause = self.resignation_of(primary);
        // Another server does not resign, and may have taken writes since. So old data replaces only none at all.
        let has_found_loss = self.replication.primary_lost_data && (self.may_stand() || primary.offset == 0);
        has_found_loss || cause.contains(Status::LOST_DATA) || cause.contains(Status::STALLED) && self.is_ready()
    }

    pub(super) fn tend_fitness(&mut self) {
        let is_failing = self.replication.is_disk_failing;
        self.fitness.failing_since = is_failing.then(|| self.fitness.failing_since.unwrap_or(self.now));
        if self.me().is(Flags::REPLICA) {
            return;
        }
        let (cause, wants_failure) = self.cause_to_resign();
        let is_new = std::mem::replace(&mut self.fitness.cause, cause) != cause;
        if is_new {
            self.log_resignation();
            self.duties_version += 1;
            self.announce(|_| true);
        }
        if cause.is_empty() {
            return self.end_restart();
        }
        self.fitness.resigned_until = self.now + 2 * self.patience();
        let myself = self.myself;
        if is_new || self.ticks.is_multiple_of(500 / TICK_MS) {
            self.announce(|node| node.primary == Some(myself));
            // Other servers' replicas stand only for a primary that has failed.
            if wants_failure {
                self.broadcast(Kind::Fail, Body::Fail(myself));
            }
        }
    }

    /// Also returns whether a replica that could take over is another server than Ruddle.
    fn cause_to_resign(&self) -> (Status, bool) {
        if !self.has_work() || self.fitness.restart.is_none() && !self.replication.is_fenced && !self.is_stalled() {
            return (Status::empty(), false);
        }
        let replicas = || self.replicas_of(self.myself);
        let ahead: Vec<_> = replicas().filter(|node| self.is_ahead(node)).collect();
        let ready: Vec<_> = replicas().filter(|node| self.is_stalled() && self.could_take_over(node)).collect();
        let needs_failure = |nodes: &[&Node]| nodes.iter().any(|node| !node.is_ruddle && !node.is(Flags::NO_FAILOVER));
        if !ahead.is_empty() || self.replication.is_fenced {
            (Status::LOST_DATA, needs_failure(&ahead))
        } else if !ready.is_empty() {
            (Status::STALLED, needs_failure(&ready))
        } else {
            (Status::empty(), false)
        }
    }

    /// Whether a replica has said, since this primary's restart, that it has writes which were not loaded here.
    fn is_ahead(&self, replica: &Node) -> bool {
        let Some(Restart { offset, is_empty }) = self.fitness.restart else { return false };
        let (has_more, would_stand) = match replica.status {
            Some(status) => (status.contains(Status::SYNCED) && offset < Some(replica.last_write), true),
            // Its offset counts pings too, and it does not stand with old data. So it is waited for only so long.
            None => {
                let is_in_time = self.restarted_at.is_some_and(|then| self.age(then) < 8 * self.patience());
                (!replica.is_ruddle && offset.unwrap_or(0) < replica.offset, is_in_time)
            }
        };
        // With nothing at all to serve, it waits for an operator rather than empty the only copy.
        has_more && (is_empty || would_stand && !replica.is(Flags::NO_FAILOVER | Flags::FAILED))
    }

    fn could_take_over(&self, replica: &Node) -> bool {
        let is_ready = replica.status.map_or(replica.offset > 0, |status| status.contains(Status::READY));
        is_ready && !replica.is(Flags::UNREACHABLE | Flags::NO_FAILOVER)
    }

    fn end_restart(&mut self) {
        let Some(Restart { is_empty, .. }) = self.fitness.restart else { return };
        let given_up = if is_empty { Flags::FAILED } else { Flags::UNREACHABLE };
        let has_answered = |node: &Node| match node.status {
            Some(status) => !status.contains(Status::STARTING),
            None => node.heard_at > 0 && !node.is_ruddle,
        };
        if !self.has_work() || self.replicas_of(self.myself).all(|node| has_answered(node) || node.is(given_up)) {
            self.fitness.restart = None;
            self.duties_version += 1;
        }
    }

    fn log_resignation(&self) {
        if self.fitness.cause.contains(Status::LOST_DATA) {
            tracing::warn!(
                "This node has restarted without writes that a replica has, and serves nothing until it is replaced. If \
                 no replica stands, send one CLUSTER FAILOVER FORCE. To give their data up, send them CLUSTER RESET"
            );
        } else if self.fitness.cause.contains(Status::STALLED) {
            tracing::warn!("The AOF has taken no write for cluster-node-timeout. Asking a replica to take over");
        } else {
            tracing::info!("This node no longer asks to be replaced");
        }
    }
}
