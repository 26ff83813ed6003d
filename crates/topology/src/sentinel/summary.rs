//! A sentinel's figures, for `INFO`, the metrics and the dashboard.

use super::group::Group;
use super::{Ms, Sentinel};

#[derive(Debug)]
pub struct Summary {
    /// For how long the sentinel has been in tilt mode, if it is.
    pub tilted_ms: Option<Ms>,
    pub tilts: u64,
    pub running_scripts: usize,
    pub queued_scripts: usize,
    /// A bit for each crash that `SENTINEL SIMULATE-FAILURE` has asked for.
    pub simulated_failures: u8,
    pub primaries: Vec<PrimarySummary>,
}

#[derive(Debug)]
pub struct PrimarySummary {
    pub name: String,
    pub health: Health,
    pub host: String,
    pub port: u16,
    pub replicas: usize,
    /// This one included.
    pub sentinels: usize,
    /// Those of them that answer.
    pub usable_sentinels: usize,
    /// How many a failover takes: the quorum, and at least a majority.
    pub needed_sentinels: usize,
    /// Of the replicas, those that answer.
    pub usable_replicas: usize,
    pub is_failing_over: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Health {
    Up,
    /// It does not answer this sentinel.
    SubjectivelyDown,
    /// A quorum of sentinels agrees that it is down.
    ObjectivelyDown,
}

impl Sentinel {
    pub fn summary(&self) -> Summary {
        let cx = &self.cx;
        Summary {
            tilted_ms: cx.tilt_since.map(|since| cx.since(since)),
            tilts: cx.tilts,
            running_scripts: cx.scripts.running(),
            queued_scripts: cx.scripts.queue.len(),
            simulated_failures: u8::from(cx.crashes.after_election) | u8::from(cx.crashes.after_promotion) << 1,
            primaries: self.groups.values().map(|group| self.summarize(group)).collect(),
        }
    }

    fn summarize(&self, group: &Group) -> PrimarySummary {
        let primary = group.primary();
        let health = match (group.agreed_down_at, primary.is_down) {
            (Some(_), _) => Health::ObjectivelyDown,
            (None, true) => Health::SubjectivelyDown,
            (None, false) => Health::Up,
        };
        PrimarySummary {
            name: group.name.clone(),
            health,
            host: primary.address.shown(&self.cx),
            port: primary.address.port,
            replicas: group.servers.len() - 1,
            sentinels: group.voters.len() + 1,
            usable_sentinels: group.voters.values().filter(|voter| voter.down_since.is_none()).count() + 1,
            needed_sentinels: group.options.quorum.max(group.majority()),
            usable_replicas: group.replicas().filter(|(_, replica)| !replica.is_down).count(),
            is_failing_over: group.failover.is_some(),
        }
    }
}
