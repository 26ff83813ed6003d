//! Rows, and the time and memory that they may take.

use std::time::Instant;

use crate::error::{Error, Result};
use crate::value::{Text, Value};

#[derive(Clone, Debug)]
pub(super) struct Column {
    pub name: Text,
    pub is_shown: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Row {
    values: Vec<Option<Value>>,
    /// What `LOAD *` has found, which differs from one document to the next.
    others: Vec<(Text, Value)>,
    /// What some columns show in place of the values that steps see.
    displays: Vec<(usize, Value)>,
    size: usize,
}

impl Row {
    pub(super) fn get(&self, column: usize) -> Option<&Value> {
        self.values.get(column)?.as_ref()
    }

    pub fn set(&mut self, column: usize, value: Value) {
        if self.values.len() <= column {
            self.values.resize(column + 1, None);
        }
        self.displays.retain(|(other, _)| *other != column);
        self.size = self.size.saturating_add(value.size());
        self.size -= self.values[column].replace(value).map_or(0, |old| old.size());
    }

    /// Has a column show something else until it is next set.
    pub fn set_display(&mut self, column: usize, value: Value) {
        self.size += value.size();
        self.displays.push((column, value));
    }

    /// Adds a field for `LOAD *`. A column of the same name hides it.
    pub fn push_other(&mut self, name: &[u8], value: Value) {
        self.size += name.len() + size_of::<Text>() + value.size();
        self.others.push((name.into(), value));
    }

    pub(super) fn size(&self) -> usize {
        self.size.saturating_add(size_of::<Self>() + self.values.len() * size_of::<Value>())
    }

    pub(super) fn named<'a>(&'a self, columns: &'a [Column]) -> impl Iterator<Item = (&'a Text, &'a Value)> + Clone {
        let shown = columns.iter().enumerate().filter(|(_, column)| column.is_shown);
        shown.filter_map(|(place, column)| {
            let display = self.displays.iter().find(|(other, _)| *other == place).map(|(_, value)| value);
            Some((&column.name, display.or(self.get(place))?))
        })
    }

    /// The named fields, and then the others.
    pub(super) fn fields<'a>(&'a self, columns: &'a [Column]) -> impl Iterator<Item = (&'a Text, &'a Value)> + Clone {
        let named = self.named(columns);
        let taken = named.clone();
        let others = self.others.iter().filter(move |(name, _)| taken.clone().all(|(taken, _)| taken != name));
        named.chain(others.map(|(name, value)| (name, value)))
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub deadline: Option<Instant>,
    /// For the rows that sorts and groupings hold at one time.
    pub most_bytes: usize,
}

/// The work between two looks at the clock.
const STRIDE_BYTES: usize = 16 << 10;

pub(super) struct Budget {
    limits: Limits,
    held_bytes: usize,
    unchecked_bytes: usize,
}

impl Budget {
    pub fn new(limits: Limits, held_bytes: usize) -> Self {
        Self { limits, held_bytes, unchecked_bytes: 0 }
    }

    pub fn held_bytes(&self) -> usize {
        self.held_bytes
    }

    pub fn work(&mut self, bytes: usize) -> Result<()> {
        self.unchecked_bytes = self.unchecked_bytes.saturating_add(bytes);
        if self.unchecked_bytes < STRIDE_BYTES {
            return Ok(());
        }
        self.unchecked_bytes = 0;
        if self.limits.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            Err(Error::TimedOut)
        } else {
            Ok(())
        }
    }

    pub fn check_room(&self, bytes: usize) -> Result<()> {
        if self.held_bytes.saturating_add(bytes) > self.limits.most_bytes { Err(Error::TooLarge) } else { Ok(()) }
    }

    pub fn hold(&mut self, bytes: usize) -> Result<()> {
        self.check_room(bytes)?;
        self.held_bytes += bytes;
        Ok(())
    }

    pub fn release(&mut self, bytes: usize) {
        self.held_bytes -= bytes;
    }
}
