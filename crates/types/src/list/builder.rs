//! Making a list from left to right, a whole block at a time.

use super::{End, LONGEST_INLINE, List, ListLimit, QUICKLIST};
use crate::Collection;
use crate::counted::Counted;
use crate::large::Large;
use crate::large::list::block::full_bytes;
use crate::large::list::blocks::Blocks;
use crate::large::list::chain::{self, Draft};
use crate::large::list::listpack::weight;

/// The list gets the elements and the name of the encoding that pushing them one by one would give it.
pub struct ListBuilder {
    limit: ListLimit,
    blocks: Option<Blocks>,
    /// The elements behind those in blocks, their number and their weight.
    draft: Draft,
    count: usize,
    weight: usize,
    /// How many more elements, and how much more weight, a listpack would take. `None` once it would have overflowed.
    room: Option<(usize, usize)>,
}

impl ListBuilder {
    pub fn new(limit: ListLimit) -> Self {
        Self { limit, blocks: None, draft: Draft::default(), count: 0, weight: 0, room: Some(limit.to_stay()) }
    }

    #[inline]
    pub fn push(&mut self, element: &[u8]) {
        let (weight, depth) = (weight(element), self.limit.compress_depth);
        self.room = self.room.filter(|&(count, bytes)| count > 0 && element.len() <= bytes).map(|(count, bytes)| {
            // Redis goes by an element's length, so its weight may overfill the listpack. Then nothing more fits.
            bytes.checked_sub(weight).map_or((0, 0), |bytes| (count - 1, bytes))
        });
        if self.draft.len_with(element) > full_bytes(depth) {
            let blocks = self.end_block();
            if element.len() > full_bytes(depth) {
                return blocks.push(End::Right, element, depth);
            }
        }
        self.draft.push(element);
        self.count += 1;
        self.weight += weight;
    }

    fn end_block(&mut self) -> &mut Blocks {
        let blocks = self.blocks.get_or_insert_with(|| Blocks::new(chain::EMPTY));
        if self.count > 0 {
            self.draft.finish(|chain| blocks.append(chain, self.count, self.weight, self.limit.compress_depth));
            (self.count, self.weight) = (0, 0);
        }
        blocks
    }

    pub fn finish(mut self, key: &[u8]) -> List {
        let mut list = List::new(key);
        if self.blocks.is_some() || self.draft.len_with(&[]) > LONGEST_INLINE {
            self.end_block();
        }
        match self.blocks {
            Some(blocks) => list.0.set_large(Large::List(blocks)),
            None => self.draft.finish(|chain| Counted::set(&mut list.0, chain, self.count)),
        }
        if self.room.is_none() {
            list.0.set_variant(QUICKLIST);
        }
        list
    }
}
