//! `LOCK.*`: exclusive and shared locks with leases, fencing tokens and one fair line of waiters.
//!
//! The line is the key's list of blocked commands. Nobody gets the lock while another waits ahead of them, which keeps
//! readers from starving a writer. A release serves the next in line before it unlocks the key's shard.

mod keepalive;
mod state;

use std::time::Duration;

use ruddle_keyspace::steady_now;
use ruddle_resp::Reply;
use ruddle_types::lock::{Holder, Mode, latest};
use ruddle_types::{Entry, Hash, UnixMs, Value};

use super::{later, milliseconds, require_primary};
use crate::engine::{Block, Caller};
use crate::prelude::*;
pub use keepalive::KeptLeases;
use state::Lock;

const ACQUIRE: &str = "lock.acquire";

/// Every command on a lock reads all its holders.
const MOST_HOLDERS: usize = 1000;

/// Clocks that differ by no more than this count as the same.
pub const LARGEST_IGNORED_SHIFT_MS: i64 = 50;

struct Wish {
    mode: Mode,
    lease_ms: i64,
    is_reentrant: bool,
    keeps_alive: bool,
    /// The timeout, if the caller waits.
    wait: Option<Option<Duration>>,
}

impl Wish {
    fn parse(args: Args, now: UnixMs) -> Result<Self> {
        let (lease_ms, mut options) = (milliseconds(args[3], "the lease")?, Options(&args[4..]));
        let mut wish = Self { mode: Mode::Exclusive, lease_ms, is_reentrant: false, keeps_alive: false, wait: None };
        while let Some(keyword) = options.keyword() {
            match &*keyword {
                b"SHARED" => wish.mode = Mode::Shared,
                b"REENTRANT" => wish.is_reentrant = true,
                b"KEEPALIVE" => wish.keeps_alive = true,
                b"WAIT" => wish.wait = Some(options.value()?.timeout_ms(now)?),
                _ => return Err(Error::SYNTAX),
            }
        }
        Ok(wish)
    }

    /// What an owner holds after asking again. The lease never gets shorter, since an outer hold relies on it.
    fn repeated(&self, holder: Holder, ends: UnixMs) -> Result<Holder> {
        if (holder.mode, self.mode) == (Mode::Shared, Mode::Exclusive) {
            return Err(Error::new("ERR a shared lock cannot be upgraded; release it first"));
        }
        Ok(Holder { holds: holder.holds + i64::from(self.is_reentrant), ends: ends.max(holder.ends), ..holder })
    }
}

/// Moves the end of each running lease.
pub fn shift_leases(cx: &mut Context, key: &[u8], ms: i64) {
    if let Ok(lock) = Lock::find(cx, key) {
        lock.shift(cx, key, ms);
    }
}

/// Follows a `RESTORE` with a time to live. A lock then comes from a server whose clock may differ from this one's.
pub fn adopt_restored(cx: &mut Context, key: &[u8], deadline: UnixMs) {
    let Ok(Some(entry)) = cx.db.peek::<Entry>(key) else { return };
    let Some((token, ends)) = latest(entry).filter(|_| cx.caller != Caller::Replay) else { return };
    let (clocks, token_ns) = (&cx.engine.recipes.clocks, token.saturating_mul(1000));
    if clocks.trusts(token_ns) {
        clocks.raise_floor(token_ns);
    }
    let shift_ms = later(cx.db.lease_now(), deadline.0 - cx.db.now().0).0 - ends.0;
    if let Ok(lock) = Lock::of(Hash::of(entry), UnixMs(0)) {
        lock.shift(cx, key, if shift_ms.abs() > LARGEST_IGNORED_SHIFT_MS { shift_ms } else { 0 });
    }
}

fn new_token(cx: &mut Context) -> i64 {
    cx.engine.recipes.clocks.new_token(&mut cx.db, &cx.engine.keyspace.lease_clock, &cx.settings.dir)
}

pub fn acquire(cx: &mut Context, args: Args) -> Result {
    let (key, owner, wish) = (args[1], args[2], Wish::parse(args, cx.db.now())?);
    if wish.keeps_alive {
        require_primary(cx)?;
    }
    let (lock, ends) = (Lock::find(cx, key)?, later(cx.db.lease_now(), wish.lease_ms));
    let fits = lock.all().all(|holder| (holder.mode, wish.mode) == (Mode::Shared, Mode::Shared));
    let holder = match lock.holder(owner) {
        Some(holder) => wish.repeated(holder, ends)?,
        None if !fits || cx.waiters_ahead(key, ACQUIRE).next().is_some() => {
            wait(cx, args, &wish, lock);
            return Ok(());
        }
        None if lock.holders.len() >= MOST_HOLDERS => {
            return Err(Error::text(format!("ERR a lock can have at most {MOST_HOLDERS} holders")));
        }
        None => Holder { mode: wish.mode, token: new_token(cx), holds: 1, ends },
    };
    lock.set(cx, key, owner, Some(holder))?;
    if wish.keeps_alive {
        cx.keep_lease(key, owner, holder.token, wish.lease_ms);
    }
    cx.reply.integer(holder.token);
    Ok(())
}

fn wait(cx: &mut Context, args: Args, wish: &Wish, lock: Lock) {
    let Some(timeout) = wish.wait else { return cx.reply.null() };
    if let Some(free_at) = lock.all().map(|holder| holder.ends).max() {
        cx.set_steady_alarm(args[1], later(steady_now(), free_at.0 - cx.db.lease_now().0 + 1));
    }
    // Of those behind this one, only a holder who asks again can be answered.
    cx.pass_over_waiters(move |request| request.spec.name == ACQUIRE && lock.holder(request.args()[2]).is_none());
    cx.block_with(Block { keys: &args[1..2], kind: None, timeout, retry: args }, Reply::null, Reply::null);
}

pub fn release(cx: &mut Context, args: Args) -> Result {
    let (key, owner, lock) = (args[1], args[2], Lock::find(cx, args[1])?);
    let Some(holder) = lock.holder(owner) else {
        cx.reply.integer(-1);
        return Ok(());
    };
    let holds = holder.holds - 1;
    lock.set(cx, key, owner, (holds > 0).then_some(Holder { holds, ..holder }))?;
    if holds == 0 {
        cx.forget_kept_lease(key, holder.token);
    }
    cx.reply.integer(holds);
    Ok(())
}

pub fn renew(cx: &mut Context, args: Args) -> Result {
    let (key, owner, lease_ms) = (args[1], args[2], milliseconds(args[3], "the lease")?);
    let lock = Lock::find(cx, key)?;
    let holder = lock.holder(owner).map(|holder| Holder { ends: later(cx.db.lease_now(), lease_ms), ..holder });
    if let Some(holder) = holder {
        lock.set(cx, key, owner, Some(holder))?;
        cx.hasten_kept_lease(key, holder.token, lease_ms);
    }
    cx.reply.flag(holder.is_some());
    Ok(())
}

pub fn info(cx: &mut Context, args: Args) -> Result {
    let now = cx.db.lease_now();
    let mut lock = Lock::of(cx.db.read(args[1])?, now)?;
    let waiters = cx.waiters_ahead(args[1], ACQUIRE).count();
    lock.holders.sort_unstable_by_key(|(_, holder)| holder.token);
    let field = |reply: &mut Reply, name: &str, value: Option<i64>| {
        reply.bulk(name);
        match value {
            Some(value) => reply.integer(value),
            None => reply.null(),
        }
    };
    cx.reply.map(5);
    cx.reply.bulk("mode");
    cx.reply.bulk(lock.all().next().map_or("free", |holder| holder.mode.name()));
    cx.reply.bulk("holders");
    cx.reply.array(lock.holders.len());
    for (owner, holder) in &lock.holders {
        cx.reply.map(4);
        cx.reply.bulk("owner");
        cx.reply.bulk(owner);
        field(cx.reply, "token", Some(holder.token));
        field(cx.reply, "holds", Some(holder.holds));
        field(cx.reply, "ttl", Some(holder.ends.0 - now.0));
    }
    field(cx.reply, "token", lock.all().map(|holder| holder.token).max());
    field(cx.reply, "ttl", lock.all().map(|holder| holder.ends.0 - now.0).max());
    field(cx.reply, "waiters", Some(waiters as i64));
    Ok(())
}
