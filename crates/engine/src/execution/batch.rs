//! Running the requests that have arrived on a connection.
//!
//! Requests are parsed a window at a time, as slices of the input. The keys of a window are prefetched together, so
//! that their cache misses overlap, and then its commands run in order.

use std::convert::Infallible;
use std::sync::atomic::Ordering::Relaxed;

use ruddle_keyspace::{GlobalLock, Lookahead, Wait};
use ruddle_resp::{Reply, Request, RequestError, RequestLimits, RequestParser};
use ruddle_types::table::KeyHash;
use smallvec::SmallVec;

use super::lock::MOST_CONFLICTS;
use super::window::Window;
use super::{Engine, Replies, ServerContext, Session};
use crate::args::{Arg, Args};
use crate::client::Urgency;
use crate::conditions::Condition;
use crate::error::Error;
use crate::table::flags::{GLOBAL_LOCK, LOCAL, PUBSUB, SUBSCRIBER};
use crate::table::{Spec, Table};

/// A batch ends when it has many replies, or after this long, a millisecond or two, so that slow commands hold up nobody.
const TURN_TICKS: u64 = 1 << 22;

#[derive(Debug, PartialEq, Eq)]
pub struct Progress {
    /// How many bytes of the input are done with.
    pub consumed: usize,
    pub next: Next,
}

/// What the connection does before it runs more.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    /// Reads until what is left of the input is at least this long.
    Read(usize),
    /// Gives other connections a turn.
    Yield,
    /// Waits for the keyspace, and passes on the global lock if it gets one.
    Wait(Wait),
    /// Waits until [`Session::resume`] succeeds.
    Blocked,
    /// Passes the next request to the leader of the group, or waits until it may run here.
    Relay,
    /// Sends the replies and closes.
    Close,
}

impl Engine {
    /// Runs the complete requests at the start of `input`, until one has to wait.
    pub fn run<'e>(
        &'e self,
        session: &'e mut Session,
        input: &[u8],
        reply: &'e mut Reply,
        global_lock: Option<GlobalLock<'e>>,
    ) -> Progress {
        session.client.activity.is_running.store(true, Relaxed);
        let mut cx = ServerContext::without_settings(self, session, reply);
        cx.apply_settings();
        cx.db.set_global_lock(global_lock);
        let mut consumed = 0;
        cx.bound_reply();
        let Err(next) = cx.run_windows(input, &mut consumed);
        if cx.session.client.has_new_pushes() {
            cx.session.collect_pushes(self, cx.reply, Urgency::WhenReleased);
        }
        if cx.reply.is_cut() {
            cx.close_for_cut_reply();
        }
        if !matches!(next, Next::Read(_)) {
            cx.session.parser = RequestParser::default();
        }
        if cx.db.writes() > 0 {
            cx.session.note_writes(cx.db.seen(), self);
        }
        let activity = &cx.session.client.activity;
        activity.last_active_ms.store(cx.db.now().0, Relaxed);
        activity.db.store(cx.db.db().0, Relaxed);
        activity.is_running.store(false, Relaxed);
        if self.is_member() {
            cx.end_batch_as_member(consumed);
        }
        Progress { consumed, next }
    }

    /// Runs a request that the leader of the group has [passed back](super::Note::Run), or says why it must be tried again.
    pub fn run_passed_back<'e>(
        &'e self,
        session: &'e mut Session,
        args: Args,
        reply: &'e mut Reply,
        global_lock: Option<GlobalLock<'e>>,
    ) -> Result<(), Next> {
        let mut cx = ServerContext::new(self, session, reply);
        cx.db.set_global_lock(global_lock);
        let outcome = cx.run_one(self.table.find(args).filter(|spec| spec.flags.contains(LOCAL)), args, None, 0);
        cx.db.forget_seen();
        outcome
    }
}

impl ServerContext<'_> {
    /// The error is what comes next.
    #[inline]
    fn run_windows(&mut self, input: &[u8], consumed: &mut usize) -> Result<Infallible, Next> {
        let mut window = Window::new();
        let turn_end = self.ticks + TURN_TICKS;
        self.reply.begin_batch(self.engine.clients.reply_batch());
        while *consumed < input.len() {
            // Authenticating lifts the limits for the very next request.
            if !self.needs_authentication() && !self.session.parser.is_within_request() {
                window.fill(&input[*consumed..], self.engine);
                if !window.requests.is_empty() {
                    self.run_window(&window, consumed, turn_end)?;
                    continue;
                }
            }
            *consumed += self.parse_and_run(&input[*consumed..])?;
            self.go_on(turn_end)?;
        }
        Err(Next::Read(1))
    }

    #[inline(always)]
    fn run_window(&mut self, window: &Window, consumed: &mut usize, turn_end: u64) -> Result<(), Next> {
        let mut lookahead = Lookahead::new(&self.engine.keyspace, self.db.db(), &window.hashes);
        let (mut requests, mut has_runs) = (&window.requests[..], true);
        while let [request, later @ ..] = requests {
            if let Some(spec) = request.spec.filter(|spec| has_runs && self.may_begin_run(spec)) {
                self.run_together(spec, window, &mut requests, &mut lookahead, consumed)?;
                // What stood in the way of one is likely to stand in the way of the next.
                has_runs = requests.len() <= later.len();
            } else {
                if request.hash.is_some() {
                    lookahead.advance();
                }
                self.run_one(request.spec, window.args(request), request.hash, request.len)?;
                (requests, *consumed) = (later, *consumed + request.len);
            }
            self.go_on(turn_end)?;
        }
        Ok(())
    }

    /// Runs a request that no window takes, and returns its length.
    #[inline(never)]
    fn parse_and_run(&mut self, input: &[u8]) -> Result<usize, Next> {
        let limits = match self.needs_authentication() {
            true => RequestLimits::Unauthenticated,
            false => RequestLimits::Authenticated { max_bulk_len: self.settings.proto_max_bulk_len },
        };
        let (typed, mut args): (Vec<_>, SmallVec<[_; 8]>);
        args = SmallVec::new();
        let len = match self.session.parser.parse(input, limits, |arg| args.push(arg)) {
            Ok(Request::Array { len }) => len,
            Ok(Request::Inline { len, words }) => {
                typed = words;
                args.extend(typed.iter().map(Vec::as_slice));
                len
            }
            Ok(Request::Incomplete { needed }) => return Err(Next::Read(needed)),
            Err(error) => return Err(self.refuse_protocol(error)),
        };
        self.run_one(self.engine.renames.find(&mut args), &args, None, len)?;
        Ok(len)
    }

    /// Runs one request of `len` bytes, or says why it must be tried again.
    #[inline(never)]
    fn run_one(
        &mut self,
        spec: Option<&'static Spec>,
        args: Args,
        hash: Option<KeyHash>,
        len: usize,
    ) -> Result<(), Next> {
        if args.is_empty() {
            return Ok(());
        }
        let flags = spec.map(|spec| spec.flags).unwrap_or_default();
        let activity = &self.session.client.activity;
        activity.last_command.store(spec.map_or(0, |spec| spec.id + 1), Relaxed);
        // Between two commands of a batch that both need the global lock, passing it around would cost more than they do.
        if self.db.holds_global_lock()
            && self.session.conflicts == 0
            && !(flags.contains(GLOBAL_LOCK) && self.keeps_global_lock)
        {
            self.keeps_global_lock = true;
            self.db.set_global_lock(None);
        }
        self.reply_start = self.reply.len();
        let output_len = self.reply.total_len();
        let outcome = match spec {
            Some(spec) => self.execute_request(spec, args, hash),
            None => self.refuse_unknown(args),
        };
        self.end_request(spec, args, outcome, len, output_len)
    }

    /// Commits a request of `len` bytes, before which the output had `output_len`.
    #[inline(always)]
    pub(super) fn end_request(
        &mut self,
        spec: Option<&Spec>,
        args: Args,
        outcome: Result<(), Error>,
        len: usize,
        output_len: usize,
    ) -> Result<(), Next> {
        let wait = if let Err(Error::Wait(wait)) = outcome { Some(wait) } else { None };
        drop(outcome);
        let reply_len = self.reply.total_len().saturating_sub(output_len);
        if len.max(reply_len) > self.notable_size
            && let (Some(spec), None) = (spec, wait)
        {
            self.note_sizes(spec, args, len, reply_len);
        }
        self.commit();
        if let Some(wait) = wait {
            if self.session.blocked.is_some() {
                return Err(Next::Blocked);
            } else if std::mem::take(&mut self.session.membership.wants_leader) {
                return Err(Next::Relay);
            }
            self.session.conflicts = self.session.conflicts.saturating_add(1);
            return Err(Next::Wait(if self.session.conflicts > MOST_CONFLICTS { Wait::GlobalLock } else { wait }));
        }
        self.session.conflicts = 0;
        if self.session.replies != Replies::On {
            // What confirms a subscription is a push, and pushes are always sent.
            let is_push = spec.is_some_and(|spec| spec.flags.contains(PUBSUB | SUBSCRIBER));
            let unwanted = if is_push { self.reply.len() } else { self.reply_start };
            self.session.replies.conclude(self.reply, unwanted);
        }
        self.session.count_request();
        Ok(())
    }

    #[inline(always)]
    fn go_on(&mut self, turn_end: u64) -> Result<(), Next> {
        let client = &self.session.client;
        if self.session.blocked.is_some() {
            Err(Next::Blocked)
        } else if self.session.closing || client.is_killed() || self.engine.conditions.holds(Condition::Stopping) {
            Err(Next::Close)
        } else if self.reply.must_be_sent() || self.ticks > turn_end {
            Err(Next::Yield)
        } else {
            Ok(())
        }
    }

    #[cold]
    fn refuse_unknown(&mut self, args: Args) -> Result<(), Error> {
        if args[0].is("POST") || args[0].is("Host:") {
            let address = &self.session.client.peer.address;
            tracing::warn!("Closing the connection from {address}: it sent HTTP, as a cross-protocol attack would");
            self.session.client.kill();
            return Ok(());
        }
        let is_hidden = self.engine.renames.hides(args[0]);
        Err(self.refuse(None, if is_hidden { Table::unknown_command(args) } else { self.engine.table.unknown(args) }))
    }

    #[cold]
    fn refuse_protocol(&mut self, error: RequestError) -> Next {
        let shown = ruddle_text::quote_user_data(error.to_string().as_bytes());
        tracing::debug!("Protocol error from {}: {shown}", self.session.client.peer.address);
        self.collect_earlier_pushes();
        self.write_error(format!("ERR Protocol error: {error}").as_bytes());
        Next::Close
    }
}
