//! Search indexes: what they show after any change, under load, after restarts and on replicas.

mod background;
mod concurrent;
pub mod model;
mod redis_files;
mod storage;
pub mod stored;

use std::collections::BTreeSet;

use ruddle_testkit::transcript::{self, Target};
use ruddle_testkit::{Client, Server, Value};

/// No query runs out of time, however loaded the machine is.
pub fn start(more: &[&str]) -> Server {
    let usual = ["--search-timeout", "0", "--enable-debug-command", "yes", "--repl-diskless-sync-delay", "0"];
    crate::start(&[&usual, more].concat())
}

fn replica_of(primary: &Server) -> Server {
    let replica = start(&["--replicaof", "127.0.0.1", &primary.port().to_string()]);
    replica.client().check_eventually("INFO replication", r#"like "*master_link_status:up*""#);
    replica
}

/// The keys that match, after checking that the total counts them.
#[track_caller]
fn keys(client: &mut Client, index: &str, query: &str) -> BTreeSet<String> {
    let reply = client.call(&["FT.SEARCH", index, query, "NOCONTENT", "LIMIT", "0", "100000", "DIALECT", "2"]);
    let Some([total, keys @ ..]) = reply.as_items() else { panic!("{query} gave {reply:?}") };
    assert_eq!(total.as_integer(), Some(keys.len() as i64));
    keys.iter().map(|key| key.as_str().unwrap().to_owned()).collect()
}

#[track_caller]
fn figure(client: &mut Client, index: &str, name: &str) -> f64 {
    let reply = client.call(&["FT.INFO", index]);
    let pair = reply.as_items().unwrap().chunks(2).find(|pair| pair[0].as_str() == Some(name)).unwrap();
    match &pair[1] {
        Value::Integer(number) => *number as f64,
        other => other.as_str().unwrap().parse().unwrap(),
    }
}

/// Runs a line of Lua for each `i` from 1 to `count`.
#[track_caller]
fn for_each(client: &mut Client, count: usize, line: &str) {
    let reply = client.call(&["EVAL", &format!("for i = 1, {count} do {line} end"), "0"]);
    assert!(reply.is_null(), "{reply:?}");
}

#[test]
fn the_examples_of_the_manual_run() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("search.md");
    std::fs::write(&file, transcript::from_markdown(include_str!("../../../docs/search.md"))).unwrap();
    let report = transcript::replay(&[file], Target::Ruddle(crate::RUDDLE.as_ref()));
    assert!(report.failures.is_empty() && report.cases == 2, "\n{report}");
}

#[test]
fn long_phrases_and_highlighting_are_bounded() {
    let server = start(&[]);
    let mut client = server.client();
    client.check("FT.CREATE i SCHEMA s TEXT", "+OK");
    client.call(&["HSET", "h", "s", &"hello world ".repeat(20_000)]);
    let phrase = format!("\"{}hello hello\"", "hello world ".repeat(1000));
    let patterns: String = (0..2000).map(|number| format!("|%%q{number}xyz%%")).collect();
    let highlighted = ["FT.SEARCH", "i", &format!("hello{patterns}"), "HIGHLIGHT", "TIMEOUT", "200"];
    client.check("CONFIG SET search-on-timeout fail", "+OK");
    for request in [&["FT.SEARCH", "i", &phrase, "NOCONTENT"][..], &highlighted] {
        assert_eq!(client.call(request).as_error(), Some(&b"Timeout limit was reached"[..]));
    }
}

#[test]
fn a_replica_takes_a_transaction_that_begins_a_list_of_suggestions() {
    let primary = start(&[]);
    let (replica, mut client) = (replica_of(&primary), primary.client());
    for command in ["MULTI", "SET a 1", "FT.SUGADD words hello 1", "EXEC"] {
        client.run(command);
    }
    replica.client().check_eventually("FT.SUGLEN words", "1");
}

#[test]
fn settings_say_which_words_are_stemmed_and_how_far_apart_the_texts_of_an_array_lie() {
    let server = start(&["--search-min-stem-len", "5", "--loadmodule", "redisearch.so MULTI_TEXT_SLOP 7"]);
    let mut client = server.client();
    client.check("FT.CREATE i ON JSON SCHEMA $.t[*] AS t TEXT", "+OK");
    client.call(&["JSON.SET", "d", "$", r#"{"t":["cats red","blue birds"]}"#]);
    for _ in ["as created", "as loaded"] {
        for (query, slop, total) in [("cat", "0", 0), ("bird", "0", 1), ("red blue", "6", 0), ("red blue", "7", 1)] {
            client.check_eventually(&format!(r#"FT.SEARCH i "{query}" SLOP {slop} LIMIT 0 0"#), &format!("[{total}]"));
        }
        client.check("DEBUG RELOAD", "+OK");
    }
}
