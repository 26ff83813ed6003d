//! Small values as bytes. Each begins with a tag, and can be stepped over without a look inside.
//!
//! ```text
//! 00..7f  a string of that length, which JSON writes without escapes
//! 80..bf  an integer from 0 to 63
//! c0..c7  an integer in 1 to 8 bytes
//! c8..cb  null, false, true; an unsigned integer in 8 bytes
//! cc..cf  a float, in the narrowest precision that holds it exactly
//! d0      any string: | length: varint | bytes |
//! e0..ef  an array or an object, whose tag is its shape: | count: 1 | size with this header: 2 | items |
//! ```
//!
//! An item of an array is a value. An item of an object is a name, packed as a string, and then a value.

use ruddle_types::packed::{Varint, take_item};

use super::number::{Number, Precision};

/// The limits of a packed value and of a run of items. They bound what a lookup scans and what a change copies.
pub const MOST_BYTES: usize = 1024;
pub const MOST_ITEMS: usize = 128;

pub const HEADER: usize = 4;

pub const SMALL_INTEGER: u8 = 0x80;
pub const INTEGER: u8 = 0xc0;
pub const NULL: u8 = 0xc8;
pub const FALSE: u8 = 0xc9;
pub const TRUE: u8 = 0xca;
pub const UNSIGNED: u8 = 0xcb;
pub const FLOAT: u8 = 0xcc;
pub const STRING: u8 = 0xd0;
pub const CONTAINER: u8 = 0xe0;

const PRECISIONS: [Precision; 4] = [Precision::F64, Precision::F32, Precision::F16, Precision::Bf16];

/// What kind of container something is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Shape(pub u8);

impl Shape {
    pub const ARRAY: Self = Self(CONTAINER);
    pub const OBJECT: Self = Self(CONTAINER | 4);
    const PRECISION: u8 = 3;
    const HOLDS_NARROW: u8 = 8;

    pub fn array_of(precision: Precision) -> Self {
        Self(CONTAINER | precision as u8)
    }

    #[inline]
    pub fn is_object(self) -> bool {
        self.0 & 4 != 0
    }

    /// An array that is not `F64` is *narrow*: it holds only floats of its precision, and at least one.
    #[inline]
    pub fn precision(self) -> Precision {
        PRECISIONS[usize::from(self.0 & Self::PRECISION)]
    }

    /// True if this is a narrow array or has one at any depth. It may stay true after that has gone.
    #[inline]
    pub fn has_narrow(self) -> bool {
        self.0 & (Self::PRECISION | Self::HOLDS_NARROW) != 0
    }

    pub fn widen(&mut self) {
        self.0 &= !Self::PRECISION;
    }

    pub fn note_narrow_child(&mut self) {
        self.0 |= Self::HOLDS_NARROW;
    }
}

/// The size of a value by its tag, or 0 where the tag does not tell.
const SIZES: [u8; 256] = {
    let (mut sizes, mut index) = ([0; 256], 0);
    while index < sizes.len() {
        sizes[index] = match index as u8 {
            len @ ..SMALL_INTEGER => 1 + len,
            SMALL_INTEGER..INTEGER | NULL | FALSE | TRUE => 1,
            tag @ INTEGER..NULL => 2 + (tag - INTEGER),
            UNSIGNED => 9,
            tag @ FLOAT..STRING => 1 + PRECISIONS[(tag - FLOAT) as usize].width() as u8,
            STRING.. => 0,
        };
        index += 1;
    }
    sizes
};

/// Takes one value off the front.
#[inline]
pub fn take<'a>(bytes: &mut &'a [u8]) -> &'a [u8] {
    #[cfg(test)]
    super::tests::VALUES_PASSED.with(|passed| passed.update(|count| count + 1));
    let size = match SIZES[usize::from(bytes[0])] {
        0 if bytes[0] == STRING => {
            let mut rest = &bytes[1..];
            take_item(&mut rest);
            bytes.len() - rest.len()
        }
        0 => u16::from_le_bytes([bytes[2], bytes[3]]).into(),
        size => size.into(),
    };
    let (value, rest) = bytes.split_at(size);
    *bytes = rest;
    value
}

/// The bytes after so many items.
#[inline]
pub fn skip(mut items: &[u8], count: usize, has_names: bool) -> &[u8] {
    for _ in 0..count << usize::from(has_names) {
        take(&mut items);
    }
    items
}

/// The position of a member among the items of an object, and its value.
#[inline]
pub fn find<'a>(mut items: &'a [u8], name: &[u8]) -> Option<(usize, &'a [u8])> {
    let mut position = 0;
    while !items.is_empty() {
        let (found, value) = (take(&mut items), take(&mut items));
        if string(found) == name {
            return Some((position, value));
        }
        position += 1;
    }
    None
}

#[inline]
pub fn string(packed: &[u8]) -> &[u8] {
    if packed[0] == STRING { take_item(&mut &packed[1..]) } else { &packed[1..] }
}

#[inline]
pub fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte))
}

#[inline]
pub fn number(packed: &[u8]) -> Number {
    let bits = little_endian(&packed[1..]);
    match packed[0] {
        tag @ ..INTEGER => Number::Integer((tag - SMALL_INTEGER).into()),
        tag @ INTEGER..NULL => {
            let unused = 8 * (7 - (tag - INTEGER));
            Number::Integer((bits << unused) as i64 >> unused)
        }
        UNSIGNED => Number::Unsigned(bits),
        tag => Number::Float(PRECISIONS[usize::from(tag - FLOAT)].decode(bits)),
    }
}

#[inline]
pub fn header(shape: Shape, count: usize, size: usize) -> [u8; HEADER] {
    let [low, high] = (size as u16).to_le_bytes();
    [shape.0, count as u8, low, high]
}

#[inline]
pub fn needs_escape(byte: u8) -> bool {
    byte < b' ' || byte == b'"' || byte == b'\\'
}

/// A caller who knows that no byte needs an escape says so with `is_plain`, which saves a look at them.
#[inline]
pub fn push_string(out: &mut Vec<u8>, bytes: &[u8], is_plain: bool) {
    if bytes.len() < SMALL_INTEGER.into() && (is_plain || !bytes.iter().copied().any(needs_escape)) {
        out.push(bytes.len() as u8);
    } else {
        out.push(STRING);
        out.extend_from_slice(&Varint::len_of(bytes));
    }
    out.extend_from_slice(bytes);
}

#[inline]
pub fn push_number(out: &mut Vec<u8>, number: Number) {
    let (tag, bits, width) = match number {
        Number::Integer(small @ 0..64) => return out.push(SMALL_INTEGER + small as u8),
        Number::Integer(number) => {
            let width = (65 - (number ^ number >> 63).leading_zeros() as usize).div_ceil(8);
            (INTEGER + width as u8 - 1, number as u64, width)
        }
        Number::Unsigned(number) => (UNSIGNED, number, 8),
        Number::Float(number) => {
            let precision = Precision::narrowest(number);
            (FLOAT + precision as u8, precision.encode(number), precision.width())
        }
    };
    out.push(tag);
    out.extend_from_slice(&bits.to_le_bytes());
    out.truncate(out.len() - (8 - width));
}
