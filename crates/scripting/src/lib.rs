//! Scripts and functions.
//!
//! They run under the global lock and lock shards as they touch them. The interpreters are used only by that lock's
//! holder, so their mutexes are never waited for; what others need to know about them is published separately.
//! Scripts for which it is safe run in [`lanes`] instead.

mod eval;
mod function;
mod host;
mod lanes;
mod rows;
mod running;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use parking_lot::Mutex;
use ruddle_config::Settings;
use ruddle_engine::Service;
use ruddle_engine::server_prelude::*;
use ruddle_engine::stats::{Report, Section};
use ruddle_keyspace::{EntryNumber, Free};
use ruddle_script::{Collision, Libraries, LoadError, LoadLimits, Sandbox, ScriptCache};

pub use function::library_peers;
use lanes::Lanes;
pub use rows::family;
use running::Running;

#[derive(Default)]
pub struct Scripting {
    sandbox: Sandbox,
    cache: Mutex<ScriptCache>,
    libraries: Mutex<Libraries>,
    lanes: Lanes,
    /// The scripts that have run long enough for others to care, the oldest first.
    running: Mutex<Vec<Running>>,
    /// The text of each library, by its name.
    sources: Mutex<BTreeMap<String, Arc<[u8]>>>,
    /// No library was changed by a later log entry than this. `None` stands for a change that is not yet looked at.
    last_library_entry: Mutex<Option<EntryNumber>>,
    census: Census,
}

/// What `INFO` shows.
#[derive(Default)]
struct Census {
    scripts: AtomicUsize,
    evicted_scripts: AtomicU64,
    script_memory: AtomicUsize,
    libraries: AtomicUsize,
    functions: AtomicUsize,
    function_memory: AtomicUsize,
}

impl Scripting {
    pub fn new(settings: &Settings) -> Self {
        let &Settings { lua_enable_deprecated_api: has_deprecated_api, threads, .. } = settings;
        let sandbox = if has_deprecated_api { Sandbox::WithEnvironments } else { Sandbox::Strict };
        let (cache, libraries) = (ScriptCache::new(sandbox).into(), Libraries::new(sandbox).into());
        // With that API, any script can keep something in its environment.
        let lanes = Lanes::new(if threads > 1 && !has_deprecated_api { threads } else { 0 });
        Self { sandbox, cache, libraries, lanes, ..Self::default() }
    }

    fn publish_cache(&self, cache: &ScriptCache) {
        self.census.scripts.store(cache.len(), Relaxed);
        self.census.script_memory.store(cache.memory_used(), Relaxed);
    }

    /// The caller holds the global lock, so the transaction that last changed a library is its own or has committed.
    fn last_library_entry(&self, cx: &ServerContext) -> EntryNumber {
        let last_held = cx.engine.keyspace.log().last_held();
        let mut known = self.last_library_entry.lock();
        if cx.origin == Origin::Client { *known.get_or_insert(last_held) } else { known.unwrap_or(last_held) }
    }

    fn change_libraries<T>(&self, change: impl FnOnce(&mut Libraries) -> T) -> T {
        let mut libraries = self.libraries.lock();
        self.lanes.recheck_functions();
        let result = change(&mut libraries);
        *self.last_library_entry.lock() = None;
        self.publish_sources(&mut libraries);
        self.census.libraries.store(libraries.iter().len(), Relaxed);
        self.census.functions.store(libraries.function_count(), Relaxed);
        self.census.function_memory.store(libraries.memory_used(), Relaxed);
        result
    }

    fn publish_sources(&self, libraries: &mut Libraries) {
        let mut sources = self.sources.lock();
        // A flush replaces the interpreter, and the new one knows of no change.
        if libraries.iter().len() == 0 {
            sources.clear();
        }
        for name in libraries.take_changed() {
            match libraries.library(&name) {
                Some(library) => sources.insert(name, Arc::clone(&library.source)),
                None => sources.remove(&name),
            };
        }
    }

    /// The text of each library. They change only under the global lock, so a snapshot takes them while it holds that.
    pub fn library_sources(&self) -> Vec<Arc<[u8]>> {
        self.sources.lock().values().cloned().collect()
    }

    /// Adds libraries from a snapshot: all of them, or none. The caller holds the global lock.
    pub fn load_libraries(
        &self,
        sources: &[impl AsRef<[u8]>],
        collision: Collision,
    ) -> std::result::Result<(), LoadError> {
        self.change_libraries(|libraries| libraries.load_all(sources, collision, STORED_LIBRARIES))
    }
}

/// A library that some server has taken is data, and must load whatever this one's limits are.
const STORED_LIBRARIES: LoadLimits = LoadLimits { memory: usize::MAX, time: None };

impl Service for Scripting {
    fn report(&self, section: Section, report: &mut Report) {
        let census = &self.census;
        match section {
            Section::Stats => report.counter("evicted_scripts", census.evicted_scripts.load(Relaxed)),
            Section::Memory => {
                let (of_scripts, of_functions) = self.lanes.memory();
                let of_scripts = of_scripts + census.script_memory.load(Relaxed);
                let of_functions = of_functions + census.function_memory.load(Relaxed);
                report.size("used_memory_lua", "used_memory_lua_human", of_scripts);
                report.size("used_memory_vm_total", "used_memory_vm_total_human", of_scripts + of_functions);
                report.field("used_memory_vm_eval", of_scripts);
                report.field("used_memory_vm_functions", of_functions);
                report.field("number_of_cached_scripts", census.scripts.load(Relaxed));
                report.field("number_of_functions", census.functions.load(Relaxed));
                report.field("number_of_libraries", census.libraries.load(Relaxed));
            }
            _ => {}
        }
    }
}

/// The option of `SCRIPT FLUSH` and `FUNCTION FLUSH`.
fn flush_mode(options: Args) -> Option<Free> {
    match options {
        [] => Some(Free::InBackground),
        [mode] if mode.is("ASYNC") => Some(Free::InBackground),
        [mode] if mode.is("SYNC") => Some(Free::BeforeReturning),
        _ => None,
    }
}

fn discard(cx: &ServerContext, interpreter: impl Send + 'static, free: Free) {
    match free {
        Free::InBackground => cx.engine.keyspace.free_in_background(Box::new(interpreter)),
        Free::BeforeReturning => cx.engine.keyspace.run_blocking(|| drop(interpreter)),
    }
}

fn load_error(error: LoadError) -> Error {
    Error::text(format!("ERR {error}"))
}
