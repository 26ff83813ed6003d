//! `CLIENT`.

mod kill;
mod list;

use std::sync::atomic::Ordering::Relaxed;

use ruddle_engine::args::Keyword;
use ruddle_engine::commands::{ON_ALL_NODES, client_name, client_subcommands, is_valid_label};
use ruddle_engine::server_prelude::*;

pub fn row() -> Row {
    const KILL_SYNTAX: &str = "<ip:port|<ID client-id|TYPE <NORMAL|MASTER|REPLICA|PUBSUB>|USER username|ADDR ip:port\
                               |LADDR ip:port|SKIPME <YES|NO>|MAXAGE seconds> ...>";
    const LIST_SYNTAX: &str = "[TYPE <NORMAL|MASTER|REPLICA|PUBSUB>] [ID client-id ...]";
    let own = |name, arity, handler| Row::server(name, arity, NOSCRIPT | LOADING | STALE | KEEPS_CACHING, handler);
    let admin =
        |name, arity, handler| Row::server(name, arity, ADMIN | NOSCRIPT | LOADING | STALE | KEEPS_CACHING, handler);
    let varies = "nondeterministic_output";
    let mut subcommands = vec![
        own("client|id", 2, id).doc("5.0.0", "", "Returns this connection's number."),
        own("client|getname", 2, get_name).flagged(PORTABLE).doc("2.6.9", "", "Returns this connection's name."),
        own("client|setname", 3, set_name).flagged(PORTABLE).tips(ON_ALL_NODES).doc(
            "2.6.9",
            "name",
            "Names this connection.",
        ),
        own("client|setinfo", 4, set_info).flagged(PORTABLE).tips(ON_ALL_NODES).doc(
            "7.2.0",
            "<LIB-NAME name|LIB-VER version>",
            "Notes which library this connection comes from.",
        ),
        own("client|capa", -3, capa).flagged(ALLOW_BUSY).doc(
            "8.0.0",
            "capability ...",
            "Says what this connection understands. With REDIRECT, a replica sends it to the primary.",
        ),
        own("client|info", 2, list::info).tips(varies).doc("6.2.0", "", "Describes this connection."),
        admin("client|list", -2, list::list).tips(varies).doc("2.4.0", LIST_SYNTAX, "Describes connections."),
        admin("client|kill", -3, kill::kill).doc("2.4.0", KILL_SYNTAX, "Closes the connections that match."),
        admin("client|unblock", -3, unblock).doc(
            "5.0.0",
            "client-id [<TIMEOUT|ERROR>]",
            "Ends the wait of a blocked connection.",
        ),
    ];
    subcommands.extend(client_subcommands());
    subcommands.push(Row::help("client|help", "5.0.0"));
    Row::container("client", subcommands).doc("2.4.0", "", "Inspects and controls connections.")
}

fn id(cx: &mut ServerContext, _: Args) -> Result {
    cx.reply.integer(cx.session.client.id as i64);
    Ok(())
}

fn get_name(cx: &mut ServerContext, _: Args) -> Result {
    let labels = cx.session.client.labels.lock();
    cx.reply.bulk_or_null(Some(&labels.name).filter(|name| !name.is_empty()));
    Ok(())
}

fn set_name(cx: &mut ServerContext, args: Args) -> Result {
    cx.session.client.labels.lock().name = client_name(args[2])?.to_vec();
    cx.reply.ok();
    Ok(())
}

fn set_info(cx: &mut ServerContext, args: Args) -> Result {
    let (attribute, value) = (args[2], args[3]);
    let mut labels = cx.session.client.labels.lock();
    let label = match &*Keyword::new(attribute) {
        b"LIB-NAME" => &mut labels.library_name,
        b"LIB-VER" => &mut labels.library_version,
        _ => return Err(Error::quoting("ERR Unrecognized option '", attribute, "'")),
    };
    if !is_valid_label(value) {
        return Err(Error::quoting("ERR ", attribute, " cannot contain spaces, newlines or special characters."));
    }
    *label = value.to_vec();
    cx.reply.ok();
    Ok(())
}

/// Capabilities that the server does not know are passed over, so that clients can name newer ones.
fn capa(cx: &mut ServerContext, args: Args) -> Result {
    if args[2..].iter().any(|capability| capability.is("REDIRECT")) {
        cx.session.client.activity.follows_redirects.store(true, Relaxed);
    }
    cx.reply.ok();
    Ok(())
}

fn unblock(cx: &mut ServerContext, args: Args) -> Result {
    let error = match args[3..] {
        [] => None,
        [reason] if reason.is("TIMEOUT") => None,
        [reason] if reason.is("ERROR") => Some("UNBLOCKED client unblocked via CLIENT UNBLOCK"),
        [_] => return Err(Error::new("ERR CLIENT UNBLOCK reason should be TIMEOUT or ERROR")),
        _ => return Err(Error::bad_subcommand(args)),
    };
    let blocked = cx.engine.clients.get(args[2].integer()? as u64).and_then(|client| client.blocked());
    cx.reply.flag(blocked.is_some_and(|blocked| !blocked.is_paused() && blocked.interrupt(&cx.engine.stats, error)));
    Ok(())
}
