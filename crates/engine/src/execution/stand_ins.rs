//! Places in a key's queue for callers who are not blocked.
//!
//! A stand-in waits among the blocked commands, in the same order of arrival. It belongs to no connection. It is found
//! by its name, and in its turn runs an errand that a service has given it.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use ruddle_keyspace::{Awaited, Place, ShardSet, Waiter, steady_now};
use ruddle_types::UnixMs;

use super::ServerContext;
use super::blocking::NEXT_TICKET;
use super::outbox::Effect;
use super::waiters::Served;
use crate::acl::Account;
use crate::args::Args;
use crate::error::Result;
use crate::table::Topic;

/// How soon a stand-in is tried again while writes are paused.
const PAUSE_RETRY_MS: i64 = 10;

/// What a stand-in does in its turn.
pub trait Errand: Send + Sync {
    /// Its key is locked and in the selected database. Returns whether the wait is over.
    fn attempt(&self, cx: &mut ServerContext) -> bool;
}

pub(super) struct StandIn {
    shards: ShardSet,
    name: Arc<[u8]>,
    place: Place,
    errand: Box<dyn Errand>,
}

impl Waiter for StandIn {
    fn shards(&self) -> &ShardSet {
        &self.shards
    }

    fn feeds_another_key(&self) -> bool {
        false
    }
}

impl StandIn {
    /// Its place in the queue, and the one at which it is found by name.
    fn places(&self) -> [Place; 2] {
        [self.place.clone(), Place { awaited: Awaited::Call(Arc::clone(&self.name)), ticket: self.place.ticket }]
    }
}

impl ServerContext<'_> {
    fn stand_in(&self, key: &[u8], name: &[u8]) -> Option<&StandIn> {
        let waiters = self.db.waiters(self.db.db(), key).filter(|_| self.db.is_listened_to())?;
        waiters.queue(Awaited::Call(name.into()), 0).find_map(|(_, waiter)| (&**waiter as &dyn Any).downcast_ref())
    }

    pub fn has_stand_in(&self, key: &[u8], name: &[u8]) -> bool {
        self.stand_in(key, name).is_some()
    }

    /// Puts a stand-in at the end of a locked key's queue, or in the place of the one that has its name.
    pub fn put_stand_in(&mut self, key: &[u8], name: &[u8], awaited: Awaited, errand: Box<dyn Errand>) {
        let kept = self.remove_stand_in(key, name).filter(|place| place.awaited == awaited);
        let place = kept.unwrap_or_else(|| Place { awaited, ticket: NEXT_TICKET.fetch_add(1, Relaxed) });
        let (db, mut shards) = (self.db.db(), ShardSet::EMPTY);
        shards.insert(self.db.shard_of(key));
        let stand_in = Arc::new(StandIn { shards, name: name.into(), place, errand });
        for place in stand_in.places() {
            self.db.add_waiter(db, key, place, Arc::clone(&stand_in) as Arc<dyn Waiter>);
        }
        self.db.wake_waiters(db, key);
    }

    /// Takes a stand-in off a locked key, if it is there, and returns where it stood. Those behind it may be next.
    pub fn remove_stand_in(&mut self, key: &[u8], name: &[u8]) -> Option<Place> {
        if !self.db.is_listened_to() {
            return None;
        }
        let (db, [place, call]) = (self.db.db(), self.stand_in(key, name)?.places());
        self.db.remove_waiter(db, key, &place);
        self.db.remove_waiter(db, key, &call);
        self.db.wake_waiters(db, key);
        Some(place)
    }

    pub(super) fn serve_stand_in(&mut self, key: &[u8], stand_in: &StandIn, called: &mut Vec<Arc<[u8]>>) -> Served {
        if self.is_abandoned {
            return Served::NotTried;
        }
        if self.engine.is_paused() {
            self.engine.alarms.set(self.db.db(), key, UnixMs(steady_now().0 + PAUSE_RETRY_MS));
            return Served::StillWaiting;
        }
        let is_over = stand_in.errand.attempt(self);
        self.announce_changes();
        self.db.append_to_log();
        if !is_over {
            return Served::StillWaiting;
        }
        self.remove_stand_in(key, &stand_in.name);
        called.push(Arc::clone(&stand_in.name));
        Served::Answered
    }

    /// For a command that does the work of another too: refuses it unless its user may also send this request.
    pub fn require_right_to(&mut self, request: Args) -> Result {
        if self.session.is_trusted() {
            return Ok(());
        }
        self.authorize(self.engine.table.find(request).expect("the table has the command"), request)
    }

    /// Whether a write that `account` asked for earlier may still be made, and on this server. Its key is locked.
    pub fn may_write_for(&mut self, account: &Account, request: Args) -> bool {
        let spec = self.engine.table.find(request).expect("the table has the command");
        !self.engine.keyspace.is_replica()
            && account.check(spec, request).is_ok()
            && self.router.is_none_or(|router| router.route(self, spec, request, None).is_ok())
    }

    /// Publishes a message when the transaction commits, if `account` may.
    pub fn publish_for(&mut self, account: &Account, channel: &[u8], payload: &[u8]) {
        let request: Args = &[b"publish", channel, payload];
        if self.engine.table.find(request).is_some_and(|spec| account.check(spec, request).is_ok()) {
            let (channel, payload, is_forwarded) = (channel.into(), payload.into(), self.router.is_some());
            self.outbox.effects.push(Effect::Message { topic: Topic::Channel, channel, payload, is_forwarded });
        }
    }
}
