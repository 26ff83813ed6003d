//! The thread that does what time asks of replication, and starts each attempt to reach a primary.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use ruddle_durability::STALL_LIMIT;
use ruddle_engine::Condition;
use ruddle_keyspace::EntryNumber;
use ruddle_topology::replication::{Oversight, Stage};

use crate::link::Attempt;
use crate::{Replication, State};

const TICK: Duration = Duration::from_millis(100);

/// Between the newlines for a replica that waits for its snapshot.
const KEEP_ALIVE_MS: u64 = 500;

/// Writes can go on while a sync hangs. One that is held for less than this is not stuck.
const LEAST_WAIT: Duration = Duration::from_secs(1);

/// An entry that the barrier holds.
struct HeldEntry {
    entry: EntryNumber,
    since: Instant,
    /// A replica that is promoted ends its link, so this is noted at the start.
    had_replicas: bool,
}

/// Dropping this ends the link to the primary. Do that before the files are closed, since the link writes to them.
pub struct Threads {
    replication: Arc<Replication>,
    handles: Vec<JoinHandle<()>>,
}

impl Drop for Threads {
    fn drop(&mut self) {
        self.replication.has_ended.store(true, Relaxed);
        self.replication.wake_supervisor();
        for handle in self.handles.drain(..) {
            handle.thread().unpark();
            // A thread that panicked has said so.
            _ = handle.join();
        }
    }
}

impl Replication {
    /// Call it once the files are loaded.
    pub fn start_threads(self: &Arc<Self>) -> io::Result<Threads> {
        let mut threads = Threads { replication: Arc::clone(self), handles: Vec::new() };
        for (name, body) in [("replication", Self::supervise as fn(&Self)), ("disk-watchdog", Self::watch_disk)] {
            let replication = Arc::clone(self);
            let run = move || replication.engine.run_vital(name, || body(&replication));
            threads.handles.push(thread::Builder::new().name(name.into()).spawn(run)?);
        }
        Ok(threads)
    }

    /// It has a thread of its own, since the supervisor and the workers write files and so may hang with the disk.
    fn watch_disk(&self) {
        let mut oldest_held = None;
        while !self.has_ended() {
            self.disown_stuck_writes(&mut oldest_held);
            thread::park_timeout(TICK);
        }
    }

    /// An attempt that has been abandoned may still be dialling, so each gets a thread of its own.
    fn supervise(&self) {
        self.supervisor.get_or_init(thread::current);
        let mut kept_alive_ms = 0;
        thread::scope(|scope| {
            while !self.has_ended() {
                self.advance_failover();
                self.note_oversight();
                let is_paused = self.engine.is_paused();
                let attempt = self.with_state(|state, now_ms| {
                    let keeps_alive = now_ms >= kept_alive_ms + KEEP_ALIVE_MS;
                    if keeps_alive {
                        kept_alive_ms = now_ms;
                    }
                    self.check_replicas(state, keeps_alive, is_paused, now_ms);
                    Attempt::begin_if_due(self, state, now_ms)
                });
                if let Some(attempt) = attempt {
                    let run = move || self.engine.run_vital("replica", || attempt.run());
                    if let Err(error) = thread::Builder::new().name("replica".into()).spawn_scoped(scope, run) {
                        attempt.fail(&error);
                    }
                }
                self.save_note();
                self.expire_own_keys();
                crate::transfer::send_owed_indexes(self);
                thread::park_timeout(TICK);
            }
            self.save_note();
        });
    }

    /// A primary whose disk hangs may hear of its successor only after the disk has come back and released its writes. So
    /// it gives up confirming them as soon as the others can have begun to take it for dead.
    fn disown_stuck_writes(&self, oldest: &mut Option<HeldEntry>) {
        let engine = &self.engine;
        oldest.take_if(|held| engine.gate.is_released(held.entry));
        let Some(held) = oldest else {
            let entry = engine.keyspace.log().last_held();
            if !engine.gate.is_released(entry) {
                let had_replicas = !self.state.lock().machine.replicas.all().is_empty();
                *oldest = Some(HeldEntry { entry, since: Instant::now(), had_replicas });
            }
            return;
        };
        let settings = engine.settings.load();
        let limit = if settings.cluster_enabled {
            Duration::from_millis(settings.cluster_node_timeout)
        } else if self.state.lock().machine.oversight != Oversight::None {
            STALL_LIMIT
        } else {
            return;
        };
        if held.had_replicas && held.since.elapsed() > LEAST_WAIT && self.durability.aof_stalled_for() > limit {
            engine.disown_held_writes(None);
        }
    }

    fn check_replicas(&self, state: &mut State, keeps_alive: bool, is_paused: bool, now_ms: u64) {
        let (end, machine) = (state.machine.offset(), &mut state.machine);
        for replica in machine.replicas.all_mut() {
            replica.link.client.activity.stream_len.store(replica.unsent(end) as usize, Relaxed);
            // It cannot be blamed for a snapshot that is slow to be made.
            if replica.stage == Stage::ReceivingSnapshot && replica.link.queue.lock().pieces.is_empty() {
                replica.heard_ms = now_ms;
            }
            if keeps_alive && !replica.is_online() {
                replica.link.keep_alive();
            }
        }
        machine.tick(now_ms);
        if state.is_transferring && machine.replicas.all().iter().all(|it| it.stage != Stage::ReceivingSnapshot) {
            self.durability.cancel_sync();
        }
        // Whoever has paused writes may be waiting for a replica to reach the end of the stream.
        if !is_paused && machine.poll_ping(now_ms) {
            self.engine.keyspace.log().tell_replicas(&["PING"]);
        }
        if machine.is_backlog_idle(now_ms) {
            tracing::info!("Replication backlog freed after repl-backlog-ttl without replicas");
            machine.forget_history();
        }
    }

    pub(crate) fn wake_supervisor(&self) {
        if let Some(supervisor) = self.supervisor.get() {
            supervisor.unpark();
        }
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.has_ended.load(Relaxed) || self.engine.conditions.holds(Condition::Stopping)
    }
}
