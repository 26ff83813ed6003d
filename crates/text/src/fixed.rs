//! Doubles with a given number of decimal places.

/// With more places, or a larger number, the digits would not fit in a word.
const MOST_PLACES: usize = 6;
const LARGEST: f64 = 1e12;

/// Appends a number as `{:.places$}` does, which takes several times as long.
pub fn write_fixed(out: &mut Vec<u8>, number: f64, places: usize) {
    if places > MOST_PLACES || !(0.0..LARGEST).contains(&number.abs()) {
        return out.extend_from_slice(format!("{number:.places$}").as_bytes());
    }
    // The magnitude is `mantissa / 2^shift`, or else so small that it rounds to zero as that does.
    let bits = number.abs().to_bits();
    let (mantissa, shift) = (bits & ((1 << 52) - 1) | 1 << 52, (1075 - (bits >> 52)).min(127));
    let scaled = u128::from(mantissa) * u128::from(10u64.pow(places as u32));
    let (whole, rest, half) = ((scaled >> shift) as u64, scaled & ((1 << shift) - 1), 1 << (shift - 1));
    let rounded = whole + u64::from(rest > half || rest == half && whole % 2 == 1);

    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(rounded).as_bytes();
    let (before, after) = digits.split_at(digits.len().saturating_sub(places));
    if number.is_sign_negative() {
        out.push(b'-');
    }
    out.extend_from_slice(if before.is_empty() { b"0" } else { before });
    if places > 0 {
        out.push(b'.');
        out.resize(out.len() + places - after.len(), b'0');
        out.extend_from_slice(after);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #[test]
        fn it_writes_what_the_standard_library_does(any: f64, count: i64, shift in 0..64, power in 0..24, places in 0..9usize) {
            // A fraction of a power of two often lies halfway between two results.
            for number in [any, (count >> shift) as f64 / f64::from(1 << power), -0.0, 0.5, 2.5, 0.125, f64::NAN] {
                let mut text = Vec::new();
                write_fixed(&mut text, number, places);
                assert_eq!(String::from_utf8(text).unwrap(), format!("{number:.places$}"));
            }
        }
    }
}
