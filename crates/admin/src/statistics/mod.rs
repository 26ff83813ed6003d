//! The server's figures as typed values. They come from published counters, and take no shard.
//!
//! Each section has the figures of the engine, and then those that the services add, unless they have a place.

mod commands;
mod counters;
pub(crate) mod history;
mod memory;
mod server;
mod state;
pub(crate) mod usage;

use ruddle_engine::stats::{Report, Section, Value};
use ruddle_engine::{Engine, Mode};

pub use state::Admin;

/// A server that is in no group has all but the last.
const OF_MEMBER: &[(&str, Section)] = &[
    ("Server", Section::Server),
    ("Clients", Section::Clients),
    ("Memory", Section::Memory),
    ("Persistence", Section::Persistence),
    ("Threads", Section::Threads),
    ("Stats", Section::Stats),
    ("Replication", Section::Replication),
    ("CPU", Section::Cpu),
    ("Hotkeys", Section::Hotkeys),
    ("Modules", Section::Modules),
    ("Commandstats", Section::Commandstats),
    ("Errorstats", Section::Errorstats),
    ("Latencystats", Section::Latencystats),
    ("Cluster", Section::Cluster),
    ("Keyspace", Section::Keyspace),
    ("Search", Section::Search),
    ("Group", Section::Group),
];

const OF_SENTINEL: &[(&str, Section)] = &[
    ("Server", Section::Server),
    ("Clients", Section::Clients),
    ("Stats", Section::Stats),
    ("CPU", Section::Cpu),
    ("Sentinel", Section::Sentinel),
];

/// Figures of services that stand among the engine's, each list behind the figure that is named first.
const PLACES: &[(&str, &[&str])] = &[
    ("tracking_clients", &["cluster_connections"]),
    (
        "total_system_memory_human",
        &["used_memory_lua", "used_memory_lua_human", "used_memory_vm_total", "used_memory_vm_total_human"],
    ),
    ("maxmemory_human", &["used_memory_vm_eval", "used_memory_vm_functions", "number_of_cached_scripts"]),
    ("number_of_cached_scripts", &["number_of_functions", "number_of_libraries"]),
    ("mem_clients_normal", &["mem_cluster_links"]),
    ("total_net_repl_output_bytes", &["sync_full", "sync_partial_ok", "sync_partial_err"]),
    ("expire_cycle_cpu_milliseconds", &["evicted_scripts"]),
    ("pubsubshard_channels", &["migrate_cached_sockets"]),
    ("tracking_total_prefixes", &["cache_tokens"]),
];

/// The sections that this kind of server has, with their headings in `INFO`.
pub fn sections(engine: &Engine) -> &'static [(&'static str, Section)] {
    match engine.mode {
        Mode::Sentinel => OF_SENTINEL,
        _ if engine.is_member() => OF_MEMBER,
        _ => &OF_MEMBER[..OF_MEMBER.len() - 1],
    }
}

/// One section, with its counters as they have grown since `CONFIG RESETSTAT`.
pub fn section(engine: &Engine, section: Section) -> Report {
    let admin = engine.service::<Admin>();
    let mut report = since_start(engine, &admin, section);
    let history = admin.history.lock();
    for field in &mut report.fields {
        if let Value::Counter(count) = &mut field.value {
            // A reset may have come since the count was read.
            *count = (*count - history.counters_at_reset.get(&field.name).unwrap_or(&0)).max(0);
        }
    }
    report
}

/// Differs between any two readings of counters that cannot be subtracted, since a restart or a reset lies between them.
pub fn era(engine: &Engine) -> String {
    let admin = engine.service::<Admin>();
    format!("{}-{}", admin.run_id, admin.history.lock().resets)
}

/// Some of the sections, in one report.
pub fn gather(engine: &Engine, is_wanted: impl Fn(Section) -> bool) -> Report {
    let wanted = sections(engine).iter().map(|&(_, section)| section).filter(|&section| is_wanted(section));
    Report { fields: wanted.flat_map(|wanted| section(engine, wanted).fields).collect() }
}

fn since_start(engine: &Engine, admin: &Admin, section: Section) -> Report {
    let mut report = Report::default();
    match section {
        Section::Server => server::identity(&mut report, engine, admin),
        Section::Clients => server::clients(&mut report, engine, admin),
        Section::Memory => memory::section(&mut report, engine, admin),
        Section::Threads => server::threads(&mut report, engine),
        Section::Stats => counters::section(&mut report, engine, admin),
        Section::Cpu => server::cpu(&mut report),
        Section::Modules => server::modules(&mut report, engine),
        Section::Commandstats => commands::calls(&mut report, engine, admin),
        Section::Errorstats => commands::errors(&mut report, engine),
        Section::Latencystats => commands::latencies(&mut report, engine),
        Section::Cluster => report.field("cluster_enabled", engine.mode == Mode::Cluster),
        Section::Search | Section::Hotkeys => {}
        Section::Group => {}
        Section::Keyspace => server::keyspace(&mut report, engine),
        Section::Persistence | Section::Replication | Section::Sentinel | Section::ClusterInfo => {}
    }
    for service in engine.services() {
        service.report(section, &mut report);
    }
    put_in_place(&mut report);
    report
}

fn put_in_place(report: &mut Report) {
    for &(leader, names) in PLACES {
        let Some(place) = report.fields.iter().position(|field| field.name == leader) else { continue };
        // The sort is stable, so the other figures keep their order.
        report.fields[place + 1..].sort_by_key(|field| !names.contains(&&*field.name));
    }
}

/// Threads own their counters, so nothing can zero them. A reset remembers a reading to subtract.
pub(crate) fn reset(engine: &Engine) {
    let admin = engine.service::<Admin>();
    let fields = sections(engine).iter().flat_map(|&(_, section)| since_start(engine, &admin, section).fields);
    let counters = fields.filter_map(|field| match field.value {
        Value::Counter(count) => Some((field.name, count)),
        _ => None,
    });
    let (counters, commands) = (counters.collect(), history::CommandCounts::of_all(engine));
    admin.history.lock().reset(counters, commands);
    engine.stats.reset();
    for service in engine.services() {
        service.reset_stats();
    }
}
