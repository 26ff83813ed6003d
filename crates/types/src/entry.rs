//! A key with its value, in one allocation.
//!
//! ```text
//! | flags | access: 3 | key length: varint | key | deadline: 8, if flagged | inline value, or a pointer: 8 |
//! flags: | snapshot mark | variant: 2 | large | deadline | tag: 3 |
//! ```
#![allow(unsafe_code, reason = "a large value's pointer is stored among the entry's bytes")]

use std::mem::ManuallyDrop;
use std::num::NonZeroUsize;
use std::ops::Range;
use std::ptr::{self, NonNull};
use std::sync::OnceLock;

use ruddle_heap::{Moves, Relocate, Shared, Thin, usable_size};

use crate::extension::{AnyExtension, Related};
use crate::large::Large;
use crate::packed::{Varint, take_item};
use crate::{Kind, UnixMs};

const TAG: u8 = 0b111;
const DEADLINE: u8 = 1 << 3;
/// Set exactly while the last eight bytes are a share of a `Shared<Large>` that the entry owns.
const LARGE: u8 = 1 << 4;
const VARIANT_SHIFT: u8 = 5;
const VARIANT: u8 = 0b11 << VARIANT_SHIFT;
const MARK: u8 = 1 << 7;

const HEADER: usize = 4;

type AsExtension = fn(&Entry) -> &dyn AnyExtension;

/// The type of an extension's inline value, by the entry's variant. A type fills its place before it makes an entry.
pub(crate) static PACKED_EXTENSIONS: [OnceLock<AsExtension>; 4] = [const { OnceLock::new() }; 4];

#[repr(transparent)]
pub struct Entry(Thin);

/// An entry's [`Kind`] as its flags hold it. All extension types share one tag.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Tag {
    String,
    List,
    Set,
    SortedSet,
    Hash,
    Stream,
    Extension,
}

/// Where an entry's value is.
pub(crate) enum Payload<'a> {
    Inline(&'a [u8]),
    Large(&'a Large),
}

impl Entry {
    /// An entry whose inline value is `value`. Each type gives `variant`, which is below 4, its own meaning.
    #[inline]
    pub(crate) fn new(key: &[u8], tag: Tag, variant: u8, value: &[u8]) -> Self {
        let flags = tag as u8 | variant << VARIANT_SHIFT & VARIANT;
        match u8::try_from(key.len()) {
            Ok(len @ ..0x80) => Self(Thin::concat(&[&[flags, 0, 0, 0, len], key, value])),
            _ => Self(Thin::concat(&[&[flags, 0, 0, 0], &Varint::len_of(key), key, value])),
        }
    }

    #[inline]
    pub(crate) fn block(&self) -> &Thin {
        &self.0
    }

    /// Stores what a table keeps in the spare bits of the pointer.
    #[inline]
    pub(crate) fn set_pointer_bits(&mut self, tag: u16, flag: bool) {
        ruddle_heap::Tagged::set_spare_bits(&mut self.0, tag, flag);
    }

    #[inline]
    fn has(&self, flag: u8) -> bool {
        self.0[0] & flag != 0
    }

    #[inline]
    fn set_flags(&mut self, mask: u8, bits: u8) {
        self.0[0] = self.0[0] & !mask | bits & mask;
    }

    #[inline]
    pub(crate) fn tag(&self) -> Tag {
        match self.0[0] & TAG {
            0 => Tag::String,
            1 => Tag::List,
            2 => Tag::Set,
            3 => Tag::SortedSet,
            4 => Tag::Hash,
            5 => Tag::Stream,
            _ => Tag::Extension,
        }
    }

    #[inline]
    pub fn kind(&self) -> Kind {
        match self.tag() {
            Tag::String => Kind::String,
            Tag::List => Kind::List,
            Tag::Set => Kind::Set,
            Tag::SortedSet => Kind::SortedSet,
            Tag::Hash => Kind::Hash,
            Tag::Stream => Kind::Stream,
            Tag::Extension => Kind::Extension(self.extension().expect("the tag was checked").name()),
        }
    }

    /// The value, if it is of an extension type.
    #[inline]
    pub fn extension(&self) -> Option<&dyn AnyExtension> {
        if self.tag() != Tag::Extension {
            return None;
        }
        match self.payload() {
            Payload::Large(Large::Extension(boxed)) => Some(&*boxed.0),
            _ => Some(PACKED_EXTENSIONS[usize::from(self.variant())].get()?(self)),
        }
    }

    /// The value, if its type has labels or links.
    #[inline]
    pub fn related(&self) -> Option<&dyn Related> {
        self.extension()?.related()
    }

    pub fn related_mut(&mut self) -> Option<&mut dyn Related> {
        self.related()?;
        match self.large_mut()? {
            Large::Extension(boxed) => boxed.0.related_mut(),
            _ => None,
        }
    }

    #[inline]
    pub fn key(&self) -> &[u8] {
        take_item(&mut &self.0[HEADER..])
    }

    #[inline]
    fn after_key(&self) -> &[u8] {
        let mut rest = &self.0[HEADER..];
        take_item(&mut rest);
        rest
    }

    #[inline]
    fn key_end(&self) -> usize {
        self.0.len() - self.after_key().len()
    }

    #[inline]
    fn deadline_len(&self) -> usize {
        usize::from(self.0[0] & DEADLINE)
    }

    #[inline(always)]
    fn value_start(&self) -> usize {
        self.key_end() + self.deadline_len()
    }

    pub fn set_key(&mut self, key: &[u8]) {
        self.0.splice(HEADER..self.key_end(), &[&Varint::len_of(key), key]);
        if let Some(value) = self.related_mut() {
            value.set_key(key);
        }
    }

    /// When the key expires.
    #[inline(always)]
    pub fn deadline(&self) -> Option<UnixMs> {
        if !self.has(DEADLINE) {
            return None;
        }
        self.after_key().first_chunk().map(|bytes| UnixMs(i64::from_ne_bytes(*bytes)))
    }

    #[inline]
    pub fn set_deadline(&mut self, deadline: Option<UnixMs>) {
        if deadline.is_none() && !self.has(DEADLINE) {
            return;
        }
        let bytes = deadline.map(|deadline| deadline.0.to_ne_bytes());
        self.0.splice(self.key_end()..self.value_start(), &[bytes.as_ref().map_or(&[], |bytes| bytes)]);
        self.set_flags(DEADLINE, if deadline.is_some() { DEADLINE } else { 0 });
    }

    /// 24 bits in which the keyspace notes how recently or how often the key was used.
    #[inline]
    pub fn access(&self) -> u32 {
        self.0.first_chunk().map_or(0, |header| u32::from_le_bytes(*header) >> 8)
    }

    #[inline]
    pub fn set_access(&mut self, access: u32) {
        self.0[1..HEADER].copy_from_slice(&access.to_le_bytes()[..3]);
    }

    /// A bit by which the keyspace tells whether the running snapshot has seen the entry.
    #[inline]
    pub fn mark(&self) -> bool {
        self.has(MARK)
    }

    #[inline]
    pub fn set_mark(&mut self, mark: bool) {
        self.set_flags(MARK, if mark { MARK } else { 0 });
    }

    #[inline]
    pub(crate) fn variant(&self) -> u8 {
        (self.0[0] & VARIANT) >> VARIANT_SHIFT
    }

    #[inline]
    pub(crate) fn set_variant(&mut self, variant: u8) {
        self.set_flags(VARIANT, variant << VARIANT_SHIFT);
    }

    #[inline]
    pub(crate) fn is_large(&self) -> bool {
        self.has(LARGE)
    }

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

    /// The inline value. The entry must not be large.
    #[inline]
    pub(crate) fn inline_mut(&mut self) -> &mut [u8] {
        assert!(!self.is_large());
        let start = self.value_start();
        &mut self.0[start..]
    }

    /// Replaces a range of the inline value with the parts. The entry must not be large.
    #[inline]
    pub(crate) fn splice_inline(&mut self, range: Range<usize>, parts: &[&[u8]]) {
        assert!(!self.is_large());
        let start = self.value_start();
        self.0.splice(start + range.start..start + range.end, parts);
    }

    /// Replaces the value, inline or large, with an inline one.
    #[inline]
    pub(crate) fn set_inline(&mut self, parts: &[&[u8]]) {
        self.release_large();
        self.0.splice(self.value_start()..self.0.len(), parts);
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
        let value = ptr::from_mut(share.make_mut());
        self.store_share(ManuallyDrop::into_inner(share));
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
    #[inline]
    fn share(&self) -> Option<ManuallyDrop<Shared<Large>>> {
        if !self.is_large() {
            return None;
        }
        let address = NonZeroUsize::new(usize::from_ne_bytes(*self.0.last_chunk()?))?;
        // SAFETY: `LARGE` is set, so these bytes were written by `store_share`.
        Some(ManuallyDrop::new(unsafe { Shared::from_raw(NonNull::with_exposed_provenance(address)) }))
    }

    /// Writes `share` over the last eight bytes, without releasing what they held.
    #[inline]
    fn store_share(&mut self, share: Shared<Large>) {
        let start = self.0.len() - 8;
        self.0[start..].copy_from_slice(&share.into_raw().expose_provenance().get().to_ne_bytes());
        self.set_flags(LARGE, LARGE);
    }

    #[inline]
    fn release_large(&mut self) {
        if let Some(share) = self.share() {
            self.set_flags(LARGE, 0);
            drop(ManuallyDrop::into_inner(share));
        }
    }
}

const _: () = assert!(DEADLINE as usize == size_of::<UnixMs>(), "the flag doubles as the deadline's length");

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
