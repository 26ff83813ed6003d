//! Running the requests that have arrived on a connection.
//!
//! Requests are parsed a window at a time, as slices of the input. The keys of a window are prefetched together, so
//! that their cache misses overlap, and then its commands run in order.

use std::sync::atomic::Ordering::Relaxed;

use arrayvec::ArrayVec;
use ruddle_keyspace::{GlobalLock, Lookahead, Placement, Wait};
use ruddle_resp::{Reply, Request, RequestError, RequestLimits, RequestParser};
use ruddle_types::table::KeyHash;
use smallvec::SmallVec;

use super::lock::MOST_CONFLICTS;
use super::{Engine, Replies, ServerContext, Session};
use crate::args::{Arg, Args};
use crate::client::Urgency;
use crate::conditions::Condition;
use crate::error::Error;
use crate::table::flags::{GLOBAL_LOCK, LOCAL, PUBSUB, SUBSCRIBER};
use crate::table::{Renames, Spec, Table};

const WINDOW: usize = Lookahead::KEYS;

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

struct Parsed {
    spec: Option<&'static Spec>,
    /// The hash of its key, if it has just one.
    hash: Option<KeyHash>,
    /// Where its arguments end among the window's.
    args_end: usize,
    len: usize,
}

#[derive(Default)]
struct Window<'a> {
    requests: ArrayVec<Parsed, WINDOW>,
    args: SmallVec<[&'a [u8]; WINDOW * 4]>,
    hashes: ArrayVec<KeyHash, WINDOW>,
}

/// What ended a window.
enum Rest {
    More,
    Incomplete { needed: usize },
    Inline { len: usize, words: Vec<Vec<u8>> },
    Invalid(RequestError),
}

impl<'a> Window<'a> {
    #[inline]
    fn fill(
        &mut self,
        mut input: &'a [u8],
        parser: &mut RequestParser,
        limits: RequestLimits,
        table: &'static Table,
        placement: Placement,
    ) -> Rest {
        self.requests.clear();
        self.args.clear();
        self.hashes.clear();
        // Authenticating lifts the limits for the very next request.
        let size = if matches!(limits, RequestLimits::Unauthenticated) { 1 } else { WINDOW };
        while self.requests.len() < size {
            let start = self.args.len();
            let len = match parser.parse(input, limits, |arg| self.args.push(arg)) {
                Ok(Request::Array { len }) => len,
                Ok(Request::Incomplete { needed }) => return Rest::Incomplete { needed },
                Ok(Request::Inline { len, words }) => return Rest::Inline { len, words },
                Err(error) => return Rest::Invalid(error),
            };
            let args = &self.args[start..];
            let spec = table.find(args);
            let hash = args.get(1).filter(|_| spec.is_some_and(|spec| spec.is_plain)).map(|key| placement.hash(key));
            if let Some(hash) = hash {
                self.hashes.push(hash);
            }
            self.requests.push(Parsed { spec, hash, args_end: self.args.len(), len });
            input = &input[len..];
        }
        Rest::More
    }

    /// Looks the requests up again, by the names that `rename-command` has given.
    #[cold]
    fn rename(&mut self, renames: &Renames) {
        let mut start = 0;
        for request in &mut self.requests {
            let spec = renames.find(&mut self.args[start..request.args_end]);
            if spec.map(|spec| spec.id) != request.spec.map(|spec| spec.id) {
                (request.spec, request.hash) = (spec, None);
            }
            start = request.args_end;
        }
    }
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
        let mut cx = ServerContext::new(self, session, reply);
        cx.db.set_global_lock(global_lock);
        let mut consumed = 0;
        cx.bound_reply();
        let next = cx.run_windows(input, &mut consumed);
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
    #[inline]
    fn run_windows(&mut self, input: &[u8], consumed: &mut usize) -> Next {
        let mut window = Window::default();
        let turn_end = self.ticks + TURN_TICKS;
        self.reply.begin_batch(self.engine.clients.reply_batch());
        loop {
            let limits = match self.needs_authentication() {
                true => RequestLimits::Unauthenticated,
                false => RequestLimits::Authenticated { max_bulk_len: self.settings.proto_max_bulk_len },
            };
            let rest = window.fill(
                &input[*consumed..],
                &mut self.session.parser,
                limits,
                self.engine.table,
                self.engine.keyspace.placement(),
            );
            if self.engine.renames.any() {
                window.rename(&self.engine.renames);
            }
            let mut lookahead = Lookahead::new(&self.engine.keyspace, self.db.db(), &window.hashes);
            let (all_args, mut args_start) = (window.args.as_slice(), 0);
            for request in &window.requests {
                let args = &all_args[args_start..request.args_end];
                if request.hash.is_some() {
                    lookahead.advance();
                }
                if let Err(next) = self.run_one(request.spec, args, request.hash, request.len) {
                    return next;
                }
                args_start = request.args_end;
                *consumed += request.len;
                if let Some(next) = self.reason_to_pause(turn_end) {
                    return next;
                }
            }
            match rest {
                Rest::More => {}
                Rest::Incomplete { needed } => return Next::Read(needed),
                Rest::Invalid(error) => return self.refuse_protocol(error),
                Rest::Inline { len, words } => {
                    if let Err(next) = self.run_inline(&words, len) {
                        return next;
                    }
                    *consumed += len;
                    if let Some(next) = self.reason_to_pause(turn_end) {
                        return next;
                    }
                }
            }
        }
    }

    #[cold]
    fn run_inline(&mut self, words: &[Vec<u8>], len: usize) -> Result<(), Next> {
        let mut args: Vec<&[u8]> = words.iter().map(Vec::as_slice).collect();
        self.run_one(self.engine.renames.find(&mut args), &args, None, len)
    }

    /// Runs one request of `len` bytes, or says why it must be tried again.
    #[inline(always)]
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
            let unwanted = if flags.contains(PUBSUB | SUBSCRIBER) { self.reply.len() } else { self.reply_start };
            self.session.replies.conclude(self.reply, unwanted);
        }
        let commands = &self.session.client.activity.commands;
        commands.store(commands.load(Relaxed) + 1, Relaxed);
        Ok(())
    }

    #[inline(always)]
    fn reason_to_pause(&mut self, turn_end: u64) -> Option<Next> {
        let client = &self.session.client;
        if self.session.blocked.is_some() {
            Some(Next::Blocked)
        } else if self.session.closing || client.is_killed() || self.engine.conditions.holds(Condition::Stopping) {
            Some(Next::Close)
        } else {
            (self.reply.overflows_batch(0) || self.ticks > turn_end || self.reply.is_cut()).then_some(Next::Yield)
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
