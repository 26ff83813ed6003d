//! Finding keys for a viewer.

use ruddle_engine::server_prelude::*;
use ruddle_keyspace::{DbIndex, Txn};
use ruddle_text::Glob;
use ruddle_types::excerpt::Clipped;
use ruddle_types::{Entry, Kind, UnixMs};

use super::value::{Preview, length, preview, reading_request};
use super::{Viewer, check_member_data};

/// How many keys one step looks at, and so about the most that it finds.
pub(super) const STEP: usize = 100;

/// As `MEMORY USAGE` gives it by default.
pub(super) fn memory_usage(entry: &Entry) -> usize {
    const SAMPLES: usize = 5;
    entry.heap_size(SAMPLES) + size_of_val(entry)
}

pub struct KeyFacts {
    pub name: Clipped,
    pub kind: Kind,
    /// Each of these is missing if the user may not ask for it.
    pub length: Option<usize>,
    pub bytes: Option<usize>,
    /// -1 for a key that does not expire.
    pub ttl_ms: Option<i64>,
}

pub struct Search<'a> {
    pub db: i64,
    pub pattern: &'a [u8],
    /// Keys that are found whether or not they match the pattern.
    pub names: &'a [Vec<u8>],
    pub kind: Option<&'a str>,
    /// As that of `SCAN`.
    pub cursor: u64,
}

impl Viewer<'_> {
    /// Works in a database, if the user may and the server's state allows `request`.
    pub(super) fn in_db<T>(
        &mut self,
        db: i64,
        request: Args,
        work: impl FnOnce(&Self, &mut Txn) -> Result<T>,
    ) -> Result<T> {
        if db != 0 {
            self.permit(&[b"select", db.to_string().as_bytes()])?;
        }
        let spec = self.permit(request)?;
        let db: DbIndex = self.engine.keyspace.db(db).ok_or(Error::NO_SUCH_DB)?;
        self.engine.conditions.admit(spec)?;
        check_member_data(self.engine)?;
        let (outcome, seen) = self.engine.with_context(&mut self.engine.internal_session(), |cx| {
            cx.db.select(db);
            (work(self, &mut cx.db), cx.db.seen())
        });
        self.seen = self.seen.max(seen);
        outcome
    }

    /// Unlike `SCAN`, this does not even name a key that the user has no right to.
    fn facts(&self, entry: &Entry, now: UnixMs) -> Option<KeyFacts> {
        let key = entry.key();
        let may = |request: Args| self.permit(request).is_ok();
        may(&[b"type", key]).then(|| KeyFacts {
            name: Clipped::name(key),
            kind: entry.kind(),
            length: may(&reading_request(entry)).then(|| length(entry)),
            bytes: may(&[b"memory", b"usage", key]).then(|| memory_usage(entry)),
            ttl_ms: may(&[b"pttl", key]).then(|| entry.deadline().map_or(-1, |deadline| deadline.0 - now.0)),
        })
    }

    /// Takes one short step of a search. The cursor is 0 again at its end.
    pub fn search(&mut self, search: &mut Search, found: &mut Vec<KeyFacts>) -> Result {
        let pattern = Glob::new(search.pattern);
        search.cursor = self.in_db(search.db, &[b"scan", b"0"], |viewer, txn| {
            let now = txn.now();
            Ok(txn.scan(search.cursor, STEP, None, |entry| {
                let is_of_kind = search.kind.is_none_or(|name| name == entry.kind().name());
                let is_named = || search.names.iter().any(|name| name == entry.key());
                if is_of_kind && (pattern.matches_everything() || pattern.matches(entry.key()) || is_named()) {
                    found.extend(viewer.facts(entry, now));
                }
            })?)
        })?;
        Ok(())
    }

    /// Gives `view` a key, if it exists.
    fn with_key<T>(&mut self, db: i64, key: &[u8], view: fn(&Self, &Entry, UnixMs) -> Option<T>) -> Result<Option<T>> {
        self.in_db(db, &[b"type", key], |viewer, txn| {
            txn.lock_shard_of(key)?;
            txn.see_key(key);
            let now = txn.now();
            let entry = txn.peek::<Entry>(key)?.filter(|entry| !entry.deadline().is_some_and(|at| at.is_past(now)));
            Ok(entry.and_then(|entry| view(viewer, entry, now)))
        })
    }

    pub fn facts_of(&mut self, db: i64, key: &[u8]) -> Result<Option<KeyFacts>> {
        self.with_key(db, key, Self::facts)
    }

    /// A key, if it exists, with the start of its value if the user may read that.
    pub fn look_at(&mut self, db: i64, key: &[u8]) -> Result<Option<(KeyFacts, Option<Preview>)>> {
        self.with_key(db, key, |viewer, entry, now| {
            let preview = viewer.permit(&reading_request(entry)).is_ok().then(|| preview(entry, now));
            Some((viewer.facts(entry, now)?, preview))
        })
    }
}
