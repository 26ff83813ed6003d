//! The keys of one hash slot, in a keyspace that is [placed by slot](crate::Placement::BySlot).
//!
//! The transaction holds the slot's shard or the global lock. Keys that are due but not yet removed are among them.

use ruddle_resp::Slot;
use ruddle_types::Entry;
use ruddle_types::table::Table;

use super::Txn;
use crate::placement::group_of;
use crate::{DbIndex, Event};

/// How many keys are listed at a time, to be dropped.
const DROP_BATCH: usize = 1024;

impl Txn<'_> {
    /// The table that a slot's keys lie in.
    fn slot_table(&mut self, slot: Slot) -> &Table<Entry> {
        self.ensure_locked(slot.into());
        self.see_whole_log();
        &self.held.get_mut(slot.into()).db_mut(DbIndex(0)).table
    }

    pub fn slot_len(&mut self, slot: Slot) -> usize {
        self.slot_table(slot).group_len(group_of(slot))
    }

    pub fn slot_entries(&mut self, slot: Slot) -> impl Iterator<Item = &Entry> {
        self.slot_table(slot).group(group_of(slot))
    }

    /// As [`Self::slot_entries`], without those that are due.
    pub fn live_slot_entries(&mut self, slot: Slot) -> impl Iterator<Item = &Entry> {
        self.ensure_locked(slot.into());
        self.see_whole_log();
        let table = self.held.get(slot.into()).table(DbIndex(0));
        table.into_iter().flat_map(move |table| table.group(group_of(slot))).filter(|entry| self.is_alive(entry))
    }

    /// Whether a command would find the key. Asking is no use of it, and no hit or miss.
    pub fn is_live(&mut self, key: &[u8]) -> bool {
        self.expire_if_due(key);
        matches!(self.peek::<Entry>(key), Ok(Some(_)))
    }

    /// Deletes a slot's keys without an event, and says how many they were. Each is logged as a `DEL` of its own.
    pub fn drop_slot(&mut self, slot: Slot) -> usize {
        let (len, keyspace) = (self.slot_len(slot), self.record.keyspace);
        let mut drop_all = || {
            while self.slot_len(slot) > 0 {
                let keys: Vec<_> = self.slot_entries(slot).take(DROP_BATCH).map(|entry| entry.key().to_vec()).collect();
                for key in &keys {
                    self.drop_key(key);
                }
            }
        };
        if len > DROP_BATCH {
            keyspace.run_blocking(drop_all)
        } else {
            drop_all()
        }
        len
    }

    fn drop_key(&mut self, key: &[u8]) {
        if let Some(entry) = self.take(key, Event::UNNAMED) {
            self.record.discard(entry);
            self.log_as(&[b"DEL", key]);
        }
        self.append_to_log();
    }
}
