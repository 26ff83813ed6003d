//! A set of free address ranges, in which neighbours merge.

use std::collections::{BTreeMap, BTreeSet};

pub(crate) struct Extents {
    len_by_start: BTreeMap<usize, usize>,
    by_len: BTreeSet<(usize, usize)>,
}

impl Extents {
    pub const fn new() -> Self {
        Self { len_by_start: BTreeMap::new(), by_len: BTreeSet::new() }
    }

    pub fn add(&mut self, mut start: usize, mut len: usize) {
        if let Some((&before, &before_len)) = self.len_by_start.range(..start).next_back()
            && before + before_len == start
        {
            self.remove(before, before_len);
            (start, len) = (before, before_len + len);
        }
        if let Some(&after_len) = self.len_by_start.get(&(start + len)) {
            self.remove(start + len, after_len);
            len += after_len;
        }
        self.insert(start, len);
    }

    /// Takes `len` bytes from the start of the shortest range that has them.
    pub fn take(&mut self, len: usize) -> Option<usize> {
        let &(whole, start) = self.by_len.range((len, 0)..).next()?;
        self.cut(start, whole, len);
        Some(start)
    }

    /// Takes up to `most` bytes from the shortest range, which is the least likely to fit an allocation. Returns start and length.
    pub fn take_any(&mut self, most: usize) -> Option<(usize, usize)> {
        let &(whole, start) = self.by_len.first()?;
        self.cut(start, whole, whole.min(most));
        Some((start, whole.min(most)))
    }

    fn cut(&mut self, start: usize, whole: usize, len: usize) {
        self.remove(start, whole);
        if len < whole {
            self.insert(start + len, whole - len);
        }
    }

    fn insert(&mut self, start: usize, len: usize) {
        self.len_by_start.insert(start, len);
        self.by_len.insert((len, start));
    }

    fn remove(&mut self, start: usize, len: usize) {
        self.len_by_start.remove(&start);
        self.by_len.remove(&(len, start));
    }
}

#[cfg(test)]
mod tests {
    use super::Extents;

    #[test]
    fn neighbours_merge_and_the_best_fit_is_taken() {
        let mut extents = Extents::new();
        [(10, 10), (30, 10), (100, 15)].into_iter().for_each(|(start, len)| extents.add(start, len));
        assert_eq!(extents.take(16), None);
        extents.add(20, 10);
        assert_eq!([extents.take(12), extents.take(12), extents.take(19)], [Some(100), Some(10), None]);
        assert_eq!(
            [10, 10, 10, 10].map(|most| extents.take_any(most)),
            [Some((112, 3)), Some((22, 10)), Some((32, 8)), None]
        );
    }
}
