//! `CF.*`

mod chunks;
mod read;
mod write;

use ruddle_engine::prelude::*;

use super::{PEERS, reads, writes};

pub fn rows() -> Vec<Row> {
    let insert = "key [CAPACITY capacity] [NOCREATE] ITEMS item ...";
    vec![
        writes("cf.reserve", -3, INSERT, write::reserve).doc(
            "8.0.0",
            "key capacity [BUCKETSIZE size] [MAXITERATIONS count] [EXPANSION expansion]",
            "Creates an empty cuckoo filter.",
        ),
        writes("cf.add", 3, INSERT, write::add).doc(
            "8.0.0",
            "key item",
            "Adds a copy of an item to a cuckoo filter, creating the filter.",
        ),
        writes("cf.addnx", 3, ACCESS | INSERT, write::addnx).doc(
            "8.0.0",
            "key item",
            "Adds an item unless the filter seems to hold it.",
        ),
        writes("cf.insert", -4, INSERT, write::insert).doc(
            "8.0.0",
            insert,
            "Adds a copy of each item to a cuckoo filter.",
        ),
        writes("cf.insertnx", -4, ACCESS | INSERT, write::insertnx).doc(
            "8.0.0",
            insert,
            "Adds those items that the filter does not seem to hold.",
        ),
        Row::new("cf.del", 3, WRITE | FAST, write::del).key(1, RW | DELETE).peers(PEERS).doc(
            "8.0.0",
            "key item",
            "Removes one copy of an item that was added.",
        ),
        // Redis calls it read-only, although it changes the filter and sends it to its replicas.
        Row::new("cf.compact", 2, WRITE | FAST, write::compact).key(1, RW | ACCESS | UPDATE).peers(PEERS).doc(
            "8.0.0",
            "key",
            "Moves items to the older sub-filters, and frees emptied ones.",
        ),
        reads("cf.exists", 3, FAST, read::exists).doc(
            "8.0.0",
            "key item",
            "Tells whether an item may be in a cuckoo filter.",
        ),
        reads("cf.mexists", -3, FAST, read::mexists).doc(
            "8.0.0",
            "key item ...",
            "Tells which items may be in a cuckoo filter.",
        ),
        reads("cf.count", 3, FAST, read::count).doc(
            "8.0.0",
            "key item",
            "Estimates the copies of an item, never too few.",
        ),
        reads("cf.info", 2, FAST, read::info).doc("8.0.0", "key", "Describes a cuckoo filter."),
        reads("cf.debug", 2, FAST, read::debug).doc("8.0.0", "key", "Describes a cuckoo filter in one line."),
        reads("cf.scandump", 3, FAST, chunks::scandump).doc(
            "8.0.0",
            "key iterator",
            "Returns the next piece of a cuckoo filter.",
        ),
        writes("cf.loadchunk", 4, UPDATE, chunks::loadchunk).doc(
            "8.0.0",
            "key iterator data",
            "Restores a piece that CF.SCANDUMP returned.",
        ),
    ]
}
