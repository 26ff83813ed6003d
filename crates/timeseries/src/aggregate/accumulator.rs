//! What an aggregator has gathered of one bucket. Only `countnan` and `countall` take notice of NaN.

use ruddle_config::Aggregator::{self, *};

use super::{Mean, Moments, TimeWeighted};
use crate::sample::Sample;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
    /// A sum or a count.
    Total(f64),
    /// The first or the last value. The last outlives its bucket, since it stands for empty ones.
    One(Option<f64>),
    Extremes {
        min: f64,
        max: f64,
    },
    Mean(Mean),
    Moments(Moments),
    Weighted(TimeWeighted),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Accumulator {
    pub aggregator: Aggregator,
    /// Whether the bucket has a sample that the aggregator takes.
    pub has_samples: bool,
    pub state: State,
}

pub fn counts(aggregator: Aggregator) -> bool {
    matches!(aggregator, Count | CountNan | CountAll)
}

impl Accumulator {
    pub fn new(aggregator: Aggregator) -> Self {
        let state = match aggregator {
            Sum | Count | CountNan | CountAll => State::Total(0.0),
            First | Last => State::One(None),
            Min | Max | Range => State::Extremes { min: f64::INFINITY, max: f64::NEG_INFINITY },
            Avg => State::Mean(Mean::default()),
            StdP | StdS | VarP | VarS => State::Moments(Moments::default()),
            Twa => State::Weighted(TimeWeighted::default()),
        };
        Self { aggregator, has_samples: false, state }
    }

    /// Goes on to the next bucket.
    pub fn reset(&mut self) {
        self.has_samples = false;
        match &mut self.state {
            State::Weighted(line) => (line.area, line.since) = (0.0, None),
            State::One(_) if self.aggregator == Last => {}
            _ => *self = Self::new(self.aggregator),
        }
    }

    /// Tells it the last number before the bucket, which only the time-weighted average needs.
    pub fn follow(&mut self, previous: Option<Sample>) {
        if let State::Weighted(line) = &mut self.state {
            line.last = previous;
        }
    }

    /// `entry` is the edge at which the samples enter the bucket.
    pub fn add(&mut self, samples: &[Sample], entry: u64) {
        let numbers = samples.iter().filter(|sample| !sample.value.is_nan());
        let mut values = numbers.clone().map(|sample| sample.value);
        self.has_samples |= match self.aggregator {
            CountAll => !samples.is_empty(),
            CountNan => samples.iter().any(|sample| sample.value.is_nan()),
            _ => values.clone().next().is_some(),
        };
        match (&mut self.state, self.aggregator) {
            (State::Total(sum), Sum) => *sum = values.fold(*sum, |sum, value| sum + value),
            (State::Total(count), Count) => *count += values.count() as f64,
            (State::Total(count), CountNan) => *count += (samples.len() - values.count()) as f64,
            (State::Total(count), _) => *count += samples.len() as f64,
            (State::One(first), First) => *first = first.or_else(|| values.next()),
            (State::One(last), _) => *last = values.next_back().or(*last),
            (State::Extremes { min, max }, _) => {
                // A comparison with NaN is false.
                for &Sample { value, .. } in samples {
                    *min = if value < *min { value } else { *min };
                    *max = if value > *max { value } else { *max };
                }
            }
            (State::Mean(mean), _) => mean.add(samples),
            (State::Moments(moments), _) => values.for_each(|value| moments.add(value)),
            (State::Weighted(line), _) => numbers.for_each(|&sample| line.add(sample, entry)),
        }
    }

    /// The bucket's value, also if it is empty. `next` is the first number beyond it, and `edges` are in the order of
    /// the samples. Only the time-weighted average needs those.
    pub fn value(&self, edges: [u64; 2], next: Option<Sample>) -> f64 {
        match (&self.state, self.aggregator) {
            (State::Total(total), _) => *total,
            (State::One(value), _) => value.unwrap_or(f64::NAN),
            (State::Weighted(line), _) => line.value(edges, next),
            _ if !self.has_samples => f64::NAN,
            (State::Extremes { min, .. }, Min) => *min,
            (State::Extremes { max, .. }, Max) => *max,
            (State::Extremes { min, max }, _) => max - min,
            (State::Mean(mean), _) => mean.value(),
            (State::Moments(moments), VarP | VarS) => moments.variance(self.aggregator == VarS),
            (State::Moments(moments), _) => moments.variance(self.aggregator == StdS).sqrt(),
        }
    }

    /// Forgets what a file cannot hold, so that a rule goes on alike on a server that has loaded it.
    pub fn forget_unsaved(&mut self) {
        if let State::Moments(moments) = &mut self.state {
            moments.centered = None;
        }
    }

    /// Takes over a change among the samples that are left, of which `before` and `after` were made, when others that
    /// it has gathered are gone. An extreme that has been replaced stays, since the runner-up is unknown.
    pub fn amend(&mut self, before: &Self, after: &Self) {
        self.has_samples |= after.has_samples;
        match (&mut self.state, before.state, after.state) {
            (State::Total(total), State::Total(before), State::Total(after)) => *total += after - before,
            (State::One(first), _, State::One(after)) if self.aggregator == First => *first = first.or(after),
            (State::One(last), _, State::One(after)) => *last = after.or(*last),
            (State::Extremes { min, max }, _, State::Extremes { min: low, max: high }) => {
                (*min, *max) = (min.min(low), max.max(high));
            }
            (State::Mean(mean), State::Mean(before), State::Mean(after)) => {
                if !(mean.is_divided || before.is_divided || after.is_divided) {
                    mean.sum += after.sum - before.sum;
                    mean.count += after.count - before.count;
                }
            }
            (State::Moments(moments), State::Moments(before), State::Moments(after)) => {
                moments.count = moments.count.saturating_add(after.count).saturating_sub(before.count);
                moments.sums.values += after.sums.values - before.sums.values;
                moments.sums.squares += after.sums.squares - before.sums.squares;
            }
            (State::Weighted(line), State::Weighted(before), State::Weighted(after)) => {
                line.area += after.area - before.area;
                (line.since, line.last) = (line.since.or(after.since), after.last.or(line.last));
            }
            _ => unreachable!("all three have one aggregator"),
        }
    }
}
