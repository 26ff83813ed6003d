//! `INFO`: the [statistics](crate::statistics) as text.

mod key_sizes;

use ruddle_engine::Mode;
use ruddle_engine::server_prelude::*;
use ruddle_engine::stats::{Report, Section, Value};

use crate::statistics::{self, Reader};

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
    let (reader, mut report, mut text) = (Reader::new(cx.engine), Report::default(), Vec::with_capacity(8 << 10));
    for &(heading, section) in statistics::sections(cx.engine) {
        if all || asked(heading) || default && !ON_REQUEST.contains(&section) {
            write_heading(&mut text, heading);
            if section == Section::Errorstats {
                write_errors(&mut text, cx.engine);
            } else {
                reader.read(section, &mut report);
                report.write(&mut text);
            }
            // The counts of keys are a read of the whole keyspace.
            if section == Section::Keyspace {
                cx.db.see_whole_log();
            }
        }
    }
    if asked("keysizes") && cx.engine.mode != Mode::Sentinel {
        write_heading(&mut text, "Keysizes");
        key_sizes::section(cx).write(&mut text);
    }
    cx.reply.verbatim(b"txt", text);
    Ok(())
}

fn write_heading(text: &mut Vec<u8>, heading: &str) {
    let start = if text.is_empty() { "# " } else { "\r\n# " };
    for part in [start, heading, "\r\n"] {
        text.extend_from_slice(part.as_bytes());
    }
}

/// A script chooses the code of its error, which may thus hold any bytes. A report has only text.
fn write_errors(text: &mut Vec<u8>, engine: &Engine) {
    for (code, &count) in &*engine.stats.error_codes.lock() {
        text.extend(b"errorstat_");
        text.extend(code.iter().map(|byte| if b"#:\r\n".contains(byte) { b'_' } else { *byte }));
        text.extend(b":count=");
        Value::from(count).write(text);
        text.extend(b"\r\n");
    }
}
