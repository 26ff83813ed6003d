//! Where the items of a segment lie: each in one of the two buckets that its tag chooses.
//!
//! The first choice rises with the tag. The second does too, but goes round the buckets five times. So a range of tags
//! lies in two runs of buckets, and yet a few moves lead from any bucket to any other. A new item takes the emptier of
//! its buckets, and if both are full, others make room by moving to their other choice. That fills 15 slots in 16, while a
//! lookup reads two cache lines, both at once. Since the tag alone gives the buckets, no move reads an item.
//!
//! Items that crowd into a few tags, which chance does not bring about, may find no room. They become *strays*, which lie
//! anywhere, and their segment is then searched whole.

use std::hint::select_unpredictable;
use std::ops::RangeInclusive;

use ruddle_heap::{SharedSlice, Tagged, prefetch};

use super::Item;
use super::bucket::{Bucket, SLOTS};

const ROUNDS: u16 = 5;

/// The most items that move to make room for one.
const MOST_MOVES: usize = 3;

/// A bucket and a slot in it, valid until the segment next gains or loses an item.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub bucket: usize,
    pub slot: usize,
}

/// The buckets, out of `count`, in which an item may lie. They can be the same.
#[inline(always)]
pub(super) fn choices(tag: u16, count: usize) -> [usize; 2] {
    [(usize::from(tag) * count) >> 16, (usize::from(tag.wrapping_mul(ROUNDS)) * count) >> 16]
}

/// The two buckets in which to look for a key.
pub struct Probe<'a, T> {
    buckets: [&'a Bucket<T>; 2],
    indices: [usize; 2],
    tag: u16,
}

impl<T> Copy for Probe<'_, T> {}

impl<T> Clone for Probe<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<'a, T: Item> Probe<'a, T> {
    #[inline(always)]
    pub(super) fn new(buckets: &'a [Bucket<T>], tag: u16) -> Self {
        let indices = choices(tag, buckets.len());
        Self { buckets: [&buckets[indices[0]], &buckets[indices[1]]], indices, tag }
    }

    #[inline(always)]
    pub(super) fn prefetch(self) {
        prefetch(self.buckets[0]);
        prefetch(self.buckets[1]);
    }

    /// The first item whose tag fits, found without reading any item.
    #[inline(always)]
    pub fn likely_item(self) -> Option<&'a T> {
        self.find(|_| true).map(|(_, item)| item)
    }

    /// The first wanted item whose tag fits.
    #[inline(always)]
    pub(super) fn find(self, mut wanted: impl FnMut(&'a T) -> bool) -> Option<(Place, &'a T)> {
        let mut matching = Bucket::slots_with(self.buckets, self.tag);
        while matching != 0 {
            let slot = matching.trailing_zeros() as usize;
            if let Some(item) = select_unpredictable(slot < SLOTS, self.buckets[0], self.buckets[1]).get(slot)
                && wanted(item)
            {
                let bucket = select_unpredictable(slot < SLOTS, self.indices[0], self.indices[1]);
                return Some((Place { bucket, slot: slot % SLOTS }, item));
            }
            matching &= matching - 1;
        }
        None
    }
}

/// The buckets, out of `count`, in which items with these tags lie unless they are strays. Each comes once.
#[inline]
pub(super) fn buckets_of(tags: &RangeInclusive<u16>, count: usize) -> impl Iterator<Item = usize> + use<> {
    let [first, mut second] = choices(*tags.start(), count);
    let run_len = |rounds: u16| {
        let unwrapped = |tag: u16| (usize::from(tag) * usize::from(rounds) * count) >> 16;
        count.min(unwrapped(*tags.end()) - unwrapped(*tags.start()) + 1)
    };
    let firsts = first..first + run_len(1);
    let seconds = (0..run_len(ROUNDS)).map(move |_| {
        let next = if second + 1 == count { 0 } else { second + 1 };
        std::mem::replace(&mut second, next)
    });
    firsts.clone().chain(seconds.filter(move |bucket| !firsts.contains(bucket)))
}

/// A bucket for this tag that has room, which other items may have to make. Where there are strays, that would mostly fail.
#[inline]
pub(super) fn bucket_with_room<T: Item>(
    buckets: &mut SharedSlice<Bucket<T>>,
    tag: u16,
    has_strays: bool,
) -> Option<usize> {
    let [first, second] = choices(tag, buckets.len());
    let emptier = select_unpredictable(buckets[second].len() < buckets[first].len(), second, first);
    if !buckets[emptier].is_full() {
        return Some(emptier);
    }
    if has_strays { None } else { free_one_of(buckets, [first, second]) }
}

/// Tries the fewest moves first. The moves that succeed thus never pass a bucket twice.
#[inline(never)]
fn free_one_of<T: Item>(buckets: &mut SharedSlice<Bucket<T>>, full: [usize; 2]) -> Option<usize> {
    let by_one_move = full.into_iter().find(|&bucket| move_one_out(buckets, bucket));
    by_one_move
        .or_else(|| (2..=MOST_MOVES).find_map(|moves| full.into_iter().find(|&it| free_slot(buckets, it, moves))))
}

/// The choice of the item in a slot other than the bucket that it lies in, unless both are that one.
#[inline(always)]
fn other_choice<T: Item>(buckets: &[Bucket<T>], bucket: usize, slot: usize) -> usize {
    let tag = buckets[bucket].get(slot).map_or(0, |item| item.pointer().tag());
    let [first, second] = choices(tag, buckets.len());
    select_unpredictable(first == bucket, second, first)
}

/// Moves an item out of a full bucket, if its other one has room. Those are all read at once, without a branch on each.
#[inline]
fn move_one_out<T: Item>(buckets: &mut SharedSlice<Bucket<T>>, bucket: usize) -> bool {
    let mut movable = 0u32;
    for slot in 0..SLOTS {
        movable |= u32::from(!buckets[other_choice(buckets, bucket, slot)].is_full()) << slot;
    }
    if movable != 0 {
        let slot = movable.trailing_zeros() as usize;
        let other = other_choice(buckets, bucket, slot);
        let item = buckets.element_mut(bucket).remove(slot);
        buckets.element_mut(other).push(item);
    }
    movable != 0
}

/// Moves an item out of a full bucket, in `moves` moves, where fewer have failed. Changes nothing if it fails too.
fn free_slot<T: Item>(buckets: &mut SharedSlice<Bucket<T>>, bucket: usize, moves: usize) -> bool {
    if moves == 1 {
        return move_one_out(buckets, bucket);
    }
    for slot in 0..SLOTS {
        let other = other_choice(buckets, bucket, slot);
        if other != bucket && free_slot(buckets, other, moves - 1) {
            let item = buckets.element_mut(bucket).remove(slot);
            buckets.element_mut(other).push(item);
            return true;
        }
    }
    false
}

/// A bucket for a stray, among buckets that are not all full.
pub(super) fn any_with_room<T: Item>(buckets: &[Bucket<T>]) -> usize {
    buckets.iter().position(|bucket| !bucket.is_full()).expect("a segment grows before it overflows")
}

/// Fills empty buckets. Most items find room at once, and their lengths are quicker to count than to read.
pub(super) struct Filler<'a, T> {
    buckets: &'a mut [Bucket<T>],
    lens: Vec<u8>,
    left_over: Vec<T>,
}

impl<'a, T: Item> Filler<'a, T> {
    #[inline(always)]
    pub fn new(buckets: &'a mut [Bucket<T>]) -> Self {
        Self { lens: vec![0; buckets.len()], buckets, left_over: Vec::with_capacity(4 * SLOTS) }
    }

    #[inline(always)]
    pub fn add(&mut self, item: T) {
        let lens = &mut self.lens[..self.buckets.len()];
        let [first, second] = choices(item.pointer().tag(), lens.len());
        let (first, second) = ((first, lens[first]), (second, lens[second]));
        let (emptier, len) = select_unpredictable(second.1 < first.1, second, first);
        if usize::from(len) < SLOTS {
            lens[emptier] = len + 1;
            self.buckets[emptier].put(len.into(), item);
        } else {
            self.left_over.push(item);
        }
    }

    /// The items for which others have to make room.
    #[inline(always)]
    pub fn finish(self) -> Vec<T> {
        self.left_over
    }
}
