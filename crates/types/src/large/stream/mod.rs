//! The parts of a stream. Each lies in a copy-on-write [tree](Tree), so a clone takes constant time.

pub mod block;
pub mod entries;
pub mod group;
pub mod id;
pub mod name;
pub mod producers;

use ruddle_heap::HeapBox;

use crate::table::size::estimate;
use crate::tree::Tree;
use entries::Entries;
use group::Group;
use id::StreamId;
use name::Name;
use producers::Producers;

#[derive(Clone, Default)]
pub(crate) struct State {
    pub entries: Entries,
    pub groups: Groups,
    /// Absent until idempotence is first used or configured.
    pub producers: Option<HeapBox<Producers>>,
}

impl State {
    pub(crate) fn unshare(&mut self) {
        self.entries.unshare();
        self.groups = self.groups.rebuilt(|name, group| (Name::new(name), group.unshared()));
        if let Some(producers) = &mut self.producers {
            producers.unshare();
        }
    }

    pub(crate) fn relocate_entries(&mut self, part: usize, moves: &mut ruddle_heap::Moves) -> Option<usize> {
        self.entries.relocate(part, moves)
    }
}

pub(crate) type Groups = Tree<Name, Group>;
