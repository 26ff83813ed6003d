use std::collections::BTreeMap;
use std::ops::ControlFlow;

use proptest::prelude::*;
use ruddle_heap::{Moves, take_metered};
use ruddle_persist::rdb::{self, Limits, Payload, WriteOptions};
use ruddle_types::{Entry, Registry, Value};

use crate::array::{Array, Elements, LAST_INDEX};
use crate::{FAMILY, pattern};

type Model = BTreeMap<u64, Vec<u8>>;

#[derive(Clone, Debug)]
enum Change {
    Fill { start: u64, len: u64, is_downward: bool, value: Vec<u8> },
    Remove(u64, u64),
    Copy,
}

fn index() -> impl Strategy<Value = u64> {
    prop_oneof![6 => 0..150u64, 1 => LAST_INDEX - 20..=LAST_INDEX, 1 => 0..=LAST_INDEX]
}

fn value() -> impl Strategy<Value = Vec<u8>> {
    prop_oneof![
        4 => prop::collection::vec(any::<u8>(), 0..9),
        1 => prop::collection::vec(any::<u8>(), 20..200),
        1 => any::<i64>().prop_map(|number| number.to_string().into_bytes()),
        1 => (-9000..9000).prop_map(|number| format!("{:?}", f64::from(number) / 40.0).into_bytes()),
    ]
}

fn change() -> impl Strategy<Value = Change> {
    prop_oneof![
        5 => (index(), 1..40u64, any::<bool>(), value())
            .prop_map(|(start, len, is_downward, value)| Change::Fill { start, len, is_downward, value }),
        3 => (index(), prop_oneof![0..20u64, any::<u64>()])
            .prop_map(|(low, more)| Change::Remove(low, low.saturating_add(more).min(LAST_INDEX))),
        1 => Just(Change::Copy),
    ]
}

fn assert_same(array: &Elements, model: &Model, (low, high): (u64, u64)) {
    let (range, expected) = (low.min(high)..=low.max(high), |low: u64, high: u64| model.range(low..=high));
    let in_range = || expected(*range.start(), *range.end()).map(|(index, value)| (*index, &value[..]));
    assert_eq!(array.count(), model.len());
    assert_eq!(array.extent(), model.keys().last().map_or(0, |last| last + 1));
    assert_eq!(array.get(low), model.get(&low).map(Vec::as_slice));
    assert!(array.iter().eq(model.iter().map(|(index, value)| (*index, &value[..]))));
    assert!(array.ascending(range.clone()).eq(in_range()));
    assert!(array.descending(range.clone()).eq(in_range().rev()));
    let mut visited = Vec::new();
    array.visit(low, high, |element| {
        visited.push(element);
        ControlFlow::Continue(())
    });
    assert!(array.between(low, high).eq(visited));
}

fn restore(payload: &[u8]) -> Option<Entry> {
    Payload::without_checksum(payload)?.entry(b"k", &Limits::default(), Registry::new(FAMILY.types)).ok()
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(64))]

    #[test]
    fn an_array_behaves_like_a_map(steps in prop::collection::vec((change(), (index(), index())), 1..40)) {
        let (mut array, mut model) = (Elements::default(), Model::new());
        for (change, probe) in steps {
            let (snapshot, old_model) = (array.clone(), model.clone());
            match change {
                Change::Fill { start, len, is_downward, value } => {
                    let step = |step| if is_downward { start.checked_sub(step) } else { start.checked_add(step) };
                    let indexes = Vec::from_iter((0..len).filter_map(step).filter(|&index| index <= LAST_INDEX));
                    let new = indexes.iter().filter(|&&index| model.insert(index, value.clone()).is_none()).count();
                    let added = match len % 2 {
                        0 => array.set_all(indexes.iter().map(|&index| (index, &value[..]))),
                        _ => indexes.iter().filter(|&&index| array.set(index, &value)).count(),
                    };
                    assert_eq!(added, new);
                }
                Change::Remove(low, high) => {
                    assert_eq!(array.remove(low..=high), model.extract_if(low..=high, |_, _| true).count());
                }
                Change::Copy => {
                    array.unshare();
                    let mut part = Some(0);
                    while let Some(next) = part {
                        part = array.relocate(next, &mut Moves::default());
                    }
                }
            }
            assert_same(&array, &model, probe);
            assert_same(&snapshot, &old_model, probe);
        }
        let payload = rdb::dump(&Array::with_value(b"k", array).into(), WriteOptions::default());
        match restore(&payload) {
            Some(entry) => assert_same(Array::of(&entry).unwrap(), &model, (0, 99)),
            None => assert!(model.is_empty()),
        }
    }

    #[test]
    fn a_ring_holds_its_latest_values_in_order(pushes in prop::collection::vec((1..12u64, 1..30usize), 1..12)) {
        let (mut array, mut latest, mut next) = (Elements::default(), Vec::new(), 0u32..);
        for (size, count) in pushes {
            array.resize_ring(size);
            for value in next.by_ref().take(count).map(u32::to_le_bytes) {
                array.push_in_ring(size, &value);
                latest.insert(0, value);
            }
            latest.truncate(size as usize);
            let found = array.backward_from(array.cursor - 1).take(array.count());
            assert!(found.eq(latest.iter().map(|value| Some(&value[..]))));
        }
    }

    #[test]
    fn every_short_expression_is_refused_for_its_syntax_or_compiles(text in r"[ab1,^$.|*+?(){}\[\]\\:iQEx<-]{1,9}") {
        let compiled = pattern::compile(text.as_bytes(), true, 8 << 20);
        assert!(!compiled.is_err_and(|error| error.contains("Too large")));
    }
}

#[test]
fn memory_goes_by_the_elements_and_all_of_it_comes_back() {
    for (step, most_bytes_each) in [(1, 32), (1 << 50, 48)] {
        take_metered();
        let mut array = Elements::default();
        (0..1000).for_each(|number| _ = array.set(number * step, b"value"));
        let taken = take_metered();
        assert!(taken < 1000 * most_bytes_each, "{taken} bytes at steps of {step}");
        assert_eq!(array.remove(0..=LAST_INDEX), 1000);
        assert_eq!(take_metered(), -taken);
    }
}

#[test]
fn a_kept_expression_serves_only_the_same_request() {
    let matches =
        |text: &str, ignores_case| pattern::compile(text.as_bytes(), ignores_case, 8 << 20).unwrap().is_match(b"AB");
    assert_eq!(
        [matches("a", true), matches("a", true), matches("a", false), matches("A", false)],
        [true, true, false, true]
    );
    assert!(!matches("(A{255}){30}", false));
    assert!(pattern::compile(b"(A{255}){30}", false, 32 << 10).is_err());
}

#[test]
fn small_batches_fill_their_blocks() {
    let (mut batched, mut single) = (Elements::default(), Elements::default());
    for start in (0..300).step_by(3) {
        batched.set_all((start..start + 3).map(|index| (index, &b"value"[..])));
        (start..start + 3).for_each(|index| _ = single.set(index, b"value"));
    }
    assert_eq!(batched.block_count(), single.block_count());
}

#[test]
fn a_damaged_payload_is_refused() {
    let payload = |fields: &[u8]| [b"\x1c", fields, b"\x0e\0\0\0\0\0\0\0\0\0"].concat();
    assert!(restore(&payload(b"\x01\0\x05\x03\x01x")).is_some());
    for fields in [
        &b"\0\0"[..],
        b"\x81\x7f\xff\xff\xff\xff\xff\xff\xff\0\x05\x03\x01x",
        b"\x02\0\x05\x03\x01x\x05\x03\x01y",
        b"\x01\x02\x05\x03\x01x",
        b"\x01\0\x05\x04\x01x",
        b"\x01\0\x05\x01\x01",
        b"\x01\0\x81\xff\xff\xff\xff\xff\xff\xff\xff\x03\x01x",
        b"\x01\x01\x81\xff\xff\xff\xff\xff\xff\xff\xff\x05\x03\x01x",
    ] {
        assert!(restore(&payload(fields)).is_none(), "{}", fields.escape_ascii());
    }
}
