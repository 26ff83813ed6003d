//! Memory from the system: aligned chunks of 32 MiB that are mapped once and never unmapped.
//!
//! Each [`Pool`] cuts its own chunks. What is given back stays resident for the next taker, until it is released on a
//! timer or because a pool has to touch new memory. The latter keeps the process's size level when the data moves
//! from one pool to another.

use std::alloc::{Layout, handle_alloc_error};
use std::ptr;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;

use crate::extents::Extents;

pub(crate) const CHUNK_SIZE: usize = 32 << 20;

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
}

static POOLS: [Mutex<Free>; 3] = [const { Mutex::new(Free { resident: Extents::new(), released: Extents::new() }) }; 3];
static ACTIVE: AtomicUsize = AtomicUsize::new(0);
static FREE: AtomicUsize = AtomicUsize::new(0);

impl Pool {
    /// All that the pool hands out is aligned to this and a multiple of it. A chunk's first unit is not handed out.
    pub fn unit(self) -> usize {
        // SAFETY: `sysconf` only reads.
        static SYSTEM_PAGE: LazyLock<usize> = LazyLock::new(|| unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize);
        match self {
            Self::SmallPages => 64 << 10,
            Self::LargePages => 1 << 20,
            Self::Runs => *SYSTEM_PAGE,
        }
    }

    pub fn take(self, len: usize) -> usize {
        let len = len.next_multiple_of(self.unit());
        let active = ACTIVE.fetch_add(len, Relaxed);
        let start = if len > LONGEST_POOLED {
            map(len)
        } else {
            let mut free = POOLS[self as usize].lock();
            if let Some(start) = free.resident.take(len) {
                FREE.fetch_sub(len, Relaxed);
                return start;
            }
            if let Some(start) = free.released.take(len) {
                start
            } else {
                let (chunk, unit) = (map_chunk(), self.unit());
                let plain = if self == Self::SmallPages { SMALL_HEAP.saturating_sub(active) } else { CHUNK_SIZE };
                let plain = plain.next_multiple_of(unit);
                advise_huge_pages(chunk, plain, false);
                advise_huge_pages(chunk + plain, CHUNK_SIZE - plain, true);
                free.released.add(chunk + unit + len, CHUNK_SIZE - unit - len);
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
            unsafe { libc::munmap(ptr::with_exposed_provenance_mut(start), len) };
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
        unsafe { libc::madvise(ptr::with_exposed_provenance_mut(start), len, libc::MADV_DONTNEED) };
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
    let moved = unsafe { libc::mremap(ptr::with_exposed_provenance_mut(start), len, new_len, libc::MREMAP_MAYMOVE) };
    if moved == libc::MAP_FAILED {
        return None;
    }
    ACTIVE.fetch_add(new_len - len, Relaxed);
    Some(moved.expose_provenance())
}

fn map(len: usize) -> usize {
    let protection = libc::PROT_READ | libc::PROT_WRITE;
    // SAFETY: a fresh anonymous mapping touches no existing memory.
    let mapped = unsafe { libc::mmap(ptr::null_mut(), len, protection, libc::MAP_PRIVATE | libc::MAP_ANON, -1, 0) };
    if mapped == libc::MAP_FAILED {
        handle_alloc_error(Layout::array::<u8>(len).unwrap_or(Layout::new::<u8>()));
    }
    mapped.expose_provenance()
}

fn map_chunk() -> usize {
    let start = map(2 * CHUNK_SIZE);
    let chunk = start.next_multiple_of(CHUNK_SIZE);
    // SAFETY: both ranges are the unused ends of the mapping just made.
    unsafe {
        if chunk > start {
            libc::munmap(ptr::with_exposed_provenance_mut(start), chunk - start);
        }
        libc::munmap(ptr::with_exposed_provenance_mut(chunk + CHUNK_SIZE), start + CHUNK_SIZE - chunk);
    }
    chunk
}

/// Huge pages spare a lookup its TLB misses. Redis must avoid them because it forks; Ruddle does not fork.
fn advise_huge_pages(start: usize, len: usize, wanted: bool) {
    #[cfg(target_os = "linux")]
    {
        let advice = if wanted { libc::MADV_HUGEPAGE } else { libc::MADV_NOHUGEPAGE };
        // SAFETY: this advice leaves the contents alone, and the range lies in one of our chunks.
        unsafe { libc::madvise(ptr::with_exposed_provenance_mut(start), len, advice) };
    }
    let _ = (start, len, wanted);
}
