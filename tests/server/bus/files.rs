//! `nodes.conf`, and what keeps a node from starting.

use std::fs;

use ruddle_testkit::Server;

use super::{KEY, cluster, count, node};
use crate::RUDDLE;

#[test]
fn a_node_does_not_start_on_a_file_that_is_in_use_or_damaged() {
    let mut node = node(&[]);
    let (dir, path) = (node.dir().to_owned(), node.dir().join("nodes.conf"));
    let refusal = |arguments: &[&str]| {
        let arguments = [&["--cluster-enabled", "yes"], arguments].concat();
        Server::start_in(RUDDLE, &dir, &arguments).err().expect("it does not start").to_string()
    };
    assert!(refusal(&[]).contains("another server is using this file"));
    node.kill();
    assert!(refusal(&["--port", "60000"]).contains("leaves no room for the cluster bus"));
    assert!(refusal(&["--replicaof", "127.0.0.1", "1"]).contains("not allowed in cluster mode"));
    assert!(refusal(&["--tls-cluster", "yes"]).contains("needs a tls-port"));

    let damaged = fs::read_to_string(&path).unwrap().replace("master", "mister");
    fs::write(&path, &damaged).unwrap();
    assert!(refusal(&[]).contains("line 1: unknown flag"));
    assert_eq!(fs::read_to_string(&path).unwrap(), damaged);
}

#[test]
fn a_change_is_saved_before_it_is_answered_and_loaded_keys_get_their_slots() {
    let mut node = node(&[]);
    let mut client = node.client();
    client.check("CLUSTER ADDSLOTSRANGE 0 16383", "+OK");
    client.check(&format!("SET {KEY} v"), "+OK");
    client.check("SAVE", "+OK");
    client.check("CLUSTER DELSLOTSRANGE 100 16383", "+OK");
    node.restart().unwrap();
    assert_eq!(node.view()[0].slots, ["0-99", "3300"]);
}

#[test]
fn a_file_that_is_removed_is_written_again() {
    let mut node = node(&[]);
    let (id, path) = (node.id.clone(), node.dir().join("nodes.conf"));
    fs::remove_file(&path).unwrap();
    ruddle_testkit::poll(|| path.exists().then_some(())).unwrap();
    node.restart().unwrap();
    assert_eq!(node.id, id);
}

#[test]
fn a_node_that_cannot_save_stays_off_the_bus_until_it_can() {
    let cluster = cluster(2, 0);
    let (obstacle, mut client) = (cluster[1].dir().join("temp-nodes.conf"), cluster[1].client());
    let is_connected = || !cluster[0].text("CLUSTER NODES").contains("disconnected");
    cluster.wait_until("the obstacle is in place", || fs::create_dir(&obstacle).is_ok());
    let reply = client.run("CLUSTER DELSLOTS 0");
    assert!(reply.as_error().unwrap().starts_with(b"ERR error saving the cluster node config"));
    cluster.wait_until("the links are closed", || !is_connected());

    client.check("CONFIG SET cluster-config-save-behavior best-effort", "+OK");
    cluster.settle();
    fs::remove_dir(&obstacle).unwrap();
    cluster.wait_until("it is saved", || cluster[1].server().log().contains("saved again"));
}

#[test]
fn a_vote_that_cannot_be_saved_is_not_given_even_with_best_effort() {
    let cluster = cluster(1, 1);
    cluster.configure("cluster-config-save-behavior best-effort cluster-manual-failover-timeout 1000");
    let obstacle = cluster[0].dir().join("temp-nodes.conf");
    cluster.wait_until("the obstacle is in place", || fs::create_dir(&obstacle).is_ok());
    cluster.wait_until("it would have voted", || {
        cluster[1].client().run("CLUSTER FAILOVER FORCE");
        cluster[0].server().log().contains("Failover auth granted")
    });
    cluster.wait_until("the timeout", || cluster[1].server().log().contains("Manual failover timed out"));
    assert_eq!(count(&cluster[1], "cluster_stats_messages_auth-ack_received"), 0);

    fs::remove_dir(&obstacle).unwrap();
    cluster.configure("cluster-manual-failover-timeout 60000");
    cluster.fail_over_to(1);
}
