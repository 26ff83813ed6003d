//! A chain in a buffer of its own, with room to grow at either end, or compressed.

use std::borrow::Cow;
use std::ops::Range;

use ruddle_heap::{Moves, Relocate, SharedSlice, usable_size};

use super::chain::{self, Edit, Walk};
use super::listpack::weight;
use super::{End, compression};

/// Pushing fills a block up to this size. Only a block of one element is more than twice as large.
pub(crate) const BLOCK_BYTES: usize = 4096;

/// The same in a list that is compressed, since larger blocks shrink more.
pub(crate) const COMPRESSIBLE_BYTES: usize = 2 * BLOCK_BYTES;

/// The size up to which a block is filled, in a list that is compressed beyond this depth.
#[inline]
pub(crate) fn full_bytes(depth: usize) -> usize {
    if depth > 0 { COMPRESSIBLE_BYTES } else { BLOCK_BYTES }
}

/// The first buffer of a block that pushing starts. It is small, so that pushing and popping in turn there is cheap.
const FIRST_BYTES: usize = 256;

#[derive(Clone)]
pub(crate) struct Block {
    buffer: SharedSlice<u8>,
    used: Range<usize>,
    /// The length of the chain if the buffer has it compressed, and otherwise 0.
    expanded_len: usize,
    /// The number of the first element. The elements of a list have consecutive numbers, from any start.
    pub first: isize,
    pub count: usize,
    /// The [`weight`] of the elements together.
    pub weight: usize,
}

impl Relocate for Block {
    fn relocate(&mut self, moves: &mut Moves) {
        self.buffer.relocate(moves);
    }
}

impl Block {
    pub fn new(chain: &[u8], first: isize) -> Self {
        let tally = |(count, sum), element| (count + 1, sum + weight(element));
        let (count, weight) = Walk::new(chain, End::Left).fold((0, 0), tally);
        Self::measured(chain, first, count, weight)
    }

    /// For a chain whose elements have been counted and weighed.
    pub fn measured(chain: &[u8], first: isize, count: usize, weight: usize) -> Self {
        let (buffer, used) = lay_out(chain, chain.len(), End::Right);
        Self { buffer, used, expanded_len: 0, first, count, weight }
    }

    pub fn unshare(&mut self) {
        self.buffer.make_mut();
    }

    /// A block without elements, with room for `element` at `end`.
    pub fn empty(element: &[u8], end: End) -> Self {
        let (buffer, used) = lay_out(chain::EMPTY, pushed_len(element).max(FIRST_BYTES), end);
        Self { buffer, used, expanded_len: 0, first: 0, count: 0, weight: 0 }
    }

    #[inline]
    pub fn is_compressed(&self) -> bool {
        self.expanded_len > 0
    }

    pub fn chain_len(&self) -> usize {
        self.used.len().max(self.expanded_len)
    }

    #[inline]
    pub fn read(&self) -> Cow<'_, [u8]> {
        match self.is_compressed() {
            true => Cow::Owned(compression::decompress(&self.buffer[self.used.clone()], self.expanded_len)),
            false => Cow::Borrowed(self.chain()),
        }
    }

    /// The block is not compressed.
    #[inline]
    fn chain(&self) -> &[u8] {
        debug_assert!(!self.is_compressed());
        &self.buffer[self.used.clone()]
    }

    pub fn compress(&mut self) {
        if !self.is_compressed()
            && let Some(compressed) = compression::compress(self.chain())
        {
            self.expanded_len = self.used.len();
            (self.buffer, self.used) = lay_out(&compressed, compressed.len(), End::Right);
        }
    }

    #[inline]
    pub fn expand(&mut self) {
        if self.is_compressed() {
            (self.buffer, self.used) = lay_out(&self.read(), self.expanded_len, End::Right);
            self.expanded_len = 0;
        }
    }

    pub fn heap_size(&self) -> usize {
        self.buffer.len() + size_of::<usize>()
    }

    #[inline]
    fn room(&self, end: End) -> usize {
        match end {
            End::Left => self.used.start,
            End::Right => self.buffer.len() - self.used.end,
        }
    }

    /// Adds an element, unless that takes a new block.
    ///
    /// The buffer doubles while it fills. One with room at its other end does not grow, since pops are emptying it.
    #[inline]
    pub fn try_push(&mut self, end: End, element: &[u8], weight: usize, most_bytes: usize) -> bool {
        self.expand();
        let gap = Walk::new(self.chain(), end).gap;
        let edit = Edit::new(gap, gap, Some(element));
        let growth = edit.len() - edit.range.len();
        if growth > self.room(end) {
            let needed = self.used.len() + growth;
            if needed > most_bytes || self.room(end.opposite()) > 0 {
                return false;
            }
            self.move_to(needed.next_power_of_two(), end);
        }
        self.splice(&edit, end);
        self.count += 1;
        self.weight += weight;
        true
    }

    /// Removes fewer elements than there are from one end, and returns their weight.
    #[inline]
    pub fn trim(&mut self, end: End, count: usize) -> usize {
        self.expand();
        let mut walk = Walk::new(self.chain(), end);
        let outer = walk.gap;
        let removed = walk.by_ref().take(count).map(weight).sum();
        let edit = Edit::new(outer, walk.gap, None);
        self.splice(&edit, end);
        self.count -= count;
        self.weight -= removed;
        removed
    }

    /// Puts `element` in the place of `replaced` elements at `index`.
    pub fn put(&mut self, index: usize, replaced: usize, element: &[u8]) {
        self.expand();
        let mut walk = Walk::skipping(self.chain(), self.count, End::Left, index);
        let start = walk.gap;
        let removed: usize = walk.by_ref().take(replaced).map(weight).sum();
        let edit = Edit::new(start, walk.gap, Some(element));
        let growth = edit.len().saturating_sub(edit.range.len());
        let end = if self.room(End::Left) > self.room(End::Right) { End::Left } else { End::Right };
        if growth > self.room(end) {
            self.move_to(self.used.len() + growth, end);
        }
        self.splice(&edit, end);
        self.count = self.count + 1 - replaced;
        self.weight = self.weight + weight(element) - removed;
        if self.buffer.len() > BLOCK_BYTES {
            self.release_room();
        }
    }

    /// Gives back unused room, if it is more than an eighth of the buffer.
    pub fn release_room(&mut self) {
        if !self.is_compressed() && self.used.len() < self.buffer.len() - self.buffer.len() / 8 {
            self.move_to(self.used.len(), End::Right);
        }
    }

    #[cold]
    fn move_to(&mut self, capacity: usize, room_at: End) {
        (self.buffer, self.used) = lay_out(self.chain(), capacity, room_at);
    }

    /// Applies an edit by moving the bytes between it and `end`, where there is room for it.
    #[inline]
    fn splice(&mut self, edit: &Edit, end: End) {
        let (buffer, used) = (self.buffer.make_mut(), &mut self.used);
        let old = used.start + edit.range.start..used.start + edit.range.end;
        let (new, moved, moved_to);
        match end {
            End::Left => {
                (new, moved) = (old.end - edit.len()..old.end, used.start..old.start);
                moved_to = new.start - moved.len();
                used.start = moved_to;
            }
            End::Right => {
                (new, moved) = (old.start..old.start + edit.len(), old.end..used.end);
                moved_to = new.end;
                used.end = moved_to + moved.len();
            }
        }
        if !moved.is_empty() && moved.start != moved_to {
            buffer.copy_within(moved, moved_to);
        }
        edit.write(&mut buffer[new]);
    }
}

/// The length of the chain that holds only `element`.
fn pushed_len(element: &[u8]) -> usize {
    let gap = Walk::new(chain::EMPTY, End::Left).gap;
    Edit::new(gap, gap, Some(element)).len()
}

/// A buffer of at least `capacity` bytes with all its room at one end, and where in it the copy of `chain` is.
fn lay_out(chain: &[u8], capacity: usize, room_at: End) -> (SharedSlice<u8>, Range<usize>) {
    let mut buffer = SharedSlice::from_fn(usable_size(capacity), |_| 0);
    let start = if room_at == End::Left { buffer.len() - chain.len() } else { 0 };
    let used = start..start + chain.len();
    buffer.make_mut()[used.clone()].copy_from_slice(chain);
    (buffer, used)
}
