//! Looking at the server as one of its users, for the HTTP port.
//!
//! A viewer may see what the commands that its user may run would show. It is no client and runs no command, so it
//! leaves no trace in the figures that it shows: no call, no hit or miss, no use of a key.

mod heat;
mod keys;
mod locks;
mod survey;
mod value;

use ruddle_engine::Duty;
use ruddle_engine::barrier::Release;
use ruddle_engine::client::Peer;
use ruddle_engine::server_prelude::*;
use ruddle_engine::stats::slowlog::SlowCommand;
use ruddle_engine::stats::{self, Report, Section};
use ruddle_keyspace::EntryNumber;
use ruddle_resp::value::{Decoder, Value};
use ruddle_resp::{Protocol, Reply};
use ruddle_types::UnixMs;

use crate::statistics;
pub use heat::{Heat, HotKey};
pub use keys::{KeyFacts, Search};
pub use locks::HeldLock;
pub use survey::{Findings, Surveys};

const UNFIT_DATA: Error =
    Error::of(ErrorKind::Unavailable, "MASTERDOWN This member does not have the group's current data");

pub struct Viewer<'e> {
    engine: &'e Engine,
    session: Session,
    /// The last log entry that the keys it has looked at may show.
    seen: EntryNumber,
}

impl<'e> Viewer<'e> {
    /// As the user of that name and password, or else as the default user if that needs none.
    pub fn sign_in(engine: &'e Engine, peer: Peer, credentials: Option<(&[u8], &[u8])>) -> Result<Self> {
        let mut session = engine.unlisted_session(peer);
        match credentials {
            Some((name, password)) => {
                let name = if name.is_empty() { b"default" } else { name };
                engine.with_context(&mut session, |cx| cx.authenticate(b"HTTP", name, password))?;
            }
            None if session.is_authenticated() => {}
            None => return Err(Error::NO_AUTH),
        }
        Ok(Self { engine, session, seen: EntryNumber::NONE })
    }

    pub fn user(&self) -> &[u8] {
        &self.session.account.name
    }

    /// The row of a request that the user may send.
    fn permit(&self, request: Args) -> Result<&'static Spec> {
        let spec = self.engine.table.resolve(request)?;
        self.engine.permit_viewer(&self.session, spec, request)?;
        Ok(spec)
    }

    /// The figures that `INFO` would give this user, in one report.
    pub fn statistics(&self, is_wanted: impl Fn(Section) -> bool) -> Result<Report> {
        self.permit(&[b"info"])?;
        Ok(statistics::gather(self.engine, is_wanted))
    }

    /// The figures of `CLUSTER INFO`, of which there are none outside a cluster.
    pub fn cluster_statistics(&self) -> Result<Report> {
        self.permit(&[b"cluster", b"info"])?;
        Ok(statistics::section(self.engine, Section::ClusterInfo))
    }

    /// The fields that `CLIENT LIST` would give for each client.
    pub fn clients(&self) -> Result<Vec<Vec<(&'static str, stats::Value)>>> {
        self.permit(&[b"client", b"list"])?;
        let (clients, now) = (self.engine.clients.all(), UnixMs::now());
        Ok(clients.iter().filter(|it| !it.is_killed()).map(|client| client.fields(self.engine.table, now)).collect())
    }

    /// The latest slow commands with their ids, apart from those that show a write which is not yet released.
    pub fn slow_commands<T>(&self, most: usize, view: impl Fn(i64, &SlowCommand) -> T) -> Result<Vec<T>> {
        self.permit(&[b"slowlog", b"get"])?;
        let log = self.engine.stats.slowlog.lock();
        let released = log.entries.iter().filter(|(_, command)| self.engine.gate.is_released(command.after));
        Ok(released.take(most).map(|(id, command)| view(*id, command)).collect())
    }

    /// The RESP3 reply to a request that has no key and changes nothing.
    pub fn ask(&mut self, request: Args) -> Result<Value> {
        let (spec, mut reply) = (self.engine.table.resolve(request)?, Reply::new(Protocol::Resp3));
        self.engine.with_context(&mut self.session, |cx| {
            cx.nested(Origin::Viewer, &mut reply, |cx| cx.execute(spec, request, None))
        })?;
        let mut decoder = Decoder::default();
        decoder.feed(reply.as_bytes());
        Ok(decoder.decode().ok().flatten().expect("a handler writes one reply"))
    }

    /// Waits at the barrier for what it has seen, as a connection does before it sends. Like any read, it goes on if
    /// the AOF has lost that.
    pub async fn pass_barrier(&self) -> Result {
        check_member_data(self.engine)?;
        let release = self.engine.gate.settled(self.seen.max(self.session.seen())).await;
        if release != Release::Released && self.engine.is_member() {
            return Err(UNFIT_DATA);
        }
        check_member_data(self.engine)
    }
}

/// A member shows its own data when it would to a client that has sent `READONLY`.
pub fn check_member_data(engine: &Engine) -> Result {
    let is_unfit = || engine.duty() == Duty::Relay || engine.conditions.holds(Condition::Uncommitted);
    if engine.is_member() && is_unfit() { Err(UNFIT_DATA) } else { Ok(()) }
}

/// Whether a `PING` would be answered now, and a member does its part in its group.
pub fn health(engine: &Engine) -> Result {
    if engine.conditions.holds(Condition::Stalled) {
        return Err(Error::of(ErrorKind::Unavailable, "MISCONF The AOF is not being written"));
    }
    engine.conditions.admit(engine.table.resolve(&[b"ping"])?)?;
    if engine.is_member() { health_of_member(&statistics::section(engine, Section::Group)) } else { Ok(()) }
}

/// A rolling restart goes on to the next member once this one is healthy, so it must have caught up, and vote.
fn health_of_member(group: &Report) -> Result {
    let is = |value: Option<&stats::Value>, word: &str| value.is_some_and(|value| value.to_string() == word);
    let own = group.all("group_member").find(|(_, member)| member.part("id") == group.get("group_node_id"));
    let votes = own.is_some_and(|(_, own)| !is(own.part("role"), "learner"));
    let error = if is(group.get("group_state"), "failed") {
        "MISCONF This member cannot do its part"
    } else if group.number("group_state") != Some(1.0) {
        "MASTERDOWN This member has no leader"
    } else if !votes || group.number("group_serves_reads") != Some(1.0) {
        "LOADING This member is catching up"
    } else {
        return Ok(());
    };
    Err(Error::of(ErrorKind::Unavailable, error))
}
