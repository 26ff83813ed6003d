//! The last hour, second by second, so that the charts are full when the page opens.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Add;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use ruddle_admin::{health, statistics};
use ruddle_engine::Engine;
use ruddle_engine::stats::{Report, Section};
use ruddle_types::UnixMs;
use serde_json::{Value, json};
use tokio::time::MissedTickBehavior;

use crate::figures::{lag_bytes, part};

const PERIOD: Duration = Duration::from_secs(1);
const MOST_SAMPLES: usize = 3600;

/// The server at one moment.
struct Reading {
    taken: Instant,
    era: String,
    info: Report,
    /// How many calls took up to so many nanoseconds, and longer than the step before.
    calls_by_time: BTreeMap<u64, i64>,
}

impl Reading {
    fn take(engine: &Engine) -> Self {
        use Section::{Clients, Cpu, Keyspace, Memory, Replication, Stats};
        let info = statistics::gather(engine, |it| [Clients, Memory, Stats, Replication, Cpu, Keyspace].contains(&it));
        let mut calls_by_time = BTreeMap::new();
        for (micros, calls) in (0..engine.table.row_count()).filter_map(engine.stats.times()).flat_map(|it| it.steps())
        {
            *calls_by_time.entry((micros * 1000.0) as u64).or_default() += calls;
        }
        Self { taken: Instant::now(), era: statistics::era(engine), info, calls_by_time }
    }
}

/// Two readings, and what happened between them.
struct Interval<'a>(&'a Reading, &'a Reading);

impl Interval<'_> {
    fn level(&self, field: &str) -> Option<f64> {
        self.1.info.number(field)
    }

    /// What has grown in the second of a `CONFIG RESETSTAT` is not known.
    fn is_unbroken(&self) -> bool {
        self.0.era == self.1.era
    }

    fn rate(&self, field: &str) -> Option<f64> {
        let growth = self.level(field)? - self.0.info.number(field)?;
        (self.is_unbroken() && growth >= 0.0).then(|| growth / (self.1.taken - self.0.taken).as_secs_f64())
    }

    /// In microseconds.
    fn percentile(&self, share: f64) -> Option<f64> {
        if !self.is_unbroken() {
            return None;
        }
        let before = |nanos| self.0.calls_by_time.get(nanos).unwrap_or(&0);
        let steps = self.1.calls_by_time.iter().map(|(nanos, calls)| (*nanos, (calls - before(nanos)).max(0)));
        let mut left = (steps.clone().map(|(_, calls)| calls).sum::<i64>() as f64 * share).ceil() as i64;
        for (nanos, calls) in steps.filter(|&(_, calls)| calls > 0) {
            left -= calls;
            if left <= 0 {
                return Some(nanos as f64 / 1000.0);
            }
        }
        None
    }
}

type Figure = fn(&Interval) -> Option<f64>;

/// The page knows these by their names.
const FIGURES: [(&str, Figure); 17] = [
    ("commands", |it| it.rate("total_commands_processed")),
    ("errors", |it| it.rate("total_error_replies")),
    ("p50", |it| it.percentile(0.5)),
    ("p99", |it| it.percentile(0.99)),
    ("p999", |it| it.percentile(0.999)),
    ("memory", |it| it.level("used_memory")),
    ("resident", |it| it.level("used_memory_rss")),
    ("hits", |it| it.rate("keyspace_hits")),
    ("misses", |it| it.rate("keyspace_misses")),
    ("expired", |it| it.rate("expired_keys")),
    ("evicted", |it| it.rate("evicted_keys")),
    ("input", |it| it.rate("total_net_input_bytes")),
    ("output", |it| it.rate("total_net_output_bytes")),
    ("clients", |it| it.level("connected_clients")),
    ("cpu", |it| Some(it.rate("used_cpu_sys")? + it.rate("used_cpu_user")?)),
    ("keys", |it| Some(it.1.info.all("db").filter_map(|(_, db)| part(db, "keys")).fold(0.0, Add::add))),
    ("lag", |it| it.1.info.all("slave").filter_map(|(_, replica)| lag_bytes(&it.1.info, replica)).reduce(f64::max)),
];

#[derive(Clone, Copy)]
struct Sample {
    time: UnixMs,
    /// A figure that is missing is NaN.
    figures: [f64; FIGURES.len()],
}

#[derive(Default)]
pub struct History(Mutex<VecDeque<Sample>>);

impl History {
    fn add(&self, sample: Sample) {
        let mut samples = self.0.lock();
        // The clock may have been set back, and the samples must stay in order.
        while samples.pop_back_if(|last| last.time >= sample.time).is_some() {}
        if samples.len() == MOST_SAMPLES {
            samples.pop_front();
        }
        samples.push_back(sample);
    }

    /// One list for each figure, and one of times, from the samples after `since`.
    pub fn after(&self, since: UnixMs) -> Value {
        let samples: Vec<Sample> = self.0.lock().iter().filter(|sample| sample.time > since).copied().collect();
        let mut columns = json!({ "time": samples.iter().map(|sample| sample.time.0).collect::<Vec<_>>() });
        for (index, (name, _)) in FIGURES.iter().enumerate() {
            columns[name] = samples.iter().map(|sample| (sample.figures[index] * 1000.0).round() / 1000.0).collect();
        }
        columns
    }
}

pub async fn record(engine: Arc<Engine>, history: Arc<History>) {
    let (mut ticks, mut last) = (tokio::time::interval(PERIOD), None);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        ticks.tick().await;
        // So that a replica which goes while nobody is looking is missed.
        health::diagnose(&engine);
        let next = Reading::take(&engine);
        if let Some(last) = &last {
            let figures = FIGURES.map(|(_, figure)| figure(&Interval(last, &next)).unwrap_or(f64::NAN));
            history.add(Sample { time: UnixMs::now(), figures });
        }
        last = Some(next);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reading(taken: Instant, hits: i64, calls_by_time: &[(u64, i64)]) -> Reading {
        let mut info = Report::default();
        info.counter("keyspace_hits", hits);
        Reading { taken, era: String::new(), info, calls_by_time: calls_by_time.iter().copied().collect() }
    }

    #[test]
    fn figures_are_those_of_the_interval_alone() {
        let start = Instant::now();
        let first = reading(start, 100, &[(1000, 5000), (900_000, 7)]);
        let second = reading(start + 2 * PERIOD, 150, &[(1000, 5090), (4000, 9), (80_000, 1), (900_000, 7)]);
        let interval = Interval(&first, &second);
        assert_eq!(interval.rate("keyspace_hits"), Some(25.0));
        assert_eq!([0.5, 0.99, 0.999].map(|share| interval.percentile(share)), [Some(1.0), Some(4.0), Some(80.0)]);

        let after_reset = Reading { era: "next".into(), ..reading(start + 3 * PERIOD, 400, &[(1000, 6000)]) };
        let interval = Interval(&second, &after_reset);
        assert_eq!((interval.rate("keyspace_hits"), interval.percentile(0.5)), (None, None));
    }

    #[test]
    fn it_keeps_one_hour_in_order() {
        let history = History::default();
        (1..=4000).chain([3990]).for_each(|time| history.add(Sample { time: UnixMs(time), figures: [f64::NAN; _] }));
        assert_eq!(history.after(UnixMs(0))["time"][0], 401);
        let last = history.after(UnixMs(3988));
        assert_eq!((&last["time"], &last["p50"]), (&json!([3989, 3990]), &json!([null, null])));
    }
}
