//! A few neighbouring elements in one allocation, however far apart their indexes are.
//!
//! ```text
//! block:  | record | record | ... |        in the order of their indexes
//! record: | index less the block's base | length | value |        both numbers are varints
//! ```
//!
//! A block is never changed. A write makes a new one, so a snapshot can go on sharing the old.

use std::ops::{Range, RangeInclusive};

use ruddle_heap::{Moves, SharedThin};
use ruddle_types::packed::{Varint, take_item};

/// These bound the scan that finds an element, and the bytes that a write copies. A longer value has a block to itself.
const MOST_ELEMENTS: usize = if cfg!(test) { 4 } else { 32 };
const MOST_BYTES: usize = if cfg!(test) { 64 } else { 1024 };

/// An index and a value.
pub type Element<'a> = (u64, &'a [u8]);

/// Its base is kept by its owner, and is at most its first index.
#[derive(Clone)]
pub struct Block(SharedThin);

/// Where the elements of a range of indexes lie in a block, or would lie.
pub struct Span {
    bytes: Range<usize>,
    /// How many elements lie before the range, and how many inside it.
    before: usize,
    pub inside: usize,
}

/// A block that is being filled from left to right.
pub struct Draft {
    base: u64,
    bytes: Vec<u8>,
    count: usize,
}

impl Draft {
    pub fn new(base: u64) -> Self {
        Self { base, bytes: Vec::with_capacity(MOST_BYTES), count: 0 }
    }

    pub fn continuing(base: u64, block: &Block) -> Self {
        let mut draft = Self { count: block.iter(base).count(), ..Self::new(base) };
        draft.bytes.extend_from_slice(&block.0);
        draft
    }

    /// Adds an element behind the others, if it fits.
    #[inline]
    pub fn try_push(&mut self, (index, value): Element) -> bool {
        let head = [Varint::new(index - self.base), Varint::len_of(value)];
        let len = self.bytes.len() + head[0].len() + head[1].len() + value.len();
        let fits = self.count < MOST_ELEMENTS && len <= MOST_BYTES;
        if fits {
            head.iter().flat_map(|number| number.iter()).for_each(|&byte| self.bytes.push(byte));
            self.bytes.extend_from_slice(value);
            self.count += 1;
        }
        fits
    }

    pub fn finish(self) -> (u64, Block) {
        (self.base, Block(SharedThin::concat(&[&self.bytes])))
    }
}

impl Block {
    /// Packs ordered elements into as many blocks as they need, and gives each with its base.
    pub fn pack(elements: &[Element], take: &mut dyn FnMut(u64, Self)) {
        let base = elements[0].0;
        if let [(_, value)] = elements {
            return take(base, Self(SharedThin::concat(&[&Varint::new(0), &Varint::len_of(value), value])));
        }
        let head = |&(index, value): &Element| [Varint::new(index - base), Varint::len_of(value)];
        let len = elements.iter().map(|it| head(it).iter().map(|number| number.len()).sum::<usize>() + it.1.len());
        if elements.len() > MOST_ELEMENTS || len.sum::<usize>() > MOST_BYTES {
            let (low, high) = elements.split_at(elements.len() / 2);
            Self::pack(low, take);
            return Self::pack(high, take);
        }
        let mut draft = Draft::new(base);
        for &element in elements {
            assert!(draft.try_push(element), "the elements have been measured");
        }
        take(base, draft.finish().1);
    }

    #[inline]
    pub fn iter(&self, base: u64) -> impl Iterator<Item = Element<'_>> {
        records(&self.0, base)
    }

    pub fn iter_reversed(&self, base: u64) -> impl Iterator<Item = Element<'_>> {
        let (mut elements, mut len) = ([(0, &[][..]); MOST_ELEMENTS], 0);
        for element in self.iter(base) {
            elements[len] = element;
            len += 1;
        }
        elements.into_iter().take(len).rev()
    }

    pub fn span(&self, base: u64, indexes: RangeInclusive<u64>) -> Span {
        let (bytes, (low, high)) = (&self.0[..], indexes.into_inner());
        let (mut span, mut rest) = (Span { bytes: 0..0, before: 0, inside: 0 }, bytes);
        while !rest.is_empty() {
            let index = base + Varint::take(&mut rest);
            if index > high {
                break;
            }
            take_item(&mut rest);
            span.bytes.end = bytes.len() - rest.len();
            if index < low {
                span.bytes.start = span.bytes.end;
                span.before += 1;
            } else {
                span.inside += 1;
            }
        }
        span
    }

    pub fn is_covered_by(&self, span: &Span) -> bool {
        span.bytes.len() == self.0.len()
    }

    /// Whether the span lies behind all elements.
    pub fn ends_before(&self, span: &Span) -> bool {
        span.bytes.start == self.0.len()
    }

    /// Whether it holds one long value, which nothing may join.
    pub fn is_oversized(&self) -> bool {
        self.0.len() > MOST_BYTES
    }

    /// The block with an element in the place of the span, if that fits.
    pub fn with(&self, base: u64, span: &Span, (index, value): Element) -> Option<Self> {
        let (offset, len) = (Varint::new(index.checked_sub(base)?), Varint::len_of(value));
        let parts: [&[u8]; 5] = [&self.0[..span.bytes.start], &offset, &len, value, &self.0[span.bytes.end..]];
        let has_place =
            span.inside > 0 || span.before + records(&self.0[span.bytes.end..], base).count() < MOST_ELEMENTS;
        let fits = has_place && parts.iter().map(|part| part.len()).sum::<usize>() <= MOST_BYTES;
        fits.then(|| Self(SharedThin::concat(&parts)))
    }

    pub fn without(&self, span: &Span) -> Self {
        Self(SharedThin::concat(&[&self.0[..span.bytes.start], &self.0[span.bytes.end..]]))
    }

    pub fn unshared(&self) -> Self {
        Self(SharedThin::concat(&[&self.0]))
    }

    pub fn relocate(&mut self, moves: &mut Moves) {
        if let Some(moved) = self.0.relocated(moves) {
            self.0 = moved;
        }
    }

    pub fn heap_size(&self) -> usize {
        self.0.heap_size()
    }
}

#[inline]
fn records(mut bytes: &[u8], base: u64) -> impl Iterator<Item = Element<'_>> {
    std::iter::from_fn(move || (!bytes.is_empty()).then(|| (base + Varint::take(&mut bytes), take_item(&mut bytes))))
}
