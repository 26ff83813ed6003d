//! The values of samples as text, which Redis's time series read and write unlike its other numbers.

use ruddle_resp::Reply;
use ruddle_text::{DoubleText, parse_i64};
use smallvec::SmallVec;

/// From here on, RESP2 gets an exponent.
const LEAST_WITH_EXPONENT: f64 = 1e16;

/// Reads a finite number in JSON's syntax, or NaN.
#[inline]
pub fn parse_value(text: &[u8]) -> Option<f64> {
    if let Some(integer) = parse_i64(text) {
        return Some(integer as f64);
    }
    let unsigned = text.strip_prefix(b"-").unwrap_or(text);
    let whole = unsigned.iter().take_while(|byte| byte.is_ascii_digit()).count();
    match unsigned.split_at(whole) {
        ([], _) => is_nan(text).then_some(f64::NAN),
        ([b'0', _, ..], _) | (_, [b'.'] | [b'.', b'e' | b'E', ..]) => None,
        _ => str::from_utf8(text).ok()?.parse().ok().filter(|value: &f64| value.is_finite()),
    }
}

pub fn is_nan(text: &[u8]) -> bool {
    let ([b'+' | b'-', unsigned @ ..] | unsigned) = text;
    unsigned.eq_ignore_ascii_case(b"nan")
}

/// A double in RESP3, and a status line in RESP2.
#[inline]
pub fn write_value(reply: &mut Reply, value: f64) {
    if reply.is_resp3() {
        reply.raw(b",");
        reply.raw(DoubleText::new(value).as_bytes());
    } else {
        reply.raw(b"+");
        write_for_resp2(reply, value);
    }
    reply.raw(b"\r\n");
}

fn write_for_resp2(reply: &mut Reply, value: f64) {
    if value.is_nan() {
        return reply.raw(b"NaN");
    }
    if value.is_sign_negative() {
        reply.raw(b"-");
    }
    let size = value.abs();
    if size < LEAST_WITH_EXPONENT && size as i64 as f64 == size {
        reply.raw(itoa::Buffer::new().format(size as i64).as_bytes());
    } else if (1.0..LEAST_WITH_EXPONENT).contains(&size) {
        reply.raw(zmij::Buffer::new().format_finite(size).as_bytes());
    } else if size.is_finite() {
        write_with_exponent(reply, zmij::Buffer::new().format_finite(size));
    } else {
        reply.raw(b"Infinity");
    }
}

/// Writes `0.05` as `5E-2`, and `1.5e+300` as `1.5E300`.
fn write_with_exponent(reply: &mut Reply, shortest: &str) {
    let (mantissa, exponent) = shortest.split_once('e').unwrap_or((shortest, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits: SmallVec<[u8; 24]> = whole.bytes().chain(fraction.bytes()).skip_while(|&digit| digit == b'0').collect();
    let exponent = exponent.parse::<i32>().expect("zmij prints a decimal number");
    reply.raw(&digits[..1]);
    if digits.len() > 1 {
        reply.raw(b".");
        reply.raw(&digits[1..]);
    }
    reply.raw(b"E");
    reply.raw(itoa::Buffer::new().format(exponent + digits.len() as i32 - fraction.len() as i32 - 1).as_bytes());
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_written_value_reads_back(value in prop_oneof![any::<f64>(), -2.0..2.0, 1e15..1e17]) {
            let mut reply = Reply::default();
            write_for_resp2(&mut reply, value);
            prop_assert_eq!(parse_value(reply.as_bytes()).map(f64::to_bits), Some(value.to_bits()));
            let is_plain = value == 0.0 || (1.0..LEAST_WITH_EXPONENT).contains(&value.abs());
            prop_assert_eq!(reply.as_bytes().contains(&b'E'), !is_plain);
        }
    }
}
