//! Heartbeats, and how nodes come to know and to forget each other.
//!
//! Only a meet that is admitted makes a stranger a member. From then on gossip introduces it to the others: each heartbeat describes a
//! tenth of the nodes, and all that the sender suspects.

use super::packet::{Body, Extensions, Gossip, Header, Kind, Marks};
use super::{Address, Cluster, Flags, Id, LinkId, Node, TICK_MS};

/// Each second, the node with the oldest pong among this many is pinged.
const PING_SAMPLE: usize = 5;
const MIN_GOSSIP: usize = 3;
/// How far another node's clock may be ahead for its times to be believed.
const CLOCK_SLACK_MS: u64 = 500;
/// Bounds what strangers and gossip can make this node keep, and keeps the counts of a heartbeat within 16 bits.
pub(super) const MAX_NODES: usize = 16_384;

impl Cluster {
    pub(super) fn send_pings(&mut self) {
        let interval = match self.settings.ping_interval_ms {
            0 => self.settings.node_timeout_ms / 2,
            interval => interval,
        };
        let is_idle = |node: &Node| node.ping_at.is_none() && !node.is(Flags::HANDSHAKE);
        if self.ticks.is_multiple_of(1000 / TICK_MS) {
            let sample: [_; PING_SAMPLE] = std::array::from_fn(|_| self.rng.usize(..self.nodes.len()));
            let sample = sample.iter().map(|&index| &self.nodes[index]).filter(|node| is_idle(node));
            if let Some((_, link)) = sample.filter_map(|node| Some((node.pong_at, self.open_link(node)?))).min() {
                self.ping(link);
            }
        }
        for link in self.open_links(|node| is_idle(node) && self.age(node.pong_at) > interval) {
            self.ping(link);
        }
    }

    /// A node that was met has to dial back to add this one, and gives up after a while. Then it is met again.
    pub(super) fn ping(&mut self, link: LinkId) {
        let must_meet = self.links[&link].node.map(|id| &self.nodes[&id]).is_some_and(|node| {
            let has_given_up = node.inbound_link.is_none() && self.age(node.created_at) > self.patience();
            node.is(Flags::MEET) && (node.is(Flags::HANDSHAKE) || has_given_up)
        });
        self.send_heartbeat(link, if must_meet { Kind::Meet } else { Kind::Ping });
    }

    /// Tells some nodes about this one at once, without waiting for the next ping.
    pub(super) fn announce(&mut self, wanted: impl Fn(&Node) -> bool) {
        self.open_links(wanted).into_iter().for_each(|link| self.send_heartbeat(link, Kind::Pong));
    }

    pub(super) fn send_heartbeat_to(&mut self, id: Id, kind: Kind) {
        let node = &self.nodes[&id];
        self.open_link(node).or(node.inbound_link).into_iter().for_each(|link| self.send_heartbeat(link, kind));
    }

    pub(super) fn send_heartbeat(&mut self, id: LinkId, kind: Kind) {
        // The slots in its header and the moves in its report must be of one moment.
        self.review_moves();
        let Some(link) = self.links.get(&id) else { return };
        let receiver = link.node;
        if let Some(node) = receiver.filter(|_| kind != Kind::Pong && !link.is_inbound()) {
            self.nodes[&node].ping_at.get_or_insert(self.now);
        }
        // Whoever is at the other end has yet to show that it may hear of the other nodes.
        if !link.is_open {
            return self.send(&[id], kind, Body::Heartbeat(Vec::new(), Extensions::default()));
        }
        // Before 7.0, Redis drops a packet that has extensions.
        let is_understood = link.takes_extensions || receiver.is_some_and(|id| self.nodes[&id].is(Flags::EXTENSIONS));
        let extensions = if is_understood { self.extensions(receiver) } else { Extensions::default() };
        let gossip = self.choose_gossip(receiver);
        self.send(&[id], kind, Body::Heartbeat(gossip, extensions));
    }

    fn extensions(&self, receiver: Option<Id>) -> Extensions {
        let forgotten = self.banned.iter().map(|(&id, until)| (id, until.saturating_sub(self.now) / 1000));
        let Node { hostname, name, shard, .. } = self.me();
        let forgotten = forgotten.take(MAX_NODES).collect();
        let report = receiver.filter(|id| self.nodes[id].is_ruddle).map(|id| self.report_for(id));
        Extensions { hostname: hostname.clone(), name: name.clone(), forgotten, shard: Some(*shard), report }
    }

    fn choose_gossip(&mut self, receiver: Option<Id>) -> Vec<Gossip> {
        let (mut chosen, mut others) = (Vec::new(), Vec::with_capacity(self.nodes.len()));
        for node in self.nodes.values() {
            if node.is(Flags::MYSELF | Flags::HANDSHAKE | Flags::NO_ADDRESS) || Some(node.id) == receiver {
                continue;
            }
            if node.is(Flags::SUSPECTED) {
                chosen.push(node);
            } else if node.link.is_some() || !node.slots.is_empty() {
                others.push(node);
            }
        }
        for _ in 0..(self.nodes.len() / 10).max(MIN_GOSSIP).min(others.len()) {
            chosen.push(others.swap_remove(self.rng.usize(..others.len())));
        }
        let describe = |node: &Node| Gossip {
            id: node.id,
            ping_at_s: (node.ping_at.unwrap_or(0) / 1000) as u32,
            pong_at_s: (node.pong_at / 1000) as u32,
            address: node.address.clone(),
            flags: node.flags,
            is_sealed: node.is_sealed,
        };
        chosen.into_iter().map(describe).collect()
    }

    pub(super) fn on_heartbeat(
        &mut self,
        id: LinkId,
        kind: Kind,
        header: &Header,
        is_member: bool,
        gossip: Vec<Gossip>,
        mut extensions: Extensions,
    ) {
        let Some(link) = self.links.get(&id) else { return };
        let (sender, is_dialled) = (header.sender, !link.is_inbound());
        if let Some(hosts) = link.hosts.clone().filter(|_| kind != Kind::Pong) {
            self.learn_own_host(hosts.local, kind);
            let mut address = header.address.clone();
            if address.host.is_empty() {
                address.host = hosts.peer;
            }
            if is_member {
                self.relocate(sender, address);
            } else if kind == Kind::Meet {
                self.start_handshake(address, Flags::empty());
            }
        }
        if is_member {
            if is_dialled && kind == Kind::Pong {
                self.on_pong(sender);
            }
            let report = extensions.report.take();
            if !report.as_ref().is_some_and(|report| self.is_overtaken(sender, report)) {
                self.on_self_description(header);
                self.on_extensions(sender, extensions);
                self.note_informed(header);
                report.inspect(|report| self.on_report(header, report));
                // Only a heartbeat brings the moves with which a replica must go on.
                if header.marks.contains(Marks::PAUSED) {
                    self.on_paused(sender, header.offset);
                }
            }
        }
        if is_member || kind == Kind::Meet {
            gossip.into_iter().for_each(|entry| self.on_gossip(is_member.then_some(sender), entry));
        }
        if kind != Kind::Pong {
            self.send_heartbeat(id, Kind::Pong);
        }
    }

    /// Unless told otherwise, a node lives at the address that others dial.
    fn learn_own_host(&mut self, host: String, kind: Kind) {
        let known = &self.me().address.host;
        if self.settings.address.host.is_empty() && (kind == Kind::Meet || known.is_empty()) && *known != host {
            tracing::info!("IP address for this node updated to {host}");
            self.me_mut().address.host = host;
            self.changed();
        }
    }

    fn relocate(&mut self, id: Id, address: Address) {
        let node = &mut self.nodes[&id];
        if node.address != address {
            tracing::info!("Address updated for node {node}, now {}:{}", address.host, address.port);
            node.address = address;
            node.flags.remove(Flags::NO_ADDRESS);
            node.link.into_iter().for_each(|link| self.close(link));
            self.changed();
        }
    }

    pub(super) fn start_handshake(&mut self, address: Address, flags: Flags) {
        if !self.nodes().any(|node| node.is(Flags::HANDSHAKE) && node.address == address) {
            let id = Id::random(&mut self.rng);
            self.add_node(id, flags | Flags::HANDSHAKE, address);
        }
    }

    fn add_node(&mut self, id: Id, flags: Flags, address: Address) {
        if self.nodes.len() < MAX_NODES {
            self.nodes.insert(id, Node { address, ..Node::new(id, flags, self.now, &mut self.rng) });
        }
    }

    /// A dialled link is answered under another id than expected. Returns whether that has made a new member.
    pub(super) fn on_unexpected_answer(&mut self, link: LinkId, dialled: Id, header: &Header) -> bool {
        if !self.nodes[&dialled].is(Flags::HANDSHAKE) {
            self.lose_address(link, dialled, header.sender);
            return false;
        }
        let is_new = !self.nodes.contains_key(&header.sender);
        if is_new {
            let node = &mut self.nodes[&dialled];
            let (link, address) = (node.link.take(), node.address.clone());
            let flags = (header.flags & (Flags::PRIMARY | Flags::REPLICA)) | (node.flags & Flags::MEET);
            let member = Node { address, link, ..Node::new(header.sender, flags, self.now, &mut self.rng) };
            self.nodes.insert(member.id, member);
            self.links.entry(link.expect("it has just answered")).and_modify(|link| link.node = Some(header.sender));
        } else if self.nodes[&header.sender].is(Flags::UNREACHABLE | Flags::NO_ADDRESS) {
            let host = self.nodes[&dialled].address.host.clone();
            self.relocate(header.sender, Address { host, ..header.address.clone() });
        }
        self.remove_node(dialled);
        is_new
    }

    pub(super) fn lose_address(&mut self, link: LinkId, dialled: Id, answerer: Id) {
        let node = &mut self.nodes[&dialled];
        tracing::info!("Node {answerer} answers at the address of {node}, which now has none");
        node.address = Address::default();
        node.flags.insert(Flags::NO_ADDRESS);
        node.ping_at.get_or_insert(self.now);
        self.close(link);
        self.changed();
    }

    /// `reporter` is the sender, unless that is still a stranger.
    fn on_gossip(&mut self, reporter: Option<Id>, Gossip { id, pong_at_s, address, flags, is_sealed, .. }: Gossip) {
        let has_address = !flags.intersects(Flags::NO_ADDRESS | Flags::HANDSHAKE) && !address.host.is_empty();
        let Some(node) = self.nodes.get(&id) else {
            if reporter.is_some() && has_address && !self.banned.contains_key(&id) {
                let role = if flags.contains(Flags::REPLICA) { Flags::REPLICA } else { Flags::PRIMARY };
                self.add_node(id, role | flags & (Flags::NO_FAILOVER | Flags::EXTENSIONS | Flags::FAILED), address);
                self.nodes.entry(id).and_modify(|node| node.is_sealed = is_sealed);
                self.changed();
            }
            return;
        };
        let Some(reporter) = reporter.filter(|_| !node.is(Flags::MYSELF | Flags::HANDSHAKE)) else { return };
        let is_reachable = !flags.intersects(Flags::UNREACHABLE);
        self.on_failure_report(reporter, id, is_reachable);
        if !is_reachable {
            return;
        }
        // Another node's recent pong saves this one a ping, which is what keeps the traffic of a large cluster down.
        let (node, pong_at) = (&mut self.nodes[&id], u64::from(pong_at_s) * 1000);
        if node.ping_at.is_none() && node.reports.is_empty() && pong_at <= self.now + CLOCK_SLACK_MS {
            node.pong_at = node.pong_at.max(pong_at);
        }
        if node.is(Flags::UNREACHABLE) && has_address {
            self.relocate(id, address);
        }
    }

    fn on_extensions(&mut self, sender: Id, extensions: Extensions) {
        // A node that does not know yet that they are understood here sends none.
        if extensions == Extensions::default() {
            return;
        }
        let Extensions { hostname, name, forgotten, shard, .. } = extensions;
        let node = &mut self.nodes[&sender];
        let shard = shard.filter(|_| node.primary.is_none());
        if node.hostname != hostname || node.name != name {
            (node.hostname, node.name) = (hostname, name);
            self.changed();
        }
        if let Some(shard) = shard {
            self.set_shard(sender, shard);
        }
        for (id, seconds) in forgotten {
            if self.nodes.contains_key(&id) && ![Some(self.myself), Some(sender), self.me().primary].contains(&Some(id))
            {
                self.ban(id, seconds.saturating_mul(1000));
            }
        }
    }

    pub(super) fn ban(&mut self, id: Id, duration_ms: u64) {
        self.banned.insert(id, self.now.saturating_add(duration_ms));
        self.remove_node(id);
    }

    pub(super) fn remove_node(&mut self, id: Id) {
        let Node { link, inbound_link, .. } = self.nodes[&id];
        link.into_iter().chain(inbound_link).for_each(|link| self.close(link));
        if let Some(node) = self.nodes.swap_remove(&id) {
            self.disowned.remove_all(&node.slots);
        }
        self.transfers.retain(|_, transfer| *transfer.peer() != id);
        self.moves.forget_peer(id);
        for node in self.nodes.values_mut() {
            node.reports.remove(&id);
            node.primary.take_if(|primary| *primary == id);
        }
        self.changed();
    }
}
