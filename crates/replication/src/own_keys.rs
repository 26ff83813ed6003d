//! Expiry of the keys that clients write to a writable replica. The primary knows nothing of them, and would never
//! say that they are due.

use std::collections::BTreeSet;

use ruddle_engine::ChangeListener;
use ruddle_engine::client::LinkTo;
use ruddle_engine::server_prelude::*;
use ruddle_keyspace::DbIndex;
use ruddle_types::table::Item;
use ruddle_types::{Entry, UnixMs};

use crate::Replication;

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
        if !self.order.first()?.0.is_past(now) {
            return None;
        }
        let (_, name) = self.order.pop_first()?;
        self.times.remove(&name);
        Some(name)
    }
}

/// Notes what clients write to a replica. It hears of every write while the replica is writable.
pub struct OwnWrites;

impl ChangeListener for OwnWrites {
    fn written(&self, cx: &mut ServerContext, spec: &Spec, args: Args) {
        // The commands of a primary's script have the script as their origin.
        let is_from_primary = || cx.requester().link_to.get() == Some(&LinkTo::Primary);
        if !cx.engine.keyspace.is_replica() || cx.origin.is_replay() || is_from_primary() {
            return;
        }
        let replication = cx.engine.service::<Replication>();
        replication.durability.provenance().note_own_write();
        spec.for_each_key(args, |index, _| {
            let key = args[index];
            if cx.db.lock_shard_of(key).is_ok()
                && let Ok(Some(entry)) = cx.db.peek::<Entry>(key)
                && let Some(due) = entry.due()
            {
                replication.own_keys.lock().add((cx.db.db(), key.into()), due);
            }
        });
    }
}

impl Replication {
    pub(crate) fn expire_own_keys(&self) {
        let (engine, now) = (&self.engine, UnixMs::now());
        if !engine.keyspace.is_replica() {
            *self.own_keys.lock() = OwnKeys::default();
        }
        let mut due = std::iter::from_fn(|| self.own_keys.lock().pop_due(now)).peekable();
        if due.peek().is_none() {
            return;
        }
        engine.with_context(&mut engine.internal_session(), |cx| {
            for (db, key) in due {
                cx.db.select(db);
                let next = match cx.db.lock_shard_of(&key) {
                    // Looking a key up for writing removes what is due.
                    Ok(()) if !engine.is_paused() => cx.db.find::<Entry>(&key).ok().flatten().and_then(Item::due),
                    _ => Some(now),
                };
                if let Some(next) = next {
                    self.own_keys.lock().add((db, key), next.max(now));
                }
                cx.commit();
            }
        });
    }
}
