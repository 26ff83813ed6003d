//! What the bus costs a node of a cluster at rest. `benches/bus.rs` prints the figures.

use crate::world::World;

const NODE_TIMEOUT_MS: u64 = 15_000;

#[test]
fn gossip_saves_most_pings_as_the_cluster_grows() {
    for nodes in [3, 6, 10, 30, 60] {
        let [packets, _] = World::traffic_at_rest(nodes, NODE_TIMEOUT_MS);
        // One ping a second and its pong, and at worst a ping and a pong for each node every half timeout.
        let without_gossip = 2.0 * (nodes - 1) as f64 * 2000.0 / NODE_TIMEOUT_MS as f64;
        assert!(packets < 2.0 + without_gossip * 0.75, "{nodes} nodes send {packets} packets a second each");
    }
}
