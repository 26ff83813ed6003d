//! The pages of each size class, and the blocks in them.

use std::ops::RangeInclusive;
use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;

use crate::class::{CLASS_COUNT, LARGEST_FRACTION, block_size};
use crate::pages::{Header, Page, pool_for};

/// The pages of one class. Those that are full are in neither list.
pub(crate) struct Class {
    /// Pages with room for another block.
    open: Vec<Page>,
    /// Pages that are being emptied: by a compaction, or because the class [shrinks by itself](SELF_DRAINING).
    draining: Vec<Page>,
    pages: usize,
    blocks: usize,
}

pub(crate) static CLASSES: [Mutex<Class>; CLASS_COUNT] =
    [const { Mutex::new(Class { open: Vec::new(), draining: Vec::new(), pages: 0, blocks: 0 }) }; CLASS_COUNT];

/// Classes of these sizes close their surplus pages as soon as they have any, and owners can then move out.
///
/// The segments of growing tables pass through them together. Each page would otherwise wait for its last one to grow.
pub(crate) const SELF_DRAINING: RangeInclusive<usize> = LARGEST_FRACTION / 4..=LARGEST_FRACTION;

/// How many pages are compared to find a sparse one.
const CANDIDATES: usize = 8;

/// Whether any page of the other classes may be draining.
pub(crate) static COMPACTING: AtomicBool = AtomicBool::new(false);

impl Class {
    fn open_page(&mut self, size: usize) -> Page {
        if !COMPACTING.load(Relaxed)
            && let Some(page) = self.draining.pop()
        {
            page.set_draining(false);
            enlist(&mut self.open, page);
            return page;
        }
        let page = Page::take(pool_for(size));
        // SAFETY: the pool gave the page to this class alone.
        unsafe { page.header().write(Header { free: ptr::null_mut(), live: 0, untouched: 0, position: 0 }) };
        self.open.push(page);
        self.pages += 1;
        page
    }

    pub fn take(&mut self, size: usize) -> *mut u8 {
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
            header.free = unsafe { block.cast::<*mut u8>().read_unaligned() };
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
    pub unsafe fn give_back(&mut self, block: *mut u8, size: usize) {
        // SAFETY: by the contract.
        let page = unsafe { Page::of(block, pool_for(size)) };
        // SAFETY: a page with a live block belongs to this class, whose lock we hold.
        let header = unsafe { &mut *page.header() };
        if is_full(header, size) {
            header.position = self.open.len();
            self.open.push(page);
        }
        // SAFETY: the block is ours again, and is large enough for a link.
        unsafe { block.cast::<*mut u8>().write_unaligned(header.free) };
        header.free = block;
        header.live -= 1;
        self.blocks -= 1;
        if header.live == 0 {
            delist(if page.is_draining() { &mut self.draining } else { &mut self.open }, page);
            page.set_draining(false);
            self.pages -= 1;
            // SAFETY: it is empty, and in no list.
            unsafe { page.give_back(pool_for(size)) };
        } else if SELF_DRAINING.contains(&size) {
            self.close_one_if_surplus(size);
        }
    }

    /// Leaves half a page of room in the others, so that a block or two coming and going close and open nothing.
    fn close_one_if_surplus(&mut self, size: usize) {
        let per_page = pool_for(size).unit() / size;
        if (self.pages - self.draining.len()) * per_page < self.blocks + per_page + per_page / 2 {
            return;
        }
        let step = self.open.len().div_ceil(CANDIDATES).max(1);
        // SAFETY: the pages belong to this class, whose lock we hold.
        if let Some(&page) = self.open.iter().step_by(step).min_by_key(|page| unsafe { (*page.header()).live }) {
            delist(&mut self.open, page);
            enlist(&mut self.draining, page);
            page.set_draining(true);
        }
    }

    fn reopen(&mut self) {
        if !self.draining.is_empty() {
            self.open.append(&mut self.draining);
            self.renumber();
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

/// Adds a page to a list of its class, whose lock the caller holds.
fn enlist(list: &mut Vec<Page>, page: Page) {
    // SAFETY: the lock guards the header.
    unsafe { (*page.header()).position = list.len() };
    list.push(page);
}

/// Takes a page off the list that it is in, whose class's lock the caller holds.
fn delist(list: &mut Vec<Page>, page: Page) {
    // SAFETY: the lock guards the headers of all pages in the list.
    unsafe {
        let position = (*page.header()).position;
        list.swap_remove(position);
        if let Some(moved) = list.get(position) {
            (*moved.header()).position = position;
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
        pages.reopen();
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
        pages.lock().reopen();
    }
}

/// # Safety
/// `block` is a live block of the class with this size.
#[inline]
pub(crate) unsafe fn is_draining(block: *const u8, size: usize) -> bool {
    // SAFETY: by the contract.
    unsafe { Page::of(block, pool_for(size)) }.is_draining()
}
