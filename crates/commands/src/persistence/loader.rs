//! Filling the keyspace from the records of a snapshot and the commands of an AOF. The loader holds the token and every
//! shard throughout.

use std::time::Instant;

use ruddle_config::EventClasses;
use ruddle_keyspace::{DbIndex, Event, Expiry};
use ruddle_persist::FileError;
use ruddle_persist::aof::Replay;
use ruddle_persist::rdb::{Key, ReadOptions, Record};
use ruddle_resp::Reply;
use ruddle_script::{Collision, LoadError};
use ruddle_text::{quote, quote_user_data};
use ruddle_types::Entry;

use super::image::pause;
use super::info::Loaded;
use crate::Error;
use crate::engine::{Caller, Condition, Context};
use crate::table::flags::{READONLY, WRITE};
use crate::table::{Group, Spec, table};

/// Keys are added this many at a time, so that their cache misses overlap.
const BATCH: usize = 32;

/// How many of an AOF's commands that fail are logged.
const MOST_LOGGED_FAILURES: u64 = 10;

const LONGEST_SHOWN_NAME: usize = 100;

/// Errors that the server which logged a command cannot have given. Going on after one would drop data.
const NOT_UNDERSTOOD: [&str; 6] = [
    "ERR syntax error",
    "ERR unknown argument",
    "ERR Unsupported option",
    "ERR DUMP payload",
    "ERR Bad data format",
    "ERR string exceeds",
];

/// What to do with a key that exists already.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Duplicates {
    Refuse,
    Replace,
}

impl Context<'_> {
    /// Runs `read` with expiry, events and the log turned off.
    pub(super) fn load<T>(
        &mut self,
        total_len: u64,
        duplicates: Duplicates,
        keeps_expired: bool,
        read: impl FnOnce(&mut Loader, &ReadOptions) -> Result<T, FileError>,
    ) -> Result<T, FileError> {
        let (progress, start) = (&self.engine.persistence.progress, Instant::now());
        progress.begin_load(total_len);
        let options = super::read_options(&self.settings, self.engine.keyspace.extensions());
        self.db.lock_all();
        self.db.set_expiry(Expiry::Suspended);
        self.db.set_published(EventClasses::empty());
        let was_muted = self.db.mute_log(true);
        let (outcome, loaded) = self.nested(Caller::Replay, &mut Reply::default(), |cx| {
            let batch = Vec::with_capacity(BATCH);
            let mut loader = Loader { cx, duplicates, keeps_expired, batch, loaded: Loaded::default() };
            (read(&mut loader, &options), loader.loaded)
        });
        crate::recipes::finish_loading(self);
        self.db.mute_log(was_muted);
        self.db.set_expiry(Expiry::Enforced);
        self.reload_settings();
        *progress.last_load.lock() = loaded;
        if outcome.is_ok() {
            let Loaded { keys, expired, commands, .. } = loaded;
            let seconds = start.elapsed().as_secs_f64();
            tracing::info!(
                "DB loaded from disk: {seconds:.3} seconds, {keys} keys, {expired} expired, {commands} commands"
            );
        }
        outcome
    }
}

pub(super) struct Loader<'l, 'a> {
    cx: &'l mut Context<'a>,
    duplicates: Duplicates,
    pub keeps_expired: bool,
    /// Entries for the selected database.
    batch: Vec<Entry>,
    loaded: Loaded,
}

impl Loader<'_, '_> {
    fn database(&self, number: u64) -> Result<DbIndex, String> {
        let db = i64::try_from(number).ok().and_then(|number| self.cx.engine.keyspace.db(number));
        db.ok_or_else(|| format!("it uses database {number}, but `databases` is {}", self.cx.settings.databases))
    }

    #[inline]
    fn key(&mut self, Key { db, mut entry, usage }: Key) -> Result<(), String> {
        if db != u64::from(self.cx.db.db().0) {
            self.add_batch()?;
            self.cx.db.select(self.database(db)?);
        }
        if entry.is_exhausted() {
            tracing::warn!("Skipping the key {}, which is an empty collection", quote_user_data(entry.key()));
        } else if !self.keeps_expired && self.cx.db.has_expired(&entry) {
            self.loaded.expired += 1;
        } else {
            if let Some(usage) = usage {
                entry.set_access(super::usage::access_bits(usage, &self.cx.db));
            }
            self.batch.push(entry);
        }
        if self.batch.len() == BATCH { self.add_batch() } else { Ok(()) }
    }

    pub(super) fn add_batch(&mut self) -> Result<(), String> {
        self.cx.db.prefetch(self.batch.iter().map(Entry::key));
        let count = self.batch.len();
        for entry in self.batch.drain(..) {
            match self.cx.db.load(entry) {
                Ok(()) => {}
                Err(entry) if self.duplicates == Duplicates::Replace => self.cx.db.put(entry, Event::UNNAMED),
                Err(entry) => return Err(format!("the key {} is there twice", quote_user_data(entry.key()))),
            }
        }
        self.loaded.keys += count as u64;
        self.pace(count)
    }

    /// Follows `count` keys or commands.
    #[inline]
    fn pace(&self, count: usize) -> Result<(), String> {
        let engine = self.cx.engine;
        let is_stopping = || engine.conditions.holds(Condition::Stopping);
        if self.cx.settings.key_load_delay != 0 {
            (0..count).for_each(|_| pause(engine, |settings| settings.key_load_delay, is_stopping));
        }
        if is_stopping() { Err("the server is shutting down".into()) } else { Ok(()) }
    }
}

impl Replay for Loader<'_, '_> {
    fn begin_commands(&mut self) -> Result<(), String> {
        self.add_batch()?;
        self.cx.db.select(DbIndex(0));
        Ok(())
    }

    #[inline]
    fn record(&mut self, record: Record) -> Result<(), String> {
        match record {
            Record::Key(key) => self.key(key),
            Record::Library(source) => {
                let collision =
                    if self.duplicates == Duplicates::Replace { Collision::Replace } else { Collision::Refuse };
                self.cx.engine.load_libraries(&[source], collision).map_err(refused_library)
            }
            Record::Property { name, value } => {
                crate::recipes::read_property(self.cx, &name, &value);
                Ok(())
            }
            Record::DatabaseSize { .. } => Ok(()),
        }
    }

    /// As in Redis, most commands that fail are passed over: old servers logged some that failed for them too.
    fn command(&mut self, args: &[&[u8]]) -> Result<(), String> {
        let name = || shown_name(args);
        let Some(spec) = table().find(args) else {
            // Redis logs a renamed command under its new name.
            let mut real = args.to_vec();
            return match self.cx.engine.renames.find(&mut real) {
                Some(_) => self.command(&real),
                None => Err(format!("Ruddle does not know the command {}", name())),
            };
        };
        if !spec.accepts(args.len()) || !belongs_in_log(spec) {
            return Err(format!("an AOF cannot hold the command {} with {} arguments", name(), args.len() - 1));
        }
        if let Err(Error::Reply(text)) = (spec.handler)(self.cx, args) {
            if spec.name == "select" {
                return Err(format!(
                    "it uses database {}, but `databases` is {}",
                    quote(args[1]),
                    self.cx.settings.databases
                ));
            }
            if NOT_UNDERSTOOD.iter().any(|start| text.starts_with(start.as_bytes())) {
                return Err(format!("Ruddle cannot replay this {}: {}", name(), quote_user_data(&text)));
            }
            self.loaded.failures += 1;
            if self.loaded.failures <= MOST_LOGGED_FAILURES {
                tracing::warn!("The command {} in the AOF failed: {}", name(), quote_user_data(&text));
            }
        }
        self.cx.reply.truncate(0);
        self.loaded.commands += 1;
        self.pace(1)
    }

    fn comment(&mut self, line: &[u8]) {
        self.loaded.history.note(line, self.loaded.commands);
        let offset = line.strip_prefix(ruddle_keyspace::OFFSET_MARK.as_bytes()).and_then(ruddle_text::parse_i64);
        self.loaded.offset = offset.and_then(|offset| offset.try_into().ok()).or(self.loaded.offset);
    }
}

pub(super) fn refused_library(error: LoadError) -> String {
    match error.into() {
        Error::Reply(text) => format!("a function library was refused: {}", quote_user_data(&text)),
        Error::Wait(_) => unreachable!("loading a library waits for nothing"),
    }
}

pub(crate) fn belongs_in_log(spec: &Spec) -> bool {
    spec.flags.intersects(WRITE | READONLY)
        || spec.group == Group::Scripting
        || matches!(spec.name, "select" | "ping" | "publish" | "spublish")
}

/// The name of a logged command, for a message.
pub(crate) fn shown_name(args: &[&[u8]]) -> String {
    let name = &args[0][..args[0].len().min(LONGEST_SHOWN_NAME)];
    // In a damaged log, anything may stand in the place of a name.
    if table().command(name).is_some() { quote(name) } else { quote_user_data(name) }
}
