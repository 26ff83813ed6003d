//! The thread that scans for new indexes and drops temporary ones. It runs only while it has work.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use ruddle_engine::server_prelude::*;

use super::{Search, keys_of};
use crate::Index;

const PAUSE_WHEN_FULL: Duration = Duration::from_millis(100);

/// Only a server that takes writes drops an index by itself. Its replicas hear of that.
pub fn may_drop(engine: &Engine, index: &Index) -> bool {
    let is_writable = || {
        let refuses = [Condition::Loading, Condition::ReadOnly].into_iter().any(|it| engine.conditions.holds(it));
        !refuses && !engine.keyspace.is_replica() && !engine.is_paused() && !engine.gate.has_failed()
    };
    index.has_lapsed() && is_writable()
}

pub fn is_memory_full(engine: &Engine) -> bool {
    let limit = engine.memory_bounds.maxmemory(&engine.settings.load());
    limit > 0 && !engine.keyspace.is_replica() && engine.limited_memory() > limit as i64
}

impl Search {
    pub(super) fn wake_worker(&self) {
        let (mut is_working, Some(search)) = (self.is_working.lock(), self.me.upgrade()) else { return };
        if !*is_working {
            // If no thread can be had, the next tick tries again.
            let spawned = thread::Builder::new().name("search-index".into()).spawn(move || search.work());
            *is_working = spawned.is_ok();
        }
    }

    /// It holds the engine only for a round at a time, so that it keeps no stopped server alive.
    fn work(&self) {
        while let Some(engine) = self.engine.upgrade().filter(|engine| !engine.conditions.holds(Condition::Stopping)) {
            let has_work = |index: &&Arc<Index>| index.is_scanning() || may_drop(&engine, index);
            let mut is_working = self.is_working.lock();
            let pending = Vec::from_iter(self.catalog().indexes.values().filter(has_work).cloned());
            if pending.is_empty() {
                *is_working = false;
                return;
            }
            drop(is_working);
            engine.run_vital("search-index", || pending.iter().for_each(|index| self.work_on(&engine, index)));
            thread::yield_now();
        }
    }

    fn work_on(&self, engine: &Engine, index: &Arc<Index>) {
        if may_drop(engine, index) {
            engine.with_global_lock(|cx| {
                cx.db.lock_all();
                if may_drop(engine, index) && !index.is_dropped() {
                    let keys = keys_of(cx, index);
                    self.drop_with_keys(cx, index, &keys);
                }
            });
        } else if is_memory_full(engine) {
            thread::sleep(PAUSE_WHEN_FULL);
        } else {
            engine.with_context(&mut engine.internal_session(), |cx| index.advance_scan(cx));
        }
    }
}
