//! What the server knows about its process and its memory, for `MEMORY` and `INFO`.

use std::fs::File;
use std::os::unix::fs::FileExt;

use nix::sys::utsname::uname;
use nix::unistd::{SysconfVar, sysconf};
use ruddle_engine::Engine;
use ruddle_heap::{class_usage, page_usage};

use super::Admin;
use super::clients::Buffers;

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
    pub fn of(engine: &Engine, admin: &Admin) -> Self {
        Self::with_buffers(engine, Buffers::current(engine, admin))
    }

    pub fn with_buffers(engine: &Engine, buffers: Buffers) -> Self {
        let data = engine.keyspace.totals().memory.max(0) as usize;
        Self {
            data,
            departing: data.min(engine.keyspace.departing_memory() as usize),
            clients: buffers.memory(engine),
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

/// What is asked of the system once, and not for each `INFO`.
pub struct Process {
    pub os: Option<String>,
    pub executable: String,
    statm: Option<File>,
}

impl Process {
    pub fn current() -> Self {
        let os = uname().ok().map(|os| [os.sysname(), os.release(), os.machine()].join(" ".as_ref()));
        Self {
            os: os.map(|os| os.display().to_string()),
            executable: std::env::current_exe().unwrap_or_default().display().to_string(),
            statm: File::open("/proc/self/statm").ok(),
        }
    }

    /// Known on Linux only.
    pub fn resident_bytes(&self) -> Option<usize> {
        let mut text = [0; 128];
        let len = self.statm.as_ref()?.read_at(&mut text, 0).ok()?;
        pages_to_bytes(str::from_utf8(&text[..len]).ok()?.split(' ').nth(1)?.parse().ok()?)
    }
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
