//! `ruddle preflight`, on files that are put together here and on a mock of a Redis with modules.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpListener;

use ruddle_resp::value::{Decoder, Value};

use super::{AOF, Home, fill, logged};

fn string(text: &str) -> Vec<u8> {
    [&(0x4000 | text.len() as u16).to_be_bytes(), text.as_bytes()].concat()
}

fn module_id(name: &str, version: u64) -> Vec<u8> {
    const ALPHABET: &str = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
    let id = name.chars().fold(0, |id, letter| id << 6 | ALPHABET.find(letter).unwrap() as u64) << 10 | version;
    [&[0x81], &id.to_be_bytes()[..]].concat()
}

/// One field of each kind, and the end.
fn fields() -> Vec<u8> {
    [&[2, 7, 3, 0, 0, 0, 0, 4, 0, 0, 0, 0, 0, 0, 0, 0, 5][..], &string("text"), &[0]].concat()
}

const BAD_LIBRARY: &str = "#!js name=gears\nredis.registerFunction('f', () => 1)";

fn foreign_snapshot() -> Vec<u8> {
    let key = |name, module| [&[7][..], &string(name), &module_id(module, 1), &fields()].concat();
    let record = |module, version, rest: &[u8]| [&[247][..], &module_id(module, version), &[2, 1], rest].concat();
    let indexes = "create \"one\" \"SCHEMA\" \"f\" \"NEWKIND\"\ncreate \"fine\" \"SCHEMA\" \"f\" \"TAG\"\n\
                   create \"two\" \"SCHEMA\" \"f\" \"NEWKIND\"\n";
    [
        b"REDIS0011".to_vec(),
        [&[250][..], &string("ruddle-search-index"), &string(indexes)].concat(),
        record("ft_index0", 99, &[&[2, 3, 5][..], &string("later\0"), &fields()].concat()),
        record("GearsType", 1, &fields()),
        [&[245][..], &string(BAD_LIBRARY)].concat(),
        key("graph:1", "graphdata"),
        key("graph:2", "graphdata"),
        [&[254, 20, 0][..], &string("plain"), &string("v")].concat(),
        key("cell", "cell-type"),
        vec![255, 0, 0, 0, 0, 0, 0, 0, 0],
    ]
    .concat()
}

const IN_SNAPSHOT: [&str; 8] = [
    "graphdata",
    "(2 keys, such as graph:1)",
    "(1 key, such as cell)",
    "the data of the module GearsType",
    "index \"later\"",
    "index \"one\"",
    "index \"two\"",
    "name=gears",
];

#[track_caller]
fn assert_lists(report: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(report.contains(part), "{part} is not in\n{report}"));
}

#[test]
fn all_that_a_file_has_in_the_way_is_listed() {
    let home = Home::new();
    let commands =
        ["GRAPH.QUERY g q", "SET k v NEWOPTION", "GRAPH.QUERY g r", "LPOP k", "FT.CREATE i SCHEMA f NEWKIND"];
    fs::write(home.path("appendonly.aof"), [foreign_snapshot(), commands.map(logged).concat().into()].concat())
        .unwrap();
    let report = home.fails("preflight .", "10 things would not come along");
    assert_lists(&report, &IN_SNAPSHOT);
    assert_lists(&report, &["GRAPH.QUERY (2 calls)", "SET is refused", "FT.CREATE is refused", "`databases 21`"]);

    fs::write(home.path("cut.rdb"), &foreign_snapshot()[..foreign_snapshot().len() - 20]).unwrap();
    assert_lists(&home.fails("preflight cut.rdb", "What follows cannot be looked at"), &["graphdata"]);
}

#[test]
fn nothing_is_in_the_way_of_sound_files_or_of_a_ruddle() {
    let home = Home::new();
    let server = home.start(AOF);
    fill(&server);
    let samples = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");
    for source in [
        "appendonlydir".to_owned(),
        format!("-p {}", server.port()),
        format!("-p {} --snapshot", server.port()),
        format!("{samples}/samples/redis-8.8-types.rdb"),
        format!("{samples}/redis-8.8-time-series/appendonlydir"),
    ] {
        assert!(home.succeeds(&format!("preflight {source}")).contains("Everything comes along"));
    }
}

/// Knows only commands that read.
fn answer(command: &str) -> Vec<u8> {
    let list = |words: &[&str]| Value::Array(words.iter().map(Value::bulk).collect());
    let reply = match command {
        "INFO" | "INFO keyspace" => Value::bulk("redis_version:7.4.0\r\ndb0:keys=2,expires=0\r\n"),
        "INFO commandstats" => Value::bulk(
            "cmdstat_get:calls=9,usec=1\r\ncmdstat_graph.QUERY:calls=5,usec=1\r\ncmdstat_client|newthing:calls=1,usec=1\r\n",
        ),
        "MODULE LIST" => Value::Array(vec![list(&["name", "ReJSON"]), list(&["name", "graph"])]),
        "CONFIG GET *" => {
            list(&["maxmemory", "100", "graph.threads", "4", "appendfsync", "rarely", "new-pass", "secret"])
        }
        "ACL LIST" => list(&["user default on nopass ~* +@all", "user app on ~* +get -@cells (+@graphs)"]),
        "FUNCTION LIST WITHCODE" => Value::Array(vec![list(&["library_code", BAD_LIBRARY])]),
        "FT._LIST" => list(&["books"]),
        "SCAN 0 COUNT 1000" => Value::Array(vec![Value::bulk("0"), list(&["plain", "graph:1"])]),
        "TYPE plain" => Value::simple("string"),
        "TYPE graph:1" => Value::simple("graphdata"),
        "DUMP graph:1" => Value::bulk("a payload of a later release"),
        "REPLCONF capa eof" | "REPLCONF rdb-only 1" => Value::simple("OK"),
        "SYNC" => return [format!("${}\r\n", foreign_snapshot().len()).into(), foreign_snapshot()].concat(),
        _ => panic!("{command} was not expected"),
    };
    let mut bytes = Vec::new();
    reply.encode(&mut bytes);
    bytes
}

/// Runs a tool against the mock, which refuses one command.
fn ask_mock(home: &Home, arguments: &str, refused: &'static str) -> (bool, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let mock = std::thread::spawn(move || {
        let (mut link, mut decoder, mut buffer) = (listener.accept().unwrap().0, Decoder::default(), [0; 4096]);
        while let Ok(len @ 1..) = link.read(&mut buffer) {
            decoder.feed(&buffer[..len]);
            while let Some(request) = decoder.decode().unwrap() {
                let command = Vec::from_iter(request.as_items().unwrap().iter().filter_map(Value::as_str)).join(" ");
                link.write_all(&if command == refused { b"-NOPERM no\r\n".to_vec() } else { answer(&command) })
                    .unwrap();
            }
        }
    });
    let outcome = home.tool(&format!("{arguments} -p {port}"));
    mock.join().unwrap();
    outcome
}

#[test]
fn all_that_a_running_server_has_in_the_way_is_listed() {
    let home = Home::new();
    let (is_clear, report) = ask_mock(&home, "preflight", "");
    assert_lists(
        &report,
        &["does not have graph,", "GRAPH.QUERY (5 calls)", "CLIENT NEWTHING", "graph.threads", "appendfsync"],
    );
    assert_lists(&report, &["-@cells", "+@graphs", "name=gears", "\"books\"", "such as graph:1", "new-pass"]);
    assert!(!is_clear && ["ReJSON", "secret", "'maxmemory"].iter().all(|it| !report.contains(it)), "{report}");

    let (_, report) = ask_mock(&home, "preflight --snapshot", "ACL LIST");
    assert_lists(&report, &IN_SNAPSHOT);
    assert_lists(&report, &["unchecked  users: NOPERM", "GRAPH.QUERY (5 calls)"]);
}

#[test]
fn a_backup_of_a_redis_with_other_modules_is_kept() {
    let home = Home::new();
    let (is_saved, report) = ask_mock(&home, "backup redis.rdb", "");
    assert!(is_saved && report.contains("Saved 4 keys") && report.contains("cannot load 5 records"), "{report}");
    assert_eq!(fs::read(home.path("redis.rdb")).unwrap(), foreign_snapshot());
}
