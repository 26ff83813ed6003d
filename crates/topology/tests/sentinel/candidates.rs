//! A primary that restarts with less than its replicas have, and replicas that have nothing to offer.

use ruddle_resp::value::Value;
use ruddle_topology::simulation::NodeId;

use crate::scenarios::{DOWN_AFTER_MS, SENTINELS, count, mixed};
use crate::world::{World, address_of};

/// Which of three servers behave as Redis does.
const MIXES: [[bool; 3]; 4] = [[false; 3], [true; 3], [true, false, false], [false, true, true]];

/// Only a restart can make the primary count as down.
pub const PATIENT: &str = "; down-after-milliseconds m 600000";

pub fn reboot(world: &mut World, node: NodeId) {
    world.net.crash(node);
    world.restart(node);
}

pub fn write(world: &mut World, writes: usize) {
    (0..writes).for_each(|_| assert!(world.write(0)));
    world.run(100);
}

#[test]
fn a_primary_that_returns_empty_or_from_an_old_file_is_replaced_at_once() {
    for (seed, mix) in (0..40).zip(MIXES.into_iter().cycle()) {
        let mut world = mixed(seed, &[1, 0, 1], PATIENT, |node| mix[node]);
        write(&mut world, 2);
        if seed % 8 < 4 {
            world.servers[0].save();
        }
        write(&mut world, 3);
        let reboot_ms = world.net.now_ms();
        reboot(&mut world, 0);
        // A client is quicker than any replica.
        world.write(0);
        assert_eq!(world.settle(20_000), 2, "seed {seed}");
        assert_eq!(world.servers[0].data, [1, 2, 3, 4, 5], "seed {seed}");
        let took_ms = world.referee.entries("+promoted-slave")[0].at_ms - reboot_ms;
        assert!(took_ms < 2500, "seed {seed} took {took_ms} ms");
    }
}

#[test]
fn a_primary_that_returns_with_all_its_data_stays() {
    for mix in MIXES {
        let mut world = mixed(0, &[1, 1, 1], PATIENT, |node| mix[node]);
        write(&mut world, 2);
        world.net.partition(&[0]);
        write(&mut world, 1);
        world.servers[0].save();
        reboot(&mut world, 0);
        world.net.heal();
        world.run(15_000);
        assert_eq!((world.settle(20_000), count(&world, "+sdown")), (0, 0), "{mix:?}");
        assert_eq!(world.servers[1].data, [1, 2, 3]);
    }
}

#[test]
fn a_primary_that_no_replica_can_replace_is_followed() {
    for mix in MIXES {
        let mut world = mixed(0, &[1, 0, 0], PATIENT, |node| mix[node]);
        write(&mut world, 2);
        reboot(&mut world, 0);
        assert_eq!((world.settle(20_000), count(&world, "+sdown")), (0, 0), "{mix:?}");
    }
}

#[test]
fn a_replica_holds_for_as_long_as_the_sentinels_have_no_majority() {
    let mut world = mixed(0, &[1, 1, 2], "", |_| false);
    write(&mut world, 2);
    SENTINELS[1..].iter().for_each(|&node| world.net.crash(node));
    reboot(&mut world, 0);
    world.run(120_000);
    assert!(!world.write(0));
    SENTINELS.into_iter().for_each(|node| world.restart(node));
    assert_eq!(world.settle(20_000), 1);
    assert_eq!(world.servers[0].data, [1, 2]);
}

#[test]
fn a_replica_that_has_never_synced_is_never_promoted() {
    for (seed, is_redis) in (0..8).zip([false, true].into_iter().cycle()) {
        let mut world = mixed(seed, &[1, 1, 2], "", |_| is_redis);
        write(&mut world, 2);
        world.net.block(1, 0);
        reboot(&mut world, 1);
        if seed >= 4 {
            // They know nothing of the past then.
            SENTINELS.into_iter().for_each(|node| reboot(&mut world, node));
        }
        world.net.crash(0);
        world.run(DOWN_AFTER_MS + 1000);
        world.net.heal();
        assert_eq!(world.settle(20_000), 2);

        world.net.block(1, 2);
        reboot(&mut world, 1);
        world.run(1000);
        assert_eq!(world.ask(3, "failover m"), Value::Error("NOGOODSLAVE No suitable replica to promote".into()));
        world.servers[2].save();
        world.net.crash(2);
        world.run(30_000);
        world.net.heal();
        world.restart(2);
        assert_eq!((world.settle(20_000), &world.servers[1].data[..]), (2, &[1, 2][..]));
    }
}

#[test]
fn a_replica_with_the_data_of_another_primary_is_not_promoted() {
    let mut world = mixed(0, &[1, 1, 2, 0], "", |_| true);
    write(&mut world, 2);
    // Server 3 begins a history of its own, and server 1 copies it.
    world.servers[3].disk.primary = None;
    reboot(&mut world, 3);
    world.write(3);
    world.servers[1].follow(&mut world.net, Some(address_of(3)));
    world.run(4000);
    assert_eq!(world.servers[1].data, [3]);
    world.net.crash(3);
    world.net.crash(0);
    world.servers[1].follow(&mut world.net, Some(address_of(0)));
    assert_eq!(world.settle(20_000), 2);
}

#[test]
fn a_primary_that_follows_an_emptied_server_gets_its_role_back() {
    let mut world = mixed(0, &[1, 1], "", |_| false);
    write(&mut world, 2);
    world.servers[1].follow(&mut world.net, None);
    world.servers[0].follow(&mut world.net, Some(address_of(1)));
    world.run(1000);
    world.servers[1].disk.primary = None;
    reboot(&mut world, 1);
    assert_eq!((world.settle(60_000), &world.servers[1].data[..]), (0, &[1, 2][..]));
}

#[test]
fn servers_that_all_restart_empty_as_replicas_get_their_primary_back() {
    let mut world = mixed(0, &[1, 1], "", |_| false);
    world.servers[0].disk.primary = Some(address_of(1));
    (0..2).for_each(|node| reboot(&mut world, node));
    assert_eq!(world.settle(60_000), 0);
}
