//! `SLOWLOG`, and Valkey's `COMMANDLOG`, which has it and two more logs.

use ruddle_engine::args::Keyword;
use ruddle_engine::commands::ON_ALL_NODES;
use ruddle_engine::server_prelude::*;
use ruddle_engine::stats::slowlog::Excess;

const FLAGS: Flags = ADMIN.union(LOADING).union(STALE);
const GATHERED: &str = "request_policy:all_nodes nondeterministic_output";
const SUMMED: &str = "request_policy:all_nodes response_policy:agg_sum nondeterministic_output";

pub fn row() -> Row {
    let subcommands = vec![
        Row::server("slowlog|get", -2, FLAGS, get_slow).tips(GATHERED).doc(
            "2.2.12",
            "[count]",
            "Returns the latest slow commands: 10 by default, all for -1.",
        ),
        Row::server("slowlog|len", 2, FLAGS, |cx, _| len(cx, Excess::Time)).tips(SUMMED).doc(
            "2.2.12",
            "",
            "Counts the entries of the slow log.",
        ),
        Row::server("slowlog|reset", 2, FLAGS, |cx, _| reset(cx, Excess::Time)).tips(ON_ALL_NODES).doc(
            "2.2.12",
            "",
            "Empties the slow log.",
        ),
        Row::help("slowlog|help", "6.2.0"),
    ];
    Row::container("slowlog", subcommands).doc("2.2.12", "", "Reads the log of slow commands.")
}

pub fn commandlog_row() -> Row {
    const LOG: &str = "<SLOW|LARGE-REQUEST|LARGE-REPLY>";
    let subcommands =
        vec![
            Row::server("commandlog|get", 4, FLAGS, |cx, args| get(cx, parse_count(args[2])?, parse_log(args[3])?))
                .tips(GATHERED)
                .doc(
                    "8.1.0",
                    "count <SLOW|LARGE-REQUEST|LARGE-REPLY>",
                    "Returns the latest entries of a log, or all for -1.",
                ),
            Row::server("commandlog|len", 3, FLAGS, |cx, args| len(cx, parse_log(args[2])?)).tips(SUMMED).doc(
                "8.1.0",
                LOG,
                "Counts the entries of a log.",
            ),
            Row::server("commandlog|reset", 3, FLAGS, |cx, args| reset(cx, parse_log(args[2])?))
                .tips(ON_ALL_NODES)
                .doc("8.1.0", LOG, "Empties a log."),
            Row::help("commandlog|help", "8.1.0"),
        ];
    Row::container("commandlog", subcommands).doc(
        "8.1.0",
        "",
        "Reads the logs of slow commands, large requests and large replies.",
    )
}

fn parse_log(word: &[u8]) -> Result<Excess> {
    match &*Keyword::new(word) {
        b"SLOW" => Ok(Excess::Time),
        b"LARGE-REQUEST" => Ok(Excess::Request),
        b"LARGE-REPLY" => Ok(Excess::Reply),
        _ => Err(Error::new("ERR type should be one of the following: slow, large-request, large-reply")),
    }
}

fn parse_count(word: &[u8]) -> Result<usize> {
    match word {
        b"-1" => Ok(usize::MAX),
        count => count.at_least(0, Error::new("ERR count should be greater than or equal to -1")),
    }
}

fn get_slow(cx: &mut ServerContext, args: Args) -> Result {
    match args[2..] {
        [] => get(cx, 10, Excess::Time),
        [count] => get(cx, parse_count(count)?, Excess::Time),
        _ => Err(Error::bad_subcommand(args)),
    }
}

fn get(cx: &mut ServerContext, count: usize, excess: Excess) -> Result {
    let mut logs = cx.engine.stats.slowlog.lock();
    let entries = logs.entries_of(excess);
    cx.reply.array(count.min(entries.len()));
    for (id, entry) in entries.iter().take(count) {
        cx.db.see(entry.after);
        cx.reply.array(6);
        cx.reply.integer(*id);
        cx.reply.integer(entry.ended.0 / 1000);
        cx.reply.count(if excess == Excess::Time { entry.duration.as_micros() as usize } else { entry.size });
        cx.reply.bulks(&entry.words);
        cx.reply.bulk(&entry.address);
        cx.reply.bulk(&entry.client_name);
    }
    Ok(())
}

fn len(cx: &mut ServerContext, excess: Excess) -> Result {
    cx.reply.count(cx.engine.stats.slowlog.lock().entries_of(excess).len());
    Ok(())
}

fn reset(cx: &mut ServerContext, excess: Excess) -> Result {
    cx.engine.stats.slowlog.lock().entries_of(excess).clear();
    cx.reply.ok();
    Ok(())
}
