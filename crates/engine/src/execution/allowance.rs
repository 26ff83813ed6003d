//! The check for commands that take far more memory than their arguments bring, such as `BF.RESERVE`.
//!
//! `maxmemory` is otherwise checked before a command runs, so one of those could pass it by any amount.

use ruddle_config::{EvictionPolicy, Settings};

use super::{Context, Engine};

/// Less than this is let through like any other write.
const LEAST_CHECKED: usize = 64 << 10;

/// Says what a handler may allocate. It costs nothing until it is asked, and can be held beside an open value.
#[derive(Clone, Copy)]
pub struct Allowance<'a> {
    engine: &'a Engine,
    settings: &'a Settings,
    is_replay: bool,
}

impl<'c, 'e: 'c> Context<'c, 'e> {
    #[inline]
    pub fn allowance(&self) -> Allowance<'c> {
        Allowance { engine: self.engine, settings: self.settings, is_replay: self.origin.is_replay() }
    }
}

impl Allowance<'_> {
    /// Whether so many more bytes fit `maxmemory` or, without that, the container or the machine. A policy that evicts
    /// will make room afterwards. What a log holds was allowed once, and is never refused.
    pub fn covers(self, bytes: usize) -> bool {
        if self.is_replay || bytes < LEAST_CHECKED {
            return true;
        }
        let bounds = &self.engine.memory_bounds;
        let chosen = [bounds.maxmemory(self.settings), bounds.container_room()].into_iter().find(|&limit| limit > 0);
        let evicts = chosen.is_some() && self.settings.maxmemory_policy != EvictionPolicy::NoEviction;
        let staying = if evicts { 0 } else { self.engine.limited_memory().max(0) as usize };
        let limit = chosen.unwrap_or(bounds.machine());
        limit == 0 || staying.saturating_add(bytes) <= limit
    }
}
