//! Shows that the soak did what it claims. A load that never evicts or resyncs would pass for the wrong reason.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use ruddle_testkit::Value;

use super::node::Nodes;
use super::run::Run;
use super::{strings, vanish};

/// The commands on data that the load leaves out.
const UNUSED: &[&str] = &["migrate", "restore-asking", "function|delete", "function|restore", "lolwut"];

pub fn check(run: &Run, nodes: &Nodes) -> Result<()> {
    let info = nodes.primary.info()?;
    let own = |what| (what, run.total(what));
    let rewrites = info.number("aof_rewrites")?;
    let deaf = info.number("client_output_buffer_limit_disconnections")?;
    let lines = [
        vec![
            ("commands run", info.number("total_commands_processed")?),
            (
                "scripts",
                ["eval", "evalsha", "fcall"].map(|name| info.part(&format!("cmdstat_{name}"), "calls")).iter().sum(),
            ),
            ("connections", info.number("total_connections_received")?),
            own(strings::CHECKED),
        ],
        vec![own("messages"), own("invalidations"), own("monitored commands")],
        vec![
            own("keys compared"),
            ("evictions", info.number("evicted_keys")?),
            ("expired keys", info.number("expired_keys")?),
            ("expired fields", info.number("expired_subkeys")?),
        ],
        vec![
            ("AOF rewrites", rewrites),
            own("rewrites asked for"),
            ("or more automatic", rewrites.saturating_sub(run.total("rewrites asked for"))),
            ("saves", info.number("rdb_saves")?),
        ],
        vec![
            ("cuts of the link", run.total("cuts")),
            ("partial resyncs", info.number("sync_partial_ok")?),
            // Each replica began with one.
            ("full resyncs", info.number("sync_full")?.saturating_sub(2)),
        ],
        vanish::ways().map(own).chain([("dropped for not reading", deaf)]).collect(),
    ];
    for (label, line) in ["clients", "pushes", "keys", "files", "replica", "vanished"].iter().zip(&lines) {
        let parts: Vec<_> = line.iter().map(|(what, count)| format!("{count} {what}")).collect();
        println!("{label:<10}{}", parts.join(", "));
    }
    let mut missing: Vec<_> =
        lines.iter().flatten().filter(|(_, count)| *count == 0).map(|it| it.0.to_owned()).collect();
    let mut succeeded = BTreeSet::new();
    for category in ["read", "write", "scripting"] {
        let names = nodes.primary.ask(&format!("COMMAND LIST FILTERBY ACLCAT {category}"))?;
        for name in names.as_items().context("COMMAND LIST gives a list")?.iter().filter_map(Value::as_str) {
            let count = |what| info.part(&format!("cmdstat_{name}"), what);
            let is_on_data = !name.ends_with("|help") && (category != "scripting" || !name.contains('|'));
            if count("calls") > count("failed_calls") {
                succeeded.insert(name.to_owned());
            } else if is_on_data && !UNUSED.contains(&name) {
                missing.push(format!("successful {name}"));
            }
        }
    }
    println!("{:<10}{} different commands on data succeeded", "families", succeeded.len());
    ensure!(missing.is_empty(), "it had no {}", missing.join(", "));
    let syncs = nodes.steady.server.log().matches("Full resync from master").count();
    ensure!(syncs == 1, "the steady replica had {syncs} full syncs, which could hide a drift");
    Ok(())
}
