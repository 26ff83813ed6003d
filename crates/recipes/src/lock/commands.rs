//! The handlers of `LOCK.*`.

use std::time::Duration;

use ruddle_engine::Block;
use ruddle_engine::server_prelude::*;
use ruddle_keyspace::{Awaited, steady_now};
use ruddle_resp::Reply;
use ruddle_types::UnixMs;
use ruddle_types::lock::{Holder, Mode};

use super::Locks;
use super::state::{Lock, MANY_HOLDERS, MOST_HOLDERS};
use crate::rules::{later, milliseconds, require_primary};

struct AcquireOptions {
    mode: Mode,
    lease_ms: i64,
    is_reentrant: bool,
    keeps_alive: bool,
    /// The timeout, if the caller waits.
    wait: Option<Option<Duration>>,
}

impl AcquireOptions {
    fn parse(args: Args, now: UnixMs) -> Result<Self> {
        let lease_ms = milliseconds(args[3], "the lease")?;
        let mut parsed = Self { mode: Mode::Exclusive, lease_ms, is_reentrant: false, keeps_alive: false, wait: None };
        let mut options = Options(&args[4..]);
        while let Some(keyword) = options.keyword() {
            match &*keyword {
                b"SHARED" => parsed.mode = Mode::Shared,
                b"REENTRANT" => parsed.is_reentrant = true,
                b"KEEPALIVE" => parsed.keeps_alive = true,
                b"WAIT" => parsed.wait = Some(options.value()?.timeout_ms(now)?),
                _ => return Err(Error::SYNTAX),
            }
        }
        Ok(parsed)
    }

    /// What an owner holds after asking again. The lease never gets shorter, since an outer hold relies on it.
    fn repeated(&self, holder: Holder, ends: UnixMs) -> Result<Holder> {
        if (holder.mode, self.mode) == (Mode::Shared, Mode::Exclusive) {
            return Err(Error::new("ERR a shared lock cannot be upgraded; release it first"));
        }
        Ok(Holder { holds: holder.holds + i64::from(self.is_reentrant), ends: ends.max(holder.ends), ..holder })
    }
}

pub fn acquire(cx: &mut ServerContext, args: Args) -> Result {
    let (key, owner) = (args[1], args[2]);
    let options = AcquireOptions::parse(args, cx.db.now())?;
    if options.keeps_alive {
        require_primary(cx)?;
    }
    let locks = cx.engine.service::<Locks>();
    let mut lock = locks.find_for(cx, key, owner)?;
    let ends = later(cx.db.lease_now(), options.lease_ms);
    let is_compatible = lock.all().all(|holder| holder.mode == Mode::Shared && options.mode == Mode::Shared);
    let holder = match lock.holder(owner) {
        Some(holder) => options.repeated(holder, ends)?,
        None if !is_compatible || cx.is_behind_in_line(key) => {
            match options.wait {
                Some(timeout) => wait_in_line(cx, args, timeout, &lock, lock.all().map(|holder| holder.ends).max()),
                None => cx.reply.null(),
            }
            return Ok(());
        }
        None if lock.holders.len() >= MOST_HOLDERS => {
            if let Some(timeout) = options.wait {
                wait_in_line(cx, args, timeout, &lock, lock.all().map(|holder| holder.ends).min());
                return Ok(());
            }
            return Err(Error::text(format!("ERR a lock can have at most {MOST_HOLDERS} holders")));
        }
        None => Holder { mode: options.mode, token: locks.clocks.new_token(cx), holds: 1, ends },
    };
    lock.set(owner, Some(holder));
    locks.store(cx, key, &lock);
    if options.keeps_alive {
        locks.renewals.add(cx, key, owner, holder.token, options.lease_ms);
    }
    // The owner may also wait further back, and a holder who asks again is answered at once.
    cx.call_out_of_turn(owner);
    cx.reply.integer(holder.token);
    Ok(())
}

/// Unless the lock changes, the caller cannot get it before `earliest`.
fn wait_in_line(cx: &mut ServerContext, args: Args, timeout: Option<Duration>, lock: &Lock, earliest: Option<UnixMs>) {
    let (key, owner) = (args[1], args[2]);
    if let Some(earliest) = earliest {
        let left_ms = earliest.0 - cx.db.lease_now().0;
        cx.engine.alarms.set(cx.db.db(), key, later(steady_now(), left_ms + 1));
    }
    // Another command, such as `RENAME`, may have made a holder of one who waits further back.
    for (holder, _) in lock.holders.iter().take(MANY_HOLDERS) {
        cx.call_out_of_turn(holder);
    }
    let awaits = vec![(key, Awaited::Turn), (key, Awaited::Call(owner.into()))];
    cx.data().block_with(Block { awaits, timeout, retry: args }, Reply::null, Reply::null);
}

pub fn release(cx: &mut ServerContext, args: Args) -> Result {
    let (key, owner) = (args[1], args[2]);
    let locks = cx.engine.service::<Locks>();
    let mut lock = locks.find_for(cx, key, owner)?;
    let Some(holder) = lock.holder(owner) else {
        cx.reply.integer(-1);
        return Ok(());
    };
    let holds = holder.holds - 1;
    lock.set(owner, (holds > 0).then_some(Holder { holds, ..holder }));
    locks.store(cx, key, &lock);
    if holds == 0 {
        locks.renewals.remove(cx, key, owner, holder.token);
    }
    cx.reply.integer(holds);
    Ok(())
}

pub fn renew(cx: &mut ServerContext, args: Args) -> Result {
    let (key, owner, lease_ms) = (args[1], args[2], milliseconds(args[3], "the lease")?);
    let locks = cx.engine.service::<Locks>();
    let mut lock = locks.find_for(cx, key, owner)?;
    let holder = lock.holder(owner);
    if let Some(holder) = holder {
        lock.set(owner, Some(Holder { ends: later(cx.db.lease_now(), lease_ms), ..holder }));
        locks.store(cx, key, &lock);
        locks.renewals.bring_forward(cx, key, owner, holder.token, lease_ms);
    }
    cx.reply.flag(holder.is_some());
    Ok(())
}

pub fn info(cx: &mut ServerContext, args: Args) -> Result {
    let now = cx.db.lease_now();
    let mut lock = Lock::of(cx.db.read(args[1])?, now)?;
    let waiters = cx.line_len(args[1]);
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
    field(cx.reply, "ttl", lock.last_end().map(|end| end.0 - now.0));
    field(cx.reply, "waiters", Some(waiters as i64));
    Ok(())
}
