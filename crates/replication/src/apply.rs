//! Applying a primary's stream, whole transactions at a time and in order.
//!
//! Nothing is refused or expired: the primary has decided that. A command that fails here would leave the data
//! different from the primary's with nobody knowing, so it stops the link, and its transaction is taken back. Only
//! `propagation-error-behavior ignore` has it passed over.

use std::io;
use std::sync::atomic::Ordering::Relaxed;

use ruddle_config::PropagationErrors;
use ruddle_durability::{retry_respelt, shown_name};
use ruddle_engine::server_prelude::*;
use ruddle_keyspace::{DbIndex, Expiry, Lookahead};
use ruddle_resp::{Reply, Request, RequestLimits, RequestParser};
use ruddle_text::quote_user_data;
use ruddle_types::table::KeyHash;

use crate::Replication;
use crate::link::Attempt;
use crate::rows::is_about_link;

/// An error has the reason why the link must stop.
type Outcome<T = ()> = std::result::Result<T, String>;

const UNLIMITED: RequestLimits = RequestLimits::Authenticated { max_bulk_len: usize::MAX };

/// How many bytes of large values one piece of the stream may keep, so that its transactions can be taken back.
const UNDO_ALLOWANCE: usize = 4 << 20;

/// Of later commands that are passed over, fewer and fewer are logged.
const MOST_LOGGED_FAILURES: u64 = 10;

const INCONSISTENT: Error = Error::of(
    ErrorKind::Unavailable,
    "MASTERDOWN This replica holds a part of a transaction that it could neither finish nor take back. Send REPLICAOF \
     for a full sync, or REPLICAOF NO ONE to accept the data as it is.",
);

#[derive(Default)]
pub struct Applied {
    pub len: usize,
    pub wants_ack: bool,
    /// Nothing could be applied for now, so nothing more should be read.
    pub is_held_back: bool,
    /// Where the last transaction with a write ends.
    write_end: Option<usize>,
}

#[derive(Default)]
pub struct Applier {
    parser: RequestParser,
    /// Looks for the end of a transaction, and has come `scanned` bytes from its `MULTI`.
    scanner: RequestParser,
    scanned: usize,
}

struct Parsed {
    /// An empty line has none, nor has a command that is passed over.
    spec: Option<&'static Spec>,
    hash: Option<KeyHash>,
    args_end: usize,
    /// Where it ends in the input, if it ends a transaction.
    commits_at: Option<usize>,
}

/// Commands whose keys are prefetched together.
#[derive(Default)]
struct Window<'a> {
    requests: Vec<Parsed>,
    args: Vec<&'a [u8]>,
    hashes: Vec<KeyHash>,
    /// How far the input has been parsed.
    end: usize,
    /// Where the latest `MULTI` has its `EXEC` behind it.
    transaction_end: usize,
}

impl Applier {
    /// Applies the whole transactions at the start of `input`. The next input starts with the rest.
    pub fn apply(&mut self, attempt: Attempt, session: &mut Session, input: &[u8]) -> io::Result<Applied> {
        let (replication, engine) = (attempt.replication, &attempt.replication.engine);
        let held_back = Applied { is_held_back: true, ..Applied::default() };
        if input.is_empty() {
            return Ok(Applied::default());
        } else if engine.is_paused() {
            return Ok(held_back);
        }
        let mut reply = Reply::default();
        let mut cx = ServerContext::new(engine, session, &mut reply);
        cx.db.wait_for_global_lock();
        cx.db.select(attempt.with_state(|state, _| state.stream_db)?);
        // A shutdown has noted in the files where the stream stands.
        if engine.is_paused() || replication.has_ended() {
            return Ok(held_back);
        }
        cx.origin = Origin::Replication;
        cx.db.set_expiry(Expiry::Suspended);
        let mut executor = Executor::new(replication, &mut cx);
        let (outcome, applied) = (self.run(&mut executor, input), executor.applied);
        cx.commit();
        let activity = &cx.session.client.activity;
        activity.last_active_ms.store(cx.db.now().0, Relaxed);
        activity.db.store(cx.db.db().0, Relaxed);

        // Even if the link has been closed meanwhile, this much has been applied, and the global lock keeps the role.
        replication.with_state(|state, now_ms| {
            let log = engine.keyspace.log();
            let last_write = applied.write_end.map(|end| state.machine.offset() + end as u64);
            if let (Some(offset), Some(link)) = (last_write, &mut state.machine.follower) {
                link.last_write = offset;
                log.mark_offset(offset);
            }
            state.machine.append(&input[..applied.len], now_ms);
            state.stream_db = cx.db.db();
            if !state.machine.replicas.all().is_empty() {
                log.wake_senders();
            }
            if let Err(reason) = &outcome {
                state.stop_link(reason, now_ms);
            } else if let Some(position) = state.machine.position().filter(|_| last_write.is_some()) {
                replication.durability.provenance().mark_history(log, position.id);
            }
        });
        outcome.map(|()| applied).map_err(io::Error::other)
    }

    fn run(&mut self, executor: &mut Executor, input: &[u8]) -> Outcome {
        let (engine, mut window) = (executor.cx.engine, Window::default());
        loop {
            // The commands before one that cannot be understood are applied all the same.
            let filled = self.fill(&mut window, input, engine);
            let (mut lookahead, mut start) = (Lookahead::new(&engine.keyspace, executor.cx.db.db(), &window.hashes), 0);
            for request in &window.requests {
                if request.hash.is_some() {
                    lookahead.advance();
                }
                match (request.spec, &window.args[start..request.args_end]) {
                    (Some(spec), args) => executor.execute(spec, args, request.hash)?,
                    (None, []) => {}
                    (None, args) => executor.pass_over(&not_applicable(engine, args)),
                }
                start = request.args_end;
                if let Some(end) = request.commits_at {
                    executor.commit(end);
                }
            }
            if !filled? {
                return Ok(());
            }
        }
    }

    /// Returns whether more commands may follow the window's.
    fn fill<'a>(&mut self, window: &mut Window<'a>, input: &'a [u8], engine: &Engine) -> Outcome<bool> {
        window.requests.clear();
        window.args.clear();
        window.hashes.clear();
        while window.requests.len() < Lookahead::KEYS {
            let (start, rest) = (window.args.len(), &input[window.end..]);
            let Some(len) = parse(&mut self.parser, rest, &mut window.args)? else { return Ok(false) };
            let args = &mut window.args[start..];
            let spec = find(args, engine)?;
            let hash = spec.filter(|spec| spec.is_plain).map(|_| engine.keyspace.placement().hash(args[1]));
            if spec.is_some_and(|spec| spec.flags.contains(BEGINS_QUEUE)) {
                let Some(len) = self.measure_transaction(rest, engine)? else { return Ok(false) };
                window.transaction_end = window.end + len;
            }
            window.end += len;
            window.hashes.extend(hash);
            let commits_at = (window.end >= window.transaction_end).then_some(window.end);
            window.requests.push(Parsed { spec, hash, args_end: window.args.len(), commits_at });
        }
        Ok(true)
    }

    /// The length of the transaction at the start of `input`, once all of it has arrived and can be understood.
    fn measure_transaction(&mut self, input: &[u8], engine: &Engine) -> Outcome<Option<usize>> {
        let mut args = Vec::new();
        while let Some(len) = parse(&mut self.scanner, &input[self.scanned..], &mut args)? {
            self.scanned += len;
            if find(&mut args, engine)?.is_some_and(|spec| spec.flags.contains(RUNS_QUEUE)) {
                return Ok(Some(std::mem::take(&mut self.scanned)));
            }
            args.clear();
        }
        Ok(None)
    }
}

impl Replication {
    /// Applies whole transactions that the leader of a group has run. `cx` holds the global lock.
    pub fn apply_batch(&self, cx: &mut ServerContext, batch: &[u8]) -> Outcome {
        cx.origin = Origin::Replication;
        cx.db.set_expiry(Expiry::Suspended);
        cx.db.select(DbIndex(0));
        let mut executor = Executor::new(self, cx);
        // A member that fails serves no data, so nothing has to be taken back.
        executor.undo_allowance = 0;
        Applier::default().run(&mut executor, batch)?;
        if executor.applied.len == batch.len() { Ok(()) } else { Err("a batch ends inside a transaction".into()) }
    }
}

/// The length of the next command, if all of it has arrived. An empty line is a command without words.
#[inline]
fn parse<'a>(parser: &mut RequestParser, input: &'a [u8], args: &mut Vec<&'a [u8]>) -> Outcome<Option<usize>> {
    match parser.parse(input, UNLIMITED, |arg| args.push(arg)) {
        Ok(Request::Incomplete { .. }) => Ok(None),
        Ok(Request::Array { len }) => Ok(Some(len)),
        Ok(Request::Inline { len, words }) if words.is_empty() => Ok(Some(len)),
        Ok(Request::Inline { .. }) => Err("the primary sent text that is no command".into()),
        Err(error) => Err(format!("the primary broke the protocol: {}", quote_user_data(error.to_string().as_bytes()))),
    }
}

/// The row of a command that has words. A transaction with one that cannot be applied is thus not even begun.
#[inline]
fn find(args: &mut [&[u8]], engine: &Engine) -> Outcome<Option<&'static Spec>> {
    let belongs_in_stream = |spec: &Spec| spec.belongs_in_log() || spec.flags.contains(STEERS_STREAM);
    // Redis passes a renamed command on under its new name.
    match engine.table.find(args).or_else(|| engine.renames.find(args)) {
        Some(spec) if spec.accepts(args.len()) && belongs_in_stream(spec) => Ok(Some(spec)),
        None if args.is_empty() => Ok(None),
        _ if ignores_errors(engine) => Ok(None),
        _ => Err(not_applicable(engine, args)),
    }
}

fn not_applicable(engine: &Engine, args: Args) -> String {
    let name = shown_name(engine.table, args);
    format!("the primary sent {name} with {} arguments, which Ruddle cannot apply", args.len() - 1)
}

/// The members of a group must all have the same data, whatever the setting says.
fn ignores_errors(engine: &Engine) -> bool {
    engine.settings.load().propagation_error_behavior == PropagationErrors::StopNothing && !engine.is_member()
}

/// Executes the transactions of one piece of the stream, under one hold of the global lock.
struct Executor<'a, 'e> {
    replication: &'a Replication,
    cx: &'a mut ServerContext<'e>,
    applied: Applied,
    undo_allowance: usize,
    /// These three are about the running transaction.
    can_undo: bool,
    is_writing: bool,
    writes_before: u64,
}

impl<'a, 'e> Executor<'a, 'e> {
    fn new(replication: &'a Replication, cx: &'a mut ServerContext<'e>) -> Self {
        let (applied, writes_before) = (Applied::default(), cx.db.writes());
        Self {
            replication,
            cx,
            applied,
            undo_allowance: UNDO_ALLOWANCE,
            can_undo: false,
            is_writing: false,
            writes_before,
        }
    }

    #[inline]
    fn execute(&mut self, spec: &'static Spec, args: Args, hash: Option<KeyHash>) -> Outcome {
        let cx = &mut *self.cx;
        cx.session.client.activity.last_command.store(spec.id + 1, Relaxed);
        // An old primary may send scripts, which are transactions too. Any other command fails before it changes a key.
        let is_script = spec.flags.contains(REPLAYABLE | GLOBAL_LOCK);
        if !self.can_undo && (is_script || spec.flags.contains(BEGINS_QUEUE)) {
            cx.db.begin_undo(self.undo_allowance);
            self.can_undo = true;
        }
        if spec.flags.contains(STEERS_STREAM) {
            self.steer(spec, args);
            return Ok(());
        }
        self.is_writing |= is_script || spec.flags.contains(WRITE);
        cx.reply.truncate(0);
        let outcome = cx.execute(spec, args, hash).or_else(|error| retry_respelt(cx, args, error));
        outcome.or_else(|error| self.fail(args, error))
    }

    fn steer(&mut self, spec: &Spec, args: Args) {
        self.cx.stats.commands[spec.id].calls.add(1);
        if !is_about_link(spec) {
            return;
        }
        if args.get(1).is_some_and(|option| option.is("GETACK")) {
            self.applied.wants_ack = true;
        } else if let Some(node) = self.replication.cluster() {
            node.copy_slot_change(args);
        }
    }

    /// The transaction ends at `end` in the input.
    #[inline]
    fn commit(&mut self, end: usize) {
        if self.can_undo {
            self.undo_allowance = self.cx.db.end_undo();
        }
        self.cx.commit();
        self.applied.len = end;
        if self.is_writing {
            self.applied.write_end = Some(end);
        }
        (self.can_undo, self.is_writing, self.writes_before) = (false, false, self.cx.db.writes());
    }

    #[cold]
    fn pass_over(&self, reason: &str) {
        let count = self.replication.passed_over.fetch_add(1, Relaxed) + 1;
        if count <= MOST_LOGGED_FAILURES || count.is_power_of_two() {
            tracing::warn!(
                "The data here may differ from the primary's: {reason}. Commands passed over so far: {count}"
            );
        }
    }

    /// Takes back the transaction whose command has just failed, unless that is passed over.
    #[cold]
    fn fail(&mut self, args: Args, error: Error) -> Outcome {
        let (cx, engine) = (&mut *self.cx, &self.replication.engine);
        let Error::Reply(kind, text) = error else {
            unreachable!("the holder of the global lock waits for its shards")
        };
        let reason =
            format!("the primary's {} failed here: {}", shown_name(engine.table, args), quote_user_data(&text));
        // After a `SELECT` that failed, all writes would go to the wrong database.
        if ignores_errors(engine) && !matches!(kind, ErrorKind::NoSuchDatabase | ErrorKind::Internal) {
            self.pass_over(&reason);
            return Ok(());
        }
        let has_changed_keys = cx.db.writes() != self.writes_before;
        if !cx.roll_back() && has_changed_keys && !engine.is_member() {
            // The shards are still locked, so nobody has seen the part that stays. Blocked clients must not either.
            engine.conditions.raise(Condition::Inconsistent, INCONSISTENT);
            cx.db.take_ready_keys();
            tracing::error!("A part of the primary's transaction cannot be taken back. No data is served or saved");
        }
        Err(reason)
    }
}
