//! Numbers, and the narrow floating-point formats that an array may be held to.

use std::cmp::Ordering;

/// `1` and `1.0` stay apart, and `==` tells them apart.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Integer(i64),
    /// Only for what is too large for `Integer`.
    Unsigned(u64),
    /// Always finite.
    Float(f64),
}

impl Number {
    #[inline]
    pub(crate) fn of_unsigned(number: u64) -> Self {
        i64::try_from(number).map_or(Self::Unsigned(number), Self::Integer)
    }

    #[inline]
    pub fn as_f64(self) -> f64 {
        match self {
            Self::Integer(number) => number as f64,
            Self::Unsigned(number) => number as f64,
            Self::Float(number) => number,
        }
    }

    /// By size alone.
    pub(crate) fn compare(self, other: Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Integer(left), Self::Integer(right)) => Some(left.cmp(&right)),
            (Self::Unsigned(left), Self::Unsigned(right)) => Some(left.cmp(&right)),
            _ => self.as_f64().partial_cmp(&other.as_f64()),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precision {
    F64,
    F32,
    F16,
    Bf16,
}

const LARGEST_F16: f64 = 65504.0;

/// Moves the exponent of a 16-bit float to that of a 32-bit one. Both then have their subnormal numbers at the bottom.
const F16_SCALE: f32 = (1u128 << 112) as f32;

impl Precision {
    /// The nearest number of this format, unless that is infinite.
    pub fn round(self, number: f64) -> Option<f64> {
        let (fraction_bits, least_exponent, largest) = match self {
            Self::F64 => return number.is_finite().then_some(number),
            Self::F32 => return Some(f64::from(number as f32)).filter(|rounded| rounded.is_finite()),
            Self::F16 => (10, -14, LARGEST_F16),
            Self::Bf16 => (7, -126, f32::MAX.into()),
        };
        let exponent = (number.abs().to_bits() >> 52) as i64 - 1023;
        let step = f64::from_bits(((exponent.max(least_exponent) - fraction_bits + 1023) as u64) << 52);
        Some((number / step).round_ties_even() * step).filter(|rounded| rounded.abs() <= largest)
    }

    pub fn holds(self, number: f64) -> bool {
        self.round(number) == Some(number)
    }

    /// The narrowest format that holds a number.
    #[inline]
    pub fn narrowest(number: f64) -> Self {
        if f64::from(number as f32) != number {
            return Self::F64;
        }
        [Self::Bf16, Self::F16].into_iter().find(|half| half.holds(number)).unwrap_or(Self::F32)
    }

    pub const fn width(self) -> usize {
        match self {
            Self::F64 => 8,
            Self::F32 => 4,
            Self::F16 | Self::Bf16 => 2,
        }
    }

    /// The bits of a number that this format [holds](Self::holds).
    #[inline]
    pub fn encode(self, number: f64) -> u64 {
        match self {
            Self::F64 => number.to_bits(),
            Self::F32 => (number as f32).to_bits().into(),
            Self::Bf16 => ((number as f32).to_bits() >> 16).into(),
            Self::F16 => {
                let bits = (number as f32 / F16_SCALE).to_bits();
                (bits >> 16 & 0x8000 | bits >> 13 & 0x7fff).into()
            }
        }
    }

    /// Bits that stand for no finite number give one that the format does not hold.
    #[inline]
    pub fn decode(self, bits: u64) -> f64 {
        let low = bits as u32;
        match self {
            Self::F64 => f64::from_bits(bits),
            Self::F32 => f32::from_bits(low).into(),
            Self::Bf16 => f32::from_bits(low << 16).into(),
            Self::F16 => (f32::from_bits((low & 0x8000) << 16 | (low & 0x7fff) << 13) * F16_SCALE).into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_half_reads_back_and_ties_go_to_the_even_one() {
        for (precision, infinity) in [(Precision::F16, 0x7c00), (Precision::Bf16, 0x7f80)] {
            for bits in 0..infinity {
                let (number, next) = (precision.decode(bits), precision.decode(bits + 1));
                assert!(precision.holds(number) && precision.encode(-number) == bits | 0x8000);
                if bits + 1 < infinity {
                    assert_eq!(precision.round(number.midpoint(next)), Some([number, next][bits as usize % 2]));
                }
            }
            assert!(!precision.holds(precision.decode(infinity)) && !precision.holds(precision.decode(infinity + 1)));
        }
        assert_eq!([0x3c00, 0x7bff, 1].map(|bits| Precision::F16.decode(bits)), [1.0, 65504.0, 0.5f64.powi(24)]);
    }
}
