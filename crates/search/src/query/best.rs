//! Keeping the first few of many items.

use std::cmp::Ordering;

/// Up to so many items are kept in order. The bar is then always the last of them, and fewer have to be scored at all.
const MOST_KEPT_IN_ORDER: usize = 32;

/// Most items cost one comparison with the bar. If many are wanted, it gathers twice as many and then halves them.
pub struct Best<T, F> {
    items: Vec<T>,
    limit: usize,
    /// What does not come before this is of no use.
    bar: Option<T>,
    order: F,
}

impl<T: Copy, F: Fn(&T, &T) -> Ordering> Best<T, F> {
    pub fn new(limit: usize, order: F) -> Self {
        Self { items: Vec::with_capacity(limit.min(MOST_KEPT_IN_ORDER) * 2), limit, bar: None, order }
    }

    #[inline(always)]
    pub fn offer(&mut self, item: T) {
        if self.bar.as_ref().is_none_or(|bar| (self.order)(&item, bar).is_lt()) {
            self.take(item);
        }
    }

    #[inline]
    pub fn bar(&self) -> Option<&T> {
        self.bar.as_ref()
    }

    fn take(&mut self, item: T) {
        if (1..=MOST_KEPT_IN_ORDER).contains(&self.limit) {
            let place = self.items.iter().rposition(|other| (self.order)(other, &item).is_le()).map_or(0, |at| at + 1);
            self.items.insert(place, item);
            self.items.truncate(self.limit);
            self.bar = self.items.get(self.limit - 1).copied();
            return;
        }
        self.items.push(item);
        if self.items.len() / 2 >= self.limit {
            self.bar = Some(*self.items.select_nth_unstable_by(self.limit.saturating_sub(1), &self.order).1);
            self.items.truncate(self.limit);
        }
    }

    pub fn into_sorted(mut self) -> Vec<T> {
        self.items.sort_unstable_by(&self.order);
        self.items.truncate(self.limit);
        self.items
    }
}

#[cfg(test)]
mod tests {
    use super::Best;

    #[test]
    fn it_keeps_what_sorting_would() {
        let mut random = fastrand::Rng::with_seed(1);
        for limit in [0, 1, 2, 7, 32, 33, 300, usize::MAX] {
            let (mut all, mut best) = (Vec::from_iter((0..200).map(|_| random.u8(..))), Best::new(limit, u8::cmp));
            all.iter().for_each(|&item| best.offer(item));
            all.sort_unstable();
            all.truncate(limit);
            assert_eq!(best.into_sorted(), all);
        }
    }
}
