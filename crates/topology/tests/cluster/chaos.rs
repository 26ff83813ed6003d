//! Random partitions, crashes, freezes, old files, hanging disks, failovers and moving slots, and then healing.
//!
//! All the while, the world checks that no node votes twice in an epoch and that no epoch has two winners. After
//! healing, each slot must have an owner without anybody's help.
//! `SEEDS=first..end` runs other seeds than the usual ones.

use std::ops::Range;

use ruddle_resp::Slot;
use ruddle_topology::cluster::{Failover, Flags, SlotChange, SlotSet};
use ruddle_topology::simulation::{NodeId, seeds};

use crate::world::World;

/// A slot that is on its way.
struct Move {
    slot: Slot,
    source: NodeId,
    target: NodeId,
    is_target_told: bool,
}

struct Chaos {
    world: World,
    moving: Option<Move>,
    moved: SlotSet,
}

impl Chaos {
    fn any_node(&mut self) -> NodeId {
        self.world.net.rng.usize(..self.world.servers.len())
    }

    fn strike(&mut self) {
        let (node, other) = (self.any_node(), self.any_node());
        let world = &mut self.world;
        match (world.net.rng.u8(..18), world.net.is_up(node)) {
            (_, false) => world.restart(node),
            (0 | 1, _) => world.net.crash(node),
            (2, _) => world.net.power_off(node),
            (3, _) => world.net.pause(node),
            (4, _) => world.net.block(node, other),
            (5, _) => world.net.partition(&[node]),
            (6, _) => {
                let side = world.net.rng.choose_multiple(0..world.servers.len(), 1 + other / 2);
                world.net.partition(&side);
            }
            (7, _) => _ = world.tell(node, |cluster| cluster.fail_over(Failover::Coordinated)),
            (8, _) => _ = world.tell(node, |cluster| cluster.fail_over(Failover::Force)),
            (9, _) => {
                (world.net.delay_ms, world.net.loss) = (0..=world.net.rng.u64(2..400), world.net.rng.f64() / 50.0)
            }
            (10..=12, _) => self.heal(),
            (13, _) => {
                let offset = world.net.rng.u64(..=world.servers[node].offset);
                world.restart_from(node, offset);
            }
            (14, _) => world.servers[node].stalled_at = Some(world.net.now_ms()),
            _ => self.move_slot(),
        }
    }

    /// Takes the next step of a move, as redis-cli does. Like redis-cli, it gives up at the first refusal.
    fn move_slot(&mut self) {
        let Some(Move { slot, source, target, is_target_told }) = self.moving.take() else { return self.begin_move() };
        let (owner, world) = (self.world.id(target), &mut self.world);
        let untold = if is_target_told { &[source][..] } else { &[target, source] };
        if !untold.iter().all(|&node| world.net.is_up(node) && world[node].transfers().contains_key(&slot)) {
            return;
        }
        // Half of the time, more faults come between the two sides.
        let is_interrupted = !is_target_told && world.net.rng.bool();
        let mut assign = |node| world.tell(node, |it| it.set_slot(slot, SlotChange::Owner(owner.as_bytes()), false));
        if is_interrupted {
            self.moving = assign(target).ok().map(|()| Move { slot, source, target, is_target_told: true });
        } else if untold.iter().all(|&node| assign(node).is_ok()) {
            self.moved.insert(slot);
        }
    }

    fn begin_move(&mut self) {
        let world = &mut self.world;
        let serving: Vec<_> = world.running().filter(|&node| world[node].me().serves()).collect();
        let mut chosen = world.net.rng.choose_multiple(serving, 2);
        world.net.rng.shuffle(&mut chosen);
        let [source, target] = chosen[..] else { return };
        let slots: Vec<_> = world[source].me().slots.iter().collect();
        let (slot, from, to) = (world.net.rng.choice(slots).unwrap(), world.id(source), world.id(target));
        let imports = world.tell(target, |it| it.set_slot(slot, SlotChange::ImportingFrom(from.as_bytes()), false));
        let migrates = world.tell(source, |it| it.set_slot(slot, SlotChange::MigratingTo(to.as_bytes()), false));
        self.moving = imports.and(migrates).ok().map(|()| Move { slot, source, target, is_target_told: false });
    }

    fn heal(&mut self) {
        let world = &mut self.world;
        (world.net.delay_ms, world.net.loss) = (0..=2, 0.0);
        world.net.heal();
        world.servers.iter_mut().for_each(|server| server.stalled_at = None);
        for node in world.net.nodes() {
            if world.net.is_up(node) { world.net.resume(node) } else { world.restart(node) }
        }
    }
}

/// Returns how many elections were won and how many slots were moved.
fn survive(seed: u64, (primaries, replicas): (usize, usize), node_timeout_ms: u64, strikes: usize) -> [usize; 2] {
    let mut chaos = Chaos {
        world: World::formed(seed, primaries, replicas, node_timeout_ms),
        moving: None,
        moved: SlotSet::default(),
    };
    if seed % 4 == 3 {
        chaos.world.net.nodes().for_each(|node| chaos.world.set_password(node, "secret"));
    }
    // Failures among many nodes come in bursts, or most would go by without one.
    let burst = 1 + (primaries + replicas) / 20;
    for _ in 0..strikes {
        (0..burst).for_each(|_| chaos.strike());
        let pause = chaos.world.net.rng.u64(..2 * node_timeout_ms) >> chaos.world.net.rng.u8(..4);
        chaos.world.run(pause);
    }
    chaos.heal();
    chaos.world.run(3 * node_timeout_ms);
    let world = &mut chaos.world;
    let has_owner = |world: &World, slot| world.running().any(|node| world[node].me().slots.contains(slot));
    world.until("had each moved slot an owner", |world| chaos.moved.iter().all(|slot| has_owner(world, slot)));
    world.converge();
    let is_well_led = |node| world[node].primary().is_none_or(|primary| primary.is(Flags::PRIMARY));
    assert!(world.running().all(is_well_led), "seed {seed}: a replica follows a replica");
    [world.winners.len(), chaos.moved.len()]
}

fn survive_all(seeds: Range<u64>, shape: impl Fn(usize) -> (usize, usize), strikes: usize) {
    let counts: Vec<_> = seeds.clone().map(|seed| survive(seed, shape(seed as usize), 2000, strikes)).collect();
    let [elections, moves] = [0, 1].map(|column| counts.iter().map(|row| row[column]).sum::<usize>());
    println!("seeds {seeds:?}: {elections} elections won, {moves} slots moved");
    assert!(elections > 0 && moves > 0, "the faults were too mild to show anything");
}

#[test]
fn three_to_fifteen_nodes_agree_after_healing() {
    let shape = |seed: usize| (3 + seed % 3, (3 + seed % 3) * (seed / 3 % 3));
    survive_all(seeds(0..36), shape, 60);
}

#[test]
fn fifty_nodes_agree_after_healing() {
    survive_all(seeds(0..1), |_| (20, 30), 20);
}

#[test]
fn two_hundred_nodes_agree_after_healing() {
    survive_all(seeds(0..1), |_| (100, 100), 3);
}
