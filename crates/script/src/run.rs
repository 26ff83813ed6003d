//! One run of a script or a function: its arguments go in, and its result or its error comes out as a reply.

use ruddle_resp::{Protocol, Reply};
use ruddle_text::until_nul;

use crate::convert::{self, Verdict};
use crate::host::{Host, Loader};
use crate::sandbox;
use crate::vm::{Done, Location, Outcome, Raised, Ref, Stack, Type, Vm};

/// What a script is run with.
pub struct Call<'a> {
    pub keys: &'a [&'a [u8]],
    pub arguments: &'a [&'a [u8]],
    pub host: &'a mut dyn Host,
    pub reply: &'a mut Reply,
}

#[derive(Clone, Copy)]
pub(crate) enum Passing {
    /// As `KEYS` and `ARGV`.
    Globals,
    Parameters,
}

/// An interpreter with the sandbox set up.
pub(crate) struct Interpreter {
    pub vm: Vm,
    pub globals: Ref,
    error_handler: Ref,
}

impl Interpreter {
    /// `extend_api` may add to the `redis` table.
    pub fn new(sandbox: sandbox::Sandbox, extend_api: sandbox::Install) -> Self {
        let mut vm = Vm::new();
        let (globals, error_handler) = vm.enter(&mut Loader::unlimited(), |stack| {
            // Kept interned, since every table in a reply is asked for them.
            for tag in convert::TAGS {
                stack.push_bytes(tag.as_bytes());
                stack.keep();
            }
            let globals = sandbox::push_globals(stack, sandbox, extend_api).expect("the stock libraries fit in memory");
            stack.push_copy(globals);
            let globals = stack.keep();
            stack.push_closure(note_location, 0);
            (globals, stack.keep())
        });
        Self { vm, globals, error_handler }
    }

    /// `name` appears in error replies.
    #[inline]
    pub fn run(&mut self, function: &Ref, name: &[u8], passing: Passing, call: Call<'_>) -> Verdict {
        let Call { keys, arguments, host, reply } = call;
        self.vm.enter(host, |stack| {
            stack.state().command_reply.protocol = Protocol::Resp2;
            let handler = stack.push_kept(&self.error_handler);
            let parameters = match passing {
                Passing::Globals => {
                    let globals = stack.push_kept(&self.globals);
                    push_array(stack, keys);
                    stack.set_field(globals, "KEYS");
                    push_array(stack, arguments);
                    stack.set_field(globals, "ARGV");
                    stack.push_kept(function);
                    0
                }
                Passing::Parameters => {
                    stack.push_kept(function);
                    push_array(stack, keys);
                    push_array(stack, arguments);
                    2
                }
            };
            let ended = stack.call(parameters, Some(1), Some(handler));
            if stack.state().collector_was_touched {
                stack.state().collector_was_touched = false;
                stack.reset_collector();
            }
            // After a kill inside a coroutine the script may still return normally, so the kill is raised again here.
            let ended = ended.and_then(|()| if stack.is_killed() { stack.spend(0) } else { Ok(()) });
            ended
                .and_then(|()| convert::write_result(stack, reply))
                .unwrap_or_else(|Raised| write_error(stack, name, reply))
        })
    }
}

#[inline]
fn push_array(stack: &mut Stack<'_>, strings: &[&[u8]]) {
    let array = stack.push_table(strings.len(), 0);
    for (position, string) in (1..).zip(strings) {
        stack.push_bytes(string);
        stack.set_element(array, position);
    }
}

/// Runs where an error was raised, before the stack unwinds. The error of a native function belongs to its caller.
fn note_location(stack: &mut Stack<'_>) -> Outcome {
    let frame = stack.frame(1).and_then(|frame| if frame.is_native { stack.frame(2) } else { Some(frame) });
    stack.state().error_location = frame.map(|frame| Location { source: frame.source, line: frame.line });
    Ok(Done::Return(1))
}

#[cold]
fn write_error(stack: &mut Stack<'_>, name: &[u8], reply: &mut Reply) -> Verdict {
    // A conversion that failed deep inside a table has left the stack nearly full.
    let error = 1;
    stack.insert(error);
    stack.pop(stack.top() - error);
    let mut text = error_text(stack, error);
    if let Some(Location { source, line }) = stack.state().error_location.take() {
        text.extend([b" script: ", name, format!(", on {source}:{line}.").as_bytes()].concat());
    }
    reply.error(text);
    convert::verdict_of_error(stack, error)
}

/// The text of the error reply for a value that was raised.
pub(crate) fn error_text(stack: &mut Stack<'_>, error: usize) -> Vec<u8> {
    let text = match stack.type_of(error) {
        Type::Table => {
            stack.push_field(error, "err");
            stack.copy_text(stack.top()).unwrap_or_else(|| b"ERR unknown error".into())
        }
        Type::Boolean => format!("ERR {}", stack.is_truthy(error)).into(),
        other => [b"ERR ", stack.copy_text(error).as_deref().unwrap_or(other.name().as_bytes())].concat(),
    };
    until_nul(&text).to_vec()
}
