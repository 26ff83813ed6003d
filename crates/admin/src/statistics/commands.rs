//! The sections that have a field for each command or error.

use ruddle_engine::Engine;
use ruddle_engine::stats::{Report, Value, ticks};
use ruddle_text::parse_f64;

use super::Admin;
use super::history::CommandCounts;

pub fn calls(report: &mut Report, engine: &Engine, admin: &Admin) {
    let counts = admin.history.lock().command_counts(engine);
    let micros_per_tick = ticks::to_micros(1);
    for (spec, CommandCounts { calls, ticks, rejected, failed }) in engine.table.rows().zip(counts) {
        if calls + rejected + failed == 0 {
            continue;
        }
        let usec = (ticks as f64 * micros_per_tick).round();
        let mut parts = vec![
            ("calls", calls.into()),
            ("usec", Value::Decimal(usec, 0)),
            ("usec_per_call", Value::Decimal(if calls > 0 { usec / calls as f64 } else { 0.0 }, 2)),
            ("rejected_calls", rejected.into()),
            ("failed_calls", failed.into()),
        ];
        if let Some(slow) = engine.stats.slowlog.lock().totals_by_command.get(&spec.id) {
            parts.extend([
                ("slowlog_count", slow.count.into()),
                ("slowlog_time_ms_sum", Value::Decimal(slow.sum_ms, 2)),
                ("slowlog_time_ms_max", Value::Decimal(slow.max_ms, 2)),
            ]);
        }
        let parts = parts.into_iter().map(|(name, value)| (name.into(), value)).collect();
        report.labelled("cmdstat_", spec.name, Value::Record(parts));
    }
}

pub fn errors(report: &mut Report, engine: &Engine) {
    for (code, &count) in &*engine.stats.error_codes.lock() {
        let code = String::from_utf8_lossy(code).replace([':', '#'], "_");
        report.labelled("errorstat_", code, Value::record([("count", count.into())]));
    }
}

pub fn latencies(report: &mut Report, engine: &Engine) {
    let settings = engine.settings.load();
    let words = settings.latency_tracking_info_percentiles.split(|&byte| byte == b' ');
    let percents: Vec<f64> = words.filter_map(parse_f64).collect();
    if !settings.latency_tracking || percents.is_empty() {
        return;
    }
    let (named, times_of) = (Vec::from_iter(percents.iter().map(|&it| (format!("p{it}"), it))), engine.stats.times());
    for spec in engine.table.rows() {
        if let Some(times) = times_of(spec.id) {
            let figure =
                |(name, percent): &(String, f64)| (name.clone().into(), Value::Decimal(times.percentile(*percent), 3));
            report.labelled("latency_percentiles_usec_", spec.name, Value::Record(named.iter().map(figure).collect()));
        }
    }
}
