//! Ordinary replicas of a group, and the commands about replication.

use ruddle_testkit::dataset::{self, COMMON};

use super::*;

#[test]
fn a_replica_follows_the_group_through_any_member() {
    let group = Group::start("--repl-diskless-sync-delay 0");
    let [leader, follower, other] = group.roles();
    dataset::fill(&mut group[leader].client(), COMMON);
    let replicas =
        [leader, follower].map(|of| Member::lone(&format!("--replicaof 127.0.0.1 {}", group[of].server.port())));
    for (round, next) in [other, leader].into_iter().enumerate() {
        group.transfer_to(next);
        group[follower].client().check(&format!("SET round {round}"), "+OK");
        for replica in &replicas {
            replica.client().check_eventually("GET round", &format!("\"{round}\""));
            Contents::of(group[next].client()).check(replica.client());
        }
    }
}

#[test]
fn wait_counts_the_members_that_have_synced() {
    let mut group = Group::start("");
    let [leader, follower, other] = group.roles();
    let mut client = group[follower].client();
    client.check("SET k v", "+OK");
    client.check("WAIT 2 0", "2");
    client.check("WAITAOF 1 2 0", "[1, 2]");
    group[other].server.kill();
    client.check("SET k w", "+OK");
    client.check("WAIT 1 0", "1");
    client.check("WAIT 2 50", "1");
    group[leader].client().check("ROLE", "[\"master\", ...]");
}
