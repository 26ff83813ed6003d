//! Extendible hashing: finding the part of a table that holds a position, by the position's top bits.

use std::ops::{Deref, DerefMut};

use ruddle_heap::{Heap, HeapVec, Moves, Relocate};

use super::CURSOR_BITS;

/// A cursor must hold a prefix and a tag.
pub const MAX_DEPTH: u8 = CURSOR_BITS as u8 - 16;

/// Items that share a long prefix would double the directory with every split. So it stops at this many slots for each
/// part, which chance does not reach.
const MAX_SLOTS_PER_PART: usize = 256;

/// The positions that share their top `depth` bits with `start`, which is the first of them.
#[derive(Clone, Copy, Default)]
pub struct Prefix {
    pub start: u64,
    pub depth: u8,
}

impl Prefix {
    pub fn halves(self) -> [Self; 2] {
        [0, 1].map(|side| Self { start: self.start | side << (63 - self.depth), depth: self.depth + 1 })
    }

    /// Which of the halves holds a position.
    pub fn side_of(self, position: u64) -> usize {
        (position >> (63 - self.depth) & 1) as usize
    }

    /// The position after the last, which is 0 if there is none.
    pub fn end(self) -> u64 {
        (self.start | u64::MAX >> self.depth).wrapping_add(1)
    }
}

/// The top `depth` bits of a position.
#[inline]
pub fn top_bits(position: u64, depth: u8) -> usize {
    (position >> 1 >> (63 - depth)) as usize
}

pub trait Part {
    fn prefix(&self) -> Prefix;
}

/// Parts whose prefixes cover every position once, or no parts. As a slice, they are in no particular order.
#[derive(Clone)]
pub struct Directory<P> {
    /// For each value of a position's top `depth` bits, an index into `parts`.
    slots: HeapVec<u32>,
    parts: HeapVec<P>,
    depth: u8,
    /// How many parts use all `depth` bits. The directory halves when none does.
    deepest: u32,
}

impl<P: Part> Directory<P> {
    pub(crate) fn new() -> Self {
        Self { slots: HeapVec::new_in(Heap), parts: HeapVec::new_in(Heap), depth: 0, deepest: 0 }
    }

    /// One part for all positions.
    pub fn of(part: P) -> Self {
        let mut directory = Self::new();
        directory.parts.reserve_exact(1);
        directory.parts.push(part);
        directory.rebuild(0);
        directory
    }

    /// The fewest parts for items that are known in advance.
    ///
    /// `cells` describe equal shares of all positions. `part` gets a prefix with its cells, and makes the part unless they
    /// are too much for one. It must not refuse a single cell.
    pub fn laid_out<C>(cells: &[C], part: impl Fn(Prefix, &[C]) -> Option<P>) -> Self {
        let (mut directory, mut left) = (Self::new(), vec![(Prefix::default(), cells)]);
        while let Some((prefix, cells)) = left.pop() {
            match part(prefix, cells) {
                Some(part) => directory.parts.push(part),
                None => left.extend(prefix.halves().into_iter().zip(cells.chunks(cells.len() / 2))),
            }
        }
        directory.parts.shrink_to_fit();
        directory.rebuild(directory.iter().map(|part| part.prefix().depth).max().unwrap_or(0));
        directory
    }

    #[inline]
    pub fn index_of(&self, position: u64) -> Option<usize> {
        self.slots.get(top_bits(position, self.depth)).map(|&index| index as usize)
    }

    pub fn may_split(&self, index: usize) -> bool {
        self[index].prefix().depth < self.depth
            || self.depth < MAX_DEPTH && self.slots.len() < self.len() * MAX_SLOTS_PER_PART
    }

    /// Puts its two halves in the place of a part.
    pub fn split(&mut self, index: usize, [lower, upper]: [P; 2]) {
        let depth = lower.prefix().depth;
        self.parts[index] = lower;
        self.parts.push(upper);
        if depth > self.depth {
            return self.rebuild(depth);
        }
        self.deepest += if depth == self.depth { 2 } else { 0 };
        self.point_at(self.len() - 1);
    }

    /// The other half of the prefix that a part is a half of, if that is one part too.
    pub fn buddy(&self, index: usize) -> Option<usize> {
        let prefix = Some(self[index].prefix()).filter(|prefix| prefix.depth > 0)?;
        let buddy = self.index_of(prefix.start ^ 1 << (64 - prefix.depth))?;
        (self[buddy].prefix().depth == prefix.depth).then_some(buddy)
    }

    /// Replaces a part and its buddy by what `join` makes of the lower and the upper. Returns the new part's index.
    pub fn merge(&mut self, index: usize, buddy: usize, join: impl FnOnce([P; 2]) -> P) -> usize {
        let mut halves = [self.take(index.max(buddy)), self.take(index.min(buddy))];
        halves.sort_by_key(|half| half.prefix().start);
        self.deepest -= if halves[0].prefix().depth == self.depth { 2 } else { 0 };
        self.parts.push(join(halves));
        self.point_at(self.len() - 1);
        if self.deepest == 0 {
            self.rebuild(self.depth - 1);
            self.parts.shrink_to_fit();
        }
        self.len() - 1
    }

    /// Removes a part. Its slots are stale until another covers them.
    fn take(&mut self, index: usize) -> P {
        let part = self.parts.swap_remove(index);
        if index < self.len() {
            self.point_at(index);
        }
        part
    }

    fn point_at(&mut self, index: usize) {
        let Prefix { start, depth } = self[index].prefix();
        self.slots[top_bits(start, self.depth)..][..1 << (self.depth - depth)].fill(index as u32);
    }

    fn rebuild(&mut self, depth: u8) {
        self.depth = depth;
        self.deepest = self.iter().filter(|part| part.prefix().depth == depth).count() as u32;
        self.slots = HeapVec::with_capacity_in(1 << depth, Heap);
        self.slots.resize(1 << depth, 0);
        for index in 0..self.len() {
            self.point_at(index);
        }
    }

    /// Without what the parts point at.
    pub fn heap_size(&self) -> usize {
        self.slots.capacity() * size_of::<u32>() + self.parts.capacity() * size_of::<P>()
    }
}

impl<P> Relocate for Directory<P> {
    fn relocate(&mut self, moves: &mut Moves) {
        self.slots.relocate(moves);
        self.parts.relocate(moves);
    }
}

impl<P> Deref for Directory<P> {
    type Target = [P];

    #[inline]
    fn deref(&self) -> &[P] {
        &self.parts
    }
}

impl<P> DerefMut for Directory<P> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [P] {
        &mut self.parts
    }
}
