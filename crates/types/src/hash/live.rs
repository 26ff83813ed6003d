//! A hash as commands see it at one moment: without the fields that are due and have yet to be removed.

use super::{Field, Hash};
use crate::UnixMs;

/// Drawing at random finds a live field soon enough while there are at most this many fields for each.
const MOST_FIELDS_PER_LIVE: usize = 32;

#[derive(Clone, Copy)]
pub struct LiveHash<'a> {
    hash: &'a Hash,
    now: UnixMs,
}

impl Hash {
    #[inline]
    pub fn at(&self, now: UnixMs) -> LiveHash<'_> {
        LiveHash { hash: self, now }
    }
}

impl<'a> LiveHash<'a> {
    #[inline]
    pub fn len(self) -> usize {
        self.hash.len() - self.hash.count_due_fields(self.now)
    }

    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn get(self, name: &[u8]) -> Option<Field<'a>> {
        self.hash.get(name).filter(|field| !field.is_due(self.now))
    }

    pub fn iter(self) -> impl Iterator<Item = Field<'a>> {
        self.hash.iter().filter(move |field| !field.is_due(self.now))
    }

    /// Whether so few fields are live that [`Self::random`] goes through all.
    pub fn is_sparse(self) -> bool {
        self.len() * MOST_FIELDS_PER_LIVE < self.hash.len()
    }

    /// A field chosen uniformly.
    pub fn random(self) -> Option<Field<'a>> {
        if self.is_sparse() {
            return self.iter().nth(fastrand::choice(0..self.len())?);
        }
        std::iter::from_fn(|| self.hash.random()).find(|field| !field.is_due(self.now))
    }
}
