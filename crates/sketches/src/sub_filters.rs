//! The memory of a filter that grows by adding sub-filters, as Bloom and cuckoo filters do.

use ruddle_heap::{HeapVec, Moves, Relocate, usable_size};

use crate::blocks::{Blocks, relocate_part};

pub trait SubFilter {
    fn blocks(&self) -> &Blocks<u8>;

    fn blocks_mut(&mut self) -> &mut Blocks<u8>;
}

pub fn unshare(filters: &mut [impl SubFilter]) {
    for filter in filters {
        filter.blocks_mut().unshare();
    }
}

pub fn relocate(filters: &mut HeapVec<impl SubFilter>, part: usize, moves: &mut Moves) -> Option<usize> {
    filters.relocate(moves);
    relocate_part(part, filters.len(), |filter, block| filters[filter].blocks_mut().relocate(block, moves))
}

pub fn heap_size<T: SubFilter>(filters: &HeapVec<T>) -> usize {
    let contents: usize = filters.iter().map(|filter| filter.blocks().heap_size()).sum();
    usable_size(filters.capacity() * size_of::<T>()) + contents
}

pub fn block_count(filters: &[impl SubFilter]) -> usize {
    filters.iter().map(|filter| filter.blocks().block_count()).sum()
}
