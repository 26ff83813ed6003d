//! `JSON.DEL` and `JSON.CLEAR`.

use std::cmp::Reverse;

use ruddle_engine::prelude::*;

use super::arguments::{NO_KEY, not_json, path_or_root};
use super::change::{Limits, Locations, keep_outermost, sort_key};
use crate::Json;
use crate::document::{Container, Document, Number, Value};
use crate::path::{self, Location, Path};

const DEL: Event = Event::module("json.del");

/// As in Redis, the key goes with the last item of its root.
pub fn del(cx: &mut Context, args: Args) -> Result {
    let (limits, text) = (Limits::of(cx), path_or_root(args, 2));
    let (count, takes_key) = match cx.db.edit::<Json>(args[1]).map_err(not_json)? {
        None => (0, false),
        Some(_) if path::is_root(text) => (1, true),
        Some(mut json) => {
            let mut locations = Locations::new();
            limits.find(json.view(), &Path::parse(text)?, |_, location| locations.push(location.into()))?;
            keep_outermost(&mut locations);
            let of_root = locations.iter().filter(|location| location.len() == 1).count();
            let takes_key = of_root > 0 && json.view().container().map(Container::len) == Some(of_root);
            if !takes_key && !locations.is_empty() {
                json.edit(|document| remove_all(document, &mut locations));
                json.record(DEL, 1);
            }
            (locations.len(), takes_key)
        }
    };
    if takes_key && let Some(entry) = cx.db.take(args[1], DEL) {
        cx.db.discard(entry);
    }
    cx.reply.count(count);
    Ok(())
}

/// The locations are sorted, and none is the root or lies within another.
fn remove_all(document: &mut Document, locations: &mut [Location]) {
    // The deepest come first, since a removal moves the items beside it.
    locations.sort_by_key(|location| Reverse(location.len()));
    let parent_of = |location: &Location| Location::from(&location[..location.len() - 1]);
    for siblings in locations.chunk_by(|left, right| parent_of(left) == parent_of(right)) {
        let positions: Vec<_> = siblings.iter().map(|location| location[location.len() - 1] as usize).collect();
        document.update(&parent_of(&siblings[0]), |parent| remove_items(parent, &positions));
    }
}

fn remove_items(parent: &mut Document, positions: &[usize]) {
    let Value::Object(object) = parent.value() else {
        for adjacent in positions.chunk_by(|left, right| left + 1 == *right).rev() {
            parent.remove(adjacent[0]..adjacent[0] + adjacent.len());
        }
        return;
    };
    let items = positions.iter().filter_map(|&position| object.items_from(position).next());
    let mut names: Vec<_> = items.map(|(name, _)| name.to_vec()).collect();
    // The order of removal decides the order of the members that stay.
    names.sort_by(|left, right| sort_key(left).cmp(&sort_key(right)));
    for name in names {
        parent.remove_member(&name);
    }
}

/// What clearing makes of a value, unless it would stay as it is.
fn cleared(value: Value) -> Option<Value<'static>> {
    match value {
        Value::Number(number) if number.as_f64() != 0.0 => Some(Value::Number(Number::Integer(0))),
        Value::Array(array) if !array.is_empty() => Some(Value::EMPTY_ARRAY),
        Value::Object(object) if !object.is_empty() => Some(Value::EMPTY_OBJECT),
        _ => None,
    }
}

pub fn clear(cx: &mut Context, args: Args) -> Result {
    if args.len() > 3 {
        return Err(Error::wrong_arity("json.clear"));
    }
    let (limits, mut locations) = (Limits::of(cx), Locations::new());
    let mut json = cx.db.edit::<Json>(args[1]).map_err(not_json)?.ok_or(NO_KEY)?;
    limits.find(json.view(), &Path::parse(path_or_root(args, 2))?, |value, location| {
        locations.extend(cleared(value).map(|_| location.into()));
    })?;
    keep_outermost(&mut locations);
    if !locations.is_empty() {
        json.edit(|document| {
            for location in &locations {
                let empty = cleared(document.value().at(location)).expect("no match lies within another");
                document.set(location, empty);
            }
        });
        json.record(Event::module("json.clear"), 1);
    }
    cx.reply.count(locations.len());
    Ok(())
}
