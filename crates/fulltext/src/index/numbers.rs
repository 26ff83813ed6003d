//! The values of one numeric or geo field, in order and by document.

use std::ops::RangeInclusive;

use super::DocId;
use crate::{Paged, Sorted};

/// No number and no point has this key.
const ABSENT: u64 = u64::MAX;

/// Keys are in the order of their numbers. The two zeros share one.
pub fn key_of(number: f64) -> u64 {
    let bits = (number + 0.0).to_bits();
    if bits >> 63 == 0 { bits | 1 << 63 } else { !bits }
}

pub fn number_of(key: u64) -> f64 {
    f64::from_bits(if key >> 63 == 0 { !key } else { key ^ 1 << 63 })
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[repr(Rust, packed(4))]
struct Item {
    key: u64,
    doc: DocId,
}

#[derive(Default)]
pub struct Numbers {
    order: Sorted<Item>,
    /// The first value of each document.
    column: Paged<u64>,
    documents: usize,
}

impl Numbers {
    pub fn add(&mut self, doc: DocId, key: u64) {
        let item = Item { key, doc };
        self.order.insert(item, |other| *other < item);
        let first = self.column.reach(doc as usize, || ABSENT);
        if *first == ABSENT {
            *first = key;
            self.documents += 1;
        }
    }

    /// All values of a document go together.
    pub fn remove(&mut self, doc: DocId, key: u64) {
        self.order.remove(|other| *other < Item { key, doc });
        if std::mem::replace(&mut self.column[doc as usize], ABSENT) != ABSENT {
            self.documents -= 1;
        }
    }

    #[inline]
    pub fn first(&self, doc: DocId) -> Option<u64> {
        self.column.get(doc as usize).copied().filter(|&key| key != ABSENT)
    }

    /// Whether no document has more than its [first](Self::first) value.
    #[inline]
    pub fn are_single(&self) -> bool {
        self.documents == self.order.len()
    }

    pub fn range(&self, keys: RangeInclusive<u64>) -> impl Iterator<Item = (u64, DocId)> {
        let (first, last) = keys.into_inner();
        self.order
            .iter_from(|item| item.key < first)
            .map(|item| (item.key, item.doc))
            .take_while(move |it| it.0 <= last)
    }

    pub fn estimate(&self, keys: &RangeInclusive<u64>) -> usize {
        let from_first = self.order.estimate_from(|item| item.key < *keys.start());
        from_first.saturating_sub(self.order.estimate_from(|item| item.key <= *keys.end()))
    }

    pub fn size(&self) -> usize {
        self.order.len() * size_of::<Item>() + self.column.capacity() * size_of::<u64>()
    }
}
