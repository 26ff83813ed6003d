//! The commands for Redis's own types of data. Each module is one family, with a `rows` function that lists it.

mod algebra;
mod bitmap;
mod database;
mod generic;
mod geo;
mod hash;
mod hyperloglog;
mod list;
mod multi_pop;
mod sampling;
mod scan;
mod set;
mod sort;
mod sorted_set;
mod stored_result;
mod stream;
mod string;

use ruddle_engine::Family;
use ruddle_engine::table::Group;
use ruddle_engine::table::flags::Acl;
pub use string::store;

pub fn family() -> Family {
    vec![
        (Group::new("string", Acl::STRING), string::rows()),
        (Group::new("list", Acl::LIST), list::rows()),
        (Group::new("hash", Acl::HASH), hash::rows()),
        (Group::new("set", Acl::SET), set::rows()),
        (Group::new("sorted-set", Acl::SORTEDSET), sorted_set::rows()),
        (Group::new("bitmap", Acl::BITMAP), bitmap::rows()),
        (Group::new("hyperloglog", Acl::HYPERLOGLOG), hyperloglog::rows()),
        (Group::new("geo", Acl::GEO), geo::rows()),
        (Group::new("stream", Acl::STREAM), stream::rows()),
        (Group::GENERIC, generic::rows()),
        (Group::GENERIC, sort::rows()),
        (Group::SERVER, database::rows()),
    ]
}
