//! The part of a table whose positions share a prefix: buckets with linear probing, and deadline marks.
//!
//! An item lies in the bucket that its tag points to or, if that is full, in the next that has room. Removal moves
//! displaced items back, so there are no tombstones and a search ends at the first bucket with room. Since the tag
//! alone gives the bucket, neither that nor resizing reads the items.

use std::ops::RangeInclusive;

use ruddle_heap::{Heap, HeapBox, Moves, Relocate, SharedSlice, Tagged, prefetch};

use super::Item;
use super::bucket::{Bucket, SLOTS};
use crate::UnixMs;

/// A segment of this many buckets splits rather than grows.
const SPLIT_BUCKETS: usize = 128;

/// At most 7 slots in 8 are used, so some bucket always has room.
const LOAD: usize = SLOTS - 1;

const LAST_MARK: UnixMs = UnixMs(i64::MAX - 1);

const MARKS: usize = 64;
const TAGS_PER_MARK: usize = (1 << 16) / MARKS;

/// A bucket and a slot in it, valid until the segment next gains or loses an item.
#[derive(Clone, Copy)]
pub(super) struct Place {
    bucket: usize,
    slot: usize,
}

/// Lower bounds for the times at which items are due: over all, and for each range of tags.
#[derive(Clone)]
struct Marks {
    earliest: UnixMs,
    ranges: [UnixMs; MARKS],
}

#[derive(Clone)]
pub(super) struct Segment<T> {
    buckets: SharedSlice<Bucket<T>>,
    marks: Option<HeapBox<Marks>>,
    /// The first position of the segment. All its positions share their top `depth` bits with it.
    pub start: u64,
    len: u32,
    pub depth: u8,
    /// How many bits of a position come before the tag: `depth`, or all those of the group if they are more.
    tag_offset: u8,
}

/// The smallest number of buckets for `len` items, among four sizes to each doubling.
fn buckets_for(len: usize) -> usize {
    let needed = len.div_ceil(LOAD).max(1);
    needed.next_multiple_of(1 << (needed | 4).ilog2() >> 2)
}

#[inline]
fn home(tag: u16, buckets: usize) -> usize {
    (usize::from(tag) * buckets) >> 16
}

#[inline]
fn next(bucket: usize, buckets: usize) -> usize {
    if bucket + 1 == buckets { 0 } else { bucket + 1 }
}

#[inline]
fn bucket_with_room<T: Item>(buckets: &[Bucket<T>], item: &T) -> usize {
    let mut bucket = home(item.pointer().tag(), buckets.len());
    while buckets[bucket].is_full() {
        bucket = next(bucket, buckets.len());
    }
    bucket
}

/// The buckets in which items with these tags can lie.
fn buckets_of<T: Item>(buckets: &[Bucket<T>], tags: &RangeInclusive<u16>) -> impl Iterator<Item = usize> + use<T> {
    let count = buckets.len();
    let (first, last) = (home(*tags.start(), count), home(*tags.end(), count));
    let from = |start: usize| (start..count).chain(0..start);
    let overflow = from(last).take_while(|&bucket| buckets[bucket].is_full()).count();
    from(first).take(last - first + 1 + overflow)
}

fn with_tags<T: Item>(buckets: &[Bucket<T>], tags: RangeInclusive<u16>) -> impl Iterator<Item = &T> {
    let items = buckets_of(buckets, &tags).flat_map(|bucket| buckets[bucket].iter());
    items.filter(move |item| tags.contains(&item.pointer().tag()))
}

fn tags_of_range(range: usize) -> RangeInclusive<u16> {
    (range * TAGS_PER_MARK) as u16..=((range + 1) * TAGS_PER_MARK - 1) as u16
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

impl<T: Item> Segment<T> {
    pub fn new(start: u64, depth: u8, group_bits: u8, room: usize) -> Self {
        let buckets = SharedSlice::from_fn(buckets_for(room), |_| Bucket::new());
        Self { buckets, marks: None, start, len: 0, depth, tag_offset: depth.max(group_bits) }
    }

    pub fn len(&self) -> usize {
        self.len as usize
    }

    pub fn slots(&self) -> usize {
        self.buckets.len() * SLOTS
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.len() >= self.buckets.len() * LOAD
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

    /// The position after the segment's last, which is 0 for the last segment.
    pub fn end(&self) -> u64 {
        (self.start | u64::MAX >> self.depth).wrapping_add(1)
    }

    #[inline(always)]
    pub fn find(&self, tag: u16, key: &[u8]) -> Option<(Place, &T)> {
        self.probe(tag, |item| item.key() == key)
    }

    #[inline(always)]
    pub fn probe<'a>(&'a self, tag: u16, mut wanted: impl FnMut(&'a T) -> bool) -> Option<(Place, &'a T)> {
        let buckets = &*self.buckets;
        let mut bucket = home(tag, buckets.len());
        loop {
            for (slot, item) in buckets[bucket].matches(tag) {
                if wanted(item) {
                    return Some((Place { bucket, slot }, item));
                }
            }
            if !buckets[bucket].is_full() {
                return None;
            }
            bucket = next(bucket, buckets.len());
        }
    }

    #[inline]
    pub fn prefetch_bucket(&self, tag: u16) {
        let bucket = self.buckets.as_ptr().wrapping_add(home(tag, self.buckets.len()));
        prefetch(bucket);
        prefetch(bucket.wrapping_add(1));
    }

    #[inline]
    pub fn likely_item(&self, tag: u16) -> Option<&T> {
        self.probe(tag, |_| true).map(|(_, item)| item)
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

    /// The tags from that of `position` to the end of its bucket, and the position after them.
    fn scan_step(&self, position: u64) -> (RangeInclusive<u16>, u64) {
        let (first, count) = (self.tag(position), self.buckets.len());
        let bucket = home(first, count);
        prefetch_items(&self.buckets, bucket + 2);
        let end = ((bucket + 1) << 16).div_ceil(count);
        let next = if bucket + 1 == count { self.end() } else { self.start + ((end as u64) << (48 - self.tag_offset)) };
        (first..=(end - 1) as u16, next)
    }

    pub fn scan<'a>(&'a self, position: u64, visit: impl FnMut(&'a T)) -> u64 {
        let (tags, next) = self.scan_step(position);
        with_tags(&self.buckets, tags).for_each(visit);
        next
    }

    pub fn scan_to_annotate(&mut self, position: u64, mut visit: impl FnMut(&mut T)) -> u64 {
        let (tags, next) = self.scan_step(position);
        let buckets = unshared(&mut self.buckets);
        for bucket in buckets_of(buckets, &tags) {
            buckets[bucket].iter_mut().filter(|item| tags.contains(&item.pointer().tag())).for_each(&mut visit);
        }
        next
    }

    /// Adds an item, whose tag is set, to a segment that is not full.
    #[inline]
    pub fn insert(&mut self, item: T) -> Place {
        self.len += 1;
        let bucket = bucket_with_room(&self.buckets, &item);
        Place { bucket, slot: self.buckets.element_mut(bucket).push(item) }
    }

    pub fn remove(&mut self, place: Place) -> T {
        self.len -= 1;
        let buckets = &mut self.buckets;
        let count = buckets.len();
        let distance = |from: usize, to: usize| if to >= from { to - from } else { to + count - from };
        let (mut hole, mut bucket) = (place.bucket, place.bucket);
        let mut was_full = buckets[hole].is_full();
        let removed = buckets.element_mut(hole).remove(place.slot);
        while was_full {
            bucket = next(bucket, count);
            was_full = buckets[bucket].is_full();
            let passed_hole = |item: &T| distance(home(item.pointer().tag(), count), bucket) >= distance(hole, bucket);
            let displaced = buckets[bucket].iter().position(passed_hole);
            if let Some(slot) = displaced {
                let item = buckets.element_mut(bucket).remove(slot);
                buckets.element_mut(hole).push(item);
                hole = bucket;
            }
        }
        removed
    }

    /// Takes all items out.
    pub fn drain(&mut self) -> impl Iterator<Item = T> {
        self.len = 0;
        unshared(&mut self.buckets).iter_mut().flat_map(Bucket::drain)
    }

    /// Moves the items to the fewest buckets that hold `room` of them.
    pub fn resize(&mut self, room: usize) {
        let mut buckets = SharedSlice::from_fn(buckets_for(room), |_| Bucket::new());
        let new = buckets.make_mut();
        for item in unshared(&mut self.buckets).iter_mut().flat_map(Bucket::drain) {
            new[bucket_with_room(new, &item)].push(item);
        }
        self.buckets = buckets;
    }

    /// Joins two halves of one prefix. Their tags lose the lowest bit and gain the one that told them apart.
    pub fn merge(halves: [Self; 2]) -> Self {
        let len = halves[0].len() + halves[1].len();
        let mut merged = Self::new(halves[0].start, halves[0].depth - 1, 0, len + len / 4);
        for (side, mut half) in (0..).zip(halves) {
            let retag = |tag: u16| side << 15 | tag >> 1;
            let ranges = half.marks.iter().flat_map(|marks| marks.ranges.iter().enumerate());
            for (range, &due) in ranges.filter(|(_, due)| **due != UnixMs::MAX) {
                merged.mark(retag((range * TAGS_PER_MARK) as u16), due);
            }
            for mut item in half.drain() {
                item.set_spare_bits(retag(item.pointer().tag()), item.pointer().flag());
                merged.insert(item);
            }
        }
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

    /// Clears the marks that turn out to have no item left, so that the next search skips them.
    pub fn sample_timed(&mut self, count: &mut usize, accept: &mut impl FnMut(&T) -> bool) {
        let Some(marks) = &mut self.marks else { return };
        let first = fastrand::usize(..MARKS);
        for range in (first..MARKS).chain(0..first) {
            if *count == 0 {
                return;
            }
            if marks.ranges[range] != UnixMs::MAX {
                let timed = || with_tags(&self.buckets, tags_of_range(range)).filter(|item| item.pointer().flag());
                if timed().next().is_none() {
                    marks.ranges[range] = UnixMs::MAX;
                }
                *count = count.saturating_sub(offer(timed, accept));
            }
        }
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

    /// Notes that an item with this tag is due at `due`.
    pub fn mark(&mut self, tag: u16, due: UnixMs) {
        let marks = self.marks.get_or_insert_with(|| {
            HeapBox::new_in(Marks { earliest: UnixMs::MAX, ranges: [UnixMs::MAX; MARKS] }, Heap)
        });
        let range = &mut marks.ranges[usize::from(tag) / TAGS_PER_MARK];
        // `UnixMs::MAX` marks a range as empty, so a real time must stay below it.
        let due = due.min(LAST_MARK);
        *range = due.min(*range);
        marks.earliest = due.min(marks.earliest);
    }

    pub fn earliest(&self) -> UnixMs {
        self.marks.as_ref().map_or(UnixMs::MAX, |marks| marks.earliest)
    }

    /// Reports the items that are past due and makes the marks it followed exact. Returns false if `limit` ran out.
    pub fn sweep(&mut self, now: UnixMs, limit: &mut usize, report: &mut impl FnMut(&T)) -> bool {
        let Some(marks) = self.marks.as_mut().filter(|marks| marks.earliest.is_past(now)) else { return true };
        for (range, mark) in marks.ranges.iter_mut().enumerate().filter(|(_, mark)| mark.is_past(now)) {
            if *limit == 0 {
                return false;
            }
            let tags = tags_of_range(range);
            let timed = || with_tags(&self.buckets, tags.clone()).filter(|item| item.pointer().flag());
            timed().for_each(|item| item.pointer().prefetch());
            *mark = UnixMs::MAX;
            for item in timed() {
                let due = item.due().map_or(UnixMs::MAX, |due| due.min(LAST_MARK));
                *mark = due.min(*mark);
                *limit = limit.saturating_sub(1);
                if due.is_past(now) {
                    report(item);
                }
            }
            // A mark that has outlived its items takes a look too.
            *limit = limit.saturating_sub(usize::from(*mark == UnixMs::MAX));
        }
        marks.earliest = marks.ranges.into_iter().min().unwrap_or(UnixMs::MAX);
        if marks.earliest == UnixMs::MAX {
            self.marks = None;
        }
        true
    }
}
