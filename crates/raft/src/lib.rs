//! A log that a few servers agree on. `openraft` makes every decision of Raft; this crate gives it files and links.
//!
//! It knows nothing of keys or commands. What `openraft` takes for the state machine only notes how far the log is
//! committed, and tells a [`Listener`]. Whoever holds the data reads the log at its own pace, and hands in a snapshot
//! when it has one. So nothing that the data is slow at can hold up Raft, and a node votes while it is still loading.

#![forbid(unsafe_code)]

mod archive;
mod files;
mod identity;
mod log;
mod machine;
mod members;
mod net;
mod node;
mod piece;
mod snapshots;
mod store;
mod stored;
#[cfg(test)]
mod tests;

pub use archive::Archive;
pub use files::OpenError;
pub use identity::{Folder, GroupId, Identity};
pub use machine::{Committed, Listener};
pub use members::{Members, NodeId};
pub use net::{Dial, Links, Responder, Stream, serve};
pub use node::{Leadership, Node, Timing, View};
pub use piece::{Piece, Position, Step};
pub use snapshots::SnapshotFile;
pub use store::{Store, Writing};

pub type BoxFuture<T> = futures_util::future::BoxFuture<'static, T>;

openraft::declare_raft_types!(pub Types: D = Piece, R = ());

type LogId = openraft::type_config::alias::LogIdOf<Types>;
type Vote = openraft::type_config::alias::VoteOf<Types>;
type Entry = openraft::type_config::alias::EntryOf<Types>;
type Membership = openraft::type_config::alias::MembershipOf<Types>;
type StoredMembership = openraft::type_config::alias::StoredMembershipOf<Types>;
type SnapshotMeta = openraft::type_config::alias::SnapshotMetaOf<Types>;
type Snapshot = openraft::type_config::alias::SnapshotOf<Types, std::sync::Arc<SnapshotFile>>;
type Raft = openraft::Raft<Types, machine::Machine>;
