//! The 80-bit arithmetic of INCRBYFLOAT, HINCRBYFLOAT and AROP, done in software so that it is the same on every CPU.

mod usual;

use std::cmp::Ordering;

use rustc_apfloat::ieee::{Double, X87DoubleExtended as Extended};
use rustc_apfloat::{Float, FloatConvert, Status};

use crate::float_syntax::{MAX_SOFT_LEN, Numeral, is_infinity, split_sign};

/// Digits printed after the point, before trailing zeros are dropped.
const DECIMALS: usize = 17;
const DECIMALS_UNIT: u128 = 10u128.pow(DECIMALS as u32);

const SIGN: u128 = 1 << 79;

/// An x87 extended-precision number, as its bits. Never NaN.
#[derive(Clone, Copy, Debug)]
pub struct LongDouble(u128);

impl PartialEq for LongDouble {
    fn eq(&self, other: &Self) -> bool {
        self.rank() == other.rank()
    }
}

impl PartialOrd for LongDouble {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.rank().cmp(&other.rank()))
    }
}

impl LongDouble {
    pub const ZERO: Self = Self(0);

    fn of(number: Extended) -> Self {
        Self(number.to_bits())
    }

    fn extended(self) -> Extended {
        Extended::from_bits(self.0)
    }

    /// Its place among all numbers. Both zeros have the same.
    #[inline]
    fn rank(self) -> i128 {
        let size = (self.0 & !SIGN) as i128;
        if self.0 & SIGN == 0 { size } else { -size }
    }

    /// Accepts what [`parse_f64`](crate::parse_f64) does, over the wider range, in at most 5,119 bytes.
    #[inline]
    pub fn parse(text: &[u8]) -> Option<Self> {
        if text.len() > MAX_SOFT_LEN {
            return None;
        }
        usual::parse(text).map(Self).or_else(|| Self::parse_any(text))
    }

    fn parse_any(text: &[u8]) -> Option<Self> {
        let (negative, unsigned) = split_sign(str::from_utf8(text).ok()?);
        let size = if is_infinity(unsigned) { Extended::INFINITY } else { Numeral::parse(unsigned)?.round()? };
        Some(Self::of(if negative { -size } else { size }))
    }

    pub fn from_i64(number: i64) -> Self {
        usual::round(number < 0, number.unsigned_abs().into(), 0).map_or(Self::ZERO, Self)
    }

    pub fn from_f64(number: f64) -> Option<Self> {
        (!number.is_nan()).then(|| Self::of(Double::from_bits(number.to_bits().into()).convert(&mut false).value))
    }

    /// The whole part, if it fits.
    pub fn truncated(self) -> Option<i64> {
        let whole = self.extended().to_i128(64);
        (!whole.status.contains(Status::INVALID_OP)).then_some(whole.value as i64)
    }

    pub fn negated(self) -> Self {
        Self(self.0 ^ SIGN)
    }

    pub fn largest() -> Self {
        Self::of(Extended::largest())
    }

    pub fn is_finite(self) -> bool {
        self.extended().is_finite()
    }

    /// The sum, if it is finite.
    pub fn checked_add(self, other: Self) -> Option<Self> {
        self.plus(other).filter(|sum| sum.is_finite())
    }

    /// The sum, unless it is that of opposite infinities.
    #[inline]
    pub fn plus(self, other: Self) -> Option<Self> {
        usual::add(self.0, other.0)
            .map(Self)
            .or_else(|| Some((self.extended() + other.extended()).value).filter(|sum| !sum.is_nan()).map(Self::of))
    }

    /// Whether a normal double has exactly this value.
    #[inline]
    pub fn is_double(self) -> bool {
        let (significand, exponent) = self.parts();
        significand.trailing_zeros() >= u64::BITS - f64::MANTISSA_DIGITS
            && (f64::MIN_EXP..=f64::MAX_EXP).contains(&(exponent + 64))
    }

    /// The significand and the power of two of a finite number.
    fn parts(self) -> (u64, i32) {
        // Layout: sign, 15 bits of biased exponent, 64 bits of significand with an explicit leading one.
        let bits = self.0;
        (bits as u64, i32::from((bits >> 64) as u16 & 0x7fff).max(1) - 16383 - 63)
    }

    /// Rounded to 17 digits, with an exponent if it is very large or small: C's `%.17Lg`.
    pub fn to_general_text(self) -> Vec<u8> {
        let mut text = if self.extended().is_negative() { b"-".to_vec() } else { Vec::new() };
        if !self.is_finite() || self.extended().is_zero() {
            text.extend_from_slice(if self.extended().is_zero() { b"0" } else { b"inf" });
            return text;
        }
        // Dividing by a power of two is multiplying by that of five, and moving the point.
        let ((significand, exponent), mut digits) = (self.parts(), Vec::new());
        push_product(&mut digits, significand, if exponent < 0 { 5 } else { 2 }, exponent.unsigned_abs());
        let power = digits.len() as i32 - 1 + exponent.min(0) + i32::from(round_digits(&mut digits));
        let is_plain = (-4..DECIMALS as i32).contains(&power);
        let whole_len = if is_plain { power.max(0) as usize + 1 } else { 1 };
        if is_plain && power < 0 {
            digits.splice(..0, vec![b'0'; power.unsigned_abs() as usize]);
        }
        while digits.pop_if(|digit| *digit == b'0').is_some() {}
        digits.resize(digits.len().max(whole_len), b'0');
        if digits.len() > whole_len {
            digits.insert(whole_len, b'.');
        }
        text.extend(digits);
        if !is_plain {
            text.extend_from_slice(format!("e{power:+03}").as_bytes());
        }
        text
    }

    /// Plain decimal, rounded to 17 places, without trailing zeros.
    pub fn to_text(self) -> Vec<u8> {
        let mut text = Vec::with_capacity(40);
        if self.extended().is_negative() {
            text.push(b'-');
        }
        let (significand, exponent) = self.parts();
        if !self.is_finite() {
            text.extend_from_slice(b"inf");
        } else if exponent >= 0 {
            push_product(&mut text, significand, 2, exponent.unsigned_abs());
        } else {
            push_fractional(&mut text, significand, exponent.unsigned_abs());
        }
        if text == b"-0" {
            text.remove(0);
        }
        text
    }
}

/// Writes `significand / 2^shift`, rounding half to even.
fn push_fractional(text: &mut Vec<u8>, significand: u64, shift: u32) {
    // The product is below 2^121, so every larger shift gives zero too.
    let shift = shift.min(127);
    let exact = u128::from(significand) * DECIMALS_UNIT;
    let odd = (exact >> shift) & 1;
    let rounded = (exact + (1 << (shift - 1)) - 1 + odd) >> shift;
    push_padded(text, (rounded / DECIMALS_UNIT) as u64, 0);
    let fraction = (rounded % DECIMALS_UNIT) as u64;
    if fraction != 0 {
        text.push(b'.');
        push_padded(text, fraction, DECIMALS);
        while text.pop_if(|digit| *digit == b'0').is_some() {}
    }
}

/// Keeps 17 digits, rounding half to even. Returns whether that has carried into a new first digit.
fn round_digits(digits: &mut Vec<u8>) -> bool {
    let Some([next, rest @ ..]) = digits.get(DECIMALS..) else { return false };
    let is_above_half = *next > b'5' || *next == b'5' && rest.iter().any(|&digit| digit != b'0');
    let rounds_up = is_above_half || *next == b'5' && digits[DECIMALS - 1] % 2 == 1;
    digits.truncate(DECIMALS);
    if !rounds_up {
        return false;
    }
    while digits.pop_if(|digit| *digit == b'9').is_some() {}
    match digits.last_mut() {
        Some(last) => {
            *last += 1;
            false
        }
        None => {
            digits.push(b'1');
            true
        }
    }
}

/// Writes `significand * base^power`, worked out in limbs of nine decimal digits, lowest first. The base is at most 5.
fn push_product(text: &mut Vec<u8>, significand: u64, base: u64, mut power: u32) {
    const LIMB: u64 = 1_000_000_000;
    let mut limbs = Vec::new();
    let mut carry = significand;
    loop {
        while carry > 0 {
            limbs.push(carry % LIMB);
            carry /= LIMB;
        }
        if power == 0 {
            break;
        }
        let step = power.min(13);
        power -= step;
        for limb in &mut limbs {
            carry += *limb * base.pow(step);
            *limb = carry % LIMB;
            carry /= LIMB;
        }
    }
    for (index, &limb) in limbs.iter().rev().enumerate() {
        push_padded(text, limb, if index == 0 { 0 } else { 9 });
    }
}

fn push_padded(text: &mut Vec<u8>, value: u64, width: usize) {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(value).as_bytes();
    text.resize(text.len() + width.saturating_sub(digits.len()), b'0');
    text.extend_from_slice(digits);
}
