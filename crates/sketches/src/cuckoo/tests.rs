use proptest::prelude::*;

use super::*;
use crate::fields::tests::{digest, reloaded};

#[test]
fn a_damaged_header_is_refused_or_gives_a_working_filter() {
    let header = Header::new(8, Plan { bucket_size: 2, most_moves: 5, expansion: 2 }).encode();
    assert!((0..header.len()).all(|len| Header::decode(&header[..len]).is_none()));
    for (index, byte) in (0..header.len()).flat_map(|index| [0, 1, 3, 0x40, 0xff].map(|byte| (index, byte))) {
        let mut damaged = header.clone();
        damaged[index] = byte;
        let Some(Ok(mut filter)) = Header::decode(&damaged).map(|header| Filter::blank(&header, 4096)) else {
            continue;
        };
        let mut tags: Vec<_> = (0..20).map(|item| Tag::of(&[item])).collect();
        tags.retain(|&tag| filter.insert(tag, MOST_TABLES, 4096).is_ok());
        assert!(tags.iter().all(|&tag| filter.remove(tag)), "{index}, {byte}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(48))]

    #[test]
    fn it_holds_what_a_multiset_does_and_a_refusal_changes_nothing(
        (bucket_size, most_moves, expansion) in (1..4u16, 1..30u16, 0..4u16),
        capacity in 4..40u64,
        steps in prop::collection::vec((0..20, any::<u8>()), 0..150),
    ) {
        let header = Header::new(capacity, Plan { bucket_size, most_moves, expansion });
        let (mut filter, mut model) = (Filter::blank(&header, usize::MAX).unwrap(), Vec::new());
        for (choice, item) in steps {
            match choice {
                0 => filter.compact(),
                1 => filter = reloaded(&filter),
                2..7 if !model.is_empty() => {
                    let item = model.swap_remove(usize::from(item) % model.len());
                    prop_assert!(filter.remove(Tag::of(&[item])));
                }
                _ => {
                    let before = filter.clone();
                    match filter.insert(Tag::of(&[item]), 4, 200) {
                        Ok(()) => model.push(item),
                        Err(_) => prop_assert_eq!(digest(&filter), digest(&before)),
                    }
                }
            }
            prop_assert!(model.iter().all(|&item| filter.contains(Tag::of(&[item]))));
        }
        let used = filter.tables.iter().flat_map(|table| table.slots.iter()).filter(|&&slot| slot != EMPTY).count();
        prop_assert_eq!((used, filter.items as usize), (model.len(), model.len()));
        for &item in &model {
            prop_assert!(filter.count(Tag::of(&[item])) >= model.iter().filter(|&&other| other == item).count());
        }
    }
}
