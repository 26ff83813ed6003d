//! How many fields of a large hash have each deadline, so that the due ones are counted without being visited.
//!
//! ```text
//! run: | deadline: 48 | fields: 16 |
//! ```
//!
//! Runs lie in order of deadline, in blocks that clones share. A deadline with more fields has several runs.

use ruddle_heap::{Heap, HeapBox, HeapVec, Moves, Relocate, Shared};

use crate::UnixMs;
use crate::table::size::estimate_blocks;

const COUNT_BITS: u32 = 16;
const FULL: u64 = (1 << COUNT_BITS) - 1;

/// Later deadlines, after the year 10889, are counted under this one.
const LATEST: i64 = (1 << (64 - COUNT_BITS)) - 1;

const MOST_RUNS: usize = 512;

fn time_of(deadline: UnixMs) -> u64 {
    deadline.0.clamp(0, LATEST) as u64
}

/// It has at least one run.
#[derive(Clone)]
struct Block {
    runs: Shared<HeapVec<u64>>,
    fields: usize,
}

impl Block {
    fn of(runs: &[u64]) -> Self {
        let mut copy = HeapVec::with_capacity_in(runs.len(), Heap);
        copy.extend_from_slice(runs);
        Self { runs: Shared::new(copy), fields: fields_in(runs) }
    }

    fn first_time(&self) -> u64 {
        self.runs[0] >> COUNT_BITS
    }
}

fn fields_in(runs: &[u64]) -> usize {
    runs.iter().map(|run| (run & FULL) as usize).sum()
}

/// It takes one word, since all large values are as big as the biggest. Without any deadline it holds nothing.
#[derive(Clone, Default)]
pub(crate) struct Deadlines(Option<HeapBox<HeapVec<Block>>>);

impl Deadlines {
    #[inline]
    fn blocks(&self) -> &[Block] {
        self.0.as_ref().map_or(&[], |blocks| blocks)
    }

    fn blocks_mut(&mut self) -> &mut HeapVec<Block> {
        self.0.get_or_insert_with(|| HeapBox::new_in(HeapVec::with_capacity_in(1, Heap), Heap))
    }

    /// A block, and the place in it after the last run whose time is at most `time`.
    fn place_after(&self, time: u64) -> (usize, usize) {
        let block = self.blocks().partition_point(|block| block.first_time() <= time).saturating_sub(1);
        (block, self.blocks()[block].runs.partition_point(|run| run >> COUNT_BITS <= time))
    }

    /// Notes that a field's deadline changes. A field that comes or goes has none before or after.
    #[inline]
    pub fn change(&mut self, old: Option<UnixMs>, new: Option<UnixMs>) {
        if let Some(new) = new {
            self.add(time_of(new));
        }
        if let Some(old) = old {
            self.remove(time_of(old));
        }
    }

    fn add(&mut self, time: u64) {
        let new_run = time << COUNT_BITS | 1;
        if self.0.is_none() {
            return self.blocks_mut().push(Block::of(&[new_run]));
        }
        let (index, place) = self.place_after(time);
        let blocks = self.blocks_mut();
        let block = &mut blocks[index];
        let runs = block.runs.make_mut();
        block.fields += 1;
        match runs[..place].last_mut() {
            Some(run) if *run >> COUNT_BITS == time && *run & FULL < FULL => *run += 1,
            _ => runs.insert(place, new_run),
        }
        if runs.len() == MOST_RUNS {
            let (lower, upper) = (Block::of(&runs[..MOST_RUNS / 2]), Block::of(&runs[MOST_RUNS / 2..]));
            blocks[index] = lower;
            blocks.insert(index + 1, upper);
        }
    }

    fn remove(&mut self, time: u64) {
        let (index, place) = self.place_after(time);
        let blocks = self.blocks_mut();
        let block = &mut blocks[index];
        let runs = block.runs.make_mut();
        debug_assert_eq!(runs[place - 1] >> COUNT_BITS, time);
        block.fields -= 1;
        runs[place - 1] -= 1;
        if runs[place - 1] & FULL == 0 {
            runs.remove(place - 1);
            shrink_if_sparse(runs);
        }
        if block.fields == 0 {
            blocks.remove(index);
            shrink_if_sparse(blocks);
            self.0.take_if(|blocks| blocks.is_empty());
        }
    }

    #[inline]
    pub fn earliest(&self) -> Option<UnixMs> {
        self.blocks().first().map(|block| UnixMs(block.first_time() as i64))
    }

    /// How many deadlines are past.
    pub fn count_due(&self, now: UnixMs) -> usize {
        if !self.earliest().is_some_and(|earliest| earliest.is_past(now)) {
            return 0;
        }
        let (index, place) = self.place_after(time_of(UnixMs(now.0 - 1)));
        let blocks = self.blocks();
        blocks[..index].iter().map(|block| block.fields).sum::<usize>() + fields_in(&blocks[index].runs[..place])
    }

    pub fn unshare(&mut self) {
        for block in self.0.iter_mut().flat_map(|blocks| blocks.iter_mut()) {
            block.runs.make_mut();
        }
    }

    /// Offers one block to a compaction.
    pub fn relocate(&mut self, part: usize, moves: &mut Moves) {
        let Some(boxed) = &mut self.0 else { return };
        if part == 0 {
            boxed.relocate(moves);
            HeapVec::relocate(boxed, moves);
        }
        if let Some(block) = boxed.get_mut(part) {
            block.runs.relocate(moves);
            if let Some(runs) = block.runs.get_mut() {
                runs.relocate(moves);
            }
        }
    }

    pub fn parts(&self) -> usize {
        self.blocks().len()
    }

    pub fn heap_size(&self, samples: usize) -> usize {
        let block_size = |block: &Block| size_of::<(usize, HeapVec<u64>)>() + block.runs.capacity() * size_of::<u64>();
        let own =
            self.0.as_ref().map_or(0, |blocks| size_of::<HeapVec<Block>>() + blocks.capacity() * size_of::<Block>());
        own + estimate_blocks(self.blocks().len(), samples, |index| block_size(&self.blocks()[index]))
    }
}

fn shrink_if_sparse<T>(vector: &mut HeapVec<T>) {
    if vector.len() * 4 <= vector.capacity() {
        vector.shrink_to(vector.len() * 2);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(16))]

        #[test]
        fn it_counts_as_a_list_does(steps in prop::collection::vec((1..3000i64, 0..4u8, any::<usize>()), 0..3000)) {
            let (mut deadlines, mut model) = (Deadlines::default(), Vec::new());
            for (time, action, choice) in steps {
                let old = (action == 0 && !model.is_empty()).then(|| model.swap_remove(choice % model.len()));
                let new = old.is_none().then_some(UnixMs(time));
                deadlines.change(old, new);
                model.extend(new);
                let now = UnixMs(choice as i64 % 3000);
                prop_assert_eq!(deadlines.count_due(now), model.iter().filter(|at| at.is_past(now)).count());
            }
            let copy = deadlines.clone();
            for &at in &model {
                deadlines.change(Some(at), None);
            }
            prop_assert_eq!((deadlines.earliest(), deadlines.heap_size(0)), (None, 0));
            prop_assert_eq!((copy.earliest(), copy.count_due(UnixMs::MAX)), (model.iter().min().copied(), model.len()));
        }
    }

    #[test]
    fn one_deadline_may_have_more_fields_than_a_run() {
        let mut deadlines = Deadlines::default();
        for _ in 0..140_000 {
            deadlines.change(None, Some(UnixMs(5)));
        }
        for _ in 0..80_000 {
            deadlines.change(Some(UnixMs(5)), Some(UnixMs(6)));
        }
        assert_eq!([5, 6, 7].map(|now| deadlines.count_due(UnixMs(now))), [0, 60_000, 140_000]);
        assert!(deadlines.heap_size(0) < 200);
    }
}
