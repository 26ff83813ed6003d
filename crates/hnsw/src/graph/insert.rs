//! Adding a node.

use super::search::{Candidate, Walk};
use super::{Graph, MAX_LEVEL};
use crate::Vector;

/// How many times nearer to a picked node a candidate must be to be passed over, in each round of picking.
///
/// A second, lenient round (as in Subramanya et al., DiskANN, 2019) adds about a third more links. They slow a short
/// search down, and let a long one find the last few that it would miss.
const DENSE: &[f32] = &[1.0, 1.44];
const SPARSE: &[f32] = &[1.0];

impl Graph {
    /// Adds a vector, and returns its number. `seed` decides its level, and should differ from node to node.
    ///
    /// Its links are chosen among the `ef` nearest nodes that a search finds.
    pub fn insert(&mut self, vector: &Vector, seed: u64, ef: usize) -> u32 {
        self.insert_with(vector, seed, ef, DENSE)
    }

    /// As [`Self::insert`], for a graph whose searches keep few candidates.
    pub(crate) fn insert_sparsely(&mut self, vector: &Vector, seed: u64, ef: usize) -> u32 {
        self.insert_with(vector, seed, ef, SPARSE)
    }

    fn insert_with(&mut self, vector: &Vector, seed: u64, ef: usize, margins: &[f32]) -> u32 {
        let level = self.level_for(seed);
        let mut choices = Vec::new();
        if !self.layers.is_empty() {
            let mut walk = Walk::new(self, &vector.0);
            let highest = level.min(self.max_level());
            let mut start = walk.descend_to(highest);
            for layer in (0..=highest).rev() {
                let candidates = walk.nearest(start, layer, ef.max(self.m));
                start = candidates[0];
                choices.push((layer, self.choose_links(&candidates, margins)));
            }
        }
        let node = self.push(vector, level);
        for (layer, chosen) in choices {
            for neighbor in chosen {
                self.attach(node, neighbor, layer);
            }
        }
        node
    }

    fn level_for(&self, seed: u64) -> usize {
        // SplitMix64, since seeds may be consecutive numbers.
        let mut bits = seed.wrapping_add(0x9e37_79b9_7f4a_7c15);
        bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        bits ^= bits >> 31;
        let levels = (u64::MAX / bits.max(1)).checked_ilog(self.m as u64);
        levels.map_or(0, |levels| MAX_LEVEL.min(levels as usize))
    }

    /// Picks candidates in different directions: one is passed over if it is nearer to one that is already picked.
    fn choose_links(&self, candidates: &[Candidate], margins: &[f32]) -> Vec<Candidate> {
        let mut chosen: Vec<Candidate> = Vec::with_capacity(self.m);
        for margin in margins {
            for &candidate in candidates {
                if chosen.len() == self.m {
                    return chosen;
                }
                let is_behind = |picked: &Candidate| {
                    let (apart, distance) = (self.between(picked.node(), candidate.node()), candidate.distance());
                    // Copies of one vector would otherwise fill each other's lists.
                    apart * margin < distance || apart == distance && apart == picked.distance()
                };
                if !chosen.contains(&candidate) && !chosen.iter().filter(|&&it| it < candidate).any(is_behind) {
                    chosen.push(candidate);
                }
            }
        }
        let missing = (self.m / 2).saturating_sub(chosen.len());
        let nearest_others: Vec<_> = candidates.iter().filter(|it| !chosen.contains(it)).take(missing).collect();
        chosen.extend(nearest_others);
        chosen
    }

    /// Links the new `node` to `neighbor`, if that has room or a link that it can spare.
    fn attach(&mut self, node: u32, neighbor: Candidate, layer: usize) {
        let (distance, neighbor) = (neighbor.distance(), neighbor.node());
        if self.is_full(node, layer) || self.links(node, layer).contains(&neighbor) {
            return;
        }
        if !self.is_full(neighbor, layer) {
            return self.link(node, neighbor, layer);
        }
        if let Some(spare) = self.redundant_link(neighbor, layer) {
            self.unlink(neighbor, spare, layer);
            return self.link(node, neighbor, layer);
        }
        // The longest link may be the only way to its far end, so it is led through the new node.
        let (own, theirs) = (self.links(node, layer), self.links(neighbor, layer));
        let far_end = theirs[theirs.len() - 1];
        let is_linked = own.contains(&far_end);
        let has_room = is_linked || own.len() + 2 <= self.capacity(layer);
        if has_room && (own.len() < 2 || distance < self.between(neighbor, far_end)) {
            self.unlink(neighbor, far_end, layer);
            self.link(node, neighbor, layer);
            if !is_linked {
                self.link(node, far_end, layer);
            }
        }
    }
}
