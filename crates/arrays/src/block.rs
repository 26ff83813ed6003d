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
    /// How many elements are inside the range, and how many are not.
    pub inside: usize,
    pub outside: usize,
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
        let mut bytes = Vec::with_capacity(MOST_BYTES);
        for element in elements {
            head(element).iter().for_each(|number| bytes.extend_from_slice(number));
            bytes.extend_from_slice(element.1);
        }
        take(base, Self(SharedThin::concat(&[&bytes])));
    }

    pub fn iter(&self, base: u64) -> impl Iterator<Item = Element<'_>> {
        let mut rest = &self.0[..];
        std::iter::from_fn(move || (!rest.is_empty()).then(|| (base + Varint::take(&mut rest), take_item(&mut rest))))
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
        let (mut span, mut rest) = (Span { bytes: 0..0, inside: 0, outside: 0 }, &self.0[..]);
        while !rest.is_empty() {
            let index = base + Varint::take(&mut rest);
            take_item(&mut rest);
            let end = self.0.len() - rest.len();
            if indexes.contains(&index) {
                span.inside += 1;
                span.bytes.end = end;
            } else {
                span.outside += 1;
                if index < *indexes.start() {
                    span.bytes = end..end;
                }
            }
        }
        span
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
        let fits = span.outside < MOST_ELEMENTS && parts.iter().map(|part| part.len()).sum::<usize>() <= MOST_BYTES;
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
