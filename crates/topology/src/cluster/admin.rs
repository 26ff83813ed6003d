//! What operators ask of a node.

use std::net::IpAddr;

use ruddle_resp::Slot;

use super::report::Stage;
use super::{Address, Cluster, Flags, Id, Node, SlotSet, Transfer};

/// Why a request is refused, in Redis's words.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("Unknown node {0}")]
    UnknownNode(String),
    #[error("I don't know about node {0}")]
    UnknownPeer(String),
    #[error("Slot {0} is already busy")]
    Assigned(Slot),
    #[error("Slot {0} is already unassigned")]
    Unassigned(Slot),
    #[error("Slot {0} specified multiple times")]
    Repeated(Slot),
    #[error("I'm not the owner of hash slot {0}")]
    NotOwner(Slot),
    #[error("I'm already the owner of hash slot {0}")]
    AlreadyOwner(Slot),
    #[error("Can't assign hashslot {0} to a different node while I still hold keys for this hash slot.")]
    HoldsKeys(Slot),
    #[error("{0}")]
    Other(&'static str),
}

use Refusal::Other;

/// Nodes are named as the operator wrote them.
#[derive(Clone, Copy, Debug)]
pub enum SlotChange<'a> {
    MigratingTo(&'a [u8]),
    ImportingFrom(&'a [u8]),
    Stable,
    Owner(&'a [u8]),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failover {
    /// With the primary's help, losing no write.
    Coordinated,
    /// By a vote, without the primary.
    Force,
    /// Without a vote.
    Takeover,
}

impl Cluster {
    pub fn named(&self, name: &[u8]) -> Result<&Node, Refusal> {
        Id::parse(name).and_then(|id| self.node(id)).ok_or_else(|| Refusal::UnknownNode(quoted(name)))
    }

    /// A node in a handshake is about to change its id, so nothing may come to refer to it.
    fn member(&self, name: &[u8]) -> Result<&Node, Refusal> {
        self.named(name)
            .ok()
            .filter(|node| !node.is(Flags::HANDSHAKE))
            .ok_or_else(|| Refusal::UnknownNode(quoted(name)))
    }

    pub fn meet(&mut self, ip: IpAddr, port: u16, bus_port: u16) {
        self.start_handshake(Address::new(ip.to_string(), [port, 0], bus_port, self.settings.tls), Flags::MEET);
    }

    /// Removes a node, and keeps it out while the others learn to do so too.
    pub fn forget(&mut self, name: &[u8]) -> Result<(), Refusal> {
        if Id::parse(name).is_some_and(|id| self.banned.contains_key(&id) && self.node(id).is_none()) {
            return Ok(());
        }
        let id = self.named(name)?.id;
        if id == self.myself {
            return Err(Other("I tried hard but I can't forget myself..."));
        } else if self.me().primary == Some(id) {
            return Err(Other("Can't forget my master!"));
        }
        self.ban(id, self.settings.ban_ms);
        self.settle();
        Ok(())
    }

    /// Takes on slots that nobody has: all of them, or none.
    pub fn add_slots(&mut self, slots: impl IntoIterator<Item = Slot>) -> Result<(), Refusal> {
        let slots = self.check_slots(slots, false)?;
        if self.me().is(Flags::REPLICA) {
            return Err(Other("Please use ADDSLOTS only with masters."));
        }
        self.assign_by_hand(&slots, Some(self.myself));
        Ok(())
    }

    /// Forgets who owns the slots: all of them, or none.
    pub fn delete_slots(&mut self, slots: impl IntoIterator<Item = Slot>) -> Result<(), Refusal> {
        let slots = self.check_slots(slots, true)?;
        self.assign_by_hand(&slots, None);
        Ok(())
    }

    pub fn flush_slots(&mut self) {
        self.assign_by_hand(&self.me().slots.clone(), None);
    }

    fn check_slots(&self, slots: impl IntoIterator<Item = Slot>, are_owned: bool) -> Result<SlotSet, Refusal> {
        let (owned, mut chosen) = (self.assigned_slots(), SlotSet::default());
        for slot in slots {
            if owned.contains(slot) != are_owned {
                return Err(if are_owned { Refusal::Unassigned(slot) } else { Refusal::Assigned(slot) });
            } else if !chosen.insert(slot) {
                return Err(Refusal::Repeated(slot));
            }
        }
        Ok(chosen)
    }

    fn assigned_slots(&self) -> SlotSet {
        let mut assigned = SlotSet::default();
        self.nodes().filter(|node| node.serves()).for_each(|node| assigned.add_all(&node.slots));
        assigned
    }

    fn assign_by_hand(&mut self, slots: &SlotSet, owner: Option<Id>) {
        self.transfers.retain(|&slot, _| !slots.contains(slot));
        self.moves.endings.retain(|&slot, _| !slots.contains(slot));
        self.assign(slots, owner);
        self.settle();
    }

    pub fn check_may_set_slots(&self) -> Result<(), Refusal> {
        if self.me().is(Flags::REPLICA) { Err(Other("Please use SETSLOT only with masters.")) } else { Ok(()) }
    }

    /// `has_keys` is whether this node holds any in the slot.
    pub fn set_slot(&mut self, slot: Slot, change: SlotChange, has_keys: bool) -> Result<(), Refusal> {
        self.check_may_set_slots()?;
        if self.pause() {
            return Err(Other("A failover of this node is under way. Try again on its successor."));
        }
        let is_mine = self.me().slots.contains(slot);
        let primary = |node: &Node| match node.is(Flags::REPLICA) {
            true => Err(Other("Target node is not a master")),
            false => Ok(node.id),
        };
        let peer = |name| primary(self.member(name).map_err(|_| Refusal::UnknownPeer(quoted(name)))?);
        match change {
            SlotChange::MigratingTo(_) if !is_mine => return Err(Refusal::NotOwner(slot)),
            SlotChange::ImportingFrom(_) if is_mine => return Err(Refusal::AlreadyOwner(slot)),
            SlotChange::MigratingTo(name) => _ = self.transfers.insert(slot, Transfer::MigratingTo(peer(name)?)),
            SlotChange::ImportingFrom(name) => _ = self.transfers.insert(slot, Transfer::ImportingFrom(peer(name)?)),
            SlotChange::Stable => _ = self.transfers.remove(&slot),
            SlotChange::Owner(name) => {
                let owner = primary(self.member(name)?)?;
                if is_mine && has_keys && owner != self.myself {
                    return Err(Refusal::HoldsKeys(slot));
                }
                self.set_owner(slot, owner, has_keys);
            }
        }
        if matches!(change, SlotChange::MigratingTo(_) | SlotChange::ImportingFrom(_)) {
            self.moves.endings.remove(&slot);
        }
        self.changed();
        self.settle();
        Ok(())
    }

    /// On a replica, notes a change that its primary has made and passed on with the writes, as Valkey does.
    pub fn copy_slot_change(&mut self, slot: Slot, change: SlotChange) {
        let peer = |name| self.member(name).ok().map(|node| node.id);
        let transfer = match change {
            SlotChange::MigratingTo(name) => peer(name).map(Transfer::MigratingTo),
            SlotChange::ImportingFrom(name) => peer(name).map(Transfer::ImportingFrom),
            // The bus says who owns a slot.
            SlotChange::Stable | SlotChange::Owner(_) => None,
        };
        if self.me().is(Flags::REPLICA) {
            self.transfers.remove(&slot);
            self.transfers.extend(transfer.map(|transfer| (slot, transfer)));
            self.changed();
        }
    }

    fn set_owner(&mut self, slot: Slot, owner: Id, has_keys: bool) {
        let was_mine = self.me().slots.contains(slot);
        self.assign(&SlotSet::from_iter([slot]), Some(owner));
        let was_migrating = matches!(self.transfers.get(&slot), Some(Transfer::MigratingTo(_)));
        if owner != self.myself && (was_mine || was_migrating && !has_keys) {
            self.moves.end(slot, Stage::Given, owner);
        }
        match self.transfers.get(&slot) {
            Some(Transfer::MigratingTo(_)) if !has_keys => _ = self.transfers.remove(&slot),
            Some(&Transfer::ImportingFrom(source)) if owner == self.myself => {
                self.transfers.remove(&slot);
                self.moves.end(slot, Stage::Taken, source);
                let me = self.me();
                if me.epoch < self.current_epoch || self.nodes().any(|node| node.id != me.id && node.epoch >= me.epoch)
                {
                    self.take_new_epoch();
                }
                self.announce(|_| true);
            }
            _ => {}
        }
    }

    /// Makes the slots agree with the keys that a primary has loaded. It takes those that nobody has, and imports those
    /// of other nodes, where `redis-cli --cluster fix` will find the keys.
    pub fn adopt_keys(&mut self, occupied: &SlotSet) {
        self.note_loaded(occupied);
        let foreign = occupied.without(&self.me().slots);
        if self.me().is(Flags::REPLICA) || foreign.is_empty() {
            return;
        }
        for slot in foreign.iter() {
            if let Some(owner) = self.owner(slot).map(|owner| owner.id) {
                self.transfers.entry(slot).or_insert(Transfer::ImportingFrom(owner));
            }
        }
        let importing = self.transfers.keys().copied().collect();
        tracing::info!("I have keys in {} slots that are not mine. Taking or importing them.", foreign.len());
        self.assign(&foreign.without(&importing), Some(self.myself));
        self.settle();
    }

    pub fn replicate(&mut self, name: &[u8], has_keys: bool) -> Result<(), Refusal> {
        let (me, primary) = (self.me(), self.member(name)?);
        if primary.id == me.id {
            return Err(Other("Can't replicate myself"));
        } else if primary.is(Flags::REPLICA) {
            return Err(Other("I can only replicate a master, not a replica."));
        } else if me.is(Flags::PRIMARY) && (has_keys || me.serves()) {
            return Err(Other("To set a master the node must be empty and without assigned slots."));
        }
        self.follow(primary.id);
        self.settle();
        Ok(())
    }

    pub fn fail_over(&mut self, how: Failover) -> Result<(), Refusal> {
        if self.me().is(Flags::PRIMARY) {
            return Err(Other("You should send CLUSTER FAILOVER to a replica"));
        }
        let primary = self.primary().ok_or(Other("I'm a replica but my master is unknown to me"))?;
        if how == Failover::Coordinated && (primary.is(Flags::FAILED) || self.open_link(primary).is_none()) {
            return Err(Other("Master is down or failed, please use CLUSTER FAILOVER FORCE"));
        } else if how == Failover::Force && !self.has_synced() {
            return Err(Other("This replica has never had its master's data. CLUSTER FAILOVER TAKEOVER gives it up"));
        }
        let primary = primary.id;
        tracing::info!("Manual failover user request accepted: {how:?}.");
        if how == Failover::Takeover {
            self.take_new_epoch();
            self.replace_primary(primary);
        } else {
            self.begin_handover(primary, how == Failover::Force);
        }
        self.settle();
        Ok(())
    }

    /// Takes a new epoch unless this node has the greatest, and says whether it did.
    pub fn bump_epoch(&mut self) -> bool {
        let is_behind = self.me().epoch == 0 || self.me().epoch != self.current_epoch;
        if is_behind {
            self.take_new_epoch();
        }
        is_behind
    }

    pub fn set_epoch(&mut self, epoch: u64) -> Result<(), Refusal> {
        if self.nodes.len() > 1 {
            return Err(Other("The user can assign a config epoch only when the node does not know any other node."));
        } else if self.me().epoch != 0 {
            return Err(Other("Node config epoch is already non-zero"));
        }
        self.me_mut().epoch = epoch;
        self.see_epoch(epoch);
        self.changed();
        Ok(())
    }

    /// Leaves the cluster, as a primary without slots. A hard reset also drops the node's id and its epochs.
    pub fn reset(&mut self, is_hard: bool, has_keys: bool) -> Result<(), Refusal> {
        if has_keys && self.me().is(Flags::PRIMARY) {
            return Err(Other("CLUSTER RESET can't be called with master nodes containing keys"));
        }
        self.close_links(|_| true);
        let old = self.me().clone();
        let id = if is_hard { Id::random(&mut self.rng) } else { old.id };
        let mut me = Node::new(id, Flags::MYSELF | Flags::PRIMARY, self.now, &mut self.rng);
        me.address = old.address;
        if is_hard {
            tracing::info!("Node hard reset, now I'm {id}");
            (self.current_epoch, self.last_vote_epoch) = (0, 0);
        } else {
            me.epoch = old.epoch;
            // A former replica must not stay in the shard that it has left.
            me.shard = if old.primary.is_some() { me.shard } else { old.shard };
        }
        (self.myself, self.nodes) = (id, FromIterator::from_iter([(id, me)]));
        (self.election, self.handover, self.disowned, self.lost) = Default::default();
        self.clear_moves();
        self.banned.clear();
        self.fitness = Default::default();
        self.announce_settings();
        self.settle();
        Ok(())
    }
}

/// As in Redis, an argument that is repeated in an error ends at a NUL.
fn quoted(name: &[u8]) -> String {
    String::from_utf8_lossy(name.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned()
}
