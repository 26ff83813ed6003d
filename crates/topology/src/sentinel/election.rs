//! Agreeing that a primary is down, and electing the one sentinel that replaces it.
//!
//! A sentinel votes once per epoch, and a leader needs the votes of a majority, so an epoch has at most one leader.
//! That survives crashes because a vote counts, even for oneself, only once it is on disk.

use std::collections::BTreeMap;

use ruddle_resp::value::Value;

use super::context::Context;
use super::failover::Stage;
use super::forced::Rivalry;
use super::group::{Group, GroupId};
use super::link::Expect;
use super::peers::Peers;
use super::{Action, Level, Ms, NEVER, words};

/// How long a sentinel leaves each one that ranks before it to ask for votes, apart from the network's delay.
const TURN: Ms = 100;
/// The most that is added at random to a wait, so that sentinels do not try again together.
const JITTER: Ms = 1000;
/// The shortest pause before a sentinel that disagrees is asked again.
const LEAST_ASK_PAUSE: Ms = 5;

#[derive(Clone, Default)]
pub struct Vote {
    pub epoch: u64,
    /// The file keeps only the epoch, so this is unknown after a restart.
    pub leader: Option<String>,
}

/// A `SENTINEL is-master-down-by-addr` that is on its way.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Question {
    pub group: GroupId,
    round: u64,
    /// The epoch in which it asks for a vote.
    election: Option<u64>,
}

/// Another sentinel, as one group sees it.
pub struct Voter {
    pub hello_at: Ms,
    pub hello_sent_at: Ms,
    pub down_since: Option<Ms>,
    pub says_down: bool,
    pub vote: Vote,
    asked: Option<(Question, Ms)>,
    answered_at: Ms,
    /// The last election in which it has answered this sentinel's request.
    answered_in: Option<u64>,
    /// It wants to be asked again, once it has made sure that the request is this sentinel's.
    is_checking: bool,
    pub rivalry: Rivalry,
    /// When a stranger last had it asked.
    pub candidacy_checked_at: Ms,
    pub configuration_checked_at: Ms,
}

impl Voter {
    pub fn new(now: Ms) -> Self {
        Voter {
            hello_at: now,
            hello_sent_at: NEVER,
            down_since: None,
            says_down: false,
            vote: Vote::default(),
            asked: None,
            answered_at: NEVER,
            answered_in: None,
            is_checking: false,
            rivalry: Rivalry::No,
            candidacy_checked_at: NEVER,
            configuration_checked_at: NEVER,
        }
    }
}

pub enum Tally {
    Won,
    /// Nobody can win any more.
    Tied,
    Open,
}

impl Group {
    pub(super) fn greet_voters(&mut self, cx: &mut Context, peers: &mut Peers) {
        let is_due = |voter: &Voter| cx.since(voter.hello_sent_at) >= cx.periods.hello;
        let due: Vec<_> = self.voters.iter().filter(|(_, voter)| is_due(voter)).map(|(id, _)| id.clone()).collect();
        for id in due {
            let Some(peer) = peers.get_mut(&id).filter(|peer| peer.link.connection.has_room(peer.users)) else {
                continue;
            };
            if let Some(local_ip) = peer.link.connection.local_ip {
                peer.link.connection.send(cx, self.hello(cx, local_ip));
                self.voters.entry(id).and_modify(|voter| voter.hello_sent_at = cx.now);
            }
        }
    }

    pub(super) fn judge_voters(&mut self, cx: &mut Context, peers: &Peers) {
        let mut changes = Vec::new();
        for (id, voter) in &mut self.voters {
            let Some(peer) = peers.get(id) else { continue };
            let is_down = peer.link.is_down(cx, self.options.down_after);
            if is_down != voter.down_since.is_some() {
                voter.down_since = is_down.then_some(cx.now);
                changes.push((if is_down { "+sdown" } else { "-sdown" }, id.clone(), &peer.address));
            }
            voter.says_down &= cx.since(voter.answered_at) <= cx.periods.ask * 5;
        }
        for (kind, id, address) in changes {
            self.tell(cx, Level::Warning, kind, self.about_voter(cx, &id, address));
        }
    }

    pub(super) fn forget_answers(&mut self) {
        self.round += 1;
        self.voters.values_mut().for_each(|voter| voter.says_down = false);
    }

    pub(super) fn count_agreement(&mut self, cx: &mut Context) {
        let (agreeing, quorum) =
            (1 + self.voters.values().filter(|voter| voter.says_down).count(), self.options.quorum);
        let is_agreed = self.primary().is_down && agreeing >= quorum;
        if is_agreed && self.agreed_down_at.is_none() {
            self.agreed_down_at = Some(cx.now);
            self.tell(cx, Level::Warning, "+odown", format!("{} #quorum {agreeing}/{quorum}", self.title(cx)));
        } else if !is_agreed && self.agreed_down_at.take().is_some() {
            self.tell(cx, Level::Warning, "-odown", self.title(cx));
        }
    }

    /// While the primary is down, asks the others whether they see that too, and in an election for their votes.
    pub(super) fn ask_voters(&mut self, cx: &mut Context, peers: &mut Peers) {
        let primary = self.primary();
        if !primary.is_down {
            return;
        }
        let election = self.failover.filter(|it| it.stage == Stage::Electing && !it.is_forced);
        let check_pause = election.map_or(0, |it| cx.since(it.began_at) / 4).max(LEAST_ASK_PAUSE).min(cx.periods.ask);
        let election = election.map(|failover| failover.epoch);
        let question = Question { group: self.id, round: self.round, election };
        let (epoch, candidate) = election.map_or((cx.epoch, "*"), |epoch| (epoch, &cx.id));
        let (host, port) = (primary.address.shown(cx), primary.address.port.to_string());
        let request = words(["SENTINEL", "is-master-down-by-addr", &host, &port, &epoch.to_string(), candidate]);
        // One that disagrees is usually a moment behind, so it is asked again soon at first.
        let eager_pause = (cx.since(primary.down_at) / 4).max(LEAST_ASK_PAUSE).min(cx.periods.ask);
        for (id, voter) in &mut self.voters {
            let Some(peer) = peers.get_mut(id).filter(|peer| peer.link.connection.has_room(peer.users)) else {
                continue;
            };
            let is_due = voter.asked.is_none_or(|(before, at)| {
                let is_eager = self.agreed_down_at.is_none() && !voter.says_down && voter.answered_at >= at;
                let pause = if is_eager { eager_pause } else { cx.periods.ask };
                before != question || cx.has_come(at + if voter.is_checking { check_pause } else { pause })
            });
            if is_due {
                (voter.asked, voter.is_checking) = (Some((question, cx.now)), false);
                peer.link.connection.send(cx, (self.options.renamed(request.clone()), Expect::Answer(question)));
            }
        }
    }

    pub(super) fn note_answer(&mut self, cx: &mut Context, id: &str, question: Question, reply: &Value) {
        if let Some(voter) = self.voters.get_mut(id) {
            voter.is_checking = reply.as_error().is_some_and(|error| error.starts_with(b"TRYAGAIN"));
        }
        let Some([Value::Integer(is_down), leader, Value::Integer(epoch)]) = reply.as_items() else { return };
        let (Some(voter), Some(leader)) = (self.voters.get_mut(id), leader.as_str()) else { return };
        if question.round == self.round {
            (voter.says_down, voter.answered_at) = (*is_down == 1, cx.now);
        }
        if question.election.is_some() {
            let vote = Vote { epoch: *epoch as u64, leader: (leader != "*").then(|| leader.into()) };
            if vote.leader.is_some() && vote.epoch != voter.vote.epoch {
                cx.act(Action::Log(Level::Notice, format!("{id} voted for {leader:.40} {epoch}")));
            }
            (voter.vote, voter.answered_in) = (vote, question.election);
        }
    }

    pub(super) fn raise_epoch(&self, cx: &mut Context, epoch: u64) {
        if epoch > cx.epoch {
            (cx.epoch, cx.is_dirty) = (epoch, true);
            self.tell(cx, Level::Warning, "+new-epoch", epoch.to_string());
        }
    }

    /// Votes for the first candidate that asks in the current epoch.
    pub(super) fn consider(&mut self, cx: &mut Context, candidate: &str, epoch: u64) {
        self.raise_epoch(cx, epoch);
        if epoch <= self.vote.epoch || epoch < cx.epoch {
            return;
        }
        self.vote = Vote { epoch, leader: Some(candidate.into()) };
        (self.vote_is_saved, cx.is_dirty) = (false, true);
        self.hold_off_until = cx.now + self.options.failover_timeout * 2 + cx.rng.i64(0..JITTER);
        self.tell(cx, Level::Warning, "+vote-for-leader", format!("{candidate} {epoch}"));
    }

    /// All sentinels see a crash at the same moment, and would each vote for themselves if they stood at once. So they
    /// take turns in the order of their ids, and those that are down are passed over.
    pub(super) fn stand_if_due(&mut self, cx: &mut Context, peers: &Peers) {
        let Some(agreed_at) = self.agreed_down_at.filter(|_| self.failover.is_none()) else { return };
        let before = self.voters.iter().filter(|(id, voter)| **id < cx.id && voter.down_since.is_none());
        let links = before.filter_map(|(id, _)| peers.get(id)).map(|peer| &peer.link);
        let wait: Ms = links.map(|link| TURN + (link.round_trip * 2).min(JITTER)).sum();
        if cx.has_come(self.hold_off_until.max(agreed_at + wait)) {
            self.begin_failover(cx, false);
        }
    }

    pub(super) fn majority(&self) -> usize {
        self.voters.len().div_ceil(2) + 1
    }

    pub(super) fn tally(&self, cx: &Context, epoch: u64) -> Tally {
        let mut votes = BTreeMap::<&str, usize>::new();
        let mut unknown = 0;
        let others = self.voters.values().map(|voter| (&voter.vote, voter.answered_in == Some(epoch)));
        for (vote, is_final) in others.chain([(&self.vote, self.vote_is_saved)]) {
            match &vote.leader {
                Some(leader) if is_final && vote.epoch == epoch => *votes.entry(leader).or_default() += 1,
                // It has refused without voting, as one does that has heard of a later epoch.
                _ if is_final && vote.epoch < epoch => {}
                _ => unknown += 1,
            }
        }
        let needed = self.majority().max(self.options.quorum);
        if votes.get(cx.id.as_str()).is_some_and(|&own| own >= needed) {
            Tally::Won
        } else if votes.values().max().unwrap_or(&0) + unknown < needed {
            Tally::Tied
        } else {
            Tally::Open
        }
    }

    /// After a tie no failover is running, so the next election need not wait for one to end.
    pub(super) fn retry_soon(&mut self, cx: &mut Context) {
        let longest = (JITTER << self.ties.min(16)).min(self.options.failover_timeout * 2);
        self.ties = self.ties.saturating_add(1);
        self.hold_off_until = cx.now + cx.rng.i64(longest / 10..=longest);
    }
}
