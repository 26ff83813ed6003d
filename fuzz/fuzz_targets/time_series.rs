//! Any values, options and filters get a reply, the index finds the series that have a label, and a series survives a dump.
#![no_main]

mod engine;

use std::sync::Arc;

use libfuzzer_sys::fuzz_target;
use ruddle_resp::value::Value;

/// The first byte of a line picks one of these, and the rest is more words.
const STARTS: [&str; 16] = [
    "TS.ADD s",
    "TS.ADD d",
    "TS.MADD s",
    "TS.INCRBY s 1 TIMESTAMP",
    "TS.DEL s",
    "TS.CREATE d",
    "TS.ALTER s",
    "TS.ALTER d LABELS a b",
    "TS.CREATERULE s d AGGREGATION",
    "TS.RANGE d - + LATEST COUNT 99",
    "TS.REVRANGE s - + COUNT 99 AGGREGATION",
    "TS.MRANGE - + COUNT 99",
    "TS.MGET",
    "TS.QUERYINDEX",
    "RENAME s d",
    "CONFIG SET ts-compaction-policy",
];

fuzz_target!(|input: &[u8]| {
    let node = engine::start(engine::settings(true), Arc::default());
    let ask = |words: &[&[u8]]| engine::ask(&node.engine, words);
    for line in input.split(|&byte| byte == b'\n').take(100) {
        let Some((&choice, rest)) = line.split_first() else { continue };
        let start = STARTS[usize::from(choice) % STARTS.len()];
        let most = if start.starts_with("CONFIG") { 1 } else { usize::MAX };
        let rest = rest.split(|&byte| byte == b' ').filter(|word| !word.is_empty()).take(most);
        ask(&Vec::from_iter(start.split(' ').map(str::as_bytes).chain(rest)));
    }
    engine::relocate(&node.engine);

    let (found, label) = (ask(&[b"TS.QUERYINDEX", b"a=b"]), Value::Array(vec![Value::bulk("a"), Value::bulk("b")]));
    for key in [b"s", b"d"] {
        let info = ask(&[b"TS.INFO", key]);
        let has_label = info.as_items().is_some_and(|facts| facts[19].as_items().unwrap().contains(&label));
        assert_eq!(found.as_items().unwrap().contains(&Value::bulk(key)), has_label);
        if let Value::Bulk(payload) = ask(&[b"DUMP", key]) {
            assert_eq!(ask(&[b"RESTORE", b"copy", b"0", &payload, b"REPLACE"]).as_str(), Some("OK"));
            assert_eq!(ask(&[b"TS.RANGE", b"copy", b"-", b"+"]), ask(&[b"TS.RANGE", key, b"-", b"+"]));
        }
    }
});
