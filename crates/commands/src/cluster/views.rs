//! The subcommands of `CLUSTER` that describe the cluster.

use std::fmt::Write;

use indexmap::IndexMap;
use ruddle_config::{EndpointType, Settings};
use ruddle_resp::Reply;
use ruddle_topology::cluster::packet::Kind;
use ruddle_topology::cluster::{Cluster, Direction, Flags as NodeFlags, Id, Node};

use super::DISABLED;
use super::duties::endpoint;
use crate::prelude::*;

pub fn subcommands() -> Vec<Spec> {
    let open = LOADING | STALE;
    let row = |name, arity, flags, handler| Spec::new(name, arity, flags, handler).tips("nondeterministic_output");
    vec![
        Spec::new("cluster|myid", 2, open, my_id).doc("3.0.0", "", "Returns this node's id."),
        row("cluster|myshardid", 2, open, my_shard_id).doc("7.2.0", "", "Returns the id of this node's shard."),
        row("cluster|info", 2, open, info).doc("3.0.0", "", "Sums up the state of the cluster."),
        row("cluster|nodes", 2, open, nodes).doc("3.0.0", "", "Describes each node in a line."),
        row("cluster|replicas", 3, open | ADMIN, replicas).doc("5.0.0", "node-id", "Describes a primary's replicas."),
        row("cluster|slaves", 3, open | ADMIN, replicas).doc("3.0.0", "node-id", "The old name of CLUSTER REPLICAS."),
        row("cluster|slots", 2, open, slots).doc("3.0.0", "", "Lists the ranges of slots, with their nodes."),
        row("cluster|shards", 2, open, shards).doc("7.0.0", "", "Lists the shards, with their slots and nodes."),
        row("cluster|links", 2, open, links).doc("7.0.0", "", "Lists the links of the cluster bus."),
        row("cluster|count-failure-reports", 3, open | ADMIN, failure_reports).doc(
            "3.0.0",
            "node-id",
            "Counts the primaries that say they cannot reach a node.",
        ),
    ]
}

fn my_id(cx: &mut Context, _: Args) -> Result {
    cx.reply.bulk(cx.engine.cluster().ok_or(DISABLED)?.me().id.as_bytes());
    Ok(())
}

fn my_shard_id(cx: &mut Context, _: Args) -> Result {
    cx.reply.bulk(cx.engine.cluster().ok_or(DISABLED)?.me().shard.as_bytes());
    Ok(())
}

fn info(cx: &mut Context, _: Args) -> Result {
    let cluster = cx.engine.cluster().ok_or(DISABLED)?;
    let owners: Vec<_> = cluster.nodes().filter(|node| node.serves()).map(|node| (node, node.slots.len())).collect();
    let slots = |flag| owners.iter().filter(|(node, _)| node.is(flag)).map(|(_, count)| count).sum::<usize>();
    let [assigned, suspected, failed] = [NodeFlags::PRIMARY, NodeFlags::SUSPECTED, NodeFlags::FAILED].map(slots);
    let mut text = String::new();
    let mut field = |name: &str, value: &dyn std::fmt::Display| _ = write!(text, "{name}:{value}\r\n");
    // A client that is told "ok" must find the node serving, so the routes in force have a say.
    field("cluster_state", if cluster.is_up() && cx.engine.routing.routes().is_up { &"ok" } else { &"fail" });
    field("cluster_slots_assigned", &assigned);
    field("cluster_slots_ok", &assigned.saturating_sub(suspected + failed));
    field("cluster_slots_pfail", &suspected);
    field("cluster_slots_fail", &failed);
    field("cluster_known_nodes", &cluster.nodes().len());
    field("cluster_size", &owners.len());
    field("cluster_current_epoch", &cluster.current_epoch());
    field("cluster_my_epoch", &cluster.head_of(cluster.me()).epoch);
    let traffic = cluster.traffic();
    for (verb, counts) in [("sent", traffic.sent), ("received", traffic.received)] {
        for ((_, name), count) in Kind::ALL.into_iter().zip(counts).filter(|&(_, count)| count > 0) {
            field(&format!("cluster_stats_messages_{name}_{verb}"), &count);
        }
        field(&format!("cluster_stats_messages_{verb}"), &counts.iter().sum::<u64>());
    }
    field("total_cluster_links_buffer_limit_exceeded", &traffic.links_over_limit);
    if traffic.links_refused > 0 {
        field("total_cluster_links_refused", &traffic.links_refused);
    }
    if let Some(count) = cluster.unsealed_members() {
        field("cluster_nodes_without_proof", &count);
    }
    cx.reply.verbatim(b"txt", text);
    Ok(())
}

fn nodes(cx: &mut Context, _: Args) -> Result {
    let (cluster, tls) = (cx.engine.cluster().ok_or(DISABLED)?, cx.session.client.peer.is_tls);
    cx.reply.verbatim(b"txt", cluster.nodes().map(|node| cluster.describe(node, tls) + "\n").collect::<String>());
    Ok(())
}

fn replicas(cx: &mut Context, args: Args) -> Result {
    let (cluster, tls) = (cx.engine.cluster().ok_or(DISABLED)?, cx.session.client.peer.is_tls);
    let primary = cluster.named(args[2])?;
    if primary.is(NodeFlags::REPLICA) {
        return Err(Error::new("ERR The specified node is not a master"));
    }
    cx.reply.bulks(cluster.replicas_of(primary.id).map(|node| cluster.describe(node, tls)).collect::<Vec<_>>());
    Ok(())
}

fn failure_reports(cx: &mut Context, args: Args) -> Result {
    let cluster = cx.engine.cluster().ok_or(DISABLED)?;
    cx.reply.count(cluster.failure_reports(cluster.named(args[2])?));
    Ok(())
}

/// A replica that has received nothing has no data to read yet.
fn is_loading(node: &Node) -> bool {
    node.is(NodeFlags::REPLICA) && node.offset == 0
}

fn slots(cx: &mut Context, _: Args) -> Result {
    let (cluster, tls) = (cx.engine.cluster().ok_or(DISABLED)?, cx.session.client.peer.is_tls);
    // A primary's nodes are encoded once, however scattered its slots are.
    let (mut ranges, mut groups) = (Vec::new(), Vec::new());
    for primary in cluster.nodes().filter(|node| node.serves()) {
        let replicas = cluster.replicas_of(primary.id).filter(|node| !node.is(NodeFlags::FAILED) && !is_loading(node));
        let (nodes, mut encoded) =
            (Vec::from_iter([primary].into_iter().chain(replicas)), Reply::new(cx.reply.protocol));
        nodes.iter().for_each(|node| node_of_range(&mut encoded, node, &cx.settings, tls));
        ranges.extend(primary.slots.ranges().map(|range| (range.into_inner(), groups.len())));
        groups.push((nodes.len(), encoded));
    }
    drop(cluster);
    ranges.sort_unstable();
    cx.reply.array(ranges.len());
    for ((first, last), group) in ranges {
        let (count, encoded) = &groups[group];
        cx.reply.array(2 + count);
        cx.reply.integer(first.into());
        cx.reply.integer(last.into());
        cx.reply.raw(encoded.as_bytes());
    }
    Ok(())
}

fn node_of_range(reply: &mut Reply, node: &Node, settings: &Settings, tls: bool) {
    let preferred = settings.cluster_preferred_endpoint_type;
    reply.array(4);
    reply.bulk_or_null((preferred != EndpointType::Unknown).then(|| endpoint(node, settings)));
    reply.integer(node.address.client_port(tls).into());
    reply.bulk(node.id.as_bytes());
    let ip = (preferred != EndpointType::Ip).then_some(["ip", &node.address.host]);
    let has_hostname = preferred != EndpointType::Hostname && !node.hostname.is_empty();
    let others = [ip, has_hostname.then_some(["hostname", &node.hostname])];
    reply.map(others.iter().flatten().count());
    others.into_iter().flatten().flatten().for_each(|text| reply.bulk(text));
}

fn shards(cx: &mut Context, _: Args) -> Result {
    let cluster = cx.engine.cluster().ok_or(DISABLED)?;
    let shards = by_shard(&cluster);
    cx.reply.array(shards.len());
    for nodes in shards {
        let ranges: Vec<_> = nodes.iter().flat_map(|node| node.slots.ranges()).collect();
        cx.reply.map(2);
        cx.reply.bulk("slots");
        cx.reply.array(2 * ranges.len());
        ranges.iter().flat_map(|range| [range.start(), range.end()]).for_each(|&slot| cx.reply.integer(slot.into()));
        cx.reply.bulk("nodes");
        cx.reply.array(nodes.len());
        nodes.iter().for_each(|node| node_of_shard(cx.reply, node, &cx.settings));
    }
    Ok(())
}

/// Clients take a shard's first node for its primary, so the one with the slots leads. They come in the order of slots.
fn by_shard(cluster: &Cluster) -> Vec<Vec<&Node>> {
    let mut shards = IndexMap::<Id, Vec<&Node>>::new();
    for node in cluster.nodes().filter(|node| !node.is(NodeFlags::HANDSHAKE)) {
        shards.entry(node.shard).or_default().push(node);
    }
    let mut shards: Vec<_> = shards.into_values().collect();
    shards.iter_mut().for_each(|nodes| nodes.sort_by_key(|node| (!node.serves(), node.is(NodeFlags::REPLICA))));
    shards.sort_by_cached_key(|nodes| nodes[0].slots.ranges().next().map_or(u16::MAX, |range| *range.start()));
    shards
}

fn node_of_shard(reply: &mut Reply, node: &Node, settings: &Settings) {
    let ports = [("port", node.address.port), ("tls-port", node.address.tls_port)];
    let ports = ports.into_iter().filter(|&(_, port)| port != 0);
    let hostname = (!node.hostname.is_empty()).then_some(["hostname", &node.hostname]);
    reply.map(6 + ports.clone().count() + hostname.iter().len());
    reply.bulk("id");
    reply.bulk(node.id.as_bytes());
    for (name, port) in ports {
        reply.bulk(name);
        reply.integer(port.into());
    }
    let role = if node.is(NodeFlags::REPLICA) { "replica" } else { "master" };
    let texts = [Some(["ip", &node.address.host]), Some(["endpoint", endpoint(node, settings)]), hostname];
    texts.into_iter().flatten().flatten().chain(["role", role, "replication-offset"]).for_each(|text| reply.bulk(text));
    reply.integer(node.offset as i64);
    reply.bulk("health");
    reply.bulk(match (node.is(NodeFlags::FAILED), is_loading(node)) {
        (true, _) => "fail",
        (_, true) => "loading",
        _ => "online",
    });
}

fn links(cx: &mut Context, _: Args) -> Result {
    let cluster = cx.engine.cluster().ok_or(DISABLED)?;
    let mut links: Vec<_> = cluster.links().filter_map(|link| Some((link.node?, link))).collect();
    links.sort_by_key(|(node, link)| (*node, link.direction() == Direction::Inbound));
    cx.reply.array(links.len());
    for (node, link) in links {
        let events = match (link.is_open, link.queued_bytes) {
            (false, _) => "w",
            (true, 0) => "r",
            (true, _) => "rw",
        };
        cx.reply.map(6);
        let direction = if link.direction() == Direction::Inbound { "from" } else { "to" };
        ["direction", direction, "node", &node.to_string(), "create-time"].iter().for_each(|text| cx.reply.bulk(text));
        cx.reply.integer(link.created_at as i64);
        ["events", events].iter().for_each(|text| cx.reply.bulk(text));
        for name in ["send-buffer-allocated", "send-buffer-used"] {
            cx.reply.bulk(name);
            cx.reply.count(link.queued_bytes);
        }
    }
    Ok(())
}
