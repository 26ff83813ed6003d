use std::collections::HashSet;

use proptest::prelude::*;

use super::*;

fn filter(error_rate: f64, capacity: u64, expansion: u32) -> Filter {
    Filter::new(Plan { error_rate, capacity, expansion }, usize::MAX).unwrap()
}

#[test]
fn a_full_filter_keeps_its_error_rate() {
    for (error_rate, capacity, expansion, items) in [
        (0.01, 20_000, 0, 20_000),
        (0.001, 5_000, 0, 5_000),
        (0.2, 1_000, 0, 1_000),
        (0.9, 1_000, 0, 1_000),
        (0.01, 1, 0, 1),
        (0.01, 10, 0, 10),
        (0.01, 100, 2, 25_500),
        (0.05, 200, 1, 4_000),
    ] {
        let mut filter = filter(error_rate, capacity, expansion);
        let mut added = 0u64;
        while filter.items() < items && filter.add(&added.to_le_bytes(), usize::MAX).is_ok() {
            added += 1;
        }
        assert_eq!((filter.items(), filter.capacity()), (items, items));
        assert!((0..added).all(|item| filter.contains(&item.to_le_bytes())));
        let trials = (200.0 / error_rate) as u64;
        let mistakes = (added..added + trials).filter(|item| filter.contains(&item.to_le_bytes())).count();
        assert!(mistakes <= 200, "{mistakes} in {trials} at {error_rate}, capacity {capacity}, expansion {expansion}");
    }
}

#[test]
fn a_large_filter_is_close_to_the_least_size() {
    let bits_per_item = |expansion| filter(0.01, 1_000_000, expansion).bytes() as f64 * 8.0 / 1e6;
    assert!(bits_per_item(0) < 10.0 && bits_per_item(2) < 11.5, "{} and {}", bits_per_item(0), bits_per_item(2));
}

#[test]
fn growth_ends_with_its_reason_and_loses_nothing() {
    for (expansion, most_bytes, reason) in
        [(0, usize::MAX, Full::NotScaling), (1, usize::MAX, Full::TooManyLayers), (2, 1000, Full::TooLarge)]
    {
        let mut filter = filter(0.01, 1, expansion);
        let mut refused = 0u64;
        while filter.add(&refused.to_le_bytes(), most_bytes).is_ok() {
            refused += 1;
        }
        assert_eq!(filter.add(&refused.to_le_bytes(), most_bytes), Err(reason));
        assert!(filter.bytes() <= most_bytes && (0..refused).all(|item| filter.contains(&item.to_le_bytes())));
        assert_eq!(Header::decode(&filter.header().encode()), Some(filter.header()));
    }
}

#[test]
fn extreme_error_rates_give_a_filter() {
    for error_rate in [5e-324, 1e-300, 1.0 - f64::EPSILON] {
        let mut filter = filter(error_rate, 1, 2);
        assert_eq!([b"a", b"b", b"a"].map(|item| filter.add(item, usize::MAX)), [Ok(true), Ok(true), Ok(false)]);
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(32))]

    #[test]
    fn it_holds_what_a_set_does_through_clones_and_chunks(
        items in prop::collection::vec(any::<u16>(), 0..300),
        capacity in prop_oneof![1..40u64, Just(30_000)],
        chunk_len in 1000..20_000usize,
    ) {
        let (mut filter, mut model) = (filter(0.001, capacity, 2), HashSet::new());
        let untouched = filter.clone();
        for item in items.iter().map(|item| item.to_le_bytes()) {
            let is_new = model.insert(item);
            prop_assert!(filter.add(&item, usize::MAX).unwrap() <= is_new);
        }
        prop_assert!(untouched.blocks().flatten().all(|&byte| byte == 0));
        let mut copy = Filter::blank(&Header::decode(&filter.header().encode()).unwrap());
        for offset in (0..filter.bytes()).step_by(chunk_len) {
            copy.merge(offset, &filter.read(offset, chunk_len));
        }
        prop_assert!(copy.blocks().eq(filter.blocks()) && copy.items() == filter.items());
        prop_assert!(model.iter().all(|item| copy.contains(item)));
    }
}
