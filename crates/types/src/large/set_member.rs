//! A member of a set, as a table holds it.

use ruddle_heap::{Moves, Relocate, Thin};

use crate::table::{Item, held_by};

#[derive(Clone)]
pub(crate) struct Stored(pub Thin);

impl Relocate for Stored {
    fn relocate(&mut self, moves: &mut Moves) {
        self.0.relocate(moves);
    }
}

impl Item for Stored {
    held_by!(Thin);

    #[inline]
    fn key(&self) -> &[u8] {
        &self.0
    }
}
