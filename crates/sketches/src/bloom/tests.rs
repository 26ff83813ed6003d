use std::collections::HashSet;

use proptest::prelude::*;

use super::*;
use crate::fields::tests::{digest, reloaded};

/// An empty filter of each kind: Redis's, Ruddle's and Valkey's.
fn filters(error_rate: f64, capacity: u64, expansion: u32) -> [Filter; 3] {
    let plan = Plan { error_rate, capacity, expansion };
    [Header::redis(plan), Header::ruddle(plan), Header::valkey(plan, 0.5, std::array::from_fn(|index| index as u8))]
        .map(|header| Filter::blank(&header.unwrap(), usize::MAX).unwrap())
}

#[test]
fn a_full_filter_is_close_to_its_error_rate() {
    for (error_rate, capacity, expansion, items) in [(0.01, 5000, 0, 5000), (0.2, 1000, 0, 1000), (0.02, 500, 2, 3500)]
    {
        for mut filter in filters(error_rate, capacity, expansion) {
            let mut added = 0u64;
            while filter.items() < items && filter.add(&added.to_le_bytes(), usize::MAX).is_ok() {
                added += 1;
            }
            assert_eq!((filter.items(), filter.capacity()), (items, items));
            assert!((0..added).all(|item| filter.contains(&item.to_le_bytes())));
            let trials = (200.0 / error_rate) as u64;
            let mistakes = (added..added + trials).filter(|item| filter.contains(&item.to_le_bytes())).count();
            let most = match filter.kind {
                Kind::Ruddle { .. } => 200,
                // Its first layer alone has the whole rate.
                Kind::Valkey(_) if expansion > 0 => 400,
                _ => 260,
            };
            assert!(mistakes <= most, "{mistakes} in {trials} at {error_rate} for {:?}", filter.kind);
        }
    }
}

#[test]
fn growth_ends_with_its_reason_and_loses_nothing() {
    for (error_rate, expansion, most_bytes, reason) in [
        (0.01, 0, usize::MAX, Full::NotScaling),
        (1e-300, 1, usize::MAX, Full::LastLayer),
        (0.01, 2, 1000, Full::NoRoom(NoRoom::TooLarge)),
    ] {
        for mut filter in filters(error_rate, 1, expansion) {
            let mut refused = 0u64;
            while filter.add(&refused.to_le_bytes(), most_bytes).is_ok() {
                refused += 1;
            }
            assert_eq!(filter.add(&refused.to_le_bytes(), most_bytes), Err(reason));
            assert!(filter.bytes() <= most_bytes && (0..refused).all(|item| filter.contains(&item.to_le_bytes())));
            assert_eq!(Header::decode(&filter.header().encode()), Some(filter.header()));
        }
    }
}

#[test]
fn a_damaged_header_is_refused_or_gives_a_working_filter() {
    for filter in filters(0.01, 3, 2) {
        let header = filter.header().encode();
        assert!((0..header.len()).all(|len| Header::decode(&header[..len]).is_none()));
        for (index, byte) in (0..header.len()).flat_map(|index| [0, 1, 0x40, 0x7f, 0xff].map(|byte| (index, byte))) {
            let mut damaged = header.clone();
            damaged[index] = byte;
            let Some(Ok(mut filter)) = Header::decode(&damaged).map(|header| Filter::blank(&header, 4096)) else {
                continue;
            };
            assert!((0..8).all(|item| filter.add(&[item], 4096).is_err() || filter.contains(&[item])));
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(16))]

    #[test]
    fn it_holds_what_a_set_does_through_clones_chunks_and_files(
        items in prop::collection::vec(any::<u16>(), 0..300),
        capacity in prop_oneof![1..40u64, Just(30_000)],
        chunk_len in 1000..20_000usize,
    ) {
        for mut filter in filters(0.001, capacity, 2) {
            let (untouched, mut model) = (filter.clone(), HashSet::new());
            for item in items.iter().map(|item| item.to_le_bytes()) {
                let is_new = model.insert(item);
                prop_assert!(filter.add(&item, usize::MAX).unwrap() <= is_new);
            }
            prop_assert!(untouched.layers[0].bits.iter().all(|&byte| byte == 0));
            let mut copy = Filter::blank(&Header::decode(&filter.header().encode()).unwrap(), usize::MAX).unwrap();
            let mut offset = 0;
            while let chunk @ [_, ..] = &*filter.read(offset, chunk_len) {
                copy.merge(offset, chunk);
                offset += chunk.len();
            }
            let copy = reloaded(&copy);
            prop_assert!(digest(&copy) == digest(&filter) && copy.header() == filter.header());
            prop_assert!(model.iter().all(|item| copy.contains(item)));
        }
    }
}
