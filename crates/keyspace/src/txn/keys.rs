//! Looking keys up, and adding, replacing and removing whole entries.

use ruddle_types::table::Slot;
use ruddle_types::{Collection, Entry, Str, UnixMs, Value};

use super::expiry::Purpose;
use super::recorder::Recorder;
use super::{Edit, Txn};
use crate::{Census, ChangeKind, Event};

/// The key holds another type of value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WrongType;

/// What becomes of a key's deadline when its value is set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NewDeadline {
    Keep,
    Clear,
    At(UnixMs),
}

#[inline]
fn typed<T: Value>(entry: Option<&Entry>) -> Result<Option<&T>, WrongType> {
    entry.map(|entry| T::of(entry).ok_or(WrongType)).transpose()
}

impl<'k> Txn<'k> {
    /// The slot of `key` in the selected database, after expiring whatever is due there.
    #[inline(always)]
    pub(super) fn open(&mut self, key: &[u8]) -> (Slot<'_, Entry>, Recorder<'_, 'k>) {
        self.open_expiring(key, Purpose::Lookup)
    }

    #[inline(always)]
    pub(super) fn open_expiring(&mut self, key: &[u8], purpose: Purpose) -> (Slot<'_, Entry>, Recorder<'_, 'k>) {
        let hash = self.hash(key);
        self.ensure_locked(hash.into());
        let shard = self.held.get_mut(hash.into());
        shard.last_writes.see(hash, &mut self.record.seen);
        shard.last_writes.touch(hash);
        let mark = shard.mark;
        let db = shard.db_mut(self.record.db);
        let (census, labels) = (&mut db.census, &mut db.labels);
        let mut recorder = Recorder { record: &mut self.record, census, labels, walk: &db.walk, mark };
        let slot = match db.table.slot_hashed(hash, key) {
            Slot::Occupied(entry) if recorder.is_due(&entry) => recorder.expire(entry, purpose),
            slot => slot,
        };
        (slot, recorder)
    }

    /// Looks a key up for reading: a use of the key, and a hit or a miss. With `Entry` for `T`, any type will do.
    #[inline(always)]
    pub fn read<T: Value>(&mut self, key: &[u8]) -> Result<Option<&T>, WrongType> {
        typed(self.read_entry(key, true))
    }

    fn read_entry(&mut self, key: &[u8], is_use: bool) -> Option<&Entry> {
        let (hash, db, now) = (self.hash(key), self.record.db, self.record.now);
        self.ensure_locked(hash.into());
        let shard = self.held.get_mut(hash.into());
        shard.last_writes.see(hash, &mut self.record.seen);
        let earliest = shard.dbs.get_mut(db).and_then(|db| db.table.earliest());
        if earliest.is_some_and(|due| due.is_past(now)) && self.expire_or_hide(key) {
            self.record.count_lookup(key, false);
            return None;
        }
        let db = self.held.get_mut(hash.into()).dbs.get_mut(db);
        let Some(entry) = db.and_then(|db| db.table.get_to_annotate(hash, key)) else {
            self.record.count_lookup(key, false);
            return None;
        };
        if is_use {
            self.record.touch(entry);
        }
        self.record.count_lookup(key, true);
        Some(entry)
    }

    /// Reads several keys, so that their values can be used side by side.
    pub fn read_all<T: Value>(&mut self, keys: &[&[u8]]) -> Result<Vec<Option<&T>>, WrongType> {
        for key in keys {
            self.read::<T>(key)?;
        }
        keys.iter().map(|key| self.peek(key)).collect()
    }

    /// Looks a key up on the way to writing: a use of the key, but no hit or miss.
    #[inline]
    pub fn find<T: Value>(&mut self, key: &[u8]) -> Result<Option<&T>, WrongType> {
        let (slot, recorder) = self.open(key);
        typed(slot.occupied().map(|entry| recorder.touch(entry).into_ref()))
    }

    /// Whether a key exists, as [`Self::find`] would tell.
    pub fn exists(&mut self, key: &[u8]) -> bool {
        matches!(self.find::<Entry>(key), Ok(Some(_)))
    }

    /// Looks at a key from outside, as `TYPE` does: a hit or a miss, but no use of the key.
    pub fn inspect(&mut self, key: &[u8]) -> Option<&Entry> {
        self.read_entry(key, false)
    }

    /// Another look at a key that this transaction has already looked up. It leaves no trace.
    #[inline]
    pub fn peek<T: Value>(&self, key: &[u8]) -> Result<Option<&T>, WrongType> {
        let hash = self.hash(key);
        let entry = self.held.get(hash.into()).dbs.find(self.record.db, hash, key);
        typed(entry.filter(|entry| !self.has_hidden_keys || self.is_alive(entry)))
    }

    /// Sets a key's [access bits](crate::Tracking).
    pub fn set_access(&mut self, key: &[u8], access: u32) {
        if let Some(mut entry) = self.open(key).0.occupied() {
            entry.annotate().set_access(access);
        }
    }

    /// Opens a key's value for change, if the key exists.
    #[inline]
    pub fn edit<T: Value>(&mut self, key: &[u8]) -> Result<Option<Edit<'_, 'k, T>>, WrongType> {
        let (slot, recorder) = self.open(key);
        slot.occupied().map(|entry| Edit::existing(entry, recorder)).transpose()
    }

    /// Opens a key's value for change, or a new empty one. That goes again unless a change is recorded.
    #[inline]
    pub fn edit_or_create<T: Collection>(&mut self, key: &[u8]) -> Result<Edit<'_, 'k, T>, WrongType> {
        match self.open(key) {
            (Slot::Occupied(entry), recorder) => Edit::existing(entry, recorder),
            (Slot::Vacant(vacant), mut recorder) => {
                let mut entry = T::new(key).into();
                recorder.prepare_new(&mut entry);
                Ok(Edit::created(vacant.insert(entry), recorder))
            }
        }
    }

    /// Stores a value under its own key and deadline, in place of whatever was there. It counts as one change.
    ///
    /// An empty collection only deletes the old value.
    pub fn put(&mut self, value: impl Into<Entry>, event: Event) {
        let entry = value.into();
        if entry.is_exhausted() {
            self.delete(entry.key());
            return;
        }
        match self.open(entry.key()) {
            (Slot::Occupied(old), mut recorder) => recorder.replace(old, entry, event),
            (Slot::Vacant(vacant), mut recorder) => recorder.add(vacant, entry, event),
        }
    }

    /// As [`Self::put`] for an entry that comes from another key. To subscribers its key is always new, and they learn
    /// of a value that it displaced only after the events that `announce` publishes.
    pub fn put_relocated(&mut self, entry: Entry, announce: impl FnOnce(&mut Self)) {
        let (key, kind) = (entry.key().to_vec(), entry.kind());
        let displaced = match self.open(&key) {
            (Slot::Occupied(old), mut recorder) => Some(recorder.vacate(old).0),
            (Slot::Vacant(_), _) => None,
        };
        self.put(entry, Event::UNNAMED);
        announce(self);
        if let Some(old) = displaced {
            self.announce(&key, Event::OVERWRITTEN);
            if old.kind() != kind {
                self.announce(&key, Event::TYPE_CHANGED);
            }
            self.record.discard(old);
        }
    }

    /// Stores a string in place of whatever was there, reusing the old entry's memory where it can.
    #[inline]
    pub fn put_string(&mut self, key: &[u8], value: &[u8], deadline: NewDeadline, event: Event) {
        let (slot, mut recorder) = self.open(key);
        let deadline = match (deadline, &slot) {
            (NewDeadline::At(deadline), _) => Some(deadline),
            (NewDeadline::Keep, Slot::Occupied(old)) => old.deadline(),
            _ => None,
        };
        let new = || Entry::from(Str::with_deadline(key, value, deadline));
        match slot {
            Slot::Occupied(old) if Str::of(&old).is_none() || old.free_effort() > 1 => {
                recorder.replace(old, new(), event)
            }
            Slot::Occupied(old) => recorder.overwrite_string(old, value, deadline, event),
            Slot::Vacant(vacant) => recorder.add(vacant, new(), event),
        }
    }

    /// Takes a key's entry out of the keyspace. It counts as one change.
    pub fn take(&mut self, key: &[u8], event: Event) -> Option<Entry> {
        let (slot, mut recorder) = self.open(key);
        let (entry, _) = recorder.vacate(slot.occupied()?);
        recorder.record.count_writes(1);
        recorder.record.modified(key, event);
        Some(entry)
    }

    /// Deletes a key, with the event `del`. Returns whether it existed.
    pub fn delete(&mut self, key: &[u8]) -> bool {
        let Some(entry) = self.take(key, Event::DEL) else { return false };
        self.record.discard(entry);
        true
    }

    /// Frees an entry that is no longer in the keyspace, in the background if it is large.
    pub fn discard(&self, entry: Entry) {
        self.record.discard(entry);
    }

    /// Adds an entry read from a file: no change is counted, published or logged. Gives it back if the key exists.
    ///
    /// The entry keeps its access bits, if it has any.
    pub fn load(&mut self, mut entry: Entry) -> Result<(), Entry> {
        let (Slot::Vacant(vacant), mut recorder) = self.open(entry.key()) else { return Err(entry) };
        match entry.access() {
            0 => recorder.prepare_new(&mut entry),
            _ => entry.set_mark(recorder.mark),
        }
        recorder.count(Census::of(&entry));
        recorder.index(&entry);
        recorder.record.note_unnamed(entry.key(), ChangeKind::Loaded);
        vacant.insert(entry);
        Ok(())
    }
}
