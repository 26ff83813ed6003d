//! Every command that Ruddle has must describe itself as it does in Redis.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use ruddle_testkit::transcript::render;
use ruddle_testkit::{Server, Value};

use crate::reference::Reference;

/// How the names of Ruddle's own commands begin, and of those that come from Valkey or redis-cell.
const NOT_IN_REDIS: [&str; 9] =
    ["cache.", "cl.", "client|capa", "commandlog", "script|show", "delifeq", "group", "id.", "lock."];

/// The elements of a `COMMAND INFO` entry, up to its subcommands.
const ELEMENTS: [&str; 9] = ["name", "arity", "flags", "first key", "last key", "step", "categories", "tips", "keys"];

pub fn run(ruddle: &Path, redis: &Reference) -> Result<()> {
    compare_servers([Server::start(ruddle, &[])?, redis.start(&[])?], &redis.lacking(ruddle)?)
}

/// Compares the tables of servers that are started with these arguments.
pub fn compare(ruddle: &Path, redis: &Path, arguments: &[&str]) -> Result<()> {
    compare_servers([Server::start(ruddle, arguments)?, Server::start(redis, arguments)?], &BTreeSet::new())
}

fn compare_servers(servers: [Server; 2], lacking: &BTreeSet<String>) -> Result<()> {
    let is_not_in_redis = |name: &str| lacking.contains(name) || NOT_IN_REDIS.iter().any(|own| name.starts_with(own));
    let mut clients = servers.each_ref().map(Server::client);
    let names = clients[0].run("COMMAND LIST");
    let names = names.as_items().context("COMMAND LIST gave no array")?;
    let mut differences = 0;
    for name in names.iter().filter_map(Value::as_str).filter(|name| !is_not_in_redis(name)) {
        let [ours, theirs] = clients.each_mut().map(|client| elements(&client.call(&["COMMAND", "INFO", name])));
        let (ours, theirs) = ours.zip(theirs).with_context(|| format!("{name} is unknown to one server"))?;
        for ((element, ours), theirs) in ELEMENTS.iter().zip(ours).zip(theirs) {
            if ours != theirs
                && !is_safer_than_in_redis(name, element)
                && !is_documented(name, element, [&ours, &theirs])
            {
                println!("{name}, {element}:\n  Ruddle {}\n  Redis  {}", render(&ours), render(&theirs));
                differences += 1;
            }
        }
    }
    println!("{} commands and subcommands, {differences} differences", names.len());
    ensure!(differences == 0, "the command tables differ");
    Ok(())
}

/// Redis puts the commands of vector sets in no category, so `-@write` lets them write, and it calls all their keys
/// written. Its `VSETATTR` ignores `maxmemory`. The transcripts say what Ruddle does in place of that.
fn is_safer_than_in_redis(name: &str, element: &str) -> bool {
    name.starts_with('V') && matches!(element, "categories" | "keys") || (name, element) == ("VSETATTR", "flags")
}

/// The differences that the manual lists for the commands of Redis's modules. Those give no speeds that fit their
/// flags, and their key specs ask for no rights.
fn is_documented(name: &str, element: &str, values: [&Value; 2]) -> bool {
    const MODULES: [&str; 7] = ["json.", "bf.", "cf.", "cms.", "topk.", "tdigest.", "ts."];
    let is_listed = match element {
        "arity" => &["bf.debug", "cf.compact", "cf.debug"][..],
        "flags" => &["cf.compact", "cms.merge"],
        "last key" => &["json.mget"],
        "categories" => &["cf.compact"],
        "keys" => &["bf.debug", "bf.scandump", "cf.debug", "cf.scandump", "cms.merge", "json.mget"],
        _ => &[],
    }
    .contains(&name);
    let [ours, theirs] = values.map(without_speeds_and_rights);
    is_listed || MODULES.iter().any(|start| name.starts_with(start)) && ours == theirs
}

fn without_speeds_and_rights(value: &Value) -> Value {
    const WORDS: [&str; 7] = ["fast", "@fast", "@slow", "access", "insert", "update", "delete"];
    let Some(items) = value.as_items() else { return value.clone() };
    let kept = items.iter().filter(|item| item.as_str().is_none_or(|word| !WORDS.contains(&word)));
    Value::Array(kept.map(without_speeds_and_rights).collect())
}

fn elements(reply: &Value) -> Option<Vec<Value>> {
    Some(reply.as_items()?.first()?.as_items()?.iter().map(without_notes).collect())
}

/// Some key specs of Redis begin with a note for people, and a flag tells the commands that it has from modules.
fn without_notes(value: &Value) -> Value {
    match value.as_items() {
        Some([key, _, rest @ ..]) if key.as_str() == Some("notes") => Value::Array(rest.to_vec()),
        Some(items) => {
            Value::Array(items.iter().filter(|&it| *it != Value::simple("module")).map(without_notes).collect())
        }
        None => value.clone(),
    }
}
