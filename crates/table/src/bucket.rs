//! One cache line of a table.

use std::ops::RangeInclusive;

use ruddle_heap::{Aliasable, Tagged};

use super::Item;

pub(super) const SLOTS: usize = 8;

/// Eight slots, the taken ones first.
#[derive(Clone)]
#[repr(align(64))]
pub(super) struct Bucket<T>([Option<T>; SLOTS]);

#[allow(unsafe_code, reason = "no safe trait says that a type has no cell")]
// SAFETY: an item is one word, which is the address and the spare bits of its `Tagged` pointer.
unsafe impl<T: Item> Aliasable for Bucket<T> {}

impl<T: Item> Bucket<T> {
    pub fn new() -> Self {
        const { assert!(size_of::<Self>() == 64, "an item is one word") };
        Self([const { None }; SLOTS])
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.0[SLOTS - 1].is_some()
    }

    /// Bisects, without a branch.
    #[inline]
    pub fn len(&self) -> usize {
        let taken = |slot: usize| usize::from(self.0[slot].is_some());
        let mut len = 4 * taken(3);
        len += 2 * taken(len + 1);
        len + taken(len) + taken(SLOTS - 1)
    }

    #[inline]
    pub fn get(&self, slot: usize) -> Option<&T> {
        self.0[slot % SLOTS].as_ref()
    }

    #[inline]
    pub fn get_mut(&mut self, slot: usize) -> Option<&mut T> {
        self.0[slot % SLOTS].as_mut()
    }

    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.0.iter().map_while(Option::as_ref)
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.0.iter_mut().map_while(Option::as_mut)
    }

    /// Takes all items out of the buckets, one from each in turn. In that order they spread most evenly over new ones.
    #[inline(always)]
    pub fn drain(buckets: &mut [Self], mut take: impl FnMut(T)) {
        for slot in 0..SLOTS {
            for bucket in &mut *buckets {
                if let Some(item) = bucket.0[slot].take() {
                    take(item);
                }
            }
        }
    }

    /// A bit for each slot of the two buckets that has this tag. An empty slot has tag 0.
    #[inline(always)]
    pub fn slots_with(pair: [&Self; 2], tag: u16) -> u32 {
        tags::equal([pair[0].words(), pair[1].words()], tag)
    }

    /// The slots whose tags are in the range. An empty slot has tag 0.
    #[inline(always)]
    pub fn slots_within(&self, tags: &RangeInclusive<u16>) -> impl Iterator<Item = usize> + use<T> {
        let mut matching = tags::within(self.words(), *tags.start(), tags.end() - tags.start());
        std::iter::from_fn(move || {
            let slot = std::num::NonZeroU32::new(matching)?.trailing_zeros() as usize;
            matching &= matching - 1;
            Some(slot)
        })
    }

    #[inline(always)]
    fn words(&self) -> [usize; SLOTS] {
        let word = |slot: usize| self.0[slot].as_ref().map_or(0, |item| item.pointer().word());
        [word(0), word(1), word(2), word(3), word(4), word(5), word(6), word(7)]
    }

    /// Adds an item to a bucket that is not full, and returns its slot.
    #[inline]
    pub fn push(&mut self, item: T) -> usize {
        let slot = self.len();
        self.put(slot, item);
        slot
    }

    /// As [`Self::push`], for a caller that knows the first empty slot.
    #[inline]
    pub fn put(&mut self, slot: usize, item: T) {
        let empty = self.0[slot].replace(item);
        debug_assert!(empty.is_none());
        std::mem::forget(empty);
    }

    #[inline]
    pub fn remove(&mut self, slot: usize) -> T {
        let last = self.len() - 1;
        self.0.swap(slot, last);
        self.0[last].take().expect("the slot is taken")
    }
}

/// Comparing the tags of all slots at once, since a branch on each would mispredict. Each result has a bit for each slot.
#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code, reason = "the compiler does not find these vector instructions")]
mod tags {
    use std::arch::x86_64::*;

    use super::SLOTS;

    #[inline(always)]
    fn gather(words: [usize; SLOTS]) -> __m128i {
        // SAFETY: SSE2 is part of x86-64, and none of these instructions touches memory.
        unsafe {
            let pair = |slot: usize| _mm_castsi128_ps(_mm_set_epi64x(words[slot + 1] as i64, words[slot] as i64));
            let four =
                |slot| _mm_srai_epi32(_mm_castps_si128(_mm_shuffle_ps(pair(slot), pair(slot + 2), 0b11_01_11_01)), 16);
            _mm_packs_epi32(four(0), four(4))
        }
    }

    #[inline(always)]
    pub fn equal(words: [[usize; SLOTS]; 2], tag: u16) -> u32 {
        // SAFETY: as above.
        unsafe {
            let equal = |words| _mm_cmpeq_epi16(gather(words), _mm_set1_epi16(tag as i16));
            _mm_movemask_epi8(_mm_packs_epi16(equal(words[0]), equal(words[1]))) as u32
        }
    }

    #[inline(always)]
    pub fn within(words: [usize; SLOTS], first: u16, width: u16) -> u32 {
        // SAFETY: as above.
        unsafe {
            let above_first = _mm_sub_epi16(gather(words), _mm_set1_epi16(first as i16));
            let above_last = _mm_subs_epu16(above_first, _mm_set1_epi16(width as i16));
            let zero = _mm_setzero_si128();
            _mm_movemask_epi8(_mm_packs_epi16(_mm_cmpeq_epi16(above_last, zero), zero)) as u32
        }
    }
}

#[cfg(not(target_arch = "x86_64"))]
mod tags {
    use super::SLOTS;

    #[inline(always)]
    pub fn equal(words: [[usize; SLOTS]; 2], tag: u16) -> u32 {
        within(words[0], tag, 0) | within(words[1], tag, 0) << SLOTS
    }

    #[inline(always)]
    pub fn within(words: [usize; SLOTS], first: u16, width: u16) -> u32 {
        let is_within = |slot: usize| ((words[slot] >> 48) as u16).wrapping_sub(first) <= width;
        (0..SLOTS).map(|slot| u32::from(is_within(slot)) << slot).sum()
    }
}
