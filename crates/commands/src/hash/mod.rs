//! Hash commands. A lookup may leave due fields in a hash. So reads go through `read_hash`, which hides them, and
//! writes first expire the fields that they name.

mod expiry;
mod field_args;
mod read;
mod write;

use ruddle_engine::args::TimeForm::{Milliseconds, Seconds, UnixMilliseconds, UnixSeconds};
use ruddle_engine::prelude::*;

const HSET: Event = Event::hash("hset");
const HDEL: Event = Event::hash("hdel");

pub fn rows() -> Vec<Row> {
    [reading(), listing(), writing(), setting_deadlines(), reading_deadlines()].into_iter().flatten().collect()
}

fn reading() -> Vec<Row> {
    let row = |name, arity, access, handler| Row::new(name, arity, READONLY | FAST | BRIEF, handler).key(1, access);
    vec![
        row("hget", 3, RO | ACCESS, read::hget).doc("2.0.0", "key field", "Returns the value of a field."),
        row("hmget", -3, RO | ACCESS, read::hmget).doc("2.0.0", "key field ...", "Returns the values of fields."),
        row("hexists", 3, RO, read::hexists).doc("2.0.0", "key field", "Tells whether a field exists."),
        row("hstrlen", 3, RO, read::hstrlen).doc("3.2.0", "key field", "Returns the length of a field's value."),
        row("hlen", 2, RO, read::hlen).doc("2.0.0", "key", "Returns the number of fields."),
    ]
}

fn listing() -> Vec<Row> {
    let row = |name, arity, handler| Row::new(name, arity, READONLY, handler).key(1, RO | ACCESS);
    let whole = |name, summary, handler| {
        row(name, 2, handler).tips("nondeterministic_output_order").doc("2.0.0", "key", summary)
    };
    vec![
        whole("hgetall", "Returns all fields and their values.", read::hgetall),
        whole("hkeys", "Returns the names of all fields.", |cx, args| read::column(cx, args[1], |field| field.name)),
        whole("hvals", "Returns the values of all fields.", |cx, args| read::column(cx, args[1], |field| field.value)),
        row("hrandfield", -2, read::hrandfield).tips("nondeterministic_output").doc(
            "6.2.0",
            "key [count [WITHVALUES]]",
            "Returns fields chosen at random.",
        ),
        row("hscan", -3, read::hscan).tips("nondeterministic_output").doc(
            "2.8.0",
            "key cursor [MATCH pattern] [COUNT count] [NOVALUES]",
            "Goes through a hash, a few fields at a time.",
        ),
    ]
}

fn writing() -> Vec<Row> {
    let grow = |name, arity, access, handler| {
        Row::new(name, arity, WRITE | DENYOOM | FAST | BRIEF, handler).key(1, RW | access)
    };
    let shrink =
        |name, arity, access, handler| Row::new(name, arity, WRITE | FAST | BRIEF, handler).key(1, RW | access);
    vec![
        grow("hset", -4, UPDATE, write::hset).peers(Peers::ALL).doc("2.0.0", "key <field value> ...", "Sets fields."),
        grow("hmset", -4, UPDATE, write::hmset).peers(Peers::ALL).doc(
            "2.0.0",
            "key <field value> ...",
            "Sets fields, and replies OK.",
        ),
        grow("hsetnx", 4, INSERT, write::hsetnx).peers(Peers::ALL).doc(
            "2.0.0",
            "key field value",
            "Sets a field that does not exist.",
        ),
        grow("hincrby", 4, ACCESS | UPDATE, write::hincrby).peers(Peers::ALL).doc(
            "2.0.0",
            "key field increment",
            "Adds to an integer in a field.",
        ),
        grow("hincrbyfloat", 4, ACCESS | UPDATE, write::hincrbyfloat).doc(
            "2.6.0",
            "key field increment",
            "Adds to a number in a field.",
        ),
        grow("hsetex", -6, UPDATE, expiry::hsetex).peers(Peers::redis(8, 0).and_valkey(9, 0)).doc(
            "8.0.0",
            "key [<FNX|FXX>] [<EX seconds|PX milliseconds|EXAT unix-time-seconds|PXAT unix-time-milliseconds|KEEPTTL>] \
             FIELDS numfields <field value> ...",
            "Sets fields and their deadline, perhaps on a condition.",
        ),
        shrink("hdel", -3, DELETE, write::hdel).peers(Peers::ALL).doc("2.0.0", "key field ...", "Deletes fields."),
        shrink("hgetdel", -5, ACCESS | DELETE, write::hgetdel).doc(
            "8.0.0",
            "key FIELDS numfields field ...",
            "Returns the values of fields and deletes them.",
        ),
    ]
}

fn setting_deadlines() -> Vec<Row> {
    let row = |name, arity, handler| Row::new(name, arity, WRITE | FAST, handler);
    let expire = |name, handler| row(name, -6, handler).key(1, RW | UPDATE);
    vec![
        expire("hexpire", |cx, args| expiry::hexpire(cx, args, Seconds)).doc(
            "7.4.0",
            "key seconds [<NX|XX|GT|LT>] FIELDS numfields field ...",
            "Makes fields expire after some seconds.",
        ),
        expire("hpexpire", |cx, args| expiry::hexpire(cx, args, Milliseconds)).doc(
            "7.4.0",
            "key milliseconds [<NX|XX|GT|LT>] FIELDS numfields field ...",
            "Makes fields expire after some milliseconds.",
        ),
        expire("hexpireat", |cx, args| expiry::hexpire(cx, args, UnixSeconds)).doc(
            "7.4.0",
            "key unix-time-seconds [<NX|XX|GT|LT>] FIELDS numfields field ...",
            "Makes fields expire at a Unix time in seconds.",
        ),
        expire("hpexpireat", |cx, args| expiry::hexpire(cx, args, UnixMilliseconds)).peers(Peers::EXPIRING_FIELDS).doc(
            "7.4.0",
            "key unix-time-milliseconds [<NX|XX|GT|LT>] FIELDS numfields field ...",
            "Makes fields expire at a Unix time in milliseconds.",
        ),
        row("hpersist", -5, expiry::hpersist).peers(Peers::EXPIRING_FIELDS).key(1, RW | UPDATE).doc(
            "7.4.0",
            "key FIELDS numfields field ...",
            "Removes the deadlines of fields.",
        ),
        row("hgetex", -5, expiry::hgetex).key(1, RW | ACCESS | UPDATE).doc(
            "8.0.0",
            "key [<EX seconds|PX milliseconds|EXAT unix-time-seconds|PXAT unix-time-milliseconds|PERSIST>] \
             FIELDS numfields field ...",
            "Returns the values of fields and changes their deadline.",
        ),
    ]
}

fn reading_deadlines() -> Vec<Row> {
    let row = |name, summary, handler| {
        let spec = Row::new(name, -5, READONLY | FAST, handler).key(1, RO | ACCESS);
        spec.doc("7.4.0", "key FIELDS numfields field ...", summary)
    };
    vec![
        row("httl", "Returns the seconds that fields have left.", |cx, args| expiry::httl(cx, args, Seconds))
            .tips("nondeterministic_output"),
        row("hpttl", "Returns the milliseconds that fields have left.", |cx, args| {
            expiry::httl(cx, args, Milliseconds)
        })
        .tips("nondeterministic_output"),
        row("hexpiretime", "Returns the deadlines of fields in Unix seconds.", |cx, args| {
            expiry::httl(cx, args, UnixSeconds)
        }),
        row("hpexpiretime", "Returns the deadlines of fields in Unix milliseconds.", |cx, args| {
            expiry::httl(cx, args, UnixMilliseconds)
        }),
    ]
}
