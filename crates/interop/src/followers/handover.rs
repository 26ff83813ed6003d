//! The ways of moving data to a peer besides following: files, payloads and trading roles.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use ruddle_testkit::dataset::{self, COMMON, DISPUTED_SIZE, EXPIRING_FIELDS};
use ruddle_testkit::{Server, Value};
use tempfile::TempDir;

use super::{Options, common_without_functions, compare, point_at, reads_disputed_size, run_round, start_primary};
use crate::differential::random_rounds;
use crate::programs::{Peer, REDIS, REDIS_6_2, REDIS_7_4, VALKEY};
use crate::replication::{await_step, count};

fn has_expiring_fields(peer: Peer) -> bool {
    [REDIS_7_4, REDIS, VALKEY].contains(&peer)
}

fn known_data(peer: Peer) -> String {
    let common = if peer == REDIS_6_2 { common_without_functions() } else { COMMON.into() };
    [common.as_str(), DISPUTED_SIZE, if has_expiring_fields(peer) { EXPIRING_FIELDS } else { "" }].join("\n")
}

pub fn files_and_keys(options: &Options, ruddle: &Path, peer: Peer) -> Result<()> {
    let source = Server::start(ruddle, &[])?;
    let mut client = source.client();

    // All but what later releases note about streams needs no setting.
    let plain = common_without_functions().lines().filter(|line| !line.starts_with('X')).collect::<Vec<_>>().join("\n");
    dataset::fill(&mut client, &format!("{plain}\nXADD log 1-1 f v\nXADD log 1-2 f v"));
    compare(ruddle, &source, peer, &open_file(&source, peer)?.0).context("from a file")?;
    let target = Server::start(peer.server()?, &[])?;
    for key in client.run("KEYS *").as_items().context("KEYS failed")?.iter().filter_map(Value::as_bytes) {
        let payload = client.call(&[b"DUMP", key]);
        let reply = target.client().call(&[b"RESTORE", key, b"0", payload.as_bytes().context("DUMP failed")?]);
        ensure!(reply == Value::simple("OK"), "RESTORE of {} answered {reply:?}", key.escape_ascii());
    }

    let dialect = match peer {
        REDIS => "redis".into(),
        VALKEY => "valkey".into(),
        older => older.title().to_lowercase().replace(' ', "-"),
    };
    let hand_over = || {
        source.client().check(&format!("CONFIG SET rdb-dialect {dialect}"), "+OK");
        let (reader, _dir) = open_file(&source, peer)?;
        compare(ruddle, &source, peer, &reader).context("from a file in its dialect")?;
        source.client().check("CONFIG SET rdb-dialect redis", "+OK");
        migrate_all(&source, &reader)?;
        reads_disputed_size(&source, &reader)?;
        compare(ruddle, &source, peer, &reader).context("by MIGRATE")
    };
    dataset::fill(&mut client, &format!("FLUSHALL\n{}", known_data(peer)));
    hand_over().context("with the fixed data")?;
    for (round, requests) in random_rounds(options.seed, &[&target])?.take(options.rounds.div_ceil(6)).enumerate() {
        run_round(&source, &requests, has_expiring_fields(peer));
        hand_over().with_context(|| format!("in round {round} of seed {}", options.seed))?;
    }
    Ok(())
}

/// Returns the server, and the folder that it runs in.
fn open_file(source: &Server, peer: Peer) -> Result<(Server, TempDir)> {
    source.client().check("SAVE", "+OK");
    let dir = TempDir::new()?;
    fs::copy(source.dir().join("dump.rdb"), dir.path().join("dump.rdb"))?;
    Ok((Server::start_in(peer.server()?, dir.path(), &[])?, dir))
}

/// `MIGRATE` gives a deadline as the time that is left, so each is set again afterwards.
fn migrate_all(source: &Server, target: &Server) -> Result<()> {
    let (mut from, mut to, port) = (source.client(), target.client(), target.port().to_string());
    to.check("FLUSHALL", "+OK");
    for db in (0..16).map(|db: u8| db.to_string()) {
        from.call(&["SELECT", &db]);
        to.call(&["SELECT", &db]);
        let keys = from.run("KEYS *");
        let keys: Vec<_> = keys.as_items().context("KEYS failed")?.iter().filter_map(Value::as_bytes).collect();
        let start = ["MIGRATE", "127.0.0.1", &port, "", &db, "20000", "COPY", "KEYS"].map(str::as_bytes);
        let reply = from.call(&[&start[..], &keys].concat());
        ensure!(keys.is_empty() || reply == Value::simple("OK"), "MIGRATE answered {reply:?}");
        for key in keys {
            if let Value::Integer(deadline @ 0..) = from.call(&[b"PEXPIRETIME", key]) {
                ensure!(to.call(&[b"PTTL", key]).as_integer() > Some(0), "{} lost its deadline", key.escape_ascii());
                to.call(&[b"PEXPIREAT", key, deadline.to_string().as_bytes()]);
            }
        }
    }
    Ok(())
}

/// The way of docs/migrating.md: Ruddle follows the peer, takes over, and hands back.
pub fn there_and_back(ruddle: &Path, peer: Peer) -> Result<()> {
    let (old, new) = (Server::start(peer.server()?, &["--repl-diskless-sync-delay", "0"])?, start_primary(ruddle)?);
    dataset::fill(&mut old.client(), &known_data(peer));
    point_at(&new, &old);
    for (from, to) in [(&old, &new), (&new, &old)] {
        dataset::fill(&mut from.client(), "XADD stream * a 7\nXREADGROUP GROUP readers ann STREAMS stream >");
        await_step(from, to)?;
        from.client().check_eventually("WAIT 1 100", "1");
        from.client().check(&format!("FAILOVER TO 127.0.0.1 {}", to.port()), "+OK");
        to.client().check_eventually("INCR moves", "1..");
        await_step(to, from)?;
    }
    ensure!(count(&new, "sync_full")? == 0 && count(&old, "sync_full")? == 1, "a move took a full sync");
    ensure!(count(&old, "unexpected_error_replies")? == 0, "a command failed:\n{}", old.log());
    compare(ruddle, &new, peer, &old).context("after moving in and back")
}
