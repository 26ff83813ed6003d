//! A cluster with a password, and nodes that lack it.

use std::fs;

use ruddle_testkit::cluster::{Cluster, Node};

use super::{KEY, count, node};
use crate::RUDDLE;

const SECRET: [&str; 4] = ["--requirepass", "secret", "--masterauth", "secret"];

fn guarded(primaries: usize, replicas: usize) -> Cluster {
    let cluster = Cluster::start(RUDDLE, primaries, replicas, &SECRET).unwrap();
    await_proofs(&cluster);
    cluster
}

#[track_caller]
fn await_proofs(cluster: &Cluster) {
    let has_all = |node: &Node| node.info("cluster_nodes_without_proof") == "0";
    cluster.wait_until("all have proved the password", || cluster.running().all(has_all));
}

fn meet(node: &Node, other: &Node) {
    node.client().check(&format!("CLUSTER MEET 127.0.0.1 {}", other.port), "+OK");
}

/// Has a node that claims every slot under the greatest epoch try to join.
#[track_caller]
fn assert_kept_out(cluster: &Cluster, stranger: &Node) {
    let mut client = stranger.client();
    client.check("CONFIG SET cluster-node-timeout 1000", "+OK");
    client.check("CLUSTER SET-CONFIG-EPOCH 1000", "+OK");
    client.check("CLUSTER ADDSLOTSRANGE 0 16383", "+OK");
    let refusals =
        || count(&cluster[0], "total_cluster_links_refused") + count(stranger, "total_cluster_links_refused");
    let (view, before) = (cluster[0].view(), refusals());
    cluster.wait_until("it is refused", || {
        meet(stranger, &cluster[0]);
        refusals() > before
    });
    cluster.wait_until("it gives up", || stranger.view().len() == 1);
    assert_eq!(cluster[0].view(), view);
}

#[test]
fn a_node_without_the_password_neither_joins_nor_learns_of_the_others() {
    let mut cluster = guarded(2, 0);
    cluster[0].client().check(&format!("SET {KEY} kept"), "+OK");
    assert_kept_out(&cluster, &node(&[]));
    assert_kept_out(&cluster, &node(&["--requirepass", "other"]));
    assert!(cluster[0].server().log().contains("it has not proved the password"));
    cluster.add(node(&SECRET), Some(0));
    await_proofs(&cluster);
    cluster[2].client().check("DBSIZE", "1");
}

#[test]
fn the_passwords_of_the_users_who_may_meet_count() {
    let users = ["--user", "default", "on", ">secret", "~*", "&*", "+@all", "--user", "app", "on", ">weak", "+get"];
    let start = || {
        let mut node = node(&["--requirepass", "secret"]);
        node.arguments.truncate(node.arguments.len() - 2);
        node.arguments.extend(users.map(str::to_owned));
        node.restart().map(|()| node).unwrap()
    };
    let mut cluster = Cluster::form(vec![start(), start()], 2);
    assert_kept_out(&cluster, &node(&["--requirepass", "weak"]));
    cluster.add(node(&SECRET), None);
    await_proofs(&cluster);
}

#[test]
fn a_default_user_that_may_not_meet_opens_the_bus_to_nobody() {
    let cluster = super::cluster(1, 0);
    let operator = "ACL SETUSER operator on >secret ~* &* +@all";
    cluster[0].client().check(operator, "+OK");
    cluster[0].client().check("ACL SETUSER default -cluster|meet", "+OK");
    assert_kept_out(&cluster, &node(&[]));

    let member = node(&SECRET);
    meet(&member, &cluster[0]);
    cluster.wait_until("the node with the password joins", || cluster[0].view().len() == 2);
}

#[test]
fn a_members_file_does_not_stand_in_for_the_password() {
    let mut cluster = guarded(2, 1);
    let file = fs::read_to_string(cluster[0].dir().join("nodes.conf")).unwrap();
    assert!(file.contains("vars sealed"), "{file}");
    let impostor = &mut cluster.nodes[2];
    impostor.arguments.truncate(impostor.arguments.len() - SECRET.len());
    impostor.password = None;
    impostor.kill();
    [0, 2].into_iter().for_each(|index| cluster.nodes[index].restart().unwrap());

    let view = cluster[0].view();
    cluster[2].client().check("CLUSTER FAILOVER TAKEOVER", "+OK");
    let before = count(&cluster[0], "total_cluster_links_refused");
    cluster.wait_until("it is refused", || count(&cluster[0], "total_cluster_links_refused") > before + 4);
    assert_eq!(cluster[0].sees(&cluster[0]).as_ref(), view.iter().find(|seen| seen.id == cluster[0].id));
    assert_eq!(count(&cluster[2], "cluster_stats_messages_received"), 0);
}

#[test]
fn the_password_is_set_and_changed_on_a_running_cluster() {
    let mut cluster = super::cluster(2, 1);
    for password in ["first", "second"] {
        for index in 0..3 {
            cluster[index].client().check(&format!("CONFIG SET requirepass {password}"), "+OK");
            cluster.nodes[index].password = Some(password.into());
            let other = &cluster[(index + 1) % 3];
            let heard = || count(other, "cluster_stats_messages_publish_received");
            let before = heard();
            cluster.wait_until("a message gets through", || {
                cluster[index].client().run("PUBLISH news text");
                heard() > before
            });
        }
        await_proofs(&cluster);
    }
    cluster.configure("masterauth second");
    cluster.fail_over_to(2);
    assert_kept_out(&cluster, &node(&["--requirepass", "first"]));
    cluster.add(node(&["--requirepass", "second"]), None);
}
