//! The links of one layer.
//!
//! ```text
//! a row:  | node | its row in the layer above | count | links, nearest first |
//! ```
//!
//! A list that is longer than a row has a block of its own, whose number stands in place of the first link. So a large
//! `M` costs only the links that are made, and a file's nodes may have more links than we would give them.

use ruddle_heap::{Moves, Relocate, SharedSlice, usable_size};

use crate::Rows;
use crate::query::prefetch_all;

const NODE: usize = 0;
const ABOVE: usize = 1;
const COUNT: usize = 2;
const LINKS: usize = 3;

const NONE: u32 = u32::MAX;
const MOST_LINKS_IN_ROW: usize = 64;

/// Small, since an insertion changes rows all over the layer, and during a snapshot copies the block of each.
const BLOCK_BYTES: usize = 8 << 10;

#[derive(Clone, Default)]
struct LongList {
    row: u32,
    links: Option<SharedSlice<u32>>,
}

#[derive(Clone)]
pub struct Layer {
    rows: Rows<u32>,
    long_lists: Rows<LongList>,
    long_list_bytes: usize,
    /// The number of links at which a node is full.
    pub capacity: usize,
}

impl Layer {
    pub fn new(capacity: usize) -> Self {
        let rows = Rows::new(LINKS + capacity.min(MOST_LINKS_IN_ROW), BLOCK_BYTES);
        Self { rows, long_lists: Rows::new(1, 2 << 10), long_list_bytes: 0, capacity }
    }

    pub fn len(&self) -> u32 {
        self.rows.len()
    }

    pub fn push(&mut self, node: u32) -> u32 {
        self.rows.push()[..LINKS].copy_from_slice(&[node, NONE, 0]);
        self.len() - 1
    }

    pub fn node(&self, row: u32) -> u32 {
        self.rows.get(row)[NODE]
    }

    pub fn set_node(&mut self, row: u32, node: u32) {
        self.rows.get_mut(row)[NODE] = node;
    }

    #[inline]
    pub fn above(&self, row: u32) -> Option<u32> {
        Some(self.rows.get(row)[ABOVE]).filter(|&above| above != NONE)
    }

    pub fn set_above(&mut self, row: u32, above: u32) {
        self.rows.get_mut(row)[ABOVE] = above;
    }

    #[inline(always)]
    pub fn prefetch(&self, row: u32) {
        prefetch_all(self.rows.get(row));
    }

    #[inline(always)]
    pub fn links(&self, row: u32) -> &[u32] {
        let cells = self.rows.get(row);
        match cells[LINKS..].get(..cells[COUNT] as usize) {
            Some(links) => links,
            None => self.long_lists.get(cells[LINKS])[0].links.as_deref().unwrap_or_default(),
        }
    }

    fn long_list(&self, row: u32) -> Option<u32> {
        let cells = self.rows.get(row);
        (cells[COUNT] as usize > cells.len() - LINKS).then_some(cells[LINKS])
    }

    pub fn set_links(&mut self, row: u32, links: &[u32]) {
        if let Some(list) = self.long_list(row) {
            self.long_list_bytes -= usable_size(size_of_val(self.links(row)));
            self.long_lists.swap_remove(list);
            if list < self.long_lists.len() {
                self.rows.get_mut(self.long_lists.get(list)[0].row)[LINKS] = list;
            }
        }
        let cells = self.rows.get_mut(row);
        cells[COUNT] = links.len() as u32;
        if let Some(room) = cells[LINKS..].get_mut(..links.len()) {
            room.copy_from_slice(links);
        } else {
            cells[LINKS] = self.long_lists.len();
            self.long_lists.push()[0] =
                LongList { row, links: Some(SharedSlice::from_fn(links.len(), |at| links[at])) };
            self.long_list_bytes += usable_size(size_of_val(links));
        }
    }

    pub fn edit_links(&mut self, row: u32, edit: impl FnOnce(&mut Vec<u32>)) {
        let mut links = Vec::with_capacity(self.links(row).len() + 1);
        links.extend_from_slice(self.links(row));
        edit(&mut links);
        self.set_links(row, &links);
    }

    /// Removes a row that has no links, by moving the last one into its place.
    pub fn swap_remove(&mut self, row: u32) {
        if let Some(list) = self.long_list(self.len() - 1) {
            self.long_lists.get_mut(list)[0].row = row;
        }
        self.rows.swap_remove(row);
    }

    pub fn heap_size(&self) -> usize {
        self.rows.heap_size() + self.long_lists.heap_size() + self.long_list_bytes
    }

    pub fn block_count(&self) -> usize {
        self.rows.block_count() + self.long_lists.len() as usize
    }

    pub fn unshare(&mut self) {
        self.rows.unshare(|_| ());
        self.long_lists.unshare(|list| _ = list.links.as_mut().map(SharedSlice::make_mut));
    }

    /// Returns whether there are more parts.
    pub fn relocate(&mut self, part: usize, moves: &mut Moves) -> bool {
        self.rows.relocate(part, moves);
        for links in self.long_lists.relocate(part, moves).iter_mut().flat_map(|list| &mut list.links) {
            links.relocate(moves);
        }
        part + 1 < self.rows.block_count().max(self.long_lists.block_count())
    }
}
