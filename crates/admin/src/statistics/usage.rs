//! What the server knows about its memory, for `MEMORY` and `INFO`.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use nix::unistd::{SysconfVar, sysconf};
use ruddle_engine::Engine;
use ruddle_engine::client::Client;
use ruddle_heap::{class_usage, page_usage};

/// What this server accounts for, which in an embedded one is only part of the process.
pub struct Memory {
    pub data: usize,
    /// The part of the data that waits to be freed, or for a snapshot.
    pub departing: usize,
    pub clients: usize,
    /// What an empty keyspace takes.
    pub fixed: usize,
}

impl Memory {
    pub fn of(engine: &Engine) -> Self {
        Self::with_clients(engine, &engine.clients.all())
    }

    pub fn with_clients(engine: &Engine, clients: &[Arc<Client>]) -> Self {
        let data = engine.keyspace.totals().memory.max(0) as usize;
        Self {
            data,
            departing: data.min(engine.keyspace.departing_memory() as usize),
            clients: clients.iter().map(|client| unshared_memory(client)).sum(),
            fixed: engine.keyspace.fixed_memory(),
        }
    }

    pub fn used(&self) -> usize {
        self.data + self.overhead()
    }

    pub fn overhead(&self) -> usize {
        self.fixed + self.clients
    }
}

/// A reply may refer to one value any number of times, which takes no memory.
fn unshared_memory(client: &Client) -> usize {
    client.memory().saturating_sub(client.activity.lent_len.load(Relaxed))
}

/// The data heap of the whole process.
pub struct Heap {
    /// In blocks.
    pub allocated: usize,
    /// In pages that hold a block.
    pub active: usize,
    /// In those, and in empty pages that are not yet returned.
    pub resident: usize,
}

impl Heap {
    pub fn read() -> Self {
        let holes: usize = class_usage().map(|it| it.pages * it.page_size - it.blocks * it.block_size).sum();
        let pages = page_usage();
        Self {
            allocated: pages.active.saturating_sub(holes),
            active: pages.active,
            resident: pages.active + pages.free,
        }
    }
}

pub fn ratio(part: usize, whole: usize) -> f64 {
    part as f64 / whole.max(1) as f64
}

/// Known on Linux only.
pub fn resident_bytes() -> Option<usize> {
    pages_to_bytes(std::fs::read_to_string("/proc/self/statm").ok()?.split(' ').nth(1)?.parse().ok()?)
}

pub fn system_bytes() -> Option<usize> {
    pages_to_bytes(system_value(SysconfVar::_PHYS_PAGES)?)
}

fn pages_to_bytes(pages: usize) -> Option<usize> {
    pages.checked_mul(system_value(SysconfVar::PAGE_SIZE)?)
}

fn system_value(name: SysconfVar) -> Option<usize> {
    sysconf(name).ok()??.try_into().ok()
}
