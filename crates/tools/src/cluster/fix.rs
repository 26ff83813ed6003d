//! `fix`: giving every slot one owner, who has all its keys.
//!
//! No key is deleted. A node drops a slot's keys when it hears that another has taken the slot from it, so rivals give
//! up their claims before the chosen owner makes its own. Keys can move only while the cluster is up, so they go last.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use ruddle_resp::Slot;

use super::check::{check, print_unreachable, stray_slots};
use super::mover::{Move, Mover};
use super::nodes::{Record, ranges};
use super::survey::{Cluster, set_slot};

#[derive(Default)]
struct Plan {
    /// Moves that were broken off, and need only be finished.
    resumed: Vec<Move>,
    /// For each of the other slots in trouble, its owner from now on.
    owners: BTreeMap<Slot, usize>,
    /// Keys that lie elsewhere than with that owner.
    strays: Vec<Move>,
}

/// Slots that are open, or have no owner, or several, or one that not all nodes know of.
fn troubled_slots(cluster: &mut Cluster) -> Result<Vec<Slot>> {
    let mut slots = cluster.open_slots();
    slots.extend(cluster.uncovered_slots());
    for owner in &cluster.nodes {
        for node in &cluster.nodes {
            let believed = node.slot_map().get(&*owner.me.id).copied().unwrap_or_default();
            slots.extend(owner.me.slots.iter().filter(|slot| believed.binary_search(slot).is_err()));
        }
    }
    if cluster.options.search_strays {
        slots.extend(stray_slots(cluster)?.into_iter().flat_map(|(_, slots)| slots));
    }
    Ok(slots.into_iter().collect())
}

fn plan(cluster: &mut Cluster, slots: &[Slot]) -> Result<Plan> {
    let primaries = cluster.primaries();
    let mut keys = BTreeMap::new();
    for &place in &primaries {
        keys.insert(place, cluster.nodes[place].keys_by_slot()?);
    }
    let (nodes, mut plan) = (&cluster.nodes, Plan::default());
    for &slot in slots {
        let held = |place: usize| keys[&place].get(&slot).copied().unwrap_or(0);
        let is_involved = |&place: &usize| {
            held(place) > 0 || nodes[place].owns(slot) || nodes[place].me.importing.contains_key(&slot)
        };
        let involved: Vec<_> = primaries.iter().copied().filter(is_involved).collect();
        if let [a, b] = involved[..]
            && let Some((from, to)) = [(a, b), (b, a)].into_iter().find(|&(from, to)| {
                let is_sending =
                    nodes[from].owns(slot) && nodes[from].me.migrating.get(&slot) == Some(&nodes[to].me.id);
                is_sending && !nodes[to].owns(slot)
            })
        {
            plan.resumed.push(Move { slot, from, to });
            continue;
        }
        // Among equals, a run of slots goes to one node, and that is the one with the fewest.
        let merit = |&place: &usize| (nodes[place].owns(slot), held(place), Reverse(nodes[place].me.slots.len()));
        let to = primaries.iter().copied().max_by_key(merit).context("no primary is reachable")?;
        plan.owners.insert(slot, to);
        plan.strays.extend(involved.iter().filter(|&&from| from != to && held(from) > 0).map(|&from| Move {
            slot,
            from,
            to,
        }));
    }
    Ok(plan)
}

fn print_plan(cluster: &Cluster, plan: &Plan) {
    let address = |place: usize| &cluster.nodes[place].address;
    for &Move { slot, from, to } in &plan.resumed {
        say!("Slot {slot} finishes its move from {} to {}", address(from), address(to));
    }
    for owner in BTreeSet::from_iter(plan.owners.values()) {
        let slots: Vec<_> = plan.owners.iter().filter(|(_, to)| *to == owner).map(|(slot, _)| *slot).collect();
        say!("{} becomes the one owner of slots {}", address(*owner), ranges(&slots));
    }
    for &Move { slot, from, to } in &plan.strays {
        say!("Keys of slot {slot} go from {} to {}", address(from), address(to));
    }
}

fn settle_owners(cluster: &mut Cluster, plan: &Plan) -> Result<()> {
    let ids: Vec<_> = cluster.nodes.iter().map(|node| node.me.id.clone()).collect();
    for place in cluster.primaries() {
        let node = &mut cluster.nodes[place];
        let yielded: Vec<_> = plan.owners.iter().filter(|&(&slot, &to)| to != place && node.owns(slot)).collect();
        node.change_slots("DELSLOTS", &Vec::from_iter(yielded.iter().map(|(slot, _)| **slot)))?;
        let open =
            node.me.migrating.keys().chain(node.me.importing.keys()).filter(|slot| plan.owners.contains_key(slot));
        let mut commands: Vec<_> = open.map(|&slot| set_slot(slot, &["STABLE"])).collect();
        commands.extend(yielded.iter().map(|&(&slot, &to)| set_slot(slot, &["NODE", &ids[to]])));
        // Only a node that has a slot open runs MIGRATE on keys that are not its own.
        for &Move { slot, to, .. } in plan.strays.iter().filter(|stray| stray.from == place) {
            commands.extend([set_slot(slot, &["NODE", &ids[to]]), set_slot(slot, &["IMPORTING", &ids[to]])]);
        }
        node.call_all(&commands)?;
    }
    for &owner in BTreeSet::from_iter(plan.owners.values()) {
        let node = &mut cluster.nodes[owner];
        node.refresh()?;
        let gained = plan.owners.iter().filter(|&(&slot, &to)| to == owner && !node.owns(slot));
        let gained: Vec<_> = gained.map(|(slot, _)| *slot).collect();
        let assigned =
            node.view.iter().flat_map(|record| &record.slots).filter(|slot| gained.binary_search(slot).is_ok());
        node.change_slots("DELSLOTS", &assigned.copied().collect::<Vec<_>>())?;
        node.change_slots("ADDSLOTS", &gained)?;
        node.call(&["CLUSTER", "BUMPEPOCH"])?;
    }
    Ok(())
}

/// A primary that has been replaced is listed as one until it returns, but has no slot and is in no move.
fn may_have_keys(cluster: &Cluster, record: &Record) -> bool {
    let mut peers = cluster.nodes.iter().flat_map(|node| node.me.migrating.values().chain(node.me.importing.values()));
    record.is_primary() && (!record.slots.is_empty() || peers.any(|peer| *peer == record.id))
}

pub fn fix(cluster: &mut Cluster) -> Result<bool> {
    print_unreachable(cluster);
    if check(cluster)? {
        return Ok(true);
    }
    ensure!(
        cluster.options.abandon_unreachable
            || !cluster.unreachable.iter().any(|(record, _)| may_have_keys(cluster, record)),
        "a primary is unreachable, and fixing would abandon its keys. Start it, or have a replica take over with \
         CLUSTER FAILOVER. If it is lost for good, add --cluster-fix-with-unreachable-masters"
    );
    let slots = troubled_slots(cluster)?;
    let plan = plan(cluster, &slots)?;
    print_plan(cluster, &plan);
    if !cluster.uncovered_slots().is_empty() {
        cluster.options.confirm("Fix these slots as shown?")?;
    }
    settle_owners(cluster, &plan)?;
    if !plan.resumed.is_empty() {
        cluster.wait_until("the cluster is up", Cluster::is_up)?;
        Mover::run(cluster, &plan.resumed, Mover::hand_over)?;
    }
    if !plan.strays.is_empty() {
        cluster.wait_until("the cluster is up", Cluster::is_up)?;
        Mover::run(cluster, &plan.strays, |mover, stray| {
            mover.carry_keys(stray)?;
            mover.cluster.nodes[stray.from].call_all(&[set_slot(stray.slot, &["STABLE"])]).map(drop)
        })?;
    }
    cluster.wait_until("all nodes agree", |cluster| Ok(cluster.agrees_on_slots()))?;
    check(cluster)
}
