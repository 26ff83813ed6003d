//! What one node knows about another, or about itself.

use std::collections::BTreeMap;
use std::fmt;
use std::hash::{Hash, Hasher};

use fastrand::Rng;

use super::report::Status;
use super::{LinkId, Password, SlotSet};

/// The name of a node or a shard: 40 digits and lower-case letters.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Id([u8; Id::LEN]);

/// Ids are random, so their beginnings tell them apart.
impl Hash for Id {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u128(u128::from_le_bytes(self.0.as_chunks().0[0]));
    }
}

impl Id {
    pub const LEN: usize = 40;

    pub fn parse(text: &[u8]) -> Option<Self> {
        let id: [u8; Self::LEN] = text.try_into().ok()?;
        id.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'z')).then_some(Self(id))
    }

    pub(super) fn random(rng: &mut Rng) -> Self {
        Self(std::array::from_fn(|_| rng.digit(16) as u8))
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}

impl fmt::Display for Id {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&String::from_utf8_lossy(&self.0))
    }
}

impl fmt::Debug for Id {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}

bitflags::bitflags! {
    /// With the values that they have on the bus.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Flags: u16 {
        const PRIMARY = 1;
        const REPLICA = 1 << 1;
        /// Has not answered this node in time. Redis calls it PFAIL.
        const SUSPECTED = 1 << 2;
        /// Suspected by a majority of the primaries.
        const FAILED = 1 << 3;
        const MYSELF = 1 << 4;
        /// Known only by its address, under a made-up id.
        const HANDSHAKE = 1 << 5;
        /// Another node answers at its last address.
        const NO_ADDRESS = 1 << 6;
        /// Is asked to add this node, until it has dialled back.
        const MEET = 1 << 7;
        /// A primary that is meant to have replicas, and may be given another's spare one.
        const WANTS_REPLICAS = 1 << 8;
        const NO_FAILOVER = 1 << 9;
        /// Understands the extensions of a heartbeat.
        const EXTENSIONS = 1 << 10;

        const UNREACHABLE = Self::SUSPECTED.bits() | Self::FAILED.bits();
    }
}

/// A port that the node does not have is 0.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Address {
    /// An IP address or a host name. Empty while unknown.
    pub host: String,
    pub port: u16,
    pub tls_port: u16,
    pub bus_port: u16,
}

impl Address {
    /// The bus port's distance from the clients' port, unless it is given.
    pub const BUS_OFFSET: u16 = 10_000;
    /// The longest host that a packet has room for.
    pub const MAX_HOST: usize = 45;

    /// `ports` are that of the transport which `tls` names, and then the other.
    pub(super) fn new(host: String, ports: [u16; 2], bus_port: u16, tls: bool) -> Self {
        Self { host, port: ports[usize::from(tls)], tls_port: ports[usize::from(!tls)], bus_port }
    }

    pub fn client_port(&self, tls: bool) -> u16 {
        if tls { self.tls_port } else { self.port }
    }

    pub(super) fn parse_host(text: &[u8]) -> Option<String> {
        let is_valid = text.iter().all(|byte| byte.is_ascii_alphanumeric() || b".:-_%".contains(byte));
        (is_valid && text.len() <= Self::MAX_HOST).then(|| String::from_utf8_lossy(text).into_owned())
    }
}

/// A host name or a node's name for people, if every server can keep it in a field of `nodes.conf`.
pub(super) fn parse_name(text: &[u8]) -> Option<String> {
    let is_safe = |&byte: &u8| byte > b' ' && byte != 0x7f && !b"!#$%&()*+,:;<=>?@[]^{|}~\"'\\".contains(&byte);
    str::from_utf8(text).ok().filter(|_| text.len() < 256 && text.iter().all(is_safe)).map(str::to_owned)
}

/// Times are Unix milliseconds.
#[derive(Clone, Debug)]
pub struct Node {
    pub id: Id,
    /// A replica's is always that of its primary.
    pub shard: Id,
    pub flags: Flags,
    pub address: Address,
    pub hostname: String,
    pub name: String,
    /// Of a replica, once that node is known.
    pub primary: Option<Id>,
    /// Of two claims to a slot, that with the greater epoch wins.
    pub epoch: u64,
    /// No slot is in the sets of two nodes.
    pub slots: SlotSet,
    /// How far it has come in the replication stream.
    pub offset: u64,
    /// Whether its last packet said that it understands reports.
    pub(super) is_ruddle: bool,
    /// Whether it has proved the password, and so is never believed without a proof.
    pub(super) is_sealed: bool,
    /// The one that it last proved.
    pub(super) password: Option<Password>,
    /// From its last report.
    pub(super) status: Option<Status>,
    pub(super) last_write: u64,
    /// The version of its moves, and when that was first heard.
    pub(super) version: (u64, u64),
    /// Of a replica of this node, the version of this node's moves that it has saved.
    pub(super) copied_version: u64,
    pub(super) created_at: u64,
    /// When the oldest unanswered ping was sent.
    pub(super) ping_at: Option<u64>,
    pub(super) pong_at: u64,
    pub(super) heard_at: u64,
    pub(super) failed_at: u64,
    pub(super) promoted_at: Option<u64>,
    pub(super) orphaned_at: Option<u64>,
    /// When this node last voted for one of its replicas.
    pub(super) voted_at: Option<u64>,
    /// The primaries that cannot reach it, and when each last said so.
    pub(super) reports: BTreeMap<Id, u64>,
    /// The link that this node dialled.
    pub(super) link: Option<LinkId>,
    pub(super) inbound_link: Option<LinkId>,
}

impl Node {
    pub(super) fn new(id: Id, flags: Flags, now: u64, rng: &mut Rng) -> Self {
        Self {
            id,
            shard: Id::random(rng),
            flags,
            address: Address::default(),
            hostname: String::new(),
            name: String::new(),
            primary: None,
            epoch: 0,
            slots: SlotSet::default(),
            offset: 0,
            is_ruddle: false,
            is_sealed: false,
            password: None,
            status: None,
            last_write: 0,
            version: (0, 0),
            copied_version: 0,
            created_at: now,
            ping_at: None,
            pong_at: 0,
            heard_at: 0,
            failed_at: now,
            promoted_at: None,
            orphaned_at: None,
            voted_at: None,
            reports: BTreeMap::new(),
            link: None,
            inbound_link: None,
        }
    }

    /// Whether it has any of the flags.
    pub fn is(&self, flags: Flags) -> bool {
        self.flags.intersects(flags)
    }

    /// Whether it is a primary with slots, and so has a vote.
    pub fn serves(&self) -> bool {
        self.is(Flags::PRIMARY) && !self.slots.is_empty()
    }
}

/// For the log.
impl fmt::Display for Node {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} ({})", self.id, self.name)
    }
}
