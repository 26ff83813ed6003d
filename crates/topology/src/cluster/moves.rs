//! Slots that move between shards, and how a move outlives a failover of either side.
//!
//! A primary tells its replicas all its moves in each heartbeat. They save them, and the one that takes over goes on
//! with them. The other side then deals with that successor.
//!
//! An operator ends a move on the two sides separately, and a failover or a claim that was still under way can undo
//! either half. So each side remembers the ending until the whole other shard has shown that it knows of it:
//!
//! - The source offers the slot to the target, which takes it if it has not got it. So no slot is left without an owner.
//! - A target that loses the slot to the source again goes back to importing it, and keeps the keys.

use std::collections::{BTreeMap, BTreeSet};

use ruddle_resp::Slot;

use super::packet::{Header, Kind};
use super::report::{Move, Report, Stage};
use super::{Cluster, Flags, Id, Node, SlotSet, Transfer};

/// The end of a move, which the other side may not know of yet.
pub(super) struct Ending {
    /// [`Stage::Given`] or [`Stage::Taken`].
    stage: Stage,
    peer: Id,
    /// The nodes of the peer's shard whose last heartbeat agreed with it.
    informed: BTreeSet<Id>,
}

#[derive(Default)]
pub(super) struct Moves {
    pub endings: BTreeMap<Slot, Ending>,
    /// The transfers and endings as other nodes are told them.
    pub told: Vec<Move>,
    /// Grows with each change to those. It starts at the time, so that it also grows over a restart.
    pub version: u64,
    /// On a replica, the version of its primary's moves that it has.
    pub copied_version: u64,
    /// The saved version of the cluster when the moves were last reviewed.
    reviewed: u64,
}

impl Moves {
    pub fn new(now: u64) -> Self {
        Self { version: now, ..Self::default() }
    }

    pub fn end(&mut self, slot: Slot, stage: Stage, peer: Id) {
        self.endings.insert(slot, Ending { stage, peer, informed: BTreeSet::new() });
    }

    pub fn forget_peer(&mut self, id: Id) {
        self.endings.retain(|_, ending| ending.peer != id);
    }
}

impl Cluster {
    /// Whether each replica that can be told has saved this primary's moves as they are.
    pub fn replicas_know_moves(&self) -> bool {
        let is_listening = |node: &&Node| node.is_ruddle && !node.is(Flags::UNREACHABLE);
        let mut told = self.replicas_of(self.myself).filter(is_listening).filter(|node| self.open_link(node).is_some());
        told.all(|node| node.copied_version == self.moves.version)
    }

    /// The transfers and the endings, in runs of slots.
    pub(super) fn list_moves(&self) -> Vec<Move> {
        let open = self.transfers.iter().map(|(&slot, &transfer)| match transfer {
            Transfer::MigratingTo(peer) => (slot, Stage::Migrating, peer),
            Transfer::ImportingFrom(peer) => (slot, Stage::Importing, peer),
        });
        let ended = self.moves.endings.iter().map(|(&slot, ending)| (slot, ending.stage, ending.peer));
        let mut moves = Vec::<Move>::new();
        for (slot, stage, peer) in open.chain(ended) {
            match moves.last_mut() {
                Some(run) if (run.stage, run.peer, run.last.index() + 1) == (stage, peer, slot.index()) => {
                    run.last = slot;
                }
                _ => moves.push(Move { first: slot, last: slot, stage, peer }),
            }
        }
        moves
    }

    pub(super) fn add_move(&mut self, run: Move) {
        for slot in run.slots() {
            match run.stage {
                Stage::Migrating => _ = self.transfers.insert(slot, Transfer::MigratingTo(run.peer)),
                Stage::Importing => _ = self.transfers.insert(slot, Transfer::ImportingFrom(run.peer)),
                Stage::Given | Stage::Taken => self.moves.end(slot, run.stage, run.peer),
            }
        }
    }

    pub(super) fn clear_moves(&mut self) {
        self.transfers.clear();
        self.moves.endings.clear();
    }

    /// Drops the moves with nodes that are not known, as a file may name them.
    pub(super) fn drop_moves_with_strangers(&mut self) {
        self.transfers.retain(|_, transfer| self.nodes.contains_key(transfer.peer()));
        self.moves.endings.retain(|_, ending| self.nodes.contains_key(&ending.peer));
    }

    /// On a replica, takes over what its primary has reported.
    pub(super) fn copy_moves(&mut self, primary: Id, report: &Report) {
        let is_known = |run: &Move| self.node(run.peer).is_some_and(|peer| !peer.is(Flags::HANDSHAKE));
        let moves: Vec<_> = report.moves.iter().copied().filter(is_known).collect();
        if moves != self.list_moves() {
            self.clear_moves();
            moves.iter().for_each(|&run| self.add_move(run));
            self.changed();
        }
        // Were this replica to take over, it must not claim what its primary has given away.
        for run in moves.iter().filter(|run| run.stage == Stage::Given) {
            let given = self.nodes[&primary].slots.shared_with(&run.slots().collect());
            if !given.is_empty() && self.nodes[&run.peer].is(Flags::PRIMARY) {
                self.assign(&given, Some(run.peer));
            }
        }
        if moves.len() == report.moves.len() && self.moves.copied_version != report.version {
            self.moves.copied_version = report.version;
            self.send_heartbeat_to(primary, Kind::Pong);
        }
    }

    /// On a primary, takes the slots that `source` has given it and that are still with that shard, or with nobody.
    pub(super) fn accept_slots(&mut self, source: Id, report: &Report) {
        let offered = report.moves.iter().filter(|run| run.stage == Stage::Given && run.peer == self.myself);
        let mut offered = offered.flat_map(Move::slots).collect::<SlotSet>().without(&self.me().slots);
        let shard = self.nodes[&source].shard;
        for node in self.nodes().filter(|node| node.shard != shard && !self.is_predecessor(node)) {
            offered.remove_all(&node.slots);
        }
        if !offered.is_empty() {
            tracing::info!("Taking the slots{offered}, which {} has given to me", self.nodes[&source]);
            offered.iter().for_each(|slot| self.moves.end(slot, Stage::Taken, source));
            self.take_slots(&offered);
        }
    }

    fn take_slots(&mut self, slots: &SlotSet) {
        self.transfers.retain(|&slot, _| !slots.contains(slot));
        self.assign(slots, Some(self.myself));
        self.announce(|_| true);
    }

    /// Whether this node has replaced `node` as the primary of their shard.
    fn is_predecessor(&self, node: &Node) -> bool {
        node.shard == self.me().shard && node.epoch < self.me().epoch
    }

    /// The claim of another node has won these slots, which this node's shard had or had given away.
    pub(super) fn on_slots_won(&mut self, claimant: Id, won: &SlotSet) {
        let (shard, is_my_primary) = (self.nodes[&claimant].shard, self.me().primary == Some(claimant));
        let affected = self.moves.endings.iter().filter(|(slot, _)| won.contains(**slot));
        let affected: Vec<_> = affected.map(|(&slot, ending)| (slot, ending.stage, ending.peer)).collect();
        for (slot, stage, peer) in affected {
            if stage == Stage::Taken && self.nodes[&peer].shard == shard && shard != self.me().shard {
                tracing::warn!("Slot {slot} is back with {}. Importing it again", self.nodes[&claimant]);
                self.moves.endings.remove(&slot);
                self.transfers.insert(slot, Transfer::ImportingFrom(claimant));
            } else if stage == Stage::Given && is_my_primary {
                self.moves.endings.remove(&slot);
            }
        }
    }

    pub(super) fn is_importing(&self) -> bool {
        self.transfers.values().any(|transfer| matches!(transfer, Transfer::ImportingFrom(_)))
    }

    /// A replica that takes over may know better than its copy of the moves who has a slot.
    pub(super) fn drop_finished_transfers(&mut self) {
        let mine = &self.nodes[&self.myself].slots;
        self.transfers.retain(|&slot, transfer| mine.contains(slot) == matches!(transfer, Transfer::MigratingTo(_)));
    }

    /// Notes which endings the sender of a heartbeat knows of.
    pub(super) fn note_informed(&mut self, header: &Header) {
        let shard = self.nodes[&header.sender].shard;
        for (&slot, ending) in &mut self.moves.endings {
            if self.nodes[&ending.peer].shard == shard {
                match header.slots.contains(slot) == (ending.stage == Stage::Given) {
                    true => ending.informed.insert(header.sender),
                    false => ending.informed.remove(&header.sender),
                };
            }
        }
    }

    /// Brings the moves in line with whatever has changed, and tells those whom they concern.
    pub(super) fn review_moves(&mut self) {
        if self.moves.reviewed == self.saved_version {
            return;
        }
        if self.me().is(Flags::PRIMARY) {
            self.turn_to_successors();
            self.take_imports_of_predecessor();
        }
        let moves = self.list_moves();
        self.moves.reviewed = self.saved_version;
        if moves != self.moves.told {
            self.moves.told = moves;
            self.moves.version = self.now.max(self.moves.version + 1);
            if self.me().is(Flags::PRIMARY) {
                let offers = self.moves.told.iter().filter(|run| run.stage == Stage::Given);
                let (myself, targets) = (self.myself, offers.map(|run| run.peer).collect::<BTreeSet<_>>());
                self.announce(|node| node.primary == Some(myself) || targets.contains(&node.id));
            }
        }
    }

    /// Has each move name the node that leads the other shard.
    fn turn_to_successors(&mut self) {
        let open = self.transfers.values_mut().map(|transfer| *transfer.peer());
        let peers: BTreeSet<_> = open.chain(self.moves.endings.values().map(|ending| ending.peer)).collect();
        for former in peers {
            let node = &self.nodes[&former];
            if node.serves() && !node.is(Flags::FAILED) {
                continue;
            }
            let shard = node.shard;
            let primaries = self.nodes().filter(|node| node.shard == shard && node.is(Flags::PRIMARY));
            let leader = primaries.max_by_key(|node| (node.epoch, node.id == former)).map(|node| node.id);
            let Some(leader) = leader.filter(|&leader| leader != former && shard != self.me().shard) else { continue };
            let open = self.transfers.values_mut().map(Transfer::peer);
            let peers = open.chain(self.moves.endings.values_mut().map(|ending| &mut ending.peer));
            peers.filter(|peer| **peer == former).for_each(|peer| *peer = leader);
            self.changed();
        }
    }

    /// The former primary may have ended an import just as it was replaced. The slot's keys are here as well.
    fn take_imports_of_predecessor(&mut self) {
        let is_left_behind = |slot| self.owner(slot).is_some_and(|owner| self.is_predecessor(owner));
        let is_inbound = |run: &&Move| {
            matches!(run.stage, Stage::Importing | Stage::Taken) && self.nodes[&run.peer].shard != self.me().shard
        };
        let mut slots = SlotSet::default();
        for run in self.list_moves().iter().filter(is_inbound) {
            slots.add_all(&run.slots().filter(|&slot| is_left_behind(slot)).collect());
        }
        if !slots.is_empty() {
            self.take_slots(&slots);
        }
    }

    /// On a primary, forgets the endings that the other side knows of.
    pub(super) fn tend_endings(&mut self) {
        if self.moves.endings.is_empty() || self.me().is(Flags::REPLICA) {
            return;
        }
        let peers: BTreeSet<_> = self.moves.endings.values().map(|ending| ending.peer).collect();
        for peer in peers {
            self.tend_endings_with(peer);
        }
    }

    fn tend_endings_with(&mut self, peer: Id) {
        let (me, shard) = (self.me(), self.nodes[&peer].shard);
        let side: Vec<_> = self.nodes().filter(|node| node.shard == shard && node.id != me.id).collect();
        let may_claim = |node: &&&Node| node.id == peer && node.is(Flags::PRIMARY) || !node.is(Flags::FAILED);
        // Until this node's claim is the newer one, those who have not heard the source give the slot up ignore it.
        let is_outranked = side.iter().any(|node| node.is(Flags::PRIMARY) && node.epoch >= me.epoch);
        let mut elsewhere = SlotSet::default();
        self.nodes().filter(|node| node.shard != shard).for_each(|node| elsewhere.add_all(&node.slots));

        let (mut over, mut has_given, mut needs_epoch) = (Vec::new(), false, false);
        let mut over_with_epoch = Vec::new();
        for (&slot, ending) in self.moves.endings.iter().filter(|(_, ending)| ending.peer == peer) {
            let is_known = side.iter().filter(may_claim).all(|node| ending.informed.contains(&node.id));
            let is_given = ending.stage == Stage::Given;
            let has_moved_on = if is_given { elsewhere.contains(slot) } else { !me.slots.contains(slot) };
            if has_moved_on || is_known && (is_given || !is_outranked) {
                over.push(slot);
                has_given |= is_given;
            } else if !is_given && is_outranked && ending.informed.contains(&peer) {
                needs_epoch = true;
                over_with_epoch.extend(is_known.then_some(slot));
            }
        }
        // A new epoch would also win back a slot on its way out that its target has just taken, and Redis then drops the keys.
        let is_migrating = self.transfers.values().any(|transfer| matches!(transfer, Transfer::MigratingTo(_)));
        if needs_epoch && !is_migrating && self.is_undisputed() {
            self.take_new_epoch();
            self.announce(|_| true);
            over.append(&mut over_with_epoch);
        }
        if !over.is_empty() {
            over.iter().for_each(|slot| _ = self.moves.endings.remove(slot));
            self.changed();
        }
        let is_idle = self.me().slots.is_empty() && self.moves.endings.is_empty() && !self.is_importing();
        if has_given && is_idle && self.settings.allow_replica_migration && self.nodes[&peer].is(Flags::PRIMARY) {
            self.follow(peer);
        }
    }

    /// Whether this primary can tell that it has not been replaced. Otherwise a new epoch would win back all its slots.
    fn is_undisputed(&self) -> bool {
        let agrees = |node: &Node| match node.is_ruddle {
            true => node.is(Flags::FAILED) || node.copied_version == self.moves.version,
            false => !node.is(Flags::SUSPECTED),
        };
        self.is_in_touch() && !self.pause() && self.replicas_of(self.myself).all(agrees)
    }
}
