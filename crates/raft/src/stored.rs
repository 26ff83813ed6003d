//! Raft's values as files and links hold them. They are our own types, so that no release of `openraft` changes a format.

use openraft::EntryPayload;
use openraft::impls::leader_id_adv::LeaderId;
use serde::{Deserialize, Serialize};

use crate::{Members, NodeId, Piece};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogId {
    pub term: u64,
    pub leader: NodeId,
    pub index: u64,
}

impl From<crate::LogId> for LogId {
    fn from(id: crate::LogId) -> Self {
        Self { term: id.leader_id.term, leader: id.leader_id.node_id, index: id.index }
    }
}

impl From<LogId> for crate::LogId {
    fn from(id: LogId) -> Self {
        Self::new(LeaderId { term: id.term, node_id: id.leader }, id.index)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Vote {
    pub term: u64,
    pub leader: NodeId,
    /// Whether a majority has granted it.
    pub is_won: bool,
}

impl From<crate::Vote> for Vote {
    fn from(vote: crate::Vote) -> Self {
        Self { term: vote.leader_id.term, leader: vote.leader_id.node_id, is_won: vote.committed }
    }
}

impl From<Vote> for crate::Vote {
    fn from(vote: Vote) -> Self {
        Self { leader_id: LeaderId { term: vote.term, node_id: vote.leader }, committed: vote.is_won }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Entry {
    pub id: LogId,
    payload: Payload,
}

#[derive(Debug, Serialize, Deserialize)]
enum Payload {
    Blank,
    Piece(Piece),
    Members(Members),
}

impl From<crate::Entry> for Entry {
    fn from(entry: crate::Entry) -> Self {
        let payload = match entry.payload {
            EntryPayload::Blank => Payload::Blank,
            EntryPayload::Normal(piece) => Payload::Piece(piece),
            EntryPayload::Membership(membership) => Payload::Members(Members::of(&membership)),
        };
        Self { id: entry.log_id.into(), payload }
    }
}

impl From<Entry> for crate::Entry {
    fn from(entry: Entry) -> Self {
        let payload = match entry.payload {
            Payload::Blank => EntryPayload::Blank,
            Payload::Piece(piece) => EntryPayload::Normal(piece),
            Payload::Members(members) => EntryPayload::Membership(members.to_membership()),
        };
        Self { log_id: entry.id.into(), payload }
    }
}
