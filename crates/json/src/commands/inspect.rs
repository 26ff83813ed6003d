//! The commands that tell something about each match. With a legacy path they tell it about the first.

use ruddle_engine::prelude::*;
use ruddle_resp::Reply;

use super::arguments::{self, NO_ARRAY, NO_KEY, NO_PATH, NOT_STRING, not_json, path_or_root};
use super::output::{self, Allowance};
use crate::Json;
use crate::document::Value;
use crate::path::{self, Budget, Path, PathError, Stop, position_of};

const NO_OBJECT: Error = Error::new("ERR Path does not exist or not an object");

/// Replies with an array, to which `write` adds one element for each match.
pub fn list_matches(
    reply: &mut Reply,
    root: Value,
    path: &Path,
    budget: &Budget,
    mut write: impl FnMut(&mut Reply, Value) -> Result,
) -> Result {
    let (array, mut count, mut outcome) = (reply.defer(), 0, Ok(()));
    path.walk(root, budget, |value, _| {
        budget.spend(2)?;
        count += 1;
        outcome = write(reply, value);
        if outcome.is_ok() { Ok(()) } else { Err(Stop::Done) }
    })?;
    reply.finish_array(array, count);
    outcome
}

/// What a command answers where it has nothing to tell. `None` is null.
struct Otherwise {
    no_key: Option<Error>,
    legacy_no_key: Option<Error>,
    /// If this is null, so is the answer to a malformed legacy path.
    legacy_no_match: Option<Error>,
    legacy_wrong_type: Error,
}

impl Otherwise {
    const USUAL: Self =
        Self { no_key: Some(NO_KEY), legacy_no_key: None, legacy_no_match: Some(NO_PATH), legacy_wrong_type: NO_PATH };
}

/// `describe` replies about one value, or returns false if that is of the wrong type.
fn inspect(
    cx: &mut Context,
    key: &[u8],
    text: &[u8],
    otherwise: Otherwise,
    mut describe: impl FnMut(&mut Reply, Value, &Budget) -> Result<bool>,
) -> Result {
    let null_or = |reply: &mut Reply, error: Option<Error>| error.map_or_else(|| Ok(()), Err).map(|()| reply.null());
    let (is_legacy, longest) = (path::is_legacy(text), cx.longest_string());
    let Some(json) = cx.db.read::<Json>(key).map_err(not_json)? else {
        return null_or(cx.reply, if is_legacy { otherwise.legacy_no_key } else { otherwise.no_key });
    };
    let path = match Path::parse(text) {
        Err(PathError::Syntax { .. }) if is_legacy && otherwise.legacy_no_match.is_none() => {
            return null_or(cx.reply, None);
        }
        parsed => parsed?,
    };
    let (root, budget) = (json.view(), Budget::of(json.view()));
    if is_legacy {
        let Some(value) = path.first_within(root, &budget)? else {
            return null_or(cx.reply, otherwise.legacy_no_match);
        };
        return if describe(cx.reply, value, &budget)? { Ok(()) } else { Err(otherwise.legacy_wrong_type) };
    }
    let (allowance, start) = (Allowance::new(longest, root), cx.reply.len());
    list_matches(cx.reply, root, &path, &budget, |reply, value| {
        if !describe(reply, value, &budget)? {
            reply.null();
        }
        allowance.check(reply.len() - start)
    })
}

fn measure(cx: &mut Context, args: Args, otherwise: Otherwise, size: fn(Value) -> Option<usize>) -> Result {
    inspect(cx, args[1], path_or_root(args, 2), otherwise, |reply, value, _| {
        Ok(size(value).map(|size| reply.count(size)).is_some())
    })
}

pub fn strlen(cx: &mut Context, args: Args) -> Result {
    let otherwise = Otherwise { legacy_wrong_type: NOT_STRING, ..Otherwise::USUAL };
    measure(cx, args, otherwise, |value| if let Value::String(text) = value { Some(text.len()) } else { None })
}

pub fn arrlen(cx: &mut Context, args: Args) -> Result {
    let otherwise = Otherwise { legacy_wrong_type: NO_ARRAY, ..Otherwise::USUAL };
    measure(cx, args, otherwise, |value| if let Value::Array(array) = value { Some(array.len()) } else { None })
}

pub fn objlen(cx: &mut Context, args: Args) -> Result {
    let legacy_wrong_type = Error::new("WRONGTYPE wrong type of path value - expected object");
    let otherwise =
        Otherwise { no_key: Some(NO_OBJECT), legacy_no_key: None, legacy_no_match: None, legacy_wrong_type };
    measure(cx, args, otherwise, |value| if let Value::Object(object) = value { Some(object.len()) } else { None })
}

pub fn objkeys(cx: &mut Context, args: Args) -> Result {
    let otherwise = Otherwise { legacy_no_match: None, legacy_wrong_type: NO_OBJECT, ..Otherwise::USUAL };
    inspect(cx, args[1], path_or_root(args, 2), otherwise, |reply, value, budget| {
        let Value::Object(object) = value else { return Ok(false) };
        reply.array(object.len());
        for (name, _) in object.items() {
            budget.spend(1 + name.len() / 8)?;
            reply.bulk(name);
        }
        Ok(true)
    })
}

pub fn type_(cx: &mut Context, args: Args) -> Result {
    if cx.reply.is_resp3() {
        cx.reply.array(1);
    }
    let otherwise = Otherwise { no_key: None, legacy_no_match: None, ..Otherwise::USUAL };
    inspect(cx, args[1], path_or_root(args, 2), otherwise, |reply, value, _| {
        reply.bulk(value.type_name());
        Ok(true)
    })
}

pub fn resp(cx: &mut Context, args: Args) -> Result {
    inspect(
        cx,
        args[1],
        path_or_root(args, 2),
        Otherwise { no_key: None, ..Otherwise::USUAL },
        |reply, value, budget| {
            budget.spend_on(value)?;
            output::bracketed(reply, value);
            Ok(true)
        },
    )
}

pub fn arrindex(cx: &mut Context, args: Args) -> Result {
    let bound = |index: usize| args.get(index).map_or(Ok(0), |bound| arguments::integer(bound));
    let (start, stop) = (bound(4)?, bound(5)?);
    if args.len() > 6 {
        return Err(Error::wrong_arity("json.arrindex"));
    }
    let wanted = arguments::operand(args[3])?.document;
    let wanted = wanted.value();
    let otherwise = Otherwise {
        no_key: Some(NO_PATH),
        legacy_no_key: Some(NO_PATH),
        legacy_no_match: Some(NO_PATH),
        legacy_wrong_type: Error::new("WRONGTYPE wrong type of path value - expected array"),
    };
    inspect(cx, args[1], args[2], otherwise, |reply, value, budget| {
        let Value::Array(array) = value else { return Ok(false) };
        // As in Redis, a start beyond the end means the last element, and a stop of 0 the end.
        let start = position_of(start, array.len()).min(array.len().saturating_sub(1));
        let stop = if stop == 0 { array.len() } else { position_of(stop, array.len()) };
        let mut found = -1;
        for (position, (_, element)) in (start..stop).zip(array.items_from(start)) {
            budget.spend_on(if element.size() < wanted.size() { element } else { wanted })?;
            if element == wanted {
                found = position as i64;
                break;
            }
        }
        reply.integer(found);
        Ok(true)
    })
}

pub fn debug(cx: &mut Context, args: Args) -> Result {
    if args[1].is("HELP") {
        cx.reply.bulks(["MEMORY <key> [path] - reports memory usage", "HELP                - this message"]);
        return Ok(());
    }
    if !args[1].is("MEMORY") {
        return Err(Error::new("ERR unknown subcommand - try `JSON.DEBUG HELP`"));
    }
    let (key, text) = (args.get(2).ok_or_else(|| Error::wrong_arity("json.debug"))?, path_or_root(args, 3));
    if !cx.db.exists(key) {
        if path::is_legacy(text) {
            cx.reply.count(0)
        } else {
            cx.reply.array(0)
        }
        return Ok(());
    }
    inspect(cx, key, text, Otherwise::USUAL, |reply, value, _| {
        reply.count(value.size());
        Ok(true)
    })
}
