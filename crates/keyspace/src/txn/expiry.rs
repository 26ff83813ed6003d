//! Removing what is due: when a key is looked up, and by sweeping.

use ruddle_config::EventClasses;
use ruddle_heap::Tagged;
use ruddle_types::hash::LiveHash;
use ruddle_types::table::{Item, Occupied, Slot};
use ruddle_types::{Entry, Hash, UnixMs, Value};

use super::record::Record;
use super::recorder::Recorder;
use super::{Txn, WrongType};
use crate::{Census, Event, ShardId};

/// A lookup removes the due fields of a hash of up to this many fields.
const MOST_FIELDS_AT_LOOKUP: usize = 512;

/// Whether lookups leave the due fields of a hash in place. Commands pass over them.
pub(super) fn is_left_to_sweep(hash: &Hash) -> bool {
    hash.len() > MOST_FIELDS_AT_LOOKUP
}

/// Why a key is opened, which decides what becomes of the due fields of a large hash.
#[derive(Clone, Copy)]
pub(super) enum Purpose {
    /// They stay, unless they are all that the hash has.
    Lookup,
    /// About so many of them go.
    Sweep(usize),
}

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
    pub fn expire<'t>(&mut self, slot: Occupied<'t, Entry>, purpose: Purpose) -> Slot<'t, Entry> {
        let now = self.record.now;
        if !slot.deadline().is_some_and(|deadline| deadline.is_past(now)) {
            let hash = Hash::of(&slot).expect("only a hash is due before its own deadline");
            return match (purpose, is_left_to_sweep(hash), hash.at(now).is_empty()) {
                (Purpose::Lookup, true, false) => Slot::Occupied(slot),
                (Purpose::Lookup, true, true) => self.expire_all_fields(slot),
                (Purpose::Lookup, false, _) => self.expire_fields(slot, usize::MAX),
                (Purpose::Sweep(_), true, true) if !self.record.publishes_fields() => self.expire_all_fields(slot),
                (Purpose::Sweep(limit), ..) => self.expire_fields(slot, limit),
            };
        }
        let (entry, vacant) = self.vacate(slot);
        self.record.counters.totals.expired_keys.add(1);
        self.record.modified(entry.key(), Event::EXPIRED);
        self.record.log_effect(&[b"DEL", entry.key()]);
        self.record.discard(entry);
        Slot::Vacant(vacant)
    }

    /// Removes a hash whose fields are all due. They are visited only if events name them.
    fn expire_all_fields<'t>(&mut self, slot: Occupied<'t, Entry>) -> Slot<'t, Entry> {
        let (entry, vacant) = self.vacate(slot);
        let hash = Hash::of(&entry).expect("the caller checked the type");
        self.record.counters.totals.expired_fields.add(hash.len() as i64);
        self.record.modified(entry.key(), Event::FIELDS_EXPIRED);
        self.record.add_fields(hash.iter().map(|field| field.name));
        self.record.modified(entry.key(), Event::DEL);
        self.record.log_effect(&[b"DEL", entry.key()]);
        self.record.discard(entry);
        Slot::Vacant(vacant)
    }

    /// Publishes and logs that these fields of a hash have expired.
    pub fn report_expired_fields(&mut self, key: &[u8], names: &[impl AsRef<[u8]>]) {
        if !names.is_empty() {
            self.record.modified(key, Event::FIELDS_EXPIRED);
            self.record.add_fields(names);
            let command: Vec<&[u8]> = [b"HDEL", key].into_iter().chain(names.iter().map(AsRef::as_ref)).collect();
            self.record.log_effect(&command);
        }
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
        self.report_expired_fields(slot.key(), &names);
        if !slot.is_exhausted() {
            return Slot::Occupied(slot);
        }
        self.record.modified(slot.key(), Event::DEL);
        Slot::Vacant(self.vacate(slot).1)
    }
}

impl Record<'_> {
    /// Whether events name the hash fields that they concern.
    pub fn publishes_fields(&self) -> bool {
        self.published.intersects(EventClasses::SUBKEY_CHANNELS)
    }

    /// See [`Txn::field_time`].
    #[inline]
    pub fn field_time(&self) -> UnixMs {
        if self.expiry == Expiry::Enforced { UnixMs(self.now.0 + self.lateness_ms) } else { UnixMs(i64::MIN) }
    }
}

impl Txn<'_> {
    /// The time at which commands [see](Hash::at) a hash, whose due fields a lookup may leave in place.
    #[inline]
    pub fn field_time(&self) -> UnixMs {
        self.record.field_time()
    }

    /// As [`Self::read`], for a hash without its due fields.
    #[inline]
    pub fn read_hash(&mut self, key: &[u8]) -> Result<Option<LiveHash<'_>>, WrongType> {
        let now = self.field_time();
        Ok(self.read::<Hash>(key)?.map(|hash| hash.at(now)))
    }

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
        self.expire_or_hide(key);
    }

    /// Whether an entry that was reached without a lookup still counts as existing.
    pub(super) fn is_alive(&self, entry: &Entry) -> bool {
        let has_lost_all_fields = || Hash::of(entry).is_some_and(|hash| hash.at(self.record.now).is_empty());
        self.record.expiry == Expiry::Suspended || !(self.has_expired(entry) || has_lost_all_fields())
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
        let dbs = &mut self.held.get_mut(shard).dbs;
        let Some(index) = dbs.find_due(now) else { return false };
        // The keys lie end to end in one buffer, which saves an allocation for each.
        let (mut keys, mut ends) = (Vec::new(), vec![0]);
        dbs.get_or_add(index).table.sweep(now, limit, |entry| {
            keys.extend_from_slice(entry.key());
            ends.push(keys.len());
        });
        self.select(index);
        let totals = &self.record.counters.totals;
        let (keys_before, fields_before) = (totals.expired_keys.get(), totals.expired_fields.get());
        for range in ends.windows(2) {
            self.open_expiring(&keys[range[0]..range[1]], Purpose::Sweep(limit.div_ceil(ends.len() - 1)));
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
