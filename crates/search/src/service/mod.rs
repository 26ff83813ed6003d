//! The indexes of one server.

mod listener;
mod saved;
mod worker;

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use arc_swap::{ArcSwap, Guard};
use parking_lot::Mutex;
use ruddle_engine::server_prelude::*;
use ruddle_engine::stats::{Report, Section};
use ruddle_engine::{Plugins, Service};
use ruddle_fulltext::TextRules;
use ruddle_keyspace::ShardId;
pub(crate) use worker::is_memory_full;

use crate::access::{INDEXED_DB, see_definitions};
use crate::index::Gap;
use crate::{Definition, Document, Index};

/// It changes only while all shards are locked.
#[derive(Clone, Default)]
pub(crate) struct Catalog {
    pub indexes: BTreeMap<Vec<u8>, Arc<Index>>,
    pub aliases: BTreeMap<Vec<u8>, Arc<Index>>,
}

impl Catalog {
    pub fn find(&self, name: &[u8]) -> Option<&Arc<Index>> {
        self.indexes.get(name).or_else(|| self.aliases.get(name))
    }
}

pub struct Search {
    me: Weak<Self>,
    engine: Weak<Engine>,
    catalog: ArcSwap<Catalog>,
    /// Whether the thread `search-index` runs.
    is_working: Mutex<bool>,
}

impl Search {
    pub fn new(engine: &Arc<Engine>) -> Arc<Self> {
        let (engine, catalog, is_working) = (Arc::downgrade(engine), ArcSwap::default(), Mutex::new(false));
        Arc::new_cyclic(|me| Self { me: Weak::clone(me), engine, catalog, is_working })
    }

    pub fn plug_into(self: &Arc<Self>, plugins: &mut Plugins) {
        plugins.add_service(self);
        plugins.listeners.push(Arc::clone(self) as _);
        plugins.stored_states.push(Arc::clone(self) as _);
    }

    pub(crate) fn catalog(&self) -> Guard<Arc<Catalog>> {
        self.catalog.load()
    }

    /// The transaction holds the global lock. Shards record their changes only while there is an index.
    pub(crate) fn change_catalog(&self, cx: &mut ServerContext, change: impl FnOnce(&mut Catalog)) {
        cx.db.lock_all();
        let mut catalog = Catalog::clone(&self.catalog());
        let had_any = !catalog.indexes.is_empty();
        change(&mut catalog);
        if had_any == catalog.indexes.is_empty() {
            for shard in ShardId::all() {
                cx.db.record_all_changes(shard, !had_any);
            }
        }
        self.catalog.store(Arc::new(catalog));
    }

    pub(crate) fn create(&self, cx: &mut ServerContext, name: &[u8], mut definition: Definition) -> Arc<Index> {
        definition.schema.text_rules = TextRules {
            shortest_stemmed: cx.settings.search_min_stem_len,
            gap_between_values: cx.settings.search_multi_text_slop,
        };
        let index = Arc::new(Index::new(name, definition));
        self.change_catalog(cx, |catalog| _ = catalog.indexes.insert(name.into(), Arc::clone(&index)));
        index
    }

    /// Has all keys indexed again. All shards are locked.
    pub(crate) fn scan(&self, cx: &mut ServerContext, index: &Index, gap: Gap, is_required: bool) {
        index.begin_scan(cx, gap, is_required);
        if index.is_scanning() {
            self.wake_worker();
        }
    }

    pub(crate) fn remove(&self, cx: &mut ServerContext, index: &Arc<Index>) {
        self.change_catalog(cx, |catalog| {
            catalog.indexes.remove(index.name());
            catalog.aliases.retain(|_, target| !Arc::ptr_eq(target, index));
        });
        index.close(&cx.engine.keyspace);
    }

    /// Drops an index, and deletes and logs these keys. All shards are locked.
    pub(crate) fn drop_with_keys(&self, cx: &mut ServerContext, index: &Arc<Index>, keys: &[Vec<u8>]) {
        self.remove(cx, index);
        let selected = cx.db.db();
        cx.db.select(INDEXED_DB);
        cx.db.count_writes(1);
        cx.db.log_as(&[b"FT._DROPINDEXIFX", index.name(), b"_FORCEKEEPDOCS"]);
        for key in keys {
            if cx.db.delete(key) {
                cx.db.log_as(&[b"DEL", &key[..]]);
            }
        }
        cx.db.select(selected);
    }
}

/// The keys of an index's documents, with those that its scan has yet to reach. The transaction holds the global lock.
pub(crate) fn keys_of(cx: &mut ServerContext, index: &Index) -> Vec<Vec<u8>> {
    cx.db.lock_all();
    if !index.is_scanning() {
        return index.view(cx).keys.iter().map(|stored| stored.key().to_vec()).collect();
    }
    let (definition, selected) = (index.definition(), cx.db.db());
    cx.db.select(INDEXED_DB);
    let covered = cx.db.entries().map(|entry| entry.key()).filter(|key| definition.covers(key));
    let mut keys = Vec::from_iter(covered.map(<[u8]>::to_vec));
    keys.retain(|key| Document::at(&cx.db, key, definition.source).is_some_and(|it| index.would_take(&it)));
    cx.db.select(selected);
    keys
}

/// A node that has only some of a cluster's keys would give a part of an answer for the whole.
pub(crate) fn require_all_keys(cx: &ServerContext) -> Result {
    const PARTIAL: Error = Error::of(
        ErrorKind::Unavailable,
        "ERR search needs a server that has all keys, and this node serves only a part of the cluster's slots",
    );
    if cx.origin.is_replay() || cx.has_every_slot() { Ok(()) } else { Err(PARTIAL) }
}

/// Finds an index to query, by its name or an alias.
pub fn find_index(cx: &mut ServerContext, name: &[u8]) -> Result<Arc<Index>> {
    require_all_keys(cx)?;
    let search = cx.engine.service::<Search>();
    let found = || search.catalog().find(name).cloned();
    // It may be in the middle of being replaced.
    let after_waiting = || {
        see_definitions(cx);
        let index = found();
        see_definitions(cx);
        index
    };
    found().or_else(after_waiting).ok_or_else(|| Error::quoting("No such index ", name, ""))
}

/// Puts words into a group of synonyms, and counts that as a write. All shards are locked.
pub fn add_synonyms(cx: &mut ServerContext, index: &Index, group: &[u8], words: &[&[u8]], skips_scan: bool) {
    let mut definition = Definition::clone(&index.definition());
    definition.add_synonyms(group, words);
    index.redefine(definition);
    if !skips_scan {
        cx.engine.service::<Search>().scan(cx, index, Gap::SYNONYMS, false);
    }
    cx.db.count_writes(1);
}

impl Service for Search {
    fn report(&self, section: Section, report: &mut Report) {
        if section == Section::Search {
            let catalog = self.catalog();
            let indexes = || catalog.indexes.values();
            report.field("search_number_of_indexes", indexes().count());
            report.field("search_number_of_active_indexes_indexing", indexes().filter(|it| it.is_scanning()).count());
            let failures = indexes().map(|index| index.usage.failures.lock().0.count);
            report.field("search_errors_indexing_failures", failures.sum::<usize>());
        }
    }

    fn tick(&self, cx: &mut ServerContext) {
        // A replica does not hear of its primary's searches, so a temporary index's lifetime begins with a promotion.
        if cx.engine.keyspace.is_replica() {
            self.catalog().indexes.values().for_each(|index| index.note_use());
        }
        let has_work = |index: &Arc<Index>| index.is_scanning() || worker::may_drop(cx.engine, index);
        if self.catalog().indexes.values().any(has_work) {
            self.wake_worker();
        }
    }
}
