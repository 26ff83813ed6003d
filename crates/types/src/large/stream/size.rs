//! Estimating memory from samples.

/// The sum of `count` sizes, judged by the first `samples` or, for 0, by all.
pub fn estimate(sizes: impl Iterator<Item = usize>, count: usize, samples: usize) -> usize {
    let taken = if samples == 0 { count } else { samples.min(count) };
    (sizes.take(taken).sum::<usize>() as f64 * count as f64 / taken.max(1) as f64) as usize
}
