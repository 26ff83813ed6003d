//! One cache line of a table.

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

    #[inline]
    fn len(&self) -> usize {
        self.0.iter().map(|slot| usize::from(slot.is_some())).sum()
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

    pub fn drain(&mut self) -> impl Iterator<Item = T> {
        self.0.iter_mut().map_while(Option::take)
    }

    /// A bit for each slot that has this tag. All are compared at once, since a branch on each would mispredict.
    #[cfg(target_arch = "x86_64")]
    #[inline(always)]
    #[allow(unsafe_code, reason = "the compiler does not find these vector instructions")]
    fn slots_with(&self, tag: u16) -> u32 {
        use std::arch::x86_64::*;
        let word = |slot: usize| self.0[slot].as_ref().map_or(0, |item| item.pointer().word()) as i64;
        // SAFETY: SSE2 is part of x86-64, and none of these instructions touches memory.
        unsafe {
            let pair = |slot| _mm_castsi128_ps(_mm_set_epi64x(word(slot + 1), word(slot)));
            let four =
                |slot| _mm_srai_epi32(_mm_castps_si128(_mm_shuffle_ps(pair(slot), pair(slot + 2), 0b11_01_11_01)), 16);
            let equal = _mm_cmpeq_epi16(_mm_packs_epi32(four(0), four(4)), _mm_set1_epi16(tag as i16));
            _mm_movemask_epi8(_mm_packs_epi16(equal, _mm_setzero_si128())) as u32
        }
    }

    #[cfg(not(target_arch = "x86_64"))]
    #[inline(always)]
    fn slots_with(&self, tag: u16) -> u32 {
        let has_tag = |slot: usize| self.0[slot].as_ref().map_or(0, |item| item.pointer().tag()) == tag;
        (0..SLOTS).map(|slot| u32::from(has_tag(slot)) << slot).sum()
    }

    /// The items with this tag, and their slots.
    #[inline(always)]
    pub fn matches(&self, tag: u16) -> impl Iterator<Item = (usize, &T)> {
        let mut matching = self.slots_with(tag);
        std::iter::from_fn(move || {
            let slot = std::num::NonZeroU32::new(matching)?.trailing_zeros() as usize;
            matching &= matching - 1;
            Some((slot, self.get(slot)?))
        })
    }

    /// Adds an item to a bucket that is not full, and returns its slot.
    #[inline]
    pub fn push(&mut self, item: T) -> usize {
        let slot = self.len();
        self.0[slot] = Some(item);
        slot
    }

    #[inline]
    pub fn remove(&mut self, slot: usize) -> T {
        let last = self.len() - 1;
        self.0.swap(slot, last);
        self.0[last].take().expect("the slot is taken")
    }
}
