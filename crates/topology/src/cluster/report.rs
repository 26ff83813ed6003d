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
        /// The sender is still loading its files, so the rest says nothing yet.
        const STARTING = 1 << 1;
        /// A replica that has had its shard's data.
        const SYNCED = 1 << 2;
        /// A replica that would stand for election, and whose disk works.
        const READY = 1 << 3;
        /// A primary that asks to be replaced, since it has restarted with less than a replica has.
        const LOST_DATA = 1 << 4;
        /// A primary that asks to be replaced, since its disk takes no writes.
        const STALLED = 1 << 5;
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Report {
    pub status: Status,
    /// Of the sender's moves.
    pub version: u64,
    /// From a replica, the version of its primary's moves that it has saved.
    pub copied_version: u64,
    /// From a replica, the offset after which its data has not changed.
    pub last_write: u64,
    pub moves: Vec<Move>,
}

impl Cluster {
    pub(super) fn report_for(&self, receiver: Id) -> Report {
        let is_my_replica = self.nodes[&receiver].primary == Some(self.myself);
        let is_told = |run: &&Move| is_my_replica || run.stage == Stage::Given && run.peer == receiver;
        let (mut status, mut moves) = (self.status(), Vec::new());
        if self.me().is(Flags::PRIMARY) {
            status.set(Status::ALL_MOVES, is_my_replica);
            moves.extend(self.moves.told.iter().filter(is_told));
        }
        let (version, copied_version) = (self.moves.version, self.moves.copied_version);
        Report { status, version, copied_version, last_write: self.replication.data_offset.unwrap_or(0), moves }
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
        let node = &mut self.nodes[&sender];
        node.copied_version = if is_my_replica { report.copied_version } else { 0 };
        (node.status, node.last_write) = (Some(report.status), report.last_write);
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
