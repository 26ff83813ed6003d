//! A shutdown's wait for the replicas, so that the one which is promoted next lacks nothing.

use std::time::{Duration, Instant};

use super::State;
use super::role::INDEFINITE;
use crate::engine::{Condition, Engine, PauseOwner};
use crate::prelude::*;

const STEP: Duration = Duration::from_millis(2);

#[derive(Default)]
pub struct Delay {
    /// The shutdowns that are waiting or saving, and keep writes paused.
    holders: usize,
    aborts: u64,
    /// When the wait of the latest ends.
    deadline_ms: u64,
}

/// Writes go on when the last of these is dropped, unless the server is stopping by then.
pub struct Hold<'e>(&'e Engine);

impl Drop for Hold<'_> {
    fn drop(&mut self) {
        self.0.replicate(|state, _| {
            state.shutdown.holders -= 1;
            if state.shutdown.holders == 0 {
                self.0.end_pause(PauseOwner::Shutdown);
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

impl<'e> Context<'e> {
    /// Pauses writes, and waits up to `shutdown-timeout`. If it returns a hold, the transaction has the token.
    pub(crate) fn let_replicas_catch_up(&mut self) -> Result<Option<Hold<'e>>> {
        let (engine, timeout) = (self.engine, Duration::from_secs(self.settings.shutdown_timeout));
        let is_alone = engine.replicate(|state, _| state.machine.replicas.all().is_empty());
        let is_unfit = [Condition::Busy, Condition::Loading].iter().any(|&state| engine.conditions.holds(state));
        if is_alone || is_unfit || timeout.is_zero() {
            return Ok(None);
        }
        self.db.widen()?;
        self.hold_everything();
        let (offset, aborts) = engine.replicate(|state, now_ms| {
            state.shutdown.holders += 1;
            state.shutdown.deadline_ms = now_ms + timeout.as_millis() as u64;
            state.ask_for_acks(engine.keyspace.log());
            engine.pause_writes(PauseOwner::Shutdown, Instant::now() + INDEFINITE);
            (state.machine.offset(), state.shutdown.aborts)
        });
        let (hold, start) = (Hold(engine), Instant::now());
        self.commit();
        self.db.set_token(None);
        tracing::info!("Waiting for replicas before shutting down");
        let lagging = engine.keyspace.run_blocking(|| {
            loop {
                match engine
                    .replicate(|state, _| (state.shutdown.aborts == aborts).then(|| state.count_lagging(offset)))
                {
                    Some(1..) if start.elapsed() < timeout && !engine.has_replication_ended() => {
                        std::thread::sleep(STEP)
                    }
                    outcome => return outcome,
                }
            }
        });
        match lagging.ok_or(Error::new("ERR Errors trying to SHUTDOWN. Check logs."))? {
            0 => tracing::info!("All replicas are in sync"),
            lagging => tracing::warn!("Shutting down with {lagging} lagging replicas"),
        }
        self.db.widen_blocking();
        Ok(Some(hold))
    }
}

impl Engine {
    /// How much longer a shutdown may wait for replicas, if one does.
    pub(crate) fn shutdown_wait_ms(&self) -> Option<u64> {
        let delay = &self.replication.state.lock().shutdown;
        (delay.holders > 0).then(|| delay.deadline_ms.saturating_sub(self.uptime_ms()))
    }

    pub(crate) fn abort_shutdown(&self) -> Result {
        self.replicate(|state, _| {
            if state.shutdown.holders == 0 {
                return Err(Error::new("ERR No shutdown in progress."));
            }
            tracing::info!("Shutdown manually aborted");
            state.shutdown.aborts += 1;
            Ok(())
        })
    }
}
