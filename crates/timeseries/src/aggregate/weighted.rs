//! The time-weighted average: the mean height of the line that joins the samples.
//!
//! The line runs on to a bucket's edge if there is a sample beyond it. Samples may come in either order of time.

use crate::sample::Sample;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct TimeWeighted {
    pub area: f64,
    /// Where the area begins, once the bucket has a sample.
    pub since: Option<u64>,
    /// The last sample seen, which may be of an earlier bucket.
    pub last: Option<Sample>,
}

/// The point of the line through two samples.
fn between(a: Sample, b: Sample, time: u64) -> Sample {
    let (a, b) = if a.time <= b.time { (a, b) } else { (b, a) };
    let after_a = |time: u64| time.wrapping_sub(a.time) as i64 as f64;
    Sample { time, value: a.value + after_a(time) * (b.value - a.value) / after_a(b.time) }
}

#[inline]
fn area(a: Sample, b: Sample) -> f64 {
    (a.value + b.value) * a.time.abs_diff(b.time) as f64 / 2.0
}

impl TimeWeighted {
    /// `entry` is the edge at which the samples enter the bucket.
    #[inline]
    pub fn add(&mut self, sample: Sample, entry: u64) {
        match (self.since, self.last) {
            (_, None) => self.since = Some(sample.time),
            (Some(_), Some(last)) => self.area += area(last, sample),
            (None, Some(last)) => (self.since, self.area) = (Some(entry), area(between(last, sample, entry), sample)),
        }
        self.last = Some(sample);
    }

    /// `next` is the first sample beyond the bucket's `exit`.
    pub fn value(&self, [entry, exit]: [u64; 2], next: Option<Sample>) -> f64 {
        let Some(last) = self.last else { return f64::NAN };
        let Some(since) = self.since else {
            let height = |next, edge| between(last, next, edge).value;
            return next.map_or(f64::NAN, |next| (height(next, entry) + height(next, exit)) / 2.0);
        };
        let end = next.map(|next| between(last, next, exit));
        match end.unwrap_or(last).time.abs_diff(since) {
            0 => last.value,
            length => (self.area + end.map_or(0.0, |end| area(last, end))) / length as f64,
        }
    }
}
