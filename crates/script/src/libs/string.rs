//! The functions of `string` whose stock versions can overflow the C stack or run for ever out of the hook's sight.

use std::ops::Range;

use ruddle_text::until_nul;

use super::pattern::{Capture, Matcher};
use crate::vm::{Buffer, Done, Outcome, Raised, Stack, Type};

pub fn install(stack: &mut Stack<'_>, library: usize) {
    stack.set_functions(
        library,
        &[("find", find), ("gfind", gmatch), ("gmatch", gmatch), ("match", first_match), ("rep", rep)],
    );
    stack.compile(b"local table, key = ... return table[key]", c"=index").expect("the source is valid");
    stack.push_closure(gsub, 1);
    stack.set_field(library, "gsub");
}

fn rep(stack: &mut Stack<'_>) -> Outcome {
    let text = stack.text_argument(1)?;
    let count = usize::try_from(stack.integer_argument(2)?).unwrap_or(0);
    stack.ensure_room(text.len().saturating_mul(count))?;
    stack.return_bytes(&text.repeat(count))
}

/// The subject, the pattern and the offset to start from.
fn search_arguments<'a>(stack: &mut Stack<'a>) -> Result<(&'a [u8], &'a [u8], usize), Raised> {
    let (subject, pattern) = (stack.text_argument(1)?, stack.text_argument(2)?);
    let len = subject.len() as i64;
    let position = stack.optional_integer(3)?.unwrap_or(1);
    let start = if position < 0 { position + len } else { position - 1 };
    Ok((subject, pattern, start.clamp(0, len) as usize))
}

/// A pattern being looked for in a subject.
struct Search<'a> {
    subject: &'a [u8],
    matcher: Matcher<'a>,
    is_anchored: bool,
}

impl<'a> Search<'a> {
    /// In Lua 5.1 a pattern ends at a NUL.
    fn unanchored(subject: &'a [u8], pattern: &'a [u8]) -> Self {
        Self { subject, matcher: Matcher::new(subject, until_nul(pattern)), is_anchored: false }
    }

    fn new(subject: &'a [u8], pattern: &'a [u8]) -> Self {
        match pattern {
            [b'^', rest @ ..] => Self { is_anchored: true, ..Self::unanchored(subject, rest) },
            _ => Self::unanchored(subject, pattern),
        }
    }

    fn next(&mut self, stack: &mut Stack<'_>, from: usize) -> Result<Option<Range<usize>>, Raised> {
        if self.is_anchored {
            return Ok(self.matcher.match_at(stack, from)?.map(|end| from..end));
        }
        self.matcher.find(stack, from)
    }

    /// A pattern without captures has the whole match as its first.
    fn capture(&self, stack: &mut Stack<'_>, index: usize, found: &Range<usize>) -> Result<Capture<'a>, Raised> {
        if index == 0 && self.matcher.capture_count() == 0 {
            return Ok(Capture::Text(&self.subject[found.clone()]));
        }
        self.matcher.capture(index).map_err(|message| stack.fail(message))
    }

    fn push_captures(&self, stack: &mut Stack<'_>, count: usize, found: &Range<usize>) -> Result<usize, Raised> {
        if !stack.reserve(count) {
            return Err(stack.fail("stack overflow (too many captures)"));
        }
        for index in 0..count {
            match self.capture(stack, index, found)? {
                Capture::Text(text) => stack.return_bytes(text)?,
                Capture::Position(offset) => stack.return_number((offset + 1) as f64)?,
            };
        }
        Ok(count)
    }

    /// Pushes the captures, or the whole match if there are none.
    fn push_match(&self, stack: &mut Stack<'_>, found: &Range<usize>) -> Result<usize, Raised> {
        self.push_captures(stack, self.matcher.capture_count().max(1), found)
    }
}

fn return_nil(stack: &mut Stack<'_>) -> Outcome {
    stack.push_nil();
    Ok(Done::Return(1))
}

/// Setting up a search for the whole pattern costs more than looking through a short text.
fn find_plain(text: &[u8], pattern: &[u8]) -> Option<usize> {
    match pattern {
        [first, ..] if text.len() < 64 => memchr::memchr_iter(*first, text).find(|&at| text[at..].starts_with(pattern)),
        _ => memchr::memmem::find(text, pattern),
    }
}

fn push_bounds(stack: &mut Stack<'_>, found: &Range<usize>) {
    stack.push_number((found.start + 1) as f64);
    stack.push_number(found.end as f64);
}

fn find(stack: &mut Stack<'_>) -> Outcome {
    let (subject, pattern, from) = search_arguments(stack)?;
    let is_special = |byte: &u8| matches!(byte, b'^' | b'$' | b'*' | b'+' | b'?' | b'.' | b'(' | b'[' | b'%' | b'-');
    if stack.is_truthy(4) || !pattern.iter().take_while(|&&byte| byte != 0).any(is_special) {
        let offset = find_plain(&subject[from..], pattern);
        stack.spend_on_bytes(offset.unwrap_or(subject.len() - from) + pattern.len())?;
        let Some(offset) = offset else { return return_nil(stack) };
        push_bounds(stack, &(from + offset..from + offset + pattern.len()));
        return Ok(Done::Return(2));
    }
    let mut search = Search::new(subject, pattern);
    let Some(found) = search.next(stack, from)? else { return return_nil(stack) };
    push_bounds(stack, &found);
    Ok(Done::Return(2 + search.push_captures(stack, search.matcher.capture_count(), &found)?))
}

fn first_match(stack: &mut Stack<'_>) -> Outcome {
    let (subject, pattern, from) = search_arguments(stack)?;
    let mut search = Search::new(subject, pattern);
    match search.next(stack, from)? {
        Some(found) => search.push_match(stack, &found).map(Done::Return),
        None => return_nil(stack),
    }
}

fn gmatch(stack: &mut Stack<'_>) -> Outcome {
    stack.text_argument(1)?;
    stack.text_argument(2)?;
    stack.push_copy(1);
    stack.push_copy(2);
    stack.push_number(0.0);
    stack.push_closure(next_match, 3);
    Ok(Done::Return(1))
}

/// Its upvalues are the subject, the pattern, and the offset to go on from.
fn next_match(stack: &mut Stack<'_>) -> Outcome {
    let [subject, pattern, cursor] = [1, 2, 3].map(|number| stack.push_upvalue(number));
    let mut search = Search::unanchored(stack.text_argument(subject)?, stack.text_argument(pattern)?);
    let from = stack.number(cursor).unwrap_or(0.0) as usize;
    let Some(found) = search.next(stack, from)? else { return Ok(Done::Return(0)) };
    stack.push_number((found.end + usize::from(found.is_empty())) as f64);
    stack.set_upvalue(3);
    search.push_match(stack, &found).map(Done::Return)
}

enum Replacement<'a> {
    Template(&'a [u8]),
    Table,
    Function,
}

fn gsub(stack: &mut Stack<'_>) -> Outcome {
    let (subject, pattern) = (stack.text_argument(1)?, stack.text_argument(2)?);
    let limit = stack.optional_integer(4)?.unwrap_or(i64::MAX);
    let replacement = match stack.type_of(3) {
        Type::String | Type::Number => Replacement::Template(stack.text_argument(3)?),
        Type::Table => Replacement::Table,
        Type::Function => Replacement::Function,
        _ => return Err(stack.bad_argument(3, "string/function/table expected")),
    };
    let mut search = Search::new(subject, pattern);
    let mut output = stack.buffer();
    let (mut count, mut copied, mut from) = (0, 0, 0);
    while count < limit && (count == 0 || !search.is_anchored) {
        let Some(found) = search.next(stack, from)? else { break };
        stack.append(&mut output, &subject[copied..found.start])?;
        match replacement {
            Replacement::Template(template) => expand(stack, &mut output, template, &search, &found)?,
            Replacement::Table => {
                push_table_entry(stack, &search, &found)?;
                append_result(stack, &mut output, &subject[found.clone()])?;
            }
            Replacement::Function => {
                stack.push_copy(3);
                let arguments = search.push_match(stack, &found)?;
                stack.call(arguments, Some(1), None)?;
                append_result(stack, &mut output, &subject[found.clone()])?;
            }
        }
        count += 1;
        copied = found.end;
        from = found.end + usize::from(found.is_empty());
    }
    stack.append(&mut output, &subject[copied..])?;
    stack.return_bytes(&output.into_bytes())?;
    stack.push_number(count as f64);
    Ok(Done::Return(2))
}

fn expand(
    stack: &mut Stack<'_>,
    output: &mut Buffer<'_>,
    mut template: &[u8],
    search: &Search<'_>,
    found: &Range<usize>,
) -> Result<(), Raised> {
    while let Some(percent) = template.iter().position(|&byte| byte == b'%') {
        stack.append(output, &template[..percent])?;
        // A `%` at the very end escapes the NUL that ends a C string.
        match template.get(percent + 1).copied().unwrap_or(0) {
            b'0' => stack.append(output, &search.subject[found.clone()])?,
            digit @ b'1'..=b'9' => match search.capture(stack, usize::from(digit - b'1'), found)? {
                Capture::Text(text) => stack.append(output, text)?,
                Capture::Position(offset) => stack.append(output, itoa::Buffer::new().format(offset + 1).as_bytes())?,
            },
            other => stack.append(output, &[other])?,
        }
        template = template.get(percent + 2..).unwrap_or_default();
    }
    stack.append(output, template)
}

/// Pushes what the replacement table has for the first capture. An `__index` metamethod may run Lua code, so a
/// table that has a metatable is read by a Lua function, the upvalue of `gsub`.
fn push_table_entry(stack: &mut Stack<'_>, search: &Search<'_>, found: &Range<usize>) -> Result<(), Raised> {
    if !stack.push_metatable(3) {
        search.push_captures(stack, 1, found)?;
        stack.get(3);
        return Ok(());
    }
    stack.pop(1);
    stack.push_upvalue(1);
    stack.push_copy(3);
    search.push_captures(stack, 1, found)?;
    stack.call(2, Some(1), None)
}

/// Pops the replacement that a table or a function gave. False or nil keeps the `original` text.
fn append_result(stack: &mut Stack<'_>, output: &mut Buffer<'_>, original: &[u8]) -> Result<(), Raised> {
    let result = stack.top();
    match stack.type_of(result) {
        Type::String => stack.append_string(output, result)?,
        Type::Number => {
            let digits = stack.copy_text(result).unwrap_or_default();
            stack.append(output, &digits)?;
        }
        _ if !stack.is_truthy(result) => stack.append(output, original)?,
        other => return Err(stack.fail(format!("invalid replacement value (a {})", other.name()))),
    }
    stack.pop(1);
    Ok(())
}
