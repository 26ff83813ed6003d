//! Whether this node serves a request.
//!
//! Routes change only under the token and all shards, and a request is checked while it holds its slot's shard. So
//! the answer stays true until the request has committed, and no write lands in a slot that has left.

use std::sync::atomic::Ordering::Relaxed;

use ruddle_keyspace::{Placement, Wait};
use ruddle_resp::Slot;
use ruddle_types::table::KeyHash;
use smallvec::SmallVec;

use super::{NodeIndex, Routes};
use crate::engine::Client;
use crate::prelude::*;

/// Why a request is not served here.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Refusal {
    CrossSlot,
    Unassigned,
    Down,
    DownForWrites,
    /// Its keys are on both sides of a migration.
    Split,
    Ask(Slot, NodeIndex),
    Moved(Slot, NodeIndex),
}

impl Refusal {
    pub fn text(self, routes: &Routes, client: &Client) -> String {
        let redirect = |code, slot, NodeIndex(node)| {
            let endpoint = &routes.nodes[usize::from(node)];
            let port = if client.peer.is_tls { endpoint.tls_port } else { endpoint.port };
            format!("{code} {slot} {}:{port}", endpoint.host)
        };
        match self {
            Self::CrossSlot => "CROSSSLOT Keys in request don't hash to the same slot".into(),
            Self::Unassigned => "CLUSTERDOWN Hash slot not served".into(),
            Self::Down => "CLUSTERDOWN The cluster is down".into(),
            Self::DownForWrites => "CLUSTERDOWN The cluster is down and only accepts read commands".into(),
            Self::Split => "TRYAGAIN Multiple keys request during rehashing of slot".into(),
            Self::Ask(slot, node) => redirect("ASK", slot, node),
            Self::Moved(slot, node) => redirect("MOVED", slot, node),
        }
    }
}

/// What one command, or all those of a transaction, ask of the node.
#[derive(Default)]
pub(super) struct Demand<'a> {
    /// The slot of the first key or shard channel.
    pub slot: Option<Slot>,
    crosses_slots: bool,
    keys: SmallVec<[&'a [u8]; 16]>,
    pub writes: bool,
    /// Whether the client was sent here by `ASK`.
    pub asks: bool,
    pub reads_replicas: bool,
    /// `MIGRATE` works on either side of a migration, whichever keys are left.
    migrates: bool,
}

impl<'a> Demand<'a> {
    pub fn add(&mut self, spec: &Spec, args: &[&'a [u8]]) {
        self.writes |= spec.flags.contains(WRITE);
        self.asks |= spec.flags.contains(ASKING);
        self.migrates |= spec.name == "migrate";
        spec.for_each_key(args, |index, _| {
            self.keys.push(args[index]);
            self.add_name(args[index]);
        });
        // Leaving a shard channel is allowed anywhere.
        match spec.name {
            "spublish" => self.add_name(args[1]),
            "ssubscribe" => args[1..].iter().for_each(|channel| self.add_name(channel)),
            _ => {}
        }
    }

    fn add_name(&mut self, name: &[u8]) {
        let slot = Slot::of(name);
        self.crosses_slots |= *self.slot.get_or_insert(slot) != slot;
    }

    fn is_for_channels(&self) -> bool {
        self.keys.is_empty()
    }
}

impl Context<'_> {
    /// Locks and checks a client's request, and returns its slot. `hash` is that of its only key.
    #[inline(always)]
    pub(crate) fn route(&mut self, spec: &Spec, args: Args, hash: Option<KeyHash>) -> Result<Option<Slot>> {
        if let Some(hash) = hash {
            self.db.lock_key(args[1], hash)?;
            let slot = Placement::slot_of(hash);
            if self.engine.routing.is_settled(slot) {
                return Ok(Some(slot));
            }
        }
        self.route_in_full(spec, args)
    }

    fn route_in_full(&mut self, spec: &Spec, args: Args) -> Result<Option<Slot>> {
        if spec.is_wide(args) {
            self.db.widen()?;
        }
        let mut demand = self.demand(spec, args);
        let Some(slot) = demand.slot else { return Ok(None) };
        self.db.lock(slot.into())?;
        if !self.is_plainly_served(&demand) {
            demand.writes |= self.declares_writes(spec, args);
            self.require_served(&demand)?;
        }
        Ok(demand.slot)
    }

    /// The same for the queued commands of an `EXEC`.
    pub(crate) fn route_transaction(&mut self) -> Result<Option<Slot>> {
        let Some(queue) = self.session.queue.take() else { return Ok(None) };
        let routed = (|| {
            let mut demand = self.empty_demand();
            queue.requests().iter().for_each(|request| demand.add(request.spec, &request.args()));
            let Some(slot) = demand.slot else { return Ok(None) };
            self.db.lock(slot.into())?;
            if !self.is_plainly_served(&demand) {
                for request in queue.requests() {
                    if request.spec.flags.contains(WIDE) {
                        self.db.widen()?;
                    }
                    demand.writes |= self.declares_writes(request.spec, &request.args());
                }
                self.require_served(&demand)?;
            }
            Ok(demand.slot)
        })();
        self.session.queue = Some(queue);
        routed
    }

    /// Checks a request that does not run now. It locks only if the answer depends on which keys exist.
    pub(crate) fn route_ahead(&mut self, spec: &Spec, args: Args) -> Result {
        let demand = self.demand(spec, args);
        if self.is_plainly_served(&demand) { Ok(()) } else { self.require_served(&demand) }
    }

    /// A client is told where to go rather than why this node would refuse it, as a replica does a write.
    #[cold]
    pub(crate) fn redirection_or(&mut self, spec: &Spec, args: Args, refusal: Error) -> Error {
        match self.is_clustered.then(|| self.route_ahead(spec, args)) {
            Some(Err(redirection @ Error::Reply(_))) => redirection,
            // A replica that is taking over has its slots a moment before its role. Both change under the token.
            Some(_) if refusal == crate::replication::READ_ONLY && !self.db.is_wide() => {
                Error::Wait(ruddle_keyspace::Wait::Token)
            }
            _ => refusal,
        }
    }

    /// Checks the command of a blocked client that is about to be served. Its keys may have migrated meanwhile.
    pub(crate) fn route_waiter(&mut self, spec: &Spec, args: Args) -> Result<Option<Slot>> {
        if !self.is_clustered {
            return Ok(None);
        }
        // It got to wait here, so it has asked or sent READONLY if it had to.
        let demand = Demand { asks: true, reads_replicas: true, ..self.demand(spec, args) };
        if !self.is_plainly_served(&demand) {
            self.require_served(&demand)?;
        }
        Ok(demand.slot)
    }

    fn empty_demand<'a>(&self) -> Demand<'a> {
        let reads_replicas = self.session.client.activity.reads_replicas.load(Relaxed);
        Demand { asks: self.session.is_asking(), reads_replicas, ..Demand::default() }
    }

    pub(super) fn demand<'a>(&self, spec: &Spec, args: Args<'a>) -> Demand<'a> {
        let mut demand = self.empty_demand();
        demand.add(spec, args);
        demand
    }

    /// Whether a script's flags say that it writes. Reading them takes the token, which every script holds.
    fn declares_writes(&self, spec: &Spec, args: Args) -> bool {
        crate::scripting::declared_flags(self, spec, args)
            .is_some_and(|flags| !flags.contains(ruddle_script::Flags::NO_WRITES))
    }

    pub(super) fn is_plainly_served(&self, demand: &Demand) -> bool {
        !demand.crosses_slots && demand.slot.is_none_or(|slot| self.engine.routing.is_settled(slot))
    }

    fn require_served(&mut self, demand: &Demand) -> Result {
        let mut routes = self.engine.routing.load();
        if self.lock_if_moving(&routes, demand)? {
            routes = self.engine.routing.load();
        }
        self.judge_demand(&routes, demand).map_err(|refusal| Error::text(refusal.text(&routes, self.requester())))
    }

    /// Makes the keys of a slot that is moving ready to be looked at. The holder of the token locks as it looks.
    fn lock_if_moving(&mut self, routes: &Routes, demand: &Demand) -> std::result::Result<bool, Wait> {
        match demand.slot.filter(|&slot| routes.is_moving(slot) && !self.db.is_wide()) {
            Some(slot) => self.db.lock(slot.into()).map(|()| true),
            None => Ok(false),
        }
    }

    /// The rules, in Redis's order.
    pub(super) fn judge_demand(&mut self, routes: &Routes, demand: &Demand) -> std::result::Result<(), Refusal> {
        let Some(slot) = demand.slot else { return Ok(()) };
        if demand.crosses_slots {
            return Err(Refusal::CrossSlot);
        }
        let owner = routes.owners[slot.index()].ok_or(Refusal::Unassigned)?;
        if routes.withholds_data && !demand.is_for_channels() {
            return Err(Refusal::Down);
        } else if !routes.is_up {
            self.judge_while_down(demand)?;
        }
        let replica_will_do = (demand.reads_replicas || demand.is_for_channels()) && !demand.writes;
        let is_here = owner == routes.me || replica_will_do && routes.my_primary == Some(owner);
        let destination = routes.migrating.get(&slot).copied().filter(|_| is_here);
        let is_importing = destination.is_none() && routes.importing.contains(&slot);
        if demand.migrates && (destination.is_some() || is_importing) {
            return Ok(());
        }
        let mut missing = || demand.keys.iter().filter(|key| !self.db.is_live(key)).count();
        if let Some(destination) = destination {
            return match missing() {
                0 => Ok(()),
                all if all == demand.keys.len() => Err(Refusal::Ask(slot, destination)),
                _ => Err(Refusal::Split),
            };
        }
        if is_importing && demand.asks {
            let has_several_keys = demand.keys.iter().any(|key| *key != demand.keys[0]);
            return if has_several_keys && missing() > 0 { Err(Refusal::Split) } else { Ok(()) };
        }
        if is_here { Ok(()) } else { Err(Refusal::Moved(slot, owner)) }
    }

    fn judge_while_down(&self, demand: &Demand) -> std::result::Result<(), Refusal> {
        let is_allowed = match demand.is_for_channels() {
            true => self.settings.cluster_allow_pubsubshard_when_down,
            false => self.settings.cluster_allow_reads_when_down,
        };
        match is_allowed {
            false => Err(Refusal::Down),
            true if demand.writes && !demand.is_for_channels() => Err(Refusal::DownForWrites),
            true => Ok(()),
        }
    }
}
