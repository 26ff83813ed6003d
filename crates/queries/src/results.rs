//! The hits of a query on their way through a pipeline. A cursor keeps this between two reads.

use std::time::Instant;
use std::vec;

use ruddle_aggregate::{Budget, Inputs, Pipeline, Row, Source, Value};
use ruddle_config::TimeoutPolicy;
use ruddle_engine::server_prelude::*;
use ruddle_search::{Found, Hit, Query};

use crate::loader::Loader;
use crate::replies;
use crate::request::{limits, reply_error};

/// With more hits than this, the thread first hands its other connections to another.
const MOST_IN_PLACE: usize = 2000;

pub fn working<T>(cx: &mut ServerContext, hits: usize, work: impl FnOnce(&mut ServerContext) -> T) -> T {
    if hits > MOST_IN_PLACE { cx.engine.keyspace.run_blocking(|| work(cx)) } else { work(cx) }
}

/// Rows from a closure.
pub struct Rows<F>(pub F);

impl<F: FnMut(&mut Budget) -> ruddle_aggregate::Result<Option<Row>>> Source for Rows<F> {
    fn next(&mut self, _: &Inputs, budget: &mut Budget) -> ruddle_aggregate::Result<Option<Row>> {
        self.0(budget)
    }
}

pub struct Results {
    pub query: Query,
    pub pipeline: Pipeline,
    pub warnings: Vec<String>,
    loader: Loader,
    hits: vec::IntoIter<Hit>,
    /// Whether the score follows the distances in the first columns.
    has_scores: bool,
    fixed_bytes: usize,
}

impl Results {
    pub fn new(query: Query, mut pipeline: Pipeline, loader: Loader, found: Found, has_scores: bool) -> Self {
        pipeline.set_total(found.total);
        let column_size = |value: &ruddle_search::Value| match value {
            ruddle_search::Value::Text(text) => size_of_val(value) + text.len(),
            _ => size_of_val(value),
        };
        let hit_size = |hit: &Hit| {
            size_of::<Hit>()
                + hit.terms.iter().map(|term| size_of_val(term) + term.len()).sum::<usize>()
                + hit.key.len()
                + size_of_val(&hit.distances[..])
                + hit.columns.iter().map(column_size).sum::<usize>()
        };
        let parameters = query.options().params.iter().map(|(name, value)| name.len() + value.len());
        let fixed_bytes = found.hits.iter().map(hit_size).chain(parameters).sum();
        let warnings = found.warnings.into_iter().map(str::to_owned).collect();
        Self { query, pipeline, warnings, loader, hits: found.hits.into_iter(), has_scores, fixed_bytes }
    }

    pub fn bytes(&self) -> usize {
        self.fixed_bytes + self.pipeline.held_bytes()
    }

    /// Replies with up to `most` rows, and returns whether they were the last. After an error the caller takes back the reply.
    pub fn write(&mut self, cx: &mut ServerContext, args: Args, most: usize, start: Instant) -> Result<bool> {
        let limits = limits(self.query.options(), &cx.settings, start);
        let Self { query, pipeline, loader, hits, has_scores, .. } = self;
        let (mut rows, mut lost) = (replies::Rows::new(cx.reply), 0);
        let outcome = working(cx, hits.len(), |cx| {
            let first_columns = |hit: &Hit, current: &Hit| {
                let mut row = Row::default();
                let numbers = current.distances.iter().copied().chain(has_scores.then_some(Some(hit.score)));
                for (column, number) in numbers.enumerate().filter_map(|(column, number)| Some((column, number?))) {
                    row.set(column, Value::Number(number));
                }
                row
            };
            let mut source = Rows(|budget: &mut Budget| {
                for hit in hits.by_ref() {
                    match loader.row(cx, args, query, &hit, budget, |current| first_columns(&hit, current))? {
                        Some(row) => return Ok(Some(row)),
                        None => lost += 1,
                    }
                }
                Ok(None)
            });
            pipeline
                .read(&mut source, limits, most, |pipeline, row| rows.push_result(pipeline, &row, limits.most_bytes))
        });
        pipeline.discount(lost);
        let is_last = match outcome {
            Err(error @ ruddle_aggregate::Error::TimedOut)
                if query.options().on_timeout == TimeoutPolicy::Return && most == usize::MAX =>
            {
                self.warnings.push(error.to_string());
                true
            }
            outcome => outcome.map_err(reply_error)?,
        };
        self.warnings.dedup();
        rows.write_aggregate(cx.reply, self.pipeline.total(), &self.warnings);
        Ok(is_last)
    }
}
