//! Data of every type and encoding, and a way to read back all that a server holds.

use std::collections::BTreeMap;

use crate::transcript::{expand, render};
use crate::{Client, Server, Value};

/// Commands that Redis 7.2 and Valkey know, in the notation of transcripts. The deadlines are in 2100.
pub const COMMON: &str = r##"
SET text hello
SET empty ""
SET "binary\x00\xff\r\n" "\x00\x01\xfe"
MSET byte -128 short 32767 int -2147483648 long 9223372036854775807 padded 007
SET repetitive ${3000*abc}
SET varied "${1..2000: $i}"
SET mortal v PXAT 4102444800000
SETBIT bitmap 70000 1
PFADD sparse a b c
PFADD dense ${1..3000: e$i}
RPUSH list a 1 -5000 70000 -9000000 3000000000 "" ${70*x} ${5000*y}
RPUSH long-list ${1..3000: item$i}
RPUSH long-list ${16378*z} ${70000*w} last
SADD integers 1 -2 70000
SADD wide-integers 1 -9223372036854775808
SADD set a 1 ""
SADD large-set ${1..600: m$i $i}
ZADD zset 1 a 1.5 b -inf c inf d 1e300 e 0.1 7 -0 f
ZADD large-zset ${1..300: $i.25 m$i} inf top -inf bottom
GEOADD places 13.361389 38.115556 Palermo 15.087269 37.502669 Catania
HSET hash a 1 b "" 3 c
HSET large-hash ${1..600: f$i v$i} long ${100*v}
PEXPIREAT large-hash 4102444800001
XADD stream 1-1 a 1 b 2
XADD stream 1-2 a 3 b 4
XADD stream 5-0 other ${16377*s}
XADD stream 6-0 a 5 b 6
XGROUP CREATE stream readers 0
XGROUP CREATE stream late $
XGROUP CREATECONSUMER stream readers idle
XREADGROUP GROUP readers ann COUNT 3 STREAMS stream >
XCLAIM stream readers bob 0 1-2 TIME 1700000000000 RETRYCOUNT 7
XDEL stream 1-1
XGROUP CREATE empty-stream g 0 MKSTREAM
FUNCTION LOAD "#!lua name=sample\nredis.register_function('answer', function() return 42 end)"
SELECT 9
SET text elsewhere
SELECT 0
"##;

/// What Redis 7.4 and Valkey 9 each keep in a format of their own.
pub const EXPIRING_FIELDS: &str = "
HSET expiring a 1 b 2 c 3
HPEXPIREAT expiring 4102444800500 FIELDS 1 b
HPEXPIREAT expiring 4102444800002 FIELDS 1 c
HSET large-expiring ${1..600: f$i v$i}
HPEXPIREAT large-expiring 4102444800003 FIELDS 300 ${1..300: f$i}
HPEXPIREAT large-expiring 5102444800000 FIELDS 1 f7
";

/// A length that Redis 8.8 and Valkey 9.1 pack in another way than the releases before them.
pub const DISPUTED_SIZE: &str = "XADD disputed 1-1 long ${16378*s} next field";

/// An empty Bloom filter of the kind `ruddle-bf`, which no other server can load.
pub const OWN_FILTER: &str = concat!(
    r#"BF.LOADCHUNK filter 1 "RBF1\x7b\x14\xae\x47\xe1\x7a\x84\x3f\x02\x00\x00\x00\x64\x00\x00\x00\x00\x00\x00\x00"#,
    r#"\x08\x00\x00\x00\xa0\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00""#
);

/// What only Redis 8.8 has.
pub const NEW_STREAMS: &str = "
XADD idempotent IDMP producer message * a 1
XCFGSET idempotent IDMP-DURATION 86400 IDMP-MAXSIZE 50
XADD idempotent IDMP producer second * a 2
XADD released 1-1 a 1
XGROUP CREATE released g 0
XREADGROUP GROUP g ann STREAMS released >
XNACK released g FAIL IDS 1 1-1
";

/// One script for each type that only Redis 8 has. A server that knows a script's first command can run it.
pub const TYPES: [&str; 9] = [
    r#"
ARSET array 0 text 7 -2.5 0.1 "" "a longer text" ${2000*x}
ARMSET array 70000 far 18446744073709551614 last
ARINSERT long-array ${1..300: e$i}
ARDELRANGE long-array 20 90
ARRING ring 5 ${1..12: $i}"#,
    r#"
JSON.SET document $ '{"a":[1,-2.5,true,null,"\u00e9"],"b":{"c":{}}}'
JSON.ARRAPPEND document $.a '"more"'
JSON.SET long-document $ '[${900*[1,"two"],}0]'"#,
    "
BF.RESERVE bloom 0.01 20
BF.MADD bloom ${1..60: e$i}",
    "
CF.RESERVE cuckoo 1000
CF.INSERT cuckoo ITEMS ${1..60: e$i}
CF.DEL cuckoo e7",
    "
CMS.INITBYDIM count-min 100 4
CMS.INCRBY count-min a 3 b 70000 hello 1",
    "
TOPK.RESERVE top-k 3 2000 5 0.9
TOPK.INCRBY top-k a 5 b 9 c 2 d 30",
    "
TDIGEST.CREATE t-digest
TDIGEST.ADD t-digest ${1..60: $i.5}",
    "
TS.CREATE series CHUNK_SIZE 128 LABELS room a
TS.CREATE series-max ENCODING UNCOMPRESSED
TS.CREATERULE series series-max AGGREGATION max 500
TS.MADD ${1..200: series $i00 $i.25}",
    r#"
VADD embeddings VALUES 21 ${1..21: 0.$i} a SETATTR '{"year": 1999}'
VADD embeddings VALUES 21 ${1..21: -$i} b
VADD embeddings VALUES 21 ${1..21: 7} c
VREM embeddings c
VSETATTR embeddings b text
VADD binary-embeddings VALUES 70 ${1..69: -$i} 1 "" BIN M 4
VADD reduced-embeddings REDUCE 11 VALUES 40 ${1..40: 0.$i7} a NOQUANT"#,
];

/// Whether a server has the first command of a script.
pub fn knows(client: &mut Client, script: &str) -> bool {
    let name = script.split_whitespace().next().expect("a script has a command");
    let reply = client.call(&["COMMAND", "INFO", name]);
    reply.as_items().is_some_and(|entries| entries.iter().all(|entry| entry.as_items().is_some()))
}

/// Those of [`TYPES`] that all of the servers can run.
pub fn types_known_to(servers: &[&Server]) -> Vec<&'static str> {
    TYPES.into_iter().filter(|script| servers.iter().all(|server| knows(&mut server.client(), script))).collect()
}

/// Ruddle's own commands, in each way that they change a key. What they leave is for any server to read.
pub const RECIPES: &str = r#"
LOCK.ACQUIRE lock:exclusive ann 900000 REENTRANT
LOCK.ACQUIRE lock:exclusive ann 900000 REENTRANT
LOCK.RENEW lock:exclusive ann 800000
LOCK.ACQUIRE lock:shared ann 700000 SHARED
LOCK.ACQUIRE lock:shared lapsed 1 SHARED
LOCK.ACQUIRE lock:shared bob 900000 SHARED
LOCK.ACQUIRE lock:shared cy 600000 SHARED
LOCK.RELEASE lock:shared bob
LOCK.ACQUIRE lock:released ann 900000
LOCK.RELEASE lock:released ann
LOCK.ACQUIRE lock:inherited ann 20
LOCK.ACQUIRE lock:inherited bob 900000 WAIT 0
EVAL "redis.call('CACHE.FILL', KEYS[1], redis.call('CACHE.GET', KEYS[1], 'LEASE', 9000)[2], 'v', 'PX', 900000, 'JITTER', 50)" 1 cached
ID.NEXT id
ID.NEXT id COUNT 100
CL.THROTTLE limit 5 1 1000 2
"#;

/// Runs one of the scripts above.
#[track_caller]
pub fn fill(client: &mut Client, script: &str) {
    for line in script.lines().filter(|line| !line.is_empty()) {
        let reply = client.run(&expand(line, None, &Default::default()).expect("the script is well formed"));
        assert!(reply.as_error().is_none(), "{line}: {}", render(&reply));
    }
}

/// The facts of `XINFO STREAM FULL` that both peers report, and that an AOF keeps.
const STREAM_FACTS: &str = "length last-generated-id max-deleted-entry-id entries-added recorded-first-entry-id \
    entries groups name last-delivered-id entries-read pending consumers";

/// Every key of the first 16 databases with its deadlines, and the function libraries, by a description of each.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Contents(BTreeMap<String, Value>);

impl Contents {
    /// Takes the client, since it changes the protocol and the database.
    pub fn of(mut client: Client) -> Self {
        client.run("HELLO 3");
        let mut contents = BTreeMap::new();
        for db in 0..16 {
            client.check(&format!("SELECT {db}"), "+OK");
            for key in client.run("KEYS *").as_items().expect("KEYS gives a list") {
                let name = format!("key {} of database {db}", render(key));
                let key = key.as_bytes().expect("a key is a string");
                let deadline = client.call(&[b"PEXPIRETIME", key]);
                // `KEYS` lists a hash whose fields are all due, until something removes them.
                if deadline == Value::Integer(-2) {
                    continue;
                }
                contents.insert(format!("the deadline of {name}"), deadline);
                contents.insert(name, value_of(&mut client, key));
            }
        }
        let libraries = only(client.run("FUNCTION LIST WITHCODE"), "library_code");
        contents.insert("the libraries".into(), sorted(libraries));
        Self(contents)
    }

    /// Leaves out what Redis 6.2 does not note about a stream.
    pub fn without_stream_counts(self) -> Self {
        let kept = "length last-generated-id entries groups name last-delivered-id pending consumers";
        // Of all values, only that of a stream is a map.
        let reduce = |value| if matches!(value, Value::Map(_)) { only(value, kept) } else { value };
        Self(self.0.into_iter().map(|(name, value)| (name, reduce(value))).collect())
    }

    /// Leaves out the quantiles of t-digests. A snapshot that a log goes on from holds those uncompressed, and Redis
    /// estimates from all of their nodes.
    pub fn without_quantiles(mut self) -> Self {
        for value in self.0.values_mut() {
            if let Value::Array(facts) = value
                && facts.first() == Some(&Value::simple(DIGEST))
            {
                facts.pop();
            }
        }
        self
    }

    /// Describes the first thing in which `other` differs.
    pub fn difference(&self, other: &Self) -> Option<String> {
        let name = self.0.keys().chain(other.0.keys()).find(|name| self.0.get(*name) != other.0.get(*name))?;
        let [ours, theirs] = [self, other].map(|contents| contents.0.get(name).map_or("nothing".into(), render));
        Some(format!("{name}:\nexpected {ours:.2000}\n  actual {theirs:.2000}"))
    }

    #[track_caller]
    pub fn check(&self, client: Client) {
        if let Some(difference) = self.difference(&Self::of(client)) {
            panic!("{difference}");
        }
    }
}

/// Begins the description of a t-digest.
const DIGEST: &str = "t-digest";

/// Rules are left out, since Redis reverses their order when it loads them. Their destinations tell of them.
const SERIES_FACTS: &str =
    "retentionTime chunkSize chunkType duplicatePolicy ignoreMaxTimeDiff ignoreMaxValDiff sourceKey";

/// Redis does not always print the nearest digits.
fn as_f32_bits(value: &Value) -> Value {
    match value {
        Value::Double(text) => {
            let number: f32 = String::from_utf8_lossy(text).parse().expect("a double is a number");
            Value::Integer(number.to_bits().into())
        }
        other => other.clone(),
    }
}

fn value_of(client: &mut Client, key: &[u8]) -> Value {
    let mut read = |command: &str| {
        let words = command.split(' ').map(|word| if word == "key" { key } else { word.as_bytes() });
        client.call(&words.collect::<Vec<_>>())
    };
    match read("TYPE key").as_str() {
        Some("string") => read("GET key"),
        Some("ReJSON-RL") => read("JSON.GET key"),
        Some("array") => Value::Array(vec![read("ARSCAN key 0 18446744073709551614"), read("ARNEXT key")]),
        Some("list") => read("LRANGE key 0 -1"),
        Some("set") => sorted(read("SMEMBERS key")),
        Some("TSDB-TYPE") => {
            Value::Array(vec![only(read("TS.INFO key"), SERIES_FACTS), read("TS.RANGE key - + LATEST")])
        }
        Some("zset") => unsign_zeros(read("ZRANGE key 0 -1 WITHSCORES")),
        Some("stream") => only(read("XINFO STREAM key FULL COUNT 0"), STREAM_FACTS),
        Some("MBbloom--") => Value::Array(vec![read("BF.SCANDUMP key 0"), read("BF.SCANDUMP key 1")]),
        Some("MBbloomCF") => Value::Array(vec![read("CF.INFO key"), read("CF.SCANDUMP key 1")]),
        Some("CMSk-TYPE") => Value::Array(vec![read("CMS.INFO key"), read("CMS.QUERY key a b hello 0 1 2 3 4 5 6")]),
        Some("TopK-TYPE") => Value::Array(vec![read("TOPK.INFO key"), read("TOPK.LIST key WITHCOUNT")]),
        Some("TDIS-TYPE") => Value::Array(vec![
            Value::simple(DIGEST),
            only(read("TDIGEST.INFO key"), "Compression Observations"),
            read("TDIGEST.MIN key"),
            read("TDIGEST.MAX key"),
            read("TDIGEST.QUANTILE key 0 0.01 0.2 0.4 0.6 0.8 0.99 1"),
        ]),
        Some("trietype0") => read("FT.SUGLEN key"),
        Some("vectorset") => {
            let names = read("VRANGE key - +");
            let mut facts = vec![only(read("VINFO key"), "quant-type hnsw-m vector-dim projection-input-dim")];
            for name in names.as_items().expect("VRANGE gives a list").iter().filter_map(Value::as_bytes) {
                let raw = client.call(&[b"VEMB", key, name, b"RAW"]);
                facts.extend(raw.as_items().expect("VEMB gives a list").iter().map(as_f32_bits));
                facts.push(client.call(&[b"VGETATTR", key, name]));
            }
            Value::Array([vec![names], facts].concat())
        }
        Some("hash") => {
            let Value::Map(pairs) = sorted(read("HGETALL key")) else { panic!("HGETALL gives a map") };
            let count = pairs.len().to_string();
            let mut request = vec![b"HPEXPIRETIME", key, b"FIELDS", count.as_bytes()];
            request.extend(pairs.iter().filter_map(|(field, _)| field.as_bytes()));
            let deadlines = client.call(&request);
            Value::Array(vec![Value::Map(pairs), deadlines])
        }
        other => panic!("cannot read a value of the type {other:?}"),
    }
}

fn sorted(mut value: Value) -> Value {
    match &mut value {
        Value::Array(items) | Value::Set(items) => items.sort(),
        Value::Map(pairs) => pairs.sort(),
        _ => {}
    }
    value
}

/// A packed sorted set has no negative zero, and loading may pack one.
fn unsign_zeros(value: Value) -> Value {
    match value {
        Value::Array(items) => Value::Array(items.into_iter().map(unsign_zeros).collect()),
        Value::Double(text) if text == b"-0" => Value::Double(b"0".to_vec()),
        other => other,
    }
}

/// Keeps the named entries of all maps, at any depth.
fn only(value: Value, names: &str) -> Value {
    match value {
        Value::Array(items) => Value::Array(items.into_iter().map(|item| only(item, names)).collect()),
        Value::Map(pairs) => {
            let kept = pairs.into_iter().filter(|(name, _)| names.split(' ').any(|kept| name.as_str() == Some(kept)));
            Value::Map(kept.map(|(name, value)| (name, only(value, names))).collect())
        }
        other => other,
    }
}
