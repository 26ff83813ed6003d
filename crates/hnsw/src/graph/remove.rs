//! Removing a node, and mending the hole that it leaves.

use super::{Graph, MAX_LINKS};

/// Pairs are sought among this many neighbours at a time, since all their distances are computed.
const PAIRING_GROUP: usize = 64;

impl Graph {
    /// Removes a node. The last one takes its number.
    pub fn swap_remove(&mut self, node: u32) {
        if self.m > 0 {
            let last = self.vectors.len() - 1;
            let level = self.level(node);
            let changes_top = level.max(self.level(last)) == self.max_level();
            for layer in (0..=level).rev() {
                self.detach(node, layer);
                if layer > 0 {
                    self.remove_upper_row(node, layer);
                }
            }
            if node != last {
                self.renumber(last, node);
            }
            self.layers[0].swap_remove(node);
            self.layers.retain(|layer| layer.len() > 0);
            if changes_top {
                self.entry = match &self.layers[..] {
                    [_, .., top] => (0..top.len()).map(|row| top.node(row)).fold(u32::MAX, u32::min),
                    _ => 0,
                };
            }
        }
        self.vectors.swap_remove(node);
        if let Some(copies) = &mut self.coarse_copies {
            copies.swap_remove(node);
        }
    }

    fn remove_upper_row(&mut self, node: u32, layer: usize) {
        let row = self.row(node, layer);
        let moved = self.layers[layer].node(self.layers[layer].len() - 1);
        let row_below = self.row(moved, layer - 1);
        self.layers[layer - 1].set_above(row_below, row);
        self.layers[layer].swap_remove(row);
    }

    fn renumber(&mut self, old: u32, new: u32) {
        for layer in 0..=self.level(old) {
            for neighbor in self.links(old, layer).to_vec() {
                self.edit_links(neighbor, layer, |links| {
                    links.iter_mut().filter(|link| **link == old).for_each(|link| *link = new);
                });
            }
            let row = self.row(old, layer);
            self.layers[layer].set_node(row, new);
        }
    }

    fn detach(&mut self, node: u32, layer: usize) {
        let neighbors = self.links(node, layer).to_vec();
        self.edit_links(node, layer, Vec::clear);
        for &neighbor in &neighbors {
            self.edit_links(neighbor, layer, |links| links.retain(|&link| link != node));
        }
        for group in neighbors.chunks(PAIRING_GROUP) {
            self.pair_up(group, layer);
        }
        self.reconnect(&neighbors, layer);
    }

    /// Makes up for the link that each of `nodes` has lost with one to another of them, shortest first.
    fn pair_up(&mut self, nodes: &[u32], layer: usize) {
        let mut pairs = Vec::new();
        for (a, &node) in nodes.iter().enumerate() {
            let links = self.links(node, layer);
            let strangers = (0..a).filter(|&b| !links.contains(&nodes[b]));
            pairs.extend(strangers.map(|b| (self.between(node, nodes[b]), a, b)));
        }
        pairs.sort_by(|one, other| one.0.total_cmp(&other.0));
        let mut is_paired = [false; PAIRING_GROUP];
        for (_, a, b) in pairs {
            if !is_paired[a] && !is_paired[b] {
                self.link(nodes[a], nodes[b], layer);
                (is_paired[a], is_paired[b]) = (true, true);
            }
        }
    }

    /// Adds links until all `nodes` are known to reach each other.
    fn reconnect(&mut self, nodes: &[u32], layer: usize) {
        // Two belong together if they are linked or share a neighbour.
        let mut touched = Vec::new();
        for (at, &node) in nodes.iter().enumerate() {
            touched.extend(self.links(node, layer).iter().chain([&node]).map(|&other| (other, at as u32)));
        }
        touched.sort_unstable();
        let mut parents: Vec<usize> = (0..nodes.len()).collect();
        for pair in touched.windows(2).filter(|pair| pair[0].0 == pair[1].0) {
            let (a, b) = (root(&mut parents, pair[0].1 as usize), root(&mut parents, pair[1].1 as usize));
            parents[a.max(b)] = a.min(b);
        }
        // A part's root is its first node, so all nodes before a root are joined by the time of its turn.
        for at in (1..nodes.len()).filter(|&at| parents[at] == at) {
            let node = nodes[at];
            let joined = nodes[at.saturating_sub(PAIRING_GROUP)..at].iter();
            let ranked = joined.map(|&other| (self.is_full(other, layer), self.between(node, other), other));
            let best = ranked.min_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
            let Some((_, _, other)) = best else { continue };
            for end in [node, other] {
                if let Some(spare) = self.is_full(end, layer).then(|| self.redundant_link(end, layer)).flatten() {
                    self.unlink(end, spare, layer);
                }
            }
            if self.links(node, layer).len().max(self.links(other, layer).len()) < MAX_LINKS {
                self.link(node, other, layer);
            }
        }
    }
}

/// Of a forest of disjoint sets.
fn root(parents: &mut [usize], mut at: usize) -> usize {
    while parents[at] != at {
        parents[at] = parents[parents[at]];
        at = parents[at];
    }
    at
}
