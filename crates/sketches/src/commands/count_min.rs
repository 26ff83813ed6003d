//! `CMS.*`

use ruddle_engine::prelude::*;

use super::{Limits, SLOW, after, no_room, reads, write_figures, writes};
use crate::Room;
use crate::count_min::{CountMin, Grid, SATURATED, Sketch};

const NOT_FOUND: Error = Error::new("CMS: key does not exist");
const EXISTS: Error = Error::new("CMS: key already exists");
const BAD_SIZE: Error = Error::new("CMS: invalid init arguments");
const TOO_LARGE: &str = "CMS: Insufficient memory to create the key";
const OVERFLOW: &str = "CMS: INCRBY overflow";

pub fn rows() -> Vec<Row> {
    vec![
        writes("cms.initbydim", 4, INSERT, initbydim).doc(
            "8.0.0",
            "key width depth",
            "Creates a count-min sketch of a given size.",
        ),
        writes("cms.initbyprob", 4, INSERT, initbyprob).doc(
            "8.0.0",
            "key error probability",
            "Creates a count-min sketch that passes an error with a given chance.",
        ),
        writes("cms.incrby", -4, ACCESS | UPDATE, incrby).doc(
            "8.0.0",
            "key item increment [item increment ...]",
            "Raises the counts of items, and returns them.",
        ),
        // Redis does not declare the sources, which must be locked and checked like any other key.
        writes("cms.merge", -4, UPDATE, merge).counted_keys(2, RO | ACCESS).doc(
            "8.0.0",
            "destination numkeys source ... [WEIGHTS weight ...]",
            "Makes a sketch the weighted sum of others.",
        ),
        reads("cms.query", -3, SLOW, query).doc(
            "8.0.0",
            "key item ...",
            "Estimates the counts of items, never too low.",
        ),
        reads("cms.info", 2, SLOW, info).doc(
            "8.0.0",
            "key",
            "Gives the size of a count-min sketch and the sum of its counts.",
        ),
    ]
}

/// The log gets the size, which leaves no rounding to its reader.
fn create(cx: &mut Context, key: &[u8], grid: Grid) -> Result {
    grid.bytes(4).ok_or(BAD_SIZE)?;
    let sketch = Sketch::new(grid, Limits::of(cx)).map_err(|reason| no_room(reason, TOO_LARGE))?;
    cx.db.put(CountMin::with_value(key, sketch), Event::module("cms.init"));
    cx.db.log_as(&[b"CMS.INITBYDIM", key, grid.width.to_string().as_bytes(), grid.depth.to_string().as_bytes()]);
    cx.reply.ok();
    Ok(())
}

fn initbydim(cx: &mut Context, args: Args) -> Result {
    if cx.db.exists(args[1]) {
        return Err(EXISTS);
    }
    let width = args[2].at_least(1, Error::new("CMS: invalid width"))?;
    create(cx, args[1], Grid { width, depth: args[3].at_least(1, Error::new("CMS: invalid depth"))? })
}

fn initbyprob(cx: &mut Context, args: Args) -> Result {
    if cx.db.exists(args[1]) {
        return Err(EXISTS);
    }
    let fraction = |word: &[u8], text| word.double().ok().filter(|&it| 0.0 < it && it < 1.0).ok_or(Error::new(text));
    let error = fraction(args[2], "CMS: invalid overestimation value")?;
    let probability = fraction(args[3], "CMS: invalid prob value")?;
    // Each row halves the chance. Single precision gives the depths that Redis has next to the powers of two.
    let depth = (libm::log10f(probability as f32) / libm::log10f(0.5)).ceil();
    create(cx, args[1], Grid { width: (2.0 / error).ceil() as usize, depth: depth as usize })
}

fn increment(word: &[u8]) -> Result<i64> {
    let increment = word.integer_or(Error::new("CMS: Cannot parse number"))?;
    if increment < 0 { Err(Error::new("CMS: Number cannot be negative")) } else { Ok(increment) }
}

fn incrby(cx: &mut Context, args: Args) -> Result {
    let (pairs, []) = args[2..].as_chunks() else { return Err(Error::wrong_arity("cms.incrby")) };
    let mut sketch = cx.db.edit::<CountMin>(args[1])?.ok_or(NOT_FOUND)?;
    let increments = pairs.iter().map(|[_, word]| increment(word)).collect::<Result<smallvec::SmallVec<[_; 8]>>>()?;
    let mut overflows = 0;
    cx.reply.array(pairs.len());
    for ([item, _], increment) in pairs.iter().zip(increments) {
        match sketch.add(item, increment) {
            SATURATED => {
                cx.reply.error(OVERFLOW);
                overflows += 1;
            }
            count => cx.reply.integer(count.into()),
        }
    }
    sketch.record(Event::module("cms.incrby"), pairs.len());
    drop(sketch);
    for _ in 0..overflows {
        cx.count_error(OVERFLOW.as_bytes());
    }
    Ok(())
}

/// The sources of a merge, and their weights if there are any.
fn merge_arguments<'a>(args: Args<'a>) -> Result<(Args<'a>, Args<'a>)> {
    let count = args[2].integer_or(Error::new("CMS: invalid numkeys"))?;
    if count <= 0 {
        return Err(Error::new("CMS: Number of keys must be positive"));
    }
    let has_weights = after(&args[3..], "WEIGHTS").is_some();
    match args[3..].split_at_checked(count as usize) {
        Some((sources, [])) if !has_weights => Ok((sources, &[])),
        Some((sources, [word, weights @ ..])) if word.is("WEIGHTS") && weights.len() == sources.len() => {
            Ok((sources, weights))
        }
        _ if has_weights => Err(Error::new("CMS: wrong number of keys/weights")),
        _ => Err(Error::new("CMS: wrong number of keys")),
    }
}

fn merge(cx: &mut Context, args: Args) -> Result {
    let grid = cx.db.find::<CountMin>(args[1])?.ok_or(NOT_FOUND)?.grid();
    let (keys, words) = merge_arguments(args)?;
    let mut weights = Vec::with_capacity(keys.len());
    for (index, key) in keys.iter().enumerate() {
        weights.push(words.get(index).map_or(Ok(1), |word| word.integer_or(Error::new("CMS: invalid weight value")))?);
        if cx.db.read::<CountMin>(key)?.ok_or(NOT_FOUND)?.grid() != grid {
            return Err(Error::new("CMS: width/depth is not equal"));
        }
    }
    // The sum lies beside the destination until it is known to fit.
    let limits = Limits { most_bytes: usize::MAX, ..Limits::of(cx) };
    limits.admits(0, grid.width * grid.depth * 4).map_err(|reason| no_room(reason, TOO_LARGE))?;
    let mut sources: Vec<(&Sketch, i64)> = Vec::with_capacity(keys.len());
    for (key, weight) in keys.iter().zip(weights) {
        sources.push((cx.db.peek::<CountMin>(key)?.ok_or(NOT_FOUND)?, weight));
    }
    let sum = Sketch::weighted_sum(grid, &sources).ok_or(Error::new("CMS: MERGE overflow"))?;
    let mut destination = cx.db.edit::<CountMin>(args[1])?.ok_or(NOT_FOUND)?;
    **destination = sum;
    destination.record(Event::module("cms.merge"), 1);
    cx.reply.ok();
    Ok(())
}

fn query(cx: &mut Context, args: Args) -> Result {
    let sketch = cx.db.read::<CountMin>(args[1])?.ok_or(NOT_FOUND)?;
    cx.reply.array(args.len() - 2);
    for item in &args[2..] {
        cx.reply.integer(sketch.count(item).into());
    }
    Ok(())
}

fn info(cx: &mut Context, args: Args) -> Result {
    let sketch = cx.db.read::<CountMin>(args[1])?.ok_or(NOT_FOUND)?;
    let Grid { width, depth } = sketch.grid();
    write_figures(cx.reply, &[("width", width as u64), ("depth", depth as u64), ("count", sketch.total() as u64)]);
    Ok(())
}
