//! An entry's share of a large value.
#![allow(unsafe_code, reason = "a large value's pointer is stored among the entry's bytes")]

use std::mem::ManuallyDrop;
use std::ptr::{self, NonNull};

use ruddle_heap::{Moves, Relocate, Shared, usable_size};

use super::{Entry, LARGE, Payload};
use crate::large::Large;

impl Entry {
    /// The heap bytes that a clone takes anew, which leaves out the blocks of a large value.
    pub fn own_size(&self) -> usize {
        self.0.heap_size() + if self.is_large() { usable_size(size_of::<(usize, Large)>()) } else { 0 }
    }

    #[inline(always)]
    pub(crate) fn payload(&self) -> Payload<'_> {
        match self.share() {
            // SAFETY: the entry's share keeps the value alive, and unchanged while the entry is borrowed.
            Some(share) => Payload::Large(unsafe { NonNull::<Large>::from_ref(&share).as_ref() }),
            None => Payload::Inline(&self.after_key()[self.deadline_len()..]),
        }
    }

    /// Replaces the value, inline or large, with a large one.
    pub(crate) fn set_large(&mut self, value: Large) {
        self.set_inline(&[&[0; 8]]);
        self.store_share(Shared::new(value));
    }

    /// The large value, made private to this entry first.
    #[inline]
    pub(crate) fn large_mut(&mut self) -> Option<&mut Large> {
        let mut share = self.share()?;
        let (shared, value) = (ptr::from_ref::<Large>(&share), ptr::from_mut(share.make_mut()));
        if !ptr::eq(shared, value) {
            self.store_share(ManuallyDrop::into_inner(share));
        }
        // SAFETY: the entry holds the only share, and stays borrowed exclusively.
        Some(unsafe { &mut *value })
    }

    /// Copies the blocks that the value shares with others, so that it takes the memory that it would on its own.
    pub fn unshare(&mut self) {
        if let Some(value) = self.large_mut() {
            value.unshare();
        }
    }

    /// Offers the entry's own blocks to a compaction. Returns whether there is more for [`Self::relocate_value`].
    #[inline]
    pub fn relocate(&mut self, moves: &mut Moves) -> bool {
        self.0.relocate(moves);
        let Some(mut share) = self.share() else { return false };
        share.relocate(moves);
        self.store_share(ManuallyDrop::into_inner(share));
        true
    }

    /// Offers a part of a large value to a compaction, and returns the next. The first is 0. A shared value stays.
    pub fn relocate_value(&mut self, part: usize, moves: &mut Moves) -> Option<usize> {
        self.share()?.get_mut()?.relocate(part, moves)
    }

    /// The entry's own share, which the caller must either leave alone or replace.
    #[inline(always)]
    fn share(&self) -> Option<ManuallyDrop<Shared<Large>>> {
        if !self.is_large() {
            return None;
        }
        let raw = ptr::from_ref::<[u8; 8]>(self.0.last_chunk()?).cast::<NonNull<()>>();
        // SAFETY: `LARGE` is set, so these bytes were written by `store_share`, and since then only been copied.
        Some(ManuallyDrop::new(unsafe { Shared::from_raw(raw.read_unaligned()) }))
    }

    /// Writes `share` over the last eight bytes, without releasing what they held.
    #[inline]
    fn store_share(&mut self, share: Shared<Large>) {
        self.set_flags(LARGE, LARGE);
        let raw = ptr::from_mut::<[u8; 8]>(self.0.last_chunk_mut().expect("there is room for it"));
        // SAFETY: a pointer takes eight bytes.
        unsafe { raw.cast::<NonNull<()>>().write_unaligned(share.into_raw()) };
    }

    #[inline]
    pub(super) fn release_large(&mut self) {
        if let Some(share) = self.share() {
            self.set_flags(LARGE, 0);
            drop(ManuallyDrop::into_inner(share));
        }
    }
}

impl Clone for Entry {
    fn clone(&self) -> Self {
        let mut copy = Self(self.0.clone());
        if let Some(share) = self.share() {
            copy.store_share(Shared::clone(&share));
        }
        copy
    }
}

impl Drop for Entry {
    #[inline]
    fn drop(&mut self) {
        self.release_large();
    }
}
