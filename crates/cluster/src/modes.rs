//! `ASKING`, `READONLY` and `READWRITE`: how a client gets served by a node that does not own its slot.

use std::sync::atomic::Ordering::Relaxed;

use ruddle_engine::server_prelude::*;

use crate::require_cluster_mode;

pub fn rows() -> Vec<Row> {
    let row = |name, flags, handler| Row::server(name, 1, flags | FAST, handler).acl(Acl::CONNECTION);
    let mode = |name, handler| row(name, LOADING | STALE | PORTABLE, handler).requires(require_replicas);
    vec![
        row("asking", Flags::empty(), asking).requires(require_cluster_mode).doc(
            "3.0.0",
            "",
            "Lets the next command use a slot that is being imported.",
        ),
        mode("readonly", |cx, _| set_reads_replicas(cx, true)).doc(
            "3.0.0",
            "",
            "Lets the connection read from a replica in a cluster, or from a follower in a group.",
        ),
        mode("readwrite", |cx, _| set_reads_replicas(cx, false)).doc("3.0.0", "", "Undoes READONLY."),
    ]
}

fn require_replicas(cx: &ServerContext) -> Result {
    let is_redirected = cx.session.client.activity.follows_redirects.load(Relaxed);
    if cx.engine.is_member() || is_redirected { Ok(()) } else { require_cluster_mode(cx) }
}

fn asking(cx: &mut ServerContext, _: Args) -> Result {
    match cx.origin {
        Origin::Client => cx.session.begin_asking(1),
        Origin::Exec => cx.session.begin_asking(0),
        _ => {}
    }
    cx.reply.ok();
    Ok(())
}

fn set_reads_replicas(cx: &mut ServerContext, wanted: bool) -> Result {
    if cx.origin != Origin::Script {
        cx.session.client.activity.reads_replicas.store(wanted, Relaxed);
    }
    cx.reply.ok();
    Ok(())
}
