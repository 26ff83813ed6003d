//! String commands.

mod condition;
mod counter;
mod expiry;
mod get;
mod increx;
mod lcs;
mod range;
mod set;

use ruddle_engine::args::TimeForm;
use ruddle_engine::prelude::*;
use ruddle_engine::table::keys::{Begin, Find};

pub use set::store;

const SET_MANY_TIPS: &str = "request_policy:multi_shard response_policy:all_succeeded";

macro_rules! expiry_syntax {
    () => {
        "EX seconds|PX milliseconds|EXAT unix-time-seconds|PXAT unix-time-milliseconds"
    };
}

macro_rules! comparison_syntax {
    () => {
        "IFEQ ifeq-value|IFNE ifne-value|IFDEQ ifdeq-digest|IFDNE ifdne-digest"
    };
}

fn check_len(len: usize, longest: usize) -> Result {
    if len > longest {
        return Err(Error::of(
            ErrorKind::NotUnderstood,
            "ERR string exceeds maximum allowed size (proto-max-bulk-len)",
        ));
    }
    Ok(())
}

pub fn rows() -> Vec<Row> {
    let (read, grow) = (READONLY | FAST, WRITE | DENYOOM);
    let counter =
        |name, arity, handler| Row::new(name, arity, grow | FAST | BRIEF, handler).key(1, RW | ACCESS | UPDATE);
    vec![
        Row::new("get", 2, read | BRIEF, get::get).key(1, RO | ACCESS).doc("1.0.0", "key", "Returns a string."),
        Row::new("mget", -2, read, get::mget).keys(1, -1, 1, RO | ACCESS).tips("request_policy:multi_shard").doc(
            "1.0.0",
            "key ...",
            "Returns several strings, as of one instant.",
        ),
        Row::new("strlen", 2, read | BRIEF, get::strlen).key(1, RO).doc(
            "2.2.0",
            "key",
            "Returns the length of a string.",
        ),
        Row::new("getdel", 2, WRITE | FAST | BRIEF, get::getdel).peers(Peers::ALL).key(1, RW | ACCESS | DELETE).doc(
            "6.2.0",
            "key",
            "Returns a string and deletes it.",
        ),
        Row::new("set", -3, grow | BRIEF, set::set)
            .peers_by(Peers::ALL, set::for_peer)
            .key(1, RW | ACCESS | UPDATE | VARIABLE_FLAGS)
            .find_keys(set::find_key)
            .doc(
                "1.0.0",
                concat!("key value [<NX|XX|", comparison_syntax!(), ">] [GET] [<", expiry_syntax!(), "|KEEPTTL>]"),
                "Stores a string, in place of any value, perhaps on a condition.",
            ),
        Row::new("setex", 4, grow | BRIEF, |cx, args| set::set_expiring(cx, args, TimeForm::Seconds))
            .peers(Peers::ALL)
            .key(1, OW | UPDATE)
            .doc("2.0.0", "key seconds value", "Stores a string that expires after some seconds."),
        Row::new("psetex", 4, grow | BRIEF, |cx, args| set::set_expiring(cx, args, TimeForm::Milliseconds))
            .peers(Peers::ALL)
            .key(1, OW | UPDATE)
            .doc("2.6.0", "key milliseconds value", "Stores a string that expires after some milliseconds."),
        Row::new("setnx", 3, grow | FAST | BRIEF, set::msetnx).peers(Peers::ALL).key(1, OW | INSERT).doc(
            "1.0.0",
            "key value",
            "Stores a string if the key does not exist.",
        ),
        Row::new("getset", 3, grow | FAST | BRIEF, set::getset).peers(Peers::ALL).key(1, RW | ACCESS | UPDATE).doc(
            "1.0.0",
            "key value",
            "Stores a string and returns the one before.",
        ),
        Row::new("getex", -2, WRITE | FAST | BRIEF, get::getex).key(1, RW | ACCESS | UPDATE).doc(
            "6.2.0",
            concat!("key [<", expiry_syntax!(), "|PERSIST>]"),
            "Returns a string, and sets or removes its expiry.",
        ),
        Row::new("mset", -3, grow, set::mset).peers(Peers::ALL).keys(1, -1, 2, OW | UPDATE).tips(SET_MANY_TIPS).doc(
            "1.0.1",
            "<key value> ...",
            "Stores several strings in one step.",
        ),
        Row::new("msetnx", -3, grow, set::msetnx).peers(Peers::ALL).keys(1, -1, 2, OW | INSERT).doc(
            "1.0.1",
            "<key value> ...",
            "Stores several strings if none of the keys exists.",
        ),
        Row::new("msetex", -4, grow, set::msetex)
            .peers(Peers::redis(8, 4))
            .key_spec(Begin::Index(1), Find::Counted { step: 2 }, OW | UPDATE)
            .tips(SET_MANY_TIPS)
            .doc(
                "8.4.0",
                concat!("numkeys <key value> ... [<NX|XX>] [<", expiry_syntax!(), "|KEEPTTL>]"),
                "Stores several strings with one expiry, perhaps on a condition.",
            ),
        Row::new("delex", -2, WRITE | FAST, condition::delex)
            .peers(Peers::redis(8, 4))
            .key(1, RW | DELETE | VARIABLE_FLAGS)
            .doc(
                "8.4.0",
                concat!("key [<", comparison_syntax!(), ">]"),
                "Deletes a key, perhaps only if its string compares as asked.",
            ),
        Row::new("delifeq", 3, WRITE | FAST, condition::delifeq)
            .peers(Peers::NONE.and_valkey(9, 0))
            .key(1, RM | ACCESS | DELETE)
            .doc("9.0.0", "key value", "Deletes a string if it equals the value. This command is Valkey's."),
        Row::new("digest", 2, read, condition::digest).key(1, RO | ACCESS).doc(
            "8.4.0",
            "key",
            "Returns the XXH3 hash of a string.",
        ),
        counter("incr", 2, |cx, args| counter::add(cx, args[1], 1)).peers(Peers::ALL).doc(
            "1.0.0",
            "key",
            "Adds one to an integer.",
        ),
        counter("decr", 2, |cx, args| counter::add(cx, args[1], -1)).peers(Peers::ALL).doc(
            "1.0.0",
            "key",
            "Takes one from an integer.",
        ),
        counter("incrby", 3, counter::incrby).peers(Peers::ALL).doc("1.0.0", "key increment", "Adds to an integer."),
        counter("decrby", 3, counter::decrby).peers(Peers::ALL).doc("1.0.0", "key decrement", "Takes from an integer."),
        counter("incrbyfloat", 3, counter::incrbyfloat).doc("2.6.0", "key increment", "Adds to a decimal number."),
        counter("increx", -2, increx::increx).doc(
            "8.8.0",
            concat!(
                "key [<BYFLOAT float|BYINT integer>] [SATURATE] [LBOUND lowerbound] [UBOUND upperbound] [<",
                expiry_syntax!(),
                "|PERSIST>] [ENX]"
            ),
            "Adds to a number within bounds, and sets its expiry.",
        ),
        Row::new("append", 3, grow | FAST, range::append).peers(Peers::ALL).key(1, RW | INSERT).doc(
            "2.0.0",
            "key value",
            "Adds bytes to the end of a string.",
        ),
        Row::new("setrange", 4, grow, range::setrange).peers(Peers::ALL).key(1, RW | UPDATE).doc(
            "2.2.0",
            "key offset value",
            "Overwrites part of a string, padding it with zeros if needed.",
        ),
        Row::new("getrange", 4, READONLY, range::getrange).key(1, RO | ACCESS).doc(
            "2.4.0",
            "key start end",
            "Returns part of a string.",
        ),
        Row::new("substr", 4, READONLY, range::getrange).key(1, RO | ACCESS).doc(
            "1.0.0",
            "key start end",
            "The old name of GETRANGE.",
        ),
        Row::new("lcs", -3, READONLY, lcs::lcs).keys(1, 1, 1, RO | ACCESS).doc(
            "7.0.0",
            "key1 key2 [LEN] [IDX] [MINMATCHLEN min-match-len] [WITHMATCHLEN]",
            "Finds the longest common subsequence of two strings.",
        ),
    ]
}
