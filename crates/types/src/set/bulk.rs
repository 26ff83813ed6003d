//! Adding and removing many members in one pass. The outcome is that of taking them one at a time.

use ruddle_text::parse_i64;

use super::{Content, Form, Member, Set, SetLimits, integers, items, pack, table_of};
use crate::Collection;
use crate::large::Large;
use crate::packed::are_distinct;

impl Set {
    /// A set of distinct numbers in ascending order.
    pub fn of_integers(key: &[u8], numbers: &[i64], limits: SetLimits) -> Self {
        debug_assert!(numbers.is_sorted_by(|a, b| a < b));
        let mut set = Self::new(key);
        if numbers.len() <= limits.integers {
            set.0.set_inline(&[&integers::pack(numbers)]);
        } else {
            let members: Vec<_> = numbers.iter().copied().map(Member::integer).collect();
            set.0.set_large(Large::Set(table_of(&members)));
        }
        set
    }

    /// Adds the members, and returns how many are new.
    #[inline]
    pub fn insert_all<M: AsRef<[u8]>>(&mut self, members: &[M], limits: SetLimits) -> usize {
        if members.len() > 2 && self.is_empty() && self.fill(members, limits) {
            return self.len();
        }
        let mut added = 0;
        for member in members {
            added += usize::from(self.insert(member.as_ref(), limits));
        }
        added
    }

    /// Gives an empty set its members, unless some are repeated and that may decide its form.
    fn fill<M: AsRef<[u8]>>(&mut self, members: &[M], limits: SetLimits) -> bool {
        let mut numbers = Vec::new();
        if self.form() == Form::Integers {
            numbers
                .extend(members.iter().take(limits.integers.saturating_add(1)).map_while(|it| parse_i64(it.as_ref())));
            numbers.sort_unstable();
        }
        let (texts, rest) = (members.iter().map(M::as_ref), &members[numbers.len()..]);
        let fits_integers = self.form() == Form::Integers && numbers.len() <= limits.integers;
        if fits_integers && rest.is_empty() {
            numbers.dedup();
            self.0.set_inline(&[&integers::pack(&numbers)]);
            return true;
        }
        let may_be_packed = fits_integers || self.form() == Form::Packed;
        let are_short = || texts.clone().all(|text| text.len() <= limits.packed.item_len);
        if may_be_packed && members.len() <= limits.packed.entries && are_short() {
            if !are_distinct(texts) {
                return false;
            }
            let mut packed = pack(rest.iter());
            packed.splice(..0, pack(numbers.into_iter().map(Member::integer)));
            self.set_packed(&packed, members.len());
            return true;
        }
        let table = table_of(members);
        let is_certain = self.form() == Form::Table
            || table.len() == members.len()
            || table.len() > limits.integers.max(limits.packed.entries);
        if is_certain {
            self.0.set_large(Large::Set(table));
        }
        is_certain
    }

    /// Removes `count` members chosen uniformly, which the set must have, and hands each to `take`.
    pub fn pop(&mut self, count: usize, mut take: impl FnMut(&[u8])) {
        match self.content() {
            Content::Integers(content) if count > 1 => {
                let kept = draw(content.iter().collect(), count, |number| take(&Member::integer(number)));
                self.0.set_inline(&[&integers::pack(&kept)]);
            }
            Content::Packed(content) if count > 1 => {
                let kept = draw(items(content).collect(), count, take);
                let (packed, len) = (pack(kept.iter()), kept.len());
                self.set_packed(&packed, len);
            }
            _ => {
                let mut member = Vec::new();
                for _ in 0..count {
                    (*self.random().expect("the set has enough members")).clone_into(&mut member);
                    take(&member);
                    self.remove(&member);
                }
            }
        }
    }
}

/// Hands over `count` members in random order, and returns the others in theirs.
fn draw<T: Copy>(members: Vec<T>, count: usize, mut take: impl FnMut(T)) -> Vec<T> {
    let mut members: Vec<_> = members.into_iter().map(Some).collect();
    let mut places: Vec<_> = (0..members.len()).collect();
    for _ in 0..count {
        let place = places.swap_remove(fastrand::usize(..places.len()));
        take(members[place].take().expect("each place is drawn once"));
    }
    members.into_iter().flatten().collect()
}
