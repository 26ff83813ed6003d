//! How a replica takes the place of its primary.
//!
//! It opens a new epoch, and needs the votes of a majority of the primaries that have slots. Each of those votes once in
//! an epoch, so an epoch has one winner at most. The winner claims its primary's slots under that epoch.

use std::collections::BTreeSet;

use super::packet::{Body, Header, Kind, Marks};
use super::{Cluster, Flags, Id, Node};

/// The bounds of a tenth of the node timeout, in which the news of the failure reaches the voters. Up to as much again
/// is added by chance, so that candidates seldom tie.
const DELAY_MS: [u64; 2] = [250, 500];
/// For each replica that has more of the data.
const RANK_DELAY_MS: u64 = 1000;
/// For each other failed primary that is to be replaced first. Two elections in one epoch split the votes, and one that
/// fails is repeated only after four node timeouts.
const QUEUE_DELAY_MS: u64 = 500;
const MIN_DURATION_MS: u64 = 2000;

pub(super) struct Election {
    /// When votes are asked for, if this is the best replica.
    due_at: u64,
    rank: u64,
    place_in_queue: u64,
    /// Once votes have been asked for.
    epoch: Option<u64>,
    votes: BTreeSet<Id>,
}

impl Election {
    fn starts_at(&self) -> u64 {
        self.due_at + self.rank * RANK_DELAY_MS + self.place_in_queue * QUEUE_DELAY_MS
    }
}

impl Cluster {
    /// Takes the next step towards replacing the primary, if there is cause to.
    pub(super) fn campaign(&mut self) {
        let is_manual = self.may_take_over();
        let is_wanted =
            |primary: &&Node| is_manual || primary.is(Flags::FAILED) && self.may_stand() || self.must_succeed();
        let Some(primary) = self.primary().filter(is_wanted).filter(|_| self.has_work()) else { return };
        let primary = primary.id;
        let duration = self.timeouts(2).max(MIN_DURATION_MS);
        let is_leaving = |node: &Node| node.is(Flags::FAILED) || !self.resignation_of(node).is_empty();
        let is_ahead = |node: &&Node| is_leaving(node) && node.serves() && node.id < primary;
        let (rank, place_in_queue) =
            if is_manual { (0, 0) } else { (self.rank(primary), self.nodes().filter(is_ahead).count() as u64) };

        let mut election = match self.election.take() {
            Some(election) if self.age(election.starts_at()) / 2 <= duration => election,
            _ => {
                let least = (self.settings.node_timeout_ms / 10).clamp(DELAY_MS[0], DELAY_MS[1]);
                let delay = if is_manual { 0 } else { least + self.rng.u64(..least) };
                let election =
                    Election { due_at: self.now + delay, rank, place_in_queue, epoch: None, votes: BTreeSet::new() };
                let (total, offset) = (election.starts_at() - self.now, self.replication.offset);
                tracing::info!("Start of election delayed for {total} milliseconds (rank #{rank}, offset {offset}).");
                // The other replicas rank themselves by this one's offset.
                self.announce(|node| node.primary == Some(primary));
                election
            }
        };
        if election.epoch.is_none() {
            election.rank = election.rank.max(rank);
            election.place_in_queue = election.place_in_queue.max(place_in_queue);
        }
        if self.now >= election.starts_at() && self.age(election.starts_at()) <= duration {
            match election.epoch {
                None => {
                    self.see_epoch(self.current_epoch.saturating_add(1));
                    // It stands for itself, and so has no vote to give in this epoch once it has won.
                    (election.epoch, self.last_vote_epoch) = (Some(self.current_epoch), self.current_epoch);
                    tracing::info!("Starting a failover election for epoch {}.", self.current_epoch);
                    self.broadcast(Kind::VoteRequest, Body::Empty);
                }
                Some(epoch) if election.votes.len() >= self.majority() => {
                    tracing::info!("Failover election won: I'm the new master, in epoch {epoch}.");
                    self.me_mut().epoch = self.me().epoch.max(epoch);
                    return self.replace_primary(primary);
                }
                Some(_) => {}
            }
        }
        self.election = Some(election);
    }

    /// Whether this node's shard has slots, or the first keys of some, so that its primary is worth replacing.
    pub(super) fn has_work(&self) -> bool {
        self.head_of(self.me()).serves() || self.is_importing()
    }

    /// Whether the settings and the age of its data let this replica take over by itself.
    pub(super) fn may_stand(&self) -> bool {
        // It takes the node timeout to notice any failure, which is not held against the replica.
        let age = self.replication.data_age_ms.map(|age| age.saturating_sub(self.settings.node_timeout_ms));
        let is_fresh = self.settings.max_data_age_ms.is_none_or(|max| age.is_some_and(|age| age <= max));
        is_fresh && self.has_synced() && !self.settings.no_failover
    }

    fn rank(&self, primary: Id) -> u64 {
        let rivals = self.replicas_of(primary).filter(|node| !node.is(Flags::NO_FAILOVER | Flags::FAILED));
        rivals.filter(|rival| rival.offset > self.replication.offset).count() as u64
    }

    pub(super) fn replace_primary(&mut self, primary: Id) {
        self.make_primary(self.myself);
        self.assign(&self.nodes[&primary].slots.clone(), Some(self.myself));
        self.drop_finished_transfers();
        self.fitness.change_role();
        self.fitness.has_foreign_data = false;
        (self.election, self.handover) = (None, None);
        self.announce(|_| true);
    }

    /// An election in an epoch that another replica has won is lost, and need not run out before the next.
    pub(super) fn concede(&mut self, epoch: u64) {
        self.election.take_if(|election| election.epoch == Some(epoch));
    }

    pub(super) fn on_vote(&mut self, header: &Header) {
        if let Some(election) = &mut self.election
            && election.epoch.is_some_and(|epoch| header.current_epoch >= epoch)
            && self.nodes[&header.sender].serves()
        {
            election.votes.insert(header.sender);
        }
    }

    pub(super) fn on_vote_request(&mut self, header: &Header) {
        if !self.me().serves() {
            return;
        }
        let candidate = &self.nodes[&header.sender];
        match self.consider(header) {
            Err(reason) => {
                tracing::warn!("Failover auth denied to {candidate} for epoch {}: {reason}", header.current_epoch);
                self.correct(header);
            }
            Ok(primary) => {
                tracing::info!("Failover auth granted to {candidate} for epoch {}", self.current_epoch);
                self.last_vote_epoch = self.current_epoch;
                self.saved_version += 1;
                self.nodes[&primary].voted_at = Some(self.now);
                self.has_vote_to_send = true;
                self.send_to(header.sender, Kind::Vote, Body::Empty);
            }
        }
    }

    /// The primary that the candidate may replace, or why it may not.
    fn consider(&self, request: &Header) -> Result<Id, &'static str> {
        let is_manual = request.marks.contains(Marks::MANUAL);
        let primary = self.nodes[&request.sender].primary.filter(|&primary| request.primary == Some(primary));
        let primary = &self.nodes[&primary.ok_or("I don't know its master")?];
        let is_down = primary.is(Flags::FAILED) || primary.id == self.myself && self.has_resigned();
        // Ruddle's own replicas know whether they have synced. Redis's stand without if their validity factor is 0.
        let has_nothing = !self.nodes[&request.sender].is_ruddle && request.offset == 0 && primary.offset > 0;
        if request.current_epoch < self.current_epoch {
            Err("a later epoch has begun")
        } else if self.last_vote_epoch >= self.current_epoch {
            Err("already voted for that epoch")
        } else if !is_manual && !is_down {
            Err("its master is up")
        } else if !is_manual && has_nothing {
            Err("it has never had its master's data")
        } else if !is_manual && primary.voted_at.is_some_and(|then| self.age(then) < self.timeouts(2)) {
            Err("voted about its master a moment ago")
        } else if !self.held_from(request.epoch.saturating_add(1)).shared_with(&request.slots).is_empty() {
            Err("some of its slots have a newer epoch")
        } else {
            Ok(primary.id)
        }
    }
}
