//! Keeps the first rows of an order, in memory for about twice as many.

use std::cmp::Ordering;

use super::row::{Budget, Row};
use crate::error::Result;
use crate::value::Value;

#[derive(Clone, Copy, Debug)]
pub(super) struct SortKey {
    pub column: usize,
    pub is_descending: bool,
}

/// A row without a value comes last in either direction.
pub(super) fn compare(keys: &[SortKey], a: &Row, b: &Row) -> Ordering {
    let by = |key: &SortKey| {
        let [a, b] = [a, b].map(|row| row.get(key.column).filter(|value| !matches!(value, Value::Null)));
        match (a, b) {
            (Some(a), Some(b)) if key.is_descending => b.cmp(a),
            (Some(a), Some(b)) => a.cmp(b),
            _ => a.is_none().cmp(&b.is_none()),
        }
    };
    keys.iter().map(by).find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
}

/// Equal rows keep the order in which they came.
pub(super) struct Best {
    rows: Vec<Row>,
    most: usize,
    /// Whether the first `most` rows are sorted, so that the last of them is the one to beat.
    is_cut: bool,
}

impl Best {
    pub fn new(most: usize) -> Self {
        Self { rows: Vec::new(), most, is_cut: false }
    }

    pub fn add(&mut self, row: Row, keys: &[SortKey], budget: &mut Budget) -> Result<()> {
        if self.most == 0 || self.is_cut && compare(keys, &row, &self.rows[self.most - 1]).is_ge() {
            return Ok(());
        }
        budget.hold(row.size())?;
        self.rows.push(row);
        if self.rows.len() / 2 >= self.most {
            self.cut(keys, budget);
        }
        Ok(())
    }

    /// The rows are still held in the budget.
    pub fn finish(mut self, keys: &[SortKey], budget: &mut Budget) -> Vec<Row> {
        self.cut(keys, budget);
        self.rows
    }

    fn cut(&mut self, keys: &[SortKey], budget: &mut Budget) {
        self.rows.sort_by(|a, b| compare(keys, a, b));
        for row in self.rows.drain(self.most.min(self.rows.len())..) {
            budget.release(row.size());
        }
        self.is_cut = true;
    }
}
