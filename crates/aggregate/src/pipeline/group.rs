//! `GROUPBY`. Groups come out in the order of their first rows.

use indexmap::IndexMap;

use super::reduce::{Accumulator, Reducer};
use super::row::{Budget, Row};
use crate::error::Result;
use crate::value::Value;

pub(super) struct Grouping {
    columns: Vec<usize>,
    reducers: Vec<Reducer>,
    groups: IndexMap<Box<[Value]>, Box<[Accumulator]>>,
    /// The key that is being looked up, kept to spare an allocation for each row.
    key: Vec<Value>,
}

impl Grouping {
    pub fn new(columns: Vec<usize>, reducers: Vec<Reducer>) -> Self {
        Self { columns, reducers, groups: IndexMap::new(), key: Vec::new() }
    }

    /// A row with a list in a key column joins the group of each item, and with several lists, of each combination.
    pub fn add(&mut self, row: &Row, budget: &mut Budget) -> Result<()> {
        let Some(&column) = self.columns.get(self.key.len()) else { return self.add_to_group(row, budget) };
        let items = row.get(column).map(Value::items).filter(|items| !items.is_empty());
        for item in items.unwrap_or(&[Value::Null]) {
            self.key.push(item.clone());
            self.add(row, budget)?;
            self.key.pop();
        }
        Ok(())
    }

    fn add_to_group(&mut self, row: &Row, budget: &mut Budget) -> Result<()> {
        budget.work(row.size().saturating_mul(1 + self.reducers.len()))?;
        let place = match self.groups.get_index_of(&self.key[..]) {
            Some(place) => place,
            None => {
                budget.hold(self.group_size(&self.key))?;
                self.groups.insert_full(self.key[..].into(), self.reducers.iter().map(Reducer::start).collect()).0
            }
        };
        for accumulator in &mut self.groups[place] {
            accumulator.add(row, budget)?;
        }
        Ok(())
    }

    fn group_size(&self, key: &[Value]) -> usize {
        64 + self.reducers.len() * size_of::<Accumulator>() + key.iter().map(Value::size).sum::<usize>()
    }

    /// The rows are held in the budget, in place of the groups.
    pub fn finish(&mut self, budget: &mut Budget) -> Result<Vec<Row>> {
        let mut rows = Vec::with_capacity(self.groups.len());
        for (key, accumulators) in std::mem::take(&mut self.groups) {
            budget.release(self.group_size(&key));
            let mut row = Row::default();
            let results = accumulators.into_iter().map(|accumulator| accumulator.finish(budget));
            for (column, value) in key.into_iter().chain(results).enumerate() {
                row.set(column, value);
            }
            budget.hold(row.size())?;
            budget.work(row.size())?;
            rows.push(row);
        }
        Ok(rows)
    }
}
