//! Reading the pieces of a query's text, and saying where it is wrong.

use std::fmt;

use crate::text::is_separator;

/// How much of the query an error repeats.
const LONGEST_NEAR: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct QueryError {
    pub problem: String,
    pub offset: usize,
    pub near: String,
}

impl fmt::Display for QueryError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} at offset {} near {}", self.problem, self.offset, self.near)
    }
}

pub type Result<T = ()> = std::result::Result<T, QueryError>;

/// A decimal number or an infinity, but not NaN.
pub fn parse_number(text: &[u8]) -> Option<f64> {
    str::from_utf8(text).ok()?.parse().ok().filter(|number: &f64| !number.is_nan())
}

pub fn unescape(mut raw: &[u8]) -> Vec<u8> {
    let mut plain = Vec::with_capacity(raw.len());
    while let [b'\\', byte, rest @ ..] | [byte, rest @ ..] = raw {
        plain.push(*byte);
        raw = rest;
    }
    plain
}

pub struct Scanner<'a> {
    pub text: &'a [u8],
    pub at: usize,
}

impl<'a> Scanner<'a> {
    pub fn rest(&self) -> &'a [u8] {
        &self.text[self.at..]
    }

    pub fn peek(&self) -> Option<u8> {
        self.rest().first().copied()
    }

    pub fn skip_spaces(&mut self) {
        while self.peek().is_some_and(|byte| byte == b' ' || byte.is_ascii_control()) {
            self.at += 1;
        }
    }

    /// Takes `token` if it comes at once.
    pub fn take(&mut self, token: &str) -> bool {
        let is_there = self.rest().starts_with(token.as_bytes());
        self.at += if is_there { token.len() } else { 0 };
        is_there
    }

    /// Takes `token` if it comes after any spaces.
    pub fn accept(&mut self, token: &str) -> bool {
        self.skip_spaces();
        self.take(token)
    }

    pub fn expect(&mut self, token: &str) -> Result {
        if self.accept(token) { Ok(()) } else { Err(self.syntax_error()) }
    }

    /// Takes a whole word, in any case.
    pub fn accept_keyword(&mut self, keyword: &str) -> bool {
        self.skip_spaces();
        let start = self.at;
        let is_there = self.word().eq_ignore_ascii_case(keyword.as_bytes());
        if !is_there {
            self.at = start;
        }
        is_there
    }

    pub fn is_at_word(&self) -> bool {
        match self.rest() {
            [b'\\', _, ..] => true,
            [byte, ..] => !is_separator(*byte),
            [] => false,
        }
    }

    /// Takes all up to a byte that `ends` it and is not escaped. The escapes stay in.
    pub fn until(&mut self, ends: impl Fn(u8) -> bool) -> &'a [u8] {
        let start = self.at;
        loop {
            match self.rest() {
                [b'\\', _, ..] => self.at += 2,
                [byte, ..] if !ends(*byte) => self.at += 1,
                _ => return &self.text[start..self.at],
            }
        }
    }

    /// It may be empty.
    pub fn word(&mut self) -> &'a [u8] {
        self.until(is_separator)
    }

    /// What stands between the quote at hand and the next of its kind. Without that one, nothing is taken.
    pub fn quoted(&mut self) -> Option<&'a [u8]> {
        let (start, quote) = (self.at, self.peek()?);
        self.at += 1;
        let content = self.until(|byte| byte == quote);
        if self.peek().is_none() {
            self.at = start;
            return None;
        }
        self.at += 1;
        Some(content)
    }

    pub fn error_at(&self, offset: usize, problem: impl Into<String>) -> QueryError {
        let is_word = |byte: &u8| !is_separator(*byte);
        let from_there = &self.text[offset..];
        let after_sigil = from_there.strip_prefix(b"@").or(from_there.strip_prefix(b"$")).unwrap_or(from_there);
        let following = after_sigil.split(|byte| !is_word(byte)).next().filter(|word| !word.is_empty());
        let preceding = || self.text[..offset].rsplit(|byte| !is_word(byte)).find(|word| !word.is_empty());
        let near = following.or_else(preceding).unwrap_or(from_there);
        let near = String::from_utf8_lossy(&near[..near.len().min(LONGEST_NEAR)]).into_owned();
        QueryError { problem: problem.into(), offset, near }
    }

    pub fn syntax_error(&self) -> QueryError {
        self.error_at(self.at, "Syntax error")
    }
}
