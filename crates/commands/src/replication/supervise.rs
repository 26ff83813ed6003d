//! The thread that does what time asks of replication, and starts each attempt to reach a primary.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use ruddle_topology::replication::Stage;

use super::State;
use super::link::Attempt;
use crate::engine::{Condition, Engine, Stop};

const TICK: Duration = Duration::from_millis(100);

/// Between the newlines for a replica that waits for its snapshot.
const KEEP_ALIVE_MS: u64 = 500;

impl Engine {
    /// The thread's body. An attempt that has been abandoned may still be dialling, so each gets a thread of its own.
    pub(crate) fn supervise_replication(&self) {
        self.replication.supervisor.get_or_init(thread::current);
        let mut kept_alive_ms = 0;
        thread::scope(|scope| {
            while !self.has_replication_ended() {
                self.advance_failover();
                self.note_oversight();
                let is_paused = self.is_paused();
                let attempt = self.replicate(|state, now_ms| {
                    let keeps_alive = now_ms >= kept_alive_ms + KEEP_ALIVE_MS;
                    kept_alive_ms = if keeps_alive { now_ms } else { kept_alive_ms };
                    self.tend_replicas(state, keeps_alive, is_paused, now_ms);
                    Attempt::begin_if_due(state, now_ms)
                });
                if let Some(attempt) = attempt {
                    let run = move || {
                        if catch_unwind(AssertUnwindSafe(|| attempt.run(self))).is_err() {
                            tracing::error!("The link to the primary failed on an internal error. Stopping.");
                            self.stop(Stop::Failed);
                        }
                    };
                    if let Err(error) = thread::Builder::new().name("replica".into()).spawn_scoped(scope, run) {
                        attempt.fail(self, &error);
                    }
                }
                self.expire_own_keys();
                thread::park_timeout(TICK);
            }
        });
    }

    fn tend_replicas(&self, state: &mut State, keeps_alive: bool, is_paused: bool, now_ms: u64) {
        let (end, machine) = (state.machine.offset(), &mut state.machine);
        machine.replicas.retain(|replica| {
            replica.link.client.activity.stream_len.store(replica.unsent(end) as usize, Relaxed);
            // It cannot be blamed for a snapshot that is slow to be made.
            if replica.stage == Stage::ReceivingSnapshot && replica.link.queue.lock().pieces.is_empty() {
                replica.heard_ms = now_ms;
            }
            if keeps_alive && !replica.is_online() {
                replica.link.keep_alive();
            }
            true
        });
        machine.tick(now_ms);
        if state.is_transferring && machine.replicas.all().iter().all(|it| it.stage != Stage::ReceivingSnapshot) {
            self.cancel_sync();
        }
        // Whoever has paused writes may be waiting for a replica to reach the end of the stream.
        if !is_paused && machine.poll_ping(now_ms) {
            self.keyspace.log().tell_replicas(&["PING"]);
        }
        if machine.is_backlog_idle(now_ms) {
            tracing::info!("Replication backlog freed after repl-backlog-ttl without replicas");
            machine.forget_history();
        }
    }

    pub(super) fn wake_supervisor(&self) {
        if let Some(supervisor) = self.replication.supervisor.get() {
            supervisor.unpark();
        }
    }

    pub(super) fn has_replication_ended(&self) -> bool {
        self.replication.has_ended.load(Relaxed) || self.conditions.holds(Condition::Stopping)
    }

    pub(crate) fn end_replication(&self) {
        self.replication.has_ended.store(true, Relaxed);
        self.wake_supervisor();
    }
}
