//! A payload is refused, or gives a value that commands can work on, and that can be dumped and restored at any point.
#![no_main]

mod engine;

use std::sync::Arc;

use libfuzzer_sys::fuzz_target;
use ruddle_persist::rdb::{self, Dialect, Limits, Payload, WriteOptions};
use ruddle_resp::Reply;
use ruddle_server::node::extensions;

fn commands(kind: &str) -> &'static str {
    match kind {
        "string" => "APPEND k a, INCR k, BITCOUNT k, PFCOUNT k, PFADD k a, LOCK.INFO k, LOCK.ACQUIRE k a 9999",
        "list" => {
            "LRANGE k 0 -1, LPOS k a RANK -1, LSET k -1 a, LINSERT k BEFORE a b, LREM k 0 1, LTRIM k 1 -2, \
            RPOP k 2, LMOVE k k LEFT RIGHT, SORT k ALPHA"
        }
        "set" => "SMEMBERS k, SADD k 1, SADD k a, SREM k 2, SRANDMEMBER k -3, SSCAN k 0, SPOP k 2, SINTER k copy",
        "zset" => {
            "ZRANGE k 0 -1 WITHSCORES, ZRANGEBYLEX k - +, ZADD k 1 a, ZINCRBY k 1 b, ZRANK k a, ZPOPMAX k 2, \
            ZREMRANGEBYSCORE k 0 2, ZUNION 2 k copy, GEOSEARCH k FROMLONLAT 0 0 BYRADIUS 9999 km"
        }
        "hash" => {
            "HGETALL k, HSET k a 1, HINCRBY k b 1, HRANDFIELD k -3, HTTL k FIELDS 2 a b, HDEL k a, HSCAN k 0, \
            HEXPIRE k 9999 FIELDS 1 b, HPERSIST k FIELDS 2 a b"
        }
        "array" => {
            "ARINFO k FULL, ARSCAN k 0 99999, ARLASTITEMS k 9, AROP k 0 99 SUM, ARINSERT k a, ARRING k 3 a b, \
            ARDELRANGE k 1 70, ARGREP k - + GLOB *a"
        }
        "ReJSON-RL" => {
            "JSON.GET k INDENT x, JSON.RESP k, JSON.NUMMULTBY k $..* 1.5, JSON.ARRAPPEND k $..* 0.1, \
            JSON.MERGE k $.* {\"a\":null}, JSON.ARRPOP k $, JSON.DEL k $..[0], JSON.CLEAR k $.*"
        }
        "MBbloomCF" => {
            "CF.INFO k, CF.INSERT k ITEMS a a a b c, CF.COUNT k a, CF.DEL k a, CF.COMPACT k, CF.SCANDUMP k 1"
        }
        "CMSk-TYPE" => "CMS.INFO k, CMS.INCRBY k a 1 b 9999999999, CMS.QUERY k a, CMS.MERGE k 2 k copy WEIGHTS 2 -1",
        "TopK-TYPE" => "TOPK.INFO k, TOPK.ADD k a b c, TOPK.INCRBY k d 50, TOPK.COUNT k a, TOPK.LIST k WITHCOUNT",
        "TDIS-TYPE" => {
            "TDIGEST.INFO k, TDIGEST.QUANTILE k 0.1 0.5 0.9, TDIGEST.RANK k 1, TDIGEST.BYRANK k 0 1 5, \
            TDIGEST.ADD k 1 2 1e308, TDIGEST.TRIMMED_MEAN k 0.1 0.9, TDIGEST.MERGE k 1 copy COMPRESSION 1"
        }
        "TSDB-TYPE" => {
            "TS.INFO k DEBUG, TS.REVRANGE k - + AGGREGATION twa,std.s 7, TS.ADD k 9 1 ON_DUPLICATE SUM, TS.INCRBY k 1, \
            TS.DEL k 5 50, TS.ALTER k LABELS a b, TS.GET k LATEST, RENAME k other"
        }
        "stream" => {
            "XINFO STREAM k FULL, XINFO GROUPS k, XINFO CONSUMERS k g, XREVRANGE k + -, XADD k * a b, \
            XADD k IDMP p i * a b, XREADGROUP GROUP g c STREAMS k >, XREADGROUP GROUP g c STREAMS k 0, XPENDING k g, \
            XPENDING k g - + 9, XAUTOCLAIM k g d 0 0, XCLAIM k g c 0 1-0 2-0, XACK k g 1-0, XDEL k 2-0, \
            XTRIM k MAXLEN 1 ACKED, XTRIM k MINID ~ 3, XGROUP DELCONSUMER k g c, XGROUP SETID k g 0, XSETID k 9-0"
        }
        _ => "BF.INFO k, BF.MADD k a b c d e, BF.EXISTS k a, BF.CARD k, BF.SCANDUMP k 0, BF.SCANDUMP k 1",
    }
}

fuzz_target!(|input: &[u8]| {
    let Some((&choices, body)) = input.split_first() else { return };
    let (version, dialect) = if choices & 1 == 1 { (80, Dialect::Valkey) } else { (14, Dialect::Redis) };
    let bytes = [body, &[version], &[0; 9]].concat();
    let payload = Payload::without_checksum(&bytes).unwrap();
    _ = payload.libraries();
    let Ok(entry) = payload.entry(b"k", &Limits::default(), extensions()) else { return };
    let dumped = rdb::dump(&entry, WriteOptions { dialect, compress: true, ..WriteOptions::default() });
    assert_eq!(
        Payload::verify(&dumped).unwrap().entry(b"k", &Limits::default(), extensions()).unwrap().kind(),
        entry.kind()
    );

    let node = engine::start(engine::settings(choices & 2 == 2), Arc::default());
    let engine = Arc::clone(&node.engine);
    let checked = &bytes[..bytes.len() - 8];
    let sealed = [checked, &crc_fast::checksum(crc_fast::CrcAlgorithm::Crc64Redis, checked).to_le_bytes()].concat();
    let (mut session, mut reply) = (engine.internal_session(), Reply::default());
    engine::run(&engine, &mut session, &[&b"RESTORE"[..], b"k", b"0", &sealed], &mut reply);
    let commands: Vec<_> = commands(entry.kind().name()).split(", ").collect();
    let commands = commands.iter().cycle().skip(usize::from(choices >> 3)).take(commands.len());
    for command in ["COPY k copy", "MEMORY USAGE k"].iter().chain(commands) {
        engine::run(&engine, &mut session, &command.split(' ').collect::<Vec<_>>(), &mut reply);
    }
    if choices & 4 == 4 {
        engine::relocate(&engine);
    }
    if let Some(dumped) = engine::ask(&engine, &["DUMP", "k"]).as_bytes() {
        Payload::verify(dumped).unwrap().entry(b"k", &Limits::default(), extensions()).unwrap();
    }
});
