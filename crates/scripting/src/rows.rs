//! The rows of the scripting commands.

use ruddle_engine::Family;
use ruddle_engine::commands::ON_ALL_NODES;
use ruddle_engine::server_prelude::*;
use ruddle_engine::table::Group;

use crate::running::{self, Kind};
use crate::{eval, function};

pub fn family() -> Family {
    vec![(Group::new("scripting", Acl::SCRIPTING), rows())]
}

fn rows() -> Vec<Row> {
    let runner = |name, flags, handler| {
        let key_flags = if flags == READONLY { RO | ACCESS } else { RW | ACCESS | UPDATE };
        let flags =
            flags | NOSCRIPT | STALE | SKIP_MONITOR | NO_MANDATORY_KEYS | GLOBAL_LOCK | RUNS_SCRIPT | REPLAYABLE;
        Row::server(name, -3, flags, handler).counted_keys(2, key_flags)
    };
    let (script, sha1, function) = (
        "script numkeys [key ...] [arg ...]",
        "sha1 numkeys [key ...] [arg ...]",
        "function numkeys [key ...] [arg ...]",
    );
    vec![
        runner("eval", Flags::empty(), eval::eval).declares_writes(eval::text_declares_writes).doc(
            "2.6.0",
            script,
            "Runs a Lua script as one step.",
        ),
        runner("eval_ro", READONLY, eval::eval_ro).doc("7.0.0", script, "Runs a Lua script that may not write."),
        runner("evalsha", Flags::empty(), eval::evalsha).declares_writes(eval::digest_declares_writes).doc(
            "2.6.0",
            sha1,
            "Runs a cached script.",
        ),
        runner("evalsha_ro", READONLY, eval::evalsha_ro).doc("7.0.0", sha1, "Runs a cached script that may not write."),
        runner("fcall", Flags::empty(), function::fcall).declares_writes(function::declares_writes).doc(
            "7.0.0",
            function,
            "Runs a function as one step.",
        ),
        runner("fcall_ro", READONLY, function::fcall_ro).doc("7.0.0", function, "Runs a function that may not write."),
        Row::container("script", script_subcommands()).doc("2.6.0", "", "Manages the script cache."),
        Row::container("function", function_subcommands()).doc("7.0.0", "", "Manages libraries of functions."),
    ]
}

const ON_ALL_SHARDS: &str = "request_policy:all_shards response_policy:all_succeeded";
const ON_ONE_SHARD: &str = "request_policy:all_shards response_policy:one_succeeded";

fn script_subcommands() -> Vec<Row> {
    vec![
        Row::server("script|exists", -3, NOSCRIPT | GLOBAL_LOCK, eval::exists)
            .tips("request_policy:all_shards response_policy:agg_logical_and")
            .doc("2.6.0", "sha1 ...", "Tells which of the scripts are cached."),
        Row::server("script|flush", -2, NOSCRIPT | GLOBAL_LOCK | REPLAYABLE, eval::flush)
            .peers(Peers::ALL)
            .tips(ON_ALL_NODES)
            .doc("2.6.0", "[<ASYNC|SYNC>]", "Empties the script cache."),
        Row::server("script|kill", 2, NOSCRIPT | ALLOW_BUSY, |cx, _| running::kill(cx, Kind::Script))
            .tips(ON_ONE_SHARD)
            .doc("2.6.0", "", "Stops the running script, unless it has written."),
        Row::server("script|load", 3, NOSCRIPT | STALE | GLOBAL_LOCK | REPLAYABLE, eval::load)
            .peers(Peers::ALL)
            .tips(ON_ALL_NODES)
            .doc("2.6.0", "script", "Caches a script and returns its SHA-1."),
        Row::server("script|show", 3, NOSCRIPT | STALE | GLOBAL_LOCK, eval::show).doc(
            "8.0.0",
            "sha1",
            "Returns the text of a cached script.",
        ),
        Row::help("script|help", "5.0.0"),
    ]
}

fn function_subcommands() -> Vec<Row> {
    // Even a write that fails shows which libraries there are.
    let write = WRITE | NOSCRIPT | GLOBAL_LOCK | SEES_ALL;
    vec![
        Row::server("function|delete", 3, write, function::delete).peers(Peers::FUNCTIONS).tips(ON_ALL_SHARDS).doc(
            "7.0.0",
            "library-name",
            "Removes a library.",
        ),
        Row::server("function|dump", 2, NOSCRIPT | GLOBAL_LOCK | SEES_ALL, function::dump).doc(
            "7.0.0",
            "",
            "Returns all libraries as a payload for FUNCTION RESTORE.",
        ),
        Row::server("function|flush", -2, write, function::flush)
            .peers_by(Peers::ALL, |_, replica| replica.skips_unless_among(Peers::FUNCTIONS))
            .tips(ON_ALL_SHARDS)
            .doc("7.0.0", "[<ASYNC|SYNC>]", "Removes all libraries."),
        Row::server("function|kill", 2, NOSCRIPT | ALLOW_BUSY, |cx, _| running::kill(cx, Kind::Function))
            .tips(ON_ONE_SHARD)
            .doc("7.0.0", "", "Stops the running function, unless it has written."),
        Row::server("function|list", -2, NOSCRIPT | GLOBAL_LOCK | SEES_ALL, function::list)
            .tips("nondeterministic_output_order")
            .doc("7.0.0", "[LIBRARYNAME library-name-pattern] [WITHCODE]", "Describes libraries and their functions."),
        Row::server("function|load", -3, write | DENYOOM, function::load)
            .peers_by(Peers::FUNCTIONS, function::load_for_peer)
            .tips(ON_ALL_SHARDS)
            .doc("7.0.0", "[REPLACE] function-code", "Adds a library."),
        Row::server("function|restore", -3, write | DENYOOM, function::restore)
            .peers_by(Peers::FUNCTIONS, function::restore_for_peer)
            .tips(ON_ALL_SHARDS)
            .doc("7.0.0", "serialized-value [<FLUSH|APPEND|REPLACE>]", "Adds the libraries of a FUNCTION DUMP."),
        Row::server("function|stats", 2, NOSCRIPT | ALLOW_BUSY | SEES_ALL, running::stats)
            .tips("nondeterministic_output request_policy:all_shards response_policy:special")
            .doc("7.0.0", "", "Shows the running function, and counts libraries and functions."),
        Row::help("function|help", "7.0.0"),
    ]
}
