//! `create`.

use std::collections::BTreeMap;
use std::net::IpAddr;

use anyhow::{Result, bail, ensure};
use ruddle_resp::Slot;

use super::members::introduce;
use super::nodes::ranges;
use super::survey::{Cluster, Node};
use super::{Options, check};
use crate::client::{Address, Profile};

/// With fewer, no majority is left to replace one that fails.
const FEWEST_PRIMARIES: usize = 3;

/// For each node, the place of its primary, or `None` for a primary. Primaries are spread over the machines, and a
/// replica lies apart from its primary and its fellows as far as there are machines for that.
fn assign_roles(machines: &[IpAddr], primary_count: usize) -> Vec<Option<usize>> {
    let mut seen = BTreeMap::new();
    let mut order: Vec<_> = (0..machines.len())
        .map(|node| (*seen.entry(machines[node]).and_modify(|n| *n += 1).or_insert(0), node))
        .collect();
    order.sort_unstable();
    let mut roles = vec![None; machines.len()];
    let replicas: Vec<_> = order[primary_count..].iter().map(|&(_, node)| node).collect();
    for (turn, &replica) in replicas.iter().enumerate() {
        roles[replica] = Some(order[turn % primary_count].1);
    }
    let crowding = |roles: &[Option<usize>], node: usize| -> usize {
        let neighbours = (0..machines.len()).filter(|&other| other != node && machines[other] == machines[node]);
        let weight =
            |other| if roles[node] == Some(other) { machines.len() } else { usize::from(roles[node] == roles[other]) };
        neighbours.map(weight).sum()
    };
    // Each exchange that is kept lowers the total, so this ends.
    let mut has_improved = true;
    while std::mem::take(&mut has_improved) {
        for (&a, &b) in replicas.iter().flat_map(|a| replicas.iter().map(move |b| (a, b))) {
            let before = crowding(&roles, a) + crowding(&roles, b);
            roles.swap(a, b);
            if crowding(&roles, a) + crowding(&roles, b) < before { has_improved = true } else { roles.swap(a, b) }
        }
    }
    roles
}

fn share_of_slots(rank: usize, primary_count: usize) -> Vec<Slot> {
    let border = |rank| (rank * Slot::COUNT + primary_count / 2) / primary_count;
    (border(rank)..border(rank + 1)).filter_map(Slot::new).collect()
}

pub fn create(places: &[&str], profile: &Profile, options: &Options) -> Result<()> {
    let shard_size = usize::from(options.replicas) + 1;
    let primary_count = places.len() / shard_size;
    ensure!(
        primary_count >= FEWEST_PRIMARIES,
        "a cluster needs {FEWEST_PRIMARIES} primaries, so {} nodes with {} replicas each; {} were given",
        FEWEST_PRIMARIES * shard_size,
        options.replicas,
        places.len()
    );
    let mut cluster = Cluster { nodes: Vec::new(), unreachable: Vec::new(), profile: profile.clone(), options };
    for place in places {
        let node = Node::connect_fresh(&profile.at(Address::parse(place)?), options)?;
        if let Some(twin) = cluster.nodes.iter().find(|other| other.me.id == node.me.id) {
            bail!("{} and {} are the same node, or share a cluster-config-file", twin.address, node.address);
        }
        cluster.nodes.push(node);
    }
    let machines = cluster.nodes.iter().map(|node| node.client.stream().peer_ip()).collect::<Result<Vec<_>, _>>()?;
    let roles = assign_roles(&machines, primary_count);
    let primaries = (0..roles.len()).filter(|&node| roles[node].is_none());
    let shares: Vec<_> =
        primaries.enumerate().map(|(rank, node)| (node, share_of_slots(rank, primary_count))).collect();
    for (primary, slots) in &shares {
        say!("Primary {} gets slots {}", cluster.nodes[*primary].address, ranges(slots));
        for replica in (0..roles.len()).filter(|&node| roles[node] == Some(*primary)) {
            let remark = if machines[replica] == machines[*primary] { ", on the same machine" } else { "" };
            say!("   with the replica {}{remark}", cluster.nodes[replica].address);
        }
    }
    options.confirm("Can I set the above configuration?")?;

    shares.iter().try_for_each(|(primary, slots)| cluster.nodes[*primary].change_slots("ADDSLOTS", slots))?;
    for (epoch, node) in (1..).zip(&mut cluster.nodes) {
        // A node that was reset keeps its epoch and refuses this. The nodes then settle any tie themselves.
        node.client.pipeline(&[vec!["CLUSTER", "SET-CONFIG-EPOCH", &format!("{epoch}")]])?;
    }
    let (first, others) = cluster.nodes.split_first_mut().expect("there are several nodes");
    others.iter_mut().try_for_each(|node| introduce(node, first))?;
    cluster.wait_until("all nodes know each other", |cluster| Ok(cluster.agrees()))?;
    for (replica, primary) in roles.iter().enumerate().filter_map(|(node, role)| Some((node, (*role)?))) {
        let id = cluster.nodes[primary].me.id.clone();
        cluster.nodes[replica].call(&["CLUSTER", "REPLICATE", &id])?;
    }
    cluster.wait_until("the cluster is up and its replicas are connected", |cluster| {
        let in_sync = cluster.nodes.iter_mut().try_fold(true, |all, node| node.is_in_sync().map(|it| all && it))?;
        Ok(in_sync && cluster.agrees() && cluster.is_up()?)
    })?;
    ensure!(check::check(&mut cluster)?, "the new cluster has problems");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_machine_holds_two_nodes_of_a_shard_if_that_can_be_avoided() {
        for (hosts, primary_count) in
            [(&[1, 1, 2, 2, 3, 3][..], 3), (&[1, 1, 1, 2, 2, 2], 3), (&[1, 2, 3, 1, 2, 3, 1, 2, 3], 3)]
        {
            let machines: Vec<_> = hosts.iter().map(|&host| IpAddr::from([10, 0, 0, host])).collect();
            let roles = assign_roles(&machines, primary_count);
            let pairs: std::collections::BTreeSet<_> =
                (0..hosts.len()).map(|node| (roles[node].unwrap_or(node), hosts[node])).collect();
            assert_eq!((pairs.len(), roles.iter().filter(|role| role.is_none()).count()), (hosts.len(), primary_count));
        }
    }

    #[test]
    fn the_shares_cover_all_slots() {
        assert_eq!([0, 1, 2].map(|rank| ranges(&share_of_slots(rank, 3))), ["0-5460", "5461-10922", "10923-16383"]);
        assert!((0..777).flat_map(|rank| share_of_slots(rank, 777)).eq(Slot::all()));
    }
}
