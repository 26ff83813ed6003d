//! A consistent look at an index.
//!
//! A transaction changes an index command by command, before it has committed. A query must show all of it or nothing,
//! and its reply must wait for its log entry. So a writer marks its shard as *unsettled*, and a query locks each such
//! shard for an instant, which proves that the writer has committed. It goes ahead once it holds the index's lock and
//! no shard is unsettled. That costs at most one lock for each write, and nothing while nobody writes. A query that
//! keeps finding new writers takes the global lock and keeps the shards, so it cannot starve.
//!
//! Keys and fields that are due may stay for a while, and on a replica until its primary says. A query first reads
//! those documents again as they are at its own time.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

use parking_lot::RwLockReadGuard;
use ruddle_engine::server_prelude::*;
use ruddle_fulltext::query::Pattern;
use ruddle_fulltext::{Budget, Space, TermId};
use ruddle_keyspace::{EntryNumber, SHARDS, ShardId, Txn};
use ruddle_types::UnixMs;

use super::{Contents, Index};
use crate::access::{Rights, with_key, with_shard};

const MOST_TRIES: usize = 8;

/// How many due documents are listed under one hold of the lock.
const DUE_BATCH: usize = 256;

/// A shard's bit changes only under that shard's lock.
#[derive(Default)]
pub struct Unsettled {
    shards: [AtomicU64; SHARDS / 64],
    /// The writes that have been settled are in the log up to this entry.
    last_entry: AtomicU64,
}

impl Unsettled {
    pub fn add(&self, shard: ShardId) {
        self.shards[shard.index() / 64].fetch_or(1 << (shard.index() % 64), AcqRel);
    }

    fn shards(&self) -> impl Iterator<Item = ShardId> {
        self.shards.iter().enumerate().flat_map(|(number, word)| {
            let bits = std::iter::successors(Some(word.load(Acquire)), |bits| Some(bits & bits.wrapping_sub(1)));
            let places = bits.take_while(|&bits| bits != 0).map(u64::trailing_zeros);
            places.map(move |place| ShardId::from_low_bits(number as u64 * 64 + u64::from(place)))
        })
    }

    /// The shard has just been locked.
    fn settle(&self, shard: ShardId, db: &Txn) {
        self.last_entry.fetch_max(db.keyspace().log().last_held().0, AcqRel);
        self.shards[shard.index() / 64].fetch_and(!(1 << (shard.index() % 64)), AcqRel);
    }

    /// Settles a shard if that takes no waiting. One that the transaction holds has no other writer.
    fn try_settle(&self, shard: ShardId, db: &mut Txn) -> bool {
        if db.holds_shard(shard) {
            db.see_whole_log();
            return true;
        } else if db.holds_global_lock() || db.lock(shard).is_err() {
            return false;
        }
        self.settle(shard, db);
        db.commit();
        true
    }
}

impl Index {
    /// The contents after whole transactions only, and without what is due. Touch no key while holding them.
    pub(crate) fn view(&self, cx: &mut ServerContext) -> RwLockReadGuard<'_, Contents> {
        for tries in 0.. {
            self.finish_awaited_scan(cx);
            self.refresh_due(cx);
            if tries == MOST_TRIES {
                cx.db.wait_for_global_lock();
            }
            for shard in self.unsettled.shards() {
                if !cx.db.holds_shard(shard) {
                    with_shard(cx, shard, |cx| self.unsettled.settle(shard, &cx.db));
                }
            }
            let contents = self.read(&cx.engine.keyspace);
            if self.unsettled.shards().all(|shard| self.unsettled.try_settle(shard, &mut cx.db))
                && !self.is_scan_awaited()
            {
                cx.db.see(EntryNumber(self.unsettled.last_entry.load(Acquire)));
                return contents;
            }
        }
        unreachable!("the holder of the global lock ends up with every shard")
    }

    pub(crate) fn has_due(&self, now: UnixMs) -> bool {
        UnixMs(self.next_due.load(Acquire)).is_past(now)
    }

    fn refresh_due(&self, cx: &mut ServerContext) {
        let (now, keyspace) = (cx.db.field_time(), cx.db.keyspace());
        while self.has_due(now) {
            let keys = Vec::from_iter(self.read(keyspace).due(now).take(DUE_BATCH).map(<[u8]>::to_vec));
            let mut refresh = || keys.iter().for_each(|key| with_key(cx, key, |cx| self.refresh(cx, key)));
            if keys.len() < DUE_BATCH {
                return refresh();
            }
            keyspace.run_blocking(refresh);
        }
    }

    /// Reads a locked key of the selected database again, as it is at the transaction's time.
    pub(crate) fn refresh(&self, cx: &mut ServerContext, key: &[u8]) {
        cx.db.expire_if_due(key);
        cx.announce_changes();
        self.update(&cx.db, key);
    }

    /// Visits the words of text fields in order, each with the number of documents that have it and that the user may
    /// read. With `near`, it visits only those within a Levenshtein distance of a word.
    pub fn walk_words(
        &self,
        cx: &mut ServerContext,
        args: Args,
        near: Option<(&[u8], u8)>,
        visit: impl FnMut(&[u8], usize),
    ) {
        let pattern =
            near.map_or(Pattern::Prefix(Vec::new()), |(word, distance)| Pattern::Fuzzy(word.into(), distance));
        self.walk(cx, args, Space::WORDS, &pattern, visit);
    }

    pub(crate) fn walk(
        &self,
        cx: &mut ServerContext,
        args: Args,
        space: Space,
        pattern: &Pattern,
        mut visit: impl FnMut(&[u8], usize),
    ) {
        let (rights, mut terms) = (Rights::of(cx, args), Vec::<TermId>::new());
        let contents = self.view(cx);
        contents.words.expand(space, pattern, &Budget::until(None), &mut terms);
        for term in terms {
            let readable =
                contents.words.documents_with(term).filter(|&doc| rights.may_read(contents.keys.get(doc).key()));
            let count = if rights.are_limited() { readable.count() } else { contents.words.count_with(term) };
            if count > 0 {
                visit(contents.words.text_of(term), count);
            }
        }
    }
}
