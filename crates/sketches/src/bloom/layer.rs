//! One plain Bloom filter.
//!
//! Its bits form equal slices, and an item sets one bit in each. Slices are then independent, which makes the error
//! rate an exact product. The usual formula holds only in the limit, and promises too much for a small filter.

use libm::{expm1, log1p, log2, pow};
use ruddle_heap::{Heap, HeapVec, SharedSlice, usable_size};
use xxhash_rust::xxh3::xxh3_128;

/// A write during a snapshot copies one block for each bit that it sets.
const BLOCK_BYTES: usize = 16 << 10;

/// These bound what a header can claim, so that no sum over the layers overflows.
const MOST_SLICES: u32 = 1100;
const MOST_BITS: u64 = 1 << 43;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Shape {
    pub capacity: u64,
    pub slices: u32,
    pub slice_bits: u64,
}

impl Shape {
    /// The smallest layer that keeps an error rate when full. `libm` makes it the same on a replica of any platform.
    pub fn fitting(capacity: u64, error_rate: f64) -> Option<Self> {
        let error_rate = error_rate.clamp(f64::MIN_POSITIVE, 0.25);
        let slices = (-log2(error_rate)).round();
        let fill = pow(error_rate, 1.0 / slices);
        // An item that is taken for an old one is not counted, so more come than the capacity says.
        let items = capacity as f64 / (1.0 - error_rate);
        let slice_bits = (-1.0 / expm1(log1p(-fill) / items)).ceil();
        // In a tiny slice chance decides how many bits are set, and a few spare ones absorb that.
        let slice_bits = slice_bits + 2.0 * slice_bits.sqrt().ceil();
        Some(Self { capacity, slices: slices as u32, slice_bits: slice_bits as u64 }).filter(Self::is_valid)
    }

    pub fn is_valid(&self) -> bool {
        let bits = self.slice_bits.saturating_mul(self.slices.into());
        self.slices <= MOST_SLICES && bits <= MOST_BITS && (1..=bits).contains(&self.capacity)
    }

    pub fn bytes(&self) -> usize {
        (self.slice_bits * u64::from(self.slices)).div_ceil(8) as usize
    }

    /// The byte and the mask of each bit of an item.
    fn bits(self, ItemHash { start, step }: ItemHash) -> impl Iterator<Item = (usize, u8)> {
        (0..u64::from(self.slices)).map(move |slice| {
            // Without the mixing, two items would share all their bits whenever two of them agree.
            let draw = mix(start.wrapping_add(step.wrapping_mul(slice)));
            let bit = slice * self.slice_bits + ((u128::from(draw) * u128::from(self.slice_bits)) >> 64) as u64;
            ((bit / 8) as usize, 1 << (bit % 8))
        })
    }
}

/// The finalizer of SplitMix64.
fn mix(mut bits: u64) -> u64 {
    bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}

/// The start and the step of the sequence that an item's bits are drawn from.
#[derive(Clone, Copy)]
pub(super) struct ItemHash {
    start: u64,
    step: u64,
}

impl ItemHash {
    pub fn of(item: &[u8]) -> Self {
        let hash = xxh3_128(item);
        Self { start: hash as u64, step: (hash >> 64) as u64 | 1 }
    }
}

#[derive(Clone)]
pub(super) struct Layer {
    pub shape: Shape,
    pub items: u64,
    pub blocks: HeapVec<SharedSlice<u8>>,
}

impl Layer {
    pub fn empty(shape: Shape) -> Self {
        let zeros = |len| Ok::<_, std::convert::Infallible>(SharedSlice::from_fn(len, |_| 0));
        let Ok(layer) = Self::from_blocks(shape, 0, zeros);
        layer
    }

    pub fn from_blocks<E>(
        shape: Shape,
        items: u64,
        mut next_block: impl FnMut(usize) -> Result<SharedSlice<u8>, E>,
    ) -> Result<Self, E> {
        let mut blocks = HeapVec::new_in(Heap);
        for start in (0..shape.bytes()).step_by(BLOCK_BYTES) {
            blocks.push(next_block(BLOCK_BYTES.min(shape.bytes() - start))?);
        }
        blocks.shrink_to_fit();
        Ok(Self { shape, items, blocks })
    }

    pub fn contains(&self, hash: ItemHash) -> bool {
        self.shape.bits(hash).all(|(byte, mask)| self.blocks[byte / BLOCK_BYTES][byte % BLOCK_BYTES] & mask != 0)
    }

    pub fn insert(&mut self, hash: ItemHash) {
        for (byte, mask) in self.shape.bits(hash) {
            self.blocks[byte / BLOCK_BYTES].make_mut()[byte % BLOCK_BYTES] |= mask;
        }
        self.items += 1;
    }

    pub fn heap_size(&self) -> usize {
        let (whole, rest) = (self.shape.bytes() / BLOCK_BYTES, self.shape.bytes() % BLOCK_BYTES);
        let last = if rest > 0 { usable_size(rest) } else { 0 };
        usable_size(self.blocks.capacity() * size_of::<SharedSlice<u8>>()) + whole * usable_size(BLOCK_BYTES) + last
    }
}
