//! Whom a node with a password listens to on the bus.
//!
//! A stranger must prove the password (see `seal`) before it is told anything. Redis cannot, so a node is also believed
//! without proof if an operator has introduced it here with `CLUSTER MEET`, or a member has by gossip. That lasts until
//! it first gives a proof. From then on it is *sealed*, which is saved, and nobody can use its id without one.

use std::net::IpAddr;

use super::packet::{Header, Kind, Malformed, Marks};
use super::seal::{self, Exchange, Frame, MAX_PASSWORDS, Password, Session};
use super::{Cluster, Flags, Id, LinkId};

/// A node that is refused dials ten times a second.
const REFUSAL_LOG_PERIOD_MS: u64 = 10_000;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Access {
    /// Whether a client needs a password to send `CLUSTER MEET` here. Then other nodes need one too.
    pub is_closed: bool,
    /// Each of these lets a node in.
    pub passwords: Vec<Password>,
    /// The password that this node has for others. It counts only with nodes that it knows.
    pub primary_password: Option<Password>,
    /// Protected mode: no other machine may dial.
    pub is_local_only: bool,
}

/// How far the two ends of a link have come with their proofs.
#[derive(Clone, Debug)]
pub(super) enum Trust {
    /// Nothing has come yet, and no hello has been sent.
    Unknown,
    /// On the dialler. The answer shows whether the other end is Ruddle.
    Greeted([u8; 32]),
    Proved(Box<Exchange>),
    /// On the acceptor.
    Challenged(Box<Exchange>),
    Sealed(Box<Session>),
    Plain,
}

const OUT_OF_TURN: Malformed = Malformed("a proof of the password out of turn");

impl Cluster {
    /// Links that were opened under a password which has gone are opened again, so that it is soon of no use.
    pub fn set_access(&mut self, access: Access) {
        if access == self.access {
            return;
        }
        let old = std::mem::replace(&mut self.access, access);
        if (&old.passwords, old.primary_password) == (&self.access.passwords, self.access.primary_password) {
            return;
        }
        let outdated = self.links.iter().filter(|(_, link)| match &link.trust {
            Trust::Sealed(session) => !self.access.passwords.contains(&session.password),
            Trust::Plain => link.node.is_none_or(|id| self.may_prove(id)),
            Trust::Unknown => false,
            Trust::Greeted(_) | Trust::Proved(_) | Trust::Challenged(_) => true,
        });
        for link in outdated.map(|(&id, _)| id).collect::<Vec<_>>() {
            self.close(link);
        }
    }

    /// False for a node that has shown itself to be another server.
    fn may_prove(&self, id: Id) -> bool {
        let node = &self.nodes[&id];
        node.is_ruddle || node.heard_at == 0
    }

    /// The other members that are believed without proof, or `None` if this node asks for none.
    pub fn unsealed_members(&self) -> Option<usize> {
        let unsealed = self.nodes().filter(|node| !node.is(Flags::MYSELF | Flags::HANDSHAKE) && !node.is_sealed);
        self.access.is_closed.then(|| unsealed.count())
    }

    /// A password is changed on one node after another, so a member may go on using the one that it last proved.
    fn passwords_for(&self, peer: Id) -> Vec<Password> {
        let mut passwords: Vec<_> = self.access.passwords.iter().copied().take(MAX_PASSWORDS - 2).collect();
        if let Some(node) = self.node(peer) {
            let others = self.access.primary_password.into_iter().chain(node.password);
            passwords.extend(others.filter(|other| !self.access.passwords.contains(other)));
        }
        passwords
    }

    pub(super) fn refuse_if_protected(&mut self, id: LinkId, peer: &str) {
        if self.access.is_local_only && !peer.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback()) {
            self.refuse(id, "this node is in protected mode. Set requirepass on all nodes, or protected-mode no");
        }
    }

    fn refuse(&mut self, id: LinkId, reason: &str) {
        if self.refused_at.is_none_or(|then| self.age(then) >= REFUSAL_LOG_PERIOD_MS) {
            let link = &self.links[&id];
            let host = link.hosts.as_ref().map(|hosts| &hosts.peer);
            let host = host.or(link.node.map(|id| &self.nodes[&id].address.host)).map_or("", String::as_str);
            tracing::warn!("Refusing a cluster bus link with {host}: {reason}");
            self.refused_at = Some(self.now);
        }
        self.traffic.links_refused += 1;
        self.close(id);
    }

    /// Whether the node that was dialled may turn out to be one that gives no proof.
    fn may_be_plain(&self, id: Id) -> bool {
        let node = &self.nodes[&id];
        !self.access.is_closed || if node.is(Flags::HANDSHAKE) { node.is(Flags::MEET) } else { !node.is_sealed }
    }

    /// Begins on a link that was dialled.
    pub(super) fn greet(&mut self, id: LinkId, dialled: Id) {
        let may_be_plain = self.may_be_plain(dialled);
        if !self.access.is_closed && self.passwords_for(dialled).is_empty() {
            return self.open(id, Trust::Plain);
        }
        let nonce = seal::nonce();
        self.set_trust(id, Trust::Greeted(nonce));
        self.send_frame(id, &Frame::Hello(self.myself, nonce));
        // Other servers skip the hello and answer this.
        if may_be_plain {
            self.ping(id);
        }
    }

    fn set_trust(&mut self, id: LinkId, trust: Trust) {
        self.links.entry(id).and_modify(|link| link.trust = trust);
    }

    fn open(&mut self, id: LinkId, trust: Trust) {
        self.links.entry(id).and_modify(|link| (link.trust, link.is_open) = (trust, true));
        self.ping(id);
    }

    /// Takes a step of the exchange, or checks a packet's seal. Returns whether `bytes` are a packet that is to be read.
    pub(super) fn unseal(&mut self, id: LinkId, bytes: &[u8]) -> Result<bool, Malformed> {
        let frame = Frame::decode(bytes)?;
        let Some(link) = self.links.get_mut(&id) else { return Ok(false) };
        let is_inbound = link.is_inbound();
        match (&mut link.trust, frame) {
            (Trust::Sealed(session), None) => return session.check(bytes).map(|()| true),
            (Trust::Sealed(session), Some(Frame::Seal(tag))) if session.announced.is_none() => {
                session.announced = Some(tag);
            }
            // This is the ping that came with the hello.
            (Trust::Challenged(_), None) => {}
            (Trust::Unknown | Trust::Greeted(_) | Trust::Plain, None) => return Ok(true),
            (Trust::Unknown, Some(Frame::Hello(dialler, theirs))) if is_inbound => {
                let mine = seal::nonce();
                link.trust = Trust::Challenged(Box::new(Exchange { dialler, nonces: [theirs, mine] }));
                self.send_frame(id, &Frame::Challenge(mine));
            }
            (&mut Trust::Greeted(mine), Some(Frame::Challenge(theirs))) => {
                let (exchange, dialled) = (Exchange { dialler: self.myself, nonces: [mine, theirs] }, link.node);
                let proof = exchange.prove(&self.passwords_for(dialled.ok_or(OUT_OF_TURN)?));
                self.set_trust(id, Trust::Proved(Box::new(exchange)));
                self.send_frame(id, &proof);
            }
            (Trust::Challenged(exchange), Some(Frame::Proof(proof))) => {
                let exchange = exchange.clone();
                let (session, verdict) = exchange.judge(&self.passwords_for(exchange.dialler), &proof, self.myself);
                self.set_trust(id, session.map_or(Trust::Plain, |session| Trust::Sealed(Box::new(session))));
                self.send_frame(id, &verdict);
            }
            (Trust::Proved(exchange), Some(Frame::Verdict(verdict))) => {
                let (exchange, dialled) = (exchange.clone(), link.node.ok_or(OUT_OF_TURN)?);
                let passwords = self.passwords_for(dialled);
                self.on_verdict(id, dialled, verdict.and_then(|(peer, tag)| exchange.conclude(&passwords, peer, &tag)));
            }
            _ => return Err(OUT_OF_TURN),
        }
        Ok(false)
    }

    fn on_verdict(&mut self, id: LinkId, dialled: Id, session: Option<Session>) {
        let is_new = self.nodes[&dialled].is(Flags::HANDSHAKE);
        match session {
            // Whoever sits at a member's address could be passing the exchange on to another, in order to listen.
            Some(session) if session.peer != dialled && !is_new => self.lose_address(id, dialled, session.peer),
            Some(session) => self.open(id, Trust::Sealed(Box::new(session))),
            None if !self.access.is_closed || !is_new && self.may_be_plain(dialled) => self.open(id, Trust::Plain),
            None => self.refuse(id, "the node there does not have this one's password"),
        }
    }

    /// Whether a packet may be acted on. If not, its link is closed.
    pub(super) fn admit(&mut self, id: LinkId, kind: Kind, header: &Header) -> bool {
        let link = &self.links[&id];
        let verdict = match (&link.trust, link.node.filter(|_| !link.is_inbound())) {
            (Trust::Sealed(session), _) if session.peer == header.sender => return true,
            (Trust::Sealed(_), _) => Err("the node there speaks under another's id"),
            _ if !self.access.is_closed => Ok(()),
            (_, Some(dialled)) => self.judge_plain_answer(dialled, kind, header),
            (_, None) => self.judge_plain_caller(header),
        };
        if let Err(reason) = verdict {
            self.refuse(id, reason);
            return false;
        }
        let link = self.links.get_mut(&id).expect("it was just read");
        (link.trust, link.is_open) = (Trust::Plain, true);
        // An operator has introduced another server under this id, or this node has no password any more.
        let is_vouched_for = !self.access.is_closed || link.node.is_some_and(|id| self.nodes[&id].is(Flags::HANDSHAKE));
        if let Some(node) = self.nodes.get_mut(&header.sender).filter(|node| node.is_sealed && is_vouched_for) {
            node.is_sealed = false;
            self.saved_version += 1;
            // The link that was dialled to it may still be waiting for a proof.
            let waiting = node.link.filter(|link| !self.links[link].is_open);
            waiting.into_iter().for_each(|link| self.close(link));
        }
        true
    }

    fn judge_plain_answer(&self, dialled: Id, kind: Kind, header: &Header) -> Result<(), &'static str> {
        let is_expected = match self.nodes[&dialled].is(Flags::HANDSHAKE) {
            true => kind == Kind::Pong && !header.marks.contains(Marks::RUDDLE),
            false => kind == Kind::Pong || header.sender == dialled,
        };
        if is_expected && self.may_be_plain(dialled) {
            Ok(())
        } else {
            Err("the node there has not proved the password")
        }
    }

    fn judge_plain_caller(&self, header: &Header) -> Result<(), &'static str> {
        match self.node(header.sender).filter(|node| !node.is(Flags::MYSELF | Flags::HANDSHAKE)) {
            Some(node) if !node.is_sealed => Ok(()),
            _ => Err("it has not proved the password. To let in a server that cannot, such as Redis, send this node \
                      CLUSTER MEET with its address"),
        }
    }

    /// A packet of this member has been admitted.
    pub(super) fn note_proof(&mut self, id: LinkId, member: Id) {
        let Some(Trust::Sealed(session)) = self.links.get(&id).map(|link| &link.trust) else { return };
        let node = &mut self.nodes[&member];
        if session.is_at_first_packet() {
            node.password = Some(session.password);
        }
        if !std::mem::replace(&mut node.is_sealed, true) {
            self.saved_version += 1;
            self.close_links(|link| link.node == Some(member) && matches!(link.trust, Trust::Plain));
        }
    }
}
