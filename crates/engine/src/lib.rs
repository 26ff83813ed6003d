//! The engine: one way in for every command, and one way out for every effect.
//!
//! It starts no thread, opens no file or socket, and knows no family of commands and no service. Its caller gives it a
//! table of [`Commands`] and some [`Plugins`].
//!
//! Each folder uses only those before it: `table`, `acl`, `stats`, `client`, `pubsub` and `tracking` hold state;
//! `execution` takes a command through it; and `commands` has the rows that are about the connection itself.

pub mod acl;
mod alarms;
pub mod args;
pub mod barrier;
pub mod client;
pub mod commands;
mod conditions;
pub mod defragmenter;
mod error;
mod execution;
mod memory_bounds;
pub mod patterns;
pub mod pubsub;
pub mod stats;
pub mod table;
mod tracking;

pub use conditions::{Condition, Conditions};
pub use error::{Error, ErrorKind, Result};
pub use execution::*;
pub use memory_bounds::MemoryBounds;

/// What a family of data commands needs.
pub mod prelude {
    pub use ruddle_keyspace::Event;
    pub use ruddle_resp::peers::{Identity, Peers, Verdict};

    pub use crate::args::{Arg, Args, Options};
    pub use crate::error::{Error, ErrorKind, Result};
    pub use crate::execution::{Context, Origin, Row};
    pub use crate::table::flags::*;
}

/// What the commands of a service need.
pub mod server_prelude {
    pub use crate::conditions::Condition;
    pub use crate::execution::{Engine, ServerContext, Session};
    pub use crate::prelude::*;
    pub use crate::table::Spec;
}
