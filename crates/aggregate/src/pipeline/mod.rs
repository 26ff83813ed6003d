//! Steps that each pull rows from the one before.

mod clauses;
mod group;
mod plan;
mod reduce;
mod row;
mod sort;

use std::time::{Duration, Instant};
use std::vec;

use crate::error::Result;
use crate::expression::Expression;
use crate::value::Value;
pub use clauses::Clauses;
use group::Grouping;
pub use plan::{Given, Input, Inputs, Schema};
use row::Columns;
pub use row::{Budget, Limits, Row};
use sort::{Best, SortKey};

/// The matches of a query.
pub trait Source {
    /// The next match, with what `inputs` asks for.
    fn next(&mut self, inputs: &Inputs, budget: &mut Budget) -> Result<Option<Row>>;
}

pub struct Pipeline {
    inputs: Inputs,
    steps: Vec<Step>,
    /// Those of the rows that come out.
    columns: Columns,
    /// The first is that of the source.
    stages: Vec<Stage>,
    total: usize,
    held_bytes: usize,
    counts_all: bool,
    is_timed: bool,
}

/// What a step has done so far.
#[derive(Clone, Copy, Debug)]
pub struct Stage {
    pub kind: StageKind,
    pub rows: usize,
    /// With that of the steps before it.
    pub time: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StageKind {
    Load,
    Apply,
    Filter,
    Group,
    Sort,
    Limit,
}

enum Step {
    Apply(Bound, usize),
    Filter(Bound),
    Group(Grouping),
    Sort(Vec<SortKey>, usize),
    Limit {
        skip: usize,
        take: usize,
    },
    /// What a sort or a grouping becomes once it has read all its rows.
    Ready(vec::IntoIter<Row>),
}

/// An expression, with the column of each of its properties.
struct Bound(Expression, Vec<usize>);

impl Bound {
    fn evaluate(&self, row: &Row, budget: &mut Budget) -> Result<Value> {
        let (value, work) = self.0.evaluate_counting(&|place| row.get(self.1[place]).cloned())?;
        budget.work(work)?;
        Ok(value)
    }
}

impl Pipeline {
    pub fn inputs(&self) -> &Inputs {
        &self.inputs
    }

    /// The most rows that it will ask the source for.
    pub fn rows_needed(&self) -> usize {
        match self.steps.iter().find(|step| !matches!(step, Step::Apply(..))) {
            Some(Step::Limit { skip, take }) => skip.saturating_add(*take),
            _ => usize::MAX,
        }
    }

    /// Says how many rows the source has.
    pub fn set_total(&mut self, total: usize) {
        self.total = total;
    }

    /// Says that the source has fewer rows than it seemed to.
    pub fn discount(&mut self, rows: usize) {
        if !self.stages.iter().any(|stage| stage.kind == StageKind::Group) {
            self.total = self.total.saturating_sub(rows);
        }
    }

    /// The rows or groups that there would be without `LIMIT` and `MAX`. A row that no filter has seen yet counts.
    pub fn total(&self) -> usize {
        self.total
    }

    /// Has the rows beyond a `LIMIT` filtered too, so that the total is exact.
    pub fn count_all(&mut self) {
        self.counts_all = true;
    }

    pub fn measure_time(&mut self) {
        self.is_timed = true;
    }

    pub fn stages(&self) -> &[Stage] {
        &self.stages
    }

    /// The bytes of the rows that wait in a sort or a grouping.
    pub fn held_bytes(&self) -> usize {
        self.held_bytes
    }

    /// The names and values that a row shows.
    pub fn fields<'a>(&'a self, row: &'a Row) -> impl Iterator<Item = (&'a [u8], &'a Value)> + Clone {
        row.fields(&self.columns).map(|(name, value)| (&name[..], value))
    }

    /// Gives `take` up to `most` rows, and returns whether that was the end. After an error the pipeline is of no use.
    pub fn read(
        &mut self,
        source: &mut dyn Source,
        limits: Limits,
        most: usize,
        mut take: impl FnMut(&Self, Row) -> Result<()>,
    ) -> Result<bool> {
        let mut budget = Budget::new(limits, self.held_bytes);
        for _ in 0..most {
            let mut run = Run {
                source,
                inputs: &self.inputs,
                budget: &mut budget,
                stages: &mut self.stages,
                total: &mut self.total,
                counts_all: self.counts_all,
                is_timed: self.is_timed,
            };
            let row = run.next(&mut self.steps)?;
            self.held_bytes = budget.held_bytes();
            let Some(row) = row else { return Ok(true) };
            take(self, row)?;
        }
        Ok(false)
    }
}

struct Run<'a> {
    source: &'a mut dyn Source,
    inputs: &'a Inputs,
    budget: &'a mut Budget,
    stages: &'a mut [Stage],
    total: &'a mut usize,
    counts_all: bool,
    is_timed: bool,
}

impl Run<'_> {
    /// The next row of the last of these steps.
    fn next(&mut self, steps: &mut [Step]) -> Result<Option<Row>> {
        let start = self.is_timed.then(Instant::now);
        let row = match steps.split_last_mut() {
            Some((step, before)) => self.step(step, before)?,
            None => {
                let row = self.source.next(self.inputs, self.budget)?;
                self.budget.work(row.as_ref().map_or(0, Row::size))?;
                row
            }
        };
        let stage = &mut self.stages[steps.len()];
        stage.rows += usize::from(row.is_some());
        stage.time += start.map_or(Duration::ZERO, |start| start.elapsed());
        Ok(row)
    }

    fn step(&mut self, step: &mut Step, before: &mut [Step]) -> Result<Option<Row>> {
        match step {
            Step::Apply(expression, column) => {
                let Some(mut row) = self.next(before)? else { return Ok(None) };
                row.set(*column, expression.evaluate(&row, self.budget)?);
                self.budget.check_room(row.size())?;
                Ok(Some(row))
            }
            Step::Filter(condition) => {
                while let Some(row) = self.next(before)? {
                    if condition.evaluate(&row, self.budget)?.is_true() {
                        return Ok(Some(row));
                    }
                    *self.total = self.total.saturating_sub(1);
                }
                Ok(None)
            }
            Step::Limit { take: 0, .. } => {
                while self.counts_all && self.next(before)?.is_some() {}
                Ok(None)
            }
            Step::Limit { skip, take } => {
                while *skip > 0 && self.next(before)?.is_some() {
                    *skip -= 1;
                }
                *take -= 1;
                self.next(before)
            }
            Step::Sort(keys, most) => {
                let mut best = Best::new(*most);
                while let Some(row) = self.next(before)? {
                    best.add(row, keys, self.budget)?;
                }
                *step = Step::Ready(best.finish(keys, self.budget).into_iter());
                self.step(step, before)
            }
            Step::Group(grouping) => {
                while let Some(row) = self.next(before)? {
                    grouping.add(&row, self.budget)?;
                }
                let rows = grouping.finish(self.budget)?;
                *self.total = rows.len();
                *step = Step::Ready(rows.into_iter());
                self.step(step, before)
            }
            Step::Ready(rows) => {
                let Some(row) = rows.next() else { return Ok(None) };
                self.budget.release(row.size());
                self.budget.work(row.size())?;
                Ok(Some(row))
            }
        }
    }
}
