//! When Redis would keep a list as one listpack. This decides the name of the encoding, and nothing about storage.

use ruddle_text::parse_i64;

/// The bytes of a listpack without elements.
const OVERHEAD: usize = 7;

/// Redis's cap on the size of a listpack that is limited by count.
const SAFE_BYTES: usize = 8192;

/// The settings for lists.
#[derive(Clone, Copy, Debug)]
pub struct ListLimit {
    /// `list-max-listpack-size`: a number of elements, or -1 to -5 for 4 to 64 KB.
    pub size: i64,
    /// `list-compress-depth`: how many blocks at each end are not compressed. With 0, none is.
    pub compress_depth: usize,
}

impl ListLimit {
    pub const DEFAULT: Self = Self { size: -2, compress_depth: 0 };

    /// The most elements, and the most bytes that they may weigh.
    #[inline]
    pub(crate) fn to_stay(self) -> (usize, usize) {
        match self.size {
            ..0 => (usize::MAX, self.bytes() - OVERHEAD),
            count => (count.max(1) as usize, SAFE_BYTES - OVERHEAD),
        }
    }

    /// The same for a quicklist to become a listpack again, which takes shrinking to half the limit.
    #[inline]
    pub(crate) fn to_return(self) -> (usize, usize) {
        match self.size {
            ..0 => (usize::MAX, self.bytes() / 2 - OVERHEAD),
            count => (count as usize / 2, SAFE_BYTES - OVERHEAD),
        }
    }

    #[inline]
    fn bytes(self) -> usize {
        2048 << self.size.unsigned_abs().min(5)
    }
}

/// The bytes that an element takes in a listpack. This is at most twice what it takes in a chain.
#[inline]
pub(crate) fn weight(element: &[u8]) -> usize {
    let encoded = match (parse_i64(element), element.len()) {
        (Some(0..128), _) => 1,
        (Some(-0x1000..0x1000), _) => 2,
        (Some(-0x8000..0x8000), _) => 3,
        (Some(-0x80_0000..0x80_0000), _) => 4,
        (Some(-0x8000_0000..0x8000_0000), _) => 5,
        (Some(_), _) => 9,
        (None, len @ ..64) => len + 1,
        (None, len @ ..4096) => len + 2,
        (None, len) => len + 5,
    };
    encoded + encoded.ilog2() as usize / 7 + 1
}
