//! Which nodes have failed, and whether the cluster as a whole can serve.
//!
//! A node suspects another that leaves a ping unanswered for the node timeout. Once it knows that a majority of the
//! primaries do so too, it declares the failure to all.

use ruddle_resp::Slot;

use super::packet::{Body, Kind};
use super::{Cluster, Flags, Id, Node};

/// In node timeouts: how long a report counts, and how long a failed primary leaves its replicas to take over.
const REPORT_LIFE: u64 = 2;
const FAILURE_LIFE: u64 = 2;

/// A primary that starts, or comes back from a minority, waits to hear whether it has been replaced.
const START_DELAY_MS: u64 = 2000;
const REJOIN_DELAY_MS: std::ops::RangeInclusive<u64> = 500..=5000;

#[derive(Default)]
pub(super) struct Health {
    /// Whether the nodes have changed since the rest was worked out.
    pub is_stale: bool,
    voters: usize,
    has_majority: bool,
    is_covered: bool,
    in_minority_at: Option<u64>,
    is_up: bool,
}

impl Cluster {
    /// Whether this node serves clients.
    pub fn is_up(&self) -> bool {
        self.health.is_up
    }

    /// The number of primaries that have slots.
    pub fn size(&self) -> usize {
        self.health.voters
    }

    pub(super) fn majority(&self) -> usize {
        self.size() / 2 + 1
    }

    /// How long a node has owed an answer, and sent nothing else either.
    pub(super) fn silence(&self, node: &Node) -> u64 {
        node.ping_at.map_or(0, |ping_at| self.age(ping_at.max(node.heard_at)))
    }

    pub(super) fn suspect_silent_nodes(&mut self) {
        let (oldest, mut has_new_suspect) = (self.now.saturating_sub(self.timeouts(REPORT_LIFE)), false);
        for index in 0..self.nodes.len() {
            self.nodes[index].reports.retain(|_, reported_at| *reported_at >= oldest);
            let node = &self.nodes[index];
            let is_judged = node.is(Flags::MYSELF | Flags::HANDSHAKE | Flags::UNREACHABLE);
            if !is_judged && self.silence(node) > self.settings.node_timeout_ms {
                tracing::debug!("Node {node} may be failing");
                let id = node.id;
                self.nodes[index].flags.insert(Flags::SUSPECTED);
                self.health.is_stale = true;
                self.declare_if_agreed(id);
                has_new_suspect |= self.nodes[index].serves() && self.nodes[index].is(Flags::SUSPECTED);
            }
        }
        // Its replicas are the ones that wait for the reports, so they need not wait for the next pings as well.
        if has_new_suspect && self.me().serves() {
            let waiting = self.nodes().filter(|node| self.head_of(node).is(Flags::SUSPECTED));
            let waiting: Vec<_> = waiting.filter(|node| !node.is(Flags::UNREACHABLE)).map(|node| node.id).collect();
            self.announce(|node| waiting.contains(&node.id));
        }
    }

    pub(super) fn on_failure_report(&mut self, reporter: Id, id: Id, is_reachable: bool) {
        if is_reachable {
            self.nodes[&id].reports.remove(&reporter);
        } else if self.nodes[&reporter].is(Flags::PRIMARY) {
            if self.nodes[&id].reports.insert(reporter, self.now).is_none() {
                tracing::debug!("Node {} reported node {} as not reachable.", self.nodes[&reporter], self.nodes[&id]);
            }
            self.declare_if_agreed(id);
        }
    }

    pub fn failure_reports(&self, node: &Node) -> usize {
        node.reports.len()
    }

    fn declare_if_agreed(&mut self, id: Id) {
        let node = &self.nodes[&id];
        if !node.is(Flags::SUSPECTED) {
            return;
        }
        let agreeing = node.reports.keys().chain([&self.myself]).filter(|reporter| self.nodes[*reporter].serves());
        if agreeing.count() >= self.majority() {
            tracing::info!("Marking node {node} as failing (quorum reached).");
            self.mark_failed(id);
            self.broadcast(Kind::Fail, Body::Fail(id));
        }
    }

    /// Tells all nodes that this one has failed, which has the replicas of any server stand at once.
    pub fn declare_own_failure(&mut self) {
        self.broadcast(Kind::Fail, Body::Fail(self.myself));
    }

    pub(super) fn on_fail(&mut self, sender: Id, id: Id) {
        if let Some(node) = self.node(id).filter(|node| !node.is(Flags::MYSELF | Flags::FAILED)) {
            tracing::info!("FAIL message received from {} about {node}", self.nodes[&sender]);
            self.mark_failed(id);
        }
    }

    fn mark_failed(&mut self, id: Id) {
        let node = &mut self.nodes[&id];
        node.flags = (node.flags - Flags::SUSPECTED) | Flags::FAILED;
        node.failed_at = self.now;
        if self.me().primary == Some(id) && !self.has_synced() {
            tracing::warn!("Not standing for election: I have never had my master's data");
        } else if self.me().primary == Some(id) && !self.may_stand() {
            tracing::warn!(
                "Not standing for election: my data is too old for cluster-replica-validity-factor, or \
                 cluster-replica-no-failover is set. CLUSTER FAILOVER FORCE overrides both"
            );
        }
        self.changed();
    }

    pub(super) fn on_pong(&mut self, id: Id) {
        let may_return = self.age(self.nodes[&id].failed_at) > self.timeouts(FAILURE_LIFE);
        let node = &mut self.nodes[&id];
        (node.ping_at, node.pong_at) = (None, self.now);
        if node.is(Flags::SUSPECTED) {
            node.flags.remove(Flags::SUSPECTED);
            self.health.is_stale = true;
        } else if node.is(Flags::FAILED) && (may_return || !node.serves()) {
            tracing::info!("Clear FAIL state for node {node}: it is reachable again.");
            node.flags.remove(Flags::FAILED);
            self.changed();
        }
    }

    pub(super) fn judge_health(&mut self) {
        if std::mem::take(&mut self.health.is_stale) {
            let voters: Vec<_> = self.nodes.values().filter(|node| node.serves()).collect();
            let served = voters.iter().filter(|node| !node.is(Flags::FAILED)).map(|node| node.slots.len());
            self.health.voters = voters.len();
            self.health.has_majority =
                voters.iter().filter(|node| !node.is(Flags::UNREACHABLE)).count() > voters.len() / 2;
            self.health.is_covered = !self.settings.require_full_coverage || served.sum::<usize>() == Slot::COUNT;
        }
        if !self.health.has_majority && self.health.voters > 0 {
            self.health.in_minority_at = Some(self.now);
        }
        let is_up = self.health.has_majority && self.health.is_covered && !self.has_resigned();
        if is_up == self.health.is_up || is_up && self.must_listen_first() {
            return;
        }
        if is_up {
            tracing::info!("Cluster state changed: ok");
        } else {
            tracing::warn!("Cluster state changed: fail");
        }
        self.health.is_up = is_up;
        self.duties_version += 1;
    }

    /// Whether this node reaches a majority, and has done so for long enough to have heard its news.
    pub(super) fn is_in_touch(&self) -> bool {
        self.health.has_majority && !self.must_listen_first()
    }

    fn must_listen_first(&self) -> bool {
        let rejoin_delay = self.settings.node_timeout_ms.clamp(*REJOIN_DELAY_MS.start(), *REJOIN_DELAY_MS.end());
        let has_just_rejoined = self.health.in_minority_at.is_some_and(|then| self.age(then) < rejoin_delay);
        let has_just_started = self.restarted_at.is_some_and(|then| self.ticks == 0 || self.age(then) < START_DELAY_MS);
        self.me().is(Flags::PRIMARY) && (has_just_started || has_just_rejoined || self.withholds_data())
    }
}
