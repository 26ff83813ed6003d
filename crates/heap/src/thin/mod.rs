//! Byte strings behind a one-word pointer that has 17 bits to spare.

mod block;

use std::ops::{Deref, DerefMut, Range};
use std::sync::atomic::{AtomicU8, Ordering, fence};
use std::{fmt, slice};

use crate::class::usable_size;
use crate::{Moves, Relocate};
use block::{Block, FLAG, total_len, write_parts};

/// A pointer whose spare bits a table may use. They belong to the handle, not to the bytes, and a clone keeps them.
pub trait Tagged {
    /// The whole pointer, with the tag in its top 16 bits.
    fn word(&self) -> usize;

    #[inline]
    fn tag(&self) -> u16 {
        (self.word() >> 48) as u16
    }

    #[inline]
    fn flag(&self) -> bool {
        self.word() & FLAG != 0
    }

    fn set_spare_bits(&mut self, tag: u16, flag: bool);
    /// Where the block starts, for prefetching.
    fn address(&self) -> *const u8;

    /// Starts loading the first bytes.
    #[inline]
    fn prefetch(&self) {
        crate::prefetch_block(self.address());
    }
}

/// An owned byte string in one word.
#[repr(transparent)]
pub struct Thin(Block<0>);

impl Thin {
    #[inline]
    pub fn concat(parts: &[&[u8]]) -> Self {
        Self(Block::concat(parts))
    }

    /// Replaces `range` with the parts, in place if the size class stays.
    #[inline]
    pub fn splice(&mut self, range: Range<usize>, parts: &[&[u8]]) {
        if let [part] = parts
            && part.len() == range.len()
        {
            return self[range].copy_from_slice(part);
        }
        self.resize_and_splice(range, parts);
    }

    fn resize_and_splice(&mut self, range: Range<usize>, parts: &[&[u8]]) {
        let (old_len, added) = (self.len(), total_len(parts));
        let new_len = (old_len - self[range.clone()].len()).strict_add(added);
        let tail_len = old_len - range.end;
        // SAFETY: `range` was checked by indexing. The target has room for `new_len` bytes, which head, parts and
        // tail fill exactly. The parts cannot borrow from `self`.
        unsafe {
            let old = self.0.bytes().0;
            if self.0.suits(new_len) {
                if tail_len > 0 && new_len != old_len {
                    old.add(range.start + added).copy_from(old.add(range.end), tail_len);
                }
                write_parts(old.add(range.start), parts);
                self.0.set_len(new_len);
            } else {
                let block = Block::allocate(new_len).with_spare_bits(self.0.word());
                let new = block.bytes().0;
                new.copy_from_nonoverlapping(old, range.start);
                write_parts(new.add(range.start), parts);
                new.add(range.start + added).copy_from_nonoverlapping(old.add(range.end), tail_len);
                *self = Self(block);
            }
        }
    }
}

impl Relocate for Thin {
    #[inline]
    fn relocate(&mut self, moves: &mut Moves) {
        // SAFETY: the block is live, and its length gives its layout.
        if unsafe { moves.wants(self.0.start(), self.0.layout()) } {
            *self = self.clone();
        }
    }
}

impl DerefMut for Thin {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: the block is live, written and ours alone.
        unsafe {
            let (start, len) = self.0.bytes();
            slice::from_raw_parts_mut(start, len)
        }
    }
}

impl Clone for Thin {
    fn clone(&self) -> Self {
        Self(Block::concat(&[self]).with_spare_bits(self.0.word()))
    }
}

impl Drop for Thin {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: we own the block.
        unsafe { self.0.free() }
    }
}

/// An immutable byte string in one word, whose clones share it. The count of owners is one byte.
#[repr(transparent)]
pub struct SharedThin(Block<1>);

impl SharedThin {
    #[inline]
    pub fn concat(parts: &[&[u8]]) -> Self {
        let block = Block::concat(parts);
        // SAFETY: the lead byte of a fresh block.
        unsafe { block.start().write(1) };
        Self(block)
    }

    /// Whether both handles point at the same block. Clones usually do, but equal bytes are all that is promised.
    #[inline]
    pub fn same_block(&self, other: &Self) -> bool {
        self.0.start() == other.0.start()
    }

    /// A copy elsewhere, if the block's page is being emptied. The caller puts it in the place of every handle.
    pub fn relocated(&self, moves: &mut Moves) -> Option<Self> {
        // SAFETY: the block is live, and its length gives its layout.
        unsafe { moves.wants(self.0.start(), self.0.layout()) }.then(|| self.copy())
    }

    fn copy(&self) -> Self {
        let mut copy = Self::concat(&[self]);
        copy.set_spare_bits(self.tag(), self.flag());
        copy
    }

    #[inline]
    fn owners(&self) -> &AtomicU8 {
        // SAFETY: the lead byte is only accessed atomically once the handle exists.
        unsafe { AtomicU8::from_ptr(self.0.start()) }
    }
}

impl Clone for SharedThin {
    /// Copies the bytes when the count is full.
    #[inline]
    fn clone(&self) -> Self {
        if self.owners().fetch_update(Ordering::Relaxed, Ordering::Relaxed, |count| count.checked_add(1)).is_ok() {
            return Self(self.0);
        }
        self.copy()
    }
}

impl Drop for SharedThin {
    #[inline]
    fn drop(&mut self) {
        if self.owners().fetch_sub(1, Ordering::Release) == 1 {
            fence(Ordering::Acquire);
            // SAFETY: the last owner is leaving.
            unsafe { self.0.free() }
        }
    }
}

macro_rules! common_traits {
    ($($handle:ty),*) => {$(
        impl $handle {
            /// The bytes that the block takes on the heap.
            pub fn heap_size(&self) -> usize {
                usable_size(self.as_ptr_range().end.addr() - self.0.start().addr())
            }
        }

        impl Deref for $handle {
            type Target = [u8];

            #[inline(always)]
            fn deref(&self) -> &[u8] {
                // SAFETY: the block is live and written while a handle exists.
                unsafe {
                    let (start, len) = self.0.bytes();
                    slice::from_raw_parts(start, len)
                }
            }
        }

        impl Tagged for $handle {
            #[inline]
            fn word(&self) -> usize {
                self.0.word()
            }

            #[inline]
            fn set_spare_bits(&mut self, tag: u16, flag: bool) {
                self.0 = self.0.with_spare_bits(usize::from(tag) << 48 | usize::from(flag));
            }

            #[inline]
            fn address(&self) -> *const u8 {
                self.0.start()
            }
        }

        impl fmt::Debug for $handle {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                write!(f, "b\"{}\"", self.escape_ascii())
            }
        }
    )*};
}

common_traits!(Thin, SharedThin);
