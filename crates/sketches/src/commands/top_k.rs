//! `TOPK.*`

use ruddle_engine::prelude::*;

use super::{Limits, SLOW, no_room, reads, refuse_item, write_double, writes};
use crate::count_min::Grid;
use crate::top_k::{Ranking, TopK};

const NOT_FOUND: Error = Error::new("TopK: key does not exist");

const LARGEST_INCREMENT: i64 = 100_000;

/// The spaces are Redis's.
const BAD_INCREMENT: &str = concat!(
    "TopK: increment must be an integer greater or equal to 0",
    "                            and smaller or equal to 100,000"
);

pub fn rows() -> Vec<Row> {
    vec![
        writes("topk.reserve", -3, INSERT, reserve).doc(
            "8.0.0",
            "key k [width depth decay]",
            "Creates an empty list of the k most frequent items.",
        ),
        writes("topk.add", -3, ACCESS | UPDATE, add).doc(
            "8.0.0",
            "key item ...",
            "Counts items, and returns those that they push off the list.",
        ),
        writes("topk.incrby", -4, ACCESS | UPDATE, incrby).doc(
            "8.0.0",
            "key item increment [item increment ...]",
            "Counts items several times, and returns those that they push off the list.",
        ),
        reads("topk.query", -3, SLOW, query).doc("8.0.0", "key item ...", "Tells which items are on the list."),
        reads("topk.count", -3, SLOW, count).doc(
            "8.0.0",
            "key item ...",
            "Estimates the counts of items, which may be too low.",
        ),
        reads("topk.list", -2, SLOW, list).doc(
            "8.0.0",
            "key [WITHCOUNT]",
            "Returns the listed items, the most frequent first.",
        ),
        reads("topk.info", 2, SLOW, info).doc("8.0.0", "key", "Gives the properties of a top-k list."),
    ]
}

fn reserve(cx: &mut Context, args: Args) -> Result {
    if !matches!(args.len(), 3 | 6) {
        return Err(Error::wrong_arity("topk.reserve"));
    } else if cx.db.exists(args[1]) {
        return Err(Error::new("TopK: key already exists"));
    }
    let size = |word: &[u8], text| {
        let size = word.integer().ok().filter(|size| (1..=u32::MAX.into()).contains(size));
        size.map(|size| size as usize).ok_or(Error::new(text))
    };
    let k = size(args[2], "TopK: invalid k")?;
    let (mut grid, mut decay) = (Grid { width: 8, depth: 7 }, 0.9);
    if let [width, depth, word] = args[3..] {
        grid = Grid { width: size(width, "TopK: invalid width")?, depth: size(depth, "TopK: invalid depth")? };
        let number = word.double().ok().filter(|&decay| 0.0 < decay && decay <= 1.0);
        decay = number.ok_or(Error::new("TopK: invalid decay value. must be '<= 1' & '> 0'"))?;
    }
    let ranking = Ranking::new(k, grid, decay, Limits::of(cx))
        .map_err(|reason| no_room(reason, "ERR Insufficient memory to create topk data structure"))?;
    cx.db.put(TopK::with_value(args[1], ranking), Event::module("topk.reserve"));
    cx.reply.ok();
    Ok(())
}

fn add(cx: &mut Context, args: Args) -> Result {
    let mut ranking = cx.db.edit::<TopK>(args[1])?.ok_or(NOT_FOUND)?;
    cx.reply.array(args.len() - 2);
    for item in &args[2..] {
        cx.reply.bulk_or_null(ranking.add(item, 1).as_deref());
    }
    ranking.record(Event::module("topk.add"), args.len() - 2);
    Ok(())
}

/// As in Redis, the items before a bad increment are counted, and the reply ends with its error.
fn incrby(cx: &mut Context, args: Args) -> Result {
    let (pairs, []) = args[2..].as_chunks() else { return Err(Error::wrong_arity("topk.incrby")) };
    let mut ranking = cx.db.edit::<TopK>(args[1])?.ok_or(NOT_FOUND)?;
    let increments: smallvec::SmallVec<[_; 8]> = pairs
        .iter()
        .map_while(|[_, word]| word.integer().ok().filter(|it| (0..=LARGEST_INCREMENT).contains(it)))
        .collect();
    let is_cut = increments.len() < pairs.len();
    cx.reply.array(increments.len() + usize::from(is_cut));
    for ([item, _], &increment) in pairs.iter().zip(&increments) {
        cx.reply.bulk_or_null(ranking.add(item, increment as u32).as_deref());
    }
    ranking.record(Event::module("topk.incrby"), increments.len());
    drop(ranking);
    if is_cut {
        refuse_item(cx, BAD_INCREMENT);
    }
    Ok(())
}

fn query(cx: &mut Context, args: Args) -> Result {
    let ranking = cx.db.read::<TopK>(args[1])?.ok_or(NOT_FOUND)?;
    cx.reply.array(args.len() - 2);
    for item in &args[2..] {
        cx.reply.boolean(ranking.contains(item));
    }
    Ok(())
}

fn count(cx: &mut Context, args: Args) -> Result {
    let ranking = cx.db.read::<TopK>(args[1])?.ok_or(NOT_FOUND)?;
    cx.reply.array(args.len() - 2);
    for item in &args[2..] {
        cx.reply.integer(ranking.count(item).into());
    }
    Ok(())
}

fn list(cx: &mut Context, args: Args) -> Result {
    let has_counts = match args[2..] {
        [] => false,
        // Redis takes any beginning of the keyword.
        [word] if "WITHCOUNT".get(..word.len()).is_some_and(|start| word.is(start)) => true,
        [_] => return Err(Error::new("WITHCOUNT keyword expected")),
        _ => return Err(Error::wrong_arity("topk.list")),
    };
    let list = cx.db.read::<TopK>(args[1])?.ok_or(NOT_FOUND)?.list();
    cx.reply.array(list.len() * (1 + usize::from(has_counts)));
    for (item, count) in list {
        cx.reply.bulk(item);
        if has_counts {
            cx.reply.integer(count.into());
        }
    }
    Ok(())
}

fn info(cx: &mut Context, args: Args) -> Result {
    let ranking = cx.db.read::<TopK>(args[1])?.ok_or(NOT_FOUND)?;
    cx.reply.map(4);
    for (label, size) in [("k", ranking.k()), ("width", ranking.grid().width), ("depth", ranking.grid().depth)] {
        cx.reply.simple(label);
        cx.reply.count(size);
    }
    cx.reply.simple("decay");
    write_double(cx.reply, ranking.decay());
    Ok(())
}
