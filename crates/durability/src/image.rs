//! All that the server holds at one instant, and writing it as an RDB file.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;
use std::time::{Duration, Instant};

use ruddle_config::Settings;
use ruddle_engine::barrier::Release;
use ruddle_engine::{Engine, REDIS_VERSION, ServerContext};
use ruddle_keyspace::{EntryNumber, Snapshot, Txn};
use ruddle_persist::FileError;
use ruddle_persist::rdb::{self, FileOptions, FileWriter, formats};
use ruddle_types::UnixMs;

use crate::jobs::Job;
use crate::overflow::overflowed;
use crate::provenance::{FOREIGN_HISTORY, OWN_WRITES};
use crate::{Bookmark, Durability, usage};

/// The instant of a snapshot in milliseconds, since `ctime` has only seconds.
pub const TIME_PROPERTY: &str = "ruddle-ctime-ms";

/// Names the flush that came right after a snapshot's instant.
pub const FLUSH_PROPERTY: &str = "ruddle-before-flush";

/// How often a pause for tests looks whether it should end.
const PAUSE_STEP: Duration = Duration::from_millis(10);

/// How often a finished file looks whether the barrier lets it take its place.
const BARRIER_STEP: Duration = Duration::from_millis(2);

pub struct Image {
    pub snapshot: Snapshot,
    job: Job,
    pub libraries: Vec<Arc<[u8]>>,
    /// Where the replication stream stood, if there is one.
    pub bookmark: Option<Bookmark>,
    /// Those of the engine's stored states.
    pub properties: Vec<(&'static str, String)>,
}

/// Locks every shard. The caller holds the global lock and has seen to it that no other walk is under way.
pub fn begin_snapshot(cx: &mut ServerContext) -> Snapshot {
    Snapshot::begin(&cx.engine.keyspace, &mut cx.db).expect("snapshots take turns")
}

pub fn cancelled() -> io::Error {
    io::Error::other("it was cancelled")
}

impl Image {
    /// As [`begin_snapshot`], for an RDB file.
    pub fn capture(durability: &Durability, cx: &mut ServerContext) -> Self {
        Self::with_snapshot(durability, begin_snapshot(cx), Job::Save)
    }

    /// Adds what lies outside the keys to a snapshot that has just begun. All shards are still locked.
    pub fn with_snapshot(durability: &Durability, snapshot: Snapshot, job: Job) -> Self {
        let engine = &durability.engine;
        snapshot.set_limit(durability.snapshot_limit(job));
        Self {
            snapshot,
            job,
            properties: engine.stored_states().iter().flat_map(|state| state.properties(engine)).collect(),
            libraries: durability.scripting.library_sources(),
            bookmark: durability.replication().and_then(|replication| replication.bookmark()),
        }
    }

    /// Ends the walk through `txn`. Dropping the image would wait for shards that `txn` may hold.
    pub fn discard(mut self, txn: &mut Txn) {
        let mut batch = Vec::new();
        while self.snapshot.next_batch_in(txn, &mut batch) {}
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Runs {
    /// As the running job, which can be cancelled.
    AsJob,
    /// For a caller that keeps the global lock until it is done.
    InForeground,
}

/// Walks the keyspace. Each image that it is given must end in [`Self::finish`].
pub struct ImageWriter<'a, 'k> {
    pub durability: &'a Durability,
    /// It holds either the global lock, and then keeps every shard it touches, or nothing.
    pub txn: &'a mut Txn<'k>,
    pub runs: Runs,
}

impl<'a> ImageWriter<'a, '_> {
    /// Writes the RDB file, finishes the image, and notes that the changes before it are saved.
    pub fn save(&mut self, mut image: Image) -> Result<(), FileError> {
        let (durability, changes) = (self.durability, image.snapshot.changes);
        let settings = durability.engine.settings.load_full();
        let written = durability.files.claim_rdb(&settings).and_then(|file| {
            let keep_earlier = || durability.keep_earlier_rdb(&settings, changes);
            self.write_if(&mut image, &file.path, Job::Save, keep_earlier).map_err(FileError::io(&file.path))?;
            Ok(file)
        });
        self.finish(image);
        durability.note_own_rdb(&settings, &written?.path, changes);
        durability.jobs.lock().note_saved(changes);
        durability.update_policy();
        tracing::info!("DB saved on disk");
        Ok(())
    }

    /// Replaces the file at `path` and returns its length.
    pub fn write(&mut self, image: &mut Image, path: &Path, job: Job) -> io::Result<u64> {
        self.write_if(image, path, job, || Ok(()))
    }

    /// As [`Self::write`], but leaves the old file in place if `consent` fails. That is asked after the last key.
    fn write_if(
        &mut self,
        image: &mut Image,
        path: &Path,
        job: Job,
        consent: impl FnOnce() -> io::Result<()>,
    ) -> io::Result<u64> {
        let settings = self.durability.engine.settings.load_full();
        let incremental_sync = match job {
            Job::Save | Job::Sync => settings.rdb_save_incremental_fsync,
            Job::Rewrite => settings.aof_rewrite_incremental_fsync,
        };
        let is_final = job == Job::Save && image.bookmark.is_none() && !settings.appendonly;
        let values = rdb::WriteOptions { is_final, ..formats::write_options(&settings) };
        let give_way = self.giving_way();
        let options =
            FileOptions { values, checksum: settings.rdbchecksum, incremental_sync, after_piece: Some(&give_way) };
        rdb::write_file(&*self.durability.files.storage, path, options, |file| {
            self.write_head(image, file, job);
            self.write_keys(&mut image.snapshot, file)?;
            self.durability.overflows.note_written(job);
            // A base is a part of the AOF, and may be what the barrier is waiting for.
            if job != Job::Rewrite {
                self.await_barrier(image.snapshot.last_entry)?;
            }
            consent()
        })
    }

    /// A job offers its core to other threads, so that they do not wait out a large value. It does not while it is behind
    /// the writers, whose old values would pile up.
    pub fn giving_way(&self) -> impl Fn() + use<'a> {
        let (keyspace, runs) = (&self.durability.engine.keyspace, self.runs);
        move || {
            if runs == Runs::AsJob && !keyspace.snapshot_is_behind() {
                std::thread::yield_now();
            }
        }
    }

    /// Waits while the entry is pending. One that is lost does not hold the file back, since a save is how data is
    /// rescued from a failing AOF. Unlike `Gate::wait` this can be cancelled, as it must be once nobody syncs any more.
    pub fn await_barrier(&self, entry: EntryNumber) -> io::Result<()> {
        while self.durability.engine.gate.poll(entry, Waker::noop()) == Release::Pending {
            self.check_cancellation()?;
            std::thread::sleep(BARRIER_STEP);
        }
        self.check_cancellation()
    }

    pub fn finish(&mut self, image: Image) {
        if image.snapshot.has_overflowed() {
            self.durability.overflows.note_overflow(image.job);
        }
        image.discard(self.txn);
        self.durability.progress.keys_total.store(0, Relaxed);
        self.durability.progress.keys_saved.store(0, Relaxed);
    }

    pub fn write_head(&self, image: &Image, file: &mut FileWriter<'_>, job: Job) {
        file.property("redis-ver", REDIS_VERSION);
        file.property("ruddle-ver", env!("CARGO_PKG_VERSION"));
        file.property("redis-bits", usize::BITS);
        file.property("ctime", image.snapshot.time.0 / 1000);
        file.property(TIME_PROPERTY, image.snapshot.time.0);
        file.property("used-mem", self.durability.engine.keyspace.totals().memory);
        if let Some(bookmark) = image.bookmark.filter(|_| job != Job::Rewrite) {
            bookmark.write(file);
        }
        if job == Job::Save && self.durability.provenance.has_own_writes() {
            file.property(OWN_WRITES, 1);
        }
        let engine = &self.durability.engine;
        if engine.keyspace.is_replica() && engine.is_history_foreign.load(Relaxed) {
            file.property(FOREIGN_HISTORY, 1);
        }
        // Their readers must have seen `ruddle-ver` first.
        for (name, value) in &image.properties {
            file.property(name, value);
        }
        file.property("aof-base", u8::from(job == Job::Rewrite));
        for source in &image.libraries {
            file.library(source);
        }
    }

    pub fn write_keys(&mut self, snapshot: &mut Snapshot, file: &mut FileWriter<'_>) -> io::Result<()> {
        let Durability { engine, progress, .. } = self.durability;
        for (db, size) in &snapshot.sizes {
            file.database_size(db.0.into(), size.keys as u64, size.with_deadline as u64);
            progress.keys_total.fetch_add(size.keys as u64, Relaxed);
        }
        let mut batch = Vec::new();
        loop {
            self.check_cancellation()?;
            let has_more = snapshot.next_batch_in(self.txn, &mut batch);
            if snapshot.has_overflowed() {
                return Err(overflowed());
            } else if !has_more {
                return self.check_cancellation();
            }
            // A key may have been used since the snapshot's instant.
            let (settings, now) = (engine.settings.load_full(), UnixMs::now());
            let is_delayed = settings.rdb_key_save_delay != 0;
            for (db, entry) in &batch {
                file.key(db.0.into(), entry, usage::worth_saving(entry, &settings, now))?;
                if is_delayed {
                    pause(
                        engine,
                        |settings| settings.rdb_key_save_delay,
                        || self.is_cancelled() || snapshot.has_overflowed(),
                    );
                }
            }
            progress.keys_saved.fetch_add(batch.len() as u64, Relaxed);
        }
    }

    fn is_cancelled(&self) -> bool {
        match self.runs {
            Runs::AsJob => self.durability.is_job_cancelled(),
            Runs::InForeground => self.durability.forbids_snapshots(),
        }
    }

    pub fn check_cancellation(&self) -> io::Result<()> {
        if self.is_cancelled() { Err(cancelled()) } else { Ok(()) }
    }
}

/// Waits as long as a setting such as `rdb-key-save-delay` says, following changes to it. A delay of `-n` stands for
/// one microsecond after every `n`th key.
#[cold]
pub fn pause(engine: &Engine, delay_us: fn(&Settings) -> i64, is_cancelled: impl Fn() -> bool) {
    let start = Instant::now();
    while !is_cancelled() {
        let delay_us = match delay_us(&engine.settings.load()) {
            keys @ ..0 => (fastrand::i64(keys..0) == -1).into(),
            delay_us => delay_us as u64,
        };
        let Some(left) = Duration::from_micros(delay_us).checked_sub(start.elapsed()) else { return };
        std::thread::sleep(left.min(PAUSE_STEP));
    }
}
