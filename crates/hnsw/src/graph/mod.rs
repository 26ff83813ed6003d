//! The HNSW graph.
//!
//! Every node is in layer 0, and one in `M` of each layer is also in the next. A search walks down from the top, in each
//! layer towards the query.
//!
//! Links go both ways, as Redis's files demand. That also lets a node be removed for good, since its own list names all
//! that point at it. The last node then takes its number, so there are no holes, and memory shrinks with the graph.
//!
//! A node's links are kept nearest first, which takes the place of storing their lengths. No change cuts a layer in two,
//! so every node can be found.
//!
//! What the next change does depends only on the vectors, their numbers and their lists. A graph that was saved and
//! loaded therefore goes on exactly as the original does.

mod insert;
mod layer;
mod load;
mod remove;
mod search;

use ruddle_heap::{Heap, HeapVec, Moves, Relocate, usable_size};

use crate::{Rows, Space, Vector, coarse};
use layer::Layer;
pub use load::{BadGraph, Loader};

pub const MAX_M: usize = 4096;
pub const MAX_LEVEL: usize = 16;

/// Of one node in one layer.
pub const MAX_LINKS: usize = 4 * MAX_M;

/// Nodes are numbered from 0 without gaps. A clone shares all blocks with the original.
#[derive(Clone)]
pub struct Graph {
    space: Space,
    /// Zero for a graph without links.
    m: usize,
    vectors: Rows<u8>,
    /// By node.
    coarse_copies: Option<Rows<u8>>,
    /// None is empty. In layer 0, a node's number is its row.
    layers: HeapVec<Layer>,
    /// Where searches start: the node of the top layer that has the lowest number.
    entry: u32,
}

impl Graph {
    /// A node is full with `2 * m` links in layer 0, and with `m` above. `m` is brought between 2 and [`MAX_M`].
    pub fn new(space: Space, m: usize) -> Self {
        Self { m: m.clamp(2, MAX_M), ..Self::without_links(space) }
    }

    /// Only the vectors, so that every search is exact.
    pub(crate) fn without_links(space: Space) -> Self {
        let vectors = Rows::new(space.stored_len(), 64 << 10);
        Self { space, m: 0, vectors, coarse_copies: None, layers: HeapVec::new_in(Heap), entry: 0 }
    }

    /// Makes an empty graph search faster, for a quarter more memory, if its vectors are long ones of `f32`.
    pub(crate) fn with_coarse_copies(self) -> Self {
        Self { coarse_copies: coarse::copy_len(&self.space).map(|len| Rows::new(len, 64 << 10)), ..self }
    }

    pub fn space(&self) -> &Space {
        &self.space
    }

    pub fn m(&self) -> usize {
        self.m
    }

    pub fn len(&self) -> usize {
        self.vectors.len() as usize
    }

    pub fn is_empty(&self) -> bool {
        self.vectors.is_empty()
    }

    pub(crate) fn vectors(&self) -> &Rows<u8> {
        &self.vectors
    }

    pub fn vector(&self, node: u32) -> Vector {
        Vector(self.vectors.get(node).to_vec())
    }

    pub fn holds(&self, node: u32, vector: &Vector) -> bool {
        self.vectors.get(node) == vector.0
    }

    /// The node's elements, as little-endian bytes.
    pub fn elements(&self, node: u32) -> &[u8] {
        self.space.elements(self.vectors.get(node))
    }

    /// The range of a vector of [`Element::Q8`](crate::Element::Q8), and otherwise zero.
    pub fn range(&self, node: u32) -> f32 {
        self.space.range(self.vectors.get(node))
    }

    pub fn distance(&self, query: &Vector, node: u32) -> f64 {
        self.space.between(&query.0, self.vectors.get(node))
    }

    #[inline]
    pub fn between(&self, a: u32, b: u32) -> f32 {
        self.space.between(self.vectors.get(a), self.vectors.get(b)) as f32
    }

    pub fn max_level(&self) -> usize {
        self.layers.len().saturating_sub(1)
    }

    /// The highest layer that the node is in.
    pub fn level(&self, node: u32) -> usize {
        let (mut level, mut row) = (0, node);
        while let Some(above) = self.layers[level].above(row) {
            (level, row) = (level + 1, above);
        }
        level
    }

    /// The number of links at which a node is full. It may have more, where the layer would otherwise fall apart.
    pub fn capacity(&self, layer: usize) -> usize {
        if layer == 0 { 2 * self.m } else { self.m }
    }

    /// Nearest first.
    #[inline(always)]
    pub fn links(&self, node: u32, layer: usize) -> &[u32] {
        self.layers[layer].links(self.row(node, layer))
    }

    #[inline(always)]
    fn row(&self, node: u32, layer: usize) -> u32 {
        self.layers[..layer].iter().fold(node, |row, below| below.above(row).expect("the node is in the layer"))
    }

    fn edit_links(&mut self, node: u32, layer: usize, edit: impl FnOnce(&mut Vec<u32>)) {
        let row = self.row(node, layer);
        self.layers[layer].edit_links(row, edit);
    }

    fn is_full(&self, node: u32, layer: usize) -> bool {
        self.links(node, layer).len() >= self.layers[layer].capacity
    }

    fn link(&mut self, a: u32, b: u32, layer: usize) {
        let length = self.between(a, b);
        for (from, to) in [(a, b), (b, a)] {
            let at = self.links(from, layer).partition_point(|&other| self.between(from, other) <= length);
            self.edit_links(from, layer, |links| links.insert(at, to));
        }
    }

    fn unlink(&mut self, a: u32, b: u32, layer: usize) {
        for (from, to) in [(a, b), (b, a)] {
            self.edit_links(from, layer, |links| links.retain(|&other| other != to));
        }
    }

    /// The far end of the node's longest link that is also the longest side of a triangle, and so can be spared.
    fn redundant_link(&self, node: u32, layer: usize) -> Option<u32> {
        let links = self.links(node, layer);
        // The shorter half is what leads a search to this node at the end.
        (links.len() / 2..links.len()).rev().find_map(|at| {
            let mut nearer_to_far_end = self.links(links[at], layer).iter().take_while(|&&other| other != node);
            nearer_to_far_end.any(|other| links[..at].contains(other)).then_some(links[at])
        })
    }

    /// Adds a node that has no links yet.
    fn push(&mut self, vector: &Vector, level: usize) -> u32 {
        let node = self.vectors.len();
        self.vectors.push().copy_from_slice(&vector.0);
        if let Some(copies) = &mut self.coarse_copies {
            copies.push().copy_from_slice(&coarse::copy_of(self.space.elements(&vector.0)));
        }
        if self.m == 0 {
            return node;
        }
        let mut row_below = node;
        for layer in 0..=level {
            if layer == self.layers.len() {
                let new = Layer::new(self.capacity(layer));
                self.layers.reserve_exact(1);
                self.layers.push(new);
                self.entry = node;
            }
            let row = self.layers[layer].push(node);
            if layer > 0 {
                self.layers[layer - 1].set_above(row_below, row);
            }
            row_below = row;
        }
        node
    }

    pub fn heap_size(&self) -> usize {
        let list = self.layers.capacity() * size_of::<Layer>();
        let layers: usize = self.layers.iter().map(Layer::heap_size).sum();
        let copies = self.coarse_copies.as_ref().map_or(0, Rows::heap_size);
        self.vectors.heap_size() + copies + layers + if list == 0 { 0 } else { usable_size(list) }
    }

    pub fn block_count(&self) -> usize {
        let copies = self.coarse_copies.as_ref().map_or(0, Rows::block_count);
        self.vectors.block_count() + copies + self.layers.iter().map(Layer::block_count).sum::<usize>()
    }

    /// Copies every block that is shared with a clone.
    pub fn unshare(&mut self) {
        self.vectors.unshare(|_| ());
        if let Some(copies) = &mut self.coarse_copies {
            copies.unshare(|_| ());
        }
        self.layers.iter_mut().for_each(Layer::unshare);
    }

    /// Offers a few blocks to defragmentation, and returns the next part. The first is 0.
    pub fn relocate(&mut self, part: usize, moves: &mut Moves) -> Option<usize> {
        if part == 0 {
            self.layers.relocate(moves);
        }
        self.vectors.relocate(part, moves);
        // They have no more blocks than the vectors.
        if let Some(copies) = &mut self.coarse_copies {
            copies.relocate(part, moves);
        }
        let mut has_more = part + 1 < self.vectors.block_count();
        for layer in &mut self.layers {
            has_more |= layer.relocate(part, moves);
        }
        has_more.then_some(part + 1)
    }
}
