//! Serving the commands that are blocked on keys.
//!
//! The writer that changes a key runs its waiters' commands again before it releases its locks. So they are served in
//! their order of arrival, and no later command gets in between.

use std::any::Any;
use std::sync::Arc;

use ruddle_keyspace::{DbIndex, Waiter};
use ruddle_resp::Reply;
use ruddle_types::{Entry, Kind};

use super::outbox::Effect;
use super::upkeep::Leftover;
use super::{Origin, ServerContext};
use crate::client::Blocked;
use crate::table::Request;
use crate::table::flags::WAITS_IN_LINE;

/// Picks waiters that cannot be answered as the key stands, so that their commands need not be run.
type Skip = Box<dyn Fn(&Request) -> bool>;

/// The waiter whose command is running.
pub(super) struct Serving {
    pub blocked: Arc<Blocked>,
    skip: Option<Skip>,
}

enum Served {
    /// It has its answer, and is off its keys.
    Answered,
    StillWaiting(Option<Skip>),
}

fn as_blocked(waiter: &Arc<dyn Waiter>) -> &Blocked {
    (&**waiter as &dyn Any).downcast_ref().expect("all waiters are blocked commands")
}

impl ServerContext<'_> {
    /// Those who wait in line on a locked key: all of them, or those before the one that is being served.
    pub fn waiters_in_line(&self, key: &[u8]) -> impl Iterator<Item = &Blocked> {
        // The one being served is claimed, and must not be asked whether it waits.
        let is_served = |blocked: &Blocked| self.serving.as_ref().is_some_and(|it| std::ptr::eq(&*it.blocked, blocked));
        (self.db.waiters(key).map(as_blocked))
            .filter(|blocked| blocked.has_flag(WAITS_IN_LINE))
            .take_while(move |blocked| !is_served(blocked))
            .filter(|blocked| blocked.is_waiting() && !blocked.client.is_killed())
    }

    /// A waiter that goes on waiting may know that some of those behind it cannot be answered either. The ones that
    /// `cannot_be_answered` picks are not tried this time.
    pub fn skip_waiters(&mut self, cannot_be_answered: impl Fn(&Request) -> bool + 'static) {
        if let Some(serving) = &mut self.serving {
            serving.skip = Some(Box::new(cannot_be_answered));
        }
    }

    /// Takes a waiter off a locked key. If it leaves a line unserved, those behind it may be next.
    pub(super) fn withdraw_waiter(&mut self, db: DbIndex, key: &[u8], blocked: &Blocked) {
        if self.db.remove_waiter(db, key, blocked) && blocked.has_flag(WAITS_IN_LINE) {
            self.db.wake_waiters(db, key);
        }
    }

    /// Serves the waiters of every key that has changed, and of those that this changes in turn.
    pub(super) fn serve_waiters(&mut self) {
        while self.db.has_ready_keys() {
            for (db, key) in self.db.take_ready_keys() {
                self.as_waiter(db, |cx| cx.serve_key(&key));
            }
            // Looking at a key may have expired it although no command ran. That too must be told under its lock.
            self.announce_changes();
            self.db.append_to_log();
        }
    }

    /// Tries a waiter that an earlier transaction could not reach. The transaction holds the global lock.
    pub(super) fn serve_late(&mut self, blocked: Arc<Blocked>) {
        if let Some(db) = blocked.retry.as_ref().map(|retry| retry.db) {
            self.as_waiter(db, |cx| _ = cx.serve(blocked));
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

    fn serve_key(&mut self, key: &[u8]) {
        let (mut passed, mut skip) = (0, None::<Skip>);
        let mut kind = self.kind_of(key);
        while let Some(waiter) = self.db.waiter(self.db.db(), key, passed) {
            let retry = as_blocked(waiter).retry.as_ref().expect("a waiter has a request to retry");
            let wants_another_kind = retry.kind.is_some() && retry.kind != kind;
            if wants_another_kind || skip.as_ref().is_some_and(|picks| picks(&retry.request)) {
                passed += 1;
                continue;
            }
            let blocked = (Arc::clone(waiter) as Arc<dyn Any + Send + Sync>).downcast().expect("checked above");
            if let Served::StillWaiting(new_skip) = self.serve(blocked) {
                passed += 1;
                skip = new_skip.or(skip);
            }
            kind = self.kind_of(key);
        }
    }

    fn kind_of(&mut self, key: &[u8]) -> Option<Kind> {
        self.db.find::<Entry>(key).ok().flatten().map(Entry::kind)
    }

    /// Runs a waiter's command again.
    fn serve(&mut self, blocked: Arc<Blocked>) -> Served {
        let Some(retry) = blocked.retry.as_ref().filter(|_| !self.is_abandoned) else {
            return Served::StillWaiting(None);
        };
        // Only expiry changes a key without having reached its waiters. They are tried with the global lock later, as
        // are those whose time comes during a pause.
        if !self.db.reach(&*blocked) || self.engine.is_paused() {
            self.engine.leftovers.lock().push(Leftover::Unserved(Arc::clone(&blocked)));
            return Served::StillWaiting(None);
        }
        // No shard is waited for from here on: its holder may want the claim's lock, for `INFO` or `CLIENT UNBLOCK`.
        let Some(claim) = blocked.claim().filter(|_| !blocked.client.is_killed()) else {
            return Served::StillWaiting(None);
        };
        *self.reply = Reply::new(blocked.protocol);
        self.serving = Some(Serving { blocked: Arc::clone(&blocked), skip: None });
        // The answer comes after the effects so far, and like any reply before those of its own command.
        self.add_broadcasts();
        let place = self.outbox.effects.len();
        // An error is an answer like any other.
        _ = self.execute(retry.request.spec, &retry.request.args(), None);
        let skip = self.serving.take().and_then(|serving| serving.skip);
        self.db.append_to_log();
        if std::mem::take(&mut self.session.wants_to_block) {
            return Served::StillWaiting(skip);
        }
        claim.keep();
        for (db, key) in blocked.keys() {
            self.db.remove_waiter(db, key, &*blocked);
        }
        let answer = Effect::Answer(Arc::clone(&blocked), std::mem::take(self.reply));
        self.outbox.effects.insert(place.min(self.outbox.effects.len()), answer);
        Served::Answered
    }
}
