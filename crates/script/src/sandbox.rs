//! The environment that scripts see: which globals exist, and that none of them can be changed.

use crate::libs;
use crate::read_only::{forbid_unknown_names, freeze};
use crate::vm::{Raised, Stack, StockLibrary};

/// Adds functions to the table in a slot.
pub(crate) type Install = fn(&mut Stack<'_>, usize);

/// Stock globals that reach files, the terminal or finalizers.
const REMOVED: [&str; 4] = ["dofile", "loadfile", "newproxy", "print"];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Sandbox {
    #[default]
    Strict,
    /// With `getfenv` and `setfenv`, which reach other functions' environments.
    WithEnvironments,
}

/// Pushes the table of globals: the real one, whose proxy becomes the environment of all scripts.
/// `extend_api` may add to the `redis` table.
pub(crate) fn push_globals(stack: &mut Stack<'_>, sandbox: Sandbox, extend_api: Install) -> Result<usize, Raised> {
    use StockLibrary::{Base, Math, Os, String, Table};
    for library in [Base, Table, String, Math, Os] {
        stack.open(library)?;
    }
    let globals = stack.push_globals();
    let environments = (sandbox == Sandbox::Strict).then_some(["getfenv", "setfenv"]);
    libs::base::guard_environments(stack, globals);
    for name in REMOVED.into_iter().chain(environments.into_iter().flatten()) {
        stack.push_nil();
        stack.set_field(globals, name);
    }
    libs::base::install(stack, globals);

    let stock: [(&str, Install); 4] = [
        ("coroutine", libs::base::install_coroutine),
        ("math", libs::random::install),
        ("string", libs::string::install),
        ("table", libs::base::install_table),
    ];
    for (name, install) in stock {
        stack.push_field(globals, name);
        install(stack, stack.top());
        publish(stack, globals, name);
    }
    let own: [(&str, Install); 4] = [
        ("bit", libs::bit::install),
        ("cjson", libs::json::install),
        ("cmsgpack", libs::msgpack::install),
        ("struct", libs::structs::install),
    ];
    for (name, install) in own {
        let library = stack.push_table(0, 0);
        install(stack, library);
        publish(stack, globals, name);
    }
    let api = stack.push_table(0, 0);
    libs::redis::install(stack, api);
    extend_api(stack, api);
    publish_api(stack, globals);

    keep_only_clock(stack, globals);
    lock_string_metatable(stack, globals);
    forbid_unknown_names(stack, globals);
    stack.push_copy(globals);
    freeze(stack);
    stack.push_copy(stack.top());
    stack.set_field(globals, "_G");
    stack.set_globals();
    Ok(globals)
}

/// Pushes the few globals that a library sees while it is loaded.
pub(crate) fn push_load_globals(stack: &mut Stack<'_>) {
    let globals = stack.push_table(0, 2);
    let api = stack.push_table(0, 0);
    libs::redis::install_common(stack, api);
    libs::register::install(stack, api);
    forbid_unknown_names(stack, api);
    publish_api(stack, globals);
    forbid_unknown_names(stack, globals);
}

/// Pops a table and stores it, frozen, in `globals`.
fn publish(stack: &mut Stack<'_>, globals: usize, name: &str) {
    freeze(stack);
    stack.set_field(globals, name);
}

/// Pops a table and stores it, frozen, under Redis's name for the API and under Valkey's.
fn publish_api(stack: &mut Stack<'_>, globals: usize) {
    publish(stack, globals, "redis");
    stack.push_field(globals, "redis");
    stack.set_field(globals, "server");
}

fn keep_only_clock(stack: &mut Stack<'_>, globals: usize) {
    stack.push_field(globals, "os");
    let os = stack.push_table(0, 1);
    stack.push_field(os - 1, "clock");
    stack.set_field(os, "clock");
    publish(stack, globals, "os");
    stack.pop(1);
}

/// Strings are the only basic type with a metatable, and only the `debug` library could give one to another.
fn lock_string_metatable(stack: &mut Stack<'_>, globals: usize) {
    stack.push_bytes(b"");
    assert!(stack.push_metatable(stack.top()), "the string library sets a metatable");
    let metatable = stack.top();
    let shown = stack.push_table(0, 1);
    stack.push_field(globals, "string");
    stack.set_field(shown, "__index");
    freeze(stack);
    stack.set_field(metatable, "__metatable");
    stack.pop(2);
}
