//! The heaviest keys of a stream of uses, in bounded memory.
//!
//! This is lossy counting. When the table is full, its lighter half is dropped, and the heaviest weight among those
//! becomes the *floor*. A key that enters later may have weighed that much before, and is ranked so. No key whose true
//! weight exceeds the floor is ever missing, and the figures of one that has stayed since its first use are exact.

use std::ops::AddAssign;

use foldhash::HashMap;
use ruddle_types::excerpt::Clipped;

const CAPACITY: usize = 512;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cost {
    pub calls: u64,
    pub ticks: u64,
    pub bytes: u64,
}

impl AddAssign for Cost {
    fn add_assign(&mut self, other: Self) {
        self.calls += other.calls;
        self.ticks += other.ticks;
        self.bytes += other.bytes;
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Metric {
    Cpu,
    Net,
    Calls,
}

impl Metric {
    pub fn of(self, cost: Cost) -> u64 {
        match self {
            Self::Cpu => cost.ticks,
            Self::Net => cost.bytes,
            Self::Calls => cost.calls,
        }
    }
}

struct Counted {
    name: Clipped,
    /// Since it entered the table.
    cost: Cost,
    floor_at_entry: u64,
}

pub struct Ranking {
    metric: Metric,
    by_hash: HashMap<u64, Counted>,
    floor: u64,
}

impl Ranking {
    pub fn new(metric: Metric) -> Self {
        Self { metric, by_hash: HashMap::default(), floor: 0 }
    }

    pub fn add(&mut self, key: &[u8], hash: u64, cost: Cost) {
        let enter = || Counted { name: Clipped::name(key), cost: Cost::default(), floor_at_entry: self.floor };
        self.by_hash.entry(hash).or_insert_with(enter).cost += cost;
        if self.by_hash.len() == CAPACITY {
            let weight = |counted: &Counted| counted.floor_at_entry + self.metric.of(counted.cost);
            let mut weights = Vec::from_iter(self.by_hash.values().map(weight));
            self.floor = *weights.select_nth_unstable(CAPACITY / 2).1;
            self.by_hash.retain(|_, counted| weight(counted) > self.floor);
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Clipped, Cost)> {
        self.by_hash.values().map(|counted| (&counted.name, counted.cost))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_that_turn_hot_late_are_found_among_many_cold_ones() {
        let (mut ranking, once) = (Ranking::new(Metric::Calls), Cost { calls: 1, ..Cost::default() });
        for step in 0..100_000u64 {
            ranking.add(b"cold", 10 + step, once);
            if step % 100 == 0 {
                ranking.add(b"early", 1, once);
            } else if step >= 90_000 && step % 100 == 50 {
                ranking.add(b"late", 2, once);
            }
            assert!(ranking.by_hash.len() < CAPACITY);
        }
        let mut hot = Vec::from_iter(ranking.iter().map(|(name, cost)| (cost.calls, &name.start[..])));
        hot.sort_unstable_by(|left, right| right.cmp(left));
        assert_eq!((hot[0], hot[1].1, hot[2].0), ((1000, &b"early"[..]), &b"late"[..], 1));
        assert!(hot[1].0 >= 97, "{}", hot[1].0);
    }
}
