use std::collections::BTreeSet;

use proptest::prelude::*;
use ruddle_heap::take_metered;

use super::{Form, Set, SetLimits};
use crate::Collection;
use crate::packed::PackLimits;

const LIMITS: SetLimits = SetLimits { integers: 16, packed: PackLimits { entries: 8, item_len: 6 } };

fn members(set: &Set) -> Vec<String> {
    set.iter().map(|member| String::from_utf8(member.to_vec()).unwrap()).collect()
}

fn set_of(members: impl IntoIterator<Item: ToString>) -> Set {
    let mut set = Set::new(b"key");
    for member in members {
        set.insert(member.to_string().as_bytes(), LIMITS);
    }
    set
}

fn member() -> impl Strategy<Value = String> {
    prop_oneof![
        20 => (-12..12i64).prop_map(|number| number.to_string()),
        4 => (0..64u32, -1..=0i64).prop_map(|(shift, step)| (1i64 << shift).wrapping_add(step).to_string()),
        1 => prop::sample::select(&["", "a", "01", "-0", "a long member"][..]).prop_map(String::from),
    ]
}

proptest! {
    #[test]
    fn follows_a_set(steps in prop::collection::vec((prop::bool::weighted(0.7), member()), 0..80)) {
        let (mut set, mut model) = (Set::new(b"key"), BTreeSet::new());
        for (add, member) in steps {
            let (frozen, before) = (set.clone(), members(&set));
            prop_assert_eq!(set.contains(member.as_bytes()), model.contains(&member));
            if add {
                prop_assert_eq!(set.insert(member.as_bytes(), LIMITS), model.insert(member));
            } else {
                prop_assert_eq!(set.remove(member.as_bytes()), model.remove(&member));
            }
            prop_assert_eq!(members(&frozen), before);
            prop_assert_eq!(set.len(), model.len());
            prop_assert_eq!(set.random().is_some_and(|member| set.contains(&member)), !model.is_empty());
        }
        prop_assert_eq!(BTreeSet::from_iter(members(&set)), model);
    }

    #[test]
    fn adding_all_at_once_is_adding_one_by_one(
        form in prop::sample::select(&[Form::Integers, Form::Packed, Form::Table][..]),
        added in prop_oneof![prop::collection::vec(member(), 0..12), prop::collection::vec(member(), 0..40)],
    ) {
        let (mut set, mut model) = (Set::in_form(b"key", form), Set::in_form(b"key", form));
        let new = added.iter().filter(|member| model.insert(member.as_bytes(), LIMITS)).count();
        prop_assert_eq!(set.insert_all(&added, LIMITS), new);
        prop_assert_eq!(set.form(), model.form());
        prop_assert!(added.iter().all(|member| set.contains(member.as_bytes())));
        prop_assert!(set.form() == Form::Table || members(&set) == members(&model));
    }

    #[test]
    fn popping_takes_distinct_members_and_keeps_the_order_of_the_rest(
        added in prop::collection::vec(member(), 1..24),
        share in 0.0..=1.0,
    ) {
        let (mut set, mut model) = (set_of(&added), set_of(&added));
        let count = (set.len() as f64 * share) as usize;
        let mut popped = 0;
        set.pop(count, |member| popped += usize::from(model.remove(member)));
        prop_assert_eq!((popped, set.form(), set.len()), (count, model.form(), model.len()));
        prop_assert!(model.iter().all(|member| set.contains(&member)));
        prop_assert!(set.form() == Form::Table || members(&set) == members(&model));
    }
}

#[test]
fn integers_are_sorted_and_later_members_follow_in_order_of_arrival() {
    assert_eq!(members(&set_of(["70000", "-3", "5", "b", "1", "a"])), ["-3", "5", "70000", "b", "1", "a"]);
}

#[test]
fn forms_change_at_the_limits() {
    let encoding = |set: Set| set.as_ref().encoding();
    assert_eq!(encoding(set_of(0..16)), "intset");
    assert_eq!(encoding(set_of(0..17)), "hashtable");
    assert_eq!(encoding(set_of('a'..='h')), "listpack");
    assert_eq!(encoding(set_of('a'..='i')), "hashtable");
    assert_eq!(encoding(set_of(["123456", "abcdef"])), "listpack");
    assert_eq!(encoding(set_of(["1234567", "a"])), "hashtable");
    assert_eq!(encoding(set_of(["abcdefg"])), "hashtable");
}

#[test]
fn a_member_of_14_bytes_takes_under_21() {
    take_metered();
    let set = set_of((0..30_000).map(|n| format!("member:{n:07}")));
    let bytes = take_metered();
    assert!(bytes < 21 * 30_000, "{bytes} bytes");
    drop(set);
    assert_eq!(take_metered(), -bytes);
}
