//! The calls by which the heap gets memory from the system and returns it.
//!
//! Miri can neither give advice nor unmap a part of a mapping. Under it, memory is an aligned allocation.

use std::alloc::{Layout, handle_alloc_error};
use std::hash::{BuildHasher, RandomState};
use std::ptr;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub(crate) const CHUNK_SIZE: usize = 32 << 20;

/// A pointer to a block below this address has room for the block's length.
pub(crate) const LOW_MEMORY: usize = 1 << 40;

pub(crate) fn page_size() -> usize {
    // SAFETY: `sysconf` only reads.
    static SIZE: LazyLock<usize> = LazyLock::new(|| unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize);
    *SIZE
}

/// Maps zeros, at `wish` if that is not 0 and the system agrees.
pub(crate) fn map(wish: usize, len: usize) -> usize {
    let (protection, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANON);
    // SAFETY: without `MAP_FIXED`, a fresh anonymous mapping touches no existing memory.
    let mapped = unsafe { libc::mmap(ptr::without_provenance_mut(wish), len, protection, flags, -1, 0) };
    if mapped == libc::MAP_FAILED {
        handle_alloc_error(Layout::array::<u8>(len).unwrap_or(Layout::new::<u8>()));
    }
    mapped.expose_provenance()
}

/// # Safety
/// The range is mapped by us, and is not used again.
pub(crate) unsafe fn unmap(start: usize, len: usize) {
    // SAFETY: by the contract.
    unsafe { libc::munmap(ptr::with_exposed_provenance_mut(start), len) };
}

/// Lengthens a mapping by moving its pages, without a copy. Returns where it then starts.
///
/// # Safety
/// The range is a whole mapping of ours. If this succeeds, only the new range is used from then on.
#[cfg(target_os = "linux")]
pub(crate) unsafe fn remap(start: usize, len: usize, new_len: usize) -> Option<usize> {
    // SAFETY: by the contract.
    let moved = unsafe { libc::mremap(ptr::with_exposed_provenance_mut(start), len, new_len, libc::MREMAP_MAYMOVE) };
    (moved != libc::MAP_FAILED).then(|| moved.expose_provenance())
}

/// Maps a chunk that is aligned to its size. Low ones follow each other from a random place in [`LOW_MEMORY`].
pub(crate) fn map_chunk(is_low: bool) -> usize {
    static NEXT_LOW: LazyLock<AtomicUsize> = LazyLock::new(|| {
        let random = RandomState::new().hash_one(()) as usize % (LOW_MEMORY / 4);
        AtomicUsize::new((LOW_MEMORY / 256 + random).next_multiple_of(CHUNK_SIZE))
    });
    if cfg!(miri) {
        let layout = Layout::from_size_align(CHUNK_SIZE, CHUNK_SIZE).expect("a power of two");
        // SAFETY: the size is not zero.
        return unsafe { std::alloc::alloc_zeroed(layout) }.expose_provenance();
    }
    let start = map(if is_low { NEXT_LOW.fetch_add(CHUNK_SIZE, Relaxed) } else { 0 }, 2 * CHUNK_SIZE);
    let chunk = start.next_multiple_of(CHUNK_SIZE);
    // SAFETY: both ranges are the unused ends of the mapping just made.
    unsafe {
        if chunk > start {
            unmap(start, chunk - start);
        }
        unmap(chunk + CHUNK_SIZE, start + CHUNK_SIZE - chunk);
    }
    chunk
}

/// Returns the range's memory to the system. It stays mapped.
///
/// # Safety
/// The range lies in one of our chunks, and nobody uses it meanwhile or needs its contents.
pub(crate) unsafe fn discard(start: usize, len: usize) {
    let start = ptr::with_exposed_provenance_mut::<u8>(start);
    // SAFETY: by the contract.
    unsafe {
        if cfg!(miri) {
            start.write_bytes(0, len);
        } else {
            libc::madvise(start.cast(), len, libc::MADV_DONTNEED);
        }
    }
}

/// Huge pages spare a lookup its TLB misses. Redis must avoid them because it forks; Ruddle does not fork.
pub(crate) fn advise_huge_pages(start: usize, len: usize, wanted: bool) {
    #[cfg(all(target_os = "linux", not(miri)))]
    {
        let advice = if wanted { libc::MADV_HUGEPAGE } else { libc::MADV_NOHUGEPAGE };
        // SAFETY: this advice leaves the contents alone.
        unsafe { libc::madvise(ptr::without_provenance_mut(start), len, advice) };
    }
    let _ = (start, len, wanted);
}
