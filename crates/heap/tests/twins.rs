//! Slices that share single elements.
#![allow(unsafe_code, reason = "the elements must be declared aliasable")]

use std::cell::Cell;

use proptest::prelude::*;
use ruddle_heap::{Aliasable, SharedSlice, Thin, take_metered};

thread_local! {
    static CLONES: Cell<usize> = const { Cell::new(0) };
}

struct Element(Thin);

impl Clone for Element {
    fn clone(&self) -> Self {
        CLONES.set(CLONES.get() + 1);
        Self(self.0.clone())
    }
}

// SAFETY: it is one address.
unsafe impl Aliasable for Element {}

fn zeros(len: usize) -> SharedSlice<Element> {
    SharedSlice::from_fn(len, |_| Element(Thin::concat(&[&[0]])))
}

fn bytes(slice: &[Element]) -> Vec<u8> {
    slice.iter().map(|element| element.0[0]).collect()
}

#[test]
fn a_write_clones_one_element_in_every_snapshot() {
    let mut live = zeros(100);
    for round in 1..=3 {
        let snapshot = live.clone();
        CLONES.set(0);
        for index in [7, 8, 7] {
            live.element_mut(index).0[0] = round;
        }
        assert_eq!((CLONES.get(), snapshot[7].0[0], live[7].0[0]), (2, round - 1, round));
        assert!(live.get_mut().is_none());
        drop(snapshot);
        live.element_mut(9).0[0] = round;
        assert_eq!(CLONES.get(), 2);
    }
}

#[test]
fn a_twin_may_end_while_the_other_is_written() {
    let mut live = zeros(20);
    for round in 1..=50 {
        let snapshot = live.clone();
        std::thread::scope(|scope| {
            scope.spawn(move || assert_eq!(bytes(&snapshot), [round - 1; 20]));
            for index in 0..20 {
                live.element_mut(index).0[0] = round;
            }
        });
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: if cfg!(miri) { 3 } else { 256 }, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn slices_act_as_vectors_and_free_all(len in 1..if cfg!(miri) { 9 } else { 300usize }, steps: Vec<(u8, usize, usize, u8)>) {
        take_metered();
        let mut all = vec![(zeros(len), vec![0; len])];
        for (action, which, index, byte) in steps {
            let (which, index) = (which % all.len(), index % len);
            match action % 8 {
                0 | 1 => all.push(all[which].clone()),
                2 | 3 if all.len() > 1 => drop(all.swap_remove(which)),
                action => {
                    let (slice, model) = &mut all[which];
                    let element = if action == 4 { &mut slice.make_mut()[index] } else { slice.element_mut(index) };
                    (element.0[0], model[index]) = (byte, byte);
                }
            }
            prop_assert!(all.iter().all(|(slice, model)| bytes(slice) == *model));
        }
        drop(all);
        prop_assert_eq!(take_metered(), 0);
    }
}
