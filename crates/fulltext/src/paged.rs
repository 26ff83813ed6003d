//! An array on the data heap that grows by pages.
//!
//! A vector that doubles copies all its items, which for a million documents holds up the index's writers for tens of
//! milliseconds. Here growing moves at most one page.

use std::ops::{Index, IndexMut};

use ruddle_heap::{Heap, HeapVec};

const PAGE: usize = if cfg!(test) { 4 } else { 1 << 14 };

/// All pages but the last are full.
pub struct Paged<T>(HeapVec<HeapVec<T>>);

impl<T> Default for Paged<T> {
    fn default() -> Self {
        Self(HeapVec::new_in(Heap))
    }
}

impl<T> Paged<T> {
    pub fn len(&self) -> usize {
        self.0.last().map_or(0, |last| (self.0.len() - 1) * PAGE + last.len())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn capacity(&self) -> usize {
        self.0.last().map_or(0, |last| (self.0.len() - 1) * PAGE + last.capacity())
    }

    #[inline(always)]
    pub fn get(&self, index: usize) -> Option<&T> {
        self.0.get(index / PAGE)?.get(index % PAGE)
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.0.iter().flatten()
    }

    /// Adds items until there is one at `index`, and returns that.
    pub fn reach(&mut self, index: usize, filler: impl Fn() -> T) -> &mut T {
        for added in self.len()..=index {
            if added % PAGE == 0 {
                self.0.push(HeapVec::new_in(Heap));
            }
            self.0[added / PAGE].push(filler());
        }
        &mut self[index]
    }
}

impl<T> Index<usize> for Paged<T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, index: usize) -> &T {
        &self.0[index / PAGE][index % PAGE]
    }
}

impl<T> IndexMut<usize> for Paged<T> {
    fn index_mut(&mut self, index: usize) -> &mut T {
        &mut self.0[index / PAGE][index % PAGE]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_acts_as_a_vector_whose_full_pages_stay_in_place() {
        let (mut paged, mut model) = (Paged::default(), Vec::new());
        let mut first = None;
        for index in [2, 0, 3, 4, 17, 9, 18, 40] {
            *paged.reach(index, || 0) = index + 1;
            model.resize(model.len().max(index + 1), 0);
            model[index] = index + 1;
            assert!(paged.iter().eq(&model));
            assert_eq!((paged.len(), paged.get(model.len())), (model.len(), None));
            assert!(paged.capacity() < model.len() + PAGE);
            if paged.len() >= PAGE {
                assert_eq!(*first.get_or_insert(&raw const paged[0]), &raw const paged[0]);
            }
        }
    }
}
