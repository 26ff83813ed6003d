//! Random ways for keys to change, go and arrive. The model reads the keys themselves, and matches them by hand.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use ruddle_testkit::{Client, Value};

use super::{keys, replica_of, start};

const NAMES: usize = 10;
const WORDS: [&str; 4] = ["red", "green", "blue", "grey"];

/// The fields `text`, `tag`, `number` and `vector`, as far as a key has them.
type Fields = BTreeMap<String, String>;

type Test = Box<dyn Fn(&Fields) -> bool>;

pub fn create_indexes(client: &mut Client) {
    for (index, path) in [("hashes ON HASH", ""), ("documents ON JSON", "$.")] {
        let algorithm = if path.is_empty() { "HNSW" } else { "FLAT" };
        let schema = format!(
            "{path}text AS text TEXT {path}tag AS tag TAG INDEXMISSING {path}number AS number NUMERIC \
             {path}vector AS vector VECTOR {algorithm} 6 TYPE UINT8 DIM 1 DISTANCE_METRIC L2"
        );
        client.check(&format!("FT._CREATEIFNX {index} PREFIX 1 in: SCHEMA {schema}"), "+OK");
    }
}

fn key(random: &mut Rng) -> String {
    format!("{}:{}", if random.u8(..8) == 0 { "out" } else { "in" }, random.usize(..NAMES))
}

/// A field, and its value for a hash and as JSON. Now and then it is one that no index takes.
fn field(random: &mut Rng) -> (&'static str, String, String) {
    let mut word = || WORDS[random.usize(..WORDS.len())];
    let (first, second, digit) = (word(), word(), random.u8(..10));
    match random.u8(..13) {
        0..3 => ("text", format!("{first} {second}"), format!("\"{first} {second}\"")),
        3..6 => ("tag", first.into(), format!("\"{first}\"")),
        6..9 => ("number", digit.to_string(), digit.to_string()),
        9..11 => ("vector", digit.to_string(), format!("[{}]", b'0' + digit)),
        11 => ("other", first.into(), format!("\"{first}\"")),
        _ => ("number", "bad".into(), "\"bad\"".into()),
    }
}

/// A write, which may well fail.
fn write(random: &mut Rng) -> Vec<String> {
    let (key, other, (name, plain, json)) = (key(random), key(random), field(random));
    let (path, whole) = (format!("$.{name}"), format!("{{\"{name}\":{json}}}"));
    let words: &[&str] = match random.u8(..40) {
        0..8 => &["HSET", &key, name, &plain],
        8..10 => &["JSON.SET", &key, "$", &whole],
        10..14 => &["JSON.SET", &key, &path, &json],
        14 => &["JSON.MERGE", &key, "$", &whole],
        15 => &["JSON.DEL", &key, &path],
        16 => &["JSON.NUMINCRBY", &key, "$.number", "1"],
        17 => &["HDEL", &key, name],
        18 => &["HINCRBY", &key, "number", "1"],
        19 => &["HGETDEL", &key, "FIELDS", "1", name],
        20 => &["DEL", &key],
        21 => &["UNLINK", &key],
        22 => &["SET", &key, "string", "PX", "1"],
        23 | 24 => &["RENAME", &key, &other],
        25 => &["COPY", &key, &other, "REPLACE"],
        26 => &["COPY", &key, &other, "DB", "1", "REPLACE"],
        27 => &["MOVE", &key, "1"],
        28 => &["PEXPIRE", &key, "1"],
        29 => &["HPEXPIRE", &key, "1", "FIELDS", "1", name],
        30 => &["EXPIRE", &key, "10000"],
        31 => &["PERSIST", &key],
        32 => &["HPERSIST", &key, "FIELDS", "1", name],
        33 => &["HGETEX", &key, "PXAT", "1", "FIELDS", "1", name],
        34 => &["HSETNX", &key, name, &plain],
        35 => &["JSON.MSET", &key, "$", &whole, &other, "$", &whole],
        36 => &["SORT", "nothing", "STORE", &key],
        37 => &["RENAMENX", &key, &other],
        38 => &["EXPIREAT", &key, "1"],
        _ => &["HSETEX", &key, "EX", "10000", "FIELDS", "1", name, &plain],
    };
    words.iter().map(|&word| word.to_owned()).collect()
}

pub fn change(client: &mut Client, random: &mut Rng) {
    match random.u8(..80) {
        0..5 => {
            client.run("MULTI");
            (0..3).for_each(|_| _ = client.call(&write(random)));
            client.run("EXEC");
        }
        5..10 => {
            let script = ["EVAL", "return redis.pcall(unpack(ARGV))", "0"].map(String::from);
            client.call(&[&script[..], &write(random)].concat());
        }
        10..14 => {
            if let Value::Bulk(payload) = client.call(&["DUMP", &key(random)]) {
                client.call(&[b"RESTORE", key(random).as_bytes(), &[random.digit(2) as u8], &payload, b"REPLACE"]);
            }
        }
        14..18 => {
            client.run("SELECT 1");
            client.call(&write(random));
            client.call(&["MOVE", &key(random), "0"]);
            client.run("SELECT 0");
        }
        18 | 19 => client.check("SWAPDB 0 1", "+OK"),
        20 => {
            client.check("CONFIG SET maxmemory-policy volatile-random maxmemory 1", "+OK");
            client.call(&write(random));
            client.check("CONFIG SET maxmemory 0", "+OK");
        }
        21 => {
            client.check(
                ["FT.DROPINDEX hashes", "FT.DROPINDEX documents", "FT.DROPINDEX hashes DD"][random.usize(..3)],
                "+OK",
            );
            create_indexes(client);
        }
        22 if random.bool() => {
            client.check(["FLUSHDB", "FLUSHALL ASYNC"][random.usize(..2)], "+OK");
            client.check("FT._LIST", "[]");
            create_indexes(client);
        }
        _ => _ = client.call(&write(random)),
    }
}

/// The hashes and the JSON documents that belong in the indexes.
fn read_keys(client: &mut Client) -> [BTreeMap<String, Fields>; 2] {
    let [mut hashes, mut documents] = [BTreeMap::new(), BTreeMap::new()];
    for key in (0..NAMES).map(|number| format!("in:{number}")) {
        if let Some(words @ [_, ..]) = client.call(&["HGETALL", &key]).as_items() {
            let text = |value: &Value| value.as_str().unwrap().to_owned();
            hashes.insert(key, words.chunks(2).map(|pair| (text(&pair[0]), text(&pair[1]))).collect::<Fields>());
        } else if let Value::Bulk(text) = client.call(&["JSON.GET", &key]) {
            let object: BTreeMap<String, serde_json::Value> = serde_json::from_slice(&text).unwrap();
            let plain = |value: serde_json::Value| match value {
                serde_json::Value::String(text) => text,
                serde_json::Value::Array(items) => char::from(items[0].as_u64().unwrap() as u8).to_string(),
                number => number.to_string(),
            };
            documents.insert(key, object.into_iter().map(|(name, value)| (name, plain(value))).collect());
        }
    }
    [hashes, documents].map(|mut all| {
        all.retain(|_, fields: &mut Fields| fields.get("number").is_none_or(|number| number != "bad"));
        all
    })
}

fn clause(random: &mut Rng) -> (String, Test) {
    let (word, other, least) = (WORDS[random.usize(..4)], WORDS[random.usize(..4)], random.u8(..10));
    let has = |name: &'static str, test: Box<dyn Fn(&str) -> bool>| -> Test {
        Box::new(move |fields| fields.get(name).is_some_and(|value| test(value)))
    };
    match random.u8(..7) {
        0 => (word.into(), has("text", Box::new(move |text| text.contains(word)))),
        1 => (format!("\"{word} {other}\""), has("text", Box::new(move |text| text == format!("{word} {other}")))),
        2 => (format!("@tag:{{{word}}}"), has("tag", Box::new(move |tag| tag == word))),
        3 => (format!("@number>={least}"), has("number", Box::new(move |it| it.parse::<u8>().unwrap() >= least))),
        4 => ("ismissing(@tag)".into(), Box::new(|fields| !fields.contains_key("tag"))),
        5 => ("*".into(), Box::new(|_| true)),
        _ => {
            let (text, test) = clause(random);
            (format!("-({text})"), Box::new(move |fields| !test(fields)))
        }
    }
}

/// The digits of the nearest vectors to `0`, nearest first.
fn nearest(client: &mut Client, index: &str, filter: &str) -> Vec<String> {
    let query = format!("({filter})=>[KNN 3 @vector $zero AS distance]");
    let options = ["SORTBY", "distance", "RETURN", "1", "distance", "PARAMS", "2", "zero", "0", "DIALECT", "2"];
    let reply = client.call(&[&["FT.SEARCH", index, &query], &options[..]].concat());
    let distances = reply.as_items().unwrap().iter().filter_map(|item| item.as_items()?[1].as_str());
    distances.map(|square| square.parse::<u8>().unwrap().isqrt().to_string()).collect()
}

/// Searches first, so that the index must notice by itself what is due.
pub fn compare(client: &mut Client, random: &mut Rng) {
    let (text, test) = clause(random);
    let found = ["hashes", "documents"].map(|index| (keys(client, index, &text), nearest(client, index, &text)));
    let expected = read_keys(client).map(|mut all| {
        all.retain(|_, fields| test(fields));
        let mut vectors = Vec::from_iter(all.values().filter_map(|fields| fields.get("vector").cloned()));
        vectors.sort();
        vectors.truncate(3);
        (BTreeSet::from_iter(all.into_keys()), vectors)
    });
    assert_eq!(found, expected, "{text}");
}

/// Writes and then searches, in one transaction or script.
fn compare_within(client: &mut Client, random: &mut Rng) {
    let is_lasting = |words: &Vec<String>| !["SET", "PEXPIRE", "HPEXPIRE"].contains(&words[0].as_str());
    let mut commands = Vec::from_iter(std::iter::repeat_with(|| write(random)).filter(is_lasting).take(2));
    let (text, test) = clause(random);
    for index in ["hashes", "documents"] {
        commands.push(["FT.SEARCH", index, &text, "NOCONTENT", "DIALECT", "2"].map(String::from).into());
    }
    let replies = if random.bool() {
        client.run("MULTI");
        commands.iter().for_each(|command| _ = client.call(command));
        client.run("EXEC")
    } else {
        let script = "local out = {} for i, it in ipairs(cjson.decode(ARGV[1])) do out[i] = redis.pcall(unpack(it)) end return out";
        client.call(&["EVAL", script, "0", &serde_json::to_string(&commands).unwrap()])
    };
    for (reply, all) in replies.as_items().unwrap()[2..].iter().zip(read_keys(client)) {
        let found = reply.as_items().unwrap()[1..].iter().map(|key| key.as_str().unwrap());
        let expected = all.iter().filter(|(_, fields)| test(fields)).map(|(key, _)| key.as_str());
        assert_eq!(BTreeSet::from_iter(found), expected.collect(), "{commands:?}");
    }
}

/// Waits until the short lifetimes that [`change`] gives have ended.
pub fn await_deadlines(client: &mut Client) {
    let due = now_ms(client) + 2;
    while now_ms(client) < due {
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
}

fn now_ms(client: &mut Client) -> u64 {
    let time = client.run("TIME");
    let [seconds, micros] = [0, 1].map(|at| time.as_items().unwrap()[at].as_str().unwrap().parse::<u64>().unwrap());
    seconds * 1000 + micros / 1000
}

#[test]
fn searches_agree_with_the_keys_after_any_change() {
    let seed = std::env::var("SEARCH_SEED").map_or(1, |seed| seed.parse().unwrap());
    let rounds = std::env::var("SEARCH_ROUNDS").map_or(150, |rounds| rounds.parse().unwrap());
    let (mut random, mut primary) = (Rng::with_seed(seed), start(&["--appendonly", "yes", "--threads", "2"]));
    let mut client = primary.client();
    // What is due then stays until somebody looks at it.
    client.check("DEBUG SET-ACTIVE-EXPIRE 0", "+OK");
    create_indexes(&mut client);
    let mut replicas = vec![replica_of(&primary)];
    for round in 0..rounds {
        (0..6).for_each(|_| change(&mut client, &mut random));
        if random.u8(..12) == 0 {
            client.check("DEBUG RELOAD", "+OK");
        }
        if round == rounds / 2 {
            replicas.push(replica_of(&primary));
        }
        client.check(&format!("WAIT {} 0", replicas.len()), &replicas.len().to_string());
        await_deadlines(&mut client);
        compare(&mut replicas[round % replicas.len()].client(), &mut random);
        if random.bool() { compare(&mut client, &mut random) } else { compare_within(&mut client, &mut random) }
    }
    primary.restart();
    (0..10).for_each(|_| compare(&mut primary.client(), &mut random));
}

#[test]
fn evicted_keys_leave_the_index() {
    let server = start(&["--maxmemory-policy", "allkeys-random"]);
    let mut client = server.client();
    client.check("FT.CREATE index SCHEMA text TEXT", "+OK");
    super::for_each(&mut client, 2000, "redis.call('HSET', 'key' .. i, 'text', 'word own' .. i)");
    let used: u64 = client.info("used_memory").unwrap().parse().unwrap();
    client.check(&format!("CONFIG SET maxmemory {}", used - 200_000), "+OK");
    client.check_eventually("DBSIZE", "1..1800");
    client.check("CONFIG SET maxmemory 0", "+OK");
    let left = client.run("KEYS *");
    let left = BTreeSet::from_iter(left.as_items().unwrap().iter().map(|key| key.as_str().unwrap().to_owned()));
    assert_eq!(keys(&mut client, "index", "word"), left);
}
