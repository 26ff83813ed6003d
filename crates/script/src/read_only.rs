//! Tables that scripts cannot change.
//!
//! Stock Lua has no read-only tables. A frozen table is an empty proxy whose locked metatable reads from the real
//! one and refuses writes. Scripts never get hold of the real table; the functions that bypass metatables are
//! replaced in [`libs::base`](crate::libs::base) by ones that know about proxies.

use crate::vm::{Outcome, Ref, Stack, Type};

pub(crate) const READ_ONLY: &str = "Attempt to modify a readonly table";

/// Makes it an error to read what a table does not have.
pub(crate) fn forbid_unknown_names(stack: &mut Stack<'_>, table: usize) {
    let metatable = stack.push_table(0, 1);
    stack.set_functions(metatable, &[("__index", refuse_read)]);
    stack.set_metatable(table);
}

fn refuse_read(stack: &mut Stack<'_>) -> Outcome {
    let Some(name) = stack.pin_text(2) else {
        return Err(stack.fail("Second argument to luaProtectedTableError must be a string or number"));
    };
    let name = String::from_utf8_lossy(name);
    Err(stack.fail(format_args!("Script attempted to access nonexistent global variable '{name}'")))
}

/// Replaces the table on top with a read-only proxy, which lives as long as the interpreter.
pub(crate) fn freeze(stack: &mut Stack<'_>) {
    let contents = stack.top();
    let proxy = stack.push_table(0, 0);
    let metatable = stack.push_table(0, 3);
    stack.push_copy(contents);
    stack.set_field(metatable, "__index");
    stack.set_functions(metatable, &[("__newindex", |stack| Err(stack.fail(READ_ONLY)))]);
    // `getmetatable` shows this in place of the metatable. The proxy itself will do: it is a read-only table.
    stack.push_copy(proxy);
    stack.set_field(metatable, "__metatable");
    stack.set_metatable(proxy);

    stack.push_copy(proxy);
    let anchor = stack.keep();
    stack.state().proxies.insert(stack.address(proxy), anchor);
    stack.insert(contents);
    stack.pop(1);
}

pub(crate) fn is_frozen(stack: &Stack<'_>, slot: usize) -> bool {
    stack.state().proxies.contains_key(&stack.address(slot))
}

/// The slot to read a table's raw contents from. For a proxy they are pushed, and must not reach the script.
pub(crate) fn contents(stack: &mut Stack<'_>, table: usize) -> usize {
    if is_frozen(stack, table) && stack.push_metatable(table) && stack.push_field(stack.top(), "__index") == Type::Table
    {
        stack.top()
    } else {
        table
    }
}

/// Gives all scripts, those already compiled included, another table of globals.
pub(crate) fn switch_globals(stack: &mut Stack<'_>, globals: &Ref) {
    let proxy = stack.push_globals();
    assert!(stack.push_metatable(proxy), "the environment is a proxy");
    stack.push_kept(globals);
    stack.set_field(proxy + 1, "__index");
    stack.pop(2);
}
