//! What `VADD` and `VSIM` both take.

use std::ops::RangeInclusive;

use ruddle_engine::prelude::*;
use ruddle_hnsw::MAX_DIMENSION;
use ruddle_text::{parse_f64, parse_i64};

use crate::set::{Projection, VectorSet};

pub const BAD_VECTOR: Error = Error::new("ERR invalid vector specification");

const MOST_EF: usize = 1_000_000;

pub fn number_in(word: &[u8], range: RangeInclusive<usize>, error: Error) -> Result<usize> {
    parse_i64(word).and_then(|number| number.try_into().ok()).filter(|number| range.contains(number)).ok_or(error)
}

pub fn ef(word: &[u8]) -> Result<usize> {
    number_in(word, 1..=MOST_EF, Error::new("ERR invalid EF"))
}

/// A vector as a request gives it.
pub struct Given {
    pub values: Vec<f32>,
    /// The dimension after `REDUCE`.
    pub reduced: Option<usize>,
}

impl Given {
    /// Also returns the words after it.
    pub fn parse(words: Args<'_>, may_reduce: bool) -> Result<(Self, Args<'_>)> {
        let (reduced, words) = match words {
            [keyword, dimension, rest @ ..] if may_reduce && keyword.is("REDUCE") => {
                (Some(number_in(dimension, 1..=MAX_DIMENSION, BAD_VECTOR)?), rest)
            }
            _ => (None, words),
        };
        let (values, rest): (Vec<f32>, _) = match words {
            [keyword, blob, rest @ ..] if keyword.is("FP32") => match blob.as_chunks() {
                (floats, []) if (1..=MAX_DIMENSION).contains(&floats.len()) => {
                    (floats.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect(), rest)
                }
                _ => return Err(BAD_VECTOR),
            },
            [keyword, count, rest @ ..] if keyword.is("VALUES") => {
                let count = number_in(count, 1..=MAX_DIMENSION, BAD_VECTOR)?;
                let (numbers, rest) = rest.split_at_checked(count).ok_or(BAD_VECTOR)?;
                let values = numbers.iter().map(|number| parse_f64(number).map(|number| number as f32));
                (values.collect::<Option<_>>().ok_or(BAD_VECTOR)?, rest)
            }
            _ => return Err(BAD_VECTOR),
        };
        if reduced.is_some_and(|reduced| reduced > values.len()) {
            return Err(BAD_VECTOR);
        }
        Ok((Self { values, reduced }, rest))
    }

    pub fn projected(&self, projection: &Projection) -> Result<Vec<f32>> {
        let (given, expected) = (self.values.len(), projection.input());
        if given != expected {
            let text =
                format!("ERR Input dimension mismatch for projection - got {given} but projection expects {expected}");
            return Err(Error::text(text));
        }
        Ok(projection.apply(&self.values))
    }

    pub fn mismatch(&self, set: &VectorSet) -> Error {
        let (given, expected) = (self.values.len(), set.dimension());
        Error::text(format!("ERR Vector dimension mismatch - got {given} but set has {expected}"))
    }
}
