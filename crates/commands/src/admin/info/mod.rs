//! `INFO`. It reads published counters and takes no shard, but for the sizes of keys.
//!
//! A figure that the server does not have is left out.

mod history;
mod key_sizes;
mod memory;

use std::fmt::{Display, Write};
use std::sync::atomic::Ordering::Relaxed;

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use nix::sys::utsname::uname;
use ruddle_types::UnixMs;

use crate::REDIS_VERSION;
use crate::engine::{Client, Engine, ticks};
use crate::prelude::*;
use crate::pubsub::Topic;
use crate::table::table;
pub use history::History;

type Section = fn(&mut Page, &Engine);

const SECTIONS: &[(&str, Section)] = &[
    ("Server", server),
    ("Clients", clients),
    ("Memory", memory::section),
    ("Persistence", persistence),
    ("Threads", threads),
    ("Stats", stats),
    ("Replication", crate::replication::info_section),
    ("CPU", cpu),
    ("Modules", |_, _| {}),
    ("Commandstats", command_stats),
    ("Errorstats", error_stats),
    ("Latencystats", crate::observe::latency_stats),
    ("Cluster", |page, engine| page.field("cluster_enabled", u8::from(engine.settings.load().cluster_enabled))),
    ("Keyspace", keyspace),
];

const SENTINEL_SECTIONS: &[(&str, Section)] =
    &[("Server", server), ("Clients", clients), ("Stats", stats), ("CPU", cpu), ("Sentinel", crate::sentinel::info)];

/// Sections that are too long to be among the default ones.
const ON_REQUEST: &[&str] = &["Commandstats", "Latencystats"];

/// A random name for this run of the server.
pub struct Identity {
    run_id: String,
}

impl Default for Identity {
    fn default() -> Self {
        Self { run_id: (0..40).map(|_| fastrand::digit(16)).collect() }
    }
}

#[derive(Default)]
pub struct Page(String);

impl Page {
    pub fn field(&mut self, name: impl Display, value: impl Display) {
        let start = self.0.len();
        write!(self.0, "{name}:{value}").expect("a string takes any text");
        // Paths and error codes are not ours, and must not add a line.
        if self.0[start..].contains(['\r', '\n']) {
            let line = self.0.split_off(start);
            self.0 += &line.replace(['\r', '\n'], "_");
        }
        self.0 += "\r\n";
    }

    fn heading(&mut self, name: &str) {
        self.0 += &format!("{}# {name}\r\n", if self.0.is_empty() { "" } else { "\r\n" });
    }

    /// Counts of things that this server never has or does.
    pub fn zeros(&mut self, names: &[&str]) {
        names.iter().for_each(|name| self.field(name, 0));
    }
}

impl Engine {
    /// As `INFO` and `HELLO` name it.
    pub(crate) fn mode(&self) -> &'static str {
        match (&self.sentinel, self.settings.load().cluster_enabled) {
            (Some(_), _) => "sentinel",
            (None, true) => "cluster",
            (None, false) => "standalone",
        }
    }
}

pub fn info(cx: &mut Context, args: Args) -> Result {
    let asked = |name: &str| args[1..].iter().any(|arg| arg.is(name));
    let (all, default) = (asked("all") || asked("everything"), args.len() == 1 || asked("default"));
    cx.db.book_memory();
    let mut page = Page::default();
    for (name, section) in if cx.engine.sentinel.is_some() { SENTINEL_SECTIONS } else { SECTIONS } {
        if all || asked(name) || (default && !ON_REQUEST.contains(name)) {
            page.heading(name);
            section(&mut page, cx.engine);
        }
    }
    if asked("keysizes") {
        page.heading("Keysizes");
        key_sizes::section(&mut page, cx);
    }
    cx.reply.verbatim(b"txt", page.0);
    Ok(())
}

fn server(page: &mut Page, engine: &Engine) {
    let (settings, uptime) = (engine.settings.load(), engine.started.elapsed().as_secs());
    page.field("redis_version", REDIS_VERSION);
    // What Redis gives for a build that is from no checkout of its own.
    page.field("redis_git_sha1", "00000000");
    page.field("redis_git_dirty", 0);
    page.field("server_name", "ruddle");
    page.field("ruddle_version", env!("CARGO_PKG_VERSION"));
    page.field("redis_mode", engine.mode());
    if let Ok(os) = uname() {
        page.field("os", [os.sysname(), os.release(), os.machine()].join(" ".as_ref()).display());
    }
    page.field("arch_bits", usize::BITS);
    page.field("multiplexing_api", if cfg!(target_os = "linux") { "epoll" } else { "kqueue" });
    page.field("process_id", std::process::id());
    page.field("process_supervised", if settings.supervised.is_in_effect() { "systemd" } else { "no" });
    page.field("run_id", &engine.admin.identity.run_id);
    page.field("tcp_port", if settings.port == 0 { settings.tls_port } else { settings.port });
    page.field("server_time_usec", ruddle_types::since_epoch().as_micros());
    page.field("uptime_in_seconds", uptime);
    page.field("uptime_in_days", uptime / 86_400);
    page.field("hz", settings.hz);
    page.field("configured_hz", settings.hz);
    engine.shutdown_wait_ms().inspect(|left| page.field("shutdown_in_milliseconds", left));
    page.field("threads", settings.threads);
    page.field("executable", std::env::current_exe().unwrap_or_default().display());
    page.field("config_file", engine.admin.config_file.as_ref().map_or("".as_ref(), |file| file.path()).display());
    let addresses: String = settings.bind.iter().map(|address| format!(",bind={address}")).collect();
    let on_port = |name, port| (port != 0).then(|| format!("name={name}{addresses},port={port}"));
    let unix = settings.unixsocket.as_ref().map(|path| format!("name=unix,bind={}", path.display()));
    for (index, listener) in [on_port("tcp", settings.port), unix, on_port("tls", settings.tls_port)].iter().enumerate()
    {
        listener.iter().for_each(|listener| page.field(format_args!("listener{index}"), listener));
    }
}

/// A connection belongs to no thread, so threads have no count of clients.
fn threads(page: &mut Page, engine: &Engine) {
    let counts = engine.stats.threads().map(|thread| (thread.reads.get(), thread.writes.get()));
    for (index, (reads, writes)) in counts.filter(|&counts| counts != (0, 0)).enumerate() {
        page.field(format_args!("io_thread_{index}"), format_args!("reads={reads},writes={writes}"));
    }
}

fn clients(page: &mut Page, engine: &Engine) {
    let mut clients = engine.clients.all();
    clients.retain(|client| !client.is_killed() && client.tie.get() != Some(&crate::engine::Tie::Replica));
    let count = |test: fn(&Client) -> bool| clients.iter().filter(|client| test(client)).count();
    let [input, output] = engine.admin.history.lock().largest_buffers(&clients);
    page.field("connected_clients", clients.len());
    page.field("maxclients", engine.settings.load().maxclients);
    page.field("client_recent_max_input_buffer", input);
    page.field("client_recent_max_output_buffer", output);
    page.field("pubsub_clients", count(Client::is_subscriber));
    page.field("watching_clients", count(|client| client.activity.watched.load(Relaxed) > 0));

    let blocked: Vec<_> = clients.iter().filter_map(|client| client.blocked()).filter(|it| it.is_waiting()).collect();
    let distinct_keys = |only_on_deletion: bool| {
        let chosen = blocked.iter().filter(|blocked| !only_on_deletion || blocked.wakes_on_deletion());
        chosen.flat_map(|blocked| blocked.keys()).map(|(db, key)| (db.0, key)).collect::<foldhash::HashSet<_>>().len()
    };
    page.field("blocked_clients", blocked.len());
    page.field("clients_in_timeout_table", blocked.iter().filter(|blocked| blocked.deadline.is_some()).count());
    page.field("total_blocking_keys", distinct_keys(false));
    page.field("total_blocking_keys_on_nokey", distinct_keys(true));
    page.field("tracking_clients", engine.tracking.client_count());
    page.field("cluster_connections", engine.cluster().map_or(0, |cluster| cluster.links().count()));
    engine.describe_pause(page);
}

fn persistence(page: &mut Page, engine: &Engine) {
    engine.persistence_info(&mut |name, value| page.field(name, value));
}

fn stats(page: &mut Page, engine: &Engine) {
    let history = engine.admin.history.lock();
    history.counts(engine).server.into_iter().for_each(|(name, count)| page.field(name, count));
    let [commands, input, output] = history.rates();
    page.field("instantaneous_ops_per_sec", commands.round());
    page.field("instantaneous_input_kbps", format_args!("{:.2}", input / 1024.0));
    page.field("instantaneous_output_kbps", format_args!("{:.2}", output / 1024.0));
    let (current, total) = history.time_over_limit();
    page.field("total_eviction_exceeded_time", total.as_millis());
    page.field("current_eviction_exceeded_time", current.as_millis());
    page.field("pubsub_channels", engine.pubsub.count(Topic::Channel));
    page.field("pubsub_patterns", engine.pubsub.count(Topic::Pattern));
    page.field("pubsubshard_channels", engine.pubsub.count(Topic::ShardChannel));
    page.field("migrate_cached_sockets", engine.routing.targets.count());
    engine.tracking.stats(page);
    page.field("cache_tokens", engine.keyspace.lease_count());
    let slow = engine.observers.slowlog.lock().totals;
    page.field("slowlog_commands_count", slow.count);
    page.field("slowlog_commands_time_ms_max", format_args!("{:.2}", slow.max_ms));
    page.field("slowlog_commands_time_ms_sum", format_args!("{:.2}", slow.sum_ms));
    page.zeros(&["latest_fork_usec", "total_forks"]);
}

fn cpu(page: &mut Page, _: &Engine) {
    for (who, suffix) in [(UsageWho::RUSAGE_SELF, ""), (UsageWho::RUSAGE_CHILDREN, "_children")] {
        let Ok(usage) = getrusage(who) else { continue };
        for (mode, time) in [("sys", usage.system_time()), ("user", usage.user_time())] {
            let seconds = time.num_microseconds() as f64 / 1e6;
            page.field(format_args!("used_cpu_{mode}{suffix}"), format_args!("{seconds:.6}"));
        }
    }
}

fn command_stats(page: &mut Page, engine: &Engine) {
    let counts = engine.admin.history.lock().counts(engine);
    for (spec, history::CommandCounts { calls, ticks, rejected, failed }) in table().rows().zip(counts.commands) {
        if calls + rejected + failed > 0 {
            let usec = ticks::to_micros(ticks as u64).round();
            let mean = if calls > 0 { usec / calls as f64 } else { 0.0 };
            let slow = engine.observers.slowlog.lock().totals_by_command.get(&spec.id).map_or(String::new(), |slow| {
                let (count, sum, max) = (slow.count, slow.sum_ms, slow.max_ms);
                format!(",slowlog_count={count},slowlog_time_ms_sum={sum:.2},slowlog_time_ms_max={max:.2}")
            });
            page.field(
                format_args!("cmdstat_{}", spec.name),
                format_args!(
                    "calls={calls},usec={usec},usec_per_call={mean:.2},rejected_calls={rejected},\
                     failed_calls={failed}{slow}"
                ),
            );
        }
    }
}

fn error_stats(page: &mut Page, engine: &Engine) {
    for (code, count) in &*engine.stats.error_codes.lock() {
        let code = String::from_utf8_lossy(code).replace([':', '#'], "_");
        page.field(format_args!("errorstat_{code}"), format_args!("count={count}"));
    }
}

fn keyspace(page: &mut Page, engine: &Engine) {
    let now = UnixMs::now();
    for db in engine.keyspace.dbs() {
        let census = engine.keyspace.census(db);
        if census.keys > 0 {
            let (keys, expires, fields) = (census.keys, census.with_deadline, census.with_field_deadline);
            page.field(
                format_args!("db{}", db.0),
                format_args!("keys={keys},expires={expires},avg_ttl={},subexpiry={fields}", census.mean_ttl_ms(now)),
            );
        }
    }
}
