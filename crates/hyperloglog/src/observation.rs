//! From an element to a register and a rank.

use super::{INDEX_BITS, REGISTERS};
use ruddle_types::murmur::murmur_64a;

/// It is part of the sketch format.
const SEED: u64 = 0xadc8_3b19;

/// What a sketch learns from one element.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Observation {
    pub(super) index: usize,
    pub(super) rank: u8,
}

/// The rank of an element whose hash has no set bit beyond its index.
pub(super) const MAX_RANK: usize = (u64::BITS - INDEX_BITS + 1) as usize;

impl Observation {
    #[inline]
    pub fn of(element: &[u8]) -> Self {
        let hash = murmur_64a(element, SEED);
        let rest = hash >> INDEX_BITS | 1 << (MAX_RANK - 1);
        Self { index: hash as usize % REGISTERS, rank: rest.trailing_zeros() as u8 + 1 }
    }
}
