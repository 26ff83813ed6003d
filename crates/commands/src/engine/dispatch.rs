//! One command from admission to commit.

use std::panic::{AssertUnwindSafe, catch_unwind};

use ruddle_keyspace::Wait;
use ruddle_resp::Protocol;
use ruddle_types::table::KeyHash;

use super::{Caller, Context, Stop, ticks};
use crate::args::{Arg, Args};
use crate::cluster::request_size;
use crate::table::flags::*;
use crate::table::{Spec, Table, table};
use crate::{Error, Result};

/// After a command that took this long, around 100 µs, the batch's time is stale.
pub(super) const SLOW_TICKS: u64 = 1 << 18;

impl Context<'_> {
    /// Runs a client's request, for which `spec` is what the table found. On a wait, nothing has happened yet.
    ///
    /// `hash` is that of the key, for a request that has just one.
    #[inline(always)]
    pub(super) fn dispatch(
        &mut self,
        spec: Option<&'static Spec>,
        args: Args,
        hash: Option<KeyHash>,
    ) -> std::result::Result<(), Wait> {
        let Some(spec) = spec else {
            self.refuse_unknown(args);
            return Ok(());
        };
        let outcome = match self.admit(spec, args) {
            Ok(()) if self.session.queue.is_some() && !spec.flags.contains(UNQUEUED) => self.enqueue(spec, args),
            Ok(()) => self.lock_and_call(spec, args, hash),
            refused => refused,
        };
        let result = match outcome {
            Ok(()) => Ok(()),
            Err(Error::Wait(wait)) => Err(wait),
            Err(Error::Reply(text)) => {
                self.refuse(Some(spec), &text);
                Ok(())
            }
        };
        self.commit();
        result
    }

    #[inline(always)]
    fn admit(&mut self, spec: &Spec, args: Args) -> Result {
        if !spec.accepts(args.len()) {
            return Err(Error::wrong_arity(spec.name));
        }
        if !self.session.is_trusted() {
            self.authorize(spec, args)?;
        }
        if self.session.subscriptions.any()
            && self.reply.protocol == Protocol::Resp2
            && !spec.flags.contains(SUBSCRIBER)
        {
            let allowed = "only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET are allowed in this context";
            return Err(Error::text(format!("ERR Can't execute '{}': {allowed}", spec.name)));
        }
        self.admit_now(spec, args).map_err(|refusal| self.redirection_or(spec, args, refusal))
    }

    /// The part of admission that depends on the state of the server.
    #[inline(always)]
    fn admit_now(&mut self, spec: &Spec, args: Args) -> Result {
        self.engine.conditions.admit(spec)?;
        if self.settings.maxmemory == 0 { Ok(()) } else { self.respect_memory_limit(spec, args) }
    }

    /// An error from here is a refusal. The handler's own errors are already in the reply.
    #[inline(always)]
    fn lock_and_call(&mut self, spec: &'static Spec, args: Args, hash: Option<KeyHash>) -> Result {
        if self.is_clustered {
            return self.route_and_call(spec, args, hash);
        }
        if let Some(hash) = hash {
            self.db.lock_key(args[1], hash)?;
        }
        if hash.is_none() || self.db.is_listened_to() {
            self.lock(spec, args)?;
        }
        self.check_and_call(spec, args)
    }

    #[inline(always)]
    fn check_and_call(&mut self, spec: &'static Spec, args: Args) -> Result {
        if self.engine.conditions.any() {
            self.check_conditions(spec, args)?;
        }
        Ok(self.try_call(spec, args)?)
    }

    /// In a cluster, a request that may run has one slot, and routing locks its shard.
    #[inline(never)]
    fn route_and_call(&mut self, spec: &'static Spec, args: Args, hash: Option<KeyHash>) -> Result {
        self.slot = if self.session.queue.is_some() && spec.name == "exec" {
            match self.route_transaction() {
                Err(Error::Reply(text)) => {
                    self.redirect_transaction(spec, &text);
                    return Ok(());
                }
                routed => routed?,
            }
        } else {
            self.route(spec, args, hash)?
        };
        if self.db.is_listened_to() {
            self.lock(spec, args)?;
        }
        let before = self.slot.filter(|_| self.counts_slot_usage()).map(|slot| {
            let queued = self.session.queue.iter().flat_map(|queue| queue.requests());
            let size = request_size(args) + queued.map(|request| request_size(&request.args())).sum::<usize>();
            (slot, self.ticks, size, self.reply.len())
        });
        self.check_and_call(spec, args)?;
        if let Some((slot, started, size, reply_start)) = before {
            let lent = self.session.loan.as_ref().map_or(0, |loan| loan.bytes().len());
            let replied = self.reply.len().saturating_sub(reply_start) + lent;
            self.count_slot_usage(slot, self.ticks.saturating_sub(started), size, replied);
        }
        Ok(())
    }

    /// Unlike other refusals of `EXEC`, this one is not wrapped in `EXECABORT`, since clients must be able to follow it.
    #[cold]
    fn redirect_transaction(&mut self, spec: &Spec, text: &[u8]) {
        self.stats.commands[spec.id].rejected.add(1);
        self.discard_transaction();
        self.end_caching_exception();
        self.write_error(text);
    }

    #[cold]
    fn check_conditions(&mut self, spec: &Spec, args: Args) -> Result {
        // In this order, since the end of a failover refuses writes before it ends their pause.
        self.wait_out_pause(spec, args)?;
        self.engine.conditions.admit(spec)
    }

    /// Locks what a request needs, as far as it can be known before it runs.
    pub(crate) fn lock(&mut self, spec: &Spec, args: Args) -> std::result::Result<(), Wait> {
        if spec.is_wide(args) {
            self.db.widen()?;
        }
        if spec.is_plain {
            self.db.lock_shard_of(args[1])?;
        } else {
            self.lock_keys(spec, args)?;
        }
        if self.db.is_listened_to() && spec.flags.contains(WRITE) && !self.db.is_wide() {
            self.reach_waiters(spec, args)?;
        }
        Ok(())
    }

    fn lock_keys(&mut self, spec: &Spec, args: Args) -> std::result::Result<(), Wait> {
        let mut locked = Ok(());
        spec.for_each_key(args, |index, _| locked = locked.and_then(|()| self.db.lock_shard_of(args[index])));
        locked
    }

    /// A write serves the waiters of its keys before it commits. If they need other shards, that takes the token.
    #[cold]
    fn reach_waiters(&mut self, spec: &Spec, args: Args) -> std::result::Result<(), Wait> {
        let mut out_of_reach = false;
        spec.for_each_key(args, |index, _| out_of_reach |= self.db.has_waiters_out_of_reach(args[index]));
        if out_of_reach { self.db.widen() } else { Ok(()) }
    }

    /// Runs a command inside the current transaction, which holds its keys or the token. An error goes into the reply.
    pub fn call(&mut self, spec: &'static Spec, args: Args) {
        let started = self.ticks;
        self.try_call(spec, args).expect("a command inside a transaction has what it needs");
        // The outer command's time includes this one's.
        self.ticks = started;
    }

    #[inline(always)]
    fn try_call(&mut self, spec: &'static Spec, args: Args) -> std::result::Result<(), Wait> {
        let reply_start = self.reply.len();
        if self.caller != Caller::Client {
            self.ticks = ticks::now();
        }
        let result =
            catch_unwind(AssertUnwindSafe(|| (spec.handler)(self, args))).unwrap_or_else(|_| self.panicked(spec));
        if let Err(error) = result {
            self.fail(spec, args, error, reply_start)?;
        }
        let stats = &self.stats.commands[spec.id];
        self.db.log_if_needed(args);
        // The holder of the token may not have locked a key that its command gave up before reaching.
        if (self.db.is_listened_to() | self.db.is_wide()) && !self.blocks {
            self.void_overtaken_tokens(spec, args);
        }
        if self.db.has_changes() {
            self.announce_changes();
        }
        if self.engine.tracking.is_active() | self.engine.observers.monitors.any() | self.engine.is_writable_replica() {
            self.tell_observers(spec, args);
        }
        let now = ticks::now();
        let elapsed = now.saturating_sub(std::mem::replace(&mut self.ticks, now));
        // A command that blocks is counted when it is answered.
        if !self.blocks {
            stats.calls.add(1);
            stats.ticks.add(elapsed as i64);
            if self.keeps_histograms {
                stats.histogram.record(elapsed);
            }
        }
        if elapsed >= self.notable_ticks {
            self.took_long(spec, args, elapsed);
        }
        Ok(())
    }

    #[cold]
    fn tell_observers(&mut self, spec: &Spec, args: Args) {
        if self.engine.is_writable_replica() {
            self.note_own_keys(spec, args);
        }
        if self.engine.tracking.is_active() {
            self.track(spec, args);
        }
        if self.engine.observers.monitors.any() && !spec.flags.contains(SKIP_MONITOR) {
            self.show_to_monitors(spec, args);
        }
    }

    #[cold]
    fn took_long(&mut self, spec: &Spec, args: Args, elapsed: u64) {
        if !self.blocks {
            self.note_duration(spec, args, elapsed);
        }
        if elapsed > SLOW_TICKS && self.caller == Caller::Client {
            self.commit();
            self.db.refresh_time();
        }
    }

    #[cold]
    fn fail(&mut self, spec: &Spec, args: Args, error: Error, reply_start: usize) -> std::result::Result<(), Wait> {
        self.reply.truncate(reply_start);
        match error {
            Error::Wait(wait) => return Err(wait),
            Error::Reply(text) => self.write_error(&text),
        }
        self.stats.commands[spec.id].failed.add(1);
        // A script is shown as it starts, and this one did not get that far.
        if spec.flags.contains(SKIP_MONITOR) && self.engine.observers.monitors.any() {
            self.show_to_monitors(spec, args);
        }
        Ok(())
    }

    #[cold]
    fn panicked(&mut self, spec: &Spec) -> Result {
        if spec.flags.contains(READONLY) && self.caller == Caller::Client {
            tracing::error!("The command {} failed on an internal error", spec.name);
        } else {
            tracing::error!("The command {} failed on an internal error and may be half done. Stopping.", spec.name);
            self.engine.stop(Stop::Failed);
        }
        Err(Error::new("ERR internal error, see the server's log"))
    }

    /// Writes and counts an error reply.
    pub fn write_error(&mut self, text: &[u8]) {
        self.reply.error(text);
        self.engine.stats.count_error(text);
    }

    #[cold]
    fn refuse_unknown(&mut self, args: Args) {
        if args[0].is("POST") || args[0].is("Host:") {
            let address = &self.session.client.peer.address;
            tracing::warn!("Closing the connection from {address}: it sent HTTP, as a cross-protocol attack would");
            return self.session.client.kill();
        }
        let is_hidden = self.engine.renames.hides(args[0]);
        if let Error::Reply(text) = if is_hidden { Table::unknown_command(args) } else { table().unknown(args) } {
            self.refuse(None, &text);
        }
    }

    #[cold]
    fn refuse(&mut self, spec: Option<&Spec>, text: &[u8]) {
        if let Some(spec) = spec {
            self.stats.commands[spec.id].rejected.add(1);
        }
        if let Some(queue) = &mut self.session.queue {
            queue.doom();
        }
        self.end_caching_exception();
        if spec.is_some_and(|spec| spec.name == "exec")
            && let Error::Reply(text) = crate::transaction::exec_abort(text)
        {
            self.discard_transaction();
            self.end_caching_exception();
            return self.write_error(&text);
        }
        self.write_error(text);
    }

    /// Ends the transaction. Its effects are released in this order: log entry, messages and wake-ups, locks.
    #[inline(always)]
    pub fn commit(&mut self) {
        if self.db.has_changes() || self.db.has_ready_keys() || !self.outbox.is_empty() || !self.broadcasts.is_empty() {
            self.release_effects();
        }
        self.db.commit();
    }

    #[cold]
    pub(crate) fn release_effects(&mut self) {
        self.announce_changes();
        self.db.append_to_log();
        self.serve_waiters();
        self.send_outbox();
        self.send_broadcasts();
        self.answered.drain(..).for_each(|blocked| blocked.wake());
    }
}
