//! A replica's full sync. The old data stays until all of the snapshot has arrived and proved sound.
//!
//! Meanwhile the snapshot is kept in one of two ways. As keys in memory, it is parsed once but needs room beside the
//! old data. As a file without a name, it is checked on its way there and parsed again once the old data has gone.
//!
//! Old data that the primary may lack goes into a side file first. If that fails, so does the sync.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use ruddle_config::DisklessLoad;
use ruddle_durability::{BookmarkReader, ReplicationHooks};
use ruddle_engine::stats::{Report, Value};
use ruddle_engine::{Condition, ServerContext};
use ruddle_keyspace::DbIndex;
use ruddle_persist::rdb::formats::read_options;
use ruddle_persist::rdb::{self, Key, Record};
use ruddle_persist::side::Reason;
use ruddle_persist::storage::Counted;
use ruddle_persist::{Input, Problem};
use ruddle_topology::replication::{Payload, Position};

use crate::link::PrimaryConnection;
use crate::{Replication, State};

/// Between the newlines that tell the primary that a replica which is loading is alive.
const KEEP_ALIVE: Duration = Duration::from_millis(500);

/// The clock is read after so many keys.
const KEYS_PER_CLOCK_READ: usize = 64;

/// Keys in memory are kept in lists of this length, which are freed one by one as they are loaded.
const BLOCK: usize = 1 << 16;

/// How far the snapshot has come.
#[derive(Default)]
pub struct Download {
    total: Option<u64>,
    received: u64,
    /// Whether it is being parsed while the old data is served.
    pub is_aside: bool,
}

impl Download {
    pub fn report(&self, report: &mut Report) {
        let total = self.total.map_or(-1, |total| total as i64);
        report.field("master_sync_total_bytes", total);
        report.field("master_sync_read_bytes", self.received);
        report.field("master_sync_left_bytes", if total < 0 { -1 } else { total - self.received as i64 });
        let share = self.total.map_or(0.0, |total| self.received as f64 / total.max(1) as f64);
        report.field("master_sync_perc", Value::Decimal(100.0 * share, 2));
    }
}

impl Replication {
    /// Whether a primary that stands at `primary` has had every write that is here. The caller holds all shards.
    fn is_merely_behind(&self, primary: Position) -> bool {
        let Some(own) = self.data_position() else { return false };
        // A history that has not gone on since it branched is still the one that it branched off.
        let fork = self.with_state(|state, _| state.machine.history().fork).filter(|fork| fork.offset == own.offset);
        own.offset <= primary.offset && [Some(own), fork].iter().flatten().any(|name| name.id == primary.id)
    }

    /// The old data has gone, to make room for a snapshot. The caller holds the global lock and all shards.
    fn note_data_dropped(&self) {
        self.engine.conditions.clear(Condition::Inconsistent);
        self.durability.provenance().note_full_sync();
        self.with_state(|state, _| {
            state.machine.forget_history();
            // From here on it has no data of its primary's to be elected with.
            if let Some(link) = &mut state.machine.follower {
                link.down_since_ms = None;
            }
        });
    }
}

/// The snapshot's bytes as they arrive.
struct Source<'w, 'e> {
    primary: &'w mut PrimaryConnection<'e>,
    payload: Payload,
    copy: Option<File>,
    len: u64,
    kept_alive: Instant,
}

impl Source<'_, '_> {
    /// The primary may have sent everything long ago, and be counting the seconds. If it has gone, the snapshot is
    /// still worth loading.
    fn keep_alive(&mut self) {
        if self.kept_alive.elapsed() > KEEP_ALIVE {
            self.kept_alive = Instant::now();
            _ = self.primary.send(b"\n");
        }
    }

    /// Keeps the old data, unless the primary at `position` has had all of it. Afterwards `cx` holds every shard.
    fn keep_old_data(&mut self, cx: &mut ServerContext, position: Position) -> io::Result<()> {
        let replication = self.primary.replication;
        cx.db.lock_all();
        // The primary's word is only about the stream, so the data must have nothing else.
        if self.primary.is_intact && replication.data_position().is_some() || replication.is_merely_behind(position) {
            return Ok(());
        }
        // Writing the file may take longer than the primary waits for a sign of life.
        std::thread::scope(|scope| {
            let (_working, done) = mpsc::channel::<()>();
            std::thread::Builder::new().name("keep-alive".into()).spawn_scoped(scope, move || {
                while done.recv_timeout(KEEP_ALIVE) == Err(RecvTimeoutError::Timeout) {
                    _ = self.primary.send(b"\n").and_then(|()| self.primary.check(true));
                }
            })?;
            replication.durability.keep_all_data(cx, "the data that a full sync replaces", Reason::Resync)
        })
    }
}

impl Read for Source<'_, '_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let mut input = self.primary.unread();
            let (before, taken) = (input.len(), self.payload.take(&mut input, buffer.len()));
            let len = taken.len();
            buffer[..len].copy_from_slice(taken);
            self.primary.consume(before - input.len());
            if len > 0 || self.payload.is_over() {
                self.copy.as_mut().map_or(Ok(()), |copy| copy.write_all(&buffer[..len]))?;
                self.len += len as u64;
                self.primary.attempt.with_state(|state, _| state.download.received = self.len)?;
                self.keep_alive();
                return Ok(len);
            }
            self.primary.receive()?;
        }
    }
}

/// What is kept in memory of a snapshot that has been read to its end.
#[derive(Default)]
struct Contents {
    libraries: Vec<Vec<u8>>,
    bookmark: BookmarkReader,
    properties: Vec<Record>,
    keys: Vec<Vec<Key>>,
}

impl Contents {
    fn read(source: &mut Source) -> io::Result<Self> {
        let (engine, keeps_keys, mut contents) =
            (&source.primary.replication.engine, source.copy.is_none(), Self::default());
        let settings = engine.settings.load_full();
        let options = read_options(&settings, engine.keyspace.extensions());
        let read = rdb::read_file(&mut Input::from_stream(source), &options, |record| {
            contents.bookmark.note(&record);
            match record {
                Record::Key(Key { db, .. }) if db >= settings.databases.into() => {
                    return Err(format!("it uses database {db}, but `databases` is {}", settings.databases));
                }
                Record::Key(key) if keeps_keys => match contents.keys.last_mut() {
                    Some(block) if block.len() < BLOCK => block.push(key),
                    _ => contents.keys.push(vec![key]),
                },
                Record::Property { .. } if keeps_keys => contents.properties.push(record),
                Record::Library(source) => contents.libraries.push(source),
                _ => {}
            }
            Ok(())
        });
        if let Err(damage) = read {
            let reason = format!("the primary's snapshot is of no use, {damage}");
            // The next would be no better, and each costs the primary dearly.
            if matches!(damage.problem, Problem::Unsupported(_) | Problem::Refused(_)) {
                source.primary.attempt.with_state(|state, now_ms| state.stop_link(&reason, now_ms))?;
            }
            return Err(io::Error::other(reason));
        }
        io::copy(source, &mut io::sink())?;
        Ok(contents)
    }
}

impl PrimaryConnection<'_> {
    /// Replaces the data. `go_up` is called in the same step in which the state learns of that.
    pub fn receive_snapshot<T>(
        &mut self,
        position: Position,
        payload: Payload,
        go_up: impl FnOnce(&mut State) -> T,
    ) -> io::Result<T> {
        let (replication, attempt) = (self.replication, self.attempt);
        let Replication { engine, durability, .. } = replication;
        let settings = engine.settings.load_full();
        let is_aside = settings.repl_diskless_load == DisklessLoad::SwapDb;
        let has_keys = engine.keyspace.dbs().any(|db| engine.keyspace.census(db).keys > 0);
        let make_copy = || {
            durability.storage().restore_folder(&settings.dir)?;
            tempfile::tempfile_in(&settings.dir)
        };
        let copy = (has_keys && !is_aside).then(make_copy).transpose();
        let copy = copy.map_err(|error| io::Error::other(format!("no file can take its snapshot: {error}")))?;
        let total = if let Payload::Counted(total) = payload { Some(total) } else { None };
        attempt.with_state(|state, _| state.download = Download { total, received: 0, is_aside })?;
        let mut source = Source { primary: self, payload, copy, len: 0, kept_alive: Instant::now() };
        // While the disk refuses the side file, each attempt would download the whole snapshot in vain.
        if durability.has_side_file_failed() {
            engine.with_global_lock(|cx| source.keep_old_data(cx, position))?;
        }
        let Contents { libraries, bookmark, properties, keys } = Contents::read(&mut source)?;

        engine.with_global_lock(|cx| {
            cx.reload_settings();
            source.primary.check(true)?;
            source.keep_old_data(cx, position)?;
            source.primary.check(true)?;
            tracing::info!("MASTER <-> REPLICA sync: Loading DB in memory");
            // With `swapdb`, clients wait the short while that it takes to put parsed keys in place.
            if !is_aside {
                durability.begin_loading();
            }
            let loaded = durability.replace_all(cx, &libraries, source.len, |add| {
                replication.note_data_dropped();
                properties.into_iter().try_for_each(&mut *add).map_err(io::Error::other)?;
                source.load(keys, add)
            });
            if let Err(error) = durability.end_loading() {
                tracing::warn!("Cannot start the AOF: {error}");
            }
            if let Some(error) = loaded.as_ref().err().filter(|error| error.kind() == io::ErrorKind::Unsupported) {
                let reason = format!("the primary's snapshot is of no use, {error}");
                attempt.with_state(|state, now_ms| state.stop_link(&reason, now_ms))?;
            }
            loaded?;
            tracing::info!("MASTER <-> REPLICA sync: Finished with success");
            attempt.with_state(|state, now_ms| {
                state.machine.adopt(position, now_ms);
                state.stream_db = bookmark.db(&engine.keyspace).unwrap_or(DbIndex(0));
                go_up(state)
            })
        })
    }
}

impl Source<'_, '_> {
    /// Gives each key to `add`, from the file if there is one.
    fn load(&mut self, keys: Vec<Vec<Key>>, add: &mut dyn FnMut(Record) -> Result<(), String>) -> io::Result<()> {
        let Replication { engine, durability, .. } = self.primary.replication;
        let (copy, mut count) = (self.copy.take(), 0);
        let mut add = |record| {
            count += 1;
            if count % KEYS_PER_CLOCK_READ == 0 {
                self.keep_alive();
            }
            add(record)
        };
        let Some(mut file) = copy else {
            return keys.into_iter().flatten().try_for_each(|key| add(Record::Key(key))).map_err(io::Error::other);
        };
        file.rewind()?;
        let mut file = Counted { source: Box::new(file), count: durability.loaded_bytes() };
        let options = read_options(&engine.settings.load(), engine.keyspace.extensions());
        rdb::read_file(&mut Input::from_stream(&mut file), &options, add).map(|_| ()).map_err(io::Error::other)
    }
}
