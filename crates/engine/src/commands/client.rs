//! The subcommands of `CLIENT` that set a mode of the session or pause the server, and `MONITOR`.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use crate::args::{Arg, Args, Keyword};
use crate::error::{Error, Result};
use crate::execution::{Origin, PauseScope, Replies, Row, ServerContext};
use crate::table::flags::*;

/// They join those that inspect clients in the `CLIENT` container.
pub fn client_subcommands() -> Vec<Row> {
    let flags = NOSCRIPT | LOADING | STALE | KEEPS_CACHING;
    let own = |name, arity, handler| Row::server(name, arity, flags, handler);
    let admin = |name, arity, handler| Row::server(name, arity, flags | ADMIN, handler);
    let mut rows = vec![
        own("client|reply", 3, reply).doc("3.2.0", "<ON|OFF|SKIP>", "Turns this connection's replies off or on."),
        own("client|no-touch", 3, no_touch).flagged(PORTABLE).doc(
            "7.2.0",
            "<ON|OFF>",
            "Keeps this connection's commands from counting as uses of their keys.",
        ),
        admin("client|no-evict", 3, no_evict).flagged(PORTABLE).doc(
            "7.0.0",
            "<ON|OFF>",
            "Keeps this connection from being closed for maxmemory-clients.",
        ),
    ];
    rows.extend(super::tracking::rows());
    rows.extend([
        Row::server("client|pause", -3, flags | ADMIN | GLOBAL_LOCK, pause).doc(
            "3.0.0",
            "timeout [<WRITE|ALL>]",
            "Holds back all commands, or those that may write, for some milliseconds.",
        ),
        admin("client|unpause", 2, unpause).doc("6.2.0", "", "Ends a pause of writes."),
    ]);
    rows
}

pub fn monitor() -> Row {
    Row::server("monitor", 1, ADMIN | NOSCRIPT | LOADING | STALE, start_monitoring).doc(
        "1.0.0",
        "",
        "Streams the commands that the server runs.",
    )
}

fn start_monitoring(cx: &mut ServerContext, _: Args) -> Result {
    if cx.origin != Origin::Client {
        return Err(Error::new("ERR MONITOR isn't allowed for DENY BLOCKING client"));
    }
    cx.start_monitoring();
    cx.reply.ok();
    Ok(())
}

fn reply(cx: &mut ServerContext, args: Args) -> Result {
    cx.session.replies = match (&*Keyword::new(args[2]), cx.session.replies) {
        (b"ON", _) => Replies::On,
        (b"OFF", _) | (b"SKIP", Replies::Off) => Replies::Off,
        (b"SKIP", _) => Replies::SkipTwo,
        _ => return Err(Error::SYNTAX),
    };
    cx.reply.ok();
    Ok(())
}

fn no_touch(cx: &mut ServerContext, args: Args) -> Result {
    match &*Keyword::new(args[2]) {
        b"ON" => cx.set_touching(false),
        b"OFF" => cx.set_touching(true),
        _ => return Err(Error::SYNTAX),
    }
    cx.reply.ok();
    Ok(())
}

fn no_evict(cx: &mut ServerContext, args: Args) -> Result {
    match &*Keyword::new(args[2]) {
        b"ON" => cx.set_evictable(false),
        b"OFF" => cx.set_evictable(true),
        _ => return Err(Error::SYNTAX),
    }
    cx.reply.ok();
    Ok(())
}

/// Undoes what `CLIENT` has set, apart from the library's labels.
pub(super) fn reset(cx: &mut ServerContext) {
    cx.session.client.labels.lock().name.clear();
    cx.session.replies = Replies::On;
    cx.session.client.activity.reads_replicas.store(false, Relaxed);
    cx.set_evictable(true);
    cx.set_touching(true);
    cx.stop_tracking();
    cx.stop_monitoring();
}

fn pause(cx: &mut ServerContext, args: Args) -> Result {
    let scope = match args[3..] {
        [] => PauseScope::All,
        [mode] if mode.is("ALL") => PauseScope::All,
        [mode] if mode.is("WRITE") => PauseScope::Writes,
        [_] => return Err(Error::new("ERR CLIENT PAUSE mode must be WRITE or ALL")),
        _ => return Err(Error::bad_subcommand(args)),
    };
    let until = Instant::now() + args[2].timeout_ms(cx.db.now())?.unwrap_or(Duration::ZERO);
    cx.request_pause(scope, until);
    cx.reply.ok();
    Ok(())
}

fn unpause(cx: &mut ServerContext, _: Args) -> Result {
    cx.end_client_pause();
    cx.reply.ok();
    Ok(())
}
