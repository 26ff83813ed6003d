//! What is wrong with a server. [`diagnose`] alone decides that, for the probes, the metrics and the dashboard.
//!
//! It is wanted most when things are stuck, so it takes no shard and does not wait at the barrier.

mod cluster;
mod group;
mod problem;
mod replication;
mod sentinel;
mod server;

use std::cmp::Reverse;
use std::time::Instant;

pub use ruddle_cluster::{ClusterView, NodeView};
use ruddle_engine::{Engine, Mode};
pub use ruddle_topology::sentinel::{Health as WatchedState, PrimarySummary};

use crate::Admin;
use problem::Problems;
pub use problem::{Impact, Kind, Problem};
pub use replication::{Link, LinkState};

/// What only a comparison with earlier looks can show.
#[derive(Default)]
pub(crate) struct Past {
    replicas: replication::Roster,
    overrun: Option<server::Overrun>,
    /// When this member last did its part, unless more than a leader has been missing since.
    in_service: Option<Instant>,
}

/// The problems, and the pictures of the other servers that they were drawn from.
#[derive(Default)]
pub struct Health {
    /// The worst first.
    pub problems: Vec<Problem>,
    pub primary: Option<Link>,
    pub replicas: Vec<Link>,
    pub cluster: Option<ClusterView>,
    /// The primaries of a sentinel.
    pub watched: Option<Vec<PrimarySummary>>,
    /// Why writes belong elsewhere although nothing is wrong.
    role_refusal: Option<&'static str>,
}

/// The questions that can be put without a password. A server that answers at all is alive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Probe {
    /// Whether it answers `PING`, has its primary's or its group's data, and does its part in that group.
    Healthy,
    /// Whether it serves reads too.
    Ready,
    /// Whether it takes writes too.
    Writable,
}

impl Health {
    /// The code of the error that fails a probe, if one does.
    pub fn refusal(&self, probe: Probe) -> Option<&str> {
        let least = match probe {
            Probe::Healthy => Impact::NoService,
            Probe::Ready => Impact::NoData,
            Probe::Writable => Impact::NoWrites,
        };
        let worst = self.problems.first().filter(|problem| problem.kind.impact() >= least);
        worst.map(|problem| &*problem.code).or(self.role_refusal.filter(|_| probe == Probe::Writable))
    }

    pub fn has(&self, kind: Kind) -> bool {
        self.problems.iter().any(|problem| problem.kind == kind)
    }
}

/// It misses a replica that comes and goes between two calls, so the HTTP port calls it every second.
pub fn diagnose(engine: &Engine) -> Health {
    let (mut health, mut problems) = (Health::default(), Problems::default());
    server::check_conditions(engine, &mut problems);
    server::check_clients(engine, &mut problems);
    if engine.mode == Mode::Sentinel {
        health.watched = Some(sentinel::check(engine, &mut problems));
    } else {
        let admin = engine.service::<Admin>();
        server::check_files(engine, &mut problems);
        server::check_memory(engine, &mut admin.past.lock().overrun, &mut problems);
        health.primary = replication::check_primary(engine, &mut problems);
        let primary = health.primary.as_ref();
        health.replicas = replication::check_replicas(engine, primary, &mut admin.past.lock().replicas, &mut problems);
        health.cluster = cluster::check(engine, &mut problems);
        group::check(engine, &mut admin.past.lock().in_service, &mut problems);
    }
    // What a writable replica takes reaches no other server.
    health.role_refusal = match &health.cluster {
        _ if health.primary.is_some() || health.watched.is_some() => Some("READONLY"),
        cluster => cluster.as_ref().filter(|cluster| !cluster.owns_slots).map(|_| "MOVED"),
    };
    health.problems = problems.0;
    health.problems.sort_by_key(|problem| (Reverse(problem.kind.impact()), problem.kind));
    health
}
