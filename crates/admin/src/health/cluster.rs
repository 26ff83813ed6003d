//! The cluster, as this node sees it.

use ruddle_cluster::{Cluster, ClusterView, NodeState, ShardView};
use ruddle_engine::Engine;
use ruddle_resp::Slot;

use super::{Kind, Problems};

pub fn check(engine: &Engine, problems: &mut Problems) -> Option<ClusterView> {
    let cluster = engine.find_service::<Cluster>()?;
    let Some(view) = cluster.view() else {
        problems.explain(Kind::ClusterDown, "This node is starting.".into());
        return None;
    };
    for node in view.shards.iter().flat_map(|shard| &shard.nodes) {
        match node.state {
            NodeState::Unreachable => problems.explain(Kind::NodeDown, format!("{} is unreachable.", node.address)),
            NodeState::Failed => problems.explain(Kind::NodeDown, format!("{} has failed.", node.address)),
            NodeState::Online | NodeState::Syncing => {}
        }
    }
    let kind = match view.is_up {
        true => Kind::SlotsUnserved,
        false if engine.settings.load().cluster_allow_reads_when_down && !view.withholds_data => Kind::ClusterReadOnly,
        false => Kind::ClusterDown,
    };
    if !view.is_up {
        problems.add(kind);
    }
    if view.withholds_data {
        problems.explain(kind, "This node may have lost writes in a restart, and waits for its replicas.".into());
    }
    let owners = || view.shards.iter().filter(|shard| !shard.slots.is_empty());
    let is_out = |shard: &&ShardView| matches!(shard.nodes[0].state, NodeState::Unreachable | NodeState::Failed);
    let unassigned = Slot::COUNT - owners().map(ShardView::slot_count).sum::<usize>();
    if unassigned > 0 {
        problems.explain(kind, format!("{unassigned} of the {} slots belong to no node.", Slot::COUNT));
    }
    let (out, all) = (owners().filter(is_out).count(), owners().count());
    if out > 0 {
        let slots: usize = owners().filter(is_out).map(ShardView::slot_count).sum();
        problems.explain(kind, format!("This node cannot reach {out} of the {all} primaries, with {slots} slots."));
    }
    Some(view)
}
