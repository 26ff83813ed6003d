//! Lists. A short list is one [chain] in its entry, and a long one is a ring of blocks that each hold a chain.
//!
//! The name of the encoding follows Redis's limits and is kept apart from that choice, in the entry's variant.

mod builder;
mod elements;
#[cfg(test)]
mod tests;

use std::borrow::Cow;

pub use builder::ListBuilder;
pub use elements::Elements;

use crate::counted::Counted;
use crate::entry::{Payload, Tag};
use crate::large::Large;
pub use crate::large::list::End;
use crate::large::list::blocks::Blocks;
use crate::large::list::chain::{self, Edit, Walk};
use crate::large::list::listpack;
pub use crate::large::list::listpack::ListLimit;
use crate::table::size::estimate_blocks;
use crate::value::{Inspect, value_type};
use crate::{Collection, Entry};

/// An inline chain has no spare room and moves on every change at its left end, so it is kept this short.
const LONGEST_INLINE: usize = 2000;

/// A list goes back into its entry at this weight. Numbers weigh least, so its chain is then well below the limit.
const LIGHT: usize = LONGEST_INLINE / 3;

const LISTPACK: u8 = 0;
const QUICKLIST: u8 = 1;

value_type! {
    /// A sequence of strings.
    List, List
}

enum Content<'a> {
    Inline(Counted<'a>),
    Blocks(&'a Blocks),
}

impl List {
    #[inline(always)]
    fn content(&self) -> Content<'_> {
        match self.0.payload() {
            Payload::Inline(bytes) => Content::Inline(Counted::read(bytes)),
            Payload::Large(Large::List(blocks)) => Content::Blocks(blocks),
            Payload::Large(_) => unreachable!("a list holds a list"),
        }
    }

    #[inline]
    fn blocks_mut(&mut self) -> &mut Blocks {
        let Some(Large::List(blocks)) = self.0.large_mut() else { unreachable!("the list is in blocks") };
        blocks
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        match self.content() {
            Content::Inline(inline) => inline.count,
            Content::Blocks(blocks) => blocks.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn iter(&self) -> Elements<'_> {
        self.iter_from(End::Left, 0)
    }

    /// The elements from one end to the other, after the first `skip`.
    #[inline]
    pub fn iter_from(&self, from: End, skip: usize) -> Elements<'_> {
        match self.content() {
            Content::Inline(Counted { count, items }) if skip < count => {
                Elements::of_chain(Walk::skipping(items, count, from, skip), count - skip)
            }
            Content::Blocks(blocks) if skip < blocks.len() => Elements::of_blocks(blocks, from, skip),
            _ => Elements::none(from),
        }
    }

    pub fn get(&self, index: usize) -> Option<Cow<'_, [u8]>> {
        self.iter_from(End::Left, index).next()
    }

    /// Adds the elements at one end, one after another.
    #[inline]
    pub fn push<'a>(&mut self, end: End, elements: impl Iterator<Item = &'a [u8]> + Clone, limit: ListLimit) {
        self.expect(elements.clone(), limit);
        for element in elements {
            self.push_one(end, element, limit);
        }
    }

    #[inline]
    fn push_one(&mut self, end: End, element: &[u8], limit: ListLimit) {
        let Some(inline) = self.inline_with_room(element) else {
            return self.blocks_mut().push(end, element, limit.compress_depth);
        };
        let gap = Walk::new(inline.items, end).gap;
        self.edit_inline(&Edit::new(gap, gap, Some(element)), 1);
    }

    /// Removes up to `count` elements from one end.
    #[inline]
    pub fn trim(&mut self, end: End, count: usize, limit: ListLimit) {
        match self.content() {
            Content::Inline(inline) => {
                let count = count.min(inline.count);
                let inner = Walk::skipping(inline.items, inline.count, end, count);
                let edit = Edit::new(Walk::new(inline.items, end).gap, inner.gap, None);
                self.edit_inline(&edit, -(count as isize));
            }
            Content::Blocks(blocks) => {
                let count = count.min(blocks.len());
                self.blocks_mut().trim(end, count, limit.compress_depth);
            }
        }
        self.shrink(limit);
    }

    /// Adds an element so that it has this index, which is at most the length.
    pub fn insert(&mut self, index: usize, element: &[u8], limit: ListLimit) {
        self.expect([element].into_iter(), limit);
        if index == self.len() { self.push_one(End::Right, element, limit) } else { self.put(index, 0, element, limit) }
    }

    /// Replaces the element at `index`, which exists.
    pub fn set(&mut self, index: usize, element: &[u8], limit: ListLimit) {
        self.expect([element].into_iter(), limit);
        self.put(index, 1, element, limit);
        self.shrink(limit);
    }

    fn put(&mut self, index: usize, replaced: usize, element: &[u8], limit: ListLimit) {
        assert!(index < self.len());
        let Some(inline) = self.inline_with_room(element) else {
            return self.blocks_mut().put(index, replaced, element, limit.compress_depth);
        };
        let mut walk = Walk::skipping(inline.items, inline.count, End::Left, index);
        let start = walk.gap;
        walk.advance(replaced);
        let edit = Edit::new(start, walk.gap, Some(element));
        self.edit_inline(&edit, 1 - replaced as isize);
    }

    /// Removes up to `most` occurrences of `unwanted`, those nearest to `from`, and returns their number.
    pub fn remove_equal(&mut self, unwanted: &[u8], from: End, most: usize, limit: ListLimit) -> usize {
        let removed = match self.content() {
            Content::Inline(inline) => {
                let Some((chain, removed)) = chain::without(inline.items, unwanted, from, most) else { return 0 };
                let all = 0..inline.items.len();
                Counted::splice(&mut self.0, all, &[&chain], -(removed as isize));
                removed
            }
            Content::Blocks(_) => self.blocks_mut().remove_equal(unwanted, from, most, limit.compress_depth),
        };
        self.shrink(limit);
        removed
    }

    #[inline]
    fn edit_inline(&mut self, edit: &Edit, added: isize) {
        Counted::splice(&mut self.0, edit.range.clone(), &edit.parts(), added);
    }

    /// The inline chain, if `element` fits there. Otherwise the list is in blocks afterwards.
    #[inline]
    fn inline_with_room(&mut self, element: &[u8]) -> Option<Counted<'_>> {
        let Content::Inline(inline) = self.content() else { return None };
        if inline.items.len() + element.len() > LONGEST_INLINE {
            self.0.set_large(Large::List(Blocks::new(inline.items)));
        }
        let Content::Inline(inline) = self.content() else { return None };
        Some(inline)
    }

    /// Whether the list is within a number of elements and a weight.
    #[inline]
    fn is_within(&self, (count, weight): (usize, usize)) -> bool {
        match self.content() {
            Content::Inline(inline) => {
                inline.count <= count
                    && (2 * inline.items.len() <= weight
                        || Walk::new(inline.items, End::Left).map(listpack::weight).sum::<usize>() <= weight)
            }
            Content::Blocks(blocks) => blocks.len() <= count && blocks.weight() <= weight,
        }
    }

    /// Takes the name `quicklist` if Redis would before adding these elements.
    #[inline]
    fn expect<'a>(&mut self, elements: impl Iterator<Item = &'a [u8]>, limit: ListLimit) {
        if self.0.variant() == QUICKLIST {
            return;
        }
        let take = |(count, weight): (usize, usize), element: &[u8]| {
            Some((count.checked_sub(1)?, weight.checked_sub(element.len())?))
        };
        if !{ elements }.try_fold(limit.to_stay(), take).is_some_and(|left| self.is_within(left)) {
            self.0.set_variant(QUICKLIST);
        }
    }

    /// Goes back to the name `listpack`, and into the entry, if the list has become small enough for each.
    #[inline]
    fn shrink(&mut self, limit: ListLimit) {
        if self.0.variant() == QUICKLIST && self.is_within(limit.to_return()) {
            self.0.set_variant(LISTPACK);
        }
        if matches!(self.content(), Content::Blocks(blocks) if blocks.weight() <= LIGHT) {
            let (chain, len) = (chain::pack(self.iter()), self.len());
            Counted::set(&mut self.0, &chain, len);
        }
    }
}

impl Collection for List {
    fn new(key: &[u8]) -> Self {
        let mut entry = Entry::new(key, Tag::List, LISTPACK, Counted::EMPTY);
        Counted::splice(&mut entry, 0..0, &[chain::EMPTY], 0);
        Self(entry)
    }
}

impl Inspect for List {
    fn encoding(&self) -> &'static str {
        if self.0.variant() == LISTPACK { "listpack" } else { "quicklist" }
    }

    fn is_exhausted(&self) -> bool {
        self.is_empty()
    }

    fn free_effort(&self) -> usize {
        let Content::Blocks(blocks) = self.content() else { return 1 };
        blocks.ring().len()
    }

    fn large_size(&self, samples: usize) -> usize {
        let Content::Blocks(blocks) = self.content() else { return 0 };
        // Blocks differ widely in size, but little in their bytes for each byte of elements.
        let ring = blocks.ring();
        let size = estimate_blocks(ring.len(), samples, |place| ring[place].heap_size());
        let weight = estimate_blocks(ring.len(), samples, |place| ring[place].weight);
        ring.heap_size() + (size as u128 * blocks.weight() as u128 / weight.max(1) as u128) as usize
    }
}
