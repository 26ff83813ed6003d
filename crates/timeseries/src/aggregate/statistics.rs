//! Means and variances, kept as Redis's files keep them.

use crate::sample::Sample;

/// The sum of some values or, once that has overflowed, their mean.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Mean {
    pub sum: f64,
    pub count: f64,
    pub is_divided: bool,
}

impl Mean {
    /// Passes over NaN. One in the run shows in the sum, so the usual run needs no look at each value.
    #[inline]
    pub fn add(&mut self, samples: &[Sample]) {
        let values = samples.iter().map(|sample| sample.value);
        let sum = values.clone().fold(self.sum, |sum, value| sum + value);
        if sum.is_finite() && !self.is_divided {
            (self.sum, self.count) = (sum, self.count + samples.len() as f64);
        } else {
            values.filter(|value| !value.is_nan()).for_each(|value| self.add_one(value));
        }
    }

    #[cold]
    fn add_one(&mut self, value: f64) {
        self.count += 1.0;
        if self.is_divided {
            self.sum = self.sum * ((self.count - 1.0) / self.count) + value / self.count;
        } else if (self.sum + value).is_finite() {
            self.sum += value;
        } else {
            (self.sum, self.is_divided) = (self.sum / self.count + value / self.count, true);
        }
    }

    pub fn value(&self) -> f64 {
        if self.is_divided { self.sum } else { self.sum / self.count }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Sums {
    pub values: f64,
    pub squares: f64,
}

impl Sums {
    #[inline]
    fn add(&mut self, value: f64) {
        self.values += value;
        self.squares += value * value;
    }

    fn variance(self, count: f64) -> f64 {
        let mean = self.values / count;
        (self.squares - 2.0 * self.values * self.values / count + mean * mean * count) / count
    }
}

/// A variance below this share of the mean square has lost half of its digits to rounding.
const LEAST_PRECISE_SHARE: f64 = 1e-8;

/// Plain sums lose the variance of large values that lie close together. So there are also the sums of the distances
/// from the first value, although files have no place for those.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Moments {
    pub count: u64,
    pub sums: Sums,
    pub centered: Option<(f64, Sums)>,
}

impl Moments {
    #[inline]
    pub fn add(&mut self, value: f64) {
        if self.count == 0 {
            self.centered = Some((value, Sums::default()));
        }
        if let Some((center, sums)) = &mut self.centered {
            sums.add(value - *center);
        }
        self.sums.add(value);
        self.count = self.count.saturating_add(1);
    }

    pub fn are_sums_imprecise(&self) -> bool {
        let count = self.count as f64;
        self.count > 1 && self.sums.variance(count) < self.sums.squares / count * LEAST_PRECISE_SHARE
    }

    pub fn variance(&self, is_of_sample: bool) -> f64 {
        if self.count <= 1 {
            return 0.0;
        }
        let count = self.count as f64;
        let sums = self.centered.filter(|_| self.are_sums_imprecise()).map_or(self.sums, |(_, sums)| sums);
        let variance = sums.variance(count).clamp(0.0, f64::INFINITY);
        if is_of_sample { variance * count / (count - 1.0) } else { variance }
    }
}
