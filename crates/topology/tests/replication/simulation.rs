//! Servers are written to, re-pointed, failed over, cut off, frozen and crashed at random.
//!
//! At every step, servers at the same position hold the same data, and a `FAILOVER` that is not forced hands over all
//! of it. No `FAILOVER` ends with two primaries. Once everything is mended and points at one primary, all reach that primary's data.
//!
//! `SEEDS=0..10000` runs other seeds.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};

use ruddle_topology::replication::{FailoverRequest, Id, Limits};
use ruddle_topology::simulation::{NodeId, seeds};

use crate::node::{Disk, Net, Node, address};

const NODES: usize = 4;
const STEPS: usize = 150;
const MENDING_MS: u64 = 60_000;

/// What the seeds have exercised.
#[derive(Debug, Default)]
struct Coverage {
    full_syncs: u64,
    partial_syncs: u64,
    refused_partial_syncs: u64,
    failovers: u64,
    lost_answers: u64,
}

struct World<'c> {
    net: Net,
    limits: Limits,
    nodes: Vec<Node>,
    /// A digest of the data at each position that a server has been at.
    seen: HashMap<([u8; 40], u64), u64>,
    hasher: RandomState,
    last_checked: [Option<([u8; 40], u64, usize)>; NODES],
    was_forced: [bool; NODES],
    /// For each server, the history that a `FAILOVER` last gave it, and those in which any server gave one up.
    taken_over: [Option<Id>; NODES],
    taken_back: Vec<Id>,
    written: u64,
    coverage: &'c mut Coverage,
}

impl<'c> World<'c> {
    fn new(seed: u64, coverage: &'c mut Coverage) -> Self {
        let mut net = Net::new(seed, NODES);
        let limits = Limits {
            backlog_size: [1, 20_000, 1 << 20][net.rng.usize(..3)],
            backlog_ttl_ms: [0, 2000][net.rng.usize(..2)],
            timeout_ms: 3000,
            ping_period_ms: 1000,
            diskless: net.rng.bool(),
            diskless_delay_ms: net.rng.u64(..1000),
            diskless_max_replicas: net.rng.usize(..3),
            hard_limit: 30_000,
            soft_limit: 10_000,
            soft_limit_ms: 1000,
        };
        let mut nodes: Vec<_> = net.nodes().map(|id| Node::start(id, limits, Disk::default(), &mut net)).collect();
        nodes[1..].iter_mut().for_each(|node| node.follow(Some(0), &mut net));
        let (seen, hasher, last_checked, was_forced, taken_over, taken_back) = Default::default();
        Self {
            net,
            limits,
            nodes,
            seen,
            hasher,
            last_checked,
            was_forced,
            taken_over,
            taken_back,
            written: 0,
            coverage,
        }
    }

    fn run_for(&mut self, duration_ms: u64) {
        let until_ms = self.net.now_ms() + duration_ms;
        while let Some((id, event)) = self.net.next(until_ms) {
            self.nodes[id].handle(event, &mut self.net);
            self.check(id);
        }
    }

    fn check(&mut self, id: NodeId) {
        if let Some(history) = self.nodes[id].taken_back.take() {
            self.taken_back.push(history);
            let has_taken_over = |other: NodeId| {
                let fork = self.nodes[other].machine.history().fork.map(|fork| fork.id);
                self.nodes[other].is_primary() && [self.taken_over[other], fork] == [Some(history); 2]
            };
            assert!(!(0..NODES).any(has_taken_over), "{id} is a primary again although its target has taken over");
        }
        if let Some((old, data)) = self.nodes[id].taken_over.take() {
            self.coverage.failovers += 1;
            let history = self.nodes[id].machine.history().fork.expect("it has branched").id;
            assert!(!self.taken_back.contains(&history), "{id} has taken over although {old} has given up");
            self.taken_over[id] = Some(history);
            // The request may have been under way for so long that its sender has crashed, or been re-pointed.
            let sender = &self.nodes[old].machine;
            let is_awaited = sender.handover().is_some() && sender.history().id == history;
            if is_awaited && !self.was_forced[old] {
                assert_eq!(data, self.nodes[old].data, "the failover from {old} to {id} lost writes");
            }
            if is_awaited && self.net.is_up(old) && self.net.rng.bool() {
                self.coverage.lost_answers += 1;
                self.nodes[old].cut_link(&mut self.net);
            }
        }
        let node = &self.nodes[id];
        let Some(position) = node.machine.position() else { return };
        let state = (*position.id.as_bytes(), position.offset, node.data.lists.iter().map(Vec::len).sum());
        if self.last_checked[id].replace(state) != Some(state) {
            let digest = self.hasher.hash_one(&node.data.lists);
            let known = *self.seen.entry((state.0, state.1)).or_insert(digest);
            assert_eq!(digest, known, "{id} has other data at {position:?} than was there before");
        }
    }

    fn write(&mut self, id: NodeId, transactions: usize) {
        for _ in 0..transactions {
            let numbers = self.written..self.written + self.net.rng.u64(1..4);
            self.written = numbers.end;
            let items: Vec<_> = numbers.map(|number| (usize::from(self.net.rng.u8(..5) == 0), number)).collect();
            self.nodes[id].write(&items, &mut self.net);
            self.check(id);
        }
    }

    fn restart(&mut self, id: NodeId) {
        self.count(id);
        self.net.restart(id);
        self.nodes[id] = Node::start(id, self.limits, self.nodes[id].disk.clone(), &mut self.net);
    }

    fn count(&mut self, id: NodeId) {
        let counts = self.nodes[id].machine.counts;
        self.coverage.full_syncs += counts.full_syncs;
        self.coverage.partial_syncs += counts.partial_syncs;
        self.coverage.refused_partial_syncs += counts.refused_partial_syncs;
    }

    fn disturb(&mut self) {
        let (id, other) = (self.net.rng.usize(..NODES), self.net.rng.usize(..NODES));
        if !self.net.is_up(id) {
            return self.restart(id);
        }
        self.net.resume(id);
        let net = &mut self.net;
        match net.rng.u8(..40) {
            0 => net.partition(&[id, other]),
            1 => net.block(id, other),
            2..6 => net.heal(),
            6 => net.crash(id),
            7 => net.power_off(id),
            8 => net.pause(id),
            9 => (net.loss, net.delay_ms) = ([0.0, 0.0, 0.02][net.rng.usize(..3)], 0..=net.rng.u64(1..200)),
            10..14 => self.nodes[id].save(),
            14..16 => self.nodes[id].follow(None, net),
            16..20 => self.nodes[id].follow(Some(other), net),
            20..26 => {
                let (target, deadline_ms) = (Some(address(other)), Some(net.now_ms() + net.rng.u64(..3000)));
                let request = FailoverRequest { target, deadline_ms, is_forced: net.rng.u8(..4) == 0 };
                let is_forced = request.is_forced;
                if self.nodes[id].machine.begin_failover(request).is_ok() {
                    self.was_forced[id] = is_forced;
                }
            }
            26 => self.write(id, 100),
            27 => {
                self.nodes[id].ask_to_abort(net);
                self.check(id);
            }
            _ => self.write(id, 2),
        }
    }

    fn mend(&mut self) {
        self.net.heal();
        (self.net.loss, self.net.delay_ms) = (0.0, 0..=2);
        for id in self.net.nodes() {
            if self.net.is_up(id) { self.net.resume(id) } else { self.restart(id) }
        }
        self.run_for(2 * self.limits.timeout_ms + 1000);
        assert!(self.nodes.iter().all(|node| node.machine.failover.is_none()), "a failover never ends");
        // A chain, or a star, or something between.
        let mut order: Vec<_> = self.net.nodes().collect();
        self.net.rng.shuffle(&mut order);
        for (rank, &id) in order.iter().enumerate() {
            let primary = (rank > 0).then(|| order[self.net.rng.usize(..rank)]);
            self.nodes[id].follow(primary, &mut self.net);
        }
        self.write(order[0], 2);
        let (expected, deadline_ms) = (self.nodes[order[0]].data.clone(), self.net.now_ms() + MENDING_MS);
        let is_linked = |node: &Node| node.machine.follower.as_ref().is_none_or(|link| link.is_up());
        while !self.nodes.iter().all(|node| node.data == expected && is_linked(node)) {
            assert!(self.net.now_ms() < deadline_ms, "the servers do not converge");
            self.run_for(500);
        }
        assert_eq!(self.nodes.iter().filter(|node| node.is_primary()).count(), 1);
        self.net.nodes().for_each(|id| self.count(id));
    }
}

#[test]
fn servers_agree_through_faults_and_converge_afterwards() {
    let seeds = seeds(0..100);
    let mut coverage = Coverage::default();
    for seed in seeds.clone() {
        let run = || {
            let mut world = World::new(seed, &mut coverage);
            for _ in 0..STEPS {
                world.disturb();
                let pause_ms = world.net.rng.u64(..400);
                world.run_for(pause_ms);
            }
            world.mend();
        };
        assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(run)).is_ok(), "seed {seed} failed");
    }
    println!("{coverage:?}");
    let Coverage { full_syncs, partial_syncs, refused_partial_syncs, failovers, lost_answers } = coverage;
    assert!(
        seeds.count() < 100
            || full_syncs.min(partial_syncs).min(refused_partial_syncs).min(failovers).min(lost_answers) > 20
    );
}
