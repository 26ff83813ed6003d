//! Memory for stored data.
//!
//! General allocators round small blocks to 16 bytes, cannot say what one server of several in a process uses, and
//! are the host's choice when Ruddle is embedded. So stored data lives in a slab heap of its own, with 4-byte steps,
//! and every allocation passes a per-thread [meter](take_metered).
//!
//! Everything exported is safe. Data structures hold their memory in these types and never in those of `std`, which
//! the meter does not see.
#![allow(unsafe_code, reason = "this crate lays out memory")]

mod allocator;
mod bytes;
mod cache;
mod class;
mod extents;
mod long;
mod pages;
mod pools;
mod relocate;
mod shared;
mod slab;
mod slice;
mod system;
mod thin;

pub use allocator::{Heap, take_metered};
pub use allocator_api2::unsize_box;
pub use bytes::HeapBytes;
pub use cache::flush_thread_cache;
pub use class::usable_size;
pub use long::LongBytes;
pub use pools::{PageUsage, page_usage, release_free_pages, release_unused_tail};
pub use relocate::{Compaction, Moves, Relocate};
pub use shared::Shared;
pub use slab::{ClassUsage, class_usage};
pub use slice::{Aliasable, SharedSlice};
pub use thin::{SharedThin, Tagged, Thin};

/// A vector on the data heap. Make one with `HeapVec::new_in(Heap)`. For bytes, take [`HeapBytes`].
pub type HeapVec<T> = allocator_api2::vec::Vec<T, Heap>;

/// A box on the data heap. Make one with `HeapBox::new_in(value, Heap)`.
pub type HeapBox<T> = allocator_api2::boxed::Box<T, Heap>;

/// Asks the processor to start loading the cache line at `address`, which need not be valid.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    #[cfg(all(target_arch = "x86_64", not(miri)))]
    // SAFETY: a prefetch is a hint that never faults, and SSE is part of x86-64.
    unsafe {
        std::arch::x86_64::_mm_prefetch(address.cast(), std::arch::x86_64::_MM_HINT_T0);
    }
    #[cfg(all(target_arch = "aarch64", not(miri)))]
    // SAFETY: a prefetch is a hint that never faults.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    let _ = address;
}

/// Prefetches 64 bytes. Blocks are not aligned to cache lines, so even a small one usually spans two.
#[inline(always)]
pub fn prefetch_block(start: *const u8) {
    prefetch(start);
    prefetch(start.wrapping_add(63));
}

/// As [`prefetch`], taking the line away from other cores at once.
#[inline(always)]
pub fn prefetch_to_write<T>(address: *const T) {
    #[cfg(all(target_arch = "x86_64", not(miri)))]
    // SAFETY: a prefetch is a hint that never faults. Processors that lack this one take it for a no-op.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    #[cfg(not(target_arch = "x86_64"))]
    prefetch(address);
    let _ = address;
}
