//! Scripts and functions.
//!
//! They run under the wide token and lock shards as they touch them. The interpreters are used only by the token's
//! holder, so their mutexes are never waited for; what others need to know about them is published separately.

mod eval;
mod function;
mod host;
mod running;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use parking_lot::Mutex;
use ruddle_keyspace::Free;
use ruddle_script::{Collision, Libraries, LoadError, LoadLimits, ScriptCache, Sha};

use crate::engine::Engine;
use crate::prelude::*;
pub(crate) use function::library_peers;
use running::{Kind, Running};

pub fn commands() -> Vec<Spec> {
    let runner = |name, flags, handler| {
        let key_flags = if flags == READONLY { RO | ACCESS } else { RW | ACCESS | UPDATE };
        let flags = flags | NOSCRIPT | STALE | SKIP_MONITOR | NO_MANDATORY_KEYS | WIDE;
        Spec::new(name, -3, flags, handler).counted_keys(2, key_flags)
    };
    let (script, sha1, function) = (
        "script numkeys [key ...] [arg ...]",
        "sha1 numkeys [key ...] [arg ...]",
        "function numkeys [key ...] [arg ...]",
    );
    vec![
        runner("eval", Flags::empty(), eval::eval).doc("2.6.0", script, "Runs a Lua script as one step."),
        runner("eval_ro", READONLY, eval::eval_ro).doc("7.0.0", script, "Runs a Lua script that may not write."),
        runner("evalsha", Flags::empty(), eval::evalsha).doc("2.6.0", sha1, "Runs a cached script."),
        runner("evalsha_ro", READONLY, eval::evalsha_ro).doc("7.0.0", sha1, "Runs a cached script that may not write."),
        runner("fcall", Flags::empty(), function::fcall).doc("7.0.0", function, "Runs a function as one step."),
        runner("fcall_ro", READONLY, function::fcall_ro).doc("7.0.0", function, "Runs a function that may not write."),
        Spec::container("script", script_subcommands()).doc("2.6.0", "", "Manages the script cache."),
        Spec::container("function", function_subcommands()).doc("7.0.0", "", "Manages libraries of functions."),
    ]
}

const ON_ALL_NODES: &str = "request_policy:all_nodes response_policy:all_succeeded";
const ON_ALL_SHARDS: &str = "request_policy:all_shards response_policy:all_succeeded";
const ON_ONE_SHARD: &str = "request_policy:all_shards response_policy:one_succeeded";

/// Whether the script of an `EVAL`, `EVALSHA` or `FCALL` is known and flagged `no-writes`. The caller holds the token.
pub fn declares_no_writes(cx: &Context, spec: &Spec, args: Args) -> bool {
    declared_flags(cx, spec, args).is_some_and(|flags| flags.contains(ruddle_script::Flags::NO_WRITES))
}

/// The flags of the script or function that a request would run, unless it is one of the `_RO` forms.
pub fn declared_flags(cx: &Context, spec: &Spec, args: Args) -> Option<ruddle_script::Flags> {
    match spec.name {
        "fcall" => cx.engine.scripting.libraries.lock().get(args[1]).map(|(function, _)| function.flags),
        "evalsha" => Sha::parse(args[1]).and_then(|sha| cx.engine.scripting.cache.lock().get(&sha)?.flags()),
        "eval" => ruddle_script::Flags::declared_by(args[1]),
        _ => None,
    }
}

fn script_subcommands() -> Vec<Spec> {
    vec![
        Spec::new("script|exists", -3, NOSCRIPT | WIDE, eval::exists)
            .tips("request_policy:all_shards response_policy:agg_logical_and")
            .doc("2.6.0", "sha1 ...", "Tells which of the scripts are cached."),
        Spec::new("script|flush", -2, NOSCRIPT | WIDE, eval::flush).peers(Peers::ALL).tips(ON_ALL_NODES).doc(
            "2.6.0",
            "[<ASYNC|SYNC>]",
            "Empties the script cache.",
        ),
        Spec::new("script|kill", 2, NOSCRIPT | ALLOW_BUSY, |cx, _| running::kill(cx, Kind::Script))
            .tips(ON_ONE_SHARD)
            .doc("2.6.0", "", "Stops the running script, unless it has written."),
        Spec::new("script|load", 3, NOSCRIPT | STALE | WIDE, eval::load).peers(Peers::ALL).tips(ON_ALL_NODES).doc(
            "2.6.0",
            "script",
            "Caches a script and returns its SHA-1.",
        ),
        Spec::help("script|help", "5.0.0"),
    ]
}

fn function_subcommands() -> Vec<Spec> {
    let write = WRITE | NOSCRIPT | WIDE;
    vec![
        Spec::new("function|delete", 3, write, function::delete).peers(Peers::FUNCTIONS).tips(ON_ALL_SHARDS).doc(
            "7.0.0",
            "library-name",
            "Removes a library.",
        ),
        Spec::new("function|dump", 2, NOSCRIPT | WIDE, function::dump).doc(
            "7.0.0",
            "",
            "Returns all libraries as a payload for FUNCTION RESTORE.",
        ),
        Spec::new("function|flush", -2, write, function::flush)
            .peers_by(Peers::ALL, |_, replica| replica.skips_unless_among(Peers::FUNCTIONS))
            .tips(ON_ALL_SHARDS)
            .doc("7.0.0", "[<ASYNC|SYNC>]", "Removes all libraries."),
        Spec::new("function|kill", 2, NOSCRIPT | ALLOW_BUSY, |cx, _| running::kill(cx, Kind::Function))
            .tips(ON_ONE_SHARD)
            .doc("7.0.0", "", "Stops the running function, unless it has written."),
        Spec::new("function|list", -2, NOSCRIPT | WIDE, function::list).tips("nondeterministic_output_order").doc(
            "7.0.0",
            "[LIBRARYNAME library-name-pattern] [WITHCODE]",
            "Describes libraries and their functions.",
        ),
        Spec::new("function|load", -3, write | DENYOOM, function::load)
            .peers_by(Peers::FUNCTIONS, function::load_for_peer)
            .tips(ON_ALL_SHARDS)
            .doc("7.0.0", "[REPLACE] function-code", "Adds a library."),
        Spec::new("function|restore", -3, write | DENYOOM, function::restore)
            .peers_by(Peers::FUNCTIONS, function::restore_for_peer)
            .tips(ON_ALL_SHARDS)
            .doc("7.0.0", "serialized-value [<FLUSH|APPEND|REPLACE>]", "Adds the libraries of a FUNCTION DUMP."),
        Spec::new("function|stats", 2, NOSCRIPT | ALLOW_BUSY, running::stats)
            .tips("nondeterministic_output request_policy:all_shards response_policy:special")
            .doc("7.0.0", "", "Shows the running function, and counts libraries and functions."),
        Spec::help("function|help", "7.0.0"),
    ]
}

#[derive(Default)]
pub struct Scripting {
    cache: Mutex<ScriptCache>,
    libraries: Mutex<Libraries>,
    /// The script that is running, once it has run long enough for others to care.
    running: Mutex<Option<Running>>,
    sources: Mutex<Vec<Arc<[u8]>>>,
    pub census: Census,
}

/// What `INFO` shows.
#[derive(Default)]
pub struct Census {
    pub scripts: AtomicUsize,
    pub evicted_scripts: AtomicU64,
    pub script_memory: AtomicUsize,
    pub libraries: AtomicUsize,
    pub functions: AtomicUsize,
    pub function_memory: AtomicUsize,
}

impl Scripting {
    fn publish_cache(&self, cache: &ScriptCache) {
        self.census.scripts.store(cache.len(), Relaxed);
        self.census.script_memory.store(cache.memory_used(), Relaxed);
    }

    fn change_libraries<T>(&self, change: impl FnOnce(&mut Libraries) -> T) -> T {
        let mut libraries = self.libraries.lock();
        let result = change(&mut libraries);
        *self.sources.lock() = libraries.iter().map(|library| Arc::clone(&library.source)).collect();
        self.census.libraries.store(libraries.iter().len(), Relaxed);
        self.census.functions.store(libraries.function_count(), Relaxed);
        self.census.function_memory.store(libraries.memory_used(), Relaxed);
        result
    }
}

impl Engine {
    /// The text of each library. They change only under the token, so a snapshot takes them while it holds that.
    pub fn library_sources(&self) -> Vec<Arc<[u8]>> {
        self.scripting.sources.lock().clone()
    }

    /// Adds libraries from a snapshot: all of them, or none. The caller holds the token.
    pub fn load_libraries(
        &self,
        sources: &[impl AsRef<[u8]>],
        collision: Collision,
    ) -> std::result::Result<(), LoadError> {
        let limits = LoadLimits { memory: self.settings.load().lua_memory_limit, time: None };
        self.scripting.change_libraries(|libraries| libraries.load_all(sources, collision, limits))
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

fn discard(cx: &Context, interpreter: impl Send + 'static, free: Free) {
    match free {
        Free::InBackground => cx.engine.keyspace.free_in_background(Box::new(interpreter)),
        Free::BeforeReturning => cx.engine.keyspace.run_blocking(|| drop(interpreter)),
    }
}

impl From<LoadError> for Error {
    fn from(error: LoadError) -> Self {
        Self::text(format!("ERR {error}"))
    }
}
