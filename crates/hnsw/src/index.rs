//! Vectors under ids that the caller chooses.

use ruddle_heap::Moves;

use crate::query::scan;
use crate::{Filter, Graph, Neighbor, Rows, Space, Vector};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Algorithm {
    /// Every search is exact.
    Flat,
    /// As for [`Graph::new`] and [`Graph::insert`].
    Hnsw { m: usize, ef_construction: usize },
}

/// Ids index a table of four bytes each, so the caller should keep them small and use them again.
///
/// Results are nearest first.
#[derive(Clone)]
pub struct Index {
    algorithm: Algorithm,
    graph: Graph,
    /// By node.
    ids: Rows<u32>,
    /// By id: the node plus one, or zero.
    nodes: Rows<u32>,
}

impl Index {
    pub fn new(space: Space, algorithm: Algorithm) -> Self {
        let graph = match algorithm {
            Algorithm::Flat => Graph::without_links(space),
            Algorithm::Hnsw { m, .. } => Graph::new(space, m).with_coarse_copies(),
        };
        Self { algorithm, graph, ids: Rows::new(1, 16 << 10), nodes: Rows::new(1, 16 << 10) }
    }

    pub fn space(&self) -> &Space {
        self.graph.space()
    }

    pub fn len(&self) -> usize {
        self.graph.len()
    }

    pub fn is_empty(&self) -> bool {
        self.graph.is_empty()
    }

    fn node(&self, id: u32) -> Option<u32> {
        if id < self.nodes.len() { self.nodes.get(id)[0].checked_sub(1) } else { None }
    }

    fn id(&self, node: u32) -> u32 {
        self.ids.get(node)[0]
    }

    pub fn contains(&self, id: u32) -> bool {
        self.node(id).is_some()
    }

    /// The bytes that the vector was made from.
    pub fn elements(&self, id: u32) -> Option<&[u8]> {
        self.node(id).map(|node| self.graph.elements(node))
    }

    pub fn vector(&self, id: u32) -> Option<Vector> {
        self.node(id).map(|node| self.graph.vector(node))
    }

    pub fn distance(&self, query: &Vector, id: u32) -> Option<f64> {
        self.node(id).map(|node| self.graph.distance(query, node))
    }

    /// Replaces the vector that the id had, which costs next to nothing if it is the same.
    pub fn insert(&mut self, id: u32, vector: &Vector) {
        if self.node(id).is_some_and(|node| self.graph.holds(node, vector)) {
            return;
        }
        self.remove(id);
        let node = match self.algorithm {
            Algorithm::Flat => self.graph.insert(vector, 0, 0),
            Algorithm::Hnsw { ef_construction, .. } => self.graph.insert_sparsely(vector, id.into(), ef_construction),
        };
        self.ids.push()[0] = id;
        while self.nodes.len() <= id {
            self.nodes.push();
        }
        self.nodes.get_mut(id)[0] = node + 1;
    }

    /// Returns whether the id had a vector.
    pub fn remove(&mut self, id: u32) -> bool {
        let Some(node) = self.node(id) else { return false };
        self.nodes.get_mut(self.id(self.ids.len() - 1))[0] = node + 1;
        self.nodes.get_mut(id)[0] = 0;
        self.graph.swap_remove(node);
        self.ids.swap_remove(node);
        while let Some(last) = self.nodes.len().checked_sub(1).filter(|&last| !self.contains(last)) {
            self.nodes.swap_remove(last);
        }
        true
    }

    /// About the `count` nearest, and fewer only if the filter admits fewer. A larger `ef` misses less.
    ///
    /// For a filter that admits a small share, [`Self::nearest_among`] is faster, and exact.
    pub fn nearest(&self, query: &Vector, count: usize, ef: usize, filter: Filter) -> Vec<Neighbor> {
        self.by_id(filter, |filter| self.graph.nearest(query, count, ef, filter, usize::MAX))
    }

    /// Exactly the `count` nearest.
    pub fn nearest_exact(&self, query: &Vector, count: usize, filter: Filter) -> Vec<Neighbor> {
        self.by_id(filter, |filter| self.graph.nearest_exact(query, count, filter))
    }

    /// Exactly the `count` nearest among these ids. Those without a vector are passed over.
    pub fn nearest_among(&self, query: &Vector, count: usize, ids: &mut dyn Iterator<Item = u32>) -> Vec<Neighbor> {
        let nodes = ids.filter_map(|id| self.node(id));
        self.with_ids(scan(self.space(), self.graph.vectors(), &query.0, nodes, count, f64::INFINITY))
    }

    /// Those at a distance of at most `radius`. A graph is explored to `1 + epsilon` times as far, and may miss some.
    pub fn within(&self, query: &Vector, radius: f64, epsilon: f64, filter: Filter) -> Vec<Neighbor> {
        self.by_id(filter, |filter| self.graph.within(query, radius, epsilon, filter))
    }

    fn by_id(&self, filter: Filter, search: impl FnOnce(Filter) -> Vec<Neighbor>) -> Vec<Neighbor> {
        self.with_ids(match filter {
            Some(admits) => search(Some(&mut |node| admits(self.id(node)))),
            None => search(None),
        })
    }

    fn with_ids(&self, mut found: Vec<Neighbor>) -> Vec<Neighbor> {
        for neighbor in &mut found {
            neighbor.id = self.id(neighbor.id);
        }
        found.sort_unstable_by(Neighbor::nearest_first);
        found
    }

    pub fn heap_size(&self) -> usize {
        self.graph.heap_size() + self.ids.heap_size() + self.nodes.heap_size()
    }

    /// Offers a few blocks to defragmentation, and returns the next part. The first is 0.
    pub fn relocate(&mut self, part: usize, moves: &mut Moves) -> Option<usize> {
        self.ids.relocate(part, moves);
        self.nodes.relocate(part, moves);
        self.graph.relocate(part, moves).or((part + 1 < self.nodes.block_count()).then_some(part + 1))
    }
}
