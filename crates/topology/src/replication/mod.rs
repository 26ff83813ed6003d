//! Redis's replication protocol, PSYNC2.
//!
//! A primary's writes form a stream of bytes. An *offset* counts the bytes of the stream so far, and an [`Id`] names
//! its history, so that servers with the same id and offset hold the same data. A replica passes on the exact bytes
//! that it has applied, which keeps that true along a chain and after a promotion.
//!
//! [`Machine`] is one server's part, whichever role it has. Times are milliseconds on a clock that never jumps.

mod backlog;
mod failover;
mod follower;
mod handshake;
mod history;
mod info;
mod inquiry;
mod lost_data;
mod machine;
mod note;
mod refusals;
mod replicas;
mod restart;
mod screen;

pub use backlog::Backlog;
pub use failover::{Failover, FailoverError, FailoverRequest, FailoverStep, Handover};
pub use follower::{Follower, Phase, Standing};
pub use handshake::{Agreement, Handshake, Introduction, LinkError, Payload};
pub use history::{History, Id, Position};
pub use info::{Field, Figure};
pub use inquiry::{Findings, Respondent, inquire};
pub use lost_data::{Claim, Oversight, Ruling};
pub use machine::{Answer, Counts, Limits, Machine, SyncError};
pub use note::Note;
pub use refusals::Refusals;
pub use replicas::{Dropped, Format, Profile, Replica, Replicas, Stage};
pub use restart::{Closure, Reach};
pub use ruddle_resp::peers::{Flavor, Identity, Peers, Release, Verdict};
pub use screen::Screen;

/// Where a server listens.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    pub host: String,
    pub port: u16,
}

impl Address {
    pub fn is_same(&self, other: &Self) -> bool {
        self.port == other.port && self.host.eq_ignore_ascii_case(&other.host)
    }
}

impl std::fmt::Display for Address {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}
