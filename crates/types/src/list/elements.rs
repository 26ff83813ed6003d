//! Walking a list.

use std::borrow::Cow;

use super::End;
use crate::large::list::block::Block;
use crate::large::list::blocks::Blocks;
use crate::large::list::chain::{self, Gap, Walk};
use crate::large::list::ring::Ring;

/// An iterator over a list, away from one of its ends. The elements of a compressed block are copies.
#[derive(Clone)]
pub struct Elements<'a> {
    remaining: usize,
    /// It has no elements while a compressed block is walked.
    walk: Walk<'a>,
    /// The chain of that block, and how far it has been walked.
    expanded: Option<Box<(Vec<u8>, Gap)>>,
    /// For a list in blocks, those and the place of the one being walked.
    block: Option<(&'a Ring<Block>, usize)>,
}

impl<'a> Elements<'a> {
    #[inline]
    pub(super) fn none(from: End) -> Self {
        Self::of_chain(Walk::new(chain::EMPTY, from), 0)
    }

    #[inline]
    pub(super) fn of_chain(walk: Walk<'a>, remaining: usize) -> Self {
        Self { remaining, walk, expanded: None, block: None }
    }

    /// Some elements remain after `skip`.
    #[inline]
    pub(super) fn of_blocks(blocks: &'a Blocks, from: End, skip: usize) -> Self {
        let (place, passed) = blocks.seek(from, skip);
        let mut elements = Self { remaining: blocks.len() - skip, ..Self::none(from) };
        elements.enter(blocks.ring(), place, passed);
        elements
    }

    #[inline]
    fn enter(&mut self, ring: &'a Ring<Block>, place: usize, passed: usize) {
        let (block, from) = (&ring[place], self.walk.from);
        self.block = Some((ring, place));
        match block.read() {
            Cow::Borrowed(chain) => self.walk = Walk::skipping(chain, block.count, from, passed),
            Cow::Owned(chain) => {
                let gap = Walk::skipping(&chain, block.count, from, passed).gap;
                self.expanded = Some(Box::new((chain, gap)));
            }
        }
    }

    /// The next element of a compressed block, or the first of the next block.
    #[cold]
    fn next_beyond_walk(&mut self) -> Option<Cow<'a, [u8]>> {
        loop {
            if let Some((chain, gap)) = self.expanded.as_deref_mut() {
                let mut walk = Walk::resume(chain, self.walk.from, *gap);
                if let Some(element) = walk.next() {
                    *gap = walk.gap;
                    return Some(Cow::Owned(element.to_vec()));
                }
                self.expanded = None;
            } else if let Some(element) = self.walk.next() {
                return Some(Cow::Borrowed(element));
            }
            let (ring, place) = self.block?;
            self.enter(ring, if self.walk.from == End::Left { place + 1 } else { place - 1 }, 0);
        }
    }
}

impl<'a> Iterator for Elements<'a> {
    type Item = Cow<'a, [u8]>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        self.remaining = self.remaining.checked_sub(1)?;
        self.walk.next().map(Cow::Borrowed).or_else(|| self.next_beyond_walk())
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.remaining, Some(self.remaining))
    }
}

impl ExactSizeIterator for Elements<'_> {}
