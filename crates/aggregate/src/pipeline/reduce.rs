//! `REDUCE`: what each function keeps of a group's rows.

use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use indexmap::IndexSet;

use super::row::{Budget, Column, Row};
use super::sort::{Best, SortKey};
use crate::error::Result;
use crate::value::Value;

/// `COUNT_DISTINCTISH` keeps this many of the least hashes. It is exact below that, and then errs by about 3 %.
const SKETCH_HASHES: usize = 1024;

#[derive(Clone)]
pub(super) struct Reducer {
    pub function: Function,
    /// The column that it reads, if it reads just one.
    pub column: usize,
}

#[derive(Clone)]
pub(super) enum Function {
    Count,
    CountDistinct,
    CountDistinctish,
    Sum,
    Average,
    Deviation,
    /// The value that has this order beside all others.
    Extreme(Ordering),
    Quantile(f64),
    ToList,
    FirstValue(Option<SortKey>),
    RandomSample(usize),
    Collect(Arc<Collect>),
}

pub(super) struct Collect {
    /// The columns before the grouping, of which those to collect are shown.
    pub columns: Vec<Column>,
    pub is_distinct: bool,
    pub order: Vec<SortKey>,
    pub skip: usize,
    pub take: usize,
}

pub(super) struct Accumulator {
    column: usize,
    state: State,
    held_bytes: usize,
}

enum State {
    Count(usize),
    Distinct {
        values: Box<IndexSet<Value>>,
        is_listed: bool,
    },
    Sketch(BTreeSet<u64>),
    Sum {
        sum: f64,
        count: usize,
        is_averaged: bool,
    },
    /// By Welford's method, which loses no digits to a large mean.
    Deviation {
        count: usize,
        mean: f64,
        squares: f64,
    },
    Extreme(Ordering, Option<Value>),
    Quantile(f64, Vec<f64>),
    /// The value so far, and what it is ordered by.
    First(Option<SortKey>, Option<(Value, Value)>),
    Sample {
        most: usize,
        seen: usize,
        values: Vec<Value>,
    },
    Collect(Arc<Collect>, Best),
}

impl Reducer {
    pub fn start(&self) -> Accumulator {
        let state = match &self.function {
            Function::Count => State::Count(0),
            Function::CountDistinct => State::Distinct { values: Box::default(), is_listed: false },
            Function::ToList => State::Distinct { values: Box::default(), is_listed: true },
            Function::CountDistinctish => State::Sketch(BTreeSet::new()),
            Function::Sum => State::Sum { sum: 0.0, count: 0, is_averaged: false },
            Function::Average => State::Sum { sum: 0.0, count: 0, is_averaged: true },
            Function::Deviation => State::Deviation { count: 0, mean: 0.0, squares: 0.0 },
            Function::Extreme(order) => State::Extreme(*order, None),
            Function::Quantile(share) => State::Quantile(*share, Vec::new()),
            Function::FirstValue(key) => State::First(*key, None),
            Function::RandomSample(most) => State::Sample { most: *most, seen: 0, values: Vec::new() },
            Function::Collect(collect) => {
                let most = if collect.is_distinct { usize::MAX } else { collect.skip.saturating_add(collect.take) };
                State::Collect(collect.clone(), Best::new(most))
            }
        };
        Accumulator { column: self.column, state, held_bytes: 0 }
    }
}

impl Accumulator {
    pub fn add(&mut self, row: &Row, budget: &mut Budget) -> Result<()> {
        let value = row.get(self.column).filter(|value| !matches!(value, Value::Null));
        let items = value.map_or(&[][..], Value::items);
        let numbers = items.iter().filter_map(Value::to_number);
        let mut bytes = self.held_bytes;
        match &mut self.state {
            State::Count(count) => *count += 1,
            State::Distinct { values, is_listed } => {
                for item in if *is_listed { items } else { value.map_or(&[][..], std::slice::from_ref) } {
                    if values.insert(item.clone()) {
                        bytes += item.size() + 16;
                    }
                }
            }
            State::Sketch(hashes) => {
                hashes.extend(value.map(|value| BuildHasherDefault::<DefaultHasher>::new().hash_one(value)));
                if hashes.len() > SKETCH_HASHES {
                    hashes.pop_last();
                }
                bytes = hashes.len() * 16;
            }
            State::Sum { sum, count, .. } => {
                for number in numbers {
                    *sum += number;
                    *count += 1;
                }
            }
            State::Deviation { count, mean, squares } => {
                for number in numbers {
                    *count += 1;
                    let step = number - *mean;
                    *mean += step / *count as f64;
                    *squares += step * (number - *mean);
                }
            }
            State::Extreme(order, best) => {
                for item in items.iter().filter(|item| !item.as_number().is_some_and(f64::is_nan)) {
                    let spelled = item.to_number().filter(|_| matches!(item, Value::Text(_)));
                    let item = spelled.map_or_else(|| item.clone(), Value::Stored);
                    if best.as_ref().is_none_or(|best| item.cmp(best) == *order) {
                        bytes = item.size();
                        *best = Some(item);
                    }
                }
            }
            State::Quantile(_, all) => {
                all.extend(numbers.filter(|number| !number.is_nan()));
                bytes = all.capacity() * size_of::<f64>();
            }
            State::First(key, first) => {
                let by = key.and_then(|key| row.get(key.column)).unwrap_or(&Value::Null);
                let is_better = match (&*first, by) {
                    (None, _) => true,
                    (_, Value::Null) => false,
                    (Some((_, Value::Null)), _) => true,
                    (Some((_, best)), _) if key.is_some_and(|key| key.is_descending) => by > best,
                    (Some((_, best)), _) => by < best,
                };
                if is_better {
                    let value = value.cloned().unwrap_or(Value::Null);
                    bytes = value.size() + by.size();
                    *first = Some((value, by.clone()));
                }
            }
            State::Sample { most, seen, values } => {
                let Some(value) = value else { return Ok(()) };
                *seen += 1;
                if values.len() < *most {
                    bytes += value.size();
                    values.push(value.clone());
                } else if let Some(old) = values.get_mut(fastrand::usize(..*seen)) {
                    bytes = bytes + value.size() - old.size();
                    *old = value.clone();
                }
            }
            State::Collect(collect, best) => best.add(row.clone(), &collect.order, budget)?,
        }
        budget.release(self.held_bytes);
        self.held_bytes = bytes;
        budget.hold(bytes)
    }

    pub fn finish(self, budget: &mut Budget) -> Value {
        budget.release(self.held_bytes);
        match self.state {
            State::Count(count) => Value::Number(count as f64),
            State::Distinct { values, is_listed: true } => Value::list(values.into_iter().collect()),
            State::Distinct { values, is_listed: false } => Value::Number(values.len() as f64),
            State::Sketch(hashes) => Value::Number(match hashes.last() {
                Some(&last) if hashes.len() == SKETCH_HASHES => {
                    ((SKETCH_HASHES - 1) as f64 * (u64::MAX as f64 / last as f64)).round()
                }
                _ => hashes.len() as f64,
            }),
            State::Sum { sum, count, is_averaged } => Value::Number(if is_averaged { sum / count as f64 } else { sum }),
            State::Deviation { count: 0 | 1, .. } => Value::Number(0.0),
            State::Deviation { count, squares, .. } => Value::Number((squares / (count - 1) as f64).sqrt()),
            State::Extreme(_, best) => best.unwrap_or(Value::Null),
            State::Quantile(_, all) if all.is_empty() => Value::Number(f64::NAN),
            State::Quantile(share, mut all) => {
                let place = ((share * all.len() as f64).ceil() as usize).clamp(1, all.len()) - 1;
                Value::Number(*all.select_nth_unstable_by(place, f64::total_cmp).1)
            }
            State::First(_, first) => first.map_or(Value::Null, |(value, _)| value),
            State::Sample { values, .. } => Value::list(values),
            State::Collect(collect, best) => collect.entries(best.finish(&collect.order, budget), budget),
        }
    }
}

impl Collect {
    fn entries(&self, rows: Vec<Row>, budget: &mut Budget) -> Value {
        let mut entries = Vec::with_capacity(rows.len());
        for row in rows {
            budget.release(row.size());
            entries.push(Value::map(
                row.named(&self.columns).map(|(name, value)| (name.clone(), value.clone())).collect(),
            ));
        }
        if self.is_distinct {
            entries = entries.into_iter().collect::<IndexSet<_>>().into_iter().collect();
        }
        Value::list(entries.into_iter().skip(self.skip).take(self.take).collect())
    }
}
