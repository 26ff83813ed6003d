//! Estimating memory from samples.

/// The sum of `count` sizes, judged by the first `samples` or, for 0, by all.
pub fn estimate(sizes: impl Iterator<Item = usize>, count: usize, samples: usize) -> usize {
    let taken = if samples == 0 { count } else { samples.min(count) };
    (sizes.take(taken).sum::<usize>() as f64 * count as f64 / taken.max(1) as f64) as usize
}

/// The sum of the sizes of a value's `count` blocks. Unless `samples` is 0, it asks only a few from all over the value.
///
/// A replica measures a value for each write in a transaction, so that must not take longer as the value grows.
pub fn estimate_blocks(count: usize, samples: usize, size_at: impl Fn(usize) -> usize) -> usize {
    const FEWEST_ASKED: usize = 64;
    let asked = if samples == 0 { count } else { samples.max(FEWEST_ASKED).min(count) };
    estimate((0..asked).map(|step| size_at(step * count / asked)), count, asked)
}

#[cfg(test)]
mod tests {
    use super::estimate_blocks;

    #[test]
    fn many_blocks_are_judged_by_a_few_from_all_over() {
        let asked = std::cell::Cell::new(0);
        let size_at = |index| {
            asked.set(asked.get() + 1);
            if index < 50_000 { 10 } else { 30 }
        };
        assert_eq!((estimate_blocks(100_000, 5, size_at), asked.take()), (2_000_000, 64));
        assert_eq!((estimate_blocks(100_000, 0, size_at), asked.take()), (2_000_000, 100_000));
        assert_eq!([0, 7].map(|count| estimate_blocks(count, 5, size_at)), [0, 70]);
    }
}
