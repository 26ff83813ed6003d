//! Finding keys for a viewer.

use ruddle_engine::server_prelude::*;
use ruddle_keyspace::{DbIndex, Txn};
use ruddle_text::Glob;
use ruddle_types::excerpt::{Clipped, Excerpt};
use ruddle_types::{Entry, Kind, UnixMs};

use super::value::{excerpt, length, reading_request};
use super::{Viewer, check_member_data};

/// How many keys one step looks at, and so about the most that it finds.
pub(super) const STEP: usize = 100;

/// As `MEMORY USAGE` takes by default.
pub(super) const SIZE_SAMPLES: usize = 5;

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
            bytes: may(&[b"memory", b"usage", key]).then(|| entry.heap_size(SIZE_SAMPLES)),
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
                if is_of_kind && (pattern.matches_everything() || pattern.matches(entry.key())) {
                    found.extend(viewer.facts(entry, now));
                }
            })?)
        })?;
        Ok(())
    }

    /// A key, if it exists, with the start of its value if the user may read that.
    pub fn look_at(&mut self, db: i64, key: &[u8]) -> Result<Option<(KeyFacts, Option<Excerpt>)>> {
        self.in_db(db, &[b"type", key], |viewer, txn| {
            txn.lock_shard_of(key)?;
            txn.see_key(key);
            let now = txn.now();
            let entry = txn.peek::<Entry>(key)?.filter(|entry| !entry.deadline().is_some_and(|at| at.is_past(now)));
            Ok(entry.and_then(|entry| {
                let excerpt = viewer.permit(&reading_request(entry)).is_ok().then(|| excerpt(entry, now));
                Some((viewer.facts(entry, now)?, excerpt))
            }))
        })
    }
}
