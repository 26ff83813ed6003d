//! Protected mode on a sentinel. Other machines must reach it, so without a password they may only look and listen.

use std::collections::HashMap;
use std::sync::OnceLock;

use ruddle_topology::sentinel::Origin;

use crate::prelude::*;
use crate::table::{Group, Handler, table};

/// What clients and other sentinels need. A container stands for all its subcommands.
const OPEN: &str = "auth command hello info ping psubscribe publish punsubscribe role subscribe unsubscribe acl|whoami \
    client|getname client|help client|id client|info client|reply client|setinfo client|setname sentinel|ckquorum \
    sentinel|get-master-addr-by-name sentinel|help sentinel|is-master-down-by-addr sentinel|master sentinel|masters \
    sentinel|myid sentinel|replicas sentinel|sentinels sentinel|slaves";

const DENIED: Error = Error::new(
    "DENIED This sentinel is running in protected mode: no password is set, so it takes this command only from its own \
     machine. To send it from others, set 'requirepass', or, if the network is trusted, 'protected-mode no'.",
);

/// The handlers that [`guarded`] stands in for, by the name of their row.
static HANDLERS: OnceLock<HashMap<&'static str, Handler>> = OnceLock::new();

/// Closes every row to strangers that is not listed as open, so that a new command is closed too.
pub fn close_rows(families: &mut [(Group, Vec<Spec>)]) {
    let is_closed = |row: &Spec| !OPEN.split_whitespace().any(|name| name == row.name);
    let mut handlers = HashMap::new();
    for row in families.iter_mut().flat_map(|(_, rows)| rows).filter(|row| is_closed(row)) {
        let rows = if row.subcommands.is_empty() { std::slice::from_mut(row) } else { &mut row.subcommands[..] };
        for row in rows.iter_mut().filter(|row| is_closed(row)) {
            handlers.insert(row.name, std::mem::replace(&mut row.handler, guarded));
        }
    }
    HANDLERS.get_or_init(|| handlers);
}

pub fn origin(cx: &Context) -> Origin {
    let client = &cx.session.client;
    let is_known = client.peer.is_local || client.account().user().needs_password();
    if is_open(cx) && !is_known { Origin::Stranger } else { Origin::Trusted }
}

fn is_open(cx: &Context) -> bool {
    cx.settings.protected_mode && !cx.engine.accounts.default_needs_password()
}

fn guarded(cx: &mut Context, args: Args) -> Result {
    if origin(cx) == Origin::Stranger {
        return Err(DENIED);
    }
    let handler = table().find(args).and_then(|row| HANDLERS.get()?.get(row.name));
    let was_open = is_open(cx);
    let outcome = handler.expect("the request was found in a row that has been closed")(cx, args);
    // Those who came while there was no password would count as having given it.
    if was_open && !is_open(cx) {
        let others = cx.engine.clients.all().into_iter().filter(|client| client.id != cx.session.client.id);
        others.filter(|client| !client.peer.is_local).for_each(|client| client.kill());
    }
    outcome
}
