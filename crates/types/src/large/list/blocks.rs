//! A large list: a ring of blocks, none of them empty.
//!
//! Each block knows the number of its first element, so an index is found by binary search. Numbering may start
//! anywhere, so a push or pop renumbers one block, and a change in the middle only the blocks on its shorter side.
//!
//! Changes take a *depth*. Unless that is 0, they compress the blocks that they leave further from both ends.

use std::ops::Range;

use ruddle_heap::{Moves, Relocate};

use super::End;
use super::block::{BLOCK_BYTES, Block, full_bytes};
use super::chain::{self, Walk};
use super::listpack::weight;
use super::ring::Ring;

#[derive(Clone)]
pub(crate) struct Blocks {
    ring: Ring<Block>,
    len: usize,
    weight: usize,
}

impl Blocks {
    pub(crate) fn new(chain: &[u8]) -> Self {
        let (block, mut ring) = (Block::new(chain, 0), Ring::new());
        let (len, weight) = (block.count, block.weight);
        if len > 0 {
            ring.insert(0, block);
        }
        Self { ring, len, weight }
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn unshare(&mut self) {
        for index in 0..self.ring.len() {
            self.ring[index].unshare();
        }
    }

    /// Offers the block at `index` to a compaction, and returns the next index.
    pub(crate) fn relocate(&mut self, index: usize, moves: &mut Moves) -> Option<usize> {
        self.ring.relocate(moves);
        if index >= self.ring.len() {
            return None;
        }
        self.ring[index].relocate(moves);
        Some(index + 1)
    }

    /// The [`weight`] of the elements together.
    #[inline]
    pub(crate) fn weight(&self) -> usize {
        self.weight
    }

    #[inline]
    pub(crate) fn ring(&self) -> &Ring<Block> {
        &self.ring
    }

    /// The place in the ring of the block at one end. There must be a block.
    #[inline]
    fn outer(&self, end: End) -> usize {
        if end == End::Left { 0 } else { self.ring.len() - 1 }
    }

    /// The place of the block that holds the element at `index`, and the element's index in it.
    fn locate(&self, index: usize) -> (usize, usize) {
        let number = self.ring[0].first + index as isize;
        let (mut low, mut size) = (0, self.ring.len());
        while size > 1 {
            let half = size / 2;
            low += if self.ring[low + half].first <= number { half } else { 0 };
            size -= half;
        }
        (low, (number - self.ring[low].first) as usize)
    }

    /// The place of the block that a walk is in after `skip` elements, and how many of those are in it. Some must remain.
    #[inline]
    pub(crate) fn seek(&self, from: End, skip: usize) -> (usize, usize) {
        let (mut place, mut passed) = (self.outer(from), skip);
        if skip >= self.ring[place].count {
            let index;
            (place, index) = self.locate(if from == End::Left { skip } else { self.len - 1 - skip });
            passed = if from == End::Left { index } else { self.ring[place].count - 1 - index };
        }
        (place, passed)
    }

    #[inline]
    pub(crate) fn push(&mut self, end: End, element: &[u8], depth: usize) {
        let (weight, most_bytes) = (weight(element), full_bytes(depth));
        loop {
            if self.ring.len() > 0 {
                let place = self.outer(end);
                let block = &mut self.ring[place];
                if block.try_push(end, element, weight, most_bytes) {
                    if end == End::Left {
                        block.first -= 1;
                    }
                    break;
                }
            }
            self.start_block(end, element);
            self.compress_inner(0..0, depth);
        }
        self.len += 1;
        self.weight += weight;
    }

    /// Adds a chain of `count` elements, which is not 0, as a block at the right end.
    pub(crate) fn append(&mut self, chain: &[u8], count: usize, weight: usize, depth: usize) {
        let first = self.ring.get(0).map_or(0, |block| block.first) + self.len as isize;
        self.ring.insert(self.ring.len(), Block::measured(chain, first, count, weight));
        self.len += count;
        self.weight += weight;
        self.compress_inner(0..0, depth);
    }

    #[cold]
    fn start_block(&mut self, end: End, element: &[u8]) {
        let (mut block, blocks) = (Block::empty(element, end), self.ring.len());
        if blocks > 0 {
            let place = self.outer(end);
            let full = &mut self.ring[place];
            block.first = full.first + if end == End::Left { 0 } else { full.count as isize };
            // An only block keeps its room, which the other end of the list can use.
            if blocks > 1 {
                full.release_room();
            }
        }
        self.ring.insert(if end == End::Left { 0 } else { blocks }, block);
    }

    /// Removes `count` elements, which exist, from one end.
    #[inline]
    pub(crate) fn trim(&mut self, end: End, mut count: usize, depth: usize) {
        self.len -= count;
        let blocks = self.ring.len();
        while count > 0 {
            let place = self.outer(end);
            let block = &mut self.ring[place];
            if count < block.count {
                self.weight -= block.trim(end, count);
                block.first += if end == End::Left { count as isize } else { 0 };
                break;
            }
            count -= block.count;
            self.weight -= self.ring.remove(place).weight;
        }
        if self.ring.len() < blocks {
            self.expand_outer(end, blocks - self.ring.len(), depth);
        }
    }

    /// Puts `element` in the place of `replaced` elements, one or none, at the `index` of an element.
    pub(crate) fn put(&mut self, index: usize, replaced: usize, element: &[u8], depth: usize) {
        let ((place, index), blocks) = (self.locate(index), self.ring.len());
        self.change(place, |block| block.put(index, replaced, element));
        self.split_if_long(place);
        self.compress_inner(place..place + 1 + self.ring.len() - blocks, depth);
    }

    /// Removes up to `limit` occurrences of `unwanted`, those nearest to `from`, and returns their number.
    pub(crate) fn remove_equal(&mut self, unwanted: &[u8], from: End, limit: usize, depth: usize) -> usize {
        let (mut removed, blocks) = (0, self.ring.len());
        for unvisited in (0..self.ring.len()).rev() {
            let place = if from == End::Left { self.ring.len() - 1 - unvisited } else { unvisited };
            if let Some((chain, count)) = chain::without(&self.ring[place].read(), unwanted, from, limit - removed) {
                self.change(place, |block| *block = Block::new(&chain, block.first));
                self.merge_if_short(place, from);
                self.compress_inner(place.saturating_sub(1)..place + 1, depth);
                removed += count;
            }
            if removed == limit {
                break;
            }
        }
        for end in [End::Left, End::Right] {
            self.expand_outer(end, blocks - self.ring.len(), depth);
        }
        removed
    }

    /// Compresses those of the `changed` blocks that are deep enough, and as many from each end, which new blocks may have
    /// moved inwards.
    #[cold]
    fn compress_inner(&mut self, changed: Range<usize>, depth: usize) {
        let (inner, moved) = (depth..self.ring.len().saturating_sub(depth), changed.len().max(1));
        if depth > 0 {
            let near_ends = inner.clone().take(moved).chain(inner.clone().rev().take(moved));
            for place in changed.filter(|place| inner.contains(place)).chain(near_ends) {
                self.ring[place].compress();
            }
        }
    }

    /// Expands the blocks that the removal of so many others has brought near an end.
    #[cold]
    fn expand_outer(&mut self, end: End, removed: usize, depth: usize) {
        let blocks = self.ring.len();
        for steps in depth.saturating_sub(removed)..depth.min(blocks) {
            self.ring[if end == End::Left { steps } else { blocks - 1 - steps }].expand();
        }
    }

    /// Changes the elements of one block, and brings the totals and the numbering up to date.
    fn change(&mut self, place: usize, change: impl FnOnce(&mut Block)) {
        let block = &mut self.ring[place];
        let (count, weight) = (block.count, block.weight);
        change(block);
        let added = block.count as isize - count as isize;
        self.weight = self.weight + block.weight - weight;
        self.len = self.len.strict_add_signed(added);
        if added != 0 {
            let blocks = self.ring.len();
            let (moved, by) = if place < blocks / 2 { (0..place + 1, -added) } else { (place + 1..blocks, added) };
            for place in moved {
                self.ring[place].first += by;
            }
        }
    }

    fn split_if_long(&mut self, place: usize) {
        let block = &self.ring[place];
        if block.chain_len() <= 2 * BLOCK_BYTES || block.count == 1 {
            return;
        }
        let chain = block.read();
        let (mut walk, half) = (Walk::new(&chain, End::Left), block.count / 2);
        let left = Block::new(&chain::pack(walk.by_ref().take(half)), block.first);
        let right = Block::new(&chain::pack(walk), block.first + half as isize);
        self.ring[place] = left;
        self.ring.insert(place + 1, right);
        self.split_if_long(place + 1);
        self.split_if_long(place);
    }

    /// Drops a block that is empty, or joins it to its neighbour on `side` if one block can hold both.
    fn merge_if_short(&mut self, place: usize, side: End) {
        if self.ring[place].count == 0 {
            self.ring.remove(place);
            return;
        }
        let place = if side == End::Left { place.wrapping_sub(1) } else { place };
        let Some((left, right)) = self.ring.get(place).zip(self.ring.get(place.wrapping_add(1))) else { return };
        if left.chain_len() + right.chain_len() <= BLOCK_BYTES {
            let chains = [left.read(), right.read()];
            let elements = chains.iter().flat_map(|chain| Walk::new(chain, End::Left));
            self.ring[place] = Block::new(&chain::pack(elements), left.first);
            self.ring.remove(place + 1);
        }
    }
}
