//! The allocator of the heap: picks a slab or a run of pages by size, and meters both.

use std::alloc::{self, Layout};
use std::cell::Cell;
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::Relaxed;

use allocator_api2::alloc::{AllocError, Allocator};

use crate::class::{FINE_STEP, LARGEST_SLAB_BLOCK, LINE, class_of, usable_size};
use crate::pools::Pool;
use crate::{cache, slab};

/// A memory checker cannot see the bounds of blocks that share a page. For its sake every block can come from the
/// global allocator instead, and then a compaction moves them all.
pub(crate) const UNPOOLED: bool = cfg!(feature = "unpooled");

thread_local! {
    static METER: Cell<isize> = const { Cell::new(0) };
}

/// The bytes this thread allocated, less those it freed, since it last asked.
///
/// Blocks carry no owner. Whoever works on a server's data asks afterwards and books the difference to that server.
#[inline]
pub fn take_metered() -> isize {
    METER.take()
}

/// Rounding first makes the class a multiple of the alignment, and pages are aligned to more than any class.
#[inline]
fn rounded(layout: Layout) -> Layout {
    let align = layout.align().max(FINE_STEP);
    let size = layout.size().max(1).next_multiple_of(align);
    let size = usable_size(if align > LINE { size.next_power_of_two() } else { size });
    Layout::from_size_align(size, align).expect("the block fits the address space")
}

#[inline]
pub(crate) fn allocate(layout: Layout) -> NonNull<u8> {
    let layout = rounded(layout);
    METER.set(METER.get() + layout.size() as isize);
    let block = if UNPOOLED {
        // SAFETY: the size is not zero.
        unsafe { alloc::alloc(layout) }
    } else if layout.size() <= LARGEST_SLAB_BLOCK {
        return cache::allocate(class_of(layout.size()));
    } else {
        ptr::with_exposed_provenance_mut(Pool::Runs.take(layout.size()))
    };
    NonNull::new(block).unwrap_or_else(|| alloc::handle_alloc_error(layout))
}

/// # Safety
/// `block` came from `allocate` with a layout that rounds to the same size, and is not used again.
#[inline]
pub(crate) unsafe fn free(block: NonNull<u8>, layout: Layout) {
    let layout = rounded(layout);
    METER.set(METER.get() - layout.size() as isize);
    // SAFETY: the same size leads to the same source as in `allocate`.
    unsafe {
        if UNPOOLED {
            alloc::dealloc(block.as_ptr(), layout);
        } else if layout.size() <= LARGEST_SLAB_BLOCK {
            cache::free(block, class_of(layout.size()));
        } else {
            Pool::Runs.give_back(block.addr().get(), layout.size());
        }
    }
}

/// # Safety
/// `block` is live, and came from `allocate` with a layout that rounds to the same size.
#[inline]
pub(crate) unsafe fn is_draining(block: *const u8, layout: Layout) -> bool {
    let size = rounded(layout).size();
    if UNPOOLED {
        return slab::COMPACTING.load(Relaxed);
    }
    // SAFETY: the same size leads to the same source as in `allocate`.
    size <= LARGEST_SLAB_BLOCK && unsafe { slab::is_draining(block, size) }
}

/// The data heap, as an allocator for [`HeapVec`](crate::HeapVec) and [`HeapBox`](crate::HeapBox).
#[derive(Clone, Copy, Debug, Default)]
pub struct Heap;

// SAFETY: blocks stay valid until freed, whichever copy of `Heap` or thread frees them. Empty blocks take no memory.
unsafe impl Allocator for Heap {
    #[inline]
    fn allocate(&self, layout: Layout) -> Result<NonNull<[u8]>, AllocError> {
        let block = if layout.size() == 0 { layout.dangling_ptr() } else { allocate(layout) };
        Ok(NonNull::slice_from_raw_parts(block, layout.size()))
    }

    #[cfg(target_os = "linux")]
    unsafe fn grow(&self, block: NonNull<u8>, old: Layout, new: Layout) -> Result<NonNull<[u8]>, AllocError> {
        if !UNPOOLED && old.size() > LARGEST_SLAB_BLOCK && old.align() == new.align() {
            let (old_size, new_size) = (rounded(old).size(), rounded(new).size());
            // SAFETY: a block of this size is a run, and by the trait's contract the caller gives it up.
            let moved = unsafe { crate::pools::remap_run(block.addr().get(), old_size, new_size) };
            if let Some(moved) = moved.map(ptr::with_exposed_provenance_mut).and_then(NonNull::new) {
                METER.set(METER.get() + (new_size - old_size) as isize);
                return Ok(NonNull::slice_from_raw_parts(moved, new.size()));
            }
        }
        let larger = self.allocate(new)?;
        // SAFETY: by the trait's contract, the old block is live and no longer than the new one.
        unsafe {
            larger.cast::<u8>().copy_from_nonoverlapping(block, old.size());
            self.deallocate(block, old);
        }
        Ok(larger)
    }

    #[inline]
    unsafe fn deallocate(&self, block: NonNull<u8>, layout: Layout) {
        if layout.size() > 0 {
            // SAFETY: by the trait's contract.
            unsafe { free(block, layout) }
        }
    }
}
