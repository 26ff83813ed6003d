//! The values that Redis holds as numbers. That shows in its files, and in the last digits of a sum.

use ruddle_text::{DoubleText, LongDouble, parse_f64, parse_i64};

/// Redis keeps two bits of each word for itself.
pub fn as_integer(value: &[u8]) -> Option<i64> {
    parse_i64(value).filter(|number| (-1 << 61..1 << 61).contains(number))
}

/// A value is held as a double if that prints as the same text, and does not need its lowest two bits.
pub fn as_double(value: &[u8]) -> Option<f64> {
    if value.len() > 32 || !value.contains(&b'.') {
        return None;
    }
    parse_f64(value).filter(|&number| number.to_bits() & 3 == 0 && double_text(number) == value)
}

/// A whole number keeps its point, so that it stays apart from the integer.
pub fn double_text(number: f64) -> Vec<u8> {
    let mut text = DoubleText::new(number).as_bytes().to_vec();
    if text.iter().all(|&byte| byte == b'-' || byte.is_ascii_digit()) {
        text.extend_from_slice(b".0");
    }
    text
}

/// What a value that is no integer counts as in `AROP`, if it is a number.
#[inline(always)]
pub fn operand(value: &[u8]) -> Option<LongDouble> {
    let long = LongDouble::parse(value)?;
    if long.is_double() { Some(long) } else { as_double(value).map_or(Some(long), LongDouble::from_f64) }
}
