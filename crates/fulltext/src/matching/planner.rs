//! From a query's tree to a tree of matchers.

use std::collections::BinaryHeap;

use super::matcher::{Context, END, Intersection, Kind, List, MOST_SCANNED, Matcher, Term, WideUnion};
use super::proximity::Proximity;
use super::{Plan, TooLarge, ids};
use crate::query::{self, Node, Pattern};
use crate::{DocId, FieldMask, Space, TermId};

/// What the lists and cursors of one query may take.
const MOST_BYTES: usize = 1 << 30;

/// The documents of more tags than this are listed at once, which is quicker than merging them.
const MOST_MERGED_TAGS: usize = 64;

/// `None` matches nothing.
type Planned<'a> = Result<Option<Matcher<'a>>, TooLarge>;

pub struct Planner<'p, 'a> {
    pub plan: &'p Plan<'a>,
    pub cx: &'p Context<'a>,
    pub text_fields: FieldMask,
    pub bytes: usize,
}

impl<'a> Planner<'_, 'a> {
    fn reserve(&mut self, bytes: usize) -> Result<(), TooLarge> {
        self.bytes += bytes;
        if self.bytes > MOST_BYTES { Err(TooLarge) } else { Ok(()) }
    }

    /// `needs_places` holds below an intersection that minds where words stand.
    pub fn node(&mut self, node: &Node, needs_places: bool) -> Planned<'a> {
        let (index, schema) = (self.cx.index, self.plan.schema);
        let is_indexed = |field: &usize| schema.fields[*field].is_indexed;
        let mut matcher = match &node.kind {
            query::Kind::All => Some(self.all()),
            query::Kind::Term { space, text, fields, .. } => {
                index.terms.find(*space, text).map(|term| self.term(term, Some(*fields)))
            }
            query::Kind::Words { pattern, fields } => {
                let terms = self.expand(Space::WORDS, std::slice::from_ref(pattern));
                self.words(terms, *fields, needs_places)?
            }
            query::Kind::Tags { field, patterns } => {
                let terms = self.expand(Space::tags(*field), patterns);
                match terms.len() {
                    ..=MOST_MERGED_TAGS => self.union(terms.iter().map(|&term| self.term(term, None)).collect()),
                    _ => self.list(terms.iter().flat_map(|&term| index.documents_with(term)))?,
                }
            }
            query::Kind::Missing { field } => {
                index.terms.find(Space::MISSING, &schema.fields[*field].name).map(|term| self.term(term, None))
            }
            query::Kind::Numeric { field, range }
                if is_indexed(field)
                    && let Some(numbers) = index.numbers(*field) =>
            {
                let keys = range.keys();
                if numbers.are_single() {
                    let estimate = numbers.estimate(&keys);
                    self.reserve(estimate * size_of::<DocId>())?;
                    Some(Matcher::new(Kind::Range { numbers, keys, list: None }, estimate))
                } else {
                    self.list(numbers.range(keys).map(|(_, doc)| doc))?
                }
            }
            query::Kind::Geo { field, circle } if let Some(points) = index.numbers(*field) => {
                let budget = self.cx.budget;
                let near = circle.cover().take_while(|_| budget.spend(1)).flat_map(|keys| points.range(keys));
                self.list(near.filter(|(key, _)| budget.spend(1) && circle.contains(*key)).map(|(_, doc)| doc))?
            }
            query::Kind::Nothing | query::Kind::Numeric { .. } | query::Kind::Geo { .. } => None,
            query::Kind::Listed(number) => {
                let ids = &self.plan.lists[*number][..];
                Some(Matcher::new(Kind::List(List::new(ids)), ids.len()))
            }
            query::Kind::Intersection { children, slop, is_in_order, is_phrase } => {
                let proximity = (slop.is_some() || *is_in_order).then(|| Proximity {
                    slop: slop.unwrap_or(u32::MAX),
                    is_in_order: *is_in_order,
                    is_in_one_field: *is_phrase,
                });
                self.intersection(children, proximity, needs_places)?
            }
            query::Kind::Union(children) => {
                let planned = children.iter().filter_map(|child| self.node(child, needs_places).transpose());
                let children = planned.collect::<Result<_, _>>()?;
                self.union(children)
            }
            query::Kind::Not(child) => Some(match self.node(child, false)? {
                Some(child) => Matcher::new(Kind::Not(Box::new(child)), index.len()),
                None => self.all(),
            }),
            query::Kind::Optional(child) => Some(match self.node(child, needs_places)? {
                Some(child) => Matcher::new(Kind::Optional(Box::new(child)), index.len()),
                None => self.all(),
            }),
        };
        if let Some(matcher) = &mut matcher {
            matcher.weight *= node.weight;
        }
        Ok(matcher)
    }

    fn all(&self) -> Matcher<'a> {
        Matcher::new(Kind::All, self.cx.index.len())
    }

    /// Only a text term has fields.
    fn term(&self, id: TermId, fields: Option<FieldMask>) -> Matcher<'a> {
        let postings = self.cx.index.terms.postings(id);
        let (is_text, fields) = (fields.is_some(), fields.filter(|fields| self.text_fields & !fields != 0));
        let matcher = Matcher::new(Kind::Term(Term { id, cursor: postings.iter(), fields, is_text }), postings.len());
        Matcher { weight: self.cx.formula.rarity(postings.len()), ..matcher }
    }

    fn list(&mut self, docs: impl Iterator<Item = DocId>) -> Planned<'a> {
        let docs = ids::ordered(docs, self.cx);
        let len = docs.len();
        self.reserve(len * size_of::<DocId>())?;
        Ok((len > 0).then(|| Matcher::new(Kind::List(List::new(docs)), len)))
    }

    fn expand(&self, space: Space, patterns: &[Pattern]) -> Vec<TermId> {
        let mut terms = Vec::new();
        for pattern in patterns {
            if let Pattern::Prefix(text) | Pattern::Suffix(text) | Pattern::Infix(text) = pattern
                && text.len() < self.plan.shortest_affix
            {
                continue;
            }
            self.cx.index.expand(space, pattern, self.cx.budget, &mut terms);
            // Patterns may overlap.
            if terms.len() > 2 * self.cx.index.terms.len() {
                terms.sort_unstable();
                terms.dedup();
            }
        }
        terms
    }

    /// All terms match, but only so many add to the score. The others are merged into one list.
    fn words(&mut self, terms: Vec<TermId>, fields: FieldMask, needs_places: bool) -> Planned<'a> {
        let most = if needs_places { usize::MAX } else { self.plan.most_scored_expansions };
        let (scored, others) = terms.split_at(terms.len().min(most));
        self.reserve(scored.len() * size_of::<Matcher>())?;
        let mut children = Vec::from_iter(scored.iter().map(|&term| self.term(term, Some(fields))));
        if !others.is_empty() {
            let index = self.cx.index;
            let fields = Some(fields).filter(|fields| self.text_fields & !fields != 0);
            let docs = others.iter().flat_map(|&id| {
                let (mut term, mut doc) =
                    (Term { id, cursor: index.terms.postings(id).iter(), fields, is_text: true }, 0);
                std::iter::from_fn(move || {
                    doc = term.seek(doc + 1, index);
                    (doc != END).then_some(doc)
                })
            });
            children.extend(self.list(docs)?);
        }
        Ok(self.union(children))
    }

    fn union(&self, mut children: Vec<Matcher<'a>>) -> Option<Matcher<'a>> {
        let estimate = children.iter().map(|child| child.estimate).sum::<usize>().min(self.cx.index.len());
        let kind = match children.len() {
            0 | 1 => return children.pop(),
            2..=MOST_SCANNED => Kind::Union(children),
            len => Kind::WideUnion(WideUnion { children, present: (0..len).collect(), ahead: BinaryHeap::new() }),
        };
        Some(Matcher::new(kind, estimate))
    }

    fn intersection(&mut self, nodes: &[Node], proximity: Option<Proximity>, needs_places: bool) -> Planned<'a> {
        let mut children = Vec::with_capacity(nodes.len());
        for node in nodes {
            let Some(child) = self.node(node, needs_places || proximity.is_some())? else { return Ok(None) };
            children.push(child);
        }
        // A range must be listed before it can lead, which costs several times as much as asking it.
        let cost = |child: &Matcher| if child.is_filter() { (child.estimate + 1) * 4 } else { child.estimate };
        let mut order: smallvec::SmallVec<_> = (0..children.len()).collect();
        order.sort_by_key(|&number: &usize| cost(&children[number]));
        let estimate = children.iter().map(|child| child.estimate).min().unwrap_or(0);
        Ok(Some(Matcher::new(Kind::Intersection(Intersection { children, order, proximity }), estimate)))
    }
}
