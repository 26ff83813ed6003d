//! A member of a set, as a table holds it.

use ruddle_heap::{Moves, Relocate, Thin};

use super::elements::Element;
use crate::table::{Item, held_by};

#[derive(Clone)]
pub(crate) struct Stored(Thin);

impl Relocate for Stored {
    fn relocate(&mut self, moves: &mut Moves) {
        self.0.relocate(moves);
    }
}

impl Element for Stored {
    type View<'a> = &'a [u8];

    #[inline]
    fn new(member: &[u8]) -> Self {
        Self(Thin::concat(&[member]))
    }

    #[inline]
    fn key_of<'a>(member: Self::View<'a>) -> &'a [u8] {
        member
    }

    #[inline]
    fn record_len(member: &[u8]) -> Option<usize> {
        Some(member.len())
    }

    #[inline]
    fn write(member: &[u8], record: &mut [u8]) {
        record.copy_from_slice(member);
    }

    #[inline]
    fn read(bytes: &[u8]) -> &[u8] {
        bytes
    }

    #[inline]
    fn key_in(bytes: &[u8]) -> &[u8] {
        bytes
    }
}

impl Item for Stored {
    held_by!(Thin);

    #[inline]
    fn key(&self) -> &[u8] {
        &self.0
    }
}
