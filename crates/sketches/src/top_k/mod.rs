//! Top-k lists, by the HeavyKeeper algorithm of Gong and others.
//!
//! Each row has one bucket for an item. A bucket counts for one fingerprint. Any other that comes to it lowers the count
//! with a chance of `decay` to the power of that count, and takes the bucket when it reaches 0. So frequent items keep
//! their buckets. The `k` items with the highest counts are kept by name, in a heap with the lowest on top.
//!
//! The chance comes from a counter that is stored with the list, so replicas and a replayed log draw the same numbers.

mod chance;
mod extension;
#[cfg(test)]
mod tests;

use ruddle_heap::{SharedSlice, usable_size};
use ruddle_types::Extended;
use ruddle_types::murmur::murmur_32;

use crate::blocks::Blocks;
use crate::count_min::Grid;
use crate::{NoRoom, Room, mix};
use chance::Chance;

/// A key that holds a list.
pub type TopK = Extended<Ranking>;

pub type Item = SharedSlice<u8>;

#[derive(Clone, Copy, Default)]
struct Bucket {
    fingerprint: u32,
    count: u32,
}

#[derive(Clone, Default)]
struct Leader {
    fingerprint: u32,
    count: u32,
    /// `None` in a place that no item has had yet.
    item: Option<Item>,
}

#[derive(Clone)]
pub struct Ranking {
    grid: Grid,
    /// Above 0, and at most 1.
    decay: f64,
    /// How many numbers have been drawn, modulo 2^32.
    draws: u32,
    buckets: Blocks<Bucket>,
    /// A heap of `k` places.
    leaders: Blocks<Leader>,
    /// The heap bytes of their items.
    item_bytes: usize,
}

fn fingerprint(item: &[u8]) -> u32 {
    murmur_32(item, 1919)
}

fn stored(item: &[u8]) -> Item {
    SharedSlice::from_fn(item.len(), |index| item[index])
}

fn item_size(item: &[u8]) -> usize {
    if item.is_empty() { 0 } else { usable_size(item.len()) }
}

impl Ranking {
    pub fn new(k: usize, grid: Grid, decay: f64, room: impl Room) -> Result<Self, NoRoom> {
        let bytes = grid.bytes(size_of::<Bucket>()).and_then(|bytes| bytes.checked_add(k * size_of::<Leader>()));
        room.admits(0, bytes.ok_or(NoRoom::TooLarge)?)?;
        let (buckets, leaders) = (Blocks::blank(grid.width * grid.depth), Blocks::blank(k));
        Ok(Self { grid, decay, draws: 0, buckets, leaders, item_bytes: 0 })
    }

    pub fn k(&self) -> usize {
        self.leaders.len()
    }

    pub fn grid(&self) -> Grid {
        self.grid
    }

    pub fn decay(&self) -> f64 {
        self.decay
    }

    fn place_of(&self, item: &[u8], fingerprint: u32) -> Option<usize> {
        self.leaders.iter().position(|leader| leader.fingerprint == fingerprint && leader.item.as_deref() == Some(item))
    }

    pub fn contains(&self, item: &[u8]) -> bool {
        self.place_of(item, fingerprint(item)).is_some()
    }

    /// As in Redis, a listed item's buckets are left out where they have decayed below the end of the list.
    pub fn count(&self, item: &[u8]) -> u32 {
        let fingerprint = fingerprint(item);
        let buckets = self.grid.cells(item).map(|cell| self.buckets[cell]);
        let count = buckets.filter(|it| it.fingerprint == fingerprint).map(|it| it.count).fold(0, u32::max);
        if count < self.leaders[0].count && self.place_of(item, fingerprint).is_some() { 0 } else { count }
    }

    /// The listed items and their counts, from the highest down.
    pub fn list(&self) -> Vec<(&[u8], u32)> {
        let counted = self.leaders.iter().filter(|leader| leader.count > 0);
        let mut list: Vec<_> = counted.filter_map(|leader| Some((leader.item.as_deref()?, leader.count))).collect();
        list.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
        list
    }

    /// Counts an item, and returns the one that it has pushed off the list.
    pub fn add(&mut self, item: &[u8], increment: u32) -> Option<Item> {
        let (fingerprint, mut count) = (fingerprint(item), 0);
        for cell in self.grid.cells(item) {
            let bucket = self.visit(self.buckets[cell], fingerprint, increment);
            self.buckets[cell] = bucket;
            if bucket.fingerprint == fingerprint {
                count = count.max(bucket.count);
            }
        }
        if count < self.leaders[0].count {
            return None;
        }
        if let Some(place) = self.place_of(item, fingerprint) {
            self.leaders[place].count = count;
            self.sift_down(place);
            return None;
        }
        let newcomer = Leader { fingerprint, count, item: Some(stored(item)) };
        let dropped = std::mem::replace(&mut self.leaders[0], newcomer).item;
        self.item_bytes = self.item_bytes + item_size(item) - dropped.as_deref().map_or(0, item_size);
        self.sift_down(0);
        dropped
    }

    /// What becomes of a bucket when a fingerprint comes to it so many times.
    fn visit(&mut self, mut bucket: Bucket, fingerprint: u32, mut times: u32) -> Bucket {
        if bucket.count == 0 || bucket.fingerprint == fingerprint {
            return Bucket { fingerprint, count: bucket.count.saturating_add(times) };
        }
        while let Some(misses) = self.misses_before_decay(bucket.count, fingerprint, times) {
            times -= misses + 1;
            bucket.count -= 1;
            if bucket.count == 0 {
                return Bucket { fingerprint, count: times + 1 };
            }
        }
        bucket
    }

    /// How many tries fail before one lowers `count`, if that is fewer than `tries`.
    ///
    /// One draw from the geometric distribution stands for all of them, so a large increment costs no more than its effect.
    fn misses_before_decay(&mut self, count: u32, fingerprint: u32, tries: u32) -> Option<u32> {
        if tries == 0 {
            return None;
        }
        self.draws = self.draws.wrapping_add(1);
        let draw = (mix(u64::from(fingerprint) << 32 | u64::from(self.draws)) >> 11) as f64 / (1u64 << 53) as f64;
        let Chance { chance, log_of_miss, .. } = Chance::of(self.decay, count);
        if draw < chance {
            return Some(0);
        } else if draw >= chance * f64::from(tries) {
            return None;
        }
        Some((libm::log1p(-draw) / log_of_miss) as u32).filter(|&misses| misses < tries)
    }

    /// As in Redis, a leader goes below an equal one only at its first step. That decides who is dropped among equals.
    fn sift_down(&mut self, start: usize) {
        let (count, mut place) = (self.leaders[start].count, start);
        while let Some(child) = self.lower_child(place) {
            let lower = self.leaders[child].count;
            if lower > count || lower == count && place != start {
                break;
            }
            let rising = std::mem::take(&mut self.leaders[child]);
            self.leaders[child] = std::mem::replace(&mut self.leaders[place], rising);
            place = child;
        }
    }

    fn lower_child(&self, place: usize) -> Option<usize> {
        (2 * place + 1..self.k().min(2 * place + 3)).min_by_key(|&child| self.leaders[child].count)
    }
}
