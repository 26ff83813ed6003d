//! Commands that wait: for a key to get elements, or for something else to answer them.
//!
//! A command that blocks on keys is kept with them. The writer that changes one of those keys runs it again before
//! releasing its locks, so waiters are served in order of arrival and no later command gets in between. Serving,
//! timing out, `CLIENT UNBLOCK` and disconnecting all claim the waiter under its one small lock.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use ruddle_keyspace::{DbIndex, ShardSet, Waiter};
use ruddle_resp::{Protocol, Reply};
use ruddle_types::{Entry, Kind, UnixMs};

use super::{Caller, Client, Context, Engine, Registration, Request, Session};
use crate::args::Args;
use crate::table::flags::WRITE;
use crate::table::table;

/// How a command that found nothing wants to wait.
pub struct Block<'a> {
    pub keys: &'a [&'a [u8]],
    /// It is run again when one of the keys changes and holds this type. With `None`, on any change, deletion too.
    pub kind: Option<Kind>,
    /// `None` is for ever.
    pub timeout: Option<Duration>,
    /// The request to run again, which is the original one unless that must be pinned down, as `XREAD $` must.
    pub retry: Args<'a>,
}

struct Retry {
    request: Request,
    db: DbIndex,
    keys: Vec<Box<[u8]>>,
    kind: Option<Kind>,
    /// Whether the request names a key besides `keys`.
    has_destination: bool,
}

enum State {
    Waiting,
    Answered(Reply),
    Closed,
}

type OnTimeout = Box<dyn Fn(&Engine, &mut Reply) + Send + Sync>;

pub(super) type PassOver = Box<dyn Fn(&Request) -> bool>;

pub struct Blocked {
    pub(super) client: Arc<Client>,
    protocol: Protocol,
    pub deadline: Option<Instant>,
    /// A command that a pause holds back has none: its answer is empty, and it runs afterwards.
    on_timeout: Option<OnTimeout>,
    retry: Option<Retry>,
    shards: ShardSet,
    state: Mutex<State>,
}

impl Waiter for Blocked {
    fn shards(&self) -> &ShardSet {
        &self.shards
    }

    fn feeds_another_key(&self) -> bool {
        self.retry.as_ref().is_some_and(|retry| retry.has_destination)
    }
}

impl Blocked {
    /// The keys that it waits on.
    pub fn keys(&self) -> impl Iterator<Item = (DbIndex, &[u8])> {
        self.retry.iter().flat_map(|retry| retry.keys.iter().map(|key| (retry.db, &**key)))
    }

    /// Whether it also wakes when its keys are deleted.
    pub fn wakes_on_deletion(&self) -> bool {
        self.retry.as_ref().is_some_and(|retry| retry.kind.is_none())
    }

    pub(crate) fn writes(&self) -> bool {
        self.retry.as_ref().is_some_and(|retry| retry.request.spec.flags.contains(WRITE))
    }

    pub fn is_paused(&self) -> bool {
        self.on_timeout.is_none()
    }

    pub fn is_waiting(&self) -> bool {
        matches!(*self.state.lock(), State::Waiting)
    }

    /// Answers the command from any thread. Returns false if it was already answered or its client is gone.
    pub fn answer(&self, write: impl FnOnce(&mut Reply)) -> bool {
        let mut state = self.state.lock();
        if !matches!(*state, State::Waiting) {
            return false;
        }
        let mut reply = Reply::new(self.protocol);
        write(&mut reply);
        *state = State::Answered(reply);
        drop(state);
        self.wake();
        true
    }

    /// Answers as if the time had run out.
    pub fn time_out(&self, engine: &Engine) -> bool {
        self.interrupt(engine, None)
    }

    /// Answers with an error, or else as if the time had run out.
    pub fn interrupt(&self, engine: &Engine, error: Option<&str>) -> bool {
        self.answer(|reply| {
            if let Some(retry) = &self.retry {
                let stats = &engine.stats.local().commands[retry.request.spec.id];
                stats.calls.add(1);
                stats.failed.add(error.is_some().into());
            }
            match error {
                Some(error) => {
                    reply.error(error);
                    engine.stats.count_error(error.as_bytes());
                }
                None => self.on_timeout.iter().for_each(|on_timeout| on_timeout(engine, reply)),
            }
        })
    }

    pub(super) fn wake(&self) {
        // The time spent waiting must not look like idleness, or `timeout` could close the client on its answer.
        self.client.activity.last_active_ms.store(UnixMs::now().0, Relaxed);
        self.client.blocked.lock().take_if(|current| std::ptr::eq(&**current, self));
        self.client.wake();
    }
}

impl Context<'_> {
    /// Ends a command that found nothing, and has written nothing: it blocks, and on timeout replies a null array.
    ///
    /// Inside a transaction or script it cannot block, and `nothing` writes its reply at once.
    pub fn block(&mut self, block: Block, nothing: fn(&mut Reply)) {
        self.block_with(block, nothing, Reply::null_array);
    }

    /// As [`Self::block`], with another reply on timeout.
    pub fn block_with(&mut self, block: Block, nothing: fn(&mut Reply), timed_out: fn(&mut Reply)) {
        match self.caller {
            Caller::Client => {}
            Caller::Waker => return self.blocks = true,
            Caller::Exec | Caller::Script | Caller::Replay => return nothing(self.reply),
        }
        let spec = table().find(block.retry).expect("the request to retry names a command");
        let mut keys: Vec<Box<[u8]>> = block.keys.iter().map(|&key| key.into()).collect();
        keys.sort_unstable();
        keys.dedup();
        let (mut shards, mut has_destination) = (ShardSet::EMPTY, false);
        spec.for_each_key(block.retry, |index, _| {
            shards.insert(self.db.shard_of(block.retry[index]));
            has_destination |= keys.binary_search_by(|key| (**key).cmp(block.retry[index])).is_err();
        });
        let request = Request::new(spec, block.retry);
        let retry = Retry { request, db: self.db.db(), keys, kind: block.kind, has_destination };
        let on_timeout: OnTimeout = Box::new(move |_, reply| timed_out(reply));
        let blocked = self.start_blocking(block.timeout, Some(on_timeout), Some(retry), shards);
        self.blocks = true;
        for (db, key) in blocked.keys() {
            self.db.add_waiter(db, key, Arc::clone(&blocked) as Arc<dyn Waiter>);
        }
    }

    /// Ends a command without a reply. The connection runs nothing more until somebody calls [`Blocked::answer`].
    ///
    /// Only [`Caller::Client`] can do this.
    pub fn suspend(
        &mut self,
        timeout: Option<Duration>,
        on_timeout: impl Fn(&Engine, &mut Reply) + Send + Sync + 'static,
    ) -> Arc<Blocked> {
        assert_eq!(self.caller, Caller::Client);
        self.start_blocking(timeout, Some(Box::new(on_timeout)), None, ShardSet::EMPTY)
    }

    /// Blocks before the command has run.
    pub(super) fn hold_back(&mut self, until: Instant) {
        self.start_blocking(Some(until.saturating_duration_since(Instant::now())), None, None, ShardSet::EMPTY);
    }

    fn start_blocking(
        &mut self,
        timeout: Option<Duration>,
        on_timeout: Option<OnTimeout>,
        retry: Option<Retry>,
        shards: ShardSet,
    ) -> Arc<Blocked> {
        let blocked = Arc::new(Blocked {
            client: Arc::clone(&self.session.client),
            protocol: self.reply.protocol,
            deadline: timeout.and_then(|timeout| Instant::now().checked_add(timeout)),
            on_timeout,
            retry,
            shards,
            state: Mutex::new(State::Waiting),
        });
        *self.session.client.blocked.lock() = Some(Arc::clone(&blocked));
        self.session.blocked = Some(Arc::clone(&blocked));
        blocked
    }

    /// Those that wait in `command` on a locked key: all of them, or those before the one that is being served.
    pub(crate) fn waiters_ahead(&self, key: &[u8], command: &'static str) -> impl Iterator<Item = &Blocked> {
        let waiters = self.db.waiters(key).filter_map(|waiter| (&**waiter as &dyn Any).downcast_ref::<Blocked>());
        // The state of the one being served is locked, and must not be asked for.
        let is_served = |blocked: &Blocked| self.served.as_deref().is_some_and(|it| std::ptr::eq(it, blocked));
        waiters
            .filter(move |blocked| blocked.retry.as_ref().is_some_and(|retry| retry.request.spec.name == command))
            .take_while(move |blocked| !is_served(blocked))
            .filter(|blocked| blocked.is_waiting() && !blocked.client.is_killed())
    }

    /// For a waiter that goes on waiting: spares those behind it, whom `is_hopeless` picks, their tries.
    pub(crate) fn pass_over_waiters(&mut self, is_hopeless: impl Fn(&Request) -> bool + 'static) {
        if self.caller == Caller::Waker {
            self.passed_over = Some(Box::new(is_hopeless));
        }
    }

    /// Takes a waiter off a locked key. If it leaves a lock's line unserved, those behind it may be next.
    pub(super) fn withdraw_waiter(&mut self, db: DbIndex, key: &[u8], blocked: &Blocked) {
        let is_in_line = blocked.retry.as_ref().is_some_and(|retry| retry.request.spec.name == "lock.acquire");
        if self.db.remove_waiter(db, key, blocked) && is_in_line {
            let selected = self.db.db();
            self.db.select(db);
            self.db.wake_waiters(key);
            self.db.select(selected);
        }
    }

    /// Serves the waiters of every key that has changed, and of those that this changes in turn.
    pub(super) fn serve_waiters(&mut self) {
        let blocks = std::mem::take(&mut self.blocks);
        while self.db.has_ready_keys() {
            for (db, key) in self.db.take_ready_keys() {
                self.nested(Caller::Waker, &mut Reply::default(), |cx| {
                    cx.db.select(db);
                    cx.serve_key(&key);
                });
            }
            // Looking at a key may have expired it although no command ran. That too must be told under its lock.
            if self.db.has_changes() {
                self.announce_changes();
                self.db.append_to_log();
            }
        }
        self.blocks = blocks;
    }

    fn serve_key(&mut self, key: &[u8]) {
        let mut passed = 0;
        let mut kind = self.kind_of(key);
        self.passed_over = None;
        while let Some(waiter) = self.db.waiter(self.db.db(), key, passed) {
            let wanted = (&**waiter as &dyn Any).downcast_ref::<Blocked>().and_then(|blocked| blocked.retry.as_ref());
            let is_hopeless = |retry: &Retry| self.passed_over.as_ref().is_some_and(|picks| picks(&retry.request));
            if wanted.is_none_or(|retry| retry.kind.is_some() && retry.kind != kind || is_hopeless(retry)) {
                passed += 1;
                continue;
            }
            let blocked = (Arc::clone(waiter) as Arc<dyn Any + Send + Sync>).downcast().expect("checked above");
            passed += usize::from(!self.serve(blocked));
            kind = self.kind_of(key);
        }
    }

    fn kind_of(&mut self, key: &[u8]) -> Option<Kind> {
        self.db.find::<Entry>(key).ok().flatten().map(Entry::kind)
    }

    /// Runs a waiter's command again. Returns whether that answered it, and took it off its keys.
    fn serve(&mut self, blocked: Arc<Blocked>) -> bool {
        let Some(retry) = &blocked.retry else { return false };
        // Only expiry changes a key without having reached its waiters. They are tried with the token later, as
        // are those whose time comes during a pause.
        if !self.db.reach(&*blocked) || self.engine.is_paused() {
            self.engine.leftovers.lock().push(Registration::Unserved(Arc::clone(&blocked)));
            return false;
        }
        // No shard is waited for from here on: its holder may want this lock, for `INFO` or `CLIENT UNBLOCK`.
        let mut state = blocked.state.lock();
        if !matches!(*state, State::Waiting) || blocked.client.is_killed() {
            return false;
        }
        *self.reply = Reply::new(blocked.protocol);
        self.served = Some(Arc::clone(&blocked));
        let (spec, args) = (retry.request.spec, retry.request.args());
        let admitted =
            self.authorize_waiter(&blocked.client, spec, &args).and_then(|()| self.route_waiter(spec, &args));
        let slot = admitted.as_ref().ok().copied().flatten();
        self.call_if(admitted.map(drop), spec, &args);
        if let Some(slot) = slot.filter(|_| self.counts_slot_usage()) {
            self.count_slot_usage(slot, 0, 0, self.reply.len());
        }
        drop(args);
        self.served = None;
        self.db.append_to_log();
        if std::mem::take(&mut self.blocks) {
            return false;
        }
        *state = State::Answered(std::mem::take(self.reply));
        drop(state);
        for (db, key) in blocked.keys() {
            self.db.remove_waiter(db, key, &*blocked);
        }
        self.answered.push(blocked);
        true
    }

    /// Tries a waiter that an earlier transaction could not reach. The transaction holds the token.
    pub(super) fn serve_late(&mut self, blocked: Arc<Blocked>) {
        let Some(db) = blocked.retry.as_ref().map(|retry| retry.db) else { return };
        self.nested(Caller::Waker, &mut Reply::default(), |cx| {
            cx.db.select(db);
            cx.serve(blocked);
        });
    }
}

impl Session {
    /// The command that the session is waiting in.
    pub fn blocked(&self) -> Option<&Arc<Blocked>> {
        self.blocked.as_ref()
    }

    /// Moves the queued pushes into `reply`, unless an answer that they must not overtake has yet to get there.
    #[inline]
    pub fn collect_pushes(&mut self, engine: &Engine, reply: &mut Reply) {
        let state = self.blocked.as_ref().map(|blocked| blocked.state.lock());
        if !matches!(state.as_deref(), Some(State::Answered(_))) {
            self.client.collect_pushes(reply);
            if self.client.take_lost_channels() {
                self.subscriptions.leave_lost_channels(&self.client, &engine.pubsub, reply);
            }
        }
    }

    /// Adds the blocked command's answer to `reply`, if it has one. Returns whether the session can go on.
    pub fn resume(&mut self, engine: &Engine, reply: &mut Reply) -> bool {
        let Some(blocked) = &self.blocked else { return true };
        let reply_start = reply.len();
        match &*blocked.state.lock() {
            State::Waiting => return false,
            State::Answered(answer) => reply.raw(answer.as_bytes()),
            State::Closed => {}
        }
        if !blocked.is_paused() {
            self.replies.conclude(reply, reply_start);
        }
        if blocked.retry.is_some() {
            self.note_writes(engine);
        }
        engine.abandon_blocked(self);
        true
    }
}

impl Engine {
    pub(super) fn abandon_blocked(&self, session: &mut Session) {
        let Some(blocked) = session.blocked.take() else { return };
        *blocked.state.lock() = State::Closed;
        *session.client.blocked.lock() = None;
        self.with_context(session, |cx| {
            for (db, key) in blocked.keys() {
                cx.deregister(Registration::Waiter(db, key.into(), Arc::clone(&blocked)));
                cx.commit();
            }
        });
    }
}
