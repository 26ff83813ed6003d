//! Shard numbers, and sets of them.

/// Many more than there are threads, so that two batches seldom touch the same shard's cache lines.
pub const SHARDS: usize = 256;

const WORDS: usize = SHARDS / 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ShardId(u16);

impl ShardId {
    /// The shard that the low bits of `number` name.
    #[inline]
    pub fn from_low_bits(number: u64) -> Self {
        Self((number % SHARDS as u64) as u16)
    }

    pub fn all() -> impl Iterator<Item = Self> {
        (0..SHARDS as u16).map(Self)
    }

    #[inline]
    pub fn index(self) -> usize {
        usize::from(self.0) % SHARDS
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ShardSet([u64; WORDS]);

impl ShardSet {
    pub const EMPTY: Self = Self([0; WORDS]);

    #[inline]
    pub fn insert(&mut self, shard: ShardId) {
        self.0[shard.index() / 64] |= 1 << (shard.index() % 64);
    }

    /// Returns whether the shard was there.
    #[inline]
    pub fn remove(&mut self, shard: ShardId) -> bool {
        let was_there = self.contains(shard);
        self.0[shard.index() / 64] &= !(1 << (shard.index() % 64));
        was_there
    }

    #[inline]
    pub fn contains(&self, shard: ShardId) -> bool {
        self.0[shard.index() / 64] & 1 << (shard.index() % 64) != 0
    }

    pub fn is_subset(&self, other: &Self) -> bool {
        self.0.iter().zip(other.0).all(|(own, other)| own & !other == 0)
    }

    /// Empties the set, visiting its shards in order.
    #[inline]
    pub fn drain(&mut self, mut visit: impl FnMut(ShardId)) {
        for (index, word) in self.0.iter_mut().enumerate() {
            while *word != 0 {
                visit(ShardId((index as u32 * 64 + word.trailing_zeros()) as u16));
                *word &= *word - 1;
            }
        }
    }
}

impl FromIterator<ShardId> for ShardSet {
    fn from_iter<I: IntoIterator<Item = ShardId>>(shards: I) -> Self {
        let mut set = Self::EMPTY;
        for shard in shards {
            set.insert(shard);
        }
        set
    }
}
