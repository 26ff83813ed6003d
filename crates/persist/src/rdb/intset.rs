//! Intsets: how Redis packs small sets of integers.
//!
//! ```text
//! | bytes per number: 4 | numbers: 4 | the numbers, ascending |      all little-endian
//! ```

use super::signed_le;
use crate::Problem;
use crate::error::ensure;

const DAMAGED: &str = "an intset is damaged";

pub fn read(bytes: &[u8]) -> Result<Vec<i64>, Problem> {
    let (header, body) = bytes.split_at_checked(8).ok_or(Problem::Malformed(DAMAGED))?;
    let (width, count) = (signed_le(&header[..4]), signed_le(&header[4..]));
    ensure(matches!(width, 2 | 4 | 8) && width * count == body.len() as i64, DAMAGED)?;
    let numbers: Vec<i64> = match width {
        2 => body.as_chunks().0.iter().map(|&bytes| i16::from_le_bytes(bytes).into()).collect(),
        4 => body.as_chunks().0.iter().map(|&bytes| i32::from_le_bytes(bytes).into()).collect(),
        _ => body.as_chunks().0.iter().map(|&bytes| i64::from_le_bytes(bytes)).collect(),
    };
    ensure(numbers.is_sorted_by(|a, b| a < b), DAMAGED)?;
    Ok(numbers)
}

/// Packs numbers that are in ascending order.
pub fn pack(numbers: &[i64]) -> Vec<u8> {
    let width_of = |number: &i64| match number {
        -0x8000..0x8000 => 2,
        -0x8000_0000..0x8000_0000 => 4,
        _ => 8,
    };
    let width = numbers.first().into_iter().chain(numbers.last()).map(width_of).max().unwrap_or(2);
    let mut bytes = Vec::with_capacity(16 + width * numbers.len());
    bytes.extend([width as u32, numbers.len() as u32].into_iter().flat_map(u32::to_le_bytes));
    for number in numbers {
        // A copy of a fixed length is quicker, even though some of it is taken back.
        bytes.extend_from_slice(&number.to_le_bytes());
        bytes.truncate(bytes.len() - (8 - width));
    }
    bytes
}
