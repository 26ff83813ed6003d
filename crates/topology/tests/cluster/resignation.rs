//! Primaries that answer on the bus but must not serve, and replicas that must not replace them.

use ruddle_topology::cluster::{Failover, Flags};

use crate::world::World;

const TIMEOUT_MS: u64 = 15_000;

/// Runs a story with several seeds, once some writes have reached the replicas.
fn tell(primaries: usize, replicas: usize, story: impl Fn(&mut World)) {
    for seed in 0..4 {
        let mut world = World::formed(seed, primaries, replicas, TIMEOUT_MS);
        world.run(5000);
        story(&mut world);
    }
}

/// Waits until `replica` has taken the place of `primary`, and returns how long that took.
#[track_caller]
fn await_swap(world: &mut World, primary: usize, replica: usize) -> u64 {
    world.until("swapped", |world| world[primary].me().primary == Some(world.id(replica)))
}

/// The same for node 0, which must have taken no write since it restarted from `offset`.
#[track_caller]
fn await_rescue(world: &mut World, replica: usize, offset: u64) -> u64 {
    let kept = world.servers[replica].offset;
    let took = await_swap(world, 0, replica);
    world.converge();
    assert_eq!([0, replica].map(|node| world.servers[node].offset_at_role_change), [offset, kept]);
    took
}

#[test]
fn a_primary_that_comes_back_empty_or_old_is_replaced_at_once() {
    for (primaries, offset) in [(3, 0), (3, 5), (1, 0)] {
        tell(primaries, primaries, |world| {
            world.restart_from(0, offset);
            let took = await_rescue(world, primaries, offset);
            assert!(took < 2000, "it took {took} ms");
        });
    }
}

#[test]
fn all_primaries_come_back_empty_at_once() {
    tell(3, 3, |world| {
        (0..3).for_each(|node| world.restart_from(node, 0));
        let took: u64 = (0..3).map(|node| await_swap(world, node, node + 3)).sum();
        assert!(took < TIMEOUT_MS, "the votes were split");
        world.converge();
        assert!((0..3).all(|node| world.servers[node].offset_at_role_change == 0));
    });
}

#[test]
fn a_primary_that_comes_back_whole_keeps_its_place() {
    tell(3, 3, |world| {
        world.restart_from(0, world.servers[0].offset);
        assert!(world.converge() < 3000 && world.winners.is_empty());
    });
}

#[test]
fn an_empty_primary_waits_for_a_replica_that_is_frozen_or_restarts_too() {
    for is_frozen in [true, false] {
        tell(3, 3, |world| {
            if is_frozen {
                world.net.pause(3)
            } else {
                world.net.crash(3)
            }
            world.restart_from(0, 0);
            world.run(TIMEOUT_MS / 2);
            assert!(!world[0].is_up() && world[0].withholds_data());
            if is_frozen {
                world.net.resume(3)
            } else {
                world.restart(3)
            }
            await_rescue(world, 3, 0);
        });
    }
}

#[test]
fn an_empty_primary_serves_once_its_replica_has_failed() {
    tell(3, 3, |world| {
        world.net.crash(3);
        world.restart_from(0, 0);
        world.converge();
        assert!(world.flags(0, 3).contains(Flags::FAILED));
    });
}

#[test]
fn an_empty_primary_leaves_it_to_the_operator_if_its_replica_may_not_stand() {
    tell(3, 3, |world| {
        world.configure(3, |settings| settings.no_failover = true);
        world.restart_from(0, 0);
        world.run(10 * TIMEOUT_MS);
        assert!(!world[0].is_up() && world.winners.is_empty());
        world.tell(3, |cluster| cluster.fail_over(Failover::Force)).unwrap();
        await_rescue(world, 3, 0);
    });
}

#[test]
fn a_replica_that_has_never_had_the_shards_data_is_not_promoted() {
    for is_from_other_shard in [true, false] {
        tell(3, 2, |world| {
            world.net.crash(2);
            let replica = if is_from_other_shard { 4 } else { 3 };
            let primary = world.id(2);
            world.tell(replica, |cluster| cluster.replicate(primary.as_bytes(), false)).unwrap();
            if !is_from_other_shard {
                world.restart_from(replica, 0);
            }
            world.configure(replica, |settings| settings.max_data_age_ms = None);
            world.run(5 * TIMEOUT_MS);
            assert!(world.flags(replica, 2).contains(Flags::FAILED) && world.winners.is_empty());
            assert!(world.tell(replica, |cluster| cluster.fail_over(Failover::Force)).is_err());
            world.restart(2);
            world.converge();
            assert!(world[2].me().serves());
        });
    }
}

#[test]
fn a_primary_whose_disk_hangs_or_keeps_failing_is_replaced() {
    for is_hanging in [true, false] {
        tell(3, 3, |world| {
            world.servers[0].stalled_at = is_hanging.then_some(world.net.now_ms());
            world.servers[0].is_disk_failing = !is_hanging;
            let took = await_swap(world, 0, 3);
            assert!((TIMEOUT_MS..TIMEOUT_MS + 2000).contains(&took), "it took {took} ms");
        });
    }
}

#[test]
fn a_primary_with_a_bad_disk_stays_if_no_replica_could_do_better() {
    tell(3, 1, |world| {
        [0, 1, 3].into_iter().for_each(|node| world.servers[node].is_disk_failing = true);
        world.run(5 * TIMEOUT_MS);
        assert!(world.has_converged() && world.winners.is_empty());
        world.servers[3].is_disk_failing = false;
        await_swap(world, 0, 3);
    });
}
