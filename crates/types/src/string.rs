//! Strings. Numbers are kept as their text, which is as short as a binary form for most and needs no second code path.

use std::borrow::Cow;
use std::ops::Range;

use ruddle_heap::{HeapBytes, LongBytes, usable_size};

use crate::entry::{Payload, Tag};
use crate::large::Large;
use crate::value::{Inspect, value_type};
use crate::{Collection, Entry, UnixMs};

/// Longer strings get a block of their own, which renaming or giving a deadline does not copy and a snapshot shares.
const LONGEST_INLINE: usize = 4096;

/// A longer string is not copied whole when it changes while a snapshot or a reply shares it.
const LONGEST_COPIED: usize = 128 << 10;

/// The most that [`Str::pieces`] copies at a time.
const PIECE: usize = 64 << 10;

/// Redis's limit for the `embstr` encoding, on the key and the value together.
const LONGEST_EMBEDDED: usize = 41;

/// The variant of a string that was edited in place, which Redis reports as `raw` whatever it holds.
const EDITED: u8 = 1;

/// The variant of the result of float arithmetic, which Redis never reports as `int`.
const FLOAT: u8 = 2;

/// The variant of a string that `ID.NEXT` wrote last, which is never evicted.
const ID_COUNTER: u8 = 3;

value_type! {
    /// A binary-safe string.
    Str, String
}

impl Str {
    #[inline]
    pub fn with_value(key: &[u8], value: &[u8]) -> Self {
        if value.len() <= LONGEST_INLINE {
            return Self(Entry::new(key, Tag::String, 0, value));
        }
        let mut string = Self::new(key);
        string.set(value);
        string
    }

    #[inline]
    pub fn with_deadline(key: &[u8], value: &[u8], deadline: Option<UnixMs>) -> Self {
        let mut string = Self::with_value(key, value);
        string.0.set_deadline(deadline);
        string
    }

    /// All bytes as one slice. For a long string that has changed while it is shared, that takes a copy, which
    /// [`Self::len`], [`Self::part`] and [`Self::pieces`] avoid.
    #[inline(always)]
    pub fn bytes(&self) -> &[u8] {
        self.0.plain_value().unwrap_or_else(|| self.bytes_of_any_form())
    }

    fn bytes_of_any_form(&self) -> &[u8] {
        match self.0.payload() {
            Payload::Inline(bytes) => bytes,
            Payload::Large(Large::String(bytes)) => bytes,
            Payload::Large(Large::LongString(bytes)) => bytes.whole(),
            Payload::Large(_) => unreachable!("a string holds a string"),
        }
    }

    #[inline]
    fn long(&self) -> Option<&LongBytes> {
        match self.0.payload() {
            Payload::Large(Large::LongString(bytes)) => Some(bytes),
            _ => None,
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.long().map_or_else(|| self.bytes().len(), LongBytes::len)
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// As much of `range` as the string has.
    #[inline]
    pub fn part(&self, range: Range<usize>) -> Cow<'_, [u8]> {
        let within = |len: usize| range.start.min(len)..range.end.min(len);
        match self.long() {
            Some(long) => long.part(within(long.len())),
            None => {
                let bytes = self.bytes();
                Cow::Borrowed(&bytes[within(bytes.len())])
            }
        }
    }

    /// The bytes of `range`, which lies within the string, in pieces that each come with their offset.
    pub fn pieces(&self, range: Range<usize>) -> impl Iterator<Item = (usize, Cow<'_, [u8]>)> {
        range.clone().step_by(PIECE).map(move |start| (start, self.part(start..range.end.min(start + PIECE))))
    }

    /// Replaces the value. One of about the same size takes the old one's place without allocating.
    #[inline]
    pub fn set(&mut self, value: &[u8]) {
        match self.0.plain_value_mut() {
            Some(old) if old.len() == value.len() => old.copy_from_slice(value),
            _ => self.replace(value),
        }
    }

    fn replace(&mut self, value: &[u8]) {
        self.0.set_variant(0);
        if value.len() <= LONGEST_INLINE {
            self.0.set_inline(&[value]);
        } else {
            self.0.set_large(large(HeapBytes::stored(value, usable_size(value.len()))));
        }
    }

    #[inline]
    pub fn set_integer(&mut self, number: i64) {
        self.set(itoa::Buffer::new().format(number).as_bytes());
    }

    pub fn set_float(&mut self, text: &[u8]) {
        self.set(text);
        self.0.set_variant(FLOAT);
    }

    #[inline]
    pub fn is_id_counter(&self) -> bool {
        self.0.variant() == ID_COUNTER
    }

    /// The mark lasts until the value is next changed. Only a number takes it.
    pub fn mark_as_id_counter(&mut self) {
        if ruddle_text::parse_i64(self.bytes()).is_some() {
            self.0.set_variant(ID_COUNTER);
        }
    }

    /// Replaces the value with bytes that were computed rather than given, which Redis reports as `raw`.
    pub fn set_raw(&mut self, value: &[u8]) {
        self.set(value);
        self.0.set_variant(EDITED);
    }

    /// As [`Self::set_raw`], without a copy of long bytes.
    pub fn take_raw(&mut self, value: HeapBytes) {
        if value.len() <= LONGEST_INLINE {
            self.0.set_inline(&[&value]);
        } else {
            self.0.set_large(large(value));
        }
        self.0.set_variant(EDITED);
    }

    /// All bytes for editing in place, after padding them with zeros to at least `min_len`.
    pub fn bytes_mut(&mut self, min_len: usize) -> &mut [u8] {
        self.0.set_variant(EDITED);
        let len = self.len();
        if !self.0.is_large() && min_len <= LONGEST_INLINE {
            if min_len > len {
                self.0.splice_inline(len..len, &[&[0; LONGEST_INLINE][len..min_len]]);
            }
            return self.0.inline_mut();
        }
        if !self.0.is_large() || len <= LONGEST_COPIED && min_len > LONGEST_COPIED {
            let mut bytes = HeapBytes::stored(self.bytes(), usable_size(min_len));
            bytes.pad_to(min_len);
            self.0.set_large(large(bytes));
        }
        match self.0.large_mut() {
            Some(Large::String(bytes)) => {
                bytes.pad_to(min_len);
                bytes
            }
            Some(Large::LongString(bytes)) => bytes.whole_mut(min_len),
            _ => unreachable!("a string holds a string"),
        }
    }

    /// Writes `bytes` at `offset`, padding with zeros up to there.
    pub fn write_at(&mut self, offset: usize, bytes: &[u8]) {
        if let Some(Large::LongString(long)) = self.0.large_mut() {
            long.write_at(offset, bytes);
            self.0.set_variant(EDITED);
        } else {
            let end = offset + bytes.len();
            self.bytes_mut(end)[offset..end].copy_from_slice(bytes);
        }
    }
}

fn large(bytes: HeapBytes) -> Large {
    if bytes.len() > LONGEST_COPIED { Large::LongString(LongBytes::new(bytes)) } else { Large::String(bytes) }
}

/// A string that arrives in pieces.
pub struct Arriving {
    bytes: HeapBytes,
    /// It may be a lie, so memory is taken in proportion to what has arrived.
    announced_len: usize,
}

impl Arriving {
    pub fn new(announced_len: usize) -> Self {
        Self { bytes: HeapBytes::with_capacity(0), announced_len }
    }

    pub fn extend(&mut self, piece: &[u8]) {
        let (len, needed) = (self.bytes.len(), self.bytes.len() + piece.len());
        if needed > self.bytes.capacity() {
            self.bytes.reserve_exact(usable_size(self.announced_len.clamp(needed, needed * 8)) - len);
        }
        self.bytes.extend_from_slice(piece);
    }

    pub fn finish(self, key: &[u8]) -> Str {
        if self.bytes.len() <= LONGEST_INLINE {
            return Str::with_value(key, &self.bytes);
        }
        let mut string = Str::new(key);
        string.0.set_large(large(self.bytes));
        string
    }
}

impl Collection for Str {
    fn new(key: &[u8]) -> Self {
        Self(Entry::new(key, Tag::String, 0, &[]))
    }
}

impl Inspect for Str {
    fn encoding(&self) -> &'static str {
        match self.0.variant() {
            _ if self.0.is_large() => "raw",
            0 | ID_COUNTER if ruddle_text::parse_i64(self.bytes()).is_some() => "int",
            0 | FLOAT if self.0.key().len() + self.bytes().len() <= LONGEST_EMBEDDED => "embstr",
            _ => "raw",
        }
    }

    fn is_exhausted(&self) -> bool {
        false
    }

    /// Unmapping a page costs about as much as freeing a few small blocks.
    fn free_effort(&self) -> usize {
        self.len() / 16384
    }

    fn large_size(&self, _samples: usize) -> usize {
        usable_size(self.len())
    }
}
