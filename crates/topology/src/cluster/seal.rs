//! How two of Ruddle's nodes prove to each other that they have the same password, and then vouch for each packet.
//!
//! ```text
//! > hello      id [40], nonce [32], padding to the length of a packet's header
//! < challenge  nonce [32]
//! > proof      a tag [32] for each password of the dialler
//! < verdict    id [40], tag [32], or nothing if no password is shared
//!   seal       tag [32], before each packet from then on
//! ```
//!
//! Each of these frames starts like a packet, with a version that makes other servers skip a hello in silence.
//!
//! All tags are HMAC-SHA256. Those of the exchange are made with a password's hash, and cover both nonces, so they are
//! of no use on another link. The dialler goes first, so a stranger who dials gets nothing to try passwords on. A seal is
//! made with a key for that link and direction, and covers the packet's number on it and its hash. So no packet can be
//! changed, left out, repeated or sent back.

use std::fmt;

use hmac::{Hmac, Mac};
use sha2::{Digest as _, Sha256};

use super::Id;
use super::packet::{HEADER_LEN, Malformed, PREFIX_LEN, SIGNATURE};

const VERSION: [u8; 2] = *b"RD";
/// The first byte of the frames' kinds, which keeps them far from those of packets.
const FAMILY: u8 = b'R';

/// The most passwords that one proof tries.
pub const MAX_PASSWORDS: usize = 16;

type Nonce = [u8; 32];
type Tag = [u8; 32];
type Digest = [u8; 32];
type Key = Hmac<Sha256>;

/// The SHA-256 of a password, which is all that a server keeps of its users'.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Password(pub [u8; 32]);

impl Password {
    pub fn of(text: &[u8]) -> Self {
        Self(hash(text))
    }
}

impl fmt::Debug for Password {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("Password")
    }
}

pub(super) fn hash(bytes: &[u8]) -> Digest {
    Sha256::digest(bytes).into()
}

fn keyed(key: &[u8; 32]) -> Key {
    Key::new_from_slice(key).expect("HMAC takes keys of any length")
}

fn sign(key: Key, message: &[u8]) -> Tag {
    key.chain_update(message).finalize().into_bytes().into()
}

/// It compares in constant time.
fn is_signed(key: Key, message: &[u8], tag: &Tag) -> bool {
    key.chain_update(message).verify_slice(tag).is_ok()
}

/// It comes from the system and not from the machine's seed, which a node's id gives away.
pub(super) fn nonce() -> Nonce {
    let mut nonce = Nonce::default();
    getrandom::fill(&mut nonce).expect("the system has random numbers");
    nonce
}

pub(super) enum Frame {
    Hello(Id, Nonce),
    Challenge(Nonce),
    Proof(Vec<Tag>),
    Verdict(Option<(Id, Tag)>),
    Seal(Tag),
}

impl Frame {
    pub fn encode(&self) -> Vec<u8> {
        let (kind, body) = match self {
            Self::Hello(id, nonce) => {
                let mut body = [id.as_bytes(), nonce].concat();
                // Redis closes a link on which anything shorter arrives.
                body.resize(HEADER_LEN - PREFIX_LEN, 0);
                (0, body)
            }
            Self::Challenge(nonce) => (1, nonce.to_vec()),
            Self::Proof(tags) => (2, tags.concat()),
            Self::Verdict(verdict) => (3, verdict.map_or(Vec::new(), |(id, tag)| [id.as_bytes(), &tag].concat())),
            Self::Seal(tag) => (4, tag.to_vec()),
        };
        let len = ((PREFIX_LEN + body.len()) as u32).to_be_bytes();
        [&SIGNATURE[..], &len, &VERSION, &[0, 0, FAMILY, kind, 0, 0], &body].concat()
    }

    /// `None` for a packet.
    pub fn decode(bytes: &[u8]) -> Result<Option<Self>, Malformed> {
        let Some((prefix, body)) = bytes.split_first_chunk::<PREFIX_LEN>() else { return Ok(None) };
        if prefix[8..10] != VERSION || prefix[12] != FAMILY {
            return Ok(None);
        }
        let named = || {
            let (id, rest) = body.split_at_checked(Id::LEN)?;
            Some((Id::parse(id)?, *rest.first_chunk()?))
        };
        let frame = match (prefix[13], body.as_chunks()) {
            (0, _) => named().map(|(id, nonce)| Self::Hello(id, nonce)),
            (1, (&[nonce], [])) => Some(Self::Challenge(nonce)),
            (2, (tags, [])) if tags.len() <= MAX_PASSWORDS => Some(Self::Proof(tags.to_vec())),
            (3, ([], [])) => Some(Self::Verdict(None)),
            (3, _) => named().map(|verdict| Self::Verdict(Some(verdict))),
            (4, (&[tag], [])) => Some(Self::Seal(tag)),
            _ => None,
        };
        frame.map(Some).ok_or(Malformed("an invalid proof of the password"))
    }
}

/// What both ends know once the hello has been answered.
#[derive(Clone, Debug)]
pub(super) struct Exchange {
    pub dialler: Id,
    pub nonces: [Nonce; 2],
}

impl Exchange {
    /// All parts but the purpose have fixed lengths, so no two messages are alike.
    fn message(&self, purpose: &str, acceptor: Option<Id>) -> Vec<u8> {
        let acceptor = acceptor.as_ref().map_or(&[0; Id::LEN][..], Id::as_bytes);
        [b"ruddle bus ", purpose.as_bytes(), self.dialler.as_bytes(), acceptor, self.nonces.as_flattened()].concat()
    }

    fn sign(&self, password: Password, purpose: &str, acceptor: Option<Id>) -> Tag {
        sign(keyed(&password.0), &self.message(purpose, acceptor))
    }

    fn is_signed(&self, password: Password, purpose: &str, acceptor: Option<Id>, tag: &Tag) -> bool {
        is_signed(keyed(&password.0), &self.message(purpose, acceptor), tag)
    }

    pub fn prove(&self, passwords: &[Password]) -> Frame {
        Frame::Proof(passwords.iter().map(|&password| self.sign(password, "proof", None)).collect())
    }

    /// On the acceptor: the session under the first of its passwords that the dialler has proved, and the verdict.
    pub fn judge(&self, passwords: &[Password], proof: &[Tag], myself: Id) -> (Option<Session>, Frame) {
        let is_proved = |password: &Password| proof.iter().any(|tag| self.is_signed(*password, "proof", None, tag));
        let password = passwords.iter().copied().find(is_proved);
        let verdict = password.map(|password| (myself, self.sign(password, "verdict", Some(myself))));
        (password.map(|password| self.session(password, myself, false)), Frame::Verdict(verdict))
    }

    /// On the dialler: the session, if the verdict was made with one of its passwords.
    pub fn conclude(&self, passwords: &[Password], acceptor: Id, tag: &Tag) -> Option<Session> {
        let password = passwords.iter().find(|&&password| self.is_signed(password, "verdict", Some(acceptor), tag))?;
        Some(self.session(*password, acceptor, true))
    }

    fn session(&self, password: Password, acceptor: Id, is_dialler: bool) -> Session {
        let [up, down] = ["key of the dialler", "key of the acceptor"]
            .map(|purpose| PacketSequence { key: keyed(&self.sign(password, purpose, Some(acceptor))), count: 0 });
        let (peer, sending, receiving) = if is_dialler { (acceptor, up, down) } else { (self.dialler, down, up) };
        Session { peer, password, sending, receiving, announced: None }
    }
}

/// One direction of a link.
#[derive(Clone, Debug)]
struct PacketSequence {
    key: Key,
    count: u64,
}

impl PacketSequence {
    fn next_message(&mut self, packet: &Digest) -> Vec<u8> {
        self.count += 1;
        [&self.count.to_be_bytes()[..], packet].concat()
    }
}

#[derive(Clone, Debug)]
pub(super) struct Session {
    pub peer: Id,
    pub password: Password,
    sending: PacketSequence,
    receiving: PacketSequence,
    /// The seal of the packet that comes next.
    pub announced: Option<Tag>,
}

impl Session {
    /// It takes the packet's hash, so that a broadcast is read only once.
    pub fn seal(&mut self, packet: &Digest) -> Frame {
        let message = self.sending.next_message(packet);
        Frame::Seal(sign(self.sending.key.clone(), &message))
    }

    pub fn check(&mut self, packet: &[u8]) -> Result<(), Malformed> {
        let tag = self.announced.take().ok_or(Malformed("no seal"))?;
        let message = self.receiving.next_message(&hash(packet));
        if is_signed(self.receiving.key.clone(), &message, &tag) { Ok(()) } else { Err(Malformed("a wrong seal")) }
    }

    pub fn is_at_first_packet(&self) -> bool {
        self.receiving.count == 1
    }
}
