//! The links between nodes, and the way of a packet in and out.
//!
//! Each node dials every other, so a pair has two links. Pings go out on the dialled one, and their pongs come back on
//! it. Packets are ordered within a link, but not between the two.

use std::sync::Arc;

use super::admission::Trust;
use super::packet::{Body, Header, Kind, MAX_PUBLISHED_LEN, Malformed, Marks, Packet};
use super::seal::{self, Frame};
use super::{Action, Address, Cluster, Flags, Id, Node};

/// The least time that a new node or a silent stranger is given.
const MIN_PATIENCE_MS: u64 = 1000;
/// What anyone who can reach the port can make this node hold, without being a member.
const MAX_STRANGERS: usize = 2048;
const STRANGER_BUFFER_LIMIT: usize = 1 << 20;

/// Never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LinkId(u64);

#[derive(Clone, Debug)]
pub struct Link {
    /// Of an accepted link, unknown until a known node has sent something.
    pub node: Option<Id>,
    pub created_at: u64,
    /// Of a dialled link, once it is connected and any proofs have been given.
    pub is_open: bool,
    /// Sent, but not yet written.
    pub queued_bytes: usize,
    /// Of an accepted link.
    pub(super) hosts: Option<Hosts>,
    pub(super) takes_extensions: bool,
    pub(super) trust: Trust,
    heard_at: u64,
}

#[derive(Clone, Debug)]
pub(super) struct Hosts {
    pub local: String,
    pub peer: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Outbound,
    Inbound,
}

impl Link {
    pub fn direction(&self) -> Direction {
        if self.is_inbound() { Direction::Inbound } else { Direction::Outbound }
    }

    pub(super) fn is_inbound(&self) -> bool {
        self.hosts.is_some()
    }
}

/// Packets are counted by their [`Kind`].
#[derive(Clone, Debug, Default)]
pub struct Traffic {
    pub sent: [u64; Kind::ALL.len()],
    pub received: [u64; Kind::ALL.len()],
    pub links_over_limit: u64,
    /// For want of the password, or by protected mode.
    pub links_refused: u64,
}

/// A message from another node for this one's subscribers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Published<'a> {
    pub channel: &'a [u8],
    pub message: &'a [u8],
    pub is_sharded: bool,
}

impl Cluster {
    /// Another node, or anyone else, has dialled this one.
    pub fn accepted(&mut self, local: String, peer: String) -> LinkId {
        let mut strangers = self.links.iter().rev().filter(|(_, link)| link.node.is_none());
        if let Some((&oldest, _)) = strangers.nth(MAX_STRANGERS - 1) {
            self.close(oldest);
        }
        let id = self.add_link(None, Some(Hosts { local, peer: peer.clone() }));
        self.refuse_if_protected(id, &peer);
        id
    }

    /// Whether a member is at the other end, which may send packets longer than [`MAX_LEN`](super::packet::MAX_LEN).
    pub fn is_trusted(&self, id: LinkId) -> bool {
        self.links.get(&id).is_some_and(|link| link.node.is_some() && link.is_open)
    }

    /// Closes the links that `wanted` chooses. Those that this node needs are dialled again at the next tick.
    pub fn close_links(&mut self, wanted: impl Fn(&Link) -> bool) {
        let chosen: Vec<_> = self.links.iter().filter(|(_, link)| wanted(link)).map(|(&id, _)| id).collect();
        chosen.into_iter().for_each(|link| self.close(link));
    }

    /// For tests: has the packets of the kind with this number dropped on arrival.
    pub fn ignore_kind(&mut self, number: Option<u16>) {
        self.ignored_kind = number;
    }

    pub fn connected(&mut self, id: LinkId) {
        if let Some(dialled) = self.links.get(&id).and_then(|link| link.node) {
            self.greet(id, dialled);
        }
    }

    pub fn closed(&mut self, id: LinkId) {
        if let Some(Link { node: Some(node), hosts, .. }) = self.links.remove(&id) {
            let node = &mut self.nodes[&node];
            *if hosts.is_some() { &mut node.inbound_link } else { &mut node.link } = None;
        }
    }

    pub fn written(&mut self, id: LinkId, bytes: usize) {
        if let Some(link) = self.links.get_mut(&id) {
            link.queued_bytes = link.queued_bytes.saturating_sub(bytes);
        }
    }

    /// Takes one whole packet. A malformed one changes nothing, and closes its link.
    pub fn receive<'a>(&mut self, id: LinkId, bytes: &'a [u8]) -> Result<Option<Published<'a>>, Malformed> {
        if !self.unseal(id, bytes).inspect_err(|_| self.close(id))? {
            return Ok(None);
        }
        let packet = Packet::decode(bytes, self.settings.tls).inspect_err(|_| self.close(id))?;
        let (Some(Packet { kind, header, body }), Some(link)) = (packet, self.links.get_mut(&id)) else {
            return Ok(None);
        };
        if self.ignored_kind == Some(kind as u16) {
            return Ok(None);
        } else if link.node.is_none() && link.queued_bytes > STRANGER_BUFFER_LIMIT {
            self.close(id);
            return Ok(None);
        }
        link.heard_at = self.now;
        link.takes_extensions |= header.marks.contains(Marks::EXTENSIONS);
        if !self.admit(id, kind, &header) {
            return Ok(None);
        }
        self.traffic.received[kind as usize] += 1;

        let is_member = self.identify(id, kind, &header);
        if is_member {
            self.note_proof(id, header.sender);
            self.note_sender(&header);
        }
        match body {
            Body::Heartbeat(gossip, extensions) => self.on_heartbeat(id, kind, &header, is_member, gossip, extensions),
            _ if !is_member => {}
            Body::Publish { channel, message } => {
                return Ok(Some(Published { channel, message, is_sharded: kind == Kind::ShardPublish }));
            }
            Body::Fail(failed) => self.on_fail(header.sender, failed),
            Body::Update { owner, epoch, slots } => self.on_update(owner, epoch, &slots),
            Body::Empty if kind == Kind::VoteRequest => self.on_vote_request(&header),
            Body::Empty if kind == Kind::Vote => self.on_vote(&header),
            Body::Empty => self.on_pause_request(header.sender),
        }
        self.settle();
        Ok(None)
    }

    /// Ties the link to the packet's sender, and says whether that is another member of the cluster.
    fn identify(&mut self, id: LinkId, kind: Kind, header: &Header) -> bool {
        let (link, sender) = (&self.links[&id], header.sender);
        let is_member = self.node(sender).is_some_and(|node| !node.is(Flags::MYSELF | Flags::HANDSHAKE));
        match link.node {
            Some(node) if node == sender => is_member,
            // The node at the other end has been reset, and has a new id.
            Some(_) if link.is_inbound() => {
                self.close(id);
                false
            }
            Some(dialled) => kind == Kind::Pong && self.on_unexpected_answer(id, dialled, header),
            None if is_member => {
                if let Some(earlier) = self.nodes[&sender].inbound_link {
                    self.close(earlier);
                }
                self.nodes[&sender].inbound_link = Some(id);
                self.links.entry(id).and_modify(|link| link.node = Some(sender));
                true
            }
            None => false,
        }
    }

    fn note_sender(&mut self, header: &Header) {
        let node = &mut self.nodes[&header.sender];
        (node.heard_at, node.offset) = (self.now, header.offset);
        node.is_ruddle = header.marks.contains(Marks::RUDDLE);
        node.status = node.status.filter(|_| node.is_ruddle);
        if header.marks.contains(Marks::EXTENSIONS) {
            node.flags.insert(Flags::EXTENSIONS);
        }
        self.see_epoch(header.current_epoch.max(header.epoch));
    }

    /// Passes on a message that a client has published here: to all nodes, or to those of this shard.
    pub fn publish(&mut self, Published { channel, message, is_sharded }: Published) {
        if channel.len() + message.len() > MAX_PUBLISHED_LEN {
            return tracing::warn!("A message of {} bytes is too long for the cluster bus", message.len());
        }
        let (kind, shard) =
            if is_sharded { (Kind::ShardPublish, Some(self.me().shard)) } else { (Kind::Publish, None) };
        let links = self.open_links(|node| shard.is_none_or(|shard| node.shard == shard));
        self.send(&links, kind, Body::Publish { channel, message });
    }

    pub fn links(&self) -> impl Iterator<Item = &Link> {
        self.links.values()
    }

    pub fn traffic(&self) -> &Traffic {
        &self.traffic
    }

    pub fn reset_traffic(&mut self) {
        self.traffic = Traffic::default();
    }

    /// Dials the nodes that have no link, and closes the links that are stuck.
    pub(super) fn tend_links(&mut self) {
        let (timeout, limit) = (self.settings.node_timeout_ms, self.settings.link_buffer_limit);
        let patience = self.patience();
        let mut stuck = Vec::new();
        for (&id, link) in &self.links {
            if limit != 0 && link.queued_bytes > limit {
                tracing::warn!("Closing a cluster link on which {} bytes wait, over the limit", link.queued_bytes);
                self.traffic.links_over_limit += 1;
                stuck.push(id);
            } else if (link.node.is_none() || !link.is_open) && self.age(link.heard_at) / 2 > patience {
                stuck.push(id);
            }
        }
        // The connection may be at fault rather than the node, so a new one gets its chance before the node times out.
        let is_late = |node: &&Node| self.silence(node) > timeout / 2;
        let late = self.nodes().filter(is_late).filter_map(|node| node.link);
        stuck.extend(late.filter(|link| self.age(self.links[link].created_at) > timeout));
        stuck.into_iter().for_each(|link| self.close(link));

        let is_abandoned = |node: &&Node| node.is(Flags::HANDSHAKE) && self.age(node.created_at) > patience;
        for id in self.nodes().filter(is_abandoned).map(|node| node.id).collect::<Vec<_>>() {
            let Address { host, bus_port, .. } = &self.nodes[&id].address;
            tracing::info!("Giving up on meeting a node: no cluster bus has answered at {host}:{bus_port}");
            self.remove_node(id);
        }
        for index in 0..self.nodes.len() {
            let node = &self.nodes[index];
            let has_lasted = |link| self.age(self.links[&link].created_at) > MIN_PATIENCE_MS;
            if node.is(Flags::MEET) && node.inbound_link.is_some_and(has_lasted) {
                self.nodes[index].flags.remove(Flags::MEET);
            }
            let node = &self.nodes[index];
            if node.link.is_none() && !node.is(Flags::MYSELF | Flags::NO_ADDRESS) {
                let link = self.add_link(Some(node.id), None);
                let node = &mut self.nodes[index];
                node.link = Some(link);
                // A node that cannot be dialled times out like one that does not answer.
                node.ping_at.get_or_insert(self.now);
                self.actions.push(Action::Connect(link, node.address.host.clone(), node.address.bus_port));
            }
        }
    }

    pub(super) fn patience(&self) -> u64 {
        self.settings.node_timeout_ms.max(MIN_PATIENCE_MS)
    }

    fn add_link(&mut self, node: Option<Id>, hosts: Option<Hosts>) -> LinkId {
        self.last_link += 1;
        let (id, now, is_open) = (LinkId(self.last_link), self.now, hosts.is_some());
        let (trust, takes_extensions) = (Trust::Unknown, false);
        let link =
            Link { node, created_at: now, is_open, queued_bytes: 0, hosts, takes_extensions, trust, heard_at: now };
        self.links.insert(id, link);
        id
    }

    pub(super) fn close(&mut self, id: LinkId) {
        if self.links.contains_key(&id) {
            self.closed(id);
            self.actions.push(Action::Close(id));
        }
    }

    /// The link that was dialled to a node, once it is open.
    pub(super) fn open_link(&self, node: &Node) -> Option<LinkId> {
        node.link.filter(|link| self.links[link].is_open)
    }

    /// Those to the members that `wanted` chooses.
    pub(super) fn open_links(&self, wanted: impl Fn(&Node) -> bool) -> Vec<LinkId> {
        let chosen = self.nodes().filter(|node| !node.is(Flags::HANDSHAKE) && wanted(node));
        chosen.filter_map(|node| self.open_link(node)).collect()
    }

    pub(super) fn send_to(&mut self, node: Id, kind: Kind, body: Body) {
        let node = &self.nodes[&node];
        let link = self.open_link(node).or(node.inbound_link);
        self.send(link.as_slice(), kind, body);
    }

    pub(super) fn broadcast(&mut self, kind: Kind, body: Body) {
        self.send(&self.open_links(|_| true), kind, body);
    }

    pub(super) fn send(&mut self, links: &[LinkId], kind: Kind, body: Body) {
        if links.is_empty() {
            return;
        }
        let bytes = Arc::new(Packet { kind, header: self.header(kind), body }.encode(self.settings.tls));
        let mut hash = None;
        for &id in links {
            let Some(link) = self.links.get_mut(&id) else { continue };
            if let Trust::Sealed(session) = &mut link.trust {
                let frame = session.seal(hash.get_or_insert_with(|| seal::hash(&bytes)));
                self.send_frame(id, &frame);
            }
            self.traffic.sent[kind as usize] += 1;
            self.queue(id, Arc::clone(&bytes));
        }
    }

    pub(super) fn send_frame(&mut self, id: LinkId, frame: &Frame) {
        self.queue(id, Arc::new(frame.encode()));
    }

    fn queue(&mut self, id: LinkId, bytes: Arc<Vec<u8>>) {
        self.links.entry(id).and_modify(|link| link.queued_bytes += bytes.len());
        self.actions.push(Action::Send(id, bytes));
    }

    fn header(&self, kind: Kind) -> Header {
        let (me, head) = (self.me(), self.head_of(self.me()));
        let mut marks = Marks::EXTENSIONS | Marks::RUDDLE;
        marks.set(Marks::PAUSED, self.announces_pause());
        marks.set(Marks::MANUAL, kind == Kind::VoteRequest && (self.may_take_over() || self.must_succeed()));
        Header {
            sender: me.id,
            current_epoch: self.current_epoch,
            epoch: head.epoch,
            offset: me.offset,
            slots: head.slots.clone(),
            primary: me.primary,
            address: self.settings.address.clone(),
            flags: me.flags,
            is_down: !self.is_up(),
            marks,
        }
    }
}
