//! Sorted sets: distinct members, ordered by score and then by their bytes. No score is NaN.
//!
//! A range of scores or members is first turned into a range of ranks, and then counted, walked or removed as such.

mod small;
#[cfg(test)]
mod tests;

use std::cmp::Ordering;
use std::ops::{Bound, Range, RangeBounds};

use crate::counted::Counted;
use crate::entry::{Payload, Tag};
use crate::large::Large;
use crate::large::sorted_set::LargeSortedSet;
use crate::large::sorted_set::tree::Walk;
use crate::packed::{PackLimits, are_distinct};
use crate::table::Item;
use crate::value::{Inspect, value_type};
use crate::{Collection, Entry, lookahead};
use small::Pairs;

value_type! {
    /// A set of members that are ordered by their scores.
    SortedSet, SortedSet
}

enum Form<'a> {
    Small(Pairs<'a>),
    Large(&'a LargeSortedSet),
}

impl SortedSet {
    /// Puts members in the order of a sorted set.
    pub fn sort(members: &mut [(impl AsRef<[u8]>, f64)]) {
        members.sort_unstable_by(|(a, a_score), (b, b_score)| {
            a_score.partial_cmp(b_score).unwrap_or(Ordering::Equal).then_with(|| a.as_ref().cmp(b.as_ref()))
        });
    }

    /// Builds a set from members in any order, fastest if ascending or descending. `None` if one is there twice.
    pub fn from_members<M: AsRef<[u8]>>(key: &[u8], mut members: Vec<(M, f64)>, limits: PackLimits) -> Option<Self> {
        Self::sort(&mut members);
        let sorted = || members.iter().map(|(member, score)| (member.as_ref(), *score));
        let mut set = Self::new(key);
        if members.len() > limits.entries || sorted().any(|(member, _)| member.len() > limits.item_len) {
            set.0.set_large(Large::SortedSet(LargeSortedSet::from_sorted(sorted())?));
            return Some(set);
        }
        if !are_distinct(sorted().map(|(member, _)| member)) {
            return None;
        }
        Counted::set(&mut set.0, &small::pack(sorted()), members.len());
        Some(set)
    }

    #[inline]
    fn form(&self) -> Form<'_> {
        match self.0.payload() {
            Payload::Inline(packed) => Form::Small(Pairs::new(packed)),
            Payload::Large(Large::SortedSet(large)) => Form::Large(large),
            Payload::Large(_) => unreachable!("a sorted set holds a sorted set"),
        }
    }

    #[inline]
    fn large_mut(&mut self) -> Option<&mut LargeSortedSet> {
        let Large::SortedSet(large) = self.0.large_mut()? else { unreachable!("a sorted set holds a sorted set") };
        Some(large)
    }

    #[inline]
    pub fn len(&self) -> usize {
        match self.form() {
            Form::Small(pairs) => pairs.size_hint().0,
            Form::Large(large) => large.table.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn score(&self, member: &[u8]) -> Option<f64> {
        match self.form() {
            Form::Small(pairs) => pairs.find_member(member).map(|found| found.score),
            Form::Large(large) => large.table.get(member).map(|found| found.score()),
        }
    }

    /// Starts loading what [`Self::score`] will need for these few members.
    pub fn prefetch<'a>(&self, members: impl Iterator<Item = &'a [u8]>) {
        if let Form::Large(large) = self.form() {
            lookahead::prefetch(&large.table, members);
        }
    }

    /// How many members come before `member`, and its score.
    #[inline]
    pub fn rank(&self, member: &[u8]) -> Option<(usize, f64)> {
        match self.form() {
            Form::Small(pairs) => pairs.find_member(member).map(|found| (found.rank, found.score)),
            Form::Large(large) => large.rank(member),
        }
    }

    /// The ranks of the members whose scores are in `scores`.
    pub fn ranks_by_score(&self, scores: impl RangeBounds<f64>) -> Range<usize> {
        self.ranks_between(scores.start_bound(), scores.end_bound(), |&score, equal| match (self.form(), equal) {
            (Form::Small(pairs), _) => pairs.take_while(|(_, own)| equal.is_before(own, &score)).count(),
            (Form::Large(large), Equal::After) => large.tree.count_below(score),
            (Form::Large(large), Equal::Before) => large.tree.count_up_to(score),
        })
    }

    /// The ranks of the members between two strings. This has a meaning only if all scores are the same.
    pub fn ranks_by_member(&self, min: Bound<&[u8]>, max: Bound<&[u8]>) -> Range<usize> {
        self.ranks_between(min, max, |member, equal| {
            let is_before = |own: &[u8]| equal.is_before(own, member);
            match self.form() {
                Form::Small(pairs) => pairs.take_while(|(own, _)| is_before(own)).count(),
                Form::Large(large) => large.tree.count_before(is_before),
            }
        })
    }

    fn ranks_between<T>(&self, min: Bound<T>, max: Bound<T>, count_before: impl Fn(T, Equal) -> usize) -> Range<usize> {
        let start = match min {
            Bound::Included(min) => count_before(min, Equal::After),
            Bound::Excluded(min) => count_before(min, Equal::Before),
            Bound::Unbounded => 0,
        };
        let end = match max {
            Bound::Included(max) => count_before(max, Equal::Before),
            Bound::Excluded(max) => count_before(max, Equal::After),
            Bound::Unbounded => self.len(),
        };
        start..end.max(start)
    }

    /// Members and scores in ascending order.
    pub fn iter(&self) -> Iter<'_> {
        self.range(0..usize::MAX)
    }

    /// The members at those of `ranks` that exist, with their scores.
    #[inline]
    pub fn range(&self, ranks: Range<usize>) -> Iter<'_> {
        let ranks = self.existing(ranks);
        Iter(match self.form() {
            Form::Small(pairs) => Source::Small(pairs.slice(ranks)),
            Form::Large(large) => Source::Large(large.tree.range(ranks)),
        })
    }

    #[inline]
    fn existing(&self, ranks: Range<usize>) -> Range<usize> {
        let end = ranks.end.min(self.len());
        ranks.start.min(end)..end
    }

    /// Visits the few members at `cursor`, or all of a small set, and returns the next cursor, which is 0 at the end.
    pub fn scan<'a>(&'a self, cursor: u64, mut visit: impl FnMut(&'a [u8], f64)) -> u64 {
        match self.form() {
            Form::Small(pairs) => {
                pairs.for_each(|(member, score)| visit(member, score));
                0
            }
            Form::Large(large) => large.table.scan(cursor, |found| visit(found.member(), found.score())),
        }
    }

    /// Leaves the packed form at once if `additional` members alone would not fit it.
    #[inline]
    pub fn reserve(&mut self, additional: usize, limits: PackLimits) {
        if additional > limits.entries {
            self.unpack();
        }
    }

    fn unpack(&mut self) {
        if let Form::Small(pairs) = self.form() {
            let large = LargeSortedSet::from_sorted(pairs).expect("members are distinct");
            self.0.set_large(Large::SortedSet(large));
        }
    }

    /// Sets a member's score, and returns the one it had.
    #[inline]
    pub fn insert(&mut self, member: &[u8], score: f64, limits: PackLimits) -> Option<f64> {
        self.update(member, limits, |_| Some(score))
    }

    /// Gives a member the score, if any, that `decide` makes of the one it has, if any. Returns the one it had.
    #[inline]
    pub fn update(
        &mut self,
        member: &[u8],
        limits: PackLimits,
        decide: impl FnOnce(Option<f64>) -> Option<f64>,
    ) -> Option<f64> {
        let Form::Small(pairs) = self.form() else { return self.large_mut()?.update(member, decide) };
        let found = pairs.find_member(member);
        let old = found.as_ref().map(|found| found.score);
        let Some(score) = decide(old).filter(|&score| Some(score) != old) else { return old };
        if let Some(found) = found {
            small::remove(&mut self.0, found);
        } else if self.len() >= limits.entries || member.len() > limits.item_len {
            self.unpack();
            return self.large_mut()?.update(member, |_| Some(score));
        }
        small::insert(&mut self.0, member, score);
        old
    }

    /// Removes a member, and returns its score.
    pub fn remove(&mut self, member: &[u8]) -> Option<f64> {
        let Form::Small(pairs) = self.form() else { return self.large_mut()?.remove(member) };
        let found = pairs.find_member(member)?;
        let score = found.score;
        small::remove(&mut self.0, found);
        Some(score)
    }

    /// Removes the members at those of `ranks` that exist.
    pub fn remove_ranks(&mut self, ranks: Range<usize>) {
        let ranks = self.existing(ranks);
        match self.large_mut() {
            Some(large) if ranks.len() == large.table.len() => {
                *large = LargeSortedSet::from_sorted(std::iter::empty()).expect("no member is there twice");
            }
            Some(large) => large.remove_ranks(ranks),
            None => small::remove_ranks(&mut self.0, ranks),
        }
    }
}

/// On which side of a bound the members that equal it lie.
#[derive(Clone, Copy)]
enum Equal {
    Before,
    After,
}

impl Equal {
    #[inline]
    fn is_before<T: PartialOrd + ?Sized>(self, own: &T, bound: &T) -> bool {
        match self {
            Self::Before => own <= bound,
            Self::After => own < bound,
        }
    }
}

/// Members with their scores, in ascending order.
#[derive(Clone)]
pub struct Iter<'a>(Source<'a>);

#[derive(Clone)]
enum Source<'a> {
    Small(Pairs<'a>),
    Large(Walk<'a>),
}

impl<'a> Iterator for Iter<'a> {
    type Item = (&'a [u8], f64);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        match &mut self.0 {
            Source::Small(pairs) => pairs.next(),
            Source::Large(walk) => walk.next().map(|found| found.pair()),
        }
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        match &self.0 {
            Source::Small(pairs) => pairs.size_hint(),
            Source::Large(walk) => walk.size_hint(),
        }
    }
}

impl DoubleEndedIterator for Iter<'_> {
    #[inline]
    fn next_back(&mut self) -> Option<Self::Item> {
        match &mut self.0 {
            Source::Small(pairs) => pairs.next_back(),
            Source::Large(walk) => walk.next_back().map(|found| found.pair()),
        }
    }
}

impl ExactSizeIterator for Iter<'_> {}

impl Collection for SortedSet {
    fn new(key: &[u8]) -> Self {
        Self(Entry::new(key, Tag::SortedSet, 0, Counted::EMPTY))
    }
}

impl Inspect for SortedSet {
    fn encoding(&self) -> &'static str {
        if self.0.is_large() { "skiplist" } else { "listpack" }
    }

    fn is_exhausted(&self) -> bool {
        self.is_empty()
    }

    fn free_effort(&self) -> usize {
        self.len()
    }

    fn large_size(&self, samples: usize) -> usize {
        let Form::Large(large) = self.form() else { return 0 };
        large.tree.heap_size(samples) + large.table.heap_size(samples, |member| member.pointer().heap_size())
    }
}
