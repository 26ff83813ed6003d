//! `DEBUG`.

mod digest;
mod protocol;

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use ruddle_cluster::Cluster;
use ruddle_engine::args::Keyword;
use ruddle_engine::server_prelude::*;
use ruddle_keyspace::NewDeadline;
use ruddle_persist::rdb;
use ruddle_replication::Replication;
use ruddle_text::{Glob, quote_user_data};
use ruddle_types::Entry;

/// What `DUMP` puts around a value: its type, a version and a checksum.
const DUMP_FRAME: usize = 11;

const HELP: &[&str] = &[
    "DEBUG <subcommand> [<arg> [value] [opt] ...]. Subcommands are:",
    "CHANGE-REPL-ID",
    "    Renames the history of the data, so that no replica can continue from it.",
    "CLUSTERLINK KILL <TO|FROM|ALL> node-id",
    "    Closes the links of the cluster bus between this node and another.",
    "DIGEST",
    "    Returns a digest of all data.",
    "DIGEST-VALUE [key ...]",
    "    Returns a digest of each value.",
    "DROP-CLUSTER-PACKET-FILTER type",
    "    Ignores the bus packets of the type with this number; -1 for none.",
    "ERROR text",
    "    Answers with this error.",
    "LOADAOF",
    "    Replaces the data with that of the append-only file.",
    "LOG text",
    "    Writes to the server's log.",
    "OBJECT key",
    "    Describes how a value is stored.",
    "PAUSE-CRON <0|1>",
    "    Stops or resumes all periodic upkeep.",
    "POPULATE count [prefix [size]]",
    "    Creates the string keys prefix:0, prefix:1 and so on, where they are missing.",
    "PROTOCOL type",
    "    Answers with an example of a RESP3 type.",
    "RELOAD [MERGE] [NOFLUSH] [NOSAVE]",
    "    Saves the RDB file and loads it again.",
    "REPLICATE word ...",
    "    Sends these words to the replicas as a command.",
    "SET-ACTIVE-EXPIRE <0|1>",
    "    Stops or resumes the sweep for expired keys.",
    "SLEEP seconds",
    "    Holds all keys for that long.",
    "STRINGMATCH-TEST",
    "    Runs the glob matcher on random patterns.",
];

const NOT_ALLOWED: Error = Error::new(
    "ERR DEBUG command not allowed. If the enable-debug-command option is set to \"local\", you can run it from a local \
     connection, otherwise you need to set this option in the configuration file, and then restart the server.",
);

pub fn row() -> Row {
    Row::server("debug", -2, ADMIN | NOSCRIPT | LOADING | STALE | ROAMS, debug)
        .declares_writes(|_, args| Some(writes(args)))
        .doc("1.0.0", "", "Helps to test the server.")
}

/// Whether the request changes data, although the command's flags do not say so.
fn writes(args: Args) -> bool {
    matches!(&*Keyword::new(args[1]), b"POPULATE" | b"RELOAD" | b"LOADAOF")
}

fn debug(cx: &mut ServerContext, args: Args) -> Result {
    if !cx.settings.enable_debug_command.allows(cx.session.client.peer.is_local) {
        return Err(NOT_ALLOWED);
    }
    if cx.engine.is_member() && (writes(args) || args[1].is("REPLICATE")) {
        return Err(Error::new("ERR In a group, DEBUG may not change data"));
    }
    match (&*Keyword::new(args[1]), &args[2..]) {
        (b"RELOAD", _) => return ruddle_durability::debug::reload(cx, args),
        (b"LOADAOF", []) => return ruddle_durability::debug::load_aof(cx, args),
        (b"DIGEST", []) => return digest::of_all(cx),
        (b"DIGEST-VALUE", keys) => return digest::of_values(cx, keys),
        (b"OBJECT", [key]) => return object(cx, key),
        (b"PROTOCOL", [kind]) => return protocol::example(cx, kind),
        (b"ERROR", [text]) => return Err(Error::text(*text)),
        (b"HELP", []) => {
            cx.reply.lines(HELP);
            return Ok(());
        }
        (b"STRINGMATCH-TEST", []) => return exercise_globs(cx),
        (b"CLUSTERLINK", [_, _, _]) | (b"DROP-CLUSTER-PACKET-FILTER", [_]) => ruddle_cluster::debug(cx, args)?,
        (b"SLEEP", [seconds]) => sleep(cx, seconds)?,
        (b"POPULATE", [count, rest @ ..]) if rest.len() <= 2 => populate(cx, count, rest)?,
        (b"CHANGE-REPL-ID", []) => cx.engine.service::<Replication>().rename_history(),
        (b"REPLICATE", command @ [_, ..]) => cx.db.replicate(command),
        (b"LOG", [text]) => tracing::warn!("DEBUG LOG: {}", quote_user_data(text)),
        (b"SET-ACTIVE-EXPIRE", [on]) => cx.engine.is_sweep_off.store(on.integer()? == 0, Relaxed),
        (b"PAUSE-CRON", [paused]) => cx.engine.is_upkeep_off.store(paused.integer()? != 0, Relaxed),
        // Test suites send these to tune parts of Redis that have no counterpart here and change no reply.
        (b"QUICKLIST-PACKED-THRESHOLD", [_]) | (b"REPLYBUFFER", [_, _]) => {}
        _ => return Err(Error::bad_subcommand(args)),
    }
    cx.reply.ok();
    Ok(())
}

/// Tests use it to make the server stall, so it holds every shard, and the cluster bus.
fn sleep(cx: &mut ServerContext, seconds: &[u8]) -> Result {
    let duration = Duration::try_from_secs_f64(seconds.double()?).map_err(|_| Error::NEGATIVE)?;
    cx.db.take_global_lock()?;
    cx.db.lock_all();
    let cluster = cx.engine.find_service::<Cluster>();
    let _bus = cluster.as_ref().map(|cluster| cluster.lock());
    cx.engine.keyspace.run_blocking(|| std::thread::sleep(duration));
    Ok(())
}

fn object(cx: &mut ServerContext, key: &[u8]) -> Result {
    cx.db.take_global_lock()?;
    cx.db.inspect(key);
    let entry = cx.db.peek::<Entry>(key)?.ok_or(Error::NO_SUCH_KEY)?;
    cx.reply.simple(format!(
        "Value at:0x0 refcount:1 encoding:{} serializedlength:{} lru:{} lru_seconds_idle:{}",
        entry.encoding(),
        rdb::dump(entry, rdb::formats::write_options(&cx.settings)).len() - DUMP_FRAME,
        entry.access(),
        cx.db.tracking().idle_seconds(entry.access(), cx.db.now()).unwrap_or(0),
    ));
    Ok(())
}

fn populate(cx: &mut ServerContext, count: &[u8], options: Args) -> Result {
    let count = count.at_least(0, Error::NEGATIVE)?;
    let prefix = options.first().copied().unwrap_or(b"key");
    let size = options.get(1).map_or(Ok(0), |size| size.at_least(0, Error::NEGATIVE))?;
    if size > cx.settings.proto_max_bulk_len {
        return Err(Error::new("ERR string exceeds maximum allowed size (proto-max-bulk-len)"));
    }
    cx.db.take_global_lock()?;
    cx.engine.keyspace.run_blocking(|| {
        for number in 0..count {
            let key = [prefix, format!(":{number}").as_bytes()].concat();
            if !cx.db.exists(&key) {
                let mut value = format!("value:{number}").into_bytes();
                value.resize(if size > 0 { size } else { value.len() }, 0);
                cx.db.put_string(&key, &value, NewDeadline::Clear, Event::UNNAMED);
                cx.db.log_as(&[&b"SET"[..], &key, &value]);
            }
        }
    });
    Ok(())
}

fn exercise_globs(cx: &mut ServerContext) -> Result {
    const ALPHABET: &[u8] = b"ab*?[]^-\\";
    let text = || (0..fastrand::usize(..32)).map(|_| ALPHABET[fastrand::usize(..ALPHABET.len())]).collect::<Vec<_>>();
    cx.engine.keyspace.run_blocking(|| {
        for _ in 0..10_000 {
            std::hint::black_box(Glob::new(&text()).matches(&text()));
        }
    });
    cx.reply.simple("Apparently Redis did not crash: test passed");
    Ok(())
}
