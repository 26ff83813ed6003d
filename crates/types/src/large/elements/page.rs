//! A slotted page: up to 256 short records in one block of at most 8 KB.
//!
//! ```text
//! page: | slots, in order of their tags | free | records, the newest first |
//! slot: | tag: 12 | bytes behind the record: 13 | length: 7 |
//! ```
//!
//! A tag is the bits of a record's position that follow the page's prefix. Tags are spread evenly, so a slot lies close to
//! where its tag suggests. A removed record leaves a hole, until the page is next copied.

use std::ops::Range;

use ruddle_heap::{Moves, Relocate, SharedSlice, prefetch_block, usable_size};

use crate::table::directory::{Part, Prefix};

const TAG_BITS: u32 = 12;
const PLACE_BITS: u32 = 13;
const LEN_BITS: u32 = 7;

pub(super) const SLOT_SIZE: usize = size_of::<u32>();
pub(super) const LONGEST_RECORD: usize = (1 << LEN_BITS) - 1;
pub(super) const MOST_BYTES: usize = 1 << PLACE_BITS;

/// With more, a lookup would often meet another record's tag, and adding one would move many slots.
pub(super) const MOST_RECORDS: usize = 256;

/// The slots that a search compares at once, which are a cache line's worth.
const WINDOW: usize = 16;

/// About how many records one step of a scan visits.
const SCAN_STEP: usize = 8;

#[derive(Clone, Copy)]
struct Slot(u32);

impl Slot {
    #[inline]
    fn pack(tag: u32, behind: usize, len: usize) -> [u8; SLOT_SIZE] {
        ((tag << PLACE_BITS | behind as u32) << LEN_BITS | len as u32).to_ne_bytes()
    }

    #[inline]
    fn read(bytes: &[u8; SLOT_SIZE]) -> Self {
        Self(u32::from_ne_bytes(*bytes))
    }

    #[inline]
    fn tag(self) -> u32 {
        self.0 >> (PLACE_BITS + LEN_BITS)
    }

    /// Where the record lies in a page of this size.
    #[inline]
    fn range(self, page_size: usize) -> Range<usize> {
        let end = page_size - (self.0 >> LEN_BITS) as usize % MOST_BYTES;
        end - (self.0 as usize & LONGEST_RECORD)..end
    }
}

#[derive(Clone)]
pub(super) struct Page {
    bytes: SharedSlice<u8>,
    start: u64,
    depth: u8,
    len: u16,
    /// The bytes of the records and of the holes between them.
    used: u16,
    holes: u16,
}

impl Part for Page {
    fn prefix(&self) -> Prefix {
        Prefix { start: self.start, depth: self.depth }
    }
}

impl Page {
    /// An empty page of at least `size` bytes, or of the most that a page may have.
    pub fn new(Prefix { start, depth }: Prefix, size: usize) -> Self {
        let bytes = SharedSlice::zeros(usable_size(size.clamp(1, MOST_BYTES)));
        Self { bytes, start, depth, len: 0, used: 0, holes: 0 }
    }

    /// A page of records with their positions, which fit one.
    pub fn of(prefix: Prefix, records: &[(u64, &[u8])]) -> Self {
        let mut page = Self::new(prefix, records.iter().map(|(_, record)| SLOT_SIZE + record.len()).sum());
        for &(position, record) in records {
            page.append(position, record.len()).copy_from_slice(record);
        }
        page.sort();
        page
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len.into()
    }

    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    /// The bytes that the slots and records need.
    #[inline]
    pub fn live_size(&self) -> usize {
        self.len() * SLOT_SIZE + usize::from(self.used - self.holes)
    }

    #[inline]
    fn slots(&self) -> &[[u8; SLOT_SIZE]] {
        &self.bytes.as_chunks().0[..self.len()]
    }

    #[inline]
    fn tag(&self, position: u64) -> u32 {
        (position << self.depth >> (64 - TAG_BITS)) as u32
    }

    #[inline]
    fn record_in(&self, slot: &[u8; SLOT_SIZE]) -> &[u8] {
        &self.bytes[Slot::read(slot).range(self.size())]
    }

    #[inline]
    pub fn record(&self, index: usize) -> Option<&[u8]> {
        self.slots().get(index).map(|slot| self.record_in(slot))
    }

    #[inline]
    pub fn record_mut(&mut self, index: usize) -> &mut [u8] {
        let range = Slot::read(&self.slots()[index]).range(self.size());
        &mut self.bytes_mut()[range]
    }

    /// The records, which all start loading first, since they are not read in the order in which they lie.
    pub fn iter(&self) -> impl Iterator<Item = &[u8]> + Clone {
        self.bytes.chunks(128).for_each(|lines| prefetch_block(lines.as_ptr().wrapping_add(32)));
        self.slots().iter().map(|slot| self.record_in(slot))
    }

    /// Where the window of slots begins in which a tag probably lies.
    #[inline]
    fn window_start(&self, tag: u32) -> usize {
        ((tag as usize * self.len()) >> TAG_BITS).saturating_sub(WINDOW / 2).min(self.len().saturating_sub(WINDOW))
    }

    /// How many slots have a lower tag.
    #[inline]
    fn seek(&self, tag: u32) -> usize {
        let (slots, mut index) = (self.slots(), self.window_start(tag));
        let is_lower = |slot| Slot::read(slot).tag() < tag;
        if let Some(window) = slots[index..].first_chunk::<WINDOW>() {
            index += window.iter().map(|slot| u32::from(is_lower(slot))).sum::<u32>() as usize;
        }
        while slots.get(index).is_some_and(is_lower) {
            index += 1;
        }
        while index > 0 && !is_lower(&slots[index - 1]) {
            index -= 1;
        }
        index
    }

    /// The first record with the tag of `position` that is `wanted`, and its index.
    #[inline]
    pub fn find(&self, position: u64, wanted: impl Fn(&[u8]) -> bool) -> Option<(usize, &[u8])> {
        let tag = self.tag(position);
        let mut index = self.seek(tag);
        loop {
            let record = self.record_in(self.slots().get(index).filter(|slot| Slot::read(slot).tag() == tag)?);
            if wanted(record) {
                return Some((index, record));
            }
            index += 1;
        }
    }

    #[inline]
    pub fn prefetch_slots(&self, position: u64) {
        prefetch_block(self.bytes.as_ptr().wrapping_add(self.window_start(self.tag(position)) * SLOT_SIZE));
    }

    /// Visits the few records from `position` on, and returns the position after them.
    pub fn scan<'a>(&'a self, position: u64, visit: impl FnMut(&'a [u8])) -> u64 {
        let first = self.seek(self.tag(position));
        let last_tag = self.slots().get(first + SCAN_STEP - 1).map(|slot| Slot::read(slot).tag());
        let end = last_tag.map_or(self.len(), |tag| self.seek(tag + 1));
        self.slots()[first..end].iter().map(|slot| self.record_in(slot)).for_each(visit);
        match last_tag.filter(|_| end < self.len()) {
            Some(tag) => self.start + (u64::from(tag + 1) << (64 - TAG_BITS - u32::from(self.depth))),
            None => self.prefix().end(),
        }
    }

    #[inline]
    pub fn has_room(&self, len: usize) -> bool {
        self.len() < MOST_RECORDS && (self.len() + 1) * SLOT_SIZE + usize::from(self.used) + len <= self.size()
    }

    /// Grows to hold another record, unless the page is as large as it may be.
    pub fn make_room(&mut self, len: usize) -> bool {
        // Where records come and go, the holes would otherwise have to be closed for each one.
        let spare = if self.holes > 0 { self.live_size() / 8 } else { 0 };
        let size = self.live_size() + SLOT_SIZE + len + spare;
        let is_possible = self.len() < MOST_RECORDS && size <= MOST_BYTES;
        if is_possible {
            self.resize(size);
        }
        is_possible
    }

    /// Adds a record for which there is room, and returns its bytes to be written.
    #[inline]
    pub fn insert(&mut self, position: u64, len: usize) -> &mut [u8] {
        let tag = self.tag(position);
        self.insert_at(self.seek(tag), tag, len)
    }

    /// As [`Self::insert`], but the page must be [sorted](Self::sort) before it is searched.
    #[inline]
    pub fn append(&mut self, position: u64, len: usize) -> &mut [u8] {
        self.insert_at(self.len(), self.tag(position), len)
    }

    #[inline]
    fn insert_at(&mut self, index: usize, tag: u32, len: usize) -> &mut [u8] {
        assert!(len <= LONGEST_RECORD && self.has_room(len));
        let (count, slot) = (self.len(), Slot::pack(tag, self.used.into(), len));
        self.len += 1;
        self.used += len as u16;
        let bytes = self.bytes_mut();
        let slots = bytes.as_chunks_mut().0;
        if index < count {
            slots.copy_within(index..count, index + 1);
        }
        slots[index] = slot;
        let range = Slot::read(&slot).range(bytes.len());
        &mut bytes[range]
    }

    /// Puts the slots in order. Records with one tag stay in their order of arrival.
    pub fn sort(&mut self) {
        let count = self.len();
        self.bytes_mut().as_chunks_mut().0[..count].sort_unstable_by_key(|slot| Slot::read(slot).0);
    }

    /// Of records that are the same, keeps the first.
    pub fn dedup(&mut self, is_same: impl Fn(&[u8], &[u8]) -> bool) {
        for index in (1..self.len()).rev() {
            let (slot, earlier) = self.slots()[..=index].split_last().expect("the range is not empty");
            let mut alike = earlier.iter().rev().take_while(|other| Slot::read(other).tag() == Slot::read(slot).tag());
            if alike.any(|other| is_same(self.record_in(other), self.record_in(slot))) {
                self.remove(index);
            }
        }
        if self.holes > 0 {
            self.resize(self.live_size());
        }
    }

    #[inline]
    pub fn remove(&mut self, index: usize) {
        let (count, len) = (self.len(), self.record_in(&self.slots()[index]).len());
        self.bytes_mut().as_chunks_mut::<SLOT_SIZE>().0.copy_within(index + 1..count, index);
        self.len -= 1;
        self.holes += len as u16;
    }

    /// Copies the records to a block of at least `size` bytes, without the holes. Their indexes stay.
    pub fn resize(&mut self, size: usize) {
        let mut new = Self::new(self.prefix(), size);
        if self.holes == 0 {
            let (slots, used) = (self.slots().as_flattened(), usize::from(self.used));
            let bytes = new.bytes_mut();
            let (front, records) = bytes.split_at_mut(bytes.len() - used);
            front[..slots.len()].copy_from_slice(slots);
            records.copy_from_slice(&self.bytes[self.size() - used..]);
            self.bytes = new.bytes;
            return;
        }
        for (index, (slot, record)) in self.slots().iter().zip(self.iter()).enumerate() {
            new.insert_at(index, Slot::read(slot).tag(), record.len()).copy_from_slice(record);
        }
        *self = new;
    }

    #[inline]
    pub fn settle(&mut self) {
        self.bytes.settle();
    }

    pub fn unshare(&mut self) {
        self.bytes_mut();
    }

    #[inline]
    fn bytes_mut(&mut self) -> &mut [u8] {
        self.bytes.bytes_mut()
    }
}

impl Relocate for Page {
    fn relocate(&mut self, moves: &mut Moves) {
        self.bytes.relocate(moves);
    }
}
