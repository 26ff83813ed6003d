//! Conversions between replies and Lua values, by Redis's rules.

mod to_lua;
mod to_reply;

pub(crate) use to_lua::{push_error, push_reply};
pub use to_reply::Verdict;
pub(crate) use to_reply::{verdict_of_error, write_result};

/// Marks an error table that came from a command, whose error the server has already counted.
const RELAYED: &str = "ignore_error_stats_update";

/// The fields that give a table a special meaning as a reply.
pub(crate) const TAGS: [&str; 7] = ["err", "ok", "double", "big_number", "verbatim_string", "map", "set"];
