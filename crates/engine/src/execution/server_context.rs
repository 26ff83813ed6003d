//! One session's transactions on one thread, and all that the handler of a server command sees.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arc_swap::Guard;
use ruddle_config::{EventClasses, Settings};
use ruddle_keyspace::{EntryNumber, Tracking, Txn};
use ruddle_resp::{Protocol, Reply, Slot};

use super::eviction::Gauge;
use super::execute::SLOW_TICKS;
use super::outbox::Outbox;
use super::waiters::Serving;
use super::{Context, Engine, Observer, Origin, Router, ScriptFate, ScriptRules, Session, Stop};
use crate::client::Client;
use crate::stats::{ThreadStats, slowlog, ticks};

pub struct ServerContext<'e> {
    pub db: Txn<'e>,
    pub reply: &'e mut Reply,
    pub settings: Guard<Arc<Settings>>,
    pub origin: Origin,
    pub session: &'e mut Session,
    pub engine: &'e Engine,
    pub stats: &'e ThreadStats,
    /// In a cluster, the slot of the running request.
    pub slot: Option<Slot>,
    pub(super) router: Option<&'e dyn Router>,
    pub(super) outbox: Outbox,
    /// The blocked command that [`Origin::Waiter`] is running.
    pub(super) serving: Option<Serving>,
    /// What the running script may do.
    pub(super) script: ScriptRules,
    pub(super) script_has_written: bool,
    pub(super) script_fate: Option<Arc<ScriptFate>>,
    /// Whether the global lock stays with the batch for a next command that needs it.
    pub(super) keeps_global_lock: bool,
    pub(super) memory: Gauge,
    /// Where the reply to the client's request starts.
    pub(super) reply_start: usize,
    /// When the last command ended, which is taken as the start of the next.
    pub(super) ticks: u64,
    /// A command that takes fewer ticks is neither slow nor makes the batch's time stale.
    pub(super) notable_ticks: u64,
    /// A request or a reply of up to this many bytes enters no log.
    pub(super) notable_size: usize,
    /// `latency-tracking`, kept at hand.
    pub(super) keeps_histograms: bool,
    /// Whether anybody counts what commands cost.
    pub(super) is_metered: bool,
    /// Whether the transaction has been given up, and must leave no trace outside the keys.
    pub(super) is_abandoned: bool,
    /// In a group, whether the batch has shown something that only the leader may show.
    pub(super) has_led: bool,
}

impl<'e> ServerContext<'e> {
    pub fn new(engine: &'e Engine, session: &'e mut Session, reply: &'e mut Reply) -> Self {
        let mut cx = Self::without_settings(engine, session, reply);
        cx.apply_settings();
        cx
    }

    /// The first half of [`Self::new`], which the compiler builds in place.
    #[inline(always)]
    pub(super) fn without_settings(engine: &'e Engine, session: &'e mut Session, reply: &'e mut Reply) -> Self {
        let (settings, stats) = (engine.settings.load(), engine.stats.local());
        Self {
            db: Txn::new(&engine.keyspace, session.db),
            reply,
            settings,
            origin: Origin::Client,
            session,
            engine,
            stats,
            slot: None,
            router: engine.plugins().router.as_deref(),
            outbox: Outbox::default(),
            serving: None,
            script: ScriptRules::default(),
            script_has_written: false,
            script_fate: None,
            keeps_global_lock: true,
            memory: Gauge::default(),
            reply_start: 0,
            ticks: ticks::now(),
            notable_ticks: 0,
            notable_size: 0,
            keeps_histograms: false,
            is_metered: false,
            is_abandoned: false,
            has_led: false,
        }
    }

    /// The part that a data handler sees.
    #[inline(always)]
    pub fn data(&mut self) -> Context<'_, 'e> {
        let Self { db, reply, settings, origin, session, engine, .. } = self;
        Context { db, reply, settings, origin: *origin, engine, session }
    }

    /// Lets the rest of the batch see settings that were just changed.
    pub fn reload_settings(&mut self) {
        self.settings = self.engine.settings.load();
        self.apply_settings();
    }

    #[inline(always)]
    pub(super) fn apply_settings(&mut self) {
        self.db.set_touching(self.session.touching);
        self.db.set_tracking(Tracking::of(&self.settings));
        self.memory.follow(&self.engine.memory_bounds, &self.settings);
        self.notable_ticks = slowlog::floor(&self.settings).min(SLOW_TICKS);
        // A threshold of -1 becomes the largest size.
        let (request, reply) =
            (self.settings.commandlog_request_larger_than, self.settings.commandlog_reply_larger_than);
        self.notable_size = (request as usize).min(reply as usize);
        self.keeps_histograms = self.settings.latency_tracking;
        self.is_metered = self.counts_slots() || self.engine.observers().contains(Observer::USAGE);
        let classes = self.settings.notify_keyspace_events;
        let channels = EventClasses::KEYSPACE | EventClasses::KEYEVENT | EventClasses::SUBKEY_CHANNELS;
        self.db.set_published(if classes.intersects(channels) { classes } else { EventClasses::empty() });
    }

    /// False on a node of a cluster that has only a part of the keys.
    pub fn has_every_slot(&self) -> bool {
        self.router.is_none_or(Router::has_every_slot)
    }

    pub(crate) fn set_protocol(&mut self, protocol: Protocol) {
        self.reply.protocol = protocol;
        self.session.client.activity.is_resp3.store(protocol == Protocol::Resp3, Relaxed);
    }

    pub(crate) fn set_evictable(&mut self, evictable: bool) {
        self.session.client.activity.no_evict.store(!evictable, Relaxed);
        self.bound_reply();
    }

    pub(crate) fn set_touching(&mut self, touching: bool) {
        self.session.touching = touching;
        self.db.set_touching(touching);
        self.session.client.activity.no_touch.store(!touching, Relaxed);
    }

    /// The client whose command is running.
    pub fn requester(&self) -> &Arc<Client> {
        self.serving.as_ref().map_or(&self.session.client, |serving| &serving.blocked.client)
    }

    /// Runs `work` for another origin, writing into `reply`. The selected database is restored afterwards.
    #[inline]
    pub fn nested<T>(&mut self, origin: Origin, reply: &mut Reply, work: impl FnOnce(&mut Self) -> T) -> T {
        let (outer, db) = (std::mem::replace(&mut self.origin, origin), self.db.db());
        std::mem::swap(self.reply, reply);
        let result = work(self);
        std::mem::swap(self.reply, reply);
        self.origin = outer;
        self.db.select(db);
        result
    }

    /// Where the session's committed writes end: a log entry, and an offset in the replication stream.
    #[inline]
    pub fn written(&mut self) -> (EntryNumber, u64) {
        if self.db.writes() > 0 {
            self.session.note_writes(self.db.seen(), self.engine);
        }
        (self.session.written, self.session.streamed_to)
    }
}

impl Drop for ServerContext<'_> {
    #[inline]
    fn drop(&mut self) {
        self.session.db = self.db.db();
        self.session.seen = self.session.seen.max(self.db.seen());
        // The shards are released only after this, so nobody gets to see what a panic has left half done.
        if std::thread::panicking() && self.db.holds_any_shard() {
            tracing::error!("An internal error may have left data half changed. Stopping.");
            self.engine.stop(Stop::Failed);
        }
    }
}

impl Engine {
    /// Does work that is no request and has no reply, and commits it.
    pub fn with_context<T>(&self, session: &mut Session, work: impl FnOnce(&mut ServerContext) -> T) -> T {
        let mut reply = Reply::default();
        let mut cx = ServerContext::new(self, session, &mut reply);
        let result = work(&mut cx);
        cx.commit();
        result
    }

    /// The same under the global lock, from a thread that may block and holds no lock that a command takes.
    pub fn with_global_lock<T>(&self, work: impl FnOnce(&mut ServerContext) -> T) -> T {
        self.with_context(&mut self.internal_session(), |cx| {
            cx.db.wait_for_global_lock();
            work(cx)
        })
    }
}
