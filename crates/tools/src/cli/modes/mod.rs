//! What the client does instead of running commands.

mod hot_keys;
mod keys;
mod prefixes;
mod scan;
mod transfer;
mod watch;

use anyhow::Result;

use super::options::{Modes, Options};
use crate::client::Profile;

/// Returns false after a failure that it has reported.
type Mode = fn(&Options, &Profile) -> Result<bool>;

pub fn chosen(modes: &Modes) -> Option<Mode> {
    let all: [(bool, Mode); 8] = [
        (modes.scan, keys::list),
        (modes.bigkeys || modes.memkeys || modes.memkeys_samples.is_some(), keys::biggest),
        (modes.hotkeys || modes.hotkeys_seconds.is_some(), hot_keys::hottest),
        (modes.prefixes, prefixes::survey),
        (modes.stat, watch::stat),
        (modes.latency || modes.latency_history, watch::latency),
        (modes.pipe, transfer::pipe),
        (modes.rdb.is_some() || modes.functions_rdb.is_some(), transfer::rdb),
    ];
    all.into_iter().find_map(|(is_chosen, mode)| is_chosen.then_some(mode))
}
