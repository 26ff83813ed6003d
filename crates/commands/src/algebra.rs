//! Union, intersection and difference, over sets and sorted sets alike. A member of a plain set has the score 1.

use foldhash::HashSet;
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use ruddle_engine::prelude::*;
use ruddle_types::lookahead::LOOKAHEAD;
use ruddle_types::set::Member;
use ruddle_types::{Entry, Set, SortedSet, Value};

/// An operand of this size is too large for the nearer caches.
const LARGE: usize = 4096;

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

/// At most [`LOOKAHEAD`] members, which are looked up together.
type Batch<'a> = Vec<(Member<'a>, f64)>;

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

    /// Keeps those of a batch for which `keep` says so. It gets a member's score so far, and the one that it has here.
    #[inline]
    fn retain(&self, batch: &mut Batch, mut keep: impl FnMut(&mut f64, Option<f64>) -> bool) {
        let names = batch.iter().map(|(member, _)| &**member);
        match self.source {
            Source::Missing => batch.retain_mut(|(_, score)| keep(score, None)),
            Source::Set(set) => {
                let mut found = set.contains_each(names).into_iter();
                batch.retain_mut(|(_, score)| keep(score, (found.next() == Some(true)).then_some(1.0)));
            }
            Source::SortedSet(set) => {
                if set.len() >= LARGE {
                    set.prefetch(names);
                }
                batch.retain_mut(|(member, score)| keep(score, set.score(member)));
            }
        }
    }

    /// As [`sift`], on its members.
    fn sift(self, refine: impl FnMut(&mut Batch<'a>) + 'a) -> Members<'a> {
        match self.source {
            Source::Set(set) => sift(set.iter().map(|member| (member, 1.0)), refine),
            _ => sift(self.members(), refine),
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

/// What `refine` leaves of the members, a batch at a time.
fn sift<'a>(
    mut members: impl Iterator<Item = (Member<'a>, f64)> + 'a,
    mut refine: impl FnMut(&mut Batch<'a>) + 'a,
) -> Members<'a> {
    let (mut batch, mut taken) = (Vec::with_capacity(LOOKAHEAD), 0);
    Box::new(std::iter::from_fn(move || {
        while taken == batch.len() {
            batch.clear();
            taken = 0;
            batch.extend(members.by_ref().take(LOOKAHEAD));
            if batch.is_empty() {
                return None;
            }
            refine(&mut batch);
        }
        taken += 1;
        Some(batch[taken - 1])
    }))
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

/// The members of a union, each with any one of its scores. A large operand is asked, and not copied into a map.
pub fn union_without_scores<'a>(mut operands: Vec<Operand<'a>>) -> Members<'a> {
    operands.sort_by_key(Operand::len);
    let lacks = |largest: Operand<'a>| move |batch: &mut Batch| largest.retain(batch, |_, own| own.is_none());
    let (largest, rest) = match operands[..] {
        [only] => return only.members(),
        [other, largest] if largest.len() >= LARGE => (largest, other.sift(lacks(largest))),
        [ref others @ .., largest] if largest.len() >= LARGE => {
            (largest, sift(union(others, Aggregate::Count), lacks(largest)))
        }
        _ => return union(&operands, Aggregate::Count),
    };
    Box::new(rest.chain(largest.members()))
}

fn intersection<'a>(smallest: Operand<'a>, others: Vec<Operand<'a>>, aggregate: Aggregate) -> Members<'a> {
    smallest.sift(move |batch| {
        for (_, score) in batch.iter_mut() {
            *score = zero_if_nan(aggregate.weigh(*score, smallest.weight));
        }
        for other in &others {
            other.retain(batch, |score, own| {
                let Some(own) = own else { return false };
                *score = aggregate.combine(*score, aggregate.weigh(own, other.weight));
                true
            });
            if batch.is_empty() {
                break;
            }
        }
    })
}

/// Looking each member up in each other operand costs the product of their numbers. With many small operands it is
/// quicker to gather their members into one set first.
fn difference<'a>(first: Operand<'a>, others: Vec<Operand<'a>>) -> Members<'a> {
    let gathering = first.len() + others.iter().map(Operand::len).sum::<usize>();
    if first.len().saturating_mul(others.len()) / 2 <= gathering {
        return first.sift(move |batch| {
            for other in &others {
                other.retain(batch, |_, own| own.is_none());
                if batch.is_empty() {
                    break;
                }
            }
        });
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

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use ruddle_config::Settings;
    use ruddle_types::Collection;

    use super::*;

    type Model = BTreeSet<Vec<u8>>;

    #[test]
    fn large_operands_give_what_plain_sets_do() {
        let names =
            |step: usize, len: usize| BTreeSet::from_iter((0..len).map(|n| format!("m{}", n * step).into_bytes()));
        let models = [names(2, LARGE + 7), names(3, LARGE + 50), names(5, 70)];
        let sets = models.each_ref().map(|model| {
            let mut set = Set::new(b"key");
            set.insert_all(&Vec::from_iter(model), Settings::default().set_limits());
            set
        });
        for picked in [&[0][..], &[0, 0], &[0, 1], &[1, 2], &[2, 1, 0]] {
            let operands =
                || picked.iter().map(|&at| Operand { source: Source::Set(&sets[at]), weight: 1.0 }).collect();
            let check = |members: Members, combine: fn(&Model, &Model) -> Model| {
                let expected =
                    picked[1..].iter().fold(models[picked[0]].clone(), |all, &at| combine(&all, &models[at]));
                let mut found = Vec::from_iter(members.map(|(member, _)| member.to_vec()));
                found.sort();
                assert!(found.iter().eq(&expected), "{picked:?}");
            };
            check(union_without_scores(operands()), |a, b| a | b);
            check(Operation::Intersection.apply(operands(), Aggregate::Count), |a, b| a & b);
            check(Operation::Difference.apply(operands(), Aggregate::Count), |a, b| a - b);
        }
    }
}
