//! `SENTINEL FAILOVER`.

use ruddle_resp::value::Value;

use crate::scenarios::{count, world};

#[test]
fn no_write_that_the_primary_took_is_lost() {
    for seed in 0..10 {
        let mut world = world(seed, &[1, 1, 2], "");
        world.net.delay_ms = 0..=50;
        assert_eq!(world.ask(3, "failover m"), Value::simple("OK"));
        let mut taken = 0;
        for _ in 0..400 {
            taken += usize::from(world.write(0));
            world.run(5);
        }
        assert_eq!(world.settle(10_000), 1);
        assert_eq!(world.servers[1].data.len(), taken, "seed {seed}");
    }
}

#[test]
fn a_replica_that_cannot_catch_up_is_not_promoted_and_writes_go_on() {
    let mut world = world(0, &[1, 1, 0], "; down-after-milliseconds m 30000");
    world.net.block(0, 1);
    world.write(0);
    world.ask(3, "failover m");
    world.run(3500);
    assert_eq!((count(&world, "-failover-abort-slave-timeout"), count(&world, "+promoted-slave")), (1, 0));
    assert!(world.write(0));
}

#[test]
fn a_primary_that_refuses_the_pause_is_not_replaced() {
    let mut world = world(0, &[1, 1, 2], "");
    world.servers[0].disk.refuses_pause = true;
    world.ask(3, "failover m");
    for _ in 0..400 {
        assert!(world.write(0));
        world.run(10);
    }
    assert_eq!((count(&world, "-failover-abort-pause-refused"), count(&world, "+promoted-slave")), (1, 0));
    assert_eq!((world.settle(10_000), world.servers[1].data.len()), (0, 400));
}

#[test]
fn two_at_once_never_both_lead_one_epoch() {
    for seed in 0..20 {
        let mut world = world(seed, &[1, 1, 1], "");
        world.ask(3, "failover m");
        world.run(seed % 5);
        world.ask(4, "failover m");
        // The referee fails the test at a second leader.
        world.run(5000);
        world.settle(20_000);
    }
}
