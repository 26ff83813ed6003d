//! The command table of a sentinel.

use ruddle_engine::Family;
use ruddle_engine::server_prelude::*;
use ruddle_engine::table::Group;
use ruddle_resp::Reply;
use ruddle_topology::sentinel::{Answer, Refusal};

use crate::{Machine, Sentinel, guard, resolve};

const UNSAVED: Error = Error::of(ErrorKind::Unavailable, "ERR Failed to save config file. Check server logs.");

/// The rows of a sentinel: its own, and those that it picks from the families of a server.
pub fn family(server_families: Vec<Family>) -> Vec<Family> {
    let mut families = server_families;
    for (_, rows) in families.iter_mut().flatten() {
        *rows = rows.drain(..).filter_map(adapt).map(guard::protect).collect();
    }
    families.push(vec![(Group::new("sentinel", Acl::empty()), vec![guard::protect(container())])]);
    families
}

/// A server's row as a sentinel has it, if it does.
fn adapt(row: Row) -> Option<Row> {
    match row.name() {
        "acl" | "auth" | "command" | "hello" | "info" | "ping" | "shutdown" => Some(row),
        "subscribe" | "psubscribe" | "unsubscribe" | "punsubscribe" => Some(row),
        "client" => Some(row.without_subcommand("client|no-touch")),
        "publish" => Some(row.handled_by(publish)),
        "role" => Some(row.handled_by(role)),
        _ => None,
    }
}

fn container() -> Row {
    let row = |name, arity| Row::server(name, arity, ADMIN, run);
    let subcommands = vec![
        row("sentinel|get-master-addr-by-name", 3).doc("2.8.4", "name", "Returns the address of a primary."),
        row("sentinel|master", 3).doc("2.8.4", "name", "Describes a primary."),
        row("sentinel|masters", 2).doc("2.8.4", "", "Describes every primary that is watched."),
        row("sentinel|replicas", 3).doc("5.0.0", "name", "Describes the replicas of a primary."),
        row("sentinel|slaves", 3).doc("2.8.0", "name", "The older name of REPLICAS."),
        row("sentinel|sentinels", 3).doc("2.8.4", "name", "Describes the other sentinels of a primary."),
        row("sentinel|myid", 2).doc("6.2.0", "", "Returns the id of this sentinel."),
        row("sentinel|ckquorum", 3).doc("2.8.4", "name", "Says whether enough sentinels are up for a failover."),
        row("sentinel|info-cache", -3).doc(
            "3.2.0",
            "name ...",
            "Returns the last INFO of primaries and their replicas.",
        ),
        row("sentinel|pending-scripts", 2).doc("2.8.4", "", "Lists the scripts that run or wait."),
        Row::server("sentinel|monitor", 6, ADMIN, monitor).doc("2.8.4", "name host port quorum", "Watches a primary."),
        row("sentinel|remove", 3).doc("2.8.4", "name", "Stops watching a primary."),
        row("sentinel|set", -5).doc("2.8.4", "name <option value> ...", "Changes options of a primary."),
        row("sentinel|config", -4).doc("6.2.0", "<GET|SET> argument ...", "Reads or changes options of this sentinel."),
        row("sentinel|reset", 3).doc("2.8.4", "pattern", "Forgets the replicas and sentinels of matching primaries."),
        row("sentinel|failover", 3).doc("2.8.4", "name", "Replaces a primary without asking the other sentinels."),
        row("sentinel|flushconfig", 2).doc("2.8.4", "", "Writes the configuration file."),
        row("sentinel|is-master-down-by-addr", 6).doc(
            "2.8.4",
            "host port epoch runid",
            "Tells another sentinel whether a primary is down, and votes.",
        ),
        row("sentinel|simulate-failure", -3).doc("3.2.0", "mode ...", "Has this sentinel crash in its next failover."),
        row("sentinel|debug", -2).doc(
            "7.0.0",
            "[<period milliseconds> ...]",
            "Lists or changes the protocol's periods.",
        ),
        Row::help("sentinel|help", "6.2.0"),
    ];
    Row::server("sentinel", -2, ADMIN, run).subcommands(subcommands).doc("2.8.4", "", "Watches primaries.")
}

type Outcome = std::result::Result<Answer, Refusal>;

/// Has the state machine write the reply. One that tells of a change stands only if the file has that change.
fn answer(cx: &mut ServerContext, command: impl FnOnce(&mut Machine, &mut Reply, u64) -> Outcome) -> Result {
    let sentinel = cx.engine.service::<Sentinel>();
    let mut state = sentinel.state.lock();
    let outcome = command(&mut state.machine, cx.reply, cx.engine.uptime_ms());
    sentinel.follow_up(&mut state, outcome == Ok(Answer::OnceSaved));
    match outcome {
        Err(Refusal(error)) => Err(Error::text(error)),
        Ok(Answer::OnceSaved) if state.save_failed_at.is_some() => Err(UNSAVED),
        Ok(_) => Ok(()),
    }
}

fn run(cx: &mut ServerContext, args: Args) -> Result {
    let origin = guard::origin(cx);
    answer(cx, |machine, reply, clock_ms| machine.command(&args[1..], origin, reply, clock_ms))
}

/// A name that does not resolve is refused, so it is looked up first, while the sentinel goes on.
fn monitor(cx: &mut ServerContext, args: Args) -> Result {
    let sentinel = cx.engine.service::<Sentinel>();
    let resolves_names = sentinel.state.lock().machine.resolves_names();
    if let Some(host) = str::from_utf8(args[3]).ok().filter(|host| resolves_names && host.len() < 256) {
        let ip = cx.engine.keyspace.run_blocking(|| resolve(host));
        sentinel.tell(|machine, clock_ms| machine.resolved(host, ip, clock_ms));
    }
    run(cx, args)
}

fn publish(cx: &mut ServerContext, args: Args) -> Result {
    let origin = guard::origin(cx);
    answer(cx, |machine, reply, clock_ms| machine.publish(args[1], args[2], origin, reply, clock_ms))
}

fn role(cx: &mut ServerContext, _: Args) -> Result {
    cx.reply.array(2);
    cx.reply.bulk("sentinel");
    cx.reply.bulks(cx.engine.service::<Sentinel>().state.lock().machine.names());
    Ok(())
}
