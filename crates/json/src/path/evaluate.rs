//! Finding the values that a path matches.

use std::cmp::Ordering;
use std::sync::OnceLock;

use smallvec::SmallVec;

use super::Location;
use super::budget::Budget;
use super::error::TooCostly;
use super::pattern::Pattern;
use super::syntax::{Comparison, Condition, Filter, Step, Term};
use crate::document::{Container, MOST_STORED_DEPTH, Text, Value};

/// A walk goes at most as deep as its document. But each filter may start another, so their sum needs a bound too.
const MOST_RECURSION: usize = MOST_STORED_DEPTH + 64;

/// Finding an item may scan a run.
const STEPS_PER_LOOKUP: usize = 4;

pub enum Stop {
    /// The visitor has seen enough.
    Done,
    TooCostly,
}

impl From<TooCostly> for Stop {
    fn from(_: TooCostly) -> Self {
        Self::TooCostly
    }
}

pub type Flow<T = ()> = Result<T, Stop>;

/// It is given each match, and the positions that lead there.
type Visit<'v, 'a> = &'v mut dyn FnMut(Value<'a>, &[u32]) -> Flow;

pub struct Walk<'a, 'b> {
    root: Value<'a>,
    budget: &'b Budget,
    location: Location,
    /// The last pattern that came from the document, with its source.
    pattern: Option<Box<(Vec<u8>, Pattern)>>,
    filters: usize,
}

impl<'a, 'b> Walk<'a, 'b> {
    #[inline]
    pub fn new(root: Value<'a>, budget: &'b Budget) -> Self {
        Self { root, budget, location: Location::new(), pattern: None, filters: 0 }
    }

    pub fn steps(&mut self, steps: &[Step], value: Value<'a>, visit: Visit<'_, 'a>) -> Flow {
        self.budget.spend(1)?;
        let Some((step, rest)) = steps.split_first() else { return visit(value, &self.location) };
        let Some(container) = value.container() else { return Ok(()) };
        let is_array = matches!(value, Value::Array(_));
        match step {
            Step::Member(name) => self.member(rest, container, name, visit),
            Step::Members(names) => names.iter().try_for_each(|name| self.member(rest, container, name, visit)),
            Step::Index(index) if is_array => self.index(rest, container, *index, visit),
            Step::Indexes(indexes) if is_array => {
                indexes.iter().try_for_each(|index| self.index(rest, container, *index, visit))
            }
            Step::Slice(slice) if is_array => {
                let range = position_of(slice.start, container.len())..position_of(slice.end, container.len());
                if slice.stride > 1 {
                    return range
                        .step_by(slice.stride)
                        .try_for_each(|at| self.index(rest, container, at as i64, visit));
                }
                let mut items = range.clone().zip(container.items_from(range.start));
                items.try_for_each(|(position, (_, child))| self.child(rest, position, child, visit))
            }
            Step::Index(_) | Step::Indexes(_) | Step::Slice(_) => Ok(()),
            Step::Children => self.children(rest, container, visit),
            Step::Descendants => {
                self.steps(rest, value, visit)?;
                self.children(steps, container, visit)
            }
            Step::Filter(filter) => {
                for (position, child) in container.values().enumerate() {
                    if self.holds(filter, child)? {
                        self.child(rest, position, child, visit)?;
                    }
                }
                Ok(())
            }
        }
    }

    #[inline]
    fn child(&mut self, steps: &[Step], position: usize, child: Value<'a>, visit: Visit<'_, 'a>) -> Flow {
        if self.location.len() + 2 * self.filters >= MOST_RECURSION {
            return Err(Stop::TooCostly);
        }
        self.location.push(position as u32);
        let flow = self.steps(steps, child, visit);
        self.location.pop();
        flow
    }

    fn children(&mut self, steps: &[Step], container: Container<'a>, visit: Visit<'_, 'a>) -> Flow {
        for (position, child) in container.values().enumerate() {
            self.child(steps, position, child, visit)?;
        }
        Ok(())
    }

    #[inline]
    fn member(&mut self, steps: &[Step], object: Container<'a>, name: &[u8], visit: Visit<'_, 'a>) -> Flow {
        self.budget.spend(STEPS_PER_LOOKUP + name.len() / 32)?;
        object.find(name).map_or(Ok(()), |(position, child)| self.child(steps, position, child, visit))
    }

    fn index(&mut self, steps: &[Step], array: Container<'a>, index: i64, visit: Visit<'_, 'a>) -> Flow {
        self.budget.spend(STEPS_PER_LOOKUP)?;
        let position = position_of(index, array.len());
        array.get(position).map_or(Ok(()), |child| self.child(steps, position, child, visit))
    }

    fn holds(&mut self, filter: &Filter, current: Value<'a>) -> Flow<bool> {
        self.filters += 1;
        let mut holds = false;
        for conditions in &filter.alternatives {
            for condition in conditions {
                holds = self.is_met(condition, current)?;
                if !holds {
                    break;
                }
            }
            if holds {
                break;
            }
        }
        self.filters -= 1;
        Ok(holds)
    }

    /// A term may have several values. A comparison holds if it does for any pair, and `!=` if `==` holds for none.
    fn is_met(&mut self, condition: &Condition, current: Value<'a>) -> Flow<bool> {
        self.budget.spend(1)?;
        let budget = self.budget;
        match condition {
            Condition::Group(filter) => self.holds(filter, current),
            Condition::Exists(term) => self.any(term, current, &mut |_| Ok(true)),
            Condition::Compare(left, comparison, right) => {
                let right = self.values(right, current)?;
                let is_any = self.any(left, current, &mut |left| {
                    for &right in &right {
                        budget.spend_on(if left.size() < right.size() { left } else { right })?;
                        if compare(left, *comparison, right) {
                            return Ok(true);
                        }
                    }
                    Ok(false)
                })?;
                Ok(is_any != (*comparison == Comparison::NotEqual))
            }
            Condition::Matches(left, right, compiled) => {
                let sources = self.values(right, current)?;
                let compiled = matches!(right, Term::String(_)).then_some(compiled);
                for text in self.values(left, current)? {
                    for &source in &sources {
                        budget.spend(1)?;
                        if let (Value::String(text), Value::String(source)) = (text, source)
                            && self.pattern(source, compiled)?.is_match(&text.bytes(), budget)?
                        {
                            return Ok(true);
                        }
                    }
                }
                Ok(false)
            }
        }
    }

    fn pattern<'p>(&'p mut self, source: Text, compiled: Option<&'p OnceLock<Pattern>>) -> Flow<&'p Pattern> {
        if let Some(pattern) = compiled.and_then(OnceLock::get) {
            return Ok(pattern);
        }
        self.budget.spend(source.len() / 32)?;
        let source = source.bytes();
        if let Some(compiled) = compiled {
            let pattern = Pattern::compile(&source, self.budget)?;
            return Ok(compiled.get_or_init(|| pattern));
        }
        let last = match self.pattern.take().filter(|last| last.0 == *source) {
            Some(last) => last,
            None => Box::new((source.to_vec(), Pattern::compile(&source, self.budget)?)),
        };
        Ok(&self.pattern.insert(last).1)
    }

    fn values<'t>(&mut self, term: &'t Term, current: Value<'a>) -> Flow<SmallVec<[Value<'t>; 2]>>
    where
        'a: 't,
    {
        let (mut values, budget) = (SmallVec::new(), self.budget);
        self.any(term, current, &mut |value| {
            // The list takes memory too.
            budget.spend(STEPS_PER_LOOKUP)?;
            values.push(value);
            Ok(false)
        })?;
        Ok(values)
    }

    fn any<'t>(
        &mut self,
        term: &'t Term,
        current: Value<'a>,
        test: &mut dyn FnMut(Value<'t>) -> Flow<bool>,
    ) -> Flow<bool>
    where
        'a: 't,
    {
        let (steps, start) = match term {
            Term::Null => return test(Value::Null),
            Term::Bool(value) => return test(Value::Bool(*value)),
            Term::Number(number) => return test(Value::Number(*number)),
            Term::String(text) => return test(Value::String(Text::of(text))),
            Term::Relative(steps) => (steps, current),
            Term::Absolute(steps) => (steps, self.root),
        };
        match self.steps(steps, start, &mut |value, _| if test(value)? { Err(Stop::Done) } else { Ok(()) }) {
            Ok(()) => Ok(false),
            Err(Stop::Done) => Ok(true),
            Err(stop) => Err(stop),
        }
    }
}

/// A negative index counts from the end. As in Redis, one that lies before the start means the start.
pub fn position_of(index: i64, len: usize) -> usize {
    if index < 0 { len.saturating_sub(index.unsigned_abs() as usize) } else { len.min(index as usize) }
}

/// For `!=` it tells whether the values are equal.
fn compare(left: Value, comparison: Comparison, right: Value) -> bool {
    let order = match (left, right) {
        (Value::Null, Value::Null) => Some(Ordering::Equal),
        (Value::Bool(left), Value::Bool(right)) => Some(left.cmp(&right)),
        (Value::Number(left), Value::Number(right)) => left.compare(right),
        (Value::String(left), Value::String(right)) => {
            let ([left, left_tail], [right, right_tail]) = (left.pieces(), right.pieces());
            Some(left.iter().chain(left_tail).cmp(right.iter().chain(right_tail)))
        }
        _ => None,
    };
    match comparison {
        Comparison::Equal | Comparison::NotEqual => order.map_or_else(|| left == right, Ordering::is_eq),
        Comparison::Less => order.is_some_and(Ordering::is_lt),
        Comparison::LessOrEqual => order.is_some_and(Ordering::is_le),
        Comparison::Greater => order.is_some_and(Ordering::is_gt),
        Comparison::GreaterOrEqual => order.is_some_and(Ordering::is_ge),
    }
}
