//! The commands that inspect and adjust the server and its clients, and the statistics that they show.

mod about;
mod acl;
mod client;
mod command;
mod config;
mod debug;
pub mod health;
mod hot_keys;
mod info;
mod latency;
mod memory;
mod shutdown;
mod slowlog;
pub mod statistics;
pub mod viewer;

use ruddle_engine::table::Group;
use ruddle_engine::table::flags::{LOCAL, PORTABLE};
use ruddle_engine::{Family, Row};

pub use acl::load_users;
pub use command::{encoded_docs, reference};
pub use hot_keys::HotKeys;
pub use shutdown::shut_down;
pub use statistics::Admin;
pub use statistics::usage::{Heap, system_bytes};

pub fn family() -> Family {
    let local = |row: Row| row.flagged(LOCAL);
    let mut server =
        vec![local(shutdown::row()), memory::row(), local(debug::row()), ruddle_engine::commands::monitor()];
    server.extend([slowlog::row(), slowlog::commandlog_row(), latency::row(), config::row()].map(local));
    server.extend([command::row().flagged(PORTABLE), local(info::row())]);
    server.extend(about::rows().into_iter().map(local));
    server.extend([acl::row(), hot_keys::row()]);
    vec![(Group::CONNECTION, vec![client::row()]), (Group::SERVER, server)]
}
