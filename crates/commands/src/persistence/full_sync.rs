//! A full sync's use of snapshots: the walk on the primary, and replacing the data on the replica.

use std::io::{self, Write};

use ruddle_keyspace::Free;
use ruddle_persist::FileError;
use ruddle_persist::aof::Replay;
use ruddle_persist::rdb::{self, Record, Version, WriteOptions};
use ruddle_script::Collision;
use ruddle_topology::replication::{Flavor, Format, Identity};

use super::formats;
use super::image::{Image, Walker};
use super::jobs::Job;
use super::loader::{Duplicates, refused_library};
use crate::engine::{Context, Engine};
use crate::replication::Transfer;

/// Only the walk finds this, so the snapshot is broken off, and the replica does not load it.
#[derive(Debug, thiserror::Error)]
#[error("a stream has a string of a length that releases pack differently; its own release must be known for that")]
struct Unreadable;

impl Context<'_> {
    pub(super) fn sync_in_background(&mut self) -> Result<(), FileError> {
        self.take_turn();
        self.reload_settings();
        let mut image = Image::capture(self);
        let extensions = self.engine.keyspace.extensions();
        let obstacle =
            |replica: Identity| formats::obstacle(replica, &image.snapshot.sizes, &image.libraries, extensions);
        let transfer = Transfer::begin(self.engine, &self.engine.persistence.cancelled, obstacle);
        self.release_all();
        let cancelled = Some(&self.engine.persistence.cancelled);
        let mut walker = Walker { engine: self.engine, txn: &mut self.db, cancelled };
        let outcome = transfer.map_or(Ok(()), |mut transfer| {
            image.bookmark = Some(transfer.bookmark);
            match walker.send(&mut image, transfer.format, &mut transfer) {
                Err(error) if error.get_ref().is_some_and(|cause| cause.is::<Unreadable>()) => {
                    transfer.refuse(&error.to_string());
                    Ok(())
                }
                sent => sent.and_then(|()| transfer.finish()),
            }
        });
        walker.finish(image);
        outcome.map_err(FileError::io(&self.settings.dir))
    }

    /// Replaces all data with `libraries` and the keys that `read` gives. The transaction holds the token.
    ///
    /// If the libraries are refused, nothing has changed and `read` is not called.
    pub(crate) fn replace_all(
        &mut self,
        libraries: &[Vec<u8>],
        total_len: u64,
        read: impl FnOnce(&mut dyn FnMut(Record) -> Result<(), String>) -> io::Result<()>,
    ) -> io::Result<()> {
        let engine = self.engine;
        self.db.lock_all();
        engine.load_libraries(libraries, Collision::Flush).map_err(|error| io::Error::other(refused_library(error)))?;
        engine.restart_aof();
        self.invalidate_everything();
        self.db.flush(|_| true, Free::BeforeReturning);
        let mut outcome = Ok(());
        let loaded = self.load(total_len, Duplicates::Replace, true, |loader, _| {
            outcome = loader.begin_commands().map_err(io::Error::other).and_then(|()| {
                read(&mut |record| if matches!(record, Record::Library(_)) { Ok(()) } else { loader.record(record) })?;
                loader.add_batch().map_err(io::Error::other)
            });
            Ok(())
        });
        self.db.count_writes(engine.persistence.progress.last_load.lock().keys as usize);
        engine.persistence.jobs.lock().saves.is_scheduled |= outcome.is_ok() && !self.settings.save.is_empty();
        outcome.and(loaded.map_err(io::Error::other))
    }
}

impl Walker<'_, '_> {
    fn send(&mut self, image: &mut Image, format: Format, sink: &mut dyn Write) -> io::Result<()> {
        if format.omits_functions {
            image.libraries.clear();
        }
        let (replica, compress) = (format.identity, self.engine.settings.load().rdbcompression);
        let has_expiring_fields = image.snapshot.sizes.iter().any(|(_, size)| size.with_field_deadline > 0);
        // The header goes first. Readers go by the type of each value, so it only must not turn them away.
        let (version, options) = if format.is_screened || replica.flavor == Flavor::Ruddle {
            let latest = if has_expiring_fields { Version::VALKEY_9 } else { Version::COMMON };
            (formats::newest(replica).min(latest), formats::options_for(replica, compress))
        } else {
            let least = if image.libraries.is_empty() { Version::REDIS_6_2 } else { Version::REDIS_7_0 };
            let version = if has_expiring_fields { Version::REDIS_7_4 } else { least };
            (version, WriteOptions { compress, ..WriteOptions::default() })
        };
        rdb::write_stream(sink, version, options, |file| {
            self.write_head(image, file, Job::Sync);
            if !format.omits_keys {
                self.write_keys(&mut image.snapshot, file)?;
            }
            if format.is_screened && file.has_disputed_size() && !formats::knows_padding(replica) {
                return Err(io::Error::other(Unreadable));
            }
            Ok(())
        })
    }
}

impl Engine {
    /// Has the snapshot thread look whether a job is due.
    pub(crate) fn wake_jobs(&self) {
        let _jobs = self.persistence.jobs.lock();
        self.persistence.jobs_changed.notify_all();
    }

    /// The caller knows that the running job is a snapshot for replicas.
    pub(crate) fn cancel_sync(&self) {
        self.persistence.cancelled.store(true, std::sync::atomic::Ordering::Relaxed);
    }

    /// Where `INFO` looks for how many bytes of a load are done.
    pub(crate) fn loaded_bytes(&self) -> &std::sync::atomic::AtomicU64 {
        &self.persistence.progress.bytes_loaded
    }

    /// Leaves the files as the whole AOF of the old data, until a rewrite has put the new in their place.
    fn restart_aof(&self) {
        let aof = self.persistence.files.aof.lock();
        if aof.is_some() {
            self.cancel(&[Job::Rewrite]);
            self.turn_journal_off();
            self.persistence.journal.turn_on();
        }
    }
}
