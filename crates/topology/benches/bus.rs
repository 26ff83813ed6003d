//! What each node of a cluster at rest sends on the bus, simulated at the default node timeout.
//!
//! Run with `cargo bench -p ruddle-topology`. The seed is fixed and the clock virtual, so any machine gives the same.

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../tests/cluster/world.rs"]
mod world;

const NODE_TIMEOUT_MS: u64 = 15_000;

fn main() {
    println!("| nodes | packets a second | kB a second |\n| ---: | ---: | ---: |");
    for nodes in [3, 6, 10, 30, 100, 200] {
        let [packets, bytes] = world::World::traffic_at_rest(nodes, NODE_TIMEOUT_MS);
        println!("| {nodes} | {packets:.1} | {:.1} |", bytes / 1000.0);
    }
}
