//! The cluster as this node sees it, for the health checks and the dashboard.
//!
//! `CLUSTER SHARDS` calls a node online until a majority has agreed that it has failed, which a node that has lost that
//! majority never hears.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use ruddle_topology::cluster::{Direction, Flags, Node};

use crate::Cluster;
use crate::views::{by_shard, is_loading};

pub struct ClusterView {
    pub is_up: bool,
    /// This node may have lost writes in a restart.
    pub withholds_data: bool,
    pub owns_slots: bool,
    /// In the order of their slots.
    pub shards: Vec<ShardView>,
}

pub struct ShardView {
    pub slots: Vec<RangeInclusive<u16>>,
    /// There is at least one, and the primary comes first.
    pub nodes: Vec<NodeView>,
}

impl ShardView {
    pub fn slot_count(&self) -> usize {
        self.slots.iter().map(ExactSizeIterator::len).sum()
    }
}

pub struct NodeView {
    pub address: String,
    pub is_this: bool,
    pub state: NodeState,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeState {
    Online,
    /// A replica that has received nothing yet.
    Syncing,
    /// This node has no link to it, or gets no answer.
    Unreachable,
    /// A majority of the primaries gets no answer.
    Failed,
}

impl NodeState {
    pub fn name(self) -> &'static str {
        match self {
            Self::Online => "online",
            Self::Syncing => "syncing",
            Self::Unreachable => "unreachable",
            Self::Failed => "failed",
        }
    }
}

fn node_view(node: &Node, is_linked: bool) -> NodeView {
    let is_this = node.is(Flags::MYSELF);
    let state = if node.is(Flags::FAILED) {
        NodeState::Failed
    } else if node.is(Flags::SUSPECTED) || !(is_linked || is_this) {
        NodeState::Unreachable
    } else if is_loading(node) {
        NodeState::Syncing
    } else {
        NodeState::Online
    };
    let host = if node.hostname.is_empty() { &node.address.host } else { &node.hostname };
    NodeView { address: format!("{host}:{}", node.address.client_port(node.address.port == 0)), is_this, state }
}

impl Cluster {
    /// There is none until the node has [joined](Self::join).
    pub fn view(&self) -> Option<ClusterView> {
        let (member, routes) = (self.lock_if_joined()?, self.routing.load());
        let dialled = member.links().filter(|link| link.is_open && link.direction() != Direction::Inbound);
        let linked: HashSet<_> = dialled.filter_map(|link| link.node).collect();
        let shards = by_shard(&member).into_iter().map(|nodes| ShardView {
            slots: nodes.iter().flat_map(|node| node.slots.ranges()).collect(),
            nodes: nodes.iter().map(|node| node_view(node, linked.contains(&node.id))).collect(),
        });
        Some(ClusterView {
            is_up: member.is_up() && routes.is_up,
            withholds_data: routes.withholds_data,
            owns_slots: member.me().serves(),
            shards: shards.collect(),
        })
    }

    /// The links that the bus needs, which count against `maxclients`.
    pub fn link_count(&self) -> usize {
        self.lock_if_joined().map_or(0, |member| 2 * (member.nodes().len() - 1))
    }
}
