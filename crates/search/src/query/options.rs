//! The options that all commands with a query share.

use std::cmp::Ordering;

use ruddle_config::{Settings, TimeoutPolicy};
use ruddle_engine::prelude::*;
use ruddle_fulltext::Scorer;
use ruddle_fulltext::text::Language;

use crate::arguments::{Arguments, named_error};

const LATEST_DIALECT: usize = 4;
const LARGEST_TANH_FACTOR: usize = 10_000;

#[derive(Clone, Debug)]
pub struct QueryOptions {
    pub dialect: u8,
    pub params: Vec<(Vec<u8>, Vec<u8>)>,
    pub scorer: Scorer,
    pub tanh_factor: f64,
    /// 0 is no limit.
    pub timeout_ms: u64,
    pub is_verbatim: bool,
    /// What the expander does, unless the query is verbatim.
    pub(crate) adds_stems: bool,
    pub(crate) adds_synonyms: bool,
    pub drops_stop_words: bool,
    /// Without it, the index's language holds.
    pub language: Option<Language>,
    pub slop: Option<u32>,
    pub is_in_order: bool,
    pub in_keys: Option<Vec<Vec<u8>>>,
    pub in_fields: Option<Vec<Vec<u8>>>,
    /// For the scorer `HAMMING`.
    pub payload: Option<Vec<u8>>,
    pub(crate) has_own_timeout: bool,
    pub on_timeout: TimeoutPolicy,
    pub(crate) shortest_affix: usize,
    pub(crate) most_scored_expansions: usize,
}

fn owned(words: Args) -> Vec<Vec<u8>> {
    words.iter().map(|word| word.to_vec()).collect()
}

impl QueryOptions {
    pub fn new(settings: &Settings) -> Self {
        Self {
            dialect: settings.search_default_dialect as u8,
            params: Vec::new(),
            scorer: Scorer::named(settings.search_default_scorer.name().as_bytes()).unwrap_or_default(),
            tanh_factor: settings.search_bm25std_tanh_factor.into(),
            timeout_ms: settings.search_timeout,
            is_verbatim: false,
            adds_stems: true,
            adds_synonyms: true,
            drops_stop_words: true,
            language: None,
            slop: None,
            is_in_order: false,
            in_keys: None,
            in_fields: None,
            payload: None,
            has_own_timeout: false,
            on_timeout: settings.search_on_timeout,
            shortest_affix: settings.search_min_prefix,
            most_scored_expansions: settings.search_max_prefix_expansions,
        }
    }

    /// Takes an option, whose keyword is in capitals, and its arguments. Returns false if it is none of these.
    pub fn parse(&mut self, keyword: &[u8], rest: &mut Options) -> Result<bool> {
        match keyword {
            b"DIALECT" => {
                let dialect = rest.count_of("DIALECT").ok().filter(|dialect| (1..=LATEST_DIALECT).contains(dialect));
                self.dialect = dialect.ok_or(Error::new("DIALECT requires a non negative integer >=1 and <= 4"))? as u8;
            }
            b"PARAMS" => {
                let (pairs, []) = rest.list_of("PARAMS")?.as_chunks() else {
                    return Err(Error::new("Parameters must be specified in PARAM VALUE pairs"));
                };
                self.params.extend(pairs.iter().map(|[name, value]| (name.to_vec(), value.to_vec())));
            }
            b"TIMEOUT" => {
                let timeout =
                    rest.count_of("TIMEOUT").map_err(|_| Error::new("TIMEOUT requires a non negative integer"))?;
                (self.timeout_ms, self.has_own_timeout) = (timeout as u64, true);
            }
            b"SCORER" => {
                let name = rest.value_of("SCORER")?;
                self.scorer = Scorer::named(name).ok_or_else(|| Error::quoting("No such scorer ", name, ""))?;
            }
            b"BM25STD_TANH_FACTOR" => match rest.count_of("BM25STD_TANH_FACTOR")? {
                factor @ 1..=LARGEST_TANH_FACTOR => self.tanh_factor = factor as f64,
                _ => return Err(Error::new("BM25STD_TANH_FACTOR must be between 1 and 10000 inclusive")),
            },
            b"LANGUAGE" => {
                let name = rest.value_of("LANGUAGE")?;
                self.language = Some(Language::named(name).ok_or_else(|| named_error("No such language", name))?);
            }
            b"SLOP" => {
                let invalid = Error::new("Bad arguments for SLOP: Could not convert argument to expected type");
                let slop = rest.value_of("SLOP")?.integer_or(invalid)?;
                self.slop = (slop >= 0).then(|| slop.try_into().unwrap_or(u32::MAX));
            }
            b"EXPANDER" => match rest.value_of("EXPANDER")? {
                name if name.is("DEFAULT") => {}
                name if name.is("SBSTEM") => self.adds_synonyms = false,
                name if name.is("SYNONYM") => self.adds_stems = false,
                name => return Err(named_error("No such expander", name)),
            },
            b"VERBATIM" => self.is_verbatim = true,
            b"NOSTOPWORDS" => self.drops_stop_words = false,
            b"INORDER" => self.is_in_order = true,
            b"INKEYS" => self.in_keys = Some(owned(rest.list_of("INKEYS")?)),
            b"INFIELDS" => self.in_fields = Some(owned(rest.list_of("INFIELDS")?)).filter(|names| !names.is_empty()),
            b"PAYLOAD" => self.payload = Some(rest.value_of("PAYLOAD")?.into()),
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Whether a query that runs out of time answers with what it has.
    pub(crate) fn takes_partial_results(&self) -> bool {
        match self.on_timeout {
            TimeoutPolicy::Return => true,
            TimeoutPolicy::Auto => self.has_own_timeout,
            TimeoutPolicy::Fail => false,
        }
    }

    /// Puts the parameters in the order of their names.
    pub(super) fn sort_params(&mut self) -> Result {
        self.params.sort_by(|left, right| left.0.cmp(&right.0));
        match self.params.array_windows().find(|[left, right]| left.0.cmp(&right.0) == Ordering::Equal) {
            Some([(name, _), _]) => Err(named_error("Duplicate parameter", name)),
            None => Ok(()),
        }
    }
}
