//! BITFIELD's integers: any width, at any bit offset, highest bit first.

use std::ops::Range;

use super::{byte_index, len_to_hold};

/// What becomes of a value that does not fit its field.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Overflow {
    Wrap,
    Saturate,
    Fail,
}

/// A width and a signedness whose values all fit an `i64`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FieldType {
    bits: u32,
    min: i64,
}

impl FieldType {
    pub fn signed(bits: u64) -> Option<Self> {
        (1..=64).contains(&bits).then(|| Self { bits: bits as u32, min: -1 << (bits - 1) })
    }

    pub fn unsigned(bits: u64) -> Option<Self> {
        (1..=63).contains(&bits).then_some(Self { bits: bits as u32, min: 0 })
    }

    pub fn bits(self) -> u64 {
        self.bits.into()
    }

    /// What setting a field to `value` stores. An unsigned field takes a negative value as a huge positive one.
    pub fn assign(self, value: i64, overflow: Overflow) -> Option<i64> {
        self.fit(if self.min == 0 { value.cast_unsigned().into() } else { value.into() }, overflow)
    }

    /// What adding `increment` to a field that holds `value` stores.
    pub fn add(self, value: i64, increment: i64, overflow: Overflow) -> Option<i64> {
        self.fit(i128::from(value) + i128::from(increment), overflow)
    }

    fn fit(self, value: i128, overflow: Overflow) -> Option<i64> {
        let min = i128::from(self.min);
        let nearest = value.clamp(min, min + self.mask());
        match overflow {
            Overflow::Wrap => Some(self.wrap(value)),
            Overflow::Fail if nearest != value => None,
            Overflow::Fail | Overflow::Saturate => Some(nearest as i64),
        }
    }

    /// The value of this type that has the same low bits as `value`.
    fn wrap(self, value: i128) -> i64 {
        let min = i128::from(self.min);
        (min + ((value - min) & self.mask())) as i64
    }

    fn mask(self) -> i128 {
        (1 << self.bits) - 1
    }
}

/// An integer within a string.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field {
    pub kind: FieldType,
    pub offset: u64,
}

impl Field {
    /// The length of the shortest string that holds the field.
    pub fn len_to_hold(self) -> usize {
        len_to_hold(self.offset + self.kind.bits() - 1)
    }

    /// The bytes that the field touches, and the field as it lies within those.
    pub fn window(self) -> (Range<usize>, Self) {
        (self.bytes(), Self { offset: self.offset % 8, ..self })
    }

    pub fn read(self, bytes: &[u8]) -> i64 {
        self.kind.wrap(self.load(bytes) >> self.bits_after())
    }

    /// Stores the low bits of `value`. Panics if the field reaches past the end.
    pub fn write(self, bytes: &mut [u8], value: i64) {
        let mask = self.kind.mask() << self.bits_after();
        let word = (self.load(bytes) & !mask) | ((i128::from(value) << self.bits_after()) & mask);
        let target = &mut bytes[self.bytes()];
        target.copy_from_slice(&word.to_be_bytes()[size_of::<i128>() - target.len()..]);
    }

    /// The bytes that the field touches, nine at most, as one number.
    fn load(self, bytes: &[u8]) -> i128 {
        self.bytes().fold(0, |word, index| word << 8 | i128::from(bytes.get(index).copied().unwrap_or(0)))
    }

    fn bytes(self) -> Range<usize> {
        byte_index(self.offset)..self.len_to_hold()
    }

    /// How many bits of the field's last byte follow it.
    fn bits_after(self) -> u64 {
        (self.offset + self.kind.bits()).wrapping_neg() % 8
    }
}
