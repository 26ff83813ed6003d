//! The subcommands of `CLUSTER` that describe the cluster.

use indexmap::IndexMap;
use ruddle_config::{EndpointType, Settings};
use ruddle_engine::server_prelude::*;
use ruddle_engine::stats::{Report, Section};
use ruddle_resp::Reply;
use ruddle_topology::cluster::{Direction, Flags as NodeFlags, Id, Node};

use crate::duties::endpoint;
use crate::{Cluster, Member, refused};

pub fn subcommands() -> Vec<Row> {
    let open = LOADING | STALE;
    let row = |name, arity, flags, handler| Row::server(name, arity, flags, handler).tips("nondeterministic_output");
    vec![
        Row::server("cluster|myid", 2, open, my_id).doc("3.0.0", "", "Returns this node's id."),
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

fn my_id(cx: &mut ServerContext, _: Args) -> Result {
    cx.reply.bulk(cx.engine.service::<Cluster>().lock().me().id.as_bytes());
    Ok(())
}

fn my_shard_id(cx: &mut ServerContext, _: Args) -> Result {
    cx.reply.bulk(cx.engine.service::<Cluster>().lock().me().shard.as_bytes());
    Ok(())
}

fn info(cx: &mut ServerContext, _: Args) -> Result {
    let mut report = Report::default();
    cx.engine.service::<Cluster>().report_section(Section::ClusterInfo, &mut report);
    cx.reply.verbatim(b"txt", report.to_string());
    Ok(())
}

fn nodes(cx: &mut ServerContext, _: Args) -> Result {
    let cluster = cx.engine.service::<Cluster>();
    let (member, tls) = (cluster.lock(), cx.session.client.peer.is_tls);
    cx.reply.verbatim(b"txt", member.nodes().map(|node| member.describe(node, tls) + "\n").collect::<String>());
    Ok(())
}

fn replicas(cx: &mut ServerContext, args: Args) -> Result {
    let cluster = cx.engine.service::<Cluster>();
    let (member, tls) = (cluster.lock(), cx.session.client.peer.is_tls);
    let primary = member.named(args[2]).map_err(refused)?;
    if primary.is(NodeFlags::REPLICA) {
        return Err(Error::new("ERR The specified node is not a master"));
    }
    cx.reply.bulks(member.replicas_of(primary.id).map(|node| member.describe(node, tls)).collect::<Vec<_>>());
    Ok(())
}

fn failure_reports(cx: &mut ServerContext, args: Args) -> Result {
    let cluster = cx.engine.service::<Cluster>();
    let member = cluster.lock();
    cx.reply.count(member.failure_reports(member.named(args[2]).map_err(refused)?));
    Ok(())
}

/// A replica that has received nothing has no data to read yet.
pub(crate) fn is_loading(node: &Node) -> bool {
    node.is(NodeFlags::REPLICA) && node.offset == 0
}

fn slots(cx: &mut ServerContext, _: Args) -> Result {
    let cluster = cx.engine.service::<Cluster>();
    let (member, tls) = (cluster.lock(), cx.session.client.peer.is_tls);
    // A primary's nodes are encoded once, however scattered its slots are.
    let (mut ranges, mut groups) = (Vec::new(), Vec::new());
    for primary in member.nodes().filter(|node| node.serves()) {
        let replicas = member.replicas_of(primary.id).filter(|node| !node.is(NodeFlags::FAILED) && !is_loading(node));
        let nodes: Vec<_> = [primary].into_iter().chain(replicas).collect();
        let mut encoded = Reply::new(cx.reply.protocol);
        for node in &nodes {
            node_of_range(&mut encoded, node, &cx.settings, tls);
        }
        ranges.extend(primary.slots.ranges().map(|range| (range.into_inner(), groups.len())));
        groups.push((nodes.len(), encoded));
    }
    drop(member);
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
    let has_ip = preferred != EndpointType::Ip;
    let has_hostname = preferred != EndpointType::Hostname && !node.hostname.is_empty();
    reply.map(usize::from(has_ip) + usize::from(has_hostname));
    if has_ip {
        text_field(reply, "ip", &node.address.host);
    }
    if has_hostname {
        text_field(reply, "hostname", &node.hostname);
    }
}

fn text_field(reply: &mut Reply, name: &str, value: &str) {
    reply.bulk(name);
    reply.bulk(value);
}

fn shards(cx: &mut ServerContext, _: Args) -> Result {
    let cluster = cx.engine.service::<Cluster>();
    let member = cluster.lock();
    let shards = by_shard(&member);
    cx.reply.array(shards.len());
    for nodes in shards {
        let ranges: Vec<_> = nodes.iter().flat_map(|node| node.slots.ranges()).collect();
        cx.reply.map(2);
        cx.reply.bulk("slots");
        cx.reply.array(2 * ranges.len());
        for (first, last) in ranges.into_iter().map(|range| range.into_inner()) {
            cx.reply.integer(first.into());
            cx.reply.integer(last.into());
        }
        cx.reply.bulk("nodes");
        cx.reply.array(nodes.len());
        for node in nodes {
            node_of_shard(cx.reply, node, &cx.settings);
        }
    }
    Ok(())
}

/// Clients take a shard's first node for its primary, so the one with the slots leads. They come in the order of slots.
pub(crate) fn by_shard<'a>(member: &'a Member) -> Vec<Vec<&'a Node>> {
    let mut shards = IndexMap::<Id, Vec<&Node>>::new();
    for node in member.nodes().filter(|node| !node.is(NodeFlags::HANDSHAKE)) {
        shards.entry(node.shard).or_default().push(node);
    }
    let mut shards: Vec<_> = shards.into_values().collect();
    for nodes in &mut shards {
        nodes.sort_by_key(|node| (!node.serves(), node.is(NodeFlags::REPLICA)));
    }
    shards.sort_by_cached_key(|nodes| nodes[0].slots.ranges().next().map_or(u16::MAX, |range| *range.start()));
    shards
}

fn node_of_shard(reply: &mut Reply, node: &Node, settings: &Settings) {
    let ports = [("port", node.address.port), ("tls-port", node.address.tls_port)];
    let ports = ports.into_iter().filter(|&(_, port)| port != 0);
    let has_hostname = !node.hostname.is_empty();
    reply.map(6 + ports.clone().count() + usize::from(has_hostname));
    reply.bulk("id");
    reply.bulk(node.id.as_bytes());
    for (name, port) in ports {
        reply.bulk(name);
        reply.integer(port.into());
    }
    text_field(reply, "ip", &node.address.host);
    text_field(reply, "endpoint", endpoint(node, settings));
    if has_hostname {
        text_field(reply, "hostname", &node.hostname);
    }
    text_field(reply, "role", if node.is(NodeFlags::REPLICA) { "replica" } else { "master" });
    reply.bulk("replication-offset");
    reply.integer(node.offset as i64);
    reply.bulk("health");
    reply.bulk(match (node.is(NodeFlags::FAILED), is_loading(node)) {
        (true, _) => "fail",
        (_, true) => "loading",
        _ => "online",
    });
}

fn links(cx: &mut ServerContext, _: Args) -> Result {
    let cluster = cx.engine.service::<Cluster>();
    let member = cluster.lock();
    let mut links: Vec<_> = member.links().filter_map(|link| Some((link.node?, link))).collect();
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
        text_field(cx.reply, "direction", direction);
        text_field(cx.reply, "node", &node.to_string());
        cx.reply.bulk("create-time");
        cx.reply.integer(link.created_at as i64);
        text_field(cx.reply, "events", events);
        for name in ["send-buffer-allocated", "send-buffer-used"] {
            cx.reply.bulk(name);
            cx.reply.count(link.queued_bytes);
        }
    }
    Ok(())
}
