//! Elements packed so that they can be walked both ways at the cost of one byte each.
//!
//! ```text
//! | link | element | link | element | link |
//! link:  | below 128: u8 |   or   | 128 | 6 bytes, LE | 128 |
//! ```
//!
//! A link is the XOR of the lengths of the elements on its two sides, where a missing one counts as 0. A walk knows
//! the length on the side that it comes from, and so gets the other. A chain without elements is a single link.

use std::ops::{Deref, Range};

use super::End;
use crate::packed::is_same;

pub(crate) const EMPTY: &[u8] = &[0];

/// A power of two, so that pushing never shortens a chain and popping never lengthens it.
const WIDE: usize = 128;
const WIDE_LEN: usize = 8;

struct Link {
    bytes: [u8; WIDE_LEN],
    len: usize,
}

impl Link {
    #[inline]
    fn new(value: usize) -> Self {
        let bits = if value < WIDE { value } else { WIDE << 56 | value << 8 | WIDE };
        Self { bytes: bits.to_le_bytes(), len: Self::len_of(value) }
    }

    #[inline]
    fn len_of(value: usize) -> usize {
        if value < WIDE { 1 } else { WIDE_LEN }
    }

    /// The value of the link at one end of `bytes`.
    #[inline]
    fn read(bytes: &[u8], end: End) -> usize {
        let (outer, wide) = match end {
            End::Left => (bytes[0], bytes.first_chunk()),
            End::Right => (bytes[bytes.len() - 1], bytes.last_chunk()),
        };
        match wide {
            Some(wide) if usize::from(outer) == WIDE => usize::from_le_bytes(*wide) << 8 >> 16,
            _ => usize::from(outer),
        }
    }
}

impl Deref for Link {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.bytes[..self.len]
    }
}

/// A place between elements: where its link starts, and the lengths of the elements to its left and right.
#[derive(Clone, Copy)]
pub(crate) struct Gap {
    at: usize,
    left: usize,
    right: usize,
}

impl Gap {
    #[inline]
    fn link_end(&self) -> usize {
        self.at + Link::len_of(self.left ^ self.right)
    }
}

/// An iterator over a chain, away from one of its ends.
#[derive(Clone, Copy)]
pub(crate) struct Walk<'a> {
    chain: &'a [u8],
    pub from: End,
    pub gap: Gap,
}

impl<'a> Walk<'a> {
    #[inline]
    pub fn new(chain: &'a [u8], from: End) -> Self {
        let len = Link::read(chain, from);
        let gap = match from {
            End::Left => Gap { at: 0, left: 0, right: len },
            End::Right => Gap { at: chain.len() - Link::len_of(len), left: len, right: 0 },
        };
        Self { chain, from, gap }
    }

    /// Goes on from where an earlier walk of the same chain has got to.
    #[inline]
    pub fn resume(chain: &'a [u8], from: End, gap: Gap) -> Self {
        Self { chain, from, gap }
    }

    /// A walk that has passed `skip` of the chain's `count` elements. It gets there from the nearer end.
    #[inline]
    pub fn skipping(chain: &'a [u8], count: usize, from: End, skip: usize) -> Self {
        let (nearer, steps) = if skip <= count / 2 { (from, skip) } else { (from.opposite(), count - skip) };
        let mut walk = Self::new(chain, nearer);
        walk.advance(steps);
        Self { from, ..walk }
    }

    /// Passes `count` elements.
    #[inline]
    pub fn advance(&mut self, count: usize) {
        for _ in 0..count {
            self.next();
        }
    }
}

impl<'a> Iterator for Walk<'a> {
    type Item = &'a [u8];

    #[inline]
    fn next(&mut self) -> Option<&'a [u8]> {
        let Gap { at, left, right } = self.gap;
        match self.from {
            End::Left => {
                let start = self.gap.link_end();
                if start == self.chain.len() {
                    return None;
                }
                let (element, rest) = self.chain[start..].split_at(right);
                self.gap = Gap { at: start + right, left: right, right: right ^ Link::read(rest, End::Left) };
                Some(element)
            }
            End::Right => {
                if at == 0 {
                    return None;
                }
                let (rest, element) = self.chain[..at].split_at(at - left);
                let link = Link::read(rest, End::Right);
                self.gap = Gap { at: rest.len() - Link::len_of(link), left: left ^ link, right: left };
                Some(element)
            }
        }
    }
}

/// The replacement of the elements between two gaps by one element or none.
pub(crate) struct Edit<'a> {
    /// The bytes of the chain that give way to [`Self::parts`].
    pub range: Range<usize>,
    links: [Link; 2],
    element: &'a [u8],
}

impl<'a> Edit<'a> {
    #[inline]
    pub fn new(one: Gap, other: Gap, element: Option<&'a [u8]>) -> Self {
        let (first, last) = if one.at <= other.at { (one, other) } else { (other, one) };
        let links = match element {
            Some(element) => [Link::new(first.left ^ element.len()), Link::new(element.len() ^ last.right)],
            None => [Link::new(first.left ^ last.right), Link { len: 0, ..Link::new(0) }],
        };
        Self { range: first.at..last.link_end(), links, element: element.unwrap_or_default() }
    }

    #[inline]
    pub fn parts(&self) -> [&[u8]; 3] {
        [&self.links[0], self.element, &self.links[1]]
    }

    /// The length of the parts together.
    #[inline]
    pub fn len(&self) -> usize {
        self.links[0].len + self.element.len() + self.links[1].len
    }

    /// Writes the parts over `target`, which is as long as they are.
    #[inline]
    pub fn write(&self, target: &mut [u8]) {
        let (first, rest) = target.split_at_mut(self.links[0].len);
        let (element, last) = rest.split_at_mut(self.element.len());
        element.copy_from_slice(self.element);
        for (target, link) in [(first, &self.links[0]), (last, &self.links[1])] {
            match target {
                [] => {}
                [narrow] => *narrow = link.bytes[0],
                wide => wide.copy_from_slice(&link.bytes),
            }
        }
    }
}

/// A chain that grows at its right end, and so far lacks the link there.
#[derive(Default)]
pub(crate) struct Draft {
    bytes: Vec<u8>,
    last_len: usize,
}

impl Draft {
    /// The bytes that the chain would have with `element`.
    #[inline]
    pub fn len_with(&self, element: &[u8]) -> usize {
        self.bytes.len() + Link::len_of(self.last_len ^ element.len()) + element.len() + Link::len_of(element.len())
    }

    #[inline]
    pub fn push(&mut self, element: &[u8]) {
        match self.last_len ^ element.len() {
            narrow @ ..WIDE => self.bytes.push(narrow as u8),
            wide => self.bytes.extend_from_slice(&Link::new(wide).bytes),
        }
        self.bytes.extend_from_slice(element);
        self.last_len = element.len();
    }

    /// Hands over the chain, and starts the next.
    pub fn finish(&mut self, take: impl FnOnce(&[u8])) {
        self.push(&[]);
        take(&self.bytes);
        self.bytes.clear();
    }
}

/// A new chain of the elements.
pub(crate) fn pack(elements: impl Iterator<Item: AsRef<[u8]>>) -> Vec<u8> {
    let mut draft = Draft::default();
    elements.for_each(|element| draft.push(element.as_ref()));
    draft.push(&[]);
    draft.bytes
}

/// A new chain that lacks up to `limit` occurrences of `unwanted`, those nearest to `from`, and how many it lacks.
pub(crate) fn without(chain: &[u8], unwanted: &[u8], from: End, limit: usize) -> Option<(Vec<u8>, usize)> {
    // The outer gaps of each run of occurrences, between which the chain is copied as it is.
    let (mut runs, mut removed) = (Vec::<(Gap, Gap)>::new(), 0);
    let mut walk = Walk::new(chain, from);
    while removed < limit {
        let before = walk.gap;
        let Some(element) = walk.next() else { break };
        if is_same(element, unwanted) {
            removed += 1;
            match runs.last_mut() {
                Some((_, end)) if end.at == before.at => *end = walk.gap,
                _ => runs.push((before, walk.gap)),
            }
        }
    }
    if removed == 0 {
        return None;
    }
    if from == End::Right {
        runs.reverse();
    }
    let (mut rest, mut copied) = (Vec::with_capacity(chain.len()), 0);
    for (one, other) in runs {
        let edit = Edit::new(one, other, None);
        rest.extend_from_slice(&chain[copied..edit.range.start]);
        rest.extend_from_slice(&edit.links[0]);
        copied = edit.range.end;
    }
    rest.extend_from_slice(&chain[copied..]);
    Some((rest, removed))
}
