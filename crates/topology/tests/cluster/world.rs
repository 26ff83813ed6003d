//! Nodes that run the real state machine and exchange real packets, each with a model of a server around it.
//!
//! The model's data is its offset. It grows by one write a tick on a primary that serves, and is copied by replicas
//! that can reach their primary. Like a server, the model hears of a new role only some time after the machine.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;
use std::sync::Arc;

use ruddle_resp::Slot;
use ruddle_topology::cluster::packet::{Kind, Packet};
use ruddle_topology::cluster::{
    Access, Action, Address, Cluster, Flags, Id, LinkId, Node, Password, Replication, Settings, SlotSet, TICK_MS,
};
use ruddle_topology::simulation::{Event, Network, NodeId, Socket};

const HOST: &str = "127.0.0.1";
const FIRST_PORT: u16 = 7000;

/// With more nodes, `nodes.conf` is made only when one crashes, which is faster but trusts `saved_version`.
const MOST_THAT_SAVE: usize = 16;

pub fn settings(node: NodeId, node_timeout_ms: u64) -> Settings {
    let port = FIRST_PORT + node as u16;
    Settings {
        address: Address { host: String::new(), port, tls_port: 0, bus_port: port + Address::BUS_OFFSET },
        node_timeout_ms,
        require_full_coverage: true,
        max_data_age_ms: Some(10 * node_timeout_ms + 10_000),
        allow_replica_migration: true,
        migration_barrier: 1,
        manual_failover_timeout_ms: 5000,
        ban_ms: 60_000,
        ..Settings::default()
    }
}

pub struct Server {
    pub cluster: Cluster,
    pub offset: u64,
    /// Its offset when it last stopped or began to follow.
    pub offset_at_role_change: u64,
    /// Whether the data has come from a primary, or gone to a replica.
    pub is_shared: bool,
    /// Since when its disk has been hanging.
    pub stalled_at: Option<u64>,
    pub is_disk_failing: bool,
    pub access: Access,
    /// All that it has sent, while this is set.
    pub recording: Option<Vec<(LinkId, Arc<Vec<u8>>)>>,
    pub bytes_sent: u64,
    /// The slots whose keys it has deleted.
    pub dropped: SlotSet,
    following: Option<Id>,
    synced_at: Option<u64>,
    saved: (u64, String),
    sockets: BTreeMap<LinkId, Socket>,
    links: BTreeMap<Socket, LinkId>,
    /// What has come for its subscribers.
    pub messages: Vec<Vec<u8>>,
}

pub struct World {
    pub seed: u64,
    pub net: Network<Arc<Vec<u8>>>,
    pub servers: Vec<Server>,
    /// Who was elected in each epoch.
    pub winners: BTreeMap<u64, NodeId>,
    votes: BTreeSet<(u64, NodeId)>,
}

impl World {
    /// Nodes that know nothing of each other.
    pub fn new(seed: u64, nodes: usize, node_timeout_ms: u64) -> Self {
        let mut net = Network::new(seed, nodes);
        let servers = net.nodes().map(|node| {
            let phase = net.rng.u64(..TICK_MS);
            net.wake(node, phase, 0);
            Server::new(Cluster::new(settings(node, node_timeout_ms), net.rng.u64(..), net.clock_ms(node)))
        });
        Self { seed, servers: servers.collect(), net, winners: BTreeMap::new(), votes: BTreeSet::new() }
    }

    /// A cluster at rest. The first nodes are the primaries, and node `n` of the rest replicates `n % primaries`.
    pub fn formed(seed: u64, primaries: usize, replicas: usize, node_timeout_ms: u64) -> Self {
        let mut world = Self::new(seed, primaries + replicas, node_timeout_ms);
        for node in 0..primaries {
            let share = node * Slot::COUNT / primaries..(node + 1) * Slot::COUNT / primaries;
            world.tell(node, |cluster| cluster.add_slots(share.filter_map(Slot::new))).unwrap();
        }
        // Small clusters are left to resolve their equal epochs, and large ones get theirs as from redis-cli.
        for node in world.net.nodes().filter(|_| primaries > 5) {
            world.tell(node, |cluster| cluster.set_epoch(node as u64 + 1)).unwrap();
        }
        (1..primaries + replicas).for_each(|node| world.meet(node, 0));
        world.converge();
        for node in primaries..primaries + replicas {
            let primary = world.id(node % primaries);
            world.tell(node, |cluster| cluster.replicate(primary.as_bytes(), false)).unwrap();
        }
        world.converge();
        world
    }

    /// The packets and the bytes that each node of a cluster at rest sends in a second. Half the nodes are replicas.
    pub fn traffic_at_rest(nodes: usize, node_timeout_ms: u64) -> [f64; 2] {
        const SECONDS: u64 = 30;
        let primaries = (nodes / 2).max(3);
        let mut world = Self::formed(1, primaries, nodes - primaries, node_timeout_ms);
        let totals = |world: &Self| {
            let packets = world.servers.iter().flat_map(|server| server.cluster.traffic().sent);
            [packets.sum::<u64>(), world.servers.iter().map(|server| server.bytes_sent).sum()]
        };
        world.run(node_timeout_ms);
        let before = totals(&world);
        world.run(SECONDS * 1000);
        let after = totals(&world);
        [0, 1].map(|index| (after[index] - before[index]) as f64 / (nodes as u64 * SECONDS) as f64)
    }

    pub fn id(&self, node: NodeId) -> Id {
        self[node].me().id
    }

    pub fn node_with(&self, id: Id) -> Option<NodeId> {
        self.net.nodes().find(|&node| self.id(node) == id)
    }

    pub fn running(&self) -> impl Iterator<Item = NodeId> {
        self.net.nodes().filter(|&node| self.net.is_up(node))
    }

    /// The flags that `observer` has for `node`.
    pub fn flags(&self, observer: NodeId, node: NodeId) -> Flags {
        self[observer].node(self.id(node)).map_or(Flags::empty(), |seen| seen.flags)
    }

    pub fn meet(&mut self, node: NodeId, other: NodeId) {
        let Address { port, bus_port, .. } = self[other].settings().address;
        self.tell(node, |cluster| cluster.meet(Ipv4Addr::LOCALHOST.into(), port, bus_port));
    }

    pub fn configure(&mut self, node: NodeId, change: impl FnOnce(&mut Settings)) {
        let mut settings = self[node].settings().clone();
        change(&mut settings);
        self.tell(node, |cluster| cluster.configure(settings));
    }

    /// An empty one is none.
    pub fn set_password(&mut self, node: NodeId, password: &str) {
        let passwords = Vec::from_iter((!password.is_empty()).then(|| Password::of(password.as_bytes())));
        self.servers[node].access = Access { is_closed: !passwords.is_empty(), passwords, ..Access::default() };
        self.tell(node, |_| ());
    }

    /// Gives a node an input, and does what follows from it.
    pub fn tell<T>(&mut self, node: NodeId, input: impl FnOnce(&mut Cluster) -> T) -> T {
        let (server, now) = (&mut self.servers[node], self.net.now_ms());
        let synced_at = server.synced_at.filter(|_| server.following == server.cluster.me().primary);
        let replication = Replication {
            offset: server.offset,
            data_age_ms: synced_at.map(|then| now - then),
            is_linked: synced_at.is_some(),
            data_offset: server.is_shared.then_some(server.offset),
            disk_wait_ms: server.stalled_at.map_or(0, |then| now - then),
            is_disk_failing: server.is_disk_failing,
            ..Replication::default()
        };
        server.cluster.observe(self.net.clock_ms(node), replication);
        server.cluster.set_access(server.access.clone());
        let outcome = input(&mut server.cluster);
        if server.saved.0 != server.cluster.saved_version() && self.net.nodes().len() <= MOST_THAT_SAVE {
            server.saved = (server.cluster.saved_version(), server.cluster.nodes_conf());
        }
        server.cluster.take_actions().into_iter().for_each(|action| self.carry_out(node, action));
        outcome
    }

    fn carry_out(&mut self, node: NodeId, action: Action) {
        let server = &mut self.servers[node];
        match action {
            Action::Connect(link, _, port) => {
                let socket = self.net.connect(node, usize::from(port - Address::BUS_OFFSET - FIRST_PORT));
                server.add_link(link, socket);
            }
            Action::Send(link, bytes) => {
                if bytes[13] == Kind::Vote as u8 {
                    let epoch = Packet::decode(&bytes, false).unwrap().unwrap().header.current_epoch;
                    assert!(self.votes.insert((epoch, node)), "seed {}: {node} votes twice in {epoch}", self.seed);
                }
                server.recording.iter_mut().for_each(|recording| recording.push((link, Arc::clone(&bytes))));
                server.bytes_sent += bytes.len() as u64;
                server.cluster.written(link, bytes.len());
                self.net.send(server.sockets[&link], bytes);
            }
            Action::Close(link) => {
                let socket = server.sockets.remove(&link).unwrap();
                server.links.remove(&socket);
                self.net.close(socket);
            }
        }
    }

    pub fn run(&mut self, duration_ms: u64) {
        let end = self.net.now_ms() + duration_ms;
        while let Some((node, event)) = self.net.next(end) {
            let was_replica = self[node].me().is(Flags::REPLICA);
            self.handle(node, event);
            let me = self.servers[node].cluster.me();
            if was_replica && me.is(Flags::PRIMARY) {
                let rival = self.winners.insert(me.epoch, node);
                assert_eq!(rival, None, "seed {}: {node} is the second to win epoch {}", self.seed, me.epoch);
            }
        }
    }

    fn handle(&mut self, node: NodeId, event: Event<Arc<Vec<u8>>>) {
        let server = &mut self.servers[node];
        match event {
            Event::Accepted(socket) => {
                let link = self.tell(node, |cluster| cluster.accepted(HOST.into(), HOST.into()));
                self.servers[node].add_link(link, socket);
            }
            Event::Connected(socket) => {
                let link = server.links[&socket];
                self.tell(node, |cluster| cluster.connected(link));
            }
            Event::Message(socket, bytes) => {
                let link = server.links[&socket];
                let published = self.tell(node, |cluster| cluster.receive(link, &bytes)).unwrap();
                self.servers[node].messages.extend(published.map(|published| published.message.to_vec()));
            }
            Event::Closed(socket) => {
                let link = server.links.remove(&socket).unwrap();
                server.sockets.remove(&link);
                self.tell(node, |cluster| cluster.closed(link));
            }
            Event::Timer(_) => {
                self.net.wake(node, TICK_MS, 0);
                self.work_on_data(node);
                self.tell(node, Cluster::tick);
            }
        }
    }

    fn work_on_data(&mut self, node: NodeId) {
        let server = &mut self.servers[node];
        let primary = server.cluster.me().primary;
        if std::mem::replace(&mut server.following, primary) != primary {
            (server.synced_at, server.offset_at_role_change) = (None, server.offset);
        }
        server.dropped.add_all(&server.cluster.take_lost_slots());
        if server.cluster.pause() {
            self.tell(node, Cluster::paused);
        } else if server.cluster.is_up() && server.cluster.me().serves() && server.stalled_at.is_none() {
            server.offset += 1;
        }
        let is_reached = |&source: &NodeId| self.net.is_up(source) && !self.net.is_blocked(source, node);
        if let Some(source) = primary.and_then(|id| self.node_with(id)).filter(is_reached) {
            let Server { following, offset, .. } = self.servers[source];
            // Replication is asynchronous, so a replica is behind more often than not.
            if following.is_none() && !self[source].withholds_data() && self.net.rng.u8(..3) == 0 {
                [source, node].into_iter().for_each(|node| self.servers[node].is_shared = true);
                (self.servers[node].offset, self.servers[node].synced_at) = (offset, Some(self.net.now_ms()));
            }
        }
    }

    /// Starts a node that has crashed again, from its `nodes.conf` and with its data.
    pub fn restart(&mut self, node: NodeId) {
        let old = &self.servers[node];
        let text = if old.saved.1.is_empty() { &old.cluster.nodes_conf() } else { &old.saved.1 };
        let (settings, seed) = (old.cluster.settings().clone(), self.net.rng.u64(..));
        let restored = Cluster::restore(text.as_bytes(), settings, seed, self.net.clock_ms(node));
        let cluster = restored.unwrap_or_else(|error| panic!("seed {}: {error}\n{text}", self.seed));
        let (offset, is_shared, access) = (old.offset, old.is_shared, old.access.clone());
        let occupied = if offset > 0 { cluster.head_of(cluster.me()).slots.clone() } else { SlotSet::default() };
        self.servers[node] = Server { offset, is_shared, access, ..Server::new(cluster) };
        self.net.restart(node);
        self.net.wake(node, 0, 0);
        self.tell(node, |cluster| cluster.adopt_keys(&occupied));
    }

    /// Kills a node and starts it at once, with the data that it had at an earlier offset. At 0 it has none.
    pub fn restart_from(&mut self, node: NodeId, offset: u64) {
        self.net.crash(node);
        (self.servers[node].offset, self.servers[node].is_shared) = (offset, offset > 0);
        self.restart(node);
    }

    /// Runs until a condition holds, and returns how long that took.
    #[track_caller]
    pub fn until(&mut self, what: &str, condition: impl Fn(&Self) -> bool) -> u64 {
        let (start, limit) = (self.net.now_ms(), 60 * self[0].settings().node_timeout_ms + 60_000);
        while !condition(self) {
            assert!(self.net.now_ms() - start < limit, "seed {}: never {what}\n{}", self.seed, self.views());
            self.run(if self.servers.len() > MOST_THAT_SAVE { 1000 } else { TICK_MS });
        }
        self.net.now_ms() - start
    }

    #[track_caller]
    pub fn converge(&mut self) -> u64 {
        self.until("converged", Self::has_converged)
    }

    /// Whether all running nodes serve, and see each other as each sees itself, with one owner for each slot.
    pub fn has_converged(&self) -> bool {
        let selves: Vec<_> = self.running().map(|node| self[node].me()).collect();
        let primaries = || selves.iter().filter(|me| me.is(Flags::PRIMARY));
        let mut covered = SlotSet::default();
        primaries().for_each(|me| covered.add_all(&me.slots));
        let agrees = |node| {
            selves.iter().all(|me| {
                self[node].node(me.id).is_some_and(|seen| {
                    let has_same_epoch = seen.epoch == me.epoch || me.is(Flags::REPLICA);
                    let has_same_role = (seen.primary, &seen.slots, seen.shard) == (me.primary, &me.slots, me.shard);
                    has_same_epoch && has_same_role && !seen.is(Flags::UNREACHABLE)
                })
            })
        };
        let is_in_sync = |node: NodeId| {
            let Server { cluster, following, synced_at, .. } = &self.servers[node];
            *following == cluster.me().primary && following.is_some() == synced_at.is_some()
        };
        covered.len() == Slot::COUNT
            && primaries().map(|me| me.epoch).collect::<BTreeSet<_>>().len() == primaries().count()
            && self.running().all(|node| self[node].is_up() && is_in_sync(node))
            && self.running().all(agrees)
    }

    fn views(&self) -> String {
        let view = |node| {
            let line = |seen: &Node| {
                let [index, primary] = [Some(seen.id), seen.primary].map(|id| id.and_then(|id| self.node_with(id)));
                let (flags, epoch) = (seen.flags.bits(), seen.epoch);
                (index, format!("  {index:?} of {primary:?}, flags {flags:x}, epoch {epoch}:{}\n", seen.slots))
            };
            let lines: BTreeMap<_, _> = self[node].nodes().map(line).collect();
            format!("node {node}, up: {}\n{}", self[node].is_up(), lines.into_values().collect::<String>())
        };
        self.running().take(MOST_THAT_SAVE).map(view).collect()
    }
}

impl std::ops::Index<NodeId> for World {
    type Output = Cluster;

    fn index(&self, node: NodeId) -> &Cluster {
        &self.servers[node].cluster
    }
}

impl Server {
    fn new(cluster: Cluster) -> Self {
        Self {
            cluster,
            offset: 0,
            offset_at_role_change: 0,
            is_shared: false,
            stalled_at: None,
            is_disk_failing: false,
            access: Access::default(),
            recording: None,
            bytes_sent: 0,
            dropped: SlotSet::default(),
            following: None,
            synced_at: None,
            saved: (0, String::new()),
            sockets: BTreeMap::new(),
            links: BTreeMap::new(),
            messages: Vec::new(),
        }
    }

    fn add_link(&mut self, link: LinkId, socket: Socket) {
        self.sockets.insert(link, socket);
        self.links.insert(socket, link);
    }
}
