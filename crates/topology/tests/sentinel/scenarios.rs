//! One situation each. Time is virtual, so durations can be asserted.

use ruddle_resp::value::Value;
use ruddle_topology::sentinel::Exit;
use ruddle_topology::simulation::NodeId;

use crate::world::{World, address_of};

pub const DOWN_AFTER_MS: u64 = 2000;
const TIMEOUT_MS: u64 = 10_000;
/// The sentinels beside three servers.
pub const SENTINELS: [NodeId; 3] = [3, 4, 5];

pub fn world(seed: u64, priorities: &[u64], options: &str) -> World {
    mixed(seed, priorities, options, |_| false)
}

pub fn mixed(seed: u64, priorities: &[u64], options: &str, is_redis: impl Fn(NodeId) -> bool) -> World {
    let times = format!("down-after-milliseconds m {DOWN_AFTER_MS}; failover-timeout m {TIMEOUT_MS}");
    World::mixed(seed, priorities, 3, &format!("monitor m 10.0.0.0 6379 2; {times}{options}"), is_redis)
}

pub fn count(world: &World, kind: &str) -> usize {
    world.referee.entries(kind).len()
}

#[test]
fn a_crashed_primary_is_replaced_in_one_election_as_soon_as_it_counts_as_down() {
    for seed in 0..20 {
        let mut world = world(seed, &[1, 1, 1], "");
        let crash_ms = world.net.now_ms();
        world.net.crash(0);
        world.settle(10_000);
        assert_eq!(count(&world, "+try-failover"), 1);
        let took_ms = world.referee.entries("+promoted-slave")[0].at_ms - crash_ms;
        assert!((DOWN_AFTER_MS - 5..DOWN_AFTER_MS + 50).contains(&took_ms), "seed {seed} took {took_ms} ms");
    }
}

#[test]
fn the_choice_goes_by_priority_then_offset_then_run_id() {
    let chosen = |seed, priorities: [u64; 3], lagging: Option<NodeId>| {
        let mut world = world(seed, &priorities, "");
        lagging.into_iter().for_each(|node| world.net.block(0, node));
        world.write(0);
        world.run(100);
        world.net.crash(0);
        let lowest_id = (1..3).min_by_key(|&node| world.servers[node].run_id.to_string()).unwrap();
        (world.settle(10_000), lowest_id)
    };
    for seed in 0..4 {
        assert_eq!(chosen(seed, [1, 20, 10], Some(2)).0, 2);
        assert_eq!(chosen(seed, [1, 0, 10], Some(2)).0, 2);
        assert_eq!(chosen(seed, [1, 10, 10], Some(2)).0, 1);
        assert_eq!(chosen(seed, [1, 10, 10], Some(1)).0, 2);
        let (primary, lowest_id) = chosen(seed, [1, 10, 10], None);
        assert_eq!(primary, lowest_id);
    }
}

#[test]
fn a_replica_that_has_long_been_cut_off_is_not_promoted() {
    let mut world = world(0, &[1, 1, 0], "");
    world.net.block(0, 1);
    world.run(DOWN_AFTER_MS * 20);
    world.net.crash(0);
    world.run(10_000);
    assert_eq!((count(&world, "-failover-abort-no-good-slave"), count(&world, "+promoted-slave")), (1, 0));
}

#[test]
fn a_quorum_without_a_majority_elects_nobody() {
    let mut world = world(0, &[1, 1, 1], "");
    world.ask(3, "set m quorum 1");
    world.net.partition(&[1, 3]);
    world.run(60_000);
    assert!(count(&world, "-failover-abort-not-elected") > 1 && world.referee.leaders.is_empty());
    world.net.heal();
    assert_eq!(world.settle(10_000), 0);
}

#[test]
fn a_primary_that_was_cut_off_becomes_a_replica_and_loses_its_last_writes() {
    let mut world = world(0, &[1, 1, 2], "");
    world.write(0);
    world.run(100);
    world.net.partition(&[0, 3]);
    world.write(0);
    world.run(5000);
    world.write(1);
    world.net.heal();
    assert_eq!(world.settle(20_000), 1);
    assert_eq!(world.servers[0].data, [1, 3]);
    assert_eq!(world.referee.leaders.len(), 1);
}

#[test]
fn replicas_are_repointed_parallel_syncs_at_a_time() {
    for limit in [1, 2] {
        let mut world = world(0, &[1; 6], &format!("; parallel-syncs m {limit}"));
        world.net.crash(0);
        world.settle(10_000);
        let busy = world.referee.log.iter().scan(0, |busy, entry| {
            *busy += i32::from(entry.kind == "+slave-reconf-sent") - i32::from(entry.kind == "+slave-reconf-done");
            Some(*busy)
        });
        assert_eq!((busy.max(), count(&world, "+slave-reconf-done")), (Some(limit), 4));
    }
}

#[test]
fn a_replica_that_strays_is_brought_back() {
    let mut world = world(0, &[1, 1, 1], "");
    world.servers[1].follow(&mut world.net, None);
    world.servers[2].follow(&mut world.net, Some(address_of(1)));
    assert_eq!(world.settle(40_000), 0);
    assert!(count(&world, "+convert-to-slave") > 0 && count(&world, "+fix-slave-config") > 0);
}

#[test]
fn a_primary_that_has_been_made_a_replica_is_replaced() {
    let mut world = world(0, &[1, 1, 2], "");
    world.servers[0].follow(&mut world.net, Some(address_of(2)));
    assert_eq!(world.settle(60_000), 1);
}

#[test]
fn another_sentinel_finishes_for_a_leader_that_crashes() {
    for moment in ["election", "promotion"] {
        let mut world = world(0, &[1, 1, 2], "");
        let first = SENTINELS.into_iter().min_by_key(|&node| world.sentinel(node).machine.id().to_owned()).unwrap();
        world.ask(first, &format!("simulate-failure crash-after-{moment}"));
        world.net.crash(0);
        assert_eq!(world.settle(TIMEOUT_MS * 3), 1);
        assert_eq!(world.referee.leaders.len(), 2);
        world.restart(first);
        assert_eq!(world.settle(5000), 1);
    }
}

#[test]
fn a_vote_is_given_once_and_only_from_the_disk() {
    let mut world = world(0, &[1, 1, 1], "");
    let vote = |world: &mut World, candidate: &str| {
        let reply = world.ask(3, &format!("is-master-down-by-addr 10.0.0.0 6379 5 {candidate}"));
        reply.as_items().map(|items| items[1].as_str().unwrap().to_owned())
    };
    let reboot = |world: &mut World| {
        world.net.crash(3);
        world.restart(3);
    };
    world.sentinel(3).disk_is_broken = true;
    assert_eq!([vote(&mut world, "a"), vote(&mut world, "b")], [None, None]);
    reboot(&mut world);
    assert_eq!([vote(&mut world, "b").unwrap(), vote(&mut world, "c").unwrap()], ["b", "b"]);
    reboot(&mut world);
    assert_eq!(vote(&mut world, "c").unwrap(), "*");
}

#[test]
fn sentinels_whose_time_has_jumped_wait_before_they_act() {
    let mut world = world(0, &[1, 1, 2], "");
    world.net.jump_clock(3, -1000);
    world.net.jump_clock(4, 60_000);
    world.net.crash(0);
    world.run(29_000);
    assert_eq!((count(&world, "+tilt"), count(&world, "+sdown"), count(&world, "+odown")), (2, 1, 0));
    assert_eq!(world.settle(5000), 1);
}

#[test]
fn a_forced_failover_needs_no_votes_and_demotes_the_primary_at_once() {
    let mut world = world(0, &[1, 1, 2], "");
    world.net.crash(4);
    world.net.crash(5);
    assert_eq!(world.ask(3, "failover m"), Value::simple("OK"));
    assert_eq!(world.ask(3, "failover m"), Value::Error("INPROG Failover already in progress".into()));
    assert_eq!(world.settle(1000), 1);
}

#[test]
fn a_loading_primary_is_up_unless_it_has_rebooted_and_takes_too_long() {
    for (period, primary) in [(0, 0), (3000, 1)] {
        let mut world = world(0, &[1, 1, 2], &format!("; master-reboot-down-after-period m {period}"));
        world.servers[0].save();
        world.net.crash(0);
        world.restart(0);
        world.servers[0].excuse = Some("LOADING");
        world.run(10_000);
        world.servers[0].excuse = None;
        assert_eq!(world.settle(20_000), primary);
    }
}

#[test]
fn a_script_that_holds_a_server_too_long_is_killed() {
    let mut world = world(0, &[1, 1, 1], "");
    world.servers[1].excuse = Some("BUSY");
    world.run(DOWN_AFTER_MS);
    assert!(world.servers[1].excuse.is_some());
    world.run(3000);
    assert!(world.servers[1].excuse.is_none());
}

#[test]
fn a_sentinel_that_has_lost_its_file_is_counted_once() {
    let mut world = world(0, &[1, 1, 1], "");
    world.net.crash(3);
    world.sentinel(3).file.retain(|line| line[0] == b"monitor");
    world.restart(3);
    world.run(5000);
    assert_eq!((count(&world, "+sentinel-invalid-addr"), world.agreed_primary()), (2, Some(0)));
}

#[test]
fn scripts_are_tried_again_at_growing_intervals_or_given_up() {
    let runs = |exit, ms| {
        let mut world = World::new(0, &[1], 1, "monitor m 10.0.0.0 6379 1; deny-scripts-reconfig no");
        world.sentinel(1).script_exit = exit;
        world.ask(1, "debug script-retry-delay 100 script-max-runtime 1000");
        world.ask(1, "set m notification-script tell");
        world.run(ms);
        let times: Vec<_> = world.referee.entries("script").iter().map(|entry| entry.at_ms).collect();
        let pauses: Vec<_> = times.windows(2).map(|pair| pair[1] - pair[0]).collect();
        (pauses, count(&world, "-script-error"), count(&world, "-script-timeout"))
    };
    assert_eq!(runs(Some(Exit::Code(0)), 5000), (vec![], 0, 0));
    assert_eq!(runs(Some(Exit::Code(2)), 5000), (vec![], 1, 0));
    assert_eq!(runs(Some(Exit::Code(1)), 120_000), ((0..9).map(|attempt| 100 << attempt).collect(), 1, 0));
    assert_eq!(runs(None, 2000), (vec![1200], 0, 1));
}
