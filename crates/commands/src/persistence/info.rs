//! The section `persistence` of `INFO`.

use std::fmt::Display;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicU64};

use parking_lot::Mutex;
use ruddle_persist::aof::Phase;
use ruddle_types::UnixMs;

use super::jobs::{History, Job, Jobs};
use super::provenance::HistoryReader;
use crate::engine::{Condition, Engine};

#[derive(Clone, Copy, Default)]
pub struct Loaded {
    pub keys: u64,
    pub expired: u64,
    /// How many of the commands failed, and were passed over.
    pub failures: u64,
    pub commands: u64,
    /// The last replication offset that an AOF named.
    pub offset: Option<u64>,
    pub history: HistoryReader,
}

#[derive(Default)]
pub struct Progress {
    pub keys_saved: AtomicU64,
    pub keys_total: AtomicU64,
    pub bytes_loaded: AtomicU64,
    bytes_total: AtomicU64,
    load_start_ms: AtomicI64,
    pub last_load: Mutex<Loaded>,
}

impl Progress {
    pub fn begin_load(&self, bytes_total: u64) {
        self.bytes_loaded.store(0, Relaxed);
        self.bytes_total.store(bytes_total, Relaxed);
        self.load_start_ms.store(UnixMs::now().0, Relaxed);
    }
}

type Field<'a> = &'a mut dyn FnMut(&str, &dyn Display);

impl Engine {
    /// Reports each field's name and value. Those about forking are there for the tools that expect them.
    pub(crate) fn persistence_info(&self, field: Field) {
        let (progress, aof) = (&self.persistence.progress, self.persistence.journal.status());
        let is_loading = self.conditions.holds(Condition::Loading);
        let (saved, total) = (progress.keys_saved.load(Relaxed), progress.keys_total.load(Relaxed));
        let (jobs, loaded) = (self.persistence.jobs.lock(), *progress.last_load.lock());
        field("loading", &u8::from(is_loading));
        field("async_loading", &u8::from(self.is_loading_aside()));
        for name in ["current_cow_peak", "current_cow_size", "current_cow_size_age"] {
            field(name, &0);
        }
        field("current_fork_perc", &percent(saved, total));
        field("current_save_keys_processed", &saved);
        field("current_save_keys_total", &total);
        field(
            "rdb_changes_since_last_save",
            &if is_loading { 0 } else { self.keyspace.totals().changes - jobs.saved_changes },
        );
        field("rdb_bgsave_in_progress", &u8::from(jobs.is_running(Job::Save) || jobs.is_running(Job::Sync)));
        field("rdb_last_save_time", &(jobs.last_save.0 / 1000));
        field("rdb_last_bgsave_status", &status(jobs.saves.failures == 0));
        field("rdb_last_bgsave_time_sec", &last_seconds(&jobs.saves));
        field("rdb_current_bgsave_time_sec", &current_seconds(&jobs, Job::Save));
        field("rdb_saves", &jobs.saves.count);
        field("rdb_saves_consecutive_failures", &jobs.saves.failures);
        field("rdb_last_cow_size", &0);
        field("rdb_last_load_keys_expired", &loaded.expired);
        field("rdb_last_load_keys_loaded", &loaded.keys);

        // A rewrite that the thread has yet to pick up counts as under way, as it would be in Redis.
        let is_awaited = aof.phase == Phase::AwaitingRewrite && !jobs.is_running(Job::Rewrite);
        let is_imminent = is_awaited && jobs.running.is_none() && jobs.rewrites.failures == 0;
        let is_scheduled = jobs.rewrites.is_scheduled || is_awaited && !is_imminent;
        field("aof_enabled", &u8::from(aof.phase != Phase::Off));
        field("aof_rewrite_in_progress", &u8::from(jobs.is_running(Job::Rewrite) || is_imminent));
        field("aof_rewrite_scheduled", &u8::from(is_scheduled));
        field("aof_last_rewrite_time_sec", &last_seconds(&jobs.rewrites));
        field("aof_current_rewrite_time_sec", &current_seconds(&jobs, Job::Rewrite));
        field("aof_last_bgrewrite_status", &status(jobs.rewrites.failures == 0));
        field("aof_rewrites", &jobs.rewrites.count);
        field("aof_rewrites_consecutive_failures", &jobs.rewrites.failures);
        field("aof_last_write_status", &status(aof.failure.is_none()));
        for name in ["aof_last_cow_size", "module_fork_in_progress", "module_fork_last_cow_size"] {
            field(name, &0);
        }
        if aof.phase != Phase::Off {
            field("aof_current_size", &aof.size);
            field("aof_base_size", &aof.base_size);
            field("aof_pending_rewrite", &u8::from(is_scheduled));
            field("aof_buffer_length", &self.keyspace.log().end().saturating_sub(aof.written));
            field("aof_pending_bio_fsync", &0);
            field("aof_delayed_fsync", &0);
        }
        self.persistence.side.describe(field);
        if is_loading {
            loading_info(progress, field);
        }
    }

    /// The part of `CONFIG RESETSTAT` that concerns this section.
    pub(crate) fn reset_persistence_stats(&self) {
        let mut jobs = self.persistence.jobs.lock();
        (jobs.saves.count, jobs.rewrites.count) = (0, 0);
    }
}

fn loading_info(progress: &Progress, field: Field) {
    let (done, total) = (progress.bytes_loaded.load(Relaxed), progress.bytes_total.load(Relaxed));
    let start_ms = progress.load_start_ms.load(Relaxed);
    let elapsed_seconds = (UnixMs::now().0 - start_ms) as f64 / 1000.0;
    let seconds_left = if done == 0 { 1.0 } else { elapsed_seconds * total.saturating_sub(done) as f64 / done as f64 };
    field("loading_start_time", &(start_ms / 1000));
    field("loading_total_bytes", &total);
    field("loading_loaded_bytes", &done);
    field("loading_loaded_perc", &percent(done, total));
    field("loading_eta_seconds", &(seconds_left as u64));
}

fn percent(part: u64, whole: u64) -> String {
    format!("{:.2}", 100.0 * part as f64 / whole.max(1) as f64)
}

fn status(is_ok: bool) -> &'static str {
    if is_ok { "ok" } else { "err" }
}

fn last_seconds(history: &History) -> i64 {
    history.last_duration.map_or(-1, |duration| duration.as_secs() as i64)
}

fn current_seconds(jobs: &Jobs, job: Job) -> i64 {
    jobs.running
        .as_ref()
        .filter(|running| running.job == job)
        .map_or(-1, |running| running.since.elapsed().as_secs() as i64)
}
