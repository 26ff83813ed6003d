use super::{Compare, Family, command};
use crate::differential::values::pool;

pub const FAMILY: Family = Family {
    name: "list",
    keys: "list",
    sample: "RPUSH <key> <member>...",
    pools: &[
        pool("end", &["LEFT", "RIGHT"], &["left", "Right", "", "UP"]),
        pool("long", &["a", "b", "100*p", "127*q", "128*q", "700*r", "0..99999"], &["2500*s", "5000*t"]),
        // Redis cuts the index of LSET to 32 bits.
        pool("small-index", &["-8..8", "-200..200"], &["", "x", "2147483647", "-2147483648"]),
        pool("rank", &["-3..3"], &["", "x", "100", "-9223372036854775807", "-9223372036854775808"]),
        pool("bad-timeout", &["-1", "", "x", "nan", "1e100", "-0.5"], &[]),
    ],
    commands: &[
        command("{LPUSH|RPUSH} <key> <member>...").weight(40),
        command("{LPUSH|RPUSH} <key> <long>...60").weight(6),
        command("{LPUSHX|RPUSHX} <key> <member>..."),
        command("{LPOP|RPOP} <key> [<count>]").weight(25),
        command("LMPOP #<key>... <end> [COUNT <count>]...2"),
        command("{LMOVE <key> <key> <end> <end>|RPOPLPUSH <key> <key>}").weight(20),
        command("LLEN <key>"),
        command("LINDEX <key> <index>"),
        command("LRANGE <key> <index> <index>").weight(20),
        command("LPOS <key> {<member>|<long>} [RANK <rank>] [COUNT <count>] [MAXLEN <count>]").weight(20),
        command("LSET <key> <small-index> {<member>|<long>}"),
        command("LINSERT <key> {BEFORE|AFTER|before|AT} {<member>|<long>} {<member>|<long>}").weight(20),
        command("LREM <key> <index> {<member>|<long>}").weight(15),
        command("UNWATCH ; LTRIM <key> <index> <index>").weight(3),
        command("UNWATCH ; LTRIM <key> <0..9> -<1..9>").weight(5),
        // While a list only grows, its encoding is Redis's without exception.
        command("DEL <key> ; RPUSH <same> <long>...60 ; LPUSH <same> <long>...9 ; OBJECT ENCODING <same>").compare(Compare::Custom(|_, redis, ruddle| redis == ruddle)).weight(3),
        // A push comes first, so that nothing blocks.
        command("RPUSH <key> <member> ; {BLPOP|BRPOP} [missing] <same> [<key>] 0.01"),
        command("RPUSH <key> <member> ; {BLMOVE <same> <key> <end> <end>|BRPOPLPUSH <same> <key>} 0.01"),
        command("RPUSH <key> <member> ; BLMPOP 0.01 2 <key> <same> <end> [COUNT <count>]"),
        command("DEL <key> ; {BLPOP <same> <bad-timeout>|BLMPOP <bad-timeout> 1 <same> <end>}").weight(1),
    ],
};
