//! Who serves each slot, as far as this node knows.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use arc_swap::{ArcSwap, Guard};
use ruddle_engine::ServerContext;
use ruddle_resp::Slot;

use crate::Cluster;
use crate::refusal::Refusal;
use crate::usage::Usage;

/// Where clients reach a node.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Endpoint {
    /// As redirections show it.
    pub host: String,
    pub port: u16,
    pub tls_port: u16,
}

/// A place in [`Routes::nodes`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct NodeIndex(pub u16);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Routes {
    pub is_up: bool,
    /// This node may have lost writes in a restart, so it serves no reads even if it would while the cluster is down.
    pub withholds_data: bool,
    pub nodes: Vec<Endpoint>,
    /// One for each slot.
    pub owners: Vec<Option<NodeIndex>>,
    pub me: NodeIndex,
    pub my_primary: Option<NodeIndex>,
    /// Slots on their way out, and where to.
    pub migrating: BTreeMap<Slot, NodeIndex>,
    pub importing: BTreeSet<Slot>,
}

impl Default for Routes {
    /// Those of a node that knows nothing yet.
    fn default() -> Self {
        Self {
            is_up: false,
            withholds_data: false,
            nodes: vec![Endpoint::default()],
            owners: vec![None; Slot::COUNT],
            me: NodeIndex(0),
            my_primary: None,
            migrating: BTreeMap::new(),
            importing: BTreeSet::new(),
        }
    }
}

impl Routes {
    /// Whether this node owns a slot, is giving it away, and is taking it in.
    fn ownership(&self, slot: Slot) -> [bool; 3] {
        [self.owners[slot.index()] == Some(self.me), self.migrating.contains_key(&slot), self.importing.contains(&slot)]
    }

    /// Whether the `next` routes give a slot of this node's to another, which may lack its latest writes. In a move that
    /// has been finished it lacks none, since `MIGRATE` waits for them.
    fn is_taken_away(&self, next: &Self, slot: Slot, has_keys: impl FnOnce() -> bool) -> bool {
        let is_lost = self.owners[slot.index()] == Some(self.me) && next.owners[slot.index()] != Some(next.me);
        is_lost && (!self.migrating.contains_key(&slot) || has_keys())
    }

    pub(crate) fn is_moving(&self, slot: Slot) -> bool {
        self.migrating.contains_key(&slot) || self.importing.contains(&slot)
    }

    /// Whether the slot belongs to this node or to its primary.
    pub(crate) fn is_in_my_shard(&self, slot: Slot) -> bool {
        self.owners[slot.index()].is_some_and(|owner| owner == self.me || Some(owner) == self.my_primary)
    }

    /// Why a client can no longer wait here for a key of this slot, if so.
    fn reason_to_stop_waiting(&self, slot: Slot, replica_will_do: bool) -> Option<Refusal> {
        match self.owners[slot.index()] {
            _ if !self.is_up => Some(Refusal::Down),
            _ if self.importing.contains(&slot) => None,
            Some(owner) if owner == self.me || replica_will_do && Some(owner) == self.my_primary => None,
            Some(owner) => Some(Refusal::Moved(slot, owner)),
            None => Some(Refusal::Unassigned),
        }
    }
}

/// The routes in force. They change only under the global lock and all shards.
pub(crate) struct Routing {
    routes: ArcSwap<Routes>,
    /// A bit for each slot that this node owns and that is not moving, while the cluster is up. Any request for such a
    /// slot is served, and this is all that most look at.
    settled: Box<[AtomicU64; Slot::COUNT / 64]>,
    pub usage: Usage,
}

impl Default for Routing {
    fn default() -> Self {
        let settled = Box::new([const { AtomicU64::new(0) }; _]);
        Self { routes: ArcSwap::default(), settled, usage: Usage::default() }
    }
}

impl Routing {
    pub fn load(&self) -> Guard<Arc<Routes>> {
        self.routes.load()
    }

    #[inline(always)]
    pub fn is_settled(&self, slot: Slot) -> bool {
        self.settled[slot.index() / 64].load(Relaxed) >> (slot.index() % 64) & 1 != 0
    }

    /// Returns the former routes.
    fn replace(&self, routes: Arc<Routes>) -> Arc<Routes> {
        let mut settled = [0; Slot::COUNT / 64];
        for slot in Slot::all() {
            if routes.is_up && routes.owners[slot.index()] == Some(routes.me) && !routes.is_moving(slot) {
                settled[slot.index() / 64] |= 1 << (slot.index() % 64);
            }
        }
        for (word, bits) in self.settled.iter().zip(settled) {
            word.store(bits, Relaxed);
        }
        self.routes.swap(routes)
    }
}

impl Cluster {
    pub fn routes(&self) -> Arc<Routes> {
        self.routing.routes.load_full()
    }

    /// Puts routes into force, unless they are already. The transaction holds the global lock.
    ///
    /// Clients that wait for a key or listen to a shard channel that is no longer served here are sent away.
    pub fn set_routes(&self, cx: &mut ServerContext, routes: Routes) {
        let routes = Arc::new(routes);
        if *self.routing.load() == routes {
            return;
        }
        cx.db.lock_all();
        let former = self.routing.replace(Arc::clone(&routes));
        if Slot::all().any(|slot| former.is_taken_away(&routes, slot, || cx.db.slot_len(slot) > 0)) {
            self.engine.disown_held_writes(Some(&cx.session.client));
        }
        self.redirect_blocked_clients(&routes);
        // While a slot moves, and once it has, some of its writes go to another node and are not seen here.
        cx.disown_keys(|_, key| former.ownership(Slot::of(key)) != routes.ownership(Slot::of(key)));
        let lost: Vec<_> =
            Slot::all().filter(|&slot| former.is_in_my_shard(slot) && !routes.is_in_my_shard(slot)).collect();
        for &slot in &lost {
            self.routing.usage.reset(slot);
        }
        if !lost.is_empty() {
            self.engine.pubsub.close_shard_channels(|channel| !routes.is_in_my_shard(Slot::of(channel)));
        }
    }

    fn redirect_blocked_clients(&self, routes: &Routes) {
        for client in self.engine.clients.all() {
            let Some(blocked) = client.blocked() else { continue };
            let Some((_, key)) = blocked.keys().next() else { continue };
            let replica_will_do = client.activity.reads_replicas.load(Relaxed) && !blocked.writes();
            if let Some(refusal) = routes.reason_to_stop_waiting(Slot::of(key), replica_will_do) {
                blocked.interrupt(&self.engine.stats, Some(&refusal.text(routes, &client)));
            }
        }
    }
}
