//! A peer's nodes in a cluster with a password: who gets in, and what becomes of moves and of a primary's lost data.

use std::path::Path;

use anyhow::{Result, ensure};
use ruddle_testkit::cluster::{Cluster, Node};

const SECRET: [&str; 4] = ["--requirepass", "secret", "--masterauth", "secret"];

fn meet(node: &Node, other: &Node) {
    node.client().check(&format!("CLUSTER MEET 127.0.0.1 {}", other.port), "+OK");
}

fn await_primary(cluster: &Cluster, index: usize) {
    let has_won = |node: &Node| node.sees(&cluster[index]).is_some_and(|seen| !seen.slots.is_empty());
    cluster.wait_until("the replica takes over", || cluster.running().all(has_won));
    cluster.settle();
}

/// `passes_moves_on` says whether the peer tells its replicas of the slots that it moves.
pub fn run(ruddle: &Path, peer: &Path, passes_moves_on: bool) -> Result<()> {
    let mut cluster = Cluster::start(ruddle, 2, 0, &SECRET)?;
    let mut client = cluster[0].client();
    client.check("SET b kept", "+OK");

    // Its own word counts for nothing, and an operator's on one member for all of them.
    let newcomer = Node::start(peer, &SECRET)?;
    meet(&newcomer, &cluster[0]);
    cluster.wait_until("it is refused", || !cluster[0].info("total_cluster_links_refused").is_empty());
    ensure!(cluster[0].view().len() == 2 && newcomer.sees(&cluster[0]).is_none(), "a stranger was let in");
    meet(&cluster[0], &newcomer);
    let replica = cluster.add(newcomer, Some(0));

    // Nothing of a move reaches a replica that would not understand it.
    client.check(&format!("CLUSTER SETSLOT 7 MIGRATING {}", cluster[1].id), "+OK");
    client.check("CLUSTER SETSLOT 7 STABLE", "+OK");
    client.check("SET b confirmed", "+OK");
    client.check("WAIT 1 0", "1");
    let log = cluster[replica].server().log();
    ensure!(!log.contains("CRITICAL") && !log.contains("unknown"), "the replica complains:\n{log}");

    cluster.nodes[0].restart()?;
    await_primary(&cluster, replica);
    cluster[replica].client().check("GET b", "\"confirmed\"");

    if passes_moves_on {
        let mut source = cluster[replica].client();
        source.check(&format!("CLUSTER SETSLOT 7 MIGRATING {}", cluster[1].id), "+OK");
        let open = format!("[7->-{}]", cluster[1].id);
        cluster.wait_until("its replica knows of the move", || cluster[0].text("CLUSTER NODES").contains(&open));
        source.check("CLUSTER SETSLOT 7 STABLE", "+OK");
        cluster.wait_until("it is called off", || !cluster[0].text("CLUSTER NODES").contains(&open));
    }

    // The way back: the peer takes a place that has been proved, once the other nodes of Ruddle are told.
    cluster.nodes[0].program = peer.into();
    cluster.nodes[0].restart()?;
    meet(&cluster[1], &cluster[0]);
    cluster.wait_until("it is believed", || cluster[1].info("cluster_nodes_without_proof") == "2");
    cluster.settle();

    // The way in: each of the peer's nodes is restarted as Ruddle.
    for index in [0, replica] {
        if index == replica {
            cluster.fail_over_to(0);
        }
        cluster.nodes[index].program = ruddle.into();
        cluster.nodes[index].restart()?;
        cluster.settle();
    }
    let has_all_proofs = |node: &Node| node.info("cluster_nodes_without_proof") == "0";
    cluster.wait_until("all prove the password", || cluster.running().all(has_all_proofs));
    cluster[0].client().check("GET b", "\"confirmed\"");
    Ok(())
}
