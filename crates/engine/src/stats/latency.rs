//! The history of whatever took `latency-monitor-threshold` or longer.

use std::collections::{BTreeMap, VecDeque};

const MOST_SAMPLES: usize = 160;

/// The worst spike of one second.
#[derive(Clone, Copy)]
pub struct Sample {
    pub second: i64,
    pub ms: i64,
}

/// It has at least one sample.
#[derive(Default)]
pub struct Series {
    pub samples: VecDeque<Sample>,
    pub worst_ms: i64,
}

pub type Spikes = BTreeMap<&'static str, Series>;

impl Series {
    pub fn add(&mut self, sample: Sample) {
        self.worst_ms = self.worst_ms.max(sample.ms);
        match self.samples.back_mut() {
            Some(last) if last.second == sample.second => last.ms = last.ms.max(sample.ms),
            _ => self.samples.push_back(sample),
        }
        if self.samples.len() > MOST_SAMPLES {
            self.samples.pop_front();
        }
    }

    pub fn last(&self) -> Sample {
        self.samples[self.samples.len() - 1]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_series_keeps_the_worst_of_each_recent_second() {
        let mut series = Series::default();
        series.add(Sample { second: 0, ms: 900 });
        for second in 1..=200 {
            [5, 7, 6].into_iter().for_each(|ms| series.add(Sample { second, ms }));
        }
        assert_eq!((series.samples.len(), series.samples[0].second), (MOST_SAMPLES, 41));
        assert_eq!((series.last().ms, series.worst_ms), (7, 900));
    }
}
