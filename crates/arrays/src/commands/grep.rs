//! `ARGREP`.

use std::ops::ControlFlow;
use std::rc::Rc;

use memchr::memmem::Finder;
use regex::bytes::Regex;
use ruddle_engine::prelude::*;
use ruddle_text::Glob;
use ruddle_types::packed::is_same;

use super::{index, limit, reply_elements};
use crate::array::{Array, LAST_INDEX};
use crate::pattern;

const MOST_PREDICATES: usize = 250;
const LONGEST_EXPRESSION: usize = 2048;

/// The expressions of one request share this for their compiled forms.
const COMPILED_BYTES: usize = 8 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Exact,
    Substring,
    Glob,
    Expression,
}

struct Query<'a> {
    predicates: Vec<(Kind, &'a [u8])>,
    needs_all: bool,
    limit: usize,
    with_values: bool,
    ignores_case: bool,
}

impl<'a> Query<'a> {
    fn parse(mut options: Options<'a>) -> Result<Self> {
        let mut query = Self {
            predicates: Vec::new(),
            needs_all: false,
            limit: usize::MAX,
            with_values: false,
            ignores_case: false,
        };
        while let Some(keyword) = options.keyword() {
            match &*keyword {
                b"EXACT" => query.add(Kind::Exact, options.value()?)?,
                b"MATCH" => query.add(Kind::Substring, options.value()?)?,
                b"GLOB" => query.add(Kind::Glob, options.value()?)?,
                b"RE" => query.add(Kind::Expression, options.value()?)?,
                b"AND" => query.needs_all = true,
                b"OR" => query.needs_all = false,
                b"LIMIT" => query.limit = limit(options.value()?)?,
                b"WITHVALUES" => query.with_values = true,
                b"NOCASE" => query.ignores_case = true,
                _ => return Err(Error::SYNTAX),
            }
        }
        if query.predicates.is_empty() { Err(Error::SYNTAX) } else { Ok(query) }
    }

    fn add(&mut self, kind: Kind, text: &'a [u8]) -> Result {
        if self.predicates.len() == MOST_PREDICATES {
            return Err(Error::text(format!("ERR too many predicates, maximum is {MOST_PREDICATES}")));
        }
        if kind == Kind::Expression && text.len() > LONGEST_EXPRESSION {
            let limit = format!("ERR regular expression is too long, maximum is {LONGEST_EXPRESSION} bytes");
            return Err(Error::text(limit));
        }
        self.predicates.push((kind, text));
        Ok(())
    }

    fn compile(&self) -> Result<Vec<Predicate<'a>>> {
        let expressions = self.predicates.iter().filter(|(kind, _)| *kind == Kind::Expression).count();
        let compile = |&(kind, text): &(Kind, &'a [u8])| {
            Ok(match (kind, self.ignores_case) {
                (Kind::Exact, false) => Predicate::Exact(text),
                (Kind::Exact, true) => Predicate::ExactInAnyCase(text),
                (Kind::Substring, false) => Predicate::Substring(Finder::new(text)),
                (Kind::Substring, true) => {
                    Predicate::SubstringInAnyCase(Finder::new(&text.to_ascii_lowercase()).into_owned())
                }
                (Kind::Glob, false) => Predicate::Glob(Glob::new(text)),
                (Kind::Glob, true) => Predicate::Glob(Glob::ignoring_case(text)),
                (Kind::Expression, ignores_case) => Predicate::Expression(
                    pattern::compile(text, ignores_case, COMPILED_BYTES / expressions).map_err(Error::new)?,
                ),
            })
        };
        self.predicates.iter().map(compile).collect()
    }
}

enum Predicate<'a> {
    Exact(&'a [u8]),
    ExactInAnyCase(&'a [u8]),
    Substring(Finder<'a>),
    /// It finds the text in lower case.
    SubstringInAnyCase(Finder<'a>),
    Glob(Glob),
    Expression(Rc<Regex>),
}

impl Predicate<'_> {
    #[inline]
    fn holds_for(&self, value: &[u8], scratch: &mut Vec<u8>) -> bool {
        match self {
            Self::Exact(text) => is_same(value, text),
            Self::ExactInAnyCase(text) => value.eq_ignore_ascii_case(text),
            Self::Substring(finder) => finder.find(value).is_some(),
            Self::SubstringInAnyCase(finder) => {
                scratch.clear();
                scratch.extend(value.iter().map(u8::to_ascii_lowercase));
                finder.find(scratch).is_some()
            }
            Self::Glob(glob) => glob.matches(value),
            Self::Expression(expression) => expression.is_match(value),
        }
    }
}

/// `None` stands for the array's highest index.
fn bound(word: &[u8]) -> Result<Option<u64>> {
    match word {
        b"-" => Ok(Some(0)),
        b"+" => Ok(None),
        _ => index(word).map(Some),
    }
}

pub fn grep(cx: &mut Context, args: Args) -> Result {
    let (bounds, query) = ([bound(args[2])?, bound(args[3])?], Query::parse(Options(&args[4..]))?);
    let (predicates, mut scratch) = (query.compile()?, Vec::new());
    let array = cx.db.read::<Array>(args[1])?;
    let [start, end] = bounds.map(|bound| bound.or(array.map(|array| array.extent() - 1)).unwrap_or(LAST_INDEX));
    let mut matching = Vec::new();
    if let Some(array) = array {
        array.visit(start, end, |element @ (_, value)| {
            let holds = |predicate: &Predicate| predicate.holds_for(value, &mut scratch);
            let matches = if query.needs_all { predicates.iter().all(holds) } else { predicates.iter().any(holds) };
            if matches {
                matching.push(element);
            }
            if matching.len() < query.limit { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
    }
    reply_elements(cx.reply, matching.into_iter(), query.with_values);
    Ok(())
}
