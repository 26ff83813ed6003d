//! `JSON.GET` and `JSON.MGET`.

use std::collections::HashSet;

use ruddle_engine::prelude::*;
use ruddle_resp::Reply;
use smallvec::SmallVec;

use super::arguments::{NO_PATH, not_json, utf8};
use super::inspect::list_matches;
use super::output::{self, Allowance, Format, NEEDS_RESP3};
use crate::Json;
use crate::document::Value;
use crate::formats::{Style, Writer};
use crate::path::{self, Budget, Path, PathError, Stop};

pub fn get(cx: &mut Context, args: Args) -> Result {
    let (mut style, mut format, mut paths) = (Style::default(), Format::Text, SmallVec::<[&[u8]; 4]>::new());
    let mut words = args[2..].iter().copied();
    while let Some(word) = words.next() {
        let mut value = || words.next().ok_or_else(|| Error::wrong_arity("json.get"));
        match word {
            [b'$' | b'.', ..] => paths.push(word),
            _ if word.is("INDENT") => style.indent = utf8(value()?)?.as_bytes(),
            _ if word.is("NEWLINE") => style.newline = utf8(value()?)?.as_bytes(),
            _ if word.is("SPACE") => style.space = utf8(value()?)?.as_bytes(),
            // RedisJSON 1 escaped all that is not ASCII unless it was given this.
            _ if word.is("NOESCAPE") => {}
            _ if word.is("FORMAT") && !cx.reply.is_resp3() => return Err(NEEDS_RESP3),
            _ if word.is("FORMAT") => format = Format::named(value()?, "STRING")?,
            _ => paths.push(word),
        }
    }
    if paths.is_empty() {
        paths.push(b".");
    }
    let longest = cx.longest_string();
    let Some(json) = cx.db.read::<Json>(args[1]).map_err(not_json)? else {
        cx.reply.null();
        return Ok(());
    };
    let root = json.view();
    let (budget, allowance) = (Budget::of(root), Allowance::new(longest, root));
    match paths[..] {
        _ if format != Format::Text => expand(cx.reply, root, &paths, format, style, allowance),
        [path] => {
            let path = Path::parse(path)?;
            allowance.text(cx.reply, style, |writer| write_matches(writer, root, &path, path.is_legacy(), &budget))
        }
        _ => allowance.text(cx.reply, style, |writer| write_by_path(writer, root, &paths, &budget)),
    }
}

/// Writes the first match, or an array of all.
#[inline]
fn write_matches(writer: &mut Writer, root: Value, path: &Path, only_first: bool, budget: &Budget) -> Result {
    if only_first {
        let value = path.first_within(root, budget)?.ok_or(NO_PATH)?;
        budget.spend_on(value)?;
        writer.value(value);
        return Ok(());
    }
    writer.open(b'[');
    path.walk(root, budget, |value, _| {
        budget.spend_on(value)?;
        writer.next();
        writer.value(value);
        if writer.is_full() { Err(Stop::Done) } else { Ok(()) }
    })?;
    writer.close(b']');
    Ok(())
}

/// Among several paths, Redis passes over those that are malformed.
fn parse_unless_malformed(text: &[u8]) -> Result<Option<Path<'_>>> {
    match Path::parse(text) {
        Err(PathError::Syntax { .. }) => Ok(None),
        parsed => Ok(Some(parsed?)),
    }
}

fn write_by_path(writer: &mut Writer, root: Value, paths: &[&[u8]], budget: &Budget) -> Result {
    let (are_legacy, mut seen) = (paths.iter().all(|text| path::is_legacy(text)), HashSet::new());
    writer.open(b'{');
    for text in paths.iter().filter(|text| seen.insert(**text)) {
        if let Some(path) = parse_unless_malformed(text)?.filter(|_| !writer.is_full()) {
            writer.next();
            writer.name(text);
            write_matches(writer, root, &path, are_legacy, budget)?;
        }
    }
    writer.close(b'}');
    Ok(())
}

fn expand(
    reply: &mut Reply,
    root: Value,
    paths: &[&[u8]],
    format: Format,
    style: Style,
    allowance: Allowance,
) -> Result {
    let (budget, start) = (Budget::of(root), reply.len());
    reply.array(paths.len());
    for text in paths {
        let Some(path) = parse_unless_malformed(text)? else {
            reply.array(0);
            continue;
        };
        list_matches(reply, root, &path, &budget, |reply, value| {
            budget.spend_on(value)?;
            if output::is_expanded(value, format) {
                output::expanded(reply, value);
            } else {
                allowance.text(reply, style, |writer| {
                    writer.value(value);
                    Ok(())
                })?;
            }
            allowance.check(reply.len() - start)
        })?;
    }
    Ok(())
}

/// A key of another type, a malformed path and a legacy path without a match all give null.
pub fn mget(cx: &mut Context, args: Args) -> Result {
    let (keys, longest) = (&args[1..args.len() - 1], cx.longest_string());
    let path = parse_unless_malformed(args[args.len() - 1])?;
    cx.reply.array(keys.len());
    for key in keys {
        let (Ok(Some(json)), Some(path)) = (cx.db.read::<Json>(key), &path) else {
            cx.reply.null();
            continue;
        };
        let (root, budget) = (json.view(), Budget::of(json.view()));
        if !path.is_legacy() {
            let write = |writer: &mut Writer| write_matches(writer, root, path, false, &budget);
            Allowance::new(longest, root).text(cx.reply, Style::default(), write)?;
        } else if let Some(value) = path.first_within(root, &budget)? {
            output::compact(cx.reply, value);
        } else {
            cx.reply.null();
        }
    }
    Ok(())
}
