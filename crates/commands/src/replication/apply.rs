//! Applying a primary's stream, whole transactions at a time and in order.
//!
//! Nothing is admitted, checked or expired: the primary has done that. A command that fails here would leave the data
//! different from the primary's with nobody knowing, so it stops the link.

use std::io;
use std::sync::atomic::Ordering::Relaxed;

use ruddle_keyspace::{Expiry, Lookahead};
use ruddle_resp::{Reply, Request, RequestLimits, RequestParser};
use ruddle_text::quote_user_data;
use ruddle_types::table::KeyHash;

use super::link::Attempt;
use crate::engine::{Caller, Engine, Session};
use crate::persistence::{belongs_in_log, shown_name};
use crate::prelude::*;
use crate::table::{Group, table};

const UNLIMITED: RequestLimits = RequestLimits::Authenticated { max_bulk_len: usize::MAX };

#[derive(Default)]
pub struct Applied {
    pub len: usize,
    pub wants_ack: bool,
    /// Where the last transaction with a write ends.
    write_end: Option<usize>,
    is_writing: bool,
    /// Nothing could be applied for now, so nothing more should be read.
    pub is_held_back: bool,
}

#[derive(Default)]
pub struct Applier {
    parser: RequestParser,
    /// Looks for the end of a transaction, and has come this far from its `MULTI`.
    scout: (RequestParser, usize),
}

struct Parsed {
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
    pub fn apply(
        &mut self,
        engine: &Engine,
        attempt: Attempt,
        session: &mut Session,
        input: &[u8],
    ) -> io::Result<Applied> {
        let (mut applied, mut reply) = (Applied::default(), Reply::default());
        let is_held_back = || engine.is_paused() || engine.keyspace.snapshot_is_behind();
        if input.is_empty() {
            return Ok(applied);
        } else if is_held_back() {
            return Ok(Applied { is_held_back: true, ..applied });
        }
        let mut cx = Context::new(engine, session, &mut reply);
        cx.db.widen_blocking();
        cx.db.select(attempt.with_state(engine, |state, _| state.stream_db)?);
        if is_held_back() {
            return Ok(Applied { is_held_back: true, ..applied });
        }
        cx.caller = Caller::Replay;
        cx.db.set_expiry(Expiry::Suspended);
        let outcome = self.run(&mut cx, input, &mut applied);
        cx.commit();
        let activity = &cx.session.client.activity;
        activity.last_active_ms.store(cx.db.now().0, Relaxed);
        activity.db.store(cx.db.db().0, Relaxed);

        // Even if the link has been closed meanwhile, this much has been applied, and the token keeps the role as it is.
        engine.replicate(|state, now_ms| {
            let last_write = applied.write_end.map(|end| state.machine.offset() + end as u64);
            if let (Some(offset), Some(link)) = (last_write, &mut state.machine.follower) {
                link.last_write = offset;
                engine.keyspace.log().mark_offset(offset);
            }
            state.machine.append(&input[..applied.len], now_ms);
            state.stream_db = cx.db.db();
            if !state.machine.replicas.all().is_empty() {
                engine.keyspace.log().wake_senders();
            }
            if let Err(reason) = &outcome {
                state.stop_link(reason, now_ms);
            } else if let Some(position) = state.machine.position().filter(|_| last_write.is_some()) {
                engine.persistence.provenance.mark_history(engine.keyspace.log(), position.id);
            }
        });
        outcome.map(|()| applied).map_err(io::Error::other)
    }

    fn run(&mut self, cx: &mut Context, input: &[u8], applied: &mut Applied) -> std::result::Result<(), String> {
        let mut window = Window::default();
        loop {
            let filled = self.fill(&mut window, input, cx.engine);
            let (mut lookahead, mut start) = (Lookahead::new(&cx.engine.keyspace, cx.db.db(), &window.hashes), 0);
            for request in &window.requests {
                if request.hash.is_some() {
                    lookahead.advance();
                }
                cx.apply(request, &window.args[start..request.args_end], applied)?;
                start = request.args_end;
                if let Some(end) = request.commits_at {
                    cx.commit();
                    applied.len = end;
                    if std::mem::take(&mut applied.is_writing) {
                        applied.write_end = Some(end);
                    }
                }
            }
            if !filled? {
                return Ok(());
            }
        }
    }

    /// Returns whether more commands may follow the window's.
    fn fill<'a>(
        &mut self,
        window: &mut Window<'a>,
        input: &'a [u8],
        engine: &Engine,
    ) -> std::result::Result<bool, String> {
        window.requests.clear();
        window.args.clear();
        window.hashes.clear();
        while window.requests.len() < Lookahead::KEYS {
            let (start, rest) = (window.args.len(), &input[window.end..]);
            let Some(len) = parse(&mut self.parser, rest, &mut window.args)? else { return Ok(false) };
            let args = &mut window.args[start..];
            let spec = find(args, engine)?;
            let hash = spec.filter(|spec| spec.is_plain).map(|_| engine.keyspace.placement().hash(args[1]));
            if hash.is_none() && spec.is_some_and(|spec| spec.name == "multi") {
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
    fn measure_transaction(&mut self, input: &[u8], engine: &Engine) -> std::result::Result<Option<usize>, String> {
        let ((parser, scanned), mut args) = (&mut self.scout, Vec::new());
        while let Some(len) = parse(parser, &input[*scanned..], &mut args)? {
            *scanned += len;
            if find(&mut args, engine)?.is_some_and(|spec| spec.name == "exec") {
                return Ok(Some(std::mem::take(scanned)));
            }
            args.clear();
        }
        Ok(None)
    }
}

/// The length of the next command, if all of it has arrived. An empty line is a command without words.
#[inline]
fn parse<'a>(
    parser: &mut RequestParser,
    input: &'a [u8],
    args: &mut Vec<&'a [u8]>,
) -> std::result::Result<Option<usize>, String> {
    match parser.parse(input, UNLIMITED, |arg| args.push(arg)) {
        Ok(Request::Incomplete { .. }) => Ok(None),
        Ok(Request::Array { len }) => Ok(Some(len)),
        Ok(Request::Inline { len, words }) if words.is_empty() => Ok(Some(len)),
        Ok(Request::Inline { .. }) => Err("the primary sent text that is no command".into()),
        Err(error) => Err(format!("the primary broke the protocol: {}", quote_user_data(error.to_string().as_bytes()))),
    }
}

/// The row of a command that has words.
#[inline]
fn find(args: &mut [&[u8]], engine: &Engine) -> std::result::Result<Option<&'static Spec>, String> {
    // Redis passes a renamed command on under its new name.
    match table().find(args).or_else(|| engine.renames.find(args)) {
        Some(spec) if spec.accepts(args.len()) && (belongs_in_log(spec) || steers_stream(spec)) => Ok(Some(spec)),
        None if args.is_empty() => Ok(None),
        _ => Err(format!(
            "the primary sent {} with {} arguments, which Ruddle cannot apply",
            shown_name(args),
            args.len() - 1
        )),
    }
}

/// Commands that change no data. Valkey passes `CLUSTER SETSLOT` on, which tells of its slots that are moving.
fn steers_stream(spec: &Spec) -> bool {
    matches!(spec.name, "multi" | "exec" | "replconf" | "cluster|setslot")
}

impl Context<'_> {
    #[inline]
    fn apply(&mut self, request: &Parsed, args: Args, applied: &mut Applied) -> std::result::Result<(), String> {
        let Some(spec) = request.spec else { return Ok(()) };
        self.session.client.activity.last_command.store(spec.id + 1, Relaxed);
        let locked = match request.hash {
            Some(hash) => self.db.lock_key(args[1], hash),
            None if steers_stream(spec) => {
                applied.wants_ack |= args.get(1).is_some_and(|option| option.is("GETACK"));
                crate::cluster::copy_slot_change(self.engine, args);
                self.stats.commands[spec.id].calls.add(1);
                return Ok(());
            }
            None => self.lock(spec, args),
        };
        locked.expect("the token's holder waits for its shards");
        applied.is_writing |= spec.flags.contains(WRITE) || spec.group == Group::Scripting;
        self.reply.truncate(0);
        self.call(spec, args);
        match self.reply.as_bytes() {
            [b'-', error @ ..] => {
                Err(format!("the primary's {} failed here: {}", shown_name(args), quote_user_data(error.trim_ascii())))
            }
            _ => Ok(()),
        }
    }
}
