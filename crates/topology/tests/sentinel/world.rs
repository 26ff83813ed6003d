//! Servers and sentinels on one network. The servers are the first nodes, and node 0 starts as the primary.

use std::collections::BTreeMap;
use std::net::IpAddr;

use ruddle_resp::value::Value;
use ruddle_topology::replication::{Address, Claim, Id, Position, Ruling};
use ruddle_topology::sentinel::{Health, Origin};
use ruddle_topology::simulation::{Network, NodeId};

use crate::process::Process;
use crate::referee::Referee;
use crate::server::{Disk, Server};

/// Every node listens here, at an address of its own.
pub const PORT: u16 = 6379;

pub enum Message {
    Request(Vec<Vec<u8>>),
    Reply(Value),
    Claim(Claim),
    /// Comes first in a handshake in which the replica will not hold.
    NoClaim,
    Verdict(Option<Ruling>),
    Psync(Option<Position>),
    Continue(Id),
    Snapshot(Position, Vec<u64>),
    Stream(Vec<u8>),
    Ack(u64),
}

pub type Net = Network<Message>;

pub fn ip_of(node: NodeId) -> IpAddr {
    [10, 0, 0, node as u8].into()
}

/// A host is `10.0.0.N` or `node-N`.
pub fn node_at(host: &str) -> NodeId {
    host.rsplit(['.', '-']).next().unwrap().parse().unwrap()
}

pub fn address_of(node: NodeId) -> Address {
    Address { host: ip_of(node).to_string(), port: PORT }
}

pub struct World {
    pub net: Net,
    pub referee: Referee,
    pub servers: Vec<Server>,
    pub sentinels: BTreeMap<NodeId, Process>,
    writes: u64,
}

impl World {
    /// Returns once everyone knows everyone. `priorities` has one for each server, and `file` is each sentinel's,
    /// without the word `sentinel` and with `;` between its lines.
    pub fn new(seed: u64, priorities: &[u64], sentinels: usize, file: &str) -> Self {
        Self::mixed(seed, priorities, sentinels, file, |_| false)
    }

    /// As [`Self::new`], where some servers behave as Redis does.
    pub fn mixed(
        seed: u64,
        priorities: &[u64],
        sentinels: usize,
        file: &str,
        is_redis: impl Fn(NodeId) -> bool,
    ) -> Self {
        let (mut net, mut referee) = (Network::new(seed, priorities.len() + sentinels), Referee::new());
        let servers = priorities.iter().enumerate().map(|(node, &priority)| {
            referee.unfit.extend((priority == 0).then_some(node));
            let primary = (node > 0).then(|| address_of(0));
            Server::start(&mut net, node, Disk { primary, priority, is_redis: is_redis(node), ..Disk::default() })
        });
        let servers: Vec<_> = servers.collect();
        let file: Vec<_> = file.split(';').map(|line| line.split_whitespace().map(Vec::from).collect()).collect();
        let nodes = servers.len()..servers.len() + sentinels;
        let sentinels = nodes.map(|node| (node, Process::start(&mut net, &mut referee, node, file.clone()))).collect();
        let mut world = World { net, referee, servers, sentinels, writes: 0 };
        world.settle(30_000);
        // The stream flows once the replicas have acknowledged their snapshots.
        world.run(1000);
        world
    }

    pub fn run(&mut self, ms: u64) {
        let until_ms = self.net.now_ms() + ms;
        while let Some((node, event)) = self.net.next(until_ms) {
            match self.sentinels.get_mut(&node) {
                Some(sentinel) => sentinel.handle(&mut self.net, &mut self.referee, event),
                None => {
                    let has_data = self.servers.iter().any(|server| !server.data.is_empty());
                    let server = &mut self.servers[node];
                    let was_blank = has_data && server.primary().is_some() && server.is_blank;
                    server.handle(&mut self.net, event);
                    assert!(!was_blank || server.primary().is_some(), "{node} has never synced and was promoted");
                }
            }
        }
    }

    /// Gives a new write to a server, if it is there and takes it. Returns whether it has.
    pub fn write(&mut self, node: NodeId) -> bool {
        self.writes += 1;
        self.net.is_up(node) && self.servers[node].write(&mut self.net, self.writes)
    }

    pub fn sentinel(&mut self, node: NodeId) -> &mut Process {
        self.sentinels.get_mut(&node).unwrap()
    }

    /// Sends a sentinel a subcommand of `SENTINEL`.
    pub fn ask(&mut self, node: NodeId, command: &str) -> Value {
        self.send(node, &format!("SENTINEL {command}"), Origin::Trusted)
    }

    pub fn send(&mut self, node: NodeId, command: &str, origin: Origin) -> Value {
        let request: Vec<_> = command.split(' ').map(str::as_bytes).collect();
        let sentinel = self.sentinels.get_mut(&node).unwrap();
        let reply = sentinel.answer(&mut self.referee, &request, origin, self.net.clock_ms(node));
        sentinel.act(&mut self.net, &mut self.referee);
        reply
    }

    /// Starts a node that is down from what its disk holds.
    pub fn restart(&mut self, node: NodeId) {
        if self.net.is_up(node) {
            return;
        }
        self.net.restart(node);
        match self.sentinels.get_mut(&node) {
            Some(old) => {
                let new = Process::start(&mut self.net, &mut self.referee, node, old.file.clone());
                old.peers = std::mem::replace(old, new).peers;
            }
            None => self.servers[node] = Server::start(&mut self.net, node, self.servers[node].disk.clone()),
        }
    }

    /// The primary, if all nodes that are up agree on it, have its data, and know each other.
    pub fn agreed_primary(&self) -> Option<NodeId> {
        let up = || self.servers.iter().enumerate().filter(|&(node, _)| self.net.is_up(node));
        let (primary, Server { data, .. }) = up().find(|(_, server)| server.primary().is_none())?;
        let follows = |it: &Server| it.primary() == Some(primary) && it.is_linked() && it.data == *data;
        let agrees = |sentinel: &Process| {
            let seen = sentinel.machine.summary().primaries.pop().unwrap();
            seen.health == Health::Up
                && (node_at(&seen.host), seen.port) == (primary, PORT)
                && (seen.replicas, seen.sentinels) == (self.servers.len() - 1, self.sentinels.len())
        };
        let is_agreed = up().all(|(node, server)| node == primary || follows(server))
            && self.sentinels.iter().all(|(&node, sentinel)| !self.net.is_up(node) || agrees(sentinel));
        is_agreed.then_some(primary)
    }

    /// Runs until there is an agreed primary.
    #[track_caller]
    pub fn settle(&mut self, most_ms: u64) -> NodeId {
        let deadline_ms = self.net.now_ms() + most_ms;
        loop {
            self.run(250);
            if let Some(primary) = self.agreed_primary() {
                return primary;
            }
            assert!(self.net.now_ms() < deadline_ms, "no agreement after {most_ms} ms:\n{}", self.describe());
        }
    }

    fn describe(&self) -> String {
        let servers = self.servers.iter().enumerate().map(|(node, server)| {
            format!(
                "{node} follows {:?}, linked {}, {} writes\n",
                server.primary(),
                server.is_linked(),
                server.data.len()
            )
        });
        servers.chain(self.sentinels.iter().map(|(node, it)| format!("{node} {:?}\n", it.machine.summary()))).collect()
    }
}
