//! Requests that read back everything a server holds.

use anyhow::{Context, Result};
use ruddle_testkit::{Client, Value};

use super::{Compare, Request};

/// The databases that `<db>` reaches.
const DATABASES: [&str; 3] = ["0", "1", "2"];

/// Covers the keys that `redis` has. Listing them shows any that only Ruddle has.
pub fn probes(redis: &mut Client) -> Result<Vec<Request>> {
    let mut probes = Vec::new();
    for database in DATABASES {
        probes.push(Request::new(&["SELECT", database], Compare::Exact));
        probes.push(Request::new(&["KEYS", "*"], Compare::Unordered));
        redis.try_call(&["SELECT", database])?;
        let listing = redis.try_call(&["KEYS", "*"])?;
        let mut keys: Vec<_> = listing.as_items().context("KEYS failed")?.iter().filter_map(Value::as_bytes).collect();
        keys.sort_unstable();
        for key in keys {
            let kind = redis.try_call(&[b"TYPE", key])?;
            let reads = [
                ("TYPE key", Compare::Exact),
                ("OBJECT ENCODING key", Compare::Exact),
                ("PEXPIRETIME key", Compare::MILLISECONDS),
                contents(kind.as_str().unwrap_or_default()).with_context(|| format!("cannot read a {kind:?}"))?,
            ];
            probes.extend(reads.map(|(command, compare)| {
                let words = command.split(' ').map(|word| if word == "key" { key } else { word.as_bytes() });
                Request::new(&words.collect::<Vec<_>>(), compare)
            }));
        }
    }
    Ok(probes)
}

fn contents(kind: &str) -> Option<(&'static str, Compare)> {
    Some(match kind {
        "string" => ("GET key", Compare::Exact),
        "ReJSON-RL" => ("JSON.GET key", Compare::Exact),
        "array" => ("ARSCAN key 0 18446744073709551614", Compare::Exact),
        "list" => ("LRANGE key 0 -1", Compare::Exact),
        "MBbloom--" => ("BF.SCANDUMP key 1", Compare::Exact),
        "MBbloomCF" => ("CF.SCANDUMP key 1", Compare::Exact),
        "CMSk-TYPE" => ("CMS.QUERY key a b hello 0 1 2 3 4 5 6 7 8 9", Compare::Exact),
        "TopK-TYPE" => ("TOPK.LIST key WITHCOUNT", Compare::Exact),
        "TDIS-TYPE" => ("TDIGEST.QUANTILE key 0 0.01 0.2 0.4 0.6 0.8 0.99 1", Compare::Exact),
        "hash" => ("HGETALL key", Compare::UnorderedPairs),
        "set" => ("SMEMBERS key", Compare::Unordered),
        "TSDB-TYPE" => ("TS.RANGE key - +", Compare::Exact),
        "zset" => ("ZRANGE key 0 -1 WITHSCORES", Compare::Exact),
        "stream" => ("XRANGE key - +", Compare::Exact),
        "vectorset" => ("VRANGE key - +", Compare::Exact),
        _ => return None,
    })
}
