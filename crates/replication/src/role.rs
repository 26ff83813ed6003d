//! `REPLICAOF` and `FAILOVER`.

use std::sync::Arc;
use std::time::{Duration, Instant};

use ruddle_config::{Primary, Settings, parse_host};
use ruddle_engine::PauseOwner;
use ruddle_engine::server_prelude::*;
use ruddle_topology::replication::{Address, FailoverRequest, FailoverStep};

use crate::group::NOT_IN_GROUP;
use crate::{Replication, State};

const DEMOTED: &str = "UNBLOCKED force unblock from blocking operation, instance state changed (master -> replica?)";

const TOO_LATE: Error = Error::new(
    "ERR FAILOVER cannot be aborted, since the target may have taken over. This server is a replica until the target \
     answers. If the target is gone for good, send REPLICAOF NO ONE.",
);

/// For a pause that only its owner ends.
pub const INDEFINITE: Duration = Duration::from_secs(365 * 86_400);

fn address(host: &[u8], port: &[u8]) -> Result<Address> {
    let port =
        port.integer().ok().and_then(|port| port.try_into().ok()).ok_or(Error::new("ERR Invalid master port"))?;
    Ok(Address { host: parse_host(host).ok_or(Error::new("ERR Invalid master host"))?.into(), port })
}

pub fn replicaof(cx: &mut ServerContext, args: Args) -> Result {
    let replication = cx.engine.service::<Replication>();
    if cx.settings.cluster_enabled {
        return Err(Error::new("ERR REPLICAOF not allowed in cluster mode."));
    } else if cx.engine.is_member() {
        return Err(NOT_IN_GROUP);
    } else if replication.with_state(|state, _| state.machine.is_failover_pending()) {
        return Err(Error::of(ErrorKind::Unavailable, "ERR REPLICAOF not allowed while failing over."));
    }
    if args[1].is("NO") && args[2].is("ONE") {
        replication.become_primary(cx);
        if replication.with_state(|state, now_ms| state.machine.accept_loss(now_ms)) {
            tracing::warn!("This primary serves the data that it has, whatever its replicas have");
        }
    } else if !replication.follow(cx, address(args[1], args[2])?) {
        cx.reply.simple("OK Already connected to specified master");
        return Ok(());
    }
    cx.reply.ok();
    Ok(())
}

pub fn failover(cx: &mut ServerContext, args: Args) -> Result {
    let replication = cx.engine.service::<Replication>();
    if cx.settings.cluster_enabled {
        return Err(Error::new("ERR FAILOVER not allowed in cluster mode. Use CLUSTER FAILOVER command instead."));
    } else if cx.engine.is_member() {
        return Err(NOT_IN_GROUP);
    } else if matches!(args[1..], [word] if word.is("ABORT")) {
        replication.abort_failover(cx)?;
        cx.reply.ok();
        return Ok(());
    }
    let (engine, mut request, mut options) = (cx.engine, FailoverRequest::default(), Options(&args[1..]));
    while let Some(keyword) = options.keyword() {
        match &*keyword {
            b"TIMEOUT" if request.deadline_ms.is_none() => match options.value()?.integer()? {
                ..=0 => return Err(Error::new("ERR FAILOVER timeout must be greater than 0")),
                timeout_ms => request.deadline_ms = Some(engine.uptime_ms() + timeout_ms as u64),
            },
            b"TO" if request.target.is_none() => {
                let (host, port) = (options.value()?, options.value()?.integer()?);
                // What is no address is that of no replica.
                let host = parse_host(host).filter(|_| u16::try_from(port).is_ok()).unwrap_or_default();
                request.target = Some(Address { host: host.into(), port: port as u16 });
            }
            b"FORCE" if !request.is_forced => request.is_forced = true,
            _ => return Err(Error::SYNTAX),
        }
    }
    hold_everything(cx);
    replication.with_state(|state, _| -> Result {
        state.machine.begin_failover(request).map_err(|error| Error::text(format!("ERR {error}")))?;
        state.ask_for_acks(engine.keyspace.log());
        engine.pause_writes(PauseOwner::Failover, Instant::now() + INDEFINITE);
        state.is_paused_for_failover = true;
        Ok(())
    })?;
    tracing::info!("FAILOVER requested. Writes wait until a replica has caught up");
    replication.wake_supervisor();
    cx.reply.ok();
    Ok(())
}

/// Locks all shards, and puts what the transaction has done so far into the log. It holds the global lock.
pub fn hold_everything(cx: &mut ServerContext) {
    cx.db.lock_all();
    cx.release_effects();
}

/// For `CONFIG GET` and `CONFIG REWRITE`.
fn remember_primary(cx: &mut ServerContext, replicaof: Option<Primary>) {
    let _configuring = cx.engine.configuring.lock();
    cx.engine.settings.store(Arc::new(Settings { replicaof, ..Settings::clone(&cx.engine.settings.load()) }));
    cx.reload_settings();
}

/// What they wait for would be a write here, or an acknowledgement that never comes.
fn interrupt_blocked_clients(engine: &Engine) {
    for client in engine.clients.all() {
        if let Some(blocked) = client.blocked().filter(|blocked| !blocked.is_paused()) {
            blocked.interrupt(&engine.stats, Some(DEMOTED));
        }
    }
}

impl Replication {
    /// Makes a change that may give the server another primary, or none. The transaction holds the global lock.
    pub(crate) fn change_role<T>(&self, cx: &mut ServerContext, change: impl FnOnce(&mut State, u64) -> T) -> T {
        hold_everything(cx);
        let link = |state: &State| state.machine.follower.as_ref().map(|link| (link.generation, link.primary.clone()));
        let (before, result, after) = self.with_state(|state, now_ms| {
            let before = link(state);
            (before, change(state, now_ms), link(state))
        });
        if before == after {
            return result;
        }
        match &after {
            Some((_, primary)) => tracing::info!("REPLICAOF {primary} enabled"),
            None => {
                tracing::info!("MASTER MODE enabled");
                self.accept_inconsistent_data();
            }
        }
        if !cx.settings.cluster_enabled {
            remember_primary(cx, after.map(|(_, Address { host, port })| Primary { host, port }));
        }
        // Writes may go, or have gone, to another primary, of which nothing here hears in time.
        cx.disown_keys(|_, _| true);
        if before.is_none() {
            self.engine.disown_held_writes(Some(&cx.session.client));
            interrupt_blocked_clients(&self.engine);
        }
        self.wake_supervisor();
        result
    }

    /// A replica with a part of a transaction counts as never synced, so only an operator can have promoted it. That
    /// makes its data the truth, although its AOF lacks that part.
    fn accept_inconsistent_data(&self) {
        if self.engine.conditions.holds(Condition::Inconsistent) {
            tracing::warn!("This server is a primary with data that holds a part of a transaction");
            self.engine.conditions.clear(Condition::Inconsistent);
            self.durability.schedule_rewrite();
        }
    }

    /// Makes the server a replica. Returns false if it follows that primary already. The transaction holds the global
    /// lock.
    pub fn follow(&self, cx: &mut ServerContext, primary: Address) -> bool {
        self.change_role(cx, |state, _| state.machine.follow(primary))
    }

    /// As [`Self::follow`], for the same primary at another address.
    pub fn follow_moved(&self, cx: &mut ServerContext, primary: Address) {
        self.change_role(cx, |state, _| state.machine.follow_moved(primary));
    }

    /// Makes a replica a primary, with the data that it has. The transaction holds the global lock.
    pub fn become_primary(&self, cx: &mut ServerContext) {
        self.change_role(cx, |state, now_ms| state.machine.promote(now_ms));
    }

    fn abort_failover(&self, cx: &mut ServerContext) -> Result {
        self.change_role(cx, |state, now_ms| {
            if state.machine.failover.is_none() {
                return Err(Error::new("ERR No failover in progress."));
            } else if !state.machine.abort_failover(now_ms) {
                return Err(TOO_LATE);
            }
            tracing::warn!("FAILOVER aborted: it was asked to");
            Ok(())
        })
    }

    /// Takes the next step of a `FAILOVER`, if one is due.
    pub(crate) fn advance_failover(&self) {
        let is_due = |state: &mut State, now_ms| {
            state.machine.has_failover_failed() || state.machine.failover_step(now_ms).is_some()
        };
        if !self.with_state(is_due) {
            return;
        }
        self.engine.with_global_lock(|cx| {
            self.change_role(cx, |state, now_ms| match state.machine.failover_step(now_ms) {
                Some(FailoverStep::HandOver(target)) => {
                    match state.machine.replicas.has_caught_up(&target, state.machine.offset()) {
                        true => tracing::info!("Failover target {target} is synced, failing over."),
                        false => tracing::warn!("FAILOVER to {target} time out exceeded, failing over."),
                    }
                    state.machine.hand_over(target);
                }
                Some(FailoverStep::GiveUp) => {
                    tracing::warn!("FAILOVER aborted: no replica caught up in time");
                    state.machine.abort_failover(now_ms);
                }
                None if state.machine.has_failover_failed() => {
                    tracing::warn!("FAILOVER aborted: Failover target rejected psync request, or cannot be reached");
                    state.machine.abort_failover(now_ms);
                }
                None => {}
            });
        });
    }
}
