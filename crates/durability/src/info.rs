//! The section `persistence` of `INFO`.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicU64};

use parking_lot::Mutex;
use ruddle_engine::Condition;
use ruddle_engine::stats::{Report, Value};
use ruddle_persist::aof::{Phase, Status};
use ruddle_types::UnixMs;

use crate::Durability;
use crate::jobs::{History, Job, Jobs};
use crate::provenance::HistoryReader;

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

impl Durability {
    /// The fields about forking are there for the tools that expect them.
    pub(crate) fn report_persistence(&self, report: &mut Report) {
        let is_loading = self.engine.conditions.holds(Condition::Loading);
        let (saved, total) = (self.progress.keys_saved.load(Relaxed), self.progress.keys_total.load(Relaxed));
        report.field("loading", is_loading);
        report.field("async_loading", self.replication().is_some_and(|replication| replication.is_loading_aside()));
        report.zeros(&["current_cow_peak", "current_cow_size", "current_cow_size_age"]);
        report.field("current_fork_perc", percent(saved, total));
        report.field("current_save_keys_processed", saved);
        report.field("current_save_keys_total", total);
        let aof = self.journal.status();
        let jobs = self.jobs.lock();
        self.report_saves(&jobs, is_loading, report);
        self.report_aof(&jobs, &aof, report);
        drop(jobs);
        self.side.report(report);
        if is_loading {
            report_loading(&self.progress, report);
        }
    }

    /// A job that has overflowed has failed, although its thread may hang for a long time yet.
    fn status_of(&self, jobs: &Jobs, job: Job, history: &History) -> Value {
        Value::status(history.failures == 0 && !(jobs.is_running(job) && self.overflows.is_current()))
    }

    fn report_saves(&self, jobs: &Jobs, is_loading: bool, report: &mut Report) {
        let unsaved = if is_loading { 0 } else { self.engine.keyspace.totals().changes - jobs.saved_changes };
        let loaded = *self.progress.last_load.lock();
        report.field("rdb_changes_since_last_save", unsaved);
        report.field("rdb_bgsave_in_progress", jobs.is_running(Job::Save) || jobs.is_running(Job::Sync));
        report.field("rdb_last_save_time", jobs.last_save.0 / 1000);
        report.field("rdb_last_bgsave_status", self.status_of(jobs, Job::Save, &jobs.saves));
        report.field("rdb_last_bgsave_time_sec", last_seconds(&jobs.saves));
        report.field("rdb_current_bgsave_time_sec", current_seconds(jobs, Job::Save));
        report.counter("rdb_saves", jobs.saves.count);
        report.field("rdb_saves_consecutive_failures", jobs.saves.failures);
        report.field("rdb_last_cow_size", 0);
        report.field("rdb_last_load_keys_expired", loaded.expired);
        report.field("rdb_last_load_keys_loaded", loaded.keys);
    }

    fn report_aof(&self, jobs: &Jobs, aof: &Status, report: &mut Report) {
        // A rewrite that the thread has yet to pick up counts as under way, as it would be in Redis.
        let is_awaited = aof.phase == Phase::AwaitingRewrite && !jobs.is_running(Job::Rewrite);
        let is_imminent = is_awaited && jobs.running.is_none() && jobs.rewrites.failures == 0;
        let is_scheduled = jobs.rewrites.is_scheduled || is_awaited && !is_imminent;
        report.field("aof_enabled", aof.phase != Phase::Off);
        report.field("aof_rewrite_in_progress", jobs.is_running(Job::Rewrite) || is_imminent);
        report.field("aof_rewrite_scheduled", is_scheduled);
        report.field("aof_last_rewrite_time_sec", last_seconds(&jobs.rewrites));
        report.field("aof_current_rewrite_time_sec", current_seconds(jobs, Job::Rewrite));
        report.field("aof_last_bgrewrite_status", self.status_of(jobs, Job::Rewrite, &jobs.rewrites));
        report.counter("aof_rewrites", jobs.rewrites.count);
        report.field("aof_rewrites_consecutive_failures", jobs.rewrites.failures);
        report.field("aof_last_write_status", Value::status(aof.failure.is_none()));
        report.zeros(&["aof_last_cow_size", "module_fork_in_progress", "module_fork_last_cow_size"]);
        if aof.phase != Phase::Off {
            report.field("aof_current_size", aof.size);
            report.field("aof_base_size", aof.base_size);
            report.field("aof_pending_rewrite", is_scheduled);
            report.field("aof_buffer_length", self.engine.keyspace.log().untaken_len() + aof.unwritten_len);
            report.zeros(&["aof_pending_bio_fsync", "aof_delayed_fsync"]);
        }
    }
}

fn report_loading(progress: &Progress, report: &mut Report) {
    let (done, total) = (progress.bytes_loaded.load(Relaxed), progress.bytes_total.load(Relaxed));
    let start_ms = progress.load_start_ms.load(Relaxed);
    let elapsed_seconds = (UnixMs::now().0 - start_ms) as f64 / 1000.0;
    let seconds_left = if done == 0 { 1.0 } else { elapsed_seconds * total.saturating_sub(done) as f64 / done as f64 };
    report.field("loading_start_time", start_ms / 1000);
    report.field("loading_total_bytes", total);
    report.field("loading_loaded_bytes", done);
    report.field("loading_loaded_perc", percent(done, total));
    report.field("loading_eta_seconds", seconds_left as u64);
}

fn percent(part: u64, whole: u64) -> Value {
    Value::Decimal(100.0 * part as f64 / whole.max(1) as f64, 2)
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
