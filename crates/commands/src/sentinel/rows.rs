//! The command table of a sentinel.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use ruddle_resp::Reply;
use ruddle_topology::sentinel::{Answer, Refusal, Sentinel};

use super::{guard, resolve};
use crate::prelude::*;
use crate::table::{Group, table};

static IS_SENTINEL: AtomicBool = AtomicBool::new(false);

/// What a sentinel has in common with a server.
const SHARED: &str = "acl auth client command hello info ping psubscribe publish punsubscribe role shutdown subscribe \
    unsubscribe";

/// Gives the whole process a sentinel's command table. It must come before any use of the table.
pub fn offer_only_its_commands() {
    IS_SENTINEL.store(true, Relaxed);
    assert!(table().command(b"sentinel").is_some(), "the command table was already in use");
}

/// The rows that this process offers, given those of a server.
pub(crate) fn offered(mut families: Vec<(Group, Vec<Spec>)>) -> Vec<(Group, Vec<Spec>)> {
    if !IS_SENTINEL.load(Relaxed) {
        return families;
    }
    for (_, rows) in &mut families {
        rows.retain(|row| SHARED.split(' ').any(|name| name == row.name));
        for row in rows {
            match row.name {
                "publish" => row.handler = publish,
                "role" => row.handler = role,
                _ => row.subcommands.retain(|subcommand| subcommand.name != "client|no-touch"),
            }
        }
    }
    families.push((Group::Sentinel, vec![container()]));
    guard::close_rows(&mut families);
    families
}

fn container() -> Spec {
    let row = |name, arity| Spec::new(name, arity, ADMIN, run);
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
        Spec::new("sentinel|monitor", 6, ADMIN, monitor).doc("2.8.4", "name host port quorum", "Watches a primary."),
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
        Spec::help("sentinel|help", "6.2.0"),
    ];
    let mut container = Spec::container("sentinel", subcommands).doc("2.8.4", "", "Watches primaries.");
    container.flags = ADMIN;
    container
}

type Outcome = std::result::Result<Answer, Refusal>;

fn answer(cx: &mut Context, command: impl FnOnce(&mut Sentinel, &mut Reply, u64) -> Outcome) -> Result {
    let input = |machine: &mut Sentinel, clock_ms| command(machine, cx.reply, clock_ms);
    match cx.engine.run_sentinel(input, |outcome| *outcome == Ok(Answer::OnceSaved)) {
        (Err(Refusal(error)), _) => Err(Error::text(error)),
        (Ok(Answer::OnceSaved), false) => Err(Error::new("ERR Failed to save config file. Check server logs.")),
        (Ok(_), _) => Ok(()),
    }
}

fn run(cx: &mut Context, args: Args) -> Result {
    let origin = guard::origin(cx);
    answer(cx, |machine, reply, clock_ms| machine.command(&args[1..], origin, reply, clock_ms))
}

/// A name that does not resolve is refused, so it is looked up first, while the sentinel goes on.
fn monitor(cx: &mut Context, args: Args) -> Result {
    let resolves_names = cx.engine.watch().state.lock().machine.resolves_names();
    if let Some(host) = str::from_utf8(args[3]).ok().filter(|host| resolves_names && host.len() < 256) {
        let ip = cx.engine.keyspace.run_blocking(|| resolve(host));
        cx.engine.tell_sentinel(|machine, clock_ms| machine.resolved(host, ip, clock_ms));
    }
    run(cx, args)
}

fn publish(cx: &mut Context, args: Args) -> Result {
    let origin = guard::origin(cx);
    answer(cx, |machine, reply, clock_ms| machine.publish(args[1], args[2], origin, reply, clock_ms))
}

fn role(cx: &mut Context, _: Args) -> Result {
    cx.reply.array(2);
    cx.reply.bulk("sentinel");
    cx.reply.bulks(cx.engine.watch().state.lock().machine.names());
    Ok(())
}
