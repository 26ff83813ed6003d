//! Gives each name a column, and finds what must be read of each document.
//!
//! All of that is read at once, whichever step asks for it, so a row never mixes two states of a document.

use std::cmp::Ordering;
use std::sync::Arc;
use std::time::Duration;

use super::clauses::{Clause, Clauses, Order, Reduction, read_order, without_at};
use super::group::Grouping;
use super::reduce::{Collect, Function, Reducer};
use super::row::Columns;
use super::sort::SortKey;
use super::{Bound, Pipeline, Stage, StageKind, Step};
use crate::error::{Error, Result, shown};
use crate::expression::{Expression, MATCHED_TERMS, Parameters};
use crate::value::Text;
use crate::words::{Words, bad};

const MOST_COLUMNS: usize = 4096;
const MOST_SAMPLED: usize = 1000;
/// What a last `SORTBY` keeps if nothing says otherwise.
const DEFAULT_SORTED: usize = 10;

/// What the documents have.
pub trait Schema {
    /// Whether a step may name this field although no `LOAD` does.
    fn offers(&self, name: &[u8], step: StageKind, loads_all: bool) -> bool;
}

/// A column that the source fills unasked, such as a distance. These are the first columns, in their order.
pub struct Given<'a> {
    pub name: &'a [u8],
    pub is_shown: bool,
}

#[derive(Debug, Default)]
pub struct Inputs {
    pub fields: Vec<Input>,
    /// `LOAD *`, for [`Row::push_other`](super::Row::push_other).
    pub loads_all: bool,
}

#[derive(Debug)]
pub struct Input {
    pub field: Text,
    pub column: usize,
    /// Whether a `LOAD` names it, and not just another step.
    pub is_requested: bool,
}

impl Clauses<'_> {
    pub fn plan(&self, given: &[Given], schema: &dyn Schema, parameters: Parameters) -> Result<Pipeline> {
        let mut planner = Planner {
            schema,
            parameters,
            columns: Columns::default(),
            inputs: Inputs { fields: Vec::new(), loads_all: self.loads_all },
            is_grouped: false,
            sorted_by_default: if self.sorts_all { usize::MAX } else { DEFAULT_SORTED },
        };
        for given in given {
            planner.columns.push(given.name, given.is_shown);
        }
        let (mut steps, mut kinds) = (Vec::new(), vec![StageKind::Load]);
        for (place, clause) in self.list.iter().enumerate() {
            if let Some((kind, step)) = planner.step(clause, &self.list[place + 1..])? {
                kinds.push(kind);
                steps.push(step);
            }
        }
        // A limit of nothing is a request for the count.
        let counts_all = steps.iter().any(|step| matches!(step, Step::Limit { take: 0, .. }));
        Ok(Pipeline {
            inputs: planner.inputs,
            steps,
            columns: planner.columns,
            stages: kinds.into_iter().map(|kind| Stage { kind, rows: 0, time: Duration::ZERO }).collect(),
            total: 0,
            held_bytes: 0,
            counts_all,
            is_timed: false,
        })
    }
}

struct Planner<'a> {
    schema: &'a dyn Schema,
    parameters: Parameters<'a>,
    columns: Columns,
    inputs: Inputs,
    is_grouped: bool,
    sorted_by_default: usize,
}

impl Planner<'_> {
    fn step(&mut self, clause: &Clause, later: &[Clause]) -> Result<Option<(StageKind, Step)>> {
        Ok(Some(match clause {
            Clause::Load(fields) => {
                for (field, name) in fields {
                    match self.columns.find(name) {
                        Some(column) => self.columns.list[column].is_shown = true,
                        None => _ = self.load(field, name, true)?,
                    }
                }
                return Ok(None);
            }
            Clause::Apply { expression, name } => {
                let expression = self.bind(expression, StageKind::Apply)?;
                let column = self.columns.find(name).map_or_else(|| self.add(name), Ok)?;
                self.columns.list[column].is_shown = true;
                (StageKind::Apply, Step::Apply(expression, column))
            }
            Clause::Filter(expression) => (StageKind::Filter, Step::Filter(self.bind(expression, StageKind::Filter)?)),
            Clause::Group { keys, reductions } => (StageKind::Group, Step::Group(self.group(keys, reductions)?)),
            Clause::Sort { keys, most } => {
                let kept = rows_to_keep(*most, later).unwrap_or(self.sorted_by_default);
                (StageKind::Sort, Step::Sort(self.order(keys)?, kept))
            }
            Clause::Limit { skip, take } => (StageKind::Limit, Step::Limit { skip: *skip, take: *take }),
        }))
    }

    fn add(&mut self, name: &[u8]) -> Result<usize> {
        if self.columns.list.len() >= MOST_COLUMNS {
            return Err(Error::invalid(format!("A pipeline has at most {MOST_COLUMNS} properties")));
        }
        Ok(self.columns.push(name, name != MATCHED_TERMS))
    }

    fn load(&mut self, field: &[u8], name: &[u8], is_requested: bool) -> Result<usize> {
        let column = self.add(name)?;
        self.inputs.fields.push(Input { field: field.into(), column, is_requested });
        Ok(column)
    }

    fn column(&mut self, name: &[u8], step: StageKind) -> Result<usize> {
        match self.columns.find(name) {
            Some(column) => Ok(column),
            None if !self.is_grouped && self.schema.offers(name, step, self.inputs.loads_all) => {
                self.load(name, name, false)
            }
            None => Err(Error::invalid(format!("Property `{}` not loaded nor in pipeline", shown(name)))),
        }
    }

    fn bind(&mut self, text: &[u8], step: StageKind) -> Result<Bound> {
        let expression = Expression::parse_with(text, self.parameters)?;
        let columns = expression.properties().iter().map(|name| self.column(name, step)).collect::<Result<_>>()?;
        Ok(Bound(expression, columns))
    }

    fn order(&mut self, keys: &[Order]) -> Result<Vec<SortKey>> {
        let key = |key: &Order| {
            Ok(SortKey { column: self.column(key.name, StageKind::Sort)?, is_descending: key.is_descending })
        };
        keys.iter().map(key).collect()
    }

    fn group(&mut self, keys: &[&[u8]], reductions: &[Reduction]) -> Result<Grouping> {
        let columns = keys.iter().map(|key| self.column(key, StageKind::Group)).collect::<Result<_>>()?;
        let reducers = reductions.iter().map(|reduction| self.reducer(reduction)).collect::<Result<_>>()?;
        self.columns = Columns::default();
        self.is_grouped = true;
        for name in keys.iter().map(|key| key.to_vec()).chain(reductions.iter().map(result_name)) {
            if self.columns.find(&name).is_some() {
                return Err(Error::invalid(format!("Property `{}` specified more than once", shown(&name))));
            }
            self.add(&name)?;
        }
        Ok(Grouping::new(columns, reducers))
    }

    fn argument(&mut self, words: &mut Words, function: &str) -> Result<usize> {
        self.column(without_at(words.value(function)?), StageKind::Group)
    }

    fn reducer(&mut self, reduction: &Reduction) -> Result<Reducer> {
        let name = &shown(reduction.function).to_ascii_uppercase()[..];
        let mut words = reduction.arguments;
        let field = words.take().map(without_at);
        let function = match name {
            "COUNT" if field.is_none() => return Ok(Reducer { function: Function::Count, column: 0 }),
            "COUNT" => return Err(Error::invalid("Count accepts 0 values only")),
            "COLLECT" => return Ok(Reducer { function: self.collect(reduction.arguments)?, column: 0 }),
            "COUNT_DISTINCT" => Function::CountDistinct,
            "COUNT_DISTINCTISH" => Function::CountDistinctish,
            "SUM" => Function::Sum,
            "AVG" => Function::Average,
            "STDDEV" => Function::Deviation,
            "MIN" => Function::Extreme(Ordering::Less),
            "MAX" => Function::Extreme(Ordering::Greater),
            "TOLIST" => Function::ToList,
            "QUANTILE" => match words.number(name)? {
                share @ 0.0..=1.0 => Function::Quantile(share),
                _ => return Err(Error::invalid("Percentage must be between 0.0 and 1.0")),
            },
            "RANDOM_SAMPLE" => match words.count(name)? {
                most @ 0..=MOST_SAMPLED => Function::RandomSample(most),
                _ => return Err(Error::invalid("Sample size too large")),
            },
            "FIRST_VALUE" if words.accept("by") => {
                let column = self.argument(&mut words, name)?;
                Function::FirstValue(Some(SortKey {
                    column,
                    is_descending: !words.accept("asc") && words.accept("desc"),
                }))
            }
            "FIRST_VALUE" => Function::FirstValue(None),
            _ => return Err(Error::invalid(format!("No such reducer `{}`", shown(reduction.function)))),
        };
        expect_end(words, name)?;
        let field = field.ok_or_else(|| bad(name, "Expected an argument, but none provided"))?;
        Ok(Reducer { function, column: self.column(field, StageKind::Group)? })
    }

    fn collect(&mut self, mut words: Words) -> Result<Function> {
        if !words.accept("fields") {
            return Err(bad("COLLECT", "FIELDS must come first"));
        }
        let mut fields = if words.accept("*") { Words(&[b"*"]) } else { words.counted("FIELDS")? };
        let takes_all = fields.accept("*");
        let mut chosen = Vec::new();
        while fields.peek().is_some() {
            chosen.push(self.argument(&mut fields, "FIELDS")?);
        }
        let mut columns = self.columns.list.clone();
        for column in &mut columns {
            column.is_shown &= takes_all;
        }
        for place in chosen {
            columns[place].is_shown = true;
        }
        let mut collect = Collect { columns, is_distinct: false, order: Vec::new(), skip: 0, take: usize::MAX };
        loop {
            if words.accept("distinct") {
                collect.is_distinct = true;
            } else if words.accept("sortby") {
                collect.order = self.order(&read_order(&mut words)?)?;
            } else if words.accept("limit") {
                (collect.skip, collect.take) = (words.count("LIMIT")?, words.count("LIMIT")?);
            } else {
                expect_end(words, "COLLECT")?;
                return Ok(Function::Collect(Arc::new(collect)));
            }
        }
    }
}

fn expect_end(words: Words, function: &str) -> Result<()> {
    words.peek().map_or(Ok(()), |word| Err(bad(function, &format!("Unknown argument `{}`", shown(word)))))
}

fn result_name(reduction: &Reduction) -> Vec<u8> {
    if let Some(name) = reduction.name {
        return name.to_vec();
    }
    let arguments: Vec<_> = reduction.arguments.0.iter().map(|word| without_at(word)).collect();
    [b"__generated_alias", reduction.function, &arguments.join(&b',')].concat().to_ascii_lowercase()
}

/// A sort keeps no more rows than the steps after it can use.
fn rows_to_keep(most: Option<usize>, later: &[Clause]) -> Option<usize> {
    let mut is_filtered = false;
    for clause in later {
        match *clause {
            Clause::Filter(_) => is_filtered = true,
            Clause::Limit { skip, take } if !is_filtered => {
                return Some(skip.saturating_add(take).min(most.unwrap_or(usize::MAX)));
            }
            Clause::Limit { .. } | Clause::Group { .. } => return most.or(Some(usize::MAX)),
            _ => {}
        }
    }
    most
}
