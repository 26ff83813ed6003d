//! A query on an index: parsing it, running it, and loading what it has found.

mod best;
mod evaluation;
mod options;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use evaluation::Evaluation;
pub(crate) use evaluation::SortKey;
pub use options::QueryOptions;
use ruddle_engine::server_prelude::*;
use ruddle_fulltext::query::{Kind, Node, Syntax, Tree, parse};
use ruddle_fulltext::{Budget, Explanation, FieldMask};
use ruddle_hnsw::{Algorithm, Vector};
use ruddle_types::{Entry, UnixMs};

use crate::access::{Rights, with_key};
use crate::index::Gap;
use crate::{Definition, Document, Index, Value};

pub(crate) const TIMEOUT: &str = "Timeout limit was reached";
const INCOMPLETE: &str = "The index is still being built, so results may be partial";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// As the index has them. `KNN` has the nearest first.
    Unsorted,
    Score,
    Column {
        field: usize,
        is_descending: bool,
    },
    /// `number` counts the [named distances](Query::distance_names).
    Distance {
        number: usize,
        is_descending: bool,
    },
}

pub struct Wanted<'a> {
    pub order: Order,
    pub limit: usize,
    pub has_scores: bool,
    /// Fields that have a [column](Definition::has_column).
    pub columns: &'a [usize],
}

pub struct Found {
    pub total: usize,
    pub hits: Vec<Hit>,
    pub warnings: Vec<&'static str>,
}

#[derive(Clone, Debug)]
pub struct Hit {
    pub key: Box<[u8]>,
    pub score: f64,
    /// One for each of the query's [names](Query::distance_names).
    pub distances: Vec<Option<f64>>,
    /// One for each that was wanted.
    pub columns: Vec<Value<'static>>,
    /// The terms that have matched, if the query [lists them](Query::lists_terms).
    pub terms: Vec<Box<[u8]>>,
    pub(crate) explanation: Option<Box<Explanation>>,
    /// What tells whether the document is still the one that was found.
    index_version: u64,
    fingerprint: u64,
    due: UnixMs,
}

pub struct Query {
    index: Arc<Index>,
    definition: Arc<Definition>,
    options: QueryOptions,
    tree: Tree,
    /// One for each vector clause.
    vectors: Vec<Vector>,
    pub(crate) explains_scores: bool,
    /// Whether hits have their terms, which takes a second pass.
    pub lists_terms: bool,
}

impl Query {
    pub fn parse(index: &Arc<Index>, text: &[u8], mut options: QueryOptions) -> Result<Self> {
        options.sort_params()?;
        let definition = index.definition();
        let schema = &definition.schema;
        let syntax = Syntax {
            parameters: &options.params,
            language: options.language.unwrap_or(schema.language),
            adds_stems: options.adds_stems && !options.is_verbatim,
            adds_synonyms: options.adds_synonyms && !options.is_verbatim,
            drops_stop_words: options.drops_stop_words,
            fields: options
                .in_fields
                .as_ref()
                .map_or(FieldMask::MAX, |names| schema.mask(|it| names.contains(&it.name))),
            slop: options.slop,
            is_in_order: options.is_in_order,
            ..Syntax::new(schema, options.dialect)
        };
        let mut tree = parse(text, &syntax).map_err(|error| Error::text(error.to_string()))?;
        if options.in_keys.is_some() {
            tree.restrict(Kind::Listed(tree.vectors.len()));
        }
        let vectors = tree.vectors.iter().map(|clause| {
            let spec = definition.attributes[clause.field].vector.expect("the parser has checked the field's kind");
            let problem = if spec.algorithm == Algorithm::Flat
                && (clause.ef_runtime.is_some() || clause.epsilon.is_some())
            {
                "Error parsing vector similarity parameters: Invalid option".into()
            } else if let Some(vector) = spec.space.vector(&clause.blob) {
                return Ok(vector);
            } else {
                let (given, expected) = (clause.blob.len(), spec.space.elements_len());
                format!(
                    "Error parsing vector similarity query: query vector blob size ({given}) does not match index's \
                     expected size ({expected})."
                )
            };
            Err(Error::text(problem))
        });
        let vectors = vectors.collect::<Result<_>>()?;
        Ok(Self {
            index: Arc::clone(index),
            definition,
            options,
            tree,
            vectors,
            explains_scores: false,
            lists_terms: false,
        })
    }

    pub fn index(&self) -> &Arc<Index> {
        &self.index
    }

    pub fn definition(&self) -> &Definition {
        &self.definition
    }

    pub fn options(&self) -> &QueryOptions {
        &self.options
    }

    pub fn tree(&self) -> &Tree {
        &self.tree
    }

    pub(crate) fn restrict(&mut self, filters: Vec<Kind>) {
        self.tree.restrict(Node::intersection(filters.into_iter().map(Node::from).collect()).kind);
    }

    pub fn explain(&self) -> String {
        self.tree.explain(&self.definition.schema)
    }

    pub fn distance_names(&self) -> Vec<&[u8]> {
        self.tree.vectors.iter().filter_map(|clause| clause.distance_name.as_deref()).collect()
    }

    pub(crate) fn budget(&self) -> Budget {
        let timeout = Some(Duration::from_millis(self.options.timeout_ms)).filter(|timeout| !timeout.is_zero());
        Budget::until(timeout.and_then(|timeout| Instant::now().checked_add(timeout)))
    }

    fn note_use(&self) {
        let (usage, dialect) = (&self.index.usage, 1 << self.options.dialect);
        usage.queries.fetch_add(1, Relaxed);
        if usage.dialects.load(Relaxed) & dialect == 0 {
            usage.dialects.fetch_or(dialect, Relaxed);
        }
        self.index.note_use();
    }

    /// Runs on one consistent view of the index, among the keys that the request `args` may read.
    pub fn run(&self, cx: &mut ServerContext, args: Args, wanted: &Wanted) -> Result<Found> {
        let needs = |gap: Gap| {
            let sorts_by_it = matches!(wanted.order, Order::Column { field, .. } if gap.has_field(field));
            let shows_it = wanted.columns.iter().any(|&field| gap.has_field(field));
            sorts_by_it || shows_it || gap.concerns(&self.tree, &self.definition.schema)
        };
        self.index.await_scan(cx, &self.options, needs)?;
        self.note_use();
        let rights = Rights::of(cx, args);
        let contents = self.index.view(cx);
        let (budget, is_incomplete) = (self.budget(), self.index.background_gap().is_some_and(needs));
        let evaluation = Evaluation::new(self, &contents, &rights, &budget);
        let (total, hits) = evaluation.run(wanted, &cx.engine.keyspace)?;
        if budget.is_spent() && !self.options.takes_partial_results() {
            return Err(Error::new(TIMEOUT));
        }
        let warnings =
            Vec::from_iter(is_incomplete.then_some(INCOMPLETE).into_iter().chain(budget.is_spent().then_some(TIMEOUT)));
        Ok(Found { total, hits, warnings })
    }

    /// Locks a hit's key and reads it, unless it is gone, does not match any more or may not be read.
    pub fn load<T>(
        &self,
        cx: &mut ServerContext,
        args: Args,
        hit: &Hit,
        read: impl FnOnce(&Document, &Hit) -> T,
    ) -> Option<T> {
        let rights = Rights::of(cx, args);
        self.load_current(cx, &rights, hit, true, |document, current, _| read(document, current))
    }

    /// As [`Self::load`]. A document that has changed since it was found is matched again if `rechecks`, and `read`
    /// then gets the new hit.
    pub(crate) fn load_current<T>(
        &self,
        cx: &mut ServerContext,
        rights: &Rights,
        hit: &Hit,
        rechecks: bool,
        read: impl FnOnce(&Document, &Hit, &mut ruddle_resp::Reply) -> T,
    ) -> Option<T> {
        if !rights.may_read(&hit.key) {
            return None;
        }
        with_key(cx, &hit.key, |cx| {
            cx.db.read::<Entry>(&hit.key).ok()??;
            let mut renewed = None;
            if hit.due.is_past(cx.db.field_time()) || self.index.version() != hit.index_version {
                if hit.due.is_past(cx.db.field_time()) || self.index.has_due(cx.db.field_time()) {
                    self.index.refresh(cx, &hit.key);
                }
                let contents = self.index.read(&cx.engine.keyspace);
                let doc = contents.keys.find(&hit.key)?;
                if contents.keys.get(doc).fingerprint != hit.fingerprint {
                    let budget = self.budget();
                    renewed = Some(rechecks.then(|| Evaluation::new(self, &contents, rights, &budget).recheck(doc))??);
                }
            }
            let document = Document::at(&cx.db, &hit.key, self.definition.source)?;
            Some(read(&document, renewed.as_ref().unwrap_or(hit), cx.reply))
        })
    }
}
