//! `JSON.SET`, `JSON.MSET` and `JSON.MERGE`.

use std::borrow::Cow;

use ruddle_engine::prelude::*;

use super::arguments::{self, not_json, utf8};
use super::change::{Copies, Growth, Limits, Locations, keep_outermost};
use crate::Json;
use crate::document::{Document, MOST_DEPTH, Precision, Value};
use crate::formats::{self, Parsed, bson};
use crate::path::{self, Location, Path};

const NOT_AT_ROOT: Error = Error::new("ERR new objects must be created at the root");

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    Set,
    IfMissing,
    IfPresent,
    Merge,
}

/// Where a value goes.
enum Plan<'a> {
    Nowhere,
    /// It becomes the document.
    Root,
    Matches(Locations),
    NewMember(Location, Cow<'a, [u8]>),
}

impl<'a> Plan<'a> {
    #[inline]
    fn new(root: Option<Value>, text: &'a [u8], mode: Mode, limits: Limits) -> Result<Self> {
        let root = match (root, mode) {
            (None, Mode::IfPresent) => return Ok(Self::Nowhere),
            (None, _) => return if path::is_root(text) { Ok(Self::Root) } else { Err(NOT_AT_ROOT) },
            (Some(_), Mode::IfMissing) if path::is_root(text) => return Ok(Self::Nowhere),
            (Some(_), Mode::Set | Mode::IfPresent) if path::is_root(text) => return Ok(Self::Root),
            (Some(root), _) => root,
        };
        let (path, mut matches) = (Path::parse(text)?, Locations::new());
        limits.find(root, &path, |_, location| matches.push(location.into()))?;
        match mode {
            Mode::IfPresent if matches.is_empty() => Ok(Self::Nowhere),
            _ if mode != Mode::IfMissing && !matches.is_empty() => Ok(Self::Matches(matches)),
            _ if !path.is_definite() => Err(Error::new("Err wrong static path")),
            _ if !matches.is_empty() => Ok(Self::Nowhere),
            _ => {
                let (parent, name) = path.split_name().ok_or(Error::new("ERR array index out of range"))?;
                let mut object = None;
                limits.find(root, &parent, |value, location| {
                    object = matches!(value, Value::Object(_)).then(|| location.into());
                })?;
                Ok(object.map_or(Self::Nowhere, |location| Self::NewMember(location, name)))
            }
        }
    }

    #[inline]
    fn check(&self, root: Option<Value>, value: &Parsed, limits: Limits) -> Result {
        let (size, bytes, depth) = (root.map_or(0, Value::size), value.document.value().size(), value.depth);
        match self {
            // The request's own limit bounds a whole document.
            Self::Nowhere | Self::Root => Ok(()),
            Self::Matches(locations) => limits.check(size, locations, Growth { bytes, depth }),
            Self::NewMember(parent, name) => {
                limits.check(size, [parent], Growth { bytes: bytes + name.len(), depth: depth + 1 })
            }
        }
    }

    #[inline]
    fn apply(self, document: &mut Document, value: Value, mode: Mode) {
        let mut copies = Copies::of(value);
        match self {
            Self::Nowhere => {}
            Self::Root => *document = value.into(),
            Self::Matches(mut locations) if mode == Mode::Merge => {
                locations.sort_unstable();
                merge_at(document, None, &locations, 0, &mut copies);
            }
            Self::Matches(mut locations) => {
                keep_outermost(&mut locations);
                locations.iter().for_each(|location| copies.with_next(|copy| document.set(location, copy)));
            }
            Self::NewMember(parent, name) => document.update(&parent, |object| object.add_member(&name, value)),
        }
    }
}

/// Returns whether the value was stored anywhere. `parse` runs once the key is known not to be of another type.
#[inline]
fn store(
    cx: &mut Context,
    args: Args,
    mode: Mode,
    event: Event,
    parse: impl FnOnce() -> Result<Parsed>,
) -> Result<bool> {
    let limits = Limits::of(cx);
    let mut edit = cx.db.edit::<Json>(args[0]).map_err(not_json)?;
    let (value, root) = (parse()?, edit.as_ref().map(|json| json.view()));
    let plan = Plan::new(root, args[1], mode, limits)?;
    plan.check(root, &value, limits)?;
    let value = value.document;
    if matches!(plan, Plan::Nowhere) {
        return Ok(false);
    }
    let Some(json) = &mut edit else {
        drop(edit);
        cx.db.put(Json::with_value(args[0], value), event);
        return Ok(true);
    };
    let mut replaced = None;
    if matches!(plan, Plan::Root) {
        // A large document is freed through this clone, on another thread.
        replaced = (json.entry().free_effort() > 1).then(|| json.entry().clone());
        json.set(value);
    } else {
        json.edit(|document| plan.apply(document, value.value(), mode));
    }
    json.record(event, 1);
    drop(edit);
    if let Some(entry) = replaced {
        cx.db.discard(entry);
    }
    Ok(true)
}

/// Merges at sorted locations, whose first `depth` positions lead to `target`.
///
/// An outer match comes first, and may move or remove those within it. `original` is then what the locations refer to.
fn merge_at(target: &mut Document, original: Option<Value>, locations: &[Location], depth: usize, patch: &mut Copies) {
    let (here, below) = locations.split_at(locations.partition_point(|location| location.len() == depth));
    let kept = (original.is_none() && !here.is_empty() && !below.is_empty()).then(|| Document::from(target.value()));
    let original = kept.as_ref().map(Document::value).or(original);
    for _ in here {
        patch.with_next(|patch| target.merge(patch));
    }
    for group in below.chunk_by(|left, right| left[depth] == right[depth]) {
        let position = group[0][depth] as usize;
        let old = original.and_then(|original| original.container()?.items_from(position).next());
        let position = match (original, old, target.value()) {
            (None, ..) => Some(position),
            (Some(Value::Object(_)), Some((name, _)), Value::Object(object)) => object.find(name).map(|found| found.0),
            (Some(Value::Array(_)), _, Value::Array(array)) => (position < array.len()).then_some(position),
            _ => None,
        };
        if let Some(position) = position {
            target.update(&[position as u32], |child| merge_at(child, old.map(|old| old.1), group, depth + 1, patch));
        }
    }
}

/// `JSON.SET` and `JSON.MERGE`, which has only the option `FORMAT`.
#[inline]
fn store_with_options(cx: &mut Context, args: Args, mut mode: Mode, name: &'static str) -> Result {
    let (mut precision, mut is_bson, mut options) = (None, false, Options(&args[4..]));
    while let Some(keyword) = options.keyword() {
        let mut value = || options.value().map_err(|_| Error::wrong_arity(name));
        match &*keyword {
            b"NX" if mode == Mode::Set => mode = Mode::IfMissing,
            b"XX" if mode == Mode::Set => mode = Mode::IfPresent,
            b"FPHA" if mode != Mode::Merge => precision = Some(precision_named(value()?)?),
            b"FORMAT" => {
                is_bson = match value()? {
                    b"JSON" | b"STRING" => false,
                    b"BSON" => true,
                    _ => return Err(Error::new("ERR wrong format")),
                }
            }
            _ => return Err(Error::SYNTAX),
        }
    }
    // Redis takes BSON only where it happens to be UTF-8, and so would a replica of that kind.
    let text = utf8(args[3])?;
    let parse = || Ok(if is_bson { bson::read(args[3]) } else { formats::parse(text, precision, MOST_DEPTH) }?);
    if store(cx, &args[1..], mode, Event::module(name), parse)? {
        cx.reply.ok()
    } else {
        cx.reply.null()
    }
    Ok(())
}

fn precision_named(name: &[u8]) -> Result<Precision> {
    let known =
        [("FP16", Precision::F16), ("BF16", Precision::Bf16), ("FP32", Precision::F32), ("FP64", Precision::F64)];
    known.iter().find(|known| name.is(known.0)).map(|known| known.1).ok_or(Error::new("ERR invalid FPHA type"))
}

pub fn set(cx: &mut Context, args: Args) -> Result {
    store_with_options(cx, args, Mode::Set, "json.set")
}

pub fn merge(cx: &mut Context, args: Args) -> Result {
    store_with_options(cx, args, Mode::Merge, "json.merge")
}

pub fn mset(cx: &mut Context, args: Args) -> Result {
    let (limits, mut values) = (Limits::of(cx), Vec::new());
    for triple in args[1..].chunks(3) {
        let word = |index: usize| triple.get(index).ok_or_else(|| Error::wrong_arity("json.mset"));
        let root = cx.db.find::<Json>(triple[0]).map_err(not_json)?.map(Json::view);
        let (plan, value) = (Plan::new(root, word(1)?, Mode::Set, limits)?, arguments::value(word(2)?)?);
        plan.check(root, &value, limits)?;
        values.push(value);
    }
    if !cx.origin.is_replay() {
        rehearse_repeated_keys(cx, &args[1..], &values)?;
    }
    for (triple, value) in args[1..].chunks(3).zip(values) {
        // Only a command from Redis can fail here. Redis passes over a path for which an earlier triple left no place.
        _ = store(cx, triple, Mode::Set, Event::module("json.mset"), || Ok(value));
    }
    cx.reply.ok();
    Ok(())
}

/// A triple sees what earlier ones did to its key. So those of a key that comes again are first tried on a draft.
fn rehearse_repeated_keys(cx: &mut Context, triples: Args, values: &[Parsed]) -> Result {
    let (limits, mut order) = (Limits::of(cx), Vec::from_iter(triples.chunks(3).zip(values)));
    order.sort_by_key(|(triple, _)| triple[0]);
    for of_key in order.chunk_by(|left, right| left.0[0] == right.0[0]).filter(|of_key| of_key.len() > 1) {
        // The first triple of a missing key replaces the root.
        let mut draft = Document::from(cx.db.peek::<Json>(of_key[0].0[0])?.map_or(Value::Null, Json::view));
        for (triple, value) in of_key {
            let plan = Plan::new(Some(draft.value()), triple[1], Mode::Set, limits)?;
            plan.check(Some(draft.value()), value, limits)?;
            plan.apply(&mut draft, value.document.value(), Mode::Set);
        }
    }
    Ok(())
}
