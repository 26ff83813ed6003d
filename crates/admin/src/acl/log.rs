//! `ACL LOG`.

use ruddle_engine::acl::log::{Entry, Incident};
use ruddle_engine::server_prelude::*;
use ruddle_resp::Reply;
use ruddle_text::DoubleText;
use ruddle_types::UnixMs;

fn write(reply: &mut Reply, entry: &Entry, now: UnixMs) {
    let Incident { reason, context, object, username } = &entry.incident;
    reply.map(10);
    reply.bulk("count");
    reply.count(entry.count);
    ["reason", reason.name(), "context", context].into_iter().for_each(|text| reply.bulk(text));
    [b"object", &object[..], b"username", username, b"age-seconds"].into_iter().for_each(|text| reply.bulk(text));
    reply.double(DoubleText::new((now.0 - entry.updated.0).max(0) as f64 / 1000.0).as_bytes());
    reply.bulk("client-info");
    reply.bulk(&entry.client);
    for (name, number) in
        [("entry-id", entry.id), ("timestamp-created", entry.created.0), ("timestamp-last-updated", entry.updated.0)]
    {
        reply.bulk(name);
        reply.integer(number);
    }
}

pub fn log(cx: &mut ServerContext, args: Args) -> Result {
    let mut log = cx.engine.accounts.log.lock();
    let most = match args[2..] {
        [] => 10,
        [word] if word.is("RESET") => {
            log.entries.clear();
            cx.reply.ok();
            return Ok(());
        }
        [count] => count.integer()?.try_into().unwrap_or(0),
        _ => return Err(Error::bad_subcommand(args)),
    };
    cx.reply.array(log.entries.len().min(most));
    log.entries.iter().take(most).for_each(|entry| write(cx.reply, entry, UnixMs::now()));
    Ok(())
}
