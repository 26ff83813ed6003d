//! What a script returned, as a reply.

use ruddle_resp::{Protocol, Reply};
use ruddle_text::{DoubleText, until_nul};

use super::RELAYED;
use crate::native::truncate;
use crate::vm::{MAX_NESTING, Raised, Stack, Type};

/// What kind of reply a script has written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Success,
    Error,
    /// The error of a command that the script called, which the host has seen before.
    RelayedError,
}

/// Writes the value on top of the stack. Tables that share their elements can stand for a reply of any size, so this
/// can run out of memory or be killed; it then writes nothing.
#[inline]
pub(crate) fn write_result(stack: &mut Stack<'_>, reply: &mut Reply) -> Result<Verdict, Raised> {
    let (start, result) = (reply.len(), stack.top());
    let script_protocol = stack.state().command_reply.protocol;
    let written = Writer { reply, start, script_protocol }.value(stack, result, 0);
    if written.is_err() {
        reply.truncate(start);
        return Err(Raised);
    }
    Ok(if reply.as_bytes()[start] == b'-' { verdict_of_error(stack, result) } else { Verdict::Success })
}

pub(crate) fn verdict_of_error(stack: &mut Stack<'_>, error: usize) -> Verdict {
    let is_relayed = stack.type_of(error) == Type::Table && stack.push_field(error, RELAYED) == Type::Boolean;
    if is_relayed && stack.is_truthy(stack.top()) { Verdict::RelayedError } else { Verdict::Error }
}

struct Writer<'a> {
    reply: &'a mut Reply,
    start: usize,
    script_protocol: Protocol,
}

impl Writer<'_> {
    #[inline]
    fn value(&mut self, stack: &mut Stack<'_>, slot: usize, depth: usize) -> Result<(), Raised> {
        match stack.type_of(slot) {
            Type::String => self.reply.bulk_or_null(stack.bytes(slot)),
            Type::Number => self.reply.integer(truncate(stack.number(slot).unwrap_or_default())),
            Type::Boolean if self.script_protocol == Protocol::Resp3 => self.reply.boolean(stack.is_truthy(slot)),
            Type::Boolean if stack.is_truthy(slot) => self.reply.flag(true),
            Type::Table if depth == MAX_NESTING || !stack.reserve(12) => {
                self.reply.error("ERR reached lua stack limit")
            }
            Type::Table => {
                let top = stack.top();
                self.table(stack, slot, depth + 1)?;
                stack.pop(stack.top() - top);
            }
            _ => self.reply.null(),
        }
        Ok(())
    }

    fn element(&mut self, stack: &mut Stack<'_>, slot: usize, depth: usize) -> Result<(), Raised> {
        stack.spend(1)?;
        stack.ensure_room(self.reply.len() - self.start)?;
        self.value(stack, slot, depth)
    }

    fn table(&mut self, stack: &mut Stack<'_>, table: usize, depth: usize) -> Result<(), Raised> {
        if let Some(text) = field(stack, table, "err", Type::String).and_then(|slot| stack.bytes(slot)) {
            self.reply.error(until_nul(text));
        } else if let Some(text) = field(stack, table, "ok", Type::String).and_then(|slot| stack.bytes(slot)) {
            self.reply.simple(until_nul(text));
        } else if let Some(number) = field(stack, table, "double", Type::Number).and_then(|slot| stack.number(slot)) {
            self.reply.double(DoubleText::new(number).as_bytes());
        } else if let Some(text) = field(stack, table, "big_number", Type::String).and_then(|slot| stack.bytes(slot)) {
            let digits: Vec<u8> =
                text.iter().map(|&byte| if matches!(byte, b'\r' | b'\n') { b' ' } else { byte }).collect();
            self.reply.big_number(&digits);
        } else if let Some((format, text)) = verbatim(stack, table) {
            self.reply.verbatim(&format, text);
        } else if let Some(map) = field(stack, table, "map", Type::Table) {
            let (start, mut pairs) = (self.reply.defer(), 0);
            stack.for_each(map, |stack, key, value| {
                pairs += 1;
                self.element(stack, key, depth)?;
                self.element(stack, value, depth)
            })?;
            self.reply.finish_map(start, pairs);
        } else if let Some(set) = field(stack, table, "set", Type::Table) {
            let (start, mut len) = (self.reply.defer(), 0);
            stack.for_each(set, |stack, member, _| {
                len += 1;
                self.element(stack, member, depth)
            })?;
            self.reply.finish_set(start, len);
        } else {
            self.array(stack, table, depth)?;
        }
        Ok(())
    }

    /// An array ends at its first nil.
    fn array(&mut self, stack: &mut Stack<'_>, table: usize, depth: usize) -> Result<(), Raised> {
        let (start, mut len) = (self.reply.defer(), 0);
        loop {
            stack.push_element(table, len + 1);
            if stack.type_of(stack.top()) == Type::Nil {
                break;
            }
            self.element(stack, stack.top(), depth)?;
            stack.pop(1);
            len += 1;
        }
        self.reply.finish_array(start, len as usize);
        Ok(())
    }
}

/// Pushes a field and returns its slot, if it has the expected type.
fn field(stack: &mut Stack<'_>, table: usize, name: &str, expected: Type) -> Option<usize> {
    if stack.push_field(table, name) == expected {
        return Some(stack.top());
    }
    stack.pop(1);
    None
}

fn verbatim<'s>(stack: &'s mut Stack<'_>, table: usize) -> Option<([u8; 3], &'s [u8])> {
    let inner = field(stack, table, "verbatim_string", Type::Table)?;
    let (format, text) = (field(stack, inner, "format", Type::String)?, field(stack, inner, "string", Type::String)?);
    let format = until_nul(stack.bytes(format)?);
    Some((std::array::from_fn(|index| format.get(index).copied().unwrap_or(b' ')), stack.bytes(text)?))
}
