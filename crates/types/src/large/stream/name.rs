//! The names of groups, consumers and producers.

use std::borrow::Borrow;
use std::cmp::Ordering;
use std::ops::Deref;

use ruddle_heap::{Shared, Thin};

/// A byte string with any number of owners, since each pending entry holds the name of its consumer.
#[derive(Clone, Debug)]
pub struct Name(Shared<Thin>);

impl Name {
    pub(crate) fn new(bytes: &[u8]) -> Self {
        Self(Shared::new(Thin::concat(&[bytes])))
    }

    pub(crate) fn heap_size(&self) -> usize {
        2 * size_of::<usize>() + self.0.heap_size()
    }
}

impl Deref for Name {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl Borrow<[u8]> for Name {
    #[inline]
    fn borrow(&self) -> &[u8] {
        self
    }
}

impl Ord for Name {
    fn cmp(&self, other: &Self) -> Ordering {
        self[..].cmp(other)
    }
}

impl PartialOrd for Name {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Name {
    fn eq(&self, other: &Self) -> bool {
        self[..] == other[..]
    }
}

impl Eq for Name {}
