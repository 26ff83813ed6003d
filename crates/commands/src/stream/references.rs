//! Logging a deletion that concerns groups as plain `XACK` and `XDEL`, which every peer knows.

use std::collections::BTreeMap;

use ruddle_keyspace::Txn;
use ruddle_types::Stream;
use ruddle_types::stream::{IdText, StreamId};

/// The most ids in one logged command.
const LOGGED_BATCH: usize = 512;

/// The entries that stopped being pending, by group.
#[derive(Default)]
pub struct Acknowledged(BTreeMap<Vec<u8>, Vec<StreamId>>);

impl Acknowledged {
    pub fn add(&mut self, group: &[u8], id: StreamId) {
        self.0.entry(group.to_vec()).or_default().push(id);
    }

    /// Adds the entry for each group that has it pending.
    pub fn add_everywhere(&mut self, stream: &Stream, id: StreamId) {
        for (name, _) in stream.groups().filter(|(_, group)| group.pending(id).is_some()) {
            self.add(name, id);
        }
    }

    /// What was pending up to `last` before a trim, and is no more.
    pub fn by_trim(before: &Stream, after: &Stream, last: StreamId) -> Self {
        let groups = before.groups().zip(after.groups()).map(|((name, old), (_, new))| {
            let ids = old.pending_from(before.entries().first_id()).map(|(id, _)| id).take_while(|&id| id <= last);
            (name.to_vec(), ids.filter(|&id| new.pending(id).is_none()).collect())
        });
        Self(groups.collect())
    }

    pub fn log(&self, db: &mut Txn, key: &[u8]) {
        for (group, ids) in &self.0 {
            log_ids(db, &[b"XACK", key, group], ids);
        }
    }
}

pub fn log_ids(db: &mut Txn, command: &[&[u8]], ids: &[StreamId]) {
    if !db.is_logging() {
        return;
    }
    for batch in ids.chunks(LOGGED_BATCH) {
        let texts: Vec<IdText> = batch.iter().map(|id| id.text()).collect();
        db.log_as(&command.iter().copied().chain(texts.iter().map(|text| &text[..])).collect::<Vec<_>>());
    }
}
