use std::collections::{BTreeSet, HashMap};

use proptest::prelude::*;

use super::*;
use crate::fields::tests::{digest, reloaded};

fn ranking(k: usize, width: usize, depth: usize, decay: f64) -> Ranking {
    Ranking::new(k, Grid { width, depth }, decay, usize::MAX).unwrap()
}

#[test]
fn it_finds_the_heavy_items_among_many_light_ones() {
    let mut ranking = ranking(5, 50, 4, 0.9);
    for turn in 0..10_000u64 {
        let item = if turn % 4 == 0 { turn / 4 % 5 } else { 5 + mix(turn) % 3000 };
        ranking.add(&item.to_le_bytes(), 1);
    }
    let mut list = ranking.list();
    list.sort();
    for (item, (listed, count)) in (0..5u64).zip(list) {
        assert!(listed == item.to_le_bytes() && (450..=500).contains(&count), "{listed:?} has {count}");
    }
}

/// At a chance of `0.5^count`, a count of 4 is gone after 16 + 8 + 4 + 2 tries on average, of which the last one counts.
#[test]
fn one_large_increment_decays_as_many_small_ones_do() {
    for (increment, repeats) in [(1, 200), (200, 1)] {
        let (mut ranking, mut sum) = (ranking(1, 1, 1, 0.5), 0);
        for _ in 0..500 {
            ranking.buckets[0] = Bucket { fingerprint: 0, count: 4 };
            (0..repeats).for_each(|_| drop(ranking.add(b"a", increment)));
            sum += ranking.buckets[0].count;
        }
        assert!((168..=174).contains(&(sum / 500)), "{} for {increment}", sum / 500);
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(48))]

    #[test]
    fn it_never_counts_too_many_and_goes_on_alike_after_a_reload(
        (k, width, depth) in (1..8usize, 1..10usize, 1..4usize),
        steps in prop::collection::vec((prop::collection::vec(0..4u8, 0..3), 1..20u32, 0..10), 0..100),
    ) {
        let mut primary = ranking(k, width, depth, 0.8);
        let (mut replica, mut counts, mut listed) = (primary.clone(), HashMap::new(), BTreeSet::new());
        for (item, increment, choice) in steps {
            if choice == 0 {
                replica = reloaded(&replica);
            }
            *counts.entry(fingerprint(&item)).or_insert(0) += increment;
            replica.add(&item, increment);
            if let Some(dropped) = primary.add(&item, increment) {
                prop_assert!(listed.remove(&*dropped));
            }
            if primary.contains(&item) {
                listed.insert(item);
            }
        }
        prop_assert_eq!(digest(&primary), digest(&replica));
        prop_assert_eq!(primary.item_bytes, listed.iter().map(|item| item_size(item)).sum::<usize>());
        prop_assert!(listed.len() <= k && listed.iter().all(|item| primary.contains(item)));
        prop_assert!(primary.list().iter().all(|&(item, count)| count <= counts[&fingerprint(item)]));
        prop_assert!(listed.iter().all(|item| primary.count(item) <= counts[&fingerprint(item)]));
    }
}
