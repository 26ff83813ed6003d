//! A shutdown's wait for the replicas, so that the one which is promoted next lacks nothing.

use std::time::{Duration, Instant};

use ruddle_engine::PauseOwner;
use ruddle_engine::server_prelude::*;
use ruddle_engine::stats::Report;

use crate::role::{INDEFINITE, hold_everything};
use crate::{Replication, State};

const STEP: Duration = Duration::from_millis(2);

#[derive(Default)]
pub struct Shutdowns {
    /// How many are waiting or saving, and keep writes paused.
    pausing: usize,
    aborts: u64,
    /// When the wait of the latest ends.
    deadline_ms: u64,
}

/// Writes go on when the last of these is dropped, unless the server is stopping by then.
pub struct ShutdownPause<'r>(&'r Replication);

impl Drop for ShutdownPause<'_> {
    fn drop(&mut self) {
        self.0.with_state(|state, _| {
            state.shutdowns.pausing -= 1;
            if state.shutdowns.pausing == 0 {
                self.0.engine.end_pause(PauseOwner::Shutdown);
            }
        });
    }
}

impl State {
    fn count_lagging(&self, offset: u64) -> usize {
        let speaking = self.machine.replicas.all().iter().filter(|replica| !replica.profile.is_mute);
        speaking.filter(|replica| replica.acked < Some(offset)).count()
    }
}

impl Replication {
    /// Pauses writes, and waits up to `shutdown-timeout`. If it returns a pause, the transaction has the global lock.
    pub fn let_replicas_catch_up(&self, cx: &mut ServerContext) -> Result<Option<ShutdownPause<'_>>> {
        let (engine, timeout) = (&self.engine, Duration::from_secs(cx.settings.shutdown_timeout));
        let is_alone = self.with_state(|state, _| state.machine.replicas.all().is_empty());
        let is_unfit = engine.conditions.holds(Condition::Busy) || engine.conditions.holds(Condition::Loading);
        if is_alone || is_unfit || timeout.is_zero() {
            return Ok(None);
        }
        cx.db.take_global_lock()?;
        hold_everything(cx);
        let (offset, aborts) = self.with_state(|state, now_ms| {
            state.shutdowns.pausing += 1;
            state.shutdowns.deadline_ms = now_ms + timeout.as_millis() as u64;
            state.ask_for_acks(engine.keyspace.log());
            engine.pause_writes(PauseOwner::Shutdown, Instant::now() + INDEFINITE);
            (state.machine.offset(), state.shutdowns.aborts)
        });
        let pause = ShutdownPause(self);
        cx.commit();
        cx.db.set_global_lock(None);
        tracing::info!("Waiting for replicas before shutting down");
        match engine.keyspace.run_blocking(|| self.await_replicas(offset, aborts, timeout)) {
            None => return Err(Error::new("ERR Errors trying to SHUTDOWN. Check logs.")),
            Some(0) => tracing::info!("All replicas are in sync"),
            Some(lagging) => tracing::warn!("Shutting down with {lagging} lagging replicas"),
        }
        cx.db.wait_for_global_lock();
        Ok(Some(pause))
    }

    /// Returns how many have not reached `offset` in time, or nothing once there are more `aborts`.
    fn await_replicas(&self, offset: u64, aborts: u64, timeout: Duration) -> Option<usize> {
        let start = Instant::now();
        loop {
            let lagging =
                self.with_state(|state, _| (state.shutdowns.aborts == aborts).then(|| state.count_lagging(offset)))?;
            if lagging == 0 || start.elapsed() >= timeout || self.has_ended() {
                return Some(lagging);
            }
            std::thread::sleep(STEP);
        }
    }

    /// Returns false if no shutdown is waiting.
    pub fn abort_shutdown(&self) -> bool {
        let shutdowns = &mut self.state.lock().shutdowns;
        if shutdowns.pausing == 0 {
            return false;
        }
        tracing::info!("Shutdown manually aborted");
        shutdowns.aborts += 1;
        true
    }

    pub(crate) fn report_shutdown(&self, report: &mut Report) {
        let shutdowns = &self.state.lock().shutdowns;
        if shutdowns.pausing > 0 {
            report.field("shutdown_in_milliseconds", shutdowns.deadline_ms.saturating_sub(self.engine.uptime_ms()));
        }
    }
}
