//! Reading whole strings.

use ruddle_engine::prelude::*;
use ruddle_engine::write_string;
use ruddle_keyspace::NewDeadline;
use ruddle_types::Str;

use super::expiry::ExpiryOption;
use crate::generic::{expire_at, persist_key};

pub fn get(cx: &mut Context, args: Args) -> Result {
    Ok(cx.reply_with_string(args[1])?)
}

pub fn mget(cx: &mut Context, args: Args) -> Result {
    cx.reply.array(args.len() - 1);
    cx.db.for_each_key(args[1..].as_chunks().0, |db, [key]| {
        write_string(cx.reply, db.read::<Str>(key).ok().flatten());
    });
    Ok(())
}

pub fn strlen(cx: &mut Context, args: Args) -> Result {
    cx.reply.count(cx.db.read::<Str>(args[1])?.map_or(0, Str::len));
    Ok(())
}

pub fn getdel(cx: &mut Context, args: Args) -> Result {
    get(cx, args)?;
    if cx.db.delete(args[1]) {
        cx.db.log_as(&[b"DEL", args[1]]);
    }
    Ok(())
}

pub fn getex(cx: &mut Context, args: Args) -> Result {
    let (mut expiry, mut options) = (ExpiryOption::default(), Options(&args[2..]));
    while let Some(keyword) = options.keyword() {
        expiry.parse(&keyword, &mut options, b"PERSIST")?;
    }
    let Some(string) = cx.db.read::<Str>(args[1])? else {
        cx.reply.null();
        return Ok(());
    };
    write_string(cx.reply, Some(string));
    match expiry.resolve(args[0], cx.db.now(), NewDeadline::Keep)? {
        NewDeadline::At(deadline) => expire_at(cx, args[1], deadline),
        NewDeadline::Clear if persist_key(cx, args[1]) => cx.db.log_as(&[b"PERSIST", args[1]]),
        _ => {}
    }
    Ok(())
}
