use proptest::prelude::*;

use super::*;
use crate::fields::tests::{digest, reloaded};
use crate::mix;

fn digest_of(compression: u64, values: impl IntoIterator<Item = f64>) -> Digest {
    let mut digest = Digest::new(compression);
    values.into_iter().for_each(|value| digest.add(value));
    digest
}

#[test]
fn estimates_are_close_and_closest_at_the_ends() {
    let mut values: Vec<f64> = (0..20_000).map(|index| (mix(index) % 1_000_000) as f64).collect();
    let digest = digest_of(100, values.iter().copied());
    values.sort_by(f64::total_cmp);
    for (fraction, most_error) in [(0.001, 0.0005), (0.01, 0.002), (0.5, 0.01), (0.99, 0.002), (0.999, 0.0005)] {
        let estimate = digest.estimates().quantile(fraction);
        let below = values.partition_point(|&value| value < estimate) as f64 / 20_000.0;
        assert!((below - fraction).abs() <= most_error, "{below} at {fraction}");
        assert!((digest.estimates().cdf(estimate) - fraction).abs() < 1e-4);
    }
    assert!(digest.centroids().len() <= 100);
}

#[test]
fn doubling_ends_in_an_overflow_and_stays_within_the_capacity() {
    let mut doubled = digest_of(1, (0..100).map(f64::from));
    while doubled.merge(&doubled.clone()).is_ok() {
        assert!(doubled.sorted_nodes().len() < 16);
        assert_eq!(digest(&reloaded(&doubled)), digest(&doubled));
    }
    assert!(doubled.weight() > 4e18 && (0.0..=99.0).contains(&doubled.estimates().quantile(0.5)));
}

fn value() -> impl Strategy<Value = f64> {
    prop_oneof![8 => (-20..20).prop_map(f64::from), 8 => -1e3..1e3, 1 => Just(f64::MAX), 1 => Just(f64::MIN)]
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(32))]

    #[test]
    fn a_few_values_are_answered_as_from_a_sorted_list(mut values in prop::collection::vec(value(), 1..100)) {
        let digest = digest_of(1000, values.iter().copied());
        let (estimates, count) = (digest.estimates(), values.len() as f64);
        values.sort_by(f64::total_cmp);
        for (rank, &value) in values.iter().enumerate() {
            prop_assert_eq!(estimates.at_rank(rank as f64), value);
            prop_assert_eq!(estimates.quantile((rank as f64 + 0.5) / count), value);
            let (below, up_to) = (values.partition_point(|&it| it < value), values.partition_point(|&it| it <= value));
            prop_assert!((estimates.cdf(value) * count - (below + up_to) as f64 / 2.0).abs() < 1e-9);
        }
    }

    #[test]
    fn estimates_rise_and_stay_between_the_extremes(compression in 1..20u64, values in prop::collection::vec(value(), 1..400)) {
        let digest = digest_of(compression, values);
        let estimates = digest.estimates();
        let quantiles: Vec<_> = (0..=50).map(|step| estimates.quantile(f64::from(step) / 50.0)).collect();
        let is_rising = |pair: &[f64]| pair[0] <= pair[1] || pair[0] - pair[1] <= pair[0].abs() * 1e-12;
        prop_assert!(quantiles.windows(2).all(is_rising) && (quantiles[0], quantiles[50]) == (digest.min(), digest.max()));
        let fractions: Vec<_> = quantiles.iter().map(|&value| estimates.cdf(value)).collect();
        prop_assert!(fractions.iter().all(|fraction| (0.0..=1.0).contains(fraction)));
        prop_assert!(!estimates.trimmed_mean(0.1, 0.9).is_nan());
    }

    #[test]
    fn a_replica_stays_equal_through_its_own_reads_and_reloads(
        compression in 1..10u64,
        steps in prop::collection::vec((value(), 0..30), 0..300),
    ) {
        let (mut primary, mut replica) = (Digest::new(compression), Digest::new(compression));
        for (value, choice) in steps {
            match choice {
                0 => replica = reloaded(&replica),
                1..5 => _ = replica.estimates().cdf(value),
                5 => [&mut primary, &mut replica].into_iter().for_each(Digest::compress),
                _ => [&mut primary, &mut replica].into_iter().for_each(|digest| digest.add(value)),
            }
        }
        prop_assert_eq!(digest(&primary), digest(&replica));
        prop_assert_eq!(primary.estimates().quantile(0.4).to_bits(), replica.estimates().quantile(0.4).to_bits());
    }
}
