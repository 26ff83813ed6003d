//! A primary's end of a link: what goes out to one replica, and the acknowledgements that come back.

use std::collections::VecDeque;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;

use parking_lot::{Condvar, Mutex};
use ruddle_resp::{Request, RequestLimits, RequestParser};
use ruddle_text::{parse_u64, quote_user_data};
use ruddle_topology::replication::{Position, Profile, Screen, Stage};

use crate::engine::{Client, Engine};
use crate::prelude::*;
use crate::table::table;

/// How much of the stream or of a file goes to the socket at once.
const PORTION: usize = 256 << 10;

/// Something that goes before the stream.
#[derive(Clone)]
pub enum Piece {
    Bytes(Arc<[u8]>),
    File(Arc<File>, Range<u64>),
    EndOfSnapshot { is_diskless: bool },
}

#[derive(Default)]
pub struct Queue {
    pub pieces: VecDeque<Piece>,
    /// Whether the snapshot's first byte has been queued, after which a newline would become part of it.
    pub has_payload: bool,
}

/// The side of a replica's connection that other threads can reach.
pub struct Outlet {
    pub client: Arc<Client>,
    pub queue: Mutex<Queue>,
    /// Signalled when a piece is taken.
    pub room: Condvar,
}

impl PartialEq for Outlet {
    fn eq(&self, other: &Self) -> bool {
        self.client.id == other.client.id
    }
}

impl Outlet {
    pub fn new(client: Arc<Client>) -> Self {
        Self { client, queue: Mutex::default(), room: Condvar::new() }
    }

    pub fn is_closed(&self) -> bool {
        self.client.is_killed() || self.client.activity.has_ended.load(Relaxed)
    }

    pub fn push(&self, piece: Piece, is_payload: bool) {
        let mut queue = self.queue.lock();
        queue.has_payload |= is_payload;
        queue.pieces.push_back(piece);
        drop(queue);
        self.client.wake();
    }

    /// Tells a replica that waits for its snapshot not to give up.
    pub fn keep_alive(&self) {
        let mut queue = self.queue.lock();
        if !queue.has_payload && queue.pieces.is_empty() {
            queue.pieces.push_back(Piece::Bytes(Arc::new(*b"\n")));
            self.client.wake();
        }
    }

    /// The next piece, or the next portion of a file.
    fn pop(&self) -> Option<Piece> {
        let mut queue = self.queue.lock();
        if let Some(Piece::File(file, range)) = queue.pieces.front_mut()
            && range.end - range.start > PORTION as u64
        {
            range.start += PORTION as u64;
            return Some(Piece::File(Arc::clone(file), range.start - PORTION as u64..range.start));
        }
        queue.pieces.pop_front().inspect(|_| _ = self.room.notify_all())
    }
}

/// The side that only the connection's task touches.
pub struct Feed {
    outlet: Arc<Outlet>,
    profile: Profile,
    screen: Screen,
    /// The stream that has been read and not yet passed by the screen.
    unscreened: Vec<u8>,
    parser: RequestParser,
    is_done: bool,
}

impl Feed {
    pub(super) fn new(outlet: Arc<Outlet>, profile: Profile) -> Self {
        let (screen, parser) = (Screen::default(), RequestParser::default());
        Self { outlet, profile, screen, unscreened: Vec::new(), parser, is_done: false }
    }

    /// Whether the connection should close once its output has left.
    pub fn is_done(&self) -> bool {
        self.is_done
    }

    /// Adds what is next to `output`, which is empty. `waker` is woken when there is more.
    pub fn fill(&mut self, engine: &Engine, output: &mut Vec<u8>, waker: &Waker) {
        match self.outlet.pop() {
            Some(piece) => {
                self.fill_from(piece, engine, output);
                waker.wake_by_ref();
            }
            None => self.fill_from_stream(engine, output, waker),
        }
        engine.stats.local().replication_output_bytes.add(output.len() as i64);
    }

    fn fill_from(&mut self, piece: Piece, engine: &Engine, output: &mut Vec<u8>) {
        match &piece {
            Piece::Bytes(bytes) => output.extend_from_slice(bytes),
            Piece::File(file, range) => {
                output.resize((range.end - range.start) as usize, 0);
                if let Err(error) = engine.keyspace.run_blocking(|| file.read_exact_at(output, range.start)) {
                    self.give_up(format_args!("its snapshot cannot be read: {error}"));
                }
            }
            Piece::EndOfSnapshot { .. } => {
                tracing::info!("Synchronization with replica {}:{} succeeded", self.profile.host, self.profile.port);
                self.is_done = self.profile.snapshot_only;
            }
        }
        engine.replicate(|state, now_ms| match piece {
            Piece::EndOfSnapshot { is_diskless } => {
                state.machine.replicas.snapshot_sent(&self.outlet, is_diskless, now_ms);
            }
            _ => state.machine.replicas.get(&self.outlet).into_iter().for_each(|replica| replica.heard_ms = now_ms),
        });
    }

    fn fill_from_stream(&mut self, engine: &Engine, output: &mut Vec<u8>, waker: &Waker) {
        let is_screened = self.profile.is_screened();
        let end = engine.replicate(|state, _| {
            let into = if is_screened { &mut self.unscreened } else { &mut *output };
            let end = state.machine.read_for(&self.outlet, PORTION, into)?;
            // Under the state's lock, nobody can move the log's bytes to the backlog unnoticed.
            if end < state.machine.offset() {
                waker.wake_by_ref();
            } else {
                engine.keyspace.log().await_stream(waker);
            }
            Some(end)
        });
        let Some(end) = end.filter(|_| is_screened) else { return };
        let identity = self.profile.identity();
        let judge = |args: &[&[u8]]| table().find(args).map_or(Verdict::Refuse, |spec| spec.verdict(args, identity));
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
                engine.replicate(|state, now_ms| {
                    let barrier = Position { id: state.machine.history().id, offset: end };
                    state.refusals.note_dropped(&self.profile, cause.clone(), Some(barrier), now_ms);
                });
                self.give_up(format_args!("it is {identity}, and {cause}, so it needs a full sync"));
            }
        }
    }

    /// Takes in the replica's complete requests, and returns their length.
    pub fn hear(&mut self, engine: &Engine, input: &[u8]) -> usize {
        let (mut consumed, mut args) = (0, Vec::new());
        loop {
            args.clear();
            consumed += match self.parser.parse(&input[consumed..], RequestLimits::Unauthenticated, |it| args.push(it))
            {
                Ok(Request::Incomplete { .. }) => return consumed,
                Ok(Request::Array { len }) => {
                    self.heed(engine, &args);
                    len
                }
                Ok(Request::Inline { len, words }) => {
                    self.heed(engine, &words.iter().map(Vec::as_slice).collect::<Vec<_>>());
                    len
                }
                Err(error) => {
                    self.give_up(format_args!(
                        "it broke the protocol: {}",
                        quote_user_data(error.to_string().as_bytes())
                    ));
                    return input.len();
                }
            };
        }
    }

    fn heed(&self, engine: &Engine, args: Args) {
        if let Some(spec) = table().find(args) {
            engine.stats.local().commands[spec.id].calls.add(1);
            self.outlet.client.activity.last_command.store(spec.id + 1, Relaxed);
            self.outlet.client.activity.last_active_ms.store(ruddle_types::UnixMs::now().0, Relaxed);
        }
        match *args {
            // A replica sends newlines while it loads.
            [] => engine.replicate(|state, now_ms| {
                let replica = state.machine.replicas.get(&self.outlet).filter(|replica| replica.is_online());
                replica.into_iter().for_each(|replica| replica.heard_ms = now_ms);
            }),
            [name, option, offset, ref rest @ ..] if name.is("REPLCONF") && option.is("ACK") => {
                let synced = if let [option, offset] = *rest
                    && option.is("FACK")
                {
                    parse_u64(offset)
                } else {
                    None
                };
                if let Some(offset) = parse_u64(offset) {
                    self.acknowledge(engine, offset, synced);
                }
            }
            [name, ..] if name.is("REPLCONF") || name.is("PING") => {}
            [name, ..] => {
                self.give_up(format_args!("it sent {}, and a replica gets no replies", quote_user_data(name)))
            }
        }
    }

    fn acknowledge(&self, engine: &Engine, offset: u64, synced: Option<u64>) {
        let is_failing_over = engine.replicate(|state, now_ms| {
            let replicas = &mut state.machine.replicas;
            if replicas.get(&self.outlet).is_some_and(|replica| replica.stage == Stage::LoadingSnapshot) {
                self.outlet.client.wake();
            }
            replicas.acknowledge(&self.outlet, offset, synced, now_ms);
            state.machine.failover.is_some()
        });
        if is_failing_over {
            engine.wake_supervisor();
        }
        engine.answer_waiters();
    }

    fn give_up(&self, reason: std::fmt::Arguments) {
        tracing::warn!("Disconnecting the replica {}:{}: {reason}", self.profile.host, self.profile.port);
        self.outlet.client.kill();
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        tracing::info!("Connection with replica {}:{} lost", self.profile.host, self.profile.port);
        self.outlet.client.activity.has_ended.store(true, Relaxed);
    }
}
