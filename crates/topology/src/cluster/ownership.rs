//! Roles, slots and epochs.
//!
//! Each primary claims its slots under an epoch, and everyone gives a slot to the claim with the greatest. Epochs are
//! made unique, so all nodes that have heard the same claims agree, in whichever order they heard them.

use super::packet::{Body, Header, Kind};
use super::{Cluster, Flags, Id, Node, SlotSet};

impl Cluster {
    /// Takes in what a heartbeat says about its sender.
    pub(super) fn on_self_description(&mut self, header: &Header) {
        let sender = header.sender;
        let node = &mut self.nodes[&sender];
        if node.is(Flags::NO_FAILOVER) != header.flags.contains(Flags::NO_FAILOVER) {
            node.flags.toggle(Flags::NO_FAILOVER);
            self.changed();
        }
        match header.primary {
            None => self.on_claim(sender, header.epoch, &header.slots),
            Some(_) if self.is_from_before_promotion(header) => return,
            Some(primary) => self.on_following(header, primary),
        }
        self.follow_head_of_chain();
        self.correct(header);
        if header.primary.is_none() {
            self.resolve_collision(header);
        }
    }

    /// A node's last packet as a replica can arrive on one link after its first as a primary has on the other.
    fn is_from_before_promotion(&self, header: &Header) -> bool {
        let node = &self.nodes[&header.sender];
        let is_recent = node.promoted_at.is_some_and(|then| self.age(then) < self.settings.node_timeout_ms);
        is_recent && header.epoch < node.epoch && node.serves()
    }

    fn on_following(&mut self, header: &Header, primary: Id) {
        let (sender, known) = (header.sender, self.node(primary));
        let node = &self.nodes[&sender];
        if node.is(Flags::REPLICA) && node.primary == known.map(|known| known.id) {
            return;
        }
        // A primary that steps down names its successor, which may not have been heard from yet.
        if node.serves() && header.epoch > node.epoch && known.is_some_and(|known| known.primary == Some(sender)) {
            self.on_update(primary, header.epoch, &header.slots);
        }
        self.make_replica(sender, self.nodes.contains_key(&primary).then_some(primary));
        if primary == self.myself && !self.moves.told.is_empty() {
            self.send_heartbeat_to(sender, Kind::Pong);
        }
    }

    /// Another node says that this one's view of `owner` is out of date.
    pub(super) fn on_update(&mut self, owner: Id, epoch: u64, slots: &SlotSet) {
        if self.node(owner).is_some_and(|node| !node.is(Flags::MYSELF | Flags::HANDSHAKE) && node.epoch < epoch) {
            self.see_epoch(epoch);
            self.on_claim(owner, epoch, slots);
        }
    }

    fn on_claim(&mut self, claimant: Id, epoch: u64, claimed: &SlotSet) {
        let predecessor = self.nodes[&claimant].primary;
        if predecessor.is_some() {
            self.concede(epoch);
        }
        self.make_primary(claimant);
        let node = &mut self.nodes[&claimant];
        if epoch > node.epoch {
            node.epoch = epoch;
            self.changed();
        }
        let node = &self.nodes[&claimant];
        // A claim under an earlier epoch has been overtaken, and says nothing about what its sender has given up.
        if epoch == node.epoch && (!self.disowned.is_empty() || *claimed != node.slots) {
            self.disowned.remove_all(&node.slots);
            self.disowned.add_all(&node.slots.without(claimed));
        }
        if *claimed == node.slots {
            return;
        }
        let mut won = claimed.without(&node.slots);
        if !won.is_empty() {
            won.remove_all(&self.held_from(epoch));
        }
        if won.is_empty() {
            return;
        }
        let head = self.head_of(self.me());
        let (head, taken) = (head.id, head.slots.shared_with(&won));
        self.assign(&won, Some(claimant));
        self.on_slots_won(claimant, &won);
        if taken.is_empty() {
            return;
        }
        // A shard that is importing holds keys that exist nowhere else, so it joins no other.
        let may_leave = !self.is_importing() && (taken == *claimed || self.settings.allow_replica_migration);
        let is_successor = predecessor == Some(head) || self.nodes[&claimant].shard == self.nodes[&head].shard;
        if self.nodes[&head].slots.is_empty() && (is_successor || may_leave) {
            self.follow(claimant);
        } else if head == self.myself {
            self.lost.add_all(&taken);
        }
    }

    /// The slots that are claimed under `epoch` or a greater one.
    pub(super) fn held_from(&self, epoch: u64) -> SlotSet {
        let mut held = SlotSet::default();
        self.nodes().filter(|node| node.epoch >= epoch && node.serves()).for_each(|node| held.add_all(&node.slots));
        held.without(&self.disowned)
    }

    /// Tells a node that is behind about a newer claim to its slots.
    pub(super) fn correct(&mut self, header: &Header) {
        let sender = &self.nodes[&header.sender];
        let head = self.head_of(sender);
        if header.slots == head.slots && (header.primary.is_none() || header.epoch >= head.epoch) {
            return;
        }
        let contested = header.slots.without(&self.disowned);
        let is_newer = |node: &&Node| node.id != sender.id && node.epoch > header.epoch && node.serves();
        let owner = self.nodes().filter(is_newer).find(|node| !node.slots.shared_with(&contested).is_empty());
        if let Some(owner) = owner {
            let update =
                Body::Update { owner: owner.id, epoch: owner.epoch, slots: owner.slots.without(&self.disowned) };
            self.send_to(header.sender, Kind::Update, update);
        }
    }

    /// Epochs taken without a vote can be equal. Then the primary with the smaller id takes a new one.
    fn resolve_collision(&mut self, header: &Header) {
        let me = self.me();
        if me.is(Flags::PRIMARY) && me.epoch == header.epoch && me.id < header.sender {
            self.take_new_epoch();
            tracing::debug!("configEpoch collision with node {}, set to {}", header.sender, self.current_epoch);
        }
    }

    /// Makes this node's claim the newest, without a vote.
    pub(super) fn take_new_epoch(&mut self) {
        self.current_epoch = self.current_epoch.saturating_add(1);
        self.me_mut().epoch = self.current_epoch;
        self.changed();
    }

    pub(super) fn see_epoch(&mut self, epoch: u64) {
        if epoch > self.current_epoch {
            self.current_epoch = epoch;
            self.saved_version += 1;
        }
    }

    /// Takes slots from whoever has them, and gives them to `owner`.
    pub(super) fn assign(&mut self, slots: &SlotSet, owner: Option<Id>) {
        let is_first = owner.is_some_and(|id| self.nodes[&id].slots.is_empty());
        let has_replicas = self.nodes().any(|node| node.primary.is_some());
        self.nodes.values_mut().filter(|node| !node.slots.is_empty()).for_each(|node| node.slots.remove_all(slots));
        self.disowned.remove_all(slots);
        if let Some(node) = owner.map(|id| &mut self.nodes[&id]) {
            node.slots.add_all(slots);
            if is_first && has_replicas {
                node.flags.insert(Flags::WANTS_REPLICAS);
            }
        }
        self.changed();
    }

    pub(super) fn make_primary(&mut self, id: Id) {
        let node = &mut self.nodes[&id];
        if !node.is(Flags::PRIMARY) {
            node.flags = (node.flags - Flags::REPLICA) | Flags::PRIMARY;
            if node.primary.take().is_some() {
                node.flags.insert(Flags::WANTS_REPLICAS);
                node.promoted_at = Some(self.now);
            }
            self.changed();
        }
    }

    pub(super) fn make_replica(&mut self, id: Id, primary: Option<Id>) {
        let node = &mut self.nodes[&id];
        node.flags = (node.flags - Flags::PRIMARY - Flags::WANTS_REPLICAS) | Flags::REPLICA;
        self.disowned.remove_all(&std::mem::take(&mut node.slots));
        // A primary whose last replica was moved away on purpose is not to be given another.
        if let Some(former) = std::mem::replace(&mut node.primary, primary)
            && self.replicas_of(former).next().is_none()
        {
            self.nodes[&former].flags.remove(Flags::WANTS_REPLICAS);
        }
        if let Some(primary) = primary {
            self.nodes[&primary].flags.insert(Flags::WANTS_REPLICAS);
            self.set_shard(id, self.nodes[&primary].shard);
        }
        self.changed();
    }

    /// Moves a node into a shard, with all that replicate it.
    pub(super) fn set_shard(&mut self, id: Id, shard: Id) {
        let mut pending = vec![id];
        while let Some(id) = pending.pop() {
            if std::mem::replace(&mut self.nodes[&id].shard, shard) != shard {
                pending.extend(self.replicas_of(id).map(|replica| replica.id));
                self.saved_version += 1;
            }
        }
    }

    /// Makes this node a replica.
    pub(super) fn follow(&mut self, primary: Id) {
        if self.me().primary == Some(primary) {
            return;
        }
        tracing::info!("Reconfiguring myself as a replica of {}", self.nodes[&primary]);
        // A successor in the same shard has the same moves, and will say so.
        let node = &self.nodes[&primary];
        if node.shard != self.me().shard || !node.is_ruddle {
            self.clear_moves();
        }
        self.fitness.has_foreign_data |= self.nodes[&primary].shard != self.me().shard;
        self.fitness.change_role();
        self.moves.copied_version = 0;
        self.make_replica(self.myself, Some(primary));
        self.lost = SlotSet::default();
        (self.election, self.handover) = (None, None);
        (self.replication.data_age_ms, self.replication.primary_lost_data) = (None, false);
        self.announce(|_| true);
    }

    /// A replica's replica could never take over, so it moves up.
    fn follow_head_of_chain(&mut self) {
        let head = self.primary().map(|primary| self.head_of(primary));
        if let Some(head) = head.filter(|head| head.is(Flags::PRIMARY)) {
            self.follow(head.id);
        }
    }
}
