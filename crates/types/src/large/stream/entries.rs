//! The entries of a stream, and the counts from which a group's lag is computed.

use std::ops::{Bound, RangeInclusive};

use ruddle_heap::{Moves, Relocate, Shared};

use super::StreamId;
use super::block::{Block, BlockLimits, Record, Verdict};
use crate::tree::Tree;

/// Which entries trimming removes.
#[derive(Clone, Copy, Debug)]
pub enum Threshold {
    MaxLen(usize),
    MinId(StreamId),
}

impl Threshold {
    /// Whether the entry `id` should go from a stream of `len` entries.
    #[inline]
    pub(crate) fn is_surplus(self, id: StreamId, len: usize) -> bool {
        match self {
            Self::MaxLen(most) => len > most,
            Self::MinId(least) => id < least,
        }
    }
}

/// What a stream remembers of entries that may be gone: the state that `XSETID` sets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct History {
    /// New entries must lie after this id.
    pub last_id: StreamId,
    /// The highest id that was deleted by name. Trimming does not count.
    pub max_deleted_id: StreamId,
    pub added: u64,
}

#[derive(Clone, Default)]
pub struct Entries {
    /// By base id. No block is empty, and each begins after the last entry of the one before.
    blocks: Tree<StreamId, Shared<Block>>,
    len: usize,
    first_id: StreamId,
    pub(crate) history: History,
}

impl Entries {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub(crate) fn relocate(&mut self, part: usize, moves: &mut Moves) -> Option<usize> {
        self.blocks.relocate(part, moves, |block, moves| {
            block.relocate(moves);
            if let Some(block) = block.get_mut() {
                block.relocate(moves);
            }
        })
    }

    pub(crate) fn unshare(&mut self) {
        self.blocks = self.blocks.rebuilt(|&id, block| (id, Shared::new(Block::clone(block))));
    }

    pub fn history(&self) -> History {
        self.history
    }

    /// The id of the oldest entry, or `0-0`.
    pub fn first_id(&self) -> StreamId {
        self.first_id
    }

    pub fn first(&self) -> Option<Record<'_>> {
        self.blocks.first()?.1.records().next()
    }

    pub fn last(&self) -> Option<Record<'_>> {
        self.blocks.last()?.1.records().last()
    }

    pub fn get(&self, id: StreamId) -> Option<Record<'_>> {
        self.block_for(id)?.records().find(|record| record.id >= id).filter(|record| record.id == id)
    }

    fn block_for(&self, id: StreamId) -> Option<&Block> {
        self.blocks.descending(Bound::Included(&id)).next().map(|(_, block)| &**block)
    }

    pub fn block_count(&self) -> usize {
        self.blocks.len()
    }

    pub fn blocks(&self) -> impl Iterator<Item = &Block> {
        self.blocks.iter().map(|(_, block)| &**block)
    }

    #[inline]
    pub fn range(&self, range: RangeInclusive<StreamId>) -> impl Iterator<Item = Record<'_>> {
        let (start, end) = range.into_inner();
        let from = self.block_for(start).map_or(start, Block::base);
        let blocks = self.blocks.ascending(Bound::Included(&from)).filter(move |(_, block)| block.top() >= start);
        let records = blocks.flat_map(|(_, block)| block.records());
        records.skip_while(move |record| record.id < start).take_while(move |record| record.id <= end)
    }

    /// The entries whose ids are greater.
    #[inline]
    pub fn after(&self, id: StreamId) -> impl Iterator<Item = Record<'_>> {
        let start = id.successor().filter(|_| id < self.history.last_id);
        start.into_iter().flat_map(|start| self.range(start..=StreamId::MAX))
    }

    /// The entries of the range, newest first.
    pub fn range_reversed(&self, range: RangeInclusive<StreamId>) -> impl Iterator<Item = Record<'_>> {
        let (start, end) = range.into_inner();
        let records = self.blocks.descending(Bound::Included(&end)).flat_map(move |(_, block)| {
            let mut records = Vec::with_capacity(block.len());
            records.extend(block.records().take_while(|record| record.id <= end));
            records.into_iter().rev()
        });
        records.take_while(move |record| record.id >= start)
    }

    #[inline]
    pub(crate) fn append(&mut self, id: StreamId, words: &[impl AsRef<[u8]>], limits: BlockLimits) {
        assert!(id > self.history.last_id, "ids only grow");
        let size = words.iter().map(|word| word.as_ref().len()).sum();
        match self.blocks.last_mut() {
            Some(block) if !block.is_full(size, limits) => block.make_mut().push(id, words),
            full => {
                let mut block = Block::new(id, words.iter().step_by(2));
                if let Some(full) = full {
                    // The next block is likely to end up as large as the last.
                    block.reserve(full.make_mut().seal().clamp(1, 4096));
                }
                block.push(id, words);
                self.blocks.insert(id, Shared::new(block));
            }
        }
        self.note_added(id, 1);
        self.history.last_id = id;
    }

    pub(crate) fn append_block(&mut self, mut block: Block) {
        let Some(first) = block.records().next().map(|record| record.id) else { return };
        assert!(self.is_empty() || block.base() > self.history.last_id, "ids only grow");
        block.seal();
        self.note_added(first, block.len());
        self.history.last_id = block.top();
        self.blocks.insert(block.base(), Shared::new(block));
    }

    #[inline]
    fn note_added(&mut self, first: StreamId, count: usize) {
        if self.len == 0 {
            self.first_id = first;
        }
        self.len += count;
        self.history.added = self.history.added.saturating_add(count as u64);
    }

    pub(crate) fn remove(&mut self, id: StreamId) -> bool {
        let Some(base) = self.block_for(id).map(Block::base) else { return false };
        let removed = self.sweep(base, |other| match other.cmp(&id) {
            std::cmp::Ordering::Less => Verdict::Keep,
            std::cmp::Ordering::Equal => Verdict::Remove,
            std::cmp::Ordering::Greater => Verdict::Stop,
        }) > 0;
        if removed {
            self.history.max_deleted_id = self.history.max_deleted_id.max(id);
        }
        removed
    }

    /// The first block whose base lies after `base`, or the first of all.
    pub(crate) fn next_block(&self, base: Option<StreamId>) -> Option<&Block> {
        let from = base.as_ref().map_or(Bound::Unbounded, Bound::Excluded);
        self.blocks.ascending(from).next().map(|(_, block)| &**block)
    }

    #[inline]
    pub(crate) fn first_is_surplus(&self, threshold: Threshold) -> bool {
        !self.is_empty() && threshold.is_surplus(self.first_id(), self.len())
    }

    /// Whether trimming to the threshold would take every entry of the block.
    pub(crate) fn is_all_surplus(&self, block: &Block, threshold: Threshold) -> bool {
        match threshold {
            Threshold::MaxLen(most) => self.len - block.len() >= most,
            Threshold::MinId(least) => block.top() < least,
        }
    }

    pub(crate) fn sweep(&mut self, base: StreamId, decide: impl FnMut(StreamId) -> Verdict) -> usize {
        let block = self.blocks.get_mut(&base).expect("the caller found the block").make_mut();
        let removed = block.sweep(decide);
        if block.is_empty() {
            self.blocks.remove(&base);
        }
        self.note_removed(base, removed)
    }

    pub(crate) fn remove_block(&mut self, base: StreamId) -> usize {
        let removed = self.blocks.remove(&base).map_or(0, |block| block.len());
        self.note_removed(base, removed)
    }

    fn note_removed(&mut self, base: StreamId, count: usize) -> usize {
        self.len -= count;
        if base <= self.first_id {
            self.first_id = self.first().map_or(StreamId::MIN, |record| record.id);
        }
        count
    }

    /// Whether an entry at or after `id` may have been deleted by name, so that entries cannot be counted from there.
    pub(crate) fn has_gaps_from(&self, id: StreamId) -> bool {
        !self.is_empty() && self.history.max_deleted_id != StreamId::MIN && id <= self.history.max_deleted_id
    }

    /// How many entries were ever added up to and including `id`, where the counts alone tell that.
    pub fn added_until(&self, id: StreamId) -> Option<u64> {
        let History { last_id, max_deleted_id, added } = self.history;
        if added == 0 || self.is_empty() && id <= last_id {
            return Some(added);
        }
        if id > last_id || id != StreamId::MIN && id < max_deleted_id {
            return None;
        }
        if id == last_id {
            return Some(added);
        }
        let gapless = max_deleted_id == StreamId::MIN || max_deleted_id < self.first_id;
        (gapless && id <= self.first_id).then(|| added.saturating_sub(self.len as u64) + u64::from(id == self.first_id))
    }

    pub(crate) fn heap_size(&self, samples: usize) -> usize {
        self.blocks.heap_size() + super::estimate(self.blocks().map(Block::heap_size), self.blocks.len(), samples)
    }
}
