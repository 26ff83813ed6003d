//! The commands that read a set without searching it.

use std::ops::{Bound, RangeBounds};

use foldhash::HashSet;
use ruddle_engine::prelude::*;

use super::{Key, reply_number, similarity};
use crate::set::{Projection, Quantization};

/// The bytes that an empty string takes in a reply.
const SHORTEST_ELEMENT: usize = 6;

fn with_node<'s>(set: Option<&'s Key>, name: &[u8]) -> Option<(&'s Key, u32)> {
    set.zip(set?.find(name))
}

pub fn vcard(cx: &mut Context, args: Args) -> Result {
    cx.reply.count(cx.db.read::<Key>(args[1])?.map_or(0, |set| set.len()));
    Ok(())
}

pub fn vdim(cx: &mut Context, args: Args) -> Result {
    cx.reply.count(cx.db.read::<Key>(args[1])?.ok_or(Error::new("ERR key does not exist"))?.dimension());
    Ok(())
}

pub fn vismember(cx: &mut Context, args: Args) -> Result {
    cx.reply.boolean(with_node(cx.db.read::<Key>(args[1])?, args[2]).is_some());
    Ok(())
}

pub fn vgetattr(cx: &mut Context, args: Args) -> Result {
    cx.reply.bulk_or_null(with_node(cx.db.read::<Key>(args[1])?, args[2]).and_then(|(set, node)| set.attributes(node)));
    Ok(())
}

pub fn vemb(cx: &mut Context, args: Args) -> Result {
    if !args[3..].iter().all(|word| word.is("RAW")) {
        return Err(Error::new("ERR invalid option"));
    }
    match with_node(cx.db.read::<Key>(args[1])?, args[2]) {
        None => cx.reply.null(),
        Some((set, node)) if args.len() == 3 => {
            cx.reply.array(set.dimension());
            set.values(node).into_iter().for_each(|value| reply_number(cx.reply, value));
        }
        Some((set, node)) => {
            let has_range = set.quantization() == Quantization::Q8;
            cx.reply.array(3 + usize::from(has_range));
            cx.reply.simple(set.quantization().name());
            cx.reply.bulk(set.graph().elements(node));
            reply_number(cx.reply, set.norm(node));
            if has_range {
                reply_number(cx.reply, set.graph().range(node));
            }
        }
    }
    Ok(())
}

pub fn vlinks(cx: &mut Context, args: Args) -> Result {
    let with_scores = match args[3..] {
        [] => false,
        [word] if word.is("WITHSCORES") => true,
        _ => return Err(Error::wrong_arity("VLINKS")),
    };
    let Some((set, node)) = with_node(cx.db.read::<Key>(args[1])?, args[2]) else {
        cx.reply.null();
        return Ok(());
    };
    let (graph, level) = (set.graph(), set.graph().level(node));
    cx.reply.array(level + 1);
    for links in (0..=level).rev().map(|layer| graph.links(node, layer)) {
        if with_scores {
            cx.reply.map(links.len());
        } else {
            cx.reply.array(links.len());
        }
        for &link in links {
            cx.reply.bulk(set.name(link));
            if with_scores {
                reply_number(cx.reply, similarity(graph.between(node, link).into()) as f32);
            }
        }
    }
    Ok(())
}

pub fn vinfo(cx: &mut Context, args: Args) -> Result {
    let Some(set) = cx.db.read::<Key>(args[1])? else {
        cx.reply.null_array();
        return Ok(());
    };
    let numbers = [
        ("hnsw-m", set.graph().m()),
        ("vector-dim", set.dimension()),
        ("projection-input-dim", set.projection().map_or(0, Projection::input)),
        ("size", set.len()),
        ("max-level", set.graph().max_level()),
        ("attributes-count", set.attribute_count()),
        ("vset-uid", set.id() as usize),
        ("hnsw-max-node-uid", set.additions().min(i64::MAX as u64) as usize),
    ];
    cx.reply.map(1 + numbers.len());
    cx.reply.simple("quant-type");
    cx.reply.simple(set.quantization().name());
    for (name, number) in numbers {
        cx.reply.simple(name);
        cx.reply.count(number);
    }
    Ok(())
}

pub fn vrandmember(cx: &mut Context, args: Args) -> Result {
    let count = match args[2..] {
        [] => {
            let set = cx.db.read::<Key>(args[1])?;
            cx.reply.bulk_or_null(set.map(|set| set.name(fastrand::u32(..set.len() as u32))));
            return Ok(());
        }
        [count] => count.integer_or(Error::new("ERR COUNT value is not an integer"))?,
        _ => return Err(Error::wrong_arity("VRANDMEMBER")),
    };
    let Some(set) = (if count == 0 { None } else { cx.db.read::<Key>(args[1])? }) else {
        cx.reply.array(0);
        return Ok(());
    };
    let (len, wanted) = (set.len() as u32, count.unsigned_abs() as usize);
    if count > 0 {
        cx.reply.bulks(distinct_below(len, wanted.min(set.len()) as u32).into_iter().map(|node| set.name(node)));
        return Ok(());
    }
    // With repeats the data sets no bound to the reply.
    const OUT_OF_RANGE: Error = Error::new("ERR value is out of range");
    let most_bytes = cx.settings.proto_max_bulk_len;
    if wanted > most_bytes / SHORTEST_ELEMENT {
        return Err(OUT_OF_RANGE);
    }
    let end = cx.reply.total_len().saturating_add(most_bytes);
    cx.reply.array(wanted);
    for _ in 0..wanted {
        cx.reply.bulk(set.name(fastrand::u32(..len)));
        if cx.reply.is_cut() {
            break;
        }
        if cx.reply.total_len() > end {
            return Err(OUT_OF_RANGE);
        }
    }
    Ok(())
}

/// Floyd's algorithm, which takes one draw for each number.
fn distinct_below(limit: u32, count: u32) -> Vec<u32> {
    let mut chosen = HashSet::default();
    for highest in limit - count..limit {
        if !chosen.insert(fastrand::u32(..=highest)) {
            chosen.insert(highest);
        }
    }
    let mut chosen = Vec::from_iter(chosen);
    fastrand::shuffle(&mut chosen);
    chosen
}

fn bound(word: &[u8]) -> Option<Bound<&[u8]>> {
    match word {
        b"-" | b"+" => Some(Bound::Unbounded),
        [b'[', _, ..] => Some(Bound::Included(&word[1..])),
        [b'(', _, ..] => Some(Bound::Excluded(&word[1..])),
        _ => None,
    }
}

pub fn vrange(cx: &mut Context, args: Args) -> Result {
    let count = match args[4..] {
        [] => -1,
        [count] => count.integer_or(Error::new("ERR invalid COUNT value"))?,
        _ => return Err(Error::wrong_arity("VRANGE")),
    };
    let start = bound(args[2]).ok_or(Error::new("ERR invalid start range format"))?;
    let end = bound(args[3]).ok_or(Error::new("ERR invalid end range format"))?;
    if args[2] == b"+" || args[3] == b"-" {
        return Err(Error::new("ERR '-' can only be used as first argument, '+' only as second"));
    }
    let names = cx.db.read::<Key>(args[1])?.into_iter().flat_map(|set| set.names_from(start));
    let names = names.take_while(|name| RangeBounds::<[u8]>::contains(&(Bound::Unbounded, end), *name));
    let (reply, mut len) = (cx.reply.defer(), 0);
    for name in names.take(count.try_into().unwrap_or(usize::MAX)) {
        cx.reply.bulk(name);
        len += 1;
    }
    cx.reply.finish_array(reply, len);
    Ok(())
}
