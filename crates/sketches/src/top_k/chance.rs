//! The chance that a bucket's count is lowered. The same few counts come up again and again, so each thread keeps them.

use std::cell::Cell;

const KEPT: usize = 256;

#[derive(Clone, Copy)]
pub struct Chance {
    decay: f64,
    count: u32,
    pub chance: f64,
    /// The logarithm of one less `chance`.
    pub log_of_miss: f64,
}

thread_local! {
    static LATEST: Box<[Cell<Option<Chance>>]> = vec![Cell::new(None); KEPT].into();
}

impl Chance {
    pub fn of(decay: f64, count: u32) -> Self {
        LATEST.with(|latest| {
            let place = &latest[count as usize % KEPT];
            place.get().filter(|kept| kept.decay == decay && kept.count == count).unwrap_or_else(|| {
                let chance = libm::pow(decay, count.into());
                let new = Self { decay, count, chance, log_of_miss: libm::log1p(-chance) };
                place.set(Some(new));
                new
            })
        })
    }
}

#[test]
fn counts_and_decays_that_share_a_place_are_told_apart() {
    for (decay, count) in [(0.5, 1), (0.5, 1), (0.25, 1), (0.25, 1 + KEPT as u32), (0.5, 1)] {
        assert_eq!(Chance::of(decay, count).chance, libm::pow(decay, count.into()));
    }
}
