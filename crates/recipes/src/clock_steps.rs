//! Keeping the leases of locks at their lengths when the system's clock is set.

use ruddle_engine::server_prelude::*;
use ruddle_keyspace::ShardId;

use crate::clocks::Clocks;
use crate::lock::{LARGEST_IGNORED_SHIFT_MS, Locks};

/// Whether the server may change keys of its own accord.
pub fn may_write(engine: &Engine) -> bool {
    !engine.keyspace.is_replica()
        && !engine.is_paused()
        && !engine.conditions.holds(Condition::Loading)
        && !engine.conditions.holds(Condition::Stopping)
}

/// Moves the lease clock to the system's, and all leases with it, so that stored times are Unix times again.
pub fn follow_system_clock(engine: &Engine, clocks: &Clocks, locks: &Locks) {
    if !may_write(engine)
        || engine.keyspace.lease_clock.lag_ms(&engine.keyspace.clock).abs() <= LARGEST_IGNORED_SHIFT_MS
    {
        return;
    }
    engine.keyspace.run_blocking(|| {
        // Looking shard by shard first spares a server without locks the stall of looking under all of them.
        let found_locks = engine.with_context(&mut engine.internal_session(), |cx| {
            ShardId::all().any(|shard| !cx.db.locks_in(shard).is_empty())
        });
        engine.with_global_lock(|cx| {
            cx.db.lock_all();
            if !may_write(engine) {
                return;
            }
            let lease_clock = &engine.keyspace.lease_clock;
            let lag_ms = lease_clock.lag_ms(&engine.keyspace.clock);
            let moved = if found_locks || locks.has_stored_any() { locks.shift_all(cx, lag_ms) } else { 0 };
            lease_clock.shift(lag_ms);
            clocks.outdate_note();
            if moved > 0 {
                clocks.refresh_note(cx);
            }
            // A group's time catches up with a step back in many small ones.
            if moved > 0 && !engine.keyspace.clock.is_steered() {
                tracing::info!(
                    "The system's clock differs by {lag_ms} ms from that of {moved} locks, which keep their leases"
                );
            }
        });
    });
}
