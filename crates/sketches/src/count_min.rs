//! Count-min sketches.
//!
//! Each row has one counter for an item, which it shares with other items. So the least of them is the best estimate,
//! and is never too low.
//!
//! ```text
//! stored: width, depth, total, the counters row by row as one string (4 bytes each, little-endian)
//! ```

use ruddle_heap::Moves;
use ruddle_types::Extended;
use ruddle_types::excerpt::Excerpt;
use ruddle_types::extension::{Damaged, Extension, FieldReader, FieldWriter, Format};
use ruddle_types::murmur::murmur_32;

use crate::blocks::Blocks;
use crate::fields::{Digester, properties, redis_format};
use crate::{NoRoom, Room};

const FORMAT: Format = redis_format(b"CMSk-TYPE", 0);

/// A counter that has reached this stays there.
pub const SATURATED: u32 = u32::MAX;

/// A key that holds a sketch.
pub type CountMin = Extended<Sketch>;

/// The width and the depth of a table in which each row has its own hash. Neither is 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grid {
    pub width: usize,
    pub depth: usize,
}

impl Grid {
    /// The size of the table, unless that overflows or is 0.
    pub fn bytes(self, cell_bytes: usize) -> Option<usize> {
        self.width.checked_mul(self.depth)?.checked_mul(cell_bytes).filter(|&bytes| bytes > 0)
    }

    /// The index of an item's cell in each row.
    #[inline]
    pub fn cells(self, item: &[u8]) -> impl Iterator<Item = usize> {
        (0..self.depth).map(move |row| row * self.width + murmur_32(item, row as u32) as usize % self.width)
    }
}

#[derive(Clone)]
pub struct Sketch {
    grid: Grid,
    /// The sum of all increments.
    total: i64,
    counters: Blocks<u32>,
}

impl Sketch {
    pub fn new(grid: Grid, room: impl Room) -> Result<Self, NoRoom> {
        room.admits(0, grid.bytes(4).ok_or(NoRoom::TooLarge)?)?;
        Ok(Self { grid, total: 0, counters: Blocks::blank(grid.width * grid.depth) })
    }

    pub fn grid(&self) -> Grid {
        self.grid
    }

    pub fn total(&self) -> i64 {
        self.total
    }

    pub fn count(&self, item: &[u8]) -> u32 {
        self.grid.cells(item).map(|cell| self.counters[cell]).fold(SATURATED, u32::min)
    }

    /// Returns the item's new count. `increment` is not negative.
    pub fn add(&mut self, item: &[u8], increment: i64) -> u32 {
        self.total = self.total.saturating_add(increment);
        let (increment, mut least) = (u32::try_from(increment).unwrap_or(SATURATED), SATURATED);
        for cell in self.grid.cells(item) {
            let counter = &mut self.counters[cell];
            *counter = counter.saturating_add(increment);
            least = least.min(*counter);
        }
        least
    }

    /// The sum of sketches of this grid, each times its weight, unless a count would overflow or be negative.
    pub fn weighted_sum(grid: Grid, sources: &[(&Self, i64)]) -> Option<Self> {
        let sum = |term: &dyn Fn(&Self) -> i64| {
            sources.iter().try_fold(0i64, |sum, (source, weight)| sum.checked_add(term(source).checked_mul(*weight)?))
        };
        let total = sum(&|source| source.total).filter(|&total| total >= 0)?;
        let mut fits = true;
        let counters = Blocks::from_fn(grid.width * grid.depth, |cell| {
            let counter = sum(&|source| source.counters[cell].into()).and_then(|sum| u32::try_from(sum).ok());
            fits &= counter.is_some();
            counter.unwrap_or(0)
        });
        fits.then_some(Self { grid, total, counters })
    }
}

impl Extension for Sketch {
    const NAME: &str = "CMSk-TYPE";
    const PLURAL: &str = "count-min sketches";
    const READ_REQUEST: (&str, &[&str]) = ("cms.info", &[]);
    const FORMATS: &[Format] = &[FORMAT];

    fn load(_format: Format, fields: &mut dyn FieldReader) -> Result<Self, Damaged> {
        let grid = Grid { width: fields.unsigned()? as usize, depth: fields.unsigned()? as usize };
        let (total, bytes) = (i64::try_from(fields.unsigned()?).unwrap_or(i64::MAX), fields.string()?);
        if grid.bytes(4) != Some(bytes.len()) {
            return Err(Damaged("a count-min sketch is damaged"));
        }
        let counters = bytes.as_chunks().0;
        Ok(Self { grid, total, counters: Blocks::from_fn(counters.len(), |cell| u32::from_le_bytes(counters[cell])) })
    }

    fn format(&self) -> Format {
        FORMAT
    }

    fn save(&self, fields: &mut dyn FieldWriter) {
        for number in [self.grid.width as u64, self.grid.depth as u64, self.total as u64] {
            fields.unsigned(number);
        }
        fields.long_string(self.counters.len() * 4, &|range| self.counters.encode(range, |count| count.to_le_bytes()));
    }

    fn share(&self) -> Self {
        self.clone()
    }

    fn unshare(&mut self) {
        self.counters.unshare();
    }

    fn relocate(&mut self, part: usize, moves: &mut Moves) -> Option<usize> {
        self.counters.relocate(part, moves).then(|| part + 1)
    }

    fn heap_size(&self, _samples: usize) -> usize {
        self.counters.heap_size()
    }

    fn free_effort(&self) -> usize {
        self.counters.block_count()
    }

    fn is_exhausted(&self) -> bool {
        false
    }

    fn encoding(&self) -> &'static str {
        "raw"
    }

    fn digest(&self, add: &mut dyn FnMut(&[&[u8]])) {
        self.save(&mut Digester::new(add));
    }

    fn length(&self) -> usize {
        self.total as usize
    }

    fn excerpt(&self) -> Excerpt {
        let Grid { width, depth } = self.grid;
        properties([("count", self.total.to_string()), ("width", width.to_string()), ("depth", depth.to_string())])
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use proptest::prelude::*;

    use super::*;
    use crate::fields::tests::{digest, reloaded};

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(32))]

        #[test]
        fn it_never_counts_too_few_and_a_merge_equals_adding_again(
            (width, depth) in (prop_oneof![1..20usize, Just(3000)], 1..4usize),
            steps in prop::collection::vec((any::<u8>(), 0..1000i64, 0..2usize), 0..100),
        ) {
            let (grid, weights) = (Grid { width, depth }, [1, 3]);
            let mut whole = Sketch::new(grid, usize::MAX).unwrap();
            let (mut parts, mut model) = ([whole.clone(), whole.clone()], HashMap::new());
            for (item, increment, part) in steps {
                parts[part].add(&[item], increment);
                *model.entry(item).or_insert(0) += increment * weights[part];
                prop_assert_eq!(whole.add(&[item], increment * weights[part]), whole.count(&[item]));
            }
            prop_assert_eq!(whole.total, model.values().sum::<i64>());
            prop_assert!(model.iter().all(|(&item, &count)| (count..=whole.total).contains(&whole.count(&[item]).into())));
            let sum = Sketch::weighted_sum(grid, &[(&parts[0], weights[0]), (&parts[1], weights[1])]).unwrap();
            prop_assert_eq!(digest(&reloaded(&sum)), digest(&whole));
        }
    }
}
