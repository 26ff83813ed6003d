//! Finding out which server a replica is, and with that, whether it can load its snapshot and apply each command.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use ruddle_engine::BlockingLink;
use ruddle_engine::server_prelude::*;
use ruddle_resp::value::{Decoder, Value};
use ruddle_topology::replication::{Findings, Id, Position, Profile, Respondent, inquire};

use crate::{Replication, State};

/// How long connecting may take, and then all answers. The replica's handshake waits meanwhile.
const TIME_LIMIT: Duration = Duration::from_secs(2);

/// Several times an `INFO`.
const MOST_BYTES: usize = 256 << 10;

const IF_NEWER: &str = "If it is a later release or has modules, let this server reach its port, or set \
    repl-assumed-release and repl-assumed-modules";

struct Inquiry {
    link: Box<dyn BlockingLink>,
    decoder: Decoder,
    deadline: Instant,
    received: usize,
}

impl Respondent for Inquiry {
    fn ask(&mut self, requests: &[u8], count: usize) -> Option<Vec<Value>> {
        self.link.send(requests).ok()?;
        let (mut replies, mut buffer) = (Vec::new(), [0; 4096]);
        while replies.len() < count {
            if let Some(reply) = self.decoder.decode().ok()? {
                replies.push(reply);
                continue;
            }
            self.link.set_timeout(self.deadline.checked_duration_since(Instant::now())?).ok()?;
            let len = self.link.read(&mut buffer).ok()?;
            self.received += len;
            if len == 0 || self.received > MOST_BYTES {
                return None;
            }
            self.decoder.feed(&buffer[..len]);
        }
        Some(replies)
    }
}

/// Asks the server at `port` of the machine that this connection comes from. An address that the replica announces is
/// never dialled, so that no client can point this server at a third machine.
pub fn ask_replica(cx: &ServerContext, profile: &Profile) -> Option<Findings> {
    let peer = &cx.session.client.peer;
    let host = peer.address.parse::<SocketAddr>().ok()?.ip().to_string();
    cx.engine.keyspace.run_blocking(|| {
        let link = cx.engine.host.dial(&cx.settings, &host, profile.port, peer.is_tls, TIME_LIMIT).ok()?;
        let deadline = Instant::now() + TIME_LIMIT;
        inquire(&mut Inquiry { link, decoder: Decoder::default(), deadline, received: 0 }, profile, &host)
    })
}

/// Returns the position to look for in the backlog, or the error for a replica that can neither continue nor sync.
pub fn admit(replication: &Replication, profile: &Profile, wanted: Option<Position>) -> Result<Option<Position>> {
    if !profile.is_screened() {
        return Ok(wanted);
    }
    let identity = profile.identity();
    let obstacle = replication.durability.snapshot_obstacle(identity);
    replication.with_state(|state, now_ms| {
        let State { machine, refusals, .. } = state;
        let is_barred = wanted.is_some_and(|position| refusals.bars(profile, position, machine.history()));
        let wanted = wanted.map(|position| if is_barred { Position { id: Id::NONE, ..position } } else { position });
        let continues = identity.is_among(Peers::ALL) && wanted.is_some_and(|position| machine.can_continue(position));
        let Some(reason) = obstacle.or_else(|| refusals.wait(profile, is_barred, now_ms)).filter(|_| !continues) else {
            refusals.note_admitted(profile);
            return Ok(wanted);
        };
        if refusals.note_refused(profile, &reason, now_ms) {
            let Profile { host, port, .. } = profile;
            tracing::warn!("The replica {host}:{port} ({identity}) gets no snapshot, and keeps its data: {reason}");
            if !identity.is_exact {
                tracing::warn!("{IF_NEWER}");
            }
        }
        // After any other code, Redis tries again with `SYNC`.
        Err(Error::text(format!("NOMASTERLINK Can't SYNC a replica that is {identity}: {reason}"))
            .with_kind(ErrorKind::Unavailable))
    })
}

/// Says what one replica gets of each command of the stream.
#[derive(Default)]
pub struct Judge {
    is_in_transaction: bool,
    /// The commands of which the log has said that they are shortened or skipped.
    reported: Vec<&'static str>,
}

impl Judge {
    pub fn verdict(&mut self, engine: &Engine, args: Args, profile: &Profile) -> Verdict {
        let (Some(spec), identity) = (engine.table.find(args), profile.identity()) else { return Verdict::Refuse };
        if spec.flags.intersects(BEGINS_QUEUE | RUNS_QUEUE) {
            self.is_in_transaction = spec.flags.contains(BEGINS_QUEUE);
        }
        let verdict = spec.verdict(args, identity, engine.keyspace.extensions());
        match verdict {
            Verdict::SendUnlessQueued => return Verdict::send_if(!self.is_in_transaction),
            Verdict::Skip | Verdict::SendWithout(_) if !identity.is_exact && !self.reported.contains(&spec.name) => {
                self.reported.push(spec.name);
                let (Profile { host, port, .. }, name) = (profile, spec.name);
                tracing::warn!("The replica {host}:{port} gets of {name} only what {identity} knows. {IF_NEWER}");
            }
            _ => {}
        }
        verdict
    }
}
