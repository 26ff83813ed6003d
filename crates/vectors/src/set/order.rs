//! The nodes in the order of their names. It serves both lookups and `VRANGE`, for little over four bytes a member.

use std::ops::Bound;

use ruddle_heap::{Heap, HeapVec, Moves, Relocate, SharedSlice, usable_size};
use ruddle_hnsw::Rows;
use ruddle_types::table::size::estimate_blocks;

use super::{Member, name_of};

const LONGEST_BLOCK: usize = 256;

/// No block is empty, or has spare room.
#[derive(Clone)]
pub struct NameOrder {
    blocks: HeapVec<SharedSlice<u32>>,
}

fn block_of(nodes: &[u32]) -> SharedSlice<u32> {
    SharedSlice::from_fn(nodes.len(), |at| nodes[at])
}

impl NameOrder {
    pub fn new() -> Self {
        Self { blocks: HeapVec::new_in(Heap) }
    }

    /// `None` if two members have one name.
    pub(super) fn of(members: &Rows<Member>) -> Option<Self> {
        let mut nodes: Vec<u32> = (0..members.len()).collect();
        nodes.sort_unstable_by_key(|&node| name_of(members, node));
        let mut order = Self::new();
        order.blocks.extend(nodes.chunks(LONGEST_BLOCK).map(block_of));
        nodes.windows(2).all(|pair| name_of(members, pair[0]) != name_of(members, pair[1])).then_some(order)
    }

    /// The block and the place in it of the first name from `start` on. That may be the end of a block.
    fn locate(&self, members: &Rows<Member>, start: Bound<&[u8]>) -> (usize, usize) {
        let is_before = |&node: &u32| match start {
            Bound::Unbounded => false,
            Bound::Included(start) => name_of(members, node) < start,
            Bound::Excluded(start) => name_of(members, node) <= start,
        };
        let Some((_, earlier)) = self.blocks.split_last() else { return (0, 0) };
        let block = earlier.partition_point(|block| block.last().is_some_and(is_before));
        (block, self.blocks[block].partition_point(is_before))
    }

    fn place_of(&self, members: &Rows<Member>, node: u32) -> (usize, usize) {
        self.locate(members, Bound::Included(name_of(members, node)))
    }

    pub(super) fn range_from(
        &self,
        members: &Rows<Member>,
        start: Bound<&[u8]>,
    ) -> impl Iterator<Item = u32> + use<'_> {
        let (block, at) = self.locate(members, start);
        self.blocks[block..].iter().flat_map(|block| block.iter().copied()).skip(at)
    }

    pub(super) fn insert(&mut self, members: &Rows<Member>, node: u32) {
        let (block, at) = self.place_of(members, node);
        let Some(old) = self.blocks.get(block) else { return self.blocks.push(block_of(&[node])) };
        let nodes = [&old[..at], &[node], &old[at..]].concat();
        let (kept, moved) = nodes.split_at(if nodes.len() > LONGEST_BLOCK { nodes.len() / 2 } else { nodes.len() });
        self.blocks[block] = block_of(kept);
        if !moved.is_empty() {
            self.blocks.insert(block + 1, block_of(moved));
        }
    }

    pub(super) fn remove(&mut self, members: &Rows<Member>, node: u32) {
        let (block, at) = self.place_of(members, node);
        let mut nodes = self.blocks[block].to_vec();
        nodes.remove(at);
        if self.blocks.get(block + 1).is_some_and(|next| nodes.len() + next.len() <= LONGEST_BLOCK / 2) {
            nodes.extend_from_slice(&self.blocks.remove(block + 1));
        }
        if nodes.is_empty() {
            self.blocks.remove(block);
        } else {
            self.blocks[block] = block_of(&nodes);
        }
        if self.blocks.len() * 4 < self.blocks.capacity() {
            self.blocks.shrink_to_fit();
        }
    }

    pub(super) fn renumber(&mut self, members: &Rows<Member>, old: u32, new: u32) {
        let (block, at) = self.place_of(members, old);
        self.blocks[block].make_mut()[at] = new;
    }

    pub fn block_count(&self) -> usize {
        self.blocks.len()
    }

    pub fn heap_size(&self, samples: usize) -> usize {
        let list = self.blocks.capacity() * size_of::<SharedSlice<u32>>();
        let size_at = |index: usize| usable_size(size_of_val::<[u32]>(&self.blocks[index]));
        estimate_blocks(self.blocks.len(), samples, size_at) + if list == 0 { 0 } else { usable_size(list) }
    }

    pub fn unshare(&mut self) {
        for block in &mut self.blocks {
            block.make_mut();
        }
    }

    pub fn relocate(&mut self, block: usize, moves: &mut Moves) {
        if block == 0 {
            self.blocks.relocate(moves);
        }
        if let Some(block) = self.blocks.get_mut(block) {
            block.relocate(moves);
        }
    }
}
