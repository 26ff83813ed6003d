//! Works out how much data fits in the container, so that writes are refused before the kernel kills the process.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use ruddle_admin::{Heap, system_bytes};
use ruddle_config::EvictionPolicy;
use ruddle_engine::Engine;

use crate::cgroup::{Group, limited_groups};

/// The data's share of what the rest leaves. The remainder is for holes in its pages, and for what grows between looks.
const DATA_PERCENT: usize = 85;

const PERIOD_WITH_LIMIT: Duration = Duration::from_millis(200);
const PERIOD_WITHOUT_LIMIT: Duration = Duration::from_secs(1);

pub struct Container {
    engine: Arc<Engine>,
    root: PathBuf,
    machine: usize,
    has_warned: bool,
}

impl Container {
    /// Takes the first look, which must come before the first command.
    pub fn find(engine: Arc<Engine>, root: PathBuf) -> Self {
        let mut container = Self { engine, root, machine: system_bytes().unwrap_or(usize::MAX), has_warned: false };
        container.look();
        container
    }

    /// Follows the limit, and what else takes memory under it.
    pub async fn watch(mut self) {
        loop {
            let has_limit = self.engine.memory_bounds.container() != 0;
            tokio::time::sleep(if has_limit { PERIOD_WITH_LIMIT } else { PERIOD_WITHOUT_LIMIT }).await;
            self.look();
        }
    }

    fn look(&mut self) {
        let (groups, engine) = (limited_groups(&self.root, self.machine), &self.engine);
        let limit = groups.iter().map(|group| group.limit.max(1)).min().unwrap_or(0);
        let room = if groups.is_empty() { 0 } else { self.room_in(&groups) };
        let is_new = limit != engine.memory_bounds.container();
        engine.set_memory_bounds(self.machine, limit, room);
        if limit == 0 || engine.memory_bounds.maxmemory(&engine.settings.load()) != 0 {
            return;
        }
        if is_new {
            tracing::info!("maxmemory is not set, so the data is kept within the container's limit of {limit} bytes");
        }
        let data = engine.limited_memory().max(0) as usize;
        if data > room && !self.has_warned {
            tracing::warn!("The data takes {data} bytes, and the container's limit of {limit} has room for {room}");
        }
        self.has_warned = data > if self.has_warned { room / 2 } else { room };
    }

    fn room_in(&self, groups: &[Group]) -> usize {
        let (heap, settings, keyspace) = (Heap::read(), self.engine.settings.load(), &self.engine.keyspace);
        // New data goes into empty pages, and into holes as far as the defragmenter can gather them.
        let reusable = heap.resident - if settings.activedefrag { heap.allocated } else { heap.active };
        // Evicted keys may wait for a snapshot or to be freed. If they took room, each would cost another key.
        let evicts = settings.maxmemory_policy != EvictionPolicy::NoEviction;
        let departing = if evicts { keyspace.departing_memory() as usize } else { 0 };
        let own = self.engine.limited_memory().max(0) as usize + departing + reusable;
        let left = groups.iter().map(|group| group.limit.saturating_sub(group.used.saturating_sub(own)));
        (left.min().unwrap_or(0) / 100 * DATA_PERCENT).max(1)
    }
}
