//! Ruddle follows Redis and Valkey, and they follow Ruddle.
//!
//! Each pairing goes through a full sync of every type, rounds of random commands, a broken link, and a `FAILOVER`
//! that turns it round. That is also the way of docs/migrating.md.

use std::convert::identity;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::Parser;
use ruddle_testkit::dataset::{self, COMMON, Contents, EXPIRING_FIELDS, NEW_STREAMS};
use ruddle_testkit::{Server, poll};

use crate::differential::random_rounds;
use crate::peer_support::{fails_in_part, is_only_for_redis_8};
use crate::programs::{REDIS, VALKEY, output};
use crate::reference::Reference;

const SETTINGS: &str = "--repl-diskless-sync-delay 0 --repl-backlog-size 16mb --appendonly yes --appendfsync everysec";

/// A peer ignores an error in the stream, unless it is told not to.
const STRICT: &str = "--propagation-error-behavior panic";

#[derive(Parser)]
pub struct Options {
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// How many rounds of a thousand random commands each pairing gets
    #[arg(long, default_value_t = 5)]
    rounds: usize,
}

impl Default for Options {
    fn default() -> Self {
        Self::parse_from(["replication"])
    }
}

/// Its name, its path and its own arguments.
type Program<'a> = (&'a str, &'a Path, &'a [&'a str]);

pub fn run(options: &Options, ruddle: &Path, reference: &Reference) -> Result<()> {
    reference.lacking(ruddle)?;
    let (valkey, arguments) = (VALKEY.server()?, reference.arguments());
    let [ruddle, redis, valkey]: [Program; 3] =
        [("Ruddle", ruddle, &[]), ("Redis", &reference.program, &arguments), ("Valkey", &valkey, &[])];
    for (primary, replica) in [(redis, ruddle), (ruddle, redis), (valkey, ruddle), (ruddle, valkey)] {
        let context = || format!("{} as the replica of {}, seed {}", replica.0, primary.0, options.seed);
        pair(options, primary, replica).with_context(context)?;
        println!("{} follows {}, and they trade roles", replica.0, primary.0);
    }
    download(ruddle, redis)
}

fn start((_, path, own): Program<'_>) -> Result<Server> {
    Ok(Server::start(path, &format!("{SETTINGS} {STRICT}").split(' ').chain(own.iter().copied()).collect::<Vec<_>>())?)
}

fn pair(options: &Options, first: Program<'_>, second: Program<'_>) -> Result<()> {
    let (primary, replica) = (start(first)?, start(second)?);
    let has_valkey = [first.0, second.0].contains(&"Valkey");
    let mut scripts = vec![COMMON, EXPIRING_FIELDS];
    scripts.extend((!has_valkey).then_some(NEW_STREAMS));
    scripts.extend(dataset::types_known_to(&[&primary, &replica]));
    let fill = |server: &Server| scripts.iter().for_each(|script| dataset::fill(&mut server.client(), script));
    let follow = format!("REPLICAOF 127.0.0.1 {}", primary.port());
    fill(&primary);
    for diskless in ["no", "yes"] {
        primary.client().check(&format!("CONFIG SET repl-diskless-sync {diskless}"), "+OK");
        dataset::fill(&mut replica.client(), &format!("REPLICAOF NO ONE\nSET stray 1\n{follow}"));
        let kept = if second.0 == "Redis" { Contents::without_quantiles } else { identity };
        compare_part(&primary, &replica, kept).with_context(|| format!("after a full sync, diskless {diskless}"))?;
    }
    dataset::fill(&mut primary.client(), "FLUSHALL\nFUNCTION FLUSH");
    fill(&primary);
    compare(&primary, &replica).context("with the fixed data as commands")?;

    let witness = (second.0 == "Ruddle").then(|| start(first)).transpose()?;
    if let Some(witness) = &witness {
        dataset::fill(&mut witness.client(), &format!("CONFIG SET propagation-error-behavior ignore\n{follow}"));
        await_step(&primary, witness)?;
    }
    for (round, requests) in random_rounds(options.seed, &[&primary, &replica])?.take(options.rounds).enumerate() {
        let (mut client, full_syncs) = (primary.client(), count(&primary, "sync_full")?);
        client.check("FLUSHALL", "+OK");
        // Redis and Ruddle cap this count at the entries that were added, and Valkey does not.
        let is_comparable = |words: &&Vec<Vec<u8>>| first.0 != "Valkey" || !words.iter().any(|it| it == b"ENTRIESREAD");
        let is_known = |words: &&Vec<Vec<u8>>| second.0 != "Valkey" || !is_only_for_redis_8(words);
        for words in requests.iter().filter(is_comparable).filter(is_known).filter(|words| !fails_in_part(words)) {
            client.call(words);
        }
        match (compare(&primary, &replica), &witness) {
            (Err(_), Some(witness)) => match_witness(&primary, &replica, witness, &follow),
            (Ok(()), _) if count(&primary, "sync_full")? != full_syncs => {
                Err(anyhow!("the link broke:\n{}\n{}", primary.log(), replica.log()))
            }
            (outcome, _) => outcome,
        }
        .with_context(|| format!("in round {round}"))?;
    }
    drop(witness);
    let full_syncs = count(&primary, "sync_full")?;

    let mut client = primary.client();
    dataset::fill(&mut client, "FLUSHALL\nSELECT 3\nSET before 1\nWAIT 1 0\nCLIENT KILL TYPE replica\nSET after 1");
    client.check("WAIT 1 0", "1");
    client.check("WAITAOF 0 1 0", "[0..1, 1]");
    ensure!(count(&primary, "sync_full")? == full_syncs, "a broken link took a full sync");

    client.check(&format!("FAILOVER TO 127.0.0.1 {}", replica.port()), "+OK");
    replica.client().check_eventually("SET promoted 1", "+OK");
    compare(&replica, &primary).context("after FAILOVER")?;
    ensure!(count(&replica, "sync_full")? == 0, "FAILOVER took a full sync");
    Ok(())
}

/// A peer's stream does not always lead to its data, so Ruddle is held only to what the peer's own replica makes of it.
/// Where that meets an error and carries on, Ruddle must have stopped.
fn match_witness(primary: &Server, replica: &Server, witness: &Server, follow: &str) -> Result<()> {
    await_step(primary, witness)?;
    if count(witness, "unexpected_error_replies")? == 0 {
        return compare(witness, replica);
    }
    ensure!(count(replica, "master_link_stopped")? == 1, "it carried on after an error:\n{}", witness.log());
    witness.client().check("CONFIG RESETSTAT", "+OK");
    replica.client().check(follow, "+OK");
    await_step(primary, replica)
}

pub fn count(server: &Server, field: &str) -> Result<u64> {
    Ok(server.client().info(field).with_context(|| format!("INFO has no {field}"))?.parse()?)
}

pub fn await_step(primary: &Server, replica: &Server) -> Result<()> {
    let (mut ahead, mut behind) = (primary.client(), replica.client());
    let is_in_step = || {
        let is_up = behind.info("master_link_status").is_some_and(|status| status == "up");
        let position = ["master_replid", "master_repl_offset"];
        let is_in_step = is_up && position.iter().all(|field| ahead.info(field) == behind.info(field));
        (is_in_step || behind.info("master_link_stopped").is_some_and(|flag| flag == "1")).then_some(is_in_step)
    };
    ensure!(poll(is_in_step) == Some(true), "the replica stays behind:\n{}\n{}", primary.log(), replica.log());
    Ok(())
}

fn compare(primary: &Server, replica: &Server) -> Result<()> {
    compare_part(primary, replica, identity)
}

fn compare_part(primary: &Server, replica: &Server, kept: fn(Contents) -> Contents) -> Result<()> {
    await_step(primary, replica)?;
    if let Some(difference) = kept(Contents::of(primary.client())).difference(&kept(Contents::of(replica.client()))) {
        bail!("they differ in {difference}");
    }
    Ok(())
}

/// `redis-cli --rdb` takes a backup the way a replica does.
fn download(ruddle: Program<'_>, redis: Program<'_>) -> Result<()> {
    let source = start(ruddle)?;
    [COMMON, EXPIRING_FIELDS, NEW_STREAMS].iter().for_each(|script| dataset::fill(&mut source.client(), script));
    for script in dataset::types_known_to(&[&start(redis)?]) {
        dataset::fill(&mut source.client(), script);
    }
    let (expected, folder) = (Contents::of(source.client()), tempfile::tempdir()?);
    let mut cli = Command::new(REDIS.program("cli")?);
    output(cli.args(["-h", "127.0.0.1", "-p", &source.port().to_string(), "--rdb", "dump.rdb"]).current_dir(&folder))?;
    for (name, path, arguments) in [ruddle, redis] {
        let server = Server::start_in(path, folder.path(), arguments)?;
        let kept = if name == "Redis" { Contents::without_quantiles } else { identity };
        if let Some(difference) = kept(expected.clone()).difference(&kept(Contents::of(server.client()))) {
            bail!("what redis-cli --rdb fetched gives {name} another {difference}");
        }
    }
    println!("redis-cli --rdb fetches a file that Ruddle and Redis load");
    Ok(())
}
