//! How long each command takes.
//!
//! Each thread counts into its own buckets with plain stores while others read them, which the `hdrhistogram` crate
//! does not allow. The buckets are in ticks, 16 to each power of two, so a reported time is at most 6.25 % too high.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use foldhash::HashMap;
use ruddle_keyspace::Counter;

const STEP_BITS: u32 = 4;

/// The last bucket takes all from 2^40 ticks on, which is several minutes.
const BUCKETS: usize = 40 << STEP_BITS;

/// A float's exponent and first bits of mantissa are just such a bucket number.
const SHIFT: u32 = f32::MANTISSA_DIGITS - 1 - STEP_BITS;
const FIRST: u32 = 1f32.to_bits() >> SHIFT;

#[inline(always)]
fn bucket(ticks: u64) -> usize {
    (((((ticks | 1) as i64 as f32).to_bits() >> SHIFT) - FIRST) as usize).min(BUCKETS - 1)
}

/// The number of ticks that the bucket's times are below.
fn bucket_end(bucket: usize) -> u64 {
    f32::from_bits((FIRST + bucket as u32 + 1) << SHIFT).ceil() as u64
}

/// One thread's times for one command. It takes memory from its first use on.
#[derive(Default)]
pub struct Histogram(OnceLock<Box<[Counter; BUCKETS]>>);

impl Histogram {
    #[inline(always)]
    pub fn record(&self, ticks: u64, calls: i64) {
        self.0.get_or_init(|| Box::new(std::array::from_fn(|_| Counter::default())))[bucket(ticks)].add(calls);
    }
}

/// The counts of all threads, unless the command has never been timed.
pub(super) fn sum<'a>(of_threads: impl Iterator<Item = &'a Histogram>) -> Option<Vec<i64>> {
    let mut threads = of_threads.filter_map(|histogram| histogram.0.get());
    let mut totals: Vec<i64> = threads.next()?.iter().map(Counter::get).collect();
    for buckets in threads {
        for (total, count) in totals.iter_mut().zip(&**buckets) {
            *total += count.get();
        }
    }
    Some(totals)
}

/// The counts at the last `CONFIG RESETSTAT`, by the id of the command's row.
pub(super) type Baseline = HashMap<usize, Vec<i64>>;

/// Rising times in microseconds, each with the number of calls that took no longer.
pub struct Distribution {
    steps: Vec<(f64, i64)>,
    pub calls: i64,
}

impl Distribution {
    pub(super) fn of(counts: &[i64], before: Option<&Vec<i64>>, micros_per_tick: f64) -> Option<Self> {
        let mut all = Self { steps: Vec::new(), calls: 0 };
        for (bucket, count) in counts.iter().enumerate().filter(|&(_, &count)| count > 0) {
            let count = count - before.map_or(0, |before| before[bucket]);
            if count > 0 {
                all.calls += count;
                all.steps.push((bucket_end(bucket) as f64 * micros_per_tick, all.calls));
            }
        }
        (all.calls > 0).then_some(all)
    }

    pub fn percentile(&self, percent: f64) -> f64 {
        let rank = ((percent / 100.0 * self.calls as f64).round() as i64).min(self.calls);
        self.steps[self.steps.partition_point(|&(_, calls)| calls < rank)].0
    }

    /// Rising times in microseconds, each with the number of calls that took no longer, but longer than the last.
    pub fn steps(&self) -> Vec<(f64, i64)> {
        let (mut steps, mut counted) = (Vec::with_capacity(self.steps.len()), 0);
        for &(micros, calls) in &self.steps {
            steps.push((micros, calls - counted));
            counted = calls;
        }
        steps
    }

    pub fn by_powers_of_two(&self) -> BTreeMap<u64, i64> {
        self.steps.iter().map(|&(micros, calls)| ((micros.ceil() as u64).next_power_of_two(), calls)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #[test]
        fn a_bucket_ends_just_above_its_times(bits in 6..40u32, noise: u64) {
            let ticks = 1 << bits | noise >> (64 - bits);
            let end = bucket_end(bucket(ticks));
            assert!(ticks < end && end as f64 <= ticks as f64 * 1.0626, "{ticks} is counted below {end}");
        }
    }

    #[test]
    fn the_extremes_have_buckets() {
        assert_eq!([0, 1 << 50, u64::MAX].map(bucket), [0, BUCKETS - 1, BUCKETS - 1]);
    }

    #[test]
    fn percentiles_pick_the_step_that_reaches_their_rank() {
        let times = Distribution { steps: vec![(0.5, 50), (3.0, 98), (3.5, 99), (900.0, 100)], calls: 100 };
        assert_eq!([0.0, 50.0, 51.0, 99.0, 100.0].map(|p| times.percentile(p)), [0.5, 0.5, 3.0, 3.5, 900.0]);
        assert_eq!(times.by_powers_of_two(), [(1, 50), (4, 99), (1024, 100)].into());
    }
}
