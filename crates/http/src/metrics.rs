//! `/metrics`. A figure that `redis_exporter` has too goes by its name there, so that dashboards and alerts carry over.

use std::collections::BTreeMap;

use prometheus::TextEncoder;
use prometheus::proto::{Bucket, Counter, Gauge, Histogram, LabelPair, Metric, MetricFamily, MetricType};
use ruddle_admin::viewer::Viewer;
use ruddle_engine::Engine;
use ruddle_engine::Result;
use ruddle_engine::stats::{Report, Value};

use crate::figures::{self, lag_bytes, part};

pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

/// Names, fields of the statistics, and meanings. A name that ends in `_total` is a counter.
const PLAIN: &[(&str, &str, &str)] = &[
    ("uptime_in_seconds", "uptime_in_seconds", "Time since the server started."),
    ("cpu_sys_seconds_total", "used_cpu_sys", "CPU time in the kernel."),
    ("cpu_user_seconds_total", "used_cpu_user", "CPU time in the server's own code."),
    ("connected_clients", "connected_clients", "Open connections of clients."),
    ("blocked_clients", "blocked_clients", "Clients that wait in a command."),
    ("pubsub_clients", "pubsub_clients", "Clients with subscriptions."),
    ("tracking_clients", "tracking_clients", "Clients that cache keys."),
    ("max_clients", "maxclients", "The setting maxclients."),
    ("connections_received_total", "total_connections_received", "Connections accepted."),
    ("rejected_connections_total", "rejected_connections", "Connections turned away."),
    ("evicted_clients_total", "evicted_clients", "Clients closed for maxmemory-clients."),
    ("commands_processed_total", "total_commands_processed", "Commands run."),
    ("net_input_bytes_total", "total_net_input_bytes", "Bytes received from clients."),
    ("net_output_bytes_total", "total_net_output_bytes", "Bytes sent to clients."),
    ("memory_used_bytes", "used_memory", "Memory in use."),
    ("memory_used_rss_bytes", "used_memory_rss", "Resident memory of the process."),
    ("memory_used_peak_bytes", "used_memory_peak", "The most memory that was in use."),
    ("memory_used_dataset_bytes", "used_memory_dataset", "Memory of keys and values."),
    ("memory_used_lua_bytes", "used_memory_lua", "Memory of Lua."),
    ("memory_max_bytes", "maxmemory", "The setting maxmemory; 0 for no limit."),
    ("mem_fragmentation_ratio", "mem_fragmentation_ratio", "Resident memory over memory in use."),
    ("lazyfree_pending_objects", "lazyfree_pending_objects", "Values that wait to be freed."),
    ("keyspace_hits_total", "keyspace_hits", "Reads that found their key."),
    ("keyspace_misses_total", "keyspace_misses", "Reads that did not find their key."),
    ("expired_keys_total", "expired_keys", "Keys that expired."),
    ("expired_subkeys_total", "expired_subkeys", "Hash fields that expired."),
    ("evicted_keys_total", "evicted_keys", "Keys removed for maxmemory."),
    ("pubsub_channels", "pubsub_channels", "Channels with subscribers."),
    ("pubsub_patterns", "pubsub_patterns", "Patterns with subscribers."),
    ("slow_commands_total", "slowlog_commands_count", "Commands that entered the slow log."),
    ("cache_tokens", "cache_tokens", "Tokens of CACHE.GET, as cache-max-leases counts them."),
    ("acl_access_denied_auth_total", "acl_access_denied_auth", "Wrong passwords."),
    ("acl_access_denied_cmd_total", "acl_access_denied_cmd", "Requests refused for their command."),
    ("acl_access_denied_key_total", "acl_access_denied_key", "Requests refused for a key."),
    ("acl_access_denied_channel_total", "acl_access_denied_channel", "Requests refused for a channel."),
    ("loading_dump_file", "loading", "Whether data is being loaded."),
    ("rdb_changes_since_last_save", "rdb_changes_since_last_save", "Changes that no RDB file holds."),
    ("rdb_bgsave_in_progress", "rdb_bgsave_in_progress", "Whether an RDB file is being written."),
    ("rdb_last_save_timestamp_seconds", "rdb_last_save_time", "When an RDB file was last written."),
    ("rdb_last_bgsave_status", "rdb_last_bgsave_status", "Whether the last background save succeeded."),
    ("rdb_last_bgsave_duration_sec", "rdb_last_bgsave_time_sec", "How long the last background save took."),
    ("aof_enabled", "aof_enabled", "Whether the AOF is on."),
    ("aof_rewrite_in_progress", "aof_rewrite_in_progress", "Whether the AOF is being rewritten."),
    ("aof_last_bgrewrite_status", "aof_last_bgrewrite_status", "Whether the last rewrite of the AOF succeeded."),
    ("aof_last_write_status", "aof_last_write_status", "Whether the last write to the AOF succeeded."),
    ("aof_current_size_bytes", "aof_current_size", "Size of the AOF."),
    ("connected_slaves", "connected_slaves", "Connected replicas."),
    ("master_repl_offset", "master_repl_offset", "Position in the replication stream."),
    ("replica_resyncs_full", "sync_full", "Full copies sent to replicas."),
    ("replica_partial_resync_accepted", "sync_partial_ok", "Replicas that went on from the backlog."),
    ("replica_partial_resync_denied", "sync_partial_err", "Replicas that could not go on from the backlog."),
    ("cluster_enabled", "cluster_enabled", "Whether this is a node of a cluster."),
    ("cluster_state", "cluster_state", "Whether the cluster is up, as this node sees it."),
    ("cluster_slots_assigned", "cluster_slots_assigned", "Slots that have an owner."),
    ("cluster_slots_ok", "cluster_slots_ok", "Slots whose owner answers."),
    ("cluster_slots_pfail", "cluster_slots_pfail", "Slots whose owner does not answer this node."),
    ("cluster_slots_fail", "cluster_slots_fail", "Slots whose owner has failed."),
    ("cluster_known_nodes", "cluster_known_nodes", "Nodes of the cluster."),
    ("cluster_size", "cluster_size", "Primaries that have slots."),
    ("group_up", "group_state", "Whether this member leads its group, or follows a leader."),
    ("group_is_leader", "group_is_leader", "Whether this member leads."),
    ("group_serves_reads", "group_serves_reads", "Whether this member has caught up, and can answer a read."),
    ("group_term", "group_term", "The number of the latest election."),
    ("group_members", "group_members", "Members, with those that do not vote yet."),
    ("group_last_index", "group_last_index", "The last entry of this member's log."),
    ("group_commit_index", "group_commit_index", "The last entry that is known to be committed."),
    ("group_applied_index", "group_applied_index", "The last entry that is in the data."),
    ("group_snapshot_index", "group_snapshot_index", "The last entry that is in the snapshot."),
    ("group_log_bytes", "group_log_bytes", "Size of the group's log."),
    ("group_uncommitted_bytes", "group_uncommitted_bytes", "Writes that await a commit."),
    (
        "group_committed_batches_total",
        "group_committed_batches",
        "Batches that this member has committed as the leader.",
    ),
    ("group_reigns_total", "group_reigns", "Times that this member has led."),
    ("group_reloads_total", "group_reloads", "Times that it has reloaded, to drop writes that never committed."),
];

/// The upper bounds of the buckets for running times, in microseconds.
const LATENCY_BOUNDS: [f64; 12] = [1.0, 4.0, 16.0, 64.0, 250.0, 1e3, 4e3, 16e3, 64e3, 250e3, 1e6, 4e6];

type Labels<'a> = &'a [(&'a str, String)];

fn label(value: Option<&Value>) -> String {
    value.map(Value::to_string).unwrap_or_default()
}

#[derive(Default)]
struct Families(Vec<MetricFamily>);

impl Families {
    fn push(&mut self, name: &str, help: &str, kind: MetricType, labels: Labels, mut metric: Metric) {
        let pair = |(name, value): &(&str, String)| {
            let mut pair = LabelPair::default();
            pair.set_name((*name).into());
            pair.set_value(value.clone());
            pair
        };
        metric.set_label(labels.iter().map(pair).collect());
        let name = format!("redis_{name}");
        let position = self.0.iter().rposition(|family| family.name() == name).unwrap_or_else(|| {
            let mut family = MetricFamily::default();
            family.set_name(name);
            family.set_help(help.into());
            family.set_field_type(kind);
            self.0.push(family);
            self.0.len() - 1
        });
        self.0[position].mut_metric().push(metric);
    }

    /// A figure that the server does not have is left out.
    fn add(&mut self, name: &str, help: &str, labels: Labels, value: Option<f64>) {
        let (Some(value), mut metric) = (value, Metric::default()) else { return };
        if name.ends_with("_total") {
            let mut counter = Counter::default();
            counter.set_value(value);
            metric.set_counter(counter);
            self.push(name, help, MetricType::COUNTER, labels, metric);
        } else {
            let mut gauge = Gauge::default();
            gauge.set_value(value);
            metric.set_gauge(gauge);
            self.push(name, help, MetricType::GAUGE, labels, metric);
        }
    }

    fn add_server(&mut self, info: &Report) {
        let facts =
            ["role", "redis_version", "ruddle_version", "redis_mode", "os", "tcp_port", "run_id", "maxmemory_policy"];
        let labels = facts.map(|name| (name, label(info.get(name))));
        self.add("up", "Always 1.", &[], Some(1.0));
        self.add("instance_info", "Facts about the server, as labels.", &labels, Some(1.0));
        PLAIN.iter().for_each(|(name, field, help)| self.add(name, help, &[], info.number(field)));
        for (number, db) in info.all("db") {
            let labels = &[("db", format!("db{number}"))];
            self.add("db_keys", "Keys.", labels, part(db, "keys"));
            self.add("db_keys_expiring", "Keys that have a deadline.", labels, part(db, "expires"));
            self.add("db_avg_ttl_seconds", "Their mean time to live.", labels, part(db, "avg_ttl").map(|ms| ms / 1e3));
        }
        for (code, errors) in info.all("errorstat_") {
            self.add(
                "errors_total",
                "Error replies, by their first word.",
                &[("err", code.into())],
                part(errors, "count"),
            );
        }
    }

    fn add_replication(&mut self, info: &Report) {
        for (_, replica) in info.all("slave") {
            let labels = [("slave_ip", "ip"), ("slave_port", "port"), ("slave_state", "state")];
            let labels = &labels.map(|(name, part)| (name, label(replica.part(part))));
            self.add("connected_slave_offset_bytes", "What a replica has confirmed.", labels, part(replica, "offset"));
            self.add("connected_slave_lag_bytes", "What it has yet to confirm.", labels, lag_bytes(info, replica));
            self.add("connected_slave_lag_seconds", "Time since it last confirmed.", labels, part(replica, "lag"));
        }
        let labels = &["master_host", "master_port"].map(|name| (name, label(info.get(name))));
        for (name, field, help) in [
            ("master_link_up", "master_link_status", "Whether this replica is following its primary."),
            ("master_sync_in_progress", "master_sync_in_progress", "Whether it is receiving a full copy."),
            ("master_last_io_seconds_ago", "master_last_io_seconds_ago", "Time since it heard from its primary."),
            ("slave_repl_offset", "slave_repl_offset", "What it has applied of the stream."),
        ] {
            self.add(name, help, labels, info.number(field));
        }
    }

    fn add_group(&mut self, info: &Report) {
        let labels =
            &["state", "leader", "address", "id"].map(|name| (name, label(info.get(&format!("group_{name}")))));
        self.add(
            "group_info",
            "This member's place in its group, as labels.",
            labels,
            info.get("group_state").and(Some(1.0)),
        );
        for (name, help) in [
            ("p50", "The median time from taking a batch of writes to its commit."),
            ("p99", "The 99th percentile of that time."),
        ] {
            let seconds = info.number(&format!("group_commit_latency_{name}_usec")).map(|micros| micros / 1e6);
            self.add(&format!("group_commit_latency_{name}_seconds"), help, &[], seconds);
        }
        for (_, member) in info.all("group_member") {
            // Two nodes have one address while a member that has lost its files is replaced.
            let labels = &[("member", "address"), ("node", "id")].map(|(name, part)| (name, label(member.part(part))));
            let votes = u8::from(label(member.part("role")) != "learner");
            self.add(
                "group_member_healthy",
                "Whether a member answers, and does its part.",
                labels,
                part(member, "health"),
            );
            self.add("group_member_votes", "Whether it has a vote.", labels, Some(votes.into()));
            let lag = part(member, "lag").filter(|&lag| lag >= 0.0);
            self.add("group_member_lag_entries", "Entries that it has yet to sync, as the leader says.", labels, lag);
        }
    }

    fn add_commands(&mut self, info: &Report, engine: &Engine) {
        for (command, stats) in info.all("cmdstat_").collect::<BTreeMap<_, _>>() {
            let (labels, seconds) = (&[("cmd", command.into())], part(stats, "usec").map(|micros| micros / 1e6));
            self.add("commands_total", "Calls of a command.", labels, part(stats, "calls"));
            self.add("commands_duration_seconds_total", "Time that it ran.", labels, seconds);
            self.add(
                "commands_rejected_calls_total",
                "Calls that were refused.",
                labels,
                part(stats, "rejected_calls"),
            );
            self.add(
                "commands_failed_calls_total",
                "Calls that ended in an error.",
                labels,
                part(stats, "failed_calls"),
            );
        }
        for spec in engine.table.rows() {
            let Some(steps) = engine.stats.times(spec.id).map(|times| times.steps()) else { continue };
            let up_to = |bound| steps.iter().filter(|&&(micros, _)| micros <= bound).map(|(_, calls)| calls).sum();
            let bucket = |bound: f64| {
                let mut bucket = Bucket::default();
                bucket.set_upper_bound(bound / 1e6);
                bucket.set_cumulative_count(i64::cast_unsigned(up_to(bound)));
                bucket
            };
            let (mut histogram, mut metric) = (Histogram::default(), Metric::default());
            histogram.set_bucket(LATENCY_BOUNDS.map(bucket).into());
            histogram.set_sample_count(i64::cast_unsigned(up_to(f64::INFINITY)));
            histogram.set_sample_sum(steps.iter().map(|&(micros, calls)| micros * calls as f64 / 1e6).sum());
            metric.set_histogram(histogram);
            let help = "Running times of a command, while latency-tracking is on.";
            self.push("command_latency_seconds", help, MetricType::HISTOGRAM, &[("cmd", spec.name.into())], metric);
        }
    }
}

pub async fn render(engine: &Engine, viewer: &Viewer<'_>) -> Result<String> {
    let mut info = figures::read(engine, viewer).await?;
    // A user who may not ask gets the metrics without those of the cluster.
    info.fields.extend(viewer.cluster_statistics().unwrap_or_default().fields);
    let mut families = Families::default();
    families.add_server(&info);
    families.add_replication(&info);
    families.add_group(&info);
    families.add_commands(&info, engine);
    Ok(TextEncoder::new().encode_to_string(&families.0).expect("every family has a name and a metric"))
}
