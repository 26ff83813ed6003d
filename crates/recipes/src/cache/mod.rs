//! `CACHE.*`: a miss gives one caller a token, and only a token that no write has overtaken can fill the key.
//!
//! A reader gets its token before it asks the database, and a writer deletes the key after it has changed the database.
//! So either the reader's query sees the change, or the deletion comes after the token and voids it or removes its
//! fill.

mod tokens;

use std::time::Duration;

use ruddle_commands::store;
use ruddle_engine::Block;
use ruddle_engine::server_prelude::*;
use ruddle_keyspace::{Awaited, NewDeadline};
use ruddle_resp::Reply;
use ruddle_types::{Str, UnixMs};

use crate::rules::{later, milliseconds, require_primary};
pub use tokens::Tokens;

const LONGEST_LEASE_MS: i64 = 24 * 60 * 60 * 1000;

struct GetOptions {
    lease_ms: i64,
    /// The timeout, if the caller waits.
    wait: Option<Option<Duration>>,
    /// A value with less time to live than this comes with a token.
    refresh_ms: Option<i64>,
}

impl GetOptions {
    fn parse(mut options: Options, now: UnixMs) -> Result<Self> {
        let (mut lease_ms, mut wait, mut refresh_ms) = (None, None, None);
        while let Some(keyword) = options.keyword() {
            match &*keyword {
                b"LEASE" => lease_ms = Some(options.value()?.integer()?),
                b"WAIT" => wait = Some(options.value()?.timeout_ms(now)?),
                b"REFRESH" => refresh_ms = Some(milliseconds(options.value()?, "REFRESH")?),
                _ => return Err(Error::SYNTAX),
            }
        }
        let lease_ms = lease_ms.ok_or(Error::SYNTAX)?;
        if !(1..=LONGEST_LEASE_MS).contains(&lease_ms) {
            return Err(Error::text(format!("ERR LEASE must be between 1 and {LONGEST_LEASE_MS} milliseconds")));
        }
        Ok(Self { lease_ms, wait, refresh_ms })
    }
}

fn answer(reply: &mut Reply, value: Option<&[u8]>, token: Option<String>) {
    reply.array(2);
    reply.bulk_or_null(value);
    reply.bulk_or_null(token);
}

fn nothing(reply: &mut Reply) {
    answer(reply, None, None);
}

pub fn get(cx: &mut ServerContext, args: Args) -> Result {
    let (key, now) = (args[1], cx.db.now());
    let GetOptions { lease_ms, wait, refresh_ms } = GetOptions::parse(Options(&args[2..]), now)?;
    require_primary(cx)?;
    // A waiter's miss was counted when it arrived.
    let value = if cx.origin == Origin::Waiter { cx.db.find::<Str>(key)? } else { cx.db.read::<Str>(key)? };
    if let Some(value) = value {
        let is_ageing = refresh_ms.zip(value.as_ref().deadline()).is_some_and(|(ms, end)| end < later(now, ms));
        if !is_ageing {
            answer(cx.reply, Some(value.bytes()), None);
            return Ok(());
        }
        let tokens = cx.engine.service::<Tokens>();
        let token = if tokens.lease_end(&cx.db, key).is_none() { tokens.grant(cx, key, lease_ms) } else { None };
        answer(cx.reply, cx.db.peek(key)?.map(Str::bytes), token);
        return Ok(());
    }
    let tokens = cx.engine.service::<Tokens>();
    match (tokens.lease_end(&cx.db, key), wait) {
        (None, _) => {
            let token = tokens.grant(cx, key, lease_ms);
            answer(cx.reply, None, token);
        }
        (Some(lease_end), Some(timeout)) => {
            cx.engine.alarms.set(cx.db.db(), key, later(lease_end, 1));
            cx.data().block_with(Block::on(&[key], Awaited::Change, timeout, args), nothing, nothing);
        }
        (Some(_), None) => nothing(cx.reply),
    }
    Ok(())
}

pub fn fill(cx: &mut ServerContext, args: Args) -> Result {
    let (mut ttl_ms, mut jitter, mut options) = (None, 0, Options(&args[4..]));
    while let Some(keyword) = options.keyword() {
        match &*keyword {
            b"PX" => ttl_ms = Some(milliseconds(options.value()?, "PX")?),
            b"JITTER" => jitter = options.value()?.integer()?,
            _ => return Err(Error::SYNTAX),
        }
    }
    let ttl_ms = ttl_ms.ok_or(Error::SYNTAX)?;
    if !(0..=100).contains(&jitter) {
        return Err(Error::new("ERR JITTER must be between 0 and 100 percent"));
    }
    let is_good = cx.engine.service::<Tokens>().redeem(&mut cx.db, args[1], args[2]);
    if is_good {
        let deadline = later(cx.db.now(), ttl_ms + fastrand::i64(0..=ttl_ms * jitter / 100));
        // Like any change, this voids the key's other tokens.
        store(&mut cx.data(), args[1], args[3], NewDeadline::At(deadline));
    }
    cx.reply.flag(is_good);
    Ok(())
}

pub fn abort(cx: &mut ServerContext, args: Args) -> Result {
    let was_good = cx.engine.service::<Tokens>().redeem(&mut cx.db, args[1], args[2]);
    cx.reply.flag(was_good);
    Ok(())
}
