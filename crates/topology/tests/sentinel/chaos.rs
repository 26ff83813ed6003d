//! Random faults for a minute, under the referee's eyes. Then all is mended, and the deployment must recover.

use std::panic::catch_unwind;

use ruddle_topology::sentinel::Origin;
use ruddle_topology::simulation::{NodeId, seeds};

use crate::candidates::reboot;
use crate::world::World;

const FAULTS_MS: u64 = 60_000;
/// Leaves room for TILT, for waiting out other sentinels' failovers, and for several of them in a row.
const RECOVERY_MS: u64 = 300_000;
/// Longer than any sentinel waits before it acts on what it has seen.
const CALM_MS: u64 = 15_000;

#[test]
fn each_epoch_has_one_leader_and_healing_leaves_one_primary() {
    let seeds = seeds(0..50);
    let (mut leaders, mut failed) = (0, Vec::new());
    for seed in seeds.clone() {
        match catch_unwind(|| play(seed)) {
            Ok(world) => leaders += world.referee.leaders.len(),
            Err(_) => failed.push(seed),
        }
    }
    println!("seeds {seeds:?} elected {leaders} leaders");
    assert!(failed.is_empty(), "these seeds failed: {failed:?}");
    assert!(leaders > 0, "no fault led to an election");
}

#[test]
fn a_seed_gives_one_history() {
    let history = |World { referee, .. }| referee.log.into_iter().map(|it| (it.at_ms, it.node, it.kind, it.text));
    assert!(history(play(1)).eq(history(play(1))));
}

fn play(seed: u64) -> World {
    let mut world = random_world(seed);
    let end_ms = world.net.now_ms() + FAULTS_MS;
    while world.net.now_ms() < end_ms {
        strike(&mut world);
        for _ in 0..world.net.rng.u32(1..12) {
            // Every server that takes itself for a primary gets writes, so that histories diverge.
            (0..world.servers.len()).for_each(|node| _ = world.write(node));
            let pause_ms = world.net.rng.u64(0..500);
            world.run(pause_ms);
        }
    }
    mend(&mut world);

    // Agreement can come early, while a leader that was cut off has yet to finish.
    let deadline_ms = world.net.now_ms() + RECOVERY_MS;
    loop {
        let primary = world.settle(deadline_ms.saturating_sub(world.net.now_ms()));
        let (leaders, before) = (world.referee.leaders.len(), world.servers[primary].data.len());
        world.write(primary);
        world.run(CALM_MS);
        if world.agreed_primary() == Some(primary) && world.referee.leaders.len() == leaders {
            assert!(world.servers.iter().all(|server| server.data.len() == before + 1), "the last write is missing");
            return world;
        }
        assert!(world.net.now_ms() < deadline_ms, "the primary keeps changing");
    }
}

fn random_world(seed: u64) -> World {
    let mut rng = fastrand::Rng::with_seed(!seed);
    let mut priorities: Vec<_> = (0..rng.usize(2..=4)).map(|_| rng.u64(1..=2)).collect();
    if priorities.len() > 2 && rng.bool() {
        priorities[2] = 0;
    }
    let sentinels = rng.usize(3..=5);
    let (quorum, down_after, timeout) = (rng.usize(1..=3), rng.u64(500..3000), rng.u64(2000..10_000));
    let (host, names) = if rng.u8(..4) == 0 { ("node-0", "yes") } else { ("10.0.0.0", "no") };
    let file = format!(
        "monitor m {host} 6379 {quorum}; down-after-milliseconds m {down_after}; failover-timeout m {timeout}; \
         parallel-syncs m {}; resolve-hostnames {names}; announce-hostnames {names}",
        rng.u8(1..=2)
    );
    let redis = if rng.bool() { rng.u8(..) } else { 0 };
    let mut world = World::mixed(seed, &priorities, sentinels, &file, |node| redis >> node & 1 == 1);
    if rng.bool() {
        world.sentinels.values_mut().for_each(|sentinel| sentinel.peers = Origin::Trusted);
    }
    world
}

fn strike(world: &mut World) {
    let mut rng = world.net.rng.fork();
    let (nodes, servers) = (world.net.nodes(), world.servers.len());
    let primaries = (0..servers).filter(|&node| world.net.is_up(node) && world.servers[node].primary().is_none());
    let candidates = world.referee.entries("+try-failover");
    // Faults hurt most at a primary, and at a sentinel that is in the middle of a failover.
    let victim = match rng.u8(..4) {
        0 | 1 => rng.choice(primaries.collect::<Vec<_>>()),
        2 => candidates.last().map(|entry| entry.node),
        _ => None,
    };
    let victim = victim.unwrap_or_else(|| rng.usize(nodes.clone()));
    let sentinel = rng.usize(servers..nodes.end);
    match rng.u8(..26) {
        22 => {
            // The process is restarted twice, as by a liveness probe, and saves in between.
            reboot(world, victim);
            world.run(rng.u64(..8000));
            if victim < servers {
                world.servers[victim].save();
            }
            reboot(world, victim);
        }
        23 if victim < servers => {
            // It returns on a new disk, but for its configuration, and a replica is late.
            world.net.pause(rng.usize(..servers));
            world.net.crash(victim);
            let disk = &mut world.servers[victim].disk;
            (disk.snapshot, disk.note) = (None, String::new());
            world.restart(victim);
        }
        24 => {
            // After a power cut, the sentinels are the last to start.
            nodes.clone().for_each(|node| world.net.power_off(node));
            (0..servers).for_each(|node| world.restart(node));
            world.run(rng.u64(..10_000));
            nodes.for_each(|node| world.restart(node));
        }
        20 | 21 => {
            world.net.crash(victim);
            world.restart(victim);
        }
        0 | 1 => world.net.crash(victim),
        2 => world.net.power_off(victim),
        3 => world.net.pause(victim),
        4 => world.net.partition(&[victim]),
        5 => world.net.partition(&nodes.filter(|_| rng.bool()).collect::<Vec<NodeId>>()),
        6 => nodes.filter(|_| rng.bool()).for_each(|other| world.net.block(victim, other)),
        7 => world.net.loss = rng.f64() / 20.0,
        8 => world.net.delay_ms = 0..=rng.u64(1..800),
        9 => world.net.jump_clock(sentinel, rng.i64(-5000..5000)),
        10 => world.sentinel(sentinel).disk_is_broken = true,
        11 if world.net.is_up(sentinel) => {
            let moment = if rng.bool() { "election" } else { "promotion" };
            world.ask(sentinel, &format!("simulate-failure crash-after-{moment}"));
        }
        12 => world.servers[rng.usize(..servers)].save(),
        13 | 14 => {
            world.net.crash(sentinel);
            world.restart(sentinel);
        }
        15 | 16 => nodes.for_each(|node| revive(world, node)),
        17 => world.net.heal(),
        _ => mend(world),
    }
}

fn revive(world: &mut World, node: NodeId) {
    world.restart(node);
    world.net.resume(node);
}

fn mend(world: &mut World) {
    (world.net.loss, world.net.delay_ms) = (0.0, 0..=2);
    world.net.heal();
    for node in world.net.nodes() {
        revive(world, node);
        if node >= world.servers.len() {
            world.sentinel(node).disk_is_broken = false;
            world.ask(node, "simulate-failure");
        }
    }
}
