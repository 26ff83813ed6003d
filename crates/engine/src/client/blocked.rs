//! A command that waits: for a key to get elements, or for something else to answer it.
//!
//! Serving, timing out, `CLIENT UNBLOCK` and disconnecting all claim it under its one small lock, so exactly one of
//! them answers. The answer goes through the client's inbox, behind whatever was pushed before it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use parking_lot::{Mutex, MutexGuard};
use ruddle_keyspace::{Awaited, DbIndex, EntryNumber, Place, ShardSet, Waiter};
use ruddle_resp::{Protocol, Reply};
use ruddle_types::UnixMs;

use super::{Client, IfLost, Push, Role};
use crate::stats::Stats;
use crate::table::Request;
use crate::table::flags::WRITE;

/// What to run again when a key changes.
pub(crate) struct Retry {
    pub request: Request,
    pub db: DbIndex,
    /// The keys that it waits on, in order, and where it stands at each. It may have several places at one.
    pub places: Vec<(Box<[u8]>, Place)>,
    /// The shards of all the request's keys.
    pub shards: ShardSet,
    /// Whether the request names a key that it does not wait on.
    pub has_destination: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum State {
    Waiting,
    /// A transaction has served it, and delivers the answer when it commits.
    Served,
    /// The answer is in the inbox, or the client has gone.
    Ended,
}

pub(crate) type OnTimeout = Box<dyn Fn(&mut Reply) + Send + Sync>;

pub struct Blocked {
    pub(crate) client: Arc<Client>,
    pub(crate) protocol: Protocol,
    /// Whether `CLIENT REPLY` has turned its answer off.
    pub(crate) is_muted: bool,
    pub deadline: Option<Instant>,
    /// A command that a pause holds back has none: its answer is empty, and it runs afterwards.
    pub(crate) on_timeout: Option<OnTimeout>,
    pub(crate) retry: Option<Retry>,
    /// Whether it waits for something that a later request of its own connection may be needed for.
    gives_way: AtomicBool,
    state: Mutex<State>,
}

impl Waiter for Blocked {
    fn shards(&self) -> &ShardSet {
        self.retry.as_ref().map_or(&ShardSet::EMPTY, |retry| &retry.shards)
    }

    fn feeds_another_key(&self) -> bool {
        self.retry.as_ref().is_some_and(|retry| retry.has_destination)
    }
}

/// The right to answer a blocked command. Dropping it leaves the command waiting.
pub(crate) struct Claim<'a>(MutexGuard<'a, State>, &'a Client);

impl Claim<'_> {
    /// Keeps others from answering. The caller must go on to [`Blocked::deliver`].
    pub fn keep(mut self) {
        self.end_wait(State::Served);
    }

    fn end_wait(&mut self, next: State) {
        if std::mem::replace(&mut *self.0, next) == State::Waiting {
            self.1.set_role(Role::Blocked, false);
            self.1.set_role(Role::BlockedWithDeadline, false);
        }
    }
}

impl Blocked {
    /// Marks the client as blocked. The command's reply would have been muted if `is_muted`.
    pub(crate) fn begin(
        client: &Arc<Client>,
        (protocol, is_muted): (Protocol, bool),
        deadline: Option<Instant>,
        on_timeout: Option<OnTimeout>,
        retry: Option<Retry>,
    ) -> Arc<Self> {
        let (gives_way, state) = (AtomicBool::new(false), Mutex::new(State::Waiting));
        let blocked = Arc::new(Self {
            client: Arc::clone(client),
            protocol,
            is_muted,
            deadline,
            on_timeout,
            retry,
            gives_way,
            state,
        });
        client.set_role(Role::Blocked, true);
        client.set_role(Role::BlockedWithDeadline, deadline.is_some());
        *client.blocked.lock() = Some(Arc::clone(&blocked));
        blocked
    }

    /// The keys that it waits on.
    pub fn keys(&self) -> impl Iterator<Item = (DbIndex, &[u8])> {
        self.retry.iter().flat_map(|retry| {
            retry.places.chunk_by(|one, next| one.0 == next.0).map(|places| (retry.db, &*places[0].0))
        })
    }

    /// Where it stands at one of its keys.
    pub(crate) fn places_at<'a>(&'a self, key: &'a [u8]) -> impl Iterator<Item = &'a Place> {
        let places = self.retry.as_ref().map_or(&[][..], |retry| &retry.places);
        let from_key = &places[places.partition_point(|(other, _)| **other < *key)..];
        from_key.iter().take_while(move |(other, _)| **other == *key).map(|(_, place)| place)
    }

    /// Whether it also wakes when its keys are deleted.
    pub fn wakes_on_deletion(&self) -> bool {
        let first = self.retry.as_ref().and_then(|retry| retry.places.first());
        first.is_some_and(|(_, place)| matches!(place.awaited, Awaited::Change | Awaited::Turn | Awaited::Group { .. }))
    }

    /// Whether it waits on keys, in a command that writes.
    pub fn writes(&self) -> bool {
        self.retry.as_ref().is_some_and(|retry| retry.request.spec.flags.contains(WRITE))
    }

    /// Has it time out as soon as another request arrives behind it.
    pub fn give_way(&self) {
        self.gives_way.store(true, Relaxed);
    }

    /// Its connection has input that it holds up.
    #[cold]
    pub(crate) fn note_request_behind(&self, stats: &Stats) {
        if self.gives_way.load(Relaxed) {
            self.time_out(stats);
        }
    }

    pub fn is_paused(&self) -> bool {
        self.on_timeout.is_none()
    }

    pub fn is_waiting(&self) -> bool {
        *self.state.lock() == State::Waiting
    }

    pub(crate) fn has_ended(&self) -> bool {
        *self.state.lock() == State::Ended
    }

    pub(crate) fn claim(&self) -> Option<Claim<'_>> {
        Some(Claim(self.state.lock(), &self.client)).filter(|claim| *claim.0 == State::Waiting)
    }

    /// Answers the command from any thread, with something that shows no data. Returns false if it was already
    /// answered or its client is gone.
    pub fn answer(&self, write: impl FnOnce(&mut Reply)) -> bool {
        let Some(claim) = self.claim() else { return false };
        claim.keep();
        let mut answer = Reply::new(self.protocol);
        write(&mut answer);
        self.deliver(&answer, EntryNumber::NONE);
        true
    }

    /// Answers as if the time had run out.
    pub fn time_out(&self, stats: &Stats) -> bool {
        self.interrupt(stats, None)
    }

    /// Answers with an error, or else as if the time had run out.
    pub fn interrupt(&self, stats: &Stats, error: Option<&str>) -> bool {
        self.answer(|reply| {
            if let Some(retry) = &self.retry {
                let command = &stats.local().commands[retry.request.spec.id];
                command.calls.add(1);
                command.failed.add(error.is_some().into());
            }
            if let Some(error) = error {
                reply.error(error);
                stats.count_error(error.as_bytes());
            } else if let Some(on_timeout) = &self.on_timeout {
                on_timeout(reply);
            }
        })
    }

    /// Passes on the answer of a claim that was kept. It may show the log up to `after`.
    pub(crate) fn deliver(&self, answer: &Reply, after: EntryNumber) {
        // The time spent waiting must not look like idleness, or `timeout` could close the client on its answer.
        self.client.activity.last_active_ms.store(UnixMs::now().0, Relaxed);
        let bytes = if self.is_muted { &[] } else { answer.as_bytes() };
        self.client.blocked.lock().take_if(|current| std::ptr::eq(&**current, self));
        self.client.inbox.lock().add(Push { bytes, after, if_lost: IfLost::CloseConnection });
        *self.state.lock() = State::Ended;
        self.client.wake();
    }

    /// The client has stopped waiting.
    pub(crate) fn close(&self) {
        Claim(self.state.lock(), &self.client).end_wait(State::Ended);
        *self.client.blocked.lock() = None;
    }
}
