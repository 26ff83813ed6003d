//! Reading and changing a [stored lock](ruddle_types::lock). Its times go by the keyspace's lease clock.
//!
//! A field whose lease is over counts for nothing, and goes with the next change that has read it.
//!
//! Readers can be many, and a command about one of them need not read the rest. One reader whose lease runs shows that
//! the lock is held and shared, and the key's deadline is the end of the last lease.

use ruddle_engine::server_prelude::*;
use ruddle_types::hash::{Field, Lifetime};
use ruddle_types::lock::{Holder, Mode};
use ruddle_types::{Hash, UnixMs};
use smallvec::SmallVec;

const NOT_A_LOCK: Error = Error::new("WRONGTYPE Key holds a hash that is not a lock");

/// Describing a lock, and renewing the leases that are kept alive, reads all its holders.
pub const MOST_HOLDERS: usize = 1000;

/// A lock with fewer fields is always read whole.
pub const MANY_HOLDERS: usize = 16;

type Owner = SmallVec<[u8; 48]>;

#[derive(Default)]
pub struct Lock {
    /// Those whose leases run, as far as they were read.
    pub holders: SmallVec<[(Owner, Holder); 1]>,
    /// If some holders were left unread, the end of the last lease.
    unread_until: Option<UnixMs>,
    /// The owners whose fields are to be removed.
    gone: Vec<Owner>,
    /// The positions of the holders whose fields are to be written.
    changed: SmallVec<[usize; 1]>,
}

impl Lock {
    pub fn of(hash: Option<&Hash>, now: UnixMs) -> Result<Self> {
        let mut lock = Self::default();
        for field in hash.into_iter().flat_map(Hash::iter) {
            lock.read_field(field, now)?;
        }
        Ok(lock)
    }

    /// Returns the holder, if its lease runs.
    fn read_field(&mut self, field: Field, now: UnixMs) -> Result<Option<Holder>> {
        let holder = Holder::parse(field.value).ok_or(NOT_A_LOCK)?;
        if holder.ends.is_past(now) {
            self.gone.push(field.name.into());
            return Ok(None);
        }
        self.holders.push((field.name.into(), holder));
        Ok(Some(holder))
    }

    /// Reads as much as it takes to decide and store what `owner` holds. A lock that may be full is read whole.
    pub fn find_for(cx: &mut ServerContext, key: &[u8], owner: &[u8]) -> Result<Self> {
        let now = cx.db.lease_now();
        let found = cx.db.find::<Hash>(key)?;
        let crowded = found.filter(|hash| (MANY_HOLDERS..MOST_HOLDERS).contains(&hash.len()));
        let Some((hash, last_end)) = crowded.and_then(|hash| Some((hash, hash.as_ref().deadline()?))) else {
            return Self::of(found, now);
        };
        let mut lock = Self::default();
        if let Some(field) = hash.get(owner) {
            lock.read_field(field, now)?;
        }
        // The owner's lease may get shorter, and then the deadline stands only if another lease is as long.
        let owner_is_last = lock.last_end() >= Some(last_end);
        for field in hash.iter().filter(|field| field.name != owner) {
            let Some(other) = lock.read_field(field, now)? else { continue };
            if other.mode == Mode::Shared && (!owner_is_last || other.ends >= last_end) {
                lock.unread_until = Some(last_end);
                break;
            }
        }
        Ok(lock)
    }

    pub fn find(cx: &mut ServerContext, key: &[u8]) -> Result<Self> {
        let now = cx.db.lease_now();
        Self::of(cx.db.find(key)?, now)
    }

    pub fn holder(&self, owner: &[u8]) -> Option<Holder> {
        self.holders.iter().find(|(name, _)| **name == *owner).map(|(_, holder)| *holder)
    }

    pub fn all(&self) -> impl Iterator<Item = Holder> {
        self.holders.iter().map(|(_, holder)| *holder)
    }

    /// When the lock is free, unless it is released sooner. A free one has no end.
    pub fn last_end(&self) -> Option<UnixMs> {
        self.all().map(|holder| holder.ends).chain(self.unread_until).max()
    }

    /// Whether a new holder could join those that there are, apart from their number.
    pub fn is_compatible_with(&self, mode: Mode) -> bool {
        self.all().all(|holder| holder.mode == Mode::Shared && mode == Mode::Shared)
    }

    /// Says what `owner` holds from now on. It must be the only change before the lock is stored.
    pub fn set(&mut self, owner: &[u8], holder: Option<Holder>) {
        debug_assert!(self.changed.is_empty());
        self.holders.retain(|(name, _)| **name != *owner);
        self.gone.retain(|name| **name != *owner);
        match holder {
            Some(holder) => {
                self.changed.push(self.holders.len());
                self.holders.push((owner.into(), holder));
            }
            None => self.gone.push(owner.into()),
        }
    }

    /// Moves the ends of all leases.
    pub fn shift(&mut self, ms: i64) {
        for (_, holder) in &mut self.holders {
            *holder = holder.shifted(ms);
        }
        self.changed = (0..self.holders.len()).collect();
    }

    /// Makes the lease of the holder at `position` last at least until `ends`.
    pub fn extend(&mut self, position: usize, ends: UnixMs) {
        let (_, holder) = &mut self.holders[position];
        if ends > holder.ends {
            holder.ends = ends;
            self.changed.push(position);
        }
    }

    pub fn has_lapsed_holders(&self) -> bool {
        !self.gone.is_empty()
    }

    pub fn has_changed_holders(&self) -> bool {
        !self.changed.is_empty()
    }

    /// Stores and logs the holders who have changed, and removes those who have gone.
    pub fn write(&self, cx: &mut ServerContext, key: &[u8]) {
        let Some(last_end) = self.last_end() else {
            cx.db.delete(key);
            cx.db.log_as(&[b"DEL", key]);
            return;
        };
        let changed = self.changed.iter().map(|&position| &self.holders[position]);
        let fields: SmallVec<[(&[u8], String); 1]> = changed.map(|(owner, holder)| (&**owner, holder.text())).collect();

        let mut hash = cx.db.edit_or_create::<Hash>(key).expect("the key was just read as a lock");
        for (owner, text) in &fields {
            hash.set(owner, text.as_bytes(), Lifetime::Unlimited, cx.settings.hash_limits());
        }
        hash.record_fields(Event::hash("hset"), fields.len(), fields.iter().map(|(owner, _)| owner));
        let mut removed = 0;
        for owner in &self.gone {
            removed += usize::from(hash.remove(owner));
        }
        hash.record_fields(Event::hash("hdel"), removed, &self.gone);
        hash.entry_mut().set_deadline(Some(last_end));
        hash.record(Event::EXPIRE, 1);
        drop(hash);

        for (owner, text) in &fields {
            cx.db.log_as(&[b"HSET", key, owner, text.as_bytes()]);
        }
        for owner in &self.gone {
            cx.db.log_as(&[b"HDEL", key, owner]);
        }
        cx.db.log_as(&[b"PEXPIREAT", key, itoa::Buffer::new().format(last_end.0).as_bytes()]);
    }
}
