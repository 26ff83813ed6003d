//! An array in shared blocks, so that a write during a snapshot copies a block and not the array.

use std::ops::{Index, IndexMut, Range};

use ruddle_heap::{Heap, HeapVec, Moves, Relocate, SharedSlice, usable_size};

/// It is part of the format `ruddle-bf`.
pub const BLOCK_BYTES: usize = 16 << 10;

/// The most arrays in one value.
pub const MOST_ARRAYS: usize = 1 << 16;

#[derive(Clone)]
pub struct Blocks<T> {
    /// All but the last are full. That one may have spare elements.
    blocks: HeapVec<SharedSlice<T>>,
    len: usize,
}

impl<T> Default for Blocks<T> {
    fn default() -> Self {
        Self { blocks: HeapVec::new_in(Heap), len: 0 }
    }
}

impl<T> Blocks<T> {
    pub const PER_BLOCK: usize = BLOCK_BYTES / size_of::<T>().next_power_of_two();

    pub fn from_fn(len: usize, mut element: impl FnMut(usize) -> T) -> Self {
        let mut blocks = HeapVec::with_capacity_in(len.div_ceil(Self::PER_BLOCK), Heap);
        for start in (0..len).step_by(Self::PER_BLOCK) {
            blocks.push(SharedSlice::from_fn(Self::PER_BLOCK.min(len - start), |index| element(start + index)));
        }
        Self { blocks, len }
    }

    /// Asks for each block in turn, giving the length that it must have. So a false `len` takes no memory.
    pub fn from_blocks<E>(len: usize, mut next: impl FnMut(usize) -> Result<SharedSlice<T>, E>) -> Result<Self, E> {
        let mut blocks = HeapVec::new_in(Heap);
        for start in (0..len).step_by(Self::PER_BLOCK) {
            blocks.push(next(Self::PER_BLOCK.min(len - start))?);
        }
        blocks.shrink_to_fit();
        Ok(Self { blocks, len })
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn block_count(&self) -> usize {
        self.blocks.len()
    }

    /// The elements, block by block.
    pub fn slices(&self) -> impl Iterator<Item = &[T]> {
        let starts = (0..self.len).step_by(Self::PER_BLOCK);
        self.blocks.iter().zip(starts).map(|(block, start)| &block[..Self::PER_BLOCK.min(self.len - start)])
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.slices().flatten()
    }

    /// The number of elements at the start for which `is_before` holds. It must hold for none behind them.
    pub fn partition_point(&self, is_before: impl Fn(&T) -> bool) -> usize {
        let Some(block) = self.blocks.partition_point(|block| is_before(&block[0])).checked_sub(1) else { return 0 };
        let start = block * Self::PER_BLOCK;
        start + self.blocks[block][..Self::PER_BLOCK.min(self.len - start)].partition_point(is_before)
    }

    /// The bytes in `range` of the string in which each element takes the `N` bytes that `encode` gives.
    pub fn encode<const N: usize>(&self, range: Range<usize>, encode: impl Fn(&T) -> [u8; N]) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(range.len() + 2 * N);
        for index in range.start / N..range.end.div_ceil(N) {
            bytes.extend_from_slice(&encode(&self[index]));
        }
        bytes.drain(..range.start % N);
        bytes.truncate(range.len());
        bytes
    }

    pub fn heap_size(&self) -> usize {
        let size = |block: &SharedSlice<T>| usable_size(size_of_val::<[T]>(block));
        let Some((last, full)) = self.blocks.split_last() else { return 0 };
        usable_size(self.blocks.capacity() * size_of::<SharedSlice<T>>())
            + full.first().map_or(0, size) * full.len()
            + size(last)
    }

    /// Offers one block to defragmentation, and returns whether another follows.
    pub fn relocate(&mut self, block: usize, moves: &mut Moves) -> bool {
        self.blocks.relocate(moves);
        if let Some(block) = self.blocks.get_mut(block) {
            block.relocate(moves);
        }
        block + 1 < self.blocks.len()
    }

    /// The elements of a block, unless it is shared.
    pub fn own_block(&mut self, block: usize) -> Option<&mut [T]> {
        self.blocks.get_mut(block)?.get_mut()
    }
}

impl<T: Clone + Default> Blocks<T> {
    /// An array of default elements.
    pub fn blank(len: usize) -> Self {
        Self::from_fn(len, |_| T::default())
    }

    pub fn push(&mut self, element: T) {
        let (index, offset) = (self.len, self.len % Self::PER_BLOCK);
        if offset == 0 {
            self.blocks.push(SharedSlice::from_fn(4, |_| T::default()));
        } else if let Some(last) = self.blocks.last_mut().filter(|last| last.len() == offset) {
            let len = Self::PER_BLOCK.min(2 * offset);
            *last = SharedSlice::from_fn(len, |index| last.get(index).cloned().unwrap_or_default());
        }
        self.len += 1;
        self[index] = element;
    }

    pub fn unshare(&mut self) {
        for block in &mut self.blocks {
            block.make_mut();
        }
    }
}

impl Blocks<u8> {
    pub fn copy_of(bytes: &[u8]) -> Self {
        Self::from_fn(bytes.len(), |index| bytes[index])
    }

    /// The blocks that a range touches, each with its part of it.
    fn pieces(range: Range<usize>) -> impl Iterator<Item = (usize, Range<usize>)> {
        (range.start / BLOCK_BYTES..range.end.div_ceil(BLOCK_BYTES)).map(move |block| {
            let start = block * BLOCK_BYTES;
            (block, range.start.saturating_sub(start)..BLOCK_BYTES.min(range.end - start))
        })
    }

    pub fn read(&self, range: Range<usize>) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(range.len());
        for (block, part) in Self::pieces(range) {
            bytes.extend_from_slice(&self.blocks[block][part]);
        }
        bytes
    }
}

impl<T> Index<usize> for Blocks<T> {
    type Output = T;

    #[inline]
    fn index(&self, index: usize) -> &T {
        &self.blocks[index / Self::PER_BLOCK][index % Self::PER_BLOCK]
    }
}

impl<T: Clone> IndexMut<usize> for Blocks<T> {
    #[inline]
    fn index_mut(&mut self, index: usize) -> &mut T {
        &mut self.blocks[index / Self::PER_BLOCK].make_mut()[index % Self::PER_BLOCK]
    }
}

/// Up to `most` bytes from `offset` in the arrays laid end to end. They come from one array, and are none past the end.
pub fn read_chunk<'a>(arrays: impl Iterator<Item = &'a Blocks<u8>>, mut offset: usize, most: usize) -> Vec<u8> {
    for array in arrays {
        if offset < array.len {
            return array.read(offset..array.len.min(offset + most));
        }
        offset -= array.len;
    }
    Vec::new()
}

/// Puts `chunk` at `offset` in the arrays laid end to end. `combine` gets the old byte and the new one.
pub fn write_chunk<'a>(
    arrays: impl Iterator<Item = &'a mut Blocks<u8>>,
    mut offset: usize,
    mut chunk: &[u8],
    combine: impl Fn(u8, u8) -> u8,
) {
    for array in arrays {
        let range = offset.min(array.len)..array.len.min(offset + chunk.len());
        offset = offset.saturating_sub(array.len);
        for (block, part) in Blocks::pieces(range).filter(|(_, part)| !part.is_empty()) {
            let new = chunk.split_off(..part.len()).expect("the range is no longer than the chunk");
            for (old, &new) in array.blocks[block].make_mut()[part].iter_mut().zip(new) {
                *old = combine(*old, new);
            }
        }
    }
}

/// One step of defragmenting a value of `count` arrays. A part stands for one block of one array.
///
/// `relocate` gets their numbers, and returns whether that array has another block.
pub fn relocate_part(part: usize, count: usize, relocate: impl FnOnce(usize, usize) -> bool) -> Option<usize> {
    let (array, block) = (part % MOST_ARRAYS, part / MOST_ARRAYS);
    if array < count && relocate(array, block) {
        return Some(part + MOST_ARRAYS);
    }
    Some(array + 1).filter(|&next| next < count)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(32))]

        #[test]
        fn it_acts_as_a_vector_and_leaves_clones_alone(first in 0..2200u64, pushed in 0..2200u64, cut in 0..4400u64) {
            let mut array = Blocks::from_fn(first as usize, |index| index as u64);
            let before = array.clone();
            (first..first + pushed).for_each(|number| array.push(number));
            prop_assert!(array.iter().copied().eq(0..first + pushed));
            prop_assert_eq!(array.partition_point(|&number| number < cut) as u64, cut.min(first + pushed));
            let bytes: Vec<u8> = (0..first + pushed).flat_map(u64::to_le_bytes).collect();
            let range = bytes.len() / 3..bytes.len() * 6 / 7;
            prop_assert_eq!(&array.encode(range.clone(), |number| number.to_le_bytes()), &bytes[range]);
            (0..array.len()).for_each(|index| array[index] = 0);
            prop_assert!(before.iter().copied().eq(0..first));
        }

        #[test]
        fn chunks_cross_blocks_and_arrays(lens in prop::collection::vec(1..20_000usize, 1..4), step in 900..30_000usize) {
            let bytes: Vec<u8> = (0..lens.iter().sum()).map(|index: usize| (index % 251) as u8).collect();
            let mut arrays: Vec<_> = lens.into_iter().map(Blocks::blank).collect();
            for (index, chunk) in bytes.chunks(step).enumerate() {
                write_chunk(arrays.iter_mut(), index * step, chunk, |_, new| new);
            }
            let mut read = Vec::new();
            while let chunk @ [_, ..] = &*read_chunk(arrays.iter(), read.len(), step) {
                read.extend_from_slice(chunk);
            }
            prop_assert_eq!(read, bytes);
        }
    }
}
