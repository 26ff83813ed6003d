//! `HOTKEYS`.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use ruddle_cluster::Cluster;
use ruddle_engine::server_prelude::*;
use ruddle_engine::stats::ticks;
use ruddle_resp::{Reply, Slot};

use super::HotKeys;
use super::ranking::Metric;
use super::tracker::{Plan, Totals, Tracker};

const METRICS: [(&str, Metric, &str); 3] = [
    ("CPU", Metric::Cpu, "by-cpu-time-us"),
    ("NET", Metric::Net, "by-net-bytes"),
    ("CALLS", Metric::Calls, "by-calls"),
];

pub fn row() -> Row {
    let row = |name, arity, handler| Row::server(name, arity, ADMIN | NOSCRIPT, handler).tips("request_policy:special");
    let subcommands = vec![
        row("hotkeys|start", -2, start).doc(
            "8.6.0",
            "METRICS count [CPU] [NET] [CALLS] [COUNT k] [DURATION seconds] [SAMPLE ratio] [SLOTS count slot [slot ...]]",
            "Begins to count which keys take the most time, traffic or calls.",
        ),
        row("hotkeys|stop", 2, stop).doc("8.6.0", "", "Ends the counting, and keeps its results."),
        row("hotkeys|get", 2, get).tips("nondeterministic_output request_policy:special response_policy:special").doc(
            "8.6.0",
            "",
            "Returns the hottest keys so far.",
        ),
        row("hotkeys|reset", 2, reset).doc("8.6.0", "", "Forgets the results."),
        Row::help("hotkeys|help", "8.6.1"),
    ];
    Row::container("hotkeys", subcommands).doc("8.6.0", "", "Finds the keys that the load is on.")
}

fn number_in(word: &[u8], range: RangeInclusive<i64>, error: &'static str) -> Result<usize> {
    word.integer_in(range).map(|number| number as usize).map_err(|_| Error::new(error))
}

/// As in Redis, a name that is unknown is passed over if another is known.
fn parse_metrics(options: &mut Options) -> Result<Vec<Metric>> {
    if options.0.len() < 2 || !options.value()?.is("METRICS") {
        return Err(Error::new("ERR METRICS parameter is required"));
    }
    let count = number_in(options.value()?, 1..=2, "ERR METRICS count must be > 0 and <= 2")?;
    let too_few = Error::new("ERR METRICS count does not match number of metric types provided");
    let (names, rest) = options.0.split_at_checked(count).ok_or(too_few)?;
    options.0 = rest;
    let mut metrics = Vec::new();
    for &(name, metric, _) in names.iter().filter_map(|given| METRICS.iter().find(|(name, ..)| given.is(name))) {
        if metrics.contains(&metric) {
            return Err(Error::text(format!("ERR METRICS {name} defined more than once!")));
        }
        metrics.push(metric);
    }
    if metrics.is_empty() {
        return Err(Error::new("ERR METRICS no valid metrics passed. Supported: CPU|NET"));
    }
    Ok(metrics)
}

/// The slots of this node or its primary, in a cluster.
fn served_slots(engine: &Engine) -> Option<BTreeSet<Slot>> {
    let routes = engine.find_service::<Cluster>()?.routes();
    Some(Slot::all().filter(|slot| routes.owners[slot.index()] == routes.my_primary.or(Some(routes.me))).collect())
}

fn parse_slots(engine: &Engine, count: &[u8], options: &mut Options) -> Result<BTreeSet<Slot>> {
    let served = served_slots(engine).ok_or(Error::new("ERR SLOTS parameter cannot be used in non-cluster mode"))?;
    let count = number_in(count, 1..=Slot::COUNT as i64, "ERR SLOTS count must be between 1 and 16384")?;
    let (words, rest) = options.0.split_at_checked(count).ok_or(Error::new("ERR not enough slot numbers provided"))?;
    options.0 = rest;
    let mut slots = BTreeSet::new();
    for word in words {
        let slot = word.integer().ok().and_then(Slot::new).ok_or(Error::new("ERR Invalid or out of range slot"))?;
        if !served.contains(&slot) {
            return Err(Error::text(format!("ERR slot {} not handled by this node", slot.index())));
        } else if !slots.insert(slot) {
            return Err(Error::new("ERR duplicate slot number"));
        }
    }
    Ok(slots)
}

fn parse_plan(engine: &Engine, mut options: Options) -> Result<Plan> {
    let metrics = parse_metrics(&mut options)?;
    let mut plan = Plan { metrics, count: 10, duration: None, sample_ratio: 1, slots: BTreeSet::new() };
    while let Some(keyword) = options.keyword() {
        let value = options.value()?;
        match &*keyword {
            b"COUNT" => plan.count = number_in(value, 1..=64, "ERR COUNT must be between 1 and 64")?,
            b"DURATION" => {
                let seconds = number_in(value, 1..=1_000_000, "ERR DURATION must be between 1 and 1000000")?;
                plan.duration = Some(Duration::from_secs(seconds as u64));
            }
            b"SAMPLE" => {
                plan.sample_ratio = number_in(value, 1..=i32::MAX.into(), "ERR SAMPLE ratio must be positive")? as u32;
            }
            b"SLOTS" if plan.slots.is_empty() => plan.slots = parse_slots(engine, value, &mut options)?,
            b"SLOTS" => return Err(Error::new("ERR SLOTS parameter already specified")),
            _ => return Err(Error::SYNTAX),
        }
    }
    Ok(plan)
}

/// Replaces the tracker, unless it is active.
fn replace(cx: &mut ServerContext, plan: Result<Option<Plan>>, if_active: &'static str) -> Result {
    let hot_keys = cx.engine.service::<HotKeys>();
    hot_keys.update(cx.engine, |_| {
        if hot_keys.commanded.load().as_ref().is_some_and(|tracker| tracker.is_active()) {
            return Err(Error::new(if_active));
        }
        hot_keys.commanded.store(plan?.map(|plan| Arc::new(Tracker::start(plan))));
        Ok(())
    })?;
    cx.reload_settings();
    cx.reply.ok();
    Ok(())
}

fn start(cx: &mut ServerContext, args: Args) -> Result {
    let plan = parse_plan(cx.engine, Options(&args[2..]));
    replace(cx, plan.map(Some), "ERR hotkey tracking session already in progress")
}

fn reset(cx: &mut ServerContext, _: Args) -> Result {
    replace(cx, Ok(None), "ERR hotkey tracking session in progress, stop tracking first")
}

fn stop(cx: &mut ServerContext, _: Args) -> Result {
    let hot_keys = cx.engine.service::<HotKeys>();
    match hot_keys.update(cx.engine, |_| hot_keys.commanded.load().as_ref().is_some_and(|tracker| tracker.stop())) {
        true => cx.reply.ok(),
        false => cx.reply.null(),
    }
    Ok(())
}

fn get(cx: &mut ServerContext, _: Args) -> Result {
    let hot_keys = cx.engine.service::<HotKeys>();
    let Some(tracker) = hot_keys.update(cx.engine, |_| hot_keys.commanded.load_full()) else {
        cx.reply.null();
        return Ok(());
    };
    // The names may be those of keys whose writes are not released yet.
    cx.db.see_whole_log();
    let (figures, reply) = (figures(&tracker), &mut *cx.reply);
    reply.array(1);
    reply.map(3 + figures.len() + tracker.plan.metrics.len());
    reply.bulk("tracking-active");
    reply.flag(tracker.is_active());
    reply.bulk("sample-ratio");
    reply.integer(tracker.plan.sample_ratio.into());
    reply.bulk("selected-slots");
    let chosen = Some(tracker.plan.slots.clone()).filter(|slots| !slots.is_empty()).or_else(|| served_slots(cx.engine));
    write_ranges(reply, &chosen.map_or_else(|| Slot::all().collect(), Vec::from_iter));
    for (name, figure) in figures {
        reply.bulk(name);
        reply.integer(figure);
    }
    for (_, metric, name) in METRICS {
        let Some(hottest) = tracker.hottest(metric) else { continue };
        reply.bulk(name);
        reply.array(2 * hottest.len());
        for (key, cost) in hottest {
            reply.bulk(key.start);
            reply.integer(if metric == Metric::Cpu { micros(cost.ticks) } else { metric.of(cost) as i64 });
        }
    }
    Ok(())
}

fn micros(ticks: u64) -> i64 {
    (ticks as f64 * ticks::settled_micros()).ceil() as i64
}

fn figures(tracker: &Tracker) -> Vec<(&'static str, i64)> {
    let (Totals { all, in_slots, sampled }, plan) = (tracker.totals(), &tracker.plan);
    let (duration, [user_ms, system_ms]) = tracker.elapsed();
    let has_slots = !plan.slots.is_empty();
    let (has_samples, has_cpu) = (has_slots && plan.sample_ratio > 1, plan.metrics.contains(&Metric::Cpu));
    let figures = [
        (has_samples, "sampled-commands-selected-slots-us", micros(sampled.ticks)),
        (has_slots, "all-commands-selected-slots-us", micros(in_slots.ticks)),
        (true, "all-commands-all-slots-us", micros(all.ticks)),
        (has_samples, "net-bytes-sampled-commands-selected-slots", sampled.bytes as i64),
        (has_slots, "net-bytes-all-commands-selected-slots", in_slots.bytes as i64),
        (true, "net-bytes-all-commands-all-slots", all.bytes as i64),
        (true, "collection-start-time-unix-ms", tracker.started_at.0),
        (true, "collection-duration-ms", duration.as_millis() as i64),
        (has_cpu, "total-cpu-time-user-ms", user_ms),
        (has_cpu, "total-cpu-time-sys-ms", system_ms),
        (plan.metrics.contains(&Metric::Net), "total-net-bytes", sampled.bytes as i64),
        (plan.metrics.contains(&Metric::Calls), "total-calls", sampled.calls as i64),
    ];
    figures.into_iter().filter(|(is_shown, ..)| *is_shown).map(|(_, name, figure)| (name, figure)).collect()
}

fn write_ranges(reply: &mut Reply, slots: &[Slot]) {
    let ranges = || slots.chunk_by(|slot, next| slot.index() + 1 == next.index());
    reply.array(ranges().count());
    for range in ranges() {
        reply.array(range.len().min(2));
        reply.count(range[0].index());
        if let [_, .., last] = range {
            reply.count(last.index());
        }
    }
}
