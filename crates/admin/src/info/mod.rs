//! `INFO`: the [statistics](crate::statistics) as text.

mod key_sizes;

use ruddle_engine::Mode;
use ruddle_engine::server_prelude::*;
use ruddle_engine::stats::Section;

use crate::statistics;

pub fn row() -> Row {
    Row::server("info", -1, LOADING | STALE | ROAMS, info)
        .acl(Acl::DANGEROUS)
        .tips("nondeterministic_output request_policy:all_shards response_policy:special")
        .doc("1.0.0", "[section ...]", "Returns facts and figures about the server.")
}

/// Sections that are not among the default ones, as in Redis.
const ON_REQUEST: [Section; 3] = [Section::Commandstats, Section::Latencystats, Section::Search];

fn info(cx: &mut ServerContext, args: Args) -> Result {
    let asked = |name: &str| args[1..].iter().any(|arg| arg.is(name));
    let (all, default) = (asked("all") || asked("everything"), args.len() == 1 || asked("default"));
    cx.db.book_memory();
    let mut parts = Vec::new();
    for &(heading, section) in statistics::sections(cx.engine) {
        if all || asked(heading) || default && !ON_REQUEST.contains(&section) {
            let lines = match section {
                Section::Errorstats => error_lines(cx.engine),
                _ => statistics::section(cx.engine, section).to_string().into(),
            };
            parts.push([format!("# {heading}\r\n").into(), lines].concat());
            // The counts of keys are a read of the whole keyspace.
            if section == Section::Keyspace {
                cx.db.see_whole_log();
            }
        }
    }
    if asked("keysizes") && cx.engine.mode != Mode::Sentinel {
        parts.push(format!("# Keysizes\r\n{}", key_sizes::section(cx)).into());
    }
    cx.reply.verbatim(b"txt", parts.join(&b"\r\n"[..]));
    Ok(())
}

/// A script chooses the code of its error, which may thus hold any bytes. A report has only text.
fn error_lines(engine: &Engine) -> Vec<u8> {
    let mut lines = Vec::new();
    for (code, count) in &*engine.stats.error_codes.lock() {
        lines.extend(b"errorstat_");
        lines.extend(code.iter().map(|byte| if b"#:\r\n".contains(byte) { b'_' } else { *byte }));
        lines.extend(format!(":count={count}\r\n").bytes());
    }
    lines
}
