//! The `redis` table.

use std::mem;

use ruddle_resp::Protocol;
use ruddle_text::{DoubleText, until_nul};
use smallvec::SmallVec;

use crate::convert;
use crate::host::{Permission, Propagation};
use crate::native::truncate;
use crate::sha::Sha;
use crate::vm::{Done, Outcome, Raised, Stack, Type};

/// The work that a command stands for, so that a loop of slow commands still meets a tick soon.
const COMMAND_WORK: usize = 30;

/// A reply buffer that has grown beyond this is not kept for the next command.
const KEPT_REPLY_CAPACITY: usize = 64 << 10;

pub fn install(stack: &mut Stack<'_>, api: usize) {
    install_common(stack, api);
    stack.set_functions(
        api,
        &[
            ("acl_check_cmd", acl_check_cmd),
            ("call", |stack| command(stack, OnError::Raise)),
            ("error_reply", error_reply),
            ("pcall", |stack| command(stack, OnError::Return)),
            ("set_repl", set_repl),
            ("setresp", setresp),
            ("sha1hex", sha1hex),
            ("status_reply", status_reply),
        ],
    );
    stack.set_numbers(
        api,
        &[
            ("REPL_ALL", Propagation::all().bits()),
            ("REPL_AOF", Propagation::AOF.bits()),
            ("REPL_NONE", Propagation::empty().bits()),
            ("REPL_REPLICA", Propagation::REPLICAS.bits()),
            ("REPL_SLAVE", Propagation::REPLICAS.bits()),
        ],
    );
}

/// What a library can use while it is loaded, too.
pub fn install_common(stack: &mut Stack<'_>, api: usize) {
    stack.set_functions(api, &[("log", log)]);
    stack.set_numbers(api, &[("LOG_DEBUG", 0), ("LOG_VERBOSE", 1), ("LOG_NOTICE", 2), ("LOG_WARNING", 3)]);
    stack.set_strings(api, &[("REDIS_VERSION", "8.8.0")]);
    stack.set_numbers(api, &[("REDIS_VERSION_NUM", 0x08_08_00)]);
}

/// What only `EVAL` scripts have. They answer as in Redis with no debugger attached, which always logs effects.
pub fn install_for_eval(stack: &mut Stack<'_>, api: usize) {
    stack.set_functions(
        api,
        &[
            ("breakpoint", |stack| stack.return_boolean(false)),
            ("debug", |_| Ok(Done::Return(0))),
            ("replicate_commands", |stack| stack.return_boolean(true)),
        ],
    );
}

/// Gives `run` the arguments as the words of a command. Numbers keep all their digits, which Lua's own text of them
/// would not.
#[inline]
fn with_words<T>(stack: &mut Stack<'_>, run: impl FnOnce(&mut Stack<'_>, &[&[u8]]) -> T) -> Result<T, &'static str> {
    if stack.top() == 0 {
        return Err("Please specify at least one argument for this redis lib call");
    }
    let mut numbers = SmallVec::<[(usize, DoubleText); 4]>::new();
    let mut words = SmallVec::<[&[u8]; 16]>::new();
    for slot in 1..=stack.top() {
        words.push(match stack.type_of(slot) {
            Type::String => stack.pin_text(slot).unwrap_or_default(),
            Type::Number => {
                // Adding zero turns -0 into 0.
                numbers.push((slot - 1, DoubleText::new(stack.number(slot).unwrap_or_default() + 0.0)));
                b""
            }
            _ => return Err("Lua redis lib command arguments must be strings or integers"),
        });
    }
    let words: &mut [&[u8]] = &mut words;
    for (index, text) in &numbers {
        words[*index] = text.as_bytes();
    }
    Ok(run(stack, words))
}

#[derive(Clone, Copy, PartialEq)]
enum OnError {
    Raise,
    Return,
}

#[inline]
fn command(stack: &mut Stack<'_>, on_error: OnError) -> Outcome {
    stack.spend(COMMAND_WORK)?;
    let mut reply = mem::take(&mut stack.state().command_reply);
    let (pushed, has_failed) = match with_words(stack, |stack, words| stack.host().call(words, &mut reply)) {
        Ok(()) => {
            let pushed =
                stack.ensure_room(reply.len()).and_then(|()| convert::push_reply(stack, &mut reply.as_bytes()));
            (pushed, reply.as_bytes().starts_with(b"-"))
        }
        Err(message) => {
            stack.fail_with_reply(message);
            (Ok(()), true)
        }
    };
    reply.buffer().clear();
    reply.buffer().shrink_to(KEPT_REPLY_CAPACITY);
    stack.state().command_reply = reply;
    pushed?;
    if has_failed && on_error == OnError::Raise { Err(Raised) } else { Ok(Done::Return(1)) }
}

fn acl_check_cmd(stack: &mut Stack<'_>) -> Outcome {
    let refusal = match with_words(stack, |stack, words| stack.host().permission(words)) {
        Ok(Permission::Allowed) => return stack.return_boolean(true),
        Ok(Permission::Denied) => return stack.return_boolean(false),
        Ok(Permission::UnknownCommand) => "Invalid command passed to redis.acl_check_cmd()",
        Ok(Permission::WrongArity) => "Wrong number of args for redis.acl_check_cmd()",
        Err(message) => message,
    };
    Err(stack.fail_with_reply(refusal))
}

/// Returns what `push` makes of the only argument, or else an error reply.
fn reply_table(stack: &mut Stack<'_>, push: fn(&mut Stack<'_>, &[u8]) -> usize) -> Outcome {
    if stack.top() == 1 && stack.type_of(1) == Type::String {
        let text = stack.text_argument(1)?;
        push(stack, text);
    } else {
        convert::push_error(stack, b"ERR wrong number or type of arguments");
    }
    Ok(Done::Return(1))
}

fn error_reply(stack: &mut Stack<'_>) -> Outcome {
    reply_table(stack, |stack, text| {
        let mut text = until_nul(text.strip_prefix(b"-").unwrap_or(text));
        while let [rest @ .., b'\r' | b'\n'] = text {
            text = rest;
        }
        convert::push_error(stack, text)
    })
}

fn status_reply(stack: &mut Stack<'_>) -> Outcome {
    reply_table(stack, |stack, text| stack.push_tagged("ok", text))
}

fn sha1hex(stack: &mut Stack<'_>) -> Outcome {
    if stack.top() != 1 {
        return Err(stack.fail_with_reply("wrong number of arguments"));
    }
    let text = stack.pin_text(1).unwrap_or_default();
    stack.spend_on_bytes(text.len())?;
    stack.return_bytes(Sha::of(text).as_bytes())
}

/// The only argument as an integer; 0 if it is not a number.
fn only_integer(stack: &mut Stack<'_>, function: &str) -> Result<i64, Raised> {
    if stack.top() != 1 {
        return Err(stack.fail_with_reply(&format!("redis.{function}() requires one argument.")));
    }
    Ok(stack.number(1).map_or(0, truncate))
}

fn setresp(stack: &mut Stack<'_>) -> Outcome {
    let protocol = match only_integer(stack, "setresp")? {
        2 => Protocol::Resp2,
        3 => Protocol::Resp3,
        _ => return Err(stack.fail_with_reply("RESP version must be 2 or 3.")),
    };
    stack.state().command_reply.protocol = protocol;
    Ok(Done::Return(0))
}

fn set_repl(stack: &mut Stack<'_>) -> Outcome {
    let Some(propagation) = u32::try_from(only_integer(stack, "set_repl")?).ok().and_then(Propagation::from_bits)
    else {
        let message = "Invalid replication flags. Use REPL_AOF, REPL_REPLICA, REPL_ALL or REPL_NONE.";
        return Err(stack.fail_with_reply(message));
    };
    if let Err(reason) = stack.host().set_propagation(propagation) {
        return Err(stack.fail_with_reply(reason));
    }
    Ok(Done::Return(0))
}

fn log(stack: &mut Stack<'_>) -> Outcome {
    if stack.top() < 2 {
        return Err(stack.fail_with_reply("redis.log() requires two arguments or more."));
    }
    let Some(level) = stack.number(1).map(truncate) else {
        return Err(stack.fail_with_reply("First argument must be a number (log level)."));
    };
    let mut line = stack.buffer();
    for slot in 2..=stack.top() {
        if let Some(word) = stack.pin_text(slot) {
            stack.append(&mut line, if slot > 2 { b" " } else { b"" })?;
            stack.append(&mut line, word)?;
        }
    }
    let line = match ruddle_text::is_user_data_hidden() {
        true => format!("A script logged: {}", ruddle_text::REDACTED),
        false => String::from_utf8_lossy(line.as_bytes()).replace(char::is_control, " "),
    };
    match level {
        0 => tracing::trace!("{line}"),
        1 => tracing::debug!("{line}"),
        2 => tracing::info!("{line}"),
        3 => tracing::warn!("{line}"),
        _ => return Err(stack.fail_with_reply("Invalid log level.")),
    }
    Ok(Done::Return(0))
}
