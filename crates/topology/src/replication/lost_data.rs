//! A primary that restarts with less than its replica has: the replica's side. The primary's is in `restart`.
//!
//! Before it asks for the stream, a replica names its history and the offset of its last write, and the primary says
//! whether it has those writes. If it has lost them, a replica that sentinels or a cluster could promote *holds*: it
//! keeps its data, and repeats its claim. Any other asks only to learn whether a full sync would cost it anything.
//!
//! Redis does not know the claim. Then the replica goes by the offset of the snapshot that it is offered, and holds
//! only for a while, since nothing makes that primary look down.

use ruddle_text::parse_u64;

use super::{Id, Machine, Position, Standing};

/// How long a replica that cannot be promoted leaves the others to make their claims.
const BYSTANDER_HOLD_MS: u64 = 5000;

/// How long a replica holds against a primary that does not know the claim.
const UNCONFIRMED_HOLD_MS: u64 = 15_000;

/// Whether sentinels or a cluster would replace this server's primary.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Oversight {
    #[default]
    None,
    /// They would, but only with another replica.
    Bystander,
    Candidate,
}

/// A replica's question whether its primary has the writes up to `position`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Claim {
    pub position: Position,
    /// With none, the replica follows whatever the answer is.
    pub oversight: Oversight,
}

impl Claim {
    /// The capability with which a replica says that it may hold. A handshake without it withdraws an earlier claim.
    pub const CAPABILITY: &str = "hold";

    pub fn may_hold(self) -> bool {
        self.oversight != Oversight::None
    }

    /// The option of `REPLCONF` that carries it, and its value.
    pub(super) fn words(self) -> (&'static str, String) {
        let option = if self.oversight == Oversight::Candidate { "claim-position" } else { "check-position" };
        (option, format!("{}:{}", self.position.id, self.position.offset))
    }

    pub fn parse(option: &[u8], value: &[u8]) -> Option<Self> {
        let (id, rest) = value.split_at_checked(Id::LEN)?;
        let position = Position { id: Id::parse(id)?, offset: parse_u64(rest.strip_prefix(b":")?)? };
        let claims = [Oversight::Candidate, Oversight::Bystander].map(|oversight| Self { position, oversight });
        claims.into_iter().find(|claim| option.eq_ignore_ascii_case(claim.words().0.as_bytes()))
    }
}

/// A primary's answer to a claim.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ruling {
    /// It has had every write of the replica's.
    Intact,
    Lost,
    /// It may lack some, but stays the primary.
    Unsure,
}

impl Ruling {
    pub fn word(self) -> &'static str {
        match self {
            Self::Intact => "INTACT",
            Self::Lost => "LOST",
            Self::Unsure => "UNSURE",
        }
    }

    pub(super) fn parse(word: &[u8]) -> Option<Self> {
        [Self::Intact, Self::Lost, Self::Unsure].into_iter().find(|ruling| ruling.word().as_bytes() == word)
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Hold {
    since_ms: u64,
    /// Whether the primary itself has said that it lost data.
    pub is_confirmed: bool,
}

impl<L: PartialEq> Machine<L> {
    /// What to ask the primary before syncing from it, if the data here is from any stream.
    pub fn claim(&self, now_ms: u64) -> Option<Claim> {
        let follower = self.follower.as_ref().filter(|_| self.failover.is_none())?;
        if follower.standing != Standing::Synced {
            return self.position().map(|position| Claim { position, oversight: Oversight::None });
        }
        let is_candidate = self.oversight == Oversight::Candidate;
        let has_given_up = follower.hold.is_some_and(|hold| {
            let held_ms = now_ms.saturating_sub(hold.since_ms);
            !is_candidate && held_ms >= BYSTANDER_HOLD_MS || !hold.is_confirmed && held_ms >= UNCONFIRMED_HOLD_MS
        });
        let id = self.position().or(self.loaded).map_or(Id::NONE, |position| position.id);
        let oversight = if has_given_up { Oversight::None } else { self.oversight };
        Some(Claim { position: Position { id, offset: follower.last_write }, oversight })
    }

    pub(super) fn hold(&mut self, is_confirmed: bool, now_ms: u64) {
        if let Some(follower) = &mut self.follower {
            follower.hold = Some(Hold { since_ms: follower.hold.map_or(now_ms, |hold| hold.since_ms), is_confirmed });
        }
    }

    /// Whether this replica keeps data that its primary has lost in a restart, and waits for a promotion.
    pub fn primary_lost_data(&self) -> bool {
        self.follower.as_ref().is_some_and(|follower| follower.hold.is_some())
    }

    /// Whether this server's data is that of the primary and replicas that it is among, however far behind.
    pub fn has_synced(&self) -> bool {
        match &self.follower {
            Some(follower) => follower.standing != Standing::Stranger,
            None => self.shared_offset().is_some(),
        }
    }
}
