//! A full sync's use of snapshots: the walk on the primary, and replacing the data on the replica.

use std::io::{self, Write};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use ruddle_engine::{Origin, ServerContext};
use ruddle_keyspace::{EntryNumber, Free};
use ruddle_persist::FileError;
use ruddle_persist::aof::Replay;
use ruddle_persist::rdb::{self, Record, Version, WriteOptions, formats};
use ruddle_script::Collision;
use ruddle_topology::replication::{Flavor, Format, Identity};
use ruddle_types::extension::LoadedBy;

use crate::formats::obstacle;
use crate::image::{Image, ImageWriter, Runs, begin_snapshot};
use crate::jobs::{Job, release_all_locks};
use crate::loader::{Duplicates, LoadOptions, leave_unlogged, refused_library};
use crate::{Bookmark, Durability};

const DISPUTED_SIZE: &str =
    "a stream has a string of a length that releases pack differently; its own release must be known for that";

#[derive(Debug)]
pub enum SendError {
    Io(io::Error),
    /// The walk has found something that the replica cannot load, and has broken the snapshot off before its end.
    Unreadable(&'static str),
}

/// A snapshot for replicas. The global lock and all shards are held from its instant until it is written.
pub struct ReplicaSnapshot<'a, 'e> {
    durability: &'a Durability,
    cx: &'a mut ServerContext<'e>,
    image: Image,
}

impl ReplicaSnapshot<'_, '_> {
    /// Why a replica cannot load it.
    pub fn obstacle(&self, replica: Identity) -> Option<String> {
        obstacle(replica, &self.image.snapshot.sizes, &self.image.libraries, self.cx.engine.keyspace.extensions())
    }

    /// None of it may leave the process before this entry is released.
    pub fn last_entry(&self) -> EntryNumber {
        self.image.snapshot.last_entry
    }

    /// Releases the locks, and walks the keyspace. It can be done once.
    pub fn write(&mut self, format: Format, bookmark: Bookmark, sink: &mut dyn Write) -> Result<(), SendError> {
        release_all_locks(self.cx);
        let image = &mut self.image;
        image.bookmark = Some(bookmark);
        if format.omits_functions {
            image.libraries.clear();
        }
        let (version, options) = choose_version(image, format, self.cx.settings.rdbcompression);
        let mut writer = ImageWriter { durability: self.durability, txn: &mut self.cx.db, runs: Runs::AsJob };
        let mut is_unreadable = false;
        let written = rdb::write_stream(sink, version, options, |file| {
            writer.write_head(image, file, Job::Sync);
            if !format.omits_keys {
                writer.write_keys(&mut image.snapshot, file)?;
            }
            is_unreadable = format.is_screened && file.has_disputed_size() && !formats::knows_padding(format.identity);
            if is_unreadable { Err(io::Error::other(DISPUTED_SIZE)) } else { writer.check_cancellation() }
        });
        written.map_err(|error| if is_unreadable { SendError::Unreadable(DISPUTED_SIZE) } else { SendError::Io(error) })
    }
}

/// The header goes first. Readers go by the type of each value, so its version only must not turn them away.
fn choose_version(image: &Image, format: Format, compress: bool) -> (Version, WriteOptions) {
    let replica = format.identity;
    let has_expiring_fields = image.snapshot.sizes.iter().any(|(_, size)| size.with_field_deadline > 0);
    let has_arrays = image.snapshot.sizes.iter().any(|(_, size)| size.has(LoadedBy::Redis88));
    if format.is_screened || replica.flavor == Flavor::Ruddle {
        let latest = if has_expiring_fields || has_arrays { Version::VALKEY_9 } else { Version::COMMON };
        (formats::newest(replica).min(latest), formats::options_for(replica, compress))
    } else {
        let least = if image.libraries.is_empty() { Version::REDIS_6_2 } else { Version::REDIS_7_0 };
        let version = if has_expiring_fields { Version::REDIS_7_4 } else { least };
        let version = if has_arrays { Version::REDIS_8_8 } else { version };
        (version, WriteOptions { compress, ..WriteOptions::default() })
    }
}

impl Durability {
    /// Why a replica could not load a snapshot of the data as it is now.
    pub fn snapshot_obstacle(&self, replica: Identity) -> Option<String> {
        let keyspace = &self.engine.keyspace;
        let sizes: Vec<_> = keyspace.dbs().map(|db| (db, keyspace.census(db))).collect();
        obstacle(replica, &sizes, &self.scripting.library_sources(), keyspace.extensions())
    }

    pub(crate) fn sync_in_background(&self, cx: &mut ServerContext) -> Result<(), FileError> {
        let Some(replication) = self.replication() else { return Ok(()) };
        self.take_turn(cx)?;
        cx.reload_settings();
        let image = Image::with_snapshot(self, begin_snapshot(cx), Job::Sync);
        let mut snapshot = ReplicaSnapshot { durability: self, image, cx };
        let outcome = replication.send_snapshot(&mut snapshot);
        let image = snapshot.image;
        release_all_locks(cx);
        ImageWriter { durability: self, txn: &mut cx.db, runs: Runs::AsJob }.finish(image);
        outcome.map_err(FileError::io(&cx.settings.dir))
    }

    /// The caller knows that the running job is a snapshot for replicas. It takes no lock.
    pub fn cancel_sync(&self) {
        self.is_cancelled.store(true, Relaxed);
    }

    /// Where `INFO` looks for how many bytes of a load are done.
    pub fn loaded_bytes(&self) -> &AtomicU64 {
        &self.progress.bytes_loaded
    }

    /// Replaces all data with `libraries` and the keys that `read` gives. The transaction holds the global lock.
    ///
    /// If the libraries are refused, nothing has changed and `read` is not called. After any other error there are no
    /// keys, since half of a snapshot is neither the old data nor the new.
    pub fn replace_all(
        &self,
        cx: &mut ServerContext,
        libraries: &[Vec<u8>],
        total_len: u64,
        read: impl FnOnce(&mut dyn FnMut(Record) -> Result<(), String>) -> io::Result<()>,
    ) -> io::Result<()> {
        cx.db.lock_all();
        let loaded = self.scripting.load_libraries(libraries, Collision::Flush);
        loaded.map_err(|error| io::Error::new(io::ErrorKind::Unsupported, refused_library(error)))?;
        self.restart_aof();
        cx.db.flush(None, Free::BeforeReturning);
        let options = LoadOptions {
            origin: Origin::Replication,
            total_len,
            duplicates: Duplicates::Replace,
            keeps_expired: true,
        };
        let outcome = self.load(cx, options, |loader, _| {
            loader.begin_commands().map_err(io::Error::other)?;
            read(&mut |record| if matches!(record, Record::Library(_)) { Ok(()) } else { loader.record(record) })?;
            loader.add_batch().map_err(io::Error::other)
        });
        cx.db.count_writes(self.progress.last_load.lock().keys as usize);
        if outcome.is_err() {
            cx.db.flush(None, Free::BeforeReturning);
        }
        leave_unlogged(cx);
        self.jobs.lock().saves.is_scheduled |= outcome.is_ok() && !cx.settings.save.is_empty();
        outcome
    }
}
