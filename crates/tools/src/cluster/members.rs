//! `add-node` and `del-node`, and the commands that go to every member.

use anyhow::{Context, Result, ensure};
use ruddle_resp::value::Value;

use super::check::{print_unreachable, require_sound};
use super::survey::{Cluster, Node};
use crate::cli::Printer;
use crate::client::{Address, error_text};

/// A primary with slots and as few replicas as any.
fn neediest_primary(cluster: &Cluster) -> Result<usize> {
    let serving = cluster.primaries().into_iter().filter(|&place| !cluster.nodes[place].me.slots.is_empty());
    serving.min_by_key(|&place| cluster.replica_count(place)).context("no primary has slots")
}

/// A node with a password lets in a server that cannot prove it, such as Redis, only on an operator's word. So both are
/// told.
pub(super) fn introduce(one: &mut Node, other: &mut Node) -> Result<()> {
    one.call_all(&[other.invitation()?])?;
    other.call_all(&[one.invitation()?]).map(drop)
}

pub fn add(cluster: &mut Cluster, address: Address) -> Result<()> {
    require_sound(cluster)?;
    let options = cluster.options;
    let mut node = Node::connect_fresh(&cluster.profile.at(address), options)?;
    ensure!(!cluster.nodes[0].knows(&node.me.id), "the cluster knows a node with the id of {}", node.address);
    let chosen =
        options.primary.as_ref().map_or_else(|| neediest_primary(cluster), |name| cluster.find_primary(name))?;
    if !options.as_replica {
        copy_functions(&mut cluster.nodes[chosen], &mut node)?;
    }
    introduce(&mut node, &mut cluster.nodes[0])?;
    let new = cluster.nodes.len();
    cluster.nodes.push(node);
    cluster.wait_until("all nodes know the new one", |cluster| Ok(cluster.agrees()))?;
    if options.as_replica {
        say!(">>> Configure node as replica of {}.", cluster.nodes[chosen].address);
        let id = cluster.nodes[chosen].me.id.clone();
        cluster.nodes[new].call(&["CLUSTER", "REPLICATE", &id])?;
    }
    // A replica may go on loading for long, and serves no slot meanwhile.
    cluster.wait_until("the new node is ready", |cluster| {
        Ok(cluster.agrees() && (options.as_replica || cluster.is_up()?))
    })?;
    say!("[OK] New node added correctly. Its id is {}", cluster.nodes[new].me.id);
    Ok(())
}

/// Functions are not tied to slots, so resharding would not bring them.
fn copy_functions(from: &mut Node, to: &mut Node) -> Result<()> {
    // A server from before Redis 7 refuses the command, and has none.
    let libraries = from.client.pipeline(&[vec!["FUNCTION", "LIST"]])?;
    if libraries[0].as_items().is_some_and(|libraries| !libraries.is_empty())
        && let Value::Bulk(payload) = from.call(&["FUNCTION", "DUMP"])?
    {
        let restored = to.client.call(&[b"FUNCTION", &b"RESTORE"[..], &payload, b"REPLACE"]);
        restored.with_context(|| format!("cannot copy the cluster's functions to {}", to.address))?;
    }
    Ok(())
}

/// A node that is down can be removed too.
pub fn remove(cluster: &mut Cluster, id: &str) -> Result<()> {
    let id = id.to_ascii_lowercase();
    let mut leaving = cluster.nodes.iter().position(|node| node.me.id == id).map(|place| cluster.nodes.remove(place));
    let unreachable = cluster.unreachable.iter().map(|(record, _)| record).find(|record| record.id == id);
    let record =
        leaving.as_ref().map(|node| &node.me).or(unreachable).with_context(|| format!("no node has the id {id:?}"))?;
    ensure!(
        record.slots.is_empty() && (record.importing.is_empty() || !record.is_primary()),
        "{} still has slots. Reshard them away first",
        record.address
    );
    if let Some(node) = leaving.as_mut().filter(|node| node.me.is_primary()) {
        let advice = "--cluster fix with --cluster-search-multiple-owners moves them to their owners";
        ensure!(node.count(&["DBSIZE"])? == 0, "{} still has keys. {advice}", node.address);
    }
    print_unreachable(cluster);
    for place in 0..cluster.nodes.len() {
        if cluster.nodes[place].me.primary.as_ref() == Some(&id) {
            let primary = neediest_primary(cluster)?;
            say!(">>> {} becomes a replica of {}", cluster.nodes[place].address, cluster.nodes[primary].address);
            let (primary, replica) = (cluster.nodes[primary].me.id.clone(), &mut cluster.nodes[place]);
            replica.call(&["CLUSTER", "REPLICATE", &primary])?;
            replica.refresh()?;
        }
    }
    for node in &mut cluster.nodes {
        // Nodes pass on whom they have forgotten, so this one may have done so already.
        if let Err(error) = node.call(&["CLUSTER", "FORGET", &id]) {
            node.refresh()?;
            ensure!(!node.knows(&id), error);
        }
    }
    leaving.map(|mut node| node.call(&["CLUSTER", "RESET", "SOFT"])).transpose()?;
    say!("[OK] Node {id} was removed.");
    Ok(())
}

/// Returns whether every node could be asked, and none answered with an error.
pub fn call(cluster: &mut Cluster, command: &[Vec<u8>]) -> Result<bool> {
    let (options, mut has_succeeded) = (cluster.options, cluster.unreachable.is_empty());
    let is_left_out = |node: &Node| if node.me.is_primary() { options.only_replicas } else { options.only_primaries };
    print_unreachable(cluster);
    for node in cluster.nodes.iter_mut().filter(|node| !is_left_out(node)) {
        let reply = node.client.pipeline(&[command.to_vec()]).with_context(|| node.address.to_string())?.remove(0);
        has_succeeded &= error_text(&reply).is_none();
        say!("{}: {}", node.address, String::from_utf8_lossy(Printer::page(&reply).trim_ascii_end()));
    }
    Ok(has_succeeded)
}

pub fn set_timeout(cluster: &mut Cluster, ms: &str) -> Result<bool> {
    ensure!(ms.parse::<u32>().is_ok_and(|ms| ms >= 100), "the node timeout is a number of milliseconds, at least 100");
    for node in &mut cluster.nodes {
        node.call(&["CONFIG", "SET", "cluster-node-timeout", ms])?;
        match node.call(&["CONFIG", "REWRITE"]) {
            Ok(_) => say!("[OK] {} has the new timeout.", node.address),
            Err(error) => say!("[WARNING] The new timeout holds only until a restart: {error:#}"),
        }
    }
    print_unreachable(cluster);
    Ok(cluster.unreachable.is_empty())
}
