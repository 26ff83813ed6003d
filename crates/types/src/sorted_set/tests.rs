use std::collections::BTreeMap;
use std::ops::{Bound, RangeBounds};

use proptest::prelude::*;
use ruddle_heap::take_metered;

use super::SortedSet;
use crate::Collection;
use crate::packed::PackLimits;

const LIMITS: PackLimits = PackLimits { entries: 128, item_len: 64 };

type Model = BTreeMap<Vec<u8>, f64>;

fn sorted(model: &Model) -> Vec<(&[u8], f64)> {
    let mut pairs: Vec<_> = model.iter().map(|(member, &score)| (&member[..], score)).collect();
    pairs.sort_by(|a, b| a.1.partial_cmp(&b.1).unwrap());
    pairs
}

fn score(rng: &mut fastrand::Rng, spread: i32) -> f64 {
    match rng.u8(..40) {
        0 => *rng.choice(&[f64::INFINITY, f64::NEG_INFINITY, -0.0, f64::MIN_POSITIVE]).unwrap(),
        1 => rng.f64(),
        _ => f64::from(rng.i32(-spread..=spread)),
    }
}

fn bound<T>(rng: &mut fastrand::Rng, value: T) -> Bound<T> {
    match rng.u8(..9) {
        0 => Bound::Unbounded,
        1..5 => Bound::Included(value),
        _ => Bound::Excluded(value),
    }
}

fn check(set: &SortedSet, model: &Model, rng: &mut fastrand::Rng, spread: i32) {
    let expected = sorted(model);
    assert_eq!(set.iter().collect::<Vec<_>>(), expected);
    assert_eq!(set.len(), expected.len());
    for (rank, &(member, score)) in expected.iter().enumerate().step_by(7) {
        assert_eq!((set.rank(member), set.score(member)), (Some((rank, score)), Some(score)));
    }
    let [min, max] = [score(rng, spread), score(rng, spread)];
    let scores = (bound(rng, min), bound(rng, max));
    let mut inside = expected.iter().copied().filter(|(_, score)| scores.contains(score));
    let mut walk = set.range(set.ranks_by_score(scores));
    for _ in 0..=walk.len() {
        if rng.bool() {
            assert_eq!(walk.next(), inside.next())
        } else {
            assert_eq!(walk.next_back(), inside.next_back())
        }
    }
}

/// Grows a set and shrinks it to nothing, with a clone taken on the way.
fn exercise(seed: u64, members: usize, spread: i32) {
    let rng = &mut fastrand::Rng::with_seed(seed);
    let (mut set, mut model) = (SortedSet::new(b"key"), Model::new());
    let mut frozen = (set.clone(), model.clone());
    for step in 0..members * 4 {
        let member = rng.usize(..members).to_string().into_bytes();
        if rng.usize(..members * 4) > step {
            let score = score(rng, spread);
            assert_eq!(set.insert(&member, score, LIMITS), model.insert(member, score));
        } else {
            assert_eq!(set.remove(&member), model.remove(&member));
        }
        if step % members.div_ceil(2) == 0 {
            check(&frozen.0, &frozen.1, rng, spread);
            frozen = (set.clone(), model.clone());
        }
    }
    while !model.is_empty() {
        let start = rng.usize(..model.len()) * rng.usize(..2);
        let ranks = start..start + rng.usize(1..=members.div_ceil(8));
        for (member, _) in set.range(ranks.clone()) {
            model.remove(member).unwrap();
        }
        set.remove_ranks(ranks);
        check(&set, &model, rng, spread);
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(24))]

    #[test]
    fn follows_a_map(seed: u64, members in prop_oneof![1..200usize, 200..600usize, Just(3000)], spread in 0..500) {
        take_metered();
        exercise(seed, members, spread);
        prop_assert_eq!(take_metered(), 0, "memory leaked");
    }

    #[test]
    fn built_sets_answer_ranges_of_members(seed: u64, len in prop_oneof![0..140usize, 900..1100usize]) {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let model: Model = (0..len).map(|n| (n.to_string().into_bytes(), 0.0)).collect();
        let mut members = sorted(&model);
        rng.shuffle(&mut members);
        let set = SortedSet::from_members(b"key", members, LIMITS).unwrap();
        check(&set, &model, rng, 1);
        for _ in 0..10 {
            let [min, max] = [(); 2].map(|()| rng.usize(..=len).to_string());
            let (min, max) = (bound(rng, min.as_bytes()), bound(rng, max.as_bytes()));
            let inside = sorted(&model).into_iter().filter(|(member, _)| RangeBounds::<[u8]>::contains(&(min, max), *member));
            prop_assert!(set.range(set.ranks_by_member(min, max)).eq(inside));
        }
    }
}

#[test]
fn building_refuses_a_repeated_member() {
    for entries in [0, 128] {
        let members = vec![("a", 1.0), ("b", 2.0), ("a", 3.0)];
        assert!(SortedSet::from_members(b"key", members, PackLimits { entries, ..LIMITS }).is_none());
    }
}

#[test]
fn a_member_of_14_bytes_takes_under_49_in_any_order() {
    const LEN: u32 = 31_250;
    let orders: [fn(u32) -> f64; 3] = [f64::from, |n| -f64::from(n), |n| fastrand::Rng::with_seed(n.into()).f64()];
    for score in orders {
        take_metered();
        let mut set = SortedSet::new(b"key");
        for n in 0..LEN {
            set.insert(format!("member:{n:07}").as_bytes(), score(n), LIMITS);
        }
        let bytes = take_metered() as usize;
        assert!(bytes < 49 * LEN as usize, "{bytes} bytes");
        assert!(set.as_ref().heap_size(5).abs_diff(bytes) < bytes / 10);
        assert!(set.as_ref().heap_size(0).abs_diff(bytes) < bytes / 100);
    }
}
