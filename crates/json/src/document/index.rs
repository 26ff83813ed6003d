//! Where the members of a large object are: a trie on the hashes of their names, whose clones share their blocks.

use std::ops::RangeInclusive;

use ruddle_heap::{Heap, HeapVec, Moves, Relocate, Shared};
use ruddle_types::table::KeyHash;

const BITS: u32 = 4;
const LARGEST_BUCKET: usize = 128;

/// The bytes that a member takes here, on average.
pub const BYTES_PER_MEMBER: usize = 13;

/// The hash of a name and the member's position. The limit on a document's size keeps that within 32 bits.
type Pair = (u32, u32);

#[derive(Clone)]
pub enum Index {
    /// In the order of the hashes.
    Bucket(Shared<HeapVec<Pair>>),
    /// By the next bits of the hash, from the top.
    Branch(Shared<[Index; 1 << BITS]>),
}

pub fn hash(name: &[u8]) -> u32 {
    (KeyHash::of(name).0 >> 32) as u32
}

fn digit(hash: u32, used_bits: u32) -> usize {
    (hash << used_bits >> (u32::BITS - BITS)) as usize
}

impl Index {
    pub fn new() -> Self {
        Self::Bucket(Shared::new(HeapVec::new_in(Heap)))
    }

    /// The positions of the members whose names have this hash.
    pub fn positions(&self, hash: u32) -> impl Iterator<Item = usize> {
        let (mut node, mut used_bits) = (self, 0);
        let pairs = loop {
            match node {
                Self::Branch(children) => node = &children[digit(hash, used_bits)],
                Self::Bucket(pairs) => break &pairs[pairs.partition_point(|pair| pair.0 < hash)..],
            }
            used_bits += BITS;
        };
        pairs.iter().take_while(move |pair| pair.0 == hash).map(|pair| pair.1 as usize)
    }

    pub fn insert(&mut self, hash: u32, position: usize) {
        let pairs = self.bucket_mut(hash, 0);
        pairs.insert(pairs.partition_point(|pair| pair.0 < hash), (hash, position as u32));
    }

    pub fn remove(&mut self, hash: u32, position: usize) {
        let pairs = self.bucket_mut(hash, 0);
        pairs.retain(|pair| *pair != (hash, position as u32));
        if pairs.len() < pairs.capacity() / 4 {
            pairs.shrink_to_fit();
        }
    }

    /// A full bucket is split first.
    fn bucket_mut(&mut self, hash: u32, used_bits: u32) -> &mut HeapVec<Pair> {
        if let Self::Bucket(pairs) = self
            && pairs.len() >= LARGEST_BUCKET
            && used_bits < u32::BITS
        {
            let children = std::array::from_fn(|index| {
                let mut part = HeapVec::new_in(Heap);
                part.extend(pairs.iter().copied().filter(|pair| digit(pair.0, used_bits) == index));
                Self::Bucket(Shared::new(part))
            });
            *self = Self::Branch(Shared::new(children));
        }
        match self {
            Self::Branch(children) => children.make_mut()[digit(hash, used_bits)].bucket_mut(hash, used_bits + BITS),
            Self::Bucket(pairs) => pairs.make_mut(),
        }
    }

    pub fn unshare(&mut self) {
        match self {
            Self::Branch(children) => children.make_mut().iter_mut().for_each(Self::unshare),
            Self::Bucket(pairs) => _ = pairs.make_mut(),
        }
    }

    /// Offers the blocks that may hold some of these hashes.
    pub fn relocate(&mut self, hashes: RangeInclusive<u32>, moves: &mut Moves) {
        match self {
            Self::Bucket(pairs) => {
                pairs.relocate(moves);
                if let Some(pairs) = pairs.get_mut() {
                    pairs.relocate(moves);
                }
            }
            Self::Branch(children) => {
                children.relocate(moves);
                let Some(children) = children.get_mut() else { return };
                let (first, last) = (digit(*hashes.start(), 0), digit(*hashes.end(), 0));
                for (index, child) in children.iter_mut().enumerate().take(last + 1).skip(first) {
                    let start = if index == first { hashes.start() << BITS } else { 0 };
                    let end = if index == last { !(!hashes.end() << BITS) } else { u32::MAX };
                    child.relocate(start..=end, moves);
                }
            }
        }
    }
}
