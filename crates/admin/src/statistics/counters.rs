//! The section `Stats`.

use ruddle_engine::Engine;
use ruddle_engine::acl::log::Reason;
use ruddle_engine::stats::{Report, ThreadStats, Value};
use ruddle_engine::table::Topic;
use ruddle_keyspace::Counter;

use super::Admin;
use super::history::total_calls;

pub fn section(report: &mut Report, engine: &Engine, admin: &Admin) {
    let threads = Vec::from_iter(engine.stats.threads());
    let sum = |counter: fn(&ThreadStats) -> &Counter| threads.iter().map(|thread| counter(thread).get()).sum::<i64>();
    let (keyspace, defrag) = (engine.keyspace.totals(), engine.defragmenter.totals());
    let counters = [
        ("total_connections_received", sum(|thread| &thread.connections)),
        ("total_commands_processed", total_calls(engine)),
        ("total_net_input_bytes", sum(|thread| &thread.input_bytes)),
        ("total_net_output_bytes", sum(|thread| &thread.output_bytes)),
        ("total_net_repl_input_bytes", sum(|thread| &thread.replication_input_bytes)),
        ("total_net_repl_output_bytes", sum(|thread| &thread.replication_output_bytes)),
        ("rejected_connections", sum(|thread| &thread.rejected_connections)),
        ("evicted_clients", sum(|thread| &thread.evicted_clients)),
        ("expired_subkeys", keyspace.expired_fields),
        ("expired_subkeys_active", keyspace.swept_fields),
        ("expired_keys", keyspace.expired_keys),
        ("expired_keys_active", keyspace.swept_keys),
        ("expired_time_cap_reached_count", sum(|thread| &thread.sweeps_cut_short)),
        ("expire_cycle_cpu_milliseconds", sum(|thread| &thread.sweep_micros) / 1000),
        ("evicted_keys", keyspace.evicted_keys),
        ("active_defrag_hits", defrag.hits as i64),
        ("active_defrag_misses", defrag.misses as i64),
        ("active_defrag_key_hits", defrag.key_hits as i64),
        ("active_defrag_key_misses", defrag.key_misses as i64),
        ("total_active_defrag_time", defrag.time.as_millis() as i64),
        ("keyspace_hits", keyspace.hits),
        ("keyspace_misses", keyspace.misses),
        ("total_error_replies", sum(|thread| &thread.error_replies)),
        ("total_reads_processed", sum(|thread| &thread.reads)),
        ("total_writes_processed", sum(|thread| &thread.writes)),
        ("client_query_buffer_limit_disconnections", sum(|thread| &thread.query_limit_disconnections)),
        ("client_output_buffer_limit_disconnections", sum(|thread| &thread.output_limit_disconnections)),
        ("acl_access_denied_auth", sum(|thread| &thread.access_denied[Reason::Auth as usize])),
        ("acl_access_denied_cmd", sum(|thread| &thread.access_denied[Reason::Command as usize])),
        ("acl_access_denied_key", sum(|thread| &thread.access_denied[Reason::Key as usize])),
        ("acl_access_denied_channel", sum(|thread| &thread.access_denied[Reason::Channel as usize])),
        ("acl_access_denied_tls_cert", sum(|thread| &thread.access_denied[Reason::Certificate as usize])),
    ];
    for (name, count) in counters {
        report.counter(name, count);
    }
    let history = admin.history.lock();
    let [commands, input, output] = history.rates();
    report.field("instantaneous_ops_per_sec", Value::Decimal(commands, 0));
    report.field("instantaneous_input_kbps", Value::Decimal(input / 1024.0, 2));
    report.field("instantaneous_output_kbps", Value::Decimal(output / 1024.0, 2));
    let (current, total) = history.time_over_limit();
    report.field("total_eviction_exceeded_time", total.as_millis());
    report.field("current_eviction_exceeded_time", current.as_millis());
    report.field("pubsub_channels", engine.pubsub.count(Topic::Channel));
    report.field("pubsub_patterns", engine.pubsub.count(Topic::Pattern));
    report.field("pubsubshard_channels", engine.pubsub.count(Topic::ShardChannel));
    engine.tracking.report(report);
    let slow = engine.stats.slowlog.lock().totals;
    report.field("slowlog_commands_count", slow.count);
    report.field("slowlog_commands_time_ms_max", Value::Decimal(slow.max_ms, 2));
    report.field("slowlog_commands_time_ms_sum", Value::Decimal(slow.sum_ms, 2));
    report.zeros(&["latest_fork_usec", "total_forks"]);
}
