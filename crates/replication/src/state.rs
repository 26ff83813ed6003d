//! The state under replication's one lock, and keeping the log and the engine's conditions in line with it.

use std::sync::Arc;

use ruddle_config::Settings;
use ruddle_durability::Bookmark;
use ruddle_engine::client::Client;
use ruddle_engine::{Condition, Error, ErrorKind, Observer, PauseOwner};
use ruddle_keyspace::{DbIndex, EntryNumber, Log, Readers};
use ruddle_topology::replication::{Address, Dropped, Id, Limits, Machine, Position, Refusals};

use crate::Replication;
use crate::connection::ReplicaConnection;
use crate::lost_data::Restart;
use crate::receive::Download;
use crate::shutdown::Shutdowns;

const STALE_DATA: Error = Error::of(
    ErrorKind::Unavailable,
    "MASTERDOWN Link with MASTER is down and replica-serve-stale-data is set to 'no'.",
);
const NO_REPLICAS: Error = Error::of(ErrorKind::Unavailable, "NOREPLICAS Not enough good replicas to write.");

/// The buffer between log and backlog keeps at most this much room.
const LARGEST_KEPT_BUFFER: usize = 1 << 20;

pub struct State {
    pub machine: Machine<Arc<ReplicaConnection>>,
    pub refusals: Refusals,
    /// What is on its way from the log to the backlog.
    buffer: Vec<u8>,
    /// What the barrier still held of this server's own writes when it became a replica.
    held_at_demotion: Option<Held>,
    /// The database that a primary's stream has selected where this replica stands.
    pub stream_db: DbIndex,
    /// The link to the primary as a client, while it is up.
    pub primary: Option<Arc<Client>>,
    pub download: Download,
    /// Where the stream stood before the last `REPLCONF GETACK`.
    pub asked_at: Option<u64>,
    pub is_paused_for_failover: bool,
    /// Whether the snapshot thread is working for replicas.
    pub is_transferring: bool,
    /// Whether a Redis with search has been promised a snapshot since the indexes were last sent as commands.
    pub owes_indexes: bool,
    pub shutdowns: Shutdowns,
    pub restart: Restart,
    /// The history that the AOF was last told of.
    pub named_history: Option<Id>,
}

/// The stream from `offset` on must not be sent before `entry` is released.
#[derive(Clone, Copy)]
pub struct Held {
    pub offset: u64,
    pub entry: EntryNumber,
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
    pub fn new(settings: &Settings) -> Self {
        let seed = getrandom::u64().expect("the system has random numbers");
        let mut machine = Machine::new(limits(settings), fastrand::Rng::with_seed(seed));
        if let Some(primary) = &settings.replicaof {
            machine.follow(Address { host: primary.host.clone(), port: primary.port });
        }
        Self {
            machine,
            refusals: Refusals::default(),
            buffer: Vec::new(),
            held_at_demotion: None,
            stream_db: DbIndex(0),
            primary: None,
            download: Download::default(),
            asked_at: None,
            is_paused_for_failover: false,
            is_transferring: false,
            owes_indexes: false,
            shutdowns: Shutdowns::default(),
            restart: Restart::default(),
            named_history: None,
        }
    }

    /// Moves what writers have logged into the backlog.
    fn fill_backlog(&mut self, log: &Log, take: fn(&Log, &mut Vec<u8>), now_ms: u64) {
        take(log, &mut self.buffer);
        if !self.buffer.is_empty() {
            self.machine.append(&self.buffer, now_ms);
            self.buffer.clear();
            self.buffer.shrink_to(LARGEST_KEPT_BUFFER);
        }
    }

    /// The first of this server's own writes that has not passed the barrier. What a replica passes on is not held,
    /// since it has passed its primary's.
    pub fn first_held(&self, log: &Log) -> Option<Held> {
        // In this order, the entry after `released` exists if anything is held.
        let released = log.released();
        let earlier = self.held_at_demotion.filter(|held| held.entry > released);
        earlier.or_else(|| Some(Held { offset: log.first_held_offset()?, entry: EntryNumber(released.0 + 1) }))
    }

    /// The caller holds the global lock and all shards. A primary's stream selects its database again after this.
    pub fn bookmark(&mut self, log: &Log, now_ms: u64) -> Option<Bookmark> {
        self.cut_stream(log, |machine| machine.position(), now_ms)
    }

    /// As [`Self::bookmark`], for a file of this server's own.
    pub fn bookmark_for_file(&mut self, log: &Log, now_ms: u64) -> Option<Bookmark> {
        self.cut_stream(log, Machine::position_for_file, now_ms)
    }

    fn cut_stream(
        &mut self,
        log: &Log,
        position: fn(&mut Machine<Arc<ReplicaConnection>>) -> Option<Position>,
        now_ms: u64,
    ) -> Option<Bookmark> {
        self.fill_backlog(log, Log::take_and_cut_stream, now_ms);
        let position = position(&mut self.machine)?;
        // A replica that gets this snapshot will claim its offset, and a rewritten AOF has yet to name any.
        log.mark_offset(position.offset);
        Some(Bookmark { position, db: self.stream_db })
    }

    pub fn stop_link(&mut self, reason: &str, now_ms: u64) {
        tracing::error!(
            "REPLICATION STOPPED: {reason}. The data here falls behind the primary's until REPLICAOF or CLUSTER \
             REPLICATE is sent again, which starts with a full sync"
        );
        self.machine.stop_link(reason.into(), now_ms);
    }

    /// Forgets the links that `CLIENT KILL` or the like has closed, whose own tasks may not have noticed yet.
    fn forget_closed_links(&mut self, now_ms: u64) {
        self.machine.replicas.retain(|replica| !replica.link.is_closed());
        if self.primary.take_if(|primary| primary.is_killed()).is_some() {
            tracing::warn!("Connection with master lost: it was closed here");
            self.machine.link_failed("it was closed here".into(), now_ms);
        }
    }

    /// Has the log feed the stream exactly while the state machine records this server's writes.
    fn switch_stream(&mut self, log: &Log) {
        let records_writes = self.machine.records_writes();
        if records_writes != log.readers().contains(Readers::REPLICAS) {
            // Replicas stay connected to a primary that is demoted, and the log forgets what it held of its stream.
            self.held_at_demotion = self.first_held(log).map(|held| Held { entry: log.last_held(), ..held });
            log.set_stream(records_writes.then(|| self.machine.offset()));
            (self.asked_at, self.stream_db) = (None, DbIndex(0));
        }
    }
}

impl Replication {
    /// Gives `work` the state as of now, and the time. Afterwards the rest of the server is brought in line with it.
    pub(crate) fn with_state<T>(&self, work: impl FnOnce(&mut State, u64) -> T) -> T {
        let mut state = self.state.lock();
        let (log, now_ms) = (self.engine.keyspace.log(), self.engine.uptime_ms());
        state.forget_closed_links(now_ms);
        state.fill_backlog(log, Log::take_stream, now_ms);
        let result = work(&mut state, now_ms);
        state.switch_stream(log);
        self.name_history(&mut state);
        self.close_dropped_links(&mut state);
        self.publish_role(&mut state, now_ms);
        result
    }

    pub(crate) fn follow_settings(&self) {
        self.with_state(|state, now_ms| {
            state.machine.limits = limits(&self.engine.settings.load());
            // This holds the backlog and the replicas to the new limits.
            state.machine.append(&[], now_ms);
        });
    }

    /// Tells the AOF of a new history, so that a restart knows which one its offsets are in.
    pub(crate) fn name_history(&self, state: &mut State) {
        if let Some(Position { id, .. }) = state.machine.position().filter(|it| Some(it.id) != state.named_history) {
            state.named_history = Some(id);
            self.durability.name_history_of_offsets(id);
        }
    }

    fn close_dropped_links(&self, state: &mut State) {
        while let Some((replica, reason)) = state.machine.replicas.poll_dropped() {
            tracing::warn!("Disconnecting the replica {}: {reason}", replica.address());
            self.engine.stats.local().output_limit_disconnections.add((reason == Dropped::Behind).into());
            replica.link.client.kill();
        }
        if !state.machine.follower.as_ref().is_some_and(|link| link.is_up())
            && let Some(primary) = state.primary.take()
        {
            primary.kill();
        }
    }

    /// It writes only what has changed, since every command reads these words.
    fn publish_role(&self, state: &mut State, now_ms: u64) {
        let (engine, machine) = (&self.engine, &state.machine);
        let (conditions, settings) = (&engine.conditions, engine.settings.load());
        let (is_replica, is_up) = (machine.follower.is_some(), machine.follower.as_ref().is_some_and(|it| it.is_up()));
        if engine.keyspace.is_replica() != is_replica && !engine.keyspace.is_follower() {
            engine.keyspace.set_replica(is_replica);
        }
        let is_writable_replica = is_replica && !settings.replica_read_only;
        if engine.observers().contains(Observer::WRITES) != is_writable_replica {
            engine.set_observer(Observer::WRITES, is_writable_replica);
        }
        let lacks_replicas = !is_replica
            && settings.min_replicas_max_lag > 0
            && settings.min_replicas_to_write > 0
            && machine.replicas.count_good(settings.min_replicas_max_lag, now_ms)
                + self.group_holders(EntryNumber::NONE).followers
                < settings.min_replicas_to_write;
        conditions.set(Condition::NoReplicas, lacks_replicas, NO_REPLICAS);
        // Until a failover is decided, writes wait in its pause.
        let is_read_only = is_replica && settings.replica_read_only && !machine.is_failover_pending();
        conditions.set(Condition::ReadOnly, is_read_only, Error::READ_ONLY);
        conditions.set(Condition::Stale, is_replica && !is_up && !settings.replica_serve_stale_data, STALE_DATA);
        if state.is_paused_for_failover && !machine.is_failover_pending() {
            state.is_paused_for_failover = false;
            engine.end_pause(PauseOwner::Failover);
        }
        self.publish_closure(state, now_ms);
    }
}
