//! The grammar of paths. Spaces may stand between any two tokens.
//!
//! ```text
//! steps     = { (".." | ".") (name | "*" | bracket) | bracket }
//! bracket   = "[" (slice | index {"," index} | string {"," string} | "*" | "?" filter) "]"
//! slice     = [index] ":" [index] [":" [stride]]
//! filter    = condition { ("&&" | "||") condition }
//! condition = "(" filter ")" | term [operator term]
//! term      = number | string | "true" | "false" | "null" | ("@" | "$") [name | "*"] steps
//! ```
//!
//! A method that returns `None` leaves the position anywhere, and notes what it expected. The error names the farthest
//! such place. Only a leading number is ever read twice, so parsing takes linear time.

use std::borrow::Cow;
use std::sync::OnceLock;

use super::Steps;
use super::error::{Expected, LONGEST_PATH, MOST_NESTING, PathError};
use super::syntax::{Comparison, Condition, Filter, Name, Slice, Step, Term};
use crate::document::Number;

const OPERATORS: [(&str, Option<Comparison>); 7] = [
    ("==", Some(Comparison::Equal)),
    ("!=", Some(Comparison::NotEqual)),
    ("<=", Some(Comparison::LessOrEqual)),
    (">=", Some(Comparison::GreaterOrEqual)),
    ("<", Some(Comparison::Less)),
    (">", Some(Comparison::Greater)),
    ("=~", None),
];

/// `keep` turns a part of the text into a name of the path.
pub fn parse<'t, 'a>(text: &'t [u8], keep: fn(&'t [u8]) -> Name<'a>, steps: &mut Steps<'a>) -> Result<(), PathError> {
    if text.len() > LONGEST_PATH {
        return Err(PathError::TooLong);
    }
    if !text.is_ascii() && str::from_utf8(text).is_err() {
        return Err(PathError::NotUtf8);
    }
    let mut parser = Parser { text, at: 0, keep, nesting: 0, farthest: 0, expected: Expected::default() };
    // A legacy path leaves out the `$`, and may leave out the first dot.
    let left_out = match text {
        [b'.', ..] => 1,
        _ if super::is_legacy(text) => 2,
        _ => 0,
    };
    parser.at = usize::from(left_out == 0);
    if left_out < 2 || parser.selector().map(|step| steps.push(step)).is_some() {
        parser.steps(steps, if left_out < 2 { Expected::STEPS } else { Expected::DESCENT });
        if parser.at == text.len() {
            return Ok(());
        }
        parser.expect::<()>(Expected::END);
    }
    if parser.nesting > MOST_NESTING {
        return Err(PathError::TooNested);
    }
    Err(PathError::Syntax { position: parser.farthest + left_out, expected: parser.expected })
}

struct Parser<'t, 'a> {
    text: &'t [u8],
    at: usize,
    keep: fn(&'t [u8]) -> Name<'a>,
    /// It stays above the limit once it has passed that.
    nesting: usize,
    farthest: usize,
    expected: Expected,
}

#[inline]
fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'#' | b'$' | b'%' | b'+' | b'-' | b'/' | b':' | b'^'..=b'`' | b'~')
}

impl<'t, 'a> Parser<'t, 'a> {
    /// The next byte that is no space.
    #[inline]
    fn peek(&mut self) -> Option<u8> {
        self.take_while(|byte| byte == b' ');
        self.text.get(self.at).copied()
    }

    #[inline]
    fn take_while(&mut self, accepts: impl Fn(u8) -> bool) -> &'t [u8] {
        let rest = &self.text[self.at..];
        let len = rest.iter().position(|&byte| !accepts(byte)).unwrap_or(rest.len());
        self.at += len;
        &rest[..len]
    }

    #[inline]
    fn eat(&mut self, token: &str) -> bool {
        self.peek();
        let is_there = self.text[self.at..].starts_with(token.as_bytes());
        self.at += if is_there { token.len() } else { 0 };
        is_there
    }

    #[inline]
    fn expect<T>(&mut self, expected: Expected) -> Option<T> {
        if self.at > self.farthest {
            (self.farthest, self.expected) = (self.at, expected);
        } else if self.at == self.farthest {
            self.expected = self.expected.or(expected);
        }
        None
    }

    /// If `read` fails, goes back and notes what was expected there.
    #[inline]
    fn attempt<T>(&mut self, expected: Expected, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        self.peek();
        let start = self.at;
        read(self).or_else(|| {
            self.at = start;
            self.expect(expected)
        })
    }

    /// Reads as many as there are. `first` is what the error calls the first one.
    fn steps(&mut self, steps: &mut Steps<'a>, mut first: Expected) {
        while let Some(next) = self.peek() {
            let start = self.at;
            let descends = self.eat("..");
            let step = if descends || self.eat(".") {
                self.selector()
            } else {
                self.expect::<()>(first);
                (next == b'[').then(|| self.bracket()).flatten()
            };
            let Some(step) = step else {
                self.at = start;
                return;
            };
            if descends {
                steps.push(Step::Descendants);
            }
            steps.push(step);
            first = Expected::DESCENT;
        }
        self.expect::<()>(first);
    }

    /// What follows a dot.
    #[inline]
    fn selector(&mut self) -> Option<Step<'a>> {
        self.name_or_star().or_else(|| {
            self.expect::<()>(Expected::NAME.or(Expected::STAR));
            self.bracket()
        })
    }

    #[inline]
    fn name_or_star(&mut self) -> Option<Step<'a>> {
        self.peek();
        match self.take_while(is_name_byte) {
            [] => self.eat("*").then_some(Step::Children),
            name => Some(Step::Member((self.keep)(name))),
        }
    }

    fn bracket(&mut self) -> Option<Step<'a>> {
        self.eat("[").then_some(())?;
        let step = self
            .attempt(Expected::SLICE, Self::slice)
            .or_else(|| self.list(Self::index, Step::Index, Step::Indexes))
            .or_else(|| self.attempt(Expected::NAMES, |it| it.list(Self::string, Step::Member, Step::Members)))
            .or_else(|| self.attempt(Expected::STAR, |it| it.eat("*").then_some(Step::Children)))
            .or_else(|| Some(Step::Filter(Box::new(self.eat("?").then(|| self.filter())??))))?;
        self.eat("]").then_some(step)
    }

    fn list<T>(
        &mut self,
        item: fn(&mut Self) -> Option<T>,
        one: fn(T) -> Step<'a>,
        many: fn(Box<[T]>) -> Step<'a>,
    ) -> Option<Step<'a>> {
        let first = item(self)?;
        if self.peek() != Some(b',') {
            return Some(one(first));
        }
        let mut items = vec![first];
        loop {
            let end = self.at;
            let Some(next) = self.eat(",").then(|| item(self)).flatten() else {
                self.at = end;
                return Some(many(items.into()));
            };
            items.push(next);
        }
    }

    fn slice(&mut self) -> Option<Step<'a>> {
        let start = self.index().unwrap_or(0);
        self.eat(":").then_some(())?;
        let end = self.index().unwrap_or(i64::MAX);
        let positive = |it: &mut Self| it.integer().filter(|digits| !matches!(digits[0], b'-' | b'0'));
        let stride = self.eat(":").then(|| self.attempt(Expected::STRIDE, positive)).flatten().map_or(1, saturated);
        Some(Step::Slice(Box::new(Slice { start, end, stride: stride as usize })))
    }

    fn index(&mut self) -> Option<i64> {
        self.attempt(Expected::INDEX, Self::integer).map(saturated)
    }

    fn integer(&mut self) -> Option<&'t [u8]> {
        let start = self.at;
        self.at += usize::from(self.text.get(self.at) == Some(&b'-'));
        match self.text.get(self.at)? {
            b'0' => self.at += 1,
            b'1'..=b'9' => _ = self.take_while(|byte| byte.is_ascii_digit()),
            _ => return None,
        }
        Some(&self.text[start..self.at])
    }

    /// Only the quote itself and the backslash can be escaped.
    fn string(&mut self) -> Option<Name<'a>> {
        let quote = self.peek().filter(|quote| matches!(quote, b'"' | b'\''))?;
        self.at += 1;
        let mut unescaped = Vec::new();
        loop {
            let part = self.take_while(|byte| byte != quote && byte != b'\\');
            match self.text[self.at..] {
                [b'\\', escaped, ..] if escaped == quote || escaped == b'\\' => {
                    unescaped.extend(part.iter().chain([&escaped]));
                    self.at += 2;
                }
                [] | [b'\\', ..] => return None,
                _ => {
                    self.at += 1;
                    unescaped.extend(if unescaped.is_empty() { &[] } else { part });
                    return Some(if unescaped.is_empty() { (self.keep)(part) } else { Cow::Owned(unescaped) });
                }
            }
        }
    }

    fn filter(&mut self) -> Option<Filter<'a>> {
        self.nesting += 1;
        let filter = (self.nesting <= MOST_NESTING).then(|| self.alternatives()).flatten();
        self.nesting -= usize::from(self.nesting <= MOST_NESTING);
        filter
    }

    fn alternatives(&mut self) -> Option<Filter<'a>> {
        let (mut alternatives, mut conditions) = (Vec::new(), Vec::new());
        loop {
            conditions.push(self.attempt(Expected::CONDITION, Self::condition)?);
            if self.eat("&&") {
                continue;
            }
            alternatives.push(std::mem::take(&mut conditions));
            if !self.eat("||") {
                self.expect::<()>(Expected::CONNECTIVE);
                return Some(Filter { alternatives });
            }
        }
    }

    fn condition(&mut self) -> Option<Condition<'a>> {
        if self.eat("(") {
            return self.filter().filter(|_| self.eat(")")).map(Condition::Group);
        }
        let left = self.term()?;
        let Some(&(_, comparison)) = OPERATORS.iter().find(|(token, _)| self.eat(token)) else {
            self.expect::<()>(Expected::OPERATOR);
            return Some(Condition::Exists(left));
        };
        let right = self.attempt(Expected::TERM, Self::term)?;
        Some(match comparison {
            Some(comparison) => Condition::Compare(left, comparison, right),
            None => Condition::Matches(left, right, OnceLock::new()),
        })
    }

    fn term(&mut self) -> Option<Term<'a>> {
        match self.peek()? {
            b'"' | b'\'' => self.string().map(Term::String),
            b'-' | b'0'..=b'9' => self.number().map(Term::Number),
            _ if self.eat("@") => Some(Term::Relative(self.term_steps())),
            _ if self.eat("$") => Some(Term::Absolute(self.term_steps())),
            _ if self.eat("true") => Some(Term::Bool(true)),
            _ if self.eat("false") => Some(Term::Bool(false)),
            _ => self.eat("null").then_some(Term::Null),
        }
    }

    fn term_steps(&mut self) -> Vec<Step<'a>> {
        let mut steps: Steps = self.name_or_star().into_iter().collect();
        let first = if steps.is_empty() { Expected::STEPS } else { Expected::DESCENT };
        self.steps(&mut steps, first);
        steps.into_vec()
    }

    fn number(&mut self) -> Option<Number> {
        let start = self.at;
        self.integer()?;
        if let [b'.', b'0'..=b'9', ..] = self.text[self.at..] {
            self.at += 1;
            self.take_while(|byte| byte.is_ascii_digit());
        }
        let text = str::from_utf8(&self.text[start..self.at]).ok()?;
        let integer = text.parse().map(Number::Integer).or_else(|_| text.parse().map(Number::Unsigned));
        integer.ok().or_else(|| text.parse().map(Number::Float).ok())
    }
}

/// An index too large to count is beyond every array all the same.
fn saturated(integer: &[u8]) -> i64 {
    let digits = integer.strip_prefix(b"-").unwrap_or(integer);
    let size = digits.iter().fold(0i64, |size, digit| size.saturating_mul(10).saturating_add((digit - b'0').into()));
    if digits.len() < integer.len() { -size } else { size }
}
