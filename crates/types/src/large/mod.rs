//! The forms that values take once they are too large to lie in their entries. Nothing here knows an entry.

use ruddle_heap::{HeapBytes, Moves, Relocate};

use crate::extension::Boxed;

/// A clone shares the blocks, and takes time in their number at most.
#[derive(Clone)]
pub(crate) enum Large {
    Stream(ruddle_heap::HeapBox<crate::stream::State>),
    String(HeapBytes),
    List(crate::list::Blocks),
    Hash(crate::table::Table<crate::hash::Stored>),
    Set(crate::table::Table<crate::set::Stored>),
    SortedSet(crate::sorted_set::LargeSortedSet),
    Extension(Boxed),
}

impl Large {
    pub(crate) fn unshare(&mut self) {
        match self {
            Self::Stream(state) => state.unshare(),
            // A clone of a string has its own bytes.
            Self::String(_) => {}
            Self::List(blocks) => blocks.unshare(),
            Self::Hash(table) => table.unshare(),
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
            Self::Hash(table) => {
                table.relocate(part, moves, Relocate::relocate);
                table.parts()
            }
            Self::Set(table) => {
                table.relocate(part, moves, Relocate::relocate);
                table.parts()
            }
        };
        (part + 1 < parts).then_some(part + 1)
    }
}
