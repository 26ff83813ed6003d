//! The `JSON.*` commands, with the replies of Redis 8.8.

mod arguments;
mod arrays;
mod change;
mod delete;
mod get;
mod inspect;
mod output;
mod scalars;
mod set;

use ruddle_engine::Family;
use ruddle_engine::prelude::*;
use ruddle_engine::table::Group;
use ruddle_resp::peers::Module;

const PEERS: Peers = Peers::redis(8, 0).with(Module::Json);

pub fn family() -> Family {
    vec![(Group::with_own_category("json", "json"), rows())]
}

/// An older Redis would refuse `FPHA`.
fn judge_set(args: Args, replica: Identity) -> Verdict {
    let is_narrowed = args[4..].iter().any(|option| option.is("FPHA"));
    Verdict::send_if(!is_narrowed || replica.is_among(Peers::redis(8, 8).with(Module::Json)))
}

fn debug_key(args: Args, visit: &mut dyn FnMut(usize, KeyFlags)) {
    if args.len() > 2 && args[1].is("MEMORY") {
        visit(2, RO);
    }
}

fn rows() -> Vec<Row> {
    let reads = |name, arity, handler| Row::new(name, arity, READONLY, handler).key(1, RO | ACCESS);
    let writes =
        |name, arity, flags, access, handler| Row::new(name, arity, flags, handler).key(1, access).peers(PEERS);
    let grows = |name, arity, handler| writes(name, arity, WRITE | DENYOOM, RW | UPDATE, handler);
    let shrinks = |name, arity, handler| writes(name, arity, WRITE, RW | DELETE, handler);
    let updates = |name, arity, handler| writes(name, arity, WRITE, RW | ACCESS | UPDATE, handler);
    let since = "8.0.0";
    vec![
        grows("json.set", -4, set::set).peers_by(PEERS, judge_set).doc(
            since,
            "key path value [<NX|XX>] [FPHA <FP16|BF16|FP32|FP64>] [FORMAT <STRING|JSON|BSON>]",
            "Stores a JSON document, or a value in one.",
        ),
        Row::new("json.mset", -4, WRITE | DENYOOM, set::mset).keys(1, -1, 3, RW | UPDATE).peers(PEERS).doc(
            since,
            "key path value [key path value ...]",
            "Stores several JSON values at once.",
        ),
        grows("json.merge", -4, set::merge).doc(
            since,
            "key path value [FORMAT <STRING|JSON|BSON>]",
            "Applies a merge patch to JSON values.",
        ),
        reads("json.get", -2, get::get).doc(
            since,
            "key [INDENT indent] [NEWLINE newline] [SPACE space] [FORMAT <STRING|EXPAND1|EXPAND>] [path ...]",
            "Returns a JSON document, or the values at some paths.",
        ),
        Row::new("json.mget", -3, READONLY, get::mget).keys(1, -2, 1, RO | ACCESS).doc(
            since,
            "key [key ...] path",
            "Returns the values at one path in several JSON documents.",
        ),
        shrinks("json.del", -2, delete::del).doc(since, "key [path]", "Removes JSON values."),
        shrinks("json.forget", -2, delete::del).doc(since, "key [path]", "Removes JSON values, as JSON.DEL does."),
        shrinks("json.clear", -2, delete::clear).doc(
            since,
            "key [path]",
            "Empties JSON arrays and objects, and sets numbers to zero.",
        ),
        reads("json.type", -2, inspect::type_).doc(since, "key [path]", "Returns the types of JSON values."),
        reads("json.resp", -2, inspect::resp).doc(since, "key [path]", "Returns JSON values as nested replies."),
        reads("json.objkeys", -2, inspect::objkeys).doc(since, "key [path]", "Lists the names in JSON objects."),
        reads("json.objlen", -2, inspect::objlen).doc(since, "key [path]", "Counts the members of JSON objects."),
        reads("json.strlen", -2, inspect::strlen).doc(since, "key [path]", "Counts the bytes of JSON strings."),
        reads("json.arrlen", -2, inspect::arrlen).doc(since, "key [path]", "Counts the elements of JSON arrays."),
        reads("json.arrindex", -4, inspect::arrindex).doc(
            since,
            "key path value [start [stop]]",
            "Finds the first place of a value in JSON arrays.",
        ),
        grows("json.arrappend", -3, arrays::append).doc(
            since,
            "key path value [value ...]",
            "Adds values to the end of JSON arrays.",
        ),
        grows("json.arrinsert", -5, arrays::insert).doc(
            since,
            "key path index value [value ...]",
            "Inserts values into JSON arrays.",
        ),
        writes("json.arrpop", -2, WRITE, RW | ACCESS | DELETE, arrays::pop).doc(
            since,
            "key [FORMAT <STRINGS|EXPAND1|EXPAND>] [path [index]]",
            "Removes and returns an element of JSON arrays.",
        ),
        shrinks("json.arrtrim", 5, arrays::trim).doc(since, "key path start stop", "Cuts JSON arrays down to a range."),
        grows("json.strappend", -3, scalars::strappend).doc(since, "key [path] value", "Appends to JSON strings."),
        updates("json.toggle", 3, scalars::toggle).doc(since, "key path", "Flips JSON booleans."),
        updates("json.numincrby", 4, scalars::incrby).doc(since, "key path number", "Adds to JSON numbers."),
        updates("json.nummultby", 4, scalars::multby).doc(since, "key path number", "Multiplies JSON numbers."),
        updates("json.numpowby", 4, scalars::powby).doc(since, "key path number", "Raises JSON numbers to a power."),
        Row::new("json.debug", -2, READONLY, inspect::debug).find_keys(debug_key).doc(
            since,
            "<HELP|MEMORY key [path]>",
            "Estimates the memory that JSON values take.",
        ),
    ]
}
