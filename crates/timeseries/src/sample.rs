//! Samples, and stretches of time.

/// Times are milliseconds, and replies carry them as signed integers.
pub const LATEST_TIME: u64 = i64::MAX as u64;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Sample {
    pub time: u64,
    pub value: f64,
}

/// The times from `from` to `to`, both included. It is empty if `from` is the later.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub from: u64,
    pub to: u64,
}

impl Span {
    pub const fn since(from: u64) -> Self {
        Self { from, to: LATEST_TIME }
    }

    pub fn at(time: u64) -> Self {
        Self { from: time, to: time }
    }

    pub fn contains(self, time: u64) -> bool {
        (self.from..=self.to).contains(&time)
    }

    pub fn within(self, other: Self) -> Self {
        Self { from: self.from.max(other.from), to: self.to.min(other.to) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    OldestFirst,
    NewestFirst,
}
