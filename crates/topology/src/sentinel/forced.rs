//! `SENTINEL FAILOVER`. It needs no votes, but gives way to a rival, and loses no write of a primary that still serves.

use super::context::Context;
use super::election::{Tally, Vote};
use super::failover::{Failover, Stage};
use super::group::{Group, PRIMARY};
use super::info::Role;
use super::link::Expect;
use super::peers::Peers;
use super::strangers::Check;
use super::{Ms, words};

/// How long the primary's writes are paused at most. The pause ends by itself if this sentinel fails.
const PAUSE: Ms = 5000;

/// How long the replica has to catch up. The rest of the pause is for its promotion.
const CATCH_UP: Ms = 3000;

/// Between two looks at a replica that is catching up.
const POLL: Ms = 10;

/// Whether another sentinel has begun a failover in the epoch of a forced one, or has voted for a third.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rivalry {
    Unasked,
    Asked,
    No,
    Yes,
}

impl Group {
    /// Each of two rivals votes for itself before it asks, so at least one learns of the other.
    pub(super) fn ask_for_rivals(&mut self, cx: &mut Context, peers: &mut Peers) {
        let Some(Failover { epoch, is_forced: true, stage: Stage::Electing, .. }) = self.failover else { return };
        for id in self.voters.keys().cloned().collect::<Vec<_>>() {
            let is_open = peers.get(&id).is_some_and(|peer| peer.link.connection.is_open());
            let voter = self.voters.get_mut(&id).expect("the id is a voter's");
            if !is_open && voter.rivalry != Rivalry::Yes {
                voter.rivalry = Rivalry::No;
            } else if voter.rivalry == Rivalry::Unasked {
                voter.rivalry = Rivalry::Asked;
                self.check(cx, peers, &id, Check::Rival { epoch });
            }
        }
    }

    pub(super) fn note_rival(&mut self, cx: &Context, id: &str, epoch: u64, vote: Option<Vote>) {
        if let Some(voter) = self.voters.get_mut(id).filter(|_| self.failover.is_some_and(|it| it.epoch == epoch)) {
            let is_rival = vote.is_some_and(|vote| vote.epoch >= epoch && vote.leader.as_ref() != Some(&cx.id));
            voter.rivalry = if is_rival { Rivalry::Yes } else { Rivalry::No };
        }
    }

    pub(super) fn tally_rivals(&self, cx: &mut Context, failover: Failover) -> Tally {
        let mut awaited = self.voters.values().filter(|voter| voter.down_since.is_none());
        let patience = cx.periods.ping.min(cx.periods.election_timeout / 2).min(self.options.failover_timeout / 2);
        if self.voters.values().any(|voter| voter.rivalry == Rivalry::Yes) {
            Tally::Tied
        } else if awaited.all(|voter| voter.rivalry == Rivalry::No) || cx.has_come(failover.began_at + patience) {
            Tally::Won
        } else {
            Tally::Open
        }
    }

    /// Stops the primary's writes, and asks how far they go. Returns false if it is in no state to have any.
    pub(super) fn pause(&mut self, cx: &mut Context) -> bool {
        let primary = &mut self.servers[PRIMARY];
        self.is_paused = primary.is_connected() && !primary.is_down && primary.role == Role::Primary;
        if self.is_paused {
            let request = words(["CLIENT", "PAUSE", &PAUSE.to_string(), "WRITE"]);
            primary.send(cx, &self.options, (request, Expect::Pause));
            primary.send(cx, &self.options, (words(["INFO"]), Expect::FinalOffset));
            self.final_offset = None;
        }
        self.is_paused
    }

    /// A primary that goes on taking writes would lose those that come after its final offset.
    pub(super) fn note_pause_refused(&mut self, cx: &mut Context) {
        if self.failover.is_some_and(|failover| matches!(failover.stage, Stage::CatchingUp(_))) {
            self.is_paused = false;
            self.abort(cx, "-failover-abort-pause-refused");
        }
    }

    pub(super) fn unpause(&mut self, cx: &mut Context) {
        if std::mem::take(&mut self.is_paused) {
            self.servers[PRIMARY].send(cx, &self.options, (words(["CLIENT", "UNPAUSE"]), Expect::Anything));
        }
    }

    pub(super) fn await_catch_up(&mut self, cx: &mut Context, at: usize, failover: Failover) -> Option<Stage> {
        let (is_late, is_gone) = (cx.has_come(failover.stage_at + CATCH_UP), !self.primary().is_connected());
        let replica = &mut self.servers[at];
        if !replica.is_connected() {
            return self.abort(cx, "-failover-abort-slave-timeout");
        }
        match self.final_offset {
            // A primary that does not answer is what the operator wants to be rid of.
            None => (is_late || is_gone).then_some(Stage::Reaching(at)),
            Some(offset) if replica.role == Role::Primary || replica.following.offset >= offset => {
                Some(Stage::Reaching(at))
            }
            Some(_) if is_late => self.abort(cx, "-failover-abort-slave-timeout"),
            Some(_) => {
                if replica.info_as_of >= replica.info_asked_at && cx.has_come(replica.info_asked_at + POLL) {
                    replica.ask_info(cx, &self.options);
                }
                None
            }
        }
    }
}
