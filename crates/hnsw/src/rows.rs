//! A table of equally wide rows, in blocks that clones share.

use ruddle_heap::{Heap, HeapVec, Moves, Relocate, SharedSlice, usable_size};

/// Every block but the first has its full size. The first grows with its rows, which keeps a small table small.
#[derive(Clone)]
pub struct Rows<T> {
    blocks: HeapVec<SharedSlice<T>>,
    width: usize,
    rows_per_block: u32,
    /// 2^64 / `rows_per_block`, rounded down. A multiplication by it takes the place of a division.
    reciprocal: u64,
    len: u32,
}

impl<T: Clone + Default> Rows<T> {
    /// Rows of `width` cells, in blocks of at most `block_bytes` or one row.
    pub fn new(width: usize, block_bytes: usize) -> Self {
        let rows_per_block = (block_bytes / (width * size_of::<T>())).max(1) as u32;
        let reciprocal = u64::MAX / u64::from(rows_per_block);
        Self { blocks: HeapVec::new_in(Heap), width, rows_per_block, reciprocal, len: 0 }
    }

    #[inline]
    pub fn len(&self) -> u32 {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// A row's block, and its first cell there.
    #[inline(always)]
    fn locate(&self, row: u32) -> (usize, usize) {
        let block = (((u128::from(row) + 1) * u128::from(self.reciprocal)) >> 64) as u32;
        let within = row.wrapping_sub(block.wrapping_mul(self.rows_per_block));
        (block as usize, (within as usize).wrapping_mul(self.width))
    }

    #[inline(always)]
    pub fn get(&self, row: u32) -> &[T] {
        let (block, start) = self.locate(row);
        &self.blocks[block][start..][..self.width]
    }

    #[inline]
    pub fn get_mut(&mut self, row: u32) -> &mut [T] {
        let (block, start) = self.locate(row);
        &mut self.blocks[block].make_mut()[start..][..self.width]
    }

    /// Adds a row, for the caller to fill.
    pub fn push(&mut self) -> &mut [T] {
        let row = self.len;
        let (block, start) = self.locate(row);
        if block == self.blocks.len() {
            let rows = if block == 0 { 1 } else { self.rows_per_block as usize };
            self.blocks.push(SharedSlice::from_fn(rows * self.width, |_| T::default()));
        } else if start == self.blocks[block].len() {
            self.resize_first_block(row + row.div_ceil(2));
        }
        self.len += 1;
        self.get_mut(row)
    }

    fn resize_first_block(&mut self, rows: u32) {
        let (old, cells) = (&self.blocks[0], rows.min(self.rows_per_block) as usize * self.width);
        self.blocks[0] = SharedSlice::from_fn(cells, |cell| old.get(cell).cloned().unwrap_or_default());
    }

    /// Removes a row by moving the last one into its place.
    pub fn swap_remove(&mut self, row: u32) {
        self.len -= 1;
        let last: Vec<T> = self.get_mut(self.len).iter_mut().map(std::mem::take).collect();
        if row != self.len {
            self.get_mut(row).clone_from_slice(&last);
        }
        self.blocks.truncate(self.len.div_ceil(self.rows_per_block) as usize);
        if self.blocks.len() * 4 < self.blocks.capacity() {
            self.blocks.shrink_to_fit();
        }
        if self.blocks.len() == 1 && self.len as usize * self.width * 4 <= self.blocks[0].len() {
            self.resize_first_block(self.len * 2);
        }
    }

    pub fn block_count(&self) -> usize {
        self.blocks.len()
    }

    /// Without what the cells point at.
    pub fn heap_size(&self) -> usize {
        let size = |bytes: usize| if bytes == 0 { 0 } else { usable_size(bytes) };
        let first = self.blocks.first().map_or(0, |block| size(size_of_val::<[T]>(block)));
        let full = size(self.rows_per_block as usize * self.width * size_of::<T>());
        size(self.blocks.capacity() * size_of::<SharedSlice<T>>()) + first + self.blocks.len().saturating_sub(1) * full
    }

    /// Copies every shared block, and gives each cell to `visit`.
    pub fn unshare(&mut self, mut visit: impl FnMut(&mut T)) {
        for block in &mut self.blocks {
            block.make_mut().iter_mut().for_each(&mut visit);
        }
    }

    /// Offers one block to defragmentation, if there is such a block. Returns its cells, unless they are shared.
    pub fn relocate(&mut self, block: usize, moves: &mut Moves) -> &mut [T] {
        if block == 0 {
            self.blocks.relocate(moves);
        }
        let Some(block) = self.blocks.get_mut(block) else { return &mut [] };
        block.relocate(moves);
        block.get_mut().unwrap_or_default()
    }
}
