//! Brings the data side in line with the cluster's state: the routes, the primary to follow, the pause, lost keys.
//!
//! It happens under the global lock, so one view is put into force at a time and none overtakes a later one. A command
//! that changes the state does it before it answers. For news from the bus, a thread of its own does.

use std::time::{Duration, Instant};

use ruddle_config::{EndpointType, Settings};
use ruddle_engine::{Condition, PauseOwner, ServerContext};
use ruddle_replication::{INDEFINITE, hold_everything};
use ruddle_topology::cluster::{Cluster as Machine, Flags, Id, Node, Replication as ReplicationState, Transfer};
use ruddle_topology::replication::Address;

use crate::{Cluster, Endpoint, Member, NodeIndex, Routes};

/// Between attempts to keep the keys of lost slots in a side file.
const SIDE_FILE_RETRY: Duration = Duration::from_secs(5);

/// What the data side was last told.
#[derive(Default)]
pub(crate) struct Applied {
    pub version: Option<u64>,
    primary: Option<(Id, Address)>,
    is_paused: bool,
    /// Whether the thread of the duties is to end.
    is_ending: bool,
    /// Until then, the keys of lost slots stay.
    drop_after: Option<Instant>,
}

impl Member<'_> {
    pub(crate) fn has_duties(&self) -> bool {
        self.state.applied.version != Some(self.duties_version())
    }

    /// How long the keys of lost slots are yet to stay, if there are such slots.
    fn time_to_drop(&self) -> Option<Duration> {
        let left = self.state.applied.drop_after.map(|time| time.saturating_duration_since(Instant::now()));
        self.has_lost_slots().then(|| left.unwrap_or_default())
    }

    fn followed_primary(&self) -> Option<Id> {
        self.state.applied.primary.as_ref().map(|(id, _)| *id)
    }

    fn wanted_primary(&self) -> Option<(Id, Address)> {
        let Node { id, address, .. } = self.primary()?;
        // Another node has taken the primary's address. The link stays as it is, and with it the age of the data.
        if address.host.is_empty() && self.followed_primary() == Some(*id) {
            return self.state.applied.primary.clone();
        }
        let port = address.client_port(self.state.settings.tls_replication);
        Some((*id, Address { host: address.host.clone(), port }))
    }
}

impl Cluster {
    pub(crate) fn replication_state(&self, member: &Member) -> ReplicationState {
        // Until the new primary is followed, the link's state is about the old one's data.
        let is_followed = member.me().primary.is_some() && member.me().primary == member.followed_primary();
        self.replication.replication_for_cluster(is_followed)
    }

    /// The transaction holds the global lock.
    pub(crate) fn do_duties(&self, cx: &mut ServerContext) {
        let Some(mut member) = self.lock_if_joined().filter(Member::has_duties) else { return };
        let routes = routes(&member, &member.state.settings);
        let (primary, old_primary) = (member.wanted_primary(), member.followed_primary());
        let is_new_role = member.state.applied.primary != primary;
        let (must_pause, was_paused) = (member.pause(), member.state.applied.is_paused);
        member.state.applied.version = Some(member.duties_version());
        member.state.applied.is_paused = must_pause;
        drop(member);

        // The routes come first, so that clients who wait for a key are redirected rather than just unblocked.
        self.set_routes(cx, routes);
        if is_new_role {
            match primary.clone() {
                Some((id, address)) if old_primary == Some(id) => self.replication.follow_moved(cx, address),
                Some((_, address)) => _ = self.replication.follow(cx, address),
                None => self.replication.become_primary(cx),
            }
        }
        if must_pause {
            // The offset is final once no write is under way, and this transaction's own are in the log.
            hold_everything(cx);
            self.engine.pause_writes(PauseOwner::Failover, Instant::now() + INDEFINITE);
        } else if was_paused {
            self.engine.end_pause(PauseOwner::Failover);
        }
        let mut member = self.lock();
        member.state.applied.primary = primary;
        if must_pause {
            member.paused();
        }
    }

    fn drop_lost_keys(&self, cx: &mut ServerContext) {
        let mut member = self.lock();
        if member.time_to_drop() != Some(Duration::ZERO) {
            return;
        }
        let lost = member.take_lost_slots();
        drop(member);
        if let Err(error) = self.durability.keep_slots(cx, lost.iter()) {
            tracing::warn!("Not deleting any key yet: {error}");
            let mut member = self.lock();
            member.return_lost_slots(&lost);
            member.state.applied.drop_after = Some(Instant::now() + SIDE_FILE_RETRY);
            return;
        }
        let mut dropped = 0;
        for slot in lost.iter() {
            // Other slots are served meanwhile, and the global lock keeps this one from being given back.
            cx.commit();
            dropped += cx.db.drop_slot(slot);
        }
        if dropped > 0 {
            tracing::warn!("Deleted {dropped} keys in slots that another node has taken");
        }
    }

    /// Runs on a thread of its own, until [`Self::end_duties`].
    pub fn keep_duties(&self) {
        while self.wait_for_duties() {
            self.engine.with_global_lock(|cx| {
                cx.reload_settings();
                self.do_duties(cx);
                self.drop_lost_keys(cx);
            });
        }
    }

    /// Returns false if the thread is to end.
    fn wait_for_duties(&self) -> bool {
        let mut member = self.lock();
        while !member.has_duties() && !member.state.applied.is_ending {
            match member.time_to_drop() {
                Some(Duration::ZERO) => break,
                Some(left) => _ = member.membership.duties_changed.wait_for(&mut member.state, left),
                None => member.membership.duties_changed.wait(&mut member.state),
            }
        }
        !member.state.applied.is_ending && !self.engine.conditions.holds(Condition::Stopping)
    }

    pub fn end_duties(&self) {
        let mut member = self.lock();
        member.state.applied.is_ending = true;
        member.membership.duties_changed.notify_one();
    }
}

/// The host that clients are told.
pub(crate) fn endpoint<'a>(node: &'a Node, settings: &Settings) -> &'a str {
    match settings.cluster_preferred_endpoint_type {
        EndpointType::Ip => &node.address.host,
        EndpointType::Hostname if node.hostname.is_empty() => "?",
        EndpointType::Hostname => &node.hostname,
        EndpointType::Unknown => "",
    }
}

/// They name only the nodes that they need, so that other nodes come and go without a change to them.
fn routes(machine: &Machine, settings: &Settings) -> Routes {
    let mut routes = Routes { is_up: machine.is_up(), nodes: Vec::new(), ..Routes::default() };
    routes.withholds_data = machine.withholds_data();
    let mut named = indexmap::IndexSet::<Id>::new();
    let mut index = |id| NodeIndex(named.insert_full(id).0 as u16);
    (routes.me, routes.my_primary) = (index(machine.me().id), machine.me().primary.map(&mut index));
    for node in machine.nodes().filter(|node| node.serves()) {
        let owner = Some(index(node.id));
        for range in node.slots.ranges() {
            routes.owners[usize::from(*range.start())..=usize::from(*range.end())].fill(owner);
        }
    }
    for (&slot, &transfer) in machine.transfers() {
        match transfer {
            Transfer::MigratingTo(peer) => _ = routes.migrating.insert(slot, index(peer)),
            Transfer::ImportingFrom(_) if machine.me().is(Flags::REPLICA) => {}
            Transfer::ImportingFrom(_) => _ = routes.importing.insert(slot),
        }
    }
    let describe = |node: &Node| Endpoint {
        host: endpoint(node, settings).to_owned(),
        port: node.address.port,
        tls_port: node.address.tls_port,
    };
    routes.nodes = named.iter().map(|&id| machine.node(id).map(describe).unwrap_or_default()).collect();
    routes
}
