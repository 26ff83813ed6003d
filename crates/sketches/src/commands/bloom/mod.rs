//! `BF.*`

mod chunks;
mod read;
mod write;

use ruddle_engine::prelude::*;

use super::{reads, writes};

pub fn rows() -> Vec<Row> {
    vec![
        writes("bf.reserve", -4, INSERT, write::reserve).doc(
            "8.0.0",
            "key error_rate capacity [EXPANSION expansion] [NONSCALING]",
            "Creates an empty Bloom filter.",
        ),
        writes("bf.add", 3, ACCESS | INSERT, write::add).doc(
            "8.0.0",
            "key item",
            "Adds an item to a Bloom filter, creating the filter.",
        ),
        writes("bf.madd", -3, ACCESS | INSERT, write::madd).doc(
            "8.0.0",
            "key item ...",
            "Adds items to a Bloom filter, creating it.",
        ),
        writes("bf.insert", -4, ACCESS | INSERT, write::insert).doc(
            "8.0.0",
            "key [CAPACITY capacity] [ERROR error] [EXPANSION expansion] [NOCREATE] [NONSCALING] ITEMS item ...",
            "Adds items to a Bloom filter, creating it with the given properties.",
        ),
        reads("bf.exists", 3, FAST, read::exists).doc(
            "8.0.0",
            "key item",
            "Tells whether an item may have been added.",
        ),
        reads("bf.mexists", -3, FAST, read::mexists).doc(
            "8.0.0",
            "key item ...",
            "Tells which items may have been added.",
        ),
        reads("bf.card", 2, FAST, read::card).doc(
            "8.0.0",
            "key",
            "Counts the items that were new when they were added.",
        ),
        reads("bf.info", -2, FAST, read::info).doc(
            "8.0.0",
            "key [<CAPACITY|SIZE|FILTERS|ITEMS|EXPANSION>]",
            "Describes a Bloom filter.",
        ),
        reads("bf.debug", 2, FAST, read::debug).doc("8.0.0", "key", "Describes each sub-filter of a Bloom filter."),
        reads("bf.scandump", 3, FAST, chunks::scandump).doc(
            "8.0.0",
            "key iterator",
            "Returns the next piece of a Bloom filter.",
        ),
        writes("bf.loadchunk", 4, UPDATE, chunks::loadchunk).doc(
            "8.0.0",
            "key iterator data",
            "Restores a piece that BF.SCANDUMP returned.",
        ),
    ]
}
