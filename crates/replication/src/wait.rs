//! `WAIT` and `WAITAOF`.

use std::sync::Arc;
use std::time::Duration;

use ruddle_engine::client::Blocked;
use ruddle_engine::server_prelude::*;
use ruddle_keyspace::{EntryNumber, Log};
use ruddle_resp::Reply;

use crate::{Replication, State};

const AOF_IS_OFF: &str = "ERR WAITAOF cannot be used when numlocal is set but appendonly is disabled.";

const WAIT_ON_REPLICA: Error = Error::of(
    ErrorKind::ReadOnly,
    "ERR WAIT cannot be used with replica instances. Please also note that since Redis 4.0 if a replica is configured \
     to be writable (which is not the default) writes to replicas are just local and are not propagated.",
);
const WAIT_AOF_ON_REPLICA: Error = Error::of(
    ErrorKind::ReadOnly,
    "ERR WAITAOF cannot be used with replica instances. Please also note that writes to replicas are just local and \
     are not propagated.",
);

/// What a client waits for.
#[derive(Clone, Copy)]
struct Target {
    /// Where the connection's writes end in the stream.
    offset: u64,
    replicas: usize,
    /// Where they end in the log.
    entry: EntryNumber,
    /// Whether it is `WAITAOF`.
    wants_sync: bool,
    wants_local: bool,
}

/// Who has the writes so far.
#[derive(Clone, Copy)]
struct Acknowledgements {
    /// For `WAITAOF`, whether this server's AOF does.
    is_synced: Option<bool>,
    replicas: usize,
}

pub struct PendingWait {
    target: Target,
    blocked: Arc<Blocked>,
}

impl Target {
    fn is_met(self, acks: Acknowledgements) -> bool {
        acks.replicas >= self.replicas && (!self.wants_local || acks.is_synced == Some(true))
    }
}

impl Acknowledgements {
    fn write(self, reply: &mut Reply) {
        if let Some(is_synced) = self.is_synced {
            reply.array(2);
            reply.flag(is_synced);
        }
        reply.count(self.replicas);
    }
}

pub fn wait(cx: &mut ServerContext, args: Args) -> Result {
    if cx.engine.keyspace.is_replica() {
        return Err(WAIT_ON_REPLICA);
    }
    let (replicas, timeout) = (args[1].integer()?.try_into().unwrap_or(0), args[2].timeout_ms(cx.db.now())?);
    let (entry, offset) = written(cx);
    let target = Target { offset, replicas, entry, wants_sync: false, wants_local: false };
    cx.engine.service::<Replication>().wait_for(cx, target, timeout);
    Ok(())
}

pub fn wait_aof(cx: &mut ServerContext, args: Args) -> Result {
    let replication = cx.engine.service::<Replication>();
    let wants_local = args[1].integer_in(0..=1)? == 1;
    let (replicas, timeout) = (args[2].at_least(0, Error::NEGATIVE)?, args[3].timeout_ms(cx.db.now())?);
    if cx.engine.keyspace.is_replica() {
        return Err(WAIT_AOF_ON_REPLICA);
    } else if wants_local && !replication.keeps_log() {
        return Err(Error::new(AOF_IS_OFF));
    }
    let (entry, offset) = written(cx);
    replication.wait_for(cx, Target { offset, replicas, entry, wants_sync: true, wants_local }, timeout);
    Ok(())
}

/// Where the session's writes end in the log and in the stream.
fn written(cx: &mut ServerContext) -> (EntryNumber, u64) {
    let (entry, offset) = cx.written();
    // The server may have followed another history since, with lower offsets.
    (entry, offset.min(cx.engine.keyspace.log().stream_end()))
}

impl State {
    pub(crate) fn ask_for_acks(&mut self, log: &Log) {
        if self.machine.records_writes() && !self.machine.replicas.all().is_empty() {
            self.asked_at = Some(log.stream_end());
            log.tell_replicas(&["REPLCONF", "GETACK", "*"]);
        }
    }
}

impl Replication {
    fn is_synced(&self, target: Target) -> Option<bool> {
        let in_aof = || self.durability.last_synced_entry() >= Some(target.entry);
        target.wants_sync.then(|| self.group_holders(target.entry).has_leader || in_aof())
    }

    fn keeps_log(&self) -> bool {
        self.durability.is_aof_on() || self.engine.is_member()
    }

    fn acknowledgements(&self, target: Target) -> Acknowledgements {
        let state = self.state.lock();
        let replicas = match target.wants_sync {
            true => state.machine.replicas.count_synced(target.offset),
            false => state.machine.replicas.count_acked(target.offset),
        };
        drop(state);
        let replicas = replicas + self.group_holders(target.entry).followers;
        Acknowledgements { is_synced: self.is_synced(target), replicas }
    }

    fn wait_for(self: &Arc<Self>, cx: &mut ServerContext, target: Target, timeout: Option<Duration>) {
        let acks = self.acknowledgements(target);
        if cx.origin != Origin::Client || target.is_met(acks) {
            return acks.write(cx.reply);
        }
        // The engine keeps the blocked command, which must not keep this service.
        let weak = Arc::downgrade(self);
        let blocked = cx.suspend(timeout, move |reply| {
            weak.upgrade().map_or(acks, |replication| replication.acknowledgements(target)).write(reply);
        });
        self.pending_waits.lock().push(PendingWait { target, blocked: Arc::clone(&blocked) });
        if let Some(group) = self.group() {
            group.await_holders();
        } else if target.wants_local {
            self.durability.wake_sync_thread();
        }
        // During a pause the stream must not grow. The replicas acknowledge once a second anyway.
        if acks.replicas < target.replicas && !self.engine.is_paused() {
            self.with_state(|state, _| {
                if state.asked_at < Some(target.offset) {
                    state.ask_for_acks(self.engine.keyspace.log());
                }
            });
        }
        // The last acknowledgement may have come before the wait was listed.
        let acks = self.acknowledgements(target);
        if target.is_met(acks) {
            blocked.answer(|reply| acks.write(reply));
        }
    }

    pub(crate) fn is_local_sync_awaited(&self) -> bool {
        let waits = self.pending_waits.lock();
        waits.iter().any(|wait| wait.target.wants_local && self.is_synced(wait.target) == Some(false))
    }

    /// Answers the clients whose waits are over.
    pub fn answer_waits(&self) {
        let mut waits = self.pending_waits.lock();
        for PendingWait { target, blocked } in waits.iter() {
            let acks = self.acknowledgements(*target);
            if target.is_met(acks) {
                blocked.answer(|reply| acks.write(reply));
            } else if target.wants_local && !self.keeps_log() {
                blocked.interrupt(&self.engine.stats, Some(AOF_IS_OFF));
            }
        }
        waits.retain(|wait| wait.blocked.is_waiting());
    }
}
