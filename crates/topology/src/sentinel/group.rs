//! One watched primary, with its replicas and the sentinels that watch it too.

use std::collections::{BTreeMap, VecDeque};

use super::address::Address;
use super::candidates::Restart;
use super::context::Context;
use super::election::{Vote, Voter};
use super::failover::Failover;
use super::info::Role;
use super::options::GroupOptions;
use super::peers::Peers;
use super::server::{Repointing, Server};
use super::{Level, Ms, NEVER};

/// The primary's place among a group's servers.
pub const PRIMARY: usize = 0;

/// Further replicas of one primary are ignored.
const MOST_REPLICAS: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GroupId(u64);

pub struct Group {
    pub id: GroupId,
    pub name: String,
    pub options: GroupOptions,
    /// The primary, then the replicas. Places change only when no failover is under way.
    pub servers: Vec<Server>,
    /// The other sentinels, by id.
    pub voters: BTreeMap<String, Voter>,
    /// The epoch of the failover that chose the primary. Of two configurations, the one with the higher holds.
    pub config_epoch: u64,
    /// Since when a quorum has agreed that the primary is down.
    pub agreed_down_at: Option<Ms>,
    /// Counts the times that earlier answers about the primary stopped being true.
    pub round: u64,
    pub vote: Vote,
    pub vote_is_saved: bool,
    /// Before this time, a failover may still be running somewhere, and none is begun.
    pub hold_off_until: Ms,
    /// Elections in a row that nobody has won.
    pub ties: u32,
    pub failover: Option<Failover>,
    /// Whether a forced failover has paused the primary's writes, and where they end once it has said so.
    pub is_paused: bool,
    pub final_offset: Option<u64>,
    /// The names under which replicas have synced, the latest first.
    pub histories: VecDeque<String>,
    pub restart: Option<Restart>,
}

impl Group {
    pub fn new(cx: &mut Context, name: &str, primary: Address, quorum: usize) -> Self {
        Group {
            id: GroupId(cx.serial()),
            name: name.into(),
            options: GroupOptions::new(quorum, &cx.periods),
            servers: vec![Server::new(primary, Role::Primary, cx.now)],
            voters: BTreeMap::new(),
            config_epoch: 0,
            agreed_down_at: None,
            round: 0,
            vote: Vote::default(),
            vote_is_saved: true,
            hold_off_until: NEVER,
            ties: 0,
            failover: None,
            is_paused: false,
            final_offset: None,
            histories: VecDeque::new(),
            restart: None,
        }
    }

    /// Does whatever is due or has become possible.
    pub fn advance(&mut self, cx: &mut Context, peers: &mut Peers) {
        if !cx.is_tilted() {
            (0..self.servers.len()).for_each(|at| self.judge(cx, at));
            self.judge_voters(cx, peers);
            self.count_agreement(cx);
            self.stand_if_due(cx, peers);
            self.ask_for_rivals(cx, peers);
            while self.step_failover(cx) {}
            self.ask_voters(cx, peers);
        }
        (0..self.servers.len()).for_each(|at| self.watch(cx, at));
        self.greet_voters(cx, peers);
    }

    pub fn primary(&self) -> &Server {
        &self.servers[PRIMARY]
    }

    pub fn replicas(&self) -> impl Iterator<Item = (usize, &Server)> {
        self.servers.iter().enumerate().skip(1)
    }

    /// Where clients should write: at the promoted replica as soon as there is one.
    pub fn current_address(&self) -> &Address {
        &self.servers[self.promoted().unwrap_or(PRIMARY)].address
    }

    /// Returns the place of the replica if it is new.
    pub fn add_replica(&mut self, cx: &mut Context, address: Address) -> Option<usize> {
        if self.servers.len() > MOST_REPLICAS || self.servers.iter().any(|server| server.address.is(&address)) {
            return None;
        }
        self.servers.push(Server::new(address, Role::Replica, cx.now));
        cx.is_dirty = true;
        Some(self.servers.len() - 1)
    }

    pub fn add_voter(&mut self, cx: &Context, id: &str) {
        self.voters.insert(id.into(), Voter::new(cx.now));
    }

    /// Takes over a newer configuration, which the sentinel described by `source` has sent.
    pub fn adopt(&mut self, cx: &mut Context, primary: Address, config_epoch: u64, source: String) {
        let old = self.current_address().clone();
        (self.config_epoch, cx.is_dirty) = (config_epoch, true);
        if !self.primary().address.is(&primary) || !old.is(&primary) {
            self.tell(cx, Level::Warning, "+config-update-from", source);
            self.reconfigure_clients(cx, "observer", &old, &primary);
            self.switch_to(cx, primary);
        } else if self.failover.as_ref().is_some_and(|failover| failover.epoch <= config_epoch) {
            // Its result would be outdated from the start.
            self.failover = None;
            self.unpause(cx);
        }
    }

    /// Makes a server the primary, and the old primary a replica. Connections stay.
    pub fn switch_to(&mut self, cx: &mut Context, primary: Address) {
        let text = format!("{} {} {}", self.name, self.primary().address.spaced(cx), primary.spaced(cx));
        self.tell(cx, Level::Warning, "+switch-master", text);
        self.unpause(cx);
        let new = match self.servers.iter().position(|server| server.address.is(&primary)) {
            Some(at) => self.servers.remove(at),
            None => Server::new(primary, Role::Primary, cx.now),
        };
        self.servers.insert(PRIMARY, new);
        (self.servers[PRIMARY].role, self.servers[PRIMARY].is_fenced) = (Role::Primary, false);
        for server in &mut self.servers {
            // Each is judged anew in its new role, and gets time to be told of the change by the leader.
            (server.is_down, server.rebooted_at, server.repointing) = (false, None, Repointing::No);
            (server.role_since, server.following.since, server.info_asked_at) = (cx.now, cx.now, NEVER);
        }
        // This sentinel may have been cut off from it, and must not start another failover on that old evidence.
        if let Some(since) = &mut self.servers[PRIMARY].link.silent_since {
            *since = cx.now;
        }
        self.start_afresh(cx);
        for at in 1..self.servers.len() {
            self.tell(cx, Level::Notice, "+slave", self.about(cx, at));
        }
    }

    /// Forgets the replicas, the other sentinels and any failover. The vote stays, since it was promised.
    pub fn reset(&mut self, cx: &mut Context) {
        self.close_links(cx);
        self.servers = vec![Server::new(self.primary().address.clone(), Role::Primary, cx.now)];
        self.voters.clear();
        self.start_afresh(cx);
        self.tell(cx, Level::Warning, "+reset-master", self.title(cx));
    }

    fn start_afresh(&mut self, cx: &mut Context) {
        (self.failover, self.agreed_down_at, self.hold_off_until, self.ties) = (None, None, NEVER, 0);
        (self.is_paused, self.restart) = (false, None);
        self.forget_answers();
        self.announce_now();
        cx.is_dirty = true;
    }

    /// Has the next hellos go out without waiting for their period.
    pub fn announce_now(&mut self) {
        self.servers.iter_mut().for_each(|server| server.hello_sent_at = NEVER);
        self.voters.values_mut().for_each(|voter| voter.hello_sent_at = NEVER);
    }

    pub fn close_links(&mut self, cx: &mut Context) {
        self.servers.iter_mut().for_each(|server| server.close(cx));
    }

    pub fn tell(&self, cx: &mut Context, level: Level, kind: &'static str, text: String) {
        if level == Level::Warning && !self.options.notification_script.is_empty() {
            cx.schedule_script(&self.options.notification_script, &[kind, &text]);
        }
        cx.event(level, kind, text);
    }

    pub fn reconfigure_clients(&self, cx: &mut Context, role: &str, from: &Address, to: &Address) {
        if !self.options.reconfig_script.is_empty() {
            let [from, from_port, to, to_port] =
                [from.shown(cx), from.port.to_string(), to.shown(cx), to.port.to_string()];
            let arguments = [&self.name, role, "start", &from, &from_port, &to, &to_port];
            cx.schedule_script(&self.options.reconfig_script, &arguments);
        }
    }

    /// The primary, as events describe it.
    pub fn title(&self, cx: &Context) -> String {
        format!("master {} {}", self.name, self.primary().address.spaced(cx))
    }

    pub fn about(&self, cx: &Context, at: usize) -> String {
        if at == PRIMARY { self.title(cx) } else { self.about_replica(cx, at, PRIMARY) }
    }

    pub fn about_replica(&self, cx: &Context, at: usize, of: usize) -> String {
        let (address, primary) = (&self.servers[at].address, self.servers[of].address.spaced(cx));
        format!("slave {} {} @ {} {primary}", address.joined(cx), address.spaced(cx), self.name)
    }

    pub fn about_voter(&self, cx: &Context, id: &str, address: &Address) -> String {
        format!("sentinel {id} {} @ {} {}", address.spaced(cx), self.name, self.primary().address.spaced(cx))
    }
}
