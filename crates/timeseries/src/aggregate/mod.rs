//! Buckets of time, and making one value of the samples in each.

mod accumulator;
mod statistics;
mod weighted;

pub use accumulator::{Accumulator, State, counts};
pub use statistics::{Mean, Moments, Sums};
pub use weighted::TimeWeighted;

use crate::sample::Span;

/// How time is cut up. Both numbers are below 2^63, as times are, so no sum of two overflows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Buckets {
    pub duration: u64,
    /// A time at which a bucket starts.
    pub alignment: u64,
}

/// The first bucket may be short, since none starts before 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bucket {
    pub start: u64,
    /// The start of the next.
    pub end: u64,
}

impl Buckets {
    pub fn of(self, time: u64) -> Bucket {
        let offset = (time + (self.duration - self.alignment % self.duration)) % self.duration;
        Bucket { start: time.saturating_sub(offset), end: time + (self.duration - offset) }
    }
}

impl Bucket {
    #[inline]
    pub fn contains(self, time: u64) -> bool {
        time.wrapping_sub(self.start) < self.end - self.start
    }

    pub fn span(self) -> Span {
        Span { from: self.start, to: self.end - 1 }
    }
}
