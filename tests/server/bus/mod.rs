//! Clusters of real processes: what their nodes tell each other over the bus, and what they keep in `nodes.conf`.

mod disk;
mod failover;
mod files;
mod links;
mod moves;
mod rebirth;
mod slots;
mod strangers;

use ruddle_testkit::cluster::{Cluster, Node};

use crate::RUDDLE;

/// In slot 3300, which the first of up to four primaries has.
const KEY: &str = "b";

#[track_caller]
fn cluster(primaries: usize, replicas: usize) -> Cluster {
    Cluster::start(RUDDLE, primaries, replicas, &["--threads", "2"]).unwrap_or_else(|error| panic!("{error}"))
}

#[track_caller]
fn node(arguments: &[&str]) -> Node {
    Node::start(RUDDLE, arguments).unwrap_or_else(|error| panic!("{error}"))
}

fn count(node: &Node, field: &str) -> u64 {
    node.info(field).parse().unwrap_or(0)
}
