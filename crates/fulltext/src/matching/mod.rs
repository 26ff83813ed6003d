//! Running a query on an index.

mod budget;
mod ids;
mod matcher;
mod patterns;
mod planner;
mod proximity;
mod scorer;
mod sieve;

use crate::index::Norms;
use crate::query::{self, Node};
use crate::{DocId, InvertedIndex, Schema};
pub use budget::Budget;
use matcher::{Context, END, Kind, List, Matcher, Term, places_of_each};
use planner::Planner;
use scorer::Formula;
pub use scorer::Scorer;
use sieve::Sieve;

/// The query's lists of documents would take more than 1 GB.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TooLarge;

/// All that running a query takes besides its tree.
#[derive(Clone, Copy)]
pub struct Plan<'a> {
    pub index: &'a InvertedIndex,
    pub schema: &'a Schema,
    pub scorer: Scorer,
    pub budget: &'a Budget,
    /// For [`Kind::Listed`](crate::query::Kind::Listed): documents that exist, in order.
    pub lists: &'a [Vec<DocId>],
    /// A shorter prefix, suffix or infix matches nothing.
    pub shortest_affix: usize,
    pub most_scored_expansions: usize,
}

impl<'a> Plan<'a> {
    pub fn matches(&self, root: Option<&Node>) -> Result<Matches<'a>, TooLarge> {
        let formula = Formula::new(self.scorer, self.index.len(), self.index.average_length());
        let cx = Context { index: self.index, budget: self.budget, formula };
        let mut planner = Planner { plan: self, cx: &cx, text_fields: self.schema.mask(|_| true), bytes: 0 };
        let planned = root.map(|root| planner.node(root, false)).transpose()?.flatten();
        let basis = match (self.scorer, root) {
            (Scorer::DocumentScore | Scorer::Hamming, _) => Basis::Document,
            (_, Some(root)) if root.has_text() => Basis::Words,
            (Scorer::TfIdf | Scorer::TfIdfByLength, Some(Node { kind: query::Kind::All, .. })) => Basis::OneWord,
            (_, Some(Node { kind: query::Kind::All, .. })) => Basis::Document,
            _ => Basis::Nothing,
        };
        let root = planned.unwrap_or_else(|| Matcher::new(Kind::List(List::new(Vec::new())), 0));
        Ok(Matches { root, cx, doc: 0, basis })
    }
}

/// How a score came about.
#[derive(Clone, Debug, PartialEq)]
pub struct Explanation {
    pub summary: String,
    pub terms: Vec<String>,
}

/// The matching documents, in the order of their ids. They end early if the budget is spent.
pub struct Matches<'a> {
    root: Matcher<'a>,
    cx: Context<'a>,
    doc: DocId,
    basis: Basis,
}

/// What the scores of a query rest on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Basis {
    Words,
    /// `*` counts as a word that each document has once.
    OneWord,
    /// Each score is that of the document.
    Document,
    /// Filters score 0.
    Nothing,
}

impl Iterator for Matches<'_> {
    type Item = DocId;

    #[inline(always)]
    fn next(&mut self) -> Option<DocId> {
        self.doc = self.root.seek(self.doc.saturating_add(1), &self.cx);
        (self.doc != END && self.cx.budget.spend(1)).then_some(self.doc)
    }
}

impl Matches<'_> {
    /// Moves to a document that exists and does not lie behind, and says whether it matches.
    pub fn contains(&mut self, doc: DocId) -> bool {
        self.doc = doc;
        self.root.matches(doc, &self.cx) && !self.cx.budget.is_spent()
    }

    /// Walks all matches, and returns their number. `offer` gets each with its score, and answers with a bar. It may
    /// then not get those that score no more than that.
    #[inline]
    pub fn each_above(mut self, mut offer: impl FnMut(DocId, f64) -> f64) -> usize {
        let (cx, mut count, mut bar) = (self.cx, 0, f64::NEG_INFINITY);
        let has_bounds = self.basis == Basis::Words && cx.formula.scorer.is_bm25();
        if has_bounds && let Some(sieve) = Sieve::of(&self.root, &cx) {
            return sieve.run(&cx, |doc| {
                self.doc = self.root.seek(doc, &cx);
                offer(doc, self.score())
            });
        }
        while let Some(doc) = self.next() {
            count += 1;
            let at_best = Norms { length: cx.index.least_length(doc), ..Norms::default() };
            if has_bounds && self.root.score(doc, &at_best, &cx) * f64::from(cx.index.highest_score) <= bar {
                continue;
            }
            bar = offer(doc, self.score());
        }
        count
    }

    pub fn estimate(&self) -> usize {
        self.root.estimate
    }

    /// How many documents match, if that is known without walking them.
    pub fn exact_count(&self) -> Option<usize> {
        let is_exact = matches!(self.root.kind, Kind::All | Kind::List(_) | Kind::Term(Term { fields: None, .. }));
        is_exact.then_some(self.root.estimate)
    }

    pub fn basis(&self) -> Basis {
        self.basis
    }

    /// The score of the present match.
    #[inline(always)]
    pub fn score(&self) -> f64 {
        let norms = &self.cx.index.norms[self.doc as usize];
        let words = match self.basis {
            Basis::Words => self.root.score(self.doc, norms, &self.cx),
            Basis::OneWord => self.cx.formula.worth(1.0, norms),
            Basis::Document => return norms.score.into(),
            Basis::Nothing => return 0.0,
        };
        match self.cx.formula.scorer {
            Scorer::DisMax => words,
            scorer if scorer.minds_distance() => words * f64::from(norms.score) / self.spread(),
            _ => words * f64::from(norms.score),
        }
    }

    fn spread(&self) -> f64 {
        match &self.root.kind {
            Kind::Intersection(intersection) => {
                proximity::spread(&places_of_each(&intersection.children, self.doc, &self.cx))
            }
            _ => 1.0,
        }
    }

    /// The terms by which the present match has matched.
    pub fn terms(&self) -> Vec<&[u8]> {
        let mut terms = Vec::new();
        self.root.each_term(self.doc, &mut |_, term| terms.push(self.cx.index.text_of(term.id)));
        terms
    }

    /// Explains the score of the present match.
    pub fn explain(&self) -> Explanation {
        let Context { index, formula, .. } = self.cx;
        let (norms, mut terms) = (&index.norms[self.doc as usize], Vec::new());
        if self.basis != Basis::Words {
            let summary = format!("{:.2} without words, with document score {:.2}", self.score(), norms.score);
            return Explanation { summary, terms };
        }
        self.root.each_term(self.doc, &mut |matcher, term| {
            let (score, frequency) = (matcher.score(self.doc, norms, &self.cx), term.frequency(index));
            terms.push(format!(
                "{}: ({score:.2} = Weighted IDF {:.2} * TF {:.2} (F {frequency:.2}, Doc Len {}, Average Doc Len {:.2}))",
                String::from_utf8_lossy(index.text_of(term.id)),
                matcher.weight,
                formula.worth(frequency, norms),
                norms.length,
                index.average_length(),
            ));
        });
        let (name, words) = (formula.scorer.name(), self.root.score(self.doc, norms, &self.cx));
        let mut summary = format!("Final {name} : words {name} {words:.2}");
        if formula.scorer != Scorer::DisMax {
            summary += &format!(" * document score {:.2}", norms.score);
        }
        if formula.scorer.minds_distance() {
            summary += &format!(" / slop {}", self.spread());
        }
        Explanation { summary, terms }
    }
}
