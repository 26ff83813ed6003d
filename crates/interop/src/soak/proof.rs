//! Shows that the soak did what it claims. A load that never evicts or resyncs would pass for the wrong reason.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use ruddle_testkit::Value;

use super::run::Run;
use super::{Deployment, indexes, probes, strings, vanish};

/// The commands on data that the load leaves out.
const UNUSED: &[&str] = &["migrate", "restore-asking", "function|delete", "function|restore", "lolwut"];

/// A label, and counts of which none may be zero.
pub type Line = (&'static str, Vec<(&'static str, u64)>);

pub fn check(run: &Run, deployment: &dyn Deployment) -> Result<()> {
    let [first, ..] = deployment.nodes();
    let info = first.info()?;
    let own = |what| (what, run.total(what));
    let scripts = ["eval", "evalsha", "fcall"].map(|name| info.part(&format!("cmdstat_{name}"), "calls"));
    let deaf = info.number("client_output_buffer_limit_disconnections")?;
    let mut lines: Vec<Line> = vec![
        (
            "clients",
            vec![
                ("commands run", info.number("total_commands_processed")?),
                ("connections", info.number("total_connections_received")?),
                own(strings::CHECKED),
                own(probes::COMPRESSED),
            ],
        ),
        ("scripts", vec![("scripts", scripts.iter().sum()), own(probes::SIDE_BY_SIDE), own(probes::ATOMIC_READS)]),
        ("pushes", vec![own("messages"), own("invalidations"), own("monitored commands")]),
        (
            "keys",
            vec![
                own("keys compared"),
                ("evictions", info.number("evicted_keys")?),
                ("expired keys", info.number("expired_keys")?),
                ("expired fields", info.number("expired_subkeys")?),
            ],
        ),
        ("search", vec![own(indexes::COMPARED), own(probes::READ_CURSORS), own(probes::ABANDONED_CURSORS)]),
        ("vanished", vanish::ways().map(own).chain([("dropped for not reading", deaf)]).collect()),
    ];
    lines.extend(deployment.events(run)?);
    let (mut table, mut missing) = (format!("{}, in all:", run.name), Vec::new());
    for (label, line) in &lines {
        let parts: Vec<_> = line.iter().map(|(what, count)| format!("{count} {what}")).collect();
        table += &format!("\n  {label:<10}{}", parts.join(", "));
        missing.extend(line.iter().filter(|(_, count)| *count == 0).map(|(what, _)| what.to_string()));
    }
    let mut succeeded = BTreeSet::new();
    for category in ["read", "write", "scripting"] {
        let names = first.ask(&format!("COMMAND LIST FILTERBY ACLCAT {category}"))?;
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
    println!("{table}\n  {:<10}{} different commands on data succeeded", "families", succeeded.len());
    ensure!(missing.is_empty(), "it had no {}", missing.join(", "));
    Ok(())
}
