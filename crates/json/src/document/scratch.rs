//! Buffers for the length of one command, which each thread reuses.

use std::cell::RefCell;
use std::mem;
use std::ops::{Deref, DerefMut};

const MOST_KEPT: usize = 8;
const LARGEST_KEPT: usize = 16 << 10;

thread_local! {
    static SPARE: RefCell<Vec<Vec<u8>>> = const { RefCell::new(Vec::new()) };
}

/// A vector that starts empty. The heap's meter does not see it, so no key may keep one.
pub struct Scratch(Vec<u8>);

impl Scratch {
    #[inline]
    pub fn new() -> Self {
        Self(SPARE.with_borrow_mut(Vec::pop).unwrap_or_default())
    }

    #[inline]
    pub fn copy_of(bytes: &[u8]) -> Self {
        let mut copy = Self::new();
        copy.extend_from_slice(bytes);
        copy
    }
}

impl Drop for Scratch {
    #[inline]
    fn drop(&mut self) {
        SPARE.with_borrow_mut(|spare| {
            if spare.len() < MOST_KEPT && self.capacity() <= LARGEST_KEPT {
                self.clear();
                spare.push(mem::take(&mut self.0));
            }
        });
    }
}

impl Deref for Scratch {
    type Target = Vec<u8>;

    #[inline]
    fn deref(&self) -> &Vec<u8> {
        &self.0
    }
}

impl DerefMut for Scratch {
    #[inline]
    fn deref_mut(&mut self) -> &mut Vec<u8> {
        &mut self.0
    }
}
