//! `/metrics`. A figure that `redis_exporter` has too goes by its name there, so that dashboards and alerts carry over.

mod families;
mod plain;

use std::collections::BTreeMap;

use prometheus::proto::{Bucket, Histogram, Metric, MetricType};
use ruddle_admin::health::{Health, Kind, Probe};
use ruddle_admin::viewer::Viewer;
use ruddle_engine::stats::Report;
use ruddle_engine::{Engine, Result};

use crate::figures::{self, KEYS_ARE_COUNTED, lag_bytes, part};
use families::{Families, label};
use plain::PLAIN;

pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

/// So many databases have their counts even while they are empty, so that a sum over them is 0 and not missing.
const ALWAYS_COUNTED_DBS: i64 = 16;

/// The upper bounds of the buckets for running times, in microseconds.
const LATENCY_BOUNDS: [f64; 12] = [1.0, 4.0, 16.0, 64.0, 250.0, 1e3, 4e3, 16e3, 64e3, 250e3, 1e6, 4e6];

impl Families {
    fn add_server(&mut self, info: &Report, engine: &Engine) {
        let facts =
            ["role", "redis_version", "ruddle_version", "redis_mode", "os", "tcp_port", "run_id", "maxmemory_policy"];
        let labels = facts.map(|name| (name, label(info.get(name))));
        self.add("up", "Always 1.", &[], Some(1.0));
        self.add("instance_info", "Facts about the server, as labels.", &labels, Some(1.0));
        PLAIN.iter().for_each(|(name, field, help)| self.add(name, help, &[], info.number(field)));
        let now = info.number("server_time_usec").map(|micros| micros / 1e6);
        let start = now.map(|now| (now - engine.started.elapsed().as_secs_f64()).round());
        self.add("start_time_seconds", "When the server started.", &[], start);
        for (code, errors) in info.all("errorstat_") {
            self.add(
                "errors_total",
                "Error replies, by their first word.",
                &[("err", code.into())],
                part(errors, "count"),
            );
        }
    }

    fn add_health(&mut self, health: &Health) {
        for (name, probe, help) in [
            ("ready", Probe::Ready, "Whether /readyz answers 200."),
            ("writable", Probe::Writable, "Whether /writez answers 200."),
        ] {
            self.add(name, help, &[], Some(health.refusal(probe).is_none().into()));
        }
        for &kind in Kind::ALL {
            let labels = &[("problem", kind.name().into()), ("impact", kind.impact().name().into())];
            self.add("problem", "Whether the server has this problem.", labels, Some(health.has(kind).into()));
        }
    }

    fn add_databases(&mut self, info: &Report, engine: &Engine) {
        let always = if info.get(KEYS_ARE_COUNTED).is_some() { ALWAYS_COUNTED_DBS } else { 0 };
        let mut all: BTreeMap<_, _> =
            (0..always).filter_map(|number| Some((engine.keyspace.db(number)?.to_string(), None))).collect();
        all.extend(info.all("db").map(|(number, db)| (number.into(), Some(db))));
        for (number, db) in all {
            let (labels, count) = (&[("db", format!("db{number}"))], |name| db.map_or(Some(0.0), |db| part(db, name)));
            self.add("db_keys", "Keys.", labels, count("keys"));
            self.add("db_keys_expiring", "Keys that have a deadline.", labels, count("expires"));
            let ttl = db.and_then(|db| part(db, "avg_ttl")).map(|ms| ms / 1e3);
            self.add("db_avg_ttl_seconds", "Their mean time to live.", labels, ttl);
        }
    }

    fn add_sentinel(&mut self, info: &Report, health: &Health) {
        for (_, primary) in info.all("master") {
            let labels = [("master_name", "name"), ("master_address", "address"), ("master_status", "status")];
            let labels = labels.map(|(name, part)| (name, label(primary.part(part))));
            self.add("sentinel_master_status", "Whether a watched primary answers.", &labels, part(primary, "status"));
            self.add("sentinel_master_slaves", "Its replicas.", &labels[..2], part(primary, "slaves"));
            self.add("sentinel_master_sentinels", "Its sentinels.", &labels[..2], part(primary, "sentinels"));
        }
        for primary in health.watched.iter().flatten() {
            let address = format!("{}:{}", primary.host, primary.port);
            let labels = &[("master_name", primary.name.clone()), ("master_address", address)];
            let (replicas, sentinels) = (primary.usable_replicas as f64, primary.usable_sentinels as f64);
            self.add("sentinel_master_ok_slaves", "Its replicas that answer.", labels, Some(replicas));
            self.add("sentinel_master_ok_sentinels", "Its sentinels that answer.", labels, Some(sentinels));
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
        let labels = [("master_host", "master_host"), ("master_port", "master_port"), ("read_only", "slave_read_only")];
        let labels = &labels.map(|(name, field)| (name, label(info.get(field))));
        self.add("slave_info", "Facts about this replica, as labels.", labels, info.get("master_host").and(Some(1.0)));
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
        let times_of = engine.stats.times();
        for spec in engine.table.rows() {
            let Some(steps) = times_of(spec.id).map(|times| times.steps()) else { continue };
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
    let (mut families, health) = (Families::default(), viewer.health());
    families.add_server(&info, engine);
    families.add(
        "slowlog_length",
        "Entries of the slow log.",
        &[],
        viewer.slow_command_count().ok().map(|it| it as f64),
    );
    families.add_health(&health);
    families.add_databases(&info, engine);
    families.add_replication(&info);
    families.add_sentinel(&info, &health);
    families.add_group(&info);
    families.add_commands(&info, engine);
    Ok(families.encode())
}
