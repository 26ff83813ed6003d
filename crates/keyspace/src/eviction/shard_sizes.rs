//! How many keys each shard has that could be evicted, as one thread last counted them.

use ruddle_types::UnixMs;

use crate::{SHARDS, ShardId};

/// A count is good for this long, or until a 32nd of the keys has been evicted.
const LIFETIME_MS: u64 = 100;

/// A shard is large or small if it differs from the mean by this factor.
const SKEW: usize = 4;

/// What a bucket of a table holds, and so the most that one look shows.
const BUCKET_KEYS: usize = 8;

#[derive(Default)]
pub struct ShardSizes {
    /// For each shard, its keys and those of all before it.
    sums: Vec<usize>,
    counted: UnixMs,
    uses_left: usize,
}

impl ShardSizes {
    pub fn note_use(&mut self) {
        self.uses_left = self.uses_left.saturating_sub(1);
    }

    /// Whether to count again before the next eviction.
    pub fn is_outdated(&self, now: UnixMs) -> bool {
        self.uses_left == 0 || now.0.abs_diff(self.counted.0) > LIFETIME_MS
    }

    pub fn expire(&mut self) {
        self.uses_left = 0;
    }

    /// `count` gives `None` for a shard that is in use. Those share what is left of `total`.
    pub fn recount(&mut self, now: UnixMs, total: usize, count: impl FnMut(ShardId) -> Option<usize>) {
        let counts: Vec<_> = ShardId::all().map(count).collect();
        let unknown = counts.iter().filter(|count| count.is_none()).count();
        let guess = total.saturating_sub(counts.iter().flatten().sum()).div_ceil(unknown.max(1));
        self.sums.clear();
        for count in counts {
            self.sums.push(self.total() + count.unwrap_or(guess));
        }
        (self.counted, self.uses_left) = (now, (total / 32).clamp(4, 4096));
    }

    fn total(&self) -> usize {
        self.sums.last().copied().unwrap_or(0)
    }

    fn keys(&self, shard: ShardId) -> usize {
        match shard.index() {
            0 => self.sums[0],
            index => self.sums[index] - self.sums[index - 1],
        }
    }

    /// The shard of a key that is chosen uniformly.
    pub fn draw(&self) -> ShardId {
        let key = fastrand::usize(..self.total().max(1));
        ShardId::from_low_bits(self.sums.partition_point(|&sum| sum <= key) as u64)
    }

    pub fn is_large(&self, shard: ShardId) -> bool {
        self.keys(shard) * SHARDS > self.total() * SKEW
    }

    pub fn is_small(&self, shard: ShardId) -> bool {
        let keys = self.keys(shard);
        keys > 0 && (keys < BUCKET_KEYS || keys * SHARDS * SKEW < self.total())
    }
}
