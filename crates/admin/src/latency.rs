//! `LATENCY`.

use ruddle_engine::server_prelude::*;
use ruddle_engine::stats::latency::{Sample, Series, Spikes};
use ruddle_types::UnixMs;

use crate::command;

const GRAPH_COLUMNS: usize = 80;
const GRAPH_ROWS: i64 = 4;

pub fn row() -> Row {
    let flags = ADMIN | NOSCRIPT | LOADING | STALE;
    let report = |name, arity, handler| {
        Row::server(name, arity, flags, handler)
            .tips("nondeterministic_output request_policy:all_nodes response_policy:special")
    };
    let subcommands = vec![
        report("latency|latest", 2, latest).doc("2.8.13", "", "Returns the last and the worst spike of each event."),
        report("latency|history", 3, history).doc("2.8.13", "event", "Returns the spikes of an event."),
        report("latency|graph", 3, graph).doc("2.8.13", "event", "Draws the spikes of an event."),
        report("latency|doctor", 2, doctor).doc("2.8.13", "", "Sums up the spikes, with advice."),
        report("latency|histogram", -2, histogram).doc(
            "7.0.0",
            "[command ...]",
            "Returns how the running times of commands are spread.",
        ),
        Row::server("latency|reset", -2, flags, reset).tips("request_policy:all_nodes response_policy:agg_sum").doc(
            "2.8.13",
            "[event ...]",
            "Forgets the spikes of some events, or of all.",
        ),
        Row::help("latency|help", "2.8.13"),
    ];
    Row::container("latency", subcommands).doc("2.8.13", "", "Reports what took long.")
}

/// One column for each sample, scaled from zero to the highest.
fn draw(series: &Series, event: &str, now_second: i64) -> String {
    let times = || series.samples.iter().map(|sample| sample.ms);
    let (high, low) = (times().max().unwrap_or(0), times().min().unwrap_or(0));
    let mut lines = vec![
        format!("{event} - high {high} ms, low {low} ms (all time high {} ms)", series.worst_ms),
        "-".repeat(GRAPH_COLUMNS),
    ];
    for samples in Vec::from(series.samples.clone()).chunks(GRAPH_COLUMNS) {
        for row in (0..GRAPH_ROWS).rev() {
            lines.push(samples.iter().map(|it| if it.ms * GRAPH_ROWS > high * row { '#' } else { ' ' }).collect());
        }
        let [first, last] = [0, samples.len() - 1].map(|index| now_second - samples[index].second);
        lines.push(format!("from {first} s ago to {last} s ago\n"));
    }
    lines.join("\n")
}

fn find<'a>(spikes: &'a Spikes, event: &[u8]) -> Option<(&'static str, &'a Series)> {
    spikes.iter().map(|(&name, series)| (name, series)).find(|(name, _)| name.as_bytes() == event)
}

fn latest(cx: &mut ServerContext, _: Args) -> Result {
    let spikes = cx.engine.stats.spikes.lock();
    cx.reply.array(spikes.len());
    for (event, series) in spikes.iter() {
        cx.reply.array(4);
        cx.reply.bulk(event);
        [series.last().second, series.last().ms, series.worst_ms].into_iter().for_each(|it| cx.reply.integer(it));
    }
    Ok(())
}

fn history(cx: &mut ServerContext, args: Args) -> Result {
    let spikes = cx.engine.stats.spikes.lock();
    let samples = find(&spikes, args[2]).map(|(_, series)| series.samples.clone()).unwrap_or_default();
    cx.reply.array(samples.len());
    for Sample { second, ms } in samples {
        cx.reply.array(2);
        cx.reply.integer(second);
        cx.reply.integer(ms);
    }
    Ok(())
}

fn graph(cx: &mut ServerContext, args: Args) -> Result {
    let spikes = cx.engine.stats.spikes.lock();
    let (event, series) =
        find(&spikes, args[2]).ok_or_else(|| Error::quoting("ERR No samples available for event '", args[2], "'"))?;
    cx.reply.verbatim(b"txt", draw(series, event, UnixMs::now().0 / 1000));
    Ok(())
}

fn advice(event: &str) -> &'static str {
    match event {
        "command" => "SLOWLOG GET names the commands. Prefer the SCAN family to reading a whole database or large key.",
        "fast-command" => {
            "These do little work, so the thread was probably kept waiting: look for swapping or a busy CPU."
        }
        _ => "Background work held a shard for long. Look for very large keys, swapping or a busy CPU.",
    }
}

fn doctor(cx: &mut ServerContext, _: Args) -> Result {
    let spikes = cx.engine.stats.spikes.lock();
    let findings = spikes.iter().map(|(event, Series { samples, worst_ms })| {
        let (count, sum) = (samples.len() as i64, samples.iter().map(|sample| sample.ms).sum::<i64>());
        format!("{event}: spikes {count}, mean {} ms, worst ever {worst_ms} ms.\n  {}\n", sum / count, advice(event))
    });
    let report = match cx.settings.latency_monitor_threshold {
        _ if !spikes.is_empty() => findings.collect(),
        0 => "Latency monitoring is off. CONFIG SET latency-monitor-threshold <milliseconds> turns it on.\n".into(),
        threshold => format!("Nothing has taken {threshold} ms or longer.\n"),
    };
    cx.reply.verbatim(b"txt", report);
    Ok(())
}

fn reset(cx: &mut ServerContext, args: Args) -> Result {
    let mut spikes = cx.engine.stats.spikes.lock();
    let before = spikes.len();
    spikes.retain(|event, _| args.len() > 2 && !args[2..].iter().any(|name| name.is(event)));
    cx.reply.count(before - spikes.len());
    Ok(())
}

fn histogram(cx: &mut ServerContext, args: Args) -> Result {
    let named = command::named(cx.engine.table, &args[2..]).into_iter().flatten();
    let mut specs = Vec::from_iter(named.flat_map(|spec| std::iter::once(spec).chain(&spec.subcommands)));
    specs.sort_by_key(|spec| spec.id);
    specs.dedup_by_key(|spec| spec.id);
    let times_of = cx.engine.stats.times();
    let timed = Vec::from_iter(specs.iter().filter_map(|spec| Some((spec.name, times_of(spec.id)?))));
    cx.reply.map(timed.len());
    for (name, times) in timed {
        let steps = times.by_powers_of_two();
        cx.reply.bulk(name);
        cx.reply.map(2);
        cx.reply.bulk("calls");
        cx.reply.integer(times.calls);
        cx.reply.bulk("histogram_usec");
        cx.reply.map(steps.len());
        for (micros, calls) in steps {
            cx.reply.integer(micros as i64);
            cx.reply.integer(calls);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_graph_scales_to_the_highest_sample() {
        let mut series = Series::default();
        [(1, 10), (2, 40), (5, 20)].into_iter().for_each(|(second, ms)| series.add(Sample { second, ms }));
        let picture = draw(&series, "command", 6);
        assert!(picture.ends_with("-\n # \n # \n ##\n###\nfrom 5 s ago to 1 s ago\n"), "{picture}");
    }
}
