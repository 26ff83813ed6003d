//! The handlers of `LOCK.*`.

use std::time::Duration;

use ruddle_engine::Block;
use ruddle_engine::server_prelude::*;
use ruddle_keyspace::{Awaited, steady_now};
use ruddle_resp::Reply;
use ruddle_types::lock::{Holder, Mode};
use ruddle_types::{Hash, UnixMs};

use super::Locks;
use super::state::{Lock, MANY_HOLDERS, MOST_HOLDERS};
use crate::notify::{Claim, MOST_RESERVATIONS, Notify, Reservations, Wanted};
use crate::rules::{give_way_to_own_connection, later, milliseconds, require_primary};

/// A connection remembers this many of its locks. Those that lapse, or are released through another, only age out.
const MOST_NOTED_TOKENS: usize = 1024;

struct AcquireOptions<'a> {
    mode: Mode,
    lease_ms: i64,
    is_reentrant: bool,
    keeps_alive: bool,
    /// The timeout, if the caller waits.
    wait: Option<Option<Duration>>,
    notify: Option<Notify<'a>>,
}

impl<'a> AcquireOptions<'a> {
    fn parse(args: Args<'a>, now: UnixMs) -> Result<Self> {
        let lease_ms = milliseconds(args[3], "the lease")?;
        let mut parsed =
            Self { mode: Mode::Exclusive, lease_ms, is_reentrant: false, keeps_alive: false, wait: None, notify: None };
        let mut options = Options(&args[4..]);
        while let Some(keyword) = options.keyword() {
            match &*keyword {
                b"SHARED" => parsed.mode = Mode::Shared,
                b"REENTRANT" => parsed.is_reentrant = true,
                b"KEEPALIVE" => parsed.keeps_alive = true,
                b"WAIT" => parsed.wait = Some(options.value()?.timeout_ms(now)?),
                b"NOTIFY" => parsed.notify = Some(Notify::parse(&mut options)?),
                _ => return Err(Error::SYNTAX),
            }
        }
        // A caller who is notified asks many times for one hold.
        if parsed.notify.is_some() && (parsed.wait.is_some() || parsed.is_reentrant) {
            return Err(Error::new("ERR NOTIFY cannot be combined with WAIT or REENTRANT"));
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
    if let Some(notify) = options.notify {
        notify.admit(cx, owner)?;
    }
    let locks = cx.engine.service::<Locks>();
    let mut lock = locks.find_for(cx, key, owner)?;
    let ends = later(cx.db.lease_now(), options.lease_ms);
    let holder = match lock.holder(owner) {
        Some(holder) => options.repeated(holder, ends)?,
        None if !lock.is_compatible_with(options.mode) || cx.is_behind_in_line(key) => {
            return wait_in_line(cx, args, &options, &lock);
        }
        None if lock.holders.len() < MOST_HOLDERS => {
            Holder { mode: options.mode, token: locks.clocks.new_token(cx), holds: 1, ends }
        }
        None if options.wait.is_some() || options.notify.is_some() => return wait_in_line(cx, args, &options, &lock),
        None => return Err(Error::text(format!("ERR a lock can have at most {MOST_HOLDERS} holders"))),
    };
    lock.set(owner, Some(holder));
    locks.store(cx, key, &lock);
    if options.keeps_alive {
        locks.renewals.add(cx, key, owner, holder.token, options.lease_ms);
    }
    note_taker(cx, holder.token);
    // The owner may also wait further back, and a holder who asks again is answered at once.
    cx.remove_stand_in(key, owner);
    cx.call_out_of_turn(owner);
    cx.reply.integer(holder.token);
    Ok(())
}

/// Takes the lock for a reservation whose turn it is. Returns false if that must go on waiting.
pub fn hand_over(cx: &mut ServerContext, key: &[u8], owner: &[u8], mode: Mode, lease_ms: i64) -> Result<bool> {
    let locks = cx.engine.service::<Locks>();
    let mut lock = locks.find_for(cx, key, owner)?;
    if lock.holder(owner).is_some() {
        return Ok(true);
    }
    if !lock.is_compatible_with(mode) || lock.holders.len() >= MOST_HOLDERS {
        await_end_of_lease(cx, key, mode, &lock);
        return Ok(false);
    }
    let ends = later(cx.db.lease_now(), lease_ms);
    lock.set(owner, Some(Holder { mode, token: locks.clocks.new_token(cx), holds: 1, ends }));
    locks.store(cx, key, &lock);
    Ok(true)
}

/// Has the line tried again when the end of a lease could let its first in.
fn await_end_of_lease(cx: &ServerContext, key: &[u8], mode: Mode, lock: &Lock) {
    let ends = lock.all().map(|holder| holder.ends);
    if let Some(earliest) = if lock.is_compatible_with(mode) { ends.min() } else { ends.max() } {
        let left_ms = earliest.0 - cx.db.lease_now().0;
        cx.engine.alarms.set(cx.db.db(), key, later(steady_now(), left_ms + 1));
    }
}

/// Ends a request that cannot have the lock now.
fn wait_in_line(cx: &mut ServerContext, args: Args, options: &AcquireOptions, lock: &Lock) -> Result {
    let (key, owner) = (args[1], args[2]);
    if let Some(notify) = options.notify {
        let (wanted, lease_ms) = (Wanted::Lock(options.mode), options.lease_ms);
        let claim = Claim { key: key.into(), owner: owner.into(), wanted, lease_ms };
        if !cx.engine.service::<Reservations>().reserve(cx, claim, notify) {
            return Err(Error::text(format!("ERR at most {MOST_RESERVATIONS} callers can wait with NOTIFY")));
        }
    }
    let Some(timeout) = options.wait else {
        cx.reply.null();
        return Ok(());
    };
    await_end_of_lease(cx, key, options.mode, lock);
    // Another command, such as `RENAME`, may have made a holder of one who waits further back.
    for (holder, _) in lock.holders.iter().take(MANY_HOLDERS) {
        cx.call_out_of_turn(holder);
    }
    let waits_for_itself = cx.origin == Origin::Client && is_held_through_own_connection(cx, key)?;
    let awaits = vec![(key, Awaited::Turn), (key, Awaited::Call(owner.into()))];
    cx.data().block_with(Block { awaits, timeout, retry: args }, Reply::null, Reply::null);
    if waits_for_itself {
        give_way_to_own_connection(cx);
    }
    Ok(())
}

/// Notes that the lock with this token is held through the requester's connection.
fn note_taker(cx: &ServerContext, token: i64) {
    let mut tokens = cx.requester().lock_tokens.lock();
    if tokens.len() >= MOST_NOTED_TOKENS && !tokens.contains(&token) {
        tokens.pop_first();
    }
    tokens.insert(token);
}

fn is_held_through_own_connection(cx: &ServerContext, key: &[u8]) -> Result<bool> {
    let tokens = cx.requester().lock_tokens.lock();
    Ok(!tokens.is_empty() && Lock::of(cx.db.peek(key)?, cx.db.lease_now())?.all().any(|it| tokens.contains(&it.token)))
}

pub fn release(cx: &mut ServerContext, args: Args) -> Result {
    let (key, owner) = (args[1], args[2]);
    let locks = cx.engine.service::<Locks>();
    let mut lock = locks.find_for(cx, key, owner)?;
    cx.remove_stand_in(key, owner);
    let Some(holder) = lock.holder(owner) else {
        cx.reply.integer(-1);
        return Ok(());
    };
    let holds = holder.holds - 1;
    lock.set(owner, (holds > 0).then_some(Holder { holds, ..holder }));
    locks.store(cx, key, &lock);
    if holds == 0 {
        locks.renewals.remove(cx, key, owner, holder.token);
        cx.requester().lock_tokens.lock().remove(&holder.token);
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
        note_taker(cx, holder.token);
    }
    cx.reply.flag(holder.is_some());
    Ok(())
}

pub fn info(cx: &mut ServerContext, args: Args) -> Result {
    let now = cx.db.lease_now();
    cx.db.read::<Hash>(args[1])?;
    let mut holders = Vec::from_iter(Lock::of(cx.db.peek(args[1])?, now)?.holders);
    holders.sort_unstable_by_key(|(_, holder)| holder.token);
    let waiters = cx.line_len(args[1]);
    let all = || holders.iter().map(|(_, holder)| holder);
    let field = |reply: &mut Reply, name: &str, value: Option<i64>| {
        reply.bulk(name);
        match value {
            Some(value) => reply.integer(value),
            None => reply.null(),
        }
    };
    cx.reply.map(5);
    cx.reply.bulk("mode");
    cx.reply.bulk(all().next().map_or("free", |holder| holder.mode.name()));
    cx.reply.bulk("holders");
    cx.reply.array(holders.len());
    for (owner, holder) in &holders {
        cx.reply.map(4);
        cx.reply.bulk("owner");
        cx.reply.bulk(owner);
        field(cx.reply, "token", Some(holder.token));
        field(cx.reply, "holds", Some(holder.holds));
        field(cx.reply, "ttl", Some(holder.ends.0 - now.0));
    }
    field(cx.reply, "token", all().map(|holder| holder.token).max());
    field(cx.reply, "ttl", all().map(|holder| holder.ends.0 - now.0).max());
    field(cx.reply, "waiters", Some(waiters as i64));
    Ok(())
}
