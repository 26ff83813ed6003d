//! One plain Bloom filter. The lowest bit of a byte comes first.

use ruddle_heap::prefetch;

use super::{Full, Kind, redis, ruddle, valkey};
use crate::NoRoom;
use crate::blocks::Blocks;

/// These bound what a header can claim, so that no sum over the layers overflows.
const MOST_HASHES: u32 = 1100;
const MOST_BYTES: usize = 1 << 40;
pub(super) const MOST_ITEMS: u64 = 1 << 50;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Shape {
    pub capacity: u64,
    /// How many bits an item sets.
    pub hashes: u32,
    /// The number of bits among which each of those is chosen.
    pub(super) span: u64,
    pub bytes: usize,
    /// Of the full layer.
    pub error_rate: f64,
    /// Redis stores these two. If the second is not 0, the span is that power of two.
    pub(super) bits_per_item: f64,
    pub(super) span_log: u8,
}

impl Shape {
    pub(super) fn is_valid(&self) -> bool {
        (1..=MOST_HASHES).contains(&self.hashes)
            && (1..=MOST_ITEMS).contains(&self.capacity)
            && self.bytes <= MOST_BYTES
            && (1..=self.bytes as u64 * 8).contains(&self.span)
            && (0.0..1.0).contains(&self.error_rate)
    }

    /// For a shape that was worked out, which can only be invalid by its size.
    pub(super) fn unless_too_large(self) -> Result<Self, Full> {
        Some(self).filter(Self::is_valid).ok_or(Full::NoRoom(NoRoom::TooLarge))
    }
}

/// The start and the step of the sequence that an item's bits are drawn from.
#[derive(Clone, Copy)]
pub struct ItemHash {
    pub(super) start: u64,
    pub(super) step: u64,
}

impl ItemHash {
    #[inline]
    pub(super) fn nth(self, index: u64) -> u64 {
        self.start.wrapping_add(self.step.wrapping_mul(index))
    }
}

#[derive(Clone)]
pub struct Layer {
    pub shape: Shape,
    pub items: u64,
    pub(super) bits: Blocks<u8>,
}

/// Gives `visit` the byte and the mask of each bit of an item, for as long as it returns true.
#[inline]
fn all_bits(kind: &Kind, shape: &Shape, hash: ItemHash, mut visit: impl FnMut(usize, u8) -> bool) -> bool {
    let (mut indexes, span) = (0..u64::from(shape.hashes), shape.span);
    let mut visit = |bit: u64| visit((bit / 8) as usize, 1 << (bit % 8));
    match kind {
        Kind::Redis(_) => indexes.all(|index| visit(redis::bit(hash, index, span))),
        Kind::Ruddle { .. } => indexes.all(|index| visit(ruddle::bit(hash, index, span))),
        Kind::Valkey(_) => indexes.all(|index| visit(valkey::bit(hash, index, span))),
    }
}

impl Layer {
    #[inline]
    pub(super) fn prefetch(&self, kind: &Kind, hash: ItemHash) {
        all_bits(kind, &self.shape, hash, |byte, _| {
            prefetch(&raw const self.bits[byte]);
            true
        });
    }

    #[inline]
    pub(super) fn contains(&self, kind: &Kind, hash: ItemHash) -> bool {
        all_bits(kind, &self.shape, hash, |byte, mask| self.bits[byte] & mask != 0)
    }

    #[inline]
    pub(super) fn insert(&mut self, kind: &Kind, hash: ItemHash) {
        all_bits(kind, &self.shape, hash, |byte, mask| {
            self.bits[byte] |= mask;
            true
        });
        self.items += 1;
    }
}
