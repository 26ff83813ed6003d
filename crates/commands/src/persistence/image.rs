//! All that the server holds at one instant, and writing it as an RDB file.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use ruddle_config::Settings;
use ruddle_keyspace::{Snapshot, Txn};
use ruddle_persist::FileError;
use ruddle_persist::rdb::{self, FileOptions, FileWriter};

use super::jobs::Job;
use crate::engine::{Condition, Context, Engine};
use crate::replication::Bookmark;

/// How often a pause for tests looks whether it should end.
const PAUSE_STEP: Duration = Duration::from_millis(10);

pub struct Image {
    pub snapshot: Snapshot,
    pub libraries: Vec<Arc<[u8]>>,
    /// Where the replication stream stood, if there is one.
    pub bookmark: Option<Bookmark>,
    clocks: crate::recipes::Stamp,
}

/// The means to walk the keyspace.
pub struct Walker<'a, 'k> {
    pub engine: &'a Engine,
    /// It holds either the token, and then keeps every shard it touches, or nothing.
    pub txn: &'a mut Txn<'k>,
    pub cancelled: Option<&'a AtomicBool>,
}

impl Image {
    /// Locks every shard. The caller holds the token and has seen to it that no other walk is under way.
    pub fn capture(cx: &mut Context) -> Self {
        let snapshot = Snapshot::begin(&cx.engine.keyspace, &mut cx.db).expect("snapshots take turns");
        let clocks = crate::recipes::Stamp::take(cx.engine);
        Self { snapshot, clocks, libraries: cx.engine.library_sources(), bookmark: cx.engine.bookmark() }
    }

    /// Ends the walk through `txn`. Dropping the image would wait for shards that `txn` may hold.
    pub fn discard(mut self, txn: &mut Txn) {
        let mut batch = Vec::new();
        while self.snapshot.next_batch_in(txn, &mut batch) {}
    }
}

impl Walker<'_, '_> {
    /// Replaces the file at `path` and returns its length.
    pub fn write(&mut self, image: Image, path: &Path, job: Job) -> io::Result<u64> {
        self.write_if(image, path, job, || Ok(()))
    }

    /// As [`Self::write`], but leaves the old file in place if `consent` fails. That is asked after the last key.
    fn write_if(
        &mut self,
        mut image: Image,
        path: &Path,
        job: Job,
        consent: impl FnOnce() -> io::Result<()>,
    ) -> io::Result<u64> {
        let (settings, persistence) = (self.engine.settings.load_full(), &self.engine.persistence);
        let incremental_sync = match job {
            Job::Save | Job::Sync => settings.rdb_save_incremental_fsync,
            Job::Rewrite => settings.aof_rewrite_incremental_fsync,
        };
        let options =
            FileOptions { values: super::write_options(&settings), checksum: settings.rdbchecksum, incremental_sync };
        let written = rdb::write_file(&*persistence.files.storage, path, options, |file| {
            self.write_head(&image, file, job);
            self.write_keys(&mut image.snapshot, file)?;
            consent()
        });
        self.finish(image);
        written
    }

    pub fn finish(&mut self, image: Image) {
        image.discard(self.txn);
        self.engine.persistence.progress.keys_total.store(0, Relaxed);
        self.engine.persistence.progress.keys_saved.store(0, Relaxed);
    }

    pub fn write_head(&self, image: &Image, file: &mut FileWriter<'_>, job: Job) {
        file.property("redis-ver", crate::REDIS_VERSION);
        file.property("ruddle-ver", env!("CARGO_PKG_VERSION"));
        file.property("redis-bits", usize::BITS);
        file.property("ctime", image.snapshot.time.0 / 1000);
        file.property("used-mem", self.engine.keyspace.totals().memory);
        if let Some(bookmark) = image.bookmark.filter(|_| job != Job::Rewrite) {
            bookmark.write(file);
        }
        if job == Job::Save && self.engine.persistence.provenance.has_own_writes() {
            file.property(super::provenance::OWN_WRITES, 1);
        }
        image.clocks.write(file);
        file.property("aof-base", u8::from(job == Job::Rewrite));
        image.libraries.iter().for_each(|source| file.library(source));
    }

    pub fn write_keys(&mut self, snapshot: &mut Snapshot, file: &mut FileWriter<'_>) -> io::Result<()> {
        let progress = &self.engine.persistence.progress;
        for (db, size) in &snapshot.sizes {
            file.database_size(db.0.into(), size.keys as u64, size.with_deadline as u64);
            progress.keys_total.fetch_add(size.keys as u64, Relaxed);
        }
        let mut batch = Vec::new();
        while !self.is_cancelled() && snapshot.next_batch_in(self.txn, &mut batch) {
            // A key may have been used since the snapshot's instant.
            let (settings, now) = (self.engine.settings.load_full(), ruddle_types::UnixMs::now());
            let is_delayed = settings.rdb_key_save_delay != 0;
            for (db, entry) in &batch {
                file.key(db.0.into(), entry, super::usage::worth_saving(entry, &settings, now))?;
                if is_delayed {
                    pause(self.engine, |settings| settings.rdb_key_save_delay, || self.is_cancelled());
                }
            }
            progress.keys_saved.fetch_add(batch.len() as u64, Relaxed);
        }
        if self.is_cancelled() { Err(io::Error::other("it was cancelled")) } else { Ok(()) }
    }

    fn is_cancelled(&self) -> bool {
        self.cancelled.is_some_and(|cancelled| cancelled.load(Relaxed))
            || self.engine.conditions.holds(Condition::Stopping)
    }

    /// Writes the RDB file, and notes that the changes before the image are saved.
    pub fn save(&mut self, image: Image) -> Result<(), FileError> {
        let (persistence, changes) = (&self.engine.persistence, image.snapshot.changes);
        let settings = self.engine.settings.load_full();
        let file = match persistence.files.claim_rdb(&settings) {
            Ok(file) => file,
            Err(error) => {
                image.discard(self.txn);
                return Err(error);
            }
        };
        let keep_earlier = || persistence.keep_earlier_rdb(&settings, changes);
        self.write_if(image, &file.path, Job::Save, keep_earlier).map_err(FileError::io(&file.path))?;
        persistence.note_own_rdb(&settings, &file.path, changes);
        persistence.jobs.lock().note_saved(changes);
        self.engine.adjust();
        tracing::info!("DB saved on disk");
        Ok(())
    }
}

/// Waits as long as a setting such as `rdb-key-save-delay` says, following changes to it.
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
