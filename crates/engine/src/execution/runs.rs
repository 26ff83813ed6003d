//! A run: requests in a row for the same [`BRIEF`] command, which share their admission and one reading of the clock.
//!
//! Nothing is decided here. A data command cannot change its session, so that is looked at once. Whatever other threads
//! can change is looked at under each request's lock, and if there is anything to see, the run ends and leaves the
//! request to [`execute`](super::execute). Each request is still a transaction of its own.
//!
//! A request that fails, or is long, or has a long reply, ends its run and is given the whole time of it. So the slow log
//! misses no slow command. If the thread itself stands still in a run, the log names the last request of that run.

use std::sync::atomic::Ordering::Relaxed;

use ruddle_keyspace::Lookahead;
use ruddle_types::table::KeyHash;

use super::batch::Next;
use super::row::AnyHandler;
use super::window::{Parsed, Window};
use super::{Origin, Replies, ServerContext};
use crate::args::Args;
use crate::error::Error;
use crate::table::Spec;
use crate::table::flags::BRIEF;

/// A request or a reply of more bytes than this is long.
const LONGEST: usize = 4 << 10;

/// A whole run must never pass for one slow command, so there are none if the slow log is set below a millisecond.
const FEWEST_NOTABLE_TICKS: u64 = 250_000;

impl ServerContext<'_> {
    /// Whether a request for this command could begin a run.
    #[inline(always)]
    pub(super) fn may_begin_run(&self, spec: &Spec) -> bool {
        let session = &*self.session;
        spec.flags.contains(BRIEF)
            && session.queue.is_none()
            && session.conflicts == 0
            && session.replies == Replies::On
            && !self.is_metered
            && self.notable_ticks >= FEWEST_NOTABLE_TICKS
            && self.admits_all(spec)
            && self.is_undisturbed()
    }

    #[inline(always)]
    fn is_undisturbed(&self) -> bool {
        self.engine.observers().is_empty() && !self.session.client.has_signals() && !self.db.holds_global_lock()
    }

    /// Runs those of the first `requests` that make a run, which may be none, and takes them off.
    #[inline(never)]
    pub(super) fn run_together(
        &mut self,
        spec: &'static Spec,
        window: &Window,
        requests: &mut &[Parsed],
        lookahead: &mut Lookahead,
        consumed: &mut usize,
    ) -> Result<(), Next> {
        let AnyHandler::Data(handler) = self.engine.behaviours[spec.id].handler else { return Ok(()) };
        let (longest, minds_memory) = (LONGEST.min(self.notable_size), self.memory.concerns(spec));
        self.session.client.activity.last_command.store(spec.id + 1, Relaxed);
        let (mut done, mut len, mut failure) = (0, 0, None);
        for request in *requests {
            let Parsed { spec: Some(next), hash: Some(hash), .. } = *request else { break };
            if !std::ptr::eq(next, spec) {
                break;
            }
            let args = window.args(request);
            if minds_memory && self.respect_memory_limit(spec, args).is_err() || !self.lock_in_run(spec, args, hash) {
                self.commit();
                break;
            }
            lookahead.advance();
            let (reply_start, output_len) = (self.reply.len(), self.reply.total_len());
            self.contain(spec, &mut failure, |cx| handler(&mut cx.data(), args));
            let is_long = request.len.max(self.reply.total_len() - output_len) > longest;
            if failure.is_some() || is_long || self.db.has_changes() || self.reply.must_be_sent() {
                self.count_calls(spec, 0, done as u32);
                (self.reply_start, *consumed) = (reply_start, *consumed + len);
                self.end_run_with(spec, args, failure, request.len, output_len)?;
                (*requests, *consumed) = (&requests[done + 1..], *consumed + request.len);
                return Ok(());
            }
            self.db.log_if_needed(args);
            self.db.commit();
            self.session.count_request();
            (done, len) = (done + 1, len + request.len);
        }
        if let Some(last) = requests[..done].last() {
            self.count(spec, window.args(last), done as u32);
            // The slow log's entry is an effect like any other.
            if !self.outbox.is_empty() {
                self.commit();
            }
        }
        (*requests, *consumed) = (&requests[done..], *consumed + len);
        Ok(())
    }

    /// Locks a request's key, and says whether the run goes on with it.
    #[inline(always)]
    fn lock_in_run(&mut self, spec: &Spec, args: Args, hash: KeyHash) -> bool {
        let is_locked = match self.router {
            None => self.db.lock_key(args[1], hash).is_ok(),
            Some(router) => router.route(self, spec, args, Some(hash)).map(|slot| self.slot = slot).is_ok(),
        };
        is_locked && !self.db.is_listened_to() && self.still_admits_all(spec) && self.is_undisturbed()
    }

    /// Ends a request whose handler has returned, as if it had run alone.
    #[inline(never)]
    fn end_run_with(
        &mut self,
        spec: &'static Spec,
        args: Args,
        failure: Option<Error>,
        len: usize,
        output_len: usize,
    ) -> Result<(), Next> {
        let outcome = self.end_command(Origin::Client, spec, args, failure, self.reply_start);
        self.end_request(Some(spec), args, outcome, len, output_len)
    }
}
