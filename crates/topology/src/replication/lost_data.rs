//! A primary that restarts with less than its replica has.
//!
//! Offsets go on across restarts, since the RDB file and the AOF both say how far they reach. So a replica names the
//! offset of its last write before it asks for the stream, and the primary compares that with the offset that it
//! started from. If the replica has more, it *holds*: it keeps its data, and repeats its claim. The primary refuses
//! clients for as long as it hears the claim. That keeps them from writes that would be lost, keeps other replicas
//! from syncing, and makes it count as down to any sentinel.
//!
//! Redis does not know the claim. Then the replica goes by the offset of the snapshot that it is offered, and holds
//! only for a while, since nothing makes that primary look down.

use ruddle_text::parse_u64;

use super::{Machine, Standing};

/// How long a primary refuses clients after a claim. A replica that holds repeats it twice a second.
const FENCE_MS: u64 = 5000;

/// How long a primary that takes writes can be found to have lost data. Later, its own writes count for more.
const CLAIM_PERIOD_MS: u64 = 60_000;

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

/// A replica's question whether its primary still has the writes up to `offset`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Claim {
    pub offset: u64,
    /// Whether it could take the place of a primary that has not.
    pub is_candidate: bool,
}

impl Claim {
    pub const LOST: &str = "LOST";
    pub const INTACT: &str = "INTACT";

    /// The option of `REPLCONF` that carries it.
    pub(super) fn option(self) -> &'static str {
        if self.is_candidate { "claim-offset" } else { "check-offset" }
    }

    pub fn parse(option: &[u8], value: &[u8]) -> Option<Self> {
        let offset = parse_u64(value)?;
        let claims = [true, false].map(|is_candidate| Self { offset, is_candidate });
        claims.into_iter().find(|claim| option.eq_ignore_ascii_case(claim.option().as_bytes()))
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Hold {
    since_ms: u64,
    /// Whether the primary itself has said that it lost data.
    pub is_confirmed: bool,
}

/// How a server began that has been a primary ever since.
#[derive(Clone, Copy, Debug)]
pub(super) struct Start {
    /// How far its files reached, if they said.
    pub offset: Option<u64>,
    at_ms: u64,
    fenced_until_ms: u64,
}

impl<L: PartialEq> Machine<L> {
    /// The server has loaded its files, and begins to serve.
    pub fn start(&mut self, now_ms: u64) {
        let start = Start { offset: self.shared_offset(), at_ms: now_ms, fenced_until_ms: 0 };
        self.start = self.follower.is_none().then_some(start);
    }

    /// Returns whether this primary has lost writes that the replica has. `is_unwritten` says that its data has not
    /// changed since the start.
    pub fn hear_claim(&mut self, claim: Claim, is_unwritten: bool, now_ms: u64) -> bool {
        let (end, is_unsynced) = (self.offset(), self.counts.full_syncs + self.counts.partial_syncs == 0);
        let Some(start) = &mut self.start else { return false };
        let is_fenced = now_ms < start.fenced_until_ms;
        let is_in_time = is_fenced || now_ms < start.at_ms + CLAIM_PERIOD_MS || is_unwritten && is_unsynced;
        // Once there has been a sync, a replica may have its offset from this run, but none beyond the stream's end.
        let is_lost = is_in_time && start.offset < Some(claim.offset) && (is_unsynced || end < claim.offset);
        if is_lost && claim.is_candidate {
            start.fenced_until_ms = now_ms + FENCE_MS;
        }
        is_lost
    }

    /// Whether this primary must refuse clients, since a replica that has more is waiting to replace it.
    pub fn is_fenced(&self, now_ms: u64) -> bool {
        self.start.is_some_and(|start| now_ms < start.fenced_until_ms)
    }

    /// What to ask the primary before syncing from it. Nothing, if this replica would follow it anyway.
    pub fn claim(&self, now_ms: u64) -> Option<Claim> {
        let follower = self.follower.as_ref().filter(|follower| follower.standing == Standing::Synced)?;
        let is_candidate = self.oversight == Oversight::Candidate;
        let has_given_up = follower.hold.is_some_and(|hold| {
            let held_ms = now_ms.saturating_sub(hold.since_ms);
            !is_candidate && held_ms >= BYSTANDER_HOLD_MS || !hold.is_confirmed && held_ms >= UNCONFIRMED_HOLD_MS
        });
        let is_wanted = self.oversight != Oversight::None && self.failover.is_none() && !has_given_up;
        is_wanted.then_some(Claim { offset: follower.last_write, is_candidate })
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
