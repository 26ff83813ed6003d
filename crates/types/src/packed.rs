//! The building blocks of packed byte strings: variable-length numbers, and items that begin with their length.

use std::ops::Deref;

use foldhash::{HashSet, HashSetExt};

/// A number in LEB128: seven bits to a byte, lowest first, the top bit set on all bytes but the last.
#[derive(Clone, Copy)]
pub struct Varint {
    bytes: [u8; 10],
    len: u8,
}

impl Varint {
    #[inline]
    pub fn new(mut number: u64) -> Self {
        let (mut bytes, mut last) = ([0; 10], 0);
        while number >= 0x80 {
            bytes[last] = number as u8 | 0x80;
            number >>= 7;
            last += 1;
        }
        bytes[last] = number as u8;
        Self { bytes, len: last as u8 + 1 }
    }

    /// The prefix of an item.
    #[inline]
    pub fn len_of(item: &[u8]) -> Self {
        Self::new(item.len() as u64)
    }

    /// Takes a number off the front of `bytes`, which we wrote ourselves.
    #[inline]
    pub fn take(bytes: &mut &[u8]) -> u64 {
        match **bytes {
            [byte @ ..0x80, ref rest @ ..] => {
                *bytes = rest;
                byte.into()
            }
            _ => Self::take_long(bytes),
        }
    }

    #[inline]
    fn take_long(bytes: &mut &[u8]) -> u64 {
        let (mut number, mut shift) = (0, 0);
        loop {
            let byte = bytes[0];
            *bytes = &bytes[1..];
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return number;
            }
            shift += 7;
        }
    }
}

impl Deref for Varint {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.bytes[..usize::from(self.len)]
    }
}

/// Appends the length of `item` and its bytes.
#[inline]
pub(crate) fn push_item(bytes: &mut Vec<u8>, item: &[u8]) {
    match item.len() {
        len @ ..0x80 => bytes.push(len as u8),
        _ => bytes.extend_from_slice(&Varint::len_of(item)),
    }
    bytes.extend_from_slice(item);
}

/// Takes a length and that many bytes off the front of `bytes`.
#[inline]
pub fn take_item<'a>(bytes: &mut &'a [u8]) -> &'a [u8] {
    let len = Varint::take(bytes) as usize;
    let (item, rest) = bytes.split_at(len);
    *bytes = rest;
    item
}

/// Whether no item is there twice.
pub(crate) fn are_distinct<'a>(mut items: impl ExactSizeIterator<Item = &'a [u8]> + Clone) -> bool {
    /// So few are compared sooner than hashed.
    const FEW: usize = 8;
    if items.len() > FEW {
        let mut seen = HashSet::with_capacity(items.len());
        return items.all(|item| seen.insert(item));
    }
    while let Some(item) = items.next() {
        if items.clone().any(|other| is_same(other, item)) {
            return false;
        }
    }
    true
}

/// Items often share a prefix, so their last bytes tell most apart without a call to compare them.
#[inline]
pub fn is_same(one: &[u8], other: &[u8]) -> bool {
    one.last() == other.last() && one == other
}

/// How large a collection may be while it is packed: Redis's `*-max-listpack-entries` and `*-max-listpack-value`.
#[derive(Clone, Copy, Debug)]
pub struct PackLimits {
    pub entries: usize,
    pub item_len: usize,
}

/// The bytes that an item would take in one of Redis's listpacks, some of whose limits clients can observe.
#[inline]
pub(crate) fn listpack_size(item: &[u8]) -> usize {
    if let Some(number) = ruddle_text::parse_i64(item) {
        return listpack_integer_size(number);
    }
    let size = item.len() + 1 + usize::from(item.len() >= 1 << 6) + 3 * usize::from(item.len() >= 1 << 12);
    size + Varint::new(size as u64).len()
}

#[inline]
pub(crate) fn listpack_integer_size(number: i64) -> usize {
    match number {
        0..=127 => 2,
        -0x1000..0x1000 => 3,
        -0x8000..0x8000 => 4,
        -0x80_0000..0x80_0000 => 5,
        -0x8000_0000..0x8000_0000 => 6,
        _ => 10,
    }
}
