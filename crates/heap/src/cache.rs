//! Each thread's free blocks, which it takes and returns without the lock of their size class.

use std::cell::Cell;
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::Relaxed;

use crate::class::{CLASS_COUNT, block_size, class_of};
use crate::slab::{CLASSES, COMPACTING, SELF_DRAINING, is_draining};

/// One thread's free blocks of one class, linked through their first word.
struct Bin {
    head: Cell<*mut u8>,
    len: Cell<u32>,
    /// How many blocks move to or from the class at a time. The bin holds up to twice that.
    batch: u32,
}

const LARGEST_BATCH: usize = 64;

impl Bin {
    #[inline]
    fn pop(&self) -> *mut u8 {
        let block = self.head.get();
        // SAFETY: callers pop only from a bin that has a block, which begins with its link.
        self.head.set(unsafe { block.cast::<*mut u8>().read_unaligned() });
        self.len.set(self.len.get() - 1);
        block
    }

    /// # Safety
    /// `block` is an unused block of this bin's class.
    #[inline]
    unsafe fn push(&self, block: *mut u8) {
        // SAFETY: by the contract.
        unsafe { block.cast::<*mut u8>().write_unaligned(self.head.get()) };
        self.head.set(block);
        self.len.set(self.len.get() + 1);
    }

    #[cold]
    fn refill(&self, class: usize) {
        let mut blocks = [ptr::null_mut(); LARGEST_BATCH];
        let blocks = &mut blocks[..self.batch as usize];
        let mut pages = CLASSES[class].lock();
        blocks.fill_with(|| pages.take(block_size(class)));
        // The first touch of a new page faults, which other threads need not wait for.
        drop(pages);
        for &block in blocks.iter().rev() {
            // SAFETY: just taken from the class.
            unsafe { self.push(block) };
        }
    }

    #[cold]
    fn flush(&self, class: usize, keep: u32) {
        let mut pages = CLASSES[class].lock();
        while self.len.get() > keep {
            // SAFETY: the bin holds only unused blocks of this class.
            unsafe { pages.give_back(self.pop(), block_size(class)) };
        }
    }
}

struct Cache {
    bins: [Bin; CLASS_COUNT],
    refills: Cell<u8>,
}

impl Cache {
    const fn new() -> Self {
        let mut bins = [const { Bin { head: Cell::new(ptr::null_mut()), len: Cell::new(0), batch: 0 } }; CLASS_COUNT];
        let mut class = 0;
        while class < CLASS_COUNT {
            let batch = 8192_usize.div_ceil(block_size(class));
            bins[class].batch = if batch < LARGEST_BATCH { batch } else { LARGEST_BATCH } as u32;
            class += 1;
        }
        Self { bins, refills: Cell::new(0) }
    }

    /// Every 256th refill first empties the whole cache. A growing table uses each size class only for a while, and one
    /// cached block of such a class keeps its page from being reused.
    #[cold]
    fn refill(&self, class: usize) {
        let refills = self.refills.get().wrapping_add(1);
        self.refills.set(refills);
        if refills == 0 {
            self.flush();
        }
        self.bins[class].refill(class);
    }

    fn flush(&self) {
        for (class, bin) in self.bins.iter().enumerate().filter(|(_, bin)| bin.len.get() > 0) {
            bin.flush(class, 0);
        }
    }
}

impl Drop for Cache {
    fn drop(&mut self) {
        self.flush();
    }
}

thread_local! {
    static CACHE: Cache = const { Cache::new() };
}

/// Gives back the free blocks that this thread keeps at hand, each of which may be all that holds its page.
pub fn flush_thread_cache() {
    CACHE.with(Cache::flush);
}

#[inline]
pub(crate) fn allocate(class: usize) -> NonNull<u8> {
    let cached = CACHE.try_with(|cache| {
        let bin = &cache.bins[class];
        if bin.len.get() == 0 {
            cache.refill(class);
        }
        bin.pop()
    });
    // The cache is gone while the thread is ending.
    let block = cached.unwrap_or_else(|_| CLASSES[class].lock().take(block_size(class)));
    // SAFETY: every block lies inside a mapped page.
    unsafe { NonNull::new_unchecked(block) }
}

/// # Safety
/// `block` came from `allocate(class)` on any thread and is not used again.
#[inline]
pub(crate) unsafe fn free(block: NonNull<u8>, class: usize) {
    // From the cache, a block of a draining page would be handed out again.
    let may_drain = COMPACTING.load(Relaxed)
        || (const { class_of(*SELF_DRAINING.start())..=class_of(*SELF_DRAINING.end()) }).contains(&class);
    // SAFETY: by the contract.
    if may_drain && unsafe { is_draining(block.as_ptr(), block_size(class)) } {
        // SAFETY: by the contract.
        return unsafe { free_uncached(block, class) };
    }
    let cached = CACHE.try_with(|cache| {
        let bin = &cache.bins[class];
        if bin.len.get() == 2 * bin.batch {
            bin.flush(class, bin.batch);
        }
        // SAFETY: by the contract.
        unsafe { bin.push(block.as_ptr()) };
    });
    if cached.is_err() {
        // SAFETY: by the contract.
        unsafe { free_uncached(block, class) };
    }
}

/// # Safety
/// As for [`free`].
#[cold]
unsafe fn free_uncached(block: NonNull<u8>, class: usize) {
    // SAFETY: by the contract.
    unsafe { CLASSES[class].lock().give_back(block.as_ptr(), block_size(class)) };
}
