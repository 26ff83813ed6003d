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
use ruddle_types::UnixMs;

use crate::health::{self, Health, Impact, Kind};
use crate::statistics;
pub use heat::{Heat, HotKey};
pub use keys::{KeyFacts, Search};
pub use locks::HeldLock;
pub use survey::{Findings, Surveys};
pub use value::Preview;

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

    /// What is wrong with the server. Without `INFO`, the user learns only what a refused command would tell.
    pub fn health(&self) -> Health {
        let (mut health, may) = (health::diagnose(self.engine), |request: Args| self.permit(request).is_ok());
        if !may(&[b"info"]) {
            health.problems.retain(|problem| problem.kind.impact() >= Impact::NoWrites);
            health.problems.iter_mut().for_each(|problem| problem.details.clear());
            (health.primary, health.replicas) = (None, Vec::new());
        }
        if !may(&[b"cluster", b"shards"]) {
            health.cluster = None;
            health.problems.iter_mut().filter(|it| it.kind == Kind::NodeDown).for_each(|it| it.details.clear());
        }
        health.watched.take_if(|_| !may(&[b"sentinel", b"masters"]));
        health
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

    /// As `SLOWLOG LEN`.
    pub fn slow_command_count(&self) -> Result<usize> {
        self.permit(&[b"slowlog", b"len"])?;
        Ok(self.engine.stats.slowlog.lock().entries.len())
    }

    /// The latest slow commands with their ids, apart from those that show a write which is not yet released.
    pub fn slow_commands<T>(&self, most: usize, view: impl Fn(i64, &SlowCommand) -> T) -> Result<Vec<T>> {
        self.permit(&[b"slowlog", b"get"])?;
        let log = self.engine.stats.slowlog.lock();
        let released = log.entries.iter().filter(|(_, command)| self.engine.gate.is_released(command.after));
        Ok(released.take(most).map(|(id, command)| view(*id, command)).collect())
    }

    /// Waits at the barrier for what it has seen, as a connection does before it sends. Like any read, it goes on if
    /// the AOF has lost that.
    pub async fn pass_barrier(&self) -> Result {
        check_member_data(self.engine)?;
        let release = self.engine.gate.settled(self.seen).await;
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
