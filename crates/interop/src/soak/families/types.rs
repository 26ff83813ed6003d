//! The types of Redis 8 at sizes that take many blocks, with copies, dumps and deadlines.

use crate::differential::families::{Command, Family, command};
use crate::differential::values::{Pool, pool};

pub const TYPES: Family = Family { name: "types", keys: "string", sample: "", pools: POOLS, commands: LARGE };
pub const RULES: Family = Family { name: "rules", keys: "string", sample: "", pools: POOLS, commands: COMPACTIONS };

const POOLS: &[Pool] = &[
    pool("life", &["1..600"], &[]),
    pool("kind", &["json", "array", "cuckoo", "counts", "top", "digest", "series", "vectors", "suggestions"], &[]),
    pool("skeleton", &[r#"{"items":[],"names":{},"text":""}"#], &[]),
    pool(
        "item",
        &["0..9999", "0.5", r#""text""#, r#"{"a":[1,2,{"b":null}],"c":"a longer text than fits in a node"}"#],
        &[],
    ),
    pool("items", &["$.items[0]", "$.items[::7]", "$.items[-3:]", "$.items[?(@>9000)]", "$..b"], &[]),
    pool("attribute", &[r#"{"n":1}"#, r#"{"n":7,"kind":"x"}"#, ""], &[]),
    pool("aggregator", &["avg", "max", "sum", "count", "twa", "std.p"], &[]),
    pool(
        "clone",
        &[
            "return redis.call('COPY', KEYS[1], KEYS[1] .. ':copy', 'REPLACE')",
            "return redis.call('RESTORE', KEYS[1], 0, redis.call('DUMP', KEYS[1]), 'REPLACE')",
        ],
        &[],
    ),
];

const LARGE: &[Command] = &[
    command("JSON.SET large:json $ <skeleton> NX ; JSON.ARRAPPEND large:json $.items <item>...100"),
    command("{JSON.SET large:json $.names.n<0..999> <item>|JSON.DEL large:json $.names.n<0..999>}"),
    command("{JSON.DEL|JSON.GET|JSON.CLEAR|JSON.DEBUG MEMORY} large:json <items>"),
    command("JSON.ARRTRIM large:json $.items -2000 -1").weight(3),
    command("{ARSET large:array <0..20000>|ARRING large:array 9000} {<0..9999>|<value>}...100"),
    command("{ARDELRANGE large:array <0..20000> <0..20000>|AROP large:array 0 20000 SUM}").weight(3),
    command("CF.INSERT large:cuckoo CAPACITY 40000 ITEMS <0..999999>...50 ; CF.DEL large:cuckoo <0..999999>").weight(5),
    command("CMS.INITBYDIM large:counts 4000 4 ; CMS.INCRBY large:counts {<0..9999> <1..9>}...50").weight(5),
    command("TOPK.RESERVE large:top 50 2000 4 0.9 ; TOPK.ADD large:top <0..999>...50").weight(5),
    command("TDIGEST.CREATE large:digest COMPRESSION 500 ; TDIGEST.ADD large:digest <0..999999>...200").weight(5),
    command("TS.ADD large:series * 1 RETENTION 20000 CHUNK_SIZE 128 ON_DUPLICATE SUM LABELS room r<0..9999>"),
    command("VADD large:vectors VALUES 4 <-99..99> <-99..99> <-99..99> <1..99> e<0..499> EF 20 [SETATTR <attribute>]")
        .weight(40),
    command("{VREM|VLINKS|VSIM} large:vectors e<0..499>").weight(20),
    command("{VINFO large:vectors|VSIM large:vectors VALUES 4 1 2 3 <-99..99> [FILTER .n==1]}"),
    command(
        "{FT.SUGADD large:suggestions s<0..999> <1..9> [INCR] [PAYLOAD <value>]|FT.SUGDEL large:suggestions s<0..999>}",
    ),
    command("{FT.SUGGET large:suggestions s<0..99> [FUZZY]|FT.SUGLEN large:suggestions}").weight(3),
    command("EVAL <clone> 1 large:<kind>").weight(3),
    command("{PEXPIRE large:<kind>:copy <life>|UNLINK large:<kind>:copy}").weight(2),
    command("{PEXPIRE large:<kind> <life>|UNLINK large:<kind>}").weight(1),
];

const COMPACTIONS: &[Command] = &[
    command(
        "TS.CREATE {meter:<0..3>|meter:<0..3>:avg|meter:<0..3>:max} DUPLICATE_POLICY LAST CHUNK_SIZE 128 LABELS kind meter",
    ),
    command("TS.CREATERULE meter:<0..3> {meter:<0..3>:avg|meter:<0..3>:max} AGGREGATION <aggregator> <10..200>"),
    command("TS.MADD {meter:<0..3> <0..5000> <-99..99>}...20").weight(40),
    command("{TS.ADD meter:<0..3> <0..5000> <-99..99>|TS.DEL meter:<0..3> <0..5000> <0..3000>}"),
    command("{TS.MRANGE - + LATEST COUNT 20|TS.MGET LATEST} FILTER kind=meter").weight(5),
    command("TS.DELETERULE meter:<0..3> meter:<0..3>:avg").weight(3),
    command("{DEL meter:<0..3>|PEXPIRE meter:<0..3>:max <life>|RENAME meter:<0..3>:avg meter:<0..3>:avg}").weight(1),
];
