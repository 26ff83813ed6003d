//! The commands that inspect and adjust the server and its clients, and the statistics that they show.

mod about;
mod acl;
mod client;
mod command;
mod config;
mod debug;
mod info;
mod latency;
mod memory;
mod shutdown;
mod slowlog;
pub mod statistics;
pub mod viewer;

use ruddle_engine::Family;
use ruddle_engine::table::Group;

pub use acl::load_users;
pub use command::{encoded_docs, reference};
pub use shutdown::shut_down;
pub use statistics::Admin;
pub use statistics::usage::{Heap, system_bytes};

pub fn family() -> Family {
    let mut server = vec![shutdown::row(), memory::row(), debug::row(), ruddle_engine::commands::monitor()];
    server.extend([slowlog::row(), latency::row(), config::row(), command::row(), info::row()]);
    server.extend(about::rows());
    server.push(acl::row());
    vec![(Group::CONNECTION, vec![client::row()]), (Group::SERVER, server)]
}
