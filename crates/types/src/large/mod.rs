//! The forms that values take once they are too large to lie in their entries. Nothing here knows an entry.

pub mod deadlines;
pub mod elements;
pub mod hash_field;
pub mod list;
pub mod set_member;
pub mod sorted_set;
pub mod stream;

use ruddle_heap::{HeapBox, HeapBytes, LongBytes, Moves, Relocate};

use crate::extension::Boxed;
use elements::Elements;

/// A clone shares the blocks, and takes time in their number at most.
#[derive(Clone)]
pub(crate) enum Large {
    Stream(HeapBox<stream::State>),
    String(HeapBytes),
    LongString(LongBytes),
    List(list::blocks::Blocks),
    Hash(Elements<hash_field::Stored>, deadlines::Deadlines),
    Set(Elements<set_member::Stored>),
    SortedSet(sorted_set::LargeSortedSet),
    Extension(Boxed),
}

impl Large {
    pub(crate) fn unshare(&mut self) {
        match self {
            Self::Stream(state) => state.unshare(),
            // A clone of a string has its own bytes.
            Self::String(_) => {}
            Self::LongString(bytes) => {
                bytes.whole_mut(0);
            }
            Self::List(blocks) => blocks.unshare(),
            Self::Hash(table, deadlines) => {
                table.unshare();
                deadlines.unshare();
            }
            Self::Set(table) => table.unshare(),
            Self::SortedSet(set) => set.unshare(),
            Self::Extension(boxed) => boxed.0.unshare(),
        }
    }

    /// Offers a part of the value to a compaction, and returns the next.
    pub(crate) fn relocate(&mut self, part: usize, moves: &mut Moves) -> Option<usize> {
        let parts = match self {
            Self::Stream(state) => {
                state.relocate(moves);
                return state.relocate_entries(part, moves);
            }
            Self::SortedSet(set) => return set.relocate(part, moves),
            Self::Extension(boxed) => return boxed.relocate(part, moves),
            Self::List(blocks) => return blocks.relocate(part, moves),
            Self::String(bytes) => {
                bytes.relocate(moves);
                1
            }
            // Its bytes have pages of their own.
            Self::LongString(_) => 1,
            Self::Hash(table, deadlines) => {
                table.relocate(part, moves);
                deadlines.relocate(part, moves);
                table.parts().max(deadlines.parts())
            }
            Self::Set(table) => {
                table.relocate(part, moves);
                table.parts()
            }
        };
        (part + 1 < parts).then_some(part + 1)
    }
}
