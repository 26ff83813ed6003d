//! The bound on the work that one command does in one document.
//!
//! `$..*..*..*` matches a value once for each way to reach it, and filters and unions multiply in the same way. So
//! work is counted, in steps of a few nanoseconds each, and may grow only in proportion to the document.

use std::cell::Cell;

use super::error::TooCostly;
use crate::document::Value;

const FREE_STEPS: usize = 4_000_000;
const STEPS_PER_BYTE: usize = 16;

pub struct Budget(Cell<usize>);

impl Budget {
    #[inline]
    pub fn of(root: Value) -> Self {
        Self(Cell::new(FREE_STEPS + STEPS_PER_BYTE * root.size()))
    }

    /// For what another server, or an earlier run, has already done.
    pub fn unlimited() -> Self {
        Self(Cell::new(usize::MAX))
    }

    #[inline]
    pub fn spend(&self, steps: usize) -> Result<(), TooCostly> {
        self.0.set(self.0.get().checked_sub(steps).ok_or(TooCostly)?);
        Ok(())
    }

    /// For writing a value out, or comparing all of it.
    #[inline]
    pub fn spend_on(&self, value: Value) -> Result<(), TooCostly> {
        self.spend(1 + value.size() / 8)
    }
}
