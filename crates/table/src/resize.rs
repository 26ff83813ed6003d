//! Growing and shrinking a table, one segment at a time.

use ruddle_heap::Tagged;

use super::directory::{Directory, Part, Prefix};
use super::segment::Segment;
use super::{Item, Table};

/// Two halves merge when they hold this few items together, far below the 960 at which they would split again.
const MERGE_LEN: usize = 320;

impl<T: Item> Table<T> {
    /// The segment for `position`, with room for one more item.
    #[inline]
    pub(super) fn segment_with_room(&mut self, position: u64) -> usize {
        loop {
            match self.segments.index_of(position) {
                Some(index) if !self.segments[index].is_full() => return index,
                full => self.grow(full),
            }
        }
    }

    #[cold]
    fn grow(&mut self, full: Option<usize>) {
        match full {
            None => {
                self.segments = Directory::of(Segment::new(Prefix::default(), self.group_bits(), 1));
                self.note_width(0);
            }
            Some(index) if self.segments[index].should_split() && self.segments.may_split(index) => self.split(index),
            Some(index) => {
                let segment = &mut self.segments[index];
                segment.resize(segment.capacity() + 1);
                self.note_width(index);
            }
        }
    }

    fn split(&mut self, index: usize) {
        let old = &mut self.segments[index];
        let (prefix, mut all) = (old.prefix(), Vec::with_capacity(old.len()));
        old.prefetch_items();
        old.drain(|item| all.push(item));
        let mut halves = prefix.halves().map(|half| Segment::new(half, self.group_bits(), 0));
        let mut items = [0, 1].map(|_| Vec::with_capacity(all.len()));
        for mut item in all {
            let position = self.position(self.hash(item.key()));
            let side = prefix.side_of(position);
            let (tag, is_timed) = (halves[side].tag(position), item.pointer().flag());
            item.set_spare_bits(tag, is_timed);
            if is_timed && let Some(due) = item.due() {
                halves[side].mark(tag, due);
            }
            items[side].push(item);
        }
        for (half, items) in halves.iter_mut().zip(items) {
            half.fill(items.len() + 1, items);
            self.widest = self.widest.max(half.slots() as u32);
        }
        self.segments.split(index, halves);
    }

    /// Gives back memory after the segment at `index` lost an item.
    #[inline]
    pub(super) fn shrink(&mut self, index: usize) {
        if self.len == 0 {
            *self = Self::empty(self.salt, self.groups.take());
        } else if self.segments[index].is_sparse() {
            self.merge_or_resize(index);
        }
    }

    #[cold]
    fn merge_or_resize(&mut self, mut index: usize) {
        while let Some(buddy) = self.segments.buddy(index)
            && self.segments[index].depth > self.group_bits()
            && self.segments[index].len() + self.segments[buddy].len() <= MERGE_LEN
        {
            index = self.segments.merge(index, buddy, Segment::merge);
            self.note_width(index);
        }
        let segment = &mut self.segments[index];
        if segment.is_sparse() && segment.slots() > 8 {
            segment.resize(segment.len() + segment.len() / 2);
        }
    }

    fn note_width(&mut self, index: usize) {
        self.widest = self.widest.max(self.segments[index].slots() as u32);
    }
}
