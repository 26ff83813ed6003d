//! The request of `FT.HYBRID`, and the two queries that it stands for.

use std::sync::Arc;

use ruddle_aggregate::Words;
use ruddle_aggregate::fusion::Method;
use ruddle_config::Settings;
use ruddle_engine::args::Keyword;
use ruddle_engine::prelude::*;
use ruddle_search::{Index, Query};

use crate::loader::{KEY, SCORE};
use crate::request::{Read, Request, out_of_bounds, positive, read_query_option, reply_error, unknown_argument};

const DEFAULT_ROWS: usize = 10;

pub struct Hybrid<'a> {
    pub request: Request<'a>,
    pub method: Method,
    pub window: usize,
    /// The names for the scores of the text, of the vector, and of both.
    pub names: [Option<&'a [u8]>; 3],
    text: &'a [u8],
    vector: VectorSearch<'a>,
}

#[derive(Default)]
struct VectorSearch<'a> {
    field: &'a [u8],
    blob: &'a [u8],
    count: Option<&'a [u8]>,
    radius: Option<&'a [u8]>,
    filter: Option<&'a [u8]>,
    /// By their names in the query language.
    attributes: Vec<(&'static str, &'a [u8])>,
}

fn expect(words: &mut Words, keyword: &str) -> Result {
    if words.accept(keyword) { Ok(()) } else { Err(Error::text(format!("{keyword} argument is required"))) }
}

impl<'a> Hybrid<'a> {
    pub fn parse(args: Args<'a>, settings: &Settings) -> Result<Self> {
        let mut words = Words(&args[2..]);
        expect(&mut words, "SEARCH")?;
        let mut hybrid = Self {
            request: Request::new(settings),
            method: Method::ReciprocalRank { constant: 60.0 },
            window: 20,
            names: [None; 3],
            text: words.value_of("SEARCH")?,
            vector: VectorSearch::default(),
        };
        while hybrid.read_name(&mut words, 0)? || hybrid.read_scorer(&mut words)? {}
        expect(&mut words, "VSIM")?;
        hybrid.read_vector_search(&mut words)?;
        if words.accept("combine") {
            hybrid.read_method(&mut words)?;
        }
        while words.peek().is_some() {
            // The fused order is already that of the scores, which costs nothing to keep.
            if !words.accept("nosort") {
                hybrid.request.read(&mut words, settings)?;
            }
        }
        hybrid.request.clauses.limit_by_default(DEFAULT_ROWS);
        hybrid.request.options.dialect = hybrid.request.options.dialect.max(2);
        Ok(hybrid)
    }

    fn read_name(&mut self, words: &mut Words<'a>, place: usize) -> Result<bool> {
        if !words.accept("yield_score_as") {
            return Ok(false);
        }
        let name = words.value_of("YIELD_SCORE_AS")?;
        if self.names.contains(&Some(name)) || name == KEY || name == SCORE && place != 2 {
            return Err(Error::quoting("Property `", name, "` specified more than once"));
        }
        self.names[place] = Some(name);
        Ok(true)
    }

    fn read_scorer(&mut self, words: &mut Words) -> Result<bool> {
        let is_next = words.peek().is_some_and(|word| word.is("SCORER"));
        if is_next {
            read_query_option(&mut self.request.options, words)?;
        }
        Ok(is_next)
    }

    fn read_vector_search(&mut self, words: &mut Words<'a>) -> Result {
        let field = words.value_of("VSIM")?.strip_prefix(b"@");
        self.vector.field = field.ok_or(Error::new("Missing @ prefix for vector field name"))?;
        self.vector.blob = words.value_of("VSIM")?;
        let is_range = words.accept("range");
        if is_range || words.accept("knn") {
            let mut options = words.counted(if is_range { "RANGE" } else { "KNN" }).map_err(reply_error)?;
            while self.read_name(&mut options, 1)? || self.vector.read_option(&mut options, is_range)? {}
            if is_range && self.vector.radius.is_none() {
                return Err(Error::new("Missing required argument RADIUS"));
            }
        }
        if words.accept("filter") {
            self.vector.read_filter(words)?;
        }
        self.read_name(words, 1).map(drop)
    }

    fn read_method(&mut self, words: &mut Words<'a>) -> Result {
        if words.accept("linear") {
            self.method = Method::Linear { weights: [0.3, 0.7] };
        } else if !words.accept("rrf") {
            return Err(Error::new("Bad arguments for COMBINE: expected RRF or LINEAR"));
        }
        let mut options = words.counted("COMBINE").map_err(reply_error)?;
        while let Some(word) = options.peek() {
            if self.read_name(&mut options, 2)? {
                continue;
            }
            options.take();
            match (&*Keyword::new(word), &mut self.method) {
                (b"WINDOW", _) => self.window = positive(&mut options, "WINDOW")?,
                (b"CONSTANT", Method::ReciprocalRank { constant }) => {
                    *constant = factor(&mut options, "CONSTANT", 0.0)?
                }
                (b"ALPHA", Method::Linear { weights }) => weights[0] = factor(&mut options, "ALPHA", f64::MIN)?,
                (b"BETA", Method::Linear { weights }) => weights[1] = factor(&mut options, "BETA", f64::MIN)?,
                _ => return Err(unknown_argument(word)),
            }
        }
        self.read_name(words, 2).map(drop)
    }

    /// That for the text, and that for the vector.
    pub fn queries(&self, index: &Arc<Index>) -> Result<[Query; 2]> {
        let plain = |text| {
            let query = Query::parse(index, text, self.request.options.clone())?;
            let is_plain = query.tree().vectors.is_empty();
            is_plain
                .then_some(query)
                .ok_or(Error::new("Vector expressions are not allowed in FT.HYBRID SEARCH or FILTER"))
        };
        // On its own it gives errors their right offsets, and cannot close the parenthesis that is put around it.
        let filter = self.vector.filter.filter(|filter| filter.trim_ascii() != b"*");
        filter.map(plain).transpose()?;
        let mut options = self.request.options.clone();
        let text = self.vector.query_text(filter, &mut options.params)?;
        Ok([plain(self.text)?, Query::parse(index, &text, options)?])
    }
}

fn factor(words: &mut Words, option: &str, least: f64) -> Result<f64> {
    let number = words.number(option).map_err(reply_error)?;
    if (least..=f64::MAX).contains(&number) { Ok(number) } else { Err(out_of_bounds(option)) }
}

impl<'a> VectorSearch<'a> {
    fn read_option(&mut self, words: &mut Words<'a>, is_range: bool) -> Result<bool> {
        let Some(word) = words.take() else { return Ok(false) };
        match (&*Keyword::new(word), is_range) {
            (b"K", false) => self.count = Some(words.value_of("K")?),
            (b"RADIUS", true) => self.radius = Some(words.value_of("RADIUS")?),
            (b"EF_RUNTIME", false) => self.read_attribute(words, "EF_RUNTIME")?,
            (b"SHARD_K_RATIO", false) => self.read_attribute(words, "SHARD_K_RATIO")?,
            (b"EPSILON", true) => self.read_attribute(words, "EPSILON")?,
            _ => return Err(unknown_argument(word)),
        }
        Ok(true)
    }

    fn read_attribute(&mut self, words: &mut Words<'a>, name: &'static str) -> Result {
        self.attributes.push((name, words.value_of(name)?));
        Ok(())
    }

    /// The filter and its options may come with a count before them.
    fn read_filter(&mut self, words: &mut Words<'a>) -> Result {
        let mut after_count = *words;
        let Ok(mut counted) = after_count.counted("FILTER") else { return self.read_filter_options(words) };
        *words = after_count;
        self.read_filter_options(&mut counted)?;
        counted.peek().map_or(Ok(()), |word| Err(unknown_argument(word)))
    }

    fn read_filter_options(&mut self, words: &mut Words<'a>) -> Result {
        self.filter = Some(words.value_of("FILTER")?);
        loop {
            if words.accept("policy") {
                let policy = if words.accept("adhoc") { b"ADHOC_BF" } else { words.value_of("POLICY")? };
                self.attributes.push(("HYBRID_POLICY", policy));
            } else if words.accept("batch_size") {
                self.read_attribute(words, "BATCH_SIZE")?;
            } else {
                return Ok(());
            }
        }
    }

    /// Values go in as parameters, so that none is read as syntax.
    fn query_text(&self, filter: Option<&[u8]>, parameters: &mut Vec<(Vec<u8>, Vec<u8>)>) -> Result<Vec<u8>> {
        let mut parameter = |value: &[u8]| {
            let named =
                value.strip_prefix(b"$").map(|name| parameters.iter().find(|(known, _)| known == name).ok_or(name));
            let value = match named {
                Some(Ok((_, value))) => value.clone(),
                Some(Err(name)) => return Err(Error::quoting("No such parameter `", name, "`")),
                None => value.to_vec(),
            };
            let name = format!("__hybrid_{}", parameters.len());
            parameters.push((name.clone().into_bytes(), value));
            Ok(format!("${name}"))
        };
        let mut field = vec![b'@'];
        for &byte in self.field {
            field.extend(
                byte.is_ascii().then_some(b'\\').filter(|_| !byte.is_ascii_alphanumeric()).into_iter().chain([byte]),
            );
        }
        let mut attributes = "=>{$YIELD_DISTANCE_AS: __hybrid_distance".to_owned();
        for (name, value) in &self.attributes {
            attributes += &format!("; ${name}: {}", parameter(value)?);
        }
        let (blob, filter) = (parameter(self.blob)?, filter.map(|filter| [b"(", filter, b")"].concat()));
        let (before, after) = match self.radius {
            Some(radius) => {
                let clause = format!(":[VECTOR_RANGE {} {blob}]{attributes}}}", parameter(radius)?);
                (filter.unwrap_or_default(), clause)
            }
            None => {
                let count = format!("=>[KNN {}", parameter(self.count.unwrap_or(b"10"))?);
                ([filter.as_deref().unwrap_or(b"*"), count.as_bytes()].concat(), format!(" {blob}]{attributes}}}"))
            }
        };
        Ok([&before[..], b" ", &field, after.as_bytes()].concat())
    }
}
