//! The commands that change arrays.

use ruddle_engine::prelude::*;
use smallvec::SmallVec;

use super::arguments::{self, NO_ARRAY, path_or_root};
use super::change::{Change, Copies, Growth};
use super::output::{self, Format, NEEDS_RESP3};
use crate::document::{Document, Value};
use crate::formats::Parsed;
use crate::path::{self, position_of};

fn of_arrays(event: &'static str) -> Change {
    Change { is_sorted: true, ..Change::new(event, |value| matches!(value, Value::Array(_))) }
}

pub fn append(cx: &mut Context, args: Args) -> Result {
    if args.len() < 4 {
        return Err(Error::wrong_arity("json.arrappend"));
    }
    add(cx, args, &args[3..], Change { is_sorted: false, ..of_arrays("json.arrappend") }, Some)
}

pub fn insert(cx: &mut Context, args: Args) -> Result {
    let index = arguments::integer(args[3])?;
    add(cx, args, &args[4..], of_arrays("json.arrinsert"), |len| match index {
        ..0 => len.checked_sub(index.unsigned_abs() as usize),
        _ => Some(index as usize).filter(|&position| position <= len),
    })
}

/// `position` says where the values go in an array of some length.
fn add(
    cx: &mut Context,
    args: Args,
    values: Args,
    change: Change,
    position: impl Fn(usize) -> Option<usize>,
) -> Result {
    let values = values.iter().map(|value| arguments::value(value)).collect::<Result<SmallVec<[Parsed; 2]>>>()?;
    let growth = Growth {
        bytes: values.iter().map(|value| value.document.value().size()).sum(),
        depth: 1 + values.iter().map(|value| value.depth).max().unwrap_or(0),
    };
    let mut copies: SmallVec<[_; 2]> = values.iter().map(|value| Copies::of(value.document.value())).collect();
    let add_to = |array: &mut Document| {
        let first = position(array.len()).ok_or(Error::new("ERR index out of bounds"))?;
        for (offset, copies) in copies.iter_mut().enumerate() {
            copies.with_next(|value| array.insert(first + offset, value));
        }
        Ok(array.len())
    };
    let lengths = Change { growth, ..change }.apply(cx, args[1], args[2], add_to, |_| true)?;
    lengths.reply(cx.reply, NO_ARRAY, |reply, len| reply.count(*len))
}

pub fn trim(cx: &mut Context, args: Args) -> Result {
    let (start, stop) = (arguments::integer(args[3])?, arguments::integer(args[4])?);
    let trim = |array: &mut Document| {
        let len = array.len();
        let end = len.min(position_of(stop, len) + 1);
        array.remove(end..len);
        array.remove(0..position_of(start, len).min(end));
        Ok(array.len())
    };
    let lengths = of_arrays("json.arrtrim").apply(cx, args[1], args[2], trim, |_| true)?;
    lengths.reply(cx.reply, NO_ARRAY, |reply, len| reply.count(*len))
}

pub fn pop(cx: &mut Context, args: Args) -> Result {
    let (format, rest) = match args[2..] {
        [keyword, name, ref rest @ ..] if keyword.is("FORMAT") => {
            let format = Format::named(name, "STRINGS")?;
            (Some(format).filter(|_| cx.reply.is_resp3()).ok_or(NEEDS_RESP3)?, rest)
        }
        ref rest => (Format::Text, rest),
    };
    let text = path_or_root(rest, 0);
    if path::is_legacy(text) && format != Format::Text {
        return Err(Error::new("Legacy paths are supported only with FORMAT STRINGS"));
    }
    // As in Redis, an index that is no integer means the last element.
    let index = rest.get(1).and_then(|index| arguments::integer(index).ok()).unwrap_or(-1);
    let pop = |array: &mut Document| {
        let Some(last) = array.len().checked_sub(1) else { return Ok(None) };
        let position = position_of(index, last + 1).min(last);
        let element = Document::from(array.value().at(&[position as u32]));
        array.remove(position..position + 1);
        Ok(Some(element))
    };
    let popped = of_arrays("json.arrpop").apply(cx, args[1], text, pop, Option::is_some)?;
    if rest.len() < args.len() - 2 && popped.each.iter().flatten().any(Option::is_some) {
        // A log is replayed in RESP2, which refuses `FORMAT`. A path of that name must not be taken for it.
        let path = [if text.is("FORMAT") { &b"."[..] } else { b"" }, text].concat();
        cx.db.log_as(&[args[0], args[1], &path, itoa::Buffer::new().format(index).as_bytes()]);
    }
    popped.reply(cx.reply, NO_ARRAY, |reply, element| match element.as_ref().map(Document::value) {
        Some(value) if output::is_expanded(value, format) => output::expanded(reply, value),
        Some(value) => output::compact(reply, value),
        None => reply.null(),
    })
}
