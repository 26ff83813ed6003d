//! What Ruddle's nodes tell each other in a heartbeat beyond what Redis's do. Other servers are never sent it.

use ruddle_resp::Slot;

use super::packet::Header;
use super::{Cluster, Flags, Id};

/// How far a move has come, as one side sees it. In the order of their numbers on the bus.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Migrating,
    Importing,
    Given,
    Taken,
}

impl Stage {
    /// With the names that `nodes.conf` has for them.
    pub const ALL: [(Self, &str); 4] = [
        (Self::Migrating, "migrating"),
        (Self::Importing, "importing"),
        (Self::Given, "given"),
        (Self::Taken, "taken"),
    ];
}

/// A run of slots that go to one node, or come from it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Move {
    pub first: Slot,
    pub last: Slot,
    pub stage: Stage,
    pub peer: Id,
}

impl Move {
    pub fn slots(&self) -> impl Iterator<Item = Slot> + use<> {
        (self.first.index()..=self.last.index()).filter_map(Slot::new)
    }
}

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Status: u16 {
        /// The receiver is the sender's replica, and is told all its moves. Others hear only of what they are given.
        const ALL_MOVES = 1;
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Report {
    pub status: Status,
    /// Of the sender's moves.
    pub version: u64,
    /// From a replica, the version of its primary's moves that it has saved.
    pub copied_version: u64,
    pub moves: Vec<Move>,
}

impl Cluster {
    pub(super) fn report_for(&self, receiver: Id) -> Report {
        let is_my_replica = self.nodes[&receiver].primary == Some(self.myself);
        let is_told = |run: &&Move| is_my_replica || run.stage == Stage::Given && run.peer == receiver;
        let (mut status, mut moves) = (Status::empty(), Vec::new());
        if self.me().is(Flags::PRIMARY) {
            status.set(Status::ALL_MOVES, is_my_replica);
            moves.extend(self.moves.told.iter().filter(is_told));
        }
        Report { status, version: self.moves.version, copied_version: self.moves.copied_version, moves }
    }

    /// Whether a later heartbeat has come on the other link. After a while, a lower version is that of a new process.
    pub(super) fn is_overtaken(&mut self, sender: Id, report: &Report) -> bool {
        let (version, since) = self.nodes[&sender].version;
        let is_overtaken = report.version < version && self.age(since) < self.patience();
        if !is_overtaken && report.version != version {
            self.nodes[&sender].version = (report.version, self.now);
        }
        is_overtaken
    }

    pub(super) fn on_report(&mut self, header: &Header, report: &Report) {
        let (sender, is_my_replica) = (header.sender, header.primary == Some(self.myself));
        self.nodes[&sender].copied_version = if is_my_replica { report.copied_version } else { 0 };
        if header.primary.is_some() {
            return;
        }
        // Between primaries without slots, no claim says which has replaced the other.
        let (node, head) = (&self.nodes[&sender], self.head_of(self.me()));
        if node.shard == head.shard && node.epoch > head.epoch && head.is(Flags::PRIMARY) && head.slots.is_empty() {
            self.follow(sender);
        }
        if self.me().primary == Some(sender) && report.status.contains(Status::ALL_MOVES) {
            self.copy_moves(sender, report);
        } else if self.me().is(Flags::PRIMARY) && !report.moves.is_empty() {
            self.accept_slots(sender, report);
        }
    }
}
