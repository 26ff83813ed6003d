//! Replacements for the stock functions that could break out of the sandbox, outlast a kill or corrupt memory.

use std::ffi::CString;

use ruddle_text::until_nul;

use crate::read_only::{self, READ_ONLY};
use crate::vm::{Done, Native, Outcome, Raised, Stack, Type};

pub fn install(stack: &mut Stack<'_>, globals: usize) {
    stack.set_functions(
        globals,
        &[
            ("load", load),
            ("loadstring", loadstring),
            ("pcall", pcall),
            ("rawget", rawget),
            ("unpack", unpack),
            ("xpcall", xpcall),
        ],
    );
    wrap(stack, globals, &["rawset", "setmetatable"], unless_frozen);
    wrap(stack, globals, &["collectgarbage"], collectgarbage);

    stack.push_field(globals, "next");
    wrap(stack, globals, &["next"], next);
    stack.push_field(globals, "next");
    stack.push_closure(pairs, 2);
    stack.set_field(globals, "pairs");
}

/// Level 0 is the environment of the interpreter itself, which all later scripts get.
pub fn guard_environments(stack: &mut Stack<'_>, globals: usize) {
    wrap(stack, globals, &["setfenv"], |stack| match stack.number(1) {
        Some(level) if !(1.0..=f64::from(i32::MAX)).contains(&level) => Err(stack.fail(READ_ONLY)),
        _ => Ok(Done::AsStock),
    });
}

pub fn install_table(stack: &mut Stack<'_>, library: usize) {
    wrap(stack, library, &["insert", "remove", "sort"], unless_frozen);
}

/// Each coroutine counts its instructions from zero, so a tree of short ones would never meet the hook.
pub fn install_coroutine(stack: &mut Stack<'_>, library: usize) {
    wrap(stack, library, &["create", "wrap"], |stack| stack.spend(100).map(|()| Done::AsStock));
}

/// Puts `wrapper` in the place of stock functions, each of which becomes its upvalue.
fn wrap(stack: &mut Stack<'_>, library: usize, names: &[&str], wrapper: Native) {
    for name in names {
        stack.push_field(library, name);
        stack.push_closure(wrapper, 1);
        stack.set_field(library, name);
    }
}

fn unless_frozen(stack: &mut Stack<'_>) -> Outcome {
    if read_only::is_frozen(stack, 1) {
        return Err(stack.fail_bare(READ_ONLY));
    }
    stack.spend(20)?;
    Ok(Done::AsStock)
}

fn collectgarbage(stack: &mut Stack<'_>) -> Outcome {
    stack.spend(usize::MAX)?;
    stack.state().collector_was_touched = true;
    Ok(Done::AsStock)
}

fn rawget(stack: &mut Stack<'_>) -> Outcome {
    stack.check_type(1, Type::Table)?;
    stack.check_present(2)?;
    let table = read_only::contents(stack, 1);
    stack.push_copy(2);
    stack.get(table);
    Ok(Done::Return(1))
}

fn next(stack: &mut Stack<'_>) -> Outcome {
    if read_only::is_frozen(stack, 1) {
        stack.pop(stack.top().saturating_sub(2));
        if stack.top() == 1 {
            stack.push_nil();
        }
        // Leaves the contents and the key, as the stock function wants them.
        read_only::contents(stack, 1);
        stack.insert(1);
        stack.push_copy(3);
        stack.insert(2);
    }
    Ok(Done::AsStock)
}

/// Its upvalues are the stock `next`, which is faster, and the one above.
fn pairs(stack: &mut Stack<'_>) -> Outcome {
    stack.check_type(1, Type::Table)?;
    stack.push_upvalue(if read_only::is_frozen(stack, 1) { 2 } else { 1 });
    stack.push_copy(1);
    stack.push_nil();
    Ok(Done::Return(3))
}

/// The stock function counts its results in an `int` that can overflow.
fn unpack(stack: &mut Stack<'_>) -> Outcome {
    stack.check_type(1, Type::Table)?;
    let first = stack.optional_integer(2)?.unwrap_or(1) as i32;
    let last = stack.optional_integer(3)?.map_or_else(|| stack.len(1) as i32, |last| last as i32);
    let count = usize::try_from(i64::from(last) - i64::from(first) + 1).unwrap_or(0);
    if !stack.reserve(count) {
        return Err(stack.fail("too many results to unpack"));
    }
    for position in first..=last {
        stack.push_element(1, position);
    }
    Ok(Done::Return(count))
}

/// As in Redis, an error reply is caught as its text. A kill is not caught.
fn pcall(stack: &mut Stack<'_>) -> Outcome {
    stack.check_present(1)?;
    stack.push_boolean(true);
    stack.insert(1);
    if stack.call(stack.top() - 2, None, None).is_ok() {
        return Ok(Done::Return(stack.top()));
    }
    let has_text = stack.type_of(2) == Type::Table && matches!(stack.push_field(2, "err"), Type::String | Type::Number);
    return_failure(stack, if has_text { 3 } else { 2 })
}

fn xpcall(stack: &mut Stack<'_>) -> Outcome {
    stack.check_present(2)?;
    stack.pop(stack.top() - 2);
    stack.push_closure(handle_unless_killed, 1);
    stack.push_boolean(true);
    stack.push_copy(1);
    match stack.call(0, None, Some(2)) {
        Ok(()) => Ok(Done::Return(stack.top() - 2)),
        Err(Raised) => return_failure(stack, stack.top()),
    }
}

/// The handler of an error raised by the hook runs with hooks off, where nothing could stop it.
fn handle_unless_killed(stack: &mut Stack<'_>) -> Outcome {
    if !stack.is_killed() {
        stack.push_upvalue(1);
        stack.push_copy(1);
        if stack.call(1, Some(1), None).is_err() {
            stack.push_bytes(b"error in error handling");
        }
    }
    Ok(Done::Return(1))
}

fn return_failure(stack: &mut Stack<'_>, error: usize) -> Outcome {
    if stack.is_killed() {
        stack.spend(0)?;
    }
    stack.push_boolean(false);
    stack.push_copy(error);
    Ok(Done::Return(2))
}

fn loadstring(stack: &mut Stack<'_>) -> Outcome {
    let source = stack.text_argument(1)?;
    let name = if stack.type_of(2).is_absent() { source } else { stack.text_argument(2)? };
    compile(stack, source, name)
}

/// Gathers all the pieces first, so that no Lua code, and no collector, runs in the middle of the parser.
fn load(stack: &mut Stack<'_>) -> Outcome {
    let name = if stack.type_of(2).is_absent() { b"=(load)" } else { stack.text_argument(2)? };
    stack.check_type(1, Type::Function)?;
    let mut source = stack.buffer();
    loop {
        stack.push_copy(1);
        if stack.call(0, Some(1), None).is_err() {
            return return_load_failure(stack);
        }
        match stack.copy_text(stack.top()) {
            Some(piece) if piece.is_empty() => break,
            Some(piece) => stack.append(&mut source, &piece)?,
            None if stack.type_of(stack.top()) == Type::Nil => break,
            None => {
                stack.push_bytes(b"reader function must return a string");
                return return_load_failure(stack);
            }
        }
        stack.pop(1);
    }
    compile(stack, source.as_bytes(), name)
}

fn compile(stack: &mut Stack<'_>, source: &[u8], name: &[u8]) -> Outcome {
    stack.spend(source.len())?;
    let name = CString::new(until_nul(name)).expect("cut at the first NUL");
    match stack.compile(source, &name) {
        Ok(()) => Ok(Done::Return(1)),
        Err(Raised) => return_load_failure(stack),
    }
}

/// Returns nil and the message on top.
fn return_load_failure(stack: &mut Stack<'_>) -> Outcome {
    stack.spend(0)?;
    stack.push_nil();
    stack.push_copy(stack.top() - 1);
    Ok(Done::Return(2))
}
