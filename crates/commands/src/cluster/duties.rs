//! Brings the data side in line with the cluster's state: the routes, the primary to follow, the pause, lost keys.
//!
//! It happens under the token, so one view is put into force at a time and none overtakes a later one. A command that
//! changes the state does it before it answers. For news from the bus, a thread of its own does.

use std::time::{Duration, Instant};

use ruddle_config::{EndpointType, Settings};
use ruddle_resp::Slot;
use ruddle_topology::cluster::{Cluster, Flags, Id, Node, Replication, Transfer};
use ruddle_topology::replication::Address;

use super::{Endpoint, Member, NodeIndex, Routes};
use crate::engine::{Condition, Context, Engine, PauseOwner};
use crate::replication::role::INDEFINITE;

/// Between attempts to keep the keys of lost slots in a side file.
const SIDE_FILE_RETRY: Duration = Duration::from_secs(5);

/// What the data side was last told.
#[derive(Default)]
pub(super) struct Done {
    pub version: Option<u64>,
    primary: Option<(Id, Address)>,
    is_paused: bool,
    has_left: bool,
    /// Until then, the keys of lost slots stay.
    drop_after: Option<Instant>,
}

impl Member<'_> {
    pub(super) fn has_duties(&self) -> bool {
        self.state.done.version != Some(self.duties_version())
    }

    /// How long the keys of lost slots are yet to stay, if there are such slots.
    fn time_to_drop(&self) -> Option<Duration> {
        let left = self.state.done.drop_after.map(|time| time.saturating_duration_since(Instant::now()));
        self.has_lost_slots().then(|| left.unwrap_or_default())
    }

    pub(super) fn replication(&self, engine: &Engine) -> Replication {
        // Until the new primary is followed, the link's state is about the old one's data.
        let is_followed = self.state.done.primary.as_ref().is_some_and(|(id, _)| Some(*id) == self.me().primary);
        let mut replication = engine.replication_for_cluster(is_followed);
        replication.disk_wait_ms = engine.aof_stalled_for().as_millis() as u64;
        replication.is_disk_failing = engine.persistence.journal.has_failed();
        replication
    }

    fn wanted_primary(&self) -> Option<(Id, Address)> {
        let Node { id, address, .. } = self.primary()?;
        // A primary that has lost its address to another node has still been heard as recently as it was.
        let last = self.state.done.primary.clone().filter(|(known, _)| known == id && address.host.is_empty());
        let port = address.client_port(self.state.settings.tls_replication);
        last.or_else(|| Some((*id, Address { host: address.host.clone(), port })))
    }
}

impl Context<'_> {
    /// The transaction holds the token.
    pub(crate) fn do_cluster_duties(&mut self) {
        let engine = self.engine;
        let Some(mut cluster) = engine.cluster().filter(Member::has_duties) else { return };
        let (routes, primary, pause) =
            (routes(&cluster, &cluster.state.settings), cluster.wanted_primary(), cluster.pause());
        cluster.state.done.version = Some(cluster.duties_version());
        let is_new_role = cluster.state.done.primary != primary;
        let old_primary = cluster.state.done.primary.as_ref().map(|(id, _)| *id);
        let was_paused = std::mem::replace(&mut cluster.state.done.is_paused, pause);
        drop(cluster);

        // The routes come first, so that clients who wait for a key are redirected rather than just unblocked.
        self.set_routes(routes);
        match &primary {
            Some((id, address)) if is_new_role && old_primary == Some(*id) => self.follow_moved(address.clone()),
            Some((_, address)) if is_new_role => _ = self.follow(address.clone()),
            None if is_new_role => self.become_primary(),
            _ => {}
        }
        if pause {
            self.hold_everything();
            engine.pause_writes(PauseOwner::Failover, Instant::now() + INDEFINITE);
        } else if was_paused {
            engine.end_pause(PauseOwner::Failover);
        }
        if let Some(mut cluster) = engine.cluster() {
            cluster.state.done.primary = primary;
            if pause {
                cluster.paused();
            }
        }
    }

    /// Squares a node's slots with the keys that it has loaded at its start. The transaction holds the token.
    pub(crate) fn adopt_loaded_keys(&mut self) {
        if self.settings.cluster_enabled {
            let occupied = Slot::all().filter(|&slot| self.db.slot_len(slot) > 0).collect();
            self.engine.cluster().into_iter().for_each(|mut cluster| cluster.adopt_keys(&occupied));
            self.do_cluster_duties();
        }
    }

    fn drop_lost_keys(&mut self) {
        let due = self.engine.cluster().filter(|cluster| cluster.time_to_drop() == Some(Duration::ZERO));
        let Some(lost) = due.map(|mut cluster| cluster.take_lost_slots()) else { return };
        if let Err(error) = self.keep_slots(lost.iter()) {
            tracing::warn!("Not deleting any key yet: {error}");
            if let Some(mut cluster) = self.engine.cluster() {
                cluster.return_lost_slots(&lost);
                cluster.state.done.drop_after = Some(Instant::now() + SIDE_FILE_RETRY);
            }
            return;
        }
        let mut dropped = 0;
        for slot in lost.iter() {
            // Other slots are served meanwhile, and the token keeps this one from being given back.
            self.commit();
            dropped += self.db.drop_slot(slot);
        }
        if dropped > 0 {
            tracing::warn!("Deleted {dropped} keys in slots that another node has taken");
        }
    }
}

impl Engine {
    /// Runs on a thread of its own, until [`Self::end_cluster_duties`].
    pub fn keep_cluster_duties(&self) {
        while self.wait_for_duties() {
            self.with_token(|cx| {
                cx.reload_settings();
                cx.do_cluster_duties();
                cx.drop_lost_keys();
            });
        }
    }

    fn wait_for_duties(&self) -> bool {
        let Some(mut cluster) = self.cluster() else { return false };
        while !cluster.has_duties() && !cluster.state.done.has_left {
            match cluster.time_to_drop() {
                Some(Duration::ZERO) => break,
                Some(left) => _ = cluster.membership.duties_changed.wait_for(&mut cluster.state, left),
                None => cluster.membership.duties_changed.wait(&mut cluster.state),
            }
        }
        !cluster.state.done.has_left && !self.conditions.holds(Condition::Stopping)
    }

    pub fn end_cluster_duties(&self) {
        if let Some(mut cluster) = self.cluster() {
            cluster.state.done.has_left = true;
            cluster.membership.duties_changed.notify_one();
        }
    }
}

/// The host that clients are told.
pub(super) fn endpoint<'a>(node: &'a Node, settings: &Settings) -> &'a str {
    match settings.cluster_preferred_endpoint_type {
        EndpointType::Ip => &node.address.host,
        EndpointType::Hostname if node.hostname.is_empty() => "?",
        EndpointType::Hostname => &node.hostname,
        EndpointType::Unknown => "",
    }
}

/// They name only the nodes that they need, so that other nodes come and go without a change to them.
fn routes(cluster: &Cluster, settings: &Settings) -> Routes {
    let mut routes = Routes { is_up: cluster.is_up(), nodes: Vec::new(), ..Routes::default() };
    routes.withholds_data = cluster.withholds_data();
    let mut named = indexmap::IndexSet::<Id>::new();
    let mut index = |id| NodeIndex(named.insert_full(id).0 as u16);
    (routes.me, routes.my_primary) = (index(cluster.me().id), cluster.me().primary.map(&mut index));
    for node in cluster.nodes().filter(|node| node.serves()) {
        let owner = Some(index(node.id));
        for range in node.slots.ranges() {
            routes.owners[usize::from(*range.start())..=usize::from(*range.end())].fill(owner);
        }
    }
    for (&slot, &transfer) in cluster.transfers() {
        match transfer {
            Transfer::MigratingTo(peer) => _ = routes.migrating.insert(slot, index(peer)),
            Transfer::ImportingFrom(_) if cluster.me().is(Flags::REPLICA) => {}
            Transfer::ImportingFrom(_) => _ = routes.importing.insert(slot),
        }
    }
    let describe = |node: &Node| Endpoint {
        host: endpoint(node, settings).to_owned(),
        port: node.address.port,
        tls_port: node.address.tls_port,
    };
    routes.nodes = named.iter().map(|&id| cluster.node(id).map(describe).unwrap_or_default()).collect();
    routes
}
