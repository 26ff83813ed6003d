//! The `AR*` commands.

mod aggregate;
mod grep;
mod info;
mod read;
mod write;

use ruddle_engine::Family;
use ruddle_engine::prelude::*;
use ruddle_engine::table::Group;
use ruddle_resp::Reply;

use crate::array::LAST_INDEX;

const BAD_INDEX: Error = Error::new("ERR invalid array index");

pub fn family() -> Family {
    vec![(Group::new("array", Acl::ARRAY), rows())]
}

fn rows() -> Vec<Row> {
    let read = |name, arity, flags, handler| Row::new(name, arity, READONLY | flags, handler).key(1, RO | ACCESS);
    let write = |name, arity, flags, effect, handler| {
        Row::new(name, arity, WRITE | flags, handler).key(1, RW | effect).peers(Peers::redis(8, 8))
    };
    let none = Flags::empty();
    vec![
        read("arcount", 2, FAST, read::count).doc("8.8.0", "key", "Returns how many elements an array has."),
        write("ardel", -3, FAST, DELETE, write::del).doc("8.8.0", "key index ...", "Empties indexes of an array."),
        write("ardelrange", -4, none, DELETE, write::del_range).doc(
            "8.8.0",
            "key start end [start end ...]",
            "Empties ranges of an array.",
        ),
        read("arget", 3, FAST, read::get).doc("8.8.0", "key index", "Returns an element of an array."),
        read("argetrange", 4, none, read::get_range).doc(
            "8.8.0",
            "key start end",
            "Returns what lies at each index of a range, with nulls for the gaps.",
        ),
        read("argrep", -6, none, grep::grep).doc(
            "8.8.0",
            "key start end <EXACT string|MATCH string|GLOB pattern|RE pattern> ... [<AND|OR>] [LIMIT limit] \
             [WITHVALUES] [NOCASE]",
            "Returns the indexes of the elements that match.",
        ),
        read("arinfo", -2, none, info::info).doc("8.8.0", "key [FULL]", "Describes an array."),
        write("arinsert", -3, DENYOOM | FAST, UPDATE, write::insert).doc(
            "8.8.0",
            "key value ...",
            "Writes elements at an array's cursor, and moves that on.",
        ),
        read("arlastitems", -3, none, read::last_items).doc(
            "8.8.0",
            "key count [REV]",
            "Returns the elements before an array's cursor.",
        ),
        read("arlen", 2, FAST, read::len).doc("8.8.0", "key", "Returns one more than an array's highest index."),
        read("armget", -3, FAST, read::get_many).doc("8.8.0", "key index ...", "Returns elements of an array."),
        write("armset", -4, DENYOOM | FAST, UPDATE, write::set_many).doc(
            "8.8.0",
            "key index value [index value ...]",
            "Writes elements, each at its own index.",
        ),
        read("arnext", 2, FAST, read::next).doc("8.8.0", "key", "Returns an array's cursor."),
        read("arop", -5, none, aggregate::aggregate).doc(
            "8.8.0",
            "key start end <SUM|MIN|MAX|AND|OR|XOR|MATCH value|USED>",
            "Makes one value of the elements in a range.",
        ),
        write("arring", -4, DENYOOM, UPDATE, write::ring).doc(
            "8.8.0",
            "key size value ...",
            "Writes elements at an array's cursor, which wraps at a size.",
        ),
        read("arscan", -4, none, read::scan).doc(
            "8.8.0",
            "key start end [LIMIT limit]",
            "Returns the elements in a range, with their indexes.",
        ),
        write("arseek", 3, FAST, UPDATE, write::seek).doc("8.8.0", "key index", "Moves an array's cursor."),
        write("arset", -4, DENYOOM | FAST, UPDATE, write::set).doc(
            "8.8.0",
            "key index value ...",
            "Writes elements from an index on.",
        ),
    ]
}

/// Redis allows spaces, a sign and zeros in front.
fn position(word: &[u8]) -> Result<u64> {
    let text = str::from_utf8(word.trim_ascii_start()).or(Err(BAD_INDEX))?;
    text.parse::<i128>().ok().and_then(|number| number.try_into().ok()).ok_or(BAD_INDEX)
}

fn index(word: &[u8]) -> Result<u64> {
    Some(position(word)?).filter(|&index| index <= LAST_INDEX).ok_or(BAD_INDEX)
}

/// Checks all of the words before it gives the first, so that a write fails before it has changed anything.
fn indexes<'a>(words: impl Iterator<Item = &'a &'a [u8]> + Clone) -> Result<impl Iterator<Item = u64>> {
    words.clone().try_for_each(|word| index(word).map(drop))?;
    Ok(words.map(|word| index(word).expect("each has been checked")))
}

fn limit(word: &[u8]) -> Result<usize> {
    usize::try_from(word.integer()?).ok().filter(|&limit| limit > 0).ok_or(Error::new("ERR LIMIT must be positive"))
}

/// An integer of the protocol has only 63 bits.
fn reply_index(reply: &mut Reply, index: u64) {
    match i64::try_from(index) {
        Ok(index) => reply.integer(index),
        Err(_) => reply.big_number(itoa::Buffer::new().format(index).as_bytes()),
    }
}

/// Replies with the indexes of elements, each in a pair with its value if that is wanted.
fn reply_elements<'a>(reply: &mut Reply, elements: impl Iterator<Item = (u64, &'a [u8])>, with_values: bool) {
    let (start, mut count) = (reply.defer(), 0);
    for (index, value) in elements {
        if with_values {
            reply.array(2);
            reply_index(reply, index);
            reply.bulk(value);
        } else {
            reply_index(reply, index);
        }
        count += 1;
    }
    reply.finish_array(start, count);
}
