//! The packets of Redis's cluster bus. Numbers are big-endian, and texts are padded with NULs.
//!
//! ```text
//!    0  "RCmb", length u32, version u16, port u16, kind u16, gossip count u16
//!   16  current epoch u64, config epoch u64, replication offset u64
//!   40  sender [40], slots [2048], primary [40], host [46]
//! 2214  extension count u16, reserved [30], other port u16, bus port u16, flags u16, state u8, marks [3]
//! 2256  the body
//!
//! gossip     id [40], ping u32, pong u32, host [46], port u16, bus port u16, flags u16, other port u16, sealed u16
//! extension  length u32, kind u16, reserved [2], data padded to a multiple of 8
//! report     version u64, copied version u64, last write u64, status u16, reserved [6], and for each run of moving slots:
//!            first u16, last u16, stage u16, reserved [2], peer [40]
//! ```
//!
//! "Port" is the clients' port for the transport that the bus uses, plain or TLS, and "other port" is the other one.

use ruddle_resp::Slot;

use super::node::parse_name;
use super::report::{Move, Report, Stage, Status};
use super::{Address, Flags, Id, SlotSet};

pub(super) const SIGNATURE: &[u8; 4] = b"RCmb";
const VERSION: u16 = 1;
pub(super) const HEADER_LEN: usize = 2256;
const HOST_LEN: usize = Address::MAX_HOST + 1;

/// The bytes that tell a packet's length.
pub const PREFIX_LEN: usize = 16;
/// More than the longest gossip section.
pub const MAX_LEN: usize = 8 << 20;
/// A channel and a message of 512 MB each.
pub const MAX_PUBLISHED_LEN: usize = 1 << 30;

const HOSTNAME: u16 = 0;
const NAME: u16 = 1;
const FORGOTTEN: u16 = 2;
const SHARD: u16 = 3;
/// Ruddle's own, far from the numbers that Redis and Valkey count up.
const REPORT: u16 = 0x5244;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Malformed(pub(super) &'static str);

/// In the order of their numbers on the bus.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Ping,
    Pong,
    Meet,
    Fail,
    Publish,
    VoteRequest,
    Vote,
    Update,
    PauseRequest,
    Module,
    ShardPublish,
}

impl Kind {
    /// With the names that `CLUSTER INFO` has for them.
    pub const ALL: [(Self, &str); 11] = [
        (Self::Ping, "ping"),
        (Self::Pong, "pong"),
        (Self::Meet, "meet"),
        (Self::Fail, "fail"),
        (Self::Publish, "publish"),
        (Self::VoteRequest, "auth-req"),
        (Self::Vote, "auth-ack"),
        (Self::Update, "update"),
        (Self::PauseRequest, "mfstart"),
        (Self::Module, "module"),
        (Self::ShardPublish, "publishshard"),
    ];

    fn of(number: u16) -> Option<Self> {
        Self::ALL.get(usize::from(number)).map(|&(kind, _)| kind)
    }
}

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Marks: u8 {
        /// The sender takes no writes, and its offset is final.
        const PAUSED = 1;
        /// The vote is asked for although the primary has not failed.
        const MANUAL = 1 << 1;
        /// The sender understands extensions.
        const EXTENSIONS = 1 << 2;
        /// The sender understands reports. Other servers ignore this bit.
        const RUDDLE = 1 << 7;
    }
}

/// What every packet says about its sender. A replica gives the epoch and the slots of its primary.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Header {
    pub sender: Id,
    pub current_epoch: u64,
    pub epoch: u64,
    pub offset: u64,
    pub slots: SlotSet,
    pub primary: Option<Id>,
    /// The host is empty unless the sender is configured to announce one.
    pub address: Address,
    pub flags: Flags,
    pub is_down: bool,
    pub marks: Marks,
}

/// What the sender knows about a third node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Gossip {
    pub id: Id,
    pub ping_at_s: u32,
    pub pong_at_s: u32,
    pub address: Address,
    pub flags: Flags,
    /// Whether it proves the password. Other servers leave this field 0, and ignore it.
    pub is_sealed: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Extensions {
    pub hostname: String,
    pub name: String,
    /// Nodes that are not to be added again, each for some seconds.
    pub forgotten: Vec<(Id, u64)>,
    pub shard: Option<Id>,
    pub report: Option<Report>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Body<'a> {
    /// Of a ping, a pong or a meet.
    Heartbeat(Vec<Gossip>, Extensions),
    Fail(Id),
    Publish {
        channel: &'a [u8],
        message: &'a [u8],
    },
    Update {
        owner: Id,
        epoch: u64,
        slots: SlotSet,
    },
    Empty,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Packet<'a> {
    pub kind: Kind,
    pub header: Header,
    pub body: Body<'a>,
}

/// The length of the packet that begins with `prefix`.
pub fn packet_len(prefix: &[u8; PREFIX_LEN]) -> Result<usize, Malformed> {
    let mut input = Input(prefix);
    if input.array()? != SIGNATURE {
        return Err(Malformed("wrong signature"));
    }
    let (len, _version, _port, kind) = (input.u32()? as usize, input.u16()?, input.u16()?, input.u16()?);
    let allowed = match Kind::of(kind) {
        Some(Kind::Publish | Kind::ShardPublish | Kind::Module) => HEADER_LEN..=HEADER_LEN + 16 + MAX_PUBLISHED_LEN,
        Some(_) => HEADER_LEN..=MAX_LEN,
        // Valkey has kinds with a header of just this prefix.
        None => PREFIX_LEN..=MAX_LEN,
    };
    if allowed.contains(&len) { Ok(len) } else { Err(Malformed("impossible length")) }
}

impl<'a> Packet<'a> {
    /// Reads one whole packet. It is `None` if it is of no use here: of an unknown version or kind, or for a module.
    pub fn decode(bytes: &'a [u8], tls: bool) -> Result<Option<Self>, Malformed> {
        if packet_len(Input(bytes).array()?)? != bytes.len() {
            return Err(Malformed("wrong length"));
        }
        let mut input = Input(&bytes[8..]);
        let (version, port, kind, gossip_count) = (input.u16()?, input.u16()?, input.u16()?, input.u16()?);
        let Some(kind) = Kind::of(kind).filter(|&kind| version == VERSION && kind != Kind::Module) else {
            return Ok(None);
        };
        let (header, extension_count) = input.header(port, tls)?;
        let body = match kind {
            Kind::Ping | Kind::Pong | Kind::Meet => {
                let gossip = (0..gossip_count).map(|_| input.gossip(tls)).collect::<Result<_, _>>()?;
                let count = if header.marks.contains(Marks::EXTENSIONS) { extension_count } else { 0 };
                Body::Heartbeat(gossip, input.extensions(count)?)
            }
            Kind::Fail => Body::Fail(input.id()?),
            Kind::Publish | Kind::ShardPublish => {
                let (channel_len, message_len) = (input.u32()? as usize, input.u32()? as usize);
                Body::Publish { channel: input.bytes(channel_len)?, message: input.bytes(message_len)? }
            }
            Kind::Update => Body::Update { epoch: input.u64()?, owner: input.id()?, slots: input.slots()? },
            Kind::VoteRequest | Kind::Vote | Kind::PauseRequest | Kind::Module => Body::Empty,
        };
        if input.0.is_empty() { Ok(Some(Self { kind, header, body })) } else { Err(Malformed("bytes after its end")) }
    }

    pub fn encode(&self, tls: bool) -> Vec<u8> {
        let (mut body, mut gossip_count, mut extension_count) = (Output::default(), 0, 0);
        let mut published: [&[u8]; 2] = [&[], &[]];
        match &self.body {
            Body::Heartbeat(gossip, extensions) => {
                gossip.iter().for_each(|entry| body.gossip(entry, tls));
                (gossip_count, extension_count) = (gossip.len() as u16, body.extensions(extensions));
            }
            Body::Fail(id) => _ = body.bytes(id.as_bytes()),
            Body::Publish { channel, message } => {
                body.u32(channel.len() as u32).u32(message.len() as u32);
                published = [channel, message];
            }
            Body::Update { owner, epoch, slots } => _ = body.u64(*epoch).bytes(owner.as_bytes()).bytes(slots.bitmap()),
            Body::Empty => {}
        }
        let len = HEADER_LEN + body.0.len() + published[0].len() + published[1].len();
        let (mut out, Header { address, .. }) = (Output(Vec::with_capacity(len)), &self.header);
        let header = &self.header;
        out.bytes(SIGNATURE).u32(len as u32).u16(VERSION).u16(address.client_port(tls));
        out.u16(self.kind as u16).u16(gossip_count).u64(header.current_epoch).u64(header.epoch).u64(header.offset);
        out.bytes(header.sender.as_bytes()).bytes(header.slots.bitmap());
        out.padded(header.primary.as_ref().map_or(&[], Id::as_bytes), Id::LEN)
            .padded(address.host.as_bytes(), HOST_LEN);
        out.u16(extension_count).padded(&[], 30).u16(address.client_port(!tls)).u16(address.bus_port);
        out.u16(header.flags.bits()).bytes(&[header.is_down.into(), header.marks.bits(), 0, 0]);
        out.bytes(&body.0).bytes(published[0]).bytes(published[1]);
        out.0
    }
}

struct Input<'a>(&'a [u8]);

const TOO_SHORT: Malformed = Malformed("shorter than its contents");

impl<'a> Input<'a> {
    fn bytes(&mut self, len: usize) -> Result<&'a [u8], Malformed> {
        self.0.split_off(..len).ok_or(TOO_SHORT)
    }

    fn array<const LEN: usize>(&mut self) -> Result<&'a [u8; LEN], Malformed> {
        self.bytes(LEN)?.try_into().map_err(|_| TOO_SHORT)
    }

    fn u16(&mut self) -> Result<u16, Malformed> {
        self.array().copied().map(u16::from_be_bytes)
    }

    fn u32(&mut self) -> Result<u32, Malformed> {
        self.array().copied().map(u32::from_be_bytes)
    }

    fn u64(&mut self) -> Result<u64, Malformed> {
        self.array().copied().map(u64::from_be_bytes)
    }

    fn id(&mut self) -> Result<Id, Malformed> {
        Id::parse(self.bytes(Id::LEN)?).ok_or(Malformed("invalid id"))
    }

    fn slots(&mut self) -> Result<SlotSet, Malformed> {
        self.array().map(SlotSet::from_bitmap)
    }

    /// Flags that mean nothing here are dropped, so that gossip never vouches for them.
    fn flags(&mut self) -> Result<Flags, Malformed> {
        self.u16().map(Flags::from_bits_truncate)
    }

    fn text(&mut self, len: usize) -> Result<&'a [u8], Malformed> {
        let text = std::ffi::CStr::from_bytes_until_nul(self.bytes(len)?);
        text.map(std::ffi::CStr::to_bytes).map_err(|_| Malformed("unterminated text"))
    }

    fn host(&mut self) -> Result<String, Malformed> {
        Address::parse_host(self.text(HOST_LEN)?).ok_or(Malformed("invalid address"))
    }

    fn header(&mut self, port: u16, tls: bool) -> Result<(Header, u16), Malformed> {
        let (current_epoch, epoch, offset) = (self.u64()?, self.u64()?, self.u64()?);
        let (sender, slots) = (self.id()?, self.slots()?);
        let primary = match self.array()? {
            id if *id == [0; Id::LEN] => None,
            id => Some(Input(id).id()?),
        };
        if primary == Some(sender) {
            return Err(Malformed("a replica of itself"));
        }
        let (host, extension_count, _reserved) = (self.host()?, self.u16()?, self.bytes(30)?);
        let address = Address::new(host, [port, self.u16()?], self.u16()?, tls);
        let (flags, &[state, marks, _, _]) = (self.flags()?, self.array()?);
        if flags.contains(Flags::PRIMARY | Flags::REPLICA) {
            return Err(Malformed("a node with two roles"));
        }
        let (is_down, marks) = (state != 0, Marks::from_bits_truncate(marks));
        let header = Header { sender, current_epoch, epoch, offset, slots, primary, address, flags, is_down, marks };
        Ok((header, extension_count))
    }

    fn gossip(&mut self, tls: bool) -> Result<Gossip, Malformed> {
        let (id, ping_at_s, pong_at_s, host) = (self.id()?, self.u32()?, self.u32()?, self.host()?);
        let (port, bus_port, flags) = (self.u16()?, self.u16()?, self.flags()?);
        let (address, is_sealed) = (Address::new(host, [port, self.u16()?], bus_port, tls), self.u16()? == 1);
        Ok(Gossip { id, ping_at_s, pong_at_s, address, flags, is_sealed })
    }

    fn extensions(&mut self, count: u16) -> Result<Extensions, Malformed> {
        let mut extensions = Extensions::default();
        for _ in 0..count {
            let (len, kind, _reserved) = (self.u32()? as usize, self.u16()?, self.u16()?);
            let len = len.checked_sub(8).filter(|len| len % 8 == 0).ok_or(Malformed("misaligned extension"))?;
            let mut data = Input(self.bytes(len)?);
            // Servers differ in the names that they allow. One that could break `nodes.conf` counts as none.
            match kind {
                HOSTNAME => extensions.hostname = parse_name(data.text(len)?).unwrap_or_default(),
                NAME => extensions.name = parse_name(data.text(len)?).unwrap_or_default(),
                FORGOTTEN => extensions.forgotten.push((data.id()?, data.u64()?)),
                SHARD => extensions.shard = Some(data.id()?),
                REPORT => extensions.report = Some(data.report()?),
                // Redis and Valkey give the next numbers different meanings.
                _ => {}
            }
        }
        Ok(extensions)
    }

    fn report(&mut self) -> Result<Report, Malformed> {
        let (version, copied_version, last_write) = (self.u64()?, self.u64()?, self.u64()?);
        let (status, _reserved) = (Status::from_bits_truncate(self.u16()?), self.bytes(6)?);
        let (mut moves, mut slots) = (Vec::new(), 0);
        while !self.0.is_empty() {
            let (first, last, stage) = (Slot::new(self.u16()?), Slot::new(self.u16()?), self.u16()?);
            let (_reserved, peer) = (self.u16()?, self.id()?);
            let (Some(first), Some(last), Some(&(stage, _))) = (first, last, Stage::ALL.get(usize::from(stage))) else {
                return Err(Malformed("invalid move"));
            };
            // A slot is in one transfer and one ending at most.
            slots += 1 + last.index().saturating_sub(first.index());
            if first > last || slots > 2 * Slot::COUNT {
                return Err(Malformed("invalid move"));
            }
            moves.push(Move { first, last, stage, peer });
        }
        Ok(Report { status, version, copied_version, last_write, moves })
    }
}

#[derive(Default)]
struct Output(Vec<u8>);

impl Output {
    fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.0.extend_from_slice(bytes);
        self
    }

    fn padded(&mut self, bytes: &[u8], len: usize) -> &mut Self {
        let end = self.0.len() + len;
        self.bytes(bytes).0.resize(end, 0);
        self
    }

    fn u16(&mut self, number: u16) -> &mut Self {
        self.bytes(&number.to_be_bytes())
    }

    fn u32(&mut self, number: u32) -> &mut Self {
        self.bytes(&number.to_be_bytes())
    }

    fn u64(&mut self, number: u64) -> &mut Self {
        self.bytes(&number.to_be_bytes())
    }

    fn gossip(&mut self, Gossip { id, ping_at_s, pong_at_s, address, flags, is_sealed }: &Gossip, tls: bool) {
        self.bytes(id.as_bytes()).u32(*ping_at_s).u32(*pong_at_s).padded(address.host.as_bytes(), HOST_LEN);
        self.u16(address.client_port(tls)).u16(address.bus_port).u16(flags.bits());
        self.u16(address.client_port(!tls)).u16((*is_sealed).into());
    }

    /// Returns their number.
    fn extensions(&mut self, extensions: &Extensions) -> u16 {
        let mut count = 0;
        let mut add = |kind, data: &[u8]| {
            let len = data.len().next_multiple_of(8);
            self.u32(len as u32 + 8).u16(kind).u16(0).padded(data, len);
            count += 1;
        };
        for (kind, text) in [(HOSTNAME, &extensions.hostname), (NAME, &extensions.name)] {
            if !text.is_empty() {
                add(kind, &[text.as_bytes(), &[0]].concat());
            }
        }
        for (id, seconds) in &extensions.forgotten {
            add(FORGOTTEN, &[id.as_bytes(), &seconds.to_be_bytes()].concat());
        }
        if let Some(shard) = extensions.shard {
            add(SHARD, shard.as_bytes());
        }
        if let Some(Report { status, version, copied_version, last_write, moves }) = &extensions.report {
            let mut data = Self::default();
            data.u64(*version).u64(*copied_version).u64(*last_write).u16(status.bits()).padded(&[], 6);
            for Move { first, last, stage, peer } in moves {
                data.u16(first.index() as u16).u16(last.index() as u16).u16(*stage as u16).u16(0);
                data.bytes(peer.as_bytes());
            }
            add(REPORT, &data.0);
        }
        count
    }
}
