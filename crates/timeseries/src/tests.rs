//! Series against plain models.

use std::collections::BTreeMap;

use proptest::prelude::*;
use ruddle_config::{Aggregator, ChunkEncoding, ChunkSize, DuplicatePolicy};
use ruddle_persist::rdb::{self, Limits, Payload, WriteOptions};
use ruddle_types::{Entry, Registry, Value};

use crate::aggregate::Buckets;
use crate::query::{Aggregation, MOST_EMPTY_VALUES, Output, Query};
use crate::rule::Rule;
use crate::sample::{LATEST_TIME, Order, Sample, Span};
use crate::samples::Samples;
use crate::series::{Link, Series, SeriesKey};

const ALL: Span = Span::since(0);

#[derive(Clone, Debug)]
enum Step {
    /// So long after the latest sample.
    Append(u64, f64),
    Put(u64, f64),
    Remove(u64, u64),
    Reload,
}

fn steps(time: BoxedStrategy<u64>, value: BoxedStrategy<f64>) -> impl Strategy<Value = Vec<Step>> {
    let step = prop_oneof![
        8 => (time.clone(), value.clone()).prop_map(|(time, value)| Step::Append(1 + time / 16, value)),
        4 => (time.clone(), value).prop_map(|(time, value)| Step::Put(time, value)),
        1 => (time.clone(), time).prop_map(|(from, len)| Step::Remove(from, (from + len / 4).min(LATEST_TIME))),
        1 => Just(Step::Reload),
    ];
    prop::collection::vec(step, 0..80)
}

fn any_time() -> BoxedStrategy<u64> {
    prop_oneof![0..300u64, (0..=LATEST_TIME, 0..63u32).prop_map(|(time, shift)| time >> shift)].boxed()
}

fn any_value() -> BoxedStrategy<f64> {
    prop_oneof![any::<u64>().prop_map(f64::from_bits), (0..4).prop_map(f64::from), -1.0..1.0].boxed()
}

/// Sums of these are exact.
fn small_value() -> BoxedStrategy<f64> {
    prop_oneof![6 => (-40..40).prop_map(|quarters| f64::from(quarters) / 4.0), 1 => Just(f64::NAN)].boxed()
}

fn new_series(encoding: ChunkEncoding) -> Series {
    Series::new(b"s", Samples::new(encoding, ChunkSize::nearest(48)))
}

fn dump(series: &Series) -> Vec<u8> {
    rdb::dump(&Entry::from(SeriesKey::with_value(b"s", series.clone())), WriteOptions::default())
}

fn load(payload: &[u8]) -> Option<Series> {
    let entry = Payload::without_checksum(payload)?.entry(b"s", &Limits::default(), Registry::new(crate::FAMILY.types));
    Some(Series::clone(SeriesKey::of(&entry.ok()?)?))
}

fn query(span: Span, order: Order, aggregation: Option<(Aggregator, Buckets)>) -> Query {
    let aggregation = aggregation.map(|(aggregator, buckets)| Aggregation {
        aggregators: [aggregator].into_iter().collect(),
        buckets,
        offset: 0,
        reports_empty: false,
    });
    Query { span, order, times: None, values: None, most_rows: usize::MAX, aggregation }
}

fn rows(series: &Series, latest: Option<Sample>, query: &Query) -> Vec<(u64, f64)> {
    let (mut rows, mut allowance) = (Vec::new(), MOST_EMPTY_VALUES);
    let write = &mut |time, values: &[f64]| rows.push((time, values[0]));
    query.run(series, latest, Output { write, allowance: &mut allowance }).unwrap();
    rows
}

fn bits(rows: impl IntoIterator<Item = (u64, f64)>) -> Vec<(u64, u64)> {
    rows.into_iter().map(|(time, value)| (time, value.to_bits())).collect()
}

fn are_close(a: &[(u64, f64)], b: &[(u64, f64)]) -> bool {
    a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a.0 == b.0 && (a.1 - b.1).abs() < 1e-6)
}

/// Applies a step to a series and, through its one rule, to a destination.
fn apply(step: &Step, series: &mut Series, destination: &mut Series, link: Link) {
    let links = vec![link; series.rules.len()];
    let last = series.samples.last().map_or(0, |last| last.time);
    let mut add = |time: u64, value| match series.judge(Sample { time, value }, DuplicatePolicy::Last) {
        Ok(addition) if series.reaches_destinations(addition) => series.add(addition, &links),
        Ok(addition) => {
            series.add_alone(addition);
            Vec::new()
        }
        Err(_) => Vec::new(),
    };
    let updates = match *step {
        Step::Append(later, value) => add((last + later).min(LATEST_TIME), value),
        Step::Put(time, value) => add(time, value),
        Step::Remove(from, to) => series.remove(Span { from, to }, &links).1,
        Step::Reload => return *series = load(&dump(series)).unwrap(),
    };
    for update in updates.into_iter().flatten().filter(|_| link == Link::Holds) {
        destination.update(update);
    }
}

/// The height of the line through the samples, if it reaches that time.
fn height(numbers: &[(u64, f64)], time: u64) -> Option<f64> {
    let (a, b) = (numbers.iter().rfind(|it| it.0 <= time)?, numbers.iter().find(|it| it.0 >= time)?);
    Some(if a.0 == b.0 { a.1 } else { a.1 + (b.1 - a.1) * (time - a.0) as f64 / (b.0 - a.0) as f64 })
}

fn aggregated(samples: &[(u64, f64)], aggregator: Aggregator, buckets: Buckets) -> Vec<(u64, f64)> {
    let start = |time: u64| time as i64 - (time as i64 - buckets.alignment as i64).rem_euclid(buckets.duration as i64);
    let numbers: Vec<_> = samples.iter().copied().filter(|sample| !sample.1.is_nan()).collect();
    let of_bucket = |bucket: &[(u64, f64)]| {
        let (from, to) = (start(bucket[0].0).max(0) as u64, (start(bucket[0].0) + buckets.duration as i64) as u64);
        let takes = |value: &f64| match aggregator {
            Aggregator::CountAll => true,
            _ => value.is_nan() == (aggregator == Aggregator::CountNan),
        };
        let values: Vec<f64> = bucket.iter().map(|sample| sample.1).filter(takes).collect();
        let (first, count, sum) = (*values.first()?, values.len() as f64, values.iter().sum::<f64>());
        let (min, max) = (values.iter().fold(first, |a, &b| a.min(b)), values.iter().fold(first, |a, &b| a.max(b)));
        let squares: f64 = values.iter().map(|value| (value - sum / count).powi(2)).sum();
        let value = match aggregator {
            Aggregator::Min => min,
            Aggregator::Max => max,
            Aggregator::Range => max - min,
            Aggregator::Sum => sum,
            Aggregator::Avg => sum / count,
            Aggregator::Count | Aggregator::CountNan | Aggregator::CountAll => count,
            Aggregator::First => first,
            Aggregator::Last => values[values.len() - 1],
            Aggregator::VarP => squares / count,
            Aggregator::VarS => squares / (count - 1.0).max(1.0),
            Aggregator::StdP => (squares / count).sqrt(),
            Aggregator::StdS => (squares / (count - 1.0).max(1.0)).sqrt(),
            Aggregator::Twa => {
                let step = |time| Some((height(&numbers, time)? + height(&numbers, time + 1)?) / 2.0);
                let steps: Vec<f64> = (from..to).filter_map(step).collect();
                if steps.is_empty() { first } else { steps.iter().sum::<f64>() / steps.len() as f64 }
            }
        };
        Some((from, value))
    };
    samples.chunk_by(|a, b| start(a.0) == start(b.0)).filter_map(of_bucket).collect()
}

fn any_rule() -> impl Strategy<Value = (Aggregator, Buckets)> {
    let aggregator = prop_oneof![3 => prop::sample::select(Aggregator::ALL), 1 => Just(Aggregator::Twa)];
    (aggregator, (1..40u64, 0..60u64).prop_map(|(duration, alignment)| Buckets { duration, alignment }))
}

fn with_rule(aggregator: Aggregator, buckets: Buckets) -> (Series, Series) {
    let mut series = new_series(ChunkEncoding::Compressed);
    series.add_rule(Rule::new(b"d", aggregator, buckets));
    (series, new_series(ChunkEncoding::Compressed))
}

fn compacted(series: &Series, destination: &Series) -> Vec<(u64, f64)> {
    let rule = &series.rules[0];
    rows(destination, rule.latest().filter(|_| rule.gathered.has_samples), &query(ALL, Order::OldestFirst, None))
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(128))]

    #[test]
    fn samples_are_a_sorted_map(
        encoding in prop::sample::select(ChunkEncoding::ALL),
        steps in steps(any_time(), any_value()),
        (from, to) in (any_time(), any_time()),
    ) {
        let (mut series, mut model) = (new_series(encoding), BTreeMap::new());
        let mut snapshots = Vec::new();
        for step in steps {
            let last = model.last_key_value().map_or(0, |(&time, _)| time);
            let (time, value) = match step {
                Step::Append(later, value) => (LATEST_TIME.min(last + later), value),
                Step::Put(time, value) => (time, value),
                Step::Remove(from, to) => {
                    let before = model.len();
                    model.retain(|time, _| !(from..=to).contains(time));
                    prop_assert_eq!(series.samples.remove(Span { from, to }), before - model.len());
                    continue;
                }
                Step::Reload => {
                    series = load(&dump(&series)).unwrap();
                    snapshots.push((series.clone(), dump(&series)));
                    continue;
                }
            };
            series.put(Sample { time, value });
            model.insert(time, value);
        }
        prop_assert_eq!(series.samples.len(), model.len());
        prop_assert_eq!(series.samples.count_before(from), model.range(..from).count());
        for span in [ALL, Span { from, to }] {
            let mut expected = bits(model.clone().into_iter().filter(|(time, _)| span.contains(*time)));
            prop_assert_eq!(&bits(rows(&series, None, &query(span, Order::OldestFirst, None))), &expected);
            expected.reverse();
            prop_assert_eq!(&bits(rows(&series, None, &query(span, Order::NewestFirst, None))), &expected);
        }
        for (snapshot, payload) in snapshots {
            prop_assert_eq!(dump(&snapshot), payload);
        }
    }

    #[test]
    fn a_rule_and_a_query_give_what_the_samples_do(
        (aggregator, buckets) in any_rule(),
        steps in steps((0..300u64).boxed(), small_value()),
    ) {
        let (mut series, mut destination) = with_rule(aggregator, buckets);
        for step in &steps {
            apply(step, &mut series, &mut destination, Link::Holds);
        }
        let expected = aggregated(&rows(&series, None, &query(ALL, Order::OldestFirst, None)), aggregator, buckets);
        let compacted = compacted(&series, &destination);
        prop_assert!(are_close(&compacted, &expected), "{compacted:?} is not {expected:?}");
        let queried = rows(&series, None, &query(ALL, Order::OldestFirst, Some((aggregator, buckets))));
        prop_assert!(are_close(&queried, &expected), "{queried:?} is not {expected:?}");
        if !matches!(aggregator, Aggregator::First | Aggregator::Last) {
            let mut reversed = rows(&series, None, &query(ALL, Order::NewestFirst, Some((aggregator, buckets))));
            reversed.reverse();
            prop_assert!(are_close(&reversed, &expected), "{reversed:?} is not {expected:?}");
        }
    }

    #[test]
    fn a_rule_catches_up_when_its_destination_returns(
        (aggregator, buckets) in any_rule(),
        appended in prop::collection::vec((1..20u64, (0..9).prop_map(f64::from), any::<bool>()), 0..40),
    ) {
        let (mut series, mut destination) = with_rule(aggregator, buckets);
        for (later, value, is_away) in appended.into_iter().chain([(50, 1.0, false)]) {
            let link = if is_away { Link::Away } else { Link::Holds };
            apply(&Step::Append(later, value), &mut series, &mut destination, link);
        }
        let expected = aggregated(&rows(&series, None, &query(ALL, Order::OldestFirst, None)), aggregator, buckets);
        prop_assert!(are_close(&compacted(&series, &destination), &expected));
    }

    #[test]
    fn a_late_sample_does_not_cost_a_bucket_its_expired_ones(
        aggregator in prop::sample::select(&[Aggregator::Sum, Aggregator::Count, Aggregator::Min, Aggregator::Max][..]),
        added in prop::collection::vec((1..9u64, 0..12u64, (0..99).prop_map(f64::from)), 0..60),
    ) {
        let buckets = Buckets { duration: 90, alignment: 0 };
        let (mut series, mut destination) = with_rule(aggregator, buckets);
        (series.retention, series.samples) = (12, new_series(ChunkEncoding::Uncompressed).samples);
        let (mut model, mut latest) = (BTreeMap::new(), 20);
        for (later, earlier, value) in added {
            latest += later;
            for time in [latest, latest - earlier] {
                if let std::collections::btree_map::Entry::Vacant(vacant) = model.entry(time) {
                    apply(&Step::Put(time, *vacant.insert(value)), &mut series, &mut destination, Link::Holds);
                }
            }
        }
        prop_assert!(series.samples.len() < 30);
        prop_assert_eq!(compacted(&series, &destination), aggregated(&Vec::from_iter(model), aggregator, buckets));
    }

    #[test]
    fn a_damaged_payload_is_refused_or_works(
        (aggregator, buckets) in any_rule(),
        steps in steps((0..300u64).boxed(), small_value()),
        damage in prop::collection::vec((any::<prop::sample::Index>(), any::<u8>()), 8),
    ) {
        let (mut series, mut destination) = with_rule(aggregator, buckets);
        for step in &steps {
            apply(step, &mut series, &mut destination, Link::Holds);
        }
        for (place, byte) in damage {
            let mut payload = dump(&series);
            *place.get_mut(&mut payload) = byte;
            let Some(mut loaded) = load(&payload) else { continue };
            for step in steps.iter().take(10) {
                apply(step, &mut loaded, &mut destination, Link::Holds);
            }
            let mut times = Vec::new();
            loaded.samples.for_each_batch(ALL, |batch| times.extend(batch.iter().map(|sample| sample.time)));
            prop_assert!(times.is_sorted_by(|a, b| a < b) && times.len() == loaded.samples.len());
        }
    }
}
