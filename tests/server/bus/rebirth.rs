//! A primary that is back before it counts as down, and replicas that have nothing to take over with.

use std::process::Command;

use ruddle_testkit::Value;
use ruddle_testkit::cluster::{Cluster, Node};

use super::{KEY, cluster, node};
use crate::RUDDLE;

/// Writes a value that the first primary's replica confirms.
fn write(cluster: &Cluster, value: &str) {
    let mut client = cluster[0].client();
    client.check(&format!("SET {KEY} {value}"), "+OK");
    client.check("WAIT 1 0", "1");
}

/// Reads from the first primary until it has been replaced. It must never answer with data of its own.
#[track_caller]
fn await_rescue(cluster: &Cluster, replica: usize) {
    let (mut client, moved) = (cluster[0].client(), format!("MOVED 3300 {}", cluster[replica].address()));
    cluster.wait_until("the replica takes over", || {
        let reply = client.call(&["GET", KEY]);
        reply.as_error().unwrap_or_else(|| panic!("the reborn node answered {reply:?}")) == moved.as_bytes()
    });
    cluster.settle();
    client.check("READONLY", "+OK");
    client.check(&format!("GET {KEY}"), "\"confirmed\"");
}

fn signal(node: &Node, name: &str) {
    assert!(Command::new("kill").args([name, &node.server().pid().to_string()]).status().unwrap().success());
}

#[test]
fn a_primary_that_comes_back_empty_or_from_an_old_file_is_replaced() {
    for has_file in [false, true] {
        // No node fails by timeout here, and reads would be served by a node that is merely down.
        let arguments = ["--cluster-node-timeout", "600000", "--cluster-allow-reads-when-down", "yes"];
        let mut cluster = Cluster::start(RUDDLE, 2, 1, &arguments).unwrap();
        if has_file {
            write(&cluster, "old");
            cluster[0].client().check("SAVE", "+OK");
        }
        write(&cluster, "confirmed");
        cluster.nodes[0].restart().unwrap();
        await_rescue(&cluster, 2);
    }
}

#[test]
fn an_empty_primary_serves_neither_keys_nor_a_snapshot_until_its_replica_has_answered() {
    let mut cluster = Cluster::start(RUDDLE, 1, 1, &["--cluster-node-timeout", "600000"]).unwrap();
    write(&cluster, "confirmed");
    signal(&cluster[1], "-STOP");
    cluster.nodes[0].restart().unwrap();
    let mut client = cluster[0].client();
    // Any primary that restarts listens for two seconds.
    cluster.wait_until("it has listened", || {
        client.check(&format!("GET {KEY}"), "like -CLUSTERDOWN*");
        client.info("uptime_in_seconds").unwrap().parse::<u64>().unwrap() > 2
    });
    client.check("PSYNC ? -1", "like -NOMASTERLINK*");
    signal(&cluster[1], "-CONT");
    await_rescue(&cluster, 1);
}

#[test]
fn a_primary_that_comes_back_with_all_its_writes_keeps_its_place() {
    let mut cluster = Cluster::start(RUDDLE, 1, 1, &["--appendonly", "yes"]).unwrap();
    write(&cluster, "confirmed");
    cluster.nodes[0].restart().unwrap();
    cluster.settle();
    cluster[0].client().check(&format!("GET {KEY}"), "\"confirmed\"");
}

#[test]
fn a_replica_that_has_never_synced_is_not_promoted() {
    let mut cluster = cluster(3, 0);
    cluster[0].client().check(&format!("SET {KEY} only"), "+OK");
    cluster[0].client().check("SAVE", "+OK");
    // The password keeps it from syncing.
    let replica = cluster.add(node(&["--masterauth", "wrong", "--cluster-replica-validity-factor", "0"]), None);
    cluster[replica].client().check(&format!("CLUSTER REPLICATE {}", cluster[0].id), "+OK");
    let is_known = |node: &Node| node.sees(&cluster[replica]).unwrap().has("slave");
    cluster.wait_until("all know the replica", || cluster.running().all(is_known));

    cluster.nodes[0].kill();
    cluster.configure("cluster-node-timeout 1000");
    cluster.wait_until("it declines", || cluster[replica].server().log().contains("never had my master's data"));
    cluster[replica].client().check("CLUSTER FAILOVER FORCE", "like -ERR This replica has never had*");
    cluster.nodes[0].restart().unwrap();
    cluster.wait_until("it serves", || cluster[0].client().call(&["GET", KEY]) == Value::Bulk(b"only".to_vec()));
    assert!(!cluster[replica].server().log().contains("Starting a failover election"));
}
