//! Expiry of the keys that clients write to a writable replica. The primary knows nothing of them, and would never
//! say that they are due.

use std::collections::BTreeSet;

use ruddle_keyspace::DbIndex;
use ruddle_types::table::Item;
use ruddle_types::{Entry, UnixMs};

use crate::engine::{Caller, Engine, Session};
use crate::prelude::*;

type Name = (DbIndex, Box<[u8]>);

/// Each with the time at which to look at it, which is no later than its deadline.
#[derive(Default)]
pub struct OwnKeys {
    times: foldhash::HashMap<Name, UnixMs>,
    order: BTreeSet<(UnixMs, Name)>,
}

impl OwnKeys {
    fn add(&mut self, name: Name, time: UnixMs) {
        if self.times.get(&name).is_none_or(|&known| time < known) {
            if let Some(later) = self.times.insert(name.clone(), time) {
                self.order.remove(&(later, name.clone()));
            }
            self.order.insert((time, name));
        }
    }

    fn pop_due(&mut self, now: UnixMs) -> Option<Name> {
        self.order.first().filter(|(time, _)| time.is_past(now))?;
        self.order.pop_first().map(|(_, name)| name).inspect(|name| _ = self.times.remove(name))
    }
}

impl Context<'_> {
    /// Follows a command on a writable replica.
    pub(crate) fn note_own_keys(&mut self, spec: &Spec, args: Args) {
        if self.caller == Caller::Replay || !spec.flags.contains(WRITE) {
            return;
        }
        self.engine.persistence.provenance.note_own_write();
        spec.for_each_key(args, |index, _| {
            let is_held = self.db.lock_shard_of(args[index]).is_ok();
            if is_held && let Ok(Some(due)) = self.db.peek::<Entry>(args[index]).map(|entry| entry.and_then(Item::due))
            {
                self.engine.replication.own_keys.lock().add((self.db.db(), args[index].into()), due);
            }
        });
    }
}

impl Engine {
    pub(super) fn expire_own_keys(&self) {
        let (own, now) = (&self.replication.own_keys, UnixMs::now());
        if !self.is_replica() {
            *own.lock() = OwnKeys::default();
        }
        let mut due = std::iter::from_fn(|| own.lock().pop_due(now)).peekable();
        if due.peek().is_none() {
            return;
        }
        self.with_context(&mut Session::internal(), |cx| {
            for (db, key) in due {
                cx.db.select(db);
                let next = match cx.db.lock_shard_of(&key) {
                    // Looking a key up for writing removes what is due.
                    Ok(()) if !self.is_paused() => cx.db.find::<Entry>(&key).ok().flatten().and_then(Item::due),
                    _ => Some(now),
                };
                if let Some(next) = next {
                    own.lock().add((db, key), next.max(now));
                }
                cx.commit();
            }
        });
    }
}
