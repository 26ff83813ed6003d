//! The inline form of a small collection.

use std::ops::Range;

use crate::Entry;

/// An inline value that begins with the number of its elements, in four bytes.
#[derive(Clone, Copy)]
pub(crate) struct Counted<'a> {
    pub count: usize,
    pub items: &'a [u8],
}

impl<'a> Counted<'a> {
    pub const EMPTY: &'static [u8] = &[0; 4];

    #[inline]
    pub fn read(value: &'a [u8]) -> Self {
        let (count, items) = value.split_first_chunk().expect("the count comes first");
        Self { count: u32::from_ne_bytes(*count) as usize, items }
    }

    /// Makes these items the entry's value.
    #[inline]
    pub fn set(entry: &mut Entry, items: &[u8], count: usize) {
        entry.set_inline(&[&(count as u32).to_ne_bytes(), items]);
    }

    /// Replaces a range of the entry's items with the parts, which changes the count by `added`.
    #[inline]
    pub fn splice(entry: &mut Entry, items: Range<usize>, parts: &[&[u8]], added: isize) {
        let header = Self::EMPTY.len();
        entry.splice_inline(header + items.start..header + items.end, parts);
        let value = entry.inline_mut();
        let count = Counted::read(value).count.wrapping_add_signed(added) as u32;
        value[..header].copy_from_slice(&count.to_ne_bytes());
    }
}
