//! Strings. Numbers are kept as their text, which is as short as a binary form for most and needs no second code path.

use ruddle_heap::{HeapBytes, usable_size};

use crate::entry::{Payload, Tag};
use crate::large::Large;
use crate::value::{Inspect, value_type};
use crate::{Collection, Entry, UnixMs};

/// Longer strings get a block of their own, which renaming or giving a deadline does not copy and a snapshot shares.
const LONGEST_INLINE: usize = 4096;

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

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        match self.0.payload() {
            Payload::Inline(bytes) => bytes,
            Payload::Large(Large::String(bytes)) => bytes,
            Payload::Large(_) => unreachable!("a string holds a string"),
        }
    }

    /// Replaces the value. One of about the same size takes the old one's place without allocating.
    #[inline]
    pub fn set(&mut self, value: &[u8]) {
        self.0.set_variant(0);
        if value.len() <= LONGEST_INLINE {
            self.0.set_inline(&[value]);
        } else {
            self.0.set_large(Large::String(HeapBytes::stored(value, usable_size(value.len()))));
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

    /// The bytes for editing in place, after padding them with zeros to at least `min_len`.
    pub fn bytes_mut(&mut self, min_len: usize) -> &mut [u8] {
        self.0.set_variant(EDITED);
        let len = self.bytes().len();
        if !self.0.is_large() {
            if min_len <= LONGEST_INLINE {
                if min_len > len {
                    self.0.splice_inline(len..len, &[&[0; LONGEST_INLINE][len..min_len]]);
                }
                return self.0.inline_mut();
            }
            self.0.set_large(Large::String(HeapBytes::stored(self.bytes(), usable_size(min_len))));
        }
        let Some(Large::String(bytes)) = self.0.large_mut() else { unreachable!("a string holds a string") };
        if min_len > len {
            // Size classes grow by an eighth, which spreads the cost of copying without doubling the memory.
            bytes.reserve_exact(usable_size(min_len) - len);
            bytes.pad(min_len - len);
        }
        bytes
    }

    /// Writes `bytes` at `offset`, padding with zeros up to there.
    pub fn write_at(&mut self, offset: usize, bytes: &[u8]) {
        let end = offset + bytes.len();
        self.bytes_mut(end)[offset..end].copy_from_slice(bytes);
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
        self.bytes().len() / 16384
    }

    fn large_size(&self, _samples: usize) -> usize {
        usable_size(self.bytes().len())
    }
}
