//! The table of the commands.

use ruddle_engine::Family;
use ruddle_engine::prelude::*;
use ruddle_engine::table::Group;

use crate::{cache, id, lock, throttle};

/// The version of Ruddle that introduced the first of these commands. Later ones name the version that `INFO` reports.
const SINCE: &str = "0.1.0";

/// Each of the commands has one key, and a reply that depends on the time.
fn with_key(row: Row, access: KeyFlags) -> Row {
    row.key(1, access).tips("nondeterministic_output")
}

pub fn family() -> Family {
    let write =
        |name, arity, flags, handler| with_key(Row::server(name, arity, WRITE | flags, handler), RW | ACCESS | UPDATE);
    let lock = |name, arity, flags, handler| write(name, arity, flags, handler).acl(Acl::HASH);
    let cache = |name, arity, flags, handler| write(name, arity, FILLS_CACHE | flags, handler);
    let rows = vec![
        lock(lock::ACQUIRE, -4, DENYOOM | BLOCKING, lock::acquire).doc(
            SINCE,
            "key owner lease-ms [SHARED] [REENTRANT] [WAIT ms] [KEEPALIVE] [NOTIFY channel ms]",
            "Takes a lock, and returns its fencing token.",
        ),
        lock("lock.release", 3, FAST, lock::release).doc(
            SINCE,
            "key owner",
            "Gives up one hold of a lock, or a place in its line, and returns how many holds are left.",
        ),
        lock("lock.renew", 4, FAST, lock::renew).doc(SINCE, "key owner lease-ms", "Restarts the lease of a lock."),
        with_key(Row::server("lock.info", 2, READONLY, lock::info), RO | ACCESS).acl(Acl::HASH).doc(
            SINCE,
            "key",
            "Describes the holders of a lock, and counts its waiters.",
        ),
        cache(cache::GET, -4, BLOCKING, cache::get).doc(
            SINCE,
            "key LEASE ms [WAIT ms] [REFRESH ms] [OWNER name] [NOTIFY channel ms]",
            "Returns a cached value, or to one caller a token for filling it.",
        ),
        cache("cache.fill", -6, DENYOOM | FAST, cache::fill).doc(
            SINCE,
            "key token value PX ms [JITTER percent]",
            "Caches a value, unless the key was written since the token was given.",
        ),
        cache("cache.renew", 4, FAST, cache::renew).doc(
            "8.8.0",
            "key token lease-ms",
            "Lengthens the lease of a token.",
        ),
        cache("cache.abort", 3, FAST, cache::abort).doc(SINCE, "key token", "Passes a lease on to the next waiter."),
        cache("cache.leave", 3, FAST, cache::leave).doc(
            "8.8.0",
            "key owner",
            "Gives up an owner's place in line, and any lease that it has got.",
        ),
        write("id.next", -2, DENYOOM | FAST, id::next).doc(
            SINCE,
            "key [COUNT n]",
            "Returns a 64-bit id that rises with time.",
        ),
        with_key(Row::new("cl.throttle", -5, WRITE | DENYOOM | FAST, throttle::throttle), RW | ACCESS | UPDATE).doc(
            SINCE,
            "key max_burst count period [quantity]",
            "Counts an action against a rate limit, and tells whether it is over.",
        ),
    ];
    vec![(Group::new("recipes", Acl::STRING), rows)]
}
