//! Pauses, as `CLIENT PAUSE`, a failover and a shutdown ask for them.
//!
//! A pause begins under the global lock and all shards, and commands check for it after locking, so no write commits after
//! it has begun. A command that it holds back stays in its connection's input. The connection waits as a blocked one
//! does, gets an empty answer when the pause ends, and runs the command from the start.

use std::time::Instant;

use parking_lot::MutexGuard;
use ruddle_keyspace::Wait;

use super::{Engine, Origin, ServerContext};
use crate::args::Args;
use crate::conditions::Condition;
use crate::stats::Report;
use crate::table::flags::*;
use crate::table::{Request, Spec};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PauseScope {
    Writes,
    All,
}

#[derive(Clone, Copy)]
pub struct Pause {
    scope: PauseScope,
    until: Instant,
}

impl Pause {
    /// A further pause never shortens or loosens an earlier one.
    fn joined(self, other: Option<Self>) -> Self {
        other.map_or(self, |other| Self { scope: self.scope.max(other.scope), until: self.until.max(other.until) })
    }
}

/// Who has asked for a pause. Each ends only its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PauseOwner {
    Client,
    Failover,
    Shutdown,
    Group,
}

/// One place for each [`PauseOwner`].
#[derive(Default)]
pub struct Pauses([Option<Pause>; 4]);

impl Pauses {
    /// The strictest of them, and when it ends.
    fn strictest(&self) -> Option<Pause> {
        self.0.iter().flatten().copied().max_by_key(|pause| (pause.scope, pause.until))
    }
}

impl Engine {
    /// The pauses in force. Whoever first finds the time of one over ends it.
    fn lock_pauses(&self) -> MutexGuard<'_, Pauses> {
        let (mut pauses, now) = (self.pauses.lock(), Instant::now());
        let mut has_any_ended = false;
        for pause in &mut pauses.0 {
            has_any_ended |= pause.take_if(|pause| pause.until <= now).is_some();
        }
        if has_any_ended {
            self.publish_pauses(&pauses);
        }
        pauses
    }

    fn publish_pauses(&self, pauses: &Pauses) {
        let is_paused = pauses.strictest().is_some();
        // In this order, a write that is let through finds expiry at work again.
        self.keyspace.pause_removals(is_paused);
        self.conditions.set_delaying(Condition::Paused, is_paused);
    }

    fn begin_pause(&self, owner: PauseOwner, pause: Pause) {
        let mut pauses = self.lock_pauses();
        pauses.0[owner as usize] = Some(pause.joined(pauses.0[owner as usize]));
        self.publish_pauses(&pauses);
    }

    /// Holds back clients' writes, expiry and eviction. The caller holds the global lock and all shards, and has put its own
    /// writes into the log.
    pub fn pause_writes(&self, owner: PauseOwner, until: Instant) {
        self.begin_pause(owner, Pause { scope: PauseScope::Writes, until });
    }

    /// Ends the owner's pause early. It needs no lock of the keyspace.
    pub fn end_pause(&self, owner: PauseOwner) {
        let mut pauses = self.lock_pauses();
        pauses.0[owner as usize] = None;
        self.publish_pauses(&pauses);
        drop(pauses);
        for client in self.clients.all() {
            if let Some(blocked) = client.blocked().filter(|blocked| blocked.is_paused()) {
                blocked.time_out(&self.stats);
            }
        }
    }

    #[inline]
    pub fn is_paused(&self) -> bool {
        self.conditions.holds(Condition::Paused) && self.lock_pauses().strictest().is_some()
    }

    pub fn report_pause(&self, report: &mut Report) {
        let pause = self.lock_pauses().strictest();
        let actions = pause.map_or("none", |pause| if pause.scope == PauseScope::All { "all" } else { "write" });
        let left = pause.map(|pause| pause.until.saturating_duration_since(Instant::now()));
        report.field("paused_actions", actions);
        report.field("paused_timeout_milliseconds", left.unwrap_or_default().as_millis());
    }
}

impl ServerContext<'_> {
    /// Blocks the client if a pause holds back its command, whose locks are taken.
    pub(super) fn wait_out_pause(&mut self, spec: &Spec, args: Args) -> Result<(), Wait> {
        if !self.engine.is_paused() {
            return Ok(());
        }
        self.prepare_to_read_flags(spec)?;
        self.block_for_pause(self.may_write(spec, args))
    }

    /// The same for the commands of an `EXEC`.
    #[inline]
    pub(super) fn wait_out_pause_for_all(&mut self, requests: &[Request]) -> Result<(), Wait> {
        if !self.engine.is_paused() {
            return Ok(());
        }
        self.block_for_pause(requests.iter().any(|request| self.may_write(request.spec, &request.args())))
    }

    #[cold]
    fn block_for_pause(&mut self, may_write: bool) -> Result<(), Wait> {
        // The client blocks under this lock, so that an UNPAUSE cannot miss it.
        let pauses = self.engine.lock_pauses();
        let Some(Pause { until, .. }) = pauses.strictest().filter(|pause| may_write || pause.scope == PauseScope::All)
        else {
            return Ok(());
        };
        Err(self.block_unread(until.saturating_duration_since(Instant::now())))
    }

    fn may_write(&self, spec: &Spec, args: Args) -> bool {
        match self.engine.behaviours[spec.id].declares_writes {
            Some(declares_writes) => declares_writes(self, args).unwrap_or(true),
            None => spec.flags.intersects(WRITE | SIDE_EFFECTS),
        }
    }

    /// Whether a command says that it writes although its flags do not, as a script can.
    pub fn declares_writes(&mut self, spec: &Spec, args: Args) -> Result<bool, Wait> {
        self.prepare_to_read_flags(spec)?;
        let declares_writes = self.engine.behaviours[spec.id].declares_writes;
        Ok(declares_writes.is_some_and(|declares_writes| declares_writes(self, args) == Some(true)))
    }

    /// A script's flags can be read only under the global lock.
    fn prepare_to_read_flags(&mut self, spec: &Spec) -> Result<(), Wait> {
        if self.engine.behaviours[spec.id].declares_writes.is_some() { self.db.take_global_lock() } else { Ok(()) }
    }

    /// Asks for a client's pause, which begins when the transaction ends. It holds the global lock.
    pub(crate) fn request_pause(&mut self, scope: PauseScope, until: Instant) {
        let earlier = self.session.requested_pause.take().map(|pause| *pause);
        self.session.requested_pause = Some(Box::new(Pause { scope, until }.joined(earlier)));
        if self.origin != Origin::Exec {
            self.begin_requested_pause();
        }
    }

    pub(crate) fn end_client_pause(&mut self) {
        self.session.requested_pause = None;
        self.engine.end_pause(PauseOwner::Client);
    }

    /// Begins the pause that this transaction has asked for, now that all its writes are made.
    #[inline]
    pub(super) fn begin_requested_pause(&mut self) {
        if let Some(requested) = self.session.requested_pause.take() {
            self.db.lock_all();
            self.release_effects();
            self.engine.begin_pause(PauseOwner::Client, *requested);
        }
    }
}
