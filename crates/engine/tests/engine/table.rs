//! Just enough commands to exercise the engine.

use std::sync::LazyLock;
use std::time::Duration;

use ruddle_engine::server_prelude::*;
use ruddle_engine::table::Group;
use ruddle_engine::{Block, Commands, ScriptRules};
use ruddle_keyspace::{Awaited, DbIndex, Free, NewDeadline};
use ruddle_resp::Reply;
use ruddle_types::{Entry, Registry, Str, UnixMs};

pub static COMMANDS: LazyLock<Commands> = LazyLock::new(|| {
    let (write, read) = (RW | UPDATE, RO | ACCESS);
    let strings = vec![
        Row::new("get", 2, READONLY | BRIEF, |cx, args| Ok(cx.reply_with_string(args[1])?)).key(1, read),
        Row::new("set", -3, WRITE | DENYOOM | BRIEF, set).key(1, write),
        Row::new("pttl", 2, READONLY | BRIEF, pttl).key(1, read),
        Row::new("linger", 3, READONLY | BRIEF, linger).key(1, read),
        Row::new("take", 2, WRITE | BLOCKING, take).key(1, write),
        Row::new("crash-reading", 2, READONLY | BRIEF, |_, _| panic!("as asked")).key(1, read),
        Row::new("crash-writing", 3, WRITE | BRIEF, |cx, args| set(cx, args).map(|()| panic!("as asked")))
            .key(1, write),
    ];
    let others = vec![
        Row::new("dbsize", 1, READONLY | GLOBAL_LOCK, dbsize),
        Row::new("flushall", 1, WRITE | GLOBAL_LOCK, flushall),
        Row::new("swapdb", 1, WRITE | GLOBAL_LOCK, swapdb),
        Row::server("script", -1, GLOBAL_LOCK | NOSCRIPT | NO_MANDATORY_KEYS, script),
        Row::container("client", ruddle_engine::commands::client_subcommands()),
        ruddle_engine::commands::monitor(),
    ];
    let own = vec![(Group::with_own_category("text", "text"), strings), (Group::SERVER, others)];
    Commands::new([own, ruddle_engine::commands::family()], Registry::EMPTY)
});

/// `SET key value [milliseconds]`
fn set(cx: &mut Context, args: Args) -> Result {
    let lifetime = args.get(3).map(|ms| ms.integer()).transpose()?;
    let deadline = lifetime.map_or(NewDeadline::Clear, |ms| NewDeadline::At(UnixMs(cx.db.now().0 + ms)));
    cx.db.put_string(args[1], args[2], deadline, Event::string("set"));
    cx.reply.ok();
    Ok(())
}

fn pttl(cx: &mut Context, args: Args) -> Result {
    let deadline = cx.db.inspect(args[1]).and_then(Entry::deadline).ok_or(Error::NO_SUCH_KEY)?;
    cx.reply.integer(deadline.0 - cx.db.now().0);
    Ok(())
}

/// `LINGER key milliseconds` is a slow `GET`.
fn linger(cx: &mut Context, args: Args) -> Result {
    std::thread::sleep(Duration::from_millis(args[2].integer()? as u64));
    Ok(cx.reply_with_string(args[1])?)
}

/// Waits for a string, and removes it.
fn take(cx: &mut Context, args: Args) -> Result {
    match cx.db.read::<Str>(args[1])? {
        Some(string) => {
            cx.reply.bulk(string.bytes());
            cx.db.delete(args[1]);
        }
        None => cx.block(Block::on(&args[1..], Awaited::Change, None, args), Reply::null),
    }
    Ok(())
}

fn dbsize(cx: &mut Context, _: Args) -> Result {
    cx.reply.count(cx.db.key_count());
    Ok(())
}

fn flushall(cx: &mut Context, _: Args) -> Result {
    cx.db.flush(None, Free::BeforeReturning);
    cx.reply.ok();
    Ok(())
}

fn swapdb(cx: &mut Context, _: Args) -> Result {
    cx.db.swap(DbIndex(0), DbIndex(1));
    cx.reply.ok();
    Ok(())
}

/// Runs the commands that `,` separates.
fn script(cx: &mut ServerContext, args: Args) -> Result {
    let calls: Vec<_> = args[1..].split(|word| *word == b",").collect();
    cx.reply.array(calls.len());
    cx.run_script(ScriptRules { may_grow_data: true, ..ScriptRules::default() }, |cx| {
        for call in calls {
            _ = cx.execute(cx.engine.table.find(call).unwrap(), call, None);
        }
    });
    Ok(())
}
