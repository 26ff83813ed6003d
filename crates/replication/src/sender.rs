//! A primary's end of a link: what goes out to one replica, and the acknowledgements that come back.
//!
//! The connection sends whatever it is given, so the bytes pass the barrier here.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;

use ruddle_engine::barrier::Release;
use ruddle_engine::server_prelude::*;
use ruddle_keyspace::EntryNumber;
use ruddle_resp::{Request, RequestLimits, RequestParser};
use ruddle_text::{parse_u64, quote_user_data};
use ruddle_topology::replication::{Position, Profile, Screen, Stage};
use ruddle_types::UnixMs;

use crate::Replication;
use crate::admission::Judge;
use crate::connection::{PORTION, Piece, ReplicaConnection};
use crate::rows::is_about_link;

/// The side of a replica's connection that only its own task touches.
pub struct ReplicaSender {
    replication: Arc<Replication>,
    connection: Arc<ReplicaConnection>,
    profile: Profile,
    screen: Screen,
    judge: Judge,
    /// The stream that has been read and not yet passed by the screen.
    unscreened: Vec<u8>,
    parser: RequestParser,
    is_done: bool,
}

impl ReplicaSender {
    /// The caller holds all shards.
    pub(crate) fn new(replication: Arc<Replication>, connection: Arc<ReplicaConnection>, profile: Profile) -> Self {
        if profile.is_screened() {
            replication.engine.keyspace.log().note_follower(profile.identity());
        }
        let (screen, parser) = (Screen::default(), RequestParser::default());
        let judge = Judge::default();
        Self { replication, connection, profile, screen, judge, unscreened: Vec::new(), parser, is_done: false }
    }

    /// Whether the connection should close once its output has left.
    pub fn is_done(&self) -> bool {
        self.is_done
    }

    /// Adds what is next to `output`, which is empty. When there is more, `waker` or the connection's client is woken.
    pub fn fill(&mut self, output: &mut Vec<u8>, waker: &Waker) {
        match self.connection.pop(&self.replication.engine.gate) {
            Ok(Some(piece)) => {
                self.fill_from_piece(piece, output);
                waker.wake_by_ref();
            }
            Ok(None) => self.fill_from_stream(output, waker),
            Err(entry) => self.await_release(entry, waker),
        }
        self.replication.engine.stats.local().replication_output_bytes.add(output.len() as i64);
    }

    /// Works towards releasing an entry, which may write the AOF, and sees to it that the task runs again after that.
    fn await_release(&self, entry: EntryNumber, waker: &Waker) {
        match self.replication.engine.gate.poll(entry, waker) {
            Release::Released => waker.wake_by_ref(),
            Release::Pending => {}
            Release::Lost => self.connection.client.await_recovery(),
        }
    }

    fn fill_from_piece(&mut self, piece: Piece, output: &mut Vec<u8>) {
        match &piece {
            Piece::Bytes(bytes) => output.extend_from_slice(bytes),
            Piece::File(file, range) => {
                output.resize((range.end - range.start) as usize, 0);
                let read = self.replication.engine.keyspace.run_blocking(|| file.read_at(range.start, output));
                if let Err(error) = read {
                    output.clear();
                    self.give_up(format_args!("its snapshot cannot be read: {error}"));
                }
            }
            Piece::EndOfSnapshot { .. } => {
                tracing::info!("Synchronization with replica {}:{} succeeded", self.profile.host, self.profile.port);
                self.is_done = self.profile.snapshot_only;
            }
        }
        self.replication.with_state(|state, now_ms| {
            let replicas = &mut state.machine.replicas;
            if let Piece::EndOfSnapshot { is_diskless } = piece {
                replicas.snapshot_sent(&self.connection, is_diskless, now_ms);
            } else if let Some(replica) = replicas.get(&self.connection) {
                replica.heard_ms = now_ms;
            }
        });
    }

    fn fill_from_stream(&mut self, output: &mut Vec<u8>, waker: &Waker) {
        let (log, is_screened) = (self.replication.engine.keyspace.log(), self.profile.is_screened());
        let read = self.replication.with_state(|state, _| {
            let held = state.first_held(log);
            let limit = state.machine.offset().min(held.map_or(u64::MAX, |held| held.offset));
            let into = if is_screened { &mut self.unscreened } else { &mut *output };
            let end = state.machine.read_before(&self.connection, limit, PORTION, into)?;
            if end < limit {
                waker.wake_by_ref();
                return Some((end, None));
            }
            // Under the state's lock, nobody can move the log's bytes to the backlog unnoticed.
            if held.is_none() {
                log.await_stream(waker);
            }
            Some((end, held))
        });
        let Some((end, held)) = read else { return };
        if let Some(held) = held {
            self.await_release(held.entry, waker);
        }
        if is_screened {
            self.pass_screen(end, output);
        }
    }

    /// Adds what the replica can apply of the stream that has been read, up to the offset `end`.
    fn pass_screen(&mut self, end: u64, output: &mut Vec<u8>) {
        let (engine, identity) = (&self.replication.engine, self.profile.identity());
        let judge = |args: &[&[u8]]| self.judge.verdict(engine, args, &self.profile);
        match self.screen.pass(&self.unscreened, output, judge) {
            Ok(len) => {
                self.unscreened.drain(..len);
                if self.unscreened.is_empty() {
                    self.unscreened.shrink_to(2 * PORTION);
                }
            }
            Err(command) => {
                output.clear();
                let cause = format!("it cannot apply this {command}");
                self.replication.with_state(|state, now_ms| {
                    let refused_at = Position { id: state.machine.history().id, offset: end };
                    state.refusals.note_dropped(&self.profile, cause.clone(), Some(refused_at), now_ms);
                });
                self.give_up(format_args!("it is {identity}, and {cause}, so it needs a full sync"));
            }
        }
    }

    /// Takes in the replica's complete requests, and returns their length.
    pub fn hear(&mut self, input: &[u8]) -> usize {
        let (mut consumed, mut args) = (0, Vec::new());
        loop {
            args.clear();
            match self.parser.parse(&input[consumed..], RequestLimits::Unauthenticated, |arg| args.push(arg)) {
                Ok(Request::Incomplete { .. }) => return consumed,
                Ok(Request::Array { len }) => {
                    self.hear_request(&args);
                    consumed += len;
                }
                Ok(Request::Inline { len, words }) => {
                    self.hear_request(&words.iter().map(Vec::as_slice).collect::<Vec<_>>());
                    consumed += len;
                }
                Err(error) => {
                    let shown = quote_user_data(error.to_string().as_bytes());
                    self.give_up(format_args!("it broke the protocol: {shown}"));
                    return input.len();
                }
            }
        }
    }

    fn hear_request(&self, args: Args) {
        let (engine, activity) = (&self.replication.engine, &self.connection.client.activity);
        let Some(name) = args.first() else { return self.hear_newline() };
        let spec = engine.table.find(args);
        if let Some(spec) = spec {
            engine.stats.local().commands[spec.id].calls.add(1);
            activity.last_command.store(spec.id + 1, Relaxed);
            activity.last_active_ms.store(UnixMs::now().0, Relaxed);
        }
        match spec {
            Some(spec) if is_about_link(spec) => self.hear_option(&args[1..]),
            Some(spec) if spec.flags.contains(HEALTH_CHECK) => {}
            _ => self.give_up(format_args!("it sent {}, and a replica gets no replies", quote_user_data(name))),
        }
    }

    /// A replica sends newlines while it loads.
    fn hear_newline(&self) {
        self.replication.with_state(|state, now_ms| {
            if let Some(replica) = state.machine.replicas.get(&self.connection).filter(|replica| replica.is_online()) {
                replica.heard_ms = now_ms;
            }
        });
    }

    /// Of the options of `REPLCONF`, only `ACK offset [FACK offset]` means something on a link.
    fn hear_option(&self, words: Args) {
        let [option, offset, rest @ ..] = words else { return };
        let Some(offset) = parse_u64(offset).filter(|_| option.is("ACK")) else { return };
        let synced = match rest {
            [option, offset] if option.is("FACK") => parse_u64(offset),
            _ => None,
        };
        let is_failing_over = self.replication.with_state(|state, now_ms| {
            let replicas = &mut state.machine.replicas;
            if replicas.get(&self.connection).is_some_and(|replica| replica.stage == Stage::LoadingSnapshot) {
                self.connection.client.wake();
            }
            replicas.acknowledge(&self.connection, offset, synced, now_ms);
            state.machine.failover.is_some()
        });
        if is_failing_over {
            self.replication.wake_supervisor();
        }
        self.replication.answer_waits();
    }

    fn give_up(&self, reason: std::fmt::Arguments) {
        tracing::warn!("Disconnecting the replica {}:{}: {reason}", self.profile.host, self.profile.port);
        self.connection.client.kill();
    }
}

impl Drop for ReplicaSender {
    fn drop(&mut self) {
        tracing::info!("Connection with replica {}:{} lost", self.profile.host, self.profile.port);
        self.connection.client.activity.has_ended.store(true, Relaxed);
    }
}
