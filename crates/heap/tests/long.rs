//! Long strings against plain vectors, and what their clones cost.

use proptest::prelude::*;
use ruddle_heap::{HeapBytes, LongBytes, take_metered};

fn long(bytes: &[u8]) -> LongBytes {
    LongBytes::new(HeapBytes::stored(bytes, 0))
}

#[derive(Clone, Debug)]
enum Step {
    Write(usize, usize),
    Read(usize, usize),
    ReadWhole,
    Pad(usize),
    Clone,
    Drop,
}

fn step() -> impl Strategy<Value = Step> {
    let place = || prop_oneof![0..40_000usize, (0..10usize).prop_map(|page| page * 4096), 0..400_000usize];
    prop_oneof![
        6 => (place(), prop_oneof![0..3usize, place()]).prop_map(|(offset, len)| Step::Write(offset, len)),
        3 => (place(), place()).prop_map(|(start, len)| Step::Read(start, len)),
        1 => Just(Step::ReadWhole),
        1 => place().prop_map(Step::Pad),
        3 => Just(Step::Clone),
        2 => Just(Step::Drop),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: if cfg!(miri) { 3 } else { 128 }, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn clones_behave_like_separate_vectors(steps in prop::collection::vec((any::<usize>(), step()), 0..50)) {
        take_metered();
        let first: Vec<u8> = (0..10_000).map(|index| (index % 251) as u8).collect();
        let mut strings = vec![(long(&first), first)];
        for (number, (choice, step)) in steps.into_iter().enumerate() {
            let (index, count) = (choice % strings.len(), strings.len());
            let (string, model) = &mut strings[index];
            match step {
                Step::Write(offset, len) => {
                    let bytes = vec![number as u8 + 1; len];
                    string.write_at(offset, &bytes);
                    model.resize(model.len().max(offset + len), 0);
                    model[offset..offset + len].copy_from_slice(&bytes);
                }
                Step::Read(start, len) => {
                    let range = start.min(model.len())..model.len().min(start + len);
                    prop_assert!(*string.part(range.clone()) == model[range]);
                }
                Step::ReadWhole => prop_assert!(string.whole() == &model[..]),
                Step::Pad(len) => {
                    model.resize(model.len().max(len), 0);
                    prop_assert!(string.whole_mut(len) == &model[..]);
                }
                Step::Clone => {
                    let copy = (string.clone(), model.clone());
                    strings.push(copy);
                }
                Step::Drop if count > 1 => drop(strings.swap_remove(index)),
                Step::Drop => {}
            }
        }
        for (string, model) in strings {
            prop_assert!(*string.part(0..string.len()) == model[..] && string.whole() == &model[..]);
        }
        prop_assert_eq!(take_metered(), 0);
    }
}

#[test]
fn a_write_copies_its_page_until_the_other_owner_leaves() {
    let old = long(&vec![1; 1 << 20]);
    take_metered();
    let mut new = old.clone();
    for page in 0..100 {
        new.write_at(page * 8192, b"x");
    }
    let patches = take_metered();
    assert!((100 * 4096..100 * 4200).contains(&patches), "{patches}");
    assert_eq!((&*new.part(8191..8194), &old.whole()[8191..8194]), (&b"\x01x\x01"[..], &[1; 3][..]));

    let address = old.whole().as_ptr();
    drop(old);
    assert_eq!(take_metered(), -patches);
    assert_eq!((new.whole().as_ptr(), new.whole()[8192]), (address, b'x'));
}

#[test]
fn writes_are_kept_while_another_thread_folds() {
    let (mut string, mut model) = (long(&vec![0; 2 << 20]), vec![0; 2 << 20]);
    let (rounds, steps) = if cfg!(miri) { (2, 40) } else { (9, 1000) };
    for round in 1..=rounds {
        let new = string.clone();
        let mut old = Some(std::mem::replace(&mut string, new));
        std::thread::scope(|scope| {
            for step in 0..steps {
                let offset = step * 4099 % model.len();
                string.write_at(offset, &[round]);
                model[offset] = round;
                if let Some(old) = old.take_if(|_| step == steps / 2) {
                    scope.spawn(move || drop(old));
                }
            }
        });
        assert!(*string.part(0..model.len()) == model[..]);
    }
}

#[test]
fn a_block_with_a_mapping_of_its_own_keeps_its_bytes_as_it_grows() {
    take_metered();
    let mut string = long(&vec![7; 20 << 20]);
    string.write_at(24 << 20, b"end");
    assert_eq!(*string.part((20 << 20) - 1..(20 << 20) + 1), [7, 0]);
    assert_eq!((string.whole()[0], &string.whole()[24 << 20..]), (7, &b"end"[..]));
    drop(string);
    assert_eq!(take_metered(), 0);
}
