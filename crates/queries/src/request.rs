//! The options that `FT.AGGREGATE` and `FT.HYBRID` share.

use std::time::{Duration, Instant};

use ruddle_aggregate::{Clauses, Given, Limits, Pipeline, Schema, StageKind, Words};
use ruddle_config::Settings;
use ruddle_engine::args::Keyword;
use ruddle_engine::prelude::*;
use ruddle_search::{Definition, Query, QueryOptions, Source};

use crate::loader::is_built_in;

pub fn reply_error(error: ruddle_aggregate::Error) -> Error {
    Error::text(error.to_string())
}

pub fn unknown_argument(word: &[u8]) -> Error {
    Error::quoting("Unknown argument `", word, "`")
}

/// Reading words, with errors for a reply.
pub trait Read<'a> {
    fn value_of(&mut self, option: &str) -> Result<&'a [u8]>;
    fn count_of(&mut self, option: &str) -> Result<usize>;
}

impl<'a> Read<'a> for Words<'a> {
    fn value_of(&mut self, option: &str) -> Result<&'a [u8]> {
        self.value(option).map_err(reply_error)
    }

    fn count_of(&mut self, option: &str) -> Result<usize> {
        self.count(option).map_err(reply_error)
    }
}

/// Reads one of the options that every query has, or fails.
pub fn read_query_option(options: &mut QueryOptions, words: &mut Words) -> Result {
    let word = words.take().unwrap_or_default();
    let mut rest = Options(words.0);
    if !options.parse(&Keyword::new(word), &mut rest)? {
        return Err(unknown_argument(word));
    }
    words.0 = rest.0;
    Ok(())
}

pub fn deadline(options: &QueryOptions, start: Instant) -> Option<Instant> {
    start.checked_add(Duration::from_millis(options.timeout_ms)).filter(|_| options.timeout_ms > 0)
}

pub fn limits(options: &QueryOptions, settings: &Settings, start: Instant) -> Limits {
    Limits { deadline: deadline(options, start), most_bytes: settings.proto_max_bulk_len }
}

#[derive(Clone, Copy)]
pub struct Paging {
    pub rows: usize,
    pub most_idle: Duration,
}

pub struct Request<'a> {
    pub clauses: Clauses<'a>,
    pub options: QueryOptions,
    pub paging: Option<Paging>,
    pub counts_all: bool,
}

impl<'a> Request<'a> {
    pub fn new(settings: &Settings) -> Self {
        Self { clauses: Clauses::default(), options: QueryOptions::new(settings), paging: None, counts_all: false }
    }

    /// Reads one step or option, or fails.
    pub fn read(&mut self, words: &mut Words<'a>, settings: &Settings) -> Result {
        if words.accept("withcursor") {
            self.paging = Some(read_paging(words, settings)?);
            // A cursor that ended after ten rows would look like one that has given all.
            self.clauses.sorts_all = true;
        } else if words.accept("withcount") {
            self.counts_all = true;
        } else if words.accept("withoutcount") {
            self.counts_all = false;
        } else if !self.clauses.read(words).map_err(reply_error)? {
            read_query_option(&mut self.options, words)?;
        }
        Ok(())
    }

    pub fn plan(&self, given: &[Given], query: &Query, settings: &Settings) -> Result<Pipeline> {
        if self.clauses.reach() > settings.search_max_aggregate_results {
            return Err(Error::text(format!("LIMIT exceeds maximum of {}", settings.search_max_aggregate_results)));
        }
        let fields = Fields(query.definition());
        let mut pipeline = self.clauses.plan(given, &fields, &query.options().params).map_err(reply_error)?;
        if self.counts_all {
            pipeline.count_all();
        }
        Ok(pipeline)
    }
}

fn read_paging(words: &mut Words, settings: &Settings) -> Result<Paging> {
    let (mut rows, mut idle_ms) = (1000, settings.search_cursor_max_idle);
    loop {
        if words.accept("count") {
            rows = positive(words, "COUNT")?;
        } else if words.accept("maxidle") {
            // redis-py multiplies seconds by 1000, and sends the result as a float.
            match words.number("MAXIDLE").map_err(reply_error)? {
                asked @ 1.0.. => idle_ms = settings.search_cursor_max_idle.min(asked as u64),
                _ => return Err(out_of_bounds("MAXIDLE")),
            }
        } else {
            return Ok(Paging { rows, most_idle: Duration::from_millis(idle_ms) });
        }
    }
}

pub fn positive(words: &mut Words, option: &str) -> Result<usize> {
    Some(words.count_of(option)?).filter(|count| *count > 0).ok_or_else(|| out_of_bounds(option))
}

pub fn out_of_bounds(option: &str) -> Error {
    Error::text(format!("Bad arguments for {option}: Value is outside acceptable bounds"))
}

struct Fields<'a>(&'a Definition);

impl Schema for Fields<'_> {
    fn offers(&self, name: &[u8], step: StageKind, loads_all: bool) -> bool {
        let attribute = self.0.schema.find(name).map(|field| &self.0.attributes[field]);
        match self.0.source {
            _ if is_built_in(name) => true,
            Source::Hash if loads_all => true,
            // As in Redis: all that such a row has is `$`.
            Source::Json if loads_all && step == StageKind::Apply => attribute.is_some_and(|it| it.is_sortable),
            _ => attribute.is_some(),
        }
    }
}
