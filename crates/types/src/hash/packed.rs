//! The fields of a small hash: those with a deadline first, soonest first, and then the rest in order of arrival.

use std::ops::Range;

use super::field::{Layout, pack_deadline};
use crate::counted::Counted;
use crate::large::hash_field::Field;
use crate::packed::{is_same, push_item};
use crate::{Entry, UnixMs};

/// An iterator over the fields that remain.
#[derive(Clone, Copy)]
pub(super) struct Packed<'a> {
    fields: Counted<'a>,
    pub layout: Layout,
}

impl<'a> Packed<'a> {
    #[inline]
    pub fn read(value: &'a [u8], variant: u8) -> Self {
        let layout = if variant == Layout::Plain as u8 { Layout::Plain } else { Layout::Timed };
        Self { fields: Counted::read(value), layout }
    }

    /// The first field that is `wanted`, and the bytes that it takes.
    #[inline]
    fn locate(self, wanted: impl Fn(&Field) -> bool) -> Option<(Range<usize>, Field<'a>)> {
        let (mut rest, end) = (self.fields.items, self.end());
        while !rest.is_empty() {
            let start = end - rest.len();
            let field = Field::take(&mut rest, self.layout);
            if wanted(&field) {
                return Some((start..end - rest.len(), field));
            }
        }
        None
    }

    #[inline]
    pub fn named(self, name: &[u8]) -> Option<(Range<usize>, Field<'a>)> {
        self.locate(|field| is_same(field.name, name))
    }

    #[inline]
    pub fn end(&self) -> usize {
        self.fields.items.len()
    }

    /// The offset at which a field belongs. As in Redis, that is before others with the same deadline.
    #[inline]
    pub fn place_for(self, deadline: Option<UnixMs>) -> usize {
        let later = deadline.and_then(|deadline| self.locate(|other| other.rank() >= deadline));
        later.map_or(self.end(), |(bytes, _)| bytes.start)
    }
}

impl<'a> Iterator for Packed<'a> {
    type Item = Field<'a>;

    #[inline]
    fn next(&mut self) -> Option<Field<'a>> {
        self.fields.count = self.fields.count.checked_sub(1)?;
        Some(Field::take(&mut self.fields.items, self.layout))
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.fields.count, Some(self.fields.count))
    }
}

impl ExactSizeIterator for Packed<'_> {}

/// Fields packed apart from any entry.
pub(super) struct Draft {
    bytes: Vec<u8>,
    count: usize,
    layout: Layout,
}

impl Draft {
    pub fn new<'a>(fields: impl ExactSizeIterator<Item = Field<'a>>, layout: Layout) -> Self {
        let (mut bytes, count) = (Vec::with_capacity(32 * fields.len()), fields.len());
        for field in fields {
            if layout == Layout::Timed {
                bytes.extend_from_slice(&pack_deadline(field.deadline));
            }
            push_item(&mut bytes, field.name);
            push_item(&mut bytes, field.value);
        }
        Self { bytes, count, layout }
    }

    pub fn store(self, entry: &mut Entry) {
        Counted::set(entry, &self.bytes, self.count);
        entry.set_variant(self.layout as u8);
    }
}

/// Puts `parts` in the place of the first `replaced` bytes of the field at `field`, and moves it to the offset `place`.
pub(super) fn rewrite(entry: &mut Entry, field: Range<usize>, replaced: usize, parts: &[&[u8]], place: usize) {
    let len = field.len() - replaced + parts.iter().map(|part| part.len()).sum::<usize>();
    Counted::splice(entry, field.start..field.start + replaced, parts, 0);
    let fields = &mut entry.inline_mut()[Counted::EMPTY.len()..];
    if place <= field.start {
        fields[place..field.start + len].rotate_right(len);
    } else {
        fields[field.start..place - field.len() + len].rotate_left(len);
    }
}
