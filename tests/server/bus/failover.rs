//! Replicas that take over.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use ruddle_testkit::Value;
use ruddle_testkit::cluster::Cluster;

use super::{KEY, cluster};

#[track_caller]
fn await_swap(cluster: &Cluster, primary: usize, replica: usize) {
    let follows = || cluster[primary].sees(&cluster[replica]).unwrap().primary.as_ref() == Some(&cluster[primary].id);
    cluster.wait_until("the roles are swapped", follows);
    cluster.settle();
}

#[test]
fn a_replica_takes_over_and_the_primary_returns_as_its_replica() {
    let mut cluster = cluster(3, 1);
    let (mut client, id) = (cluster[0].client(), cluster[0].id.clone());
    client.check(&format!("SET {KEY} before"), "+OK");
    client.check("WAIT 1 0", "1");

    cluster.nodes[0].kill();
    cluster.await_successor(0);
    cluster[1].client().check(&format!("GET {KEY}"), &format!("-MOVED 3300 {}", cluster[3].address()));
    cluster[3].client().check(&format!("SET {KEY} after GET"), "\"before\"");

    cluster.nodes[0].restart().unwrap();
    assert_eq!(cluster[0].id, id);
    let mut client = cluster[0].client();
    assert!(client.run(&format!("SET {KEY} stale")).as_error().is_some());
    await_swap(&cluster, 3, 0);
    client.check("READONLY", "+OK");
    client.check(&format!("GET {KEY}"), "\"after\"");
}

#[test]
fn a_primary_can_be_told_to_stop_only_once_a_replica_has_its_slots() {
    let cluster = cluster(3, 1);
    cluster.configure("shutdown-timeout 60");
    let mut client = cluster[0].client();
    client.check("SHUTDOWN SAFE", "-ERR Errors trying to SHUTDOWN. Check logs.");
    client.check(&format!("SET {KEY} before"), "+OK");
    client.check("WAIT 1 0", "1");
    assert!(client.try_call(&["SHUTDOWN", "SAFE", "FAILOVER"]).is_err());
    cluster[3].client().check_eventually(&format!("SET {KEY} after GET"), "\"before\"");
}

#[test]
fn a_manual_failover_loses_no_write() {
    let (cluster, is_done) = (cluster(3, 1), AtomicBool::new(false));
    // A machine that stalls must not make an attempt time out.
    cluster.configure("cluster-manual-failover-timeout 60000");
    let write = || {
        let (mut acknowledged, mut node) = (0, 0);
        let mut clients = [cluster[0].client(), cluster[3].client()];
        while !is_done.load(Relaxed) {
            match clients[node].call(&["INCR", KEY]) {
                Value::Integer(_) => acknowledged += 1,
                reply if reply.as_error().is_some_and(|error| error.starts_with(b"MOVED")) => node = 1 - node,
                reply => panic!("INCR answered {reply:?}"),
            }
        }
        acknowledged
    };
    let acknowledged: u64 = std::thread::scope(|scope| {
        let writers = [scope.spawn(write), scope.spawn(write)];
        let swaps = scope.spawn(|| [3, 0, 3].into_iter().for_each(|replica| cluster.fail_over_to(replica)));
        let outcome = swaps.join();
        is_done.store(true, Relaxed);
        outcome.map(|()| writers.map(|writer| writer.join().unwrap()).iter().sum()).unwrap()
    });
    cluster[3].client().check(&format!("GET {KEY}"), &format!("\"{acknowledged}\""));
}

#[test]
fn a_replica_can_be_promoted_without_a_vote_or_reset() {
    let mut cluster = cluster(1, 2);
    let mut client = cluster[0].client();
    client.check(&format!("SET {KEY} v"), "+OK");
    client.check("WAIT 2 0", "2");
    cluster.nodes[0].kill();
    cluster[1].client().check("CLUSTER FAILOVER TAKEOVER", "+OK");
    await_swap(&cluster, 1, 2);
    cluster[1].client().check(&format!("GET {KEY}"), "\"v\"");

    let mut client = cluster[2].client();
    client.check("DBSIZE", "1");
    client.check("CLUSTER RESET", "+OK");
    client.check("DBSIZE", "0");
    assert_eq!((client.info("role").unwrap(), cluster[2].view().len()), ("master".into(), 1));
}

#[test]
fn a_replica_of_an_older_history_does_not_take_over_by_hand() {
    let mut cluster = cluster(1, 1);
    cluster[0].client().check("SET saved v", "+OK");
    cluster[0].client().check("SAVE", "+OK");
    cluster[0].client().check(&format!("SET {KEY} {}", "old".repeat(1000)), "+OK");
    cluster[1].client().check("CONFIG SET cluster-replica-no-failover yes", "+OK");
    cluster.wait_until("that is saved", || {
        std::fs::read_to_string(cluster[0].dir().join("nodes.conf")).unwrap().contains("nofailover")
    });
    cluster.await_replicas();
    // The password keeps it from syncing again.
    cluster[1].client().check("CONFIG SET masterauth wrong cluster-manual-failover-timeout 1000", "+OK");
    cluster.nodes[0].kill();
    cluster.nodes[0].restart().unwrap();
    cluster.wait_until("the write", || cluster[0].client().call(&["SET", KEY, "new"]).as_error().is_none());
    cluster.wait_until("the request", || cluster[1].client().call(&["CLUSTER", "FAILOVER"]).as_error().is_none());
    cluster.wait_until("the timeout", || cluster[1].server().log().contains("Manual failover timed out"));
    cluster[0].client().check(&format!("GET {KEY}"), "\"new\"");
}
