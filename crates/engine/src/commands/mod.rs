//! The commands that change nothing but their own session.

mod client;
mod connection;
mod pubsub;
mod tracking;
mod transaction;

use crate::execution::Family;
use crate::table::Group;
use crate::table::flags::Acl;
pub use client::{client_subcommands, monitor};
pub use connection::{client_name, database, databases_for_peer, is_valid_label, list_modules};

/// Tips for a command that a cluster client should send to every node.
pub const ON_ALL_NODES: &str = "request_policy:all_nodes response_policy:all_succeeded";

pub fn family() -> Family {
    vec![
        (Group::new("transactions", Acl::TRANSACTION), transaction::rows()),
        (Group::new("pubsub", Acl::empty()), pubsub::rows()),
        (Group::CONNECTION, connection::rows()),
    ]
}
