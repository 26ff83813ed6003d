//! A slot that is on its way while either side fails over.

use ruddle_resp::Slot;
use ruddle_topology::cluster::{Cluster, Failover, Flags, SlotChange, Transfer};
use ruddle_topology::simulation::NodeId;

use crate::world::World;

const TIMEOUT_MS: u64 = 2000;
const SOURCE: NodeId = 0;
const TARGET: NodeId = 1;

fn slot() -> Slot {
    Slot::new(7).unwrap()
}

/// Runs a story with several seeds, in three shards with a replica each, once the move has begun.
fn tell(story: impl Fn(&mut World)) {
    for seed in 0..6 {
        let mut world = World::formed(seed, 3, 3, TIMEOUT_MS);
        begin(&mut world, SOURCE, TARGET);
        story(&mut world);
    }
}

fn begin(world: &mut World, source: NodeId, target: NodeId) {
    let [from, to] = [source, target].map(|node| world.id(node));
    world.tell(target, |it| it.set_slot(slot(), SlotChange::ImportingFrom(from.as_bytes()), false)).unwrap();
    world.tell(source, |it| it.set_slot(slot(), SlotChange::MigratingTo(to.as_bytes()), true)).unwrap();
    world.until("told the replicas", |world| [source, target].iter().all(|&node| world[node].replicas_know_moves()));
}

fn end_on(world: &mut World, node: NodeId, owner: NodeId) {
    let owner = world.id(owner);
    world.tell(node, |it| it.set_slot(slot(), SlotChange::Owner(owner.as_bytes()), false)).unwrap();
}

#[track_caller]
fn await_open(world: &mut World, source: NodeId, target: NodeId) {
    world.until("open between the two", |world| {
        let transfer = |node: NodeId| world[node].transfers().get(&slot()).copied();
        [source, target].iter().all(|&node| world[node].me().is(Flags::PRIMARY))
            && transfer(source) == Some(Transfer::MigratingTo(world.id(target)))
            && transfer(target) == Some(Transfer::ImportingFrom(world.id(source)))
    });
}

#[track_caller]
fn await_closed(world: &mut World, owner: NodeId) {
    world.until("ended", |world| {
        let has_forgotten = |node: NodeId| !world[node].nodes_conf().contains('[') && !has_variables(&world[node]);
        world.has_converged() && world[owner].me().slots.contains(slot()) && world.running().all(has_forgotten)
    });
}

fn has_variables(cluster: &Cluster) -> bool {
    cluster.nodes_conf().matches("vars").count() > 1
}

#[test]
fn a_move_goes_on_after_planned_failovers_of_both_sides_and_back() {
    tell(|world| {
        for (replica, source, target) in [(3, 3, 1), (4, 3, 4), (0, 0, 4), (1, 0, 1)] {
            world.tell(replica, |cluster| cluster.fail_over(Failover::Coordinated)).unwrap();
            await_open(world, source, target);
            world.converge();
        }
        [TARGET, SOURCE].into_iter().for_each(|node| end_on(world, node, TARGET));
        await_closed(world, TARGET);
    });
}

#[test]
fn a_move_goes_on_after_either_side_crashes() {
    for (failing, source, target) in [(SOURCE, 3, TARGET), (TARGET, SOURCE, 4)] {
        tell(|world| {
            world.net.crash(failing);
            await_open(world, source, target);
            world.restart(failing);
            world.converge();
            [target, source].into_iter().for_each(|node| end_on(world, node, target));
            await_closed(world, target);
        });
    }
}

#[test]
fn a_replica_that_restarts_after_its_primary_has_gone_still_knows_of_the_move() {
    tell(|world| {
        [SOURCE, 3].into_iter().for_each(|node| world.net.crash(node));
        world.restart(3);
        world.tell(3, |cluster| cluster.fail_over(Failover::Takeover)).unwrap();
        await_open(world, 3, TARGET);
    });
}

#[test]
fn a_replica_that_comes_later_is_told() {
    tell(|world| {
        let source = world.id(SOURCE);
        world.tell(5, |cluster| cluster.replicate(source.as_bytes(), false)).unwrap();
        world.converge();
        world.tell(5, |cluster| cluster.fail_over(Failover::Coordinated)).unwrap();
        await_open(world, 5, TARGET);
    });
}

#[test]
fn a_target_without_slots_is_replaced_too() {
    for is_planned in [true, false] {
        let mut world = World::formed(1, 3, 2, TIMEOUT_MS);
        for node in [3, 4] {
            world.tell(node, |cluster| cluster.reset(false, false)).unwrap();
            world.meet(node, 2);
        }
        world.converge();
        let target = world.id(3);
        world.tell(4, |cluster| cluster.replicate(target.as_bytes(), false)).unwrap();
        world.converge();
        begin(&mut world, SOURCE, 3);
        if is_planned {
            world.tell(4, |cluster| cluster.fail_over(Failover::Coordinated)).unwrap();
        } else {
            world.net.crash(3);
            await_open(&mut world, SOURCE, 4);
            world.restart(3);
        }
        await_open(&mut world, SOURCE, 4);
        world.until("stepped down", |world| world[3].me().primary == Some(world.id(4)));
    }
}

#[test]
fn a_slot_that_is_given_to_a_target_which_then_dies_goes_to_its_successor() {
    tell(|world| {
        world.net.partition(&[TARGET]);
        [TARGET, SOURCE].into_iter().for_each(|node| end_on(world, node, TARGET));
        world.net.power_off(TARGET);
        await_closed(world, 4);
    });
}

#[test]
fn a_target_keeps_the_keys_of_a_slot_that_a_newer_claim_of_the_source_wins_back() {
    tell(|world| {
        // The source's replica takes over before it has heard of the end, and in a later epoch.
        world.net.partition(&[SOURCE, 3]);
        end_on(world, TARGET, TARGET);
        for node in [3, SOURCE, 3] {
            world.tell(node, |cluster| cluster.fail_over(Failover::Takeover)).unwrap();
            world.run(100);
        }
        assert!(world[3].me().epoch > world[TARGET].me().epoch);
        world.net.heal();
        await_open(world, 3, TARGET);
        world.run(TIMEOUT_MS);
        assert!(world.servers[TARGET].dropped.is_empty());
        end_on(world, 3, TARGET);
        await_closed(world, TARGET);
    });
}

#[test]
fn an_earlier_move_gives_a_source_no_new_epoch_while_its_slots_are_on_their_way() {
    tell(|world| {
        // The ending is remembered, since the source's replica does not hear of it.
        world.net.partition(&[3]);
        end_on(world, TARGET, TARGET);
        end_on(world, SOURCE, TARGET);
        world.run(TIMEOUT_MS / 4);
        let ([from, to], epoch) = ([TARGET, SOURCE].map(|node| world.id(node)), world[TARGET].me().epoch);
        let back = Vec::from_iter(world[TARGET].me().slots.iter().skip(1).take(2));
        for &slot in &back {
            world.tell(SOURCE, |it| it.set_slot(slot, SlotChange::ImportingFrom(from.as_bytes()), false)).unwrap();
            world.tell(TARGET, |it| it.set_slot(slot, SlotChange::MigratingTo(to.as_bytes()), true)).unwrap();
        }
        world.tell(SOURCE, |it| it.set_slot(back[0], SlotChange::Owner(to.as_bytes()), false)).unwrap();
        world.run(TIMEOUT_MS / 4);
        assert!(world[SOURCE].me().epoch > epoch);
        assert_eq!(world[TARGET].me().epoch, epoch);
    });
}
