//! The command-line tools in the `ruddle` binary. Each takes the arguments that follow its name.

#[macro_use]
mod dialogue;

mod benchmark;
mod check;
mod cli;
pub mod client;
mod cluster;
mod completions;
mod group;
pub mod progress;
pub mod snapshot;

pub use benchmark::benchmark;
pub use check::{check_aof, check_rdb, read_options, run_tool};
pub use cli::cli;
pub use cli::format::{Format, Printer};
pub use cluster::nodes::parse as parse_cluster_nodes;
pub use completions::completions;
