//! Drawing candidates for eviction.

use super::{Item, KeyHash, Table};

/// Which items to draw from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Among {
    All,
    /// Those that are [due](Item::due) at some time. The marks lead to them, however rare they are.
    Timed,
}

impl<T: Item> Table<T> {
    /// Offers items from a random place on, each once at most, until `accept` has said yes to at least `count`.
    ///
    /// Neighbours in the table have at most their group in common, so they are a fair sample, and cheap to reach.
    pub fn sample(&mut self, among: Among, mut count: usize, mut accept: impl FnMut(&T) -> bool) {
        let first = self.draw_segment();
        for index in (first..self.segments.len()).chain(0..first) {
            if count == 0 {
                return;
            }
            match among {
                Among::All => self.segments[index].sample(&mut count, &mut accept),
                Among::Timed => self.segments[index].sample_timed(&mut count, &mut accept),
            }
        }
    }

    /// Chooses in proportion to the items, since groups can leave some segments far emptier than others.
    fn draw_segment(&self) -> usize {
        if self.segments.len() < 2 || self.is_empty() {
            return 0;
        }
        loop {
            let index = fastrand::usize(..self.segments.len());
            if fastrand::usize(..self.widest as usize) < self.segments[index].len() {
                return index;
            }
        }
    }

    /// Visits every item whose key has this hash.
    pub fn for_each_with_hash<'a>(&'a self, hash: KeyHash, visit: impl FnMut(&'a T)) {
        if let Some((segment, tag)) = self.segment(hash) {
            segment.with_tags(tag..=tag).filter(|item| self.hash(item.key()) == hash).for_each(visit);
        }
    }

    /// An item whose key has this hash, with the access of [`Occupied::annotate`](super::Occupied::annotate).
    pub fn find_hash(&mut self, hash: KeyHash) -> Option<&mut T> {
        let position = self.position(hash);
        let index = self.segments.index_of(position)?;
        let segment = &self.segments[index];
        let (place, _) = segment.probe(segment.tag(position), |item| self.hash(item.key()) == hash)?;
        Some(self.segments[index].at_mut(place))
    }
}
