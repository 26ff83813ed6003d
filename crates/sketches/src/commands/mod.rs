//! Bloom filters, with the commands and replies of Redis 8.

mod chunks;
mod read;
mod write;

use ruddle_config::EventClasses;
use ruddle_engine::Family;
use ruddle_engine::prelude::*;
use ruddle_engine::table::Group;

use crate::bloom::Full;

const NOT_FOUND: Error = Error::new("ERR not found");

const fn event(name: &'static str) -> Event {
    Event { name, class: EventClasses::MODULE }
}

/// A filter may be as large as a string.
fn most_bytes(cx: &Context) -> usize {
    cx.longest_string()
}

fn error_text(full: Full) -> &'static str {
    match full {
        Full::NotScaling => "ERR non scaling filter is full",
        Full::TooManyLayers => "ERR filter is full: it has reached 1024 sub-filters",
        Full::TooLarge => "ERR filter would exceed maximum allowed size (proto-max-bulk-len)",
    }
}

pub fn family() -> Family {
    vec![(Group::with_own_category("bf", "bloom"), rows())]
}

fn rows() -> Vec<Row> {
    let reads = |name, arity, handler| Row::new(name, arity, READONLY | FAST, handler).key(1, RO | ACCESS);
    let writes = |name, arity, access, handler| Row::new(name, arity, WRITE | DENYOOM, handler).key(1, access);
    let adds = |name, arity, handler| writes(name, arity, RW | ACCESS | INSERT, handler);
    vec![
        writes("bf.reserve", -4, RW | INSERT, write::reserve).doc(
            "8.0.0",
            "key error_rate capacity [EXPANSION expansion] [NONSCALING]",
            "Creates an empty Bloom filter.",
        ),
        adds("bf.add", 3, write::add).doc("8.0.0", "key item", "Adds an item to a Bloom filter, creating the filter."),
        adds("bf.madd", -3, write::madd).doc("8.0.0", "key item ...", "Adds items to a Bloom filter, creating it."),
        adds("bf.insert", -4, write::insert).doc(
            "8.0.0",
            "key [CAPACITY capacity] [ERROR error] [EXPANSION expansion] [NOCREATE] [NONSCALING] ITEMS item ...",
            "Adds items to a Bloom filter, creating it with the given properties.",
        ),
        reads("bf.exists", 3, read::exists).doc("8.0.0", "key item", "Tells whether an item may have been added."),
        reads("bf.mexists", -3, read::mexists).doc("8.0.0", "key item ...", "Tells which items may have been added."),
        reads("bf.card", 2, read::card).doc("8.0.0", "key", "Counts the items that were new when they were added."),
        reads("bf.info", -2, read::info).doc(
            "8.0.0",
            "key [<CAPACITY|SIZE|FILTERS|ITEMS|EXPANSION>]",
            "Describes a Bloom filter.",
        ),
        Row::new("bf.scandump", 3, READONLY, chunks::scandump).key(1, RO | ACCESS).doc(
            "8.0.0",
            "key iterator",
            "Returns the next piece of a Bloom filter.",
        ),
        writes("bf.loadchunk", 4, RW | UPDATE, chunks::loadchunk).doc(
            "8.0.0",
            "key iterator data",
            "Restores a piece that BF.SCANDUMP returned.",
        ),
    ]
}
