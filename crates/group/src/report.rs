//! A member's figures.

use std::collections::VecDeque;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;
use ruddle_engine::Duty;
use ruddle_engine::stats::{Report, Value};
use ruddle_raft::NodeId;

use crate::{Group, Route};

/// The percentiles are of so many of the latest batches.
const TIMED_BATCHES: usize = 1024;

#[derive(Default)]
pub struct Counts {
    pub reigns: AtomicU64,
    pub reloads: AtomicU64,
    batches: AtomicU64,
    /// From taking a batch until its commit.
    latencies_us: Mutex<VecDeque<u32>>,
}

impl Counts {
    pub fn note_commit(&self, took: Duration) {
        self.batches.fetch_add(1, Relaxed);
        let mut latencies = self.latencies_us.lock();
        if latencies.len() == TIMED_BATCHES {
            latencies.pop_front();
        }
        latencies.push_back(took.as_micros().try_into().unwrap_or(u32::MAX));
    }

    pub fn forget_latencies(&self) {
        self.latencies_us.lock().clear();
    }
}

/// One member, as this one sees it.
pub struct MemberState {
    pub node: NodeId,
    pub address: String,
    pub role: Role,
    /// The word for what is wrong with it, if anything is.
    pub fault: Option<&'static str>,
    /// How many entries it has yet to sync, if a leader has said.
    pub lag: Option<u64>,
    pub sentinel_port: u16,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Leader,
    Follower,
    Learner,
}

impl Group {
    /// In the order of their addresses.
    pub(crate) fn member_states(&self) -> Vec<MemberState> {
        let Some(running) = self.running() else { return Vec::new() };
        let (members, own, sightings) = (running.node.view().members, self.status(), self.sightings());
        let route = self.route();
        let leader = if let Route::To(leader) = &route { Some(&*leader.address) } else { None };
        let of_leader = leader.and_then(|leader| sightings.get(leader)?.status.as_ref().ok()?.leading.as_ref());
        let lags = own.leading.as_ref().or(of_leader).map(|leading| &leading.lags);
        let mut states = Vec::new();
        for (&node, address) in &members.addresses {
            let (is_own, sighting) = (node == running.node.id(), sightings.get(address));
            let status = if is_own { Some(&own) } else { sighting.and_then(|it| it.of(node)) };
            let fault = match (status, sighting.map(|it| &it.status)) {
                (Some(status), _) if status.failure.is_some() => Some("failed"),
                (Some(status), _) => (status.applied_index == 0).then_some("loading"),
                (None, Some(Ok(other))) => Some(if other.has_loaded { "replaced" } else { "loading" }),
                (None, _) => Some("unreachable"),
            };
            let leads = if is_own { own.leading.is_some() } else { leader == Some(address) };
            let role = match members.is_voter(node) {
                true if leads => Role::Leader,
                true => Role::Follower,
                false => Role::Learner,
            };
            let (lag, sentinel_port) =
                (lags.and_then(|it| it.get(&node).copied()), status.map_or(0, |it| it.sentinel_port));
            states.push(MemberState { node, address: address.clone(), role, fault, lag, sentinel_port });
        }
        states.sort_by(|one, other| one.address.cmp(&other.address));
        states
    }

    pub(crate) fn report_group(&self, report: &mut Report) {
        let (members, status, running) = (self.member_states(), self.status(), self.running());
        let (route, standing) = (self.route(), self.standing.lock());
        let state = match &route {
            _ if standing.failure.is_some() => Value::State(false, "failed"),
            _ if standing.is_removed => Value::State(false, "removed"),
            _ if standing.is_leading() => Value::State(true, "leader"),
            Route::To(_) => Value::State(true, "follower"),
            _ if members.is_empty() => Value::State(false, "forming"),
            _ => Value::State(false, "electing"),
        };
        let trouble = standing.trouble().map(str::to_owned);
        drop(standing);
        let (id, node) = (status.identity.and_then(|it| it.group), status.identity.map(|it| it.node));
        let hex = |id: Option<u64>| id.map_or(String::new(), |id| format!("{id:016x}"));
        let own_address = members.iter().find(|it| Some(it.node) == node).map_or("", |it| &it.address);
        report.field("group_state", state);
        report.field("group_id", hex(id));
        report.field("group_node_id", hex(node));
        report.field("group_address", own_address);
        report.field("group_is_leader", status.leading.is_some());
        report.field("group_serves_reads", self.engine.duty() != Duty::Relay);
        report.field(
            "group_leader",
            match &route {
                Route::To(leader) => &leader.address,
                _ if status.leading.is_some() => own_address,
                _ => "",
            },
        );
        report.field("group_term", status.term);
        if let Some(trouble) = trouble {
            report.field("group_problem", trouble);
        }
        let store = running.as_ref().map(|running| &running.node.store);
        report.field("group_last_index", status.last_entry.1);
        report.field("group_commit_index", running.as_ref().map_or(0, |it| it.feed.committed_index.load(Relaxed)));
        report.field("group_applied_index", status.applied_index);
        report
            .field("group_snapshot_index", store.and_then(|it| it.snapshot()).map_or(0, |file| file.position().index));
        report.field("group_log_bytes", store.map_or(0, |store| store.log_bytes()));
        report.field("group_uncommitted_bytes", self.reign().map_or(0, |reign| reign.uncommitted_bytes()));
        report.counter("group_committed_batches", self.counts.batches.load(Relaxed));
        let mut latencies = Vec::from(self.counts.latencies_us.lock().clone());
        latencies.sort_unstable();
        for (name, percent) in [("group_commit_latency_p50_usec", 50), ("group_commit_latency_p99_usec", 99)] {
            if let Some(&latency) = latencies.get(latencies.len() * percent / 100).filter(|_| status.leading.is_some())
            {
                report.field(name, latency);
            }
        }
        report.counter("group_reigns", self.counts.reigns.load(Relaxed));
        report.counter("group_reloads", self.counts.reloads.load(Relaxed));
        report.field("group_members", members.len());
        for (number, member) in members.into_iter().enumerate() {
            let role = ["leader", "follower", "learner"][member.role as usize];
            let health = Value::State(member.fault.is_none(), member.fault.unwrap_or("ok"));
            let (address, id) = (("address", member.address.into()), ("id", hex(Some(member.node)).into()));
            let lag = member.lag.map_or((-1).into(), Value::from);
            let parts = [address, id, ("role", role.into()), ("health", health), ("lag", lag)];
            report.labelled("group_member", number, Value::record(parts));
        }
    }
}
