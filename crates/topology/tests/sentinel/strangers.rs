//! Hellos and requests for votes that anyone could have sent.

use ruddle_topology::sentinel::Origin;

use crate::scenarios::{DOWN_AFTER_MS, SENTINELS, count, world};

#[test]
fn forged_messages_change_nothing_and_hold_up_no_failover() {
    let mut world = world(0, &[1, 1, 2], "");
    let ids = SENTINELS.map(|node| world.sentinel(node).machine.id().to_owned());
    let (crash_ms, unknown) = (world.net.now_ms() + 1000, "a".repeat(40));
    for round in 0..500 {
        if world.net.now_ms() == crash_ms {
            assert_eq!((count(&world, "+new-epoch"), world.agreed_primary()), (0, Some(0)));
            world.net.crash(0);
        }
        let (id, epoch) = (ids.get(round % 4).unwrap_or(&unknown), [1, round as i64, i64::MAX][round % 3]);
        for node in SENTINELS {
            let hello = format!("PUBLISH __sentinel__:hello 10.0.0.2,6379,{id},{epoch},m,10.0.0.2,6379,{epoch}");
            world.send(node, &hello, Origin::Stranger);
            world.send(node, &format!("SENTINEL is-master-down-by-addr 10.0.0.0 6379 {epoch} {id}"), Origin::Stranger);
        }
        world.run(10);
    }
    assert_eq!((world.agreed_primary(), world.referee.leaders.len()), (Some(1), 1));
    assert!(world.referee.entries("+promoted-slave")[0].at_ms < crash_ms + DOWN_AFTER_MS + 200);
}

#[test]
fn a_sentinel_that_reaches_no_server_learns_of_a_failover_from_the_others() {
    let mut world = world(0, &[1, 1, 2], "");
    world.ask(5, "set m quorum 5");
    (0..3).for_each(|server| world.net.block(5, server));
    (0..3).for_each(|server| world.net.block(server, 5));
    world.net.crash(0);
    world.run(10_000);
    assert_eq!(world.ask(5, "get-master-addr-by-name m").as_items().unwrap()[0].as_str(), Some("10.0.0.1"));
}
