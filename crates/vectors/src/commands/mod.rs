//! The `V*` commands, with the replies of Redis 8.

mod arguments;
mod read;
mod search;
mod write;

use ruddle_engine::Family;
use ruddle_engine::prelude::*;
use ruddle_engine::table::Group;
use ruddle_resp::Reply;
use ruddle_resp::peers::Module;
use ruddle_text::DoubleText;
use ruddle_types::Extended;

use crate::set::Handle;

type Key = Extended<Handle>;

const PEERS: Peers = Peers::redis(8, 0).with(Module::VectorSet);

fn reply_number(reply: &mut Reply, number: impl Into<f64>) {
    reply.double(DoubleText::new(number.into()).as_bytes());
}

/// From 1 for the same direction to 0 for the opposite one.
fn similarity(distance: f64) -> f64 {
    1.0 - distance.clamp(0.0, 2.0) / 2.0
}

pub fn family() -> Family {
    vec![(Group::new("vectorset", Acl::empty()), rows())]
}

/// The names are in capitals because Redis gives them so, in errors and statistics too.
fn rows() -> Vec<Row> {
    let reads = |name, arity, speed, handler| Row::new(name, arity, READONLY | speed, handler).key(1, RO | ACCESS);
    let writes = |name, arity, flags, handler| {
        Row::new(name, arity, WRITE | flags, handler).key(1, RW | ACCESS | UPDATE).peers(PEERS)
    };
    let slow = Flags::empty();
    vec![
        writes("VADD", -5, DENYOOM, write::vadd).doc(
            "8.0.0",
            "key [REDUCE dim] <FP32 blob|VALUES count value ...> element [CAS] [<NOQUANT|BIN|Q8>] [EF effort] \
             [SETATTR attributes] [M links]",
            "Adds an element to a vector set, or gives it another vector.",
        ),
        writes("VREM", 3, slow, write::vrem).doc("8.0.0", "key element", "Removes an element from a vector set."),
        writes("VSETATTR", 4, DENYOOM | FAST, write::vsetattr).doc(
            "8.0.0",
            "key element json",
            "Sets or removes the attributes of an element of a vector set.",
        ),
        Row::server("VSIM", -4, READONLY, search::vsim).key(1, RO | ACCESS).doc(
            "8.0.0",
            "key <ELE element|FP32 blob|VALUES count value ...> [WITHSCORES] [WITHATTRIBS] [COUNT count] \
             [EPSILON distance] [EF effort] [FILTER expression] [FILTER-EF effort] [TRUTH] [NOTHREAD]",
            "Finds the elements that are most similar to a vector or to an element.",
        ),
        reads("VCARD", 2, FAST, read::vcard).doc("8.0.0", "key", "Counts the elements of a vector set."),
        reads("VDIM", 2, FAST, read::vdim).doc("8.0.0", "key", "Returns the dimension of a set's stored vectors."),
        reads("VEMB", -3, FAST, read::vemb).doc("8.0.0", "key element [RAW]", "Returns the vector of an element."),
        reads("VGETATTR", 3, FAST, read::vgetattr).doc(
            "8.0.0",
            "key element",
            "Returns the attributes of an element of a vector set.",
        ),
        reads("VINFO", 2, FAST, read::vinfo).doc("8.0.0", "key", "Describes a vector set."),
        reads("VISMEMBER", 3, slow, read::vismember).doc(
            "8.2.0",
            "key element",
            "Tells whether a vector set has an element.",
        ),
        reads("VLINKS", -3, FAST, read::vlinks).doc(
            "8.0.0",
            "key element [WITHSCORES]",
            "Returns an element's neighbours in each layer of the graph.",
        ),
        reads("VRANDMEMBER", -2, slow, read::vrandmember).doc(
            "8.0.0",
            "key [count]",
            "Returns random elements of a vector set.",
        ),
        reads("VRANGE", -4, slow, read::vrange).doc(
            "8.4.0",
            "key start end [count]",
            "Returns the elements of a vector set between two names.",
        ),
    ]
}
