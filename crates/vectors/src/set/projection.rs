//! `REDUCE`: multiplying each vector with a matrix that has fewer rows than columns.
//!
//! Redis 8.8 takes the first rows of a Hadamard matrix, where a cell is negative if its row and column share an odd
//! number of bits. That matrix need not be stored. A file may bring any other, which is then kept.
//!
//! Each sum is added up column by column. A fast Walsh-Hadamard transform would round otherwise than Redis does, and a
//! replica would then hold other vectors than its primary.

use std::ops::Range;

use ruddle_hnsw::{MAX_DIMENSION, Rows};

/// Every file and `DUMP` holds the whole matrix, at four bytes a cell.
const MOST_CELLS: usize = 1 << 25;

#[derive(Clone)]
pub struct Projection {
    input: usize,
    output: usize,
    /// Absent for the Hadamard matrix.
    pub(super) matrix: Option<Rows<f32>>,
}

impl Projection {
    pub fn hadamard(input: usize, output: usize) -> Self {
        Self { input, output, matrix: None }
    }

    pub fn is_too_large(&self) -> bool {
        self.input * self.output > MOST_CELLS
    }

    /// From little-endian cells, row by row.
    pub fn from_bytes(input: usize, output: usize, bytes: &[u8]) -> Option<Self> {
        if !(1..=MAX_DIMENSION).contains(&input) || bytes.len() != input * output * 4 {
            return None;
        }
        let mut projection = Self::hadamard(input, output);
        let rows = || bytes.chunks(input * 4).enumerate();
        if rows().any(|(row, cells)| cells != projection.bytes(row * input * 4..(row + 1) * input * 4)) {
            let matrix = projection.matrix.insert(Rows::new(input, 64 << 10));
            for (_, cells) in rows() {
                for (cell, &bytes) in matrix.push().iter_mut().zip(cells.as_chunks().0) {
                    *cell = f32::from_le_bytes(bytes);
                }
            }
        }
        Some(projection)
    }

    pub fn input(&self) -> usize {
        self.input
    }

    pub fn byte_len(&self) -> usize {
        self.input * self.output * 4
    }

    /// A part of what [`Self::from_bytes`] takes.
    pub fn bytes(&self, range: Range<usize>) -> Vec<u8> {
        let scale = self.scale();
        let cell = |row: usize, column: usize| match &self.matrix {
            Some(matrix) => matrix.get(row as u32)[column],
            None if (row & column).count_ones() % 2 == 1 => -scale,
            None => scale,
        };
        let cells = (range.start / 4..range.end.div_ceil(4)).map(|at| cell(at / self.input, at % self.input));
        cells.flat_map(f32::to_le_bytes).skip(range.start % 4).take(range.len()).collect()
    }

    fn scale(&self) -> f32 {
        1.0 / (self.input as f32).sqrt()
    }

    pub fn apply(&self, values: &[f32]) -> Vec<f32> {
        if let Some(matrix) = &self.matrix {
            let product = |row| matrix.get(row).iter().zip(values).fold(0.0, |sum, (cell, value)| sum + cell * value);
            return (0..matrix.len()).map(product).collect();
        }
        let (mut sums, scale) = (vec![0.0; self.output], self.scale());
        let mut terms = vec![0.0; self.output.next_power_of_two()];
        for (column, value) in values.iter().enumerate() {
            // The second half of a column is its first half, or the opposite of that.
            terms[0] = value * scale;
            for half in (0..terms.len().ilog2()).map(|step| 1 << step) {
                let (first, second) = terms.split_at_mut(half);
                let sign = if column & half == 0 { 1.0 } else { -1.0 };
                second.iter_mut().zip(first).for_each(|(term, earlier)| *term = sign * *earlier);
            }
            sums.iter_mut().zip(&terms).for_each(|(sum, term)| *sum += term);
        }
        sums
    }
}
