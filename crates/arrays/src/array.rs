//! An array is a tree of packed blocks, so time and memory go by its elements and never by the gaps between them.

use std::ops::Bound::Included;
use std::ops::{ControlFlow, RangeInclusive};

use ruddle_heap::Moves;
use ruddle_types::Extended;
use ruddle_types::table::size::estimate;
use ruddle_types::tree::Tree;

use crate::block::{Block, Draft, Element};

/// One less than all ones, so that an array's length fits 64 bits.
pub const LAST_INDEX: u64 = u64::MAX - 1;

pub type Array = Extended<Elements>;

#[derive(Clone, Default)]
pub struct Elements {
    /// By their bases. All indexes of a block are below the next one's base.
    blocks: Tree<u64, Block>,
    count: usize,
    /// Where `ARINSERT` writes next. It is past [`LAST_INDEX`] once there is no such place.
    pub cursor: u64,
}

impl Elements {
    pub fn count(&self) -> usize {
        self.count
    }

    /// One more than the highest index.
    pub fn extent(&self) -> u64 {
        self.blocks.last().and_then(|(base, block)| block.iter(*base).last()).map_or(0, |(index, _)| index + 1)
    }

    pub fn block_count(&self) -> usize {
        self.blocks.len()
    }

    fn block_for(&self, index: u64) -> Option<&(u64, Block)> {
        self.blocks.descending(Included(&index)).next()
    }

    pub fn get(&self, index: u64) -> Option<&[u8]> {
        let (base, block) = self.block_for(index)?;
        let (found, value) = block.iter(*base).find(|&(other, _)| other >= index)?;
        (found == index).then_some(value)
    }

    pub fn ascending(&self, indexes: RangeInclusive<u64>) -> impl Iterator<Item = Element<'_>> {
        let (low, high) = indexes.into_inner();
        let first = self.block_for(low).map_or(low, |(base, _)| *base);
        let elements = self.blocks.ascending(Included(&first)).flat_map(|(base, block)| block.iter(*base));
        elements.skip_while(move |&(index, _)| index < low).take_while(move |&(index, _)| index <= high)
    }

    pub fn descending(&self, indexes: RangeInclusive<u64>) -> impl Iterator<Item = Element<'_>> {
        let (low, high) = indexes.into_inner();
        let elements = self.blocks.descending(Included(&high)).flat_map(|(base, block)| block.iter_reversed(*base));
        elements.skip_while(move |&(index, _)| index > high).take_while(move |&(index, _)| index >= low)
    }

    pub fn iter(&self) -> impl Iterator<Item = Element<'_>> {
        self.ascending(0..=LAST_INDEX)
    }

    /// The elements from `start` to `end`, which go downward if `end` is the lower.
    pub fn between(&self, start: u64, end: u64) -> Box<dyn Iterator<Item = Element<'_>> + '_> {
        if start <= end { Box::new(self.ascending(start..=end)) } else { Box::new(self.descending(end..=start)) }
    }

    /// Visits what [`Self::between`] gives, in a fraction of the time.
    #[inline]
    pub fn visit<'a>(&'a self, start: u64, end: u64, mut visit: impl FnMut(Element<'a>) -> ControlFlow<()>) {
        if start > end {
            _ = self.descending(end..=start).try_for_each(visit);
            return;
        }
        let first = self.block_for(start).map_or(start, |(base, _)| *base);
        for (base, block) in self.blocks.ascending(Included(&first)) {
            for element @ (index, _) in block.iter(*base) {
                if index > end || index >= start && visit(element).is_break() {
                    return;
                }
            }
        }
    }

    /// Sets each element in turn, and returns how many indexes were empty.
    pub fn set_all<'a>(&mut self, elements: impl Iterator<Item = Element<'a>>) -> usize {
        if elements.size_hint().0 <= 2 {
            return elements.map(|(index, value)| usize::from(self.set(index, value))).sum();
        }
        let mut filler = Filler::new(self);
        elements.map(|(index, value)| usize::from(filler.set(index, value))).sum()
    }

    /// Returns whether the index was empty.
    pub fn set(&mut self, index: u64, value: &[u8]) -> bool {
        let mut is_new = true;
        // The block that the element must join, if any. Filling in either direction then leaves full blocks behind.
        let mut host = None;
        if let Some(&(base, ref block)) = self.block_for(index) {
            let span = block.span(base, index..=index);
            is_new = span.inside == 0;
            if let Some(changed) = block.with(base, &span, (index, value)) {
                self.blocks.insert(base, changed);
                self.count += usize::from(is_new);
                return is_new;
            }
            host = (!block.ends_before(&span)).then_some(base);
        }
        let host = host.or_else(|| {
            let (base, next) = self.blocks.ascending(Included(&index)).next()?;
            (!next.is_oversized()).then_some(*base)
        });
        let old = host.and_then(|base| Some((base, self.blocks.remove(&base)?)));
        let mut elements: Vec<_> = old.iter().flat_map(|(base, block)| block.iter(*base)).collect();
        match elements.binary_search_by_key(&index, |&(other, _)| other) {
            Ok(position) => elements[position].1 = value,
            Err(position) => elements.insert(position, (index, value)),
        }
        Block::pack(&elements, &mut |base, block| _ = self.blocks.insert(base, block));
        self.count += usize::from(is_new);
        is_new
    }

    /// Returns how many elements there were.
    pub fn remove(&mut self, indexes: RangeInclusive<u64>) -> usize {
        let (before, mut highest) = (self.count, Some(*indexes.end()));
        while let Some(&(base, ref block)) = highest.and_then(|index| self.block_for(index)) {
            let span = block.span(base, indexes.clone());
            if block.is_covered_by(&span) {
                self.blocks.remove(&base);
            } else if span.inside > 0 {
                let rest = block.without(&span);
                self.blocks.insert(base, rest);
            }
            self.count -= span.inside;
            highest = (base > *indexes.start()).then(|| base - 1);
        }
        before - self.count
    }

    /// Writes at the cursor, which wraps at `size`. Returns the index.
    pub fn push_in_ring(&mut self, size: u64, value: &[u8]) -> u64 {
        let index = self.cursor % size;
        self.set(index, value);
        self.cursor = index + 1;
        index
    }

    /// Makes the array a ring of this size, if it is larger, or is smaller and has wrapped.
    ///
    /// What stays is the unbroken run of the latest elements. It moves to the start, oldest first.
    pub fn resize_ring(&mut self, size: u64) {
        let extent = self.extent();
        let has_wrapped = (1..extent).contains(&self.cursor);
        if size == extent || size > extent && !has_wrapped {
            return;
        }
        let latest = self.cursor.checked_sub(1).map_or(extent - 1, |index| index % extent);
        let kept: Vec<_> = self.backward_from(latest).take(size.min(extent) as usize).map_while(|it| it).collect();
        let mut ring = Self::default();
        for value in kept.into_iter().rev() {
            ring.push_in_ring(size, value);
        }
        *self = ring;
    }

    /// What lies at each index from `start` down to 0, and then again and again from the highest down.
    pub fn backward_from(&self, start: u64) -> impl Iterator<Item = Option<&[u8]>> {
        let starts = std::iter::once(start).chain(std::iter::repeat(self.extent().saturating_sub(1)));
        starts.flat_map(|start| with_gaps((0..=start).rev(), self.descending(0..=start)))
    }

    pub fn unshare(&mut self) {
        self.blocks = self.blocks.rebuilt(|&base, block| (base, block.unshared()));
    }

    pub fn relocate(&mut self, part: usize, moves: &mut Moves) -> Option<usize> {
        self.blocks.relocate(part, moves, Block::relocate)
    }

    /// Estimated from so many blocks or, for 0, from all.
    pub fn heap_size(&self, samples: usize) -> usize {
        let sizes = self.blocks.iter().map(|(_, block)| block.heap_size());
        self.blocks.heap_size() + estimate(sizes, self.blocks.len(), samples)
    }
}

/// Sets many elements. Those that come behind all others make whole blocks, which join the array when it is dropped.
pub struct Filler<'a> {
    array: &'a mut Elements,
    extent: u64,
    last: Option<Draft>,
}

impl<'a> Filler<'a> {
    pub fn new(array: &'a mut Elements) -> Self {
        Self { extent: array.extent(), array, last: None }
    }

    /// Returns whether the index was empty.
    pub fn set(&mut self, index: u64, value: &[u8]) -> bool {
        let is_appended = index >= self.extent && self.append((index, value));
        self.extent = self.extent.max(index + 1);
        if is_appended {
            self.array.count += 1;
            return true;
        }
        self.flush();
        self.array.set(index, value)
    }

    fn append(&mut self, element: Element) -> bool {
        if self.last.is_none() {
            let open = self.array.blocks.last().filter(|(_, block)| !block.is_oversized());
            self.last = open.map(|(base, block)| Draft::continuing(*base, block));
        }
        if self.last.as_mut().is_some_and(|last| last.try_push(element)) {
            return true;
        }
        self.flush();
        let mut next = Draft::new(element.0);
        self.last = next.try_push(element).then_some(next);
        self.last.is_some()
    }

    fn flush(&mut self) {
        if let Some((base, block)) = self.last.take().map(Draft::finish) {
            self.array.blocks.insert(base, block);
        }
    }
}

impl Drop for Filler<'_> {
    fn drop(&mut self) {
        self.flush();
    }
}

/// What lies at each of the indexes, given the elements among them in the same order.
pub fn with_gaps<'a>(
    indexes: impl Iterator<Item = u64>,
    elements: impl Iterator<Item = Element<'a>>,
) -> impl Iterator<Item = Option<&'a [u8]>> {
    let mut elements = elements.peekable();
    indexes.map(move |index| elements.next_if(|&(next, _)| next == index).map(|(_, value)| value))
}
