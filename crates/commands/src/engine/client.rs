//! The side of a connection that other connections can see and reach.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU8, AtomicU16, AtomicU64, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::task::Waker;
use std::time::Instant;

use arc_swap::ArcSwapOption;
use atomic_waker::AtomicWaker;
use parking_lot::Mutex;
use ruddle_config::{OutputLimit, OutputLimits};
use ruddle_resp::{Protocol, Reply};
use ruddle_types::UnixMs;

use super::{Blocked, Engine};
use crate::acl::Account;
use crate::tracking::Tracker;

/// Where a connection comes from.
#[derive(Clone, Debug, Default)]
pub struct Peer {
    pub address: String,
    pub local_address: String,
    pub descriptor: i32,
    /// Loopback or a Unix socket.
    pub is_local: bool,
    pub is_unix: bool,
    pub is_tls: bool,
}

/// What makes a connection a link of replication. The limits of clients do not hold for those.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tie {
    Primary,
    Replica,
}

/// What a client has said about itself.
#[derive(Clone, Debug, Default)]
pub struct Labels {
    pub name: Vec<u8>,
    pub library_name: Vec<u8>,
    pub library_version: Vec<u8>,
}

/// What the connection's own task publishes, mostly once for each batch of requests.
#[derive(Debug, Default)]
pub struct Activity {
    pub last_active_ms: AtomicI64,
    /// One more than the id of the last command's row, or 0.
    pub last_command: AtomicUsize,
    pub commands: AtomicU64,
    /// How often it has sent `RESET`.
    pub resets: AtomicU64,
    pub db: AtomicU16,
    pub is_resp3: AtomicBool,
    pub no_touch: AtomicBool,
    pub no_evict: AtomicBool,
    pub is_monitor: AtomicBool,
    /// Whether it has sent `READONLY`.
    pub reads_replicas: AtomicBool,
    /// Whether it has stopped taking requests and pushes for good.
    pub has_ended: AtomicBool,
    /// One more than the number of queued commands, or 0 outside `MULTI`.
    pub queued: AtomicUsize,
    pub watched: AtomicUsize,
    /// Channels, patterns and shard channels.
    pub subscriptions: [AtomicUsize; 3],
    /// Bytes received and not yet run.
    pub input_len: AtomicUsize,
    /// Bytes of replies not yet sent, without the inbox.
    pub output_len: AtomicUsize,
    /// Bytes of the replication stream that it has yet to be sent. All replicas share them.
    pub stream_len: AtomicUsize,
    /// Bytes of queued commands, watched keys and subscriptions.
    pub state_len: AtomicUsize,
    /// Its size as last booked against `maxmemory-clients`.
    pub(super) booked: AtomicUsize,
    pub input_total: AtomicU64,
    pub output_total: AtomicU64,
    /// The sum of both totals at the last call of [`Self::idle_ms`].
    traffic_seen: AtomicU64,
}

/// An inbox up to this size keeps its memory for the next messages.
const KEPT_INBOX: usize = 6 << 10;

impl Activity {
    /// How long the client has been idle. Bytes that moved since the last call, as parts of a large value do, end that.
    pub(super) fn idle_ms(&self, now: UnixMs) -> i64 {
        let traffic = self.input_total.load(Relaxed) + self.output_total.load(Relaxed);
        if self.traffic_seen.swap(traffic, Relaxed) != traffic {
            self.last_active_ms.store(now.0, Relaxed);
        }
        now.0 - self.last_active_ms.load(Relaxed)
    }
}

const MAIL: u8 = 1;
const KILLED: u8 = 2;
const LOST_CHANNELS: u8 = 4;

pub struct Client {
    pub id: u64,
    pub peer: Peer,
    pub created: Instant,
    pub labels: Mutex<Labels>,
    pub activity: Activity,
    pub tie: OnceLock<Tie>,
    pub(super) account: Mutex<Arc<Account>>,
    pub(crate) tracker: ArcSwapOption<Tracker>,
    pub(super) blocked: Mutex<Option<Arc<Blocked>>>,
    /// Pushes, encoded, that the connection's task has yet to put behind its replies.
    inbox: Mutex<Vec<u8>>,
    /// Since when the output has been above the soft limit.
    over_soft_limit: Mutex<Option<Instant>>,
    signals: AtomicU8,
    task: AtomicWaker,
}

impl Client {
    pub(super) fn new(id: u64, peer: Peer, account: Arc<Account>) -> Self {
        Self {
            id,
            peer,
            created: Instant::now(),
            labels: Mutex::default(),
            activity: Activity { last_active_ms: UnixMs::now().0.into(), ..Activity::default() },
            tie: OnceLock::new(),
            account: Mutex::new(account),
            tracker: ArcSwapOption::empty(),
            blocked: Mutex::default(),
            inbox: Mutex::default(),
            over_soft_limit: Mutex::default(),
            signals: AtomicU8::new(0),
            task: AtomicWaker::new(),
        }
    }

    pub fn account(&self) -> Arc<Account> {
        Arc::clone(&self.account.lock())
    }

    pub fn protocol(&self) -> Protocol {
        if self.activity.is_resp3.load(Relaxed) { Protocol::Resp3 } else { Protocol::Resp2 }
    }

    pub fn is_subscriber(&self) -> bool {
        self.activity.subscriptions.iter().any(|count| count.load(Relaxed) > 0)
    }

    /// The command that the client is waiting in.
    pub fn blocked(&self) -> Option<Arc<Blocked>> {
        self.blocked.lock().clone()
    }

    fn signal(&self, signal: u8) {
        if self.signals.fetch_or(signal, AcqRel) & signal == 0 {
            self.task.wake();
        }
    }

    /// Whether the connection's task has something to attend to. If not, `waker` is called when it has.
    #[inline]
    pub fn poll_signals(&self, waker: &Waker) -> bool {
        self.task.register(waker);
        self.signals.load(Acquire) != 0
    }

    /// Has the connection closed, without sending what is left.
    pub fn kill(&self) {
        self.signal(KILLED);
    }

    #[inline]
    pub fn is_killed(&self) -> bool {
        self.signals.load(Acquire) & KILLED != 0
    }

    /// Tells the connection's task that the hub has dropped some of its shard channels.
    pub(crate) fn note_lost_channels(&self) {
        self.signal(LOST_CHANNELS);
    }

    #[inline]
    pub(super) fn take_lost_channels(&self) -> bool {
        self.signals.load(Relaxed) & LOST_CHANNELS != 0 && self.signals.fetch_and(!LOST_CHANNELS, AcqRel) != 0
    }

    /// Has the connection's task look at its blocked command again.
    pub(crate) fn wake(&self) {
        self.task.wake();
    }

    /// Queues an encoded push. It never waits for the client: one that is too far behind is disconnected.
    #[inline]
    pub fn push(&self, encoded: &[u8], engine: &Engine, limits: &OutputLimits) {
        let mut inbox = self.inbox.lock();
        let was_empty = inbox.is_empty();
        let len = inbox.len() + encoded.len() + self.activity.output_len.load(Relaxed);
        if self.is_killed() || self.exceeds_hard_limit(len, limits) {
            drop(inbox);
            return self.kill_for_output(engine);
        }
        inbox.extend_from_slice(encoded);
        drop(inbox);
        if was_empty {
            self.signal(MAIL);
        }
        engine.book_memory(self);
    }

    #[inline]
    pub fn has_pushes(&self) -> bool {
        self.signals.load(Relaxed) & MAIL != 0
    }

    /// Moves the queued pushes behind the replies made so far.
    #[inline]
    pub fn collect_pushes(&self, reply: &mut Reply) {
        if self.has_pushes() {
            self.drain_inbox(reply);
        }
    }

    /// As [`Self::collect_pushes`], also for pushes whose sender has not signalled yet.
    pub(crate) fn drain_inbox(&self, reply: &mut Reply) {
        self.signals.fetch_and(!MAIL, AcqRel);
        let mut inbox = self.inbox.lock();
        if inbox.capacity() <= KEPT_INBOX {
            reply.buffer().append(&mut inbox);
        } else {
            // A long copy must not hold up publishers.
            let pushes = std::mem::take(&mut *inbox);
            drop(inbox);
            reply.raw(&pushes);
        }
    }

    /// Bytes waiting to be sent.
    pub fn output_len(&self) -> usize {
        self.activity.output_len.load(Relaxed) + self.inbox.lock().len()
    }

    /// Bytes held for this client: its state, and the input and output that wait.
    pub fn memory(&self) -> usize {
        let held = self.activity.state_len.load(Relaxed) + self.activity.input_len.load(Relaxed) + self.output_len();
        size_of::<Self>() + size_of::<super::Session>() + held
    }

    #[inline]
    pub(super) fn output_limit<'a>(&self, limits: &'a OutputLimits) -> &'a OutputLimit {
        // Like a subscriber, a monitor is sent what it did not ask for, so one that stalls would fill the memory.
        if self.is_subscriber() || self.activity.is_monitor.load(Relaxed) { &limits.pubsub } else { &limits.normal }
    }

    #[inline]
    pub(super) fn exceeds_hard_limit(&self, len: usize, limits: &OutputLimits) -> bool {
        (1..=len).contains(&self.output_limit(limits).hard) && self.tie.get().is_none()
    }

    /// Disconnects the client if its output is over the hard limit, or has been over the soft one for too long.
    pub(super) fn enforce_output_limits(&self, engine: &Engine, limits: &OutputLimits) {
        let (len, limit) = (self.output_len(), self.output_limit(limits));
        let mut since = self.over_soft_limit.lock();
        *since = (1..=len).contains(&limit.soft).then(|| since.unwrap_or_else(Instant::now));
        if since.is_some_and(|since| since.elapsed().as_secs() > limit.soft_seconds)
            || self.exceeds_hard_limit(len, limits)
        {
            self.kill_for_output(engine);
        }
    }

    #[cold]
    pub(crate) fn kill_for_output(&self, engine: &Engine) {
        if !self.is_killed() {
            self.kill();
            engine.stats.local().output_limit_disconnections.add(1);
            tracing::warn!(
                "Closing client {} at {}: it is over client-output-buffer-limit",
                self.id,
                self.peer.address
            );
        }
    }
}

/// The connected clients.
#[derive(Default)]
pub struct Clients {
    by_id: Mutex<BTreeMap<u64, Arc<Client>>>,
    last_id: AtomicU64,
}

impl Clients {
    pub(super) fn add(&self, peer: Peer, account: Arc<Account>, most: usize) -> Option<Arc<Client>> {
        let mut by_id = self.by_id.lock();
        if by_id.len() >= most {
            return None;
        }
        let client = Arc::new(Client::new(self.last_id.fetch_add(1, Relaxed) + 1, peer, account));
        by_id.insert(client.id, Arc::clone(&client));
        Some(client)
    }

    pub(super) fn remove(&self, id: u64) {
        self.by_id.lock().remove(&id);
    }

    pub fn get(&self, id: u64) -> Option<Arc<Client>> {
        self.by_id.lock().get(&id).cloned()
    }

    /// In order of arrival.
    pub fn all(&self) -> Vec<Arc<Client>> {
        self.by_id.lock().values().cloned().collect()
    }
}
