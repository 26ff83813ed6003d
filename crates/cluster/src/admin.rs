//! The subcommands of `CLUSTER` that change the cluster.

use std::time::Duration;

use ruddle_config::SaveBehavior;
use ruddle_engine::args::Keyword;
use ruddle_engine::server_prelude::*;
use ruddle_keyspace::Free;
use ruddle_persist::side::Reason;
use ruddle_resp::Slot;
use ruddle_topology::cluster::{
    Address, Cluster as Machine, Direction, Failover, Flags as NodeFlags, Refusal, SlotChange,
};

use crate::keys::slot_argument;
use crate::{Cluster, DISABLED, refused};

pub fn subcommands() -> Vec<Row> {
    let flags = ADMIN | STALE | NO_ASYNC_LOADING;
    let row = |name, arity, handler| Row::server(name, arity, flags | GLOBAL_LOCK, handler);
    vec![
        row("cluster|meet", -4, meet).doc("3.0.0", "ip port [cluster-bus-port]", "Joins another node's cluster."),
        row("cluster|forget", 3, |cx, args| change(cx, |machine| machine.forget(args[2]))).doc(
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
        Row::server("cluster|setslot", -4, flags | GLOBAL_LOCK | STEERS_STREAM, set_slot).doc(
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
        Row::server("cluster|reset", -2, ADMIN | NOSCRIPT | STALE | GLOBAL_LOCK, reset).doc(
            "3.0.0",
            "[<HARD|SOFT>]",
            "Leaves the cluster. A replica loses its data.",
        ),
        Row::server("cluster|saveconfig", 2, flags, save_config).doc("3.0.0", "", "Writes nodes.conf."),
    ]
}

/// Makes a change, puts it into force and saves it. A command that looks at keys holds their shards until then.
fn apply<T>(cx: &mut ServerContext, edit: impl FnOnce(&mut Machine) -> std::result::Result<T, Refusal>) -> Result<T> {
    let cluster = cx.engine.service::<Cluster>();
    let outcome = edit(&mut cluster.lock()).map_err(refused)?;
    cluster.do_duties(cx);
    if cx.origin == Origin::Client {
        // Keys are served while the disk syncs.
        cx.commit();
    }
    match save(cx, false) {
        Err(error) if cx.settings.cluster_config_save_behavior == SaveBehavior::Sync => Err(error),
        _ => Ok(outcome),
    }
}

fn change(cx: &mut ServerContext, edit: impl FnOnce(&mut Machine) -> std::result::Result<(), Refusal>) -> Result {
    apply(cx, edit)?;
    cx.reply.ok();
    Ok(())
}

fn save(cx: &ServerContext, in_any_case: bool) -> Result {
    let saved = cx.engine.keyspace.run_blocking(|| cx.engine.service::<Cluster>().save(in_any_case));
    saved.map_err(|error| {
        Error::text(format!("ERR error saving the cluster node config: {error}")).with_kind(ErrorKind::Unavailable)
    })
}

fn save_config(cx: &mut ServerContext, _: Args) -> Result {
    save(cx, true)?;
    cx.reply.ok();
    Ok(())
}

fn has_keys(cx: &mut ServerContext) -> bool {
    cx.db.lock_all();
    cx.db.key_count() > 0
}

fn meet(cx: &mut ServerContext, args: Args) -> Result {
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
    change(cx, |machine| {
        machine.meet(ip, port, bus_port);
        Ok(())
    })
}

fn singles(args: Args) -> Result<Vec<[Slot; 2]>> {
    args[2..].iter().map(|arg| Ok([slot_argument(arg)?; 2])).collect()
}

fn ranges(args: Args) -> Result<Vec<[Slot; 2]>> {
    let (pairs, []) = args[2..].as_chunks() else {
        return Err(Error::wrong_arity(&format!("cluster|{}", String::from_utf8_lossy(args[1]).to_lowercase())));
    };
    let range = |&[first, last]: &[&[u8]; 2]| match [slot_argument(first)?, slot_argument(last)?] {
        [first, last] if first > last => {
            Err(Error::text(format!("ERR start slot number {first} is greater than end slot number {last}")))
        }
        range => Ok(range),
    };
    pairs.iter().map(range).collect()
}

fn assign(cx: &mut ServerContext, ranges: Vec<[Slot; 2]>, to_myself: bool) -> Result {
    let slots = ranges.iter().flat_map(|[first, last]| first.index()..=last.index()).filter_map(Slot::new);
    change(cx, |machine| if to_myself { machine.add_slots(slots) } else { machine.delete_slots(slots) })
}

fn flush_slots(cx: &mut ServerContext, _: Args) -> Result {
    if has_keys(cx) {
        return Err(Error::new("ERR DB must be empty to perform CLUSTER FLUSHSLOTS."));
    }
    change(cx, |machine| {
        machine.flush_slots();
        Ok(())
    })
}

fn slot_change(args: Args<'_>) -> Result<(Slot, SlotChange<'_>)> {
    let slot = slot_argument(args[2])?;
    let step = match (&*Keyword::new(args[3]), &args[4..]) {
        (b"MIGRATING", [node]) => SlotChange::MigratingTo(node),
        (b"IMPORTING", [node]) => SlotChange::ImportingFrom(node),
        (b"NODE", [node]) => SlotChange::Owner(node),
        (b"STABLE", []) => SlotChange::Stable,
        _ => return Err(Error::new("ERR Invalid CLUSTER SETSLOT action or number of arguments. Try CLUSTER HELP")),
    };
    Ok((slot, step))
}

fn set_slot(cx: &mut ServerContext, args: Args) -> Result {
    let cluster = cx.engine.service::<Cluster>();
    cluster.lock().check_may_set_slots().map_err(refused)?;
    let (slot, step) = slot_change(args)?;
    let has_keys = cx.db.slot_len(slot) > 0;
    apply(cx, |machine| machine.set_slot(slot, step, has_keys))?;
    if cx.origin != Origin::Client || cluster.lock().replicas_know_moves() {
        cx.reply.ok();
        return Ok(());
    }
    // By then a replica that does not answer is suspected, and hears of the move when it is back.
    let timeout = Duration::from_millis(cx.settings.cluster_node_timeout.max(1000).saturating_mul(2));
    let blocked = cx.suspend(Some(timeout), |reply| reply.ok());
    let begins_move = matches!(step, SlotChange::MigratingTo(_) | SlotChange::ImportingFrom(_));
    cluster.lock().state.slot_waiters.add(blocked, begins_move);
    Ok(())
}

/// Takes a `CLUSTER SETSLOT` from a Valkey primary's stream, and ignores a request of any other form.
pub fn copy_slot_change(cluster: &Cluster, args: Args) {
    // Valkey passes on the time for which it waits for its replicas.
    let args = match args {
        [change @ .., option, _] if option.is("TIMEOUT") => change,
        _ => args,
    };
    if args.len() >= 4
        && let Ok((slot, step)) = slot_change(args)
    {
        cluster.lock().copy_slot_change(slot, step);
    }
}

fn replicate(cx: &mut ServerContext, args: Args) -> Result {
    let has_keys = has_keys(cx);
    change(cx, |machine| machine.replicate(args[2], has_keys))?;
    // Naming the same primary again restarts a link that has stopped.
    let replication = &cx.engine.service::<Cluster>().replication;
    if let Some(link) = replication.primary_link() {
        replication.follow(cx, link.primary);
    }
    Ok(())
}

fn failover(cx: &mut ServerContext, args: Args) -> Result {
    let how = match args[2..] {
        [] => Failover::Coordinated,
        [how] if how.is("FORCE") => Failover::Force,
        [how] if how.is("TAKEOVER") => Failover::Takeover,
        [_] => return Err(Error::SYNTAX),
        _ => return Err(Error::bad_subcommand(args)),
    };
    change(cx, |machine| machine.fail_over(how))
}

fn bump_epoch(cx: &mut ServerContext, _: Args) -> Result {
    let (is_new, epoch) = apply(cx, |machine| Ok((machine.bump_epoch(), machine.me().epoch)))?;
    cx.reply.simple(format!("{} {epoch}", if is_new { "BUMPED" } else { "STILL" }));
    Ok(())
}

fn set_epoch(cx: &mut ServerContext, args: Args) -> Result {
    let epoch = args[2].integer()?;
    let epoch = epoch.try_into().map_err(|_| Error::text(format!("ERR Invalid config epoch specified: {epoch}")))?;
    change(cx, |machine| machine.set_epoch(epoch))
}

fn reset(cx: &mut ServerContext, args: Args) -> Result {
    let is_hard = match args[2..] {
        [] => false,
        [how] if how.is("HARD") || how.is("SOFT") => how.is("HARD"),
        [_] => return Err(Error::SYNTAX),
        _ => return Err(Error::bad_subcommand(args)),
    };
    let cluster = cx.engine.service::<Cluster>();
    // A replica that is out of touch with its primary may have the only copy.
    if cluster.replication.primary_link().is_some_and(|link| !link.is_up) {
        let kept = cluster.durability.keep_all_data(cx, "the data that CLUSTER RESET drops", Reason::Reset);
        kept.map_err(|error| Error::text(format!("ERR {error}")).with_kind(ErrorKind::Unavailable))?;
    }
    let has_keys = has_keys(cx);
    let mut member = cluster.lock();
    let was_replica = member.me().is(NodeFlags::REPLICA);
    member.reset(is_hard, has_keys).map_err(refused)?;
    drop(member);
    cluster.do_duties(cx);
    if was_replica {
        cx.db.flush(None, Free::InBackground);
        cx.db.log_as(&[b"FLUSHALL"]);
    }
    change(cx, |_| Ok(()))
}

/// `DEBUG CLUSTERLINK KILL` and `DEBUG DROP-CLUSTER-PACKET-FILTER`.
pub fn debug(cx: &mut ServerContext, args: Args) -> Result {
    let cluster = cx.engine.find_service::<Cluster>().ok_or(DISABLED)?;
    let mut member = cluster.lock();
    match args[2..] {
        [kind] => member.ignore_kind(kind.integer()?.try_into().ok()),
        [verb, direction, node] if verb.is("KILL") => {
            let direction = match &*Keyword::new(direction) {
                b"TO" => Some(Direction::Outbound),
                b"FROM" => Some(Direction::Inbound),
                b"ALL" => None,
                _ => return Err(Error::quoting("ERR Unknown direction ", direction, "")),
            };
            let node = Some(member.named(node).map_err(refused)?.id);
            member.close_links(|link| link.node == node && direction.is_none_or(|only| only == link.direction()));
        }
        _ => return Err(Error::bad_subcommand(args)),
    }
    Ok(())
}
