//! What starts another server starts Ruddle: each of its settings, and the files that it ships and writes.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use ruddle_testkit::transcript::render;
use ruddle_testkit::{Client, Server, Value};
use tempfile::TempDir;

use crate::programs::ALL_PEERS;

/// No pattern finds these, in the servers that have them.
const HIDDEN: &str = "aof-disable-auto-gc cluster-message-gossip-perc cluster-ping-interval \
    cluster-slot-migration-max-archived-tasks cluster-slot-migration-sync-buffer-drain-timeout debug-context \
    io-threads-always-active key-load-delay lazyexpire-nested-arbitrary-keys loading-process-events-interval-bytes \
    lua-enable-deprecated-api lua-enable-insecure-api min-io-threads-avoid-copy-reply min-string-size-avoid-copy-reply \
    min-string-size-avoid-copy-reply-threaded rdb-key-save-delay repl-rdb-channel use-exit-on-panic watchdog-period";

/// The port is chosen for each server, and only Redis 6.2 reports the other.
const NOT_COMPARED: [&str; 2] = ["port", "lua-replicate-commands"];

pub fn run(ruddle: &Path) -> Result<()> {
    for peer in ALL_PEERS {
        let count = take_over(ruddle, &peer.server()?).with_context(|| peer.title())?;
        println!("{}: {count} settings", peer.title());
    }
    Ok(())
}

fn take_over(ruddle: &Path, program: &Path) -> Result<usize> {
    let dir = TempDir::new()?;
    let start = |program, arguments: &[&str]| Server::start_in(program, dir.path(), arguments);
    // Valkey's package has no such file.
    let stock = fs::read_to_string(program.with_file_name("../etc/redis.conf")).unwrap_or_default();
    // The folder that it names need not exist.
    fs::write(dir.path().join("stock.conf"), stock.replace("\ndir ", "\n# dir "))?;
    fs::write(dir.path().join("users.acl"), "")?;
    let peer = start(program, &["stock.conf", "--dir", ".", "--pidfile", "", "--aclfile", "users.acl"])?;
    let mut client = peer.client();
    for command in [
        "ACL SETUSER most on ~* +@all -@dangerous -get",
        "ACL SETUSER few on +@read +@slow",
        "ACL SAVE",
        "CONFIG REWRITE",
    ] {
        let reply = client.run(command);
        ensure!(reply.as_error().is_none(), "{command}: {}", render(&reply));
    }
    let mut theirs = settings(&mut client, "*")?;
    for name in HIDDEN.split(' ') {
        theirs.extend(settings(&mut client, name)?);
    }
    drop(peer);
    start(ruddle, &["stock.conf"])?.client().check("ACL USERS", r#"["default", "few", "most"]"#);

    let lines: String = theirs.iter().map(|(name, value)| format!("{name} {value:?}\n")).collect();
    fs::write(dir.path().join("all.conf"), lines)?;
    let ours = start(ruddle, &["all.conf"])?;
    let mut client = ours.client();
    for pair @ (name, _) in theirs.iter().filter(|(name, _)| !NOT_COMPARED.contains(&name.as_str())) {
        let found = settings(&mut client, name)?;
        ensure!(found.contains(pair), "{pair:?} reads back as {found:?}");
    }
    Ok(theirs.len())
}

fn settings(client: &mut Client, pattern: &str) -> Result<Vec<(String, String)>> {
    let reply = client.call(&["CONFIG", "GET", pattern]);
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let (pairs, _) = reply.as_items().context("CONFIG GET failed")?.as_chunks();
    Ok(pairs.iter().map(|[name, value]| (text(name), text(value))).collect())
}
