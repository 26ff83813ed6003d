//! Paths into a document: Redis's dialect of JSONPath, which begins with `$`, and its legacy paths, which do not.

mod budget;
mod error;
mod evaluate;
mod parse;
mod pattern;
mod syntax;

use std::borrow::Cow;

pub(crate) use budget::Budget;
pub use error::{PathError, TooCostly};
pub(crate) use evaluate::{Flow, Stop, position_of};
use smallvec::SmallVec;
use syntax::Step;

use crate::document::Value;

/// The positions that lead from the root to a value.
pub(crate) type Location = SmallVec<[u32; 8]>;

type Steps<'a> = SmallVec<[Step<'a>; 6]>;

pub struct Path<'a> {
    steps: Steps<'a>,
    is_legacy: bool,
}

#[inline]
pub(crate) fn is_legacy(text: &[u8]) -> bool {
    !matches!(text, [b'$'] | [b'$', b'.' | b'[', ..])
}

#[inline]
pub(crate) fn is_root(text: &[u8]) -> bool {
    matches!(text, b"$" | b".")
}

impl Path<'static> {
    /// A path to keep.
    pub fn compile(text: &[u8]) -> Result<Self, PathError> {
        Self::with_names(text, |name| Cow::Owned(name.to_vec()))
    }
}

impl<'a> Path<'a> {
    /// A path that borrows its text. One of a few names and indexes allocates nothing.
    #[inline]
    pub fn parse(text: &'a [u8]) -> Result<Self, PathError> {
        Self::with_names(text, Cow::Borrowed)
    }

    #[inline]
    fn with_names<'t>(text: &'t [u8], keep: fn(&'t [u8]) -> Cow<'a, [u8]>) -> Result<Self, PathError> {
        let mut path = Self { steps: Steps::new(), is_legacy: is_legacy(text) };
        if !is_root(text) {
            parse::parse(text, keep, &mut path.steps)?;
        }
        Ok(path)
    }

    /// Whether the path lacks its `$`. Commands then answer with one value in place of a list.
    pub fn is_legacy(&self) -> bool {
        self.is_legacy
    }

    /// Whether the path has only single names and indexes, and so matches at most one value in any document.
    pub fn is_definite(&self) -> bool {
        self.steps.iter().all(|step| matches!(step, Step::Member(_) | Step::Index(_)))
    }

    /// Gives `visit` each match, in the order of `JSON.GET`.
    pub fn visit<'d>(&self, root: Value<'d>, mut visit: impl FnMut(Value<'d>)) -> Result<(), TooCostly> {
        self.walk(root, &Budget::of(root), |value, _| {
            visit(value);
            Ok(())
        })
    }

    pub fn first<'d>(&self, root: Value<'d>) -> Result<Option<Value<'d>>, TooCostly> {
        self.first_within(root, &Budget::of(root))
    }

    #[inline]
    pub(crate) fn first_within<'d>(&self, root: Value<'d>, budget: &Budget) -> Result<Option<Value<'d>>, TooCostly> {
        let mut first = None;
        self.walk(root, budget, |value, _| {
            first = Some(value);
            Err(Stop::Done)
        })?;
        Ok(first)
    }

    /// Gives `visit` each match and its location.
    #[inline]
    pub(crate) fn walk<'d>(
        &self,
        root: Value<'d>,
        budget: &Budget,
        mut visit: impl FnMut(Value<'d>, &[u32]) -> Flow,
    ) -> Result<(), TooCostly> {
        match evaluate::Walk::new(root, budget).steps(&self.steps, root, &mut visit) {
            Ok(()) | Err(Stop::Done) => Ok(()),
            Err(Stop::TooCostly) => Err(TooCostly),
        }
    }

    /// The path of the parent and the member's name, if the path ends in a single name.
    pub(crate) fn split_name(mut self) -> Option<(Self, Cow<'a, [u8]>)> {
        let Step::Member(name) = self.steps.pop()? else { return None };
        Some((self, name))
    }
}
