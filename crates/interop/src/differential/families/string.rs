use super::{Family, command};
use crate::differential::values::pool;

/// The digests of "a", "b" and "hello".
const DIGESTS: &[&str] = &["e6c632b61e964e1f", "575a0b1c44d8843f", "9555e8555c62dcfd"];

pub const FAMILY: Family = Family {
    name: "string",
    keys: "string",
    sample: "SET <key> <value>",
    pools: &[
        pool("digest", DIGESTS, &["E6C632B61E964E1F", "16*0", "16*z"]),
        pool("bad-digest", &["", "15*0", "17*0"], &[]),
        pool("offset", &["0..12", "0..100"], &["-1", "", "x", "5000", "536870913", "9223372036854775807"]),
    ],
    commands: &[
        command("SET <key> {<value>|<int>|<float>}").weight(30),
        command(
            "SET <key> <value> [NX|XX|IFEQ <value>|IFNE <value>|IFDEQ <digest>|IFDNE <digest>] [GET] \
             [EX <seconds>|PX <milliseconds>|EXAT <unix-seconds>|PXAT <unix-milliseconds>|KEEPTTL]",
        )
        .weight(40),
        // Comparisons come last: Redis refuses NX or XX before one, but not after.
        command("SET <key> <value> {nx|XX|GET|KEEPTTL|PERSIST|ex <seconds>|PX <milliseconds>}... [IFEQ a|IFNE a]...2"),
        // Never with GET, to which Redis then replies twice.
        command("SET <key> <value> {IFDEQ|IFDNE} <bad-digest>").weight(2),
        command("{SETNX|GETSET} <key> <value>"),
        command("{SETEX <key> <seconds>|PSETEX <key> <milliseconds>} <value>"),
        command("{MSET|MSETNX} {<key> <value>}..."),
        // With one expiry given twice, Redis logs a command that it cannot read back.
        command("MSETEX #{<key> <value>}... [NX|XX]...2 [EX <seconds>|PX <milliseconds>|PXAT 4000000000000] [KEEPTTL]"),
        // Redis counts keys stored with a past deadline in DBSIZE until something reads them.
        command("UNWATCH ; MSETEX 1 <key> <value> {EXAT <unix-seconds>|PXAT <unix-milliseconds>} ; EXISTS <same>").weight(3),
        command("{GET|STRLEN|DIGEST|OBJECT ENCODING} <key>").weight(40),
        command("MGET <key>..."),
        command("GETDEL <key>"),
        command("GETEX <key> [EX <seconds>|PX <milliseconds>|EXAT <unix-seconds>|PXAT <unix-milliseconds>|PERSIST]...2"),
        command("DELEX <key> [IFEQ <value>|IFNE <value>|IFDEQ <digest>|IFDNE <digest>|IFDEQ <bad-digest>|IF a]"),
        command("APPEND <key> <value>"),
        command("SETRANGE <key> <offset> <value>"),
        command("{GETRANGE|SUBSTR} <key> <index> <index>").weight(20),
        command("{INCR|DECR} <key>"),
        command("{INCRBY|DECRBY} <key> <int>").weight(20),
        command("INCRBYFLOAT <key> <float>").weight(20),
        command(
            "INCREX <key> [BYINT <int>] [SATURATE] [LBOUND <int>] [UBOUND <int>] \
             [EX <seconds>|PX <milliseconds>|EXAT <unix-seconds>|PXAT <unix-milliseconds>|PERSIST] [ENX]",
        )
        .weight(20),
        command("INCREX <key> BYFLOAT <float> [SATURATE] [LBOUND <float>] [UBOUND <float>] [EX <seconds> [ENX]]"),
        command("INCREX <key> {BYINT <int>|BYFLOAT <float>|saturate|LBOUND <float>|UBOUND <int>|EX <seconds>|PERSIST|ENX}..."),
        // The first two commands keep the quadratic table small.
        command(
            "SET lcs:a <int>-<0..9999>hello ; SET lcs:b <0..9999>-<int>help ; \
             LCS {lcs:a|lcs:b|missing} {lcs:b|<key>} [LEN] [IDX] [MINMATCHLEN <index>] [WITHMATCHLEN]",
        ),
    ],
};
