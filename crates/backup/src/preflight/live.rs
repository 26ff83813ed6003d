//! Asking a running server. Every command here only reads.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, Result, anyhow};
use ruddle_config::Settings;
use ruddle_persist::rdb::Payload;
use ruddle_persist::{Input, Problem};
use ruddle_resp::value::Value;
use ruddle_tools::client::{Client, error_text, info_field, key_count, succeeded};
use ruddle_tools::say;
use ruddle_tools::snapshot::Download;

use super::files::{examine_snapshot, read_options};
use super::findings::Topic;
use super::judge::Judge;
use crate::progress::{Unit, watch};

/// A value of these types always comes along.
const PLAIN_TYPES: [&str; 7] = ["string", "list", "hash", "set", "zset", "stream", "none"];

/// Settings that name things on the old machine, or that are meant for one only.
const LOCAL_SETTINGS: [&str; 3] = ["dir", "replicaof", "slaveof"];

type Check = fn(&mut Judge, &mut Client) -> Result<()>;

pub fn examine(judge: &mut Judge, client: &mut Client, reads_snapshot: bool) -> Result<()> {
    let info = client.call_for_text(&["INFO"]).context("INFO failed")?;
    let version = ["ruddle_version", "valkey_version", "redis_version"].iter().find_map(|name| info_field(&info, name));
    say!(
        "Reading a server of version {}, with {}",
        version.unwrap_or("unknown").escape_debug(),
        crate::count(key_count(&info), "key")
    );
    if info_field(&info, "cluster_enabled") == Some("1") {
        judge.findings.add(Topic::Note, "This is one node of a cluster. Run this on each primary");
    }
    let mut checks: Vec<(&str, Check)> = vec![("settings", settings), ("users", users), ("commands in use", commands)];
    let has_modules = modules(judge, client);
    if reads_snapshot {
        checks.push(("the snapshot", snapshot));
    } else {
        checks.extend([("functions", functions as Check), ("search indexes", indexes)]);
        checks.extend(has_modules.then_some(("the types of keys", keys as Check)));
    }
    for (what, check) in checks {
        if let Err(error) = check(judge, client) {
            judge.findings.add(Topic::Unchecked, format!("{what}: {error:#}"));
        }
    }
    Ok(())
}

fn items(reply: &Value) -> Result<&[Value]> {
    reply.as_items().context("the reply is not a list")
}

/// A map, as RESP2 has it.
fn pairs(reply: &Value) -> impl Iterator<Item = (&[u8], &Value)> {
    let (pairs, _) = reply.as_items().unwrap_or_default().as_chunks();
    pairs.iter().filter_map(|[name, value]| Some((name.as_bytes()?, value)))
}

fn field<'a>(reply: &'a Value, wanted: &str) -> Option<&'a [u8]> {
    pairs(reply).find(|(name, _)| *name == wanted.as_bytes())?.1.as_bytes()
}

/// Gives nothing if the server is too old for the command, or lacks its module.
fn call_if_known(client: &mut Client, command: &[&str]) -> Result<Option<Value>> {
    client.send(command)?;
    let reply = client.receive()?;
    let is_unknown = error_text(&reply).is_some_and(|text| text.starts_with("ERR unknown command"));
    if is_unknown { Ok(None) } else { succeeded(reply).map(Some) }
}

/// Returns whether the server may have any.
fn modules(judge: &mut Judge, client: &mut Client) -> bool {
    let reply = match client.call(&["MODULE", "LIST"]) {
        Ok(reply) => reply,
        Err(error) => {
            judge.findings.add(Topic::Unchecked, format!("modules: {error:#}"));
            return true;
        }
    };
    let names = reply.as_items().unwrap_or_default().iter().filter_map(|module| field(module, "name"));
    // Valkey lists its Lua engine as a module.
    let names = Vec::from_iter(names.map(String::from_utf8_lossy).filter(|name| name != "lua"));
    for name in &names {
        let is_built_in = judge.table().modules().iter().any(|module| module.name().eq_ignore_ascii_case(name));
        if !is_built_in && name != "json" {
            judge.findings.add(Topic::Module, format!("Ruddle does not have {name}, and loads no modules"));
        }
    }
    !names.is_empty()
}

fn settings(judge: &mut Judge, client: &mut Client) -> Result<()> {
    let (reply, defaults) = (client.call(&["CONFIG", "GET", "*"])?, Settings::default());
    for (name, value) in pairs(&reply).filter(|(name, _)| LOCAL_SETTINGS.iter().all(|it| it.as_bytes() != *name)) {
        if let Some(value) = value.as_bytes().filter(|value| !value.is_empty()) {
            judge.setting(name, value, &defaults);
        }
    }
    Ok(())
}

fn users(judge: &mut Judge, client: &mut Client) -> Result<()> {
    let (reply, defaults) = (client.call(&["ACL", "LIST"])?, Settings::default());
    for line in items(&reply)?.iter().filter_map(Value::as_bytes) {
        judge.user(&String::from_utf8_lossy(line), &defaults);
    }
    Ok(())
}

fn commands(judge: &mut Judge, client: &mut Client) -> Result<()> {
    let text = client.call_for_text(&["INFO", "commandstats"])?;
    for (name, figures) in text.lines().filter_map(|line| line.strip_prefix("cmdstat_")?.split_once(":calls=")) {
        let calls = figures.split(',').next().and_then(|calls| calls.parse().ok()).unwrap_or(0);
        if calls > 0 && judge.table().find(&Vec::from_iter(name.split('|').map(str::as_bytes))).is_none() {
            judge.missing_command(&name.replace('|', " "), calls);
        }
    }
    Ok(())
}

fn functions(judge: &mut Judge, client: &mut Client) -> Result<()> {
    let Some(reply) = call_if_known(client, &["FUNCTION", "LIST", "WITHCODE"])? else { return Ok(()) };
    for library in items(&reply)? {
        judge.library(field(library, "library_code").context("a library comes without its code")?.to_vec());
    }
    Ok(())
}

fn indexes(judge: &mut Judge, client: &mut Client) -> Result<()> {
    let Some(reply) = call_if_known(client, &["FT._LIST"])? else { return Ok(()) };
    for name in items(&reply)?.iter().filter_map(Value::as_bytes) {
        let text = format!(
            "the search index {}: only a snapshot has its definition. Add --snapshot",
            ruddle_text::quote(name)
        );
        judge.findings.add(Topic::Unchecked, text);
    }
    Ok(())
}

fn keys(judge: &mut Judge, client: &mut Client) -> Result<()> {
    let (info, seen) = (client.call_for_text(&["INFO", "keyspace"])?, AtomicU64::new(0));
    let dbs = info.lines().filter_map(|line| Some(line.strip_prefix("db")?.split_once(':')?.0));
    let scan = || {
        for db in dbs {
            if db != "0" {
                client.call(&["SELECT", db])?;
            }
            scan_database(judge, client, &seen)?;
        }
        Ok(())
    };
    watch("Scanning", (Unit::Keys, Some(key_count(&info))), || seen.load(Relaxed), scan)
}

fn scan_database(judge: &mut Judge, client: &mut Client, seen: &AtomicU64) -> Result<()> {
    let (mut cursor, options) = ("0".to_owned(), read_options());
    loop {
        let reply = client.call(&["SCAN", &cursor, "COUNT", "1000"])?;
        let [next, keys] = items(&reply)? else { return Err(anyhow!("SCAN has answered in an unknown form")) };
        let keys = Vec::from_iter(items(keys)?.iter().filter_map(Value::as_bytes));
        let types = client.pipeline(&Vec::from_iter(keys.iter().map(|&key| vec![b"TYPE", key])))?;
        for (&key, kind) in keys.iter().zip(types) {
            if succeeded(kind)?.as_str().is_some_and(|kind| PLAIN_TYPES.contains(&kind)) {
                continue;
            }
            let dump = client.call(&[b"DUMP", key])?;
            let Some(bytes) = dump.as_bytes() else { continue };
            let payload = Payload::verify(bytes).ok_or(Problem::Unsupported("a value in a later format".into()));
            if let Err(problem) = payload.and_then(|it| it.entry(key, &options.limits, options.extensions)) {
                judge.unreadable_key(key, &problem);
            }
        }
        seen.fetch_add(keys.len() as u64, Relaxed);
        cursor = next.as_str().context("SCAN has given no cursor")?.to_owned();
        if cursor == "0" {
            return Ok(());
        }
    }
}

fn snapshot(judge: &mut Judge, client: &mut Client) -> Result<()> {
    let _waiting = ruddle_tools::progress::spinner("Reading the server's snapshot".into());
    let mut download = Download::begin(client)?;
    match examine_snapshot(judge, &mut Input::from_stream(&mut download)) {
        Err(damage) if matches!(damage.problem, Problem::Io(_)) => return Err(damage.into()),
        Err(damage) => {
            judge.findings.add(Topic::Data, format!("the snapshot {damage}. What follows cannot be looked at"))
        }
        Ok(()) => {}
    }
    Ok(())
}
