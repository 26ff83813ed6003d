//! Asking a filter.

use ruddle_engine::prelude::*;

use crate::Bloom;
use crate::bloom::{Layer, Shape};
use crate::commands::NOT_FOUND;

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
    // What the filter takes in Redis. `MEMORY USAGE` tells what it takes here.
    let size = 32 + 64 * filter.layers().len() + filter.bytes();
    let facts = [
        ("CAPACITY", "Capacity", Some(filter.capacity() as i64)),
        ("SIZE", "Size", Some(size as i64)),
        ("FILTERS", "Number of filters", Some(filter.layers().len() as i64)),
        ("ITEMS", "Number of items inserted", Some(filter.items() as i64)),
        ("EXPANSION", "Expansion rate", filter.expansion().map(i64::from)),
    ];
    let chosen = match args.get(2) {
        Some(wanted) => {
            let fact = facts.iter().find(|(keyword, ..)| wanted.is(keyword));
            std::slice::from_ref(fact.ok_or(Error::new("Invalid information value"))?)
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

pub fn debug(cx: &mut Context, args: Args) -> Result {
    let filter = cx.db.read::<Bloom>(args[1])?.ok_or(NOT_FOUND)?;
    cx.reply.array(1 + filter.layers().len());
    cx.reply.bulk(format!("size:{}", filter.items()));
    for Layer { shape: Shape { bytes, hashes, capacity, error_rate, .. }, items, .. } in filter.layers() {
        let (bits, width, ratio) = (bytes * 8, filter.hash_bits(), six_digits(*error_rate));
        cx.reply.bulk(format!(
            "bytes:{bytes} bits:{bits} hashes:{hashes} hashwidth:{width} capacity:{capacity} size:{items} ratio:{ratio}"
        ));
    }
    Ok(())
}

/// C's `%g`, for a number below 1.
fn six_digits(number: f64) -> String {
    let trimmed = |digits: &str| digits.trim_end_matches('0').trim_end_matches('.').to_owned();
    let scientific = format!("{number:.5e}");
    let (digits, exponent) = scientific.split_once('e').expect("the format has an exponent");
    match exponent.parse::<i32>().expect("an exponent is a number").unsigned_abs() as usize {
        places @ ..=4 => trimmed(&format!("{number:.0$}", places + 5)),
        places => format!("{}e-{places:02}", trimmed(digits)),
    }
}
