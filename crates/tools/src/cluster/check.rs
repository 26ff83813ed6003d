//! `info` and `check`. The verdicts are worded as redis-cli's, since scripts look for them.

use anyhow::{Result, ensure};
use ruddle_resp::Slot;

use super::nodes::ranges;
use super::survey::Cluster;

pub fn print_summary(cluster: &mut Cluster) -> Result<()> {
    let (primaries, mut total) = (cluster.primaries(), 0);
    for &place in &primaries {
        let (replicas, node) = (cluster.replica_count(place), &mut cluster.nodes[place]);
        let (keys, slots) = (node.count(&["DBSIZE"])?, node.me.slots.len());
        say!("{} ({:.8}...) -> {keys} keys | {slots} slots | {replicas} slaves.", node.address, node.me.id);
        total += keys;
    }
    print_unreachable(cluster);
    say!("[OK] {total} keys in {} masters.", primaries.len());
    say!("{:.2} keys per slot on average.", total as f64 / Slot::COUNT as f64);
    Ok(())
}

pub fn print_unreachable(cluster: &Cluster) {
    for (record, error) in &cluster.unreachable {
        say!("[WARNING] Node {} is unreachable: {error:#}", record.id);
    }
}

fn print_nodes(cluster: &Cluster) {
    for (place, node) in cluster.nodes.iter().enumerate() {
        say!("{}: {} {}", if node.me.is_primary() { 'M' } else { 'S' }, node.me.id, node.address);
        match &node.me.primary {
            Some(primary) => say!("   replicates {primary}"),
            None => {
                say!("   slots:[{}] ({} slots) master", ranges(&node.me.slots).replace(',', "],["), node.me.slots.len())
            }
        }
        if let replicas @ 1.. = cluster.replica_count(place) {
            say!("   {replicas} additional replica(s)");
        }
    }
}

/// For each primary, the slots in which it has keys that it does not own.
pub fn stray_slots(cluster: &mut Cluster) -> Result<Vec<(usize, Vec<Slot>)>> {
    let mut found = Vec::new();
    for place in cluster.primaries() {
        let node = &mut cluster.nodes[place];
        found.push((place, node.keys_by_slot()?.into_keys().filter(|&slot| !node.owns(slot)).collect::<Vec<_>>()));
    }
    found.retain(|(_, slots)| !slots.is_empty());
    Ok(found)
}

/// Prints the nodes and the verdicts, and returns whether the cluster is sound.
pub fn check(cluster: &mut Cluster) -> Result<bool> {
    say!(">>> Performing Cluster Check (using node {})", cluster.nodes[0].address);
    print_nodes(cluster);
    let (agrees, open, uncovered) = (cluster.agrees_on_slots(), cluster.open_slots(), cluster.uncovered_slots());
    match agrees {
        true => say!("[OK] All nodes agree about slots configuration."),
        false => say!("[ERR] Nodes don't agree about configuration!"),
    }
    say!(">>> Check for open slots...");
    for node in cluster.nodes.iter().filter(|node| node.me.is_primary()) {
        for (state, slots) in [("migrating", &node.me.migrating), ("importing", &node.me.importing)] {
            if !slots.is_empty() {
                let slots = ranges(&Vec::from_iter(slots.keys().copied()));
                say!("[WARNING] Node {} has slots in {state} state {slots}.", node.address);
            }
        }
    }
    say!(">>> Check slots coverage...");
    match uncovered[..] {
        [] => say!("[OK] All 16384 slots covered."),
        _ => say!("[ERR] Not all 16384 slots are covered by nodes. Missing: {}", ranges(&uncovered)),
    }
    let mut strays = Vec::new();
    if cluster.options.search_strays {
        say!(">>> Check for multiple slot owners...");
        strays = stray_slots(cluster)?;
        for (place, slots) in &strays {
            say!(
                "[WARNING] Node {} has keys in slots that it does not own: {}",
                cluster.nodes[*place].address,
                ranges(slots)
            );
        }
        if strays.is_empty() {
            say!("[OK] No multiple owners found.");
        }
    }
    Ok(agrees && open.is_empty() && uncovered.is_empty() && strays.is_empty())
}

/// Refuses to build on a cluster that is unsound.
pub fn require_sound(cluster: &mut Cluster) -> Result<()> {
    print_unreachable(cluster);
    ensure!(check(cluster)?, "the cluster has problems, so nothing was changed. --cluster fix mends most");
    Ok(())
}
