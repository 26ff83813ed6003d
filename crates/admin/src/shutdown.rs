//! `SHUTDOWN`.

use std::sync::atomic::Ordering::Relaxed;

use ruddle_cluster::Cluster;
use ruddle_config::ShutdownFlags;
use ruddle_durability::Durability;
use ruddle_engine::Stop;
use ruddle_engine::server_prelude::*;
use ruddle_group::Group;
use ruddle_replication::Replication;

use crate::Admin;

pub fn row() -> Row {
    Row::server("shutdown", -1, ADMIN | NOSCRIPT | LOADING | STALE | NO_MULTI | ALLOW_BUSY, shutdown).doc(
        "1.0.0",
        "[<NOSAVE|SAVE>] [NOW] [FORCE] [SAFE] [FAILOVER] [ABORT]",
        "Stops the server.",
    )
}

fn shutdown(cx: &mut ServerContext, args: Args) -> Result {
    let has = |option| args[1..].iter().any(|arg| arg.is(option));
    let is_known = |arg: &&[u8]| {
        ["NOSAVE", "SAVE", "NOW", "FORCE", "SAFE", "FAILOVER", "ABORT"].iter().any(|option| arg.is(option))
    };
    if !args[1..].iter().all(is_known) || has("SAVE") && has("NOSAVE") || has("ABORT") && args.len() > 2 {
        return Err(Error::SYNTAX);
    }
    if has("ABORT") {
        let replication = cx.engine.find_service::<Replication>();
        if !replication.is_some_and(|replication| replication.abort_shutdown()) {
            return Err(Error::new("ERR No shutdown in progress."));
        }
        cx.reply.ok();
        return Ok(());
    }
    if let Some(busy) = cx.engine.conditions.error(Condition::Busy).filter(|_| !has("NOSAVE")) {
        return Err(busy);
    }
    if has("FAILOVER") && !cx.settings.cluster_enabled {
        return Err(Error::new("ERR SHUTDOWN FAILOVER is only supported in cluster mode."));
    }
    let save = (has("SAVE") || has("NOSAVE")).then(|| has("SAVE"));
    save_and_stop(
        cx,
        ShutdownFlags { save, now: has("NOW"), force: has("FORCE"), safe: has("SAFE"), failover: has("FAILOVER") },
    )
}

/// The probes fail from the start, since the wait for replicas and the last save can take long.
fn save_and_stop(cx: &mut ServerContext, flags: ShutdownFlags) -> Result {
    let admin = cx.engine.service::<Admin>();
    admin.shutdowns.fetch_add(1, Relaxed);
    let outcome = wind_down(cx, flags);
    admin.shutdowns.fetch_sub(1, Relaxed);
    outcome
}

fn wind_down(cx: &mut ServerContext, flags: ShutdownFlags) -> Result {
    let group = cx.engine.find_service::<Group>().filter(|_| !flags.now && !cx.db.holds_global_lock());
    let _farewell = group.map(|group| group.hand_over_to_stop());
    let replication = cx.engine.find_service::<Replication>();
    let pause = match &replication {
        Some(replication) if !flags.now => replication.let_replicas_catch_up(cx)?,
        _ => None,
    };
    if let Some(cluster) = cx.engine.find_service::<Cluster>() {
        // Without the pause, writes would go on here until the news of the successor has arrived.
        if flags.failover && pause.is_some() {
            cluster.make_way(cx);
        }
        if flags.safe && !flags.force && cluster.serves_slots() {
            tracing::warn!("Not shutting down, since this node serves slots. SHUTDOWN FORCE stops anyway");
            return Err(Error::of(ErrorKind::Unavailable, "ERR Errors trying to SHUTDOWN. Check logs."));
        }
    }
    if let Some(durability) = cx.engine.find_service::<Durability>() {
        durability.save_for_shutdown(cx, flags)?;
    }
    tracing::warn!("Shutting down");
    cx.engine.stop(Stop::Requested);
    Ok(())
}

/// Does what `SHUTDOWN` does, from a thread that may block. Returns false if a failed save keeps the server up.
pub fn shut_down(engine: &Engine, flags: ShutdownFlags) -> bool {
    engine.with_context(&mut engine.internal_session(), |cx| match save_and_stop(cx, flags) {
        Err(Error::Wait(_)) => {
            cx.db.wait_for_global_lock();
            cx.reload_settings();
            engine.conditions.holds(Condition::Stopping) || save_and_stop(cx, flags).is_ok()
        }
        outcome => outcome.is_ok(),
    })
}
