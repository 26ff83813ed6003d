//! How closely the words of several clauses stand together. Each list has the places of one clause, by position.

use smallvec::SmallVec;

use crate::index::Place;

pub type Places = SmallVec<[Place; 8]>;

#[derive(Clone, Copy)]
pub struct Proximity {
    pub slop: u32,
    pub is_in_order: bool,
    pub is_in_one_field: bool,
}

impl Proximity {
    #[inline]
    fn widest(self, clauses: usize) -> u32 {
        self.slop.saturating_add(clauses as u32 - 1)
    }

    /// Whether so many clauses in order are close enough, if they reach from `first` to `last`.
    #[inline]
    pub fn spans(self, first: Place, last: Place, clauses: usize) -> bool {
        last.position() - first.position() <= self.widest(clauses)
            && (!self.is_in_one_field || last.slot() == first.slot())
    }

    pub fn holds(self, lists: &[Places]) -> bool {
        let mut rests: SmallVec<[&[Place]; 8]> = lists.iter().map(|list| &list[..]).collect();
        if self.is_in_order {
            self.holds_in_order(&mut rests)
        } else {
            holds_in_any_order(&mut rests, self.widest(lists.len()))
        }
    }

    /// From each place of the first clause, the nearest of the next is the best, and it never moves back.
    fn holds_in_order(self, rests: &mut [&[Place]]) -> bool {
        let (firsts, others) = rests.split_first_mut().expect("there are several clauses");
        for &first in *firsts {
            let mut last = first;
            for rest in others.iter_mut() {
                while rest.first().is_some_and(|place| place.position() <= last.position()) {
                    *rest = &rest[1..];
                }
                let Some(&next) = rest.first() else { return false };
                last = next;
            }
            if self.spans(first, last, others.len() + 1) {
                return true;
            }
        }
        false
    }
}

/// Only moving the lowest place on can narrow the window.
fn holds_in_any_order(rests: &mut [&[Place]], widest: u32) -> bool {
    let mut highest = rests.iter().map(|rest| rest[0].position()).max().unwrap_or(0);
    while let Some(lowest) = rests.iter_mut().min_by_key(|rest| rest[0].position()) {
        if highest - lowest[0].position() <= widest {
            return true;
        }
        *lowest = &lowest[1..];
        let Some(next) = lowest.first() else { break };
        highest = highest.max(next.position());
    }
    false
}

fn least_distance(mut left: &[Place], mut right: &[Place]) -> u32 {
    let mut least = u32::MAX;
    while let ([one, left_rest @ ..], [other, right_rest @ ..]) = (left, right) {
        least = least.min(one.position().abs_diff(other.position()));
        if one.position() < other.position() { left = left_rest } else { right = right_rest }
    }
    least
}

/// The whole root of the sum of the squared distances between neighbouring clauses, and at least 1.
pub fn spread(lists: &[Places]) -> f64 {
    let squares = lists.array_windows().map(|[left, right]| f64::from(least_distance(left, right)).powi(2));
    squares.sum::<f64>().sqrt().floor().max(1.0)
}
