//! Commands for the jobs that are easy to get wrong with plain ones: locks, cache fills, ids and rate limits.
//!
//! They keep their data in ordinary strings and hashes, and log ordinary commands.

mod cache;
mod clock_steps;
mod clocks;
mod id;
mod lock;
mod notify;
mod rows;
mod rules;
mod stored_state;
mod throttle;
mod upgrade;

use std::sync::Arc;

use ruddle_engine::{Engine, Plugins};
use ruddle_persist::storage::Storage;

use cache::Tokens;
use clocks::Clocks;
use id::Ids;
use lock::Locks;
use notify::Reservations;
pub use rows::family;
use upgrade::Upgrade;

/// What the commands remember outside the keys.
pub struct Recipes {
    clocks: Arc<Clocks>,
    locks: Arc<Locks>,
    ids: Arc<Ids>,
    cache_tokens: Arc<Tokens>,
    reservations: Arc<Reservations>,
    upgrade: Upgrade,
}

impl Recipes {
    /// `storage` is where the file of the clocks is kept.
    pub fn new(storage: Arc<dyn Storage>) -> Arc<Self> {
        let clocks = Arc::new(Clocks::new(storage));
        Arc::new(Self {
            locks: Arc::new(Locks::new(Arc::clone(&clocks))),
            ids: Arc::new(Ids::new(Arc::clone(&clocks))),
            cache_tokens: Arc::new(Tokens::new()),
            reservations: Arc::default(),
            upgrade: Upgrade::default(),
            clocks,
        })
    }

    pub fn plug_into(self: &Arc<Self>, plugins: &mut Plugins) {
        plugins.add_service(&self.locks);
        plugins.add_service(&self.ids);
        plugins.add_service(&self.cache_tokens);
        plugins.add_service(&self.reservations);
        plugins.listeners.push(Arc::clone(&self.cache_tokens) as _);
        plugins.stored_states.push(Arc::clone(self) as _);
    }

    /// Periodic work, which may block its thread.
    pub fn tend_clocks(&self, engine: &Engine) {
        if self.upgrade.is_pending() && clock_steps::may_write(engine) {
            engine.keyspace.run_blocking(|| engine.with_global_lock(|cx| self.upgrade.run(cx, &self.clocks)));
        }
        clock_steps::follow_system_clock(engine, &self.clocks, &self.locks);
        self.clocks.sync_file(&engine.keyspace);
    }
}
