//! Sums over the elements of two vectors, which are given as little-endian bytes.
//!
//! Floats are added in a fixed number of lanes and without fused multiplication, so that the result does not depend on
//! the processor's instructions. Replicas need that to build the same graph.

use multiversion::multiversion;

const LANES: usize = 16;

/// Sums `$term` over the elements. It is a macro since a closure might not be inlined, and then lacks the instructions.
macro_rules! sum_floats {
    ($a:ident, $b:ident, $read:path, $term:expr) => {{
        let (a, a_rest) = $a.as_chunks().0.as_chunks::<LANES>();
        let (b, b_rest) = $b.as_chunks().0.as_chunks::<LANES>();
        // Two sets of sums take turns, so that an addition need not wait for the one before it.
        let (mut sums, mut others) = ([0.0; LANES], [0.0; LANES]);
        for (a, b) in a.iter().zip(b) {
            for lane in 0..LANES {
                let ($a, $b) = ($read(a[lane]), $read(b[lane]));
                sums[lane] += $term;
            }
            (sums, others) = (others, sums);
        }
        for lane in 0..LANES {
            sums[lane] += others[lane];
        }
        // Seeing the sums below, the compiler would split the loop above into narrow vectors that suit them.
        let mut sums = std::hint::black_box(sums);
        for half in [8, 4, 2, 1] {
            for lane in 0..half {
                sums[lane] += sums[lane + half];
            }
        }
        let mut sum = sums[0];
        for (&a, &b) in a_rest.iter().zip(b_rest) {
            let ($a, $b) = ($read(a), $read(b));
            sum += $term;
        }
        sum
    }};
}

/// Has no branch and no check of the processor, unlike `half`'s conversion, so a loop over it uses vector instructions.
#[inline(always)]
fn widen_f16(bytes: [u8; 2]) -> f32 {
    const EXPONENT: u32 = 0x1f << 23;
    let half = u32::from(u16::from_le_bytes(bytes));
    let shifted = (half & 0x7fff) << 13;
    let magnitude = match shifted & EXPONENT {
        0 => (f32::from_bits(shifted | 113 << 23) - f32::from_bits(113 << 23)).to_bits(),
        EXPONENT => shifted | 0xff << 23,
        _ => shifted.wrapping_add(112 << 23),
    };
    f32::from_bits(magnitude | (half & 0x8000) << 16)
}

#[inline(always)]
fn widen_bf16(bytes: [u8; 2]) -> f32 {
    f32::from_bits(u32::from(u16::from_le_bytes(bytes)) << 16)
}

macro_rules! float_kernels {
    ($dot:ident, $l2:ident, $read:path, $float:ty) => {
        #[multiversion(targets("x86_64+avx512bw+avx512vl", "x86_64+avx2"))]
        pub fn $dot(a: &[u8], b: &[u8]) -> $float {
            sum_floats!(a, b, $read, a * b)
        }

        #[multiversion(targets("x86_64+avx512bw+avx512vl", "x86_64+avx2"))]
        pub fn $l2(a: &[u8], b: &[u8]) -> $float {
            sum_floats!(a, b, $read, (a - b) * (a - b))
        }
    };
}

float_kernels!(dot_f32, l2_f32, f32::from_le_bytes, f32);
float_kernels!(dot_f64, l2_f64, f64::from_le_bytes, f64);
float_kernels!(dot_f16, l2_f16, widen_f16, f32);
float_kernels!(dot_bf16, l2_bf16, widen_bf16, f32);

/// At the largest dimension, a sum of products still fits 32 bits with its sign, and one of squares without.
#[inline(always)]
fn sum_bytes(a: &[u8], b: &[u8], term: impl Fn(u8, u8) -> i32) -> i32 {
    a.iter().zip(b).fold(0, |sum, (&a, &b)| sum.wrapping_add(term(a, b)))
}

#[inline(always)]
fn signed(byte: u8) -> i32 {
    byte.cast_signed().into()
}

#[inline]
pub fn dot_i8(a: &[u8], b: &[u8]) -> i32 {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx512vnni") && is_x86_feature_detected!("avx512vl") {
        #[allow(unsafe_code, reason = "a call for vector instructions")]
        // SAFETY: the processor has the instructions.
        return unsafe { dot_i8_vnni(a, b) };
    }
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        #[allow(unsafe_code, reason = "a call for vector instructions")]
        // SAFETY: the processor has the instructions.
        return unsafe { dot_i8_avx2(a, b) };
    }
    dot_i8_widened(a, b)
}

#[inline(always)]
fn dot_i8_widened(a: &[u8], b: &[u8]) -> i32 {
    sum_bytes(a, b, |a, b| signed(a).wrapping_mul(signed(b)))
}

/// The instruction multiplies unsigned bytes with signed ones, and adds pairs in 16 bits. So `a` is split into its low
/// bits and its sign, which is worth -128. A pair's sum can be 32,768, and therefore is negated until it has 32 bits.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
fn dot_i8_avx2(a: &[u8], b: &[u8]) -> i32 {
    use std::arch::x86_64::*;

    let word = |bytes: &[u8], index: usize| i64::from_le_bytes(bytes.as_chunks().0[index]);
    let narrow = |it: &[u8; 16]| _mm256_setr_epi64x(word(it, 0), word(it, 1), 0, 0);
    let wide = |it: &[u8; 32]| _mm256_setr_epi64x(word(it, 0), word(it, 1), word(it, 2), word(it, 3));
    let (sign, mut sums) = (_mm256_set1_epi8(i8::MIN), _mm256_setzero_si256());
    let mut add = |a, b| {
        let low = _mm256_maddubs_epi16(_mm256_andnot_si256(sign, a), b);
        let negated = _mm256_sub_epi16(_mm256_maddubs_epi16(_mm256_and_si256(sign, a), b), low);
        sums = _mm256_sub_epi32(sums, _mm256_madd_epi16(negated, _mm256_set1_epi16(1)));
    };
    let ((a_wide, a), (b_wide, b)) = (a.as_chunks(), b.as_chunks());
    for (a, b) in a_wide.iter().zip(b_wide) {
        add(wide(a), wide(b));
    }
    let ((a_narrow, a), (b_narrow, b)) = (a.as_chunks(), b.as_chunks());
    if let ([a], [b]) = (a_narrow, b_narrow) {
        add(narrow(a), narrow(b));
    }
    let sums = _mm_add_epi32(_mm256_castsi256_si128(sums), _mm256_extracti128_si256::<1>(sums));
    let sums = _mm_add_epi32(sums, _mm_unpackhi_epi64(sums, sums));
    _mm_cvtsi128_si32(sums).wrapping_add(_mm_extract_epi32::<1>(sums)).wrapping_add(dot_i8_widened(a, b))
}

/// The instruction multiplies unsigned bytes with signed ones. So 128 is added to `a`, and 128 times `b` taken off.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx512f,avx512vl,avx512vnni")]
fn dot_i8_vnni(a: &[u8], b: &[u8]) -> i32 {
    use std::arch::x86_64::*;

    let word = |bytes: &[u8], index: usize| i64::from_le_bytes(bytes.as_chunks().0[index]);
    let narrow = |it: &[u8; 16]| _mm_set_epi64x(word(it, 1), word(it, 0));
    let wide = |it: &[u8; 64]| {
        let [a, b, c, d, e, f, g, h] = std::array::from_fn(|index| word(it, index));
        _mm512_setr_epi64(a, b, c, d, e, f, g, h)
    };
    let bias = _mm512_set1_epi8(i8::MIN);
    let (mut sums, mut excess) = (_mm512_setzero_si512(), _mm512_setzero_si512());
    let mut add = |a, b| {
        sums = _mm512_dpbusd_epi32(sums, _mm512_xor_si512(a, bias), b);
        excess = _mm512_dpbusd_epi32(excess, bias, b);
    };
    let ((a_wide, a), (b_wide, b)) = (a.as_chunks(), b.as_chunks());
    for (a, b) in a_wide.iter().zip(b_wide) {
        add(wide(a), wide(b));
    }
    let ((a_narrow, a), (b_narrow, b)) = (a.as_chunks(), b.as_chunks());
    for (a, b) in a_narrow.iter().zip(b_narrow) {
        add(_mm512_zextsi128_si512(narrow(a)), _mm512_zextsi128_si512(narrow(b)));
    }
    let rest = sum_bytes(a, b, |a, b| signed(a).wrapping_mul(signed(b)));
    _mm512_reduce_add_epi32(_mm512_sub_epi32(sums, excess)).wrapping_add(rest)
}

#[multiversion(targets("x86_64+avx512bw+avx512vl", "x86_64+avx2"))]
pub fn dot_u8(a: &[u8], b: &[u8]) -> u32 {
    sum_bytes(a, b, |a, b| i32::from(a).wrapping_mul(b.into())).cast_unsigned()
}

#[multiversion(targets("x86_64+avx512bw+avx512vl", "x86_64+avx2"))]
pub fn l2_i8(a: &[u8], b: &[u8]) -> u32 {
    sum_bytes(a, b, |a, b| signed(a).wrapping_sub(signed(b)).wrapping_pow(2)).cast_unsigned()
}

#[multiversion(targets("x86_64+avx512bw+avx512vl", "x86_64+avx2"))]
pub fn l2_u8(a: &[u8], b: &[u8]) -> u32 {
    sum_bytes(a, b, |a, b| i32::from(a).wrapping_sub(b.into()).wrapping_pow(2)).cast_unsigned()
}

#[multiversion(targets("x86_64+avx512f+avx512vl+avx512vpopcntdq+popcnt", "x86_64+popcnt"))]
pub fn differing_bits(a: &[u8], b: &[u8]) -> u32 {
    let words = a.as_chunks().0.iter().zip(b.as_chunks().0);
    words.fold(0, |sum: u32, (&a, &b)| sum.wrapping_add((u64::from_le_bytes(a) ^ u64::from_le_bytes(b)).count_ones()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_half_float_widens_exactly() {
        for bits in 0..=u16::MAX {
            let (ours, theirs) = (widen_f16(bits.to_le_bytes()), half::f16::from_bits(bits).to_f32());
            assert!(ours.to_bits() == theirs.to_bits() || ours.is_nan() && theirs.is_nan(), "{bits:x}");
        }
    }

    #[test]
    fn the_processors_instructions_do_not_change_a_sum() {
        let mut random = fastrand::Rng::with_seed(1);
        for len in 0..200 {
            let mut floats = || (0..len).flat_map(|_| (random.f32() - 0.5).to_le_bytes()).collect::<Vec<_>>();
            let (a, b) = (floats(), floats());
            assert_eq!(dot_f32(&a, &b), sum_floats!(a, b, f32::from_le_bytes, a * b));
            assert_eq!(dot_i8(&a, &b), dot_i8_widened(&a, &b));
        }
    }

    #[test]
    fn the_largest_sums_of_bytes_fit() {
        let all = |byte| vec![byte; crate::MAX_DIMENSION];
        assert_eq!(dot_i8(&all(0x80), &all(0x80)), 1 << 30);
        assert_eq!(dot_i8(&all(0x7f), &all(0x80)), -127 << 23);
        assert_eq!([dot_u8(&all(255), &all(255)), l2_i8(&all(0x80), &all(0x7f))], [(255 * 255) << 16; 2]);
    }
}
