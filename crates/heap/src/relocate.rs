//! Moving blocks out of sparse pages.
//!
//! The heap does not know who points at a block. So a [`Compaction`] closes the sparsest pages of each size class,
//! just so many that their blocks fit the holes in the others, and the owners of the data then offer it every block.

use std::alloc::Layout;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Acquire, Release};

use crate::allocator::{UNPOOLED, allocate, free, is_draining};
use crate::{Heap, HeapBox, HeapVec, SharedSlice, slab};

/// While this lives, the sparsest pages take no new blocks. A process has one at a time.
pub struct Compaction(());

impl Compaction {
    pub fn begin() -> Option<Self> {
        if slab::COMPACTING.swap(true, Acquire) {
            return None;
        }
        crate::flush_thread_cache();
        slab::close_sparse_pages();
        Some(Self(()))
    }
}

impl Drop for Compaction {
    fn drop(&mut self) {
        slab::reopen_pages();
        slab::COMPACTING.store(false, Release);
    }
}

/// What a walk has done so far.
#[derive(Clone, Copy, Debug, Default)]
pub struct Moves {
    pub moved: usize,
    pub left: usize,
    pub moved_bytes: usize,
}

impl Moves {
    /// The work, in units of about one cache miss.
    pub fn effort(&self) -> usize {
        self.left + 2 * self.moved + self.moved_bytes / 64
    }

    /// Whether a box should move, which the caller then does by making a new one.
    pub fn wants_box<T: ?Sized>(&mut self, boxed: &HeapBox<T>) -> bool {
        let layout = Layout::for_value::<T>(boxed);
        // SAFETY: a box that takes any room is one block.
        layout.size() > 0 && unsafe { self.wants((&raw const **boxed).cast(), layout) }
    }

    /// Whether a block should move, which the caller then sees to.
    ///
    /// # Safety
    /// `block` is live, and came from `allocate` with this layout.
    #[inline]
    pub(crate) unsafe fn wants(&mut self, block: *const u8, layout: Layout) -> bool {
        // SAFETY: by the contract.
        let wanted = unsafe { is_draining(block, layout) };
        if wanted {
            self.moved += 1;
            self.moved_bytes += layout.size();
        } else {
            self.left += 1;
        }
        wanted
    }

    /// Where the block is afterwards.
    ///
    /// # Safety
    /// As for [`Self::wants`], and nothing else points at the block.
    pub(crate) unsafe fn offer<T>(&mut self, block: NonNull<T>, layout: Layout) -> NonNull<T> {
        // SAFETY: by the contract. Any value may be moved by copying its bytes.
        unsafe {
            if !self.wants(block.as_ptr().cast(), layout) {
                return block;
            }
            let new = allocate(layout);
            new.copy_from_nonoverlapping(block.cast(), layout.size());
            free(block.cast(), layout);
            new.cast()
        }
    }
}

impl<T> SharedSlice<T> {
    /// Moves a slice of a few kilobytes out of a page that its size class has no more need for. It takes no compaction,
    /// and is cheap enough to call on every write.
    #[inline]
    pub fn settle(&mut self) {
        let size = size_of_val::<[T]>(self);
        // SAFETY: the elements are one live block, and all classes of these sizes have the same kind of page.
        if !UNPOOLED && slab::SELF_DRAINING.contains(&size) && unsafe { slab::is_draining(self.as_ptr().cast(), size) }
        {
            std::hint::cold_path();
            self.relocate(&mut Moves::default());
        }
    }
}

/// The owner of a block.
pub trait Relocate {
    /// Moves the block, though not what it points at, if its page is being emptied. A shared block stays.
    fn relocate(&mut self, moves: &mut Moves);
}

impl<T> Relocate for HeapVec<T> {
    fn relocate(&mut self, moves: &mut Moves) {
        let layout = Layout::array::<T>(self.capacity()).expect("the vector exists");
        // SAFETY: a vector that takes any room has one block of its capacity.
        if layout.size() > 0 && unsafe { moves.wants(self.as_ptr().cast(), layout) } {
            let mut new = Self::with_capacity_in(self.capacity(), Heap);
            new.append(self);
            *self = new;
        }
    }
}

impl<T: Clone> Relocate for HeapBox<T> {
    fn relocate(&mut self, moves: &mut Moves) {
        if moves.wants_box(self) {
            *self = self.clone();
        }
    }
}
