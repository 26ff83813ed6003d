//! Work that no request asks for. The server calls it on a timer.

use std::cell::LazyCell;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use ruddle_keyspace::{DbIndex, SHARDS, ShardId, Watch};
use ruddle_types::UnixMs;

use super::{Blocked, Condition, Context, Engine, Session};

/// How many keys are looked at under one lock, which keeps the hold well below a millisecond.
const SWEEP_BATCH: usize = 256;

/// A watch or waiter that needs attention under its key's lock.
pub(crate) enum Registration {
    Watch(DbIndex, Box<[u8]>, Arc<Watch>),
    Waiter(DbIndex, Box<[u8]>, Arc<Blocked>),
    /// A waiter whose key changed while its other shards were out of reach.
    Unserved(Arc<Blocked>),
}

impl Context<'_> {
    /// Settles a registration now if that takes no waiting, and otherwise leaves it to the next upkeep.
    pub(crate) fn deregister(&mut self, registration: Registration) {
        match &registration {
            Registration::Watch(db, key, watch) if self.db.lock_shard_of(key).is_ok() => {
                self.db.unwatch(*db, key, watch);
            }
            Registration::Waiter(db, key, blocked) if self.db.lock_shard_of(key).is_ok() => {
                self.withdraw_waiter(*db, key, blocked);
            }
            Registration::Unserved(blocked) if self.db.widen().is_ok() => {
                self.serve_late(Arc::clone(blocked));
                self.release_effects();
            }
            _ => self.engine.leftovers.lock().push(registration),
        }
    }
}

/// Where the sweep for expired keys goes on.
pub struct Sweeper {
    session: Session,
    next_shard: usize,
}

impl Default for Sweeper {
    fn default() -> Self {
        Self { session: Session::internal(), next_shard: 0 }
    }
}

impl Sweeper {
    /// Removes expired keys for about `budget`, skipping shards that are in use. Returns whether the round is done.
    pub fn sweep(&mut self, engine: &Engine, budget: Duration) -> bool {
        if engine.conditions.holds(Condition::Loading) || engine.conditions.holds(Condition::Stopping) {
            return true;
        }
        if engine.is_paused() || engine.switches.sweep_is_off.load(Relaxed) {
            return true;
        }
        let (started, next_shard) = (Instant::now(), &mut self.next_shard);
        let is_done = engine.with_context(&mut self.session, |cx| {
            while *next_shard < SHARDS {
                let shard = ShardId::from_low_bits(*next_shard as u64);
                let more = cx.db.lock(shard).is_ok() && cx.db.sweep(shard, SWEEP_BATCH);
                cx.commit();
                if !more {
                    *next_shard += 1;
                } else if started.elapsed() > budget {
                    return false;
                }
            }
            *next_shard = 0;
            true
        });
        let (stats, elapsed) = (engine.stats.local(), started.elapsed());
        stats.sweep_micros.add(elapsed.as_micros() as i64);
        stats.sweeps_cut_short.add((!is_done).into());
        engine.note_latency("expire-cycle", elapsed);
        is_done
    }

    /// Settles the registrations that were left over, and frees what has grown too old.
    pub fn tidy(&mut self, engine: &Engine) {
        engine.routing.targets.close_idle();
        engine.with_context(&mut self.session, |cx| cx.remove_dead_tokens());
        engine.with_context(&mut self.session, |cx| cx.tidy_tracking());
        let leftovers = std::mem::take(&mut *engine.leftovers.lock());
        for registration in leftovers {
            engine.with_context(&mut self.session, |cx| cx.deregister(registration));
        }
    }
}

impl Engine {
    /// Whether a test has stopped the periodic work.
    pub fn is_upkeep_off(&self) -> bool {
        self.switches.upkeep_is_off.load(Relaxed)
    }

    /// Disconnects clients that have been idle or behind for too long.
    pub fn check_clients(&self) {
        let (settings, now) = (self.settings.load(), UnixMs::now());
        let keepers = LazyCell::new(|| self.recipes.kept_leases.keepers());
        for client in self.clients.all().into_iter().filter(|client| client.tie.get().is_none()) {
            let listens = client.is_subscriber() || client.activity.is_monitor.load(Relaxed);
            let may_time_out = settings.timeout > 0 && !listens && client.blocked().is_none();
            let is_idle = may_time_out && client.activity.idle_ms(now) > i64::from(settings.timeout) * 1000;
            if is_idle && !keepers.contains(&client.id) {
                tracing::debug!("Closing the idle client {}", client.id);
                client.kill();
            }
            client.enforce_output_limits(self, &settings.client_output_buffer_limit);
        }
        self.evict_clients();
    }
}
