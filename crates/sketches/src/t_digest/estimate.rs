//! Answers from the centroids.
//!
//! Half of a centroid's weight is taken to lie on each side of its mean, spread evenly up to its neighbour's half. A
//! centroid of one value is not spread, and neither are the least and the greatest value. The order of the arithmetic
//! gives the last digits that Redis gives.

use super::{Centroid, Digest};
use crate::blocks::Blocks;

impl Centroid {
    /// The weight below its mean.
    fn middle(self) -> f64 {
        self.before + self.weight / 2.0
    }

    /// The weight on each side of its mean that is not spread.
    fn pinned(self) -> f64 {
        if self.weight == 1.0 { 0.5 } else { 0.0 }
    }

    /// For the first or the last: the weight that is spread between its mean and the extreme value.
    fn tail(self) -> f64 {
        self.weight / 2.0 - 1.0
    }
}

/// The mean of `low` and `high` under their weights.
fn blend(low: f64, low_weight: f64, high: f64, high_weight: f64) -> f64 {
    let total = low_weight + high_weight;
    let sum = low * low_weight + high * high_weight;
    let mean = if sum.is_finite() { sum / total } else { low * (low_weight / total) + high * (high_weight / total) };
    mean.min(high).max(low)
}

/// `amount`, times how far `value` lies on the way from `from` to `to`.
fn share(amount: f64, value: f64, from: f64, to: f64) -> f64 {
    let (scaled, width) = (amount * (value - from), to - from);
    if scaled.is_finite() && width.is_finite() {
        return scaled / width;
    }
    amount * ((value / 2.0 - from / 2.0) / (to / 2.0 - from / 2.0))
}

/// A digest without values answers NaN, or -2 for a rank.
pub struct Estimates<'a> {
    pub(super) digest: &'a Digest,
    pub(super) min: f64,
    pub(super) max: f64,
    pub(super) total: f64,
}

impl Estimates<'_> {
    /// As in Redis, ranks at and beyond the ends are answered without the compression that this takes.
    fn centroids(&self) -> &Blocks<Centroid> {
        self.digest.centroids()
    }

    fn ends(&self) -> Option<(Centroid, Centroid)> {
        let last = self.centroids().len().checked_sub(1)?;
        Some((self.centroids()[0], self.centroids()[last]))
    }

    /// The value below which this fraction of the values lies.
    pub fn quantile(&self, fraction: f64) -> f64 {
        let Some((first, last)) = self.ends() else { return f64::NAN };
        let (below, above) = (fraction * self.total, self.total - fraction * self.total);
        if below < 1.0 {
            return self.min;
        } else if above <= 1.0 {
            return self.max;
        }
        let next = self.centroids().partition_point(|centroid| centroid.middle() <= below);
        if next == 0 {
            return blend(self.min, first.middle() - below, first.mean, below - 1.0);
        } else if next == self.centroids().len() {
            return blend(last.mean, above - 1.0, self.max, below - last.middle());
        }
        let (left, right) = (self.centroids()[next - 1], self.centroids()[next]);
        let (from_left, to_right) = (below - left.middle() - left.pinned(), right.middle() - below - right.pinned());
        if from_left < 0.0 {
            left.mean
        } else if to_right <= 0.0 {
            right.mean
        } else {
            blend(left.mean, to_right, right.mean, from_left)
        }
    }

    /// The fraction of the values that is below this one, plus half of the fraction that is equal to it.
    pub fn cdf(&self, value: f64) -> f64 {
        let Some((first, last)) = self.ends() else { return f64::NAN };
        if value < self.min || value > self.max {
            return (value > self.max).into();
        }
        let next = self.centroids().partition_point(|centroid| centroid.mean < value);
        if next == 0 && value < first.mean {
            let below = if value == self.min { 0.5 } else { 1.0 + share(first.tail(), value, self.min, first.mean) };
            return below / self.total;
        } else if next == self.centroids().len() {
            let above = if value == self.max { 0.5 } else { 1.0 + share(last.tail(), value, self.max, last.mean) };
            return 1.0 - above / self.total;
        }
        let right = self.centroids()[next];
        if right.mean > value {
            let left = self.centroids()[next - 1];
            let spread = (left.weight + right.weight) / 2.0 - left.pinned() - right.pinned();
            (left.middle() + left.pinned() + share(spread, value, left.mean, right.mean)) / self.total
        } else if next + 1 == self.centroids().len() {
            1.0 - last.weight / 2.0 / self.total
        } else {
            let last_equal = self.centroids()[self.centroids().partition_point(|centroid| centroid.mean <= value) - 1];
            (right.before + last_equal.before + last_equal.weight) / 2.0 / self.total
        }
    }

    /// How many values are below this one, with half of those that are equal. It is -1 below all of them.
    pub fn rank(&self, value: f64) -> i64 {
        match () {
            () if self.total == 0.0 => -2,
            () if value < self.min => -1,
            () if value > self.max => self.total as i64,
            () => (self.cdf(value) * self.total - 0.5).ceil() as i64,
        }
    }

    /// As [`Self::rank`], from the top.
    pub fn reverse_rank(&self, value: f64) -> i64 {
        match () {
            () if self.total == 0.0 => -2,
            () if value > self.max => -1,
            () if value < self.min => self.total as i64,
            () => (self.total - (self.cdf(value) * self.total).round()) as i64,
        }
    }

    /// The value that has `rank` others below it. It is infinite where there is none.
    pub fn at_rank(&self, rank: f64) -> f64 {
        match () {
            () if self.total == 0.0 => f64::NAN,
            () if rank == 0.0 => self.min,
            () if rank >= self.total => f64::INFINITY,
            () => self.inside(rank),
        }
    }

    pub fn at_reverse_rank(&self, rank: f64) -> f64 {
        match () {
            () if self.total == 0.0 => f64::NAN,
            () if rank == 0.0 => self.max,
            () if rank >= self.total => f64::NEG_INFINITY,
            () => self.inside(self.total - rank - 1.0),
        }
    }

    fn inside(&self, rank: f64) -> f64 {
        // A value that is kept alone is known exactly, and the rounding of a fraction could give its neighbour.
        let holder = self.centroids()[self.centroids().partition_point(|centroid| centroid.before <= rank) - 1];
        if holder.weight == 1.0 { holder.mean } else { self.quantile(rank / self.total) }
    }

    /// The mean of the values between two quantiles.
    pub fn trimmed_mean(&self, low: f64, high: f64) -> f64 {
        let (start, end) = ((self.total * low).floor(), (self.total * high).ceil());
        let parts = || {
            self.centroids().iter().take_while(|centroid| centroid.before < end).map(|centroid| {
                let skipped = (start - centroid.before).clamp(0.0, centroid.weight);
                (centroid.mean, (centroid.weight - skipped).min(end - centroid.before))
            })
        };
        let (sum, count) =
            parts().fold((0.0, 0.0), |(sum, count), (mean, weight)| (sum + mean * weight, count + weight));
        if sum.is_finite() { sum / count } else { parts().map(|(mean, weight)| mean * (weight / count)).sum() }
    }
}
