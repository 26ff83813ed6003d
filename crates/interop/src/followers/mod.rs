//! Every release of Redis from 6.2 on, and Valkey, follows Ruddle, opens its files and takes its keys.
//!
//! Old releases lack the commands to show all that they hold. So each saves a file, and Ruddle shows what is in that.

mod guide;
mod handover;
mod refusals;

use std::path::Path;
use std::{fs, panic, thread};

use anyhow::{Context, Result, bail, ensure};
use clap::Parser;
use ruddle_testkit::Server;
use ruddle_testkit::dataset::{self, COMMON, Contents, DISPUTED_SIZE, EXPIRING_FIELDS};
use tempfile::TempDir;

use crate::differential::random_rounds;
use crate::peer_support::{expires_fields, is_only_for_redis_8};
use crate::programs::{ALL_PEERS, Peer, REDIS, REDIS_6_2, REDIS_7_4, VALKEY};
use crate::replication::{await_step, count};

/// Writes that some peer would not repeat, or not with the same result, if it got them in these words.
const AWKWARD: &str = r#"
RPUSH tied ${1..40: e$i} b a d c
MSET ${1..40: w_e$i same} w_a same w_b same
SORT tied BY w_* ALPHA STORE tied-text
SORT tied BY nothing_* ALPHA DESC LIMIT 3 20 STORE tied-missing
ZADD hex 0x10 a 0x1p-2 b 3 c 0x20 d
ZINCRBY hex 0x1 a
ZUNIONSTORE hex-weighted 1 hex WEIGHTS 0x2
ZRANGESTORE hex-range hex (0x1 0x11 BYSCORE
ZREMRANGEBYSCORE hex 0x20 1e999
ZADD unequal 3 a 1 b 2 c 0 d 5 e
ZRANGESTORE unequal-range unequal [b [d BYLEX
ZREMRANGEBYLEX unequal [c [e
ZADD tenth 0.1 m
ZADD fifth 0.2 m
ZADD third 0.3 m
ZADD most 0.3 m 1 x 2 y
ZADD more 0.2 m 1 x
ZUNIONSTORE sum-tied 3 third fifth tenth
ZUNIONSTORE sum-ordered 3 most more tenth
ZINTERSTORE sum-common 3 most more tenth
GEOADD towns 13.361389 38.115556 a 15.087269 37.502669 b 14.1 37.9 c
GEOSEARCHSTORE distances towns FROMLONLAT 15 37 BYBOX 400 400 km STOREDIST
HSETEX plain-fields FIELDS 1 a 1
HSETEX plain-fields KEEPTTL FIELDS 2 a 2 b 3
HINCRBYFLOAT plain-fields a 0.5
XADD queue 1-1 f v
XADD queue 1-2 f v
XADD queue 1-3 f v
XADD queue 1-4 f v
XADD queue IDMP producer message * f v
XCFGSET queue IDMP-DURATION 86400
XGROUP CREATE queue g 0 ENTRIESREAD 0
XGROUP CREATE queue h 0
XREADGROUP GROUP g ann COUNT 4 STREAMS queue >
XREADGROUP GROUP h bob COUNT 1 NOACK STREAMS queue >
XACK queue g 1-1
XTRIM queue MAXLEN 4 ACKED
XTRIM queue MAXLEN 3 DELREF
XACKDEL queue g DELREF IDS 1 1-3
XDELEX queue DELREF IDS 1 1-4
XSETID queue 9000000000000-0 ENTRIESADDED 50
SPUBLISH channel message
FUNCTION FLUSH
"#;

/// What comes from the latest Redis, in payloads that no other peer reads.
const RESTORED: &str = "
SADD restored-set a b
XADD restored-stream 1-1 f v
XGROUP CREATE restored-stream g 0
XGROUP CREATECONSUMER restored-stream g idle
";

const AWKWARD_FIELDS: &str = "
HSETEX timed PXAT 4102444800000 FIELDS 2 a 1 b 2
HINCRBYFLOAT timed a 0.5
HSETEX timed KEEPTTL FIELDS 2 b 3 c 4
HGETEX timed PXAT 4102444800001 FIELDS 1 c
";

#[derive(Parser)]
pub struct Options {
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// How many rounds of a thousand random commands each group of peers gets
    #[arg(long, default_value_t = 12)]
    rounds: usize,
}

impl Default for Options {
    fn default() -> Self {
        Self::parse_from(["followers"])
    }
}

pub fn run(options: &Options, ruddle: &Path) -> Result<()> {
    follow(options, ruddle, &ALL_PEERS, false).context("without fields that expire")?;
    follow(options, ruddle, &[REDIS_7_4, REDIS, VALKEY], true).context("with fields that expire")?;
    // These mostly wait for a replica's next attempt, so they run side by side.
    thread::scope(|scope| {
        let checks = ALL_PEERS.map(|peer| scope.spawn(move || alone(options, ruddle, peer).context(peer.title())));
        checks.into_iter().try_for_each(|check| check.join().unwrap_or_else(|cause| panic::resume_unwind(cause)))
    })
}

fn alone(options: &Options, ruddle: &Path, peer: Peer) -> Result<()> {
    handover::files_and_keys(options, ruddle, peer)?;
    handover::there_and_back(ruddle, peer)?;
    guide::run(ruddle, peer).context("by the commands in migrating.md")?;
    refusals::run(ruddle, peer)?;
    println!("{} takes files and keys, trades roles, and keeps its data when it cannot follow", peer.title());
    Ok(())
}

/// Runs the commands of a random round whose results the peers can hold.
fn run_round(server: &Server, requests: &[Vec<Vec<u8>>], with_expiring_fields: bool) {
    let mut client = server.client();
    client.check("FLUSHALL", "+OK");
    for words in requests {
        if !is_only_for_redis_8(words) && (with_expiring_fields || !expires_fields(words)) {
            client.call(words);
        }
    }
}

fn common_without_functions() -> String {
    COMMON.lines().filter(|line| !line.starts_with("FUNCTION")).collect::<Vec<_>>().join("\n")
}

fn start_primary(ruddle: &Path) -> Result<Server> {
    Ok(Server::start(ruddle, &["--repl-diskless-sync-delay", "0", "--repl-backlog-size", "16mb"])?)
}

fn point_at(replica: &Server, primary: &Server) {
    replica.client().check(&format!("REPLICAOF 127.0.0.1 {}", primary.port()), "+OK");
}

fn follow(options: &Options, ruddle: &Path, peers: &[Peer], with_expiring_fields: bool) -> Result<()> {
    let primary = start_primary(ruddle)?;
    let replicas = peers.iter().map(|&peer| Ok((peer, Server::start(peer.server()?, &[])?)));
    let replicas = replicas.collect::<Result<Vec<_>>>()?;
    let compare_all = || {
        replicas.iter().try_for_each(|(peer, replica)| {
            await_step(&primary, replica)?;
            ensure!(count(replica, "unexpected_error_replies")? == 0, "a command failed:\n{}", replica.log());
            compare(ruddle, &primary, *peer, replica)
        })
    };
    let sync_all = || {
        for (_, replica) in &replicas {
            dataset::fill(&mut replica.client(), "REPLICAOF NO ONE\nSET stray 1");
            point_at(replica, &primary);
        }
        compare_all().context("after a full sync")
    };
    let as_commands = |write: &dyn Fn()| {
        let full_syncs = count(&primary, "sync_full")?;
        write();
        compare_all().context("after the commands")?;
        ensure!(count(&primary, "sync_full")? == full_syncs, "a link broke:\n{}", primary.log());
        Ok(())
    };

    sync_all()?;
    let mut script = [&common_without_functions(), DISPUTED_SIZE, AWKWARD].join("\n");
    if with_expiring_fields {
        script = [&script, EXPIRING_FIELDS, AWKWARD_FIELDS].join("\n");
    }
    let latest = Server::start(REDIS.server()?, &[])?;
    as_commands(&|| {
        dataset::fill(&mut primary.client(), &script);
        let port = primary.port();
        let migrate = format!("MIGRATE 127.0.0.1 {port} '' 0 20000 KEYS restored-set restored-stream");
        dataset::fill(&mut latest.client(), &format!("{RESTORED}{migrate}"));
    })?;
    sync_all()?;
    replicas.iter().try_for_each(|(_, replica)| reads_disputed_size(&primary, replica))?;

    let servers: Vec<_> = replicas.iter().map(|(_, replica)| replica).collect();
    for (round, requests) in random_rounds(options.seed, &servers)?.take(options.rounds).enumerate() {
        let context = || format!("in round {round} of seed {}", options.seed);
        as_commands(&|| run_round(&primary, &requests, with_expiring_fields)).with_context(context)?;
        if round % 4 == 0 {
            sync_all().with_context(context)?;
        }
    }
    println!("{} follow Ruddle", peers.iter().map(Peer::title).collect::<Vec<_>>().join(", "));
    Ok(())
}

/// A peer saves a stream's blocks as it got them, so only reading shows whether it understands them.
fn reads_disputed_size(source: &Server, peer: &Server) -> Result<()> {
    for request in ["XRANGE disputed - +", "XREVRANGE disputed + -"] {
        ensure!(peer.client().run(request) == source.client().run(request), "{request} differs:\n{}", peer.log());
    }
    Ok(())
}

fn compare(ruddle: &Path, source: &Server, peer: Peer, copy: &Server) -> Result<()> {
    copy.client().check("SAVE", "+OK");
    let dir = TempDir::new()?;
    fs::copy(copy.dir().join("dump.rdb"), dir.path().join("dump.rdb"))?;
    let reader = Server::start_in(ruddle, dir.path(), &[])?;
    let [expected, actual] = [source, &reader].map(|server| {
        let contents = Contents::of(server.client());
        if peer == REDIS_6_2 { contents.without_stream_counts() } else { contents }
    });
    expected.difference(&actual).map_or(Ok(()), |difference| bail!("{} differs in {difference}", peer.title()))
}
