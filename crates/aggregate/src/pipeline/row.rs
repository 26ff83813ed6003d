//! Rows, and the time and memory that they may take.

use std::collections::HashMap;
use std::time::Instant;

use crate::error::{Error, Result};
use crate::value::{Text, Value};

#[derive(Clone, Debug)]
pub(super) struct Column {
    pub name: Text,
    pub is_shown: bool,
}

#[derive(Default)]
pub(super) struct Columns {
    pub list: Vec<Column>,
    places: HashMap<Text, usize>,
}

impl Columns {
    pub fn find(&self, name: &[u8]) -> Option<usize> {
        self.places.get(name).copied()
    }

    pub fn push(&mut self, name: &[u8], is_shown: bool) -> usize {
        let (name, place) = (Text::from(name), self.list.len());
        self.places.entry(name.clone()).or_insert(place);
        self.list.push(Column { name, is_shown });
        place
    }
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
    pub(super) fn fields<'a>(&'a self, columns: &'a Columns) -> impl Iterator<Item = (&'a Text, &'a Value)> + Clone {
        let is_shown = move |place: usize| columns.list[place].is_shown && self.get(place).is_some();
        let others = self.others.iter().filter(move |(name, _)| !columns.find(name).is_some_and(is_shown));
        self.named(&columns.list).chain(others.map(|(name, value)| (name, value)))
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
/// What looking for a field counts as, whether it is found or not.
const LOOKUP_BYTES: usize = 512;

/// What is left of the [`Limits`].
pub struct Budget {
    limits: Limits,
    held_bytes: usize,
    unchecked_bytes: usize,
}

impl Budget {
    pub(super) fn new(limits: Limits, held_bytes: usize) -> Self {
        Self { limits, held_bytes, unchecked_bytes: 0 }
    }

    pub(super) fn held_bytes(&self) -> usize {
        self.held_bytes
    }

    pub(super) fn work(&mut self, bytes: usize) -> Result<()> {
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

    pub(super) fn check_room(&self, bytes: usize) -> Result<()> {
        if self.held_bytes.saturating_add(bytes) > self.limits.most_bytes { Err(Error::TooLarge) } else { Ok(()) }
    }

    /// A source calls this after each field that it has looked for, since a request can name a large one many times.
    pub fn check_loading(&mut self, row: &Row) -> Result<()> {
        self.work(LOOKUP_BYTES)?;
        self.check_room(row.size())
    }

    pub(super) fn hold(&mut self, bytes: usize) -> Result<()> {
        self.check_room(bytes)?;
        self.held_bytes += bytes;
        Ok(())
    }

    pub(super) fn release(&mut self, bytes: usize) {
        self.held_bytes -= bytes;
    }
}
