//! What replication and the member of a group ask of each other.
//!
//! To the state machine a member is a primary, which has replicas only while it leads. To clients the other members look
//! like replicas, or like the primary.

use std::sync::{Arc, Weak};

use ruddle_engine::server_prelude::*;
use ruddle_engine::stats::{Report, Value};
use ruddle_keyspace::EntryNumber;
use ruddle_resp::Reply;
use ruddle_topology::replication::Address;

use crate::Replication;

pub const NOT_IN_GROUP: Error =
    Error::new("ERR REPLICAOF and FAILOVER are not allowed in a group. GROUP TRANSFER changes the leader.");

/// None of its methods takes a lock of replication's.
pub trait GroupMember: Send + Sync {
    fn role(&self) -> GroupRole;

    /// Who has synced the log up to this entry of the leader's.
    fn holders(&self, entry: EntryNumber) -> Holders;

    /// A client waits for more holders, and [`Replication::answer_waits`] is to be called when there are.
    fn await_holders(&self);
}

pub enum GroupRole {
    /// With the followers that answer, and by how many entries each is behind.
    Leader(Vec<(Address, u64)>),
    Follower {
        leader: Option<Address>,
        applied_index: u64,
    },
}

#[derive(Clone, Copy, Default)]
pub struct Holders {
    pub has_leader: bool,
    pub followers: usize,
}

impl GroupRole {
    /// Writes a follower's reply to `ROLE`, and returns whether this is one.
    pub(crate) fn write_if_follower(&self, reply: &mut Reply) -> bool {
        let Self::Follower { leader, applied_index } = self else { return false };
        reply.array(5);
        reply.bulk("slave");
        reply.bulk(leader.as_ref().map_or("?", |leader| &leader.host));
        reply.integer(leader.as_ref().map_or(0, |leader| leader.port.into()));
        reply.bulk(if leader.is_some() { "connected" } else { "connect" });
        reply.integer(if leader.is_some() { *applied_index as i64 } else { -1 });
        true
    }

    /// Puts the group into the figures of a primary whose stream is at `offset`.
    pub(crate) fn amend(self, report: &mut Report, offset: u64) {
        let place_of = |report: &Report, name| report.fields.iter().position(|field| field.name == name).unwrap_or(0);
        let mut added = Report::default();
        let replaced = match self {
            Self::Leader(followers) => {
                let replicas = report.all("slave").count();
                added.field("connected_slaves", replicas + followers.len());
                let first = place_of(report, "connected_slaves");
                added.fields.extend_from_slice(&report.fields[first + 1..][..replicas]);
                for (number, (Address { host, port }, lag)) in (replicas..).zip(followers) {
                    let (state, offset) = (("state", "online".into()), ("offset", offset.saturating_sub(lag).into()));
                    let parts = [("ip", host.into()), ("port", port.into()), state, offset, ("lag", 0.into())];
                    added.labelled("slave", number, Value::record(parts));
                }
                first..first + 1 + replicas
            }
            Self::Follower { leader, applied_index } => {
                let is_up = leader.is_some();
                added.field("role", "slave");
                added.field("master_host", leader.as_ref().map_or("?", |leader| &leader.host));
                added.field("master_port", leader.map_or(0, |leader| leader.port));
                added.field("master_link_status", Value::State(is_up, if is_up { "up" } else { "down" }));
                added.field("master_sync_in_progress", false);
                added.field("slave_repl_offset", applied_index);
                // No sentinel may promote it.
                added.field("slave_priority", 0);
                added.field("slave_read_only", true);
                let role = place_of(report, "role");
                role..role + 1
            }
        };
        report.fields.splice(replaced, added.fields);
    }
}

impl Replication {
    pub fn set_group(&self, member: Weak<dyn GroupMember>) {
        self.group.get_or_init(|| member);
    }

    pub(crate) fn group(&self) -> Option<Arc<dyn GroupMember>> {
        self.group.get()?.upgrade()
    }

    pub(crate) fn group_holders(&self, entry: EntryNumber) -> Holders {
        self.group().map(|group| group.holders(entry)).unwrap_or_default()
    }

    /// Drops the replicas of a member that has stopped leading. The caller holds the global lock and all shards.
    pub fn end_leading(&self) {
        self.with_state(|state, _| state.machine.forget_history());
    }

    pub fn has_waits(&self) -> bool {
        !self.pending_waits.lock().is_empty()
    }
}
