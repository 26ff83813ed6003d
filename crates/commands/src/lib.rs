//! The command table and its handlers. This crate has no sockets and nothing in it is async.
//!
//! A request goes one way through [`engine`]: parse, look up its spec, admit, lock, check, run, commit. Every other
//! module is a family of commands, with a `commands` function that gives its rows of the table.

pub mod acl;
mod algebra;
mod args;
pub mod cluster;
pub mod engine;
mod error;
pub mod sentinel;
pub mod table;
pub mod viewer;

mod admin;
mod bitmap;
mod bloom;
mod connection;
mod database;
mod debug;
mod generic;
mod geo;
mod hash;
mod hyperloglog;
mod list;
mod memory;
mod multi_pop;
mod observe;
mod persistence;
mod pubsub;
mod recipes;
pub mod replication;
mod sampling;
mod scan;
mod scripting;
mod set;
mod shutdown;
mod sort;
mod sorted_set;
mod stream;
mod string;
mod tracking;
mod transaction;

pub use admin::{encoded_docs, reference};
pub use error::{Error, Result};
pub use recipes::tend_clocks;

/// The version of Redis whose behaviour Ruddle has, and which it reports to clients.
pub const REDIS_VERSION: &str = "8.8.0";

/// What a family of commands needs.
mod prelude {
    pub use ruddle_keyspace::Event;
    pub use ruddle_topology::replication::{Identity, Peers, Verdict};

    pub use crate::args::{Arg, Args, Options};
    pub use crate::engine::Context;
    pub use crate::error::{Error, Result};
    pub use crate::table::Spec;
    pub use crate::table::flags::*;
}
