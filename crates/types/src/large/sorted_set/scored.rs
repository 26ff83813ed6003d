//! A member of a large sorted set: `| score: 8 | member |` in one block, which the table and the tree share.

use ruddle_heap::{Moves, SharedThin};

use crate::table::{Item, held_by};

#[derive(Clone)]
pub(crate) struct Scored(SharedThin);

impl Scored {
    #[inline]
    pub fn new(member: &[u8], score: f64) -> Self {
        Self(SharedThin::concat(&[&score.to_ne_bytes(), member]))
    }

    #[inline]
    pub fn member(&self) -> &[u8] {
        &self.0[size_of::<f64>()..]
    }

    #[inline]
    pub fn score(&self) -> f64 {
        f64::from_ne_bytes(*self.0.first_chunk().expect("the score comes first"))
    }

    /// Whether it sorts before another.
    #[inline]
    pub fn precedes(&self, other: &Self) -> bool {
        let (score, other_score) = (self.score(), other.score());
        if score == other_score { self.member() < other.member() } else { score < other_score }
    }

    #[inline]
    pub fn same_block(&self, other: &Self) -> bool {
        self.0.same_block(&other.0)
    }

    pub fn relocated(&self, moves: &mut Moves) -> Option<Self> {
        self.0.relocated(moves).map(Self)
    }

    #[inline]
    pub fn pair(&self) -> (&[u8], f64) {
        (self.member(), self.score())
    }
}

impl Item for Scored {
    held_by!(SharedThin);

    #[inline]
    fn key(&self) -> &[u8] {
        self.member()
    }
}
