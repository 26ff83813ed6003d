//! The sorted-set commands' rows of the table.

use ruddle_engine::prelude::*;

use super::Order::{Ascending, Descending};
use super::interval::By;
use super::{add, combine, members, peers, pop, range};
use crate::algebra::Operation::{Difference, Intersection, Union};

pub fn rows() -> Vec<Row> {
    [on_members(), reading_ranges(), using_ranges(), popping(), combining()].into_iter().flatten().collect()
}

fn on_members() -> Vec<Row> {
    vec![
        Row::new("zadd", -4, WRITE | DENYOOM | FAST | BRIEF, add::zadd)
            .peers_by(Peers::ALL, peers::adding)
            .key(1, RW | UPDATE)
            .doc(
                "1.2.0",
                "key [<NX|XX>] [<GT|LT>] [CH] [INCR] <score member> ...",
                "Adds members to a sorted set, or changes their scores.",
            ),
        Row::new("zincrby", 4, WRITE | DENYOOM | FAST | BRIEF, add::zincrby)
            .peers_by(Peers::ALL, peers::adding)
            .key(1, RW | ACCESS | UPDATE)
            .doc("1.2.0", "key increment member", "Adds to the score of a member."),
        Row::new("zrem", -3, WRITE | FAST | BRIEF, members::zrem).peers(Peers::ALL).key(1, RW | DELETE).doc(
            "1.2.0",
            "key member ...",
            "Removes members from a sorted set.",
        ),
        Row::new("zcard", 2, READONLY | FAST | BRIEF, members::zcard).key(1, RO).doc(
            "1.2.0",
            "key",
            "Returns the size of a sorted set.",
        ),
        Row::new("zscore", 3, READONLY | FAST | BRIEF, members::zscore).key(1, RO | ACCESS).doc(
            "1.2.0",
            "key member",
            "Returns the score of a member.",
        ),
        Row::new("zmscore", -3, READONLY | FAST, members::zmscore).key(1, RO | ACCESS).doc(
            "6.2.0",
            "key member ...",
            "Returns the scores of several members.",
        ),
        Row::new("zrank", -3, READONLY | FAST | BRIEF, |cx, args| members::rank(cx, args, Ascending))
            .key(1, RO | ACCESS)
            .doc("2.0.0", "key member [WITHSCORE]", "Returns a member's place, counted from the lowest score."),
        Row::new("zrevrank", -3, READONLY | FAST | BRIEF, |cx, args| members::rank(cx, args, Descending))
            .key(1, RO | ACCESS)
            .doc("2.0.0", "key member [WITHSCORE]", "Returns a member's place, counted from the highest score."),
        Row::new("zrandmember", -2, READONLY, members::zrandmember)
            .key(1, RO | ACCESS)
            .tips("nondeterministic_output")
            .doc("6.2.0", "key [count [WITHSCORES]]", "Returns random members of a sorted set."),
        Row::new("zscan", -3, READONLY, members::zscan).key(1, RO | ACCESS).tips("nondeterministic_output").doc(
            "2.8.0",
            "key cursor [MATCH pattern] [COUNT count]",
            "Walks through a sorted set, a few members at a time.",
        ),
    ]
}

fn reading_ranges() -> Vec<Row> {
    vec![
        Row::new("zrange", -4, READONLY | BRIEF, |cx, args| range::reply(cx, args, None)).key(1, RO | ACCESS).doc(
            "1.2.0",
            "key start stop [<BYSCORE|BYLEX>] [REV] [LIMIT offset count] [WITHSCORES]",
            "Returns the members between two ranks, scores or strings.",
        ),
        Row::new("zrevrange", -4, READONLY, |cx, args| range::reply(cx, args, Some((By::Rank, Descending))))
            .key(1, RO | ACCESS)
            .doc("1.2.0", "key start stop [WITHSCORES]", "Returns the members between two ranks, highest first."),
        Row::new("zrangebyscore", -4, READONLY, |cx, args| range::reply(cx, args, Some((By::Score, Ascending))))
            .key(1, RO | ACCESS)
            .doc("1.0.5", "key min max [WITHSCORES] [LIMIT offset count]", "Returns the members between two scores."),
        Row::new("zrevrangebyscore", -4, READONLY, |cx, args| range::reply(cx, args, Some((By::Score, Descending))))
            .key(1, RO | ACCESS)
            .doc(
                "2.2.0",
                "key max min [WITHSCORES] [LIMIT offset count]",
                "Returns the members between two scores, highest first.",
            ),
        Row::new("zrangebylex", -4, READONLY, |cx, args| range::reply(cx, args, Some((By::Lex, Ascending))))
            .key(1, RO | ACCESS)
            .doc("2.8.9", "key min max [LIMIT offset count]", "Returns the members between two strings."),
        Row::new("zrevrangebylex", -4, READONLY, |cx, args| range::reply(cx, args, Some((By::Lex, Descending))))
            .key(1, RO | ACCESS)
            .doc("2.8.9", "key max min [LIMIT offset count]", "Returns the members between two strings, last first."),
    ]
}

fn using_ranges() -> Vec<Row> {
    vec![
        Row::new("zrangestore", -5, WRITE | DENYOOM, range::zrangestore)
            .peers_by(Peers::ALL, |args, replica| peers::in_decimal(&args[3..], replica))
            .key(1, OW | UPDATE)
            .key(2, RO | ACCESS)
            .doc(
                "6.2.0",
                "dst src min max [<BYSCORE|BYLEX>] [REV] [LIMIT offset count]",
                "Stores the members between two ranks, scores or strings.",
            ),
        Row::new("zcount", 4, READONLY | FAST, |cx, args| range::count(cx, args, By::Score)).key(1, RO | ACCESS).doc(
            "2.0.0",
            "key min max",
            "Counts the members between two scores.",
        ),
        Row::new("zlexcount", 4, READONLY | FAST, |cx, args| range::count(cx, args, By::Lex)).key(1, RO | ACCESS).doc(
            "2.8.9",
            "key min max",
            "Counts the members between two strings.",
        ),
        Row::new("zremrangebyrank", 4, WRITE, |cx, args| range::remove(cx, args, By::Rank, "zremrangebyrank"))
            .peers(Peers::ALL)
            .key(1, RW | DELETE)
            .doc("2.0.0", "key start stop", "Removes the members between two ranks."),
        Row::new("zremrangebyscore", 4, WRITE, |cx, args| range::remove(cx, args, By::Score, "zremrangebyscore"))
            .peers_by(Peers::ALL, |args, replica| peers::in_decimal(&args[2..], replica))
            .key(1, RW | DELETE)
            .doc("1.2.0", "key min max", "Removes the members between two scores."),
        Row::new("zremrangebylex", 4, WRITE, |cx, args| range::remove(cx, args, By::Lex, "zremrangebylex"))
            .peers(Peers::ALL)
            .key(1, RW | DELETE)
            .doc("2.8.9", "key min max", "Removes the members between two strings."),
    ]
}

fn popping() -> Vec<Row> {
    vec![
        Row::new("zpopmin", -2, WRITE | FAST, |cx, args| pop::zpop(cx, args, Ascending))
            .peers(Peers::ALL)
            .key(1, RW | ACCESS | DELETE)
            .doc("5.0.0", "key [count]", "Removes and returns the members with the lowest scores."),
        Row::new("bzpopmin", -3, WRITE | BLOCKING | FAST, |cx, args| pop::bzpop(cx, args, Ascending))
            .keys(1, -2, 1, RW | ACCESS | DELETE)
            .doc("5.0.0", "key ... timeout", "Pops the member with the lowest score, waiting for one if need be."),
        Row::new("zpopmax", -2, WRITE | FAST, |cx, args| pop::zpop(cx, args, Descending))
            .peers(Peers::ALL)
            .key(1, RW | ACCESS | DELETE)
            .doc("5.0.0", "key [count]", "Removes and returns the members with the highest scores."),
        Row::new("bzpopmax", -3, WRITE | BLOCKING | FAST, |cx, args| pop::bzpop(cx, args, Descending))
            .keys(1, -2, 1, RW | ACCESS | DELETE)
            .doc("5.0.0", "key ... timeout", "Pops the member with the highest score, waiting for one if need be."),
        Row::new("zmpop", -4, WRITE, pop::zmpop).counted_keys(1, RW | ACCESS | DELETE).doc(
            "7.0.0",
            "numkeys key ... <MIN|MAX> [COUNT count]",
            "Pops members from the first sorted set that exists.",
        ),
        Row::new("bzmpop", -5, WRITE | BLOCKING, pop::bzmpop).counted_keys(2, RW | ACCESS | DELETE).doc(
            "7.0.0",
            "timeout numkeys key ... <MIN|MAX> [COUNT count]",
            "Pops members from the first sorted set that exists, waiting for one if need be.",
        ),
    ]
}

fn combining() -> Vec<Row> {
    vec![
        Row::new("zunion", -3, READONLY, |cx, args| combine::reply(cx, args, Union)).counted_keys(1, RO | ACCESS).doc(
            "6.2.0",
            "numkeys key ... [WEIGHTS weight ...] [AGGREGATE <SUM|MIN|MAX|COUNT>] [WITHSCORES]",
            "Returns the members that any of the sorted sets has.",
        ),
        Row::new("zunionstore", -4, WRITE | DENYOOM, |cx, args| combine::store(cx, args, Union, "zunionstore"))
            .peers_by(Peers::ALL, peers::combining)
            .key(1, OW | UPDATE)
            .counted_keys(2, RO | ACCESS)
            .doc(
                "2.0.0",
                "destination numkeys key ... [WEIGHTS weight ...] [AGGREGATE <SUM|MIN|MAX|COUNT>]",
                "Stores the members that any of the sorted sets has.",
            ),
        Row::new("zinter", -3, READONLY, |cx, args| combine::reply(cx, args, Intersection))
            .counted_keys(1, RO | ACCESS)
            .doc(
                "6.2.0",
                "numkeys key ... [WEIGHTS weight ...] [AGGREGATE <SUM|MIN|MAX|COUNT>] [WITHSCORES]",
                "Returns the members that all the sorted sets have.",
            ),
        Row::new("zinterstore", -4, WRITE | DENYOOM, |cx, args| combine::store(cx, args, Intersection, "zinterstore"))
            .peers_by(Peers::ALL, peers::combining)
            .key(1, OW | UPDATE)
            .counted_keys(2, RO | ACCESS)
            .doc(
                "2.0.0",
                "destination numkeys key ... [WEIGHTS weight ...] [AGGREGATE <SUM|MIN|MAX|COUNT>]",
                "Stores the members that all the sorted sets have.",
            ),
        Row::new("zdiff", -3, READONLY, |cx, args| combine::reply(cx, args, Difference))
            .counted_keys(1, RO | ACCESS)
            .doc("6.2.0", "numkeys key ... [WITHSCORES]", "Returns the members that only the first sorted set has."),
        Row::new("zdiffstore", -4, WRITE | DENYOOM, |cx, args| combine::store(cx, args, Difference, "zdiffstore"))
            .peers(Peers::ALL)
            .key(1, OW | UPDATE)
            .counted_keys(2, RO | ACCESS)
            .doc("6.2.0", "destination numkeys key ...", "Stores the members that only the first sorted set has."),
        Row::new("zintercard", -3, READONLY, combine::zintercard).counted_keys(1, RO | ACCESS).doc(
            "7.0.0",
            "numkeys key ... [LIMIT limit]",
            "Counts the members that all the sorted sets have.",
        ),
    ]
}
