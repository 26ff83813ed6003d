//! Memory from the system: aligned chunks of 32 MiB that are mapped once and never unmapped.
//!
//! Each [`Pool`] cuts its own chunks. What is given back stays resident for the next taker, until it is released on a
//! timer or because a pool has to touch new memory. The latter keeps the process's size level when the data moves
//! from one pool to another.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;

use crate::class::SMALL_PAGE;
use crate::extents::Extents;
use crate::system::{self, CHUNK_SIZE, advise_huge_pages};

const HUGE_PAGE: usize = 2 << 20;

/// A longer run is a mapping of its own.
const LONGEST_POOLED: usize = CHUNK_SIZE / 2;

/// A heap up to this size gets no huge pages, since it would leave most of one unused.
const SMALL_HEAP: usize = 4 << 20;

/// So much free memory stays resident even while the heap grows, since most of it is about to be used again.
const KEPT_FREE: usize = 8 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Pool {
    SmallPages,
    LargePages,
    /// Blocks that are too large to share a page.
    Runs,
}

struct Free {
    resident: Extents,
    released: Extents,
    /// Where the part of the newest chunk begins that was never handed out.
    fresh: usize,
    /// Whether the huge page around `fresh` was broken up to return its unused part.
    is_tail_released: bool,
}

impl Free {
    const fn new() -> Self {
        Self { resident: Extents::new(), released: Extents::new(), fresh: 0, is_tail_released: false }
    }

    /// Notes that all is in use up to `fresh`. A huge page that has filled up may become whole again.
    fn advance(&mut self, fresh: usize) {
        if self.is_tail_released && fresh / HUGE_PAGE != self.fresh / HUGE_PAGE {
            advise_huge_pages(self.fresh & !(HUGE_PAGE - 1), HUGE_PAGE, true);
            self.is_tail_released = false;
        }
        self.fresh = fresh;
    }
}

static POOLS: [Mutex<Free>; 3] = [const { Mutex::new(Free::new()) }; 3];
static ACTIVE: AtomicUsize = AtomicUsize::new(0);
static FREE: AtomicUsize = AtomicUsize::new(0);

impl Pool {
    /// All that the pool hands out is aligned to this and a multiple of it. A chunk's first unit is not handed out.
    pub fn unit(self) -> usize {
        match self {
            Self::SmallPages => SMALL_PAGE,
            Self::LargePages => 1 << 20,
            Self::Runs => system::page_size(),
        }
    }

    pub fn take(self, len: usize) -> usize {
        let len = len.next_multiple_of(self.unit());
        let active = ACTIVE.fetch_add(len, Relaxed);
        let start = if len > LONGEST_POOLED {
            system::map(0, len)
        } else {
            let mut free = POOLS[self as usize].lock();
            if let Some(start) = free.resident.take(len) {
                FREE.fetch_sub(len, Relaxed);
                return start;
            }
            if let Some(start) = free.released.take(len) {
                if (start..start + len).contains(&free.fresh) {
                    free.advance(start + len);
                }
                start
            } else {
                let (chunk, unit) = (system::map_chunk(self == Self::SmallPages), self.unit());
                let plain = if self == Self::SmallPages { SMALL_HEAP.saturating_sub(active) } else { CHUNK_SIZE };
                let plain = plain.next_multiple_of(unit);
                advise_huge_pages(chunk, plain, false);
                advise_huge_pages(chunk + plain, CHUNK_SIZE - plain, true);
                free.released.add(chunk + unit + len, CHUNK_SIZE - unit - len);
                free.advance(chunk + unit + len);
                chunk + unit
            }
        };
        release_free_pages(FREE.load(Relaxed).saturating_sub(KEPT_FREE).min(len));
        start
    }

    /// # Safety
    /// The range came from `take` of this pool and is not used again.
    pub unsafe fn give_back(self, start: usize, len: usize) {
        let len = len.next_multiple_of(self.unit());
        ACTIVE.fetch_sub(len, Relaxed);
        if len > LONGEST_POOLED {
            // SAFETY: by the contract, this is a whole mapping of ours.
            unsafe { system::unmap(start, len) };
        } else {
            FREE.fetch_add(len, Relaxed);
            POOLS[self as usize].lock().resident.add(start, len);
        }
    }

    /// Returns up to about `most` free bytes to the system, and says how many.
    fn release(self, most: usize) -> Option<usize> {
        let most = most.min(CHUNK_SIZE).next_multiple_of(self.unit());
        let (start, len) = POOLS[self as usize].lock().resident.take_any(most)?;
        FREE.fetch_sub(len, Relaxed);
        if self == Self::SmallPages {
            // Otherwise the kernel would fill the hole again to make the huge page whole.
            advise_huge_pages(start & !(CHUNK_SIZE - 1), CHUNK_SIZE, false);
        }
        // SAFETY: the range is ours, holds no block, and is in neither set, so nobody can take it meanwhile.
        unsafe { system::discard(start, len) };
        POOLS[self as usize].lock().released.add(start, len);
        Some(len)
    }
}

/// The pages of the whole process's heap, in bytes.
#[derive(Clone, Copy, Debug)]
pub struct PageUsage {
    /// Pages that hold at least one block.
    pub active: usize,
    /// Empty pages that [`release_free_pages`] has not yet returned.
    pub free: usize,
}

#[inline]
pub fn page_usage() -> PageUsage {
    PageUsage { active: ACTIVE.load(Relaxed), free: FREE.load(Relaxed) }
}

/// Returns about `bytes` of empty pages to the system, or all there are.
pub fn release_free_pages(mut bytes: usize) {
    for pool in [Pool::Runs, Pool::LargePages, Pool::SmallPages] {
        while bytes > 0
            && let Some(released) = pool.release(bytes)
        {
            bytes = bytes.saturating_sub(released);
        }
    }
}

/// Returns the part of the newest huge page that was never used. The system makes all of one resident at its first touch.
pub fn release_unused_tail() {
    let mut free = POOLS[Pool::SmallPages as usize].lock();
    let unused = free.fresh.next_multiple_of(HUGE_PAGE) - free.fresh;
    if unused > 0 && !free.is_tail_released {
        free.is_tail_released = true;
        advise_huge_pages(free.fresh & !(HUGE_PAGE - 1), HUGE_PAGE, false);
        // SAFETY: it was never handed out, and cannot be while we hold the lock.
        unsafe { system::discard(free.fresh, unused) };
    }
}

/// Lengthens a run that is a mapping of its own by moving its pages, without a copy. Returns where it then starts.
///
/// # Safety
/// The range came from `take` of [`Pool::Runs`]. If this succeeds, only the new range is used from then on.
#[cfg(target_os = "linux")]
pub(crate) unsafe fn remap_run(start: usize, len: usize, new_len: usize) -> Option<usize> {
    let [len, new_len] = [len, new_len].map(|len| len.next_multiple_of(Pool::Runs.unit()));
    if len <= LONGEST_POOLED {
        return None;
    }
    // SAFETY: by the contract, this is a whole mapping of ours.
    let moved = unsafe { system::remap(start, len, new_len) }?;
    ACTIVE.fetch_add(new_len - len, Relaxed);
    Some(moved)
}
