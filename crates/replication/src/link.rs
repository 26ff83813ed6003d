//! A replica's end of a link, from dialling until it breaks. It blocks, on a thread of its own.

use std::convert::Infallible;
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use ruddle_config::{AppendFsync, Settings};
use ruddle_engine::client::Peer;
use ruddle_engine::{BlockingLink, Session};
use ruddle_keyspace::EntryNumber;
use ruddle_resp::Reply;
use ruddle_topology::replication::{Address, Agreement, Handshake, Introduction, Phase};

use crate::apply::Applier;
use crate::{Replication, State};

/// A read gives up after this long, so that the thread notices when it should end or acknowledge.
const POLL: Duration = Duration::from_millis(50);

/// A server that stops waits for a dial to end, so it is given up long before `repl-timeout`, and tried again.
const LONGEST_DIAL: Duration = Duration::from_secs(3);

/// The most that is read at once, and so applied under one hold of the global lock.
const PORTION: usize = 128 << 10;

/// One try at following a primary. It may touch the state only as long as no later one has begun.
#[derive(Clone, Copy)]
pub struct Attempt<'r> {
    pub replication: &'r Replication,
    generation: u64,
    number: u64,
}

impl<'r> Attempt<'r> {
    pub fn begin_if_due(replication: &'r Replication, state: &mut State, now_ms: u64) -> Option<Self> {
        if !state.machine.poll_dial(now_ms) {
            return None;
        }
        let link = state.machine.follower.as_ref()?;
        Some(Self { replication, generation: link.generation, number: link.attempts })
    }

    /// Works on the state, unless the attempt has been abandoned.
    pub fn with_state<T>(self, work: impl FnOnce(&mut State, u64) -> T) -> io::Result<T> {
        self.replication.with_state(|state, now_ms| {
            let link = state.machine.link(self.generation).filter(|link| link.attempts == self.number);
            match link.is_some_and(|link| !matches!(link.phase, Phase::Down | Phase::Stopped)) {
                true => Ok(work(state, now_ms)),
                false => Err(io::Error::other("the link was given up")),
            }
        })
    }

    pub fn run(self) {
        let Err(error) = self.follow();
        self.fail(&error);
        self.replication.engine.keyspace.book_memory();
    }

    pub fn fail(self, error: &io::Error) {
        // Nobody needs to hear of a link that was given up.
        _ = self.with_state(|state, now_ms| {
            let (link, text) = (state.machine.follower.as_ref().expect("there is a link"), error.to_string());
            if link.is_up() {
                tracing::warn!("Connection with master lost: {text}");
            } else if link.error.as_ref() != Some(&text) {
                tracing::warn!("Cannot follow the primary {}: {text}", link.primary);
            }
            state.machine.link_failed(text, now_ms);
        });
        self.replication.wake_supervisor();
    }

    fn follow(self) -> io::Result<Infallible> {
        let engine = &self.replication.engine;
        let settings = engine.settings.load_full();
        let address = self.with_state(|state, _| state.machine.follower.as_ref().map(|it| it.primary.clone()))?;
        let Address { host, port } = address.expect("there is a link");
        tracing::debug!("Connecting to MASTER {host}:{port}");
        let limit = LONGEST_DIAL.min(Duration::from_secs(settings.repl_timeout));
        let mut socket = engine.host.dial(&settings, &host, port, settings.tls_replication, limit)?;
        socket.set_timeout(POLL)?;
        let mut primary = PrimaryConnection {
            replication: self.replication,
            attempt: self,
            socket,
            bytes: Vec::new(),
            start: 0,
            end: 0,
            is_intact: false,
        };
        let agreement = primary.shake_hands(&settings)?;

        let peer = Peer { address: format!("{host}:{port}"), descriptor: -1, ..Peer::default() };
        let go_up = |state: &mut State| {
            let session = engine.connect_primary(peer.clone());
            state.primary = Some(Arc::clone(&session.client));
            session
        };
        let mut session = match agreement {
            Agreement::Continue(id) => self.with_state(|state, now_ms| {
                tracing::info!("MASTER <-> REPLICA sync: Master accepted a Partial Resynchronization");
                state.machine.resume(id, now_ms);
                go_up(state)
            })?,
            Agreement::Full(position, payload) => primary.receive_snapshot(position, payload, go_up)?,
        };
        let outcome = primary.follow_stream(&mut session);
        engine.disconnect(&mut session);
        outcome
    }
}

pub struct PrimaryConnection<'r> {
    pub replication: &'r Replication,
    pub attempt: Attempt<'r>,
    socket: Box<dyn BlockingLink>,
    /// `bytes[start..end]` has arrived and is not consumed.
    bytes: Vec<u8>,
    start: usize,
    end: usize,
    /// Whether the primary has said that it has had every write of the stream that is here.
    pub is_intact: bool,
}

impl PrimaryConnection<'_> {
    pub fn unread(&self) -> &[u8] {
        &self.bytes[self.start..self.end]
    }

    pub fn consume(&mut self, len: usize) {
        self.start += len;
    }

    pub fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.socket.send(bytes)
    }

    /// Waits a moment for more bytes, and returns how many came. Fails once the link is dead or unwanted.
    pub fn receive(&mut self) -> io::Result<usize> {
        if self.start > 0 {
            self.bytes.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
        }
        if self.bytes.len() < self.end + PORTION {
            self.bytes.resize(self.end + PORTION, 0);
        } else if self.bytes.len() > 8 * (self.end + PORTION) {
            self.bytes.truncate(self.end + PORTION);
            self.bytes.shrink_to_fit();
        }
        let len = match self.socket.read(&mut self.bytes[self.end..self.end + PORTION]) {
            Ok(0) => return Err(io::Error::other("it closed the connection")),
            Ok(len) => len,
            Err(error)
                if [ErrorKind::WouldBlock, ErrorKind::TimedOut, ErrorKind::Interrupted].contains(&error.kind()) =>
            {
                0
            }
            Err(error) => return Err(error),
        };
        self.end += len;
        let stats = self.replication.engine.stats.local();
        stats.input_bytes.add(len as i64);
        stats.replication_input_bytes.add(len as i64);
        self.check(len > 0).map(|()| len)
    }

    /// Fails if the link is unwanted, or has been silent for too long.
    pub fn check(&self, was_heard: bool) -> io::Result<()> {
        if self.replication.has_ended() {
            return Err(io::Error::other("the server is shutting down"));
        }
        self.attempt.with_state(|state, now_ms| {
            let (timeout_ms, link) = (state.machine.limits.timeout_ms, state.machine.follower.as_mut());
            let link = link.expect("there is a link");
            if was_heard {
                link.heard_ms = now_ms;
            }
            match link.has_timed_out(now_ms, timeout_ms) {
                true => Err(io::Error::other("it has been silent for longer than repl-timeout")),
                false => Ok(()),
            }
        })?
    }

    fn shake_hands(&mut self, settings: &Settings) -> io::Result<Agreement> {
        let own_port = settings.replication_port();
        let introduce = |state: &mut State, now_ms| {
            state.machine.follower.as_mut().expect("there is a link").phase = Phase::Handshake;
            Introduction {
                user: settings.masteruser.clone(),
                password: settings.masterauth.clone(),
                announced_host: settings.replica_announce_ip.clone(),
                port: if settings.replica_announce_port == 0 { own_port } else { settings.replica_announce_port },
                position: state.machine.position(),
                handover: state.machine.handover(),
                claim: state.machine.claim(now_ms),
            }
        };
        // An earlier link may still be applying commands, and adds them to the position while it holds the global lock.
        let introduction = self.replication.engine.with_global_lock(|_| self.attempt.with_state(introduce))?;
        let mut output = Reply::default();
        let (mut handshake, mut is_promised) = (Handshake::begin(introduction, &mut output), false);
        loop {
            self.socket.send(output.as_bytes())?;
            output.truncate(0);
            self.receive()?;
            let mut input = self.unread();
            let (had_asked, outcome) = (handshake.has_asked(), handshake.receive(&mut input, &mut output));
            self.start = self.end - input.len();
            self.attempt.with_state(|state, now_ms| {
                if handshake.has_asked() && !had_asked {
                    state.machine.note_psync();
                }
                if let Err(error) = &outcome {
                    state.machine.handshake_failed(error, now_ms);
                }
            })?;
            let agreement = outcome.map_err(io::Error::other)?;
            if handshake.awaits_snapshot() && !is_promised {
                is_promised = true;
                tracing::info!("MASTER <-> REPLICA sync: Full resync from master");
                self.attempt.with_state(|state, _| {
                    state.machine.await_snapshot();
                    state.download = Default::default();
                })?;
            }
            if let Some(agreement) = agreement {
                self.is_intact = handshake.is_intact();
                return Ok(agreement);
            }
        }
    }

    fn follow_stream(&mut self, session: &mut Session) -> io::Result<Infallible> {
        let Replication { engine, durability, .. } = self.replication;
        let (mut applier, mut progress) = (Applier::default(), SyncProgress::default());
        loop {
            if durability.has_aof_failed() && !engine.settings.load().replica_ignore_disk_write_errors {
                return Err(io::Error::other("the AOF cannot be written here"));
            }
            let applied = applier.apply(self.attempt, session, self.unread())?;
            self.consume(applied.len);
            if applied.len > 0 && engine.keyspace.log().is_enabled() {
                if applied.wants_ack && engine.settings.load().appendfsync == AppendFsync::Always {
                    durability.sync_aof();
                } else {
                    durability.write_aof();
                }
            }
            self.acknowledge(&mut progress, applied.wants_ack)?;
            let activity = &session.client.activity;
            activity.input_len.store(self.unread().len(), Relaxed);
            if applied.is_held_back {
                std::thread::sleep(Duration::from_millis(1));
                self.check(true)?;
            } else {
                activity.input_total.fetch_add(self.receive()? as u64, Relaxed);
            }
        }
    }

    fn acknowledge(&mut self, progress: &mut SyncProgress, is_asked: bool) -> io::Result<()> {
        let (offset, is_due) = self.attempt.with_state(|state, now_ms| {
            (state.machine.offset(), state.machine.follower.as_mut().is_some_and(|link| link.poll_ack(now_ms)))
        })?;
        let has_news = progress.advance(self.replication, offset, is_asked);
        if !(is_asked || is_due || has_news) {
            return Ok(());
        }
        let mut request = Reply::default();
        request.array(if progress.synced.is_some() { 5 } else { 3 });
        request.bulk("REPLCONF");
        request.bulk("ACK");
        request.bulk_integer(offset);
        if let Some(synced) = progress.synced {
            request.bulk("FACK");
            request.bulk_integer(synced);
        }
        self.send(request.as_bytes())
    }
}

/// How much of the stream is synced to the AOF.
#[derive(Default)]
struct SyncProgress {
    synced: Option<u64>,
    /// An entry of the log that is not synced yet, and the offset that it stands for.
    pending: Option<(EntryNumber, u64)>,
    /// The offset at which the primary last asked, perhaps for a `WAITAOF`.
    asked: Option<u64>,
}

impl SyncProgress {
    /// Returns whether the primary may be waiting to hear of the progress.
    fn advance(&mut self, replication: &Replication, offset: u64, is_asked: bool) -> bool {
        let (last_synced, before) = (replication.durability.last_synced_entry(), self.synced);
        let last_entry = replication.engine.keyspace.log().last_held();
        if is_asked {
            self.asked = Some(offset);
        }
        match last_synced {
            None => (self.synced, self.pending) = (None, None),
            Some(last_synced) if last_synced >= last_entry => (self.synced, self.pending) = (Some(offset), None),
            Some(last_synced) => {
                if let Some((_, reached)) = self.pending.take_if(|(entry, _)| last_synced >= *entry) {
                    self.synced = Some(reached);
                }
                self.pending.get_or_insert((last_entry, offset));
            }
        }
        before < self.synced && before < self.asked
    }
}
