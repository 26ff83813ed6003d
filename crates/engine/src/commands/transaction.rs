//! `MULTI`, `EXEC` and `WATCH`.

use std::sync::atomic::Ordering::Relaxed;

use ruddle_resp::peers::Peers;

use crate::args::Args;
use crate::error::{Error, Result};
use crate::execution::{Queue, Row, ServerContext};
use crate::table::flags::*;

pub fn rows() -> Vec<Row> {
    let control = NOSCRIPT | LOADING | STALE | FAST | ALLOW_BUSY;
    vec![
        Row::server("multi", 1, control | UNQUEUED | BEGINS_QUEUE | STEERS_STREAM, multi).peers(Peers::ALL).doc(
            "1.2.0",
            "",
            "Starts queueing commands for EXEC.",
        ),
        Row::server("exec", 1, NOSCRIPT | LOADING | STALE | SKIP_SLOWLOG | UNQUEUED | RUNS_QUEUE | STEERS_STREAM, exec)
            .peers(Peers::ALL)
            .doc("1.2.0", "", "Runs the queued commands as one step, unless a watched key has changed."),
        Row::server("discard", 1, control | UNQUEUED, discard).doc("2.0.0", "", "Drops the queued commands."),
        Row::server("watch", -2, control | UNQUEUED, watch).keys(1, -1, 1, RO).doc(
            "2.2.0",
            "key ...",
            "Makes the next EXEC fail if one of the keys changes first.",
        ),
        Row::server("unwatch", 1, control, unwatch).doc("2.2.0", "", "Stops watching all keys."),
    ]
}

fn multi(cx: &mut ServerContext, _: Args) -> Result {
    if cx.session.queue.is_some() {
        return Err(Error::new("ERR MULTI calls can not be nested"));
    }
    cx.session.queue = Some(Queue::new());
    cx.session.client.activity.queued.store(1, Relaxed);
    cx.session.keep_asking_in_transaction();
    cx.reply.ok();
    Ok(())
}

fn exec(cx: &mut ServerContext, _: Args) -> Result {
    let queue = cx.session.queue.take().ok_or(Error::new("ERR EXEC without MULTI"))?;
    cx.run_queue(queue)
}

fn discard(cx: &mut ServerContext, _: Args) -> Result {
    if cx.session.queue.is_none() {
        return Err(Error::new("ERR DISCARD without MULTI"));
    }
    cx.discard_transaction();
    cx.reply.ok();
    Ok(())
}

fn watch(cx: &mut ServerContext, args: Args) -> Result {
    if cx.session.queue.is_some() {
        return Err(Error::new("ERR WATCH inside MULTI is not allowed"));
    }
    cx.watch(&args[1..]);
    cx.reply.ok();
    Ok(())
}

fn unwatch(cx: &mut ServerContext, _: Args) -> Result {
    cx.unwatch_all();
    cx.reply.ok();
    Ok(())
}
