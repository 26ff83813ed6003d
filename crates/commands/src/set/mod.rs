//! Set commands.

mod combine;
mod members;
mod random;

use ruddle_engine::prelude::*;

use crate::algebra::Operation::{Difference, Intersection, Union};

const ANY_OUTPUT: &str = "nondeterministic_output";
const ANY_ORDER: &str = "nondeterministic_output_order";

pub fn rows() -> Vec<Row> {
    [on_one_set(), on_several_sets()].into_iter().flatten().collect()
}

fn on_one_set() -> Vec<Row> {
    vec![
        Row::new("sadd", -3, WRITE | DENYOOM | FAST | BRIEF, members::sadd).peers(Peers::ALL).key(1, RW | INSERT).doc(
            "1.0.0",
            "key member ...",
            "Adds members to a set.",
        ),
        Row::new("srem", -3, WRITE | FAST | BRIEF, members::srem).peers(Peers::ALL).key(1, RW | DELETE).doc(
            "1.0.0",
            "key member ...",
            "Removes members from a set.",
        ),
        Row::new("scard", 2, READONLY | FAST | BRIEF, members::scard).key(1, RO).doc(
            "1.0.0",
            "key",
            "Returns the size of a set.",
        ),
        Row::new("sismember", 3, READONLY | FAST | BRIEF, members::sismember).key(1, RO).doc(
            "1.0.0",
            "key member",
            "Tells whether a set has a member.",
        ),
        Row::new("smismember", -3, READONLY | FAST, members::smismember).key(1, RO | ACCESS).doc(
            "6.2.0",
            "key member ...",
            "Tells which of several members a set has.",
        ),
        Row::new("smembers", 2, READONLY, members::smembers).key(1, RO | ACCESS).tips(ANY_ORDER).doc(
            "1.0.0",
            "key",
            "Returns all members of a set.",
        ),
        Row::new("sscan", -3, READONLY, members::sscan).key(1, RO | ACCESS).tips(ANY_OUTPUT).doc(
            "2.8.0",
            "key cursor [MATCH pattern] [COUNT count]",
            "Walks through a set, a few members at a time.",
        ),
        Row::new("srandmember", -2, READONLY, random::srandmember).key(1, RO | ACCESS).tips(ANY_OUTPUT).doc(
            "1.0.0",
            "key [count]",
            "Returns random members of a set.",
        ),
        Row::new("spop", -2, WRITE | FAST, random::spop).key(1, RW | ACCESS | DELETE).tips(ANY_OUTPUT).doc(
            "1.0.0",
            "key [count]",
            "Removes and returns random members of a set.",
        ),
    ]
}

fn on_several_sets() -> Vec<Row> {
    vec![
        Row::new("smove", 4, WRITE | FAST, members::smove)
            .peers(Peers::ALL)
            .key(1, RW | ACCESS | DELETE)
            .key(2, RW | INSERT)
            .doc("1.0.0", "source destination member", "Moves a member from one set to another."),
        Row::new("sunion", -2, READONLY, |cx, args| combine::reply(cx, args, Union))
            .keys(1, -1, 1, RO | ACCESS)
            .tips(ANY_ORDER)
            .doc("1.0.0", "key ...", "Returns the members that any of the sets has."),
        Row::new("sunionstore", -3, WRITE | DENYOOM, |cx, args| combine::store(cx, args, Union, "sunionstore"))
            .peers(Peers::ALL)
            .key(1, OW | UPDATE)
            .keys(2, -1, 1, RO | ACCESS)
            .doc("1.0.0", "destination key ...", "Stores the members that any of the sets has."),
        Row::new("sinter", -2, READONLY, |cx, args| combine::reply(cx, args, Intersection))
            .keys(1, -1, 1, RO | ACCESS)
            .tips(ANY_ORDER)
            .doc("1.0.0", "key ...", "Returns the members that all the sets have."),
        Row::new("sinterstore", -3, WRITE | DENYOOM, |cx, args| combine::store(cx, args, Intersection, "sinterstore"))
            .peers(Peers::ALL)
            .key(1, OW | UPDATE)
            .keys(2, -1, 1, RO | ACCESS)
            .doc("1.0.0", "destination key ...", "Stores the members that all the sets have."),
        Row::new("sdiff", -2, READONLY, |cx, args| combine::reply(cx, args, Difference))
            .keys(1, -1, 1, RO | ACCESS)
            .tips(ANY_ORDER)
            .doc("1.0.0", "key ...", "Returns the members that only the first set has."),
        Row::new("sdiffstore", -3, WRITE | DENYOOM, |cx, args| combine::store(cx, args, Difference, "sdiffstore"))
            .peers(Peers::ALL)
            .key(1, OW | UPDATE)
            .keys(2, -1, 1, RO | ACCESS)
            .doc("1.0.0", "destination key ...", "Stores the members that only the first set has."),
        Row::new("sintercard", -3, READONLY, combine::sintercard).counted_keys(1, RO | ACCESS).doc(
            "7.0.0",
            "numkeys key ... [LIMIT limit]",
            "Counts the members that all the sets have.",
        ),
    ]
}
