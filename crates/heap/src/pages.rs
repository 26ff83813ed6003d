//! The pages that slabs are made of.
//!
//! A chunk begins with the [`Headers`] of its pages. A block's header is thus found by masking its address, and pages
//! are usable to their last byte.

use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::class::{LARGEST_FRACTION, SMALL_PAGE};
use crate::pools::Pool;
use crate::system::CHUNK_SIZE;

const PAGES_PER_CHUNK: usize = CHUNK_SIZE / SMALL_PAGE;

/// The state of a page that is in use, guarded by the lock of its size class.
pub(crate) struct Header {
    /// Blocks that were freed, linked through their first word.
    pub free: *mut u8,
    /// Blocks handed out, those waiting in thread caches included.
    pub live: u32,
    /// Where the part of the page that was never handed out begins.
    pub untouched: u32,
    /// The page's index in its class's list of open or of draining pages, while it is in one.
    pub position: usize,
}

/// A large page uses the first of the places that it covers.
#[repr(C)]
struct Headers {
    /// Read without a lock, and so kept apart. All are false in a fresh chunk.
    draining: [AtomicBool; PAGES_PER_CHUNK],
    pages: [Header; PAGES_PER_CHUNK],
}

const _: () = assert!(size_of::<Headers>() <= SMALL_PAGE);

/// Where the pages for blocks of this size come from: small ones, unless too much of each would be left over.
#[inline]
pub(crate) fn pool_for(block_size: usize) -> Pool {
    if block_size <= LARGEST_FRACTION { Pool::SmallPages } else { Pool::LargePages }
}

/// A page, by its address.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Page(usize);

impl Page {
    pub fn take(pool: Pool) -> Self {
        Self(pool.take(pool.unit()))
    }

    /// # Safety
    /// The page came from this pool, and holds no block.
    pub unsafe fn give_back(self, pool: Pool) {
        // SAFETY: by the contract.
        unsafe { pool.give_back(self.0, pool.unit()) };
    }

    /// # Safety
    /// `block` lies in a page of this pool.
    #[inline]
    pub unsafe fn of(block: *const u8, pool: Pool) -> Self {
        Self(block.addr() & !(pool.unit() - 1))
    }

    pub fn start(self) -> *mut u8 {
        ptr::with_exposed_provenance_mut(self.0)
    }

    #[inline]
    fn headers(self) -> (*mut Headers, usize) {
        (ptr::with_exposed_provenance_mut(self.0 & !(CHUNK_SIZE - 1)), self.0 % CHUNK_SIZE / SMALL_PAGE)
    }

    #[inline]
    pub fn header(self) -> *mut Header {
        let (headers, index) = self.headers();
        // SAFETY: chunks are never unmapped, and this only computes an address in one.
        unsafe { &raw mut (*headers).pages[index] }
    }

    #[inline]
    fn draining(self) -> &'static AtomicBool {
        let (headers, index) = self.headers();
        // SAFETY: chunks are never unmapped, and the flags are only accessed atomically.
        unsafe { &(*headers).draining[index] }
    }

    /// Whether the page is being emptied, so that no block is handed out from it.
    #[inline]
    pub fn is_draining(self) -> bool {
        self.draining().load(Relaxed)
    }

    /// The caller holds the lock of the page's class.
    pub fn set_draining(self, draining: bool) {
        self.draining().store(draining, Relaxed);
    }
}
