//! The index from labels to the keys that have them, for one shard's part of one database.
//!
//! It lies beside the table, under the same lock, and changes wherever an entry enters or leaves that table. So it is
//! exact however a key comes or goes, and is flushed and swapped with its keys. It holds only hashes: whoever asks gets
//! candidates, and checks their labels.

use ruddle_heap::{Heap, HeapBox, HeapVec, Moves, Relocate};
use ruddle_types::extension::Related;
use ruddle_types::table::KeyHash;

/// A block that has this many postings is split.
const LARGEST_BLOCK: usize = 256;

/// The hash of a label's name and value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LabelHash(u64);

impl LabelHash {
    pub fn of(name: &[u8], value: &[u8]) -> Self {
        Self(KeyHash::of(name).0.rotate_left(1) ^ KeyHash::of(value).0)
    }
}

/// A label, and the hash of a key that has it. Equal postings may be there several times.
type Posting = (LabelHash, u64);

/// Sorted postings in blocks, of which none is empty. An empty index is one word.
#[derive(Default)]
pub(crate) struct LabelIndex(Option<HeapBox<HeapVec<HeapVec<Posting>>>>);

impl LabelIndex {
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    fn blocks(&self) -> &[HeapVec<Posting>] {
        self.0.as_ref().map_or(&[], |blocks| blocks)
    }

    /// The block and the place in it of the first posting that is not less. At the end, that is after the last block.
    fn seek(&self, posting: Posting) -> (usize, usize) {
        let block = self.blocks().partition_point(|block| block[block.len() - 1] < posting);
        (block, self.blocks().get(block).map_or(0, |block| block.partition_point(|&other| other < posting)))
    }

    pub fn add(&mut self, key: KeyHash, value: &dyn Related) {
        value.labels(&mut |name, value| self.insert((LabelHash::of(name, value), key.0)));
    }

    pub fn remove(&mut self, key: KeyHash, value: &dyn Related) {
        value.labels(&mut |name, value| self.delete((LabelHash::of(name, value), key.0)));
    }

    fn insert(&mut self, posting: Posting) {
        let (mut index, mut place) = self.seek(posting);
        let blocks = self.0.get_or_insert_with(|| HeapBox::new_in(HeapVec::new_in(Heap), Heap));
        if blocks.is_empty() {
            blocks.reserve_exact(1);
            blocks.push(HeapVec::new_in(Heap));
        } else if index == blocks.len() {
            index -= 1;
            place = blocks[index].len();
        }
        let block = &mut blocks[index];
        if block.len() == block.capacity() {
            block.reserve_exact(2 + block.len() / 4);
        }
        block.insert(place, posting);
        if block.len() == LARGEST_BLOCK {
            let second = block.split_off(LARGEST_BLOCK / 2);
            block.shrink_to_fit();
            blocks.insert(index + 1, second);
        }
    }

    fn delete(&mut self, posting: Posting) {
        let (index, place) = self.seek(posting);
        let blocks = self.0.as_mut().expect("the label was added");
        let block = &mut blocks[index];
        assert_eq!(block.remove(place), posting, "labels change only through the index");
        if block.is_empty() {
            blocks.remove(index);
        } else if block.len() * 2 < block.capacity() {
            block.shrink_to_fit();
        }
        if blocks.is_empty() {
            self.0 = None;
        }
    }

    /// About how many keys have a label. It is 0 only if none has.
    pub fn estimate(&self, label: LabelHash) -> usize {
        let (first, from) = self.seek((label, 0));
        let (last, to) = self.seek((label, u64::MAX));
        match last - first {
            0 => to - from,
            apart => self.blocks()[first].len() - from + (apart - 1) * LARGEST_BLOCK / 2 + to,
        }
    }

    pub fn keys(&self, label: LabelHash) -> impl Iterator<Item = KeyHash> {
        let (block, place) = self.seek((label, 0));
        let postings = self.blocks()[block..].iter().flatten().skip(place);
        postings.take_while(move |posting| posting.0 == label).map(|posting| KeyHash(posting.1))
    }

    pub fn relocate(&mut self, moves: &mut Moves) {
        let Some(blocks) = &mut self.0 else { return };
        if moves.wants_box(blocks) {
            *blocks = HeapBox::new_in(std::mem::replace(&mut **blocks, HeapVec::new_in(Heap)), Heap);
        }
        (**blocks).relocate(moves);
        for block in blocks.iter_mut() {
            block.relocate(moves);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(16))]

        #[test]
        fn it_holds_what_a_sorted_list_holds(added in prop::collection::vec((0..5u64, 0..300u64), 0..1500), kept in 0..1500usize) {
            let mut model: Vec<Posting> = added.into_iter().map(|(label, key)| (LabelHash(label), key)).collect();
            let mut index = LabelIndex::default();
            for &posting in &model {
                index.insert(posting);
            }
            for posting in model.split_off(kept.min(model.len())) {
                index.delete(posting);
            }
            model.sort();
            for label in (0..6).map(LabelHash) {
                let keys: Vec<_> = model.iter().filter(|posting| posting.0 == label).map(|it| KeyHash(it.1)).collect();
                prop_assert_eq!(index.estimate(label) == 0, keys.is_empty());
                prop_assert_eq!(index.keys(label).collect::<Vec<_>>(), keys);
            }
            for posting in model {
                index.delete(posting);
            }
            prop_assert!(index.is_empty());
        }
    }
}
