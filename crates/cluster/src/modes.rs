//! `ASKING`, `READONLY` and `READWRITE`: how a client gets served by a node that does not own its slot.

use std::sync::atomic::Ordering::Relaxed;

use ruddle_engine::server_prelude::*;

pub fn rows() -> Vec<Row> {
    let row = |name, flags, handler| Row::server(name, 1, flags | FAST, handler).acl(Acl::CONNECTION);
    vec![
        row("asking", Flags::empty(), asking).doc(
            "3.0.0",
            "",
            "Lets the next command use a slot that is being imported.",
        ),
        row("readonly", LOADING | STALE, |cx, _| set_reads_replicas(cx, true)).doc(
            "3.0.0",
            "",
            "Lets the connection read from a replica in a cluster.",
        ),
        row("readwrite", LOADING | STALE, |cx, _| set_reads_replicas(cx, false)).doc("3.0.0", "", "Undoes READONLY."),
    ]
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
