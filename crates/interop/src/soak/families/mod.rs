//! What the differential test must leave out, in its notation: what depends on time, on chance or on other clients,
//! what is large, and what Redis lacks.
//!
//! A lifetime is at most [`LONGEST_SHORT_LIFE`] or else more than a day, so nothing expires during a comparison. Names
//! with `<unique>` in them never return, which shows a table that forgets to drop an entry.

mod search;
mod types;

use std::time::Duration;

use crate::differential::families::{Command, Family, command};
use crate::differential::values::{Pool, pool};

pub const LONGEST_SHORT_LIFE: Duration = Duration::from_millis(1000);

pub const BUSY: &[&Family] = &[
    &family("filler", FILLER),
    &family("large", LARGE),
    &family("mortal", MORTAL),
    &family("producers", PRODUCERS),
    &family("scripts", SCRIPTS),
    &family("recipes", RECIPES),
    &family("looking", LOOKING),
    &types::TYPES,
];

pub const SEARCHING: &[&Family] = &[&search::SEARCH];
pub const COMPACTING: &[&Family] = &[&types::RULES];

pub const WAITING: &[&Family] = &[&family("consumers", CONSUMERS), &family("locks", LOCKS)];

const fn family(name: &'static str, commands: &'static [Command]) -> Family {
    Family { name, keys: "string", sample: "", pools: POOLS, commands }
}

const POOLS: &[Pool] = &[
    pool("unique", &["0..1000000000000"], &[]),
    pool("life", &["1..20", "1..600"], &["100000000"]),
    pool("wait", &["1..30"], &[]),
    pool("timeout", &["0.001", "0.01", "0.03"], &[]),
    pool("payload", &["20*a", "90*b", "300*c", "700*de", "4000*f", "1500*ghi"], &["9000*j", "9000*k", "70000*l"]),
    pool("huge", &["70000*m", "100000*no"], &["1100000*p"]),
    pool("element", &["0..9999", "0..9999", "70*q"], &["200*r"]),
    pool("library", &[LIBRARY, CONFINED_LIBRARY], &[]),
    pool("script", SCRIPT_BODIES, &[]),
    pool(
        "restore",
        &["local dump = redis.call('DUMP', KEYS[1]) \
           return dump and redis.call('RESTORE', KEYS[2], ARGV[1], dump, 'REPLACE')"],
        &[],
    ),
    pool(
        "fill",
        &["local token = redis.call('CACHE.GET', KEYS[1], 'LEASE', 50, 'REFRESH', 100)[2] \
           if token and #ARGV[1] < 50 then return redis.call('CACHE.ABORT', KEYS[1], token) end \
           return token and redis.call('CACHE.FILL', KEYS[1], token, ARGV[1], 'PX', 500, 'JITTER', 20)"],
        &[],
    ),
    pool(
        "hold",
        &["local token = redis.call('CACHE.GET', KEYS[1], 'LEASE', 50, 'OWNER', 'o')[2] \
           redis.call('CACHE.RENEW', KEYS[1], token, 90) return redis.call('CACHE.LEAVE', KEYS[1], 'o')"],
        &[],
    ),
    pool(
        "copy-filter",
        &["local cursor = 0 redis.call('DEL', KEYS[2]) repeat \
           local chunk = redis.call('BF.SCANDUMP', KEYS[1], cursor) cursor = chunk[1] \
           if cursor ~= 0 then redis.call('BF.LOADCHUNK', KEYS[2], cursor, chunk[2]) end until cursor == 0"],
        &[],
    ),
];

const LIBRARY: &str = "#!lua name=soak
    redis.register_function('shuffle', function(keys)
        return redis.call('ZINCRBY', keys[2], math.random(), redis.call('SPOP', keys[1]) or 'none') end)
    redis.register_function{function_name = 'peek', flags = {'no-writes'}, callback = function(keys)
        return cjson.encode({redis.call('TYPE', keys[1]), redis.call('PTTL', keys[2])}) end}";

const CONFINED_LIBRARY: &str = "#!lua name=confined
    --!declared-keys-only
    redis.register_function('pass', function(keys) return redis.call('LMOVE', keys[1], keys[2], 'LEFT', 'RIGHT') end)";

const SCRIPT_BODIES: &[&str] = &[
    "return redis.call('SET', KEYS[1], redis.call('TIME')[2] .. math.random())",
    "for i = 1, 20 do redis.call('INCR', 'undeclared:' .. math.random(200)) end",
    "local key = redis.call('RANDOMKEY') return key and redis.call('PEXPIRE', key, 9)",
    "redis.call('SELECT', 1) redis.call('RPUSH', 'queue:0', 'scripted') redis.call('PUBLISH', 'news:0', KEYS[1])",
    "redis.call('APPEND', KEYS[1], 'half') error('after a write')",
    "local rows = {} for i = 1, 2000 do rows[i] = {i, tostring(i)} end return #cmsgpack.pack(rows)",
    "#!lua flags=no-writes\nreturn redis.call('EXISTS', KEYS[1])",
    "#!lua flags=no-writes\nreturn {redis.call('TYPE', KEYS[1]), redis.call('LLEN', 'queue:' .. math.random(19))}",
    "--!declared-keys-only\nif redis.call('INCR', KEYS[1]) == 1 then redis.call('PEXPIRE', KEYS[1], 300) end",
    "--!declared-keys-only\nredis.call('APPEND', KEYS[1], 'half') return redis.call('GET', 'undeclared:1')",
];

/// More than `maxmemory` holds.
const FILLER: &[Command] = &[
    command("SET fill:<0..9999> <payload> [PX <life>|EX 900000]").weight(60),
    command("MSET {fill:<0..9999> <payload>}...").weight(5),
    command("{HSET fill:h<0..999> <member>|RPUSH fill:l<0..999>|XADD fill:x<0..199> * f} <payload>").weight(20),
    command("{APPEND fill:<0..9999>|SETRANGE fill:<0..9999> <0..9000>} <value>"),
    command("MGET fill:<0..9999>...20"),
    command("{GET|WATCH} missing:<unique>"),
    command("{DEL|UNLINK} fill:<0..9999>").weight(3),
];

/// Collections of thousands of elements. Copies share their blocks, as snapshots do.
const LARGE: &[Command] = &[
    command("{RPUSH|LPUSH} large:list:<0..1> <element>...300"),
    command("SADD large:set:<0..1> <element>...300"),
    command("ZADD large:zset:<0..1> {<int> <element>}...200"),
    command("HSET large:hash:<0..1> {<element> <element>}...200"),
    command("XADD large:stream:<0..1> [MAXLEN ~ 500] * {<member> <element>}...20"),
    command("{SET|APPEND} large:string:<0..1> <huge>").weight(2),
    command("{SETBIT large:string:<0..1> <0..999999> 1|BITCOUNT large:string:<0..1>|GET large:string:<0..1>}")
        .weight(4),
    command("{LPOP large:list:<0..1> <1..200>|LREM large:list:<0..1> 3 <element>|LTRIM large:list:<0..1> 9 5000}"),
    command("{LSET large:list:<0..1> <0..999>|LINSERT large:list:<0..1> AFTER <element>} <element>"),
    command(
        "{SPOP large:set:<0..1> <1..100>|ZPOPMIN large:zset:<0..1> <1..100>|HDEL large:hash:<0..1> <element>...99}",
    ),
    command("HPEXPIRE large:hash:<0..1> <life> FIELDS #<0..9999>...200"),
    command("{SSCAN large:set:<0..1>|HSCAN large:hash:<0..1>|ZSCAN large:zset:<0..1>} <0..999999999999>"),
    command("SDIFFSTORE large:result large:set:0 large:set:1").weight(1),
    command("ZINTERSTORE large:result 2 large:zset:<0..1> large:set:<0..1>").weight(1),
    command("COPY {large:list:0 large:list:1|large:set:0 large:set:1|large:zset:0 large:zset:1} REPLACE").weight(2),
    command("COPY {large:hash:0 large:hash:1|large:stream:0 large:stream:1} [DB <db>] REPLACE").weight(2),
    command("UNLINK {large:list:<0..19>|large:set:<0..19>|large:zset:<0..19>|large:hash:<0..19>}").weight(2),
];

/// Deadlines that pass while other clients use the keys.
const MORTAL: &[Command] = &[
    command("SET <key> <value> PX <life> [NX|GET]"),
    command("{PEXPIRE <anykey> <life> [NX|GT|LT]|GETEX <key> PX <life>}"),
    command("{MSETEX 2 <key> <value> <key> <int>|INCREX <key> BYINT 1} PX <life>"),
    command("HPEXPIRE <key:hash> <life> [NX|GT|LT] FIELDS #<member>...").weight(20),
    command("HSETEX {<key:hash>|mortal:<0..99>} PX <life> FIELDS #{<member> <value>}...").weight(20),
    command("HGETEX {<key:hash>|mortal:<0..99>} PX <life> FIELDS #<member>..."),
    command("{HGETALL|HLEN|HRANDFIELD} mortal:<0..99>"),
    command("DELIFEQ <key> <value>").weight(3),
    command("{RENAME|COPY} mortal:<0..99> mortal:<0..99>"),
    command("SET mortal:<unique> <value> PX <1..600>"),
];

const PRODUCERS: &[Command] = &[
    command("{LPUSH|RPUSH} queue:<0..19> <value>"),
    command("ZADD ranking:<0..19> <int> <member>"),
    command("XADD jobs:<0..3> [MAXLEN [~] 100 [DELREF|ACKED]] [IDMP p<0..3> <0..99>] * task <value>"),
    command("XGROUP CREATE jobs:<0..3> workers {0|$} MKSTREAM").weight(3),
    command("XGROUP SETID jobs:<0..3> workers 0 ENTRIESREAD <0..9999>").weight(1),
    command(
        "XADD marks 1-1 f v ; XCFGSET marks IDMP-MAXSIZE 9 ; XIDMPRECORD marks p i 1-1 ; XSETID marks 1-1 ; \
         XGROUP CREATE marks g 0 ; XREADGROUP GROUP g c STREAMS marks > ; XNACK marks g FAIL IDS 1 1-1 ; DEL marks",
    )
    .weight(1),
    command("XAUTOCLAIM jobs:<0..3> workers w<0..9> <0..50> 0 COUNT <1..20> [JUSTID]").weight(3),
    command("{XGROUP DELCONSUMER jobs:<0..3> workers w<0..9>|DEL jobs:<0..19>|DEL queue:<0..19>}").weight(3),
    command("{PUBLISH|SPUBLISH} news:<0..3> <value>"),
    command("MULTI ; RPUSH queue:<0..19> a b ; PUBLISH news:0 <value> ; RENAME queue:<0..19> queue:<0..19> ; EXEC"),
    command("WATCH <key> queue:<0..19> ; GET <same> ; MULTI ; INCR <same> ; LPOP queue:<0..19> ; EXEC"),
];

const CONSUMERS: &[Command] = &[
    command("{BLPOP|BRPOP} queue:<0..19>... [missing:<unique>] <timeout>"),
    command("{BLMOVE queue:<0..19> queue:<0..19> LEFT RIGHT|BRPOPLPUSH queue:<0..19> <key:list>} <timeout>").weight(20),
    command("BLMPOP <timeout> #queue:<0..19>... LEFT COUNT <1..99>").weight(20),
    command("{{BZPOPMIN|BZPOPMAX} ranking:<0..19>... <timeout>|BZMPOP <timeout> 1 ranking:<0..19> MIN COUNT 30}"),
    command("XREAD BLOCK <wait> STREAMS {jobs:<0..3> $|jobs:<0..3> <key:stream> $ $}"),
    command("XREADGROUP GROUP workers w<0..9> COUNT 50 BLOCK <wait> [NOACK|CLAIM <wait>] STREAMS jobs:<0..3> >")
        .weight(20),
    command("{WAIT <1..2>|WAITAOF <0..1> <0..1>} <wait>").weight(3),
];

const LOCKS: &[Command] = &[
    command("LOCK.ACQUIRE lock:<0..3> o<0..5> <1..100> [SHARED] [REENTRANT] [WAIT <wait>]").weight(30),
    command("LOCK.ACQUIRE lock:<unique> o <1..600>").weight(3),
    command("LOCK.RELEASE lock:<0..3> o<0..5>").weight(30),
    command("{LOCK.RENEW lock:<0..3> o<0..5> <1..100>|LOCK.INFO lock:<0..3>}"),
    command("CACHE.GET {cached:<0..9>|missing:<unique>} LEASE <wait> [WAIT <wait>] [REFRESH 100]"),
];

const SCRIPTS: &[Command] = &[
    command("EVAL <script> 1 <anykey>").weight(40),
    command("EVAL return(<unique>) 0"),
    command("EVAL <restore> 2 {<anykey>|jobs:<0..3>|mortal:<0..99>|bloom:<0..5>} restored:<0..9> {0|<life>}"),
    command("SCRIPT LOAD return(1) ; {EVALSHA|EVALSHA_RO} 930269f31393d0be681588b6ab08dccee7d6bb67 0").weight(3),
    command("FUNCTION LOAD REPLACE <library>").weight(2),
    command("FCALL pass 2 queue:<0..19> queue:<0..19>"),
    command("{FCALL shuffle|FCALL_RO peek} 2 <key:set> <key:zset>").weight(20),
    command("MULTI ; EVAL <script> 1 <key> ; FCALL shuffle 2 <key:set> ranking:<0..19> ; EXEC"),
];

const RECIPES: &[Command] = &[
    command("EVAL <fill> 1 cached:<0..9> <payload>"),
    command("EVAL <hold> 1 missing:<unique>").weight(3),
    command("ID.NEXT id:<0..3> [COUNT <1..99>]"),
    command("CL.THROTTLE {brief:<0..9> 5 10 1|lasting:<0..9> 5 1 900000} [<0..2>]"),
    command("BF.RESERVE bloom:<0..5> 0.01 <10..5000> [EXPANSION <1..3>|NONSCALING]").weight(3),
    command("{BF.ADD|BF.EXISTS} bloom:<0..5> <element>"),
    command("{BF.MADD bloom:<0..5>|BF.MEXISTS bloom:<0..5>|BF.INSERT bloom:<0..5> ITEMS} <element>...50"),
    command("{BF.INFO|BF.CARD|BF.INFO|BF.DEBUG|DEL} bloom:<0..5>").weight(5),
    command("EVAL <copy-filter> 2 bloom:<0..4> bloom:5").weight(1),
];

const LOOKING: &[Command] = &[
    command("SCAN <0..999999999999> COUNT <1..100>").weight(30),
    command("{MEMORY USAGE|DUMP|OBJECT IDLETIME|OBJECT FREQ|OBJECT REFCOUNT} <anykey>").weight(30),
    command("{PUBSUB CHANNELS|PUBSUB SHARDNUMSUB news:0|CLIENT INFO|CLIENT SETNAME n<unique>|ROLE|TIME}").weight(30),
    command("{INFO|CLIENT LIST|SLOWLOG GET 2|LATENCY LATEST|MEMORY STATS|FUNCTION STATS|FUNCTION DUMP}").weight(3),
];

#[cfg(test)]
mod tests {
    #[test]
    fn every_template_parses() {
        for families in [super::BUSY, super::WAITING, super::SEARCHING, super::COMPACTING] {
            assert!(crate::differential::rounds_of(families, 100, 1).unwrap().next().unwrap().len() >= 100);
        }
    }
}
