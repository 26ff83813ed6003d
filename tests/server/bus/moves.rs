//! Half of a slot's keys have moved, and then either side fails over.

use std::process::Command;

use ruddle_testkit::Value;
use ruddle_testkit::cluster::Cluster;

use super::{KEY, cluster, node};
use crate::RUDDLE;

const KEYS: usize = 20;

fn key(number: usize) -> String {
    format!("{{{KEY}}}{number}")
}

/// Leaves slot 3300 open between the first two primaries, with half of its counters on each.
fn move_half(cluster: &Cluster) {
    let [mut source, mut target] = [0, 1].map(|index| cluster[index].client());
    (0..KEYS).for_each(|number| source.check(&format!("SET {} 100", key(number)), "+OK"));
    target.check(&format!("CLUSTER SETSLOT 3300 IMPORTING {}", cluster[0].id), "+OK");
    source.check(&format!("CLUSTER SETSLOT 3300 MIGRATING {}", cluster[1].id), "+OK");
    for number in 0..KEYS / 2 {
        source.check(&format!("MIGRATE 127.0.0.1 {} {} 0 20000", cluster[1].port, key(number)), "+OK");
    }
    cluster.await_replicas();
}

#[track_caller]
fn count_on(cluster: &Cluster, expected: i64) {
    (0..KEYS).for_each(|number| assert_eq!(cluster.run(&format!("INCR {}", key(number))), Value::Integer(expected)));
}

#[track_caller]
fn fix(cluster: &Cluster, owner: usize) {
    let arguments = ["cli", "--cluster", "fix", &cluster[owner].address(), "--cluster-yes"];
    let output = Command::new(RUDDLE).args(arguments).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    cluster[owner].client().check("CLUSTER COUNTKEYSINSLOT 3300", &KEYS.to_string());
    cluster.wait_until("no slot is open", || cluster.running().all(|node| !node.text("CLUSTER NODES").contains('[')));
}

#[test]
fn planned_failovers_of_both_sides_keep_the_move_going() {
    let cluster = cluster(2, 2);
    move_half(&cluster);
    let mut reader = cluster[2].client();
    reader.check("READONLY", "+OK");
    reader.check(&format!("GET {}", key(0)), &format!("-ASK 3300 {}", cluster[1].address()));
    reader.check(&format!("GET {}", key(KEYS - 1)), "\"100\"");

    for (replica, expected) in [(2, 101), (3, 102)] {
        cluster.fail_over_to(replica);
        count_on(&cluster, expected);
    }
    fix(&cluster, 3);
    count_on(&cluster, 103);
}

#[test]
fn replicas_that_came_later_or_restarted_take_over_the_move_from_dead_primaries() {
    let mut cluster = cluster(3, 0);
    let restarted = cluster.add(node(&[]), Some(1));
    move_half(&cluster);
    let late = cluster.add(node(&[]), Some(0));
    cluster.nodes[restarted].restart().unwrap();
    cluster.settle();

    for (primary, expected) in [(0, 101), (1, 102)] {
        cluster.await_replicas();
        cluster.nodes[primary].kill();
        cluster.await_successor(primary);
        count_on(&cluster, expected);
    }
    cluster[late].client().check("DBSIZE", &(KEYS / 2).to_string());
    fix(&cluster, restarted);
    count_on(&cluster, 103);
}

#[test]
fn setslot_is_answered_once_the_replica_has_saved_it() {
    let mut cluster = cluster(2, 1);
    cluster[0].client().check(&format!("CLUSTER SETSLOT 3300 MIGRATING {}", cluster[1].id), "+OK");
    [0, 2].into_iter().for_each(|index| cluster.nodes[index].kill());
    cluster.nodes[2].restart().unwrap();
    assert!(cluster[2].text("CLUSTER NODES").contains(&format!("[3300->-{}]", cluster[1].id)));
}
