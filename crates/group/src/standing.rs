//! Where a member stands, and what follows from that for its clients.

use std::sync::Arc;

use ruddle_engine::{Condition, Duty, Error, ErrorKind};
use ruddle_raft::Identity;
use tokio::sync::watch;

use crate::Group;
use crate::reign::Reign;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Leader {
    /// As `host:port`.
    pub address: Arc<str>,
    pub term: u64,
}

/// Where requests about data go.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Route {
    Here,
    /// Here, but writes wait until more of the earlier ones are committed.
    Congested,
    /// This server is about to lead, or is handing over.
    Soon,
    To(Leader),
    Nowhere,
}

/// The parts of a reign, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    /// Its first entry has yet to be committed and applied, and with it all of earlier reigns.
    Opening,
    Leading,
    Draining,
    /// It takes no more requests, and commits what it has run.
    Closing,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum CatchUp {
    /// The data may be far behind, and no leader has said how far.
    #[default]
    Unknown,
    Until(u64),
    Done,
}

#[derive(Default)]
pub(crate) struct Standing {
    pub has_loaded: bool,
    /// A server that has not set out to be a member has none.
    pub identity: Option<Identity>,
    pub reign: Option<(Arc<Reign>, Phase)>,
    pub is_congested: bool,
    /// Another member that leads, and has been heard from of late.
    pub leader: Option<Leader>,
    pub catch_up: CatchUp,
    /// Set while a server that has clients makes a group of itself, so that none of them is closed.
    pub is_founding: bool,
    pub is_removed: bool,
    /// Why this member cannot do its part.
    pub failure: Option<String>,
    /// What keeps it from the others.
    pub problem: Option<String>,
}

impl Standing {
    pub fn phase_of(&self, reign: &Reign) -> Option<Phase> {
        self.reign.as_ref().filter(|(current, _)| current.id == reign.id).map(|(_, phase)| *phase)
    }

    pub fn set_phase(&mut self, phase: Phase) {
        if let Some((_, current)) = &mut self.reign {
            *current = phase;
        }
    }

    pub fn is_leading(&self) -> bool {
        matches!(self.reign, Some((_, Phase::Leading | Phase::Draining)))
    }

    pub fn trouble(&self) -> Option<&str> {
        self.failure.as_deref().or(self.problem.as_deref())
    }
}

impl Group {
    /// Changes the standing, and brings the engine and the connections in line with it.
    pub(crate) fn update<T>(&self, change: impl FnOnce(&mut Standing) -> T) -> T {
        let mut standing = self.standing.lock();
        let result = change(&mut standing);
        let is_fit = standing.catch_up == CatchUp::Done && !self.engine.conditions.holds(Condition::Uncommitted);
        let may_be_stale = standing.leader.is_some() || self.engine.settings.load().replica_serve_stale_data;
        let following = if is_fit && may_be_stale && !standing.is_removed { Duty::ServeReads } else { Duty::Relay };
        let (duty, route) = match (&standing.reign, &standing.leader) {
            (Some((_, Phase::Leading)), _) if standing.is_congested => (Duty::HoldWrites, Route::Congested),
            (Some((_, Phase::Leading)), _) => (Duty::Lead, Route::Here),
            (Some((_, Phase::Draining)), _) => (Duty::Drain, Route::Soon),
            (Some((_, Phase::Opening | Phase::Closing)), _) => (Duty::Relay, Route::Soon),
            (None, _) if standing.is_founding => (Duty::Relay, Route::Soon),
            (None, Some(leader)) => (following, Route::To(leader.clone())),
            (None, None) => (following, Route::Nowhere),
        };
        self.engine.set_duty(duty);
        self.route.send_if_modified(|current| std::mem::replace(current, route) != *current);
        result
    }

    /// A copy, since whoever borrows the route must not wait for the standing.
    pub(crate) fn route(&self) -> Route {
        self.route.borrow().clone()
    }

    pub fn routes(&self) -> watch::Receiver<Route> {
        self.route.subscribe()
    }

    pub(crate) fn reign(&self) -> Option<Arc<Reign>> {
        self.standing.lock().reign.as_ref().map(|(reign, _)| Arc::clone(reign))
    }

    pub(crate) fn identity(&self) -> Option<Identity> {
        self.standing.lock().identity
    }

    pub(crate) fn set_problem(&self, problem: Option<String>) {
        let old = std::mem::replace(&mut self.standing.lock().problem, problem.clone());
        if let Some(problem) = problem.filter(|problem| old.as_ref() != Some(problem)) {
            tracing::warn!("Group: {problem}");
        }
    }

    pub(crate) fn set_failure(&self, failure: Option<String>) {
        let old = std::mem::replace(&mut self.standing.lock().failure, failure.clone());
        if let Some(failure) = failure.filter(|failure| old.as_ref() != Some(failure)) {
            tracing::error!("This member cannot do its part: {failure}");
        }
    }

    /// The error for a request that has waited in vain. `failure` is that of reaching a leader, if there is one.
    pub fn no_leader(&self, failure: Option<&str>) -> Error {
        let standing = self.standing.lock();
        let reason = failure.or(standing.trouble()).unwrap_or("none has been elected, or it is still loading");
        let text = format!("MASTERDOWN This member has no leader: {reason}").replace(['\r', '\n'], " ");
        Error::text(text).with_kind(ErrorKind::Unavailable)
    }
}
