//! Walking the graph towards a query.

use std::cell::Cell;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

use ruddle_heap::prefetch;

use super::Graph;
use crate::query::{prefetch_all, scan};
use crate::{Element, Filter, Neighbor, Vector, coarse};

/// Up to this many candidates, shifting a sorted list is faster than two heaps.
const LONGEST_SORTED_LIST: usize = 2048;

/// How much of the vectors to be measured next is on its way from memory.
const PREFETCH_BYTES: usize = 2048;

/// A range search first finds this many nearest nodes, so that it does not stop short of a small radius.
const RANGE_EF: usize = 64;

/// A node and its distance in one word, which compares by distance first. The lowest bit marks it as expanded.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Candidate(u64);

const UNBOUNDED: Candidate = Candidate(u64::MAX);

impl Candidate {
    #[inline(always)]
    fn new(distance: f32, node: u32) -> Self {
        let bits = distance.to_bits();
        let ordered = bits ^ ((bits.cast_signed() >> 31).cast_unsigned() | 1 << 31);
        Self(u64::from(ordered) << 32 | u64::from(node) << 1)
    }

    #[inline(always)]
    pub fn node(self) -> u32 {
        self.0 as u32 >> 1
    }

    #[inline(always)]
    pub fn distance(self) -> f32 {
        let ordered = (self.0 >> 32) as u32;
        f32::from_bits(ordered ^ (((!ordered).cast_signed() >> 31).cast_unsigned() | 1 << 31))
    }

    fn is_expanded(self) -> bool {
        self.0 & 1 == 1
    }
}

/// The nodes that a search has met. The list says which bits to clear, so a search costs nothing for the other nodes.
#[derive(Default)]
struct Visited {
    bits: Vec<u64>,
    nodes: Vec<u32>,
}

thread_local! {
    static SPARE_VISITED: Cell<Visited> = Cell::default();
}

impl Visited {
    fn clear(&mut self) {
        for node in self.nodes.drain(..) {
            self.bits[node as usize / 64] = 0;
        }
    }

    /// Returns those that are new. There is no branch on that, since it could not be predicted.
    #[inline(always)]
    fn add(&mut self, nodes: &[u32]) -> &[u32] {
        let start = self.nodes.len();
        self.nodes.extend_from_slice(nodes);
        let (new, mut count) = (&mut self.nodes[start..], 0usize);
        for &node in nodes {
            let (word, bit) = (&mut self.bits[node as usize / 64], 1 << (node % 64));
            new[count] = node;
            count = count.wrapping_add(usize::from(*word & bit == 0));
            *word |= bit;
        }
        self.nodes.truncate(start + count);
        &self.nodes[start..]
    }
}

pub struct Walk<'a> {
    graph: &'a Graph,
    query: &'a [u8],
    /// Empty if the graph has no coarse copies.
    coarse_query: Vec<u8>,
    visited: Visited,
    /// The nodes of the last expansion that their copies did not rule out.
    hopeful: Vec<u32>,
    /// What the last expansion found.
    measured: Vec<Candidate>,
    vectors_ahead: usize,
}

impl Drop for Walk<'_> {
    fn drop(&mut self) {
        self.visited.clear();
        self.visited.nodes.shrink_to(16 << 10);
        SPARE_VISITED.set(std::mem::take(&mut self.visited));
    }
}

impl<'a> Walk<'a> {
    pub fn new(graph: &'a Graph, query: &'a [u8]) -> Self {
        let mut visited = SPARE_VISITED.take();
        visited.bits.resize(visited.bits.len().max(graph.len().div_ceil(64)), 0);
        let vectors_ahead = PREFETCH_BYTES.div_ceil(query.len());
        let coarse_query =
            if graph.coarse_copies.is_some() { coarse::copy_of(graph.space.elements(query)) } else { Vec::new() };
        Self {
            graph,
            query,
            coarse_query,
            visited,
            hopeful: Vec::new(),
            measured: Vec::with_capacity(64),
            vectors_ahead,
        }
    }

    fn restart(&mut self, start: Candidate) {
        self.visited.clear();
        self.visited.add(&[start.node()]);
    }

    /// Measures the neighbours of `node` that are new, and keeps those that come before `bound`.
    #[inline]
    fn expand(&mut self, node: u32, layer: usize, bound: Candidate) {
        let Graph { space, vectors, coarse_copies, .. } = self.graph;
        let mut new = self.visited.add(self.graph.links(node, layer));
        if let Some(copies) = coarse_copies
            && bound != UNBOUNDED
        {
            let (first, later) = new.split_at((4 * self.vectors_ahead).min(new.len()));
            first.iter().for_each(|&node| prefetch_all(copies.get(node)));
            self.hopeful.clear();
            for (at, &node) in new.iter().enumerate() {
                if let Some(&ahead) = later.get(at) {
                    prefetch_all(copies.get(ahead));
                }
                let least = coarse::least_distance(space.metric(), &self.coarse_query, copies.get(node));
                if least <= bound.distance() || least.is_nan() {
                    prefetch(vectors.get(node).as_ptr());
                    self.hopeful.push(node);
                }
            }
            new = &self.hopeful;
        }
        let (first, later) = new.split_at(self.vectors_ahead.min(new.len()));
        first.iter().for_each(|&node| prefetch_all(vectors.get(node)));
        later.iter().for_each(|&node| prefetch(vectors.get(node).as_ptr()));
        self.measured.clear();
        self.measured.resize(new.len(), bound);
        let mut kept = 0usize;
        for (at, &node) in new.iter().enumerate() {
            if let Some(&ahead) = later.get(at) {
                prefetch_all(vectors.get(ahead));
            }
            let candidate = Candidate::new(space.between(self.query, vectors.get(node)) as f32, node);
            self.measured[kept] = candidate;
            kept = kept.wrapping_add(usize::from(candidate < bound));
        }
        self.measured.truncate(kept);
    }

    /// Goes greedily through the layers above `layer`, and returns where to start in it.
    pub fn descend_to(&mut self, layer: usize) -> Candidate {
        let graph = self.graph;
        let mut best =
            Candidate::new(graph.space.between(self.query, graph.vectors.get(graph.entry)) as f32, graph.entry);
        self.restart(best);
        for above in (layer + 1..graph.layers.len()).rev() {
            loop {
                self.expand(best.node(), above, best);
                let Some(&better) = self.measured.iter().min() else { break };
                best = better;
            }
        }
        best
    }

    /// The `ef` nearest nodes that can be found from `start`, nearest first.
    pub fn nearest(&mut self, start: Candidate, layer: usize, ef: usize) -> Vec<Candidate> {
        if ef > LONGEST_SORTED_LIST {
            return self.nearest_admitted(start, layer, ef, &mut |_| true, usize::MAX);
        }
        self.restart(start);
        let mut list = Vec::with_capacity(ef + 1);
        list.push(start);
        let mut next = 0;
        while let Some(&current) = list.get(next) {
            list[next].0 |= 1;
            let bound = list.get(ef - 1).copied().unwrap_or(UNBOUNDED);
            self.expand(current.node(), layer, bound);
            for &candidate in &self.measured {
                let at = list.partition_point(|&other| other < candidate);
                list.insert(at, candidate);
                list.truncate(ef);
                next = next.min(at);
                if layer == 0 {
                    self.graph.layers[0].prefetch(candidate.node());
                }
            }
            while list.get(next).is_some_and(|it| it.is_expanded()) {
                next += 1;
            }
        }
        list.iter_mut().for_each(|candidate| candidate.0 &= !1);
        list
    }

    /// As [`Self::nearest`], passing through the nodes that are not admitted, and stopping at the `effort`th node.
    fn nearest_admitted(
        &mut self,
        start: Candidate,
        layer: usize,
        ef: usize,
        admits: &mut dyn FnMut(u32) -> bool,
        effort: usize,
    ) -> Vec<Candidate> {
        self.restart(start);
        let (mut frontier, mut found) = (BinaryHeap::new(), BinaryHeap::new());
        let mut bound = UNBOUNDED;
        self.measured = vec![start];
        for reached in 1.. {
            for &candidate in &self.measured {
                frontier.push(Reverse(candidate));
                if candidate < bound && admits(candidate.node()) {
                    found.push(candidate);
                    if found.len() > ef {
                        found.pop();
                    }
                    bound = found.peek().copied().filter(|_| found.len() == ef).unwrap_or(bound);
                }
            }
            match frontier.pop() {
                Some(Reverse(current)) if current <= bound && reached < effort => {
                    self.expand(current.node(), layer, bound);
                }
                _ => break,
            }
        }
        found.into_sorted_vec()
    }

    /// All nodes of layer 0 that can be reached from `seeds` without going further from the query than `reach`.
    fn flood(&mut self, mut seeds: Vec<Candidate>, reach: f32) -> Vec<Candidate> {
        self.visited.clear();
        for seed in &seeds {
            self.visited.add(&[seed.node()]);
        }
        let mut next = 0;
        while let Some(current) = seeds.get(next) {
            self.expand(current.node(), 0, Candidate::new(reach, u32::MAX >> 1));
            seeds.extend(&self.measured);
            next += 1;
        }
        seeds
    }
}

impl Graph {
    /// About the `count` nearest nodes, nearest first. The search keeps `ef` candidates, or `count` if that is more.
    ///
    /// With a filter, it gives up when it comes to the `effort`th node whose links it would follow.
    pub fn nearest(&self, query: &Vector, count: usize, ef: usize, filter: Filter, effort: usize) -> Vec<Neighbor> {
        let ef = ef.max(count);
        let would_see_all = ef >= self.len() && (filter.is_none() || effort >= self.len());
        if self.layers.is_empty() || count == 0 || would_see_all {
            return self.nearest_exact(query, count, filter);
        }
        let mut walk = Walk::new(self, &query.0);
        let start = walk.descend_to(0);
        let mut found = match filter {
            Some(admits) => walk.nearest_admitted(start, 0, ef, admits, effort),
            None => walk.nearest(start, 0, ef),
        };
        found.truncate(count);
        self.neighbors(query, &found)
    }

    /// Exactly the `count` nearest nodes, nearest first.
    pub fn nearest_exact(&self, query: &Vector, count: usize, filter: Filter) -> Vec<Neighbor> {
        self.scan(query, count, f64::INFINITY, filter)
    }

    /// The nodes at a distance of at most `radius`, nearest first. The search goes `1 + epsilon` times as far.
    pub fn within(&self, query: &Vector, radius: f64, epsilon: f64, mut filter: Filter) -> Vec<Neighbor> {
        if self.layers.is_empty() || RANGE_EF >= self.len() {
            return self.scan(query, usize::MAX, radius, filter);
        }
        let mut walk = Walk::new(self, &query.0);
        let start = walk.descend_to(0);
        let seeds = walk.nearest(start, 0, RANGE_EF);
        let reach = radius.max(radius + radius.abs() * epsilon);
        let mut found = self.neighbors(query, &walk.flood(seeds, reach as f32));
        found.retain(|it| it.distance <= radius && filter.as_mut().is_none_or(|admits| admits(it.id)));
        found
    }

    fn scan(&self, query: &Vector, count: usize, radius: f64, mut filter: Filter) -> Vec<Neighbor> {
        let nodes = (0..self.vectors.len()).filter(|&node| filter.as_mut().is_none_or(|admits| admits(node)));
        scan(&self.space, &self.vectors, &query.0, nodes, count, radius)
    }

    fn neighbors(&self, query: &Vector, candidates: &[Candidate]) -> Vec<Neighbor> {
        let distance = |candidate: Candidate| match self.space.element() {
            Element::F64 => self.distance(query, candidate.node()),
            _ => candidate.distance().into(),
        };
        let mut found: Vec<_> =
            candidates.iter().map(|&it| Neighbor { id: it.node(), distance: distance(it) }).collect();
        found.sort_unstable_by(Neighbor::nearest_first);
        found
    }
}
