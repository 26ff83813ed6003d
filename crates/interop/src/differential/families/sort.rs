use super::{Family, command};
use crate::differential::values::pool;

/// Redis leaves the order of equal texts open, so weights here are numbers, or texts that no two elements share.
pub const FAMILY: Family = Family {
    name: "sort",
    keys: "list",
    sample: "RPUSH <key> <0..12>...12",
    pools: &[pool("element", &["#"], &[]), pool("long", &["65*1"], &[])],
    commands: &[
        command("{RPUSH|SADD} sort:<0..4> <0..12>...12"),
        // Sorting unpacks a sorted set in Redis, so a long member unpacks it beforehand.
        command("ZADD sort:<0..4> 0 <long> {<-5..5> <0..12>}...12"),
        command("RPUSH sort:<0..4> {<float>|<0..12>}").weight(2),
        command("DEL sort:<0..4>").weight(5),
        command("SET weight:<0..12> {<-5..5>|<-5..5>|<float>}"),
        command("HSET object:<0..12> weight <-5..5>"),
        command(
            "{SORT|SORT_RO} sort:<0..4> [BY {weight:*|object:*->weight|object:*}] [LIMIT <index> <index>] \
             [GET {<element>|weight:*|object:*->weight|object:*->|none}]...2 [ASC|DESC] [STORE sort:<0..4>]",
        )
        .weight(40),
        command("SORT sort:<0..4> ALPHA [DESC] [LIMIT <index> <index>] [GET weight:*] [STORE sort:<0..4>]"),
        // Without `STORE` a set comes in any order, so no request that is cut short may lack it.
        command("SORT sort:<0..4> STORE sort:<0..4> BY nosort [DESC] [LIMIT <index> <index>]"),
    ],
};
