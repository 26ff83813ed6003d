//! A primary that restarts with less than its replica has: the primary's side.
//!
//! A primary cannot tell by itself what it has lost. So one that sentinels watch keeps a [`Note`] of its replicas, and
//! after a restart serves no data until they have spoken. A claim is judged by how far the files reached in the claim's
//! own history, whatever has been written or synced since.
//!
//! A replica that has more and could be promoted *fences* the primary. That keeps clients from writes that would be
//! lost, keeps other replicas from syncing, and makes it count as down to any sentinel. Silence does not lift the
//! fence, since a replica falls silent when it is promoted. It ends with a demotion, when an operator accepts the loss,
//! or when each of those replicas has come back without its claim.

use super::{Address, Claim, Flavor, Id, Machine, Note, Oversight, Position, Ruling};

/// How long after its start a primary waits for the replicas that it has had.
const AWAIT_MS: u64 = 5000;

/// A replica that holds repeats its claim twice a second. After this long, it has been promoted or is away.
const CLAIM_LIFE_MS: u64 = 5000;

/// How long a primary that takes writes can be found to have lost data. Later, its own writes count for more.
const CLAIM_PERIOD_MS: u64 = 60_000;

/// How long a server counts as watched after the last sentinel has gone. They come and go with each change of role.
const SENTINEL_MEMORY_MS: u64 = 30_000;

/// How long a primary remembers a replica that has gone.
const REPLICA_MEMORY_MS: u64 = 60_000;

const MOST_REPLICAS: usize = 1024;
const MOST_HISTORIES: usize = 32;

/// Why a primary serves no data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Closure {
    /// It has just started, and some of its replicas have yet to speak.
    AwaitingReplicas,
    /// It is fenced, and must look down so that it is replaced.
    Claimed,
    /// It is fenced, but the claims have stopped. It must look alive, since Redis's sentinels demote no other server.
    Abandoned,
}

/// How much this primary has of a history that it has given to replicas.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    Nothing,
    UpTo(u64),
    /// There has been no restart since.
    All,
}

/// How a server began that has been a primary ever since.
#[derive(Clone, Debug)]
pub(super) struct Start {
    /// How far its files reached, if they said.
    pub offset: Option<u64>,
    at_ms: u64,
    awaited: Vec<Address>,
    /// The replicas that fence it.
    claimants: Vec<Address>,
    claimed_ms: u64,
    /// Its data counts from here on, whatever a replica has.
    is_settled: bool,
}

/// What a server gathers for its next start.
#[derive(Default)]
pub(super) struct Memory {
    watched_until_ms: u64,
    /// A primary's replicas that can claim, and when each was last connected.
    replicas: Vec<(Address, u64)>,
    histories: Vec<(Id, Reach)>,
}

impl<L: PartialEq> Machine<L> {
    /// The server has loaded its files, and begins to serve. `note` is the last of its previous run.
    pub fn start(&mut self, note: Note, now_ms: u64) {
        if note.is_watched {
            self.memory.watched_until_ms = now_ms + SENTINEL_MEMORY_MS;
        }
        if self.follower.is_some() {
            return;
        }
        let offset = self.shared_offset();
        let most = offset.map_or(Reach::Nothing, Reach::UpTo);
        self.memory.histories = note.histories.into_iter().map(|(id, reach)| (id, reach.min(most))).collect();
        self.memory.replicas = note.replicas.iter().map(|replica| (replica.clone(), now_ms)).collect();
        let (awaited, claimants) = (note.replicas, note.claimants);
        self.start = Some(Start { offset, at_ms: now_ms, awaited, claimants, claimed_ms: now_ms, is_settled: false });
    }

    /// What the next start should know. It is empty for a server that is neither watched nor fenced.
    pub fn note(&self, now_ms: u64) -> Note {
        let is_watched = self.is_watched(now_ms);
        if !is_watched && !self.is_fenced() {
            return Note::default();
        }
        Note {
            is_watched,
            replicas: self.memory.replicas.iter().map(|(address, _)| address.clone()).collect(),
            claimants: self.start.as_ref().map_or(Vec::new(), |start| start.claimants.clone()),
            histories: self.memory.histories.clone(),
        }
    }

    pub fn is_watched(&self, now_ms: u64) -> bool {
        now_ms < self.memory.watched_until_ms
    }

    /// To be called several times a second. `is_unwritten` says that the data has not changed since the start.
    pub fn observe(&mut self, has_sentinel: bool, is_unwritten: bool, now_ms: u64) {
        // Whatever has taken the primary away may have taken the sentinels too.
        let is_in_outage = self.is_fenced() || self.follower.as_ref().is_some_and(|follower| !follower.is_up());
        if has_sentinel || is_in_outage && self.memory.watched_until_ms > 0 {
            self.memory.watched_until_ms = now_ms + SENTINEL_MEMORY_MS;
        } else if !self.is_watched(now_ms) {
            self.memory.watched_until_ms = 0;
        }
        if self.follower.is_some() {
            return;
        }
        self.remember_replicas(now_ms);
        let is_old = self.start.as_ref().is_some_and(|start| now_ms >= start.at_ms + CLAIM_PERIOD_MS);
        if is_old && !is_unwritten && !self.is_fenced() {
            self.settle();
        }
    }

    fn remember_replicas(&mut self, now_ms: u64) {
        let known = &mut self.memory.replicas;
        for replica in self.replicas.all().iter().filter(|replica| replica.profile.flavor == Flavor::Ruddle) {
            let address = replica.address();
            if let Some((_, seen_ms)) = known.iter_mut().find(|(other, _)| *other == address) {
                *seen_ms = now_ms;
            } else if known.len() < MOST_REPLICAS {
                known.push((address, now_ms));
            }
        }
        known.retain(|(_, seen_ms)| now_ms < seen_ms + REPLICA_MEMORY_MS);
    }

    /// A replica is about to get the current history.
    pub(super) fn remember_history(&mut self) {
        let (id, is_primary) = (self.history().id, self.follower.is_none());
        let histories = &mut self.memory.histories;
        if is_primary && histories.iter().all(|(known, _)| *known != id) {
            histories.truncate(MOST_HISTORIES - 1);
            histories.insert(0, (id, Reach::All));
        }
    }

    /// The server has become a replica.
    pub(super) fn forget_start(&mut self) {
        self.start = None;
        self.memory = Memory { watched_until_ms: self.memory.watched_until_ms, ..Memory::default() };
    }

    /// The data counts as it is, whatever a replica has.
    pub fn settle(&mut self) {
        if let Some(start) = &mut self.start {
            start.is_settled = true;
            start.awaited.clear();
            start.claimants.clear();
            self.memory.histories.retain(|&(_, reach)| reach == Reach::All);
        }
    }

    /// An operator wants this primary to serve the data that it has. Returns whether it was closed.
    pub fn accept_loss(&mut self, now_ms: u64) -> bool {
        let is_closed = self.closure(now_ms).is_some();
        if is_closed {
            self.settle();
        }
        is_closed
    }

    /// Lifts a fence whose claims have stopped. That is for a cluster, which tells a primary of its successor by itself.
    pub fn forget_stopped_claims(&mut self, now_ms: u64) {
        if let Some(start) = self.start.as_mut().filter(|start| now_ms >= start.claimed_ms + CLAIM_LIFE_MS) {
            start.claimants.clear();
        }
    }

    pub fn hear_claim(&mut self, replica: &Address, claim: Claim, now_ms: u64) -> Ruling {
        let ruling = self.judge(claim.position);
        if let Some(start) = &mut self.start {
            start.awaited.retain(|awaited| awaited != replica);
            if ruling != Ruling::Lost {
                start.claimants.retain(|claimant| claimant != replica);
            } else if claim.oversight == Oversight::Candidate {
                start.claimed_ms = now_ms;
                if !start.claimants.contains(replica) && start.claimants.len() < MOST_REPLICAS {
                    start.claimants.push(replica.clone());
                }
            }
        }
        ruling
    }

    /// A replica has begun a handshake in which it will not hold: it has no data, or has been told to give it up.
    pub fn hear_no_claim(&mut self, replica: &Address) {
        if let Some(start) = &mut self.start {
            start.awaited.retain(|awaited| awaited != replica);
            start.claimants.retain(|claimant| claimant != replica);
        }
    }

    fn judge(&self, claimed: Position) -> Ruling {
        let reach = self.memory.histories.iter().find(|(id, _)| *id == claimed.id).map(|&(_, reach)| reach);
        let is_of_this_run = reach == Some(Reach::All) || self.history().includes(claimed);
        if is_of_this_run && claimed.offset <= self.offset() {
            return Ruling::Intact;
        }
        let Some(start) = &self.start else { return Ruling::Unsure };
        if self.loaded.is_some_and(|loaded| loaded.id == claimed.id && claimed.offset <= loaded.offset) {
            return Ruling::Intact;
        }
        // An unknown history came before or after that of the files, and offsets go on from one to the next.
        let reach = reach.unwrap_or(start.offset.map_or(Reach::Nothing, Reach::UpTo));
        if reach < Reach::UpTo(claimed.offset) && !start.is_settled { Ruling::Lost } else { Ruling::Unsure }
    }

    /// Whether a replica has been found to have writes that this primary has lost.
    pub fn is_fenced(&self) -> bool {
        self.start.as_ref().is_some_and(|start| !start.claimants.is_empty())
    }

    /// Whether this primary must refuse commands on data, and syncs.
    pub fn closure(&self, now_ms: u64) -> Option<Closure> {
        let start = self.start.as_ref()?;
        if start.claimants.is_empty() {
            (!start.awaited.is_empty() && now_ms < start.at_ms + AWAIT_MS).then_some(Closure::AwaitingReplicas)
        } else if now_ms < start.claimed_ms + CLAIM_LIFE_MS {
            Some(Closure::Claimed)
        } else {
            Some(Closure::Abandoned)
        }
    }
}
