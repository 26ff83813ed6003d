//! The server's figures as typed values. They come from published counters, and take no shard.
//!
//! Each section has the figures of the engine, and then those that the services add, unless they have a place.

pub(crate) mod clients;
mod commands;
mod counters;
pub(crate) mod history;
mod memory;
mod server;
mod state;
pub(crate) mod usage;

use std::sync::Arc;

use ruddle_engine::stats::{Field, Report, Section, Value};
use ruddle_engine::{Engine, Mode, Service};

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
const PLACES: &[(Section, &str, &[&str])] = &[
    (Section::Clients, "tracking_clients", &["cluster_connections"]),
    (
        Section::Memory,
        "total_system_memory_human",
        &["used_memory_lua", "used_memory_lua_human", "used_memory_vm_total", "used_memory_vm_total_human"],
    ),
    (
        Section::Memory,
        "maxmemory_human",
        &["used_memory_vm_eval", "used_memory_vm_functions", "number_of_cached_scripts"],
    ),
    (Section::Memory, "number_of_cached_scripts", &["number_of_functions", "number_of_libraries"]),
    (Section::Memory, "mem_clients_normal", &["mem_cluster_links"]),
    (Section::Stats, "total_net_repl_output_bytes", &["sync_full", "sync_partial_ok", "sync_partial_err"]),
    (Section::Stats, "expire_cycle_cpu_milliseconds", &["evicted_scripts"]),
    (Section::Stats, "pubsubshard_channels", &["migrate_cached_sockets"]),
    (Section::Stats, "tracking_total_prefixes", &["cache_tokens"]),
];

/// About how many fields the longest sections have.
const LONG_SECTION: usize = 72;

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
    let mut report = Report::default();
    Reader::new(engine).read(section, &mut report);
    report
}

/// Differs between any two readings of counters that cannot be subtracted, since a restart or a reset lies between them.
pub fn era(engine: &Engine) -> String {
    let admin = engine.service::<Admin>();
    format!("{}-{}", admin.run_id, admin.history.lock().resets)
}

/// Some of the sections, in one report.
pub fn gather(engine: &Engine, is_wanted: impl Fn(Section) -> bool) -> Report {
    let (reader, mut all, mut report) = (Reader::new(engine), Report::default(), Report::default());
    for &(_, section) in sections(engine).iter().filter(|&&(_, section)| is_wanted(section)) {
        reader.read(section, &mut report);
        all.fields.append(&mut report.fields);
    }
    all
}

/// Has at hand what all sections need.
pub(crate) struct Reader<'a> {
    engine: &'a Engine,
    admin: Arc<Admin>,
    services: Vec<Arc<dyn Service>>,
}

impl<'a> Reader<'a> {
    pub fn new(engine: &'a Engine) -> Self {
        let mut services = Vec::with_capacity(32);
        services.extend(engine.services());
        Self { engine, admin: engine.service(), services }
    }

    /// Replaces the fields of `report` with those of [one section](section).
    pub fn read(&self, section: Section, report: &mut Report) {
        self.read_since_start(section, report);
        put_in_place(section, report);
        let history = self.admin.history.lock();
        for field in &mut report.fields {
            if let Value::Counter(count) = &mut field.value {
                // A reset may have come since the count was read.
                *count = (*count - history.counters_at_reset.get(&field.name).unwrap_or(&0)).max(0);
            }
        }
    }

    /// Adds the services' part of a section.
    pub fn ask_services(&self, section: Section, report: &mut Report) {
        for service in &self.services {
            service.report(section, report);
        }
    }

    fn read_since_start(&self, section: Section, report: &mut Report) {
        let (engine, admin) = (self.engine, &*self.admin);
        report.fields.clear();
        report.fields.reserve(LONG_SECTION);
        match section {
            Section::Server => server::identity(report, engine, admin),
            Section::Clients => clients::section(report, engine, admin),
            Section::Memory => memory::section(report, engine, admin),
            Section::Threads => server::threads(report, engine),
            Section::Stats => counters::section(report, engine, admin),
            Section::Cpu => server::cpu(report),
            Section::Modules => server::modules(report, engine),
            Section::Commandstats => commands::calls(report, engine, admin),
            Section::Errorstats => commands::errors(report, engine),
            Section::Latencystats => commands::latencies(report, engine),
            Section::Cluster => report.field("cluster_enabled", engine.mode == Mode::Cluster),
            Section::Keyspace => server::keyspace(report, engine),
            Section::Search | Section::Hotkeys | Section::Group => {}
            Section::Persistence | Section::Replication | Section::Sentinel | Section::ClusterInfo => {}
        }
        self.ask_services(section, report);
    }
}

fn put_in_place(section: Section, report: &mut Report) {
    for &(_, leader, names) in PLACES.iter().filter(|&&(of, ..)| of == section) {
        let Some(place) = report.fields.iter().position(|field| field.name == leader) else { continue };
        let mut rest = &mut report.fields[place + 1..];
        let is_named = |field: &Field| names.contains(&&*field.name);
        while let Some(first) = rest.iter().position(is_named) {
            let count = rest[first..].iter().take_while(|field| is_named(field)).count();
            rest[..first + count].rotate_right(count);
            rest = &mut rest[count..];
        }
    }
}

/// Threads own their counters, so nothing can zero them. A reset remembers a reading to subtract.
pub(crate) fn reset(engine: &Engine) {
    let (reader, mut report, mut counters) = (Reader::new(engine), Report::default(), foldhash::HashMap::default());
    // These are reset below, each in its own way.
    let of_commands = [Section::Commandstats, Section::Errorstats, Section::Latencystats];
    for &(_, section) in sections(engine).iter().filter(|(_, section)| !of_commands.contains(section)) {
        reader.read_since_start(section, &mut report);
        for field in report.fields.drain(..) {
            if let Value::Counter(count) = field.value {
                counters.insert(field.name, count);
            }
        }
    }
    let commands = history::CommandCounts::of_all(engine);
    reader.admin.history.lock().reset(counters, commands);
    engine.stats.reset();
    for service in &reader.services {
        service.reset_stats();
    }
}
