//! An index, and how it follows its keys.
//!
//! A write changes the index before it unlocks its key. The index's lock lies below those of the shards: nobody waits
//! for a shard while holding it. [`view`] has the other half, which is how a query gets a consistent look.

mod contents;
mod extract;
mod gap;
mod keys;
mod scan;
mod stored;
mod vectors;
mod view;

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64};
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
pub(crate) use contents::Contents;
use extract::{Extract, Failure};
pub(crate) use gap::Gap;
use parking_lot::{Mutex, RwLock, RwLockReadGuard};
use ruddle_keyspace::{Keyspace, ShardId, Txn, steady_now};
use scan::Scan;
pub(crate) use stored::PAYLOAD;
use stored::{NEVER, Stored};
pub(crate) use vectors::Distances;
use view::Unsettled;

use crate::{Definition, Document};

/// Whoever waits longer for an index's lock first hands its thread's other connections to another.
const BRIEF_WAIT: Duration = Duration::from_micros(500);

/// An index with more documents is freed on another thread.
const MOST_FREED_AT_ONCE: usize = 1000;

/// The documents that could not be indexed.
#[derive(Clone, Default)]
pub(crate) struct Failures {
    pub count: usize,
    pub last_reason: Option<&'static str>,
    pub last_key: Vec<u8>,
}

#[derive(Default)]
pub(crate) struct Usage {
    pub queries: AtomicU64,
    /// By the steady clock. Only a temporary index keeps it.
    pub last_use_ms: AtomicI64,
    /// A bit for each dialect that a query has had.
    pub dialects: AtomicU64,
    pub indexing_micros: AtomicU64,
    /// Of the whole index, and by field.
    pub failures: Mutex<(Failures, Vec<Failures>)>,
}

pub struct Index {
    name: Vec<u8>,
    /// It changes only while all shards are locked.
    definition: ArcSwap<Definition>,
    contents: RwLock<Contents>,
    /// It rises with each change to the contents.
    version: AtomicU64,
    /// The earliest deadline among the documents.
    next_due: AtomicI64,
    unsettled: Unsettled,
    scan: Mutex<Option<Scan>>,
    is_scanning: AtomicBool,
    is_dropped: AtomicBool,
    seed: u64,
    pub(crate) usage: Usage,
}

impl Index {
    /// All shards are locked.
    pub(crate) fn new(name: &[u8], definition: Definition) -> Self {
        let index = Self {
            name: name.into(),
            definition: ArcSwap::from_pointee(definition),
            contents: RwLock::default(),
            version: AtomicU64::new(0),
            next_due: AtomicI64::new(NEVER.0),
            unsettled: Unsettled::default(),
            scan: Mutex::default(),
            is_scanning: AtomicBool::new(false),
            is_dropped: AtomicBool::new(false),
            seed: fastrand::u64(..),
            usage: Usage::default(),
        };
        index.unsettle_all();
        index.note_use();
        index
    }

    pub fn name(&self) -> &[u8] {
        &self.name
    }

    pub fn definition(&self) -> Arc<Definition> {
        self.definition.load_full()
    }

    pub fn is_dropped(&self) -> bool {
        self.is_dropped.load(Acquire)
    }

    pub(crate) fn version(&self) -> u64 {
        self.version.load(Acquire)
    }

    pub(crate) fn note_use(&self) {
        if self.definition.load().lifetime.is_some() {
            self.usage.last_use_ms.store(steady_now().0, Relaxed);
        }
    }

    /// Whether it is temporary, and has not been used for its lifetime.
    pub(crate) fn has_lapsed(&self) -> bool {
        let idle_seconds = || (steady_now().0 - self.usage.last_use_ms.load(Relaxed)).max(0) as u64 / 1000;
        self.definition.load().lifetime.is_some_and(|seconds| idle_seconds() >= seconds)
    }

    /// The contents, as far as writes have got. They may show a part of a transaction, but not of a locked key's.
    pub(crate) fn read(&self, keyspace: &Keyspace) -> RwLockReadGuard<'_, Contents> {
        self.contents.try_read_for(BRIEF_WAIT).unwrap_or_else(|| keyspace.run_blocking(|| self.contents.read()))
    }

    fn write<T>(&self, keyspace: &Keyspace, change: impl FnOnce(&mut Contents) -> T) -> T {
        let wait = || keyspace.run_blocking(|| self.contents.write());
        let mut contents = self.contents.try_write_for(BRIEF_WAIT).unwrap_or_else(wait);
        let result = change(&mut contents);
        self.next_due.store(contents.next_due().0, Release);
        self.version.fetch_add(1, Release);
        result
    }

    /// All shards are locked.
    pub(crate) fn redefine(&self, definition: Definition) {
        self.unsettle_all();
        self.definition.store(Arc::new(definition));
    }

    /// Removes all documents. All shards are locked.
    pub(crate) fn clear(&self, keyspace: &Keyspace) {
        self.unsettle_all();
        let old = self.write(keyspace, std::mem::take);
        if old.words.len() > MOST_FREED_AT_ONCE {
            keyspace.free_in_background(Box::new(old));
        }
    }

    /// All shards are locked.
    pub(crate) fn close(&self, keyspace: &Keyspace) {
        self.is_dropped.store(true, Release);
        self.end_scan();
        self.clear(keyspace);
    }

    /// A change to the whole index holds all shards, so any one of them shows when it has committed.
    pub(crate) fn unsettle_all(&self) {
        self.unsettled.add(ShardId::from_low_bits(0));
    }

    /// Makes the index agree with a locked key of the indexed database, which is selected.
    pub(crate) fn update(&self, db: &Txn, key: &[u8]) {
        let definition = self.definition.load();
        if !definition.covers(key) || self.is_dropped() {
            return;
        }
        let document = Document::at(db, key, definition.source);
        let accepted = document.as_ref().filter(|document| document.passes_filter(&definition));
        let extract = accepted.map(|document| Extract::new(&definition, document, self.seed)).transpose();
        let extract = extract.unwrap_or_else(|failure| {
            self.note_failure(key, failure);
            None
        });
        let due = document.as_ref().and_then(Document::due).unwrap_or(NEVER);
        let second_look = document.as_ref().filter(|_| extract.is_none()).and_then(Document::fields_due);
        // The key's lock keeps its document as it is until the write below.
        let contents = self.read(db.keyspace());
        let old =
            contents.keys.find(key).map(|doc| (doc, contents.keys.get(doc).fingerprint, contents.keys.get(doc).due));
        let old_second_look = contents.second_look(key);
        drop(contents);
        let write = |change: &mut dyn FnMut(&mut Contents)| {
            self.unsettled.add(db.shard_of(key));
            self.write(db.keyspace(), change);
        };
        if second_look != old_second_look {
            write(&mut |contents| contents.set_second_look(key, second_look));
        }
        match (old, extract) {
            (None, None) => {}
            (Some((doc, ..)), None) => write(&mut |contents| contents.remove(doc)),
            (Some((doc, fingerprint, old_due)), Some(extract)) if fingerprint == extract.fingerprint => {
                if due != old_due {
                    write(&mut |contents| contents.set_due(doc, due));
                }
            }
            (_, Some(extract)) => {
                let started = Instant::now();
                let (analysis, columns) = (extract.analyse(), extract.columns());
                write(&mut |contents| {
                    let stored = Stored::new(key, &columns, extract.fingerprint, due);
                    contents.put(old.map(|old| old.0), stored, &definition, &extract, &analysis);
                });
                self.usage.indexing_micros.fetch_add(started.elapsed().as_micros() as u64, Relaxed);
                self.note_use();
            }
        }
    }

    /// Whether a document under one of the prefixes belongs in the index.
    pub(crate) fn would_take(&self, document: &Document) -> bool {
        let definition = self.definition();
        document.passes_filter(&definition) && Extract::new(&definition, document, self.seed).is_ok()
    }

    #[cold]
    fn note_failure(&self, key: &[u8], Failure { field, reason }: Failure) {
        let (whole, by_field) = &mut *self.usage.failures.lock();
        by_field.resize(by_field.len().max(field + 1), Failures::default());
        for failures in [whole, &mut by_field[field]] {
            *failures = Failures { count: failures.count + 1, last_reason: Some(reason), last_key: key.into() };
        }
    }
}
