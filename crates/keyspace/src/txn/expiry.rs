//! Removing what is due: when a key is looked up, and by sweeping.

use ruddle_heap::Tagged;
use ruddle_types::table::{Item, Occupied, Slot};
use ruddle_types::{Entry, Hash, UnixMs, Value};

use super::Txn;
use super::recorder::Recorder;
use crate::{Census, DbIndex, Event, ShardId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expiry {
    Enforced,
    /// For replaying a log, which says itself when something expired.
    Suspended,
}

impl Recorder<'_, '_> {
    #[inline]
    pub fn is_due(&self, entry: &Entry) -> bool {
        entry.pointer().flag()
            && self.record.expiry == Expiry::Enforced
            && entry.due().is_some_and(|due| due.is_past(self.record.now))
            && !self.record.keyspace.lease_clock.spares(self.record.db, entry, self.record.now)
    }

    #[cold]
    pub fn expire<'t>(&mut self, slot: Occupied<'t, Entry>, field_limit: usize) -> Slot<'t, Entry> {
        if !slot.deadline().is_some_and(|deadline| deadline.is_past(self.record.now)) {
            return self.expire_fields(slot, field_limit);
        }
        let (entry, vacant) = self.vacate(slot);
        self.record.counters.totals.expired_keys.add(1);
        self.record.modified(entry.key(), Event::EXPIRED);
        self.record.log_effect(&[b"DEL", entry.key()]);
        self.record.discard(entry);
        Slot::Vacant(vacant)
    }

    /// Removes the due fields of a hash, and the hash with its last field. There may turn out to be none.
    fn expire_fields<'t>(&mut self, mut slot: Occupied<'t, Entry>, limit: usize) -> Slot<'t, Entry> {
        self.preserve(slot.annotate());
        let (before, mut names) = (Census::of(&slot), Vec::new());
        let are_names_wanted = self.record.is_logging() || self.record.is_observed();
        let hash = Hash::of_mut(&mut slot).expect("only a hash is due before its own deadline");
        let removed = hash.remove_due_fields(self.record.now, limit, |name| {
            if are_names_wanted {
                names.push(name.to_vec());
            }
        });
        self.count(Census::of(&slot) - before);
        self.record.counters.totals.expired_fields.add(removed as i64);
        if !names.is_empty() {
            self.record.modified(slot.key(), Event::FIELDS_EXPIRED);
            self.record.add_fields(&names);
            let command: Vec<&[u8]> =
                [b"HDEL", slot.key()].into_iter().chain(names.iter().map(Vec::as_slice)).collect();
            self.record.log_effect(&command);
        }
        if !slot.is_exhausted() {
            return Slot::Occupied(slot);
        }
        self.record.modified(slot.key(), Event::DEL);
        Slot::Vacant(self.vacate(slot).1)
    }
}

impl Txn<'_> {
    pub fn set_expiry(&mut self, expiry: Expiry) {
        self.record.expiry = expiry;
    }

    /// Whether a deadline that a command is about to set has come, so that it should delete instead.
    #[inline]
    pub fn has_come(&self, deadline: UnixMs) -> bool {
        self.record.expiry == Expiry::Enforced && deadline <= self.now()
    }

    /// Removes what is due at a key, and leaves no other trace.
    pub fn expire_if_due(&mut self, key: &[u8]) {
        if !self.hide_if_due(key) {
            self.open(key);
        }
    }

    /// Whether an entry that was reached without a lookup still counts as existing.
    pub(super) fn is_alive(&self, entry: &Entry) -> bool {
        self.record.expiry == Expiry::Suspended || !self.has_expired(entry)
    }

    /// Whether an entry's own deadline has passed, even while expiry is suspended.
    #[inline]
    pub fn has_expired(&self, entry: &Entry) -> bool {
        let (now, lease_clock) = (self.record.now, &self.record.keyspace.lease_clock);
        entry.deadline().is_some_and(|at| at.is_past(now)) && !lease_clock.spares(self.record.db, entry, now)
    }

    /// Expires up to about `limit` due keys or hash fields of a locked shard. Returns whether more may be due.
    pub fn sweep(&mut self, shard: ShardId, limit: usize) -> bool {
        if self.record.keyspace.is_expiry_deferred() {
            return false;
        }
        let (selected, now) = (self.db(), self.now());
        let is_due = |due: UnixMs| due.is_past(now);
        let mut dbs = self.held.get_mut(shard).dbs.iter_mut().enumerate();
        let Some((index, db)) = dbs.find(|(_, db)| db.table.earliest().is_some_and(is_due)) else { return false };
        // The keys lie end to end in one buffer, which saves an allocation for each.
        let (mut keys, mut ends) = (Vec::new(), vec![0]);
        db.table.sweep(now, limit, |entry| {
            keys.extend_from_slice(entry.key());
            ends.push(keys.len());
        });
        self.select(DbIndex(index as u16));
        let totals = &self.record.counters.totals;
        let (keys_before, fields_before) = (totals.expired_keys.get(), totals.expired_fields.get());
        for range in ends.windows(2) {
            self.open_expiring(&keys[range[0]..range[1]], limit.div_ceil(ends.len() - 1));
            // Each expiry stands alone in the log.
            self.append_to_log();
        }
        totals.swept_keys.add(totals.expired_keys.get() - keys_before);
        totals.swept_fields.add(totals.expired_fields.get() - fields_before);
        self.select(selected);
        let removed_any = totals.expired_keys.get() > keys_before || totals.expired_fields.get() > fields_before;
        // While the lease clock is behind, the locks that it spares would be found again and again.
        removed_any || self.lease_now() >= now
    }
}
