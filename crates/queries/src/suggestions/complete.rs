//! Finds the best suggestions for a prefix.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::ops::Range;

use super::{Place, Suggestion, Suggestions, characters, fold};

/// The score of the suggestion that is the prefix itself.
const EXACT: f32 = i32::MAX as f32;
/// What a typing error leaves of a score: e to the -2.
const TYPO_FACTOR: f64 = 0.135_335_283_236_612_7;

/// The better of two is the lesser, so that a heap has its worst on top.
pub struct Completion<'a> {
    pub suggestion: &'a Suggestion,
    pub score: f32,
    place: Place,
}

impl Ord for Completion<'_> {
    fn cmp(&self, other: &Self) -> Ordering {
        other.score.total_cmp(&self.score).then(self.place.cmp(&other.place))
    }
}

impl PartialOrd for Completion<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Completion<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Completion<'_> {}

/// A score falls with the difference in length between the suggestion and the prefix.
pub(super) fn weigh(score: f32, length_difference: usize, has_typo: bool) -> f32 {
    let factor = if has_typo { TYPO_FACTOR } else { 1.0 };
    (f64::from(score) * factor / ((1 + length_difference) as f64).sqrt()) as f32
}

impl Suggestions {
    /// The best first. If `is_fuzzy`, one character of the prefix may be wrong, missing or too many.
    pub fn complete(&self, prefix: &[u8], is_fuzzy: bool, most: usize) -> Vec<Completion<'_>> {
        let prefix = fold(prefix);
        let length = characters(&prefix).count();
        let mut search = Search { dictionary: self, prefix: &prefix, length, most, best: BinaryHeap::new() };
        let exact = self.range(&prefix);
        search.scan(exact.clone(), false);
        if is_fuzzy {
            let mut ranges = self.ranges_with_typo(&prefix);
            ranges.sort_unstable_by_key(|range| range.start);
            let mut done = (0, 0);
            for range in ranges {
                let start = range.start.max(done);
                search.scan(start..range.end.min(exact.start), true);
                search.scan(start.max(exact.end)..range.end, true);
                done = done.max(range.end);
            }
        }
        search.best.into_sorted_vec()
    }

    fn range(&self, prefix: &[u8]) -> Range<Place> {
        self.seek(|it| it.folded() < prefix)..self.seek(|it| it.folded() < prefix || it.folded().starts_with(prefix))
    }

    /// Tries at each place only the characters that some suggestion has there. The ranges may overlap.
    fn ranges_with_typo(&self, prefix: &[u8]) -> Vec<Range<Place>> {
        let mut ranges = Vec::new();
        let mut offset = 0;
        for typed in characters(prefix) {
            let (head, tail) = prefix.split_at(offset);
            let after = &tail[typed.len()..];
            ranges.push(self.range(&[head, after].concat()));
            let mut next = self.seek(|it| it.folded() <= head);
            while let Some(rest) = self.at(next).and_then(|it| it.folded().strip_prefix(head)) {
                let stem = [head, characters(rest).next().unwrap_or_default()].concat();
                ranges.extend([after, tail].map(|end| self.range(&[&stem, end].concat())));
                next = self.range(&stem).end;
            }
            offset += typed.len();
        }
        ranges
    }
}

struct Search<'a, 'p> {
    dictionary: &'a Suggestions,
    prefix: &'p [u8],
    length: usize,
    most: usize,
    best: BinaryHeap<Completion<'a>>,
}

impl Search<'_, '_> {
    fn scan(&mut self, range: Range<Place>, has_typo: bool) {
        let blocks = self.dictionary.blocks.iter().enumerate();
        for (number, block) in blocks.take(range.end.0 + 1).skip(range.start.0) {
            let bound =
                weigh(block.best_score, usize::from(block.fewest_characters).saturating_sub(self.length), has_typo);
            let is_beaten = |worst: &Completion| worst.score > bound || worst.score == bound && worst.place.0 < number;
            let may_be_exact = !has_typo && block.suggestions[0].folded() <= self.prefix;
            if self.best.len() == self.most && self.best.peek().is_none_or(is_beaten) && !may_be_exact {
                continue;
            }
            let start = if number == range.start.0 { range.start.1 } else { 0 };
            let end = if number == range.end.0 { range.end.1 } else { block.suggestions.len() };
            for (place, suggestion) in block.suggestions.iter().enumerate().take(end).skip(start) {
                let difference = usize::from(suggestion.characters).abs_diff(self.length);
                let is_exact = may_be_exact && suggestion.folded() == self.prefix;
                let score = if is_exact { EXACT } else { weigh(suggestion.score, difference, has_typo) };
                let completion = Completion { suggestion, score, place: (number, place) };
                if self.best.len() < self.most {
                    self.best.push(completion);
                } else if let Some(mut worst) = self.best.peek_mut().filter(|worst| completion < **worst) {
                    *worst = completion;
                }
            }
        }
    }
}
