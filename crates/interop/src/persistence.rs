//! Hands RDB files, AOFs and `DUMP` payloads from Ruddle to itself and to its peers, and back.
//!
//! The data is a fixed set of every type, and then what rounds of random commands leave behind.

use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::Parser;
use ruddle_testkit::dataset::{self, COMMON, Contents, DISPUTED_SIZE, EXPIRING_FIELDS, NEW_STREAMS};
use ruddle_testkit::{Client, Server, Value, poll};
use tempfile::TempDir;

use crate::differential::{SMALL_ENCODINGS, random_rounds};
use crate::reference::Reference;

#[derive(Parser)]
pub struct Options {
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// How many rounds of a thousand random commands to run
    #[arg(long, default_value_t = 40)]
    rounds: usize,
}

impl Default for Options {
    fn default() -> Self {
        Self::parse_from(["persistence"])
    }
}

#[derive(Clone, Copy)]
struct Program<'a> {
    name: &'a str,
    path: &'a Path,
    arguments: &'a [&'a str],
}

impl Program<'_> {
    fn start(self, dir: &Path, arguments: &str) -> Result<Server> {
        let arguments: Vec<_> = self.arguments.iter().copied().chain(arguments.split_whitespace()).collect();
        Ok(Server::start_in(self.path, dir, &arguments)?)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Medium {
    Rdb,
    /// Commands only.
    Aof,
    /// A base with all the data.
    RewrittenAof,
    Payloads,
}

const ALL: &[Medium] = &[Medium::Rdb, Medium::Payloads, Medium::Aof, Medium::RewrittenAof];
const SNAPSHOTS: &[Medium] = &[Medium::Rdb, Medium::Payloads];
const WITH_AOF: &str = "--appendonly yes --appendfsync no --auto-aof-rewrite-percentage 0";

pub fn run(options: &Options, ruddle: &Path, reference: &Reference, valkey: &Path) -> Result<()> {
    let for_valkey = Program { name: "Ruddle", path: ruddle, arguments: &["--rdb-dialect", "valkey"] };
    let ruddle = Program { name: "Ruddle", path: ruddle, arguments: &[] };
    let redis = Program { name: "Redis", path: &reference.program, arguments: &reference.arguments() };
    let valkey = Program { name: "Valkey", path: valkey, arguments: &[] };
    reference.lacking(ruddle.path)?;
    let (redis_server, valkey_server) = (reference.start(&[])?, Server::start(valkey.path, &[])?);
    let types = dataset::types_known_to(&[&redis_server]);
    let rounds = random_rounds(options.seed, &[&redis_server])?.zip(random_rounds(options.seed, &[&valkey_server])?);

    for (scripts, writer, readers, media) in [
        (&[COMMON][..], ruddle, &[ruddle, redis, valkey][..], ALL),
        (&[COMMON, EXPIRING_FIELDS, NEW_STREAMS, DISPUTED_SIZE], ruddle, &[ruddle, redis], ALL),
        (&[COMMON, EXPIRING_FIELDS, DISPUTED_SIZE], for_valkey, &[ruddle, valkey], SNAPSHOTS),
        (&[COMMON, EXPIRING_FIELDS, NEW_STREAMS, DISPUTED_SIZE], redis, &[ruddle], ALL),
        (&[COMMON, EXPIRING_FIELDS, DISPUTED_SIZE], valkey, &[ruddle], ALL),
        (&types, ruddle, &[ruddle, redis], ALL),
        (&types, redis, &[ruddle], ALL),
    ] {
        let fill = |client: &mut Client| scripts.iter().for_each(|script| dataset::fill(client, script));
        hand_over(writer, "", &fill, readers, media).context("with the fixed data")?;
    }
    for (round, (requests, of_valkey)) in rounds.take(options.rounds).enumerate() {
        let settings = if round % 2 == 0 { "" } else { SMALL_ENCODINGS };
        let fill = |client: &mut Client| requests.iter().for_each(|words| _ = client.call(words));
        let context = || format!("in round {round} of seed {}", options.seed);
        hand_over(ruddle, settings, &fill, &[ruddle, redis], ALL).with_context(context)?;
        hand_over(redis, settings, &fill, &[ruddle], ALL).with_context(context)?;
        let fill = |client: &mut Client| of_valkey.iter().for_each(|words| _ = client.call(words));
        hand_over(valkey, settings, &fill, &[ruddle], SNAPSHOTS).with_context(context)?;
    }
    println!("seed {}: the fixed data and {} random rounds arrived unchanged", options.seed, options.rounds);
    Ok(())
}

fn hand_over(
    writer: Program<'_>,
    settings: &str,
    fill: &dyn Fn(&mut Client),
    readers: &[Program<'_>],
    media: &[Medium],
) -> Result<()> {
    let dir = TempDir::new()?;
    let source = writer.start(dir.path(), &format!("{WITH_AOF} {settings}"))?;
    fill(&mut source.client());
    let live = Contents::of(source.client());
    for &medium in media {
        let receive = |reader: Program<'_>| {
            let context = || format!("{} cannot take {medium:?} from {}", reader.name, writer.name);
            receive(&source, reader, settings, medium).with_context(context)
        };
        prepare(&mut source.client(), medium)?;
        // A peer is held only to what it reads back itself.
        let own = (writer.name != "Ruddle").then(|| receive(writer)).transpose()?;
        for &reader in readers {
            let (mut expected, mut actual) = (own.as_ref().unwrap_or(&live).clone(), receive(reader)?);
            if (writer.name, reader.name) == ("Ruddle", "Redis") && matches!(medium, Medium::Rdb | Medium::RewrittenAof)
            {
                (expected, actual) = (expected.without_quantiles(), actual.without_quantiles());
            }
            if let Some(difference) = expected.difference(&actual) {
                bail!("{medium:?} from {} to {} changed {difference}", writer.name, reader.name);
            }
        }
    }
    Ok(())
}

fn prepare(client: &mut Client, medium: Medium) -> Result<()> {
    match medium {
        Medium::Rdb => client.check("SAVE", "+OK"),
        Medium::RewrittenAof => {
            client.check("BGREWRITEAOF", "like +Background*started");
            poll(|| client.info("aof_rewrite_in_progress").filter(|value| value == "0"))
                .context("the rewrite hangs")?;
            ensure!(client.info("aof_last_bgrewrite_status").as_deref() == Some("ok"), "the rewrite failed");
        }
        Medium::Aof | Medium::Payloads => {}
    }
    Ok(())
}

fn receive(source: &Server, reader: Program<'_>, settings: &str, medium: Medium) -> Result<Contents> {
    // Commands give the same bytes only under the same thresholds. Snapshots must load under any.
    let dir = TempDir::new()?;
    let server = match medium {
        Medium::Rdb => {
            fs::copy(source.dir().join("dump.rdb"), dir.path().join("dump.rdb"))?;
            reader.start(dir.path(), "")?
        }
        Medium::Aof | Medium::RewrittenAof => {
            let folder = dir.path().join("appendonlydir");
            fs::create_dir(&folder)?;
            for file in fs::read_dir(source.dir().join("appendonlydir"))? {
                let file = file?;
                match fs::copy(file.path(), folder.join(file.file_name())) {
                    // A peer removes the files of before a rewrite in the background.
                    Err(error) if error.kind() == std::io::ErrorKind::NotFound => {}
                    other => _ = other?,
                }
            }
            reader.start(dir.path(), &format!("{WITH_AOF} {settings}"))?
        }
        Medium::Payloads => {
            let server = reader.start(dir.path(), "")?;
            restore_all(&mut source.client(), &mut server.client())?;
            server
        }
    };
    let client = server.client();
    catch_unwind(AssertUnwindSafe(|| Contents::of(client))).map_err(|_| anyhow!("it failed:\n{}", server.log()))
}

fn restore_all(from: &mut Client, to: &mut Client) -> Result<()> {
    let bytes = |value: Value| value.as_bytes().map(<[u8]>::to_vec).with_context(|| format!("got {value:?}"));
    let mut requests = vec![vec![b"FUNCTION".to_vec(), b"RESTORE".to_vec(), bytes(from.run("FUNCTION DUMP"))?]];
    for db in 0..16 {
        let select = vec![b"SELECT".to_vec(), db.to_string().into_bytes()];
        from.call(&select);
        requests.push(select);
        for key in from.run("KEYS *").as_items().context("KEYS failed")?.iter().filter_map(Value::as_bytes) {
            let Value::Integer(deadline) = from.call(&[b"PEXPIRETIME", key]) else { bail!("PEXPIRETIME failed") };
            let (deadline, payload) = (deadline.max(0).to_string().into_bytes(), bytes(from.call(&[b"DUMP", key]))?);
            requests.push(vec![b"RESTORE".to_vec(), key.to_vec(), deadline, payload, b"ABSTTL".to_vec()]);
        }
    }
    for request in requests {
        let reply = to.call(&request);
        ensure!(reply == Value::simple("OK"), "{} answered {reply:?}", request[..2].join(&b' ').escape_ascii());
    }
    Ok(())
}
