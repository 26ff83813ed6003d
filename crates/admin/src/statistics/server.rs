//! The sections about the process and its databases.

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use ruddle_engine::stats::{Report, Value};
use ruddle_engine::{Engine, REDIS_VERSION};
use ruddle_types::UnixMs;

use super::Admin;

pub fn identity(report: &mut Report, engine: &Engine, admin: &Admin) {
    let (settings, uptime) = (engine.settings.load(), engine.started.elapsed().as_secs());
    report.field("redis_version", REDIS_VERSION);
    // What Redis gives for a build that is from no checkout of its own.
    report.field("redis_git_sha1", "00000000");
    report.field("redis_git_dirty", 0);
    report.field("server_name", "ruddle");
    report.field("ruddle_version", env!("CARGO_PKG_VERSION"));
    report.field("redis_mode", engine.mode.name());
    if let Some(os) = &admin.process.os {
        report.field("os", os.as_str());
    }
    report.field("arch_bits", usize::BITS);
    report.field("multiplexing_api", if cfg!(target_os = "linux") { "epoll" } else { "kqueue" });
    report.field("process_id", std::process::id());
    report.field("process_supervised", if settings.supervised.is_in_effect() { "systemd" } else { "no" });
    report.field("run_id", admin.run_id.as_str());
    report.field("tcp_port", if settings.port == 0 { settings.tls_port } else { settings.port });
    report.field("server_time_usec", ruddle_types::since_epoch().as_micros());
    report.field("uptime_in_seconds", uptime);
    report.field("uptime_in_days", uptime / 86_400);
    report.field("hz", settings.hz);
    report.field("configured_hz", settings.hz);
    report.field("threads", settings.threads);
    report.field("executable", admin.process.executable.as_str());
    report.field(
        "config_file",
        Value::text(admin.config_file.as_ref().map_or("".as_ref(), |file| file.path()).display()),
    );
    if !settings.availability_zone.is_empty() {
        report.field("availability_zone", Value::text(&settings.availability_zone));
    }
    let addresses: String = settings.bind.iter().map(|address| format!(",bind={address}")).collect();
    let on_port = |name, port| (port != 0).then(|| format!("name={name}{addresses},port={port}"));
    let unix = settings.unixsocket.as_ref().map(|path| format!("name=unix,bind={}", path.display()));
    let listeners = [on_port("tcp", settings.port), unix, on_port("tls", settings.tls_port)];
    for (index, listener) in listeners.into_iter().enumerate() {
        if let Some(listener) = listener {
            report.labelled("listener", index, listener);
        }
    }
}

/// A connection belongs to no thread, so threads have no count of clients.
pub fn threads(report: &mut Report, engine: &Engine) {
    let counts = engine.stats.threads().map(|thread| (thread.reads.get(), thread.writes.get()));
    for (index, (reads, writes)) in counts.filter(|&counts| counts != (0, 0)).enumerate() {
        report.labelled("io_thread_", index, Value::record([("reads", reads.into()), ("writes", writes.into())]));
    }
}

pub fn cpu(report: &mut Report) {
    for (who, names) in [
        (UsageWho::RUSAGE_SELF, ["used_cpu_sys", "used_cpu_user"]),
        (UsageWho::RUSAGE_CHILDREN, ["used_cpu_sys_children", "used_cpu_user_children"]),
    ] {
        let Ok(usage) = getrusage(who) else { continue };
        for (name, time) in names.into_iter().zip([usage.system_time(), usage.user_time()]) {
            report.field(name, Value::Decimal(time.num_microseconds() as f64 / 1e6, 6));
        }
    }
}

pub fn keyspace(report: &mut Report, engine: &Engine) {
    let now = UnixMs::now();
    for db in engine.keyspace.dbs() {
        let census = engine.keyspace.census(db);
        if census.keys > 0 {
            let sizes = Value::record([
                ("keys", census.keys.into()),
                ("expires", census.with_deadline.into()),
                ("avg_ttl", census.mean_ttl_ms(now).into()),
                ("subexpiry", census.with_field_deadline.into()),
            ]);
            report.labelled("db", db, sizes);
        }
    }
}

pub fn modules(report: &mut Report, engine: &Engine) {
    for module in engine.table.modules() {
        let parts = [
            ("name", module.name().into()),
            ("ver", module.version().into()),
            ("api", 1.into()),
            ("filters", 0.into()),
            ("usedby", "[]".into()),
            ("using", "[]".into()),
            ("options", "[]".into()),
        ];
        report.field("module", Value::record(parts));
    }
}
