//! A key with its value, in one allocation.
//!
//! ```text
//! | lead | access: 3 | key | deadline: 8, if flagged | value |                                     a plain string
//! | lead | access: 3 | flags | key length: varint | key | deadline: 8, if flagged | value, or a pointer: 8 |
//! lead:  | key length of a plain string, or all ones: 6 | snapshot mark | deadline |
//! flags: | unused: 2 | variant: 2 | large | tag: 3 |
//! ```
//!
//! A plain string is one whose flags would all be 0, as those of most keys are, and whose key is short. It gains its
//! flags when one is first set.

mod large;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::sync::OnceLock;

use ruddle_heap::Thin;

use crate::extension::{AnyExtension, Related};
use crate::large::Large;
use crate::packed::{Varint, take_item};
use crate::{Kind, UnixMs};

const DEADLINE: u8 = 1;
const MARK: u8 = 1 << 1;
const KEY_LEN_SHIFT: u8 = 2;
/// In the lead, this says that the entry has flags.
const HAS_FLAGS: u8 = u8::MAX << KEY_LEN_SHIFT;
const LONGEST_PLAIN_KEY: usize = (HAS_FLAGS >> KEY_LEN_SHIFT) as usize - 1;

const TAG: u8 = 0b111;
/// Set exactly while the last eight bytes are a share of a `Shared<Large>` that the entry owns.
const LARGE: u8 = 1 << 3;
const VARIANT_SHIFT: u8 = 4;
const VARIANT: u8 = 0b11 << VARIANT_SHIFT;

/// The lead and the access bits.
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
        if flags == 0 && key.len() <= LONGEST_PLAIN_KEY {
            return Self(Thin::concat(&[&[(key.len() as u8) << KEY_LEN_SHIFT, 0, 0, 0], key, value]));
        }
        match u8::try_from(key.len()) {
            Ok(len @ ..0x80) => Self(Thin::concat(&[&[HAS_FLAGS, 0, 0, 0, flags, len], key, value])),
            _ => Self(Thin::concat(&[&[HAS_FLAGS, 0, 0, 0, flags], &Varint::len_of(key), key, value])),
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

    #[inline(always)]
    fn lead(&self) -> u8 {
        self.0[0]
    }

    #[inline]
    fn set_lead(&mut self, mask: u8, bits: u8) {
        let lead = &mut self.0[0];
        *lead = *lead & !mask | bits & mask;
    }

    #[inline(always)]
    fn is_plain(&self) -> bool {
        self.lead() < HAS_FLAGS
    }

    #[inline(always)]
    fn flags(&self) -> u8 {
        if self.is_plain() { 0 } else { self.0[HEADER] }
    }

    #[inline]
    fn set_flags(&mut self, mask: u8, bits: u8) {
        if self.is_plain() {
            if bits & mask == 0 {
                return;
            }
            self.add_flags();
        }
        let flags = &mut self.0[HEADER];
        *flags = *flags & !mask | bits & mask;
    }

    /// Gives a plain string its flags, which are all 0.
    fn add_flags(&mut self) {
        self.0.splice(HEADER..HEADER, &[&[0, self.lead() >> KEY_LEN_SHIFT]]);
        self.set_lead(HAS_FLAGS, HAS_FLAGS);
    }

    #[inline(always)]
    pub(crate) fn tag(&self) -> Tag {
        match self.flags() & TAG {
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

    /// The key, and all that follows it.
    #[inline(always)]
    fn split_at_key(&self) -> (&[u8], &[u8]) {
        let (&[lead, ..], rest) = self.0.split_first_chunk::<HEADER>().expect("an entry has a header");
        if lead < HAS_FLAGS {
            return rest.split_at(usize::from(lead >> KEY_LEN_SHIFT));
        }
        let mut rest = &rest[1..];
        (take_item(&mut rest), rest)
    }

    #[inline(always)]
    pub fn key(&self) -> &[u8] {
        self.split_at_key().0
    }

    #[inline]
    fn after_key(&self) -> &[u8] {
        self.split_at_key().1
    }

    #[inline]
    fn key_end(&self) -> usize {
        self.0.len() - self.after_key().len()
    }

    #[inline(always)]
    fn deadline_len(&self) -> usize {
        usize::from(self.lead() & DEADLINE) * size_of::<UnixMs>()
    }

    #[inline(always)]
    fn value_start(&self) -> usize {
        self.key_end() + self.deadline_len()
    }

    pub fn set_key(&mut self, key: &[u8]) {
        let (old, flags) = (HEADER..self.key_end(), self.flags());
        if flags == 0 && key.len() <= LONGEST_PLAIN_KEY {
            self.0.splice(old, &[key]);
            self.set_lead(HAS_FLAGS, (key.len() as u8) << KEY_LEN_SHIFT);
        } else {
            self.0.splice(old, &[&[flags], &Varint::len_of(key), key]);
            self.set_lead(HAS_FLAGS, HAS_FLAGS);
        }
        if let Some(value) = self.related_mut() {
            value.set_key(key);
        }
    }

    /// When the key expires.
    #[inline(always)]
    pub fn deadline(&self) -> Option<UnixMs> {
        if self.deadline_len() == 0 {
            return None;
        }
        self.after_key().first_chunk().map(|bytes| UnixMs(i64::from_ne_bytes(*bytes)))
    }

    #[inline]
    pub fn set_deadline(&mut self, deadline: Option<UnixMs>) {
        if deadline.is_none() && self.deadline_len() == 0 {
            return;
        }
        let bytes = deadline.map(|deadline| deadline.0.to_ne_bytes());
        self.0.splice(self.key_end()..self.value_start(), &[bytes.as_ref().map_or(&[], |bytes| bytes)]);
        self.set_lead(DEADLINE, if deadline.is_some() { DEADLINE } else { 0 });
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
        self.lead() & MARK != 0
    }

    #[inline]
    pub fn set_mark(&mut self, mark: bool) {
        self.set_lead(MARK, if mark { MARK } else { 0 });
    }

    #[inline]
    pub(crate) fn variant(&self) -> u8 {
        (self.flags() & VARIANT) >> VARIANT_SHIFT
    }

    #[inline]
    pub(crate) fn set_variant(&mut self, variant: u8) {
        self.set_flags(VARIANT, variant << VARIANT_SHIFT);
    }

    #[inline(always)]
    pub(crate) fn is_large(&self) -> bool {
        self.flags() & LARGE != 0
    }

    /// The value of a plain string, by the shortest way.
    #[inline(always)]
    pub(crate) fn plain_value(&self) -> Option<&[u8]> {
        self.0.get(self.plain_value_start()?..)
    }

    #[inline(always)]
    pub(crate) fn plain_value_mut(&mut self) -> Option<&mut [u8]> {
        let start = self.plain_value_start()?;
        self.0.get_mut(start..)
    }

    #[inline(always)]
    fn plain_value_start(&self) -> Option<usize> {
        self.is_plain().then(|| HEADER + usize::from(self.lead() >> KEY_LEN_SHIFT) + self.deadline_len())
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
}
