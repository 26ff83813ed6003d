//! A hash table of [pages](super::page), which split and merge as the segments of a [table](crate::table) do.

use std::marker::PhantomData;

use ruddle_heap::{Moves, Relocate, prefetch_block};

use super::Element;
use super::page::{MOST_BYTES, MOST_RECORDS, Page, SLOT_SIZE};
use crate::table::directory::{Directory, MAX_DEPTH, Part, Prefix, top_bits};
use crate::table::size::estimate_blocks;
use crate::table::{CURSOR_BITS, KeyHash, is_same_key};

/// Enough that each page is looked at several times before it grows again.
const SETTLED_AT_ONCE: usize = 96;

/// Where a record is, until the next change.
#[derive(Clone, Copy)]
pub(super) struct Location {
    page: usize,
    index: usize,
}

#[derive(Clone)]
pub(super) struct Pages<E> {
    /// There is at least one.
    pages: Directory<Page>,
    salt: u64,
    len: usize,
    /// The page that was last [settled](Self::settle_some).
    settled: usize,
    element: PhantomData<E>,
}

impl<E: Element> Pages<E> {
    /// The salt is that of the table beside them.
    pub fn new(salt: u64) -> Self {
        Self { pages: Directory::of(Page::new(Prefix::default(), 0)), salt, len: 0, settled: 0, element: PhantomData }
    }

    /// Pages at their final size for elements with the lengths of their records. Of those with one key, the first stays.
    ///
    /// Some find no room if many have the same hash. They go to `refuse`.
    pub fn build<'a>(
        salt: u64,
        elements: impl Iterator<Item = (E::View<'a>, usize)> + Clone,
        mut refuse: impl FnMut(E::View<'a>),
    ) -> Self {
        let position_of = |view| KeyHash::of(E::key_of(view)).position(salt);
        let records = Vec::from_iter(elements.clone().map(|(view, len)| (position_of(view), SLOT_SIZE + len)));
        let size: usize = records.iter().map(|(_, size)| size).sum();
        let quarter_pages = (4 * records.len() / MOST_RECORDS).max(4 * size / MOST_BYTES);
        let finest = (quarter_pages + 1).ilog2().min(MAX_DEPTH.into()) as u8;
        let mut cells = vec![(0, 0); 1 << finest];
        for &(position, size) in &records {
            let cell = &mut cells[top_bits(position, finest)];
            *cell = (cell.0 + 1, cell.1 + size);
        }
        let mut pages = Directory::laid_out(&cells, |prefix, cells| {
            let (count, size) = cells.iter().fold((0, 0), |sum, cell| (sum.0 + cell.0, sum.1 + cell.1));
            (count <= MOST_RECORDS && size <= MOST_BYTES || cells.len() == 1).then(|| Page::new(prefix, size))
        });
        for ((view, len), &(position, _)) in elements.zip(&records) {
            match pages.index_of(position).filter(|&index| pages[index].has_room(len)) {
                Some(index) => E::write(view, pages[index].append(position, len)),
                None => refuse(view),
            }
        }
        for page in pages.iter_mut() {
            page.sort();
            page.dedup(|one, other| E::key_in(one) == E::key_in(other));
        }
        Self { len: pages.iter().map(Page::len).sum(), pages, salt, settled: 0, element: PhantomData }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// The cursor at which a scan passes a key.
    pub fn cursor_of(&self, key: &[u8]) -> u64 {
        KeyHash::of(key).position(self.salt) >> (64 - CURSOR_BITS)
    }

    #[inline]
    fn page_at(&self, position: u64) -> usize {
        self.pages.index_of(position).expect("there is a page")
    }

    #[inline]
    pub fn find(&self, hash: KeyHash, key: &[u8]) -> Option<(Location, &[u8])> {
        let position = hash.position(self.salt);
        let page = self.page_at(position);
        let (index, record) = self.pages[page].find(position, |record| is_same_key(E::key_in(record), key))?;
        Some((Location { page, index }, record))
    }

    #[inline]
    pub fn prefetch_slots(&self, hash: KeyHash) {
        let position = hash.position(self.salt);
        self.pages[self.page_at(position)].prefetch_slots(position);
    }

    /// Starts loading the first record whose tag fits. This reads the slots, so prefetch those well before.
    #[inline]
    pub fn prefetch_likely_record(&self, hash: KeyHash) -> Option<&[u8]> {
        let position = hash.position(self.salt);
        let (_, record) = self.pages[self.page_at(position)].find(position, |_| true)?;
        prefetch_block(record.as_ptr());
        Some(record)
    }

    #[inline]
    pub fn record(&self, at: Location) -> &[u8] {
        self.pages[at.page].record(at.index).expect("the location is current")
    }

    #[inline]
    pub fn record_mut(&mut self, at: Location) -> &mut [u8] {
        self.pages[at.page].record_mut(at.index)
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        self.pages.iter().flat_map(Page::iter)
    }

    /// As [`Table::scan`](crate::table::Table::scan).
    pub fn scan<'a>(&'a self, cursor: u64, visit: impl FnMut(&'a [u8])) -> u64 {
        let position = cursor << (64 - CURSOR_BITS);
        self.pages[self.page_at(position)].scan(position, visit) >> (64 - CURSOR_BITS)
    }

    /// A record chosen uniformly, by drawing places until one is taken.
    pub fn random(&self) -> Option<&[u8]> {
        let places = Some(self.len.min(MOST_RECORDS)).filter(|&places| places > 0)?;
        std::iter::repeat_with(|| &self.pages[fastrand::usize(..self.pages.len())])
            .find_map(|page| page.record(fastrand::usize(..places)))
    }

    /// Adds a record, and returns its bytes to be written. There is no room only if too many have nearly the same hash.
    #[inline]
    pub fn insert(&mut self, hash: KeyHash, len: usize) -> Option<&mut [u8]> {
        let position = hash.position(self.salt);
        let mut page = self.page_at(position);
        if !self.pages[page].has_room(len) {
            page = self.make_room(position, len)?;
        }
        self.len += 1;
        Some(self.pages[page].insert(position, len))
    }

    #[cold]
    fn make_room(&mut self, position: u64, len: usize) -> Option<usize> {
        self.settle_some();
        loop {
            let index = self.page_at(position);
            if self.pages[index].make_room(len) {
                return Some(index);
            }
            if !self.pages.may_split(index) {
                return None;
            }
            let (prefix, records) = (self.pages[index].prefix(), Self::positioned(&self.pages[index], self.salt));
            let mut halves = prefix.halves().map(|half| (half, Vec::with_capacity(records.len())));
            for (position, record) in records {
                halves[prefix.side_of(position)].1.push((position, record));
            }
            let halves = halves.map(|(half, records)| Page::of(half, &records));
            self.pages.split(index, halves);
        }
    }

    /// Pages grow and shrink together, so they leave each size class together. This moves the stragglers out of the
    /// memory that the heap is waiting to reuse.
    fn settle_some(&mut self) {
        for _ in 0..SETTLED_AT_ONCE.min(self.pages.len()) {
            self.settled = if self.settled + 1 < self.pages.len() { self.settled + 1 } else { 0 };
            self.pages[self.settled].settle();
        }
    }

    fn positioned(page: &Page, salt: u64) -> Vec<(u64, &[u8])> {
        page.iter().map(|record| (KeyHash::of(E::key_in(record)).position(salt), record)).collect()
    }

    #[inline]
    pub fn remove(&mut self, at: Location) {
        self.len -= 1;
        let page = &mut self.pages[at.page];
        page.remove(at.index);
        if 2 * page.live_size() < page.size() {
            self.shrink(at.page);
        }
    }

    /// Two halves merge when they fill half a page together.
    #[cold]
    fn shrink(&mut self, mut index: usize) {
        self.settle_some();
        let (salt, before) = (self.salt, self.pages.len());
        while let Some(buddy) = self.pages.buddy(index)
            && self.pages[index].len() + self.pages[buddy].len() <= MOST_RECORDS / 2
            && self.pages[index].live_size() + self.pages[buddy].live_size() <= MOST_BYTES / 2
        {
            index = self.pages.merge(index, buddy, |[lower, upper]| {
                let prefix = Prefix { depth: lower.prefix().depth - 1, ..lower.prefix() };
                Page::of(prefix, &[Self::positioned(&lower, salt), Self::positioned(&upper, salt)].concat())
            });
        }
        if self.pages.len() == before {
            let page = &mut self.pages[index];
            page.resize(page.live_size() + page.live_size() / 4);
        }
    }

    pub fn unshare(&mut self) {
        self.pages.iter_mut().for_each(Page::unshare);
    }

    pub fn parts(&self) -> usize {
        self.pages.len()
    }

    pub fn relocate(&mut self, part: usize, moves: &mut Moves) {
        if part == 0 {
            self.pages.relocate(moves);
        }
        if let Some(page) = self.pages.get_mut(part) {
            page.relocate(moves);
        }
    }

    pub fn heap_size(&self, samples: usize) -> usize {
        let pages = estimate_blocks(self.pages.len(), samples, |index| self.pages[index].size());
        size_of::<Self>() + self.pages.heap_size() + pages
    }
}
