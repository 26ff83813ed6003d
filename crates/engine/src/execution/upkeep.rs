//! Work that no request asks for. The server calls it on a timer.

use std::cell::LazyCell;
use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use ruddle_keyspace::{DbIndex, SHARDS, ShardId, Watch, steady_now};
use ruddle_types::UnixMs;

use super::{Engine, ServerContext, Session};
use crate::client::Blocked;
use crate::conditions::Condition;

/// How many keys are looked at under one lock, which keeps the hold well below a millisecond.
const SWEEP_BATCH: usize = 256;

/// How many alarms are rung before the thread's connections get a turn.
const ALARM_BATCH: usize = 128;

/// A watch or waiter that needs attention under its key's lock.
pub(super) enum Leftover {
    Watch(DbIndex, Box<[u8]>, Arc<Watch>),
    Waiter(DbIndex, Box<[u8]>, Arc<Blocked>),
    /// A waiter whose key changed while its other shards were out of reach.
    Unserved(Arc<Blocked>),
}

impl ServerContext<'_> {
    /// Settles it now if that takes no waiting, and otherwise leaves it to the next upkeep.
    pub(super) fn settle(&mut self, leftover: Leftover) {
        match &leftover {
            Leftover::Watch(db, key, watch) if self.db.lock_shard_of(key).is_ok() => {
                self.db.unwatch(*db, key, watch);
            }
            Leftover::Waiter(db, key, blocked) if self.db.lock_shard_of(key).is_ok() => {
                self.withdraw_waiter(*db, key, blocked);
            }
            Leftover::Unserved(blocked) if self.db.take_global_lock().is_ok() => {
                self.serve_late(Arc::clone(blocked));
                self.release_effects();
            }
            _ => self.engine.leftovers.lock().push(leftover),
        }
    }
}

/// Where the sweep for expired keys goes on.
pub struct Sweeper {
    session: Session,
    next_shard: usize,
    next_client_check: Instant,
}

impl Sweeper {
    pub fn new(engine: &Engine) -> Self {
        Self { session: engine.internal_session(), next_shard: 0, next_client_check: Instant::now() }
    }

    /// Removes expired keys for about `budget`, skipping shards that are in use. Returns whether the round is done.
    pub fn sweep(&mut self, engine: &Engine, budget: Duration) -> bool {
        if engine.conditions.holds(Condition::Loading) || engine.conditions.holds(Condition::Stopping) {
            return true;
        }
        // While the log cannot be written, each removal would be one more write that nobody may hear of.
        if engine.is_paused() || engine.is_sweep_off.load(Relaxed) || engine.gate.has_failed() {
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

    /// Checks the clients, gives each service its tick, and settles what was left over.
    pub fn tick(&mut self, engine: &Engine) {
        if self.next_client_check <= Instant::now() {
            let served = LazyCell::new(|| {
                engine.services().flat_map(|service| service.served_clients()).collect::<HashSet<_>>()
            });
            engine.clients.check_all(&engine.settings.load(), |client| served.contains(&client.id));
            self.next_client_check = Instant::now() + engine.clients.pause_between_walks();
        }
        for service in engine.services() {
            engine.with_context(&mut self.session, |cx| service.tick(cx));
        }
        engine.with_context(&mut self.session, |cx| cx.tidy_tracking());
        let leftovers = std::mem::take(&mut *engine.leftovers.lock());
        for leftover in leftovers {
            engine.with_context(&mut self.session, |cx| cx.settle(leftover));
        }
    }
}

impl Engine {
    /// Rings some alarms that are due, and returns the steady time of the next.
    pub fn ring_alarms(&self, session: &mut Session) -> UnixMs {
        let now = steady_now();
        for (db, key) in std::iter::from_fn(|| self.alarms.take_due(now)).take(ALARM_BATCH) {
            self.with_context(session, |cx| {
                cx.db.select(db);
                if cx.db.lock_shard_of(&key).is_err() {
                    return self.alarms.set(db, &key, UnixMs(steady_now().0 + 1));
                }
                for service in self.services() {
                    service.alarm(cx, &key);
                }
                cx.db.wake_waiters(db, &key);
            });
        }
        self.alarms.earliest()
    }

    /// Advances the running pass of the defragmenter for about `budget`. Returns whether there is more to do right now.
    pub fn defragment(&self, session: &mut Session, budget: Duration) -> bool {
        self.with_context(session, |cx| self.defragmenter.advance(&mut cx.db, &cx.settings, budget))
    }
}
