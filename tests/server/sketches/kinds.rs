//! Bloom filters of Ruddle 0.1.0, Valkey and Redis keep their own hashes, wherever they come from.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::Path;

use ruddle_resp::value::encode_request;
use ruddle_testkit::{Client, Server, Value, dataset};
use tempfile::TempDir;

use super::{DEBUG, await_replicas, follow, start_logging};
use crate::start;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");

fn fixture(name: &str) -> Vec<u8> {
    fs::read(Path::new(FIXTURES).join(name)).unwrap()
}

/// A folder with the AOF of a fixture.
fn with_aof(name: &str) -> TempDir {
    let dir = tempfile::tempdir().unwrap();
    fs::create_dir(dir.path().join("appendonlydir")).unwrap();
    for file in fs::read_dir(Path::new(FIXTURES).join(name).join("appendonlydir")).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), dir.path().join("appendonlydir").join(file.file_name())).unwrap();
    }
    dir
}

#[track_caller]
fn check_items(client: &mut Client, key: &str, count: usize) {
    let items: Vec<_> = (1..=count).map(|number| format!("item{number}")).collect();
    client.check(&format!("BF.MEXISTS {key} {}", items.join(" ")), &format!("[{}]", "1 ".repeat(count)));
}

fn restore(client: &mut Client, key: &str, name: &str) {
    assert_eq!(client.call(&[b"RESTORE", key.as_bytes(), b"0", &fixture(name)]), Value::simple("OK"));
}

/// A replica whose primary is played by the test. It gets a snapshot and a stream, and then a mark.
fn replica_of_recording(snapshot: &[u8], stream: &[u8]) -> (Server, Server) {
    let (listener, replica) = (TcpListener::bind("127.0.0.1:0").unwrap(), start(&DEBUG));
    replica.client().check(&format!("REPLICAOF 127.0.0.1 {}", listener.local_addr().unwrap().port()), "+OK");
    let (mut link, _) = listener.accept().unwrap();
    for line in BufReader::new(link.try_clone().unwrap()).lines() {
        match &*line.unwrap().to_uppercase() {
            "PING" => link.write_all(b"+PONG\r\n").unwrap(),
            "REPLCONF" => link.write_all(b"+OK\r\n").unwrap(),
            "PSYNC" => break,
            _ => {}
        }
    }
    let head = format!("+FULLRESYNC {} 0\r\n${}\r\n", "a".repeat(40), snapshot.len());
    link.write_all(&[head.as_bytes(), snapshot].concat()).unwrap();
    replica.client().check_eventually("ROLE", r#"["slave", *, *, "connected", *]"#);
    let chained = follow(&replica, &[]);
    let mut stream = stream.to_vec();
    encode_request(&["SET", "mark", "1"], &mut stream);
    link.write_all(&stream).unwrap();
    chained.client().check_eventually("GET mark", r#""1""#);
    (replica, chained)
}

#[test]
fn the_released_files_have_their_items_and_the_filters_go_on() {
    let dir = with_aof("0.1.0-bloom");
    let server = start_logging(dir.path(), &[]);
    let mut client = server.client();
    check_items(&mut client, "growing", 40);
    check_items(&mut client, "fixed", 40);
    client.check("BF.EXISTS implied item", "1");
    let replica = follow(&server, &[]);
    dataset::fill(&mut client, "BF.MADD growing ${41..300: item$i}");
    await_replicas(&mut client, 1);
    drop(server);
    for server in [replica, start_logging(dir.path(), &[])] {
        check_items(&mut server.client(), "growing", 300);
    }
}

/// At an error rate of 0.25, 0.1.0 took some of the 200 items for old ones, and left them out of its log.
#[test]
fn a_released_log_gives_the_items_that_it_leaves_out() {
    let (dir, folder) = (with_aof("sketches/0.1.0"), "sketches/0.1.0/appendonlydir/appendonly.aof.1");
    let (replica, chained) =
        replica_of_recording(&fixture(&format!("{folder}.base.rdb")), &fixture(&format!("{folder}.incr.aof")));
    let restored = start(&DEBUG);
    restore(&mut restored.client(), "crowded", "sketches/0.1.0/crowded.payload");
    let digest = restored.client().run("DEBUG DIGEST-VALUE crowded");
    for server in [start_logging(dir.path(), &[]), replica, chained] {
        let mut client = server.client();
        client.check("BF.CARD crowded", "100..195");
        // The second was loaded from the chunks that 0.1.0 gave for the first.
        for key in ["crowded", "chunked"] {
            check_items(&mut client, key, 200);
            assert_eq!(client.run(&format!("DEBUG DIGEST-VALUE {key}")), digest);
        }
    }
}

/// Its `BF.RESERVE` has the very words that 0.1.0 used.
#[test]
fn the_stream_of_redis_makes_its_kind_down_a_chain() {
    let folder = "redis-8.8-sketches/appendonlydir/appendonly.aof.1";
    let servers =
        replica_of_recording(&fixture(&format!("{folder}.base.rdb")), &fixture(&format!("{folder}.incr.aof")));
    let fresh = start(&[]);
    dataset::fill(&mut fresh.client(), &String::from_utf8(fixture("redis-8.8-sketches/commands.txt")).unwrap());
    fresh.client().check("SET mark 1", "+OK");
    let expected = dataset::Contents::of(fresh.client());
    expected.check(servers.0.client());
    expected.check(servers.1.client());
}

/// The bitmaps in the payloads come from the `bloomfilter` crate, which Valkey's module is built on.
#[test]
fn a_filter_of_valkey_grows_as_it_would_there() {
    let server = start(&DEBUG);
    let mut client = server.client();
    restore(&mut client, "small", "sketches/valkey-30.payload");
    restore(&mut client, "large", "sketches/valkey-300.payload");
    check_items(&mut client, "small", 30);
    check_items(&mut client, "large", 300);
    dataset::fill(&mut client, "BF.MADD small ${31..300: item$i}\nDEBUG RELOAD");
    let digest = client.run("DEBUG DIGEST-VALUE large");
    assert_eq!(client.run("DEBUG DIGEST-VALUE small"), digest);

    // This is how Valkey logs a new filter.
    let mut stream = Vec::new();
    let properties =
        "BF.INSERT|logged|CAPACITY|10|ERROR|0.01|TIGHTENING|0.5|SEED|a seed of thirty-two plain bytes|EXPANSION|2";
    encode_request(&properties.split('|').collect::<Vec<_>>(), &mut stream);
    (1..=300).for_each(|number| encode_request(&["BF.ADD", "logged", &format!("item{number}")], &mut stream));
    let (replica, _) =
        replica_of_recording(&fixture("redis-8.8-sketches/appendonlydir/appendonly.aof.1.base.rdb"), &stream);
    assert_eq!(replica.client().run("DEBUG DIGEST-VALUE logged"), digest);
}
