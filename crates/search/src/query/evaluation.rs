//! One run of a query, under its index's lock.

use std::cmp::Ordering;

use ruddle_engine::{Error, Result};
use ruddle_fulltext::query::{Kind, Node, Reach};
use ruddle_fulltext::{Basis, Budget, DocId, FieldKind, Matches, Plan, Scorer, TooLarge};
use ruddle_keyspace::Keyspace;

use super::best::Best;
use super::{Hit, Order, Query, Wanted};
use crate::Value;
use crate::access::Rights;
use crate::index::{Contents, Distances, PAYLOAD};

/// A query that visits more documents than this first hands its thread's other connections to another.
const MOST_VISITED_IN_PLACE: usize = 200_000;

/// What measuring a vector costs, in visits to a document.
const VISITS_PER_VECTOR: usize = 20;

const MOST_PREFETCHED: usize = 32;

#[derive(Clone, Copy)]
pub enum SortKey<'a> {
    Number(f64),
    Text(&'a [u8]),
    Missing,
}

impl<'a> SortKey<'a> {
    pub fn of(value: &'a Value) -> Self {
        match value {
            Value::Null => Self::Missing,
            Value::Number(number) => Self::Number(*number),
            Value::Text(text) => Self::Text(text),
        }
    }

    /// What is missing comes last in both directions.
    #[inline]
    pub fn compare(self, other: Self, is_descending: bool) -> Ordering {
        let order = match (self, other) {
            (Self::Number(left), Self::Number(right)) => left.total_cmp(&right),
            (Self::Text(left), Self::Text(right)) => left.cmp(right),
            (Self::Missing, Self::Missing) => return Ordering::Equal,
            (Self::Missing, _) => return Ordering::Greater,
            (_, Self::Missing) => return Ordering::Less,
            (Self::Number(_), Self::Text(_)) => Ordering::Less,
            (Self::Text(_), Self::Number(_)) => Ordering::Greater,
        };
        if is_descending { order.reverse() } else { order }
    }
}

#[derive(Clone, Copy)]
struct Scored {
    doc: DocId,
    score: f64,
}

/// What a walk through the matches leaves.
struct Collected {
    total: usize,
    best: Vec<Scored>,
    highest_score: f64,
}

pub struct Evaluation<'a> {
    query: &'a Query,
    contents: &'a Contents,
    rights: &'a Rights<'a>,
    budget: &'a Budget,
    /// One for each vector clause, and then that of `INKEYS`.
    lists: Vec<Vec<DocId>>,
    /// One for each vector clause.
    distances: Vec<Distances>,
}

fn too_large(_: TooLarge) -> Error {
    Error::new("The query is too large: its lists of documents would take more than 1 GB")
}

/// Documents with equal scores come in the order of their ids, so a later one must beat the bar.
fn best_by_score(matches: Matches, limit: usize) -> Collected {
    let order = |left: &Scored, right: &Scored| right.score.total_cmp(&left.score).then(left.doc.cmp(&right.doc));
    let mut best = Best::new(limit, order);
    let total = matches.each_above(|doc, score| {
        best.offer(Scored { doc, score });
        best.bar().map_or(f64::NEG_INFINITY, |bar| bar.score)
    });
    let best = best.into_sorted();
    Collected { total, highest_score: best.first().map_or(0.0, |it| it.score), best }
}

impl<'a> Evaluation<'a> {
    pub fn new(query: &'a Query, contents: &'a Contents, rights: &'a Rights, budget: &'a Budget) -> Self {
        let clauses = query.tree.vectors.len();
        let mut lists = vec![Vec::new(); clauses];
        if let Some(keys) = &query.options.in_keys {
            let mut docs = Vec::from_iter(keys.iter().filter_map(|key| contents.keys.find(key)));
            docs.sort_unstable();
            docs.dedup();
            lists.push(docs);
        }
        Self { query, contents, rights, budget, lists, distances: vec![Vec::new(); clauses] }
    }

    fn matches<'m>(&'m self, root: Option<&Node>, budget: &'m Budget) -> Result<Matches<'m>> {
        let Query { definition, options, .. } = self.query;
        let plan = Plan {
            index: &self.contents.words,
            schema: &definition.schema,
            scorer: options.scorer,
            budget,
            lists: &self.lists,
            shortest_affix: options.shortest_affix,
            most_scored_expansions: options.most_scored_expansions,
        };
        plan.matches(root).map_err(too_large)
    }

    fn set_distances(&mut self, clause: usize, distances: Distances) {
        self.lists[clause] = distances.iter().map(|it| it.0).collect();
        self.distances[clause] = distances;
    }

    fn distance(&self, clause: usize, doc: DocId) -> Option<f64> {
        let distances = &self.distances[clause];
        distances.binary_search_by_key(&doc, |it| it.0).ok().map(|at| distances[at].1)
    }

    /// The vector clauses whose distances have names.
    fn named_clauses(&self) -> impl Iterator<Item = usize> {
        self.query.tree.vectors.iter().enumerate().filter(|it| it.1.distance_name.is_some()).map(|it| it.0)
    }

    #[inline]
    fn may_read(&self, doc: DocId) -> bool {
        !self.rights.are_limited() || self.rights.may_read(self.contents.keys.get(doc).key())
    }

    /// The number of matches, and the first of them.
    pub fn run(mut self, wanted: &Wanted, keyspace: &Keyspace) -> Result<(usize, Vec<Hit>)> {
        let tree = &self.query.tree;
        if tree.vectors.is_empty() {
            let matches = self.matches(tree.root.as_ref(), self.budget)?;
            let is_long = matches.estimate() > MOST_VISITED_IN_PLACE && !self.can_stop_early(&matches, wanted);
            let collected = if is_long {
                keyspace.run_blocking(|| self.collect(matches, wanted))
            } else {
                self.collect(matches, wanted)
            };
            return self.finish(collected, wanted);
        }
        let is_graph_alone = matches!((&tree.root, &tree.vectors[..]), (Some(Node { kind: Kind::All, .. }), [clause])
            if self.query.definition.attributes[clause.field].vector.is_some_and(|it| it.algorithm != ruddle_hnsw::Algorithm::Flat));
        match !is_graph_alone && self.contents.words.len() * VISITS_PER_VECTOR > MOST_VISITED_IN_PLACE {
            true => keyspace.run_blocking(|| self.run_with_vectors(wanted)),
            false => self.run_with_vectors(wanted),
        }
    }

    fn run_with_vectors(&mut self, wanted: &Wanted) -> Result<(usize, Vec<Hit>)> {
        let Query { tree, vectors: targets, .. } = self.query;
        for (number, (clause, target)) in tree.vectors.iter().zip(targets).enumerate() {
            let Some(vectors) = self.contents.vectors(clause.field) else { continue };
            let distances = match clause.reach {
                Reach::Within(radius) => vectors.within(clause, target, radius, self.budget),
                Reach::Nearest(count) => {
                    vectors.nearest(clause, target, count, self.candidates()?.as_deref(), self.budget)
                }
            };
            self.set_distances(number, distances);
        }
        if tree.nearest().is_none() {
            return self.finish(self.collect(self.matches(tree.root.as_ref(), self.budget)?, wanted), wanted);
        }
        // The neighbours match already. The filter runs again only for their scores.
        let mut root = Node::from(Kind::Listed(tree.vectors.len() - 1));
        if let Some(filter) = tree.root.as_ref().filter(|filter| filter.has_text() && !self.budget.is_spent()) {
            root = Node::intersection(vec![filter.clone(), root]);
        }
        self.finish(self.collect(self.matches(Some(&root), &Budget::until(None))?, wanted), wanted)
    }

    /// The documents among which `KNN` chooses, unless that is all.
    fn candidates(&self) -> Result<Option<Vec<DocId>>> {
        let root = self.query.tree.root.as_ref();
        if matches!(root, Some(Node { kind: Kind::All, .. })) && !self.rights.are_limited() {
            return Ok(None);
        }
        Ok(Some(self.matches(root, self.budget)?.filter(|&doc| self.may_read(doc)).collect()))
    }

    fn are_scores_equal(&self, matches: &Matches) -> bool {
        let Query { definition, options, .. } = self.query;
        match matches.basis() {
            Basis::Nothing => true,
            Basis::Document => definition.score_field.is_none() && options.scorer != Scorer::Hamming,
            Basis::Words | Basis::OneWord => false,
        }
    }

    /// Whether the first matches are the wanted ones.
    fn is_in_order(&self, matches: &Matches, wanted: &Wanted) -> bool {
        let needs_highest = wanted.has_scores && self.query.options.scorer == Scorer::Bm25Normalized;
        let is_unsorted = match wanted.order {
            Order::Unsorted => !needs_highest,
            Order::Score => self.are_scores_equal(matches),
            Order::Column { .. } | Order::Distance { .. } => false,
        };
        wanted.limit == 0 || is_unsorted && self.query.tree.nearest().is_none()
    }

    fn can_stop_early(&self, matches: &Matches, wanted: &Wanted) -> bool {
        matches.exact_count().is_some() && !self.rights.are_limited() && self.is_in_order(matches, wanted)
    }

    #[inline(always)]
    fn score(&self, matches: &Matches, doc: DocId) -> f64 {
        if self.query.options.scorer == Scorer::Hamming { self.hamming_score(doc) } else { matches.score() }
    }

    fn hamming_score(&self, doc: DocId) -> f64 {
        match (self.contents.keys.get(doc).column(PAYLOAD), &self.query.options.payload) {
            (Some(own), Some(other)) if own.len() == other.len() => {
                let distance: u64 =
                    own.iter().zip(other).map(|(left, right)| u64::from((left ^ right).count_ones())).sum();
                1.0 / (distance + 1) as f64
            }
            _ => 0.0,
        }
    }

    fn collect(&self, mut matches: Matches, wanted: &Wanted) -> Collected {
        if self.is_in_order(&matches, wanted) {
            let mut best = Vec::new();
            while best.len() < wanted.limit
                && let Some(doc) = matches.find(|&doc| self.may_read(doc))
            {
                best.push(Scored { doc, score: if wanted.has_scores { self.score(&matches, doc) } else { 0.0 } });
            }
            let known = matches.exact_count().filter(|_| !self.rights.are_limited());
            let total = known.unwrap_or_else(|| best.len() + matches.filter(|&doc| self.may_read(doc)).count());
            return Collected { total, highest_score: best.first().map_or(0.0, |it| it.score), best };
        }
        let by_key = |is_descending| move |left: &SortKey, right: &SortKey| left.compare(*right, is_descending);
        let distance_key = |clause, doc| self.distance(clause, doc).map_or(SortKey::Missing, SortKey::Number);
        let nearest = self.query.tree.nearest().map(|_| self.distances.len() - 1);
        match (wanted.order, nearest) {
            (Order::Column { field, is_descending }, _) => {
                self.rank(matches, wanted, |doc, _| self.column(field, doc), by_key(is_descending))
            }
            (Order::Distance { number, is_descending }, _) => {
                let clause = self.named_clauses().nth(number).expect("the distance has a name");
                self.rank(matches, wanted, |doc, _| distance_key(clause, doc), by_key(is_descending))
            }
            (Order::Unsorted, Some(clause)) => {
                self.rank(matches, wanted, |doc, _| distance_key(clause, doc), by_key(false))
            }
            (Order::Score, Some(clause)) => self.rank(
                matches,
                wanted,
                |doc, score| (score, distance_key(clause, doc)),
                |left, right| right.0.total_cmp(&left.0).then(left.1.compare(right.1, false)),
            ),
            (Order::Unsorted, None) => self.rank(matches, wanted, |_, _| (), |_, _| Ordering::Equal),
            (Order::Score, None) if !self.rights.are_limited() && self.query.options.scorer != Scorer::Hamming => {
                best_by_score(matches, wanted.limit)
            }
            (Order::Score, None) => self.rank(matches, wanted, |_, score| score, |left, right| right.total_cmp(left)),
        }
    }

    /// Documents with equal keys come in the order of their ids.
    #[inline]
    fn rank<K: Copy>(
        &self,
        mut matches: Matches,
        wanted: &Wanted,
        key: impl Fn(DocId, f64) -> K,
        order: impl Fn(&K, &K) -> Ordering,
    ) -> Collected {
        let has_scores = wanted.has_scores || wanted.order == Order::Score;
        let order =
            |left: &(K, Scored), right: &(K, Scored)| order(&left.0, &right.0).then(left.1.doc.cmp(&right.1.doc));
        let (mut best, mut total, mut highest_score) = (Best::new(wanted.limit, order), 0, 0.0);
        while let Some(doc) = matches.next() {
            if self.may_read(doc) {
                let score = if has_scores { self.score(&matches, doc) } else { 0.0 };
                highest_score = if score > highest_score { score } else { highest_score };
                total += 1;
                best.offer((key(doc, score), Scored { doc, score }));
            }
        }
        Collected { total, best: best.into_sorted().into_iter().map(|it| it.1).collect(), highest_score }
    }

    #[inline]
    fn column(&self, field: usize, doc: DocId) -> SortKey<'a> {
        let key = match self.query.definition.schema.fields[field].kind {
            FieldKind::Numeric => self.contents.words.number(field, doc).map(SortKey::Number),
            _ => self.contents.keys.get(doc).column(field).map(SortKey::Text),
        };
        key.unwrap_or(SortKey::Missing)
    }

    fn hit(&self, Scored { doc, score }: Scored, highest_score: f64, columns: &[usize]) -> Hit {
        let (stored, options) = (self.contents.keys.get(doc), &self.query.options);
        let column = |&field: &usize| match self.column(field, doc) {
            SortKey::Number(number) => Value::Number(number),
            SortKey::Text(text) => Value::Text(text.to_vec().into()),
            SortKey::Missing => Value::Null,
        };
        Hit {
            key: stored.key().into(),
            score: match options.scorer {
                Scorer::Bm25Normalized if highest_score > 0.0 => score / highest_score,
                Scorer::Bm25Tanh => (score / options.tanh_factor).tanh(),
                _ => score,
            },
            distances: self.named_clauses().map(|clause| self.distance(clause, doc)).collect(),
            columns: columns.iter().map(column).collect(),
            terms: Vec::new(),
            explanation: None,
            index_version: self.query.index.version(),
            fingerprint: stored.fingerprint,
            due: stored.due,
        }
    }

    fn finish(
        &self,
        Collected { total, best, highest_score }: Collected,
        wanted: &Wanted,
    ) -> Result<(usize, Vec<Hit>)> {
        for scored in best.iter().take(MOST_PREFETCHED) {
            ruddle_heap::prefetch(self.contents.keys.get(scored.doc).key().as_ptr());
        }
        let mut hits = Vec::from_iter(best.iter().map(|&scored| self.hit(scored, highest_score, wanted.columns)));
        if self.query.explains_scores || self.query.lists_terms {
            let (unlimited, mut places) = (Budget::until(None), Vec::from_iter(0..best.len()));
            let mut matches = self.matches(self.query.tree.root.as_ref(), &unlimited)?;
            places.sort_unstable_by_key(|&place| best[place].doc);
            for place in places {
                if !matches.contains(best[place].doc) {
                    continue;
                } else if self.query.lists_terms {
                    hits[place].terms = matches.terms().into_iter().map(Box::from).collect();
                }
                hits[place].explanation = self.query.explains_scores.then(|| Box::new(matches.explain()));
            }
        }
        Ok((total, hits))
    }

    /// Matches one document. Only its distances are of use in the hit.
    pub fn recheck(mut self, doc: DocId) -> Option<Hit> {
        let Query { tree, vectors: targets, .. } = self.query;
        for (number, (clause, target)) in tree.vectors.iter().zip(targets).enumerate() {
            let distance = self.contents.vectors(clause.field).and_then(|vectors| vectors.distance(target, doc));
            let distance = match clause.reach {
                Reach::Within(radius) => distance.filter(|&distance| distance <= radius),
                Reach::Nearest(_) => Some(distance?),
            };
            self.set_distances(number, Vec::from_iter(distance.map(|distance| (doc, distance))));
        }
        let is_match = self.matches(tree.root.as_ref(), self.budget).ok()?.contains(doc);
        is_match.then(|| self.hit(Scored { doc, score: 0.0 }, 0.0, &[]))
    }
}
