use proptest::prelude::*;
use ruddle_heap::{HeapBytes, Moves, take_metered};

use super::*;

/// What an entry should hold.
#[derive(Clone, Debug, Default, PartialEq)]
struct Model {
    key: Vec<u8>,
    value: Vec<u8>,
    is_large: bool,
    deadline: Option<UnixMs>,
    variant: u8,
    access: u32,
    mark: bool,
}

impl Model {
    fn of(entry: &Entry) -> Self {
        let value = match entry.payload() {
            Payload::Inline(bytes) => bytes.to_vec(),
            Payload::Large(Large::String(bytes)) => bytes.to_vec(),
            Payload::Large(_) => unreachable!("only strings are stored"),
        };
        Self {
            key: entry.key().to_vec(),
            value,
            is_large: entry.is_large(),
            deadline: entry.deadline(),
            variant: entry.variant(),
            access: entry.access(),
            mark: entry.mark(),
        }
    }
}

/// Lengths around those at which the header or the pointer changes its form.
fn bytes() -> impl Strategy<Value = Vec<u8>> {
    let len = prop_oneof![0..20usize, 60..66usize, 125..131usize, 230..270usize];
    (len, 0..26usize).prop_map(|(len, first)| b"abcdefghijklmnopqrstuvwxyz".repeat(12)[first..][..len].to_vec())
}

proptest! {
    #![proptest_config(crate::cases(256))]

    #[test]
    fn each_part_changes_alone(
        key in bytes(),
        is_string: bool,
        steps in prop::collection::vec((0..10u8, bytes(), any::<u32>()), 0..30),
    ) {
        take_metered();
        let tag = if is_string { Tag::String } else { Tag::Stream };
        let (mut entry, mut model) = (Entry::new(&key, tag, 0, &[]), Model { key, ..Model::default() });
        let mut clones = Vec::new();
        for (action, bytes, number) in steps {
            match action {
                0 => {
                    entry.set_key(&bytes);
                    model.key = bytes;
                }
                1 => {
                    entry.set_inline(&[&bytes]);
                    (model.value, model.is_large) = (bytes, false);
                }
                2 => {
                    entry.set_large(Large::String(HeapBytes::stored(&bytes, 0)));
                    (model.value, model.is_large) = (bytes, true);
                }
                3 => {
                    match entry.large_mut() {
                        Some(Large::String(own)) => own.extend_from_slice(&bytes),
                        _ => entry.splice_inline(model.value.len()..model.value.len(), &[&bytes]),
                    }
                    model.value.extend(bytes);
                }
                4 => {
                    model.deadline = (number % 3 > 0).then_some(UnixMs(number.into()));
                    entry.set_deadline(model.deadline);
                }
                5 => {
                    model.variant = (number % 4) as u8;
                    entry.set_variant(model.variant);
                }
                6 => {
                    model.access = number >> 8;
                    entry.set_access(model.access);
                }
                7 => {
                    model.mark = number % 2 == 0;
                    entry.set_mark(model.mark);
                }
                8 => drop(entry.relocate(&mut Moves::default())),
                _ => clones.push((entry.clone(), model.clone())),
            }
            prop_assert!(entry.tag() == tag);
            prop_assert!(entry.plain_value().is_none_or(|value| value == model.value && model.variant == 0));
            prop_assert_eq!(&Model::of(&entry), &model);
        }
        for (entry, model) in clones {
            prop_assert_eq!(Model::of(&entry), model);
        }
        drop(entry);
        prop_assert_eq!(take_metered(), 0);
    }
}

#[test]
fn a_plain_string_adds_four_bytes_to_its_key_and_value() {
    for key_len in 0..=LONGEST_PLAIN_KEY {
        assert_eq!(Entry::new(&vec![b'k'; key_len], Tag::String, 0, b"value").block().len(), 4 + key_len + 5);
    }
}
