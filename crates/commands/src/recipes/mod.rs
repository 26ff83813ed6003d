//! Commands for the jobs that are easy to get wrong with plain ones: locks, cache fills, ids and rate limits.
//!
//! They keep their data in ordinary strings and hashes, and log ordinary commands.

mod cache;
mod carry;
mod clocks;
mod id;
mod lock;
mod throttle;

use std::sync::atomic::{AtomicBool, AtomicI64};

use ruddle_types::UnixMs;

use crate::prelude::*;
pub use carry::{Stamp, finish_loading, read_message, read_property, tend_clocks};
pub use lock::adopt_restored;

/// The version of Ruddle that introduced these commands.
const SINCE: &str = "0.1.0";

/// What the commands remember outside the keys.
#[derive(Default)]
pub struct Recipes {
    pub clocks: clocks::Clocks,
    origin: carry::Origin,
    /// Of all keys.
    last_id: AtomicI64,
    has_stored_locks: AtomicBool,
    pub kept_leases: lock::KeptLeases,
    cache_tokens: cache::Tokens,
}

/// A length of time that is above zero, and whose end can be written down for as long as clocks are right.
fn milliseconds(argument: &[u8], what: &str) -> Result<i64> {
    const LONGEST: i64 = 1 << 46;
    Some(argument.integer()?)
        .filter(|ms| (1..=LONGEST).contains(ms))
        .ok_or_else(|| Error::text(format!("ERR {what} must be between 1 and {LONGEST} milliseconds")))
}

/// For what rests on this server seeing every write of a key, which not even a writable replica does.
fn require_primary(cx: &Context) -> Result {
    if cx.engine.is_replica() { Err(Error::new("READONLY This command needs a primary.")) } else { Ok(()) }
}

/// Has a recent note of the clocks in the log, which reserves `time_ns` for tokens and ids.
fn reserve(cx: &mut Context, time_ns: i64) {
    cx.engine.recipes.clocks.reserve(time_ns, &mut cx.db, &cx.engine.keyspace.lease_clock, &cx.settings.dir);
}

fn later(time: UnixMs, ms: i64) -> UnixMs {
    UnixMs(time.0.saturating_add(ms))
}

pub fn commands() -> Vec<Spec> {
    let row = |name, arity, flags, handler| {
        Spec::new(name, arity, WRITE | flags, handler).key(1, RW | ACCESS | UPDATE).tips("nondeterministic_output")
    };
    let lock = |name, arity, flags, handler| row(name, arity, flags, handler).acl(Acl::HASH);
    vec![
        lock("lock.acquire", -4, DENYOOM | BLOCKING, lock::acquire).doc(
            SINCE,
            "key owner lease-ms [SHARED] [REENTRANT] [WAIT ms] [KEEPALIVE]",
            "Takes a lock, and returns its fencing token.",
        ),
        lock("lock.release", 3, FAST, lock::release).doc(
            SINCE,
            "key owner",
            "Gives up one hold of a lock, and returns how many are left.",
        ),
        lock("lock.renew", 4, FAST, lock::renew).doc(SINCE, "key owner lease-ms", "Restarts the lease of a lock."),
        Spec::new("lock.info", 2, READONLY, lock::info)
            .key(1, RO | ACCESS)
            .acl(Acl::HASH)
            .tips("nondeterministic_output")
            .doc(SINCE, "key", "Describes the holders of a lock, and counts its waiters."),
        row("cache.get", -4, BLOCKING, cache::get).doc(
            SINCE,
            "key LEASE ms [WAIT ms] [REFRESH ms]",
            "Returns a cached value, or to one caller a token for filling it.",
        ),
        row("cache.fill", -6, DENYOOM | FAST, cache::fill).doc(
            SINCE,
            "key token value PX ms [JITTER percent]",
            "Caches a value, unless the key was written since the token was given.",
        ),
        row("cache.abort", 3, FAST, cache::abort).doc(SINCE, "key token", "Passes a lease on to the next waiter."),
        row("id.next", -2, DENYOOM | FAST, id::next).doc(
            SINCE,
            "key [COUNT n]",
            "Returns a 64-bit id that rises with time.",
        ),
        row("cl.throttle", -5, DENYOOM | FAST, throttle::throttle).doc(
            SINCE,
            "key max_burst count period [quantity]",
            "Counts an action against a rate limit, and tells whether it is over.",
        ),
    ]
}
