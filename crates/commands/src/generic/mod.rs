//! Commands on keys of any type.

mod expire;
mod inspect;
mod relocate;
mod search;

use ruddle_engine::args::TimeForm::{Milliseconds, Seconds, UnixMilliseconds, UnixSeconds};
use ruddle_engine::commands::databases_for_peer;
use ruddle_engine::prelude::*;

pub use expire::{expire_at, persist_key};

const SUMMED: &str = "request_policy:multi_shard response_policy:agg_sum";
const VARIES: &str = "nondeterministic_output";

pub fn rows() -> Vec<Row> {
    let (read, write) = (READONLY | FAST, WRITE | FAST);
    let setter = |name, handler| {
        Row::new(name, -3, write | BRIEF, handler).peers_by(Peers::ALL, expire::for_peer).key(1, RW | UPDATE)
    };
    let getter = |name, handler| Row::new(name, 2, read | BRIEF, handler).key(1, RO | ACCESS);
    let object = |name, handler| Row::new(name, 3, READONLY, handler).key(2, RO).tips(VARIES);
    let objects = vec![
        object("object|encoding", inspect::encoding).doc("2.2.3", "key", "Names the encoding that Redis would use."),
        object("object|refcount", inspect::refcount).doc("2.2.3", "key", "Counts the references to a value."),
        object("object|idletime", inspect::idletime).doc("2.2.3", "key", "Returns the seconds since a key was used."),
        object("object|freq", inspect::freq).doc("4.0.0", "key", "Returns how often a key is used, under LFU."),
        Row::help("object|help", "6.2.0"),
    ];
    vec![
        Row::new("del", -2, WRITE, relocate::del).peers(Peers::ALL).keys(1, -1, 1, RM | DELETE).tips(SUMMED).doc(
            "1.0.0",
            "key ...",
            "Deletes keys. Large values are freed in the background.",
        ),
        Row::new("unlink", -2, write, relocate::del).peers(Peers::ALL).keys(1, -1, 1, RM | DELETE).tips(SUMMED).doc(
            "4.0.0",
            "key ...",
            "The same as DEL.",
        ),
        Row::new("rename", 3, WRITE, relocate::rename)
            .follows_links()
            .peers(Peers::ALL)
            .key(1, RW | ACCESS | DELETE)
            .key(2, OW | UPDATE)
            .doc("1.0.0", "key newkey", "Renames a key, replacing any of the new name."),
        Row::new("renamenx", 3, write, relocate::renamenx)
            .follows_links()
            .peers(Peers::ALL)
            .key(1, RW | ACCESS | DELETE)
            .key(2, OW | INSERT)
            .doc("1.0.0", "key newkey", "Renames a key if the new name is free."),
        Row::new("move", 3, write, relocate::move_key)
            .peers_by(Peers::ALL, |args, replica| databases_for_peer(&args[2..], replica))
            .key(1, RW | ACCESS | UPDATE)
            .doc("1.0.0", "key db", "Moves a key to another database."),
        Row::new("copy", -3, WRITE | DENYOOM, relocate::copy)
            .peers_by(Peers::ALL, relocate::copy_for_peer)
            .key(1, RO | ACCESS)
            .key(2, OW | UPDATE)
            .doc("6.2.0", "source destination [DB destination-db] [REPLACE]", "Copies a value to another key."),
        Row::new("exists", -2, read, inspect::exists).keys(1, -1, 1, RO).tips(SUMMED).doc(
            "1.0.0",
            "key ...",
            "Counts how many of the keys exist.",
        ),
        Row::new("touch", -2, read, inspect::touch).keys(1, -1, 1, RO).tips(SUMMED).doc(
            "3.2.1",
            "key ...",
            "Marks keys as just used, and counts those that exist.",
        ),
        Row::new("type", 2, read | BRIEF, inspect::type_name).key(1, RO).doc(
            "1.0.0",
            "key",
            "Names the type of a value.",
        ),
        Row::container("object", objects).doc("2.2.3", "", "Inspects how a value is kept."),
        setter("expire", |cx, args| expire::expire(cx, args, Seconds)).doc(
            "1.0.0",
            "key seconds [<NX|XX|GT|LT>]",
            "Makes a key expire after some seconds.",
        ),
        setter("pexpire", |cx, args| expire::expire(cx, args, Milliseconds)).doc(
            "2.6.0",
            "key milliseconds [<NX|XX|GT|LT>]",
            "Makes a key expire after some milliseconds.",
        ),
        setter("expireat", |cx, args| expire::expire(cx, args, UnixSeconds)).doc(
            "1.2.0",
            "key unix-time-seconds [<NX|XX|GT|LT>]",
            "Makes a key expire at a Unix time.",
        ),
        setter("pexpireat", |cx, args| expire::expire(cx, args, UnixMilliseconds)).doc(
            "2.6.0",
            "key unix-time-milliseconds [<NX|XX|GT|LT>]",
            "Makes a key expire at a time in milliseconds.",
        ),
        Row::new("persist", 2, write, expire::persist).peers(Peers::ALL).key(1, RW | UPDATE).doc(
            "2.2.0",
            "key",
            "Removes an expiry.",
        ),
        getter("ttl", |cx, args| expire::ttl(cx, args, Seconds)).tips(VARIES).doc(
            "1.0.0",
            "key",
            "Returns the seconds until a key expires.",
        ),
        getter("pttl", |cx, args| expire::ttl(cx, args, Milliseconds)).tips(VARIES).doc(
            "2.6.0",
            "key",
            "Returns the milliseconds until a key expires.",
        ),
        getter("expiretime", |cx, args| expire::ttl(cx, args, UnixSeconds)).doc(
            "7.0.0",
            "key",
            "Returns the Unix time at which a key expires.",
        ),
        getter("pexpiretime", |cx, args| expire::ttl(cx, args, UnixMilliseconds)).doc(
            "7.0.0",
            "key",
            "Returns the time in milliseconds at which a key expires.",
        ),
        Row::new("keys", 2, READONLY | GLOBAL_LOCK | ALL_SHARDS, search::keys)
            .acl(Acl::KEYSPACE | Acl::DANGEROUS)
            .tips("request_policy:all_shards nondeterministic_output_order")
            .doc("1.0.0", "pattern", "Lists all keys that match a pattern, as of one instant."),
        Row::new("scan", -2, READONLY | ROAMS, search::scan)
            .tips("nondeterministic_output request_policy:special response_policy:special")
            .doc("2.8.0", "cursor [MATCH pattern] [COUNT count] [TYPE type]", "Lists keys a few at a time."),
        Row::new("randomkey", 1, READONLY | GLOBAL_LOCK | ALL_SHARDS, search::randomkey)
            .tips("request_policy:all_shards response_policy:special nondeterministic_output")
            .doc("1.0.0", "", "Returns a key chosen at random."),
    ]
}
