//! How a command begins to wait, and how its connection goes on afterwards.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use ruddle_keyspace::{Awaited, Place, ShardSet, Wait, Waiter};
use ruddle_resp::Reply;

use super::upkeep::Leftover;
use super::{Context, Engine, Origin, Replies, ServerContext, Session};
use crate::args::Args;
use crate::client::{Blocked, OnTimeout, Retry, Urgency};
use crate::error::Error;
use crate::table::Request;

/// A ticket is drawn under the locks of the waiter's keys, so at each key they rise in the order of arrival.
pub(super) static NEXT_TICKET: AtomicU64 = AtomicU64::new(0);

/// How a command that found nothing wants to wait.
pub struct Block<'a> {
    /// Its keys, and what it awaits at each. If it is run again and goes on waiting, those who came later and await the
    /// same are not run.
    pub awaits: Vec<(&'a [u8], Awaited)>,
    /// `None` is for ever.
    pub timeout: Option<Duration>,
    /// The request to run again, which is the original one unless that must be pinned down, as `XREAD $` must.
    pub retry: Args<'a>,
}

impl<'a> Block<'a> {
    /// Awaits the same at each key.
    pub fn on(keys: &[&'a [u8]], awaited: Awaited, timeout: Option<Duration>, retry: Args<'a>) -> Self {
        Self { awaits: keys.iter().map(|&key| (key, awaited.clone())).collect(), timeout, retry }
    }
}

impl Context<'_, '_> {
    /// Ends a command that found nothing, and has written nothing: it blocks, and on timeout replies a null array.
    ///
    /// Inside a transaction or script it cannot block, and `nothing` writes its reply at once.
    pub fn block(&mut self, block: Block, nothing: fn(&mut Reply)) {
        self.block_with(block, nothing, Reply::null_array);
    }

    /// As [`Self::block`], with another reply on timeout.
    pub fn block_with(&mut self, block: Block, nothing: fn(&mut Reply), timed_out: fn(&mut Reply)) {
        match self.origin {
            Origin::Client => self.session.wants_to_block = true,
            Origin::Waiter => return self.session.wants_to_block = true,
            _ => return nothing(self.reply),
        }
        let spec = self.engine.table.find(block.retry).expect("the request to retry names a command");
        let mut awaits = block.awaits;
        awaits.sort_unstable();
        awaits.dedup();
        let (mut shards, mut has_destination) = (ShardSet::EMPTY, false);
        spec.for_each_key(block.retry, |index, _| {
            shards.insert(self.db.shard_of(block.retry[index]));
            has_destination |= awaits.binary_search_by_key(&block.retry[index], |(key, _)| *key).is_err();
        });
        let request = Request::new(spec, block.retry);
        let (db, ticket) = (self.db.db(), NEXT_TICKET.fetch_add(1, Relaxed));
        let places = awaits.into_iter().map(|(key, awaited)| (key.into(), Place { awaited, ticket })).collect();
        let retry = Retry { request, db, places, shards, has_destination };
        let blocked = self.start_blocking(block.timeout, Some(Box::new(timed_out)), Some(retry));
        for (key, place) in blocked.retry.iter().flat_map(|retry| &retry.places) {
            self.db.add_waiter(db, key, place.clone(), Arc::clone(&blocked) as Arc<dyn Waiter>);
        }
    }

    pub(super) fn start_blocking(
        &mut self,
        timeout: Option<Duration>,
        on_timeout: Option<OnTimeout>,
        retry: Option<Retry>,
    ) -> Arc<Blocked> {
        let deadline = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        let form = (self.reply.protocol, self.session.replies != Replies::On);
        let blocked = Blocked::begin(&self.session.client, form, deadline, on_timeout, retry);
        self.session.blocked = Some(Arc::clone(&blocked));
        blocked
    }
}

impl ServerContext<'_> {
    /// Ends a client's command without a reply. The connection runs nothing more until somebody calls
    /// [`Blocked::answer`].
    pub fn suspend(
        &mut self,
        timeout: Option<Duration>,
        on_timeout: impl Fn(&mut Reply) + Send + Sync + 'static,
    ) -> Arc<Blocked> {
        assert_eq!(self.origin, Origin::Client);
        self.data().start_blocking(timeout, Some(Box::new(on_timeout)), None)
    }

    /// The error with which a client's command that has changed nothing is run again from its start after `pause`.
    pub fn postpone(&mut self, pause: Duration) -> Error {
        assert_eq!(self.origin, Origin::Client);
        let since = Instant::now() - self.time_postponed();
        self.session.postponed = Some(Box::new((self.session.client.activity.commands.load(Relaxed), since)));
        Error::Wait(self.block_unread(pause))
    }

    /// Blocks the client before its request has run. Any wait leaves that unread, and the batch then sees that the
    /// session is blocked, and waits for that instead.
    pub(super) fn block_unread(&mut self, time: Duration) -> Wait {
        self.data().start_blocking(Some(time), None, None);
        Wait::GlobalLock
    }

    /// How long ago the running request was first postponed.
    pub fn time_postponed(&self) -> Duration {
        let running = self.session.client.activity.commands.load(Relaxed);
        let postponed = self.session.postponed.as_deref().filter(|(request, _)| *request == running);
        postponed.map_or(Duration::ZERO, |(_, since)| since.elapsed())
    }
}

impl Session {
    /// The command that the session is waiting in.
    pub fn blocked(&self) -> Option<&Arc<Blocked>> {
        self.blocked.as_ref()
    }

    /// Adds the blocked command's answer to `reply`, if it has one. Returns whether the session can go on.
    pub fn resume(&mut self, engine: &Engine, reply: &mut Reply) -> bool {
        let Some(blocked) = &self.blocked else { return true };
        if !blocked.has_ended() {
            return false;
        }
        let may_have_written = blocked.retry.is_some();
        self.collect_pushes(engine, reply, Urgency::BeforeReply);
        // An answer names its entry only while that is held, and one that is released may not be synced yet.
        if may_have_written {
            self.note_writes(engine.keyspace.log().released(), engine);
        }
        engine.abandon_blocked(self);
        true
    }
}

impl Engine {
    pub(super) fn abandon_blocked(&self, session: &mut Session) {
        let Some(blocked) = session.blocked.take() else { return };
        blocked.close();
        session.wants_to_block = false;
        self.with_context(session, |cx| {
            for (db, key) in blocked.keys() {
                cx.settle(Leftover::Waiter(db, key.into(), Arc::clone(&blocked)));
                cx.commit();
            }
        });
    }
}
