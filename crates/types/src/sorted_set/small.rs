//! A small sorted set, inline in its entry.
//!
//! ```text
//! | count: 4 | member | score | member | score | ...      in ascending order, each an item with its length
//! ```
//!
//! A score is its big-endian bytes without the zeros at the end: two for a small whole number, none for 0.

use std::ops::Range;

use crate::Entry;
use crate::counted::Counted;
use crate::entry::Payload;
use crate::packed::{Varint, is_same, push_item, take_item};

/// The pairs in a stretch of the packed bytes.
#[derive(Clone)]
pub(super) struct Pairs<'a> {
    bytes: &'a [u8],
    len: usize,
    /// The length of each pair, noted at the first step from the back.
    lengths: Vec<usize>,
}

/// Where a member was found.
pub(super) struct Found {
    pub rank: usize,
    pub score: f64,
    pub bytes: Range<usize>,
}

#[inline]
fn take_pair<'a>(bytes: &mut &'a [u8]) -> (&'a [u8], &'a [u8]) {
    (take_item(bytes), take_item(bytes))
}

#[inline]
fn decode(score: &[u8]) -> f64 {
    f64::from_bits(score.iter().zip((0..8).rev()).fold(0, |bits, (&byte, place)| bits | u64::from(byte) << (8 * place)))
}

/// The bytes of a score, and how many of them are kept. Adding 0 turns -0 into 0, as a listpack does in Redis.
#[inline]
fn encode(score: f64) -> ([u8; 8], usize) {
    let bits = (score + 0.0).to_bits();
    (bits.to_be_bytes(), 8 - bits.trailing_zeros() as usize / 8)
}

/// Packs pairs that are in ascending order.
pub(super) fn pack<'a>(pairs: impl ExactSizeIterator<Item = (&'a [u8], f64)>) -> Vec<u8> {
    let mut packed = Vec::with_capacity(24 * pairs.len());
    for (member, score) in pairs {
        let (score, len) = encode(score);
        push_item(&mut packed, member);
        packed.push(len as u8);
        packed.extend_from_slice(&score);
        packed.truncate(packed.len() - (score.len() - len));
    }
    packed
}

impl<'a> Pairs<'a> {
    #[inline]
    pub fn new(packed: &'a [u8]) -> Self {
        let Counted { count, items } = Counted::read(packed);
        Self { bytes: items, len: count, lengths: Vec::new() }
    }

    /// The pairs at `ranks`, which all exist.
    #[inline]
    pub fn slice(mut self, ranks: Range<usize>) -> Self {
        self.bytes = &self.bytes[self.offset(ranks.start)..];
        self.len = ranks.len();
        self
    }

    /// The bytes that the first `pairs` take.
    #[inline]
    fn offset(&self, pairs: usize) -> usize {
        let mut rest = self.bytes;
        for _ in 0..pairs {
            take_pair(&mut rest);
        }
        self.bytes.len() - rest.len()
    }

    #[inline]
    pub fn find_member(&self, member: &[u8]) -> Option<Found> {
        let mut rest = self.bytes;
        (0..self.len).find_map(|rank| {
            let start = self.bytes.len() - rest.len();
            let (own, score) = take_pair(&mut rest);
            is_same(own, member).then(|| Found {
                rank,
                score: decode(score),
                bytes: start..self.bytes.len() - rest.len(),
            })
        })
    }
}

impl<'a> Iterator for Pairs<'a> {
    type Item = (&'a [u8], f64);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        self.len = self.len.checked_sub(1)?;
        let (member, score) = take_pair(&mut self.bytes);
        Some((member, decode(score)))
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.len, Some(self.len))
    }
}

impl DoubleEndedIterator for Pairs<'_> {
    fn next_back(&mut self) -> Option<Self::Item> {
        self.len = self.len.checked_sub(1)?;
        if self.lengths.is_empty() {
            let mut rest = self.bytes;
            self.lengths.extend((0..=self.len).map(|_| {
                let before = rest.len();
                take_pair(&mut rest);
                before - rest.len()
            }));
            self.bytes = &self.bytes[..self.bytes.len() - rest.len()];
        }
        let (member, score) = take_pair(&mut self.bytes.split_off(self.bytes.len() - self.lengths.pop()?..)?);
        Some((member, decode(score)))
    }
}

fn pairs(entry: &Entry) -> Pairs<'_> {
    let Payload::Inline(packed) = entry.payload() else { unreachable!("the sorted set is small") };
    Pairs::new(packed)
}

/// Adds a member that is not there yet.
pub(super) fn insert(entry: &mut Entry, member: &[u8], score: f64) {
    let mut pairs = pairs(entry);
    let (all, mut after) = (pairs.bytes.len(), pairs.bytes.len());
    while pairs.next().is_some_and(|(own, own_score)| (own_score, own) < (score, member)) {
        after = pairs.bytes.len();
    }
    let (score, len) = encode(score);
    Counted::splice(
        entry,
        all - after..all - after,
        &[&Varint::len_of(member), member, &[len as u8], &score[..len]],
        1,
    );
}

pub(super) fn remove(entry: &mut Entry, found: Found) {
    Counted::splice(entry, found.bytes, &[], -1);
}

pub(super) fn remove_ranks(entry: &mut Entry, ranks: Range<usize>) {
    let pairs = pairs(entry);
    let bytes = pairs.offset(ranks.start)..pairs.offset(ranks.end);
    Counted::splice(entry, bytes, &[], -(ranks.len() as isize));
}
