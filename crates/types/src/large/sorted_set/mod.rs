//! A large sorted set: a table that finds a member's score, and a tree that finds its place.

mod node;
mod scored;
pub mod tree;

use std::mem;
use std::ops::Range;

use ruddle_heap::Moves;

use crate::table::{Slot, Table};
use scored::Scored;
use tree::Tree;

/// Table and tree hold the same members.
#[derive(Clone)]
pub(crate) struct LargeSortedSet {
    pub(crate) table: Table<Scored>,
    pub(crate) tree: Tree,
}

impl LargeSortedSet {
    /// From members in ascending order, unless one is there twice.
    pub(crate) fn from_sorted<'a>(members: impl Iterator<Item = (&'a [u8], f64)>) -> Option<Self> {
        let members: Vec<Scored> = members.map(|(member, score)| Scored::new(member, score)).collect();
        let table = Table::build(&members, Scored::member, |slot, member| {
            if let Slot::Vacant(vacant) = slot {
                vacant.insert(member.clone());
            }
        });
        (table.len() == members.len()).then(|| Self { table, tree: Tree::from_sorted(members) })
    }

    /// Builds the set anew, since clones share each member too.
    pub(crate) fn unshare(&mut self) {
        let members = self.tree.range(0..self.table.len()).map(|scored| (scored.member(), scored.score()));
        *self = Self::from_sorted(members).expect("the members of a set are distinct");
    }

    #[inline]
    pub(crate) fn update(&mut self, member: &[u8], decide: impl FnOnce(Option<f64>) -> Option<f64>) -> Option<f64> {
        match self.table.slot(member) {
            Slot::Vacant(vacant) => {
                let new = Scored::new(member, decide(None)?);
                vacant.insert(new.clone());
                self.tree.insert(new);
                None
            }
            Slot::Occupied(mut slot) => {
                let old = slot.score();
                if let Some(score) = decide(Some(old)).filter(|&score| score != old) {
                    let new = Scored::new(member, score);
                    self.tree.remove(&mem::replace(&mut *slot, new.clone()));
                    self.tree.insert(new);
                }
                Some(old)
            }
        }
    }

    /// The parts are those of the table, and then the tree's leaves by the rank of their first member.
    pub(crate) fn relocate(&mut self, part: usize, moves: &mut Moves) -> Option<usize> {
        let table_parts = self.table.parts();
        if let Some(rank) = part.checked_sub(table_parts) {
            return (rank < self.table.len()).then(|| part + self.tree.relocate_leaf(rank, moves));
        }
        self.table.relocate(part, moves, |member, moves| {
            if let Some(new) = member.relocated(moves) {
                self.tree.remove(&mem::replace(member, new.clone()));
                self.tree.insert(new);
            }
        });
        Some(part + 1)
    }

    pub(crate) fn remove(&mut self, member: &[u8]) -> Option<f64> {
        let old = self.table.remove(member)?;
        self.tree.remove(&old);
        Some(old.score())
    }

    pub(crate) fn remove_ranks(&mut self, ranks: Range<usize>) {
        for old in self.tree.range(ranks.clone()) {
            self.table.remove(old.member());
        }
        self.tree.remove_ranks(ranks);
    }

    #[inline]
    pub(crate) fn rank(&self, member: &[u8]) -> Option<(usize, f64)> {
        let found = self.table.get(member)?;
        Some((self.tree.rank(found), found.score()))
    }
}
