//! Hashes. A hash starts as packed fields and becomes a table when Redis's does, never to go back.
//!
//! A field may have a deadline. Nothing here reads a clock: a field stays until [`Hash::remove_due_fields`] takes it,
//! and commands read through a [`LiveHash`].

mod field;
mod live;
mod packed;
#[cfg(test)]
mod tests;

use crate::counted::Counted;
use crate::entry::{Payload, Tag};
use crate::large::Large;
use crate::large::deadlines::Deadlines;
use crate::large::elements::{Element, Elements, Found};
pub use crate::large::hash_field::Field;
use crate::large::hash_field::Stored;
use crate::packed::{PackLimits, are_distinct};
use crate::table::Item;
use crate::value::{Inspect, value_type};
use crate::{Collection, Entry, UnixMs};
use field::{Layout, pack_deadline};
pub use live::LiveHash;
use packed::{Draft, Packed};

value_type! {
    /// Fields with distinct names, each with a value and perhaps a deadline.
    Hash, Hash
}

/// What setting a field's value does to its deadline.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lifetime {
    Unlimited,
    Unchanged,
    Until(UnixMs),
}

impl Lifetime {
    #[inline]
    fn after(self, old: Option<UnixMs>) -> Option<UnixMs> {
        match self {
            Self::Unlimited => None,
            Self::Unchanged => old,
            Self::Until(deadline) => Some(deadline),
        }
    }
}

enum Content<'a> {
    Packed(Packed<'a>),
    Table(&'a Elements<Stored>, &'a Deadlines),
}

impl Hash {
    /// A hash of these fields, or `None` if two have the same name.
    pub fn with_fields(key: &[u8], fields: &[Field], limits: PackLimits) -> Option<Self> {
        let mut hash = Self::new(key);
        if fields.len() > limits.entries || !fields.iter().all(|field| fits(field.name, field.value, limits)) {
            hash.0.set_large(table_of(fields));
            return (hash.len() == fields.len()).then_some(hash);
        }
        if !are_distinct(fields.iter().map(|field| field.name)) {
            return None;
        }
        if fields.iter().any(|field| field.deadline.is_some()) {
            let mut sorted = fields.to_vec();
            sorted.sort_by_key(Field::rank);
            Draft::new(sorted.into_iter(), Layout::Timed).store(&mut hash.0);
        } else {
            Draft::new(fields.iter().copied(), Layout::Plain).store(&mut hash.0);
        }
        Some(hash)
    }

    #[inline(always)]
    fn content(&self) -> Content<'_> {
        match self.0.payload() {
            Payload::Inline(bytes) => Content::Packed(Packed::read(bytes, self.0.variant())),
            Payload::Large(Large::Hash(table, deadlines)) => Content::Table(table, deadlines),
            Payload::Large(_) => unreachable!("a hash holds a hash"),
        }
    }

    #[inline]
    fn table_mut(&mut self) -> (&mut Elements<Stored>, &mut Deadlines) {
        let Some(Large::Hash(table, deadlines)) = self.0.large_mut() else { unreachable!("the hash is a table") };
        (table, deadlines)
    }

    #[inline]
    pub fn len(&self) -> usize {
        match self.content() {
            Content::Packed(packed) => packed.len(),
            Content::Table(table, _) => table.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn get(&self, name: &[u8]) -> Option<Field<'_>> {
        match self.content() {
            Content::Packed(packed) => packed.named(name).map(|(_, field)| field),
            Content::Table(table, _) => table.get(name),
        }
    }

    /// The fields, in the order that Redis gives while the hash is packed.
    pub fn iter(&self) -> impl Iterator<Item = Field<'_>> {
        let (packed, table) = match self.content() {
            Content::Packed(packed) => (Some(packed), None),
            Content::Table(table, _) => (None, Some(table.iter())),
        };
        table.into_iter().flatten().chain(packed.into_iter().flatten())
    }

    /// A field chosen uniformly.
    pub fn random(&self) -> Option<Field<'_>> {
        match self.content() {
            Content::Packed(packed) => fastrand::choice(packed),
            Content::Table(table, _) => table.random(),
        }
    }

    /// Visits the few fields at `cursor`, or all of a small hash, and returns the next cursor, which is 0 at the end.
    pub fn scan<'a>(&'a self, cursor: u64, visit: impl FnMut(Field<'a>)) -> u64 {
        match self.content() {
            Content::Packed(packed) => packed.for_each(visit),
            Content::Table(table, _) => return table.scan(cursor, visit),
        }
        0
    }

    /// Becomes a table at once if `additional` fields alone would be too many to pack.
    #[inline]
    pub fn reserve(&mut self, additional: usize, limits: PackLimits) {
        if additional > limits.entries && !self.0.is_large() {
            self.unpack();
        }
    }

    /// Makes room for deadlines in a packed hash, which Redis then calls `listpackex` for good.
    pub fn allow_deadlines(&mut self) {
        if let Content::Packed(packed @ Packed { layout: Layout::Plain, .. }) = self.content() {
            Draft::new(packed, Layout::Timed).store(&mut self.0);
        }
    }

    /// Sets the value of a field, and returns whether the field is new.
    #[inline]
    pub fn set(&mut self, name: &[u8], value: &[u8], lifetime: Lifetime, limits: PackLimits) -> bool {
        if let Lifetime::Until(_) = lifetime {
            self.allow_deadlines();
        }
        if !self.0.is_large() {
            match self.set_packed(name, value, lifetime, limits) {
                Some(is_new) => return is_new,
                None => self.unpack(),
            }
        }
        let (table, deadlines) = self.table_mut();
        let field = Field { name, value, deadline: lifetime.after(None) };
        match table.find(name) {
            Found::Nothing(vacancy) => {
                deadlines.change(None, field.deadline);
                vacancy.insert(field);
                true
            }
            Found::Paged(paged) => {
                deadlines.change(None, field.deadline);
                paged.replace(field);
                false
            }
            Found::Loose(mut stored) => {
                let old = stored.due();
                match lifetime.after(old) {
                    deadline if deadline == old => stored.annotate().set_value(value),
                    deadline => {
                        deadlines.change(old, deadline);
                        *stored = Stored::new(Field { name, value, deadline });
                    }
                }
                false
            }
        }
    }

    /// Like `set`, or `None` if the hash cannot stay packed.
    fn set_packed(&mut self, name: &[u8], value: &[u8], lifetime: Lifetime, limits: PackLimits) -> Option<bool> {
        let Content::Packed(packed) = self.content() else { return None };
        let (layout, old) = (packed.layout, packed.named(name).map(|(bytes, old)| (bytes, old.deadline)));
        let is_new = old.is_none();
        if !fits(name, value, limits) || packed.len() + usize::from(is_new) > limits.entries {
            return None;
        }
        let field = Field { name, value, deadline: lifetime.after(old.as_ref().and_then(|(_, deadline)| *deadline)) };
        match old {
            Some((bytes, deadline)) if deadline == field.deadline && !matches!(lifetime, Lifetime::Until(_)) => {
                field.pack(layout, |parts| Counted::splice(&mut self.0, bytes, parts, 0));
            }
            Some((bytes, _)) => {
                let place = packed.place_for(field.deadline);
                field.pack(layout, |parts| packed::rewrite(&mut self.0, bytes.clone(), bytes.len(), parts, place));
            }
            None => {
                let place = packed.place_for(field.deadline);
                field.pack(layout, |parts| Counted::splice(&mut self.0, place..place, parts, 1));
            }
        }
        Some(is_new)
    }

    /// Gives a field another deadline or none, and returns whether the field exists.
    pub fn set_field_deadline(&mut self, name: &[u8], deadline: Option<UnixMs>) -> bool {
        if self.0.is_large() {
            let (table, deadlines) = self.table_mut();
            match table.find(name) {
                Found::Nothing(_) => return false,
                Found::Paged(_) if deadline.is_none() => {}
                Found::Paged(paged) => {
                    deadlines.change(None, deadline);
                    paged.loosen(|field| Stored::new(Field { deadline, ..field }));
                }
                Found::Loose(mut stored) => {
                    deadlines.change(stored.due(), deadline);
                    *stored = Stored::new(Field { deadline, ..stored.field() });
                }
            }
            return true;
        }
        let Content::Packed(packed) = self.content() else { unreachable!("the hash is packed") };
        let Some((bytes, Field { deadline: old, .. })) = packed.named(name) else { return false };
        if packed.layout == Layout::Plain && deadline.is_some() {
            self.allow_deadlines();
            return self.set_field_deadline(name, deadline);
        }
        if old.or(deadline).is_some() {
            let place = packed.place_for(deadline);
            packed::rewrite(&mut self.0, bytes, pack_deadline(old).len(), &[&pack_deadline(deadline)], place);
        }
        true
    }

    /// Removes a field, and returns whether it was there.
    pub fn remove(&mut self, name: &[u8]) -> bool {
        let Content::Packed(packed) = self.content() else { return self.remove_from_table(name) };
        let Some((bytes, _)) = packed.named(name) else { return false };
        Counted::splice(&mut self.0, bytes, &[], -1);
        true
    }

    fn remove_from_table(&mut self, name: &[u8]) -> bool {
        let (table, deadlines) = self.table_mut();
        match table.find(name) {
            Found::Nothing(_) => return false,
            Found::Paged(paged) => paged.remove(),
            Found::Loose(stored) => deadlines.change(stored.remove().due(), None),
        }
        true
    }

    /// How many fields have a deadline that is past. In a table, none of them is visited.
    #[inline]
    pub fn count_due_fields(&self, now: UnixMs) -> usize {
        match self.content() {
            Content::Packed(Packed { layout: Layout::Plain, .. }) => 0,
            Content::Packed(packed) => packed.take_while(|field| field.is_due(now)).count(),
            Content::Table(_, deadlines) => deadlines.count_due(now),
        }
    }

    #[inline]
    pub fn earliest_deadline(&self) -> Option<UnixMs> {
        match self.content() {
            Content::Packed(Packed { layout: Layout::Plain, .. }) => None,
            Content::Packed(mut packed) => packed.next()?.deadline,
            Content::Table(_, deadlines) => deadlines.earliest(),
        }
    }

    /// Removes fields whose deadline is past, reports their names, and returns their number.
    ///
    /// A table stops after looking at about `limit` fields. [`Self::earliest_deadline`] is then still past.
    pub fn remove_due_fields(&mut self, now: UnixMs, limit: usize, mut report: impl FnMut(&[u8])) -> usize {
        let Content::Packed(packed) = self.content() else { return self.sweep_table(now, limit, report) };
        let (mut rest, mut removed) = (packed, 0);
        for field in packed.take_while(|field| field.is_due(now)) {
            report(field.name);
            rest.next();
            removed += 1;
        }
        let bytes = 0..packed.end() - rest.end();
        Counted::splice(&mut self.0, bytes, &[], -(removed as isize));
        removed
    }

    /// Marks are cleared only by a sweep that finds nothing under them, so this sweeps until one does.
    fn sweep_table(&mut self, now: UnixMs, limit: usize, mut report: impl FnMut(&[u8])) -> usize {
        let (mut removed, mut due) = (0, Vec::new());
        while removed < limit {
            self.table_mut().0.loose.sweep(now, limit - removed, |stored| due.push(stored.key().to_vec()));
            if due.is_empty() {
                break;
            }
            removed += due.len();
            for name in due.drain(..) {
                self.remove_from_table(&name);
                report(&name);
            }
        }
        removed
    }

    #[cold]
    fn unpack(&mut self) {
        let table = table_of(&Vec::from_iter(self.iter()));
        self.0.set_large(table);
    }
}

#[inline]
fn fits(name: &[u8], value: &[u8], limits: PackLimits) -> bool {
    name.len().max(value.len()) <= limits.item_len
}

/// If two fields have the same name, the result is good only for its length.
fn table_of(fields: &[Field]) -> Large {
    let mut deadlines = Deadlines::default();
    for field in fields {
        deadlines.change(None, field.deadline);
    }
    Large::Hash(Elements::build(fields.iter().copied()), deadlines)
}

impl Collection for Hash {
    fn new(key: &[u8]) -> Self {
        Self(Entry::new(key, Tag::Hash, Layout::Plain as u8, Counted::EMPTY))
    }
}

impl Inspect for Hash {
    fn encoding(&self) -> &'static str {
        match self.content() {
            Content::Packed(Packed { layout: Layout::Plain, .. }) => "listpack",
            Content::Packed(_) => "listpackex",
            Content::Table(..) => "hashtable",
        }
    }

    fn is_exhausted(&self) -> bool {
        self.is_empty()
    }

    fn free_effort(&self) -> usize {
        self.len()
    }

    fn large_size(&self, samples: usize) -> usize {
        let Content::Table(table, deadlines) = self.content() else { return 0 };
        table.heap_size(samples) + deadlines.heap_size(samples)
    }
}
