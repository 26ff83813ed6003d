//! `SLOWLOG`.

use ruddle_engine::commands::ON_ALL_NODES;
use ruddle_engine::server_prelude::*;

pub fn row() -> Row {
    let flags = ADMIN | LOADING | STALE;
    let subcommands = vec![
        Row::server("slowlog|get", -2, flags, get).tips("request_policy:all_nodes nondeterministic_output").doc(
            "2.2.12",
            "[count]",
            "Returns the latest slow commands: 10 by default, all for -1.",
        ),
        Row::server("slowlog|len", 2, flags, len)
            .tips("request_policy:all_nodes response_policy:agg_sum nondeterministic_output")
            .doc("2.2.12", "", "Counts the entries of the slow log."),
        Row::server("slowlog|reset", 2, flags, reset).tips(ON_ALL_NODES).doc("2.2.12", "", "Empties the slow log."),
        Row::help("slowlog|help", "6.2.0"),
    ];
    Row::container("slowlog", subcommands).doc("2.2.12", "", "Reads the log of slow commands.")
}

fn get(cx: &mut ServerContext, args: Args) -> Result {
    let count = match args[2..] {
        [] => 10,
        [b"-1"] => usize::MAX,
        [count] => count.at_least(0, Error::new("ERR count should be greater than or equal to -1"))?,
        _ => return Err(Error::bad_subcommand(args)),
    };
    let log = cx.engine.stats.slowlog.lock();
    cx.reply.array(count.min(log.entries.len()));
    for (id, entry) in log.entries.iter().take(count) {
        cx.db.see(entry.after);
        cx.reply.array(6);
        cx.reply.integer(*id);
        cx.reply.integer(entry.ended.0 / 1000);
        cx.reply.integer(entry.duration.as_micros() as i64);
        cx.reply.bulks(&entry.words);
        cx.reply.bulk(&entry.address);
        cx.reply.bulk(&entry.client_name);
    }
    Ok(())
}

fn len(cx: &mut ServerContext, _: Args) -> Result {
    cx.reply.count(cx.engine.stats.slowlog.lock().entries.len());
    Ok(())
}

fn reset(cx: &mut ServerContext, _: Args) -> Result {
    cx.engine.stats.slowlog.lock().entries.clear();
    cx.reply.ok();
    Ok(())
}
