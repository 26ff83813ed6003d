use std::collections::BTreeMap;

use proptest::prelude::*;
use ruddle_heap::take_metered;

use super::*;

const LIMITS: PackLimits = PackLimits { entries: 512, item_len: 64 };

type Model = BTreeMap<Vec<u8>, (Vec<u8>, Option<UnixMs>)>;

#[derive(Clone, Debug)]
enum Step {
    Set(Vec<u8>, Vec<u8>, Lifetime),
    SetDeadline(Vec<u8>, Option<UnixMs>),
    Remove(Vec<u8>),
    Expire(UnixMs),
    Copy,
}

fn step() -> impl Strategy<Value = Step> {
    let name = || (0..40usize).prop_map(|number| number.to_string().repeat(number % 5 * number / 2).into_bytes());
    let value = (any::<u8>(), 0..200usize).prop_map(|(byte, len)| vec![byte; len]);
    let time = || prop_oneof![3 => 1..300i64, 1 => 1i64 << 34..1 << 43].prop_map(UnixMs);
    let lifetime = prop_oneof![Just(Lifetime::Unlimited), Just(Lifetime::Unchanged), time().prop_map(Lifetime::Until)];
    prop_oneof![
        8 => (name(), value, lifetime).prop_map(|(name, value, lifetime)| Step::Set(name, value, lifetime)),
        3 => (name(), proptest::option::of(time())).prop_map(|(name, deadline)| Step::SetDeadline(name, deadline)),
        2 => name().prop_map(Step::Remove),
        1 => time().prop_map(Step::Expire),
        1 => Just(Step::Copy),
    ]
}

fn model_of(hash: &Hash) -> Model {
    hash.iter().map(|field| (field.name.to_vec(), (field.value.to_vec(), field.deadline))).collect()
}

fn apply(hash: &mut Hash, model: &mut Model, step: Step, limits: PackLimits) {
    match step {
        Step::Set(name, value, lifetime) => {
            let deadline = lifetime.after(model.get(&name).and_then(|old| old.1));
            let is_new = hash.set(&name, &value, lifetime, limits);
            assert_eq!(hash.get(&name), Some(Field { name: &name, value: &value, deadline }));
            assert_eq!(is_new, model.insert(name, (value, deadline)).is_none());
        }
        Step::SetDeadline(name, deadline) => {
            assert_eq!(hash.set_field_deadline(&name, deadline), model.contains_key(&name));
            model.entry(name).and_modify(|old| old.1 = deadline);
        }
        Step::Remove(name) => assert_eq!(hash.remove(&name), model.remove(&name).is_some()),
        Step::Expire(now) => {
            let mut removed = Vec::new();
            while hash.0.field_deadline().is_some_and(|deadline| deadline.is_past(now)) {
                hash.remove_due_fields(now, 2, |name| removed.push(name.to_vec()));
            }
            removed.sort();
            let due = model.extract_if(.., |_, (_, deadline)| deadline.is_some_and(|deadline| deadline.is_past(now)));
            assert_eq!(removed, due.map(|(name, _)| name).collect::<Vec<_>>());
        }
        Step::Copy => {
            let rebuilt = Hash::with_fields(b"key", &hash.iter().collect::<Vec<_>>(), limits).unwrap();
            assert_eq!(model_of(&rebuilt), *model);
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(64))]

    #[test]
    fn behaves_like_a_map(entries in 0..50usize, item_len in 190..220usize, steps in prop::collection::vec(step(), 0..150)) {
        let (mut hash, mut model, mut copies) = (Hash::new(b"key"), Model::new(), Vec::new());
        for step in steps {
            if let Step::Copy = step {
                copies.push((hash.clone(), model.clone()));
            }
            apply(&mut hash, &mut model, step, PackLimits { entries, item_len });
            prop_assert_eq!(hash.len(), model.len());
            prop_assert_eq!(hash.earliest_deadline(), model.values().filter_map(|(_, deadline)| *deadline).min());
            for now in [UnixMs(100), UnixMs(300)] {
                let live = model.values().filter(|(_, deadline)| !deadline.is_some_and(|at| at.is_past(now))).count();
                prop_assert_eq!((hash.at(now).len(), hash.at(now).iter().count()), (live, live));
                prop_assert_eq!(hash.at(now).random().map(|field| field.is_due(now)), (live > 0).then_some(false));
            }
        }
        copies.push((hash, model));
        for (hash, model) in copies {
            prop_assert_eq!(model_of(&hash), model);
        }
    }
}

#[test]
fn packed_fields_are_ordered_by_deadline_then_arrival() {
    let mut hash = Hash::new(b"key");
    let order = |hash: &Hash| hash.iter().map(|field| char::from(field.name[0])).collect::<String>();
    for name in b"abcde" {
        hash.set(&[*name], b"1", Lifetime::Unlimited, LIMITS);
    }
    assert_eq!(hash.encoding(), "listpack");
    for (name, deadline) in [(b"c", 5), (b"d", 5), (b"e", 6)] {
        hash.set_field_deadline(name, Some(UnixMs(deadline)));
    }
    assert_eq!((order(&hash).as_str(), hash.encoding()), ("dceab", "listpackex"));
    hash.set(b"a", b"2", Lifetime::Unlimited, LIMITS);
    hash.set(b"d", b"2", Lifetime::Unlimited, LIMITS);
    hash.set(b"c", b"2", Lifetime::Unchanged, LIMITS);
    assert_eq!(order(&hash), "ceabd");
}

#[test]
fn a_repeated_name_is_refused_in_bulk() {
    let field = |name| Field { name, value: b"", deadline: None };
    for entries in [0, 10] {
        let limits = PackLimits { entries, ..LIMITS };
        assert!(Hash::with_fields(b"key", &[field(b"a"), field(b"b"), field(b"a")], limits).is_none());
    }
}

#[test]
fn a_field_of_30_bytes_takes_under_39() {
    take_metered();
    let mut hash = Hash::new(b"key");
    for number in 0..30_000 {
        hash.set(format!("field:{number:08}").as_bytes(), &[0; 16], Lifetime::Unlimited, LIMITS);
    }
    let bytes = take_metered() as usize;
    assert!(bytes < 39 * 30_000, "{bytes} bytes");
    assert!(hash.as_ref().heap_size(0).abs_diff(bytes) < bytes / 100);
}

#[test]
fn fields_in_pages_take_deadlines_and_long_values() {
    let (mut hash, mut model, mut rng) = (Hash::new(b"key"), Model::new(), fastrand::Rng::with_seed(1));
    for round in 0..6000 {
        let (name, time) = (rng.u32(..1500).to_string().into_bytes(), UnixMs(rng.i64(1..300)));
        let step = match rng.u8(..20) {
            _ if round % 2000 == 1999 => Step::Copy,
            0 if round % 10 == 0 => Step::Expire(time),
            0 | 1 => Step::SetDeadline(name, rng.bool().then_some(time)),
            2 => Step::Set(name, vec![1; 9], Lifetime::Until(time)),
            3 => Step::Set(name, vec![2; rng.usize(100..140)], Lifetime::Unchanged),
            4..8 => Step::Remove(name),
            _ => Step::Set(name, vec![rng.u8(..); rng.usize(..3)], Lifetime::Unlimited),
        };
        apply(&mut hash, &mut model, step, LIMITS);
        assert_eq!(hash.len(), model.len());
    }
    assert_eq!(hash.earliest_deadline(), model.values().filter_map(|(_, deadline)| *deadline).min());
    assert_eq!(model_of(&hash), model);
}
