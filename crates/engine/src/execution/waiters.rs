//! Serving the commands that are blocked on keys.
//!
//! The writer that changes a key runs its waiters' commands again before it releases its locks. So they are served in
//! their order of arrival, and no later command gets in between. A queue is left alone from its first member who
//! goes on waiting.

use std::any::Any;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use ruddle_keyspace::{Awaited, DbIndex, Place, ReadyKey};
use ruddle_resp::Reply;
use ruddle_types::stream::StreamId;
use ruddle_types::{Entry, Kind, Stream};

use super::outbox::Effect;
use super::stand_ins::StandIn;
use super::upkeep::Leftover;
use super::{Origin, ServerContext};
use crate::client::Blocked;

/// How far into a line [`ServerContext::line_len`] looks for those who have stopped waiting.
const CHECKED_IN_LINE: usize = 32;

/// The waiter whose command is running.
pub(super) struct Serving {
    pub blocked: Arc<Blocked>,
    /// The names that it has called out of turn.
    called: Vec<Arc<[u8]>>,
}

#[derive(PartialEq, Eq)]
pub(super) enum Served {
    /// It has its answer, and is off its keys.
    Answered,
    StillWaiting,
    /// Its command was not run, so nothing is known about those behind it.
    NotTried,
}

/// A stand-in waits for as long as it is there.
fn is_live(waiter: &dyn Any) -> bool {
    waiter.downcast_ref::<Blocked>().is_none_or(|blocked| blocked.is_waiting() && !blocked.client.is_killed())
}

impl ServerContext<'_> {
    /// Those who await their turn at a locked key: all of them, or those before the one that is being served.
    fn line(&self, key: &[u8]) -> impl Iterator<Item = &dyn Any> {
        // The one being served is claimed, and must not be asked whether it waits.
        let is_served =
            |waiter: &dyn Any| self.serving.as_ref().is_some_and(|it| std::ptr::addr_eq(&*it.blocked, waiter));
        (self.db.waiters(self.db.db(), key).into_iter())
            .flat_map(|waiters| waiters.queue(Awaited::Turn, 0))
            .map(|(_, waiter)| &**waiter as &dyn Any)
            .take_while(move |&waiter| !is_served(waiter))
    }

    /// Whether anybody's turn at a locked key comes before that of the running command.
    pub fn is_behind_in_line(&self, key: &[u8]) -> bool {
        self.line(key).any(is_live)
    }

    /// How many await their turn at a locked key. One far back who has just given up counts until it is taken off.
    pub fn line_len(&self, key: &[u8]) -> usize {
        let given_up = self.line(key).take(CHECKED_IN_LINE).filter(|&waiter| !is_live(waiter)).count();
        self.db.waiters(self.db.db(), key).map_or(0, |waiters| waiters.line_len() - given_up)
    }

    /// From a waiter that is being served: has those at its key tried next who await a [call](Awaited::Call) by `name`.
    pub fn call_out_of_turn(&mut self, name: &[u8]) {
        if let Some(serving) = &mut self.serving {
            serving.called.push(name.into());
        }
    }

    /// Takes a waiter off a locked key. If it leaves a line unserved, those behind it may be next.
    pub(super) fn withdraw_waiter(&mut self, db: DbIndex, key: &[u8], blocked: &Blocked) {
        for place in blocked.places_at(key) {
            if self.db.remove_waiter(db, key, place) && place.awaited == Awaited::Turn {
                self.db.wake_waiters(db, key);
            }
        }
    }

    /// Serves the waiters of every key that has changed, and of those that this changes in turn.
    pub(super) fn serve_waiters(&mut self) {
        while self.db.has_ready_keys() {
            for ready in self.db.take_ready_keys() {
                self.as_waiter(ready.db, |cx| cx.serve_key(&ready));
            }
            // Looking at a key may have expired it although no command ran. That too must be told under its lock.
            self.announce_changes();
            self.db.append_to_log();
        }
    }

    /// Tries a waiter that an earlier transaction could not reach. The transaction holds the global lock.
    pub(super) fn serve_late(&mut self, blocked: Arc<Blocked>) {
        if let Some(db) = blocked.retry.as_ref().map(|retry| retry.db) {
            self.as_waiter(db, |cx| _ = cx.serve(blocked, &mut Vec::new()));
        }
    }

    /// What the writer's own request has set is put aside meanwhile.
    fn as_waiter(&mut self, db: DbIndex, work: impl FnOnce(&mut Self)) {
        let (wants_to_block, slot) = (std::mem::take(&mut self.session.wants_to_block), self.slot);
        self.nested(Origin::Waiter, &mut Reply::default(), |cx| {
            cx.db.select(db);
            work(cx);
        });
        (self.session.wants_to_block, self.slot) = (wants_to_block, slot);
    }

    /// Takes the first of each queue, and of those always the one who came first.
    fn serve_key(&mut self, ReadyKey { db, key, group }: &ReadyKey) {
        let stream = self.db.find::<Stream>(key).ok().flatten();
        let last_id = stream.map_or(StreamId::MIN, |stream| stream.entries().history().last_id);
        let Some(waiters) = self.db.waiters(*db, key) else { return };
        let by_arrival = |place: &Place| Reverse((place.ticket, place.awaited.clone()));
        let mut heads: BinaryHeap<_> = match group {
            Some(group) => waiters.heads_of_group(group).map(by_arrival).collect(),
            None => waiters.heads(last_id).map(by_arrival).collect(),
        };
        while let Some(Reverse((ticket, awaited))) = heads.pop() {
            if !self.holds_awaited_type(key, &awaited) {
                continue;
            }
            let (place, mut called) = (Place { awaited, ticket }, Vec::new());
            let served = self.serve_at(key, &place, &mut called);
            for name in called {
                self.serve_called(key, Awaited::Call(name));
            }
            if served != Served::StillWaiting
                && let Some(next) = self.next_in_queue(key, &place.awaited, ticket + 1)
            {
                heads.push(Reverse((next.ticket, next.awaited)));
            }
        }
    }

    /// Those who are called cannot call others in their turn, so this ends.
    fn serve_called(&mut self, key: &[u8], call: Awaited) {
        let mut first_ticket = 0;
        while let Some(place) = self.next_in_queue(key, &call, first_ticket) {
            self.serve_at(key, &place, &mut Vec::new());
            first_ticket = place.ticket + 1;
        }
    }

    fn next_in_queue(&self, key: &[u8], awaited: &Awaited, first_ticket: u64) -> Option<Place> {
        let (ticket, _) = self.db.waiters(self.db.db(), key)?.queue(awaited.clone(), first_ticket).next()?;
        Some(Place { awaited: awaited.clone(), ticket })
    }

    /// A command that pops goes on waiting while its key holds another type.
    fn holds_awaited_type(&mut self, key: &[u8], awaited: &Awaited) -> bool {
        match awaited {
            Awaited::List => self.kind_of(key) == Some(Kind::List),
            Awaited::SortedSet => self.kind_of(key) == Some(Kind::SortedSet),
            _ => true,
        }
    }

    /// Its waiter may have been answered at another of its places meanwhile.
    fn serve_at(&mut self, key: &[u8], place: &Place, called: &mut Vec<Arc<[u8]>>) -> Served {
        let Some(waiter) = self.db.waiters(self.db.db(), key).and_then(|waiters| waiters.get(place)) else {
            return Served::NotTried;
        };
        match (Arc::clone(waiter) as Arc<dyn Any + Send + Sync>).downcast() {
            Ok(blocked) => self.serve(blocked, called),
            Err(other) => {
                let stand_in: &StandIn = other.downcast_ref().expect("a waiter is a blocked command or a stand-in");
                self.serve_stand_in(key, stand_in, called)
            }
        }
    }

    fn kind_of(&mut self, key: &[u8]) -> Option<Kind> {
        self.db.find::<Entry>(key).ok().flatten().map(Entry::kind)
    }

    /// Runs a waiter's command again, and gives the names that it calls out of turn.
    fn serve(&mut self, blocked: Arc<Blocked>, called: &mut Vec<Arc<[u8]>>) -> Served {
        let Some(retry) = blocked.retry.as_ref().filter(|_| !self.is_abandoned) else {
            return Served::NotTried;
        };
        // Only expiry changes a key without having reached its waiters. They are tried with the global lock later, as
        // are those whose time comes during a pause.
        if !self.db.reach(&*blocked) || self.engine.is_paused() {
            self.engine.leftovers.lock().push(Leftover::Unserved(Arc::clone(&blocked)));
            return Served::NotTried;
        }
        // No shard is waited for from here on: its holder may want the claim's lock, for `INFO` or `CLIENT UNBLOCK`.
        let Some(claim) = blocked.claim().filter(|_| !blocked.client.is_killed()) else {
            return Served::NotTried;
        };
        *self.reply = Reply::new(blocked.protocol);
        self.serving = Some(Serving { blocked: Arc::clone(&blocked), called: Vec::new() });
        // The answer comes after the effects so far, and like any reply before those of its own command.
        self.add_broadcasts();
        let place = self.outbox.effects.len();
        // An error is an answer like any other.
        _ = self.execute(retry.request.spec, &retry.request.args(), None);
        called.extend(self.serving.take().into_iter().flat_map(|serving| serving.called));
        self.db.append_to_log();
        if std::mem::take(&mut self.session.wants_to_block) {
            return Served::StillWaiting;
        }
        claim.keep();
        for (key, place) in &retry.places {
            self.db.remove_waiter(retry.db, key, place);
        }
        let answer = Effect::Answer(Arc::clone(&blocked), std::mem::take(self.reply));
        self.outbox.effects.insert(place.min(self.outbox.effects.len()), answer);
        Served::Answered
    }
}
