//! Sets. A set starts as sorted integers or as packed members in order of arrival, and ends as a table.
//!
//! It moves from one [`Form`] to the next when Redis does, and never back.

mod bulk;
mod integers;
mod member;
#[cfg(test)]
mod tests;

use std::ops::Range;

use ruddle_text::parse_i64;

use crate::counted::Counted;
use crate::entry::{Payload, Tag};
use crate::large::Large;
use crate::large::elements::{Elements, Found};
use crate::large::set_member::Stored;
use crate::lookahead::LOOKAHEAD;
use crate::packed::{PackLimits, Varint, is_same, push_item, take_item};
use crate::value::{Inspect, value_type};
use crate::{Collection, Entry};
use integers::Integers;
pub use member::Member;

/// How a set is kept. For the two inline forms, this is the variant of the entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Integers,
    Packed,
    Table,
}

/// How large a set may be in each inline form.
#[derive(Clone, Copy, Debug)]
pub struct SetLimits {
    pub integers: usize,
    pub packed: PackLimits,
}

value_type! {
    /// An unordered set of distinct strings.
    Set, Set
}

enum Content<'a> {
    Integers(Integers<'a>),
    Packed(Counted<'a>),
    Table(&'a Elements<Stored>),
}

impl Set {
    /// An empty set that starts in the given form.
    pub fn in_form(key: &[u8], form: Form) -> Self {
        let mut set = Self::new(key);
        set.convert(form);
        set
    }

    #[inline]
    fn content(&self) -> Content<'_> {
        match self.0.payload() {
            Payload::Inline(bytes) if self.0.variant() == Form::Integers as u8 => {
                Content::Integers(Integers::new(bytes))
            }
            Payload::Inline(bytes) => Content::Packed(Counted::read(bytes)),
            Payload::Large(Large::Set(table)) => Content::Table(table),
            Payload::Large(_) => unreachable!("a set holds a set"),
        }
    }

    #[inline]
    fn table_mut(&mut self) -> &mut Elements<Stored> {
        let Some(Large::Set(table)) = self.0.large_mut() else { unreachable!("the set is a table") };
        table
    }

    #[inline]
    pub fn form(&self) -> Form {
        match self.content() {
            Content::Integers(_) => Form::Integers,
            Content::Packed(_) => Form::Packed,
            Content::Table(_) => Form::Table,
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        match self.content() {
            Content::Integers(integers) => integers.len(),
            Content::Packed(packed) => packed.count,
            Content::Table(table) => table.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn contains(&self, member: &[u8]) -> bool {
        match self.content() {
            Content::Integers(integers) => parse_i64(member).is_some_and(|number| integers.search(number).is_ok()),
            Content::Packed(packed) => find(packed.items, member).is_some(),
            Content::Table(table) => table.get(member).is_some(),
        }
    }

    /// Whether each of the first [`LOOKAHEAD`] members is here. In a table that is faster than asking for each.
    #[inline]
    pub fn contains_each<'a>(&self, members: impl Iterator<Item = &'a [u8]> + Clone) -> [bool; LOOKAHEAD] {
        if let Content::Table(table) = self.content() {
            return table.contains_each(members);
        }
        let mut found = [false; LOOKAHEAD];
        for (found, member) in found.iter_mut().zip(members) {
            *found = self.contains(member);
        }
        found
    }

    /// The members in ascending order, if they are kept as integers.
    pub fn integers(&self) -> Option<Vec<i64>> {
        let Content::Integers(integers) = self.content() else { return None };
        Some(integers.iter().collect())
    }

    /// The members, in the order that Redis gives while the set is inline.
    pub fn iter(&self) -> impl Iterator<Item = Member<'_>> {
        let (mut integers, mut packed, mut table) = (None, None, None);
        match self.content() {
            Content::Integers(content) => integers = Some(content.iter().map(Member::integer)),
            Content::Packed(content) => packed = Some(items(content).map(Member::from)),
            Content::Table(content) => table = Some(content.iter().map(Member::from)),
        }
        table.into_iter().flatten().chain(packed.into_iter().flatten()).chain(integers.into_iter().flatten())
    }

    /// A member chosen uniformly.
    pub fn random(&self) -> Option<Member<'_>> {
        match self.content() {
            Content::Integers(integers) => {
                fastrand::choice(0..integers.len()).map(|at| Member::integer(integers.get(at)))
            }
            Content::Packed(packed) => fastrand::choice(items(packed)).map(Member::from),
            Content::Table(table) => table.random().map(Member::from),
        }
    }

    /// Visits the few members at `cursor`, or all of a small set, and returns the next cursor, which is 0 at the end.
    pub fn scan<'a>(&'a self, cursor: u64, mut visit: impl FnMut(Member<'a>)) -> u64 {
        if let Content::Table(table) = self.content() {
            return table.scan(cursor, |member| visit(member.into()));
        }
        self.iter().for_each(visit);
        0
    }

    /// Becomes a table at once if `additional` members alone, beginning with `first`, would not fit inline.
    #[inline]
    pub fn reserve(&mut self, first: &[u8], additional: usize, limits: SetLimits) {
        let fits_packed = additional <= limits.packed.entries;
        match self.form() {
            Form::Integers if self.is_empty() && (additional > limits.integers || parse_i64(first).is_none()) => {
                self.convert(if fits_packed { Form::Packed } else { Form::Table });
            }
            Form::Integers if additional > limits.integers => self.convert(Form::Table),
            Form::Packed if !fits_packed => self.convert(Form::Table),
            _ => {}
        }
    }

    /// Adds a member, and returns whether it is new.
    pub fn insert(&mut self, member: &[u8], limits: SetLimits) -> bool {
        let fits_packed =
            |len: usize, item_len: usize| len < limits.packed.entries && item_len <= limits.packed.item_len;
        let next_form = match self.content() {
            Content::Table(_) => {
                let Found::Nothing(vacancy) = self.table_mut().find(member) else { return false };
                vacancy.insert(member);
                return true;
            }
            Content::Packed(packed) if find(packed.items, member).is_some() => return false,
            Content::Packed(packed) if fits_packed(packed.count, member.len()) => {
                let end = packed.items.len();
                Counted::splice(&mut self.0, end..end, &[&Varint::len_of(member), member], 1);
                return true;
            }
            Content::Packed(_) => Form::Table,
            Content::Integers(content) => match parse_i64(member).map(|number| (number, content.search(number))) {
                Some((_, Ok(_))) => return false,
                Some((number, Err(index))) if content.len() < limits.integers => {
                    integers::insert(&mut self.0, index, number);
                    return true;
                }
                None if fits_packed(content.len(), member.len())
                    && self.iter().all(|own| own.len() <= limits.packed.item_len) =>
                {
                    Form::Packed
                }
                _ => Form::Table,
            },
        };
        self.convert(next_form);
        self.insert(member, limits)
    }

    /// Removes a member, and returns whether it was there.
    pub fn remove(&mut self, member: &[u8]) -> bool {
        match self.content() {
            Content::Table(_) => match self.table_mut().find(member) {
                Found::Paged(paged) => paged.remove(),
                Found::Loose(loose) => drop(loose.remove()),
                Found::Nothing(_) => return false,
            },
            Content::Packed(packed) => {
                let Some(bytes) = find(packed.items, member) else { return false };
                Counted::splice(&mut self.0, bytes, &[], -1);
            }
            Content::Integers(content) => {
                let Some(Ok(index)) = parse_i64(member).map(|number| content.search(number)) else { return false };
                integers::remove(&mut self.0, index);
            }
        }
        true
    }

    /// Moves to a later form.
    fn convert(&mut self, form: Form) {
        match form {
            Form::Integers => {}
            Form::Packed => {
                let (packed, len) = (pack(self.iter()), self.len());
                self.set_packed(&packed, len);
            }
            Form::Table => {
                let table = table_of(&Vec::from_iter(self.iter()));
                self.0.set_large(Large::Set(table));
            }
        }
    }

    fn set_packed(&mut self, items: &[u8], count: usize) {
        self.0.set_variant(Form::Packed as u8);
        Counted::set(&mut self.0, items, count);
    }
}

fn pack(members: impl Iterator<Item: AsRef<[u8]>>) -> Vec<u8> {
    let mut packed = Vec::with_capacity(16 * members.size_hint().0);
    for member in members {
        push_item(&mut packed, member.as_ref());
    }
    packed
}

fn table_of<M: AsRef<[u8]>>(members: &[M]) -> Elements<Stored> {
    Elements::build(members.iter().map(M::as_ref))
}

fn items(Counted { count, mut items }: Counted<'_>) -> impl ExactSizeIterator<Item = &[u8]> {
    (0..count).map(move |_| take_item(&mut items))
}

/// The bytes that `member` takes among packed items.
#[inline]
fn find(items: &[u8], member: &[u8]) -> Option<Range<usize>> {
    let mut rest = items;
    while !rest.is_empty() {
        let start = items.len() - rest.len();
        let own = take_item(&mut rest);
        if is_same(own, member) {
            return Some(start..items.len() - rest.len());
        }
    }
    None
}

impl Collection for Set {
    fn new(key: &[u8]) -> Self {
        Self(Entry::new(key, Tag::Set, Form::Integers as u8, integers::EMPTY))
    }
}

impl Inspect for Set {
    fn encoding(&self) -> &'static str {
        match self.form() {
            Form::Integers => "intset",
            Form::Packed => "listpack",
            Form::Table => "hashtable",
        }
    }

    fn is_exhausted(&self) -> bool {
        self.is_empty()
    }

    fn free_effort(&self) -> usize {
        self.len()
    }

    fn large_size(&self, samples: usize) -> usize {
        let Content::Table(table) = self.content() else { return 0 };
        table.heap_size(samples)
    }
}
