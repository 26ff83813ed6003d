//! The part of a table whose positions share a prefix: [buckets](super::cuckoo), and deadline marks.

mod marks;

use std::ops::RangeInclusive;

use ruddle_heap::{HeapBox, Moves, Relocate, SharedSlice, Tagged, usable_size};

use super::Item;
use super::bucket::{Bucket, SLOTS};
use super::cuckoo::{self, Filler, Place, Probe, choices};
use super::directory::{Part, Prefix};
use marks::Marks;

/// A segment of this many buckets splits rather than grows.
const SPLIT_BUCKETS: usize = 128;

pub(super) const MOST_ITEMS: usize = capacity(SPLIT_BUCKETS);

#[derive(Clone)]
pub(super) struct Segment<T> {
    buckets: SharedSlice<Bucket<T>>,
    marks: Option<HeapBox<Marks>>,
    /// The first position of the segment. All its positions share their top `depth` bits with it.
    start: u64,
    len: u32,
    pub depth: u8,
    /// How many bits of a position come before the tag: `depth`, or all those of the group if they are more.
    tag_offset: u8,
    /// Whether any item may lie in neither of its buckets.
    has_strays: bool,
}

/// How many items these buckets take: 15 for every 16 slots.
const fn capacity(buckets: usize) -> usize {
    buckets * SLOTS - buckets * SLOTS / 16
}

/// The smallest number of buckets for `len` items. The sizes of a large table's segments are all those of the heap.
/// Smaller ones are passed quickly, with four to each doubling.
fn buckets_for(len: usize) -> usize {
    const LINE: usize = SLOTS * size_of::<usize>();
    let needed = (len + len.saturating_sub(1) / 15).div_ceil(SLOTS).max(1);
    if needed > SPLIT_BUCKETS / 2 {
        return usable_size(needed * LINE) / LINE;
    }
    needed.next_multiple_of(1 << (needed | 4).ilog2() >> 2)
}

fn empty_buckets<T: Item>(room: usize) -> SharedSlice<Bucket<T>> {
    SharedSlice::from_fn(buckets_for(room), |_| Bucket::new())
}

/// The buckets, out of `count`, in which items with these tags can lie.
#[inline]
fn buckets_of(tags: &RangeInclusive<u16>, count: usize, has_strays: bool) -> impl Iterator<Item = usize> + use<> {
    cuckoo::buckets_of(if has_strays { &(0..=u16::MAX) } else { tags }, count)
}

#[inline]
fn with_tags<T: Item>(buckets: &[Bucket<T>], has_strays: bool, tags: RangeInclusive<u16>) -> impl Iterator<Item = &T> {
    buckets_of(&tags, buckets.len(), has_strays).flat_map(move |index| {
        let bucket = &buckets[index];
        bucket.slots_within(&tags).filter_map(|slot| bucket.get(slot))
    })
}

/// Compares keys of the usual lengths by their two ends, which is faster than a call.
#[inline(always)]
pub fn is_same_key(a: &[u8], b: &[u8]) -> bool {
    #[inline(always)]
    fn ends_match<const N: usize>(a: &[u8], b: &[u8]) -> bool {
        a.first_chunk::<N>() == b.first_chunk() && a.last_chunk::<N>() == b.last_chunk()
    }
    match a.len() {
        len if len != b.len() => false,
        16..=32 => ends_match::<16>(a, b),
        8..16 => ends_match::<8>(a, b),
        _ => a == b,
    }
}

/// The buckets, copied first if a snapshot shares them.
#[inline]
fn unshared<T: Item>(buckets: &mut SharedSlice<Bucket<T>>) -> &mut [Bucket<T>] {
    buckets.make_mut_with(copy_bucket)
}

/// Prefetches the items of a later bucket. Cloning an item raises its reference count atomically, and without the
/// prefetch each clone would wait for its own cache miss.
fn copy_bucket<T: Item>(buckets: &[Bucket<T>], index: usize) -> Bucket<T> {
    prefetch_items(buckets, index + 3);
    buckets[index].clone()
}

#[inline]
fn prefetch_items<T: Item>(buckets: &[Bucket<T>], index: usize) {
    if let Some(bucket) = buckets.get(index) {
        bucket.iter().for_each(|item| item.pointer().prefetch());
    }
}

/// Offers all the items, after starting to load them, and says how many were accepted.
fn offer<'a, T: Item + 'a, I: Iterator<Item = &'a T>>(
    items: impl Fn() -> I,
    accept: &mut impl FnMut(&T) -> bool,
) -> usize {
    items().for_each(|item| item.pointer().prefetch());
    let mut accepted = 0;
    for item in items() {
        if accept(item) {
            accepted += 1;
        }
    }
    accepted
}

impl<T> Part for Segment<T> {
    fn prefix(&self) -> Prefix {
        Prefix { start: self.start, depth: self.depth }
    }
}

impl<T: Item> Segment<T> {
    pub fn new(Prefix { start, depth }: Prefix, group_bits: u8, room: usize) -> Self {
        let buckets = empty_buckets(room);
        Self { buckets, marks: None, start, len: 0, depth, tag_offset: depth.max(group_bits), has_strays: false }
    }

    pub fn len(&self) -> usize {
        self.len as usize
    }

    pub fn slots(&self) -> usize {
        self.buckets.len() * SLOTS
    }

    pub fn capacity(&self) -> usize {
        capacity(self.buckets.len())
    }

    /// Strays in a segment that is nearly full are bad luck, which growing ends.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.len() >= self.capacity() || self.has_strays && self.len() * 8 >= self.slots() * 7
    }

    #[inline]
    pub fn is_sparse(&self) -> bool {
        self.len() * 4 < self.slots()
    }

    pub fn should_split(&self) -> bool {
        self.buckets.len() >= SPLIT_BUCKETS
    }

    pub fn heap_size(&self) -> usize {
        size_of_val(&*self.buckets) + if self.marks.is_some() { size_of::<Marks>() } else { 0 }
    }

    #[inline]
    pub fn tag(&self, position: u64) -> u16 {
        (position << self.tag_offset >> 48) as u16
    }

    #[inline(always)]
    pub fn find(&self, tag: u16, key: &[u8]) -> Option<(Place, &T)> {
        self.probe(tag, |item| is_same_key(item.key(), key))
    }

    #[inline(always)]
    pub fn probe<'a>(&'a self, tag: u16, mut wanted: impl FnMut(&'a T) -> bool) -> Option<(Place, &'a T)> {
        match self.candidates(tag).find(&mut wanted) {
            None if self.has_strays => self.probe_all(tag, wanted),
            found => found,
        }
    }

    #[cold]
    fn probe_all<'a>(&'a self, tag: u16, mut wanted: impl FnMut(&'a T) -> bool) -> Option<(Place, &'a T)> {
        for (index, bucket) in self.buckets.iter().enumerate() {
            for slot in bucket.slots_within(&(tag..=tag)) {
                if let Some(item) = bucket.get(slot).filter(|&item| wanted(item)) {
                    return Some((Place { bucket: index, slot }, item));
                }
            }
        }
        None
    }

    #[inline]
    pub fn with_tags(&self, tags: RangeInclusive<u16>) -> impl Iterator<Item = &T> {
        with_tags(&self.buckets, self.has_strays, tags)
    }

    #[inline(always)]
    pub fn candidates(&self, tag: u16) -> Probe<'_, T> {
        Probe::new(&self.buckets, tag)
    }

    #[inline]
    pub fn at(&self, place: Place) -> &T {
        self.buckets[place.bucket].get(place.slot).expect("the place is taken")
    }

    #[inline]
    pub fn at_mut(&mut self, place: Place) -> &mut T {
        self.buckets.element_mut(place.bucket).get_mut(place.slot).expect("the place is taken")
    }

    pub fn at_slot(&self, slot: usize) -> Option<&T> {
        self.buckets.get(slot / SLOTS)?.get(slot)
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.buckets.iter().enumerate().flat_map(|(index, bucket)| {
            prefetch_items(&self.buckets, index + 2);
            bucket.iter()
        })
    }

    /// The tags from that of `position` to the last with the same first bucket, and the position after them.
    fn scan_step(&self, position: u64) -> (RangeInclusive<u16>, u64) {
        let (first, count) = (self.tag(position), self.buckets.len());
        let [bucket, _] = choices(first, count);
        let end_of = |bucket: usize| ((bucket + 1) << 16).div_ceil(count);
        if bucket + 2 < count && count <= 1 << u16::BITS {
            let later = end_of(bucket + 1) as u16..=(end_of(bucket + 2) - 1) as u16;
            self.with_tags(later).for_each(|item| item.pointer().prefetch());
        }
        let end = end_of(bucket);
        let next =
            if end >> 16 > 0 { self.prefix().end() } else { self.start + ((end as u64) << (48 - self.tag_offset)) };
        (first..=(end - 1) as u16, next)
    }

    pub fn scan<'a>(&'a self, position: u64, visit: impl FnMut(&'a T)) -> u64 {
        let (tags, next) = self.scan_step(position);
        self.with_tags(tags).for_each(visit);
        next
    }

    pub fn scan_to_annotate(&mut self, position: u64, mut visit: impl FnMut(&mut T)) -> u64 {
        let (tags, next) = self.scan_step(position);
        let buckets = unshared(&mut self.buckets);
        buckets_of(&tags, buckets.len(), self.has_strays).for_each(|index| {
            let bucket = &mut buckets[index];
            for slot in bucket.slots_within(&tags) {
                if let Some(item) = bucket.get_mut(slot) {
                    visit(item);
                }
            }
        });
        next
    }

    /// Adds an item, whose tag is set, to a segment that is not full.
    #[inline]
    pub fn insert(&mut self, item: T) -> Place {
        self.len += 1;
        self.buckets.settle();
        self.place(item)
    }

    #[inline]
    fn place(&mut self, item: T) -> Place {
        let found = cuckoo::bucket_with_room(&mut self.buckets, item.pointer().tag(), self.has_strays);
        let bucket = found.unwrap_or_else(|| {
            self.has_strays = true;
            cuckoo::any_with_room(&self.buckets)
        });
        Place { bucket, slot: self.buckets.element_mut(bucket).push(item) }
    }

    #[inline]
    pub fn remove(&mut self, place: Place) -> T {
        self.len -= 1;
        self.buckets.element_mut(place.bucket).remove(place.slot)
    }

    /// Takes all items out.
    pub fn drain(&mut self, take: impl FnMut(T)) {
        self.len = 0;
        Bucket::drain(unshared(&mut self.buckets), take);
    }

    pub fn prefetch_items(&self) {
        (0..self.buckets.len()).for_each(|index| prefetch_items(&self.buckets, index));
    }

    /// Gives an empty segment the fewest buckets that hold `room` items, and these items, whose tags are set.
    pub fn fill(&mut self, room: usize, items: Vec<T>) {
        self.len = items.len() as u32;
        self.buckets = empty_buckets(room);
        self.has_strays = false;
        let mut filler = Filler::new(self.buckets.make_mut());
        for item in items {
            filler.add(item);
        }
        for item in filler.finish() {
            self.place(item);
        }
    }

    /// Moves the items to the fewest buckets that hold `room` of them.
    pub fn resize(&mut self, room: usize) {
        let mut old = std::mem::replace(&mut self.buckets, empty_buckets(room));
        self.has_strays = false;
        let mut filler = Filler::new(self.buckets.make_mut());
        Bucket::drain(unshared(&mut old), |item| filler.add(item));
        for item in filler.finish() {
            self.place(item);
        }
    }

    /// Joins two halves of one prefix. Their tags lose the lowest bit and gain the one that told them apart.
    pub fn merge(halves: [Self; 2]) -> Self {
        let len = halves[0].len() + halves[1].len();
        let mut merged = Self::new(Prefix { start: halves[0].start, depth: halves[0].depth - 1 }, 0, 0);
        let mut items = Vec::with_capacity(len);
        for (side, mut half) in (0..).zip(halves) {
            let retag = |tag: u16| side << 15 | tag >> 1;
            merged.copy_marks(&half, retag);
            half.drain(|mut item| {
                item.set_spare_bits(retag(item.pointer().tag()), item.pointer().flag());
                items.push(item);
            });
        }
        merged.fill(len + len / 4, items);
        merged
    }

    pub fn sample(&self, count: &mut usize, accept: &mut impl FnMut(&T) -> bool) {
        let (before, after) = self.buckets.split_at(fastrand::usize(..self.buckets.len()));
        // New items go to the end of a bucket, so only whole buckets are a fair sample.
        for bucket in after.iter().chain(before) {
            if *count == 0 {
                return;
            }
            *count = count.saturating_sub(offer(|| bucket.iter(), accept));
        }
    }

    #[cfg(test)]
    pub fn has_strays(&self) -> bool {
        self.has_strays
    }

    pub fn unshare(&mut self) {
        unshared(&mut self.buckets);
    }

    pub fn relocate(&mut self, moves: &mut Moves, mut relocate_item: impl FnMut(&mut T, &mut Moves)) {
        if let Some(marks) = &mut self.marks {
            marks.relocate(moves);
        }
        self.buckets.relocate(moves);
        let Some(buckets) = self.buckets.get_mut() else { return };
        for index in 0..buckets.len() {
            prefetch_items(buckets, index + 2);
            for item in buckets[index].iter_mut() {
                relocate_item(item, moves);
            }
        }
    }
}
