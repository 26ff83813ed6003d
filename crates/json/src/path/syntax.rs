//! The parts of a parsed path.

use std::borrow::Cow;
use std::sync::OnceLock;

use super::pattern::Pattern;
use crate::document::Number;

pub type Name<'a> = Cow<'a, [u8]>;

pub enum Step<'a> {
    Member(Name<'a>),
    Index(i64),
    /// `*`
    Children,
    /// `..`: the value itself, and all below it.
    Descendants,
    Members(Box<[Name<'a>]>),
    Indexes(Box<[i64]>),
    Slice(Box<Slice>),
    Filter(Box<Filter<'a>>),
}

pub struct Slice {
    pub start: i64,
    pub end: i64,
    pub stride: usize,
}

/// It holds if all conditions of any one alternative do.
pub struct Filter<'a> {
    pub alternatives: Vec<Vec<Condition<'a>>>,
}

pub enum Condition<'a> {
    Exists(Term<'a>),
    Compare(Term<'a>, Comparison, Term<'a>),
    /// `=~`. A pattern that the path spells out is compiled once, at its first use.
    Matches(Term<'a>, Term<'a>, OnceLock<Pattern>),
    Group(Filter<'a>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

pub enum Term<'a> {
    Null,
    Bool(bool),
    Number(Number),
    String(Name<'a>),
    /// From `@`.
    Relative(Vec<Step<'a>>),
    /// From `$`.
    Absolute(Vec<Step<'a>>),
}
