//! What JSON, sketches, time series and arrays have in common: Redis's own files, and the accounting of their memory.

use std::fs;

use ruddle_testkit::dataset::{self, Contents};
use ruddle_testkit::{Client, Server, Value, poll};
use serde_json::Value as Json;

use crate::start;

/// Changes to each key that [`dataset::TYPES`] makes of these types. Some depend on the clock or on chance.
pub const CHANGES: &str = r#"
ARSET long-array 50 changed
ARRING ring 5 a b
ARDELRANGE array 0 3
JSON.SET long-document $[450][1] '{"a":1}'
JSON.ARRPOP long-document $ 0
JSON.MERGE document $.b '{"c":null,"d":2}'
BF.MADD bloom ${1..90: f$i}
CF.INSERT cuckoo ITEMS ${1..900: f$i}
CF.DEL cuckoo e8
CMS.INCRBY count-min a 1
TOPK.INCRBY top-k ${1..900: f$i 7}
TDIGEST.ADD t-digest ${1..900: $i}
TS.ADD series 150 1000
TS.DEL series 5000 7000
TS.ADD series * 1
TS.INCRBY series 2
"#;

pub fn fill(client: &mut Client) {
    for script in dataset::TYPES {
        dataset::fill(client, script);
    }
}

pub fn sample(name: &str) -> Vec<u8> {
    fs::read(format!("{}/tests/fixtures/samples/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

/// The recording has bytes as the characters of Latin-1, and errors as strings.
fn as_recorded(reply: &Value) -> Json {
    match reply {
        Value::Simple(bytes) | Value::Bulk(bytes) | Value::Error(bytes) => {
            String::from_iter(bytes.iter().copied().map(char::from)).into()
        }
        Value::Integer(number) => (*number).into(),
        Value::Array(items) => items.iter().map(as_recorded).collect(),
        Value::NullBulk | Value::NullArray => Json::Null,
        other => panic!("the recording has no reply such as {other:?}"),
    }
}

/// Sends the `writes` or the `reads` of each type, and returns how many there were.
fn replay(server: &Server, part: &str) -> usize {
    let recording: Json = serde_json::from_slice(&sample("redis-8.8-types.json")).unwrap();
    let steps = Vec::from_iter(recording.as_object().unwrap().values().flat_map(|it| it[part].as_array().unwrap()));
    let mut client = server.client();
    for step in &steps {
        let bytes = |word: &Json| match word {
            Json::String(text) => text.chars().map(|it| u8::try_from(it).unwrap()).collect(),
            number => number.to_string().into_bytes(),
        };
        let request: Vec<Vec<u8>> = step[0].as_array().unwrap().iter().map(bytes).collect();
        assert_eq!(as_recorded(&client.call(&request)), step[1], "{}", step[0]);
    }
    steps.len()
}

#[test]
fn a_file_of_redis_and_the_commands_that_made_it_give_its_replies() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("dump.rdb"), sample("redis-8.8-types.rdb")).unwrap();
    for _ in ["as Redis saved it", "as Ruddle saved it"] {
        let server = Server::start_in(crate::RUDDLE, dir.path(), &[]).unwrap();
        assert_eq!(replay(&server, "reads"), 197);
        server.client().check("SAVE", "+OK");
    }
    let server = start(&[]);
    assert_eq!((replay(&server, "writes"), replay(&server, "reads")), (571, 197));
}

#[test]
fn the_empty_records_in_a_file_of_redis_stack_are_stepped_over() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("dump.rdb"), sample("redis-stack-7.4-one-string.rdb")).unwrap();
    Server::start_in(crate::RUDDLE, dir.path(), &[]).unwrap().client().check("KEYS *", r#"["k"]"#);
}

fn figure(client: &mut Client, field: &str) -> usize {
    client.info(field).unwrap().parse().unwrap()
}

/// Each makes the key `k` hold 100 KB or more.
const LARGE: [&str; 8] = [
    "ARSET k 0 ${1..9000: element-$i}",
    r#"JSON.SET k $ '[${9000*{"name":"a text"},}0]'"#,
    "BF.RESERVE k 0.01 100000",
    "CF.RESERVE k 100000",
    "CMS.INITBYDIM k 10000 4",
    "TOPK.RESERVE k 10 4000 4 0.9",
    "TDIGEST.CREATE k COMPRESSION 2000\nTDIGEST.ADD k ${1..9000: $i}",
    "TS.CREATE k UNCOMPRESSED LABELS a b\nTS.MADD ${1..9000: k $i 1}",
];

#[test]
fn a_value_and_its_copy_count_in_full_until_they_are_gone() {
    let server = start(&[]);
    let mut client = server.client();
    for script in LARGE {
        let empty = figure(&mut client, "used_memory_dataset");
        dataset::fill(&mut client, script);
        let usage = client.run("MEMORY USAGE k SAMPLES 0").as_integer().unwrap() as usize;
        client.check("COPY k copy", "1");
        let each = (figure(&mut client, "used_memory_dataset") - empty) / 2;
        assert!(usage >= 100_000 && each.abs_diff(usage) < usage / 5, "{script}: {usage} reported, {each} counted");
        client.check("DEL k copy", "2");
        poll(|| (figure(&mut client, "used_memory_dataset") < empty + 2000).then_some(())).expect(script);
    }
}

#[test]
fn defragmenting_empties_their_pages_and_keeps_them_intact() {
    let server = start(&["--activedefrag", "no", "--active-defrag-ignore-bytes", "1", "--hz", "100"]);
    let mut client = server.client();
    // Eight keys of a type grow in turn, so that each page has blocks of all of them.
    let grow = r#"local call, text = redis.call, string.rep('v', 600)
        for i = 0, 2399 do
            local k = i % 8
            if i < 8 then call('json.set', 'json' .. k, '$', '[]') end
            call('json.arrappend', 'json' .. k, '$', cjson.encode(text .. i))
            call('arinsert', 'array' .. k, text .. i)
            call('ts.add', 'series' .. k .. ':' .. i % 200, i, i, 'labels', 'text', text)
            call('cms.initbydim', 'counts' .. k .. ':' .. i, 100, 2)
            call('cms.incrby', 'counts' .. k .. ':' .. i, 'a', i)
            call('cf.add', 'cuckoo' .. k .. ':' .. i, i)
        end
        for _, key in ipairs(call('keys', '[a-z]*[a-z][1-7]*')) do call('del', key) end"#;
    assert!(client.call(&["EVAL", grow, "0"]).is_null());
    fill(&mut client);
    client.check_eventually("INFO memory", "like \"*lazyfree_pending_objects:0\\r*\"");
    let (contents, sparse) = (Contents::of(server.client()), figure(&mut client, "allocator_active"));
    client.check("CONFIG SET activedefrag yes active-defrag-cycle-min 90 active-defrag-cycle-max 99", "+OK");
    poll(|| (figure(&mut client, "allocator_active") < sparse / 2).then_some(())).unwrap();
    contents.check(server.client());
}
