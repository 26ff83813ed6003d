//! The regular expressions of `=~`, and what they cost.

use regex::bytes::{Regex, RegexBuilder};
use regex_syntax::hir::{Class, Hir, HirKind};

use super::budget::Budget;
use super::error::TooCostly;

const STEPS_TO_COMPILE: usize = 500;
const STEPS_PER_PATTERN_BYTE: usize = 200;
const STEPS_PER_RANGE: usize = 20;

pub struct Pattern {
    /// As in Redis, a pattern that is not valid matches nothing.
    regex: Option<Regex>,
    /// How many places in the pattern a search may be at together. In the worst case each byte costs that much.
    width: usize,
}

impl Pattern {
    pub fn compile(source: &[u8], budget: &Budget) -> Result<Self, TooCostly> {
        budget.spend(STEPS_TO_COMPILE + STEPS_PER_PATTERN_BYTE * source.len())?;
        let parsed = str::from_utf8(source).ok().and_then(|source| Some((source, regex_syntax::parse(source).ok()?)));
        let Some((source, hir)) = parsed else { return Ok(Self { regex: None, width: 0 }) };
        let (width, ranges) = measure(&hir);
        budget.spend(ranges.saturating_mul(STEPS_PER_RANGE))?;
        Ok(Self { regex: Some(RegexBuilder::new(source).build().map_err(|_| TooCostly)?), width })
    }

    pub fn is_match(&self, text: &[u8], budget: &Budget) -> Result<bool, TooCostly> {
        budget.spend(4 + text.len().saturating_mul(2 + self.width) / 8)?;
        Ok(self.regex.as_ref().is_some_and(|regex| regex.is_match(text)))
    }
}

/// The places in a pattern and the ranges of characters, with repetitions written out. The parser bounds the depth.
fn measure(hir: &Hir) -> (usize, usize) {
    match hir.kind() {
        HirKind::Literal(literal) => (literal.0.len(), literal.0.len()),
        HirKind::Class(Class::Unicode(class)) => (1, class.ranges().len()),
        HirKind::Repetition(repetition) => {
            let (width, ranges) = measure(&repetition.sub);
            let times = repetition.max.unwrap_or(repetition.min).max(1) as usize;
            (width.saturating_mul(times), ranges.saturating_mul(times))
        }
        HirKind::Capture(capture) => measure(&capture.sub),
        HirKind::Concat(parts) | HirKind::Alternation(parts) => parts
            .iter()
            .map(measure)
            .fold((0, 0), |sum, part| (part.0.saturating_add(sum.0), part.1.saturating_add(sum.1))),
        HirKind::Empty | HirKind::Look(_) | HirKind::Class(Class::Bytes(_)) => (1, 1),
    }
}
