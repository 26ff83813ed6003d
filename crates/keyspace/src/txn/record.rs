//! The record of what a transaction has done.

use ruddle_config::EventClasses;
use ruddle_types::{Entry, UnixMs};

use super::Expiry;
use super::undo::Undo;
use crate::counters::ThreadCounters;
use crate::log::LogEntry;
use crate::reclaim::{LARGEST_INLINE_EFFORT, SIZE_SAMPLES};
use crate::shard::Shard;
use crate::{
    Change, ChangeKind, DbIndex, EntryNumber, Event, KeyChange, Keyspace, Readers, ReadyKey, Tracking, access,
};

pub(super) struct Record<'k> {
    pub keyspace: &'k Keyspace,
    pub counters: &'k ThreadCounters,
    pub db: DbIndex,
    pub now: UnixMs,
    /// How far the running command is ahead of `now`. See [`Txn::catch_up_with`](super::Txn::catch_up_with).
    pub lateness_ms: i64,
    pub seen: EntryNumber,
    pub undo: Option<Box<Undo>>,
    pub expiry: Expiry,
    pub touching: bool,
    pub tracking: Tracking,
    pub published: EventClasses,
    /// Whether a locked shard has listeners.
    pub listened: bool,
    pub changes: Vec<Change>,
    /// Keys that changed and have waiters, in order of change.
    pub ready: Vec<ReadyKey>,
    pub log_entry: LogEntry,
    /// Whether log entries are kept back, as during a replay.
    pub muted: bool,
    /// Who is told of commands. A script may leave readers out.
    pub propagation: Readers,
    /// Elements changed by commands, not by expiry, since the `Txn` was made.
    pub writes: u64,
    /// The value of `writes` when a command was last logged.
    pub logged_writes: u64,
    /// The value of `writes` at the last commit.
    pub committed_writes: u64,
}

impl<'k> Record<'k> {
    #[inline(always)]
    pub fn new(keyspace: &'k Keyspace, db: DbIndex) -> Self {
        Self {
            keyspace,
            counters: keyspace.thread_counters(),
            db,
            now: keyspace.clock.now(),
            lateness_ms: 0,
            seen: keyspace.log().released(),
            undo: None,
            expiry: Expiry::Enforced,
            touching: true,
            tracking: Tracking::LastUse,
            published: EventClasses::empty(),
            listened: false,
            changes: Vec::new(),
            ready: Vec::new(),
            log_entry: LogEntry::default(),
            muted: false,
            propagation: Readers::all(),
            writes: 0,
            logged_writes: 0,
            committed_writes: 0,
        }
    }

    #[cold]
    pub fn refresh_time(&mut self) {
        self.now = self.keyspace.clock.now();
    }

    /// Begins the transaction's work in a shard that was just locked.
    #[inline(always)]
    pub fn enter(&mut self, shard: &mut Shard, now: UnixMs) {
        shard.now = now;
        shard.last_writes.begin_transaction();
        self.listened |= shard.listeners.is_some();
    }

    /// Whether anybody could care about changes and events. Mostly nobody does, and then this check is their only cost.
    #[inline]
    pub fn is_observed(&self) -> bool {
        self.listened || !self.published.is_empty()
    }

    #[inline]
    pub fn count_writes(&mut self, elements: usize) {
        self.writes += elements as u64;
        self.counters.totals.changes.add(elements as i64);
    }

    /// Notes that `key` has changed.
    #[inline]
    pub fn modified(&mut self, key: &[u8], event: Event) {
        if self.is_observed() {
            self.push(key, event, ChangeKind::Modified);
        }
    }

    /// Notes an event that is no change, or accompanies one.
    #[inline]
    pub fn announce(&mut self, key: &[u8], event: Event) {
        if self.published.intersects(event.class) {
            self.push(key, event, ChangeKind::EventOnly);
        }
    }

    /// Notes a change that only listeners to all keys hear of.
    #[inline]
    pub fn note_unnamed(&mut self, key: &[u8], kind: ChangeKind) {
        if self.listened {
            self.push(key, Event::UNNAMED, kind);
        }
    }

    /// Notes a change to whole databases.
    pub fn note_whole(&mut self, change: Change) {
        self.changes.push(change);
        if let Some(undo) = &mut self.undo {
            undo.give_up();
        }
    }

    #[cold]
    fn push(&mut self, key: &[u8], event: Event, kind: ChangeKind) {
        self.changes.push(Change::Key(KeyChange { db: self.db, key: key.into(), kind, event, fields: Vec::new() }));
    }

    /// Names the hash fields that the change just noted concerns.
    pub fn add_fields(&mut self, fields: impl IntoIterator<Item: AsRef<[u8]>>) {
        if self.published.intersects(EventClasses::SUBKEY_CHANNELS)
            && let Some(Change::Key(change)) = self.changes.last_mut()
        {
            change.fields.extend(fields.into_iter().map(|field| field.as_ref().into()));
        }
    }

    /// Notes a use of the entry. It is written only if its access bits change, which keeps its cache line clean.
    #[inline(always)]
    pub fn touch(&self, entry: &mut Entry) {
        let access = match self.tracking {
            Tracking::LastUse => access::second(self.now),
            other => other.used(entry.access(), self.now),
        };
        if self.touching && entry.access() != access {
            entry.set_access(access);
        }
    }

    #[inline(always)]
    pub fn count_lookup(&mut self, key: &[u8], found: bool) {
        if found {
            self.counters.totals.hits.add(1);
        } else {
            self.counters.totals.misses.add(1);
            self.announce(key, Event::KEY_MISS);
        }
    }

    #[inline]
    pub fn is_logging(&self) -> bool {
        !self.keyspace.log().readers().is_empty()
    }

    /// Logs something that happened by itself, such as an expiry.
    #[inline]
    pub fn log_effect(&mut self, command: &[impl AsRef<[u8]>]) {
        self.log_for(Readers::all(), command);
    }

    #[inline]
    pub fn log_for(&mut self, wanted: Readers, command: &[impl AsRef<[u8]>]) {
        let readers = self.keyspace.log().readers();
        if wanted.intersects(readers) {
            self.log_entry.push(self.db, command, wanted, readers);
        }
    }

    /// Frees an entry, in the background if it is large.
    #[inline]
    pub fn discard(&self, entry: Entry) {
        if entry.free_effort() > LARGEST_INLINE_EFFORT {
            let bytes = entry.heap_size(SIZE_SAMPLES);
            self.keyspace.reclaimer.free(Box::new(entry), 1, bytes);
        }
    }
}
