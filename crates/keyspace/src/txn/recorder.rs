//! Adding, replacing and removing a table's entries, with all that must go with that.

use ruddle_types::table::{Occupied, Vacant};
use ruddle_types::{Entry, Str, UnixMs, Value};

use super::record::Record;
use crate::labels::LabelIndex;
use crate::shard::Walk;
use crate::{Census, Event};

/// Tells the changes in one table to the transaction's record, the table's census and index, and the running snapshot.
pub(super) struct Recorder<'t, 'k> {
    pub record: &'t mut Record<'k>,
    pub census: &'t mut Census,
    pub labels: &'t mut LabelIndex,
    pub walk: &'t Option<Walk>,
    /// The mark of saved entries.
    pub mark: bool,
}

impl Recorder<'_, '_> {
    #[inline]
    pub fn count(&mut self, change: Census) {
        *self.census = *self.census + change;
        self.record.counters.add_census(self.record.db.index(), change);
    }

    /// Comes with an entry that enters the table.
    #[inline]
    pub fn index(&mut self, entry: &Entry) {
        if entry.extension().is_some() {
            self.index_extension(entry);
        }
    }

    #[cold]
    fn index_extension(&mut self, entry: &Entry) {
        let Some(value) = entry.related() else { return };
        self.labels.add(self.record.keyspace.placement().hash(entry.key()), value);
        if !value.links().is_empty() {
            self.record.keyspace.note_links();
        }
    }

    /// Comes with an entry that leaves the table.
    #[inline]
    pub fn unindex(&mut self, entry: &Entry) {
        if let Some(value) = entry.related() {
            self.labels.remove(self.record.keyspace.placement().hash(entry.key()), value);
        }
    }

    /// Must come before any change to an entry: keeps it as it was, for a running snapshot and for a rollback.
    #[inline]
    pub fn preserve(&mut self, entry: &mut Entry) {
        if let Some(undo) = &mut self.record.undo {
            undo.keep_within_allowance(self.record.db, entry);
        }
        if entry.mark() != self.mark {
            self.save_for_snapshot(entry, false);
        }
    }

    /// As [`Self::preserve`], for an entry that leaves the table. The snapshot then holds all of a large value.
    #[inline]
    pub fn preserve_leaving(&mut self, entry: &mut Entry) {
        if let Some(undo) = &mut self.record.undo {
            undo.keep(self.record.db, entry);
        }
        if entry.mark() != self.mark {
            self.save_for_snapshot(entry, true);
        }
    }

    #[cold]
    fn save_for_snapshot(&self, entry: &mut Entry, is_leaving: bool) {
        entry.set_mark(self.mark);
        let walk = self.walk.expect("a table with unsaved entries is being walked");
        self.record.keyspace.add_to_snapshot(walk.db, entry, is_leaving);
    }

    /// Prepares an entry for entering the table.
    #[inline]
    pub fn prepare_new(&mut self, entry: &mut Entry) {
        if let Some(undo) = &mut self.record.undo {
            undo.keep_absence(self.record.db, entry.key());
        }
        entry.set_mark(self.mark);
        entry.set_access(self.record.tracking.fresh(self.record.now));
    }

    #[inline(always)]
    pub fn touch<'t>(&self, mut entry: Occupied<'t, Entry>) -> Occupied<'t, Entry> {
        self.record.touch(entry.annotate());
        entry
    }

    #[inline]
    pub fn add(&mut self, vacant: Vacant<Entry>, mut entry: Entry, event: Event) {
        self.prepare_new(&mut entry);
        self.count(Census::of(&entry));
        self.index(&entry);
        self.record.count_writes(1);
        self.record.announce(entry.key(), Event::NEW);
        self.record.modified(entry.key(), event);
        vacant.insert(entry);
    }

    pub fn replace(&mut self, mut slot: Occupied<Entry>, mut entry: Entry, event: Event) {
        self.preserve_leaving(slot.annotate());
        entry.set_mark(self.mark);
        entry.set_access(self.record.tracking.overwritten(slot.access(), self.record.now));
        self.count(Census::of(&entry) - Census::of(&slot));
        self.unindex(&slot);
        self.index(&entry);
        self.record.count_writes(1);
        self.record.announce(entry.key(), Event::OVERWRITTEN);
        if entry.kind() != slot.kind() {
            self.record.announce(entry.key(), Event::TYPE_CHANGED);
        }
        self.record.modified(entry.key(), event);
        self.record.discard(std::mem::replace(&mut *slot, entry));
    }

    #[inline]
    pub fn overwrite_string(
        &mut self,
        mut slot: Occupied<Entry>,
        value: &[u8],
        deadline: Option<UnixMs>,
        event: Event,
    ) {
        if deadline != slot.deadline() {
            self.preserve(slot.annotate());
            let before = Census::of(&slot);
            slot.set_deadline(deadline);
            self.count(Census::of(&slot) - before);
        }
        let entry = slot.annotate();
        self.preserve(entry);
        entry.set_access(self.record.tracking.overwritten(entry.access(), self.record.now));
        Str::of_mut(entry).expect("the caller checked the type").set(value);
        self.record.count_writes(1);
        if self.record.is_observed() {
            self.record.announce(entry.key(), Event::OVERWRITTEN);
            self.record.modified(entry.key(), event);
        }
    }

    pub fn vacate<'t>(&mut self, slot: Occupied<'t, Entry>) -> (Entry, Vacant<'t, Entry>) {
        let (mut entry, vacant) = slot.vacate();
        self.preserve_leaving(&mut entry);
        self.count(-Census::of(&entry));
        self.unindex(&entry);
        (entry, vacant)
    }
}
