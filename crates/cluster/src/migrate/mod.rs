//! `MIGRATE`: moving keys to another server.
//!
//! The keys' shards stay locked until the target has answered, so that no client finds a key in both places or in
//! neither. Commands on the other shards go on meanwhile.

mod link;
mod transfer;

use std::task::Waker;
use std::time::Duration;

use ruddle_engine::barrier::Release;
use ruddle_engine::server_prelude::*;
use ruddle_engine::table::keys::{Begin, Find};
use ruddle_types::Entry;

pub use link::Migrations;
use link::Target;
use transfer::Transfer;

const KEY: KeyFlags = RW.union(ACCESS).union(DELETE);
const DEFAULT_TIMEOUT_MS: u64 = 1000;

const UNWRITTEN: Error =
    Error::of(ErrorKind::Unavailable, "MISCONF Errors writing to the AOF file, so no key has been migrated");

pub fn row() -> Row {
    Row::server("migrate", -6, WRITE | MOVES_KEYS | ROAMS, migrate)
        .key(3, KEY)
        .key_spec(Begin::Keyword("KEYS", -2), Find::Range { last: -1, step: 1, limit: 0 }, KEY | INCOMPLETE)
        .find_keys(|args, visit| {
            for index in MigrateOptions::parse(args).map_or(3..4, |options| options.keys) {
                visit(index, KEY);
            }
        })
        .secret_if(is_credential)
        .acl(Acl::KEYSPACE | Acl::DANGEROUS)
        .tips("nondeterministic_output")
        .doc(
            "2.6.0",
            "host port key destination-db timeout [COPY] [REPLACE] [<AUTH password|AUTH2 username password>] \
             [KEYS key ...]",
            "Moves keys to another server.",
        )
}

fn is_credential(args: Args, index: usize) -> bool {
    let follows = |word: &str, distance: usize| index > distance && args[index - distance].is(word);
    follows("AUTH", 1) || follows("AUTH2", 1) || follows("AUTH2", 2)
}

struct MigrateOptions<'a> {
    /// Where the keys are among the arguments.
    keys: std::ops::Range<usize>,
    copy: bool,
    replace: bool,
    /// The arguments for `AUTH`, if any.
    credentials: Vec<&'a [u8]>,
}

impl<'a> MigrateOptions<'a> {
    fn parse(args: Args<'a>) -> Result<Self> {
        let mut parsed = Self { keys: 3..4, copy: false, replace: false, credentials: Vec::new() };
        let mut options = Options(&args[6..]);
        while let Some(keyword) = options.keyword() {
            match &*keyword {
                b"COPY" => parsed.copy = true,
                b"REPLACE" => parsed.replace = true,
                b"AUTH" => parsed.credentials = vec![options.value()?],
                b"AUTH2" => parsed.credentials = vec![options.value()?, options.value()?],
                b"KEYS" if args[3].is_empty() => {
                    return Ok(Self { keys: args.len() - options.0.len()..args.len(), ..parsed });
                }
                b"KEYS" => {
                    return Err(Error::new(
                        "ERR When using MIGRATE KEYS option, the key argument must be set to the empty string",
                    ));
                }
                _ => return Err(Error::SYNTAX),
            }
        }
        Ok(parsed)
    }
}

fn migrate(cx: &mut ServerContext, args: Args) -> Result {
    let options = MigrateOptions::parse(args)?;
    let timeout_ms = u64::try_from(args[5].integer()?).ok().filter(|&ms| ms > 0).unwrap_or(DEFAULT_TIMEOUT_MS);
    let db = args[4].integer()?;
    let mut keys = args[options.keys].to_vec();
    keys.retain(|key| matches!(cx.db.read::<Entry>(key), Ok(Some(_))));
    if keys.is_empty() {
        cx.reply.simple("NOKEY");
        return Ok(());
    }
    wait_for_release(cx)?;
    // A slow target must not hold up scripts, or anybody else who needs the global lock.
    if cx.origin == Origin::Client {
        cx.db.set_global_lock(None);
    }

    let credentials = options.credentials.iter().map(|word| word.to_vec()).collect();
    let target = Target { host: args[1].into(), port: args[2].into(), use_tls: cx.settings.tls_cluster, credentials };
    // The system's timers take no more than this, which is still 24 days.
    let timeout = Duration::from_millis(timeout_ms.min(i32::MAX as u64));
    let mut transfer = Transfer { target, db, timeout, replace: options.replace, keys, arrived: Vec::new() };
    let outcome = cx.engine.keyspace.run_blocking(|| transfer.run(cx));
    if !options.copy {
        delete(cx, &transfer.arrived);
    }
    outcome?;
    cx.reply.ok();
    Ok(())
}

/// Waits until a crash can no longer take back the values that have been read, and no other leader of a group can have
/// changed them. Their shards stay locked meanwhile.
fn wait_for_release(cx: &mut ServerContext) -> Result {
    let (gate, entry) = (&cx.engine.gate, cx.db.seen());
    let mut release = gate.poll(entry, Waker::noop());
    if release == Release::Pending {
        cx.db.take_global_lock()?;
        release = gate.wait(entry);
    }
    if release == Release::Released && cx.engine.is_member() {
        release = gate.wait_for_round();
    }
    if release == Release::Released { Ok(()) } else { Err(UNWRITTEN) }
}

fn delete(cx: &mut ServerContext, keys: Args) {
    if keys.iter().any(|key| cx.db.has_waiters_out_of_reach(key)) {
        // It is too late to wait for the global lock. Without it, those waiters are served at the next upkeep.
        _ = cx.db.take_global_lock();
    }
    let mut logged: Vec<&[u8]> = vec![b"DEL"];
    for &key in keys {
        if cx.db.delete(key) {
            logged.push(key);
        }
    }
    if logged.len() > 1 {
        cx.db.log_as(&logged);
    }
}
