use ruddle_testkit::Value;

use super::{Compare, Family, command};
use crate::differential::values::pool;

#[rustfmt::skip]
const ID_EDGES: &[&str] = &[
    "0", "0-0", "0-1", "1", "2", "2-1", "-", "+", "$", ">", "(", "(-", "", "x", "1-", "-1", "1-2-3", "1-x", "+1", " 1-01",
    "1--1", "18446744073709551615", "18446744073709551616", "1-18446744073709551615", "128*1",
];

const TIMED: Compare = Compare::Custom(|_, redis, ruddle| alike_but_for_time(redis, ruddle));

/// Ids are `1-*` or lie in the far future, so that none depends on the clock. Idle times are 0 or at least minutes.
pub const FAMILY: Family = Family {
    name: "stream",
    keys: "stream",
    sample: "XADD <key> 1-* f <value>",
    pools: &[
        pool("stream-id", &["1-0", "1-1", "1-2", "1-3", "1-4", "1-5", "1-6", "1-7", "1-9", "1-12", "1-17"], ID_EDGES),
        pool("group", &["g", "g", "g", "h"], &["", "nobody"]),
        pool("consumer", &["ann", "bob", "cat"], &["", "70*c"]),
        pool("filler", &["63*x", "126*x", "500*x", "1900*x"], &["4090*x"]),
        pool("length", &["0..30", "5..15"], &["-1", "", "x", "9223372036854775807"]),
        pool("idle", &["0", "0", "500000"], &["-1", "x", "99999999999999"]),
    ],
    commands: &[
        command("XADD <key> 1-* f <value>").weight(120),
        command("XADD <key> 1-* {<member> <value>}...").weight(30),
        command("XADD <key> 1-* f <value> g {<int>|<filler>}").weight(10),
        command("XADD <key> [NOMKSTREAM] 1-<0..30> f <value>").weight(5),
        command("XADD <key> <stream-id> f <value> ; XLEN <same> ; DEL <same>").weight(1),
        command(
            "XADD <key> {[KEEPREF|DELREF|ACKED] MAXLEN [=|~] <length>|MINID ~ <stream-id>} [LIMIT <count>] 1-* f <value>",
        ),
        command("XADD <key> {NOMKSTREAM|acked|DELREF|MAXLEN <length>|MINID ~ 1|LIMIT <count>|IDMPAUTO p}... 1-* f v")
            .weight(3),
        command(
            "XADD retried 9000000000000-* f v ; \
             XADD retried {IDMP {p|q|r} <member>|IDMPAUTO {p|q}} [MAXLEN 5] * {{a|b} {1|2}}...2 ; XINFO STREAM retried",
        )
        .compare(TIMED),
        command("XIDMPRECORD retried {p|q} <member> 9000000000000-<0..20>").weight(3),
        command("XCFGSET {retried|<key>} {IDMP-MAXSIZE <count>|IDMP-DURATION {1000|86400|86401|0}}...2").weight(2),
        command("XTRIM <key> {MAXLEN [=|~] <length> [KEEPREF|DELREF|ACKED]|MINID ~ <stream-id>}"),
        command("XTRIM <key> {[DELREF|ACKED] MAXLEN ~ <length>|MINID ~ <stream-id>} LIMIT <count>").weight(5),
        command("XTRIM <key> {MAXLEN <length>|MINID ~ 1|LIMIT <count>|ACKED|NOMKSTREAM}...").weight(2),
        // This can leave Redis an empty node, which shifts where its later nodes end.
        command(
            "{XTRIM <key> MINID [=|~] <stream-id> [DELREF|ACKED]|XADD <key> MINID <stream-id> 1-* f v} ; \
             XRANGE <same> - + ; DEL <same>",
        )
        .weight(2),
        command("XDEL <key> <stream-id>..."),
        command("XDELEX <key> [KEEPREF|DELREF|ACKED]...2 IDS #<stream-id>... [ACKED]"),
        command("XACKDEL <key> <group> [KEEPREF|DELREF|ACKED] IDS #<stream-id>..."),
        command("XSETID <key> {1-<0..40>|<stream-id>} [MAXDELETEDID <stream-id>]").weight(2),
        // No group reads on from an overstated count, which in Redis would pass the entries added.
        command(
            "XSETID <key> {1-<0..40>|<stream-id>} ENTRIESADDED <length> [MAXDELETEDID <stream-id>] ; \
             XINFO GROUPS <same> ; DEL <same>",
        )
        .weight(1),
        command(
            "XGROUP CREATE <key> counted {0|<stream-id>} ENTRIESREAD <count> ; XINFO GROUPS <same> ; \
             XGROUP SETID <same> counted <stream-id> ENTRIESREAD <count> ; XINFO GROUPS <same> ; XGROUP DESTROY <same> counted",
        ),
        command("DEL <key>").weight(4),
        command("XLEN <key>"),
        command("XRANGE <key> {-|<stream-id>|(<stream-id>} {+|<stream-id>|(<stream-id>} [COUNT <count>]").weight(20),
        command("XREVRANGE <key> {+|<stream-id>|(<stream-id>} {-|<stream-id>|(<stream-id>} [COUNT <count>]").weight(20),
        command("XREAD [COUNT <count>] STREAMS {<key> <stream-id>|<key> <key> <stream-id> {+|$|0}}").weight(20),
        command("XREAD {COUNT <count>|NOACK|GROUP g c|CLAIM 1|BLOCK {-1|x}}...2 STREAMS <key> 0").weight(2),
        command("XGROUP CREATE <key> <group> {{0|0|<stream-id>} [ENTRIESREAD {0|-1}]|$ [ENTRIESREAD <count>]} [MKSTREAM]").weight(40),
        command("XGROUP SETID <key> <group> {$ [ENTRIESREAD <count>]|<stream-id> [ENTRIESREAD {0|-1}]}").weight(5),
        command("XGROUP DESTROY <key> <group>").weight(2),
        command("XGROUP {CREATECONSUMER|DELCONSUMER} <key> <group> <consumer>").weight(5),
        command("XREADGROUP GROUP <group> <consumer> [COUNT <count>] STREAMS <key> >").weight(40),
        command(
            "XREADGROUP GROUP <group> <consumer> [COUNT <count>] [NOACK] [CLAIM <idle>] \
             STREAMS {<key> {>|>|0|<stream-id>}|<key> <key> > {>|0}}",
        )
        .compare(TIMED)
        .weight(40),
        command("XACK <key> <group> <stream-id>...").weight(20),
        command("XNACK <key> <group> {SILENT|FAIL|FATAL} IDS #<stream-id>... [RETRYCOUNT <count>] [FORCE]").weight(15),
        command(
            "XCLAIM <key> <group> <consumer> <idle> <stream-id>... [IDLE {1000000|-5|x}|TIME {0|7|-1|9000000000000}] \
             [RETRYCOUNT <count>] [FORCE] [JUSTID] [LASTID <stream-id>]",
        )
        .weight(25),
        command("XAUTOCLAIM <key> <group> <consumer> <idle> {0|<stream-id>|(<stream-id>} [COUNT <1..3>|COUNT 0] [JUSTID]"),
        command("XPENDING <key> <group>"),
        command("XPENDING <key> <group> [IDLE <idle>] {-|<stream-id>} {+|(<stream-id>} <count> [<consumer>]")
            .compare(TIMED)
            .weight(20),
        command("XINFO {GROUPS <key>|CONSUMERS <key> <group>}").compare(TIMED).weight(30),
        command("XINFO STREAM <key> [FULL [COUNT <count>]]").compare(TIMED).weight(30),
    ],
};

/// Forgives the clock, and the count of nodes in Redis's radix tree.
fn alike_but_for_time(redis: &Value, ruddle: &Value) -> bool {
    let (a, b): (Vec<_>, Vec<_>) = match (redis, ruddle) {
        (Value::Array(a), Value::Array(b)) => (a.iter().collect(), b.iter().collect()),
        (Value::Map(a), Value::Map(b)) => {
            [a, b].map(|map| map.iter().flat_map(|(key, value)| [key, value]).collect()).into()
        }
        _ => return redis == ruddle,
    };
    let label = |index: usize| index.checked_sub(1).and_then(|index| a[index].as_str());
    let alike = |index: usize| match (a[index], b[index]) {
        _ if label(index) == Some("radix-tree-nodes") => true,
        (&Value::Integer(x @ 0..), &Value::Integer(y @ 0..)) => {
            let is_idle_time = matches!(label(index), Some("idle" | "inactive")) || (a.len(), index) == (4, 2);
            let is_date = (1 << 40..1 << 42).contains(&x);
            x == y || (is_idle_time || is_date) && x.abs_diff(y) < 60_000
        }
        (x, y) => alike_but_for_time(x, y),
    };
    a.len() == b.len() && (0..a.len()).all(alike)
}
