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

use crate::notify::{Claim, Notify, Reservations, Wanted};
use crate::rules::{give_way_to_own_connection, later, milliseconds, require_primary};
pub use tokens::Tokens;
use tokens::{Lease, Taker};

pub const GET: &str = "cache.get";

const LONGEST_LEASE_MS: i64 = 24 * 60 * 60 * 1000;
const LONGEST_OWNER: usize = 256;

struct GetOptions<'a> {
    lease_ms: i64,
    /// The timeout, if the caller waits.
    wait: Option<Option<Duration>>,
    /// A value with less time to live than this comes with a token.
    refresh_ms: Option<i64>,
    owner: Option<&'a [u8]>,
    notify: Option<Notify<'a>>,
}

impl<'a> GetOptions<'a> {
    fn parse(mut options: Options<'a>, now: UnixMs) -> Result<Self> {
        let (mut lease_ms, mut wait, mut refresh_ms, mut owner, mut notify) = (None, None, None, None, None);
        while let Some(keyword) = options.keyword() {
            match &*keyword {
                b"LEASE" => lease_ms = Some(options.value()?.integer()?),
                b"WAIT" => wait = Some(options.value()?.timeout_ms(now)?),
                b"REFRESH" => refresh_ms = Some(milliseconds(options.value()?, "REFRESH")?),
                b"OWNER" => owner = Some(options.value()?),
                b"NOTIFY" => notify = Some(Notify::parse(&mut options)?),
                _ => return Err(Error::SYNTAX),
            }
        }
        let lease_ms = checked_lease(lease_ms.ok_or(Error::SYNTAX)?)?;
        if owner.is_some_and(|owner| owner.len() > LONGEST_OWNER) {
            return Err(Error::text(format!("ERR OWNER can have at most {LONGEST_OWNER} bytes")));
        }
        if notify.is_some() && (owner.is_none() || wait.is_some()) {
            return Err(Error::new("ERR NOTIFY needs OWNER, and cannot be combined with WAIT"));
        }
        Ok(Self { lease_ms, wait, refresh_ms, owner, notify })
    }
}

fn checked_lease(ms: i64) -> Result<i64> {
    if !(1..=LONGEST_LEASE_MS).contains(&ms) {
        return Err(Error::text(format!("ERR LEASE must be between 1 and {LONGEST_LEASE_MS} milliseconds")));
    }
    Ok(ms)
}

/// With `NOTIFY`, the reply also says whether the caller has a place in line.
fn answer(reply: &mut Reply, value: Option<&[u8]>, token: Option<String>, is_in_line: Option<bool>) {
    reply.array(2 + usize::from(is_in_line.is_some()));
    reply.bulk_or_null(value);
    reply.bulk_or_null(token);
    if let Some(is_in_line) = is_in_line {
        reply.flag(is_in_line);
    }
}

fn nothing(reply: &mut Reply) {
    answer(reply, None, None, None);
}

pub fn get(cx: &mut ServerContext, args: Args) -> Result {
    let (key, now) = (args[1], cx.db.now());
    let GetOptions { lease_ms, wait, refresh_ms, owner, notify } = GetOptions::parse(Options(&args[2..]), now)?;
    require_primary(cx)?;
    if let Some((notify, owner)) = notify.zip(owner) {
        notify.admit(cx, owner)?;
    }
    let not_in_line = notify.map(|_| false);
    // A waiter's miss was counted when it arrived.
    let value = if cx.origin == Origin::Waiter { cx.db.find::<Str>(key)? } else { cx.db.read::<Str>(key)? };
    let is_miss = value.is_none();
    if let Some(value) = value {
        let is_ageing = refresh_ms.zip(value.as_ref().deadline()).is_some_and(|(ms, end)| end < later(now, ms));
        if !is_ageing {
            answer(cx.reply, Some(value.bytes()), None, not_in_line);
            return Ok(());
        }
    }
    let taker = Taker { owner, client_id: Some(cx.requester().id) };
    let token = match cx.engine.service::<Tokens>().lease(cx, key, taker, lease_ms) {
        Lease::Granted(token) => {
            if let Some(owner) = owner {
                cx.remove_stand_in(key, owner);
            }
            Some(token)
        }
        Lease::Taken { ends, client_id } if is_miss => {
            if let Some((notify, owner)) = notify.zip(owner) {
                let claim = Claim { key: key.into(), owner: owner.into(), wanted: Wanted::ValueOrToken, lease_ms };
                let is_in_line = cx.engine.service::<Reservations>().reserve(cx, claim, notify);
                answer(cx.reply, None, None, Some(is_in_line));
                return Ok(());
            }
            if let Some(timeout) = wait {
                cx.engine.alarms.set(cx.db.db(), key, later(ends, 1));
                cx.data().block_with(Block::on(&[key], Awaited::Change, timeout, args), nothing, nothing);
                if client_id == taker.client_id {
                    give_way_to_own_connection(cx);
                }
                return Ok(());
            }
            None
        }
        Lease::Taken { .. } | Lease::TooMany => None,
    };
    answer(cx.reply, cx.db.peek(key)?.map(Str::bytes), token, not_in_line);
    Ok(())
}

/// Takes the lease for a reservation whose turn it is, unless there is a value. Returns false if that must go on waiting.
pub fn hand_over(cx: &mut ServerContext, key: &[u8], owner: &[u8], lease_ms: i64) -> bool {
    if cx.db.exists(key) {
        return true;
    }
    let taker = Taker { owner: Some(owner), client_id: None };
    let Lease::Taken { ends, .. } = cx.engine.service::<Tokens>().lease(cx, key, taker, lease_ms) else { return true };
    cx.engine.alarms.set(cx.db.db(), key, later(ends, 1));
    false
}

pub fn renew(cx: &mut ServerContext, args: Args) -> Result {
    let lease_ms = checked_lease(args[3].integer()?)?;
    let is_good = cx.engine.service::<Tokens>().renew(cx, args[1], args[2], lease_ms);
    cx.reply.flag(is_good);
    Ok(())
}

pub fn leave(cx: &mut ServerContext, args: Args) -> Result {
    let (key, owner) = (args[1], args[2]);
    let had_place = cx.remove_stand_in(key, owner).is_some();
    let had_token = cx.engine.service::<Tokens>().give_up(&mut cx.db, key, owner);
    cx.reply.flag(had_place || had_token);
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
