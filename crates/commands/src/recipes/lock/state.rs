//! Reading and changing a [stored lock](ruddle_types::lock). Its times go by the keyspace's lease clock.
//!
//! A field whose lease is over counts for nothing, and goes with the next change.

use std::sync::atomic::Ordering::Relaxed;

use ruddle_types::hash::Lifetime;
use ruddle_types::lock::Holder;
use ruddle_types::{Hash, UnixMs};
use smallvec::SmallVec;

use crate::prelude::*;

const NOT_A_LOCK: Error = Error::new("WRONGTYPE Key holds a hash that is not a lock");

type Owner = SmallVec<[u8; 48]>;

#[derive(Default)]
pub struct Lock {
    /// Those whose leases run.
    pub holders: SmallVec<[(Owner, Holder); 1]>,
    lapsed: Vec<Owner>,
}

impl Lock {
    pub fn of(hash: Option<&Hash>, now: UnixMs) -> Result<Self> {
        let mut lock = Self::default();
        for field in hash.into_iter().flat_map(Hash::iter) {
            match Holder::parse(field.value).ok_or(NOT_A_LOCK)? {
                holder if holder.ends.is_past(now) => lock.lapsed.push(field.name.into()),
                holder => lock.holders.push((field.name.into(), holder)),
            }
        }
        Ok(lock)
    }

    pub fn find(cx: &mut Context, key: &[u8]) -> Result<Self> {
        let now = cx.db.lease_now();
        Self::of(cx.db.find(key)?, now)
    }

    pub fn holder(&self, owner: &[u8]) -> Option<Holder> {
        self.holders.iter().find(|(name, _)| **name == *owner).map(|(_, holder)| *holder)
    }

    pub fn all(&self) -> impl Iterator<Item = Holder> {
        self.holders.iter().map(|(_, holder)| *holder)
    }

    /// Stores and logs what `owner` holds from now on.
    pub fn set(mut self, cx: &mut Context, key: &[u8], owner: &[u8], holder: Option<Holder>) -> Result {
        self.holders.retain(|(name, _)| **name != *owner);
        self.lapsed.retain(|name| **name != *owner);
        let Some(holder) = holder else {
            self.lapsed.push(owner.into());
            return self.store(cx, key, &[]);
        };
        self.holders.push((owner.into(), holder));
        self.store(cx, key, &[self.holders.len() - 1])
    }

    /// Stores and logs all leases, with their ends moved.
    pub fn shift(mut self, cx: &mut Context, key: &[u8], ms: i64) {
        for (_, holder) in &mut self.holders {
            *holder = holder.shifted(ms);
        }
        let all: Vec<_> = (0..self.holders.len()).collect();
        self.store(cx, key, &all).expect("the key was just read as a lock");
    }

    /// Stores and logs the holders at the `changed` positions, and removes those who have gone.
    pub fn store(&self, cx: &mut Context, key: &[u8], changed: &[usize]) -> Result {
        let Some(last_end) = self.all().map(|holder| holder.ends).max() else {
            cx.db.delete(key);
            cx.db.log_as(&[b"DEL", key]);
            return Ok(());
        };
        let changed = changed.iter().map(|&position| &self.holders[position]);
        let fields: SmallVec<[(&[u8], String); 1]> = changed.map(|(owner, holder)| (&**owner, holder.text())).collect();
        let limits = crate::hash::limits(&cx.settings);

        let mut hash = cx.db.edit_or_create::<Hash>(key)?;
        for (owner, text) in &fields {
            hash.set(owner, text.as_bytes(), Lifetime::Unlimited, limits);
        }
        hash.record_fields(Event::hash("hset"), fields.len(), fields.iter().map(|(owner, _)| owner));
        let removed = self.lapsed.iter().filter(|name| hash.remove(name)).count();
        hash.record_fields(Event::hash("hdel"), removed, &self.lapsed);
        hash.entry_mut().set_deadline(Some(last_end));
        hash.record(Event::EXPIRE, 1);
        drop(hash);

        fields.iter().for_each(|(owner, text)| cx.db.log_as(&[b"HSET", key, owner, text.as_bytes()]));
        self.lapsed.iter().for_each(|owner| cx.db.log_as(&[b"HDEL", key, owner]));
        cx.db.log_as(&[b"PEXPIREAT", key, itoa::Buffer::new().format(last_end.0).as_bytes()]);
        if !cx.engine.recipes.has_stored_locks.load(Relaxed) {
            cx.engine.recipes.has_stored_locks.store(true, Relaxed);
        }
        crate::recipes::reserve(cx, 0);
        Ok(())
    }
}
