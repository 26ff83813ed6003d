//! The limits and conditions that several of the commands have.

use ruddle_engine::server_prelude::*;
use ruddle_types::UnixMs;

/// Parses a length of time that is above zero, and short enough for its end to be stored.
pub fn milliseconds(argument: &[u8], what: &str) -> Result<i64> {
    const LONGEST: i64 = 1 << 46;
    let ms = argument.integer()?;
    if !(1..=LONGEST).contains(&ms) {
        return Err(Error::text(format!("ERR {what} must be between 1 and {LONGEST} milliseconds")));
    }
    Ok(ms)
}

pub fn later(time: UnixMs, ms: i64) -> UnixMs {
    UnixMs(time.0.saturating_add(ms))
}

/// For a command that has just blocked on a lease which was taken through its own connection.
///
/// If threads share that connection, the request that ends the lease queues behind the wait, so the wait gives way to
/// whatever follows it. A connection from a pool sends nothing while it waits, and its lease is ended through another.
pub fn give_way_to_own_connection(cx: &ServerContext) {
    if let Some(blocked) = cx.session.blocked().filter(|_| cx.origin == Origin::Client) {
        blocked.give_way();
    }
}

/// For a command that relies on this server seeing every write of a key. Not even a writable replica does.
pub fn require_primary(cx: &ServerContext) -> Result {
    if cx.engine.keyspace.is_replica() {
        return Err(Error::of(ErrorKind::ReadOnly, "READONLY This command needs a primary."));
    }
    Ok(())
}
