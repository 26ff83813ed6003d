//! Filling the keyspace from the records of a snapshot and the commands of an AOF.
//!
//! The loader holds the global lock and every shard throughout, and commits nothing. So listeners hear of the keys as
//! they come, while blocked clients are served only when the caller commits.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use ruddle_config::{EventClasses, PropagationErrors};
use ruddle_engine::server_prelude::*;
use ruddle_engine::table::Table;
use ruddle_keyspace::{DbIndex, Expiry, OFFSET_MARK};
use ruddle_persist::aof::Replay;
use ruddle_persist::rdb::{Key, ReadOptions, Record, formats};
use ruddle_resp::Reply;
use ruddle_script::{Collision, LoadError};
use ruddle_scripting::Scripting;
use ruddle_text::{parse_i64, quote, quote_user_data};
use ruddle_types::Entry;

use crate::image::pause;
use crate::info::Loaded;
use crate::{Durability, provenance, retry_respelt, usage};

/// An error has the reason why the load cannot go on.
type Outcome<T = ()> = std::result::Result<T, String>;

/// Keys are added this many at a time, so that their cache misses overlap.
const BATCH: usize = 32;

/// How many of an AOF's commands that fail are logged.
const MOST_LOGGED_FAILURES: u64 = 10;

const LONGEST_SHOWN_NAME: usize = 100;

/// What to do with a key that exists already.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Duplicates {
    Refuse,
    Replace,
}

#[derive(Clone, Copy)]
pub struct LoadOptions {
    /// [`Origin::Aof`] for any file of this server's, and [`Origin::Replication`] for a primary's snapshot.
    pub origin: Origin,
    /// In bytes, for the progress in `INFO`.
    pub total_len: u64,
    pub duplicates: Duplicates,
    pub keeps_expired: bool,
}

impl Durability {
    /// Runs `read` with expiry, events and the log turned off.
    pub(crate) fn load<T, E>(
        &self,
        cx: &mut ServerContext,
        options: LoadOptions,
        read: impl FnOnce(&mut Loader, &ReadOptions) -> std::result::Result<T, E>,
    ) -> std::result::Result<T, E> {
        let start = Instant::now();
        self.progress.begin_load(options.total_len);
        let read_options = formats::read_options(&cx.settings, self.engine.keyspace.extensions());
        cx.db.lock_all();
        cx.db.set_expiry(Expiry::Suspended);
        cx.db.set_published(EventClasses::empty());
        let was_muted = cx.db.mute_log(true);
        // The rights of a user who asks for a load must not decide which commands are replayed.
        let account = std::mem::replace(&mut cx.session.account, self.engine.internal_session().account);
        let (outcome, loaded) = cx.nested(options.origin, &mut Reply::default(), |cx| {
            cx.announce_changes();
            let (scripting, batch) = (&*self.scripting, Vec::with_capacity(BATCH));
            let mut loader = Loader { cx, scripting, options, batch, loaded: Loaded::default() };
            let (outcome, loaded) = (read(&mut loader, &read_options), loader.loaded);
            self.finish_stored_states(cx);
            (outcome, loaded)
        });
        cx.session.account = account;
        cx.db.mute_log(was_muted);
        leave_unlogged(cx);
        cx.db.set_expiry(Expiry::Enforced);
        cx.reload_settings();
        *self.progress.last_load.lock() = loaded;
        if outcome.is_ok() {
            let Loaded { keys, expired, commands, .. } = loaded;
            let seconds = start.elapsed().as_secs_f64();
            tracing::info!(
                "DB loaded from disk: {seconds:.3} seconds, {keys} keys, {expired} expired, {commands} commands"
            );
        }
        outcome
    }

    pub(crate) fn finish_stored_states(&self, cx: &mut ServerContext) {
        for state in self.engine.stored_states() {
            state.finish_loading(cx);
        }
        cx.announce_changes();
    }
}

/// Keeps the changes that were counted so far from putting the running command, or a later one, into the log.
pub fn leave_unlogged(cx: &mut ServerContext) {
    let was_muted = cx.db.mute_log(true);
    cx.db.log_if_needed(&[]);
    cx.db.mute_log(was_muted);
}

pub struct Loader<'l, 'e> {
    cx: &'l mut ServerContext<'e>,
    scripting: &'l Scripting,
    pub options: LoadOptions,
    /// Entries for the selected database.
    batch: Vec<Entry>,
    loaded: Loaded,
}

impl Loader<'_, '_> {
    fn database(&self, number: u64) -> Outcome<DbIndex> {
        let db = i64::try_from(number).ok().and_then(|number| self.cx.engine.keyspace.db(number));
        db.ok_or_else(|| format!("it uses database {number}, but `databases` is {}", self.cx.settings.databases))
    }

    #[inline]
    fn key(&mut self, Key { db, mut entry, usage }: Key) -> Outcome {
        if db != u64::from(self.cx.db.db().0) {
            self.add_batch()?;
            self.cx.db.select(self.database(db)?);
        }
        if entry.is_exhausted() {
            tracing::warn!("Skipping the key {}, which is an empty collection", quote_user_data(entry.key()));
        } else if !self.options.keeps_expired && self.cx.db.has_expired(&entry) {
            self.loaded.expired += 1;
        } else {
            if let Some(usage) = usage {
                entry.set_access(usage::access_bits(usage, &self.cx.db));
            }
            self.batch.push(entry);
        }
        if self.batch.len() == BATCH { self.add_batch() } else { Ok(()) }
    }

    pub fn add_batch(&mut self) -> Outcome {
        self.cx.db.prefetch(self.batch.iter().map(Entry::key));
        let count = self.batch.len();
        for entry in self.batch.drain(..) {
            match self.cx.db.load(entry) {
                Ok(()) => {}
                Err(entry) if self.options.duplicates == Duplicates::Replace => self.cx.db.put(entry, Event::UNNAMED),
                Err(entry) => return Err(format!("the key {} is there twice", quote_user_data(entry.key()))),
            }
        }
        self.cx.announce_changes();
        self.loaded.keys += count as u64;
        self.pace(count)
    }

    /// Follows `count` keys or commands.
    #[inline]
    fn pace(&self, count: usize) -> Outcome {
        let engine = self.cx.engine;
        let is_stopping = || engine.conditions.holds(Condition::Stopping);
        if self.cx.settings.key_load_delay != 0 {
            for _ in 0..count {
                pause(engine, |settings| settings.key_load_delay, is_stopping);
            }
        }
        if is_stopping() { Err("the server is shutting down".into()) } else { Ok(()) }
    }

    /// As in Redis, most commands that fail are passed over: old servers logged some that failed for them too. But the
    /// server that logged a command has understood it, and going on without it would drop data.
    #[cold]
    fn note_failure(&mut self, spec: &Spec, args: Args, error: Error) -> Outcome {
        let Error::Reply(kind, text) = error else { unreachable!("the loader holds every lock") };
        let (name, text) = (shown_name(self.cx.engine.table, args), quote_user_data(&text));
        let policy = self.cx.settings.propagation_error_behavior;
        let stops = match kind {
            ErrorKind::Internal => true,
            ErrorKind::NotUnderstood => policy != PropagationErrors::StopNothing,
            _ => policy == PropagationErrors::StopAll,
        };
        match kind {
            ErrorKind::NotUnderstood if !spec.accepts(args.len()) || !spec.belongs_in_log() => {
                Err(format!("an AOF cannot hold the command {name} with {} arguments", args.len() - 1))
            }
            ErrorKind::NoSuchDatabase => {
                let database = if let [_, number] = args { quote(number) } else { format!("that this {name} names") };
                Err(format!("it uses database {database}, but `databases` is {}", self.cx.settings.databases))
            }
            _ if stops => Err(format!("Ruddle cannot replay this {name}: {text}")),
            _ => {
                self.loaded.failures += 1;
                if self.loaded.failures <= MOST_LOGGED_FAILURES {
                    tracing::warn!("The command {name} in the AOF failed: {text}");
                }
                Ok(())
            }
        }
    }
}

impl Replay for Loader<'_, '_> {
    fn begin_commands(&mut self) -> Outcome {
        self.add_batch()?;
        self.cx.db.select(DbIndex(0));
        Ok(())
    }

    #[inline]
    fn record(&mut self, record: Record) -> Outcome {
        match record {
            Record::Key(key) => self.key(key),
            Record::Library(source) => {
                let collision = match self.options.duplicates {
                    Duplicates::Replace => Collision::Replace,
                    Duplicates::Refuse => Collision::Refuse,
                };
                self.scripting.load_libraries(&[source], collision).map_err(refused_library)
            }
            Record::Property { name, value } => {
                if let Some(is_foreign) = provenance::is_history_foreign(&name) {
                    self.cx.engine.is_history_foreign.store(is_foreign, Relaxed);
                }
                for state in self.cx.engine.stored_states() {
                    state.read_property(self.cx, &name, &value)?;
                }
                Ok(())
            }
            Record::DatabaseSize { .. } => Ok(()),
        }
    }

    fn command(&mut self, args: &[&[u8]]) -> Outcome {
        let engine = self.cx.engine;
        let Some(spec) = engine.table.find(args) else {
            // Redis logs a renamed command under its new name.
            let mut real = args.to_vec();
            return match engine.renames.find(&mut real) {
                Some(_) => self.command(&real),
                None => Err(format!("Ruddle does not know the command {}", shown_name(engine.table, args))),
            };
        };
        if let Err(error) = self.cx.execute(spec, args, None).or_else(|error| retry_respelt(self.cx, args, error)) {
            self.note_failure(spec, args, error)?;
        }
        self.cx.reply.truncate(0);
        self.cx.announce_changes();
        self.loaded.commands += 1;
        self.pace(1)
    }

    fn comment(&mut self, line: &[u8]) {
        self.loaded.history.note(line, self.loaded.commands);
        let offset = line.strip_prefix(OFFSET_MARK.as_bytes()).and_then(parse_i64);
        self.loaded.offset = offset.and_then(|offset| offset.try_into().ok()).or(self.loaded.offset);
    }
}

pub fn refused_library(error: LoadError) -> String {
    format!("a function library was refused: {}", quote_user_data(format!("ERR {error}").as_bytes()))
}

/// The name of a logged command, for a message.
pub fn shown_name(table: &Table, args: Args) -> String {
    let name = &args[0][..args[0].len().min(LONGEST_SHOWN_NAME)];
    // In a damaged log, anything may stand in the place of a name.
    if table.command(name).is_some() { quote(name) } else { quote_user_data(name) }
}
