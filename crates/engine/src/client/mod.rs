//! The side of a connection that other connections can see and reach.

mod blocked;
mod describe;
mod inbox;
mod registry;
mod roles;
mod tracker;

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU8, AtomicU32, AtomicU64, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::task::Waker;
use std::time::Instant;

use arc_swap::ArcSwapOption;
use atomic_waker::AtomicWaker;
use parking_lot::Mutex;
use ruddle_config::{OutputLimit, OutputLimits};
use ruddle_keyspace::EntryNumber;
use ruddle_resp::{Protocol, Reply};
use ruddle_types::UnixMs;

use crate::acl::Account;
use crate::barrier::{Clearance, Gate};
use crate::stats::Stats;
pub use blocked::Blocked;
pub(crate) use blocked::{OnTimeout, Retry};
use inbox::Inbox;
pub(crate) use inbox::{Collected, IfLost, Push, Urgency};
pub(crate) use registry::registration_size;
pub use registry::{Clients, Hold};
pub use roles::Role;
pub(crate) use tracker::{Tracker, TrackingMode};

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

/// Who is at the other end of a replication link. The limits of clients do not hold for such a link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LinkTo {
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
    /// Whether its commands are running, which is not being idle however long they take.
    pub is_running: AtomicBool,
    /// One more than the id of the last command's row, or 0.
    pub last_command: AtomicUsize,
    pub commands: AtomicU64,
    /// How often it has sent `RESET`.
    pub resets: AtomicU64,
    pub db: AtomicU32,
    pub is_resp3: AtomicBool,
    pub no_touch: AtomicBool,
    pub no_evict: AtomicBool,
    pub is_monitor: AtomicBool,
    /// Whether it has sent `READONLY`.
    pub reads_replicas: AtomicBool,
    /// Whether it has sent `CLIENT CAPA redirect`.
    pub follows_redirects: AtomicBool,
    /// Whether a service has done something for it that ends with this server's leading, such as renewing a lease.
    pub is_served: AtomicBool,
    /// Whether it is passed on to the leader of a group.
    pub is_attached: AtomicBool,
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
    /// How many of those bytes are lent to it, and shared with keys or other replies.
    pub lent_len: AtomicUsize,
    /// Whether there is a [`Hold`] on it, and whether `timeout` has passed since that began.
    is_held: AtomicBool,
    has_timed_out: AtomicBool,
    /// Bytes of the replication stream that it has yet to be sent. All replicas share them.
    pub stream_len: AtomicUsize,
    /// Bytes of queued commands, watched keys and subscriptions.
    pub state_len: AtomicUsize,
    /// Its size as last booked against `maxmemory-clients`.
    booked: AtomicUsize,
    pub input_total: AtomicU64,
    pub output_total: AtomicU64,
    /// The sum of both totals at the last call of [`Self::idle_ms`].
    traffic_seen: AtomicU64,
}

impl Activity {
    /// How long the client has been idle. Bytes that moved since the last call, as parts of a large value do, end that.
    fn idle_ms(&self, now: UnixMs) -> i64 {
        let traffic = self.input_total.load(Relaxed) + self.output_total.load(Relaxed);
        if self.traffic_seen.swap(traffic, Relaxed) != traffic || self.is_running.load(Relaxed) {
            self.last_active_ms.store(now.0, Relaxed);
        }
        now.0 - self.last_active_ms.load(Relaxed)
    }
}

/// About what the side of a connection takes that only its own task touches.
const SESSION_SIZE: usize = 512;

const MAIL: u8 = 1;
const KILLED: u8 = 2;
const LOST_CHANNELS: u8 = 4;
/// The inbox has pushes that wait at the barrier.
const HELD: u8 = 8;
/// Its output waits for an entry that is lost, so the upkeep wakes it to look again.
const AWAITS_RECOVERY: u8 = 16;
/// See [`Client::disowned`].
const DISOWNED: u8 = 32;

/// Why a connection may have to close. Only its own task knows enough to decide.
#[derive(Clone, Copy)]
pub(crate) enum Disowned {
    /// Its writes after this entry must not be confirmed.
    Writes(EntryNumber),
    /// The server has stopped leading its group. Nothing beyond this may leave, and only a free session can go on.
    Session(Clearance),
}

pub struct Client {
    pub id: u64,
    pub peer: Peer,
    pub created: Instant,
    pub labels: Mutex<Labels>,
    pub activity: Activity,
    pub link_to: OnceLock<LinkTo>,
    /// The fencing tokens of the locks that were taken through this connection, and not released through it.
    pub lock_tokens: Mutex<BTreeSet<i64>>,
    pub(crate) account: Mutex<Arc<Account>>,
    pub(crate) tracker: ArcSwapOption<Tracker>,
    pub(crate) blocked: Mutex<Option<Arc<Blocked>>>,
    inbox: Mutex<Inbox>,
    /// Since when the output has been above the soft limit.
    over_soft_limit: Mutex<Option<Instant>>,
    disowned: Mutex<Option<Disowned>>,
    signals: AtomicU8,
    /// A bit for each [`Role`], and where those are counted if the client is a listed one.
    roles: AtomicU8,
    counted_in: Option<Arc<Stats>>,
    task: AtomicWaker,
}

impl Client {
    /// What an idle client takes.
    pub const FIXED_MEMORY: usize = size_of::<Self>() + SESSION_SIZE;

    pub(crate) fn new(id: u64, peer: Peer, account: Arc<Account>) -> Self {
        Self {
            id,
            peer,
            created: Instant::now(),
            labels: Mutex::default(),
            activity: Activity { last_active_ms: UnixMs::now().0.into(), ..Activity::default() },
            link_to: OnceLock::new(),
            lock_tokens: Mutex::default(),
            account: Mutex::new(account),
            tracker: ArcSwapOption::empty(),
            blocked: Mutex::default(),
            inbox: Mutex::default(),
            over_soft_limit: Mutex::default(),
            disowned: Mutex::default(),
            signals: AtomicU8::new(0),
            roles: AtomicU8::new(0),
            counted_in: None,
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

    pub fn is_tracking(&self) -> bool {
        self.tracker.load().is_some()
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
        self.signals.load(Acquire) & !AWAITS_RECOVERY != 0
    }

    #[inline(always)]
    pub(crate) fn has_signals(&self) -> bool {
        self.signals.load(Acquire) != 0
    }

    /// Has the connection closed, without sending what is left.
    pub fn kill(&self) {
        self.set_role(Role::Uncounted, true);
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
    pub(crate) fn take_lost_channels(&self) -> bool {
        self.signals.load(Relaxed) & LOST_CHANNELS != 0 && self.signals.fetch_and(!LOST_CHANNELS, AcqRel) != 0
    }

    /// Has the connection closed if it has made a write after `released`. Only its own task knows that.
    pub(crate) fn disown_writes(&self, released: EntryNumber) {
        // An answer that leaves the inbox counts as a write of the session, so the inbox is looked at first.
        if self.inbox.lock().has_answer_after(released) {
            return self.kill();
        }
        self.disown(Disowned::Writes(released));
    }

    pub(crate) fn disown(&self, disowned: Disowned) {
        self.disowned.lock().get_or_insert(disowned);
        self.signal(DISOWNED);
    }

    #[inline]
    pub(crate) fn is_disowned(&self) -> bool {
        self.signals.load(Acquire) & DISOWNED != 0
    }

    #[inline]
    pub(crate) fn take_disowned(&self) -> Option<Disowned> {
        if !self.is_disowned() {
            return None;
        }
        self.signals.fetch_and(!DISOWNED, AcqRel);
        self.disowned.lock().take()
    }

    /// Has the connection's task look again at whatever it waits for.
    pub fn wake(&self) {
        self.task.wake();
    }

    /// Has the connection's task woken soon, since the barrier does not say when a lost entry is released after all.
    pub fn await_recovery(&self) {
        self.signals.fetch_or(AWAITS_RECOVERY, AcqRel);
    }

    fn wake_if_awaiting_recovery(&self) {
        if self.signals.load(Relaxed) & AWAITS_RECOVERY != 0 {
            self.signals.fetch_and(!AWAITS_RECOVERY, AcqRel);
            self.wake();
        }
    }

    /// Queues a push whatever the limits are, and returns how many bytes the inbox then has.
    #[inline]
    fn enqueue(&self, push: Push) -> usize {
        let mut inbox = self.inbox.lock();
        let is_news = inbox.add(push);
        let len = inbox.len();
        drop(inbox);
        if is_news {
            self.signal(MAIL);
        }
        len
    }

    /// Whether pushes have arrived since they were last collected.
    #[inline]
    pub fn has_new_pushes(&self) -> bool {
        self.signals.load(Relaxed) & MAIL != 0
    }

    #[inline]
    pub(crate) fn has_pushes(&self) -> bool {
        self.signals.load(Acquire) & (MAIL | HELD) != 0
    }

    /// Moves the queued pushes behind the replies made so far.
    pub(crate) fn collect_pushes(&self, reply: &mut Reply, gate: &Gate, urgency: Urgency) -> Collected {
        self.signals.fetch_and(!(MAIL | HELD), AcqRel);
        let collected = Inbox::collect(&self.inbox, reply, gate, urgency);
        if collected.awaited.is_some() || collected.has_lost {
            self.signals.fetch_or(if collected.has_lost { HELD | AWAITS_RECOVERY } else { HELD }, AcqRel);
        }
        collected
    }

    /// Bytes waiting to be sent.
    pub fn output_len(&self) -> usize {
        self.activity.output_len.load(Relaxed) + self.inbox.lock().len()
    }

    /// Bytes held for this client: its state, and the input and output that wait.
    pub fn memory(&self) -> usize {
        let held = self.activity.state_len.load(Relaxed) + self.activity.input_len.load(Relaxed) + self.output_len();
        Self::FIXED_MEMORY + held
    }

    #[inline]
    pub(crate) fn output_limit<'a>(&self, limits: &'a OutputLimits) -> &'a OutputLimit {
        // Like a subscriber, a monitor is sent what it did not ask for, so one that stalls would fill the memory.
        if self.is_subscriber() || self.activity.is_monitor.load(Relaxed) { &limits.pubsub } else { &limits.normal }
    }

    #[inline]
    fn exceeds_hard_limit(&self, len: usize, limits: &OutputLimits) -> bool {
        (1..=len).contains(&self.output_limit(limits).hard) && self.link_to.get().is_none()
    }
}
