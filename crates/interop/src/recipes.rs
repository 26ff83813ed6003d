//! What our own commands leave behind must suit Redis and Valkey, as replicas and as readers of our files.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use ruddle_testkit::Server;
use ruddle_testkit::dataset::{self, Contents, OWN_FILTER, RECIPES};
use ruddle_testkit::transcript::{self, Target};
use tempfile::TempDir;

use crate::programs::{self, REDIS, VALKEY, output};

pub fn run(ruddle: &Path) -> Result<()> {
    for peer in [REDIS.server()?, VALKEY.server()?] {
        peer_follows_and_loads(ruddle, &peer).with_context(|| peer.display().to_string())?;
        println!("{} follows our commands and loads their files", peer.display());
    }
    filters_are_refused_by_name(ruddle)?;
    plain_examples_run_on_redis()
}

fn ensure_same(expected: &Contents, server: &Server, what: &str) -> Result<()> {
    expected.difference(&Contents::of(server.client())).map_or(Ok(()), |difference| bail!("{what}: {difference}"))
}

fn peer_follows_and_loads(ruddle: &Path, peer: &Path) -> Result<()> {
    let home = TempDir::new()?;
    let primary = Server::start_in(ruddle, home.path(), &["--appendonly", "yes", "--repl-diskless-sync-delay", "0"])?;
    let replica = Server::start(peer, &["--replicaof", "127.0.0.1", &primary.port().to_string()])?;
    replica.client().check_eventually("INFO replication", r#"like "*master_link_status:up*""#);

    let (mut client, mut keeper) = (primary.client(), primary.client());
    dataset::fill(&mut client, RECIPES);
    // A renewal is written by no request.
    keeper.check("LOCK.ACQUIRE lock:kept ann 900000 KEEPALIVE", "1..");
    keeper.check("LOCK.RENEW lock:kept ann 6000", "1");
    client.check_eventually("PTTL lock:kept", "7000..");
    client.check("INCR last", "1");
    replica.client().check_eventually("GET last", r#""1""#);
    let expected = Contents::of(primary.client());
    ensure_same(&expected, &replica, "the replica")?;
    let errors = replica.client().info("unexpected_error_replies");
    ensure!(errors.as_deref() == Some("0"), "the replica did not understand the stream:\n{}", replica.log());

    client.check("SAVE", "+OK");
    drop((replica, primary));
    ensure_same(&expected, &Server::start_in(peer, home.path(), &[])?, "the RDB file")?;
    ensure_same(&expected, &Server::start_in(peer, home.path(), &["--appendonly", "yes"])?, "the AOF")
}

/// A file with a `ruddle-bf` filter is well formed to Redis, which still must not load it as if it were its own.
fn filters_are_refused_by_name(ruddle: &Path) -> Result<()> {
    let server = Server::start(ruddle, &[])?;
    dataset::fill(&mut server.client(), &format!("{OWN_FILTER}\nBF.MADD filter ${{1..100: $i}}\nSET plain v\nSAVE"));
    let report = output(Command::new(REDIS.program("check-rdb")?).arg(server.dir().join("dump.rdb")))?;
    ensure!(report.contains("2 keys read"), "redis-check-rdb printed:\n{report}");
    for peer in [REDIS.server()?, VALKEY.server()?] {
        let refusal = Server::start_in(&peer, server.dir(), &[]).err().context("a peer has loaded a filter")?;
        ensure!(refusal.to_string().contains("ruddle-bf"), "{refusal}");
    }
    Ok(())
}

fn plain_examples_run_on_redis() -> Result<()> {
    let (folder, page) = (TempDir::new()?, fs::read_to_string(programs::repository().join("docs/recipes.md"))?);
    let file = folder.path().join("recipes.md");
    fs::write(&file, transcript::from_markdown(&page))?;
    crate::conclude(&transcript::replay(&[file], Target::Redis(&REDIS.server()?)))
}
