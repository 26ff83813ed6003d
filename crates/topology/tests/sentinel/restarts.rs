//! A primary that has lost data stays closed, whatever else goes wrong before it is replaced.

use ruddle_topology::simulation::{NodeId, seeds};

use crate::candidates::{PATIENT, reboot, write};
use crate::scenarios::{SENTINELS, count, world};
use crate::world::{World, address_of};

/// Only server 1 can be promoted. The primary's file has two of the five writes.
fn world_with_old_file(seed: u64) -> World {
    let mut world = world(seed, &[1, 1, 0], PATIENT);
    write(&mut world, 2);
    world.servers[0].save();
    write(&mut world, 3);
    world
}

/// The primary restarts while no sentinel runs, and is found out.
fn fenced_world() -> World {
    let mut world = world_with_old_file(0);
    SENTINELS.into_iter().for_each(|node| world.net.crash(node));
    reboot(&mut world, 0);
    world.run(2000);
    assert!(world.servers[0].is_fenced());
    world
}

#[track_caller]
fn assert_closed(world: &mut World, ms: u64) {
    for _ in 0..ms / 50 {
        assert!(!world.write(0), "it takes a write at {} ms", world.net.now_ms());
        world.run(50);
    }
}

#[track_caller]
fn assert_recovers(world: &mut World) {
    for node in world.net.nodes() {
        world.restart(node);
        world.net.resume(node);
    }
    assert_eq!(world.settle(60_000), 1);
    assert_eq!(world.servers[0].data, [1, 2, 3, 4, 5]);
}

#[test]
fn it_takes_no_write_before_its_replicas_have_spoken() {
    let mut world = world_with_old_file(0);
    world.net.pause(1);
    reboot(&mut world, 0);
    assert_closed(&mut world, 4000);
    world.net.resume(1);
    assert_closed(&mut world, 4000);
    assert_recovers(&mut world);
}

#[test]
fn a_whole_primary_waits_only_until_they_have_and_not_for_long() {
    for (absent, most_ms) in [(None, 1100), (Some(1), 5100)] {
        let mut world = world_with_old_file(0);
        world.servers[0].save();
        absent.into_iter().for_each(|node: NodeId| world.net.crash(node));
        reboot(&mut world, 0);
        world.run(most_ms);
        assert!(world.write(0));
        assert_eq!(count(&world, "+sdown"), 0);
    }
}

#[test]
fn it_stays_closed_once_the_replica_is_promoted() {
    let mut world = fenced_world();
    world.servers[1].follow(&mut world.net, None);
    assert_closed(&mut world, 120_000);
    world.servers[0].save();
    reboot(&mut world, 0);
    assert_closed(&mut world, 20_000);
}

#[test]
fn it_stays_closed_while_the_replica_stands_still() {
    let mut world = fenced_world();
    world.run(70_000);
    world.net.pause(1);
    assert_closed(&mut world, 40_000);
    world.net.resume(1);
    assert_closed(&mut world, 5000);
    assert_recovers(&mut world);
}

#[test]
fn an_operator_opens_it_at_either_end() {
    for is_at_primary in [true, false] {
        let mut world = fenced_world();
        match is_at_primary {
            true => world.servers[0].accept_loss(&world.net),
            false => world.servers[1].follow(&mut world.net, Some(address_of(0))),
        }
        world.run(10_000);
        SENTINELS.into_iter().for_each(|node| world.restart(node));
        assert_eq!((world.settle(20_000), &world.servers[1].data[..]), (0, &[1, 2][..]));
        assert!(world.write(0));
    }
}

#[test]
fn new_writes_syncs_and_restarts_do_not_hide_the_loss() {
    for (has_disk, restarts) in [(false, false), (true, false), (true, true)] {
        let mut world = world_with_old_file(0);
        world.net.pause(1);
        if !has_disk {
            (world.servers[0].disk.snapshot, world.servers[0].disk.note) = (None, String::new());
        }
        [0, 2].into_iter().for_each(|node| reboot(&mut world, node));
        world.run(10_000);
        assert!(world.servers[2].is_linked());
        write(&mut world, 100);
        if restarts {
            world.servers[0].save();
            reboot(&mut world, 0);
        }
        assert_recovers(&mut world);
    }
}

#[test]
fn a_replica_that_returns_long_after_the_loss_does_not_undo_what_came_since() {
    let mut world = world_with_old_file(0);
    world.servers[1].save();
    world.net.crash(1);
    reboot(&mut world, 0);
    world.run(10_000);
    write(&mut world, 100);
    world.run(60_000);
    world.servers[0].save();
    reboot(&mut world, 0);
    world.restart(1);
    assert_eq!((world.settle(30_000), world.servers[1].data.len()), (0, 102));
}

#[test]
fn a_replica_remembers_its_sentinels_through_a_power_cut() {
    let mut world = world_with_old_file(0);
    world.servers[1].save();
    world.net.nodes().for_each(|node| world.net.power_off(node));
    for node in [1, 0] {
        world.restart(node);
        world.run(45_000);
    }
    assert_recovers(&mut world);
}

/// The replica's data is safe on its disk, so no order of these faults may cost a write.
#[test]
fn no_run_of_restarts_and_stalls_loses_what_the_replica_has() {
    for seed in seeds(0..30) {
        let mut world = world_with_old_file(seed);
        world.servers[1].save();
        SENTINELS[1..].iter().for_each(|&node| world.net.crash(node));
        reboot(&mut world, 0);
        assert_closed(&mut world, 2000);
        let mut rng = fastrand::Rng::with_seed(seed);
        for _ in 0..12 {
            let node = rng.usize(..=SENTINELS[0]);
            match rng.u8(..5) {
                0 => world.net.pause(node),
                1 => world.net.resume(node),
                2 => world.net.power_off(node),
                3 if world.net.is_up(0) => world.servers[0].save(),
                _ => reboot(&mut world, node),
            }
            assert_closed(&mut world, rng.u64(..15_000));
        }
        assert_recovers(&mut world);
    }
}
