//! Documents beside a plain model, and the cost of changing a large one. Tests use narrow trees, which grow tall soon.

use std::cell::Cell;

use proptest::collection::vec;
use proptest::prelude::*;
use ruddle_heap::{Compaction, Moves, take_metered};

use super::*;
use crate::formats::cbor;

thread_local! {
    /// How many packed values this thread has stepped over.
    pub static VALUES_PASSED: Cell<usize> = const { Cell::new(0) };
}

#[derive(Clone, Debug, PartialEq)]
enum Model {
    Literal(String),
    String(String),
    Array(Vec<Model>),
    Object(Vec<(String, Model)>),
}

impl Model {
    fn text(&self) -> String {
        let quoted = |text: &String| serde_json::to_string(text).unwrap();
        match self {
            Self::Literal(text) => text.clone(),
            Self::String(text) => quoted(text),
            Self::Array(items) => format!("[{}]", items.iter().map(Self::text).collect::<Vec<_>>().join(",")),
            Self::Object(members) => {
                let members: Vec<_> =
                    members.iter().map(|(name, it)| format!("{}:{}", quoted(name), it.text())).collect();
                format!("{{{}}}", members.join(","))
            }
        }
    }

    fn document(&self) -> Document {
        self.text().parse().unwrap()
    }

    /// Follows as many of the choices as lead somewhere, and notes the positions.
    fn descend(&mut self, choices: &[usize], location: &mut Vec<u32>) -> &mut Self {
        let len = match self {
            Self::Array(items) => items.len(),
            Self::Object(members) => members.len(),
            _ => 0,
        };
        let Some((choice, rest)) = choices.split_first().filter(|_| len > 0) else { return self };
        location.push((choice % len) as u32);
        match self {
            Self::Array(items) => items[choice % len].descend(rest, location),
            Self::Object(members) => members[choice % len].1.descend(rest, location),
            _ => unreachable!(),
        }
    }
}

fn text_of(value: Value) -> String {
    let mut text = Vec::new();
    value.write_json(&mut text);
    String::from_utf8(text).unwrap()
}

fn name(number: usize) -> String {
    let padding = [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 130, 1100][number % 13];
    format!("{number}{}{}", if number.is_multiple_of(5) { "\"" } else { "" }, "n".repeat(padding))
}

fn model() -> impl Strategy<Value = Model> {
    let floats =
        ["0.1", "-0.0", "1.5", "300.25", "131072.0", "100000.5", "5e-324", "18446744073709551615", "null", "true"];
    let scalar = prop_oneof![
        (any::<i64>(), 0..64u32).prop_map(|(number, shift)| Model::Literal((number >> shift).to_string())),
        proptest::sample::select(floats.to_vec()).prop_map(|text: &str| Model::Literal(text.into())),
        (0..3usize, 0..4usize)
            .prop_map(|(text, len)| Model::String(["a", "é\n", "\u{1}\\"][text].repeat([0, 3, 200, 1100][len]))),
    ];
    scalar.prop_recursive(2, 8, 3, |inner| {
        let len = prop_oneof![3 => 0..6usize, 1 => 0..300usize];
        (vec(inner, 1..4), len, any::<bool>()).prop_map(|(samples, len, is_object)| {
            let small = |index: usize| Model::Literal(index.to_string());
            let items = (0..len).map(|index| samples.get(index % 97).cloned().unwrap_or_else(|| small(index)));
            if is_object { Model::Object((0..).map(name).zip(items).collect()) } else { Model::Array(items.collect()) }
        })
    })
}

/// Makes the same change, chosen by the numbers, to both.
fn change(document: &mut Document, model: &mut Model, [kind, place, count]: [usize; 3], new: &Model) {
    let value = new.document();
    let repeats = if new.text().len() < 30 { count % 200 } else { count % 3 };
    match (model, kind % 8) {
        (Model::Array(items), 0..4) => {
            let position = place % (items.len() + 1);
            for offset in 0..repeats {
                items.insert(position + offset, new.clone());
                document.insert(position + offset, value.value());
            }
        }
        (Model::Array(items), 4..7) => {
            let start = place % (items.len() + 1);
            let range = start..start + count % (items.len() - start + 1);
            items.drain(range.clone());
            document.remove(range);
        }
        (Model::Object(members), 0..7) => {
            for name in (place % 300..).take(repeats).map(name) {
                let position = members.iter().position(|member| member.0 == name);
                let found = document.value().container().unwrap().find(name.as_bytes());
                assert_eq!(found.map(|found| found.0), position);
                if let Some(position) = position {
                    members.swap_remove(position);
                    assert!(document.remove_member(name.as_bytes()));
                } else if kind % 8 < 4 {
                    document.add_member(name.as_bytes(), value.value());
                    members.push((name, new.clone()));
                }
            }
        }
        (Model::String(text), 0..7) => {
            let suffix = "é\t".repeat(count % 300);
            text.push_str(&suffix);
            document.append_string(suffix.as_bytes());
        }
        (model, _) => (*model, *document) = (new.clone(), value),
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(48))]

    #[test]
    fn a_document_behaves_as_its_model_and_its_clones_stay_as_they_were(
        mut model in model(),
        changes in vec((vec(any::<usize>(), 0..3), any::<[usize; 3]>(), model(), any::<bool>()), 0..16),
    ) {
        take_metered();
        let (mut document, mut snapshots) = (model.document(), Vec::new());
        for (choices, numbers, new, is_shared) in changes {
            if is_shared {
                snapshots.push((Document::from(document.value()), model.text()));
            }
            let mut location = Vec::new();
            let target = model.descend(&choices, &mut location);
            document.update(&location, |document| change(document, target, numbers, &new));
            prop_assert_eq!(text_of(document.value()), model.text());
        }
        for (snapshot, text) in snapshots {
            prop_assert_eq!(text_of(snapshot.value()), text);
        }
        prop_assert!(Document::copy_of(document.value()).value() == model.document().value());
        let mut bytes = Vec::new();
        cbor::write(&mut bytes, document.value());
        prop_assert_eq!(text_of(cbor::read(&bytes).unwrap().value()), model.text());
        drop(document);
        prop_assert_eq!(take_metered(), 0);
    }
}

#[test]
fn the_last_of_two_members_with_one_name_takes_the_place_of_the_first() {
    for count in [1, 100, 300] {
        let members = |value| (0..count).map(|index| format!("\"m{index}\":{value}")).collect::<Vec<_>>().join(",");
        let document: Document = format!("{{{},{}}}", members(1), members(2)).parse().unwrap();
        assert_eq!(text_of(document.value()), format!("{{{}}}", members(2)));
    }
}

#[test]
fn a_document_that_shrinks_gives_its_memory_back() {
    take_metered();
    let mut document = Model::Object((0..3000).map(|index| (name(index), Model::Array(vec![]))).collect()).document();
    let (taken, size) = (take_metered() as usize, document.value().size());
    assert!(size.abs_diff(taken) < taken / 4, "{size} bytes are reported, and {taken} taken");
    (1..3000).for_each(|index| assert!(document.remove_member(name(index).as_bytes())));
    assert!(document.as_packed().is_some());
    assert_eq!(take_metered(), -(taken as isize));
}

#[test]
fn defragmentation_moves_the_blocks_of_a_document_in_small_steps() {
    let members = (0..500).map(|index| (format!("member {index}"), Model::String("x".repeat(100 + index % 2 * 1000))));
    let model = Model::Array(vec![Model::Object(members.collect())]);
    let (original, mut moves, mut most_in_a_step) = (model.document(), Moves::default(), 0);
    // Each tenth block of many copies stays, so that all pages are sparse.
    let mut kept: Vec<_> = (0..200).map(|_| Document::copy_of(original.value())).collect();
    kept = kept.into_iter().step_by(10).collect();
    let compaction = Compaction::begin().unwrap();
    for document in &mut kept {
        let mut part = Some(0);
        while let Some(current) = part {
            let before = moves.moved + moves.left;
            part = document.relocate_part(current, &mut moves);
            most_in_a_step = most_in_a_step.max(moves.moved + moves.left - before);
        }
        assert!(document.value() == original.value());
        assert_eq!(document.relocate_part(usize::MAX, &mut moves), None);
    }
    drop(compaction);
    assert!(moves.moved > 1000 && most_in_a_step < 400, "{moves:?}, and {most_in_a_step} blocks in one step");
}

/// The values that `work` steps over, and the heap bytes that it keeps, while a clone shares the document.
fn cost(document: &mut Document, work: impl FnOnce(&mut Document)) -> (usize, isize) {
    let _snapshot = Document::from(document.value());
    take_metered();
    VALUES_PASSED.set(0);
    work(document);
    (VALUES_PASSED.get(), take_metered())
}

#[test]
fn a_lookup_or_a_change_costs_little_however_large_the_document_is() {
    const LEN: usize = 20_000;
    let elements = (0..LEN).map(|index| format!("{}", index * 1000)).collect::<Vec<_>>().join(",");
    let members = (0..LEN).map(|index| format!("\"m{index}\":[{index}]")).collect::<Vec<_>>().join(",");
    let text = format!(r#"{{"deep":[[{elements}],{{{members}}},"{}"]}}"#, "s".repeat(10 * LEN));
    let mut document: Document = text.parse().unwrap();
    let works: [fn(&mut Document); 9] = [
        |it| assert!(it.value().at(&[0, 0, 19_999]) == Value::Number(Number::Integer(19_999_000))),
        |it| assert!(it.value().at(&[0, 1]).container().unwrap().member(b"m19999").is_some()),
        |it| it.set(&[0, 1, 15_000, 0], Value::Null),
        |it| it.update(&[0, 0], |array| array.insert(LEN, Value::Null)),
        |it| it.update(&[0, 0], |array| array.insert(0, Value::Null)),
        |it| it.update(&[0, 0], |array| array.remove(9_000..9_001)),
        |it| it.update(&[0, 1], |object| object.add_member(b"new", Value::Null)),
        |it| it.update(&[0, 1], |object| assert!(object.remove_member(b"m7"))),
        |it| it.update(&[0, 2], |string| string.append_string(b"tail")),
    ];
    for (index, work) in works.into_iter().enumerate() {
        let (passed, copied) = cost(&mut document, work);
        assert!(passed < 1500 && copied < 16 << 10, "work {index} passed {passed} values, and copied {copied} bytes");
    }
}
