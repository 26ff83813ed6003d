//! The improved estimator of Otmar Ertl's "New cardinality estimation algorithms for HyperLogLog sketches".
//!
//! It needs no bias tables: two series correct for the registers that are still empty and those that are full. The
//! order of the floating-point operations decides the last digit, and so whether counts agree with Redis's.

use std::f64::consts::LOG2_E;

use super::REGISTERS;
use super::observation::MAX_RANK;

/// How many registers hold each value that six bits can.
pub type Histogram = [u32; 64];

pub const EMPTY_HISTOGRAM: Histogram = [0; 64];

const M: f64 = REGISTERS as f64;

/// While no rank is higher, the sum of 2^−rank over all registers is exact in a double, in whatever order.
pub const HIGHEST_EXACT_RANK: u8 = 38;

pub fn count(histogram: &Histogram) -> u64 {
    let full = M * tau(1.0 - f64::from(histogram[MAX_RANK]) / M);
    let used = histogram[1..MAX_RANK].iter().rfold(full, |sum, &registers| (sum + f64::from(registers)) / 2.0);
    count_from_sum(used, histogram[0])
}

/// `used` is the sum of 2^−rank over the registers that are not empty.
pub fn count_from_sum(used: f64, empty: u32) -> u64 {
    const ALPHA: f64 = LOG2_E / 2.0;
    (ALPHA * M * M / (used + M * sigma(f64::from(empty) / M))).round() as i64 as u64
}

/// x + Σ x^(2^k) · 2^(k−1), for k from 1.
fn sigma(x: f64) -> f64 {
    if x == 1.0 {
        return f64::INFINITY;
    }
    let (mut power, mut weight) = (x, 0.5);
    sum_series(x, || {
        (power, weight) = (power * power, weight * 2.0);
        power * weight
    })
}

/// (1 − x − Σ (1 − x^(2^−k))² · 2^−k) / 3, for k from 1.
fn tau(x: f64) -> f64 {
    if x == 0.0 {
        return 0.0;
    }
    let (mut root, mut weight) = (x, 1.0);
    let sum = sum_series(1.0 - x, || {
        (root, weight) = (root.sqrt(), weight / 2.0);
        -(1.0 - root) * (1.0 - root) * weight
    });
    sum / 3.0
}

/// Adds terms until one is too small to change the sum.
fn sum_series(mut sum: f64, mut next_term: impl FnMut() -> f64) -> f64 {
    loop {
        let next = sum + next_term();
        if next == sum {
            return sum;
        }
        sum = next;
    }
}
