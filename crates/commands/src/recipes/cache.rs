//! `CACHE.*`: a miss gives one caller a token, and only a token that no write has overtaken can fill the key.
//!
//! A reader gets its token before it asks the database, and a writer deletes the key after it has changed the database.
//! So either the reader's query sees the change, or the deletion comes after the token and voids it or removes its fill.

use std::sync::atomic::{AtomicI64, AtomicU64, Ordering::Relaxed};

use ruddle_keyspace::{Lease, NewDeadline, ShardId, steady_now};
use ruddle_resp::Reply;
use ruddle_types::Str;

use super::{later, milliseconds, require_primary};
use crate::engine::{Block, Caller};
use crate::prelude::*;
use crate::string::store;

const LONGEST_LEASE_MS: i64 = 24 * 60 * 60 * 1000;

/// A token is 32 hexadecimal digits: a random number for this run of this server, and a count.
pub struct Tokens {
    run: u64,
    count: AtomicU64,
    /// The Unix second in which dead tokens were last removed.
    tidied: AtomicI64,
}

impl Default for Tokens {
    fn default() -> Self {
        let run = getrandom::u64().expect("the system has randomness");
        Self { run, count: AtomicU64::new(0), tidied: AtomicI64::new(0) }
    }
}

impl Tokens {
    fn text(&self, token: u64) -> String {
        hex::encode([self.run.to_be_bytes(), token.to_be_bytes()].as_flattened())
    }

    fn parse(&self, text: &[u8]) -> Option<u64> {
        let mut parts = [[0; 8]; 2];
        hex::decode_to_slice(text, parts.as_flattened_mut()).ok()?;
        let [run, token] = parts.map(u64::from_be_bytes);
        (run == self.run).then_some(token)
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

/// A new token, unless the server has too many.
fn grant(cx: &mut Context, key: &[u8], lease_ms: i64) -> Option<String> {
    let (tokens, ends) = (&cx.engine.recipes.cache_tokens, later(steady_now(), lease_ms));
    let lease =
        Lease { token: tokens.count.fetch_add(1, Relaxed), ends, dies: later(ends, cx.settings.cache_token_grace) };
    cx.db.grant_lease(key, lease, cx.settings.cache_max_leases).then(|| tokens.text(lease.token))
}

/// Whether the token was good. It no longer is.
fn redeem(cx: &mut Context, key: &[u8], token: &[u8]) -> bool {
    cx.engine.recipes.cache_tokens.parse(token).is_some_and(|token| cx.db.redeem_lease(key, token))
}

pub fn get(cx: &mut Context, args: Args) -> Result {
    let (key, now, mut options) = (args[1], cx.db.now(), Options(&args[2..]));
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
    require_primary(cx)?;
    // A waiter's miss was counted when it arrived.
    let value = if cx.caller == Caller::Waker { cx.db.find::<Str>(key)? } else { cx.db.read::<Str>(key)? };
    if let Some(value) = value {
        let is_ageing = refresh_ms.zip(value.as_ref().deadline()).is_some_and(|(ms, end)| end < later(now, ms));
        if !is_ageing {
            answer(cx.reply, Some(value.bytes()), None);
            return Ok(());
        }
        let token = if cx.db.running_lease(key).is_none() { grant(cx, key, lease_ms) } else { None };
        answer(cx.reply, cx.db.peek(key)?.map(Str::bytes), token);
        return Ok(());
    }
    match (cx.db.running_lease(key), wait) {
        (None, _) => {
            let token = grant(cx, key, lease_ms);
            answer(cx.reply, None, token);
        }
        (Some(lease), Some(timeout)) => {
            cx.set_steady_alarm(key, later(lease.ends, 1));
            cx.block_with(Block { keys: &[key], kind: None, timeout, retry: args }, nothing, nothing);
        }
        (Some(_), None) => nothing(cx.reply),
    }
    Ok(())
}

pub fn fill(cx: &mut Context, args: Args) -> Result {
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
    let is_good = redeem(cx, args[1], args[2]);
    if is_good {
        let deadline = later(cx.db.now(), ttl_ms + fastrand::i64(0..=ttl_ms * jitter / 100));
        // Like any change, this voids the key's other tokens.
        store(cx, args[1], args[3], NewDeadline::At(deadline));
    }
    cx.reply.flag(is_good);
    Ok(())
}

pub fn abort(cx: &mut Context, args: Args) -> Result {
    let was_good = redeem(cx, args[1], args[2]);
    cx.reply.flag(was_good);
    Ok(())
}

impl Context<'_> {
    /// Voids the tokens of the keys that a command has tried to write, whether or not that changed them.
    #[cold]
    pub(crate) fn void_overtaken_tokens(&mut self, spec: &Spec, args: Args) {
        if spec.flags.contains(WRITE) && self.engine.keyspace.lease_count() > 0 && !spec.name.starts_with("cache.") {
            spec.for_each_key(args, |index, access| {
                if !access.contains(RO) {
                    self.db.void_leases(self.db.db(), args[index]);
                }
            });
        }
    }

    /// Frees the tokens that are too old, once a second. A shard that is in use waits for the next time.
    pub(crate) fn remove_dead_tokens(&mut self) {
        let second = self.db.now().0 / 1000;
        if self.engine.keyspace.lease_count() > 0
            && self.engine.recipes.cache_tokens.tidied.swap(second, Relaxed) != second
        {
            for shard in ShardId::all() {
                if self.db.lock(shard).is_ok() {
                    self.db.remove_dead_leases(shard);
                }
                self.commit();
            }
        }
    }
}
