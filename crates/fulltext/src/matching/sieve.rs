//! Counting the matches of a plain choice of words, and finding the few that may be among the best by BM25.
//!
//! It takes a window of ids at a time, and in it one term after another, so no cursors are merged. It adds up the most
//! that each document can score, which takes only its rough length.

use super::matcher::{Context, END, Kind, Matcher, Term, WideUnion};
use crate::DocId;

const WINDOW: usize = 64 * u32::BITS as usize;

/// Each window visits all terms.
const MOST_TERMS: usize = 1024;

/// More than summing in another order can change a score.
const MARGIN: f64 = 1.0 + 1e-9;

struct Strand<'a> {
    term: Term<'a>,
    weight: f64,
    /// The first match that is yet to be added.
    doc: DocId,
}

pub struct Sieve<'a>(Vec<Strand<'a>>);

impl<'a> Sieve<'a> {
    /// The matcher has not moved yet.
    pub fn of(root: &Matcher<'a>, cx: &Context) -> Option<Self> {
        let mut sieve = Self(Vec::new());
        sieve.add(root, f64::from(cx.index.highest_score) * MARGIN, cx).then_some(sieve)
    }

    fn add(&mut self, matcher: &Matcher<'a>, outer_weight: f64, cx: &Context) -> bool {
        let weight = outer_weight * matcher.weight;
        match &matcher.kind {
            Kind::Term(term) if term.is_text && self.0.len() < MOST_TERMS => {
                let mut term = term.clone();
                self.0.push(Strand { doc: term.seek(1, cx.index), term, weight });
                true
            }
            Kind::Union(children) | Kind::WideUnion(WideUnion { children, .. }) => {
                children.iter().all(|child| self.add(child, weight, cx))
            }
            _ => false,
        }
    }

    /// Returns the number of matches. `offer` gets them in order, but for those that cannot beat its last answer.
    #[inline]
    pub fn run(mut self, cx: &Context, mut offer: impl FnMut(DocId) -> f64) -> usize {
        let (mut present, mut bounds) = ([0u64; WINDOW / 64], [0f64; WINDOW]);
        let (mut count, mut bar, index) = (0, f64::NEG_INFINITY, cx.index);
        while let Some(start) = self.0.iter().map(|strand| strand.doc).min().filter(|&doc| doc != END) {
            let (end, mut steps) = (start.saturating_add(WINDOW as DocId), self.0.len());
            // A bit for each word of `present` that is not 0, since rare terms leave most of them so.
            let mut used = 0u32;
            for strand in self.0.iter_mut().filter(|strand| strand.doc < end) {
                let (mut term, mut doc) = (strand.term.clone(), strand.doc);
                while doc < end {
                    let at = (doc - start) as usize % WINDOW;
                    present[at / 64] |= 1 << (at % 64);
                    used |= 1 << (at / 64);
                    bounds[at] += strand.weight * cx.formula.bm25(term.frequency(index), index.least_length(doc));
                    doc = term.seek(doc + 1, index);
                    steps += 1;
                }
                (strand.term, strand.doc) = (term, doc);
            }
            while used != 0 {
                let number = used.trailing_zeros() as usize;
                used &= used - 1;
                let word = &mut present[number];
                while *word != 0 {
                    let at = number * 64 + word.trailing_zeros() as usize;
                    *word &= *word - 1;
                    count += 1;
                    if std::mem::take(&mut bounds[at]) <= bar {
                        continue;
                    }
                    bar = offer(start + at as DocId);
                }
            }
            if !cx.budget.spend(steps) {
                break;
            }
        }
        count
    }
}
