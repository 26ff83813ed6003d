//! Replication: the state machine of `ruddle_topology`, joined to the keyspace, the log and the connections.
//!
//! On a primary, writers only append to the log. Whoever next looks at the state moves that into the backlog, from
//! which each replica's connection sends (`feed`). On a replica, one thread reads the link (`link`) and applies it
//! (`apply`). A thread of its own watches the time for both (`supervise`).
//!
//! The role changes only under the token and all shards. A replica holds the token from applying a piece of the stream
//! until it has added it to the backlog, so to any other holder the data and the offset agree.
//!
//! The state's lock comes after the shards and before the log's. Nothing is waited for under it.

mod admission;
mod apply;
mod bookmark;
mod feed;
mod info;
mod link;
mod own_keys;
mod psync;
mod rebirth;
mod receive;
pub(crate) mod role;
mod shutdown;
mod supervise;
mod transfer;
mod wait;

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::thread::Thread;

use parking_lot::Mutex;
use ruddle_config::Settings;
use ruddle_keyspace::{DbIndex, Log, Readers};
use ruddle_topology::replication::{Counts, Dropped, Limits, Machine, Refusals};

use crate::engine::{Client, Condition, Engine, PauseOwner};
use crate::prelude::*;
pub(crate) use bookmark::{Bookmark, BookmarkReader};
pub use feed::Feed;
use feed::Outlet;
pub(crate) use info::{info_section, memory_info};
pub(crate) use psync::Suitor;
pub use ruddle_topology::replication::Address;
pub(crate) use transfer::Transfer;

pub(crate) const READ_ONLY: Error = Error::new("READONLY You can't write against a read only replica.");
pub(crate) const STALE_DATA: Error =
    Error::new("MASTERDOWN Link with MASTER is down and replica-serve-stale-data is set to 'no'.");
const NO_REPLICAS: Error = Error::new("NOREPLICAS Not enough good replicas to write.");

/// The buffer between log and backlog keeps at most this much room.
const LARGEST_KEPT_BUFFER: usize = 1 << 20;

pub(crate) fn generic_commands() -> Vec<Spec> {
    let tips = "request_policy:all_shards response_policy:agg_min";
    let wait = |name, arity, handler| Spec::new(name, arity, BLOCKING, handler).acl(Acl::CONNECTION).tips(tips);
    vec![
        wait("wait", 3, wait::wait).doc(
            "3.0.0",
            "numreplicas timeout",
            "Waits until replicas have the connection's writes.",
        ),
        wait("waitaof", 4, wait::wait_aof).doc(
            "7.2.0",
            "numlocal numreplicas timeout",
            "Waits until the connection's writes are synced to the append-only file.",
        ),
    ]
}

pub(crate) fn server_commands() -> Vec<Spec> {
    let follow = |name| Spec::new(name, 3, ADMIN | NOSCRIPT | STALE | NO_ASYNC_LOADING | WIDE, role::replicaof);
    let (primary, sync) = ("<host port|NO ONE>", ADMIN | NOSCRIPT | NO_ASYNC_LOADING | NO_MULTI | WIDE);
    vec![
        follow("replicaof").doc("5.0.0", primary, "Makes the server a replica of another, or a primary again."),
        follow("slaveof").doc("1.0.0", primary, "The old name of REPLICAOF."),
        Spec::new("failover", -1, ADMIN | NOSCRIPT | STALE | WIDE, role::failover).doc(
            "6.2.0",
            "[TO host port [FORCE]] [ABORT] [TIMEOUT milliseconds]",
            "Trades roles with a replica, without losing a write.",
        ),
        Spec::new("role", 1, NOSCRIPT | LOADING | STALE | FAST, info::role).acl(Acl::ADMIN | Acl::DANGEROUS).doc(
            "2.8.12",
            "",
            "Returns the server's part in replication.",
        ),
        Spec::new("replconf", -1, ADMIN | NOSCRIPT | LOADING | STALE | ALLOW_BUSY, psync::replconf)
            .peers(Peers::ALL)
            .doc("3.0.0", "", "Describes a replica to its primary."),
        Spec::new("psync", -3, sync, psync::psync).doc(
            "2.8.0",
            "replicationid offset",
            "Asks for the stream of writes from an offset on, or else for a snapshot and the stream.",
        ),
        Spec::new("sync", 1, sync, psync::sync).doc("1.0.0", "", "Asks for a snapshot and the stream of writes."),
    ]
}

pub(crate) struct Replication {
    state: Mutex<State>,
    /// Locked before the state.
    waiters: Mutex<Vec<wait::Waiter>>,
    is_writable_replica: AtomicBool,
    own_keys: Mutex<own_keys::OwnKeys>,
    supervisor: OnceLock<Thread>,
    has_ended: AtomicBool,
}

struct State {
    machine: Machine<Arc<Outlet>>,
    refusals: Refusals,
    /// What is on its way from the log to the backlog.
    buffer: Vec<u8>,
    /// The database that a primary's stream has selected where this replica stands.
    stream_db: DbIndex,
    /// The link to the primary as a client, while it is up.
    primary: Option<Arc<Client>>,
    download: receive::Download,
    /// Where the stream stood before the last `REPLCONF GETACK`.
    asked_at: Option<u64>,
    is_paused_for_failover: bool,
    /// Whether the snapshot thread is working for replicas.
    is_transferring: bool,
    shutdown: shutdown::Delay,
    watch: rebirth::Watch,
}

/// A replica's link, as others need to know it.
#[derive(Clone, Debug)]
pub struct PrimaryLink {
    pub primary: Address,
    pub is_up: bool,
    /// How long ago that primary was last heard, unless this server has never been in step with it.
    pub silence_ms: Option<u64>,
    /// The primary has restarted without writes that this server has, which keeps them and waits for a promotion.
    pub primary_lost_data: bool,
}

impl Replication {
    pub fn new(settings: &Settings) -> Self {
        let seed = getrandom::u64().expect("the system has random numbers");
        let mut machine = Machine::new(limits(settings), fastrand::Rng::with_seed(seed));
        if let Some(primary) = &settings.replicaof {
            machine.follow(Address { host: primary.host.clone(), port: primary.port });
        }
        let state = State {
            machine,
            refusals: Refusals::default(),
            buffer: Vec::new(),
            stream_db: DbIndex(0),
            primary: None,
            download: receive::Download::default(),
            asked_at: None,
            is_paused_for_failover: false,
            is_transferring: false,
            shutdown: shutdown::Delay::default(),
            watch: rebirth::Watch::default(),
        };
        Self {
            state: Mutex::new(state),
            waiters: Mutex::default(),
            is_writable_replica: AtomicBool::new(false),
            own_keys: Mutex::default(),
            supervisor: OnceLock::new(),
            has_ended: AtomicBool::new(false),
        }
    }
}

fn limits(settings: &Settings) -> Limits {
    let output = settings.client_output_buffer_limit.replica;
    Limits {
        backlog_size: settings.repl_backlog_size,
        backlog_ttl_ms: settings.repl_backlog_ttl.saturating_mul(1000),
        timeout_ms: settings.repl_timeout * 1000,
        ping_period_ms: settings.repl_ping_replica_period * 1000,
        diskless: settings.repl_diskless_sync,
        diskless_delay_ms: settings.repl_diskless_sync_delay * 1000,
        diskless_max_replicas: settings.repl_diskless_sync_max_replicas,
        hard_limit: output.hard as u64,
        soft_limit: output.soft as u64,
        soft_limit_ms: output.soft_seconds.saturating_mul(1000),
    }
}

impl State {
    /// Moves what writers have logged into the backlog.
    fn absorb(&mut self, log: &Log, take: fn(&Log, &mut Vec<u8>), now_ms: u64) {
        take(log, &mut self.buffer);
        if !self.buffer.is_empty() {
            self.machine.append(&self.buffer, now_ms);
            self.buffer.clear();
            self.buffer.shrink_to(LARGEST_KEPT_BUFFER);
        }
    }

    fn stop_link(&mut self, reason: &str, now_ms: u64) {
        tracing::error!(
            "REPLICATION STOPPED: {reason}. The data here falls behind the primary's until REPLICAOF or CLUSTER \
             REPLICATE is sent again, which starts with a full sync"
        );
        self.machine.stop_link(reason.into(), now_ms);
    }

    /// Forgets the links that `CLIENT KILL` or the like has closed, whose own tasks may not have noticed yet.
    fn bury_killed(&mut self, now_ms: u64) {
        self.machine.replicas.retain(|replica| !replica.link.is_closed());
        if self.primary.take_if(|primary| primary.is_killed()).is_some() {
            tracing::warn!("Connection with master lost: it was closed here");
            self.machine.link_failed("it was closed here".into(), now_ms);
        }
    }
}

impl Engine {
    /// Gives `work` the state as of now, and the time. Afterwards the rest of the server is brought in line with it.
    fn replicate<T>(&self, work: impl FnOnce(&mut State, u64) -> T) -> T {
        let mut state = self.replication.state.lock();
        let now_ms = self.uptime_ms();
        state.bury_killed(now_ms);
        state.absorb(self.keyspace.log(), Log::take_stream, now_ms);
        let result = work(&mut state, now_ms);
        self.settle(&mut state, now_ms);
        result
    }

    fn settle(&self, state: &mut State, now_ms: u64) {
        let (machine, log, settings) = (&mut state.machine, self.keyspace.log(), self.settings.load());
        if machine.records_writes() != log.readers().contains(Readers::REPLICAS) {
            log.set_stream(machine.records_writes().then(|| machine.offset()));
            (state.asked_at, state.stream_db) = (None, DbIndex(0));
        }
        while let Some((replica, reason)) = machine.replicas.poll_dropped() {
            tracing::warn!("Disconnecting the replica {}: {reason}", replica.address());
            self.stats.local().output_limit_disconnections.add((reason == Dropped::Behind).into());
            replica.link.client.kill();
        }
        let (is_replica, is_up) = (machine.follower.is_some(), machine.follower.as_ref().is_some_and(|it| it.is_up()));
        if let Some(primary) = state.primary.take_if(|_| !is_up) {
            primary.kill();
        }
        if self.is_replica() != is_replica {
            self.keyspace.set_replica(is_replica);
        }
        if self.is_writable_replica() != (is_replica && !settings.replica_read_only) {
            self.replication.is_writable_replica.fetch_not(Relaxed);
        }
        let lacks_replicas = !is_replica
            && settings.min_replicas_max_lag > 0
            && machine.replicas.count_good(settings.min_replicas_max_lag, now_ms) < settings.min_replicas_to_write;
        self.conditions.set(Condition::NoReplicas, lacks_replicas, NO_REPLICAS);
        // Until a failover is decided, writes wait in its pause.
        let is_read_only = is_replica && settings.replica_read_only && !machine.is_failover_pending();
        self.conditions.set(Condition::ReadOnly, is_read_only, READ_ONLY);
        self.conditions.set(Condition::Stale, is_replica && !is_up && !settings.replica_serve_stale_data, STALE_DATA);
        self.conditions.set(Condition::DataLost, machine.is_fenced(now_ms), rebirth::DATA_LOST);
        if !machine.is_failover_pending() && std::mem::take(&mut state.is_paused_for_failover) {
            self.end_pause(PauseOwner::Failover);
        }
    }

    pub(crate) fn apply_replication_settings(&self) {
        self.replicate(|state, now_ms| {
            state.machine.limits = limits(&self.settings.load());
            state.machine.append(&[], now_ms);
        });
    }

    #[inline]
    pub fn is_replica(&self) -> bool {
        self.keyspace.is_replica()
    }

    #[inline]
    pub(crate) fn is_writable_replica(&self) -> bool {
        self.replication.is_writable_replica.load(Relaxed)
    }

    /// How many bytes of the stream this server has written or applied.
    pub fn replication_offset(&self) -> u64 {
        self.replicate(|state, _| state.machine.offset())
    }

    /// A primary has none.
    pub fn primary_link(&self) -> Option<PrimaryLink> {
        self.replicate(|state, now_ms| {
            let link = state.machine.follower.as_ref()?;
            Some(PrimaryLink {
                primary: link.primary.clone(),
                is_up: link.is_up(),
                silence_ms: link.silence_ms(now_ms),
                primary_lost_data: state.machine.primary_lost_data(),
            })
        })
    }

    pub(crate) fn sync_counts(&self) -> Counts {
        self.replication.state.lock().machine.counts
    }

    /// For when the data has changed in a way that the stream does not tell. Every link starts with a full sync again.
    pub(crate) fn forget_history(&self) {
        self.replicate(|state, now_ms| {
            if state.machine.follower.as_ref().is_some_and(|link| link.is_up()) {
                state.machine.link_failed("the data was changed here".into(), now_ms);
            }
            state.machine.forget_history();
        });
    }

    pub(crate) fn rename_history(&self) {
        self.replicate(|state, _| state.machine.rename_history());
    }
}
