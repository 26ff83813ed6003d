//! A field of a hash, as callers see it and as a table holds it.
//!
//! ```text
//! | name length * 2 + has a deadline: varint | name | deadline: 8, if it has one | value |
//! ```

use ruddle_heap::{Moves, Relocate, Thin};

use super::elements::Element;
use crate::UnixMs;
use crate::packed::Varint;
use crate::table::{Item, held_by};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field<'a> {
    pub name: &'a [u8],
    pub value: &'a [u8],
    /// When the field expires. This is after 1970.
    pub deadline: Option<UnixMs>,
}

impl Field<'_> {
    #[inline]
    pub fn is_due(&self, now: UnixMs) -> bool {
        self.deadline.is_some_and(|deadline| deadline.is_past(now))
    }
}

/// A field of a large hash.
#[derive(Clone)]
pub(crate) struct Stored(Thin);

#[inline]
fn header(field: Field) -> Varint {
    Varint::new((field.name.len() as u64) << 1 | u64::from(field.deadline.is_some()))
}

impl Element for Stored {
    type View<'a> = Field<'a>;

    #[inline]
    fn new(field: Field) -> Self {
        let header = header(field);
        match field.deadline {
            None => Self(Thin::concat(&[&header, field.name, field.value])),
            Some(deadline) => Self(Thin::concat(&[&header, field.name, &deadline.0.to_ne_bytes(), field.value])),
        }
    }

    #[inline]
    fn key_of<'a>(field: Self::View<'a>) -> &'a [u8] {
        field.name
    }

    #[inline]
    fn record_len(field: Field) -> Option<usize> {
        field.deadline.is_none().then(|| header(field).len() + field.name.len() + field.value.len())
    }

    #[inline]
    fn write(field: Field, record: &mut [u8]) {
        let (front, value) = record.split_at_mut(record.len() - field.value.len());
        let (start, name) = front.split_at_mut(front.len() - field.name.len());
        start.iter_mut().zip(&*header(field)).for_each(|(to, &byte)| *to = byte);
        name.copy_from_slice(field.name);
        value.copy_from_slice(field.value);
    }

    #[inline]
    fn read(mut rest: &[u8]) -> Field<'_> {
        let header = Varint::take(&mut rest) as usize;
        let (name, rest) = rest.split_at(header >> 1);
        match rest.split_first_chunk() {
            Some((deadline, value)) if header & 1 != 0 => {
                Field { name, value, deadline: Some(UnixMs(i64::from_ne_bytes(*deadline))) }
            }
            _ => Field { name, value: rest, deadline: None },
        }
    }

    #[inline]
    fn key_in(mut rest: &[u8]) -> &[u8] {
        let header = Varint::take(&mut rest) as usize;
        &rest[..header >> 1]
    }
}

impl Stored {
    #[inline]
    pub fn field(&self) -> Field<'_> {
        Self::read(&self.0)
    }

    #[inline]
    pub fn set_value(&mut self, value: &[u8]) {
        let end = self.0.len();
        self.0.splice(end - self.field().value.len()..end, &[value]);
    }
}

impl Relocate for Stored {
    fn relocate(&mut self, moves: &mut Moves) {
        self.0.relocate(moves);
    }
}

impl Item for Stored {
    held_by!(Thin);

    #[inline]
    fn key(&self) -> &[u8] {
        Self::key_in(&self.0)
    }

    #[inline]
    fn due(&self) -> Option<UnixMs> {
        self.field().deadline
    }
}
