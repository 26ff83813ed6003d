//! Blocks of one size class: a lock-free cache per thread, in front of the class's pages.

use std::cell::Cell;
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;

use crate::class::{CLASS_COUNT, block_size};
use crate::pages::{Header, Page, pool_for};

/// The pages of one class. Those that are full are in neither list.
struct Class {
    /// Pages with room for another block.
    open: Vec<Page>,
    /// Pages that a compaction is emptying.
    draining: Vec<Page>,
    pages: usize,
    blocks: usize,
}

static CLASSES: [Mutex<Class>; CLASS_COUNT] =
    [const { Mutex::new(Class { open: Vec::new(), draining: Vec::new(), pages: 0, blocks: 0 }) }; CLASS_COUNT];

/// Whether any page may be draining.
pub(crate) static COMPACTING: AtomicBool = AtomicBool::new(false);

impl Class {
    fn open_page(&mut self, size: usize) -> Page {
        let page = Page::take(pool_for(size));
        // SAFETY: the pool gave the page to this class alone.
        unsafe { page.header().write(Header { free: ptr::null_mut(), live: 0, untouched: 0, position: 0 }) };
        self.open.push(page);
        self.pages += 1;
        page
    }

    fn take(&mut self, size: usize) -> *mut u8 {
        let page = match self.open.last() {
            Some(&page) => page,
            None => self.open_page(size),
        };
        // SAFETY: the page belongs to this class, whose lock we hold.
        let header = unsafe { &mut *page.header() };
        let block = if header.free.is_null() {
            let block = page.start().wrapping_add(header.untouched as usize);
            header.untouched += size as u32;
            block
        } else {
            let block = header.free;
            // SAFETY: a free block begins with the link to the next.
            header.free = unsafe { block.cast::<*mut u8>().read() };
            block
        };
        header.live += 1;
        self.blocks += 1;
        if is_full(header, size) {
            self.open.pop();
        }
        block
    }

    /// # Safety
    /// `block` came from `take` of this class and is not used again.
    unsafe fn give_back(&mut self, block: *mut u8, size: usize) {
        // SAFETY: by the contract.
        let page = unsafe { Page::of(block, pool_for(size)) };
        // SAFETY: a page with a live block belongs to this class, whose lock we hold.
        let header = unsafe { &mut *page.header() };
        if is_full(header, size) {
            header.position = self.open.len();
            self.open.push(page);
        }
        // SAFETY: the block is ours again, and is aligned and large enough for a link.
        unsafe { block.cast::<*mut u8>().write(header.free) };
        header.free = block;
        header.live -= 1;
        self.blocks -= 1;
        if header.live == 0 {
            let (list, position) =
                (if page.is_draining() { &mut self.draining } else { &mut self.open }, header.position);
            list.swap_remove(position);
            if let Some(moved) = list.get(position) {
                // SAFETY: another page of this class.
                unsafe { (*moved.header()).position = position };
            }
            page.set_draining(false);
            self.pages -= 1;
            // SAFETY: it is empty, and in no list.
            unsafe { page.give_back(pool_for(size)) };
        }
    }

    fn usage(&self, block_size: usize) -> ClassUsage {
        ClassUsage { block_size, blocks: self.blocks, page_size: pool_for(block_size).unit(), pages: self.pages }
    }

    /// Tells the pages of both lists where they are.
    fn renumber(&mut self) {
        for (list, draining) in [(&self.open, false), (&self.draining, true)] {
            for (position, page) in list.iter().enumerate() {
                // SAFETY: the page belongs to this class, whose lock we hold.
                unsafe { (*page.header()).position = position };
                page.set_draining(draining);
            }
        }
    }
}

#[inline]
fn is_full(header: &Header, size: usize) -> bool {
    header.free.is_null() && header.untouched as usize + size > pool_for(size).unit()
}

/// One size class in the whole process. Blocks in the caches of threads count as used.
#[derive(Clone, Copy, Debug)]
pub struct ClassUsage {
    pub block_size: usize,
    pub blocks: usize,
    pub page_size: usize,
    pub pages: usize,
}

impl ClassUsage {
    /// How many pages the class could do without if its blocks lay close together.
    pub fn surplus_pages(&self) -> usize {
        self.pages - self.blocks.div_ceil(self.page_size / self.block_size)
    }
}

pub fn class_usage() -> impl Iterator<Item = ClassUsage> {
    CLASSES.iter().enumerate().map(|(class, pages)| pages.lock().usage(block_size(class)))
}

pub(crate) fn close_sparse_pages() {
    for (class, pages) in CLASSES.iter().enumerate() {
        let pages = &mut *pages.lock();
        // Only open pages have holes, so there are at least as many of them.
        let surplus = pages.usage(block_size(class)).surplus_pages();
        if surplus > 0 {
            // SAFETY: the pages belong to this class, whose lock we hold.
            pages.open.select_nth_unstable_by_key(surplus - 1, |page| unsafe { (*page.header()).live });
            pages.draining.extend(pages.open.drain(..surplus));
            pages.renumber();
        }
    }
}

pub(crate) fn reopen_pages() {
    for pages in &CLASSES {
        let pages = &mut *pages.lock();
        if !pages.draining.is_empty() {
            pages.open.append(&mut pages.draining);
            pages.renumber();
        }
    }
}

/// # Safety
/// `block` is a live block of the class with this size.
#[inline]
pub(crate) unsafe fn is_draining(block: *const u8, size: usize) -> bool {
    // SAFETY: by the contract.
    unsafe { Page::of(block, pool_for(size)) }.is_draining()
}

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
        self.head.set(unsafe { block.cast::<*mut u8>().read() });
        self.len.set(self.len.get() - 1);
        block
    }

    /// # Safety
    /// `block` is an unused block of this bin's class.
    #[inline]
    unsafe fn push(&self, block: *mut u8) {
        // SAFETY: by the contract.
        unsafe { block.cast::<*mut u8>().write(self.head.get()) };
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
    // SAFETY: by the contract.
    if COMPACTING.load(Relaxed) && unsafe { is_draining(block.as_ptr(), block_size(class)) } {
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
