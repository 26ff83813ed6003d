//! A failover that this sentinel leads: election, choice of a replica, its promotion, and re-pointing the rest.

use super::context::Context;
use super::election::Tally;
use super::forced::Rivalry;
use super::group::{Group, PRIMARY};
use super::info::Role;
use super::server::{Repointing, Server};
use super::{Action, Level, Ms};

/// The number in a stage is the place of the chosen replica.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    Electing,
    Choosing,
    /// A primary that still serves is paused, until the chosen replica has all its writes.
    CatchingUp(usize),
    /// Waiting for a connection to the chosen replica.
    Reaching(usize),
    Promoting(usize),
    Repointing(usize),
}

impl Stage {
    pub fn name(self) -> &'static str {
        match self {
            Stage::Electing => "wait_start",
            Stage::Choosing => "select_slave",
            Stage::CatchingUp(_) | Stage::Reaching(_) => "send_slaveof_noone",
            Stage::Promoting(_) => "wait_promotion",
            Stage::Repointing(_) => "reconf_slaves",
        }
    }

    pub fn chosen(self) -> Option<usize> {
        match self {
            Stage::Electing | Stage::Choosing => None,
            Stage::CatchingUp(at) | Stage::Reaching(at) | Stage::Promoting(at) | Stage::Repointing(at) => Some(at),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Failover {
    pub epoch: u64,
    /// Asked for by an operator, and so in need of no votes.
    pub is_forced: bool,
    pub stage: Stage,
    pub began_at: Ms,
    pub stage_at: Ms,
}

impl Group {
    pub(super) fn promoted(&self) -> Option<usize> {
        match self.failover?.stage {
            Stage::Repointing(at) => Some(at),
            _ => None,
        }
    }

    pub(super) fn begin_failover(&mut self, cx: &mut Context, is_forced: bool) {
        let (epoch, stage) = (cx.epoch.saturating_add(1), Stage::Electing);
        self.failover = Some(Failover { epoch, is_forced, stage, began_at: cx.now, stage_at: cx.now });
        self.raise_epoch(cx, epoch);
        self.tell(cx, Level::Warning, "+try-failover", self.title(cx));
        self.consider(cx, &cx.id.clone(), epoch);
        if is_forced {
            self.voters.values_mut().for_each(|voter| voter.rivalry = Rivalry::Unasked);
        }
        // The choice needs the offsets of now. They arrive while the votes do.
        self.servers[1..].iter_mut().for_each(|replica| replica.ask_info(cx, &self.options));
    }

    /// Returns whether the failover has reached another stage.
    pub(super) fn step_failover(&mut self, cx: &mut Context) -> bool {
        let Some(failover) = self.failover else { return false };
        let is_late = cx.since(failover.stage_at) > self.options.failover_timeout;
        let next = match failover.stage {
            Stage::Electing => self.await_votes(cx, failover),
            Stage::Choosing => self.choose(cx, failover),
            Stage::CatchingUp(at) => self.await_catch_up(cx, at, failover),
            Stage::Reaching(at) if self.servers[at].is_connected() => {
                self.servers[at].repoint(cx, &self.options, None);
                self.tell(cx, Level::Notice, "+failover-state-wait-promotion", self.about(cx, at));
                Some(Stage::Promoting(at))
            }
            Stage::Promoting(at)
                if self.servers[at].role == Role::Primary && self.servers[at].info_as_of >= failover.stage_at =>
            {
                self.proclaim(cx, at, failover.epoch);
                Some(Stage::Repointing(at))
            }
            Stage::Reaching(_) | Stage::Promoting(_) if is_late => self.abort(cx, "-failover-abort-slave-timeout"),
            Stage::Reaching(_) | Stage::Promoting(_) => None,
            Stage::Repointing(at) => {
                self.repoint_replicas(cx, at, is_late);
                None
            }
        };
        if let Some(stage) = next {
            self.failover = Some(Failover { stage, stage_at: cx.now, ..failover });
        }
        next.is_some()
    }

    pub(super) fn abort(&mut self, cx: &mut Context, kind: &'static str) -> Option<Stage> {
        self.unpause(cx);
        self.failover = None;
        self.tell(cx, Level::Warning, kind, self.title(cx));
        None
    }

    fn await_votes(&mut self, cx: &mut Context, failover: Failover) -> Option<Stage> {
        let tally = if failover.is_forced { self.tally_rivals(cx, failover) } else { self.tally(cx, failover.epoch) };
        let is_late = cx.since(failover.began_at) > cx.periods.election_timeout.min(self.options.failover_timeout);
        // Having voted in a later epoch, this sentinel leaves the work to that one's leader.
        if is_late || self.vote.epoch > failover.epoch {
            return self.abort(cx, "-failover-abort-not-elected");
        }
        match tally {
            Tally::Open => None,
            Tally::Tied => {
                self.retry_soon(cx);
                self.abort(cx, "-failover-abort-not-elected")
            }
            Tally::Won => {
                self.tell(cx, Level::Warning, "+elected-leader", self.title(cx));
                if cx.crashes.after_election {
                    cx.act(Action::Crash);
                }
                self.tell(cx, Level::Warning, "+failover-state-select-slave", self.title(cx));
                Some(Stage::Choosing)
            }
        }
    }

    fn choose(&mut self, cx: &mut Context, failover: Failover) -> Option<Stage> {
        let is_awaited = |replica: &Server| !replica.is_down && replica.info_as_of < failover.began_at;
        let patience = cx.periods.ping.min(self.options.down_after);
        if self.replicas().any(|(_, replica)| is_awaited(replica)) && !cx.has_come(failover.began_at + patience) {
            return None;
        }
        let chosen = self.best_replica(cx).or(self.can_reinstate_primary().then_some(PRIMARY));
        let Some(at) = chosen else { return self.abort(cx, "-failover-abort-no-good-slave") };
        self.tell(cx, Level::Warning, "+selected-slave", self.about(cx, at));
        self.tell(cx, Level::Notice, "+failover-state-send-slaveof-noone", self.about(cx, at));
        Some(if failover.is_forced && self.pause(cx) { Stage::CatchingUp(at) } else { Stage::Reaching(at) })
    }

    /// The chosen replica has become a primary. From here on the failover cannot be taken back.
    fn proclaim(&mut self, cx: &mut Context, at: usize, epoch: u64) {
        (self.config_epoch, cx.is_dirty) = (epoch, true);
        self.tell(cx, Level::Warning, "+promoted-slave", self.about(cx, at));
        if cx.crashes.after_promotion {
            cx.act(Action::Crash);
        }
        self.tell(cx, Level::Warning, "+failover-state-reconf-slaves", self.title(cx));
        let promoted = self.servers[at].address.clone();
        self.reconfigure_clients(cx, "leader", &self.primary().address, &promoted);
        self.announce_now();
        // Whatever the old primary still accepts will be lost, so it is the first to be told.
        let is_serving = !self.primary().is_down || self.has_primary_lost_data(cx);
        if at != PRIMARY && self.primary().is_connected() && is_serving {
            self.servers[PRIMARY].repoint(cx, &self.options, Some(&promoted));
            self.tell(cx, Level::Notice, "+convert-to-slave", self.about_replica(cx, PRIMARY, at));
        }
        self.unpause(cx);
    }

    /// Has the other replicas follow the promoted one, `parallel-syncs` at a time, and then ends the failover.
    fn repoint_replicas(&mut self, cx: &mut Context, promoted: usize, is_late: bool) {
        let primary = self.servers[promoted].address.clone();
        let others: Vec<_> = (1..self.servers.len()).filter(|&at| at != promoted).collect();
        for &at in &others {
            while let Some((state, kind)) = self.servers[at].repointing_progress(cx, &primary) {
                self.servers[at].repointing = state;
                self.tell(cx, Level::Notice, kind, self.about(cx, at));
            }
        }
        if is_late {
            self.tell(cx, Level::Warning, "+failover-end-for-timeout", self.title(cx));
        }
        let is_busy =
            |it: &Server| !it.is_down && matches!(it.repointing, Repointing::Told { .. } | Repointing::Syncing);
        let mut busy = self.servers.iter().filter(|server| is_busy(server)).count();
        for &at in &others {
            let replica = &mut self.servers[at];
            let may_start = is_late || busy < self.options.parallel_syncs;
            if may_start && replica.repointing == Repointing::No && replica.is_connected() {
                replica.repoint(cx, &self.options, Some(&primary));
                replica.repointing = Repointing::Told { at: cx.now };
                busy += usize::from(!replica.is_down);
                let kind = if is_late { "+slave-reconf-sent-be" } else { "+slave-reconf-sent" };
                self.tell(cx, Level::Notice, kind, self.about(cx, at));
            }
        }
        let is_settled = |&at: &usize| self.servers[at].is_down || self.servers[at].repointing == Repointing::Done;
        // A promoted replica that fails needs a failover of its own, which can begin only after this one.
        if is_late || self.servers[promoted].is_down || others.iter().all(is_settled) {
            self.tell(cx, Level::Warning, "+failover-end", self.title(cx));
            self.switch_to(cx, primary);
        }
    }
}
