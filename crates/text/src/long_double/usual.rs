//! The usual cases of 80-bit arithmetic in plain integers, which is several times as fast as the general library.
//!
//! A number is its 80 bits. Each function gives `None` for a case that it leaves to the library.

use super::SIGN;

/// What the stored exponent is above the power of two of the significand's last bit.
const BIAS: i32 = 16383 + 63;
const NORMAL_EXPONENTS: std::ops::Range<i32> = 1..0x7fff;

/// The nearest number to `size * 2^power`, if it is a normal one. Half rounds to even.
#[inline]
pub(super) fn round(is_negative: bool, size: u128, power: i32) -> Option<u128> {
    let zeros = size.leading_zeros();
    let size = size.checked_shl(zeros)?;
    let (kept, rest) = ((size >> 64) as u64, size as u64);
    let (significand, carry) = kept.overflowing_add(u64::from(rest | kept & 1 > 1 << 63));
    let exponent = power + 64 - zeros as i32 + i32::from(carry) + BIAS;
    let bits = u128::from(is_negative) << 79 | (exponent as u128) << 64 | u128::from(significand | 1 << 63);
    NORMAL_EXPONENTS.contains(&exponent).then_some(bits)
}

/// The sum of two normal numbers that do not cancel each other.
#[inline]
pub(super) fn add(one: u128, other: u128) -> Option<u128> {
    let size_of = |bits: u128| bits & !SIGN;
    let (larger, smaller) = if size_of(one) >= size_of(other) { (one, other) } else { (other, one) };
    let [exponent, lower] = [larger, smaller].map(|bits| (size_of(bits) >> 64) as i32);
    if !NORMAL_EXPONENTS.contains(&exponent) || !NORMAL_EXPONENTS.contains(&lower) {
        return None;
    }
    let [left, right] = [larger, smaller].map(|bits| u128::from(bits as u64) << 63);
    // One bit at the end stands for all that are shifted out.
    let distance = (exponent - lower).min(127) as u32;
    let right = right >> distance | u128::from(right.trailing_zeros() < distance);
    let size = if (larger ^ smaller) >> 79 == 0 { left + right } else { left - right };
    round(larger >> 79 == 1, size, exponent - BIAS - 63)
}

/// Up to 19 digits, with or without a minus and a point. They and their power of ten are exact in 64 bits, so one
/// division rounds correctly.
#[inline]
pub(super) fn parse(text: &[u8]) -> Option<u128> {
    let unsigned = text.strip_prefix(b"-").unwrap_or(text);
    let (mut digits, mut places) = (0u64, None);
    for (index, &byte) in unsigned.iter().enumerate() {
        match byte {
            b'0'..=b'9' => digits = digits.checked_mul(10)?.checked_add((byte - b'0').into())?,
            b'.' if places.is_none() => places = Some(u32::try_from(unsigned.len() - 1 - index).ok()?),
            _ => return None,
        }
    }
    let (divisor, zeros) = (10u64.checked_pow(places.unwrap_or(0))?, digits.leading_zeros());
    let (dividend, divisor_zeros) = (u128::from(digits.checked_shl(zeros)?) << 64, divisor.leading_zeros());
    let divisor = u128::from(divisor << divisor_zeros);
    let quotient = dividend / divisor;
    let twice_rest = 2 * (dividend - quotient * divisor);
    let size =
        quotient << 2 | u128::from(twice_rest >= divisor) << 1 | u128::from(twice_rest != 0 && twice_rest != divisor);
    round(unsigned.len() < text.len(), size, divisor_zeros as i32 - zeros as i32 - 66)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use rustc_apfloat::ieee::X87DoubleExtended as Extended;
    use rustc_apfloat::{Float, Round};

    use super::*;

    /// Runs of ones and zeros make the ties and the carries.
    fn significand() -> impl Strategy<Value = u64> {
        prop_oneof![any::<u64>(), (0..64u32, 0..64u32).prop_map(|(high, low)| u64::MAX >> high ^ u64::MAX >> low)]
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(5000))]

        #[test]
        fn sums_are_the_librarys(
            significands in [significand(), significand()],
            signs: [bool; 2],
            exponent in prop_oneof![1..3u16, 16000..16001u16, 0x7ffd..0x7fffu16],
            distance in prop_oneof![0..3u16, 60..70u16, 0..200u16],
        ) {
            let [one, other] = [0, 1].map(|side| {
                let exponent = exponent.saturating_sub(distance * side as u16).max(1);
                let top = u128::from(signs[side]) << 15 | u128::from(exponent);
                Extended::from_bits(top << 64 | u128::from(significands[side] | 1 << 63))
            });
            let expected = Some((one + other).value).filter(|sum| sum.is_normal()).map(Extended::to_bits);
            prop_assert_eq!([add(one.to_bits(), other.to_bits()), add(other.to_bits(), one.to_bits())], [expected; 2]);
        }

        #[test]
        fn decimals_are_the_librarys(text in "-?[0-9]{1,9}(\\.[0-9]{1,10})?|[1-9]{19}|0\\.0{0,9}[1-9]{1,10}") {
            let expected = Extended::from_str_r(&text, Round::NearestTiesToEven).unwrap().value;
            let expected = Some(expected).filter(|number| !number.is_zero()).map(Extended::to_bits);
            prop_assert_eq!(parse(text.as_bytes()), expected);
        }
    }

    #[test]
    fn other_texts_are_left_to_the_library() {
        for text in ["", "-", ".", "1.2.3", "+1", "1e3", "--1", "1 ", "99999999999999999999", "0.00000000000000000001"]
        {
            assert_eq!(parse(text.as_bytes()), None, "{text}");
        }
    }
}
