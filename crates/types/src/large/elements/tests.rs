use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;
use ruddle_heap::take_metered;

use super::*;
use crate::large::hash_field::{Field, Stored};

type Fields = Elements<Stored>;
type Model = BTreeMap<Vec<u8>, Vec<u8>>;

fn name(number: u32) -> Vec<u8> {
    number.to_string().into_bytes()
}

fn field<'a>(name: &'a [u8], value: &'a [u8]) -> Field<'a> {
    Field { name, value, deadline: None }
}

fn filled(len: u32, value_len: usize) -> Fields {
    let mut fields = Fields::build([].into_iter());
    (0..len).for_each(|number| set(&mut fields, &name(number), &vec![0; value_len]));
    fields
}

fn set(fields: &mut Fields, name: &[u8], value: &[u8]) {
    match fields.find(name) {
        Found::Nothing(vacancy) => vacancy.insert(field(name, value)),
        Found::Paged(paged) => paged.replace(field(name, value)),
        Found::Loose(mut loose) => loose.set_value(value),
    }
}

fn remove(fields: &mut Fields, name: &[u8]) -> bool {
    match fields.find(name) {
        Found::Nothing(_) => return false,
        Found::Paged(paged) => paged.remove(),
        Found::Loose(loose) => drop(loose.remove()),
    }
    true
}

/// The names that a whole scan visits, with a call of `between` after each step.
fn scanned(fields: &mut Fields, mut between: impl FnMut(&mut Fields)) -> Vec<Vec<u8>> {
    let (mut names, mut cursor) = (Vec::new(), 0);
    loop {
        cursor = fields.scan(cursor, |field| names.push(field.name.to_vec()));
        if cursor == 0 {
            names.sort();
            return names;
        }
        between(fields);
    }
}

fn assert_holds(fields: &mut Fields, model: &Model) {
    assert_eq!((fields.len(), fields.iter().count()), (model.len(), model.len()));
    assert!(fields.iter().all(|field| model[field.name] == field.value));
    assert!(model.iter().all(|(name, value)| fields.get(name) == Some(field(name, value))));
    assert!(scanned(fields, |_| {}).iter().eq(model.keys()));
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(20))]

    /// Each step works on a run of names, so that a short list of steps splits and merges many pages.
    #[test]
    fn follows_a_map_while_clones_stay_as_they_were(
        steps in prop::collection::vec((0..2000u32, 0..2000u32, prop::option::weighted(0.6, 0..130usize)), 1..10),
    ) {
        let (mut fields, mut model, mut clones) = (filled(0, 0), Model::new(), Vec::new());
        for (first, count, longest) in steps {
            clones.push((fields.clone(), model.clone()));
            for number in first..first + count {
                let name = name(number);
                let Some(longest) = longest else {
                    prop_assert_eq!(remove(&mut fields, &name), model.remove(&name).is_some());
                    continue;
                };
                let value = vec![(number + count) as u8; number as usize % (longest + 1)];
                set(&mut fields, &name, &value);
                model.insert(name, value);
            }
        }
        clones.push((fields, model));
        for (mut fields, model) in clones {
            assert_holds(&mut fields, &model);
        }
    }

    #[test]
    fn building_keeps_each_name_once_in_little_room(
        count in prop_oneof![0..200u32, 0..5000u32],
        distinct in prop_oneof![1..10u32, 1..10_000u32],
        longest in 1..140u32,
    ) {
        let pairs = Vec::from_iter((0..count).map(|n| n % distinct).map(|n| (name(n), vec![1; (n % longest) as usize])));
        let mut fields = Fields::build(pairs.iter().map(|(name, value)| field(name, value)));
        let mut model = Model::from_iter(pairs);
        assert_holds(&mut fields, &model);
        let bytes: usize = model.iter().map(|(name, value)| name.len() + value.len() + 14).sum();
        prop_assert!(fields.heap_size(0) <= bytes + bytes / 4 + 1024);
        for number in count / 2..count + 500 {
            set(&mut fields, &name(number), b"new");
            model.insert(name(number), b"new".to_vec());
        }
        assert_holds(&mut fields, &model);
    }

    #[test]
    fn a_scan_misses_nothing_that_stays(seed: u64, staying in 0..600u32, others in 0..3000u32, is_growing: bool) {
        let mut fields = filled(if is_growing { staying } else { staying + others }, 5);
        let (mut rng, mut others) = (fastrand::Rng::with_seed(seed), staying..staying + others);
        let seen = BTreeSet::from_iter(scanned(&mut fields, |fields| {
            for number in others.by_ref().take(rng.usize(..80)) {
                if is_growing { set(fields, &name(number), b"") } else { assert!(remove(fields, &name(number))) }
            }
            for _ in 0..staying.min(4) {
                set(fields, &name(rng.u32(..staying)), &vec![0; rng.usize(..200)]);
            }
        }));
        prop_assert!((0..staying).all(|number| seen.contains(&name(number))));
    }
}

#[test]
fn a_scan_goes_on_when_all_elements_leave_the_pages() {
    let (mut fields, mut steps) = (filled(1000, 1), 0);
    let seen = scanned(&mut fields, |fields| {
        steps += 1;
        if steps == 50 {
            (0..1000).for_each(|number| set(fields, &name(number), &[0; 200]));
        }
    });
    assert!(fields.pages.is_none());
    assert_eq!(BTreeSet::from_iter(seen).len(), 1000);
}

#[test]
fn steps_stay_short_while_the_scanned_elements_leave_the_pages() {
    let mut fields = filled(5000, 1);
    let (mut seen, mut cursor) = (BTreeSet::new(), 0);
    loop {
        let mut names = Vec::new();
        cursor = fields.scan(cursor, |field| names.push(field.name.to_vec()));
        assert!(names.len() < 60, "{} at once", names.len());
        names.iter().for_each(|name| set(&mut fields, name, &[0; 200]));
        seen.extend(names);
        if cursor == 0 {
            break;
        }
    }
    assert_eq!(seen.len(), 5000);
}

#[test]
fn a_cursor_means_the_same_wherever_the_elements_lie() {
    let paged = filled(2000, 1);
    let mut loose = paged.clone();
    (0..1500).for_each(|number| set(&mut loose, &name(number), &[0; 200]));
    let (mut seen, mut cursor) = (BTreeSet::new(), 0);
    for fields in [&paged, &loose].into_iter().cycle() {
        cursor = fields.scan(cursor, |field| _ = seen.insert(field.name));
        if cursor == 0 {
            break;
        }
    }
    assert_eq!(seen.len(), 2000);
}

#[test]
fn a_name_that_comes_with_a_short_value_and_a_long_one_is_kept_once() {
    let names = Vec::from_iter((0..100).map(name));
    let all = Vec::from_iter(names.iter().map(|name| field(name, b"")).chain([field(b"7", &[0; 200])]));
    assert_eq!(Fields::build(all.into_iter()).len(), 100);
}

#[test]
fn elements_whose_hashes_collide_are_all_kept() {
    let mut fields = Fields { pages: Some(HeapBox::new_in(Pages::new(0), Heap)), loose: Table::new() };
    let model = Model::from_iter((0..1000).map(|number| (name(number), name(number))));
    model.iter().for_each(|(name, value)| set(&mut fields, name, value));
    assert_eq!((fields.loose.len(), fields.iter().count()), (1000 - page::MOST_RECORDS, 1000));
    assert!(model.iter().all(|(name, value)| fields.get(name) == Some(field(name, value))));
    assert!(model.keys().all(|name| remove(&mut fields, name)));
    assert_eq!(fields.heap_size(0), 0);
}

#[test]
fn random_is_fair_to_every_element() {
    let mut fields = filled(700, 1);
    (600..700).for_each(|number| set(&mut fields, &name(number), &[0; 200]));
    let mut draws = BTreeMap::new();
    (0..140_000).for_each(|_| *draws.entry(fields.random().unwrap().name).or_insert(0) += 1);
    assert_eq!(draws.len(), 700);
    // The mean is 200, and these bounds are seven standard deviations away or more.
    assert!(draws.values().all(|count| (100..320).contains(count)), "{:?}", draws.values());
}

#[test]
fn memory_follows_the_elements_as_they_change_and_go() {
    take_metered();
    let mut fields = filled(20_000, 20);
    let full = fields.heap_size(0);
    for round in 0..3 {
        (0..20_000).for_each(|number| set(&mut fields, &name(number), &vec![0; 19 + (number as usize + round) % 3]));
    }
    assert!(fields.heap_size(0) < full + full / 5, "{} after {full}", fields.heap_size(0));
    (200..20_000).for_each(|number| assert!(remove(&mut fields, &name(number))));
    assert!(fields.heap_size(0) < full / 30, "{} after {full}", fields.heap_size(0));
    drop(fields);
    assert_eq!(take_metered(), 0);
}
