//! Hellos and requests for votes from connections that have not shown who they are.
//!
//! A forged hello could name any server as the primary, or add sentinels until no majority is left. A forged request
//! could use up every vote, or the epochs. So nothing that a stranger says is believed. If it speaks in the name of a
//! known sentinel, that one is asked through this sentinel's own connection, and its answer counts.
//!
//! Sentinels become known through the servers' channel, which the servers guard.

use ruddle_resp::value::Value;
use ruddle_text::parse_i64;

use super::address::host;
use super::context::Context;
use super::election::Vote;
use super::group::Group;
use super::hello::Hello;
use super::link::Expect;
use super::options::port;
use super::peers::Peers;
use super::{Ms, Sentinel, words};

/// Strangers can have a sentinel asked about each matter only this often.
const LEAST_PAUSE: Ms = 20;

/// Where a command comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Trusted,
    Stranger,
}

/// A question to another sentinel that changes nothing there.
#[derive(Clone, Copy)]
pub enum Check {
    /// Whether it stands for election.
    Candidacy,
    /// Whether it has voted in the epoch of a forced failover.
    Rival { epoch: u64 },
    /// Which primary it knows.
    Configuration,
}

impl Group {
    pub(super) fn check(&self, cx: &mut Context, peers: &mut Peers, id: &str, check: Check) {
        let Some(peer) = peers.get_mut(id).filter(|peer| peer.link.connection.has_room(peer.users)) else { return };
        let (host, port) = (self.primary().address.shown(cx), self.primary().address.port.to_string());
        let request = match check {
            Check::Configuration => words(["SENTINEL", "master", &self.name]),
            // Nobody can get a vote in epoch 0, so the answer is the last vote given.
            _ => words(["SENTINEL", "is-master-down-by-addr", &host, &port, "0", &cx.id]),
        };
        peer.link.connection.send(cx, (self.options.renamed(request), Expect::Check(self.id, check)));
    }

    /// Returns whether the vote that a stranger asks for may yet be given.
    pub(super) fn check_candidate(&mut self, cx: &mut Context, peers: &mut Peers, id: &str, epoch: u64) -> bool {
        let is_open = epoch > self.vote.epoch && epoch >= cx.epoch;
        let Some(voter) = self.voters.get_mut(id).filter(|_| is_open) else { return false };
        if cx.since(voter.candidacy_checked_at) >= LEAST_PAUSE {
            voter.candidacy_checked_at = cx.now;
            self.check(cx, peers, id, Check::Candidacy);
        }
        true
    }

    pub(super) fn note_check(&mut self, cx: &mut Context, peers: &Peers, id: &str, check: Check, reply: &Value) {
        match (check, vote(reply)) {
            (Check::Candidacy, Some(vote)) if vote.leader.as_deref() == Some(id) && vote.epoch > self.config_epoch => {
                self.consider(cx, id, vote.epoch);
            }
            (Check::Candidacy, _) => {}
            (Check::Rival { epoch }, vote) => self.note_rival(cx, id, epoch, vote),
            (Check::Configuration, _) => _ = self.note_configuration(cx, peers, id, reply),
        }
    }

    fn note_configuration(&mut self, cx: &mut Context, peers: &Peers, id: &str, reply: &Value) -> Option<()> {
        let fields = reply.as_items()?.as_chunks().0;
        let field = |name| fields.iter().find(|[key, _]| key.as_str() == Some(name))?[1].as_bytes();
        let epoch = u64::try_from(parse_i64(field("config-epoch")?)?).ok()?;
        // A leader reports the new epoch with the old address until its failover ends.
        if epoch <= self.config_epoch || field("failover-state").is_some() {
            return None;
        }
        let primary = cx.locate(host(field("ip")?)?, port(field("port")?)?)?;
        let source = self.about_voter(cx, id, &peers.get(id)?.address);
        self.raise_epoch(cx, epoch);
        self.adopt(cx, primary, epoch, source);
        Some(())
    }
}

impl Sentinel {
    pub(super) fn hear_stranger(&mut self, message: &[u8]) {
        let Some(hello) = Hello::parse(message) else { return };
        let Some(group) = self.group_id(hello.name.as_bytes()).and_then(|id| self.groups.get_mut(&id)) else { return };
        if let Some(voter) = group.voters.get_mut(hello.id)
            && hello.config_epoch > group.config_epoch
            && self.cx.since(voter.configuration_checked_at) >= LEAST_PAUSE
        {
            voter.configuration_checked_at = self.cx.now;
            group.check(&mut self.cx, &mut self.peers, hello.id, Check::Configuration);
        }
    }
}

fn vote(reply: &Value) -> Option<Vote> {
    let [_, leader, Value::Integer(epoch)] = reply.as_items()? else { return None };
    Some(Vote { epoch: u64::try_from(*epoch).ok()?, leader: leader.as_str().filter(|&it| it != "*").map(Into::into) })
}
