//! A tree of cursors that finds the matching documents in the order of their ids.
//!
//! A matcher answers two questions: which is the first match from some id on, and whether one id matches. An
//! intersection asks the first of its rarest child, and the second of those children that can answer it without
//! walking, such as negations and numeric ranges. The ids that a matcher is asked about never fall.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::RangeInclusive;

use smallvec::SmallVec;

use super::proximity::{Places, Proximity};
use super::scorer::Formula;
use super::{Budget, Scorer, ids};
use crate::index::{Norms, Numbers, Occurrences, Posting};
use crate::sorted::Cursor;
use crate::{DocId, FieldMask, InvertedIndex, TermId};

pub const END: DocId = DocId::MAX;

/// A union of more children than this keeps them in a heap.
pub const MOST_SCANNED: usize = 6;

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub index: &'a InvertedIndex,
    pub budget: &'a Budget,
    pub formula: Formula,
}

pub struct Matcher<'a> {
    /// The last answer of [`Self::seek`], or 0.
    pub doc: DocId,
    /// About how many documents match.
    pub estimate: usize,
    /// For a term, this includes its rarity.
    pub weight: f64,
    pub kind: Kind<'a>,
}

pub enum Kind<'a> {
    All,
    Term(Term<'a>),
    List(List<'a>),
    /// Of a field with at most one value for each document. It is listed only if somebody walks it.
    Range {
        numbers: &'a Numbers,
        keys: RangeInclusive<u64>,
        list: Option<List<'a>>,
    },
    Union(Vec<Matcher<'a>>),
    WideUnion(WideUnion<'a>),
    Intersection(Intersection<'a>),
    Not(Box<Matcher<'a>>),
    Optional(Box<Matcher<'a>>),
}

#[derive(Clone)]
pub struct Term<'a> {
    pub id: TermId,
    pub cursor: Cursor<'a, Posting>,
    /// Absent if any field will do.
    pub fields: Option<FieldMask>,
    /// Tags have no places and no score.
    pub is_text: bool,
}

pub struct List<'a> {
    ids: Cow<'a, [DocId]>,
    next: usize,
}

pub struct WideUnion<'a> {
    pub children: Vec<Matcher<'a>>,
    /// The children that are at the present document.
    pub present: Vec<usize>,
    pub ahead: BinaryHeap<Reverse<(DocId, usize)>>,
}

pub struct Intersection<'a> {
    pub children: Vec<Matcher<'a>>,
    /// The children in the order in which they are asked.
    pub order: SmallVec<[usize; 4]>,
    pub proximity: Option<Proximity>,
}

impl<'a> List<'a> {
    pub fn new(ids: impl Into<Cow<'a, [DocId]>>) -> Self {
        Self { ids: ids.into(), next: 0 }
    }

    #[inline]
    fn seek(&mut self, target: DocId) -> DocId {
        self.next += crate::sorted::gallop(&self.ids[self.next..], |&id| id < target);
        self.ids.get(self.next).copied().unwrap_or(END)
    }
}

impl Term<'_> {
    #[inline(always)]
    pub fn seek(&mut self, mut target: DocId, index: &InvertedIndex) -> DocId {
        loop {
            let Some(posting) = self.cursor.seek(move |posting| posting.doc < target) else { return END };
            let Some(fields) = self.fields else { return posting.doc };
            let is_in_fields = match posting.occurrences() {
                Occurrences::Once(place) | Occurrences::Twice(place, _) => place.is_in(fields),
                Occurrences::InOneField { slot, .. } => fields >> slot & 1 != 0,
                Occurrences::InSeveralFields => index.repeated_places(posting.doc, self.id).any(|it| it.is_in(fields)),
            };
            if is_in_fields {
                return posting.doc;
            }
            target = posting.doc + 1;
        }
    }

    /// The occurrences in the present document, each counted by the weight of its field.
    #[inline(always)]
    pub fn frequency(&self, index: &InvertedIndex) -> f64 {
        let Some(posting) = self.cursor.current() else { return 0.0 };
        match posting.occurrences() {
            Occurrences::Once(place) => index.weights[place.slot()].into(),
            Occurrences::Twice(place, _) => f64::from(index.weights[place.slot()]) * 2.0,
            Occurrences::InOneField { slot, count } => f64::from(index.weights[slot]) * f64::from(count),
            Occurrences::InSeveralFields => {
                let places = index.repeated_places(posting.doc, self.id);
                let wanted = places.filter(|place| self.fields.is_none_or(|fields| place.is_in(fields)));
                wanted.map(|place| f64::from(index.weights[place.slot()])).sum()
            }
        }
    }

    fn add_places(&self, index: &InvertedIndex, places: &mut Places) {
        let Some(posting) = self.cursor.current() else { return };
        match posting.occurrences() {
            Occurrences::Once(place) => places.push(place),
            Occurrences::Twice(first, second) => places.extend([first, second]),
            _ => {
                let all = index.repeated_places(posting.doc, self.id);
                places.extend(all.filter(|place| self.fields.is_none_or(|fields| place.is_in(fields))));
            }
        }
    }
}

impl WideUnion<'_> {
    fn seek(&mut self, target: DocId, cx: &Context) -> DocId {
        while let Some(&Reverse((_, number))) = self.ahead.peek().filter(|next| next.0.0 < target) {
            self.ahead.pop();
            self.present.push(number);
        }
        cx.budget.spend(self.present.len());
        for number in self.present.drain(..) {
            let doc = self.children[number].seek(target, cx);
            if doc != END {
                self.ahead.push(Reverse((doc, number)));
            }
        }
        let first = self.ahead.peek().map_or(END, |next| next.0.0);
        while let Some(&Reverse((_, number))) = self.ahead.peek().filter(|next| next.0.0 == first) {
            self.ahead.pop();
            self.present.push(number);
        }
        first
    }
}

impl Intersection<'_> {
    fn seek(&mut self, mut target: DocId, cx: &Context) -> DocId {
        'candidates: while cx.budget.spend(self.order.len()) {
            target = self.children[self.order[0]].seek(target, cx);
            if target == END {
                break;
            }
            for &number in &self.order[1..] {
                let child = &mut self.children[number];
                let next = match child.is_filter() {
                    true => target + DocId::from(!child.matches(target, cx)),
                    false => child.seek(target, cx),
                };
                if next != target {
                    target = next;
                    continue 'candidates;
                }
            }
            if self.proximity.is_none_or(|proximity| self.is_close(proximity, target, cx)) {
                return target;
            }
            target += 1;
        }
        END
    }

    /// The answer for words in order, if each child is a word that the present document has once.
    #[inline]
    fn are_single_words_close(&self, proximity: Proximity) -> Option<bool> {
        let only_place = |child: &Matcher| match &child.kind {
            Kind::Term(term)
                if term.is_text
                    && let Occurrences::Once(place) = term.cursor.current()?.occurrences() =>
            {
                Some(place)
            }
            _ => None,
        };
        let first = only_place(&self.children[0])?;
        let mut last = first;
        for child in &self.children[1..] {
            let place = only_place(child)?;
            if place.position() <= last.position() {
                return Some(false);
            }
            last = place;
        }
        Some(proximity.spans(first, last, self.children.len()))
    }

    fn is_close(&self, proximity: Proximity, doc: DocId, cx: &Context) -> bool {
        if proximity.is_in_order
            && let Some(is_close) = self.are_single_words_close(proximity)
        {
            return is_close;
        }
        let lists = places_of_each(&self.children, doc, cx);
        let work = lists.len() * lists.iter().map(Places::len).sum::<usize>();
        cx.budget.spend(work) && (lists.len() < 2 || proximity.holds(&lists))
    }
}

/// A phrase that needs more places than this in one document counts as out of time.
const MOST_PLACES: usize = 1 << 22;

/// The places of those matchers that have any in a document. There are none if the budget is spent.
pub fn places_of_each(matchers: &[Matcher], doc: DocId, cx: &Context) -> SmallVec<[Places; 4]> {
    let (mut lists, mut total) = (SmallVec::new(), 0);
    for matcher in matchers {
        let mut places = Places::new();
        matcher.each_term(doc, &mut |_, term| term.add_places(cx.index, &mut places));
        total += places.len();
        if total > MOST_PLACES {
            cx.budget.give_up();
        }
        if !cx.budget.spend(places.len()) {
            return SmallVec::new();
        } else if !places.is_empty() {
            places.sort_unstable_by_key(|place| place.position());
            lists.push(places);
        }
    }
    lists
}

impl<'a> Matcher<'a> {
    pub fn new(kind: Kind<'a>, estimate: usize) -> Self {
        Self { doc: 0, estimate, weight: 1.0, kind }
    }

    /// The first match from `target` on, or [`END`].
    #[inline(always)]
    pub fn seek(&mut self, target: DocId, cx: &Context) -> DocId {
        if self.doc < target {
            self.doc = match &mut self.kind {
                Kind::Term(term) => term.seek(target, cx.index),
                _ => self.seek_other(target, cx),
            };
        }
        self.doc
    }

    fn seek_other(&mut self, mut target: DocId, cx: &Context) -> DocId {
        match &mut self.kind {
            Kind::Term(term) => term.seek(target, cx.index),
            Kind::All => cx.index.next_document(target).unwrap_or(END),
            Kind::List(list) => list.seek(target),
            Kind::Range { numbers, keys, list } => {
                let listed = || List::new(ids::ordered(numbers.range(keys.clone()).map(|it| it.1), cx));
                list.get_or_insert_with(listed).seek(target)
            }
            Kind::Union(children) => {
                let mut first = END;
                for child in children {
                    first = first.min(child.seek(target, cx));
                }
                first
            }
            Kind::WideUnion(union) => union.seek(target, cx),
            Kind::Intersection(intersection) => intersection.seek(target, cx),
            Kind::Not(child) => {
                while let Some(doc) = cx.index.next_document(target).filter(|_| cx.budget.spend(1)) {
                    if !child.matches(doc, cx) {
                        return doc;
                    }
                    target = doc + 1;
                }
                END
            }
            Kind::Optional(child) => {
                let doc = cx.index.next_document(target).unwrap_or(END);
                child.seek(doc, cx);
                doc
            }
        }
    }

    /// Whether it is better asked about single documents than walked.
    #[inline]
    pub fn is_filter(&self) -> bool {
        matches!(self.kind, Kind::All | Kind::Range { .. } | Kind::Not(_) | Kind::Optional(_))
    }

    /// Whether a document that exists matches.
    #[inline]
    pub fn matches(&mut self, doc: DocId, cx: &Context) -> bool {
        match &mut self.kind {
            Kind::All => true,
            Kind::Range { numbers, keys, .. } => numbers.first(doc).is_some_and(|key| keys.contains(&key)),
            Kind::Not(child) => !child.matches(doc, cx),
            Kind::Optional(child) => {
                child.seek(doc, cx);
                self.doc = doc;
                true
            }
            _ => self.seek(doc, cx) == doc,
        }
    }

    /// Visits the text terms by which a document has just matched.
    pub fn each_term(&self, doc: DocId, visit: &mut impl FnMut(&Self, &Term<'a>)) {
        match &self.kind {
            _ if self.doc != doc => {}
            Kind::Term(term) if term.is_text => visit(self, term),
            Kind::Union(children) | Kind::Intersection(Intersection { children, .. }) => {
                for child in children {
                    child.each_term(doc, visit);
                }
            }
            Kind::WideUnion(union) => {
                for &number in &union.present {
                    union.children[number].each_term(doc, visit);
                }
            }
            Kind::Optional(child) => child.each_term(doc, visit),
            _ => {}
        }
    }

    /// What the terms by which a document has just matched are worth.
    #[inline(always)]
    pub fn score(&self, doc: DocId, norms: &Norms, cx: &Context) -> f64 {
        match &self.kind {
            _ if self.doc != doc => 0.0,
            Kind::Term(term) if term.is_text => self.weight * cx.formula.worth(term.frequency(cx.index), norms),
            _ => self.weight * self.score_children(doc, norms, cx),
        }
    }

    fn score_children(&self, doc: DocId, norms: &Norms, cx: &Context) -> f64 {
        let takes_best = cx.formula.scorer == Scorer::DisMax;
        let unite = |total: f64, child: &Self| match child.score(doc, norms, cx) {
            score if takes_best => total.max(score),
            score => total + score,
        };
        match &self.kind {
            Kind::Union(children) => children.iter().fold(0.0, unite),
            Kind::WideUnion(union) => union.present.iter().map(|&number| &union.children[number]).fold(0.0, unite),
            Kind::Intersection(it) => it.children.iter().fold(0.0, |total, child| total + child.score(doc, norms, cx)),
            Kind::Optional(child) => child.score(doc, norms, cx),
            _ => 0.0,
        }
    }
}
