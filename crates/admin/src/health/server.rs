//! What can be wrong with any server: its state, its files, its memory and its connections.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use ruddle_cluster::Cluster;
use ruddle_config::EvictionPolicy;
use ruddle_engine::stats::{Report, Section, Value};
use ruddle_engine::{Condition, Engine};

use super::{Kind, Problems};
use crate::{Admin, statistics};

/// From this share of a limit on, it is close.
const CLOSE: f64 = 0.95;

/// A write that would pass the container's room is refused, so the data stops a little short of it.
const LAST_ROOM: usize = 16 << 10;

/// Memory that is over the limit for this long, with no key evicted, holds only keys that must stay.
const LONGEST_OVERRUN: Duration = Duration::from_secs(3);

/// The pause of a failover or a shutdown has no end of its own, and is given one far beyond this.
const LONGEST_PAUSE_SECONDS: f64 = 86_400.0;

pub fn check_conditions(engine: &Engine, problems: &mut Problems) {
    if engine.service::<Admin>().shutdowns.load(Relaxed) > 0 {
        problems.add(Kind::Stopping);
    }
    let conditions = &engine.conditions;
    for (condition, kind) in [
        (Condition::Stopping, Kind::Stopping),
        (Condition::Stalled, Kind::DiskHangs),
        (Condition::NoReplicas, Kind::TooFewReplicas),
        (Condition::Stale, Kind::RefusesStale),
        (Condition::Loading, Kind::Loading),
    ] {
        if conditions.holds(condition) {
            problems.add(kind);
        }
    }
    for (condition, kind) in [
        (Condition::DiskFailure, Kind::DiskFails),
        (Condition::DataLost, Kind::DataLost),
        (Condition::Inconsistent, Kind::Inconsistent),
        (Condition::Busy, Kind::Busy),
    ] {
        if let Some(error) = conditions.error(condition) {
            problems.quote(kind, &error);
        }
    }
    let mut pause = Report::default();
    engine.report_pause(&mut pause);
    let seconds = (pause.number("paused_timeout_milliseconds").unwrap_or(0.0) / 1000.0).ceil();
    if seconds > 0.0 {
        let kind = if pause.get("paused_actions") == Some(&"all".into()) { Kind::Paused } else { Kind::WritesPaused };
        let end = (seconds <= LONGEST_PAUSE_SECONDS).then(|| format!("The pause ends within {seconds} s."));
        problems.add(kind).details.extend(end);
    }
}

pub fn check_clients(engine: &Engine, problems: &mut Problems) {
    let bus_links = engine.find_service::<Cluster>().map_or(0, |cluster| cluster.link_count());
    let (used, limit) = (engine.clients.all().len() + bus_links, engine.settings.load().maxclients as usize);
    if used as f64 >= CLOSE * limit as f64 {
        let kind = if used >= limit { Kind::ClientsFull } else { Kind::ClientsNearlyFull };
        problems.explain(kind, format!("{used} are open, and maxclients is {limit}."));
    }
}

pub fn check_files(engine: &Engine, problems: &mut Problems) {
    let (report, settings) = (statistics::section(engine, Section::Persistence), engine.settings.load());
    // With a kind of file turned off, no later success would take the failure's place.
    for (status, kind, is_on) in [
        ("aof_last_write_status", Kind::DiskFails, true),
        ("rdb_last_bgsave_status", Kind::SaveFailed, true),
        ("aof_last_bgrewrite_status", Kind::RewriteFailed, settings.appendonly || engine.is_member()),
        ("side_files_last_status", Kind::SideFileFailed, settings.side_files_max_count > 0),
    ] {
        if is_on && report.number(status) == Some(0.0) {
            problems.add(kind);
        }
    }
    if let Some(percent) = report.number("loading_loaded_perc").filter(|&percent| percent >= 1.0) {
        problems.explain(Kind::Loading, format!("{}% is done.", percent.floor()));
    }
}

/// A time over the memory limit in which no key was evicted.
pub struct Overrun {
    since: Instant,
    last_seen: Instant,
    evicted_keys: i64,
}

pub fn check_memory(engine: &Engine, overrun: &mut Option<Overrun>, problems: &mut Problems) {
    let (settings, keyspace, earlier) = (engine.settings.load(), &engine.keyspace, overrun.take());
    // A follower has the data and the limit of its leader, which takes its clients' writes and evicts for it.
    let is_follower = keyspace.is_replica() && engine.is_member();
    let leaves_eviction = keyspace.is_replica() && settings.replica_ignore_maxmemory && !is_follower;
    let (limit, margin, name) = match (engine.memory_bounds.maxmemory(&settings), engine.memory_bounds.container_room())
    {
        (0, 0) => return,
        (0, room) => (room, LAST_ROOM, "the container has room for"),
        _ if leaves_eviction => return,
        (maxmemory, _) => (maxmemory, 0, "maxmemory allows"),
    };
    let used = engine.limited_memory().max(0) as usize;
    if (used as f64) < CLOSE * limit as f64 {
        return;
    }
    let mut obstacle = obstacle_to_eviction(engine, settings.maxmemory_policy, leaves_eviction);
    let is_held_up = engine.is_paused() || engine.conditions.holds(Condition::Loading);
    if obstacle.is_none() && used > limit && !is_held_up && !is_follower {
        let evicted_keys = keyspace.totals().evicted_keys;
        // After a long gap, eviction may have had no turn either.
        let goes_on = |it: &Overrun| it.evicted_keys == evicted_keys && it.last_seen.elapsed() < LONGEST_OVERRUN / 2;
        let since = earlier.filter(goes_on).map_or_else(Instant::now, |it| it.since);
        *overrun = Some(Overrun { since, last_seen: Instant::now(), evicted_keys });
        obstacle = (since.elapsed() > LONGEST_OVERRUN).then(|| "none of the keys can be evicted".into());
    }
    if let Some(obstacle) = obstacle {
        let kind = if used + margin > limit { Kind::MemoryFull } else { Kind::MemoryNearlyFull };
        let [used, limit] = [used, limit].map(|bytes| Value::Size(bytes as u64));
        problems.explain(kind, format!("The data takes {used} of the {limit} that {name}, and {obstacle}."));
    }
}

fn obstacle_to_eviction(engine: &Engine, policy: EvictionPolicy, leaves_eviction: bool) -> Option<String> {
    use EvictionPolicy::*;
    let has_deadlines = || engine.keyspace.dbs().any(|db| engine.keyspace.census(db).with_deadline > 0);
    match policy {
        _ if leaves_eviction => Some("a replica evicts nothing".into()),
        NoEviction => Some("the policy is noeviction".into()),
        AllKeysLru | AllKeysLfu | AllKeysRandom | AllKeysLrm => None,
        VolatileLru | VolatileLfu | VolatileRandom | VolatileTtl | VolatileLrm => {
            (!has_deadlines()).then(|| format!("{} finds no key with a TTL to evict", policy.name()))
        }
    }
}
