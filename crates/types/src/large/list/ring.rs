//! A double-ended queue on the data heap, which `VecDeque` cannot use in stable Rust.

use std::ops::{Index, IndexMut};

use ruddle_heap::{Heap, HeapVec, Moves, Relocate};

#[derive(Clone)]
pub(crate) struct Ring<T> {
    /// As many as a power of two.
    slots: HeapVec<Option<T>>,
    head: usize,
    len: usize,
}

impl<T> Ring<T> {
    pub fn new() -> Self {
        Self { slots: HeapVec::new_in(Heap), head: 0, len: 0 }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn heap_size(&self) -> usize {
        size_of_val(&*self.slots)
    }

    #[inline]
    fn slot(&self, index: usize) -> usize {
        self.head.wrapping_add(index) & self.slots.len().wrapping_sub(1)
    }

    #[inline]
    pub fn get(&self, index: usize) -> Option<&T> {
        (index < self.len).then(|| &self[index])
    }

    /// Moves the items on the shorter side of `index`.
    pub fn insert(&mut self, index: usize, item: T) {
        if self.len == self.slots.len() {
            self.resize((self.len * 2).max(1));
        }
        if index < self.len - index {
            self.head = self.slot(usize::MAX);
            for at in 0..index {
                self.swap_with_next(at);
            }
        } else {
            for at in (index..self.len).rev() {
                self.swap_with_next(at);
            }
        }
        self.len += 1;
        let slot = self.slot(index);
        self.slots[slot] = Some(item);
    }

    /// Moves the items on the shorter side of `index`.
    pub fn remove(&mut self, index: usize) -> T {
        let slot = self.slot(index);
        let item = self.slots[slot].take().expect("the index is in the ring");
        self.len -= 1;
        if index < self.len - index {
            for at in (0..index).rev() {
                self.swap_with_next(at);
            }
            self.head = self.slot(1);
        } else {
            for at in index..self.len {
                self.swap_with_next(at);
            }
        }
        if self.len < self.slots.len() / 4 {
            self.resize(self.slots.len() / 2);
        }
        item
    }

    fn swap_with_next(&mut self, index: usize) {
        let (one, next) = (self.slot(index), self.slot(index + 1));
        self.slots.swap(one, next);
    }

    fn resize(&mut self, capacity: usize) {
        let mut slots = HeapVec::with_capacity_in(capacity, Heap);
        let (wrapped, front) = self.slots.split_at_mut(self.head);
        slots.extend(front.iter_mut().chain(wrapped).take(self.len).map(Option::take));
        slots.resize_with(capacity, || None);
        (self.slots, self.head) = (slots, 0);
    }
}

impl<T> Relocate for Ring<T> {
    fn relocate(&mut self, moves: &mut Moves) {
        self.slots.relocate(moves);
    }
}

impl<T> Index<usize> for Ring<T> {
    type Output = T;

    #[inline]
    fn index(&self, index: usize) -> &T {
        self.slots[self.slot(index)].as_ref().expect("the index is in the ring")
    }
}

impl<T> IndexMut<usize> for Ring<T> {
    #[inline]
    fn index_mut(&mut self, index: usize) -> &mut T {
        let slot = self.slot(index);
        self.slots[slot].as_mut().expect("the index is in the ring")
    }
}
