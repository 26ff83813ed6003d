//! Asking a filter.

use ruddle_engine::prelude::*;

use super::NOT_FOUND;
use crate::Bloom;

/// As in Redis, a key of another type holds no item.
fn answer(cx: &mut Context, key: &[u8], items: Args) -> Result {
    let filter = cx.db.read::<Bloom>(key).ok().flatten();
    for item in items {
        cx.reply.boolean(filter.is_some_and(|filter| filter.contains(item)));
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

pub fn card(cx: &mut Context, args: Args) -> Result {
    cx.reply.integer(cx.db.read::<Bloom>(args[1])?.map_or(0, |filter| filter.items()) as i64);
    Ok(())
}

pub fn info(cx: &mut Context, args: Args) -> Result {
    if args.len() > 3 {
        return Err(Error::wrong_arity("bf.info"));
    }
    let filter = cx.db.read::<Bloom>(args[1])?.ok_or(NOT_FOUND)?;
    let facts = [
        ("CAPACITY", "Capacity", Some(filter.capacity() as i64)),
        ("SIZE", "Size", Some(filter.as_ref().heap_size(0) as i64)),
        ("FILTERS", "Number of filters", Some(filter.layer_count() as i64)),
        ("ITEMS", "Number of items inserted", Some(filter.items() as i64)),
        ("EXPANSION", "Expansion rate", Some(filter.plan().expansion.into()).filter(|&factor| factor > 0)),
    ];
    let chosen = match args.get(2) {
        Some(wanted) => {
            let fact = facts.iter().find(|(keyword, ..)| wanted.is(keyword));
            std::slice::from_ref(fact.ok_or(Error::new("ERR Invalid information value"))?)
        }
        None => &facts[..],
    };
    let is_labelled = chosen.len() > 1 || cx.reply.is_resp3();
    if is_labelled {
        cx.reply.map(chosen.len())
    } else {
        cx.reply.array(1)
    }
    for &(_, label, value) in chosen {
        if is_labelled {
            cx.reply.simple(label);
        }
        match value {
            Some(value) => cx.reply.integer(value),
            None => cx.reply.null(),
        }
    }
    Ok(())
}
