//! The subcommands of `CLUSTER` that change the cluster.

use std::time::Duration;

use ruddle_config::SaveBehavior;
use ruddle_keyspace::Free;
use ruddle_persist::side::Reason;
use ruddle_resp::Slot;
use ruddle_topology::cluster::{Address, Cluster, Direction, Failover, Flags as NodeFlags, Refusal, SlotChange};

use super::DISABLED;
use crate::args::Keyword;
use crate::engine::{Caller, Engine};
use crate::prelude::*;

pub fn subcommands() -> Vec<Spec> {
    let flags = ADMIN | STALE | NO_ASYNC_LOADING;
    let row = |name, arity, handler| Spec::new(name, arity, flags | WIDE, handler);
    vec![
        row("cluster|meet", -4, meet).doc("3.0.0", "ip port [cluster-bus-port]", "Joins another node's cluster."),
        row("cluster|forget", 3, |cx, args| change(cx, |cluster| cluster.forget(args[2]))).doc(
            "3.0.0",
            "node-id",
            "Removes a node from the cluster.",
        ),
        row("cluster|addslots", -3, |cx, args| assign(cx, singles(args)?, true)).doc(
            "3.0.0",
            "slot ...",
            "Takes on slots that no node has.",
        ),
        row("cluster|addslotsrange", -4, |cx, args| assign(cx, ranges(args)?, true)).doc(
            "7.0.0",
            "<start-slot end-slot> ...",
            "Takes on ranges of slots that no node has.",
        ),
        row("cluster|delslots", -3, |cx, args| assign(cx, singles(args)?, false)).doc(
            "3.0.0",
            "slot ...",
            "Forgets which node has some slots.",
        ),
        row("cluster|delslotsrange", -4, |cx, args| assign(cx, ranges(args)?, false)).doc(
            "7.0.0",
            "<start-slot end-slot> ...",
            "Forgets which node has some ranges of slots.",
        ),
        row("cluster|flushslots", 2, flush_slots).doc("3.0.0", "", "Gives up all slots of an empty node."),
        row("cluster|setslot", -4, set_slot).doc(
            "3.0.0",
            "slot <IMPORTING node-id|MIGRATING node-id|NODE node-id|STABLE>",
            "Begins, ends or calls off the move of a slot.",
        ),
        row("cluster|replicate", 3, replicate).doc("3.0.0", "node-id", "Makes this node a replica of a primary."),
        row("cluster|failover", -2, failover).doc(
            "3.0.0",
            "[<FORCE|TAKEOVER>]",
            "Makes this replica take the place of its primary.",
        ),
        row("cluster|bumpepoch", 2, bump_epoch).tips("nondeterministic_output").doc(
            "3.0.0",
            "",
            "Gives this node the greatest epoch, without a vote.",
        ),
        row("cluster|set-config-epoch", 3, set_epoch).doc("3.0.0", "config-epoch", "Sets the epoch of a new node."),
        Spec::new("cluster|reset", -2, ADMIN | NOSCRIPT | STALE | WIDE, reset).doc(
            "3.0.0",
            "[<HARD|SOFT>]",
            "Leaves the cluster. A replica loses its data.",
        ),
        Spec::new("cluster|saveconfig", 2, flags, save_config).doc("3.0.0", "", "Writes nodes.conf."),
    ]
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        Self::text(format!("ERR {refusal}"))
    }
}

/// Makes a change, puts it into force and saves it. A command that looks at keys holds their shards until then.
fn apply<T>(cx: &mut Context, edit: impl FnOnce(&mut Cluster) -> std::result::Result<T, Refusal>) -> Result<T> {
    let outcome = edit(&mut *cx.engine.cluster().ok_or(DISABLED)?)?;
    cx.do_cluster_duties();
    if cx.caller == Caller::Client {
        // Keys are served while the disk syncs.
        cx.commit();
    }
    save(cx, false).or_else(|error| match cx.settings.cluster_config_save_behavior {
        SaveBehavior::Sync => Err(error),
        SaveBehavior::BestEffort => Ok(()),
    })?;
    Ok(outcome)
}

fn change(cx: &mut Context, edit: impl FnOnce(&mut Cluster) -> std::result::Result<(), Refusal>) -> Result {
    apply(cx, edit).map(|()| cx.reply.ok())
}

fn save(cx: &Context, in_any_case: bool) -> Result {
    let saved = cx.engine.keyspace.run_blocking(|| cx.engine.save_cluster(in_any_case));
    saved.map_err(|error| Error::text(format!("ERR error saving the cluster node config: {error}")))
}

fn save_config(cx: &mut Context, _: Args) -> Result {
    save(cx, true).map(|()| cx.reply.ok())
}

fn has_keys(cx: &mut Context) -> bool {
    cx.db.lock_all();
    cx.db.key_count() > 0
}

fn meet(cx: &mut Context, args: Args) -> Result {
    if args.len() > 5 {
        return Err(Error::bad_subcommand(args));
    }
    let port = args[3].integer_or(Error::quoting("ERR Invalid base port specified: ", args[3], ""))?;
    let bus_port = match args.get(4) {
        Some(port) => port.integer_or(Error::quoting("ERR Invalid bus port specified: ", port, ""))?,
        None => port.saturating_add(Address::BUS_OFFSET.into()),
    };
    let ip = str::from_utf8(args[2]).ok().and_then(|ip| ip.parse().ok());
    let (Some(ip), Ok(port @ 1..), Ok(bus_port @ 1..)) = (ip, u16::try_from(port), u16::try_from(bus_port)) else {
        return Err(Error::quoting("ERR Invalid node address specified: ", args[2], &format!(":{port}")));
    };
    change(cx, |cluster| {
        cluster.meet(ip, port, bus_port);
        Ok(())
    })
}

fn slot(arg: &[u8]) -> Result<Slot> {
    arg.integer().ok().and_then(Slot::new).ok_or(Error::new("ERR Invalid or out of range slot"))
}

fn singles(args: Args) -> Result<Vec<[Slot; 2]>> {
    args[2..].iter().map(|arg| Ok([slot(arg)?; 2])).collect()
}

fn ranges(args: Args) -> Result<Vec<[Slot; 2]>> {
    let (pairs, []) = args[2..].as_chunks() else {
        return Err(Error::wrong_arity(&format!("cluster|{}", String::from_utf8_lossy(args[1]).to_lowercase())));
    };
    let range = |&[first, last]: &[&[u8]; 2]| match [slot(first)?, slot(last)?] {
        [first, last] if first > last => {
            Err(Error::text(format!("ERR start slot number {first} is greater than end slot number {last}")))
        }
        range => Ok(range),
    };
    pairs.iter().map(range).collect()
}

fn assign(cx: &mut Context, ranges: Vec<[Slot; 2]>, to_myself: bool) -> Result {
    let slots = ranges.iter().flat_map(|[first, last]| first.index()..=last.index()).filter_map(Slot::new);
    change(cx, |cluster| if to_myself { cluster.add_slots(slots) } else { cluster.delete_slots(slots) })
}

fn flush_slots(cx: &mut Context, _: Args) -> Result {
    if has_keys(cx) {
        return Err(Error::new("ERR DB must be empty to perform CLUSTER FLUSHSLOTS."));
    }
    change(cx, |cluster| {
        cluster.flush_slots();
        Ok(())
    })
}

fn slot_change(args: Args<'_>) -> Result<(Slot, SlotChange<'_>)> {
    let slot = slot(args[2])?;
    let step = match (&*Keyword::new(args[3]), &args[4..]) {
        (b"MIGRATING", [node]) => SlotChange::MigratingTo(node),
        (b"IMPORTING", [node]) => SlotChange::ImportingFrom(node),
        (b"NODE", [node]) => SlotChange::Owner(node),
        (b"STABLE", []) => SlotChange::Stable,
        _ => return Err(Error::new("ERR Invalid CLUSTER SETSLOT action or number of arguments. Try CLUSTER HELP")),
    };
    Ok((slot, step))
}

fn set_slot(cx: &mut Context, args: Args) -> Result {
    let engine = cx.engine;
    engine.cluster().ok_or(DISABLED)?.check_may_set_slots()?;
    let (slot, step) = slot_change(args)?;
    let has_keys = cx.db.slot_len(slot) > 0;
    apply(cx, |cluster| cluster.set_slot(slot, step, has_keys))?;
    if cx.caller != Caller::Client || engine.cluster().ok_or(DISABLED)?.replicas_know_moves() {
        cx.reply.ok();
        return Ok(());
    }
    // By then a replica that does not answer is suspected, and hears of the move when it is back.
    let timeout = Duration::from_millis(cx.settings.cluster_node_timeout.max(1000).saturating_mul(2));
    let blocked = cx.suspend(Some(timeout), |_, reply| reply.ok());
    let begins_move = matches!(step, SlotChange::MigratingTo(_) | SlotChange::ImportingFrom(_));
    engine.cluster().ok_or(DISABLED)?.state.slot_waiters.add(blocked, begins_move);
    Ok(())
}

/// Takes a `CLUSTER SETSLOT` from a Valkey primary's stream, and ignores a request of any other form.
pub fn copy_slot_change(engine: &Engine, args: Args) {
    // Valkey passes on the time for which it waits for its replicas.
    let args = match args {
        [change @ .., option, _] if option.is("TIMEOUT") => change,
        _ => args,
    };
    if args.len() >= 4
        && let Ok((slot, step)) = slot_change(args)
        && let Some(mut cluster) = engine.cluster()
    {
        cluster.copy_slot_change(slot, step);
    }
}

fn replicate(cx: &mut Context, args: Args) -> Result {
    let has_keys = has_keys(cx);
    change(cx, |cluster| cluster.replicate(args[2], has_keys))?;
    // Naming the same primary again restarts a link that has stopped.
    if let Some(link) = cx.engine.primary_link() {
        cx.follow(link.primary);
    }
    Ok(())
}

fn failover(cx: &mut Context, args: Args) -> Result {
    let how = match args[2..] {
        [] => Failover::Coordinated,
        [how] if how.is("FORCE") => Failover::Force,
        [how] if how.is("TAKEOVER") => Failover::Takeover,
        [_] => return Err(Error::SYNTAX),
        _ => return Err(Error::bad_subcommand(args)),
    };
    change(cx, |cluster| cluster.fail_over(how))
}

fn bump_epoch(cx: &mut Context, _: Args) -> Result {
    let (is_new, epoch) = apply(cx, |cluster| Ok((cluster.bump_epoch(), cluster.me().epoch)))?;
    cx.reply.simple(format!("{} {epoch}", if is_new { "BUMPED" } else { "STILL" }));
    Ok(())
}

fn set_epoch(cx: &mut Context, args: Args) -> Result {
    let epoch = args[2].integer()?;
    let epoch = epoch.try_into().map_err(|_| Error::text(format!("ERR Invalid config epoch specified: {epoch}")))?;
    change(cx, |cluster| cluster.set_epoch(epoch))
}

fn reset(cx: &mut Context, args: Args) -> Result {
    let is_hard = match args[2..] {
        [] => false,
        [how] if how.is("HARD") || how.is("SOFT") => how.is("HARD"),
        [_] => return Err(Error::SYNTAX),
        _ => return Err(Error::bad_subcommand(args)),
    };
    // A replica that is out of touch with its primary may have the only copy.
    if cx.is_clustered && cx.engine.primary_link().is_some_and(|link| !link.is_up) {
        let kept = cx.keep_all_data("the data that CLUSTER RESET drops", Reason::Reset);
        kept.map_err(|error| Error::text(format!("ERR {error}")))?;
    }
    let has_keys = has_keys(cx);
    let mut cluster = cx.engine.cluster().ok_or(DISABLED)?;
    let was_replica = cluster.me().is(NodeFlags::REPLICA);
    cluster.reset(is_hard, has_keys)?;
    drop(cluster);
    cx.do_cluster_duties();
    if was_replica {
        cx.db.flush(|_| true, Free::InBackground);
        cx.db.log_as(&[b"FLUSHALL"]);
        cx.invalidate_everything();
    }
    change(cx, |_| Ok(()))
}

/// `DEBUG CLUSTERLINK KILL` and `DEBUG DROP-CLUSTER-PACKET-FILTER`.
pub fn debug(cx: &mut Context, args: Args) -> Result {
    let mut cluster = cx.engine.cluster().ok_or(DISABLED)?;
    match args[2..] {
        [kind] => cluster.ignore_kind(kind.integer()?.try_into().ok()),
        [verb, direction, node] if verb.is("KILL") => {
            let direction = match &*Keyword::new(direction) {
                b"TO" => Some(Direction::Outbound),
                b"FROM" => Some(Direction::Inbound),
                b"ALL" => None,
                _ => return Err(Error::quoting("ERR Unknown direction ", direction, "")),
            };
            let node = Some(cluster.named(node)?.id);
            cluster.close_links(|link| link.node == node && direction.is_none_or(|only| only == link.direction()));
        }
        _ => return Err(Error::bad_subcommand(args)),
    }
    Ok(())
}
