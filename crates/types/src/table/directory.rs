//! Growing and shrinking a table, one segment at a time.

use ruddle_heap::{Heap, HeapVec, Tagged};

use super::segment::Segment;
use super::{CURSOR_BITS, Item, Table};

/// A cursor must hold a prefix and a tag.
pub(super) const MAX_DEPTH: u8 = CURSOR_BITS as u8 - 16;

/// Two halves merge when they hold this few items together, far below the 960 at which they would split again.
const MERGE_LEN: usize = 320;

/// Items that share a long prefix would double the directory with every split. Past this many directory slots per
/// segment, which chance does not reach, their segment grows instead.
const MAX_SLOTS_PER_SEGMENT: usize = 256;

impl<T: Item> Table<T> {
    /// The segment for `position`, with room for one more item.
    #[inline]
    pub(super) fn segment_with_room(&mut self, position: u64) -> usize {
        loop {
            match self.segment_index(position) {
                Some(index) if !self.segments[index].is_full() => return index,
                full => self.grow(full),
            }
        }
    }

    #[cold]
    fn grow(&mut self, full: Option<usize>) {
        let Some(index) = full else {
            self.directory.push(0);
            self.segments.reserve_exact(1);
            self.deepest = 1;
            return self.add(Segment::new(0, 0, self.group_bits(), 1));
        };
        let may_deepen = self.depth < MAX_DEPTH && self.directory.len() < self.segments.len() * MAX_SLOTS_PER_SEGMENT;
        let segment = &mut self.segments[index];
        if segment.should_split() && (segment.depth < self.depth || may_deepen) {
            self.split(index);
        } else {
            segment.resize(segment.capacity() + 1);
            self.widest = self.widest.max(segment.slots() as u32);
        }
    }

    fn split(&mut self, index: usize) {
        let mut old = self.take(index);
        if old.depth == self.depth {
            self.rebuild_directory(self.depth + 1);
        }
        let depth = old.depth + 1;
        let mut halves = [0, 1].map(|side| Segment::new(old.start | side << (64 - depth), depth, self.group_bits(), 0));
        let mut items = [0, 1].map(|_| Vec::with_capacity(old.len()));
        old.prefetch_items();
        old.drain(|mut item| {
            let position = self.position(self.hash(item.key()));
            let side = (position >> (64 - depth) & 1) as usize;
            let (tag, is_timed) = (halves[side].tag(position), item.pointer().flag());
            item.set_spare_bits(tag, is_timed);
            if is_timed && let Some(due) = item.due() {
                halves[side].mark(tag, due);
            }
            items[side].push(item);
        });
        for (half, items) in halves.iter_mut().zip(items) {
            half.fill(items.len() + 1, items);
        }
        self.deepest += if depth == self.depth { 2 } else { 0 };
        for half in halves {
            self.add(half);
        }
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
        while let Some(buddy) = self.mergeable_buddy(index) {
            let mut halves = [self.take(index.max(buddy)), self.take(index.min(buddy))];
            halves.sort_by_key(|half| half.start);
            self.deepest -= if halves[0].depth == self.depth { 2 } else { 0 };
            index = self.segments.len();
            self.add(Segment::merge(halves));
            if self.deepest == 0 {
                self.rebuild_directory(self.depth - 1);
                self.segments.shrink_to_fit();
            }
        }
        let segment = &mut self.segments[index];
        if segment.is_sparse() && segment.slots() > 8 {
            segment.resize(segment.len() + segment.len() / 2);
        }
    }

    fn mergeable_buddy(&self, index: usize) -> Option<usize> {
        let segment = Some(&self.segments[index]).filter(|segment| segment.depth > self.group_bits())?;
        let buddy = self.segment_index(segment.start ^ 1 << (64 - segment.depth))?;
        let other = &self.segments[buddy];
        (other.depth == segment.depth && segment.len() + other.len() <= MERGE_LEN).then_some(buddy)
    }

    fn add(&mut self, segment: Segment<T>) {
        self.widest = self.widest.max(segment.slots() as u32);
        self.segments.push(segment);
        self.point_at(self.segments.len() - 1);
    }

    /// Removes a segment. Its part of the directory is stale until segments that cover it are added.
    fn take(&mut self, index: usize) -> Segment<T> {
        let segment = self.segments.swap_remove(index);
        if index < self.segments.len() {
            self.point_at(index);
        }
        segment
    }

    fn point_at(&mut self, index: usize) {
        let segment = &self.segments[index];
        let first = (segment.start >> 1 >> (63 - self.depth)) as usize;
        self.directory[first..][..1 << (self.depth - segment.depth)].fill(index as u32);
    }

    pub(super) fn rebuild_directory(&mut self, depth: u8) {
        self.depth = depth;
        self.deepest = self.segments.iter().filter(|segment| segment.depth == depth).count() as u32;
        self.directory = HeapVec::new_in(Heap);
        self.directory.resize(1 << depth, 0);
        for index in 0..self.segments.len() {
            self.point_at(index);
        }
    }
}
