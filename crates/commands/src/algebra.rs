//! Union, intersection and difference, over sets and sorted sets alike. A member of a plain set has the score 1.

use foldhash::HashSet;
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use ruddle_engine::prelude::*;
use ruddle_types::set::Member;
use ruddle_types::{Entry, Set, SortedSet, Value};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    Union,
    Intersection,
    Difference,
}

/// How the scores that a member has in several operands become one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Aggregate {
    Sum,
    Min,
    Max,
    /// The sum of the weights alone.
    Count,
}

impl Aggregate {
    fn weigh(self, score: f64, weight: f64) -> f64 {
        if self == Self::Count { weight } else { score * weight }
    }

    fn combine(self, so_far: f64, next: f64) -> f64 {
        match self {
            Self::Sum | Self::Count => zero_if_nan(so_far + next),
            Self::Min if next < so_far => next,
            Self::Max if next > so_far => next,
            Self::Min | Self::Max => so_far,
        }
    }
}

/// Opposite infinities add up to 0, and so does an infinity with the weight 0.
fn zero_if_nan(score: f64) -> f64 {
    if score.is_nan() { 0.0 } else { score }
}

#[derive(Clone, Copy)]
enum Source<'a> {
    Missing,
    Set(&'a Set),
    SortedSet(&'a SortedSet),
}

#[derive(Clone, Copy)]
pub struct Operand<'a> {
    source: Source<'a>,
    pub weight: f64,
}

pub type Members<'a> = Box<dyn Iterator<Item = (Member<'a>, f64)> + 'a>;

impl<'a> Operand<'a> {
    pub fn of(entry: Option<&'a Entry>) -> Result<Self> {
        let source = match entry {
            None => Source::Missing,
            Some(entry) => match Set::of(entry) {
                Some(set) => Source::Set(set),
                None => Source::SortedSet(SortedSet::of(entry).ok_or(Error::WRONG_TYPE)?),
            },
        };
        Ok(Self { source, weight: 1.0 })
    }

    pub fn len(&self) -> usize {
        match self.source {
            Source::Missing => 0,
            Source::Set(set) => set.len(),
            Source::SortedSet(set) => set.len(),
        }
    }

    /// Whether all weighted scores are integers so small that a sum of `terms` such is never rounded.
    pub fn adds_exactly(self, aggregate: Aggregate, terms: usize) -> bool {
        let largest = (1_u64 << f64::MANTISSA_DIGITS) / terms as u64;
        let mut scores = self.members().map(|(_, score)| aggregate.weigh(score, self.weight));
        scores.all(|score| score.fract() == 0.0 && score.abs() <= largest as f64)
    }

    fn score(&self, member: &[u8]) -> Option<f64> {
        match self.source {
            Source::Missing => None,
            Source::Set(set) => set.contains(member).then_some(1.0),
            Source::SortedSet(set) => set.score(member),
        }
    }

    fn members(self) -> Members<'a> {
        match self.source {
            Source::Missing => Box::new(std::iter::empty()),
            Source::Set(set) => Box::new(set.iter().map(|member| (member, 1.0))),
            Source::SortedSet(set) => Box::new(set.iter().map(|(member, score)| (member.into(), score))),
        }
    }
}

impl Operation {
    /// The result for one operand or more. Scores combine from the smallest operand to the largest, as in Redis,
    /// which matters to their rounding.
    pub fn apply(self, mut operands: Vec<Operand<'_>>, aggregate: Aggregate) -> Members<'_> {
        if self != Self::Difference {
            operands.sort_by_key(Operand::len);
        }
        match self {
            Self::Union => union(&operands, aggregate),
            Self::Intersection => intersection(operands.remove(0), operands, aggregate),
            Self::Difference => difference(operands.remove(0), operands),
        }
    }
}

fn union<'a>(operands: &[Operand<'a>], aggregate: Aggregate) -> Members<'a> {
    let largest = operands.last().map_or(0, Operand::len);
    let mut scores = IndexMap::with_capacity_and_hasher(largest, RandomState::default());
    for operand in operands {
        for (member, score) in operand.members() {
            let score = zero_if_nan(aggregate.weigh(score, operand.weight));
            scores.entry(member).and_modify(|so_far| *so_far = aggregate.combine(*so_far, score)).or_insert(score);
        }
    }
    Box::new(scores.into_iter())
}

fn intersection<'a>(smallest: Operand<'a>, others: Vec<Operand<'a>>, aggregate: Aggregate) -> Members<'a> {
    Box::new(smallest.members().filter_map(move |(member, score)| {
        let mut score = zero_if_nan(aggregate.weigh(score, smallest.weight));
        for other in &others {
            score = aggregate.combine(score, aggregate.weigh(other.score(&member)?, other.weight));
        }
        Some((member, score))
    }))
}

/// Looking each member up in each other operand costs the product of their numbers. With many small operands it is
/// quicker to gather their members into one set first.
fn difference<'a>(first: Operand<'a>, others: Vec<Operand<'a>>) -> Members<'a> {
    let gathering = first.len() + others.iter().map(Operand::len).sum::<usize>();
    if first.len().saturating_mul(others.len()) / 2 <= gathering {
        return Box::new(
            first.members().filter(move |(member, _)| others.iter().all(|other| other.score(member).is_none())),
        );
    }
    let unwanted: HashSet<Member> = others.into_iter().flat_map(Operand::members).map(|(member, _)| member).collect();
    Box::new(first.members().filter(move |(member, _)| !unwanted.contains(member)))
}

/// The size of an intersection, counted no further than `limit`.
pub fn count_common(operands: Vec<Operand>, limit: usize) -> usize {
    Operation::Intersection.apply(operands, Aggregate::Count).take(limit).count()
}

/// The options of `SINTERCARD` and `ZINTERCARD`: how far to count.
pub fn parse_limit(mut options: Options) -> Result<usize> {
    let mut limit = 0;
    while let Some(keyword) = options.keyword() {
        match &*keyword {
            b"LIMIT" => limit = options.value()?.at_least(0, Error::new("ERR LIMIT can't be negative"))?,
            _ => return Err(Error::SYNTAX),
        }
    }
    Ok(if limit == 0 { usize::MAX } else { limit })
}
