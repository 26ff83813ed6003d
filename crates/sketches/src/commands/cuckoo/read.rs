//! Asking a filter. As in Redis, a key of another type holds no item.

use ruddle_engine::prelude::*;

use crate::commands::{NOT_FOUND, write_figures};
use crate::cuckoo::{Cuckoo, Filter, Header, Plan, Tag};

#[inline]
fn answer(cx: &mut Context, key: &[u8], items: Args) -> Result {
    let filter = cx.db.read::<Cuckoo>(key).ok().flatten().map(|filter| -> &Filter { filter });
    for item in items {
        cx.reply.boolean(filter.is_some_and(|filter| filter.contains(Tag::of(item))));
    }
    Ok(())
}

pub fn exists(cx: &mut Context, args: Args) -> Result {
    answer(cx, args[1], &args[2..])
}

pub fn mexists(cx: &mut Context, args: Args) -> Result {
    cx.reply.array(args.len() - 2);
    answer(cx, args[1], &args[2..])
}

pub fn count(cx: &mut Context, args: Args) -> Result {
    cx.reply.count(cx.db.read::<Cuckoo>(args[1]).ok().flatten().map_or(0, |filter| filter.count(Tag::of(args[2]))));
    Ok(())
}

pub fn info(cx: &mut Context, args: Args) -> Result {
    let filter = cx.db.read::<Cuckoo>(args[1])?.ok_or(NOT_FOUND)?;
    let Header { plan, items, deletes, buckets, tables } = filter.header();
    let figures = [
        // What the filter takes in Redis. `MEMORY USAGE` tells what it takes here.
        ("Size", (40 + 16 * tables + filter.bytes()) as u64),
        ("Number of buckets", buckets),
        ("Number of filters", tables as u64),
        ("Number of items inserted", items),
        ("Number of items deleted", deletes),
        ("Bucket size", plan.bucket_size.into()),
        ("Expansion rate", plan.expansion.into()),
        ("Max iterations", plan.most_moves.into()),
    ];
    write_figures(cx.reply, &figures);
    Ok(())
}

pub fn debug(cx: &mut Context, args: Args) -> Result {
    let Header { plan, items, deletes, buckets, tables } = cx.db.read::<Cuckoo>(args[1])?.ok_or(NOT_FOUND)?.header();
    let Plan { bucket_size, most_moves, expansion } = plan;
    cx.reply.bulk(format!(
        "bktsize:{bucket_size} buckets:{buckets} items:{items} deletes:{deletes} filters:{tables} \
         max_iterations:{most_moves} expansion:{expansion}"
    ));
    Ok(())
}
