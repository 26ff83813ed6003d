//! Protected mode on a sentinel. Other machines must reach it, so without a password they may only look and listen.

use ruddle_engine::ServerHandler;
use ruddle_engine::server_prelude::*;
use ruddle_topology::sentinel::Origin;

/// What clients and other sentinels need. A container stands for all its subcommands.
const OPEN: &str = "auth command hello info ping psubscribe publish punsubscribe role subscribe unsubscribe acl|whoami \
    client|getname client|help client|id client|info client|reply client|setinfo client|setname sentinel|ckquorum \
    sentinel|get-master-addr-by-name sentinel|help sentinel|is-master-down-by-addr sentinel|master sentinel|masters \
    sentinel|myid sentinel|replicas sentinel|sentinels sentinel|slaves";

const DENIED: Error = Error::of(
    ErrorKind::Forbidden,
    "DENIED This sentinel is running in protected mode: no password is set, so it takes this command only from its own \
     machine. To send it from others, set 'requirepass', or, if the network is trusted, 'protected-mode no'.",
);

/// Closes a row to strangers unless it is listed as open, so that a new command is closed too.
pub fn protect(row: Row) -> Row {
    if OPEN.split_whitespace().any(|name| name == row.name()) {
        row
    } else {
        row.wrapped_in(run_unless_stranger).map_subcommands(protect)
    }
}

pub fn origin(cx: &ServerContext) -> Origin {
    let client = &cx.session.client;
    let is_known = client.peer.is_local || client.account().user().needs_password();
    if is_protected(cx) && !is_known { Origin::Stranger } else { Origin::Trusted }
}

fn is_protected(cx: &ServerContext) -> bool {
    cx.settings.protected_mode && !cx.engine.accounts.default_needs_password()
}

fn run_unless_stranger(cx: &mut ServerContext, args: Args, handler: ServerHandler) -> Result {
    if origin(cx) == Origin::Stranger {
        return Err(DENIED);
    }
    let was_protected = is_protected(cx);
    let outcome = handler(cx, args);
    // The command has set a password. Clients that connected while there was none would count as having given it.
    if was_protected && !is_protected(cx) {
        for client in cx.engine.clients.all() {
            if !client.peer.is_local && client.id != cx.session.client.id {
                client.kill();
            }
        }
    }
    outcome
}
