//! Cluster mode inside one node: which keys it serves, and what it tells clients about the others.

mod admin;
mod check;
mod conf_file;
mod duties;
mod keys;
mod member;
pub(crate) mod migrate;
mod modes;
mod routes;
mod rules;
mod slot_waiters;
mod usage;
mod views;

use std::sync::LazyLock;

use crate::prelude::*;
use crate::table::Handler;
pub(crate) use admin::{copy_slot_change, debug};
pub use member::{Member, Membership};
pub use routes::{Endpoint, NodeIndex, Routes, Routing};
pub(crate) use rules::ScriptSlots;
pub(crate) use usage::request_size;

const DISABLED: Error = Error::new("ERR This instance has cluster support disabled");

pub(crate) fn commands() -> Vec<Spec> {
    let container = Spec::container("cluster", subcommands().into_iter().map(guarded).collect());
    let mut rows = modes::commands();
    rows.push(container.doc("3.0.0", "", "Inspects and changes the cluster."));
    rows
}

fn subcommands() -> Vec<Spec> {
    let mut rows = keys::subcommands();
    rows.extend(admin::subcommands());
    rows.extend(views::subcommands());
    rows.push(Spec::help("cluster|help", "5.0.0"));
    rows.sort_by_key(|row| row.name);
    rows
}

/// Has a subcommand's handler run only in cluster mode.
fn guarded(mut row: Spec) -> Spec {
    row.handler = run_subcommand;
    row
}

fn run_subcommand(cx: &mut Context, args: Args) -> Result {
    static HANDLERS: LazyLock<Vec<(&str, Handler)>> =
        LazyLock::new(|| subcommands().iter().map(|row| (&row.name["cluster|".len()..], row.handler)).collect());
    require_cluster_mode(cx)?;
    let (_, handler) = HANDLERS.iter().find(|(name, _)| args[1].is(name)).ok_or(Error::SYNTAX)?;
    handler(cx, args)
}

fn require_cluster_mode(cx: &Context) -> Result {
    if cx.settings.cluster_enabled { Ok(()) } else { Err(DISABLED) }
}
