//! The one function that executes a command, whatever its origin.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use ruddle_keyspace::EntryNumber;
use ruddle_types::UnixMs;
use ruddle_types::table::KeyHash;

use super::outbox::Effect;
use super::row::AnyHandler;
use super::{Observer, Origin, ServerContext, ServerHandler, Stop, exec_abort};
use crate::args::Args;
use crate::client::Urgency;
use crate::error::{Error, ErrorKind, Result};
use crate::stats::slowlog::{self, Excess, SlowCommand};
use crate::stats::ticks;
use crate::table::Spec;
use crate::table::flags::*;

/// After a command that took this long, around 100 µs, the batch's time is stale.
pub(super) const SLOW_TICKS: u64 = 1 << 18;

const INTERNAL: Error = Error::of(ErrorKind::Internal, "ERR internal error, see the server's log");

impl ServerContext<'_> {
    /// Admits, locks and runs a command from the context's origin, as a part of the current transaction.
    ///
    /// An error reply is both written and returned. After a wait, nothing has happened. Only a client and the viewer
    /// can be told to wait: the other origins hold the command's keys already, or the global lock.
    #[inline(always)]
    fn execute_from(&mut self, origin: Origin, spec: &'static Spec, args: Args, hash: Option<KeyHash>) -> Result {
        if let Err(refusal) = self.admit(origin, spec, args) {
            return Err(self.refuse(Some(spec), refusal));
        }
        if origin == Origin::Client && self.session.queue.is_some() && !spec.flags.contains(UNQUEUED) {
            return self.enqueue(spec, args).map_err(|refusal| self.refuse(Some(spec), refusal));
        }
        if let Err(refusal) = self.lock_and_check(origin, spec, args, hash) {
            return Err(self.refuse(Some(spec), refusal));
        }
        if origin == Origin::Client {
            self.collect_earlier_pushes();
        }
        if self.is_metered { self.run_metered(origin, spec, args) } else { self.run(origin, spec, args) }
    }

    /// The copy of [`Self::execute_from`] that the compiler fits to a client's request.
    #[inline(always)]
    pub(super) fn execute_request(&mut self, spec: &'static Spec, args: Args, hash: Option<KeyHash>) -> Result {
        self.execute_from(Origin::Client, spec, args, hash)
    }

    /// Executes a command from any origin but a client. `hash` is that of its key, if it has just one and that is known.
    pub fn execute(&mut self, spec: &'static Spec, args: Args, hash: Option<KeyHash>) -> Result {
        debug_assert_ne!(self.origin, Origin::Client);
        // The time of an outer command includes that of this one.
        let outer_start = std::mem::replace(&mut self.ticks, ticks::now());
        let outcome = self.execute_from(self.origin, spec, args, hash);
        self.ticks = outer_start;
        self.db.end_catching_up();
        outcome
    }

    /// A reply must not overtake a push from a transaction that came before its own. All those are in the inbox once
    /// the command holds its locks.
    #[inline(always)]
    pub(super) fn collect_earlier_pushes(&mut self) {
        if self.session.client.has_pushes() {
            self.session.collect_pushes(self.engine, self.reply, Urgency::BeforeReply);
            self.reply_start = self.reply.len();
        }
    }

    /// A script holds all its locks only when it ends.
    fn put_pushes_before_reply(&mut self) {
        let (start, end) = (self.reply_start, self.reply.len());
        self.collect_earlier_pushes();
        self.reply.move_tail(end, start);
        self.reply_start = start + self.reply.len() - end;
    }

    #[inline(always)]
    pub(super) fn run(&mut self, origin: Origin, spec: &'static Spec, args: Args) -> Result {
        let reply_start = self.reply.len();
        let mut failure = None;
        self.contain(spec, &mut failure, |cx| cx.call_handler(spec, args));
        self.end_command(origin, spec, args, failure, reply_start)
    }

    /// Calls a handler that may panic. Only a failure is written down, since moving a whole `Result` costs every command.
    #[inline(always)]
    pub(super) fn contain(&mut self, spec: &Spec, failure: &mut Option<Error>, call: impl FnOnce(&mut Self) -> Result) {
        let attempt = || {
            if let Err(error) = call(self) {
                *failure = Some(error);
            }
        };
        if catch_unwind(AssertUnwindSafe(attempt)).is_err() {
            *failure = Some(self.contain_panic(spec));
        }
    }

    #[inline(always)]
    pub(super) fn end_command(
        &mut self,
        origin: Origin,
        spec: &Spec,
        args: Args,
        failure: Option<Error>,
        reply_start: usize,
    ) -> Result {
        match failure {
            None => {
                self.conclude(origin, spec, args);
                Ok(())
            }
            Some(error) => Err(self.fail(origin, spec, args, error, reply_start)),
        }
    }

    #[cold]
    fn fail(&mut self, origin: Origin, spec: &Spec, args: Args, error: Error, reply_start: usize) -> Error {
        self.note_failure(spec, args, &error, reply_start);
        if !matches!(error, Error::Wait(_)) {
            self.conclude(origin, spec, args);
        }
        error
    }

    /// Logs, announces and counts a command that has run.
    #[inline(always)]
    fn conclude(&mut self, origin: Origin, spec: &Spec, args: Args) {
        self.db.log_if_needed(args);
        let may_be_heard = self.db.is_listened_to() | self.db.holds_global_lock() | self.db.has_changes();
        if may_be_heard | !self.engine.observers().is_empty() {
            self.tell_observers(spec, args);
        }
        if origin.is_observed() {
            self.count(spec, args, 1);
        }
    }

    #[inline(always)]
    fn call_handler(&mut self, spec: &Spec, args: Args) -> Result {
        match self.engine.behaviours[spec.id].handler {
            AnyHandler::Data(handler) => handler(&mut self.data(), args),
            AnyHandler::Server(handler) => self.call_server_handler(spec, args, handler),
        }
    }

    #[inline(never)]
    fn call_server_handler(&mut self, spec: &Spec, args: Args, handler: ServerHandler) -> Result {
        if spec.flags.contains(LOCAL) && self.pass_back(args) {
            return Ok(());
        }
        let behaviour = &self.engine.behaviours[spec.id];
        if let Some(precondition) = behaviour.precondition {
            precondition(self)?;
        }
        let outcome = match behaviour.wrapper {
            Some(wrapper) => wrapper(self, args, handler),
            None => handler(self, args),
        };
        if spec.flags.contains(SEES_ALL) {
            self.db.see_whole_log();
        }
        outcome
    }

    #[cold]
    fn tell_observers(&mut self, spec: &Spec, args: Args) {
        if self.db.holds_global_lock() {
            self.abandon_if_misled();
        }
        if spec.flags.contains(NO_MANDATORY_KEYS) && self.origin == Origin::Client && self.session.client.has_pushes() {
            self.put_pushes_before_reply();
        }
        let observers = self.engine.observers();
        // The holder of the global lock may not have locked a key that its command gave up before reaching.
        let is_listened_to =
            self.db.is_listened_to() || self.db.holds_global_lock() || observers.contains(Observer::WRITES);
        if is_listened_to && spec.flags.contains(WRITE) && !self.session.wants_to_block {
            for listener in &self.engine.plugins().listeners {
                listener.written(self, spec, args);
            }
        }
        self.announce_changes();
        if observers.contains(Observer::TRACKING) {
            self.track(spec, args);
        }
        if !spec.flags.contains(SKIP_MONITOR) {
            self.show_to_monitors(spec, args);
        }
    }

    /// Counts and times the calls that have just ended, of which the last had these arguments.
    #[inline(always)]
    pub(super) fn count(&mut self, spec: &Spec, args: Args, calls: u32) {
        let now = ticks::now();
        let elapsed = now.saturating_sub(self.ticks);
        self.ticks = now;
        // A command that blocks is counted when it is answered.
        let counted = if self.session.wants_to_block { 0 } else { calls };
        if elapsed < self.notable_ticks {
            return self.count_calls(spec, elapsed, counted);
        }
        self.count_calls(spec, 0, counted.saturating_sub(1));
        self.count_calls(spec, elapsed, counted.min(1));
        self.took_long(spec, args, elapsed);
    }

    /// Each of the calls is taken to have had an equal share of the ticks.
    #[inline(always)]
    pub(super) fn count_calls(&self, spec: &Spec, ticks: u64, calls: u32) {
        if calls > 0 {
            let stats = &self.stats.commands[spec.id];
            stats.calls.add(calls.into());
            stats.ticks.add(ticks as i64);
            if self.keeps_histograms {
                stats.histogram.record(if calls == 1 { ticks } else { ticks / u64::from(calls) }, calls.into());
            }
        }
    }

    #[cold]
    fn took_long(&mut self, spec: &Spec, args: Args, elapsed: u64) {
        if !self.session.wants_to_block && !self.origin.is_replay() {
            self.note_duration(spec, args, Duration::from_micros(ticks::to_micros(elapsed) as u64));
        }
        if elapsed > SLOW_TICKS && self.origin == Origin::Client {
            self.commit();
            self.db.refresh_time();
        }
    }

    /// Enters a command that may have been slow in the slow log and the latency history.
    fn note_duration(&mut self, spec: &Spec, args: Args, duration: Duration) {
        self.engine.note_latency(if spec.flags.contains(FAST) { "fast-command" } else { "command" }, duration);
        let threshold = u64::try_from(self.settings.slowlog_log_slower_than).map(Duration::from_micros);
        if threshold.is_ok_and(|threshold| duration >= threshold) && !spec.flags.contains(SKIP_SLOWLOG) {
            self.note_excess(Excess::Time, spec, args, duration, 0);
        }
    }

    /// Enters a request that may have been large, or have had a large reply, in the logs of those.
    #[cold]
    pub(super) fn note_sizes(&mut self, spec: &Spec, args: Args, request_len: usize, reply_len: usize) {
        // Which of its words are secrets is not known.
        if !spec.accepts(args.len()) {
            return;
        }
        for (excess, size, threshold) in [
            (Excess::Request, request_len, self.settings.commandlog_request_larger_than),
            (Excess::Reply, reply_len, self.settings.commandlog_reply_larger_than),
        ] {
            if usize::try_from(threshold).is_ok_and(|threshold| size > threshold) {
                self.note_excess(excess, spec, args, Duration::ZERO, size);
            }
        }
    }

    fn note_excess(&mut self, excess: Excess, spec: &Spec, args: Args, duration: Duration, size: usize) {
        let client = self.requester();
        let (address, client_name) = match self.origin {
            Origin::Script => Default::default(),
            _ => (client.peer.address.clone(), client.labels.lock().name.clone()),
        };
        let words = slowlog::abridged(self.engine.table.redacted(spec, args), args.len(), &self.settings);
        let command =
            SlowCommand { ended: UnixMs::now(), duration, size, words, address, client_name, after: EntryNumber::NONE };
        self.outbox.effects.push(Effect::Slow(excess, spec.id, command));
    }

    /// Replaces what the handler has written by its error.
    #[cold]
    fn note_failure(&mut self, spec: &Spec, args: Args, error: &Error, reply_start: usize) {
        // The handler may have collected pushes, which stay.
        self.reply.truncate(if self.origin == Origin::Client { self.reply_start } else { reply_start });
        let Error::Reply(kind, text) = error else { return };
        self.stats.commands[spec.id].failed.add(self.origin.is_observed().into());
        // Monitors have seen such a script start. Its error may be that of a command, so its host does the counting.
        if *kind == ErrorKind::ScriptFailed {
            return self.reply.error(text);
        }
        self.write_error(text);
        // A script is shown as it starts, and this one did not get that far.
        if spec.flags.contains(SKIP_MONITOR) {
            self.show_to_monitors(spec, args);
        }
    }

    /// A lone read has changed nothing. Anything else may be half done, and must be neither served nor kept.
    #[cold]
    fn contain_panic(&mut self, spec: &Spec) -> Error {
        let is_lone_read = self.origin == Origin::Client && spec.flags.contains(READONLY);
        if is_lone_read {
            tracing::error!("The command {} failed on an internal error", spec.name);
        } else {
            tracing::error!("The command {} failed on an internal error and may be half done. Stopping.", spec.name);
            self.engine.stop(Stop::Failed);
            self.abandon();
        }
        INTERNAL
    }

    /// Writes and counts an error reply.
    pub fn write_error(&mut self, text: &[u8]) {
        self.reply.error(text);
        if self.origin.is_observed() {
            self.engine.stats.count_error(text);
        }
    }

    /// Answers a command that does not run, and returns the error.
    #[cold]
    pub(super) fn refuse(&mut self, spec: Option<&Spec>, mut error: Error) -> Error {
        if matches!(error, Error::Wait(_)) {
            return error;
        }
        if let Some(spec) = spec.filter(|_| self.origin.is_observed()) {
            self.stats.commands[spec.id].rejected.add(1);
        }
        if self.origin == Origin::Client {
            self.collect_earlier_pushes();
            if spec.is_some_and(|spec| spec.flags.contains(RUNS_QUEUE)) {
                self.discard_transaction();
                // Clients must be able to follow a redirection, so that alone is not wrapped.
                error = if error.is(ErrorKind::Redirected) { error } else { exec_abort(error) };
            } else if let Some(queue) = &mut self.session.queue {
                queue.doom();
            }
            self.session.end_caching_exception();
        }
        if let Error::Reply(_, text) = &error {
            self.write_error(text);
        }
        error
    }
}
